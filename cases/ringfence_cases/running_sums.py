"""Adds up a stream of events in place, so that an event costs the same however many came before."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringfence_cases.days import Days
from ringfence_cases.moments import Moments
from ringfence_cases.profiles import HALF_LIFE_MS, RECENT_HALF_LIFE_MS, Profiles
from ringfence_core.clock import DAY_MS
from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Matrix
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Identifier

# Moments are updated in steps of this many values. Larger steps overflow the CPU's cache.
STEP_VALUES = 2**15
# A full table grows by this factor. A larger one grows it less often, and leaves more unused.
GROWTH = 1.25


class _Table:
    """Columns that grow together. A new row holds zeros."""

    def __init__(self, **kinds: Any) -> None:
        self.length = 0
        self._columns = {name: np.zeros(0, kind) for name, kind in kinds.items()}

    def __getitem__(self, name: str) -> NDArray[Any]:
        """The view is valid until the table grows."""
        return self._columns[name][: self.length]

    def grow_to(self, length: int) -> None:
        self.length = max(self.length, length)
        for column in self._columns.values():
            if len(column) < length:
                # Resizing in place needs no second copy of a large column.
                column.resize((int(GROWTH * length), *column.shape[1:]), refcheck=False)


class RunningProfiles:
    """The order of the parts does not matter. Add none once the total has been taken."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._numbers: defaultdict[Identifier, int] = defaultdict(count().__next__)
        moments = np.float32, (3, layout.width + 1)
        self._table = _Table(
            events=np.int64, last=np.int64, context=object, overall=moments, recent=moments
        )

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, part: Profiles) -> Integers:
        """An entity may have many rows in `part`. Returns each row's place in the total."""
        owners = np.fromiter(map(self._numbers.__getitem__, part.entities), np.int64, len(part))
        self._table.grow_to(len(self))
        # In this order a busy entity's rows fall into the same step.
        order, step = np.argsort(owners), 1 + STEP_VALUES // self._layout.width
        for rows in (order[start : start + step] for start in range(0, len(order), step)):
            self._add_rows(part, rows, owners[rows])
        is_last = part.last_times == self._table["last"][owners]
        self._table["context"][owners[is_last]] = part.contexts[is_last]
        return owners

    def total(self) -> Profiles:
        table = self._table
        facts = table["events"], table["last"], table["context"]
        moments = (Moments(*table[name].swapaxes(0, 1)) for name in ("overall", "recent"))
        return Profiles(self._layout, list(self._numbers), *facts, *moments)

    def _add_rows(self, part: Profiles, rows: Integers, owners: Integers) -> None:
        """`owners` is sorted."""
        table, times = self._table, part.last_times[rows]
        held, starts, groups = np.unique(owners, return_index=True, return_inverse=True)
        newest = np.maximum.reduceat(times, starts)
        before = np.where(table["events"][held] > 0, table["last"][held], newest)
        table["last"][held] = last = np.maximum(before, newest)
        table["events"][held] += np.add.reduceat(part.events[rows], starts)
        # What is held of each entity is pooled with its new rows.
        groups = np.concatenate([np.arange(len(held)), groups])
        ages = last[groups] - np.concatenate([before, times])
        for name, new, half_life in (
            ("overall", part.overall, HALF_LIFE_MS),
            ("recent", part.recent, RECENT_HALF_LIFE_MS),
        ):
            both = Moments.stack([Moments(*table[name][held].swapaxes(0, 1)), new[rows]])
            pooled = both.pooled(groups, 0.5 ** (ages / half_life))
            table[name][held] = np.stack(pooled.arrays, axis=1)


class RunningDays:
    def __init__(self, width: int, kept: range) -> None:
        """Events on other days than `kept` are left out."""
        self._kept = kept
        worst_row = np.float32, (width,)
        self._table = _Table(
            owner=np.int64, day=np.int64, events=np.int64, total=float, worst=float, row=worst_row
        )
        self._places: defaultdict[int, _Table] = defaultdict(lambda: _Table(place=np.int32))
        """For each day, each entity's place in the table, counted from one."""

    def add(self, owners: Integers, rows: Matrix, times: Integers, scores: Vector) -> None:
        """`owners` has a number for each event's entity."""
        table, days = self._table, times // DAY_MS
        for day in filter(self._kept.__contains__, np.unique(days).tolist()):
            events = np.flatnonzero(days == day)
            places, own = self._places_of(owners[events], day), scores[events]
            np.add.at(table["events"], places, 1)
            np.add.at(table["total"], places, own)
            np.maximum.at(table["worst"], places, own)
            is_worst = own == table["worst"][places]
            table["row"][places[is_worst]] = rows[events[is_worst]]

    def total(self, entities: Sequence[Identifier]) -> Days:
        """`entities` has the entity that each number stands for."""
        table = self._table
        names = [str(entities[owner]) for owner in table["owner"].tolist()]
        return Days(names, *(table[name] for name in ("day", "events", "total", "worst", "row")))

    def _places_of(self, owners: Integers, day: int) -> Integers:
        table, index, first = self._table, self._places[day], self._table.length
        index.grow_to(owners.max() + 1)
        new = np.unique(owners[index["place"][owners] == 0])
        table.grow_to(first + len(new))
        table["owner"][first:], table["day"][first:] = new, day
        index["place"][new] = 1 + np.arange(first, table.length)
        return np.asarray(index["place"][owners] - 1)


def summed(layout: Layout, *parts: Profiles) -> Profiles:
    """The parts, with one row for each entity."""
    running = RunningProfiles(layout)
    for part in parts:
        running.add(part)
    return running.total()
