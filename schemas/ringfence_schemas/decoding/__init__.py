"""Decodes records into events. `Decoder` is the entry point, and each wire format has a module."""

from ringfence_schemas.decoding.decoder import Decoder

__all__ = ["Decoder"]
