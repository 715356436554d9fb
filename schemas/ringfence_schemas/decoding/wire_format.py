"""What `Decoder` needs from a wire format."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from numpy.typing import NDArray

from ringfence_schemas.errors import BadRecordError

DECLINED = (
    BadRecordError,
    msgspec.DecodeError,
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    RuntimeError,
    struct.error,
)
"""A fast reader raises one of these to pass its input on to the next slower reader."""

Parser = Callable[[Any], Any]
VectorReader = Callable[[Sequence[Any]], tuple[list[Any], NDArray[Any]]]
"""Reads a run of records into structs, and a matrix of their vectors."""


class WireFormat(ABC):
    """A format reads records in three ways, listed from the most general to the fastest.

    Only the first rejects a record, so the cause does not depend on which way was tried first.
    """

    SKIPPED: Any = Any
    """The cheapest type for a container that is not read."""

    @abstractmethod
    def fields(self, value: bytes) -> Any:
        """Any message, as Python values. A field that cannot be decoded is a `BadRecordError`."""

    def parser(self, kind: type) -> Parser:
        """A parser of records into this struct."""
        return lambda value: msgspec.convert(self.fields(value), kind, strict=False)

    def vector_reader(
        self, parser_for: Callable[[Any], Parser], vector_of: Parser, width: int
    ) -> VectorReader | None:
        """A reader that creates no Python floats. `parser_for` takes the type of the vector."""
        return None
