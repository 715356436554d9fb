"""Fits the queue's learner to single events, since those are all that a worker sees."""

import numpy as np
from sklearn.preprocessing import QuantileTransformer

from ringfence_core.learner import UNDECIDED_SAMPLE, fit_forest
from ringfence_schemas.batch import Matrix

# Each undecided row weighs this much against an example. More weight gives fewer false alerts, but
# teaches the forest that the bots which are not yet found are normal.
UNDECIDED_WEIGHT = 0.01
# The anomalies outweigh the undecided rows by at most this factor. A larger one finds more of their
# lookalikes, until a long ban list gives nearly every row the highest risk.
MAX_IMBALANCE = 15
# Larger leaves carry a verdict to more of its neighbours, and draw rougher borders.
LEAF_ROWS = 10
# More ranks tell nearer values apart, and take longer to look up.
RANKS = 1000


class Forest:
    """All rows must be finite. The traffic must be in random order."""

    def __init__(self, anomalous: Matrix, normal: Matrix, traffic: Matrix, seed: int) -> None:
        undecided = traffic[:UNDECIDED_SAMPLE]
        # The trees split at random values, so on ranks they split most finely where most rows are.
        self._ranking = QuantileTransformer(n_quantiles=min(RANKS, len(undecided))).fit(undecided)
        parts = anomalous, normal, undecided
        kinds = np.repeat(["anomalous", "normal", "undecided"], [len(part) for part in parts])
        self._trees = fit_forest(
            self._ranking.transform(np.concatenate(parts)),
            kinds == "anomalous",
            kinds == "normal",
            np.random.default_rng(seed),
            LEAF_ROWS,
            max(UNDECIDED_WEIGHT, len(anomalous) / len(undecided) / MAX_IMBALANCE),
        )

    def risk(self, rows: Matrix) -> Matrix:
        """From 0 to 1 for each row."""
        ranks = self._ranking.transform(rows)
        return np.asarray(self._trees.predict_proba(ranks)[:, -1], np.float32)
