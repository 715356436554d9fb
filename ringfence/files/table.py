"""A grid of cells -> events."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog

from ringfence.files import cells
from ringfence.files.columns import Columns, Plan, find, fold, plan
from ringfence.files.grid import Grid
from ringfence.files.times import TimeReader
from ringfence_schemas.batch import Batch, Mask, Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier
from ringfence_schemas.producer import encode_event
from ringfence_schemas.records import Records
from ringfence_schemas.sources import EventSource

log = structlog.get_logger()

Chunk = list[pa.Array]
TOTALS = ("total", "totals", "grand total")


def _log(message: str) -> None:
    log.info(message)


class Table(EventSource):
    """Without an id column, events are numbered from 0. Empty rows do not count."""

    def __init__(
        self, grid: Grid, columns: Columns, announce: Callable[[str], object] = _log
    ) -> None:
        """`announce` is told, once, which columns are not features."""
        self._announce = cache(announce)
        self.name = grid.name
        self._grid = grid
        self._columns = columns

    def layout(self, current: Layout | None = None) -> Layout:
        known = dict.fromkeys((current and current.names) or ())
        names = [self._grid.header[place] for place in self._plan([*known]).features]
        if not names:
            raise RingfenceError(f"{self.name} has no feature columns")
        if not self._grid.named:
            return current if current and current.width == len(names) else Layout(len(names))
        spelling = {fold(name): name for name in known}
        return Layout.named([n if n in known else spelling.get(fold(n), n) for n in names]).after(
            current
        )

    def batches(self, layout: Layout) -> Iterator[Batch]:
        return (batch.readable() for batch, _ in self._read(layout, labelled=False))

    def labelled(self, layout: Layout) -> Iterator[tuple[Batch, Mask]]:
        """Each batch, with True for the events that are labelled as anomalies."""
        for batch, labels in self._read(layout, labelled=True):
            readable = batch.readable()
            yield readable, np.array(labels, bool)[np.isin(batch.records, readable.records)]

    def names_entities(self) -> bool:
        """If not, its entities are row numbers, which mean nothing outside it."""
        return bool({"id", "entity"} & self._plan(None).roles.keys())

    def has_labels(self, layout: Layout) -> bool:
        return "label" in self._plan(layout.names).roles

    def records(self, current: Layout | None = None) -> Iterator[Records]:
        """The rows as a producer would publish them: in that model's order, or else by name."""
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
        """The features of every row, however many of them are missing."""
        places = self._feature_places(layout, self._plan(layout.names))
        return (self._features(*each, places) for each in self._filled_chunks())

    def _plan(self, model_names: Sequence[str] | None) -> Plan:
        with self._naming_file():
            return plan(self._grid.header, self._columns, model_names or ())

    def _feature_places(self, layout: Layout, planned: Plan) -> list[int]:
        header, places = self._grid.header, planned.features
        if layout.names and self._grid.named:
            with self._naming_file(", and the model reads that feature"):
                places = find(header, layout.names)
        elif len(places) != layout.width:
            raise RingfenceError(
                f"{self.name} has {len(places)} feature columns and the model reads {layout.width}"
            )
        if unused := sorted(set(range(len(header))) - {*places}):
            roles = {place: role for role, place in planned.roles.items()}
            uses = (f"{header[place]!r} ({roles.get(place, 'not used')})" for place in unused)
            self._announce(f"columns of {self.name} that are not features: {', '.join(uses)}")
        return places

    def _read(self, layout: Layout, *, labelled: bool) -> Iterator[tuple[Batch, list[bool]]]:
        planned = self._plan(layout.names)
        places, roles = self._feature_places(layout, planned), planned.roles
        if labelled and "label" not in roles:
            raise RingfenceError(f"{self.name} has no label column: name one with --label")
        clock = TimeReader()
        count = 0
        for chunk, row_numbers in self._filled_chunks():
            features = self._features(chunk, row_numbers, places)
            numbers = list(range(count, count + len(features)))
            count += len(features)
            ids = _identifiers(chunk, roles.get("id"), numbers)
            entities = _identifiers(chunk, roles.get("entity"), ids)
            if str(ids[-1]).lower() in TOTALS or str(entities[-1]).lower() in TOTALS:
                raise RingfenceError(f"{self.name}, row {row_numbers[-1]} holds totals: delete it")
            ts, labels = [0] * len(ids), []
            if "time" in roles:
                with self._naming_cell(row_numbers, [roles["time"]]):
                    ts = clock.read(chunk[roles["time"]])
            if labelled:
                with self._naming_cell(row_numbers, [roles["label"]]):
                    labels = cells.labels(chunk[roles["label"]].to_pylist())
            yield Batch(features, ids, entities, ts, numbers, [None] * len(ids)), labels

    def _features(self, chunk: Chunk, row_numbers: Sequence[int], places: list[int]) -> Matrix:
        with self._naming_cell(row_numbers, places):
            return cells.numbers([chunk[place] for place in places], self._grid.decimal_comma)

    def _filled_chunks(self) -> Iterator[tuple[Chunk, Sequence[int]]]:
        """Chunks without their empty rows, and the number of each row that is left."""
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
    def _naming_file(self, remark: str = "") -> Iterator[None]:
        try:
            yield
        except RingfenceError as error:
            raise RingfenceError(f"{self.name}: {error}{remark}") from None

    @contextmanager
    def _naming_cell(self, row_numbers: Sequence[int], places: list[int]) -> Iterator[None]:
        try:
            yield
        except cells.CellError as error:
            title = self._grid.header[places[error.column]]
            raise RingfenceError(
                f"{self.name}, row {row_numbers[error.row]}, column {title!r}: {error}."
                " Correct the cell, or leave the column out with --ignore"
            ) from None


def _identifiers(
    chunk: Chunk, place: int | None, defaults: Sequence[Identifier]
) -> list[Identifier]:
    if place is None:
        return list(defaults)
    column = chunk[place]
    given = column.to_pylist() if pa.types.is_integer(column.type) else cells.texts(column)
    return [
        default if cell is None else cell for cell, default in zip(given, defaults, strict=True)
    ]
