"""Tells whether a cleared entity still behaves as it did when it was cleared."""

import numpy as np

from ringfence_core.detector.inference import run_in_slices
from ringfence_core.detector.model import Model
from ringfence_schemas.batch import Matrix

# A feature may lie this far outside the examples' range, in the model's scaled units. On the
# simulated game, 3 covers 97% of cleared players' later alerts, and 2% or less of blatant bots'.
# With 2 it is 79%, and none.
MARGIN = 3
# Newly lacking a value is a change if its -log10 share of missing in training is above this.
RARELY_MISSING = 2


def resembles(model: Model, row: Matrix, examples: Matrix) -> bool:
    """Whether each of the row's features is near the range of the examples. There may be none."""
    if not len(examples):
        return False
    lacking = np.isnan(row)
    if model.missingness:
        always_sent = (model.missingness.rarity > RARELY_MISSING) & ~np.isnan(examples).any(axis=0)
        if (lacking & always_sent).any():
            return False
    scaled = run_in_slices(
        model.networks.scaling, np.vstack([row, examples]), model.networks.device
    )
    outside = np.abs(scaled[0] - scaled[0].clip(scaled[1:].min(axis=0), scaled[1:].max(axis=0)))
    return bool((outside[~lacking] <= MARGIN).all())
