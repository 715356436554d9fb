"""Records which entities were erased and when, so that old topics cannot bring them back."""

from collections.abc import Iterable
from hashlib import blake2b

from ringfence_core.store.documents import Document
from ringfence_schemas.messages import Identifier, Verdict


class Erasure(Document):
    """All that is known of an entity up to `ts` is ignored. Only hashes of its id are kept."""

    key: bytes
    crc: int
    """The hash by which a training sample knows the entity."""
    ts: int


def key_of(entity: Identifier) -> bytes:
    return blake2b(str(entity).encode(), digest_size=16).digest()


class Erased:
    def __init__(self, times: Iterable[tuple[bytes, int]] = ()) -> None:
        """`times` holds the key and the time of each erasure."""
        self._times = dict(sorted(times))

    def __bool__(self) -> bool:
        return bool(self._times)

    def covers(self, entity: Identifier | None, ts: int) -> bool:
        return bool(self) and entity is not None and ts <= self._times.get(key_of(entity), -1)

    def spared(self, verdicts: Iterable[Verdict]) -> list[Verdict]:
        return [each for each in verdicts if not self.covers(each.entity, each.time)]
