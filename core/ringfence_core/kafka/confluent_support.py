"""What confluent-kafka leaves to its user: telling failures apart, and unreadable headers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import confluent_kafka as ck
from confluent_kafka import Message

from ringfence_core.kafka.interface import KafkaError, PermanentKafkaError

PERMANENT = {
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
    # A broker's rejection of this client's certificate has the code of any broken connection.
    return error.code() in PERMANENT or bool(re.search("SSL .*alert .*certificate", error.str()))


@contextmanager
def translate_errors(action: str) -> Iterator[None]:
    try:
        yield
    except ck.KafkaException as exception:
        error = exception.args[0]
        kind = PermanentKafkaError if is_permanent(error) else KafkaError
        raise kind(f"could not {action}: {error.str()}") from None


def headers_of(messages: list[Message]) -> list[Any]:
    """Brokers accept a header's name that is not UTF-8. Such a record loses its headers here."""
    found: list[Any] = []
    remaining = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(remaining)
        except (SystemError, UnicodeDecodeError):
            found.append(None)
    return found
