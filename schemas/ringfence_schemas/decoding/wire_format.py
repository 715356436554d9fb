"""What `Decoder` needs from a wire format."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct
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

HEADER_BYTES = 5
"""In Confluent's wire format, a zero and a schema's id come before the body."""

Getter = Callable[[Any], Any]
Parser = Callable[[Sequence[Any]], list[Any]]
"""Parses a run of records into structs."""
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

    @abstractmethod
    def parser(self, kind: type[Struct]) -> Parser:
        """A parser of records into this struct."""

    def vector_reader(
        self, parser_for: Callable[[Any], Parser], vector_of: Getter, width: int
    ) -> VectorReader | None:
        """A reader that creates no Python floats. `parser_for` takes the type of the vector."""
        return None


class BodyReader(ABC):
    """Reads the records of one schema in Confluent's wire format, and skips their headers."""

    @abstractmethod
    def fields(self, value: bytes) -> Any:
        """The record as Python values. Raises `ValueError` if it does not fit the schema."""

    def parser(self, struct: type[Struct], example: bytes) -> Parser:
        """A parser into this struct, of records such as the example."""
        return each(lambda value: msgspec.convert(self.fields(value), struct, strict=False))


def each(parse: Getter) -> Parser:
    return lambda values: list(map(parse, values))
