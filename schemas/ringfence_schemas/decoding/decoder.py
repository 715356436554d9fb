"""The entry point for every wire format."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ringfence_schemas.batch import Batch
from ringfence_schemas.decoding.completion import Completion
from ringfence_schemas.decoding.confluent_format import Registry
from ringfence_schemas.decoding.formats import Formats
from ringfence_schemas.decoding.keys import key_text
from ringfence_schemas.decoding.message import Form, Message, Path
from ringfence_schemas.decoding.plan import Plan
from ringfence_schemas.decoding.reader import Reader, names_fields
from ringfence_schemas.layout import Layout
from ringfence_schemas.names import Roles
from ringfence_schemas.records import Record, Records
from ringfence_schemas.values import as_text


class Decoder:
    """Reads records in any wire format. It keeps what it has learned, so reuse it on one thread."""

    def __init__(self, roles: Roles | None = None, registry: Registry | None = None) -> None:
        self.roles = roles or Roles()
        self._formats = Formats(registry)
        self._readers: list[tuple[Layout, Reader]] = []
        self._plan: Callable[[Form, tuple[Path, ...], Roles], Plan] = lru_cache(maxsize=16)(
            lambda form, paths, roles: Plan(form, paths, None, roles)
        )

    def decode(self, records: Records, layout: Layout) -> Batch:
        """Every record becomes events in this layout, or a rejection."""
        reader = self._reader(layout)
        part, rejections = reader.read(records.values)
        return Completion(part, records, self._formats).batch(layout, reader.roles, rejections)

    def describe(self, value: bytes | None, roles: Roles) -> tuple[Message, Plan]:
        """One record's fields and roles, for callers with no layout. Raises `BadRecordError`."""
        message = self._formats.message(value, looks_beside_features=names_fields(roles))
        return message, self._plan(message.form, tuple(message.leaves), roles)

    def key(self, record: Record) -> str | None:
        return as_text(key_text(record.key, self._formats))

    def fields(self, value: bytes | None) -> Any:
        """Any message, such as an alert or a verdict, as Python values. Raises `BadRecordError`."""
        return self._formats.fields(value)

    def _reader(self, layout: Layout) -> Reader:
        for known, reader in self._readers:
            if known == layout:
                return reader
        reader = Reader(self._formats, layout, self.roles.for_scoring(layout.roles))
        self._readers = [(layout, reader), *self._readers[:3]]
        return reader
