"""The trainer's Adam is torch's, without the imports."""

import subprocess
import sys
from copy import deepcopy

import pytest
import torch
from torch import nn

from ringfence_trainer.adam import Adam
from ringfence_trainer.optimisation import take_step


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_it_gives_the_same_weights_as_torchs_class(kind):
    x, ours = torch.randn(50, 4), nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 4))
    theirs = deepcopy(ours)
    adam = Adam(ours, 0.01, 0.1, (0.9, 0.99), decoupled=kind is torch.optim.AdamW)
    reference = kind(theirs.parameters(), 0.01, (0.9, 0.99), weight_decay=0.1, fused=True)
    for network, optimiser in (ours, adam), (theirs, reference):
        # In some steps the second layer has no gradient.
        for depth in (1, 2, 2, 1, 2):
            take_step(optimiser, network[:depth](x).square().mean())
    assert all(map(torch.equal, ours.parameters(), theirs.parameters()))


def test_plain_training_imports_neither_torchs_compiler_nor_scikit_learn():
    rows = "numpy.random.default_rng(0).random((500, 3))"
    code = f"import numpy, ringfence, sys; ringfence.fit({rows}, device='cpu'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ringfence_trainer.adam" in modules
    assert not {"torch._dynamo", "sklearn"} & set(modules)
