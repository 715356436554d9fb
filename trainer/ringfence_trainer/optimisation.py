"""Gradient loop, and the parts that every recipe's loss is made of."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from tqdm import tqdm

WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class TrainingLoop:
    progress: bool = False
    """Show a bar for each stage, if standard error is a terminal."""

    def count(self, stage: str, total: int, unit: str) -> Iterator[int]:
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
        """AdamW for one cycle: the learning rate climbs to `rate` and falls back to zero."""
        optimiser = torch.optim.AdamW(
            module.parameters(), betas=(0.9, 0.99), weight_decay=decay, fused=True
        )
        for step in self.count(stage, steps, "step"):
            climb = (step + 1) / (WARM_UP_SHARE * steps)
            fall = (steps - step) / ((1 - WARM_UP_SHARE) * steps)
            optimiser.param_groups[0]["lr"] = rate * min(climb, fall)
            take_step(optimiser, loss())

    def epochs(self, stage: str, x: Tensor, epochs: int, size: int) -> Iterator[tuple[int, Tensor]]:
        """Each epoch's shuffled batches. None has a single row, which BatchNorm cannot take."""
        for epoch in self.count(stage, epochs, "epoch"):
            order = torch.randperm(len(x), device=x.device)
            for batch in order.tensor_split(-(-len(x) // size)):
                yield epoch, x[batch]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Training draws from its own random numbers, and leaves the caller's as they were."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(seed)
        yield


def take_step(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    optimiser.step()


def draw(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,), device=rows.device)]


def trimmed_mean(losses: Tensor, trim: float) -> Tensor:
    """Leaves the worst-fitted rows out, so that anomalies in the training rows are not learned."""
    kept = round(len(losses) * (1 - trim))
    return losses.topk(kept, largest=False, sorted=False).values.mean()
