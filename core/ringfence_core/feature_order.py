"""Works out which name belongs to each position of an array, when producers send both forms."""

import numpy as np

from ringfence_schemas.batch import Matrix

# Each form needs this many events. Fewer would match names sooner, but more often by chance.
MIN_EXAMPLES = 20
# A name keeps its position unless its values are further than this from that position's values, in
# Kolmogorov-Smirnov distance. A smaller limit tells more features apart, but can swap them by
# chance.
MIN_MISMATCH = 0.3


def names_in_array_order(names: list[str], by_name: Matrix, arrays: Matrix) -> list[str]:
    """`by_name` has a column for each name. Columns are matched by their distributions."""
    if min(len(by_name), len(arrays)) < MIN_EXAMPLES:
        return names
    by_name, arrays = np.sort(by_name[:500], axis=0), np.sort(arrays[:500], axis=0)
    distances = np.array([[_distance(a, b) for b in by_name.T] for a in arrays.T])
    misplaced = np.flatnonzero(distances.diagonal() > MIN_MISMATCH)
    distances, ordered = distances[np.ix_(misplaced, misplaced)], list(names)
    for _ in misplaced:
        position, name = np.unravel_index(distances.argmin(), distances.shape)
        ordered[misplaced[position]] = names[misplaced[name]]
        distances[position, :] = distances[:, name] = np.inf
    return ordered


def _distance(first: Matrix, second: Matrix) -> float:
    """The Kolmogorov-Smirnov distance between two sorted columns."""
    values = np.concatenate([first, second])
    below_first, below_second = (
        np.searchsorted(column, values, side="right") / len(column) for column in (first, second)
    )
    return float(np.abs(below_first - below_second).max())
