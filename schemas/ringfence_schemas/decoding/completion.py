"""Turns a part's raw ids, times and texts into a batch, with the records' own as defaults."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ringfence_schemas.batch import Batch, Rejection
from ringfence_schemas.decoding.formats import Formats
from ringfence_schemas.decoding.keys import key_text, plain_keys
from ringfence_schemas.decoding.parts import Part
from ringfence_schemas.decoding.plan import Role
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.names import Roles
from ringfence_schemas.records import Records
from ringfence_schemas.rows import as_texts, segment_names, with_categories
from ringfence_schemas.times import as_time, from_epochs, joined, unless_duration
from ringfence_schemas.values import are_plain_identifiers, as_identifier, as_scalar, as_text


class Completion:
    def __init__(self, part: Part, records: Records, formats: Formats) -> None:
        self._part, self._records, self._formats = part, records, formats
        self._faults: dict[int, tuple[Cause, str]] = {}

    def batch(self, layout: Layout, roles: Roles, rejections: list[Rejection]) -> Batch:
        part, ids = self._part, self._ids()
        texts = {each.name: as_texts(part.column(each.name)) for each in layout.categories}
        batch = Batch(
            with_categories(part.numbers, texts, layout),
            ids,
            self._entities(ids),
            self._times(),
            part.records,
            part.rows,
            texts=texts,
            carried={name: list(map(as_scalar, part.column(name))) for name in roles.carry},
            segments=segment_names(list(map(part.column, roles.segment_by))),
        )
        batch.rejections = [
            each._replace(entity=self._key(each.record)) if each.entity is None else each
            for each in sorted(rejections, key=lambda each: each.record)
        ] + [
            Rejection(part.records[event], part.rows[event], *fault, batch.entities[event])
            for event, fault in sorted(self._faults.items())
        ]
        if self._faults:
            batch = batch.take(np.setdiff1d(np.arange(len(batch)), list(self._faults)).tolist())
        return batch.readable(layout)

    def _ids(self) -> list[Any]:
        ids, part, records = self._identifiers(Role.ID), self._part, self._records
        if all(ids):
            return ids
        topic, partitions, offsets = records.topic, records.partitions, records.offsets
        return [
            f"{topic}:{partitions[i]}:{offsets[i]}{'' if row is None else f':{row}'}"
            if given is None
            else given
            for given, i, row in zip(ids, part.records, part.rows, strict=True)
        ]

    def _entities(self, ids: list[Any]) -> list[Any]:
        entities, part = self._identifiers(Role.ENTITY), self._part
        if all(entities):
            return entities
        keys = plain_keys(self._records.keys) or list(map(self._key, range(len(self._records))))
        hints = as_texts(part.column(Role.HINTED_ENTITY))
        if 0 in entities:
            # Protobuf cannot tell an entity of 0 from none, so there the key counts for more.
            values = self._records.values
            is_unset = [
                e == 0 and keys[i] and (values[i] or b" ")[0] == 0
                for e, i in zip(entities, part.records, strict=True)
            ]
            entities = [None if unset else e for e, unset in zip(entities, is_unset, strict=True)]
        return [
            (keys[i] or hint or own_id) if given is None else given
            for given, i, hint, own_id in zip(entities, part.records, hints, ids, strict=True)
        ]

    def _key(self, index: int) -> str | None:
        return as_text(key_text(self._records.keys[index], self._formats))

    def _identifiers(self, role: Role) -> list[Any]:
        cells = self._part.column(role)
        return (
            cells
            if role not in self._part.cells or are_plain_identifiers(cells)
            else self._each(role, as_identifier, cells)
        )

    def _times(self) -> list[Any]:
        part, sent = self._part, self._records.timestamps
        cells = part.column(Role.TIME)
        if usual := part.cells.get(Role.USUAL_TIME):
            usual = usual if from_epochs(usual) else list(map(unless_duration, usual))
            cells = (
                [u if c is None else c for c, u in zip(cells, usual, strict=True)]
                if any(cells)
                else usual
            )
        if dates := part.cells.get(Role.DATE):
            cells = list(map(joined, dates, cells))
        times = cells
        if part.cells.keys() & {Role.DATE, Role.TIME, Role.USUAL_TIME}:
            times = from_epochs(cells) or self._each(Role.TIME, as_time, cells)
        if all(times):
            return times
        # A time of zero is what Protobuf makes of none.
        rows = zip(times, self._hinted_times(), part.records, strict=True)
        return [given or hint or max(sent[i], 0) for given, hint, i in rows]

    def _hinted_times(self) -> Sequence[int | None]:
        cells = self._part.column(Role.HINTED_TIME)
        if dates := self._part.cells.get(Role.HINTED_DATE):
            cells = list(map(joined, dates, map(unless_duration, cells)))
        return (
            (from_epochs(cells) or list(map(_hinted_time, cells)))
            if any(cells)
            else [None] * len(cells)
        )

    def _each(self, role: Role, convert: Callable[[Any], Any], cells: list[Any]) -> list[Any]:
        """A bad cell costs only its own event."""
        converted = []
        for event, cell in enumerate(cells):
            try:
                converted.append(None if cell is None else convert(cell))
            except (ValueError, BadRecordError) as error:
                fault = cell if isinstance(cell, BadRecordError) else error
                cause = fault.cause if isinstance(fault, BadRecordError) else Cause.BAD_FIELD
                self._faults.setdefault(event, (cause, f"the {role.value} {cell!r:.60} {error}"))
                converted.append(None)
        return converted


def _hinted_time(cell: object) -> int | None:
    with suppress(ValueError):
        return as_time(unless_duration(cell))
    return None
