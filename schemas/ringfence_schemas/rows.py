"""Converts between the user's values and the rows of a layout's matrix."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringfence_schemas.batch import FLOAT32_MAX, Batch, Matrix, as_float32
from ringfence_schemas.layout import Category, Layout
from ringfence_schemas.limits import MAX_SEGMENT_LENGTH
from ringfence_schemas.messages import FeatureArray, FeatureMap
from ringfence_schemas.text import printable
from ringfence_schemas.values import as_text

OTHER = "a rare value"
"""Stands in for a value outside a category's vocabulary, once its text is no longer known."""


def from_origins(numbers: NDArray[Any], layout: Layout) -> Matrix:
    """Round a layout's numbers to float32, after taking their origins off."""
    return as_float32(numbers - layout.offsets[: layout.numbers] if layout.origins else numbers)


def with_categories(
    numbers: Matrix, texts: Mapping[str, Sequence[str | None]], layout: Layout
) -> Matrix:
    columns = [_indicators(each, texts[each.name]) for each in layout.categories]
    return np.hstack([numbers, *columns]) if columns else numbers


def _indicators(category: Category, texts: Sequence[str | None]) -> Matrix:
    size = len(category.values)
    known = {value.casefold(): place for place, value in enumerate(category.values)}
    places = {text: known.get(text.casefold(), size) if text else -1 for text in set(texts)}
    patterns = np.eye(size + 2, size, dtype=np.float32)
    patterns[-1] = np.nan
    return patterns.take(np.fromiter(map(places.__getitem__, texts), int, len(texts)), axis=0)


def as_texts(cells: Sequence[Any]) -> list[str | None]:
    """`as_text` for a column, which converts each distinct value once."""
    return _once_each(as_text, cells)


def segment_names(columns: Sequence[Sequence[Any]]) -> list[str | None] | None:
    """Join each event's values of the fields that name its segment."""

    def name(cells: tuple[Any, ...]) -> str | None:
        parts = [as_text(cell) or "" for cell in cells]
        return printable(", ".join(parts)[:MAX_SEGMENT_LENGTH]) if any(parts) else None

    return _once_each(name, list(zip(*columns, strict=True))) if columns else None


def _once_each(convert: Callable[[Any], str | None], cells: Sequence[Any]) -> list[str | None]:
    try:
        return list(map(lru_cache(maxsize=None, typed=True)(convert), cells))
    except TypeError:
        # A container cannot be a cache's key.
        return list(map(convert, cells))


def category_value(category: Category, indicators: Matrix) -> str | None:
    """The value that these columns stand for or, if they are means, the most common one."""
    if math.isnan(known := indicators.sum()):
        return None
    return category.values[indicators.argmax()] if indicators.max() > 1 - known else OTHER


def as_features(
    row: Matrix, layout: Layout, texts: Mapping[str, str | None] | None = None
) -> FeatureArray | FeatureMap:
    """Convert a row to an event's features. JSON has no infinity, so it is clipped to float32."""
    numbers = (row + layout.offsets if layout.origins else row)[: layout.numbers]
    values = numbers.tolist()
    if not math.isfinite(sum(values)):
        values = [None if v != v else v for v in numbers.clip(-FLOAT32_MAX, FLOAT32_MAX).tolist()]
    for category, span in zip(layout.categories, layout.spans, strict=True):
        values.append(texts[category.name] if texts else category_value(category, row[span]))
    return dict(zip(layout.fields, values, strict=True)) if layout.names else values


def features_of(batch: Batch, layout: Layout) -> list[FeatureArray | FeatureMap]:
    return [as_features(row, layout, batch.texts_of(n)) for n, row in enumerate(batch.features)]


def rearranged(rows: Matrix, source: Layout, target: Layout) -> Matrix | None:
    """Convert rows to another layout. Returns None if they lack most of its features."""
    if source == target:
        return rows
    places = target.places_in(source)
    spans = dict(zip(source.fields[source.numbers :], source.spans, strict=True))
    converted = np.where(places < 0, np.float32("nan"), rows[:, places])
    lacking = int((places[: target.numbers] < 0).sum())
    for category, span in zip(target.categories, target.spans, strict=True):
        if own := spans.get(category.name):
            # A value that is new to the vocabulary counted as rare before.
            converted[:, span][:, places[span] < 0] = 0 * rows[:, own.start, None]
        lacking += own is None
    if lacking > len(target.field_columns) / 2:
        return None
    if source.origins or target.origins:
        return as_float32(converted + (source.offsets[places] - target.offsets))
    return converted
