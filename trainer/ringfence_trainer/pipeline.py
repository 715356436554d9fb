"""The training pipeline: clean, split, fit, calibrate. The trainer and `fit` both run it."""

import warnings
from dataclasses import dataclass

import numpy as np

from ringfence_core.detector.model import Model
from ringfence_schemas.batch import Matrix, mostly_missing, rearranged
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_trainer.cleaning import new_crowds
from ringfence_trainer.fitting import Options, fit_model
from ringfence_trainer.known_anomalies import lookalikes
from ringfence_trainer.sampling import Sample, sample_rows
from ringfence_trainer.soundness import find_defect

# A larger share steadies the threshold, and leaves the networks less to learn from.
CALIBRATION_SHARE = 0.25
GATE_SHARE = 0.1


@dataclass(frozen=True)
class Predecessor:
    """The model that a refit would replace."""

    model: Model
    cleared: Matrix
    """Examples that analysts judged normal, in that model's layout."""


@dataclass(frozen=True)
class Trained:
    model: Model
    sample: Sample
    """What was left after cleaning."""
    unseen: Sample
    """The part of it that was kept back for the gate."""
    counts: dict[str, int]
    """How many rows were dropped for each reason, and used for each purpose."""


def train(
    sample: Sample,
    layout: Layout,
    options: Options,
    known: Matrix,
    predecessor: Predecessor | None = None,
) -> Trained:
    """`known` holds known anomalies, and may be empty."""
    known = known[~mostly_missing(known)]
    sample, counts = _clean(sample, layout, known, predecessor, options.seed)
    # The gate needs rows of its own only when there is a model to compare with.
    held_out, unseen, training = sample.split(CALIBRATION_SHARE, GATE_SHARE if predecessor else 0)
    counts |= {"training": len(training), "calibration": len(held_out), "gate": len(unseen)}
    model = fit_model(training.features, held_out.features, layout, options, known)
    return Trained(model, sample, unseen, counts)


def fit(rows: Matrix, layout: Layout, options: Options, known: Matrix | None = None) -> Model:
    """Train on rows that are already in memory. An unsound model is an error."""
    sample = sample_rows(rows, options.seed)
    model = train(sample, layout, options, rows[:0] if known is None else known).model
    if fault := find_defect(model.networks, sample.features):
        raise RingfenceError(fault)
    if shortfall := model.calibration.shortfall(options.alert_rate):
        warnings.warn(shortfall, stacklevel=3)
    return model


def _clean(
    sample: Sample, layout: Layout, known: Matrix, predecessor: Predecessor | None, seed: int
) -> tuple[Sample, dict[str, int]]:
    suspect = lookalikes(sample.features, known, seed)
    counts = {"lookalikes": int(suspect.sum())}
    if predecessor and (current := predecessor.model).reference is not None:
        rows = rearranged(sample.features, layout, current.layout)
        if rows is not None:
            crowded = new_crowds(rows, current, current.reference, predecessor.cleared)
            counts["new_crowds"] = int(np.sum(crowded & ~suspect))
            suspect |= crowded
    return sample[~suspect], counts
