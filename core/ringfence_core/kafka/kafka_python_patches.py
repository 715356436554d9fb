"""Repairs to kafka-python, which has no option for any of them. tests/kafka holds them."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from kafka.coordinator.consumer import ConsumerCoordinator
from kafka.errors import CorruptRecordError
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.record.default_records import DefaultRecordBatch

Receive = Callable[[Any], tuple[bytes, Exception | None]]

_need_rejoin = ConsumerCoordinator.need_rejoin
_uncompress = DefaultRecordBatch.__iter__


class _LenientBuffer(bytearray):
    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        return _LenientBuffer(found) if isinstance(place, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _records(batch: Any) -> Iterator[object]:
    """Brokers accept a header's name that is not UTF-8, and the client could never pass it."""
    _uncompress(batch)
    try:
        yield from iter(batch.__next__, None)
    except CorruptRecordError:
        # The batch still stands at that record. One that is truly corrupt fails again.
        batch._buffer = _LenientBuffer(batch._buffer)
        yield from iter(batch.__next__, None)


def _keeping_last_words(receive: Receive) -> Receive:
    """The client drops what arrives together with a hang-up, such as "wrong password"."""

    def patched(transport: Any) -> tuple[bytes, Exception | None]:
        data, error = receive(transport)
        # The next read meets the closed socket again.
        return data, None if data else error

    return patched


def _join_is_due(coordinator: Any) -> bool:
    """A join that new metadata began was forgotten if it outlasted a poll, with every partition."""
    return bool(coordinator.rejoining or _need_rejoin(coordinator))


@cache
def apply_patches() -> None:
    ConsumerCoordinator.need_rejoin = _join_is_due
    DefaultRecordBatch.__iter__ = _records
    for transport in (KafkaTCPTransport, KafkaSSLTransport):
        transport._sock_recv = _keeping_last_words(transport._sock_recv)
