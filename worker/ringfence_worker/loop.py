"""The worker: consume, score, publish, confirm, and only then commit."""

import time
from contextlib import closing

import structlog

from ringfence_schemas.records import Records
from ringfence_worker.detector.detector import Detector
from ringfence_worker.detector.devices import choose_device
from ringfence_worker.kafka import Consumer, Producer, connect
from ringfence_worker.kafka.topics import ensure_topics
from ringfence_worker.outputs import Outputs
from ringfence_worker.scoring import score_records
from ringfence_worker.settings import Settings
from ringfence_worker.store import Store
from ringfence_worker.tally import Tally
from ringfence_worker.watcher import ModelWatcher

log = structlog.get_logger()

IDLE_SECONDS = 0.2


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._outputs = Outputs(settings)
        self._stopping = False
        self.tally = Tally()

    def stop(self) -> None:
        """Finish the batch in hand, then return from `run`. Safe in a signal handler."""
        self._stopping = True

    def run(self) -> None:
        settings = self._settings
        device = choose_device(settings.device)
        client = connect(settings.connection)
        ensure_topics(client, settings.topics)
        with ModelWatcher(Store(settings.store), device, settings.alert_rate) as models:
            self._await_model(models)
            with (
                closing(client.consumer(settings.input_topic, settings.group_id)) as consumer,
                closing(client.producer()) as producer,
            ):
                consumer.subscribe()
                log.info("worker started", topic=settings.input_topic, client=client.name)
                while models.detector and not self._stopping:
                    if records := self._next_batch(consumer):
                        self._handle(records, models.detector, consumer, producer)
        log.info("worker stopped", **self.tally.counts())

    def _await_model(self, models: ModelWatcher) -> None:
        if not models.detector:
            log.warning(
                "waiting for a model: run `ringfence train`, or `ringfence train --from FILE`",
                store=models.store.name,
            )
        while not models.detector and not self._stopping:
            time.sleep(IDLE_SECONDS)

    def _next_batch(self, consumer: Consumer) -> Records:
        """Closes on size or on time. The clock starts at the first record."""
        size = self._settings.batch_size
        records = consumer.poll(size, IDLE_SECONDS)
        deadline = time.monotonic() + self._settings.batch_wait_ms / 1000
        while 0 < len(records) < size and (left := deadline - time.monotonic()) > 0:
            records.extend(consumer.poll(size - len(records), left))
        return records

    def _handle(
        self, records: Records, detector: Detector, consumer: Consumer, producer: Producer
    ) -> None:
        start = time.monotonic()
        scored = score_records(detector, records)
        alerts = scored.alerts()
        producer.send(self._outputs.alerts(alerts))
        producer.send(self._outputs.dead_letters(scored))
        for results in self._outputs.results(scored):
            producer.send(results)
        producer.confirm()
        if not consumer.commit(records.next_offsets()):
            log.warning("the group was rebalanced, so this batch may be scored again")
        self.tally.add(scored.batch, len(alerts), time.monotonic() - start)
