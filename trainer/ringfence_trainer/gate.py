"""Checks whether a candidate is fit to replace the current model."""

import math
from dataclasses import dataclass

import numpy as np

from ringfence_core.detector.model import Model
from ringfence_core.detector.profile import changes_in_steps, has_few_values
from ringfence_core.sample import Sample, rank_correlations
from ringfence_core.store.documents import SOUNDNESS, Check
from ringfence_schemas.batch import Matrix, mostly_missing
from ringfence_schemas.layout import Layout
from ringfence_schemas.rows import rearranged
from ringfence_schemas.text import printable
from ringfence_trainer.reading import Window
from ringfence_trainer.soundness import find_defect

# The share of known anomalies that a candidate may lose. Less would refuse models by chance.
RECALL_SLACK = 0.1
# Two features count as related if their rank correlation exceeds this by more than chance.
RELATED = 0.3
# More features give more evidence, but the number of pairs grows quadratically.
MAX_COMPARED_FEATURES = 512


@dataclass(frozen=True)
class GateInputs:
    """All rows are in the candidate's layout."""

    candidate: Model
    current: Model | None
    window: Window
    unseen: Sample
    """Events of entities that the candidate was neither trained nor calibrated on."""
    known: Matrix

    def as_current(self, rows: Matrix) -> Matrix:
        """The rows in the current model's layout, which must be able to read them."""
        assert self.current
        converted = rearranged(rows, self.candidate.layout, self.current.layout)
        assert converted is not None
        return converted


def run_checks(inputs: GateInputs) -> list[Check]:
    """A store's first model only has to be sound."""
    candidate, current, rows = inputs.candidate, inputs.current, inputs.window.sample.features
    defect = find_defect(candidate.networks, rows)
    checks = [Check(SOUNDNESS, not defect, defect or "finite, and not collapsed")]
    if not current:
        return checks
    checks += [_enough_data(inputs, current), _reads_traffic(inputs.window, candidate.layout)]
    if rearranged(rows[:0], candidate.layout, current.layout) is None:
        finding = (
            f"its {candidate.layout.width} features lack most of the current model's"
            if candidate.layout.names and current.layout.names
            else f"its {candidate.layout.width} features are not the current model's"
        )
        return [*checks, Check("features", False, f"{finding} {current.layout.width}")]
    checks.append(_no_stuck_feature(inputs, current))
    if current.reference:
        checks.append(_not_noise(current.reference, inputs.as_current(rows)))
    return [*checks, _alert_rate(inputs, current), _recall(inputs, current)]


def _enough_data(inputs: GateInputs, current: Model) -> Check:
    days = current.reference.by_day() if current.reference else []
    quietest_day = min((day.entity_count for day in days), default=current.calibration.size)
    entities = inputs.window.sample.entity_count
    # A thin window does less harm when the candidate also has earlier days to learn from.
    week = inputs.candidate.reference
    share = 0.1 if week and week.day_numbers().any() else 0.5
    needed = min(math.ceil(1 / inputs.candidate.alert_rate), int(share * quietest_day))
    return Check("enough data", entities >= needed, f"{entities:,} entities, of {needed:,} needed")


def _reads_traffic(window: Window, layout: Layout) -> Check:
    share = _shares_by_entity(window.newest, ~mostly_missing(window.newest.features, layout)).mean()
    finding = f"it reads {share:.0%} of the newest entities' records{window.stats.causes}"
    return Check("reads current traffic", bool(share >= 0.5), finding)


