"""Writes and reads recordings of a topic. A recording is one Zstandard stream of MessagePack.

A header comes first, then each record as [partition, offset, timestamp, key, value, headers],
then the number of records. A file without that number was truncated.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, BinaryIO

import msgpack
import msgspec
import structlog
import zstandard

from ringfence_core.private_files import open_private
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Record, Records

log = structlog.get_logger()

MAGIC = zstandard.FRAME_HEADER
KIND = "ringfence-recording"
FORMAT = 1
# A chunk ends at either limit. Larger chunks need fewer calls to the decoder, and more memory.
CHUNK_RECORDS = 4096
CHUNK_BYTES = 2**24
# These limits stop a damaged file from causing a huge allocation.
MAX_ENTRY_BYTES = 2**27
MAX_HEADERS = 2**16
READ_BYTES = 2**17

Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Headers = Annotated[list[tuple[str, bytes | None]], msgspec.Meta(max_length=MAX_HEADERS)]
# A typed decoder stops at the first wrong item, before it has built the rest.
_decode_entry = msgspec.msgpack.Decoder(
    tuple[Int64, Int64, Int64, bytes | None, bytes | None, Headers | None] | int
).decode


class Header(msgspec.Struct):
    kind: str
    format: int
    topic: str


def write_recording(path: Path, topic: str, chunks: Iterable[Records]) -> int:
    """Write a new file, and return how many records it holds."""
    count = 0
    pack = msgpack.Packer().pack
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    with open_private(path, "xb") as file, compressor.stream_writer(file) as stream:
        stream.write(pack(msgspec.to_builtins(Header(KIND, FORMAT, topic))))
        for records in chunks:
            stream.write(b"".join(map(pack, records)))
            # Flush each chunk, so that it can be read even if the process is killed.
            stream.flush()
            count += len(records)
        stream.write(pack(count))
    return count


def is_recording(path: Path) -> bool:
    """A table may be compressed with Zstandard too, and then its name says so."""
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            return False
        file.seek(0)
        with suppress(zstandard.ZstdError):
            start = zstandard.ZstdDecompressor().stream_reader(file).read(64)
            return path.suffix != ".zst" or KIND.encode() in start
    return True


def read_recording(path: Path) -> Iterator[Records]:
    """Yield the file's records. A truncated file yields its complete ones, and logs a warning."""
    with path.open("rb") as file:
        stream = zstandard.ZstdDecompressor().stream_reader(file)
        try:
            yield from _chunks(_entries(stream, path), path)
            stream.read(1)  # Reading to the end verifies the checksum.
        except (zstandard.ZstdError, msgpack.UnpackException, ValueError, RecursionError) as error:
            raise RingfenceError(f"{path.name} is damaged, or not a recording: {error}") from None


def _entries(stream: BinaryIO, path: Path) -> Iterator[bytearray]:
    """Cut the stream into its whole MessagePack values, without building them."""
    finder = msgpack.Unpacker(max_buffer_size=MAX_ENTRY_BYTES + READ_BYTES)
    pending, start = bytearray(), 0
    while block := stream.read(READ_BYTES):
        finder.feed(block)
        pending += block
        with suppress(msgpack.OutOfData):
            while True:
                finder.skip()
                size, start = finder.tell() - start, finder.tell()
                yield pending[:size]
                del pending[:size]
        if len(pending) > MAX_ENTRY_BYTES:
            raise RingfenceError(f"{path.name}: a record is over {MAX_ENTRY_BYTES:,} bytes long")


def _chunks(entries: Iterator[bytearray], path: Path) -> Iterator[Records]:
    header = msgspec.msgpack.decode(next(entries, b""), type=Header)
    if header.kind != KIND:
        raise RingfenceError(f"{path.name} is not a recording")
    if header.format > FORMAT:
        raise RingfenceError(
            f"{path.name} is in format {header.format}, too new for this Ringfence: upgrade"
        )
    chunk: list[Record] = []
    count, stored_count, size = 0, None, 0
    for packed in entries:
        if isinstance(entry := _decode_entry(packed), int):
            stored_count = entry
            break
        chunk.append(Record(*entry))
        count, size = count + 1, size + len(packed)
        if len(chunk) == CHUNK_RECORDS or size > CHUNK_BYTES:
            yield Records.of(header.topic, chunk)
            chunk, size = [], 0
    if chunk:
        yield Records.of(header.topic, chunk)
    if stored_count != count:
        log.warning("the recording was cut short", file=path.name, records_before_the_cut=count)
