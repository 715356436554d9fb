"""The input topic's recent traffic."""

import time
from collections.abc import Iterator
from datetime import timedelta

from ringfence_schemas.records import Records
from ringfence_schemas.sources import RecordSource
from ringfence_worker.kafka import Client
from ringfence_worker.kafka.reading import read_topic


class TopicWindow(RecordSource):
    """It is read outside the workers' group, so it moves none of their offsets."""

    def __init__(
        self, client: Client, topic: str, length: timedelta, include_replayed: bool
    ) -> None:
        super().__init__(topic, self._read, f". That is in the last {length} of {topic}")
        # With no upper end: a producer's clock may run ahead of this one.
        self.since = max(int(1000 * (time.time() - length.total_seconds())), 0)
        self._client = client
        self._include_replayed = include_replayed

    def _read(self) -> Iterator[Records]:
        if self.name not in self._client.topics():
            self.remark = f". The topic {self.name} does not exist"
            return
        for records in read_topic(self._client, self.name, self.since):
            replayed = records.replayed()
            if self._include_replayed or not any(replayed):
                yield records
            else:
                self.remark = ". Replayed events were skipped: --include-replayed takes them"
                yield records.take([index for index, mark in enumerate(replayed) if not mark])
