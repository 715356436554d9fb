"""The main loop: poll, score, publish, commit. It reconnects after Kafka errors."""

import time
import uuid
from collections.abc import Iterable
from contextlib import closing
from functools import partial

import structlog

from ringfence_core.background import Repeating, in_background
from ringfence_core.codecs import decoder_for
from ringfence_core.endpoint import serving
from ringfence_core.kafka import KafkaError, connect
from ringfence_core.kafka.interface import PermanentKafkaError, TooLargeError
from ringfence_core.kafka.registry import RegistryError
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.scoring import StreamScorer
from ringfence_core.settings import Settings
from ringfence_schemas.records import Records
from ringfence_worker.batch_sizing import BatchSizer
from ringfence_worker.model_watcher import ModelWatcher
from ringfence_worker.monitoring.broker import BrokerMonitor
from ringfence_worker.monitoring.lag import LagMonitor
from ringfence_worker.monitoring.metrics import BatchStats, Metrics
from ringfence_worker.monitoring.retention import RetentionMonitor
from ringfence_worker.monitoring.watchdog import Watchdog
from ringfence_worker.outputs import Outputs
from ringfence_worker.session import IDLE_SECONDS, Session
from ringfence_worker.shadow import Shadow
from ringfence_worker.state.clearances import Clearances
from ringfence_worker.state.cooldowns import Cooldowns
from ringfence_worker.state.drift import DriftMonitor

log = structlog.get_logger()

# A shorter wait reconnects sooner, but sends more requests to a failing cluster.
RETRY_SECONDS = 1


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._id = f"{settings.group_id}-{uuid.uuid4()}"
        self._client = client = connect(settings.connection)
        self._failing_since: float | None = None
        self._stopping = False

        self.metrics = metrics = Metrics()
        self._lag, self._retention = LagMonitor(metrics), RetentionMonitor(metrics)
        self._broker = BrokerMonitor(client, settings, self._lag, self._retention)
        self._watchdog = Watchdog(settings, self._lag)
        metrics.alert_rate.set(settings.alert_rate)
        metrics.verdicts_failing.set_function(lambda: bool(self._clearances.feed.faults))
        metrics.stalled.set_function(lambda: self._watchdog.stall() is not None)

        self._models = ModelWatcher(settings, metrics)
        self._decoder, self._outputs = decoder_for(settings), Outputs(settings)
        self._registry_outage: RegistryError | None = None
        self._serving: tuple[StreamScorer, DriftMonitor] | None = None
        self._shadow = Shadow(client, settings)
        self._clearances = Clearances(settings)
        self._cooldowns = (
            Cooldowns(client, settings, settings.cooldown) if settings.cooldown else None
        )

    def stop(self) -> None:
        """Make `run` return after the current batch. A signal handler may call this."""
        self._stopping = True

    def run(self) -> None:
        self._ensure_topics()
        self._models.refresh()
        self._clearances.refresh()
        verdicts = Repeating("reading verdicts", self._clearances.refresh)
        probes = {"/livez": self._watchdog.stall, "/readyz": self._why_not_ready}
        with (
            closing(self._clearances.feed),
            in_background(
                self._models.watch,
                verdicts.run,
                self._broker.watch,
                self._watchdog.watch,
                self._shadow.watch,
            ),
            serving(self._settings, self.metrics.registry, probes),
        ):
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
            self._watchdog.heartbeat()
            time.sleep(IDLE_SECONDS)

    def _serve(self) -> None:
        """Run one session, until the worker is stopped or Kafka fails."""
        sizer = BatchSizer(self._settings.batch_size)
        states = [self._cooldowns] if self._cooldowns else []
        parts = self.metrics, self._retention, states, self._outputs.send_bytes
        with Session(self._client, self._settings, self._id, *parts) as session:
            log.info("worker started", topic=self._settings.input_topic, client=self._client.name)
            start = time.monotonic()
            while not self._stopping:
                session.offsets.check_topic(self._broker.topic_id(since=start))
                records = session.next_batch(sizer.batch_records)
                self._watchdog.heartbeat()
                self._lag.update_positions(session.positions)
                if records:
                    self._process(records, session, sizer)
                else:
                    self._broker.raise_outage(since=start)
                if time.monotonic() - start > self._watchdog.stall_seconds:
                    self._failing_since = None
            session.finish()

    def _process(self, records: Records, session: Session, sizer: BatchSizer) -> None:
        scorer, drift = self._for_current_model()
        stats, stage = BatchStats(len(records)), self.metrics.stage.labels
        for part in records.parts(sizer.part_records):
            with stage("score").time():
                scored = scorer.score(part)
                drift.observe(scored)
                flagged = scored.flagged
                unmuted = self._clearances.unmuted(scored, flagged)
                stats.muted += len(flagged) - len(unmuted)
                alerts = scored.alerts(unmuted, drift.drifting, self._outputs.features)
                if self._cooldowns:
                    alerts = self._cooldowns.fold(alerts)
            with stage("publish").time():
                session.publish(self._outputs.alerts(alerts), self._outputs.results(scored))
            self._shadow.offer(scored)
            stats.add(scored.batch, len(alerts), int((drift.changed | scored.excused).sum()))
        state = self._cooldowns.take_changes() if self._cooldowns else None
        session.commit(records, state, partial(self._committed, stats, records.epochs))
        sizer.update(records, stats.events + len(stats.rejections), scorer.model.layout.width)

    def _committed(self, stats: BatchStats, partitions: Iterable[int]) -> None:
        self._lag.committed(partitions)
        self._failing_since = None
        self.metrics.count(stats)

    def _for_current_model(self) -> tuple[StreamScorer, DriftMonitor]:
        model = self._models.model
        assert model, "a loaded model is replaced, but never removed"
        if not self._serving or self._serving[0].model is not model:
            self._serving = StreamScorer(model, self._decoder), DriftMonitor(model)
        return self._serving

    def _recover(self, error: KafkaError) -> None:
        """Wait until the cluster answers again. Raise if the error is permanent or time is up."""
        self._failing_since = self._failing_since or time.monotonic()
        while not self._stopping:
            if isinstance(error, RegistryError):
                self._registry_outage = error
            idle = time.monotonic() - self._failing_since
            is_mended = isinstance(error, TooLargeError) and self._outputs.shrink_after(error)
            if isinstance(error, PermanentKafkaError) and not is_mended:
                raise error
            if idle > self._settings.give_up_after.total_seconds():
                raise KafkaError(f"giving up after {idle:.0f} seconds: {error}")
            log.warning("reconnecting", cause=str(error))
            self.metrics.reconnects.inc()
            self._watchdog.heartbeat()
            self._lag.update_positions(lambda: None)
            time.sleep(RETRY_SECONDS)
            try:
                # Rejoining while the registry is away would make the group rebalance in vain.
                if self._registry_outage:
                    self._registry_outage.retry()
                    self._registry_outage = None
                return self._ensure_topics()
            except KafkaError as next_error:
                error = next_error
                self._lag.reset()
        return None

    def _ensure_topics(self) -> None:
        if self._cooldowns:
            self._cooldowns.saved.ensure_topic()
        ensure_topics(self._client, self._settings.topics)

    def _why_not_ready(self) -> str | None:
        if not self._models.model:
            return "there is no model yet"
        outage = self._broker.outage or self._registry_outage
        return str(outage) if outage else None
