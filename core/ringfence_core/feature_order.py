"""Works out which name belongs to each position of an array, when producers send both forms."""

import numpy as np

from ringfence_core.sample import rank_correlations
from ringfence_schemas.batch import Matrix

# Each form needs this many events. Fewer would match names sooner, but more often by chance.
MIN_EXAMPLES, MAX_EXAMPLES = 20, 1000
# The names keep their order unless one's values are further than this from its position's, in
# Kolmogorov-Smirnov distance. A smaller limit tells more features apart, but can swap them by
# chance.
MIN_MISMATCH = 0.3


def names_in_array_order(names: list[str], by_name: Matrix, arrays: Matrix) -> list[str]:
    """`by_name` has a column for each name. Columns are matched by distribution and correlation."""
    if min(len(by_name), len(arrays)) < MIN_EXAMPLES:
        return names
    by_name, arrays = by_name[:MAX_EXAMPLES], arrays[:MAX_EXAMPLES]
    named_columns, array_columns = (np.sort(each, axis=0).T for each in (by_name, arrays))
    distances = np.array([[_distance(a, b) for b in named_columns] for a in array_columns])
    if distances.diagonal().max() <= MIN_MISMATCH:
        return names
    order = _closest_pairs(distances)
    # Two features with like distributions still differ in how they relate to the others.
    of_names, of_arrays = rank_correlations(by_name), rank_correlations(arrays)
    differences = np.array([np.abs(row - of_names[:, order]).mean(axis=1) for row in of_arrays])
    return [names[each] for each in _closest_pairs(distances + 2 * differences)]


def _closest_pairs(distances: Matrix) -> list[int]:
    """A column for each row, taking the closest pairs first."""
    left, columns = distances.copy(), [0] * len(distances)
    for _ in columns:
        row, column = divmod(int(left.argmin()), len(left))
        columns[row] = column
        left[row, :] = left[:, column] = np.inf
    return columns


def _distance(first: Matrix, second: Matrix) -> float:
    """The Kolmogorov-Smirnov distance between two sorted columns."""
    values = np.concatenate([first, second])
    below_first, below_second = (
        np.searchsorted(column, values, side="right") / len(column) for column in (first, second)
    )
    return float(np.abs(below_first - below_second).max())
