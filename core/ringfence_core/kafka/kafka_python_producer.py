"""A producer, implemented with kafka-python."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any

import kafka
from kafka import errors

from ringfence_core.kafka.deadline import call_with_timeout
from ringfence_core.kafka.interface import (
    REQUEST_SECONDS,
    Bookmark,
    KafkaError,
    TooLargeError,
)
from ringfence_core.kafka.kafka_python_support import (
    marked,
    translate_errors,
)
from ringfence_schemas.records import Outgoing

TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)


class KafkaPythonProducer:
    def __init__(
        self, producer: kafka.KafkaProducer, delivery_timeout: float, transactional: bool
    ) -> None:
        self._producer = producer
        self._timeout = delivery_timeout + REQUEST_SECONDS
        self._unconfirmed: list[tuple[str, list[Any]]] = []
        if transactional:
            self._transact("start transactions", producer.init_transactions)

    def send(self, outgoing: Outgoing) -> None:
        topic, keys, values, headers = outgoing
        if not values:
            return
        send = self._producer.send
        deliveries: list[Any] = []
        self._unconfirmed.append((topic, deliveries))
        with translate_errors(f"publish to {topic}"):
            # Look the topic up once, or every record would wait for a missing topic.
            self._producer.partitions_for(topic)
            # This client refuses null headers, and a record with neither key nor value.
            deliveries.extend(
                send(
                    topic,
                    b"" if value is key is None else value,
                    key,
                    pairs and [(name, content or b"") for name, content in pairs],
                )
                for key, value, pairs in zip(keys, values, headers or repeat(None), strict=False)
            )

    def confirm(self) -> None:
        unconfirmed, self._unconfirmed = self._unconfirmed, []
        with translate_errors("publish"):
            self._producer.flush(self._timeout)
        # `flush` only logs a failed send.
        for topic, deliveries in unconfirmed:
            failed = [each for each in deliveries if not each.succeeded()]
            if refused := [each for each in failed if isinstance(each.exception, TOO_LARGE)]:
                message = f"could not publish to {topic}: {refused[0].exception}"
                raise TooLargeError(message, topic, is_one_record=len(refused) == 1)
            with translate_errors(f"publish to {topic}"):
                for delivery in failed:
                    delivery.get(REQUEST_SECONDS)

    def begin(self) -> None:
        with translate_errors("begin a transaction"):
            self._producer.begin_transaction()

    def commit(self, topic: str, offsets: Mapping[int, Bookmark], membership: object) -> None:
        def finish() -> None:
            self._producer.send_offsets_to_transaction(marked(topic, offsets), membership)
            self._producer.commit_transaction()

        self._transact("commit a transaction", finish)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._producer.close(timeout=0)

    def _transact(self, action: str, call: Callable[[], None]) -> None:
        """This client's transaction calls have no time limit of their own."""
        try:
            with translate_errors(action):
                call_with_timeout(self._timeout, call)
        except KafkaError:
            self.close()
            raise
