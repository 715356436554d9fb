"""Fits the networks to training rows, and calibrates their scores on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import torch

from ringfence_core.detector import DEFAULT_ALERT_RATE
from ringfence_core.detector.blueprint import Shape
from ringfence_core.detector.calibration import Calibration
from ringfence_core.detector.inference import CPU, run_in_slices
from ringfence_core.detector.model import Model
from ringfence_core.detector.networks import Networks
from ringfence_core.detector.profile import Profile
from ringfence_schemas.batch import Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_trainer.known_anomalies import classifier_layers, train_classifier
from ringfence_trainer.optimisation import TrainingLoop, seeded
from ringfence_trainer.recipes import recipe_for
from ringfence_trainer.recipes.recipe import Recipe

MIN_ROWS = 20
REFERENCE_ROWS, REFERENCE_VALUES = 20_000, 2**21


class TooLittleDataError(RingfenceError):
    """The rows are too few, or too alike, to learn from."""


@dataclass(frozen=True)
class Options:
    preset: str | None = None
    shape: Sequence[int] | None = None
    seed: int = 0
    alert_rate: float = DEFAULT_ALERT_RATE
    device: torch.device = CPU
    progress: bool = False
    recipe: Recipe | None = None
    """The preset's recipe at other settings, such as a shorter schedule."""


def fit_model(
    training: Matrix, held_out: Matrix, layout: Layout, options: Options, known: Matrix
) -> Model:
    """The rows must be in random order."""
    _check_enough(training, held_out)
    preset, device, loop = (
        options.preset or "default",
        options.device,
        TrainingLoop(options.progress),
    )
    shape, rows = _image_shape(options.shape, layout), torch.from_numpy(training).to(device)
    classifier = classifier_layers(layout.width) if len(known) else []
    with seeded(options.seed, device):
        recipe = options.recipe or recipe_for(preset, shape, rows)
        blueprint = msgspec.structs.replace(recipe.blueprint(preset, layout), classifier=classifier)
        networks = Networks(blueprint).to(device)
        recipe.train(networks, rows, loop)
        if networks.classifier:
            examples = networks.scaled(torch.tensor(known, device=device))
            train_classifier(networks.classifier, networks.scaled(rows), examples, loop)
    networks.eval()
    parts = run_in_slices(networks.raw_scores, training[:10_000], device)
    networks.combination.fit(torch.from_numpy(parts).to(device), recipe.weights)
    calibration = Calibration.fit(
        networks.channels(run_in_slices(networks, held_out, device).astype(float))
    )
    reference = held_out[: min(REFERENCE_ROWS, REFERENCE_VALUES // layout.width)].copy()
    profile = Profile.fit(training)
    return Model(blueprint, networks, calibration, profile, options.alert_rate, reference)


def _check_enough(training: Matrix, held_out: Matrix) -> None:
    count = len(training) + len(held_out)
    if count < MIN_ROWS or len(held_out) < 2:
        raise TooLittleDataError(
            f"{count} usable rows are too few to train on: at least {MIN_ROWS} are needed"
        )
    if not (np.fmax.reduce(training) > np.fmin.reduce(training)).any():
        raise TooLittleDataError("the rows are all the same, so there is nothing to learn")


def _image_shape(shape: Sequence[int] | None, layout: Layout) -> Shape | None:
    if shape is None:
        return None
    if len(shape) not in (2, 3) or min(shape) < 1 or math.prod(shape) != layout.width:
        raise RingfenceError(
            f"{tuple(shape)} is not the channels, height and width of {layout.width} values"
        )
    channels, height, width = map(int, [1, *shape][-3:])
    return channels, height, width
