"""Trains a classifier that tells known anomalies from the traffic."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ringfence_core.detector.blueprint import Layer, layer
from ringfence_core.detector.inference import CPU, run_in_slices
from ringfence_core.detector.layers import build
from ringfence_core.detector.scaling import RobustScaling
from ringfence_schemas.batch import Mask, Matrix
from ringfence_trainer.optimisation import TrainingLoop, draw, seeded, trimmed_mean
from ringfence_trainer.recipes.recipe import dense

# More steps fit the examples more closely, and take longer.
STEPS = 400
# Larger batches give less noisy gradients and slower steps.
BATCH = 128
# Each example gets noise of this share of a feature's spread. More noise covers more of the
# example's kind, and also more normal rows.
JITTER = 0.2
# The share of the traffic that the loss ignores, since it may be unlabelled anomalies. A larger
# share finds larger farms, and takes more normal rows for lookalikes.
TRIM = 0.05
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


def classifier_layers(width: int) -> list[Layer]:
    return dense([width, 64, 32, 1], layer("ReLU"))


def train_classifier(
    classifier: nn.Module, x: Tensor, known: Tensor, loop: TrainingLoop, trim: float = 0
) -> None:
    """The loss ignores the highest-scoring `trim` of the traffic, as it may hold anomalies."""

    def loss() -> Tensor:
        examples = draw(known, BATCH)
        examples += JITTER * torch.randn_like(examples)
        normal, anomalous = classifier(torch.cat([draw(x, BATCH), examples]))[:, 0].split(BATCH)
        wrongly_flagged = trimmed_mean(functional.softplus(normal), trim)
        return (wrongly_flagged + functional.softplus(-anomalous).mean()) / 2

    loop.minimise("known anomalies", classifier, loss, STEPS, 5e-3, decay=0.1)


def lookalikes(rows: Matrix, known: Matrix, seed: int) -> Mask:
    """Find the unlabelled rows that resemble the known anomalies.

    They count only if a gap in the classifier's scores separates them from the other rows. Without
    a gap they are the tail of normal traffic, which must stay in training.
    """
    none = np.zeros(len(rows), bool)
    if not len(known) or len(rows) * MAX_LOOKALIKE_SHARE < MIN_LOOKALIKES:
        return none
    with seeded(seed, CPU):
        traffic = torch.from_numpy(rows[:50_000])
        scaling = RobustScaling(rows.shape[1])
        scaling.fit(traffic)
        classifier = build(classifier_layers(rows.shape[1]))
        train_classifier(
            classifier, scaling(traffic), scaling(torch.tensor(known)), TrainingLoop(), TRIM
        )
    scorer = nn.Sequential(scaling, classifier)
    scores, known_scores = (run_in_slices(scorer, each, CPU)[:, 0] for each in (rows, known))
    low, high = np.quantile(scores, 1 - MAX_LOOKALIKE_SHARE), np.median(known_scores)
    if high - low < BANDS * MIN_BAND_WIDTH:
        return none
    counts, edges = np.histogram(scores, np.linspace(low, high, BANDS + 1))
    beyond = np.array([(scores > edge).sum() for edge in edges[1:]])
    # Adding one breaks a tie between empty bands in favour of the one with most rows above it.
    depth = (counts + 1) / np.maximum(beyond, 1)
    valley = depth.argmin()
    if depth[valley] > 1 / MIN_LOOKALIKES:
        return none
    return np.asarray(scores > edges[valley : valley + 2].mean())
