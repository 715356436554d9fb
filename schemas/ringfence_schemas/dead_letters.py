"""Dead letters: a rejected record's own bytes, with the cause and its position in headers."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Self

import msgspec
from msgspec import Struct

from ringfence_schemas.batch import Rejection
from ringfence_schemas.limits import MAX_OUTPUT_BYTES
from ringfence_schemas.records import Headers, Outgoing, Records, UnreadBatch

PREFIX = "ringfence-"
# A dead letter must always fit on its topic, or the rejected record would stop the worker.
MAX_DETAIL_LENGTH = 500
MAX_LISTED_ROWS = 1_000
MAX_KEY_BYTES = 4_096
HEADER_AND_KEY_BYTES = 14_000


class LetterHeaders(
    Struct, frozen=True, omit_defaults=True, rename=lambda name: PREFIX + name.replace("_", "-")
):
    """A dead letter's headers, as text. A header that is absent is None."""

    cause: str | None = None
    detail: str | None = None
    topic: str | None = None
    partition: str | None = None
    offset: str | None = None
    row_count: str | None = None
    """How many of a block's rows were rejected."""
    rows: str | None = None
    """The numbers of those rows, up to `MAX_LISTED_ROWS`, with commas between them."""
    truncated: str | None = None
    replay: str | None = None

    @classmethod
    def decode(cls, headers: Headers | None) -> Self:
        texts = {name: (value or b"").decode(errors="replace") for name, value in headers or ()}
        return msgspec.convert(texts, cls)

    def encode(self) -> Headers:
        return [(name, text.encode()) for name, text in msgspec.to_builtins(self).items()]

    @property
    def source(self) -> str:
        return ":".join(part or "?" for part in (self.topic, self.partition, self.offset))


def dead_letters(
    topic: str, records: Records, rejections: Iterable[Rejection], max_bytes: int = MAX_OUTPUT_BYTES
) -> Outgoing:
    """One dead letter for each record and cause. A block's letter lists its rejected rows."""
    grouped: dict[tuple[int, str], list[Rejection]] = defaultdict(list)
    for rejection in rejections:
        grouped[rejection.record, rejection.cause].append(rejection)
    replayed = records.replayed() if grouped else []
    keys, values, headers = [], [], []
    for (index, cause), group in sorted(grouped.items()):
        key, value = records.keys[index], records.values[index]
        keys.append(key and key[:MAX_KEY_BYTES])
        values.append(None if value is None else value[: max_bytes - HEADER_AND_KEY_BYTES])
        is_cut = (keys[-1], values[-1]) != (key, value) or isinstance(value, UnreadBatch)
        rows = [str(each.row) for each in group[:MAX_LISTED_ROWS] if each.row is not None]
        letter = LetterHeaders(
            cause=str(cause),
            detail=group[0].detail[:MAX_DETAIL_LENGTH],
            topic=records.topic,
            partition=str(records.partitions[index]),
            offset=str(records.offsets[index]),
            row_count=str(len(group)) if rows else None,
            rows=",".join(rows) or None,
            truncated="true" if is_cut else None,
            replay="true" if replayed[index] else None,
        )
        headers.append(letter.encode())
    return Outgoing(topic, keys, values, headers)
