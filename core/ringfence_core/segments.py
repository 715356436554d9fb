"""Names the segment of the population that an event belongs to, from the fields of `SEGMENT_BY`."""

from collections.abc import Sequence

import msgspec

from ringfence_schemas.decoding import Decoder
from ringfence_schemas.records import Records
from ringfence_schemas.text import printable

# A longer name is cut, because a sender chooses it.
MAX_NAME_LENGTH = 100


def segments_of(records: Records, chosen: Sequence[int], fields: Sequence[str]) -> list[str | None]:
    """A name for each of the chosen records, which must be readable. A block has one segment."""
    decoder = Decoder()

    def name(index: int) -> str | None:
        try:
            values = map(decoder.fields(records.values[index]).get, fields)
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
            # An event can be scored although a field that the model does not read is malformed.
            return None
        known = (str(each) for each in values if isinstance(each, str | int | float))
        return printable(", ".join(known)[:MAX_NAME_LENGTH]) or None

    names = {index: name(index) for index in set(chosen)}
    return [names[index] for index in chosen]
