"""A fitted model: its networks on a device, and the calibration of their scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache, partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence_core.detector import DeviceName
from ringfence_core.detector.blueprint import Blueprint
from ringfence_core.detector.calibration import Calibration, Curve
from ringfence_core.detector.categories import RARE_FACTOR, Categories
from ringfence_core.detector.crossover import crossover_rows
from ringfence_core.detector.devices import choose_device
from ringfence_core.detector.engine import Engine
from ringfence_core.detector.inference import CPU
from ringfence_core.detector.matmul import MIN_ONEDNN_ROWS
from ringfence_core.detector.missingness import Missingness
from ringfence_core.detector.networks import Networks
from ringfence_core.detector.profile import Profile
from ringfence_core.detector.reasons import MAX_REASONS, Texts, top_reasons
from ringfence_core.detector.relations import Relations
from ringfence_core.detector.segments import Segments
from ringfence_core.sample import Integers, Sample, Vector
from ringfence_core.store.seen import Seen
from ringfence_schemas.batch import Mask, Matrix, has_missing
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Reason

# Contributions are clipped to this, so that their sums fit in float32.
MAX_CONTRIBUTION = 1e30
OPTIONAL_PARTS = {
    "missingness": Missingness,
    "relations": Relations,
    "categories": Categories,
    "segments": Segments,
}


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
    categories: Categories | None = None
    segments: Segments | None = None
    reference: Sample | None = None
    """A sample of recent days' normal events, for the next refit. Scoring does not use it."""
    seen: Seen = field(default_factory=Seen)
    """The labels that it was trained with, for backtests. Scoring does not use them."""
    version: str = ""

    def __post_init__(self) -> None:
        self._engine = self._small_engine = self._engine_on(self.networks.device)
        self._crossover = 0.0
        """Batches of fewer rows go to the small engine."""
        svdd = self.networks.svdd
        self._squared_radius = svdd.radius.item() ** 2 if svdd else 0.0

    @property
    def layout(self) -> Layout:
        return self.blueprint.layout

    @property
    def device(self) -> torch.device:
        return self._engine.device

    def score(
        self, rows: Matrix, excused: Mask | None = None, segments: Integers | None = None
    ) -> Scores:
        """`excused` marks the features that a row may lack without being unusual."""
        outputs = self._engine_for(rows).score(self._prepared(rows, segments))
        columns, blueprint = iter(outputs.T), self.blueprint
        score = next(columns)
        autoencoder = next(columns) if blueprint.decoder else None
        # As in the paper, a soft boundary's score is negative inside the sphere.
        svdd = next(columns) - self._squared_radius if blueprint.sphere else None
        if self.segments:
            score = self.segments.adjusted(score, segments)
        if self.categories:
            score = self.categories.adjusted(score, rows, self.layout)
        if self.missingness and has_missing(rows):
            missing = _unexcused(rows, excused)
            incomplete = np.flatnonzero(missing.any(axis=1))
            for_missing = self.missingness.score(missing[incomplete])
            score[incomplete] = np.maximum(score[incomplete], for_missing)
        p_value = np.exp(-math.log(10) * score)
        return Scores(score, p_value, p_value < self.alert_rate, autoencoder, svdd)

    def embed(self, rows: Matrix, segments: Integers | None = None) -> Matrix:
        engine = self._engine_for(rows)
        return engine.run(engine.networks.embed, self._prepared(rows, segments))

    def expected(self, rows: Matrix, segments: Integers | None = None) -> Matrix:
        """Return the normal row that each of these most resembles."""
        engine = self._engine_for(rows)
        attributed = engine.run(engine.networks.attribute, self._prepared(rows, segments))
        return self._restored(attributed[:, 1], rows, segments)

    def explain(
        self,
        rows: Matrix,
        excused: Mask | None = None,
        segments: Integers | None = None,
        texts: Texts | None = None,
        count: int = MAX_REASONS,
    ) -> list[list[Reason]]:
        engine, prepared = self._engine_for(rows), self._prepared(rows, segments)
        networks, layout = engine.networks, self.layout
        attributed = engine.run(networks.attribute, prepared)
        if networks.classifier:
            # The classifier explains a row that is flagged only for resembling known anomalies.
            outputs = engine.run(networks, prepared).astype(np.float64)
            unusual, alike = self.calibration.by_channel(networks.channels(outputs))
            for_likeness = (alike > unusual) & (10.0**-unusual > self.alert_rate)
            by_gradient = partial(networks.attribute_by_gradient, networks.classifier)
            attributed[for_likeness] = engine.run(by_gradient, prepared[for_likeness])
        contributions = np.fmax(attributed[:, 0], 0).clip(max=MAX_CONTRIBUTION)
        own_scores = cache(lambda: engine.score(prepared)[:, 0])
        if self.missingness and has_missing(rows) and (missing := _unexcused(rows, excused)).any():
            for_missing = self.missingness.score(missing) > own_scores()
            contributions[for_missing] = missing[for_missing] * self.missingness.rarity
        if self.categories:
            contributions = np.add.reduceat(contributions, layout.field_columns, axis=1)
            # A rare value's share of the reasons is its share of the score.
            scores = own_scores()[:, None] + 0.01
            shares = self.categories.rare(rows, layout) * math.log10(RARE_FACTOR) / scores
            shares += self.categories.blame(self._within(rows, segments), layout)
            contributions[:, layout.numbers :] += shares * contributions.sum(axis=1, keepdims=True)
        expected = self._restored(attributed[:, 1], rows, segments)
        return top_reasons(layout, rows, contributions, expected, texts, count)

    def to(self, name: DeviceName) -> Self:
        """With `auto` and a GPU, batches that the CPU scores faster stay on the CPU."""
        self._engine = self._small_engine = self._engine_on(choose_device(name))
        if name == "auto" and self.device != CPU:
            self._small_engine = self._engine_on(CPU)
            scorers = self._small_engine.score, self._engine.score
            self._crossover = crossover_rows(*scorers, self.layout.width)
        return self

    def warm_up(self) -> None:
        """Score dummy rows, so that live events do not wait for allocations and kernel choices."""
        large = int(self._crossover) if 0 < self._crossover < math.inf else MIN_ONEDNN_ROWS
        for count in (1, large):
            rows = np.zeros((count, self.layout.width), np.float32)
            self.score(rows)
            self.explain(rows)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Everything that was learned, in the form that `restore` takes."""
        arrays = {
            f"{part}.{each.name}": getattr(getattr(self, part), each.name)
            for part in ("profile", *OPTIONAL_PARTS)
            if getattr(self, part)
            for each in fields(getattr(self, part))
        }
        for index, curve in enumerate(self.calibration.curves):
            arrays[f"calibration.{index}"] = np.stack([curve.raw, curve.score])
        arrays |= {name: each.cpu().numpy() for name, each in self.networks.state_dict().items()}
        return {name: np.array(array, order="C") for name, array in arrays.items()}

    @classmethod
    def restore(
        cls,
        blueprint: Blueprint,
        arrays: Mapping[str, NDArray[Any]],
        calibration_size: int,
        alert_rate: float,
        version: str,
    ) -> Self:
        state = dict(arrays)

        def take(prefix: str) -> dict[str, Any]:
            names = sorted(name for name in state if name.startswith(prefix))
            return {name.removeprefix(prefix): state.pop(name) for name in names}

        calibration = Calibration(
            [Curve(*knots) for knots in take("calibration.").values()], calibration_size
        )
        profile = Profile(**take("profile."))
        parts: dict[str, Any] = {
            name: kind(**own) if (own := take(f"{name}.")) else None
            for name, kind in OPTIONAL_PARTS.items()
        }
        networks = Networks(blueprint)
        networks.load_state_dict({name: torch.from_numpy(each) for name, each in state.items()})
        parts |= {"alert_rate": alert_rate, "version": version}
        return cls(blueprint, networks.eval(), calibration, profile, **parts)

    def _prepared(self, rows: Matrix, segments: Integers | None) -> Matrix:
        return prepared(rows, segments, self.layout, self.segments, self.categories)

    def _within(self, rows: Matrix, segments: Integers | None) -> Matrix:
        """The rows as the categories read them: standardised by segment alone."""
        return prepared(rows, segments, self.layout, self.segments, None)

    def _restored(self, expected: Matrix, rows: Matrix, segments: Integers | None) -> Matrix:
        """Undo `_prepared` on the values that the networks expected."""
        if self.categories:
            expected = self.categories.restored(expected, self._within(rows, segments), self.layout)
        if self.segments:
            expected = self.segments.transform_for(rows, segments).inverse()(expected)
        return expected

    def _engine_on(self, device: torch.device) -> Engine:
        return Engine(self.networks, self.calibration, device)

    def _engine_for(self, rows: Matrix) -> Engine:
        return self._small_engine if len(rows) < self._crossover else self._engine


def prepared(
    rows: Matrix,
    hashes: Integers | None,
    layout: Layout,
    segments: Segments | None,
    categories: Categories | None,
) -> Matrix:
    """The rows as the networks read them. `hashes` holds each row's segment."""
    rows = segments.standardised(rows, hashes) if segments else rows
    return categories.standardised(rows, layout) if categories else rows


def _unexcused(rows: Matrix, excused: Mask | None) -> Mask:
    missing = np.isnan(rows)
    return np.asarray(missing if excused is None else missing & ~excused)
