"""Judges an event's numbers against those of other events with the same categories' values.

Networks that simply read the values would flag every event with an uncommon one. So the numbers are
standardised by each value, as they are by a segment, and the values themselves weigh little. A new
or rare value is replaced by the known one that suits the numbers best, and costs a fixed amount.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ringfence_core.detector.groups import Groups, Transform
from ringfence_core.sample import Integers, Vector
from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.layout import Layout

# An event with a rare value is this many times as likely to alert. It also bounds the rise in
# alerts when everybody takes up a new value.
RARE_FACTOR = 2
# A value of the vocabulary counts as rare too, if the training rows hold less than this of it.
MIN_SHARE, MIN_ROWS = 0.005, 3
# A value is blamed if another one would bring all the event's numbers within this many spreads.
ORDINARY_DISTANCE = 4
# Discounts are measured on this top share of the scores, or on so many rows if that is more.
TAIL_SHARE, TAIL_ROWS = 0.005, 30


class Step(NamedTuple):
    """One category's part in preparing rows."""

    groups: Groups
    before: Matrix
    places: Integers
    """Each row's value, among the category's."""
    transform: Transform
    after: Matrix


@dataclass(frozen=True)
class Categories(Groups):
    """A group for each value. Each category describes the numbers as the earlier ones left them."""

    discounts: Vector
    """For each category, a factor for the scores of events whose value had to be guessed."""

    @classmethod
    def of(cls, rows: Matrix, layout: Layout) -> Self:
        least, fitted = max(MIN_SHARE * len(rows), MIN_ROWS), []
        for span in layout.spans:
            members = [np.flatnonzero(column == 1) for column in rows[:, span].T]
            common = (each if len(each) >= least else each[:0] for each in members)
            fitted.append(groups := Groups.fit(rows[:, : layout.numbers], common))
            rows = _step(groups, rows, span).after
        parts = ((each.centres, each.spreads, each.shares) for each in fitted)
        centres, spreads, shares = map(np.concatenate, zip(*parts, strict=True))
        return cls(centres, spreads, shares, np.ones(len(fitted)))

    def calibrated(self, rows: Matrix, layout: Layout, score: Callable[[Matrix], Vector]) -> Self:
        """A wrong guess makes an event look odd. Measure by how much, with each category hidden."""
        levels = []
        for span in (slice(0), *layout.spans):
            hidden = rows.copy()
            hidden[:, span] = np.nan
            levels.append(
                np.quantile(score(hidden), 1 - max(TAIL_SHARE, TAIL_ROWS / (len(rows) + TAIL_ROWS)))
            )
        return replace(self, discounts=np.minimum(levels[0] / np.maximum(levels[1:], 1e-9), 1))

    def standardised(self, rows: Matrix, layout: Layout) -> Matrix:
        for step in self._steps(rows, layout):
            rows = step.after
        return rows

    def restored(self, expected: Matrix, rows: Matrix, layout: Layout) -> Matrix:
        """Undo `standardised` on what was expected of these rows, and mark the values that suit."""
        for step, span in reversed(list(zip(self._steps(rows, layout), layout.spans, strict=True))):
            expected = step.transform.inverse()(expected)
            expected[:, span] = np.eye(len(step.groups.shares))[_blame(step)[1]]
        return expected

    def blame(self, rows: Matrix, layout: Layout) -> Vector:
        """For each category, from 0 to 1, how much of a row's oddness another value removes."""
        return np.column_stack([_blame(step)[0] for step in self._steps(rows, layout)])

    def rare(self, rows: Matrix, layout: Layout) -> Mask:
        """A column for each category. A missing value is not a rare one."""
        return np.asarray(self._known(rows, layout) == 0)

    def adjusted(self, scores: Vector, rows: Matrix, layout: Layout) -> Vector:
        """Weight the p-values. The weights have a mean of 1, which keeps the alert rate."""
        known = self._known(rows, layout)
        scores = scores * np.where(known > 0, 1, self.discounts).prod(axis=1)
        common = math.prod(float(groups.shares.sum()) for _, groups in self._of_each(layout))
        weights = np.where((known == 0).any(axis=1), RARE_FACTOR, 1)
        mean = common + RARE_FACTOR * (1 - common)
        return np.asarray(np.maximum(scores + np.log10(weights / mean), scores / 100))

    def _known(self, rows: Matrix, layout: Layout) -> Matrix:
        """For each category, 1 for a known value, 0 for a rare one and NaN for a missing one."""
        return np.column_stack(
            [rows[:, s] @ (each.shares > 0) for s, each in self._of_each(layout)]
        )

    def _steps(self, rows: Matrix, layout: Layout) -> Iterator[Step]:
        for span, groups in self._of_each(layout):
            yield (step := _step(groups, rows, span))
            rows = step.after

    def _of_each(self, layout: Layout) -> list[tuple[slice, Groups]]:
        first = layout.numbers
        return [(span, self[span.start - first : span.stop - first]) for span in layout.spans]


def _step(groups: Groups, rows: Matrix, span: slice) -> Step:
    marks = np.nan_to_num(rows[:, span]) * (groups.shares > 0)
    places, lacking = marks.argmax(axis=1), np.flatnonzero(~marks.any(axis=1))
    places[lacking] = groups.nearest(rows[lacking, : groups.centres.shape[1]])
    after = (transform := groups.transform(places))(rows)
    after[lacking, span] = 0
    after[lacking, span.start + places[lacking]] = 1
    return Step(groups, rows, places, transform, after)


def _blame(step: Step) -> tuple[Vector, Integers]:
    """Each row's share of blame, and the value that was to be expected."""
    groups, numbers = step.groups, step.before[:, : step.groups.centres.shape[1]]
    nearest = groups.nearest(numbers)
    own, best = (groups.distances(numbers, each) for each in (step.places, nearest))
    is_blamed = (best < ORDINARY_DISTANCE) & (own > 2 * best) & (own > ORDINARY_DISTANCE / 2)
    return is_blamed * (1 - best / own.clip(min=1e-9)), np.where(is_blamed, nearest, step.places)
