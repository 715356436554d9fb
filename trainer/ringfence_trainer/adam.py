"""Adam, through torch's functional interface.

The optimiser classes run the same kernel and give the same weights. But they import torch's
compiler, which takes about as long as training a model on a table.
"""

from dataclasses import dataclass

import torch
from torch import nn
from torch.optim.adam import adam


@dataclass
class Adam:
    module: nn.Module
    rate: float
    decay: float
    betas: tuple[float, float] = (0.9, 0.999)
    decoupled: bool = False
    """Whether the decay shrinks the weights directly, as in AdamW, or is added to the gradient."""

    def __post_init__(self) -> None:
        self._states = [
            (each, torch.zeros_like(each), torch.zeros_like(each), each.new_zeros(()))
            for each in self.module.parameters()
        ]

    def zero_grad(self) -> None:
        for parameter, *_ in self._states:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Move each parameter that has a gradient."""
        moving = [(each, each.grad, *rest) for each, *rest in self._states if each.grad is not None]
        parameters, gradients, means, squares, counts = map(list, zip(*moving, strict=True))
        adam(
            params=parameters,
            grads=gradients,
            exp_avgs=means,
            exp_avg_sqs=squares,
            max_exp_avg_sqs=[],
            state_steps=counts,
            fused=True,
            decoupled_weight_decay=self.decoupled,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=self.rate,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )
