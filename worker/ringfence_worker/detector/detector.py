"""A fitted model: its networks on a device, and the calibration of their scores."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Reason
from ringfence_worker.detector import DeviceName
from ringfence_worker.detector.blueprint import Blueprint
from ringfence_worker.detector.calibration import Calibration, Curve, Vector
from ringfence_worker.detector.devices import choose_device
from ringfence_worker.detector.inference import run_in_slices
from ringfence_worker.detector.networks import Networks
from ringfence_worker.detector.profile import Profile
from ringfence_worker.detector.reasons import top_reasons

# Under this, launching a GPU's kernels should take longer than the CPU's whole work.
SMALL_BATCH_VALUES = 2**14


@dataclass(frozen=True)
class Scores:
    """An entry for each row. A raw score is None where the preset lacks that network."""

    score: Vector
    p_value: Vector
    anomaly: Mask
    autoencoder: Vector | None
    svdd: Vector | None


@dataclass
class Detector:
    blueprint: Blueprint
    networks: Networks
    calibration: Calibration
    profile: Profile
    alert_rate: float
    reference: Matrix | None = None
    """A sample of the calibration rows, by which the next refit tells what is new."""
    version: str = ""
    _device_calibration: Calibration | None = None
    _for_small_batches: Networks | None = None

    @property
    def layout(self) -> Layout:
        return self.blueprint.layout

    def score(self, rows: Matrix) -> Scores:
        networks = self._networks_for(rows)
        if networks is self.networks and (on_device := self._device_calibration):

            def calibrated(part: Tensor) -> Tensor:
                raw = networks(part).double()
                return torch.column_stack([on_device(networks.channels(raw)), raw[:, 1:]])

            outputs = run_in_slices(calibrated, rows, networks.device).astype(np.float64)
            score = outputs[:, 0]
        else:
            outputs = run_in_slices(networks, rows, networks.device).astype(np.float64)
            score = self.calibration(networks.channels(outputs))
        raw = dict(zip(networks.scorers, outputs.T[1:], strict=False))
        p_value = np.exp(-math.log(10) * score)
        anomaly = p_value < self.alert_rate
        return Scores(score, p_value, anomaly, raw.get("autoencoder"), raw.get("svdd"))

    def embed(self, rows: Matrix) -> Matrix:
        networks = self._networks_for(rows)
        return run_in_slices(networks.embed, rows, networks.device)

    def expected(self, rows: Matrix) -> Matrix:
        """What a normal row like each of these would be."""
        return run_in_slices(self.networks.blame, rows, self.networks.device)[:, 1]

    def explain(self, rows: Matrix) -> list[list[Reason]]:
        networks = self._networks_for(rows)
        blame = run_in_slices(networks.blame, rows, networks.device)
        if networks.classifier:
            # A row that is flagged only for being like known anomalies is explained by that.
            outputs = run_in_slices(networks, rows, networks.device).astype(np.float64)
            unusual, alike = self.calibration.by_channel(networks.channels(outputs))
            for_likeness = (alike > unusual) & (10.0**-unusual > self.alert_rate)
            by_slope = partial(networks.blame_by_slope, networks.classifier)
            blame[for_likeness] = run_in_slices(by_slope, rows[for_likeness], networks.device)
        return top_reasons(self.layout.features, rows, blame[:, 0], blame[:, 1])

    def to(self, name: DeviceName) -> Self:
        """With `auto` and a GPU, small batches stay on the CPU."""
        device = choose_device(name)
        both = name == "auto" and device.type != "cpu"
        self._for_small_batches = copy.deepcopy(self.networks).cpu() if both else None
        self.networks.to(device)
        # Apple's GPUs have no float64.
        self._device_calibration = self.calibration.on(device) if device.type == "cuda" else None
        return self

    def warm_up(self) -> None:
        """Pay for the first calls' allocations and kernel choices now, not with live events."""
        for count in (1, 1 + SMALL_BATCH_VALUES // self.layout.width):
            rows = np.zeros((count, self.layout.width), np.float32)
            self.score(rows)
            self.explain(rows)

    def tensors(self) -> dict[str, Tensor]:
        """All that was learned, as `restore` takes it."""
        arrays = {f"profile.{name}": array for name, array in vars(self.profile).items()}
        for index, curve in enumerate(self.calibration.curves):
            arrays[f"calibration.{index}"] = np.stack([curve.raw, curve.score])
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return {
            n: t.cpu().contiguous().clone()
            for n, t in (tensors | self.networks.state_dict()).items()
        }

    @classmethod
    def restore(
        cls, blueprint: Blueprint, tensors: Mapping[str, Tensor], alert_rate: float, version: str
    ) -> Self:
        state = dict(tensors)

        def take(prefix: str) -> dict[str, Any]:
            names = sorted(name for name in state if name.startswith(prefix))
            return {name.removeprefix(prefix): state.pop(name).numpy() for name in names}

        calibration = Calibration([Curve(*knots) for knots in take("calibration.").values()])
        profile = Profile(**take("profile."))
        networks = Networks(blueprint)
        networks.load_state_dict(state)
        return cls(blueprint, networks.eval(), calibration, profile, alert_rate, version=version)

    def _networks_for(self, rows: Matrix) -> Networks:
        small = rows.size <= SMALL_BATCH_VALUES
        return (small and self._for_small_batches) or self.networks
