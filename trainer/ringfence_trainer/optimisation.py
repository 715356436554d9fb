"""The gradient descent loop, and the sampling and loss helpers that the recipes share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from tqdm import tqdm

from ringfence_trainer.adam import Adam

# The learning rate rises for this fraction of the steps. A longer warm-up makes the start more
# stable, but leaves fewer steps for converging.
WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class TrainingLoop:
    progress: bool = False
    """Whether to show a progress bar for each stage, if standard error is a terminal."""

    def _progress_range(self, stage: str, total: int, unit: str) -> Iterator[int]:
        hidden = None if self.progress else True
        yield from tqdm(range(total), f"{stage:<22}", unit=unit, disable=hidden, ncols=88)

    def minimise(
        self,
        stage: str,
        module: nn.Module,
        loss: Callable[[], Tensor],
        steps: int,
        rate: float,
        decay: float = 0.01,
    ) -> None:
        """Minimise `loss` with AdamW. The learning rate rises linearly to `rate`, then decays."""
        optimiser = Adam(module, rate, decay, betas=(0.9, 0.99), decoupled=True)
        for step in self._progress_range(stage, steps, "step"):
            climb = (step + 1) / (WARM_UP_SHARE * steps)
            fall = (steps - step) / ((1 - WARM_UP_SHARE) * steps)
            optimiser.rate = rate * min(climb, fall)
            take_step(optimiser, loss())

    def epochs(self, stage: str, x: Tensor, epochs: int, size: int) -> Iterator[tuple[int, Tensor]]:
        """Yield (epoch, shuffled batch). Rows are split evenly, as BatchNorm fails on one row."""
        for epoch in self._progress_range(stage, epochs, "epoch"):
            order = torch.randperm(len(x), device=x.device)
            for batch in order.tensor_split(-(-len(x) // size)):
                yield epoch, x[batch]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and enable gradients for the block, then restore the caller's random state."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(seed)
        yield


def take_step(optimiser: Adam | torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    optimiser.step()


def draw(rows: Tensor, count: int) -> Tensor:
    """Sample `count` rows with replacement."""
    return rows[torch.randint(len(rows), (count,), device=rows.device)]


def trimmed_mean(losses: Tensor, trim: float) -> Tensor:
    """Average all but the largest `trim` of the losses, so hidden anomalies are not learned."""
    kept = round(len(losses) * (1 - trim))
    return losses.topk(kept, largest=False, sorted=False).values.mean()
