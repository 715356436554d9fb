"""A fitted model: its networks on a device, and the calibration of their scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Reason
from ringfence_worker.detector.blueprint import Blueprint
from ringfence_worker.detector.calibration import Calibration, Vector
from ringfence_worker.detector.inference import run_in_slices
from ringfence_worker.detector.networks import Networks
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
    alert_rate: float
    version: str = ""

    @property
    def layout(self) -> Layout:
        return self.blueprint.layout

    def score(self, rows: Matrix) -> Scores:
        combined, *parts = run_in_slices(self.networks, rows, self.networks.device).T
        raw = dict(zip(self.networks.scorers, parts, strict=True))
        score = self.calibration(combined.astype(np.float64))
        p_value = 10.0**-score
        anomaly = p_value < self.alert_rate
        return Scores(score, p_value, anomaly, raw.get("autoencoder"), raw.get("svdd"))

    def embed(self, rows: Matrix) -> Matrix:
        return run_in_slices(self.networks.embed, rows, self.networks.device)

    def expected(self, rows: Matrix) -> Matrix:
        """What a normal row like each of these would be."""
        return run_in_slices(self.networks.blame, rows, self.networks.device)[:, 1]

    def explain(self, rows: Matrix) -> list[list[Reason]]:
        blame = run_in_slices(self.networks.blame, rows, self.networks.device)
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
        return {
            **{
                name: t.cpu().contiguous().clone() for name, t in self.networks.state_dict().items()
            },
            "calibration.raw": torch.from_numpy(self.calibration.raw),
            "calibration.score": torch.from_numpy(self.calibration.score),
        }

    @classmethod
    def restore(
        cls, blueprint: Blueprint, tensors: Mapping[str, Tensor], alert_rate: float, version: str
    ) -> Self:
        state = dict(tensors)
        knots = (state.pop(f"calibration.{name}").numpy() for name in ("raw", "score"))
        calibration = Calibration(*knots)
        networks = Networks(blueprint)
        networks.load_state_dict(state)
        return cls(blueprint, networks.eval(), calibration, alert_rate, version)
