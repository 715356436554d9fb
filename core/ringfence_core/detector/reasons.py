"""Picks the features that best explain each row's score."""

from collections.abc import Mapping, Sequence

import numpy as np

from ringfence_core.sample import Vector
from ringfence_schemas.batch import Matrix
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Reason
from ringfence_schemas.rows import category_value

# More reasons explain more of a score, and make each alert larger.
MAX_REASONS = 5

Texts = Mapping[str, Sequence[str | None]]
"""For each category, each row's value as it was sent."""


def top_reasons(
    layout: Layout, rows: Matrix, contributions: Vector, expected: Matrix, texts: Texts | None
) -> list[list[Reason]]:
    """List each row's features with the largest shares, largest first.

    `contributions` has a column for each number and category.
    """
    shares = contributions / contributions.sum(axis=1, keepdims=True).clip(min=1e-30)
    count, features = min(MAX_REASONS, shares.shape[1]), layout.fields or layout.features
    top = np.argpartition(-shares, count - 1, axis=1)[:, :count]
    each_row = np.arange(len(top))[:, None]
    top = top[each_row, np.argsort(-shares[each_row, top], axis=1, kind="stable")]
    observed, usual = (
        (each[each_row, top] + layout.offsets[top]).ravel() for each in (rows, expected)
    )
    reasons = list(
        map(
            Reason,
            [features[index] for index in top.ravel().tolist()],
            [None if value != value else value for value in observed.tolist()],
            np.nan_to_num(usual).tolist(),
            shares[each_row, top].ravel().tolist(),
        )
    )
    for row, rank in np.argwhere(top >= layout.numbers).tolist():
        number, reason = top[row, rank] - layout.numbers, reasons[row * count + rank]
        category, span = layout.categories[number], layout.spans[number]
        sent = texts[category.name][row] if texts else category_value(category, rows[row, span])
        reason.observed, reason.expected = sent, category.values[expected[row, span].argmax()]
    return [reasons[start : start + count] for start in range(0, len(reasons), count)]
