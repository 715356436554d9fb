"""The features that a model reads."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Self

from msgspec import Struct, json

from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_NAMES_BYTES, MAX_WIDTH
from ringfence_schemas.messages import Feature


class Layout(Struct, frozen=True):
    """The features that a model reads, in order."""

    width: int
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not 0 < self.width <= MAX_WIDTH:
            raise RingfenceError(f"rows need 1 to {MAX_WIDTH:,} features, not {self.width:,}")
        if self.names is None:
            return
        if len(self.names) != self.width:
            raise RingfenceError(f"{len(self.names)} names were given for {self.width} features")
        if len(json.encode(self.names)) > MAX_NAMES_BYTES:
            raise RingfenceError(f"the features' names take over {MAX_NAMES_BYTES:,} bytes")
        name, uses = Counter(self.names).most_common(1)[0]
        if uses > 1:
            raise RingfenceError(f"{uses} features are named {name[:100]!r}")

    @classmethod
    def named(cls, names: Sequence[str]) -> Self:
        return cls(len(names), tuple(names))

    def ordered_like(self, current: "Layout | None") -> "Layout":
        """Order the features as in `current`. New ones take dropped ones' places, or go last."""
        if not (self.names and current and current.names):
            return self
        old, kept = set(current.names), set(self.names)
        new = (name for name in self.names if name not in old)
        places = [name if name in kept else next(new, None) for name in current.names]
        return Layout.named([*(name for name in places if name is not None), *new])

    @property
    def features(self) -> Sequence[Feature]:
        return self.names or range(self.width)

    def select(self, chosen: Iterable[object]) -> list[Feature]:
        """The features whose entry in a mask is true."""
        return list(compress(self.features, chosen))
