"""Picks the features that best explain each row's score."""

from collections.abc import Sequence

import numpy as np

from ringfence_schemas.batch import Matrix
from ringfence_schemas.messages import Feature, Reason

# More reasons explain more of a score, and make each alert larger.
MAX_REASONS = 5


def top_reasons(
    features: Sequence[Feature], observed: Matrix, contributions: Matrix, expected: Matrix
) -> list[list[Reason]]:
    """List each row's features with the largest shares of `contributions`, largest first."""
    weights = np.nan_to_num(contributions).astype(np.float64)
    shares = weights / weights.sum(axis=1, keepdims=True).clip(min=1e-30)
    count = min(MAX_REASONS, len(features))
    top = np.argpartition(-shares, count - 1, axis=1)[:, :count]
    rows = np.arange(len(top))[:, None]
    top = top[rows, np.argsort(-shares[rows, top], axis=1, kind="stable")]
    reasons = list(
        map(
            Reason,
            [features[index] for index in top.ravel().tolist()],
            [None if value != value else value for value in observed[rows, top].ravel().tolist()],
            np.nan_to_num(expected[rows, top]).ravel().tolist(),
            shares[rows, top].ravel().tolist(),
        )
    )
    return [reasons[start : start + count] for start in range(0, len(reasons), count)]
