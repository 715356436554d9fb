"""A fitted model: its networks on a device, and the calibration of their scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Reason
from ringfence_worker.detector.blueprint import Blueprint
from ringfence_worker.detector.calibration import Calibration, Curve, Vector
from ringfence_worker.detector.inference import run_in_slices
from ringfence_worker.detector.networks import Networks
from ringfence_worker.detector.profile import Profile
from ringfence_worker.detector.reasons import top_reasons


@dataclass(frozen=True)
class Scores:
    """An entry for each row. A raw score is None where the preset lacks that network."""

    score: Vector
    p_value: Vector
    anomaly: Mask
    autoencoder: Matrix | None
    svdd: Matrix | None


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

    @property
    def layout(self) -> Layout:
        return self.blueprint.layout

    def score(self, rows: Matrix) -> Scores:
        outputs = self._run(self.networks, rows)
        raw = dict(zip(self.networks.scorers, outputs.T[1:], strict=False))
        score = self.calibration(self.networks.channels(outputs))
        p_value = 10.0**-score
        anomaly = p_value < self.alert_rate
        return Scores(score, p_value, anomaly, raw.get("autoencoder"), raw.get("svdd"))

    def embed(self, rows: Matrix) -> Matrix:
        return self._run(self.networks.embed, rows)

    def expected(self, rows: Matrix) -> Matrix:
        """What a normal row like each of these would be."""
        return self._run(self.networks.blame, rows)[:, 1]

    def explain(self, rows: Matrix) -> list[list[Reason]]:
        networks = self.networks
        blame = self._run(networks.blame, rows)
        if networks.classifier:
            # A row that is flagged only for being like known anomalies is explained by that.
            unusual, alike = self.calibration.by_channel(
                networks.channels(self._run(networks, rows))
            )
            for_likeness = (alike > unusual) & (10.0**-unusual > self.alert_rate)
            by_slope = partial(networks.blame_by_slope, networks.classifier)
            blame[for_likeness] = self._run(by_slope, rows[for_likeness])
        return top_reasons(self.layout.features, rows, blame[:, 0], blame[:, 1])

    def to(self, device: torch.device) -> Self:
        self.networks.to(device)
        return self

    def warm_up(self) -> None:
        """Pay for the first calls' allocations and kernel choices now, not with live events."""
        for count in (1, 1024):
            rows = np.zeros((count, self.layout.width), np.float32)
            self.score(rows)
            self.explain(rows[:1])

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

    def _run(self, network: Callable[[Tensor], Tensor], rows: Matrix) -> Matrix:
        return run_in_slices(network, rows, self.networks.device)
