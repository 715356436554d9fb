"""The store's JSON documents. Each carries the version of its format."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ringfence_worker.detector.blueprint import Blueprint
from ringfence_worker.store.files import StoreError

FORMAT = 1


class Document(Struct, kw_only=True):
    format: int = FORMAT

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class Manifest(Document):
    created: datetime
    blueprint: Blueprint
    alert_rate: float
    checksums: dict[str, str]
    """The SHA-256 of each other file of the version."""
    training: dict[str, Any]
    """How the version was made, for people to read."""


class Pointer(Document):
    version: str
    since: datetime


AnyDocument = TypeVar("AnyDocument", bound=Document)


def parse(content: bytes, kind: type[AnyDocument], name: str) -> AnyDocument:
    try:
        written_in = msgspec.json.decode(content, type=Document).format
        if written_in > FORMAT:
            raise StoreError(
                f"{name} is in format {written_in} and this Ringfence reads up to {FORMAT}: upgrade"
            )
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise StoreError(f"{name} is damaged: {error}") from error
