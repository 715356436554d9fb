"""Learning from known anomalies: a classifier of them against the traffic."""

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

STEPS = 400
BATCH = 128
# A few examples stand for a whole kind, so each is blurred by this much of a feature's spread.
JITTER = 0.2
TRIM = 0.05
BANDS = 12
# In log-odds. Narrower bands would find valleys in any smooth slope.
NARROWEST_BAND = 0.5
FEWEST_LOOKALIKES = 10
MOST_LOOKALIKES = 0.1


def classifier_layers(width: int) -> list[Layer]:
    return dense([width, 64, 32, 1], layer("ReLU"))


def train_classifier(
    classifier: nn.Module, x: Tensor, known: Tensor, loop: TrainingLoop, trim: float = 0
) -> None:
    """`trim` is the share of the traffic that may be unlabelled anomalies, at no cost."""

    def loss() -> Tensor:
        examples = draw(known, BATCH)
        examples += JITTER * torch.randn_like(examples)
        normal, anomalous = classifier(torch.cat([draw(x, BATCH), examples]))[:, 0].split(BATCH)
        wrongly_flagged = trimmed_mean(functional.softplus(normal), trim)
        return (wrongly_flagged + functional.softplus(-anomalous).mean()) / 2

    loop.minimise("known anomalies", classifier, loss, STEPS, 5e-3, decay=0.1)


def lookalikes(rows: Matrix, known: Matrix, seed: int) -> Mask:
    """The unlabelled rows that are of a kind with the known anomalies.

    They count only if they stand apart, behind a valley in the classifier's scores. Where normal
    rows merely trail off towards the known anomalies, cutting them would cut off the normal tail.
    """
    none = np.zeros(len(rows), bool)
    if not len(known) or len(rows) * MOST_LOOKALIKES < FEWEST_LOOKALIKES:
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
    low, high = np.quantile(scores, 1 - MOST_LOOKALIKES), np.median(known_scores)
    if high - low < BANDS * NARROWEST_BAND:
        return none
    counts, edges = np.histogram(scores, np.linspace(low, high, BANDS + 1))
    beyond = np.array([(scores > edge).sum() for edge in edges[1:]])
    # One is added so that, of empty bands, the one with most beyond it is taken.
    depth = (counts + 1) / np.maximum(beyond, 1)
    valley = depth.argmin()
    if depth[valley] > 1 / FEWEST_LOOKALIKES:
        return none
    return np.asarray(scores > edges[valley : valley + 2].mean())
