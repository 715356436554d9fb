"""What `Decoder` needs from a wire format."""

import struct
from abc import ABC, abstractmethod
from typing import Any

import msgspec

from ringfence_schemas.decoding.envelope import Envelope
from ringfence_schemas.decoding.simple_events import EventReader, RunReader
from ringfence_schemas.layout import Layout

DECLINED = (
    msgspec.DecodeError,
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    RuntimeError,
    struct.error,
)
"""A fast reader raises one of these to pass its input on to the next slower reader."""


class WireFormat(ABC):
    """A format reads events in three ways, listed from the fastest to the most general.

    Only `envelope` rejects a record, so the cause does not depend on which way was tried first.
    """

    @abstractmethod
    def run_reader(self, width: int) -> RunReader:
        """A reader of many simple events at once, which creates no Python float objects."""

    @abstractmethod
    def event_reader(self, layout: Layout) -> EventReader:
        """A reader of one simple event."""

    @abstractmethod
    def envelope(self, value: bytes) -> Envelope:
        """The checked fields of any event or block."""

    @abstractmethod
    def fields(self, value: bytes) -> Any:
        """Any message, as unchecked Python values."""
