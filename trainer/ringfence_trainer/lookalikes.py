"""Finds the undecided rows that belong with the known anomalies, such as the rest of a farm."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from ringfence_core.detector.inference import CPU, run_in_slices
from ringfence_core.detector.layers import build
from ringfence_core.detector.scaling import RobustScaling
from ringfence_schemas.batch import Mask, Matrix
from ringfence_trainer.classifier import classifier_layers, train_to_separate
from ringfence_trainer.optimisation import TrainingLoop, seeded
from ringfence_trainer.verdicts import Verdicts

# The share of the traffic that the loss ignores, since it may be unlabelled anomalies. A larger
# share finds larger farms, and takes more normal rows for lookalikes.
TRIM = 0.05
# Fewer examples than this are topped up with the rows most like them. More reach further across a
# farm, and sooner into honest rows.
MIN_EXAMPLES = 10
# The bands in the scores' histogram. More can find a narrower gap, but each holds fewer rows.
BANDS = 12
# The scores' histogram needs bands this wide, in log-odds. Narrower ones show gaps by chance.
MIN_BAND_WIDTH = 0.5
# A gap needs this many times more rows above it than in it. Less finds smaller farms, and more gaps
# that are only chance.
MIN_LOOKALIKES = 10
# At most this share of the rows can be lookalikes. More allows for larger farms, but puts more
# normal rows at risk.
MAX_LOOKALIKE_SHARE = 0.1
# A gap does not count if over this many cleared examples lie beyond it for each anomalous one. More
# lets a farm outlast some appeals, and flags more honest groups whole.
MAX_CLEARED_SHARE = 0.02


def lookalikes(rows: Matrix, verdicts: Verdicts, seed: int) -> Mask:
    """Find the undecided rows that resemble the known anomalies.

    They count only if a gap separates them from the other rows, and from the cleared examples.
    Otherwise they may be the tail of normal traffic, which must stay in training.
    """
    none = np.zeros(len(rows), bool)
    if not len(verdicts.anomalous) or len(rows) * MAX_LOOKALIKE_SHARE < MIN_LOOKALIKES:
        return none
    with seeded(seed, CPU):
        traffic = torch.from_numpy(rows[:50_000])
        scaling = RobustScaling(rows.shape[1])
        scaling.fit(traffic)
        x, known = scaling(traffic), scaling(torch.tensor(verdicts.anomalous))
        separator = _train_separator(x, known)
        if len(known) < MIN_EXAMPLES:
            # One event may lie at the edge of its farm. The rows like it are nearer the middle.
            nearest = separator(x)[:, 0].topk(MIN_EXAMPLES - len(known)).indices
            separator = _train_separator(x, torch.cat([known, x[nearest]]))
    scores, anomalous, normal = (
        run_in_slices(nn.Sequential(scaling, separator), each, CPU)[:, 0]
        for each in (rows, verdicts.anomalous, verdicts.normal)
    )
    gap = _gap(scores, high=float(np.median(anomalous)))
    disputed = (normal > gap).sum() > MAX_CLEARED_SHARE * (anomalous > gap).sum()
    return none if disputed else scores > gap


def _gap(scores: Matrix, high: float) -> float:
    """A score under `high` that few rows have and many exceed, or else infinity."""
    low = np.quantile(scores, 1 - MAX_LOOKALIKE_SHARE)
    if high - low < BANDS * MIN_BAND_WIDTH:
        return math.inf
    counts, edges = np.histogram(scores, np.linspace(low, high, BANDS + 1))
    beyond = np.array([(scores > edge).sum() for edge in edges[1:]])
    # Adding one breaks a tie between empty bands in favour of the one with most rows above it.
    depth = (counts + 1) / np.maximum(beyond, 1)
    valley = depth.argmin()
    if depth[valley] > 1 / MIN_LOOKALIKES:
        return math.inf
    return float(edges[valley : valley + 2].mean())


def _train_separator(x: Tensor, known: Tensor) -> nn.Module:
    """A forest keeps close to its examples. This network reaches a whole farm from one member."""
    network = build(classifier_layers(x.shape[1]))
    train_to_separate(network, x, known, TrainingLoop(), TRIM)
    return network
