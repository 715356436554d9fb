"""Samples a table's rows, and works out the layout that a model should read."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ringfence.files import cells
from ringfence.files.grid import Chunk, Grid
from ringfence_core.field_choice import FieldChoice, Uses, spelled_like
from ringfence_core.field_kinds import Values, is_text, leaves_zeros_out, with_origins
from ringfence_core.reservoir import Reservoir
from ringfence_core.sample import Integers, entity_hashes, within_loose_cap
from ringfence_core.survey import SAMPLED_EVENTS
from ringfence_core.votes import Votes, ballots_of_rows
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout, ordered_like
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.messages import Identifier
from ringfence_schemas.names import Roles

# Fewer rows of a wide table are sampled, to keep to this many cells.
SAMPLED_CELLS = 2**21
MAX_SAMPLE_BYTES = 2**28


class TableSurvey:
    def __init__(
        self,
        grid: Grid,
        chunks: Iterable[tuple[Chunk, Sequence[Identifier]]],
        uses: Uses,
        roles: Roles,
        current: Layout | None,
    ) -> None:
        """`chunks` come with their rows' entities. `uses` has the columns that are no features."""
        self._grid, self._current = grid, current
        places = [place for place in range(len(grid.header)) if place not in uses.certain]
        self._entities, columns = _sampled(grid, chunks, places)
        names = spelled_like([grid.header[place] for place in places], current)
        self._columns = dict(zip(names, columns, strict=True))
        samples = dict(zip(names, map(self._values, columns), strict=True))
        guessed = {grid.header[place]: role for place, role in uses.guessed.items()}
        plain = [values for name, values in samples.items() if name not in guessed]
        self._is_named = grid.named or any(each.texts for each in plain)
        self._numbers = [each.numbers for each in plain]
        if grid.omits and roles.absent_is_zero is None:
            has_nulls = any("" in each.unique().to_pylist() for each in columns)
            if leaves_zeros_out(plain, has_nulls=has_nulls):
                roles = replace(roles, absent_is_zero=True)
        judged = samples if self._is_named else {}
        self._choice = FieldChoice(judged, guessed, roles, uses.certain.values(), current)
        self.passed_over = {
            place: self._choice.passed_over[name]
            for place, name in zip(places, names, strict=True)
            if name in self._choice.passed_over
        }
        """Why each of the other columns is no feature either, by its position."""
        self._names = [
            name
            for name in names
            if name not in self._choice.passed_over and (self._is_named or name not in guessed)
        ]

    def layout(self, order: Sequence[str] = ()) -> Layout:
        """Every column that can be a feature is one."""
        current = self._current
        if not self._names:
            raise RingfenceError("no column can be a feature")
        if self._is_named:
            return self._choice.layout(
                ordered_like(self._names, current.fields if current else order)
            )
        fits = current and current.numbers == current.width == len(self._names)
        layout = current if current and fits else Layout(len(self._names))
        return replace(with_origins(layout, self._numbers), roles=self._choice.roles.to_remember())

    def training_layout(self) -> Layout | None:
        """Leave out rarely filled columns, if they would make rows too empty to score."""
        full, current = self.layout(), self._current
        if not self._is_named or not len(self._entities):
            return full
        filled = np.column_stack([_is_filled(self._columns[name]) for name in full.fields])
        votes = Votes(self._entities, ballots_of_rows(full.fields, filled))
        votes.is_sparse = self._grid.omits and bool(full.roles.absent_is_zero)
        # A model cannot read a table that lacks one of its columns.
        readable = current and current.names and set(current.fields) <= set(full.fields)
        chosen = votes.winner(full.fields, current if readable else None, Layout.named(full.fields))
        if not chosen:
            return None
        kept = set(chosen.fields)
        return self._choice.layout([name for name in full.fields if name in kept])

    def _values(self, column: pa.Array) -> Values:
        if pa.types.is_binary(column.type):
            return Values(np.empty(0), is_nested=True)
        values, faulty = cells.leniently([column], self._grid.decimal_comma)
        numbers = values[~np.isnan(values)]
        if faulty is None or not is_text(numbers, faulty.sum()):
            return Values(numbers)
        return Values.of_text(numbers, cells.texts(column), self._entities)


def _is_filled(column: pa.Array) -> pa.Array:
    is_text = pa.types.is_string(column.type)
    return pc.not_equal(column, "").fill_null(False) if is_text else pc.is_valid(column)


def _sampled(
    grid: Grid, chunks: Iterable[tuple[Chunk, Sequence[Identifier]]], places: list[int]
) -> tuple[Integers, list[pa.Array]]:
    """Some rows' entities and cells, in the table's order, with a cap on each entity's rows."""
    size = min(SAMPLED_EVENTS, max(SAMPLED_CELLS // (len(places) + 1), 200))
    reservoir = Reservoir(size, 0, lambda columns: within_loose_cap(columns[0]))
    hashes = kept = np.empty(0, np.int64)
    columns, count = [pa.array([], pa.string()) for _ in places], 0
    for chunk, entities in chunks:
        first, count = count, count + len(entities)
        reservoir.add(entity_hashes(entities), np.arange(first, count))
        hashes, rows = reservoir.columns()
        hashes, rows = hashes[np.argsort(rows)], np.sort(rows)
        old, new = np.searchsorted(kept, rows[rows < first]), rows[rows >= first] - first
        pairs = zip(columns, places, strict=True)
        columns = [
            _joined(column.take(old), _cut(chunk[place].take(new))) for column, place in pairs
        ]
        if sum(sizes := [each.get_total_buffer_size() for each in columns]) > MAX_SAMPLE_BYTES:
            longest = grid.header[places[np.argmax(sizes)]]
            raise RingfenceError(
                f"{grid.name}: a sample of its rows takes over {MAX_SAMPLE_BYTES:,} bytes: leave"
                f" out long columns, such as {longest!r}, with --ignore"
            )
        kept = rows
    return hashes, columns


def _cut(column: pa.Array) -> pa.Array:
    """A text's start tells what kind of field it is. A list or a blob becomes empty bytes."""
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return pc.if_else(pc.is_valid(column), b"", None)
    is_long = pa.types.is_string(column.type) and column.get_total_buffer_size() > MAX_TEXT_LENGTH
    # A slice keeps the room that the whole texts took, and a copy does not.
    return (
        pa.concat_arrays([pc.utf8_slice_codeunits(column, 0, MAX_TEXT_LENGTH)])
        if is_long
        else column
    )


def _joined(old: pa.Array, new: pa.Array) -> pa.Array:
    """Chunks of JSON may hold whole numbers at first, and text later."""
    if len(old) and old.type != new.type:
        old, new = old.cast(pa.string()), new.cast(pa.string())
    return pa.concat_arrays([old, new]) if len(old) else new
