"""Runs a fitted model's networks and calibration on one device."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from ringfence_core.detector.calibration import Array, Calibration
from ringfence_core.detector.inference import Network, run_in_slices, run_on_device
from ringfence_core.detector.matmul import matmul
from ringfence_core.detector.networks import Networks
from ringfence_schemas.batch import Matrix


class Engine:
    """Holds its own copy of the networks, which is for inference only."""

    def __init__(self, networks: Networks, calibration: Calibration, device: torch.device) -> None:
        self.device = device
        self.networks = copy.deepcopy(networks).to(device).requires_grad_(False)
        _replace_linear_layers(self.networks)
        # On a CPU numpy calibrates faster than torch, and Apple's GPUs have no float64.
        self._calibrates_on_device = device.type == "cuda"
        self._calibration = calibration.on(device) if self._calibrates_on_device else calibration

    def run(self, network: Network, rows: Matrix) -> Matrix:
        return run_in_slices(network, rows, self.device)

    def score(self, rows: Matrix) -> Array:
        """Return the columns of `Networks.forward`, with the calibrated score in the first."""
        if not self._calibrates_on_device:
            return self._calibrated(self.run(self.networks.forward, rows).astype(np.float64))
        with torch.inference_mode():
            outputs = run_on_device(self.networks.forward, rows, self.device)
            return self._calibrated(outputs.double()).cpu().numpy()

    def _calibrated(self, outputs: Array) -> Array:
        outputs[:, 0] = self._calibration(self.networks.channels(outputs))
        return outputs


class InferenceLinear(nn.Module):
    """A trained `nn.Linear` that multiplies through `matmul`, so large batches can use oneDNN."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        # Plain tensors suffice, because the engine never trains, moves or saves its copy.
        self._matrix = linear.weight.detach().T.contiguous()
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, rows: Tensor) -> Tensor:
        return matmul(rows, self._matrix, self._bias)


def _replace_linear_layers(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            module.register_module(name, InferenceLinear(child))
        else:
            _replace_linear_layers(child)
