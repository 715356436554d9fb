"""Records -> one batch. Every record ends up as events or as a refusal."""

import struct
from operator import itemgetter
from typing import Any

import numpy as np

from ringfence_schemas.batch import Batch, Refusal, as_float32
from ringfence_schemas.blocks import is_block, need_names, read_block
from ringfence_schemas.envelope import open_envelope
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.messages import FeatureArray, FeatureMap
from ringfence_schemas.records import Records


class Decoder:
    """Reads events in every form of the contract, for one model's features."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._row_bytes = 4 * layout.width
        self._pack = struct.Struct(f"<{layout.width}f").pack
        self._pick = itemgetter(*(layout.names or [None]))

    def decode(self, records: Records) -> Batch:
        packed: list[bytes] = []
        ids: list[Any] = []
        entities: list[Any] = []
        ts: list[Any] = []
        origins: list[int] = []
        rows: list[int | None] = []
        refusals: list[Refusal] = []
        # This loop runs once an event, so it builds no object that it can do without.
        for index, value in enumerate(records.values):
            try:
                event = open_envelope(value)
                features = event.features
                plain = (
                    event.ids is event.entities is event.names is None
                    and type(event.ts) is not list
                    and (type(features) is not bytes or len(features) == self._row_bytes)
                )
                if plain or not is_block(event):
                    packed.append(self._row(features))
                    ids.append(event.id)
                    entities.append(event.entity)
                    ts.append(event.ts)
                    origins.append(index)
                    rows.append(None)
                else:
                    block = read_block(event, index, self.layout)
                    packed.append(block.features.tobytes())
                    ids += block.ids
                    entities += block.entities
                    ts += block.ts
                    origins += block.records
                    rows += block.rows
                    refusals += block.refusals
            except BadRecordError as error:
                refusals.append(Refusal(index, None, error.cause, str(error)))
        matrix = np.frombuffer(bytearray().join(packed), "<f4").reshape(-1, self.layout.width)
        batch = Batch(matrix, ids, entities, ts, origins, rows, refusals)
        return _with_defaults(batch, records).readable()

    def _row(self, features: FeatureArray | FeatureMap | bytes) -> bytes:
        """One event's features as float32 in the model's order."""
        try:
            if type(features) is list:
                return self._pack(*features)
            if type(features) is dict:
                return self._pack(*self._pick(features))
            if len(features) == self._row_bytes:
                return features  # type: ignore[return-value]
        except (struct.error, OverflowError, KeyError, TypeError):
            pass
        return self._unusual_row(features)

    def _unusual_row(self, features: FeatureArray | FeatureMap | bytes) -> bytes:
        """The slow path: missing values, huge values, or something to refuse."""
        if not features:
            raise BadRecordError(Cause.EMPTY, "the features are empty")
        if isinstance(features, dict):
            features = [features.get(name) for name in need_names(self.layout)]
        width = len(features) / 4 if isinstance(features, bytes) else len(features)
        if width != self.layout.width:
            detail = f"the event has {width:g} features and the model reads {self.layout.width}"
            raise BadRecordError(Cause.WRONG_WIDTH, detail)
        return as_float32(features).tobytes()


def _with_defaults(batch: Batch, records: Records) -> Batch:
    """Fill in the ids, entities and times that events left out, from their records."""
    if None in batch.ids:
        topic, partitions, offsets = records.topic, records.partitions, records.offsets
        batch.ids = [
            f"{topic}:{partitions[i]}:{offsets[i]}{'' if row is None else f':{row}'}"
            if given is None
            else given
            for given, i, row in zip(batch.ids, batch.records, batch.rows, strict=True)
        ]
    if None in batch.entities:
        keys = [
            key and key.decode(errors="backslashreplace")[:MAX_TEXT_LENGTH] for key in records.keys
        ]
        batch.entities = [
            (keys[i] or own_id) if given is None else given
            for given, i, own_id in zip(batch.entities, batch.records, batch.ids, strict=True)
        ]
    if set(map(type, batch.ts)) != {int}:
        batch.ts = [
            max(records.timestamps[i], 0) if given is None else int(given)
            for given, i in zip(batch.ts, batch.records, strict=True)
        ]
    return batch
