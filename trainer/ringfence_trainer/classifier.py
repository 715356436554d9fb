"""Trains the model's classifier: a small network that imitates the queue's learner.

The learner is a forest, which would be slow in the worker and could not be stored as plain weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ringfence_core.detector.blueprint import Layer, layer
from ringfence_core.detector.inference import Network
from ringfence_trainer.forest import Forest
from ringfence_trainer.optimisation import TrainingLoop, draw
from ringfence_trainer.recipes.recipe import dense
from ringfence_trainer.verdicts import Verdicts

# The network imitates the forest on this many rows of traffic, and on this many blends of an example
# with such a row. More copy the forest's borders more closely, and take more time and memory.
TRAFFIC_ROWS, BLENDS = 20_000, 5000
# A row is drawn in proportion to its risk plus this. Less spends more of the steps on the risky
# rows, where alerts are decided, and leaves the rest of the traffic less well learned.
BASE_CHANCE = 0.05
# More steps, or larger batches, follow the forest more closely, and take longer.
STEPS, BATCH = 1000, 256


def classifier_layers(width: int) -> list[Layer]:
    return dense([width, 64, 32, 1], layer("ReLU"))


def train_classifier(
    classifier: nn.Module,
    scale: Network,
    traffic: Tensor,
    verdicts: Verdicts,
    loop: TrainingLoop,
    seed: int,
) -> None:
    """The classifier learns to give the log-odds of a scaled row's risk."""
    x = scale(traffic[:TRAFFIC_ROWS])
    anomalous, normal = (
        scale(torch.tensor(each, device=x.device)) for each in (verdicts.anomalous, verdicts.normal)
    )
    judged = torch.cat([anomalous, normal])
    # Few real rows lie between the examples and the traffic, which is where the borders are.
    shares = torch.rand(BLENDS, 1, device=x.device).square()
    rows = torch.cat([judged, x, draw(judged, BLENDS).lerp(draw(x, BLENDS), shares)])
    forest = Forest(*(each.cpu().numpy() for each in (anomalous, normal, x)), seed=seed)
    risk = rows.new_tensor(forest.risk(rows.cpu().numpy()))
    batches = iter(torch.multinomial(risk + BASE_CHANCE, STEPS * BATCH, True).view(STEPS, BATCH))

    def loss() -> Tensor:
        batch = next(batches)
        logits = classifier(rows[batch])[:, 0]
        return functional.binary_cross_entropy_with_logits(logits, risk[batch])

    loop.minimise("verdicts", classifier, loss, STEPS, 2e-2)
