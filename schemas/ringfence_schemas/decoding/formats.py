"""Chooses a record's wire format by its first byte."""

from typing import Any

import msgspec

from ringfence_schemas.decoding.confluent_format import Confluent, Registry
from ringfence_schemas.decoding.json_format import Json
from ringfence_schemas.decoding.message import Message
from ringfence_schemas.decoding.msgpack_format import MessagePack
from ringfence_schemas.decoding.wire_format import WireFormat
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.records import UnreadBatch


class Formats:
    def __init__(self, registry: Registry | None) -> None:
        self._by_first_byte: list[WireFormat] = [Confluent(registry), *[MessagePack()] * 255]
        json = Json()
        for byte in Json.FIRST_BYTES:
            self._by_first_byte[byte] = json

    def of(self, value: bytes) -> WireFormat:
        return self._by_first_byte[value[0]]

    def fields(self, value: bytes | None) -> Any:
        """Any message as Python values. Raises `BadRecordError`."""
        if isinstance(value, UnreadBatch):
            raise BadRecordError(Cause.OVER_LIMIT, value.detail)
        if not value:
            raise BadRecordError(Cause.EMPTY, "the record has no value")
        try:
            return self.of(value).fields(value)
        except RecursionError:
            raise BadRecordError(Cause.OVER_LIMIT, "the record is nested too deeply") from None
        except (msgspec.DecodeError, ValueError) as error:
            raise BadRecordError(Cause.UNDECODABLE, str(error)) from None

    def message(self, value: bytes | None, *, looks_beside_features: bool) -> Message:
        try:
            return Message.of(self.fields(value), looks_beside_features=looks_beside_features)
        except RecursionError:
            raise BadRecordError(Cause.OVER_LIMIT, "the record is nested too deeply") from None
