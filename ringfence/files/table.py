"""Turns a grid of cells into batches of events."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import pyarrow as pa
import structlog

from ringfence.files import cells
from ringfence.files.columns import ColumnPlan, Columns, find_columns, listed, plan_columns
from ringfence.files.grid import Chunk, Grid
from ringfence.files.table_survey import TableSurvey
from ringfence.files.times import TimeReader
from ringfence_core.field_choice import Uses
from ringfence_core.sources import EventSource
from ringfence_schemas.batch import Batch, Mask, Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier
from ringfence_schemas.names import Roles, is_row_index, match_names
from ringfence_schemas.rows import from_origins, segment_names, with_categories
from ringfence_schemas.values import as_scalar

log = structlog.get_logger()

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
        self.name, self.grid, self.columns = grid.name, grid, columns
        self._passed_over: dict[int, str] = {}

    def layout(self, current: Layout | None = None, only: Sequence[str] = ()) -> Layout:
        """`only` chooses the features, and their order."""
        survey = self._survey(current, only)
        with self._errors_with_file_name():
            return survey.layout(only)

    def training_layout(self, current: Layout | None) -> Layout | None:
        survey = self._survey(current)
        with self._errors_with_file_name():
            return survey.training_layout()

    def batches(self, layout: Layout) -> Iterator[Batch]:
        return (batch.readable(layout) for batch in self.rows(layout))

    def rows(self, layout: Layout, skipped: Container[str] = ()) -> Iterator[Batch]:
        """Like `batches`, with the mostly empty rows too. The `skipped` roles are not read."""
        return (batch for batch, *_ in self._read(layout, skipped))

    def rows_with_cells(self, layout: Layout) -> Iterator[tuple[Batch, Chunk]]:
        return ((batch, chunk) for batch, chunk, _ in self._read(layout))

    def labelled(self, layout: Layout) -> Iterator[tuple[Batch, Mask]]:
        """Yield each batch with a mask of the events that are labelled as anomalies."""
        with self._errors_with_file_name():
            place = self.plan(layout).label(self.grid.header)
        if place is None:
            raise RingfenceError(f"{self.name} has no label column: name one with --label")
        normal, has_normal = self.columns.normal, False
        for batch, chunk, row_numbers in self._read(layout):
            with self._errors_with_cell_location(row_numbers, [place]):
                labels = np.array(cells.labels(chunk[place].to_pylist(), normal), bool)
            has_normal |= not labels.all()
            readable = batch.readable(layout)
            yield readable, labels[np.isin(batch.records, readable.records)]
        if normal and not has_normal:
            raise RingfenceError(f"no row of {self.name} has the label {normal[0]!r}")

    def names_entities(self, layout: Layout | None = None) -> bool:
        """Whether there is an id or entity column. Otherwise the entities are only row numbers."""
        plan = self.plan(layout)
        return "entity" in plan.roles or self._real_id_column(plan) is not None

    def has_labels(self, layout: Layout | None) -> bool:
        return bool(self.plan(layout).labels)

    def roles(self, layout: Layout | None) -> Roles:
        return self.columns.roles.for_scoring(layout.roles) if layout else self.columns.roles

    def plan(self, layout: Layout | None, roles: Roles | None = None) -> ColumnPlan:
        with self._errors_with_file_name():
            given = self.columns.given
            return plan_columns(self.grid.header, given, roles or self.roles(layout), layout)

    def _survey(self, current: Layout | None, only: Sequence[str] = ()) -> TableSurvey:
        roles, header = self.columns.roles, self.grid.header
        roles = roles.for_training(current.roles) if current else roles
        plan = self.plan(current, roles)
        uses = {place: "not used" for place, name in enumerate(header) if name in self.grid.others}
        with self._errors_with_file_name():
            find_columns(header, roles.segment_by, together=False)
            if only:
                uses = dict.fromkeys({*range(len(header))} - {*find_columns(header, only)}, "")
        # The column that is guessed to be the entity may turn out to hold anything.
        sender = plan.roles.get("entity", self._real_id_column(plan))
        chunks = (
            (chunk, _senders(chunk, sender, rows)) for chunk, rows in self.grid.non_empty_chunks()
        )
        certain, guessed = plan.by_name
        # A frame's index may have a role, but no check of its values can make it a feature.
        certain = uses | {place: guessed[place] for place in uses.keys() & guessed.keys()} | certain
        checked = {place: role for place, role in guessed.items() if place not in certain}
        survey = TableSurvey(self.grid, chunks, Uses(certain, checked), roles, current)
        self._passed_over = survey.passed_over
        return survey

    def _feature_places(self, layout: Layout, plan: ColumnPlan) -> list[int | None]:
        """The column of each number and category. Only objects may lack one."""
        grid, header = self.grid, self.grid.header
        places: list[int | None] = [
            p for p, name in enumerate(header) if p not in plan.uses and name not in grid.others
        ]
        if layout.names and (grid.named or layout.categories):
            matches = match_names(layout.fields, header)
            may_lack = grid.omits and (any(matches) or self.roles(layout).absent_is_zero)
            needed = [
                n for n, found in zip(layout.fields, matches, strict=True) if found or not may_lack
            ]
            with self._errors_with_file_name(". The model reads these features"):
                found = iter(find_columns(header, needed))
            places = [next(found) if each else None for each in matches]
        elif len(places) != layout.width:
            raise RingfenceError(
                f"{self.name} has {len(places)} feature columns and the model reads {layout.width}"
            )
        uses = self._passed_over | plan.uses
        unused = sorted(set(range(len(header))).difference(places))
        if described := [f"{header[p]!r} ({uses.get(p, 'not used')})" for p in unused]:
            self._announce(f"columns of {self.name} that are not features: {', '.join(described)}")
        if layout.roles.segment_by and None in plan.segment_by:
            self._announce(f"{self.name} lacks the segments' columns, so no row has its own")
        return places

    def _read(
        self, layout: Layout, skipped: Container[str] = ()
    ) -> Iterator[tuple[Batch, Chunk, Sequence[int]]]:
        plan, count = self.plan(layout), 0
        places = self._feature_places(layout, plan)
        roles = {role: place for role, place in plan.roles.items() if role not in skipped}
        times = [roles[role] for role in ("time", "date") if role in roles]
        is_guessed = (
            bool(times)
            and times[0] in plan.by_name.guessed
            and self.grid.header[times[0]].lower() != "ts"
        )
        time_reader = TimeReader(skips_durations=is_guessed)
        is_sparse = self.grid.omits and bool(self.roles(layout).absent_is_zero)
        for chunk, row_numbers, ids, entities in self._identified_chunks(plan, roles):
            numbers = list(range(count, count := count + len(ids)))
            if str(ids[-1]).lower() in TOTALS or str(entities[-1]).lower() in TOTALS:
                raise RingfenceError(f"{self.name}, row {row_numbers[-1]} holds totals: delete it")
            features, texts = self._features(chunk, row_numbers, places, layout, is_sparse)
            ts = [0] * len(ids)
            if times:
                with self._errors_with_cell_location(row_numbers, times):
                    ts = time_reader.read(*(chunk[place] for place in times))
            batch = Batch(features, ids, entities, ts, numbers, [None] * len(ids), texts=texts)
            batch.segments = segment_names([_at(chunk, p).to_pylist() for p in plan.segment_by])
            for name, place in plan.carried.items():
                batch.carried[name] = list(map(as_scalar, _at(chunk, place).to_pylist()))
            yield batch, chunk, row_numbers

    def _features(
        self,
        chunk: Chunk,
        row_numbers: Sequence[int],
        places: list[int | None],
        layout: Layout,
        is_sparse: bool,
    ) -> tuple[Matrix, dict[str, list[str | None]]]:
        """The matrix, and the categories' values as text."""
        own = [_at(chunk, place) for place in places]
        columns, others = own[: layout.numbers], own[layout.numbers :]
        if is_sparse:
            columns = [each.fill_null("0") if each.null_count else each for each in columns]
        values = np.empty((len(row_numbers), 0))
        if columns:
            with self._errors_with_cell_location(row_numbers, places):
                values = cells.numbers(columns, self.grid.decimal_comma)
        texts = dict(zip(layout.fields[layout.numbers :], map(cells.texts, others), strict=True))
        numbers = np.ascontiguousarray(from_origins(values, layout))
        return with_categories(numbers, texts, layout), texts

    def _identified_chunks(
        self, plan: ColumnPlan, roles: dict[str, int]
    ) -> Iterator[tuple[Chunk, Sequence[int], list[Identifier], list[Identifier]]]:
        """Yield each chunk with its rows' numbers in the file, their ids and their entities."""
        count = 0
        for chunk, row_numbers in self.grid.non_empty_chunks():
            numbers = range(count, count := count + len(row_numbers))
            ids = stand_ins = self._identifiers(chunk, row_numbers, roles.get("id"), numbers)
            if self.columns.mark_row_numbers and roles.keys() >= plan.roles.keys() & {
                "id",
                "entity",
            }:
                marked = [f"row {number}" for number in numbers]
                stand_ins = self._identifiers(
                    chunk, row_numbers, self._real_id_column(plan), marked
                )
            entities = self._identifiers(chunk, row_numbers, roles.get("entity"), stand_ins)
            yield chunk, row_numbers, ids, entities

    def _identifiers(
        self,
        chunk: Chunk,
        row_numbers: Sequence[int],
        place: int | None,
        defaults: Sequence[Identifier],
    ) -> list[Identifier]:
        if place is None:
            return list(defaults)
        with self._errors_with_cell_location(row_numbers, [place]):
            given = cells.identifiers(chunk[place])
        return [d if cell is None else cell for cell, d in zip(given, defaults, strict=True)]

    def _real_id_column(self, plan: ColumnPlan) -> int | None:
        """The id column, unless it only numbers the rows, as a frame's saved index does."""
        place = plan.roles.get("id")
        numbers_rows = place is not None and is_row_index(self.grid.header[place])
        return None if numbers_rows and not self.columns.roles.id else place

    @contextmanager
    def _errors_with_file_name(self, suffix: str = "") -> Iterator[None]:
        try:
            yield
        except RingfenceError as error:
            raise RingfenceError(f"{self.name}: {error}{suffix}") from None

    @contextmanager
    def _errors_with_cell_location(
        self, row_numbers: Sequence[int], places: Sequence[int | None]
    ) -> Iterator[None]:
        try:
            yield
        except (cells.CellError, ExceptionGroup) as error:
            titles = [None if place is None else self.grid.header[place] for place in places]
            faults = [
                f"row {row_numbers[each.row]}, column {titles[each.column]!r}: {each}"
                for each in getattr(error, "exceptions", [error])
            ]
            raise RingfenceError(
                f"{self.name}, {listed(faults, '; ')}. Correct the cell, or leave the column out"
                " with --ignore"
            ) from None


def _at(chunk: Chunk, place: int | None) -> pa.Array:
    return pa.nulls(len(chunk[0]), pa.string()) if place is None else chunk[place]


def _senders(chunk: Chunk, place: int | None, row_numbers: Sequence[int]) -> Sequence[Identifier]:
    if place is None:
        return row_numbers
    return [text or row for text, row in zip(cells.texts(chunk[place]), row_numbers, strict=True)]
