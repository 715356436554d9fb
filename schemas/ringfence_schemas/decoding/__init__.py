"""Records to events. `Decoder` is the one way in, and each wire format has a module."""

from ringfence_schemas.decoding.decoder import Decoder

__all__ = ["Decoder"]
