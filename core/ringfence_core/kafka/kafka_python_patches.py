"""Patches for kafka-python bugs that no option avoids. They are tested in tests/kafka."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from kafka.coordinator.consumer import ConsumerCoordinator
from kafka.errors import CorruptRecordError
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.record.default_records import DefaultRecordBatch

Receive = Callable[[Any], tuple[bytes, Exception | None]]

_original_need_rejoin = ConsumerCoordinator.need_rejoin
_original_iter = DefaultRecordBatch.__iter__


class _LenientBuffer(bytearray):
    """A buffer whose slices decode invalid UTF-8 to replacement characters."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _LenientBuffer(found) if isinstance(index, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _iterate_records(batch: Any) -> Iterator[object]:
    """Read past a header name that is not UTF-8. Brokers accept one, but it blocks the client."""
    _original_iter(batch)  # Decompresses the batch.
    try:
        yield from iter(batch.__next__, None)
    except CorruptRecordError:
        # Reading resumes at the record that failed. A record that is really corrupt fails again.
        batch._buffer = _LenientBuffer(batch._buffer)
        yield from iter(batch.__next__, None)


def _deliver_data_before_error(receive: Receive) -> Receive:
    """Keep data that arrives with a disconnect, such as "wrong password". The client drops it."""

    def patched(transport: Any) -> tuple[bytes, Exception | None]:
        data, error = receive(transport)
        # The error is only delayed: the next read finds the socket closed.
        return data, None if data else error

    return patched


def _need_rejoin(coordinator: Any) -> bool:
    """Also report a rejoin that is in progress.

    New metadata can trigger a rejoin. If that takes longer than one poll, the client forgets it,
    and the consumer is left with no partitions.
    """
    return bool(coordinator.rejoining or _original_need_rejoin(coordinator))


@cache
def apply_patches() -> None:
    ConsumerCoordinator.need_rejoin = _need_rejoin
    DefaultRecordBatch.__iter__ = _iterate_records
    for transport in (KafkaTCPTransport, KafkaSSLTransport):
        transport._sock_recv = _deliver_data_before_error(transport._sock_recv)
