"""Fits the networks to training rows, and calibrates their scores on held-out rows."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np
import torch
from msgspec.structs import replace

from ringfence_core.detector import DEFAULT_ALERT_RATE
from ringfence_core.detector.blueprint import Blueprint, Shape
from ringfence_core.detector.calibration import Calibration
from ringfence_core.detector.categories import Categories
from ringfence_core.detector.inference import CPU, run_in_slices
from ringfence_core.detector.missingness import Missingness
from ringfence_core.detector.model import Model, prepared
from ringfence_core.detector.networks import Networks
from ringfence_core.detector.precision import full_precision
from ringfence_core.detector.profile import Profile
from ringfence_core.detector.relations import Relations
from ringfence_core.detector.segments import Segments
from ringfence_core.sample import Integers, Sample, Vector
from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_trainer.classifier import classifier_layers, train_classifier
from ringfence_trainer.day_offset import fit_day_offset
from ringfence_trainer.optimisation import TrainingLoop, seeded
from ringfence_trainer.recipes import recipe_for
from ringfence_trainer.recipes.recipe import Recipe
from ringfence_trainer.verdicts import Verdicts

# A lower minimum accepts smaller data sets, but leaves very few rows for calibration.
MIN_ROWS = 20
# Networks score their training entities lower than held-out ones, and that gap is the optimism.
# Training entities are used for calibration only if the gap is at most this share of the held-out
# tail's mean excess. A larger share uses them more often, and trusts overfitted networks more.
MAX_OPTIMISM = 0.4
# With fewer held-out entities than this, that comparison is mostly chance.
MIN_COMPARED_ENTITIES = 100
# More rows give steadier discounts for guessed categories. They are scored once for each category.
MAX_DISCOUNT_ROWS = 20_000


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
    forget: bool = False
    """Train on the window alone, without the earlier days that the current model remembers."""
    recipe: Recipe | None = None
    """A recipe to use in place of the preset's own, such as one with a shorter schedule."""
    cleared_for: timedelta = timedelta(days=30)
    """How long the worker mutes an entity after a verdict of normal."""


def fit_model(
    training: Sample,
    held_out: Sample,
    layout: Layout,
    options: Options,
    verdicts: Verdicts,
    segments: Segments | None,
) -> Model:
    """The verdicts' examples are already standardised by their segments."""
    everybody = Sample.join([training, held_out])
    check_enough(everybody.features)
    # The alert budget is for the entities that can alert.
    parts = verdicts.without_muted(training), verdicts.without_muted(held_out)
    sample = Sample.join(parts)
    is_training = np.arange(len(sample)) < len(parts[0])
    rows = prepared(training.features, training.segments, layout, segments, None)
    categories = Categories.of(rows, layout) if layout.categories else None
    if categories:
        rows = categories.standardised(rows, layout)
        anomalous, normal = (
            categories.standardised(e, layout) for e in (verdicts.anomalous, verdicts.normal)
        )
        verdicts = dataclasses.replace(verdicts, anomalous=anomalous, normal=normal)
    inputs = dataclasses.replace(
        sample, features=prepared(sample.features, sample.segments, layout, segments, categories)
    )
    loop = TrainingLoop(options.progress)
    with seeded(options.seed, options.device), full_precision:
        blueprint, networks = _train_networks(rows, layout, options, verdicts, loop)
        blueprint = _add_day_offset(blueprint, networks, inputs, is_training, loop)
    favoured_above = options.alert_rate if verdicts.are_a_review else None
    calibration, used = _calibrate(networks, inputs, is_training, favoured_above)
    sample = sample[used]

    def score(rows: Matrix, hashes: Integers | None) -> Vector:
        inputs = prepared(rows, hashes, layout, segments, categories)
        return np.asarray(calibration(_channels(networks, inputs)))

    if segments:
        own, as_whole = (score(sample.features, hashes) for hashes in (sample.segments, None))
        segments = segments.calibrated(sample, own, as_whole)
    if categories:
        some = sample[:MAX_DISCOUNT_ROWS]
        categories = categories.calibrated(
            some.features, layout, partial(score, hashes=some.segments)
        )
    profile = Profile.fit(training.features, training.in_order_of_time().features)
    return Model(
        blueprint,
        networks,
        calibration,
        profile,
        Missingness.fit(everybody.features),
        Relations.fit(training.features, followed=~profile.clocks),
        options.alert_rate,
        categories,
        segments,
    )


