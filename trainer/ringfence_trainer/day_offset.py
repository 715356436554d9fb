"""Makes one threshold right for every day of the week.

Weekend events are larger and score higher, so under one threshold nearly all false alerts would
fall on weekends. A small network predicts from an event's features which days it resembles. Each
day has an offset, which is subtracted from the score. The event's time plays no part, so a sender
cannot pick a lenient day. This is conformal prediction with conditional guarantees, by quantile
regression on the days' probabilities.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ringfence_core.detector.blueprint import Layer, layer
from ringfence_core.detector.layers import Chain, build
from ringfence_trainer.optimisation import TrainingLoop
from ringfence_trainer.recipes.recipe import dense

# A wider hidden layer tells days apart better, but slows down scoring.
HIDDEN = 32
# Larger batches give less noisy gradients and slower steps.
BATCH = 512
# Noise on the inputs keeps the network from telling days apart by single accounts.
NOISE = 0.1
# The classifier must beat guessing by this much cross-entropy, in nats, or the model gets no
# offset. A lower value evens out smaller differences, but more models then spend scoring time on
# the extra network.
MIN_INFORMATION = 0.01
# The offsets are fitted so that the same share of each day's events exceeds a common score. That
# share is this many events, within the bounds below. Fewer events come nearer to the alert rate,
# and give noisier offsets.
TAIL_EVENTS = 150
MIN_TAIL_SHARE, MAX_TAIL_SHARE = 0.002, 0.02
# The penalty on offsets. Without it, days that are alike get large offsets that cancel out.
RIDGE = 1e-3


def fit_day_offset(
    loop: TrainingLoop, x: Tensor, days: Tensor, channels: Tensor, is_training: Tensor
) -> tuple[list[Layer], Chain] | None:
    """`x` is the networks' input and `days` counts from 0. Returns None if the days are alike."""
    count = int(days.max()) + 1
    layers = [
        *dense([x.shape[1], HIDDEN, count], layer("ReLU")),
        layer("Softmax", dim=1),
        layer("Linear", count, channels.shape[1], bias=False),
    ]
    network = build(layers).to(x.device)
    classifier = network[:-2]
    _train_classifier(classifier, x[is_training], days[is_training], loop)
    with torch.no_grad():
        logits, held_out = classifier(x), ~is_training
        shares = days.bincount() / len(days)
        by_chance = -shares[days[held_out]].log().mean()
        if by_chance - functional.cross_entropy(logits[held_out], days[held_out]) < MIN_INFORMATION:
            return None
    offsets = _regress_quantile(logits.softmax(dim=1), channels, loop)
    network[-1].get_parameter("weight").data.copy_(offsets)
    return layers, network


def _train_classifier(classifier: nn.Module, x: Tensor, days: Tensor, loop: TrainingLoop) -> None:
    def loss() -> Tensor:
        chosen = torch.randint(len(x), (BATCH,), device=x.device)
        rows = x[chosen]
        logits = classifier(rows + NOISE * torch.randn_like(rows))
        return functional.cross_entropy(logits, days[chosen])

    loop.minimise("days of the week", classifier, loss, 300, 2e-2, decay=0.1)


def _regress_quantile(probabilities: Tensor, channels: Tensor, loop: TrainingLoop) -> Tensor:
    """Fit each channel's upper quantile as a linear function of the days' probabilities."""
    tail = min(max(TAIL_EVENTS / len(channels), MIN_TAIL_SHARE), MAX_TAIL_SHARE)
    level = channels.quantile(1 - tail, dim=0)
    scale = (level - channels.quantile(1 - 3 * tail, dim=0)).clamp(min=1e-3)
    scores = ((channels - level) / scale).clamp(-20, 20)
    quantile = nn.Linear(probabilities.shape[1], channels.shape[1], device=channels.device)
    for parameter in quantile.parameters():
        nn.init.zeros_(parameter)

    def pinball_loss() -> Tensor:
        error = scores - quantile(probabilities)
        pinball = (error.relu() / tail - error).mean(dim=0).sum()
        return torch.as_tensor(pinball + RIDGE * quantile.weight.square().sum())

    loop.minimise("offsets of the days", quantile, pinball_loss, 120, 0.5, decay=0)
    return quantile.weight.detach() * scale[:, None]
