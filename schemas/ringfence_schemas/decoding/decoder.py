"""The entry point for every wire format."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from ringfence_schemas.batch import Batch, Rejection, as_float32
from ringfence_schemas.decoding.blocks import is_block, read_block, require_names
from ringfence_schemas.decoding.envelope import Envelope, named_numbers
from ringfence_schemas.decoding.json_format import Json
from ringfence_schemas.decoding.msgpack_format import MessagePack
from ringfence_schemas.decoding.simple_events import Run, SimpleEvent
from ringfence_schemas.decoding.wire_format import DECLINED, WireFormat
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_JSON_BYTES, MAX_TEXT_LENGTH
from ringfence_schemas.records import Records

# A run is a group of records that one call decodes. Longer runs need fewer calls, but one unusual
# record sends its whole run to a slower reader.
RUN_EVENTS, RUN_VALUES = 256, 2**14


class Decoder:
    """Reads records in any wire format. A record's first byte tells its format."""

    def __init__(self) -> None:
        json, msgpack = Json(), MessagePack()
        self._formats = [json if byte in Json.FIRST_BYTES else msgpack for byte in range(256)]
        self._fast_readers = lru_cache(maxsize=8)(
            lambda layout: _FastReaders(self._formats, layout)
        )

    def decode(self, records: Records, layout: Layout) -> Batch:
        """Every record becomes events in this layout, or a rejection."""
        fast, builder = self._fast_readers(layout), _BatchBuilder(layout.width)
        run_length = min(max(RUN_VALUES // layout.width, 1), RUN_EVENTS)
        for start in range(0, len(records), run_length):
            values = records.values[start : start + run_length]
            try:
                builder.add_run(fast.read_run(values), start)
            except DECLINED:
                self._decode_each(values, start, fast, builder)
        return _with_defaults(builder.build(), records).readable()

    def envelope(self, value: bytes | None) -> Envelope:
        """One record's checked fields, for callers with no layout. Raises `BadRecordError`."""
        if not value:
            raise BadRecordError(Cause.EMPTY, "the record has no value")
        try:
            return self._formats[value[0]].envelope(value)
        except RecursionError:
            raise BadRecordError(Cause.OVER_LIMIT, "the record is nested too deeply") from None
        except (msgspec.DecodeError, ValueError) as error:
            raise BadRecordError(Cause.UNDECODABLE, str(error)) from None

    def fields(self, value: bytes | None) -> Any:
        """Any message, such as an alert or a verdict, as unchecked Python values."""
        if not value:
            raise msgspec.DecodeError("the record has no value")
        return self._formats[value[0]].fields(value)

    def _decode_each(
        self, values: list[Any], start: int, fast: "_FastReaders", builder: "_BatchBuilder"
    ) -> None:
        readers = fast.event_readers
        events, rows, indexes = builder.events, builder.rows, builder.record_indexes
        for index, value in enumerate(values, start):
            try:
                event = readers[value[0]](value)
            except DECLINED:
                envelope = None
                try:
                    decoded = _match_layout(envelope := self.envelope(value), index, fast.layout)
                except BadRecordError as error:
                    entity = envelope.entity if envelope else None
                    builder.rejections.append(
                        Rejection(index, None, error.cause, str(error), entity)
                    )
                    continue
                if isinstance(decoded, Batch):
                    builder.add_block(decoded)
                    continue
                event = decoded
            events.append(event)
            rows.append(event.features)
            indexes.append(index)


class _FastReaders:
    """Each format's fast readers for one layout, listed by a record's first byte."""

    def __init__(self, formats: Sequence[WireFormat], layout: Layout) -> None:
        self.layout = layout
        of_events = {each: each.event_reader(layout) for each in set(formats)}
        of_runs = {each: each.run_reader(layout.width) for each in set(formats)}
        self.event_readers = [of_events[each] for each in formats]
        self._run_readers = [of_runs[each] for each in formats]

    def read_run(self, values: Sequence[Any]) -> Run:
        if max(map(len, values)) > MAX_JSON_BYTES:
            raise ValueError
        first_byte: int = values[0][0]
        return self._run_readers[first_byte](values)


def _match_layout(envelope: Envelope, index: int, layout: Layout) -> SimpleEvent | Batch:
    """The general path: for blocks, huge values, fractional times, and records to reject."""
    features = envelope.features
    if is_block(envelope, layout):
        return read_block(envelope, index, layout)
    if not features:
        raise BadRecordError(Cause.EMPTY, "the features are empty")
    if isinstance(features, dict):
        features = named_numbers(features, layout.names or features)
        require_names(layout)
    width = len(features) / 4 if isinstance(features, bytes) else len(features)
    if width != layout.width:
        detail = f"the event has {width:g} features and the model reads {layout.width}"
        raise BadRecordError(Cause.WRONG_WIDTH, detail)
    row = features if isinstance(features, bytes) else as_float32(features).tobytes()
    ts = int(envelope.ts) if isinstance(envelope.ts, int | float) else None
    return SimpleEvent(row, envelope.id, envelope.entity, ts)


class _BatchBuilder:
    """Collects single events and blocks in the order read, and joins them into one batch."""

    def __init__(self, width: int) -> None:
        self.events: list[SimpleEvent] = []
        self.rows: list[Any] = []
        """Buffers that each hold one or more rows of float32."""
        self.record_indexes: list[int] = []
        self.rejections: list[Rejection] = []
        self._width = width
        self._parts: list[Batch] = []

    def add_run(self, run: Run, first_index: int) -> None:
        events, rows = run
        self.events += events
        self.rows += rows
        self.record_indexes += range(first_index, first_index + len(events))

    def add_block(self, block: Batch) -> None:
        self._parts += [self._take_events(), block] if self.events else [block]

    def build(self) -> Batch:
        batch = Batch.join([*self._parts, self._take_events()])
        batch.rejections += self.rejections
        return batch

    def _take_events(self) -> Batch:
        matrix = np.frombuffer(bytearray().join(self.rows), "<f4").reshape(-1, self._width)
        ids: list[Any] = [event.id for event in self.events]
        entities: list[Any] = [event.entity for event in self.events]
        ts: list[Any] = [event.ts for event in self.events]
        batch = Batch(matrix, ids, entities, ts, self.record_indexes[:], [None] * len(ids))
        del self.events[:], self.rows[:], self.record_indexes[:]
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
        keys = list(map(_as_entity, records.keys))
        batch.entities = [
            (keys[i] or own_id) if given is None else given
            for given, i, own_id in zip(batch.entities, batch.records, batch.ids, strict=True)
        ]
    batch.rejections = [
        each._replace(entity=_as_entity(records.keys[each.record])) if each.entity is None else each
        for each in batch.rejections
    ]
    if not all(batch.ts):
        batch.ts = [
            max(records.timestamps[i], 0) if given is None else given
            for given, i in zip(batch.ts, batch.records, strict=True)
        ]
    return batch


def _as_entity(key: bytes | None) -> str | None:
    return key.decode(errors="backslashreplace")[:MAX_TEXT_LENGTH] if key else None
