"""A producer, implemented with confluent-kafka."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any

import confluent_kafka as ck
from confluent_kafka import Message

from ringfence_core.kafka.confluent_support import (
    marked,
    translate_errors,
)
from ringfence_core.kafka.deadline import call_with_timeout
from ringfence_core.kafka.interface import (
    REQUEST_SECONDS,
    Bookmark,
    KafkaError,
    TooLargeError,
)
from ringfence_schemas.records import Outgoing

PURGED = {ck.KafkaError._PURGE_QUEUE, ck.KafkaError._PURGE_INFLIGHT}
TOO_LARGE = {ck.KafkaError.MSG_SIZE_TOO_LARGE, ck.KafkaError.RECORD_LIST_TOO_LARGE}


class ConfluentProducer:
    def __init__(self, config: dict[str, Any], timeout: float) -> None:
        self._timeout = timeout
        self._stuck = False
        failures: list[tuple[str | None, ck.KafkaError]] = []
        self._failures = failures

        def report(error: ck.KafkaError, message: Message) -> None:
            failures.append((message.topic(), error))

        self._producer = ck.Producer(config | {"on_delivery": report})
        if "transactional.id" in config:
            self._producer.init_transactions(timeout)

    def send(self, outgoing: Outgoing) -> None:
        topic, keys, values, headers = outgoing
        produce = self._producer.produce
        with translate_errors(f"publish to {topic}"):
            if headers is None:
                # This is the hot path, and `map` runs it without a Python loop.
                deque(map(produce, repeat(topic), values, keys), maxlen=0)
            else:
                for key, value, pairs in zip(keys, values, headers, strict=True):
                    produce(topic, value, key, headers=pairs)  # type: ignore[arg-type]

    def confirm(self) -> None:
        with translate_errors("publish"):
            unsettled = self._producer.flush(self._timeout + REQUEST_SECONDS)
        if self._failures:
            (topic, error), codes = self._failures[0], [e.code() for _, e in self._failures]
            self._failures.clear()
            if error.code() in TOO_LARGE:
                message, is_alone = (
                    f"could not publish to {topic}: {error.str()}",
                    codes.count(error.code()) == 1,
                )
                raise TooLargeError(message, topic or "", is_one_record=is_alone)
            with translate_errors(f"publish to {topic}"):
                if error.code() in PURGED:
                    # A failed transaction purges its records. Only the next call raises the cause.
                    self._producer.begin_transaction()
                raise ck.KafkaException(error)
        if unsettled:
            raise KafkaError("could not publish: timed out")

    def begin(self) -> None:
        with translate_errors("begin a transaction"):
            self._producer.begin_transaction()

    def commit(self, topic: str, offsets: Mapping[int, Bookmark], membership: object) -> None:
        places = marked(topic, offsets)

        def finish() -> None:
            # This call ignores its time limit when the group's coordinator has died.
            self._producer.send_offsets_to_transaction(places, membership, self._timeout)
            self._producer.commit_transaction(self._timeout)

        with translate_errors("commit a transaction"):
            try:
                call_with_timeout(self._timeout, finish)
            except TimeoutError:
                self._stuck = True
                raise KafkaError("could not commit a transaction: timed out") from None

    def close(self) -> None:
        if self._stuck:
            # Closing is unsafe while a call hangs. A new producer with the same id fences this one.
            return
        # Closing flushes with no time limit, and after a failed transaction that may never end.
        with suppress(ck.KafkaException, TimeoutError):
            self._producer.purge(blocking=False)
            call_with_timeout(REQUEST_SECONDS, self._producer.close)