def check_enough(rows: Matrix) -> None:
    if len(rows) < MIN_ROWS:
        raise TooLittleDataError(
            f"{len(rows)} usable rows are too few to train on: at least {MIN_ROWS} are needed"
        )
    if not (np.fmax.reduce(rows) > np.fmin.reduce(rows)).any():
        raise TooLittleDataError("the rows are all the same, so there is nothing to learn")


def _train_networks(
    training: Matrix, layout: Layout, options: Options, verdicts: Verdicts, loop: TrainingLoop
) -> tuple[Blueprint, Networks]:
    preset, device = options.preset or "default", options.device
    shape, rows = _image_shape(options.shape, layout), torch.from_numpy(training).to(device)
    recipe = options.recipe or recipe_for(preset, shape, rows)
    classifier = classifier_layers(layout.width) if len(verdicts.anomalous) else []
    blueprint = replace(recipe.blueprint(preset, layout), classifier=classifier)
    networks = Networks(blueprint).to(device)
    recipe.train(networks, rows, loop)
    if networks.classifier:
        train_classifier(networks.classifier, networks.scaled, rows, verdicts, loop, options.seed)
    networks.eval()
    raw_scores = run_in_slices(networks.raw_scores, training[:10_000], device)
    networks.combination.fit(torch.from_numpy(raw_scores).to(device), recipe.weights)
    return blueprint, networks


def _add_day_offset(
    blueprint: Blueprint, networks: Networks, sample: Sample, is_training: Mask, loop: TrainingLoop
) -> Blueprint:
    days = sample.day_numbers()
    if not days.any():
        return blueprint
    device = networks.device
    x = run_in_slices(lambda rows: networks.project(networks.scaled(rows)), sample.features, device)
    channels = np.column_stack(_channels(networks, sample.features)).astype(np.float32)
    tensors = (torch.tensor(each, device=device) for each in (x, days, channels, is_training))
    if fitted := fit_day_offset(loop, *tensors):
        layers, networks.day_offset = fitted
        return replace(blueprint, day_offset=layers)
    return blueprint


def _calibrate(
    networks: Networks, sample: Sample, is_training: Mask, favoured_above: float | None
) -> tuple[Calibration, Mask]:
    """Calibrate on the held-out entities, and on the training ones if they score nearly as high.

    A threshold of one in a thousand depends on the few most extreme entities, so it needs as many
    as it can get. The training entities' scores are first raised to the level of the others.
    The mask marks the rows that were used.
    """
    channels, used = _channels(networks, sample.features), np.ones(len(sample), bool)
    for channel in channels:
        held_out = channel[~is_training]
        level = np.quantile(held_out, 0.9)
        optimism = max(level - np.quantile(channel[is_training], 0.9), 0)
        channel[is_training] += optimism
        if optimism > MAX_OPTIMISM * (held_out[held_out >= level] - level).mean():
            used = ~is_training
    if sample[~is_training].entity_count < MIN_COMPARED_ENTITIES:
        used = ~is_training
    channels = [channel[used] for channel in channels]
    return Calibration.fit(channels, sample.entities[used], favoured_above), used


def _channels(networks: Networks, rows: Matrix) -> list[Vector]:
    outputs = run_in_slices(networks, rows, networks.device)
    return networks.channels(outputs.astype(float))


def _image_shape(shape: Sequence[int] | None, layout: Layout) -> Shape | None:
    if shape is None:
        return None
    if len(shape) not in (2, 3) or min(shape) < 1 or math.prod(shape) != layout.width:
        raise RingfenceError(
            f"{tuple(shape)} is not the channels, height and width of {layout.width} values"
        )
    channels, height, width = map(int, [1, *shape][-3:])
    return channels, height, width
