"""The training pipeline: clean, split, fit, calibrate. The trainer and `fit` both run it."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from ringfence_core.detector.model import Model
from ringfence_core.detector.segments import Segments
from ringfence_core.sample import NO_SEGMENT, Integers, Sample
from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.rows import rearranged
from ringfence_trainer import week
from ringfence_trainer.cleaning import suspected_bots
from ringfence_trainer.days import with_days
from ringfence_trainer.fitting import Options, check_enough, fit_model
from ringfence_trainer.lookalikes import lookalikes
from ringfence_trainer.patches import add_patched_copies
from ringfence_trainer.sampling import sample_rows, split, without_excess_events
from ringfence_trainer.soundness import find_defect
from ringfence_trainer.verdicts import Verdicts

# A larger share steadies the threshold, and leaves the networks less to learn from.
CALIBRATION_SHARE = 0.25
# A larger share steadies the gate's check of the alert rate, and also leaves less to learn from.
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
    window: Sample
    """The window's events that were left after cleaning."""
    unseen: Sample
    """The week's events that were kept back for the gate."""
    counts: dict[str, int]
    """How many rows were dropped for each reason, and used for each purpose."""


def train(
    window: Sample,
    layout: Layout,
    options: Options,
    verdicts: Verdicts,
    predecessor: Predecessor | None = None,
) -> Trained:
    check_enough(window.features)
    reference = predecessor.model.reference if predecessor else None
    if (
        predecessor
        and reference
        and predecessor.model.layout.roles.segment_by != layout.roles.segment_by
    ):
        # The stored days were divided by other fields.
        reference = replace(reference, segments=np.full(len(reference), NO_SEGMENT))
    window, counts = with_days(window, None if options.forget else reference), {}
    earlier = None
    if predecessor and reference:
        crowded = _in_new_crowds(window, layout, predecessor, reference)
        window, counts["new_crowds"] = window[~crowded], int(crowded.sum())
        if not options.forget:
            earlier = week.earlier_days(reference, predecessor.model.layout, window, layout)
    counts["earlier_days"] = len(earlier) if earlier else 0
    sample = window
    if earlier:
        window, earlier = add_patched_copies(window, earlier)
        sample = Sample.join([window, earlier]).shuffled(options.seed)
    segments, rows = Segments.of(sample, layout), sample.features
    if segments:
        verdicts, rows = (
            verdicts.standardised(segments),
            segments.standardised(rows, sample.segments),
        )
        counts["segments"] = len(segments.hashes)
    verdicts = verdicts.sampled(layout, options.seed)
    alike = lookalikes(rows, verdicts, options.seed)
    sample, counts["lookalikes"] = sample[~alike], int(alike.sum())

    # The gate needs rows of its own only when there is a model to compare with.
    shares = CALIBRATION_SHARE, GATE_SHARE if predecessor else 0
    held_out, unseen, training = split(without_excess_events(week.balanced(sample)), *shares)
    unseen = verdicts.without_muted(unseen)
    counts |= {"training": len(training), "calibration": len(held_out), "gate": len(unseen)}
    training = week.oversample_novel_day(training)
    model = fit_model(training, held_out, layout, options, verdicts, segments)
    model.reference = week.to_store(sample)
    return Trained(model, sample[np.isin(sample.days, window.days)], unseen, counts)


def fit(
    rows: Matrix,
    layout: Layout,
    options: Options,
    known: Sample | None = None,
    entities: Integers | None = None,
    segments: Integers | None = None,
) -> Model:
    """Train on rows that are already in memory. An unsound model is an error."""
    sample = sample_rows(
        Sample.of_rows(rows, entities, options.seed, segments), layout, options.seed
    )
    known = known or sample[:0]
    verdicts = Verdicts(known.features, rows[:0], segments=(known.segments, None))
    model = train(sample, layout, options, verdicts).model
    if defect := find_defect(model.networks, sample.features):
        raise RingfenceError(defect)
    if warning := model.calibration.size_warning(options.alert_rate):
        warnings.warn(warning, stacklevel=3)
    return model


def _in_new_crowds(
    window: Sample, layout: Layout, predecessor: Predecessor, reference: Sample
) -> Mask:
    features = rearranged(window.features, layout, predecessor.model.layout)
    if features is None:
        return np.zeros(len(window), bool)
    window = replace(window, features=features)
    return suspected_bots(window, predecessor.model, reference, predecessor.cleared)
