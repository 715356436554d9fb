"""A consumer, implemented with kafka-python."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import kafka
from kafka import TopicPartition, errors

from ringfence_core.kafka.deadline import call_with_timeout
from ringfence_core.kafka.interface import (
    REQUEST_SECONDS,
    Bookmark,
    RebalanceListener,
)
from ringfence_core.kafka.kafka_python_support import (
    REQUEST_MS,
    marked,
    translate_errors,
)
from ringfence_schemas.records import Records

REBALANCED = (errors.CommitFailedError, errors.RebalanceInProgressError)


class _Listener(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, listener: RebalanceListener) -> None:
        self._listener = listener

    def on_partitions_assigned(self, places: Iterable[TopicPartition]) -> None:
        self._listener.on_assign({place.partition for place in places})

    def on_partitions_revoked(self, places: Iterable[TopicPartition]) -> None:
        self._listener.on_revoke({place.partition for place in places})


class KafkaPythonConsumer:
    def __init__(
        self, topic: str, consumer: kafka.KafkaConsumer, open_admin: Callable[[], Any]
    ) -> None:
        self._topic = topic
        self._consumer = consumer
        self._open_admin = open_admin
        self._admin: Any = None

    def subscribe(self, listener: RebalanceListener) -> None:
        self._consumer.subscribe([self._topic], listener=_Listener(listener))

    def assign(self, offsets: Mapping[int, int]) -> None:
        self._consumer.assign(self._places(offsets))
        self.seek(offsets)

    def seek(self, offsets: Mapping[int, int]) -> None:
        with translate_errors(f"seek in {self._topic}"):
            for place in self._places(offsets):
                self._consumer.seek(place, offsets[place.partition])

    def poll(self, limit: int, timeout: float) -> Records:
        with translate_errors(f"read {self._topic}"):
            polled = self._consumer.poll(1000 * timeout, limit)
        records = list(chain.from_iterable(polled.values()))
        return Records(
            self._topic,
            [record.partition for record in records],
            [record.offset for record in records],
            [record.timestamp for record in records],
            [record.key for record in records],
            [record.value for record in records],
            [record.headers or None for record in records],
            epochs={place.partition: own[-1].leader_epoch for place, own in polled.items() if own},
        )

    def commit(self, offsets: Mapping[int, Bookmark]) -> bool:
        with translate_errors("commit offsets"):
            try:
                self._consumer.commit(marked(self._topic, offsets), REQUEST_MS)
            except REBALANCED:
                return False
        return True

    def commit_later(self, offsets: Mapping[int, Bookmark]) -> None:
        with translate_errors("commit offsets"):
            self._consumer.commit_async(marked(self._topic, offsets))

    def topic_id(self) -> str:
        with translate_errors(f"look up the topic {self._topic}"):
            self._admin = self._admin or self._open_admin()
            describe = partial(self._admin.describe_topics, [self._topic])
            (topic,) = call_with_timeout(REQUEST_SECONDS, describe)
            if topic["error_code"]:
                raise errors.for_code(topic["error_code"])
        return str(topic.get("topic_id") or "").replace("-", "")

    def bounds(self) -> dict[int, range]:
        with translate_errors(f"find the offsets of {self._topic}"):
            places = self._all_places()
            first = self._consumer.beginning_offsets(places, REQUEST_MS)
            end = self._consumer.end_offsets(places, REQUEST_MS)
        return {place.partition: range(first[place], end[place]) for place in places}

    def offsets_at(self, timestamp: int) -> dict[int, int]:
        with translate_errors(f"look up {self._topic} by time"):
            times = dict.fromkeys(self._all_places(), timestamp)
            found = self._consumer.offsets_for_times(times, REQUEST_MS)
        return {place.partition: hit.offset for place, hit in found.items() if hit}

    def positions(self) -> dict[int, int]:
        found = {}
        for place in self._consumer.assignment():
            position = None
            # The partition may be taken away at any moment, by the client's own thread.
            with suppress(errors.KafkaError, KeyError):
                position = self._consumer.position(place, 0)
            found[place.partition] = -1 if position is None else position
        return found

    def committed(self, partitions: Iterable[int]) -> dict[int, Bookmark]:
        with translate_errors("find the group's offsets"):
            found = {
                place.partition: self._consumer.committed(
                    place, metadata=True, timeout_ms=REQUEST_MS
                )
                for place in self._places(partitions)
            }
        return {
            p: Bookmark.committed(each.offset, each.leader_epoch, each.metadata)
            for p, each in found.items()
            if each
        }

    def membership(self) -> object:
        return self._consumer.group_metadata()

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=REQUEST_MS)
        if self._admin:
            self._admin.close()

    def _all_places(self) -> list[TopicPartition]:
        # If the broker goes before the first metadata has come, this call waits for ever.
        look_up = partial(self._consumer.partitions_for_topic, self._topic)
        partitions = call_with_timeout(REQUEST_SECONDS, look_up)
        if not partitions:
            raise errors.UnknownTopicOrPartitionError
        return self._places(partitions)

    def _places(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]
