"""Trains the model's classifier: a small network that imitates the queue's learner.

The learner is a forest, which would be slow in the worker and could not be stored as plain weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ringfence_core.detector.blueprint import Layer, layer
from ringfence_core.detector.inference import Network
from ringfence_trainer.forest import Forest
from ringfence_trainer.optimisation import TrainingLoop, draw, trimmed_mean
from ringfence_trainer.recipes.recipe import dense
from ringfence_trainer.verdicts import Verdicts

# The network imitates the forest on this many rows of traffic, or this many values, and on as many
# blends of an example with such a row. More copy its borders more closely, and take more time.
MAX_ROWS, MAX_VALUES = 20_000, 2**21
# A row is drawn in proportion to its risk plus this. Less spends more of the steps on the risky
# rows, where alerts are decided, and leaves the rest of the traffic less well learned.
BASE_CHANCE = 0.05
# More steps follow the forest more closely, but learn a bare ban list by heart.
STEPS_AFTER_REVIEW, STEPS = 3000, 1000
# Larger batches give less noisy gradients and slower steps.
BATCH = 256
# Each example gets noise of this share of a feature's spread. More noise covers more of the
# example's kind, and also more normal rows.
JITTER = 0.2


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
    """The classifier reads scaled rows. `traffic` and the examples are in the user's units."""
    count = min(MAX_ROWS, 1 + MAX_VALUES // traffic.shape[1])
    x = scale(traffic[:count])
    anomalous, normal = (
        scale(torch.tensor(each, device=x.device)) for each in (verdicts.anomalous, verdicts.normal)
    )
    judged = torch.cat([anomalous, normal])
    # Few real rows lie between the examples and the traffic, which is where the borders are.
    shares = torch.rand(count, 1, device=x.device).square()
    rows = torch.cat([judged, x, draw(judged, count).lerp(draw(x, count), shares)])
    forest = Forest(anomalous.cpu().numpy(), normal.cpu().numpy(), x.cpu().numpy(), seed)
    risk = rows.new_tensor(forest.risk(rows.cpu().numpy()))
    steps, decay = (STEPS_AFTER_REVIEW, 0.01) if verdicts.are_a_review else (STEPS, 0.1)
    batches = iter(torch.multinomial(risk + BASE_CHANCE, steps * BATCH, True).view(steps, BATCH))

    def loss() -> Tensor:
        batch = next(batches)
        logits = classifier(rows[batch])[:, 0]
        imitation = functional.binary_cross_entropy_with_logits(logits, risk[batch])
        if verdicts.are_a_review:
            return imitation
        # With hardly any cleared examples, only the traffic can show where the anomalies end.
        return imitation + separation_loss(classifier, x, anomalous)

    loop.minimise("verdicts", classifier, loss, steps, 2e-2, decay)


def separation_loss(network: nn.Module, x: Tensor, anomalous: Tensor, trim: float = 0) -> Tensor:
    """The loss for taking the traffic as normal, apart from its highest-scoring `trim`."""
    count = BATCH // 2
    examples = draw(anomalous, count)
    examples += JITTER * torch.randn_like(examples)
    of_traffic, of_examples = network(torch.cat([draw(x, count), examples]))[:, 0].split(count)
    wrongly_flagged = trimmed_mean(functional.softplus(of_traffic), trim)
    return (wrongly_flagged + functional.softplus(-of_examples).mean()) / 2
