"""Encodes a table's rows as a producer would publish them."""

from collections.abc import Iterator
from typing import Any

from ringfence.files.table import Table
from ringfence_schemas.layout import Layout
from ringfence_schemas.producer import encode_event
from ringfence_schemas.records import Records
from ringfence_schemas.rows import as_features
from ringfence_schemas.values import as_scalar


def table_records(table: Table, current: Layout | None) -> Iterator[Records]:
    """Features are an array in the order of `current`, if that loses nothing, or else a map."""
    layout = current or table.layout()
    is_array = (current or not layout.names) and not (layout.categories or layout.origins)
    plan, roles = table.plan(layout), table.roles(layout)
    others = dict(zip(roles.segment_by, plan.segment_by, strict=True)) | plan.carried
    for batch, chunk in table.rows_with_cells(layout):
        columns = {n: chunk[place].to_pylist() for n, place in others.items() if place is not None}
        values: list[bytes | None] = []
        for n, row in enumerate(batch.features):
            features: Any = row if is_array else as_features(row, layout, batch.texts_of(n))
            event: dict[str, Any] = {"id": batch.ids[n], "entity": batch.entities[n]}
            fields = {name: as_scalar(column[n]) for name, column in columns.items()}
            values.append(encode_event(features, **event, ts=batch.ts[n] or None, fields=fields))
        keys: list[bytes | None] = [str(entity).encode() for entity in batch.entities]
        count = len(batch)
        yield Records(
            table.name, [0] * count, batch.records, batch.ts, keys, values, [None] * count
        )
