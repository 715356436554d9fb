"""Picks the features that best explain each row's score."""

from collections.abc import Mapping, Sequence

import numpy as np

from ringfence_core.sample import Integers
from ringfence_schemas.batch import Matrix
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Reason
from ringfence_schemas.rows import category_value

# More reasons explain more of a score, and make each alert larger.
MAX_REASONS = 5

Texts = Mapping[str, Sequence[str | None]]
"""For each category, each row's value as it was sent."""


def top_reasons(
    layout: Layout,
    rows: Matrix,
    contributions: Matrix,
    expected: Matrix,
    texts: Texts | None,
    count: int,
) -> list[list[Reason]]:
    """List each row's features with the largest shares, largest first.

    `contributions` has a column for each number and category. It is overwritten.
    """
    count, features = min(count, contributions.shape[1]), layout.reported
    totals = contributions.sum(axis=1, keepdims=True, dtype=float).clip(min=1e-30)
    top, largest = _take_largest(contributions, count)
    each_row = np.arange(len(top))[:, None]
    observed, usual = (
        (each[each_row, top] + layout.offsets[top]).ravel() for each in (rows, expected)
    )
    reasons = list(
        map(
            Reason,
            np.array(features, object)[top.ravel()].tolist(),
            np.where(np.isnan(observed), None, observed).tolist(),  # type: ignore[call-overload]
            np.nan_to_num(usual).tolist(),
            (largest / totals).ravel().tolist(),
        )
    )
    for row, rank in np.argwhere(top >= layout.numbers).tolist():
        number, reason = top[row, rank] - layout.numbers, reasons[row * count + rank]
        category, span = layout.categories[number], layout.spans[number]
        sent = texts[category.name][row] if texts else category_value(category, rows[row, span])
        reason.observed, reason.expected = sent, category.values[expected[row, span].argmax()]
    return [reasons[start : start + count] for start in range(0, len(reasons), count)]


def _take_largest(values: Matrix, count: int) -> tuple[Integers, Matrix]:
    """The places of each row's largest values, and those. A few passes are quicker than a sort."""
    each_row, shape = np.arange(len(values)), (len(values), count)
    places, largest = np.empty(shape, np.int64), np.empty(shape, values.dtype)
    for rank in range(count):
        places[:, rank] = best = values.argmax(axis=1)
        largest[:, rank] = values[each_row, best]
        values[each_row, best] = -np.inf
    return places, largest
