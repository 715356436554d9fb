"""The worker: batch after batch, through whatever passes, until told to stop."""

import time
import uuid

import structlog

from ringfence_core.kafka import KafkaError, connect
from ringfence_core.kafka.interface import PermanentKafkaError
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.scoring import score_records
from ringfence_core.settings import Settings
from ringfence_schemas.records import Records
from ringfence_worker.model_watcher import ModelWatcher
from ringfence_worker.monitoring.endpoint import serving
from ringfence_worker.monitoring.health import Health
from ringfence_worker.monitoring.metrics import BatchStats, Metrics
from ringfence_worker.outputs import Outputs
from ringfence_worker.session import IDLE_SECONDS, Session
from ringfence_worker.state.cooldowns import Cooldowns
from ringfence_worker.state.drift import DriftMonitor

log = structlog.get_logger()

RETRY_SECONDS = 1


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.metrics = metrics = Metrics()
        metrics.alert_rate.set(settings.alert_rate)
        self._settings = settings
        self._id = f"{settings.group_id}-{uuid.uuid4()}"
        self._client = client = connect(settings.connection)
        self._models = ModelWatcher(settings, metrics)
        self._health = Health(client, settings, metrics)
        self._outputs = Outputs(settings)
        self._drift = DriftMonitor()
        self._cooldowns = (
            Cooldowns(client, settings, settings.cooldown) if settings.cooldown else None
        )
        self._failing_since: float | None = None
        self._stopping = False

    def stop(self) -> None:
        """Finish the batch in hand, then return from `run`. Safe in a signal handler."""
        self._stopping = True

    def run(self) -> None:
        ensure_topics(self._client, self._settings.topics)
        probes = {"/livez": lambda: self._health.stall, "/readyz": self._unready}
        with self._models, self._health, serving(self._settings, self.metrics, probes):
            self._await_model()
            while not self._stopping:
                try:
                    self._serve()
                except KafkaError as error:
                    self._recover(error)
        log.info("worker stopped", events=int(self.metrics.total("events_total")))

    def _await_model(self) -> None:
        if not self._models.model:
            log.warning(
                "waiting for a model: run `ringfence train`, or `ringfence train --from FILE`",
                store=self._models.store.name,
            )
        while not self._models.model and not self._stopping:
            self._health.loop_turned()
            time.sleep(IDLE_SECONDS)

    def _serve(self) -> None:
        start = time.monotonic()
        with Session(self._client, self._settings, self._health, self._id) as session:
            log.info("worker started", topic=self._settings.input_topic, client=self._client.name)
            while not self._stopping:
                if records := session.next_batch():
                    self._step(records, session)
                else:
                    self._health.raise_outage(since=start)
                if records or time.monotonic() - start > self._health.patience:
                    self._failing_since = None

    def _step(self, records: Records, session: Session) -> None:
        model, stage = self._models.model, self.metrics.stage.labels
        assert model, "a model, once loaded, is only ever replaced"
        stats = BatchStats(len(records))
        for part in records.parts(session.pace.part_records):
            with stage("score").time():
                scored = score_records(model, part)
                moved = self._drift.observe(scored)
                alerts = scored.alerts(drift=bool(moved))
                if self._cooldowns:
                    alerts = self._cooldowns.fold(alerts, session.assignment)
            with stage("publish").time():
                session.send(self._outputs.alerts(alerts), self._outputs.results(scored))
            stats.add(scored.batch, len(alerts), moved)
        with stage("confirm").time():
            session.confirm()
        with stage("commit").time():
            session.commit(records, self._cooldowns.changes() if self._cooldowns else None)
        session.pace.follow(records, stats.events + len(stats.rejections), model.layout.width)
        self.metrics.count(stats)

    def _recover(self, error: KafkaError) -> None:
        """Returns when the cluster answers again. Raises what waiting will not mend."""
        self._failing_since = self._failing_since or time.monotonic()
        while not self._stopping:
            idle = time.monotonic() - self._failing_since
            if isinstance(error, PermanentKafkaError):
                raise error
            if idle > self._settings.give_up_after.total_seconds():
                raise KafkaError(f"giving up after {idle:.0f} seconds: {error}")
            log.warning("reconnecting", cause=str(error))
            self.metrics.reconnects.inc()
            self._health.loop_turned()
            time.sleep(RETRY_SECONDS)
            try:
                return ensure_topics(self._client, self._settings.topics)
            except KafkaError as next_error:
                error = next_error
        return None

    def _unready(self) -> str | None:
        if not self._models.model:
            return "there is no model yet"
        return str(self._health.outage) if self._health.outage else None
