"""A consumer, implemented with confluent-kafka."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import cache
from typing import Any

import confluent_kafka as ck
from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import AdminClient

from ringfence_core.kafka.confluent_support import (
    bookmark_of,
    has_controller,
    headers_of,
    marked,
    translate_errors,
)
from ringfence_core.kafka.deadline import call_with_timeout
from ringfence_core.kafka.interface import (
    REQUEST_SECONDS,
    Bookmark,
    KafkaError,
    RebalanceListener,
)
from ringfence_schemas.records import Record, Records, UnreadBatch

REBALANCED = {
    ck.KafkaError.ILLEGAL_GENERATION,
    ck.KafkaError.REBALANCE_IN_PROGRESS,
    ck.KafkaError.UNKNOWN_MEMBER_ID,
    ck.KafkaError._ASSIGNMENT_LOST,
}


class ConfluentConsumer:
    def __init__(
        self, topic: str, config: dict[str, Any], open_admin: Callable[[], AdminClient]
    ) -> None:
        self._topic, self._config = topic, config
        self._subscribed = False
        self._consumer = ck.Consumer(config)
        self._admin = cache(open_admin)
        self._skipped: dict[int, int] = {}
        """The position after an unread batch. The client reports none until the next record."""

    def subscribe(self, listener: RebalanceListener) -> None:
        def assign(_: object, places: list[TopicPartition]) -> None:
            listener.on_assign({place.partition for place in places})

        def revoke(_: object, places: list[TopicPartition]) -> None:
            self._skipped = {}
            listener.on_revoke({place.partition for place in places})

        self._subscribed = True
        self._consumer.subscribe([self._topic], on_assign=assign, on_revoke=revoke, on_lost=revoke)

    def assign(self, offsets: Mapping[int, int]) -> None:
        self._skipped = {}
        self._consumer.assign(self._at(offsets))

    def poll(self, limit: int, timeout: float) -> Records:
        unread: dict[int, Record] = {}
        with translate_errors(f"read {self._topic}"):
            # `consume` waits until it has its full count, so wait for one record only.
            messages = self._consumer.consume(limit, 0) or self._consumer.consume(1, timeout)
            if any(map(Message.error, messages)):
                for message in filter(Message.error, messages):
                    self._handle_error(message, unread)
                messages = [message for message in messages if not message.error()]
        columns: list[list[Any]] = [
            list(map(Message.partition, messages)),
            list(map(Message.offset, messages)),
            [timestamp for _, timestamp in map(Message.timestamp, messages)],
            list(map(Message.key, messages)),
            list(map(Message.value, messages)),
            headers_of(messages),
        ]
        records = Records(self._topic, *columns)
        for partition, last in dict(zip(records.partitions, messages, strict=True)).items():
            records.epochs[partition] = -1 if (epoch := last.leader_epoch()) is None else epoch
        records.extend(Records.of(self._topic, unread.values()))
        self._skipped = {p: at for p, at in self._skipped.items() if p not in records.epochs}
        self._skipped |= {partition: record.offset + 1 for partition, record in unread.items()}
        return records

    def commit(self, offsets: Mapping[int, Bookmark]) -> bool:
        with translate_errors("commit offsets"):
            try:
                _known(
                    self._consumer.commit(offsets=marked(self._topic, offsets), asynchronous=False)
                )
            except ck.KafkaException as error:
                if error.args[0].code() in REBALANCED:
                    return False
                raise
        return True

    def commit_later(self, offsets: Mapping[int, Bookmark]) -> None:
        with translate_errors("commit offsets"):
            self._consumer.commit(offsets=marked(self._topic, offsets), asynchronous=True)

    def topic_id(self) -> str:
        with translate_errors(f"look up the topic {self._topic}"):
            if not has_controller(self._consumer.list_topics(self._topic, REQUEST_SECONDS)):
                return ""
            topics = ck.TopicCollection([self._topic])
            request = self._admin().describe_topics(topics, request_timeout=REQUEST_SECONDS)
            found = request[self._topic].result().topic_id
        halves = found.get_most_significant_bits(), found.get_least_significant_bits()
        return (
            b"".join(half.to_bytes(8, signed=True) for half in halves).hex() if any(halves) else ""
        )

    def bounds(self) -> dict[int, range]:
        with translate_errors(f"find the offsets of {self._topic}"):
            return {
                partition: range(
                    *self._consumer.get_watermark_offsets(
                        TopicPartition(self._topic, partition), REQUEST_SECONDS
                    )
                )
                for partition in self._partitions()
            }

    def offsets_at(self, timestamp: int) -> dict[int, int]:
        with translate_errors(f"look up {self._topic} by time"):
            times = self._at(dict.fromkeys(self._partitions(), timestamp))
            found = _known(self._consumer.offsets_for_times(times, REQUEST_SECONDS))
        return {place.partition: place.offset for place in found}

    def positions(self) -> dict[int, int]:
        places = self._consumer.position(self._consumer.assignment())
        return {place.partition: max(place.offset, -1) for place in places} | self._skipped

    def committed(self, partitions: Iterable[int]) -> dict[int, Bookmark]:
        places = self._at(dict.fromkeys(partitions, ck.OFFSET_INVALID))
        with translate_errors("find the group's offsets"):
            found = _known(self._consumer.committed(places, REQUEST_SECONDS) if places else [])
        return {place.partition: bookmark_of(place) for place in found}

    def seek(self, offsets: Mapping[int, int]) -> None:
        with translate_errors(f"seek in {self._topic}"):
            for place in self._at(offsets):
                self._skipped.pop(place.partition, None)
                self._consumer.seek(place)

    def membership(self) -> object:
        return self._consumer.consumer_group_metadata()

    def close(self) -> None:
        with suppress(ck.KafkaException, TimeoutError):
            call_with_timeout(REQUEST_SECONDS, self._consumer.close)

    def _handle_error(self, message: Any, unread: dict[int, Record]) -> None:
        """Step over a batch that cannot be expanded, and raise any other error."""
        code, partition = message.error().code(), message.partition()
        if code == ck.KafkaError._BAD_COMPRESSION:
            # The client reports the same batch again and again.
            if partition not in unread:
                offsets = self._batch_at(partition, message.offset())
                self.seek({partition: offsets.stop})
                unread[partition] = Record(
                    partition, offsets[-1], -1, None, UnreadBatch(offsets), None
                )
        # librdkafka looks up the group even for a reader that never joins it, so ignore a refusal.
        elif self._subscribed or code != ck.KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise ck.KafkaException(message.error())

    def _batch_at(self, partition: int, first: int) -> range:
        """The client tells only where a batch starts, so search for the first offset past it."""
        options = {
            "enable.partition.eof": True,
            "max.partition.fetch.bytes": 1,
            "queued.min.messages": 1,
        }
        with closing(ck.Consumer(self._config | options)) as probe:

            def is_past(offset: int) -> bool:
                probe.assign(self._at({partition: offset}))
                while message := probe.poll(REQUEST_SECONDS):
                    if message.partition() == partition:
                        return message.offset() != first
                raise KafkaError(f"could not read {self._topic}: timed out")

            later = range(first + 1, self.bounds()[partition].stop)
            return range(first, later.start + bisect_left(later, True, key=is_past))

    def _partitions(self) -> list[int]:
        metadata = self._consumer.list_topics(self._topic, REQUEST_SECONDS).topics[self._topic]
        if metadata.error:
            raise ck.KafkaException(metadata.error)
        return list(metadata.partitions)

    def _at(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, *place) for place in offsets.items()]


def _known(partitions: list[TopicPartition]) -> list[TopicPartition]:
    for error in filter(None, (place.error for place in partitions)):
        raise ck.KafkaException(error)
    return [place for place in partitions if place.offset >= 0]
