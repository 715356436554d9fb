"""A fitted model, made ready to score on one device."""

import copy
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import nn

from ringfence_core.detector.calibration import Array, Calibration
from ringfence_core.detector.inference import Network, outputs_of, run_in_slices
from ringfence_core.detector.matmul import product
from ringfence_core.detector.networks import Networks
from ringfence_schemas.batch import Matrix


class Engine:
    def __init__(self, networks: Networks, calibration: Calibration, device: torch.device) -> None:
        self.device = device
        self.networks = copy.deepcopy(networks).to(device).requires_grad_(False)
        self.networks.apply(_freeze)
        # A CPU calibrates quicker in numpy, and Apple's GPUs have no float64.
        self._calibrates_on_device = device.type == "cuda"
        self._calibration = calibration.on(device) if self._calibrates_on_device else calibration

    def run(self, network: Network, rows: Matrix) -> Matrix:
        return run_in_slices(network, rows, self.device)

    def score(self, rows: Matrix) -> Array:
        """The columns of `Networks.forward`, with the calibrated score in the first."""
        if not self._calibrates_on_device:
            return self._calibrated(self.run(self.networks.forward, rows).astype(np.float64))
        with torch.inference_mode():
            outputs = outputs_of(self.networks.forward, rows, self.device)
            return self._calibrated(outputs.double()).cpu().numpy()

    def _calibrated(self, outputs: Array) -> Array:
        outputs[:, 0] = self._calibration(self.networks.channels(outputs))
        return outputs


def _freeze(module: nn.Module) -> None:
    """Work out once what torch would in every call, which is a third of one row's time.

    The module must not change after this.
    """
    # torch finds a weight or a layer only after Python's own look-up has failed.
    own = module.named_parameters(recurse=False), module.named_buffers(recurse=False)
    vars(module).update(chain(*own, module.named_children()))
    if isinstance(module, nn.Linear):
        vars(module)["forward"] = partial(product, module.weight.T.contiguous(), module.bias)
