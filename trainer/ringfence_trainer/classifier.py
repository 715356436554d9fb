"""Trains the model's classifier, a small network. After a review it imitates the queue's learner.

The learner is a forest, which would be slow in the worker and could not be stored as plain weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ringfence_core.detector.blueprint import Layer, layer
from ringfence_core.detector.inference import Network
from ringfence_trainer.optimisation import TrainingLoop, draw, trimmed_mean
from ringfence_trainer.recipes.recipe import dense
from ringfence_trainer.verdicts import Verdicts

# The network imitates the forest on this many rows of traffic, or this many values, and on as many
# blends of an example with such a row. More copy its borders more closely, and take more time.
MAX_ROWS, MAX_VALUES = 20_000, 2**21
# A row is drawn in proportion to its risk plus this. Less spends more of the steps on the risky
# rows, where alerts are decided, and leaves the rest of the traffic less well learned.
BASE_CHANCE = 0.05
# More steps follow the forest, or the examples, more closely, and take longer.
IMITATION_STEPS, SEPARATION_STEPS = 3000, 400
# A ban list's few cleared examples get one draw for this many draws of the traffic. Fewer clear
# more of their surroundings, where bots may be too.
TRAFFIC_PER_CLEARED = 10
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
    x = scale(traffic)
    anomalous, normal = (
        scale(torch.tensor(each, device=x.device)) for each in (verdicts.anomalous, verdicts.normal)
    )
    if verdicts.are_a_review:
        _imitate_forest(classifier, x, anomalous, normal, loop, seed)
        return
    # With hardly any cleared examples, the forest finds fewer anomalies than the network alone.
    if len(normal):
        x = torch.cat([x, draw(normal, len(x) // TRAFFIC_PER_CLEARED)])
    train_to_separate(classifier, x, anomalous, loop)


def train_to_separate(
    network: nn.Module, x: Tensor, anomalous: Tensor, loop: TrainingLoop, trim: float = 0
) -> None:
    """The loss ignores the highest-scoring `trim` of the traffic, as it may hold anomalies."""
    count = BATCH // 2

    def loss() -> Tensor:
        examples = draw(anomalous, count)
        examples += JITTER * torch.randn_like(examples)
        of_traffic, of_examples = network(torch.cat([draw(x, count), examples]))[:, 0].split(count)
        wrongly_flagged = trimmed_mean(functional.softplus(of_traffic), trim)
        return (wrongly_flagged + functional.softplus(-of_examples).mean()) / 2

    loop.minimise("known anomalies", network, loss, SEPARATION_STEPS, 5e-3, decay=0.1)


def _imitate_forest(
    network: nn.Module, x: Tensor, anomalous: Tensor, normal: Tensor, loop: TrainingLoop, seed: int
) -> None:
    # scikit-learn takes a second to import, and only training after a review needs it.
    from ringfence_trainer.forest import Forest

    count = min(MAX_ROWS, 1 + MAX_VALUES // x.shape[1])
    x, judged = x[:count], torch.cat([anomalous, normal])
    # Few real rows lie between the examples and the traffic, which is where the borders are.
    shares = torch.rand(count, 1, device=x.device).square()
    rows = torch.cat([judged, x, draw(judged, count).lerp(draw(x, count), shares)])
    forest = Forest(anomalous.cpu().numpy(), normal.cpu().numpy(), x.cpu().numpy(), seed)
    risk = rows.new_tensor(forest.risk(rows.cpu().numpy()))
    drawn = torch.multinomial(risk + BASE_CHANCE, IMITATION_STEPS * BATCH, replacement=True)
    batches = iter(drawn.view(-1, BATCH))

    def loss() -> Tensor:
        batch = next(batches)
        return functional.binary_cross_entropy_with_logits(network(rows[batch])[:, 0], risk[batch])

    loop.minimise("verdicts", network, loss, IMITATION_STEPS, 2e-2)
