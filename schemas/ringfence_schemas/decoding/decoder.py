"""Records -> one batch. Every record ends up as events or as a rejection."""

from typing import Any

import numpy as np

from ringfence_schemas.batch import Batch, Rejection, as_float32
from ringfence_schemas.decoding.blocks import is_block, need_names, read_block
from ringfence_schemas.decoding.envelope import named_numbers, open_envelope
from ringfence_schemas.decoding.simple_events import MISFITS, PlainEvent, plain_reader
from ringfence_schemas.decoding.vectorised import alike_reader
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.records import Records


class Decoder:
    """Reads events in every form of the contract, for one model's features."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._alike = alike_reader(layout.width)
        self._read_plain = plain_reader(layout)

    def decode(self, records: Records) -> Batch:
        """Each record goes by the quickest of three ways that takes it."""
        found, length = _Found(self.layout.width), self._alike.run_length
        for start in range(0, len(records), length):
            values = records.values[start : start + length]
            try:
                found.add(*self._alike.read(values), range(start, start + len(values)))
            except MISFITS:
                self._one_by_one(values, start, found)
        return _with_defaults(found.batch(), records).readable()

    def _one_by_one(self, values: list[bytes | None], start: int, found: "_Found") -> None:
        read, events, rows, places = self._read_plain, found.events, found.rows, found.places
        for index, value in enumerate(values, start):
            try:
                event = read(value)
            except MISFITS:
                try:
                    unusual = self._read_unusual(value, index)
                except BadRecordError as error:
                    found.rejections.append(Rejection(index, None, error.cause, str(error)))
                    continue
                if isinstance(unusual, Batch):
                    found.add_block(unusual)
                    continue
                event = unusual
            events.append(event)
            rows.append(event.features)
            places.append(index)

    def _read_unusual(self, value: bytes | None, index: int) -> PlainEvent | Batch:
        """A block, an event with huge values or a fractional time, or something to refuse."""
        envelope = open_envelope(value)
        features = envelope.features
        whole_row = isinstance(features, bytes) and len(features) == 4 * self.layout.width
        if is_block(envelope, whole_row):
            return read_block(envelope, index, self.layout)
        if not features:
            raise BadRecordError(Cause.EMPTY, "the features are empty")
        if isinstance(features, dict):
            features = named_numbers(features, self.layout.names or features)
            need_names(self.layout)
        width = len(features) / 4 if isinstance(features, bytes) else len(features)
        if width != self.layout.width:
            detail = f"the event has {width:g} features and the model reads {self.layout.width}"
            raise BadRecordError(Cause.WRONG_WIDTH, detail)
        row = features if isinstance(features, bytes) else as_float32(features).tobytes()
        ts = int(envelope.ts) if isinstance(envelope.ts, int | float) else None
        return PlainEvent(row, envelope.id, envelope.entity, ts)


class _Found:
    """Single events gather here, and become columns when a block follows them or all is read."""

    def __init__(self, width: int) -> None:
        self.events: list[PlainEvent] = []
        self.rows: list[Any] = []
        """Buffers, each of one or more rows of float32."""
        self.places: list[int] = []
        self.rejections: list[Rejection] = []
        self._width = width
        self._parts: list[Batch] = []

    def add(self, events: list[PlainEvent], rows: list[Any], places: range) -> None:
        self.events += events
        self.rows += rows
        self.places += places

    def add_block(self, block: Batch) -> None:
        self._parts += [self._take_events(), block] if self.events else [block]

    def batch(self) -> Batch:
        batch = Batch.join([*self._parts, self._take_events()])
        batch.rejections += self.rejections
        return batch

    def _take_events(self) -> Batch:
        matrix = np.frombuffer(bytearray().join(self.rows), "<f4").reshape(-1, self._width)
        ids: list[Any] = [event.id for event in self.events]
        entities: list[Any] = [event.entity for event in self.events]
        ts: list[Any] = [event.ts for event in self.events]
        batch = Batch(matrix, ids, entities, ts, self.places[:], [None] * len(ids))
        del self.events[:], self.rows[:], self.places[:]
        return batch


def _with_defaults(batch: Batch, records: Records) -> Batch:
    """Fill in the ids, entities and times that events left out, from their records."""
    if not all(batch.ids):
        topic, partitions, offsets = records.topic, records.partitions, records.offsets
        batch.ids = [
            f"{topic}:{partitions[i]}:{offsets[i]}{'' if row is None else f':{row}'}"
            if given is None
            else given
            for given, i, row in zip(batch.ids, batch.records, batch.rows, strict=True)
        ]
    if not all(batch.entities):
        keys = [
            key and key.decode(errors="backslashreplace")[:MAX_TEXT_LENGTH] for key in records.keys
        ]
        batch.entities = [
            (keys[i] or own_id) if given is None else given
            for given, i, own_id in zip(batch.entities, batch.records, batch.ids, strict=True)
        ]
    if not all(batch.ts):
        batch.ts = [
            max(records.timestamps[i], 0) if given is None else given
            for given, i in zip(batch.ts, batch.records, strict=True)
        ]
    return batch
