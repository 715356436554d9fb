"""Turns a grid of cells into batches of events."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog

from ringfence.files import cells
from ringfence.files.columns import (
    ColumnPlan,
    Columns,
    find_columns,
    is_row_index,
    normalise_name,
    plan_columns,
)
from ringfence.files.grid import Grid
from ringfence.files.times import TimeReader
from ringfence_core.sources import EventSource
from ringfence_core.survey import LayoutSurvey, describe_rows
from ringfence_schemas.batch import Batch, Mask, Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier
from ringfence_schemas.producer import encode_event
from ringfence_schemas.records import Records

log = structlog.get_logger()

Chunk = list[pa.Array]
TOTALS = ("total", "totals", "grand total")


def _log(message: str) -> None:
    log.info(message)


class Table(EventSource):
    """Each row is an event. Without an id column, the non-empty rows are numbered from 0."""

    def __init__(
        self, grid: Grid, columns: Columns, announce: Callable[[str], object] = _log
    ) -> None:
        """`announce` is called once with a message that lists the columns that are not features."""
        self._announce = cache(announce)
        self.name = grid.name
        self._grid = grid
        self._columns = columns

    def layout(self, current: Layout | None = None) -> Layout:
        known = dict.fromkeys((current and current.names) or ())
        names = [self._grid.header[index] for index in self._plan([*known]).features]
        if not names:
            raise RingfenceError(f"{self.name} has no feature columns")
        if not self._grid.named:
            return current if current and current.width == len(names) else Layout(len(names))
        spelling = {normalise_name(name): name for name in known}
        names = [n if n in known else spelling.get(normalise_name(n), n) for n in names]
        return Layout.named(names).ordered_like(current)

    def training_layout(self, current: Layout | None) -> Layout | None:
        """Leave out rarely filled columns, if they would make rows too empty to score."""
        full = self.layout(current)
        if not (full.names and self._grid.named):
            return full
        indices, survey = find_columns(self._grid.header, full.names), LayoutSurvey()
        for chunk, _, _, entities in self._identified_chunks(self._plan(full.names)):
            filled = np.column_stack([pc.is_valid(chunk[index]) for index in indices])
            survey.add(entities, describe_rows(full.names, filled))
        # A model cannot read a table that lacks one of its columns.
        readable = current and current.names and set(current.names) <= set(full.names)
        chosen = survey.layout(current if readable else None, preferred=full)
        return chosen and chosen.ordered_like(full)

    def entities(self, model_names: Sequence[str] | None) -> list[Identifier]:
        """Each row's entity."""
        chunks = self._identified_chunks(self._plan(model_names))
        return [entity for *_, entities in chunks for entity in entities]

    def times(self, model_names: Sequence[str] | None) -> list[int] | None:
        """Each row's time, or None if there is no time column."""
        index, reader, times = self._plan(model_names).roles.get("time"), TimeReader(), []
        if index is None:
            return None
        for chunk, row_numbers in self._non_empty_chunks():
            with self._errors_with_cell_location(row_numbers, [index]):
                times += reader.read(chunk[index])
        return times

    def batches(self, layout: Layout) -> Iterator[Batch]:
        return (batch.readable() for batch, _ in self._read(layout, labelled=False))

    def labelled(self, layout: Layout) -> Iterator[tuple[Batch, Mask]]:
        """Yield each batch with a mask of the events that are labelled as anomalies."""
        for batch, labels in self._read(layout, labelled=True):
            readable = batch.readable()
            yield readable, np.array(labels, bool)[np.isin(batch.records, readable.records)]

    def names_entities(self) -> bool:
        """Whether there is an id or entity column. Otherwise the entities are only row numbers."""
        plan = self._plan(None)
        return "entity" in plan.roles or self._real_id_column(plan) is not None

    def has_labels(self, layout: Layout) -> bool:
        return "label" in self._plan(layout.names).roles

    def records(self, current: Layout | None = None) -> Iterator[Records]:
        """Encode the rows as a producer would publish them.

        Features are an array in the order of `current`. Without `current`, named columns are a map.
        """
        layout = current or self.layout()
        for batch, _ in self._read(layout, labelled=False):
            rows = (
                batch.features
                if current or not layout.names
                else (dict(zip(layout.names, row, strict=True)) for row in batch.features.tolist())
            )
            events = zip(rows, batch.ids, batch.entities, batch.ts, strict=True)
            values = [encode_event(row, id=i, entity=e, ts=ts or None) for row, i, e, ts in events]
            keys = [str(entity).encode() for entity in batch.entities]
            count = len(batch)
            yield Records(
                self.name, [0] * count, batch.records, batch.ts, [*keys], [*values], [None] * count
            )

    def matrices(self, layout: Layout) -> Iterator[Matrix]:
        """Yield every row's features, including rows that `batches` drops for missing values."""
        indices = self._feature_indices(layout, self._plan(layout.names))
        return (self._features(*each, indices) for each in self._non_empty_chunks())

    def _plan(self, model_names: Sequence[str] | None) -> ColumnPlan:
        with self._errors_with_file_name():
            return plan_columns(self._grid.header, self._columns, model_names or ())

    def _feature_indices(self, layout: Layout, plan: ColumnPlan) -> list[int]:
        header, indices = self._grid.header, plan.features
        if layout.names and self._grid.named:
            with self._errors_with_file_name(", and the model reads that feature"):
                indices = find_columns(header, layout.names)
        elif len(indices) != layout.width:
            raise RingfenceError(
                f"{self.name} has {len(indices)} feature columns and the model reads {layout.width}"
            )
        if unused := sorted(set(range(len(header))) - {*indices}):
            roles = {index: role for role, index in plan.roles.items()}
            uses = (f"{header[index]!r} ({roles.get(index, 'not used')})" for index in unused)
            self._announce(f"columns of {self.name} that are not features: {', '.join(uses)}")
        return indices

    def _read(self, layout: Layout, *, labelled: bool) -> Iterator[tuple[Batch, list[bool]]]:
        plan = self._plan(layout.names)
        indices, roles = self._feature_indices(layout, plan), plan.roles
        if labelled and "label" not in roles:
            raise RingfenceError(f"{self.name} has no label column: name one with --label")
        time_reader = TimeReader()
        count = 0
        for chunk, row_numbers, ids, entities in self._identified_chunks(plan):
            features = self._features(chunk, row_numbers, indices)
            numbers = list(range(count, count + len(features)))
            count += len(features)
            if str(ids[-1]).lower() in TOTALS or str(entities[-1]).lower() in TOTALS:
                raise RingfenceError(f"{self.name}, row {row_numbers[-1]} holds totals: delete it")
            ts, labels = [0] * len(ids), []
            if "time" in roles:
                with self._errors_with_cell_location(row_numbers, [roles["time"]]):
                    ts = time_reader.read(chunk[roles["time"]])
            if labelled:
                with self._errors_with_cell_location(row_numbers, [roles["label"]]):
                    labels = cells.labels(chunk[roles["label"]].to_pylist())
            yield Batch(features, ids, entities, ts, numbers, [None] * len(ids)), labels

    def _identified_chunks(
        self, plan: ColumnPlan
    ) -> Iterator[tuple[Chunk, Sequence[int], list[Identifier], list[Identifier]]]:
        """Yield each of `_non_empty_chunks` with its rows' ids and entities."""
        count = 0
        for chunk, row_numbers in self._non_empty_chunks():
            numbers = range(count, count + len(row_numbers))
            count = numbers.stop
            ids = stand_ins = _identifiers(chunk, plan.roles.get("id"), numbers)
            if self._columns.mark_row_numbers:
                marked = [f"row {number}" for number in numbers]
                stand_ins = _identifiers(chunk, self._real_id_column(plan), marked)
            yield chunk, row_numbers, ids, _identifiers(chunk, plan.roles.get("entity"), stand_ins)

    def _real_id_column(self, plan: ColumnPlan) -> int | None:
        """The id column, unless it only numbers the rows, as a frame's saved index does."""
        index = plan.roles.get("id")
        numbers_rows = index is not None and is_row_index(self._grid.header[index])
        return None if numbers_rows and not self._columns.id else index

    def _features(self, chunk: Chunk, row_numbers: Sequence[int], indices: list[int]) -> Matrix:
        with self._errors_with_cell_location(row_numbers, indices):
            return cells.numbers([chunk[index] for index in indices], self._grid.decimal_comma)

    def _non_empty_chunks(self) -> Iterator[tuple[Chunk, Sequence[int]]]:
        """Yield each chunk without its empty rows, and the remaining rows' numbers in the file."""
        first = self._grid.first_row
        for chunk in self._grid.chunks():
            row_numbers: Sequence[int] = range(first, first + len(chunk[0]))
            first += len(row_numbers)
            if self._grid.has_empty_rows and all(column.null_count for column in chunk):
                filled = reduce(pc.or_, map(pc.is_valid, chunk))
                chunk = [column.filter(filled) for column in chunk]
                row_numbers = pa.array(row_numbers).filter(filled).to_pylist()
            if row_numbers:
                yield chunk, row_numbers

    @contextmanager
    def _errors_with_file_name(self, suffix: str = "") -> Iterator[None]:
        try:
            yield
        except RingfenceError as error:
            raise RingfenceError(f"{self.name}: {error}{suffix}") from None

    @contextmanager
    def _errors_with_cell_location(
        self, row_numbers: Sequence[int], indices: list[int]
    ) -> Iterator[None]:
        try:
            yield
        except cells.CellError as error:
            title = self._grid.header[indices[error.column]]
            raise RingfenceError(
                f"{self.name}, row {row_numbers[error.row]}, column {title!r}: {error}."
                " Correct the cell, or leave the column out with --ignore"
            ) from None


def _identifiers(
    chunk: Chunk, index: int | None, defaults: Sequence[Identifier]
) -> list[Identifier]:
    if index is None:
        return list(defaults)
    column = chunk[index]
    given = column.to_pylist() if pa.types.is_integer(column.type) else cells.texts(column)
    return [
        default if cell is None else cell for cell, default in zip(given, defaults, strict=True)
    ]