def _no_stuck_feature(inputs: GateInputs, current: Model) -> Check:
    newest = inputs.as_current(inputs.window.newest.features)
    window = inputs.as_current(inputs.window.sample.in_order_of_time().features)
    suspects, stuck = current.profile.stuck(newest), []
    if current.reference:
        # Someone has promoted a model over this check if the feature was stuck on its last day.
        last_day = current.reference.by_day()[-1].features
        suspects &= np.fmax.reduce(last_day) > np.fmin.reduce(last_day)
        suspects &= ~has_few_values(current.reference.features)
    for place in np.flatnonzero(suspects).tolist():
        value, column = np.nanmax(newest[:, place]), window[:, place]
        # A feature that follows the clock is not stuck. The window can show that it changes in
        # steps, even if the current model's profile does not.
        if not changes_in_steps(column[column != value, None]).item():
            shown = value + current.layout.offsets[place]
            stuck.append(f"{printable(current.layout.features[place])} at {shown:g}")
    return Check("no stuck feature", not stuck, f"stuck: {', '.join(stuck[:10]) or 'none'}")


def _not_noise(reference: Sample, rows: Matrix) -> Check:
    """A patch moves features but leaves them related. Garbage that happens to parse does not."""
    # Only the latest stored day is compared, because differences between days add correlations that
    # a single day lacks.
    earlier = reference.by_day()[-1].one_per_entity()
    earlier = earlier if len(earlier) >= 100 else reference.by_day()[-1]
    places = np.flatnonzero(np.fmax.reduce(rows) > np.fmin.reduce(rows))
    places = places[:: 1 + len(places) // MAX_COMPARED_FEATURES]
    before, now = (
        np.abs(rank_correlations(each[:2000, places])) for each in (earlier.features, rows)
    )
    related = np.triu(before > RELATED + 3 / math.sqrt(earlier.entity_count), k=1)
    if related.sum() < 2:
        return Check("not noise", True, "the features were never related, so it cannot be told")
    left = now[related].mean() / before[related].mean()
    return Check("not noise", bool(left > 0.2), f"{left:.0%} of the features' correlation is left")


def _alert_rate(inputs: GateInputs, current: Model) -> Check:
    """Fails if the rate is off by over a factor of two and the current model's is nearer."""
    rate, unseen = inputs.candidate.alert_rate, inputs.unseen

    def alerting_entities(model: Model, rows: Matrix) -> float:
        p_values = model.score(rows, segments=unseen.segments).p_value
        return float(_shares_by_entity(unseen, p_values < rate).sum())

    now = alerting_entities(inputs.candidate, unseen.features)
    before = alerting_entities(current, inputs.as_current(unseen.features))
    expected = rate * unseen.entity_count
    low, high = expected / 2, expected * 2
    within_chance = low - 3 * math.sqrt(low) <= now <= high + 3 * math.sqrt(high) + 2
    return Check(
        "alert rate",
        within_chance or abs(now - expected) <= abs(before - expected),
        f"{now:.1f} of {unseen.entity_count:,} held-out entities alert, for a budget of"
        f" {expected:.1f} (the current model: {before:.1f})",
    )


def _recall(inputs: GateInputs, current: Model) -> Check:
    """Recall is compared at equal false alerts, since an outdated model flags everything."""

    def caught(model: Model, known: Matrix, traffic: Matrix) -> int:
        limit = np.quantile(model.score(traffic).score, 1 - inputs.candidate.alert_rate)
        return int((model.score(known).score > limit).sum())

    known, traffic = inputs.known, inputs.window.sample.one_per_entity().features
    if not len(known):
        return Check("recall", True, "there are no known anomalies")
    now = caught(inputs.candidate, known, traffic)
    before = caught(current, inputs.as_current(known), inputs.as_current(traffic))
    finding = f"it catches {now} of {len(known)} known anomalies (the current model: {before})"
    return Check("recall", now >= before - max(RECALL_SLACK * len(known), 1), finding)


def _shares_by_entity(events: Sample, is_true: np.ndarray) -> np.ndarray:
    """For each entity, the share of its events for which `is_true` holds."""
    _, entities, counts = np.unique(events.entities, return_inverse=True, return_counts=True)
    return np.asarray(np.bincount(entities, is_true) / counts)
