"""Repairs for kafka-python that no option gives. Each holds only for the object that it is given.

They rely on the client's private names, so its version is pinned. A test fails without each.
"""

import gzip
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from typing import Any

import kafka
import lz4.frame
import zstandard
from kafka.codec import snappy_decode
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.net.compat import KafkaNetClient
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

from ringfence_schemas.limits import MAX_BATCH_BYTES
from ringfence_schemas.records import UnreadBatch

# By the codec's number. Snappy expands at most twentyfold, so it needs no stream.
DECOMPRESSORS: dict[int, Any] = {
    1: lambda data: gzip.open(BytesIO(data)),  # noqa: SIM115 - nothing to close in memory
    2: lambda data: BytesIO(snappy_decode(data)),
    3: lambda data: lz4.frame.open(BytesIO(data)),
    4: lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True),
}


class NetClient(KafkaNetClient):  # type: ignore[misc]
    """Keeps data that arrives with a disconnect, such as "wrong password". The client drops it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        build = self._manager._build_transport

        async def build_transport(*arguments: Any, **options: Any) -> Any:
            transport = await build(*arguments, **options)
            transport._sock_recv = partial(_data_before_error, transport._sock_recv)
            return transport

        self._manager._build_transport = build_transport


def _data_before_error(receive: Any) -> tuple[bytes, Exception | None]:
    data, error = receive()
    # The error is only delayed: the next read finds the socket closed.
    return data, None if data else error


def repair_producer(producer: kafka.KafkaProducer) -> None:
    # The client splits a group that is too large for its topic, and then loses track of the halves.
    producer._sender._can_split = lambda *_: False


def repair_consumer(consumer: kafka.KafkaConsumer) -> None:
    consumer._fetcher.PartitionRecords = _PartitionRecords
    # New metadata can trigger a rejoin. If that takes longer than one poll, the client forgets it,
    # and the consumer is left with no partitions.
    coordinator, need_rejoin = consumer._coordinator, consumer._coordinator.need_rejoin
    coordinator.need_rejoin = lambda: bool(coordinator.rejoining or need_rejoin())


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, place: Any, batches: Any, *deserializers: Any) -> Any:
        return super()._unpack_records(place, _Batches(batches), *deserializers)


class _Batches:
    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        if isinstance(batch, DefaultRecordBatch) and not batch.is_control_batch:
            batch.__class__ = _Batch
        return batch


class _Batch(DefaultRecordBatch):  # type: ignore[misc]
    """Reads past what a broker accepts, but what would block the client or fill the memory."""

    # With the same layout as its base, a batch can change its class.
    __slots__ = ()

    def __iter__(self: Any) -> Iterator[Any]:
        if self.compression_type:
            stream = DECOMPRESSORS[self.compression_type](bytes(self._buffer[self._pos :]))
            self._buffer, self._pos = bytearray(stream.read(MAX_BATCH_BYTES + 1)), 0
            if len(self._buffer) > MAX_BATCH_BYTES:
                unread = UnreadBatch(range(self.base_offset, self.next_offset))
                yield DefaultRecord(0, self.last_offset, self.max_timestamp, 0, None, unread, [])
                return
        try:
            yield from iter(self.__next__, None)
        except CorruptRecordError:
            # A header's name may not be UTF-8. Reading resumes at the record that failed, and one
            # that is really corrupt fails again.
            self._buffer = _LenientBuffer(self._buffer)
            yield from iter(self.__next__, None)


class _LenientBuffer(bytearray):
    """A buffer whose slices decode invalid UTF-8 to replacement characters."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _LenientBuffer(found) if isinstance(index, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
