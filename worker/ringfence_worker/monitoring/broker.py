"""Asks the broker for offsets at intervals, and remembers whether it answered."""

import threading
import time
from contextlib import closing

from ringfence_core.kafka import Client, KafkaError
from ringfence_core.settings import Settings
from ringfence_worker.monitoring.lag import LagMonitor
from ringfence_worker.monitoring.retention import RetentionMonitor

# A shorter interval notices lag and outages sooner, but sends more requests.
CHECK_SECONDS = 2


class BrokerMonitor:
    def __init__(
        self, client: Client, settings: Settings, lag: LagMonitor, retention: RetentionMonitor
    ) -> None:
        self.outage: KafkaError | None = None
        """Why the last check failed, if it did."""
        self._failed_check_began = 0.0
        self._topic_id = 0.0, ""
        self._client = client
        self._settings = settings
        self._lag = lag
        self._retention = retention

    def raise_outage(self, since: float) -> None:
        """Raise the error of a check that began after `since`. Idle polls report no outage."""
        if (outage := self.outage) and self._failed_check_began > since:
            raise outage

    def topic_id(self, since: float) -> str:
        """The input topic's id, if a check that began after `since` has found it."""
        began, topic_id = self._topic_id
        return topic_id if began > since else ""

    def watch(self, stopping: threading.Event) -> None:
        topic, group = self._settings.input_topic, self._settings.group_id
        while not stopping.is_set():
            began = time.monotonic()
            try:
                with closing(self._client.consumer(topic, group)) as probe:
                    while not stopping.is_set() or self._retention.unchecked_gaps:
                        began = time.monotonic()
                        self._topic_id = began, probe.topic_id()
                        self._lag.check(probe)
                        self._retention.check(probe)
                        self.outage = None
                        stopping.wait(CHECK_SECONDS)
            except KafkaError as error:
                self._failed_check_began, self.outage = began, error
                self._lag.reset()
                stopping.wait(CHECK_SECONDS)
