"""The store's JSON documents. Each carries the version of its format."""

import uuid
from datetime import UTC, datetime
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from ringfence_core.detector.blueprint import Blueprint
from ringfence_core.store.files import Files, StoreError
from ringfence_schemas.errors import RingfenceError

FORMAT = 2
SOUNDNESS = "soundness"
"""The one check of the gate that a promotion by hand cannot overrule."""

Promoter = Literal["trainer", "hand", "rollback"]
Outcome = Literal["promoted", "refused", "failed"]


class Document(Struct, kw_only=True):
    format: int = FORMAT

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class Check(Struct):
    """One finding of the gate."""

    name: str
    passed: bool
    finding: str


class Training(Struct, omit_defaults=True):
    """How a version was made."""

    source: str
    seed: int | None = None
    device: str | None = None
    window: tuple[int, int] | None = None
    """The times of the oldest and the newest event sampled, in epoch milliseconds."""
    rows: dict[str, int] = {}
    """How many rows were read, left out for each reason, and used for each purpose."""
    gate: list[Check] = []

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.gate if not check.passed]


class Manifest(Document):
    created: datetime
    training: Training
    alert_rate: float
    checksums: dict[str, str]
    """The SHA-256 of each other file of the version."""
    blueprint: Blueprint
    calibration_size: int = 0


class Pointer(Document):
    version: str
    since: datetime
    by: Promoter


class Trial(Document):
    """The version that workers score beside the current one."""

    version: str
    since: datetime


class Refit(Document):
    """How the trainer's last run ended."""

    ended: datetime
    outcome: Outcome
    cause: str = ""


AnyDocument = TypeVar("AnyDocument", bound=Document)


def parse(content: bytes, kind: type[AnyDocument], name: str) -> AnyDocument:
    try:
        written_in = msgspec.json.decode(content, type=Document).format
        if written_in <= FORMAT:
            return msgspec.json.decode(content, type=kind)
    # A layout checks itself as it is decoded, and raises an error of ours.
    except (msgspec.DecodeError, UnicodeDecodeError, RingfenceError) as error:
        raise StoreError(f"{name} is damaged: {error}") from error
    raise StoreError(f"{name} is in format {written_in}, too new for this Ringfence: upgrade")


def read(files: Files, path: str, kind: type[AnyDocument]) -> AnyDocument | None:
    content = files.read(path)
    return None if content is None else parse(content, kind, path)


def read_all(files: Files, folder: str, kind: type[AnyDocument]) -> list[AnyDocument]:
    """The documents that `append` wrote to a folder, oldest first."""
    documents = (read(files, f"{folder}/{name}", kind) for name in files.names(folder))
    return [document for document in documents if document]


def append(files: Files, folder: str, document: Document) -> None:
    """Write a document under a new name, so that concurrent writers never collide."""
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:8]}.json"
    files.write(f"{folder}/{name}", document.encode())
