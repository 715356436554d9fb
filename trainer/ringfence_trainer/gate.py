"""Is a candidate fit to replace the current model?"""

import math
from dataclasses import dataclass

import numpy as np

from ringfence_core.detector.model import Model
from ringfence_core.detector.profile import STUCK_BELOW
from ringfence_core.store.documents import SOUNDNESS, Check
from ringfence_schemas.batch import Matrix, rearranged
from ringfence_trainer.sampling import ReadStats, Sample
from ringfence_trainer.soundness import find_defect

NEWEST_ROWS = 1000
RECALL_SLACK = 0.1
# Two features count as related from this rank correlation on.
RELATED = 0.3
MOST_COMPARED_FEATURES = 512


@dataclass(frozen=True)
class GateInputs:
    """What the gate judges by. Rows are in the candidate's layout."""

    candidate: Model
    current: Model | None
    sample: Sample
    unseen: Matrix
    """Rows that the candidate was neither trained nor calibrated on."""
    known: Matrix
    stats: ReadStats

    def as_current(self, rows: Matrix) -> Matrix | None:
        """The rows in the current model's layout, if it can read them."""
        return (
            rearranged(rows, self.candidate.layout, self.current.layout) if self.current else None
        )


def run_checks(inputs: GateInputs) -> list[Check]:
    """A store's first model only has to be sound."""
    fault = find_defect(inputs.candidate.networks, inputs.sample.features)
    checks = [Check(SOUNDNESS, not fault, fault or "finite, and not collapsed")]
    if not inputs.current:
        return checks
    checks += [_enough_data(inputs.candidate, inputs.current), _reads_traffic(inputs.stats)]
    if (rows := inputs.as_current(inputs.sample.features)) is None:
        widths = (
            f"{inputs.candidate.layout.width} features are not the {inputs.current.layout.width}"
        )
        return [*checks, Check("features", False, f"its {widths} of the current model")]
    newest = rows[np.argsort(inputs.sample.ts, kind="stable")[-NEWEST_ROWS:]]
    checks.append(_no_stuck_feature(inputs, inputs.current, newest))
    if inputs.current.reference is not None:
        checks.append(_not_noise(inputs.current.reference, rows))
    return [*checks, _alert_rate(inputs, inputs.current), _recall(inputs, inputs.current)]


def _enough_data(candidate: Model, current: Model) -> Check:
    rows = candidate.calibration.size
    needed = min(math.ceil(1 / candidate.alert_rate), current.calibration.size // 2)
    return Check("enough data", rows >= needed, f"{rows:,} calibration rows, of {needed:,} needed")


def _reads_traffic(stats: ReadStats) -> Check:
    share = np.mean(stats.newest_readable)
    finding = f"it reads {share:.0%} of the newest records{stats.causes}"
    return Check("reads current traffic", bool(share >= 0.5), finding)


def _no_stuck_feature(inputs: GateInputs, current: Model, newest: Matrix) -> Check:
    features = current.layout.features
    stuck = [
        f"{features[i]} at {np.nanmax(newest[:, i]):g}"
        for i in np.flatnonzero(current.profile.stuck(newest)).tolist()
    ]
    # A feature that is no longer sent is dropped. One that is still sent, and empty, is broken.
    kept_empty = inputs.as_current(inputs.candidate.profile.missing[None])
    assert kept_empty is not None
    emptied = (kept_empty[0] > 0.999) & (current.profile.missing < STUCK_BELOW)
    stuck += [f"{features[i]} at null" for i in np.flatnonzero(emptied).tolist()]
    return Check("no stuck feature", not stuck, f"stuck: {', '.join(stuck[:10]) or 'none'}")


def _not_noise(reference: Matrix, rows: Matrix) -> Check:
    """A patch moves features but leaves them related. Garbage that happens to parse does not."""
    places = np.flatnonzero(~np.isnan(rows).all(axis=0))
    places = places[:: 1 + len(places) // MOST_COMPARED_FEATURES]
    before, now = (_correlations(each[:2000, places]) for each in (reference, rows))
    related = np.triu(before > RELATED + 3 / math.sqrt(len(reference)), k=1)
    if related.sum() < 2:
        return Check("not noise", True, "the features were never related, so it cannot be told")
    left = now[related].mean() / before[related].mean()
    return Check("not noise", bool(left > 0.2), f"{left:.0%} of the features' correlation is left")


def _correlations(rows: Matrix) -> Matrix:
    ordered = np.sort(rows, axis=0)
    ranks = [np.searchsorted(ordered[:, i], column) for i, column in enumerate(rows.T)]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.atleast_2d(np.nan_to_num(np.abs(np.corrcoef(ranks, dtype=np.float32))))


def _alert_rate(inputs: GateInputs, current: Model) -> Check:
    """Wrong is: off by over a factor of two, beyond chance, and no nearer than the current one."""
    rate = inputs.candidate.alert_rate
    expected = rate * len(inputs.unseen)
    alerts = int(inputs.candidate.score(inputs.unseen).anomaly.sum())
    old_rows = inputs.as_current(inputs.unseen)
    assert old_rows is not None
    before = int((current.score(old_rows).p_value < rate).sum())
    low, high = expected / 2, expected * 2
    in_range = low - 3 * math.sqrt(low) <= alerts <= high + 3 * math.sqrt(high) + 2
    nearer = abs(alerts - expected) <= abs(before - expected)
    return Check(
        "alert rate",
        in_range or nearer,
        f"{alerts} of {len(inputs.unseen):,} held-out rows alert, for a budget of {expected:.1f}"
        f" (the current model: {before})",
    )


def _recall(inputs: GateInputs, current: Model) -> Check:
    """At equal false alerts, since a model that the traffic has left behind flags everything."""

    def caught(model: Model, known: Matrix | None, traffic: Matrix | None) -> int:
        assert known is not None and traffic is not None
        limit = np.quantile(model.score(traffic).score, 1 - inputs.candidate.alert_rate)
        return int((model.score(known).score > limit).sum())

    known, traffic = inputs.known, inputs.sample.features
    if not len(known):
        return Check("recall", True, "there are no known anomalies")
    now = caught(inputs.candidate, known, traffic)
    before = caught(current, inputs.as_current(known), inputs.as_current(traffic))
    finding = f"it catches {now} of {len(known)} known anomalies (the current model: {before})"
    return Check("recall", now >= before - max(RECALL_SLACK * len(known), 1), finding)
