"""Helpers for confluent-kafka: error classification, and tolerance of invalid headers."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import confluent_kafka as ck
from confluent_kafka import Message

from ringfence_core.kafka.interface import Bookmark, KafkaError, PermanentKafkaError

PERMANENT_ERRORS = {
    ck.KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    ck.KafkaError.GROUP_AUTHORIZATION_FAILED,
    ck.KafkaError.INVALID_RECORD,
    ck.KafkaError.INVALID_SESSION_TIMEOUT,
    ck.KafkaError.INVALID_TRANSACTION_TIMEOUT,
    ck.KafkaError.MSG_SIZE_TOO_LARGE,
    ck.KafkaError.RECORD_LIST_TOO_LARGE,
    ck.KafkaError.TOPIC_AUTHORIZATION_FAILED,
    ck.KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ck.KafkaError._AUTHENTICATION,
    ck.KafkaError._INVALID_ARG,
    ck.KafkaError._SSL,
}


def is_permanent(error: ck.KafkaError) -> bool:
    # A rejected client certificate has a generic connection error code, so check the text too.
    return error.code() in PERMANENT_ERRORS or bool(
        re.search("SSL .*alert .*certificate", error.str())
    )


@contextmanager
def translate_errors(action: str) -> Iterator[None]:
    try:
        yield
    except ck.KafkaException as exception:
        error = exception.args[0]
        kind = PermanentKafkaError if is_permanent(error) else KafkaError
        raise kind(f"could not {action}: {error.str()}") from None


def headers_of(messages: list[Message]) -> list[Any]:
    """Return each message's headers, or None where a header's name is not UTF-8.

    Brokers accept such names, but the client raises an error when it reads them.
    """
    found: list[Any] = []
    remaining = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(remaining)
        except (SystemError, UnicodeDecodeError):
            found.append(None)
    return found


def marked(topic: str, bookmarks: Mapping[int, Bookmark]) -> list[ck.TopicPartition]:
    return [
        ck.TopicPartition(topic, partition, each.offset, each.metadata, each.epoch)
        for partition, each in bookmarks.items()
    ]


def bookmark_of(place: ck.TopicPartition) -> Bookmark:
    return Bookmark.committed(place.offset, place.leader_epoch, place.metadata)


def has_controller(cluster: Any) -> bool:
    """The embedded broker has none, and so answers no request of the admin client's."""
    return cluster.controller_id in cluster.brokers
