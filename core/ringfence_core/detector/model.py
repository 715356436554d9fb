"""A fitted model: its networks on a device, and the calibration of their scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ringfence_core.detector import DeviceName
from ringfence_core.detector.blueprint import Blueprint
from ringfence_core.detector.calibration import Calibration, Curve
from ringfence_core.detector.devices import choose_device
from ringfence_core.detector.engine import Engine
from ringfence_core.detector.inference import CPU
from ringfence_core.detector.missingness import Missingness
from ringfence_core.detector.networks import Networks
from ringfence_core.detector.profile import Profile
from ringfence_core.detector.reasons import top_reasons
from ringfence_core.detector.relations import Relations
from ringfence_core.sample import Sample, Vector
from ringfence_core.store.seen import Seen
from ringfence_schemas.batch import Mask, Matrix, has_missing
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Reason

# Batches up to this size stay on the CPU, where scoring should take less time than launching GPU
# kernels. A larger value spares the GPU more small calls, and gives the CPU more work.
SMALL_BATCH_VALUES = 2**14


@dataclass(frozen=True)
class Scores:
    """Each array has an entry for each row."""

    score: Vector
    """-log10 of the p-value. Higher is more unusual."""
    p_value: Vector
    """The share of normal traffic that is at least as unusual."""
    anomaly: Mask
    """Whether the p-value is under the alert rate."""
    autoencoder: Vector | None
    """The reconstruction error, or None if the preset has no autoencoder."""
    svdd: Vector | None
    """The squared distance from Deep SVDD's centre, or None if the preset has no Deep SVDD."""


@dataclass
class Model:
    blueprint: Blueprint
    networks: Networks
    """The networks as trained. Each `Engine` scores with its own copy."""
    calibration: Calibration
    profile: Profile
    missingness: Missingness | None
    relations: Relations | None
    """A model that was stored in format 1 has neither `missingness` nor `relations`."""
    alert_rate: float
    reference: Sample | None = None
    """A sample of recent days' normal events, for the next refit. Scoring does not use it."""
    seen: Seen = field(default_factory=Seen)
    """The labels that it was trained with, for backtests. Scoring does not use them."""
    version: str = ""

    def __post_init__(self) -> None:
        self._engine = self._small_engine = self._engine_on(self.networks.device)
        svdd = self.networks.svdd
        self._squared_radius = svdd.radius.item() ** 2 if svdd else 0.0

    @property
    def layout(self) -> Layout:
        return self.blueprint.layout

    @property
    def device(self) -> torch.device:
        return self._engine.device

    def score(self, rows: Matrix, excused: Mask | None = None) -> Scores:
        """`excused` marks the features that a row may lack without being unusual."""
        columns, blueprint = iter(self._engine_for(rows).score(rows).T), self.blueprint
        score = next(columns)
        autoencoder = next(columns) if blueprint.decoder else None
        # As in the paper, a soft boundary's score is negative inside the sphere.
        svdd = next(columns) - self._squared_radius if blueprint.sphere else None
        if self.missingness and has_missing(rows):
            missing = _unexcused(rows, excused)
            incomplete = np.flatnonzero(missing.any(axis=1))
            for_missing = self.missingness.score(missing[incomplete])
            score[incomplete] = np.maximum(score[incomplete], for_missing)
        p_value = np.exp(-math.log(10) * score)
        return Scores(score, p_value, p_value < self.alert_rate, autoencoder, svdd)

    def embed(self, rows: Matrix) -> Matrix:
        engine = self._engine_for(rows)
        return engine.run(engine.networks.embed, rows)

    def expected(self, rows: Matrix) -> Matrix:
        """Return the normal row that each of these most resembles."""
        engine = self._engine_for(rows)
        return engine.run(engine.networks.attribute, rows)[:, 1]

    def explain(self, rows: Matrix, excused: Mask | None = None) -> list[list[Reason]]:
        engine = self._engine_for(rows)
        networks = engine.networks
        attributed = engine.run(networks.attribute, rows)
        if networks.classifier:
            # The classifier explains a row that is flagged only for resembling known anomalies.
            outputs = engine.run(networks, rows).astype(np.float64)
            unusual, alike = self.calibration.by_channel(networks.channels(outputs))
            for_likeness = (alike > unusual) & (10.0**-unusual > self.alert_rate)
            by_gradient = partial(networks.attribute_by_gradient, networks.classifier)
            attributed[for_likeness] = engine.run(by_gradient, rows[for_likeness])
        contributions, expected = attributed[:, 0], attributed[:, 1]
        if self.missingness and (missing := _unexcused(rows, excused)).any():
            for_missing = self.missingness.score(missing) > engine.score(rows)[:, 0]
            contributions[for_missing] = missing[for_missing] * self.missingness.rarity
        return top_reasons(self.layout.features, rows, contributions, expected)

    def to(self, name: DeviceName) -> Self:
        """With `auto` and a GPU, small batches stay on the CPU."""
        self._engine = self._small_engine = self._engine_on(choose_device(name))
        if name == "auto" and self.device != CPU:
            self._small_engine = self._engine_on(CPU)
        return self

    def warm_up(self) -> None:
        """Score dummy rows, so that live events do not wait for allocations and kernel choices."""
        for count in (1, 1 + SMALL_BATCH_VALUES // self.layout.width):
            rows = np.zeros((count, self.layout.width), np.float32)
            self.score(rows)
            self.explain(rows)

    def tensors(self) -> dict[str, Tensor]:
        """Everything that was learned, in the form that `restore` takes."""
        arrays = {
            f"{part}.{name}": array
            for part in ("profile", "missingness", "relations")
            if getattr(self, part)
            for name, array in vars(getattr(self, part)).items()
        }
        for index, curve in enumerate(self.calibration.curves):
            arrays[f"calibration.{index}"] = np.stack([curve.raw, curve.score])
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return {
            n: t.cpu().contiguous().clone()
            for n, t in (tensors | self.networks.state_dict()).items()
        }

    @classmethod
    def restore(
        cls,
        blueprint: Blueprint,
        tensors: Mapping[str, Tensor],
        calibration_size: int,
        alert_rate: float,
        version: str,
    ) -> Self:
        state = dict(tensors)

        def take(prefix: str) -> dict[str, Any]:
            names = sorted(name for name in state if name.startswith(prefix))
            return {name.removeprefix(prefix): state.pop(name).numpy() for name in names}

        calibration = Calibration(
            [Curve(*knots) for knots in take("calibration.").values()], calibration_size
        )
        profile = Profile(**take("profile."))
        missingness = Missingness(**arrays) if (arrays := take("missingness.")) else None
        relations = Relations(**arrays) if (arrays := take("relations.")) else None
        networks = Networks(blueprint)
        networks.load_state_dict(state)
        return cls(
            blueprint,
            networks.eval(),
            calibration,
            profile,
            missingness,
            relations,
            alert_rate,
            version=version,
        )

    def _engine_on(self, device: torch.device) -> Engine:
        return Engine(self.networks, self.calibration, device)

    def _engine_for(self, rows: Matrix) -> Engine:
        return self._small_engine if rows.size <= SMALL_BATCH_VALUES else self._engine


def _unexcused(rows: Matrix, excused: Mask | None) -> Mask:
    missing = np.isnan(rows)
    return np.asarray(missing if excused is None else missing & ~excused)
