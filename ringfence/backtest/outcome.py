"""One model's pass over a file."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ringfence.alert_groups import Case, Cases
from ringfence.evaluation import Numbers
from ringfence.files import EventFile
from ringfence_core.detector.model import Model
from ringfence_core.reservoir import Reservoir
from ringfence_core.scoring import Scored, StreamScorer
from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Alert

# The points on the report's map of codes. More show more detail, but crowd the chart.
MAPPED_EVENTS = 4000
MAPPED_ALERTS = 600


@dataclass(frozen=True)
class Outcome:
    """A few numbers for each event, and the worst alert of each entity."""

    model: Model
    ts: Numbers
    score: Numbers
    flagged: Mask
    labels: Mask | None
    cases: list[Case]
    refused: Counter[str]
    codes: dict[bool, Matrix]
    """Samples of the codes: flagged events under True, and the other events under False."""

    @property
    def recall(self) -> float | None:
        if self.labels is None or not self.labels.any():
            return None
        return float(self.flagged[self.labels].mean())

    def only_here(self, other: "Outcome") -> list[Case]:
        """The cases whose entities the other model does not flag."""
        theirs = {str(case.worst.entity) for case in other.cases}
        return [case for case in self.cases if str(case.worst.entity) not in theirs]


def run_model(
    events: EventFile,
    model: Model,
    banned: Collection[str] | None = None,
    on_alerts: Callable[[Sequence[Alert]], object] = len,
) -> Outcome:
    """Score a file. Labels come from `banned`, a set of entities, or else from the file."""
    columns, cases, refused, scorer = [], Cases(), Counter[str](), StreamScorer(model)
    samples = {False: Reservoir(MAPPED_EVENTS, seed=0), True: Reservoir(MAPPED_ALERTS, seed=0)}
    for records in events.records(model.layout):
        scored = scorer.score(records)
        batch, scores, alerts = scored.batch, scored.scores, scored.alerts()
        on_alerts(alerts)
        cases.add(alerts)
        refused.update(str(rejection.cause) for rejection in batch.rejections)
        for kind, sample in samples.items():
            sample.add(batch.features[scores.anomaly == kind])
        columns.append(
            (np.array(batch.ts, np.int64), scores.score, scores.anomaly, _among(scored, banned))
        )
    if not sum(len(ts) for ts, *_ in columns):
        raise RingfenceError(f"no event of {events.name} could be scored: {dict(refused)}")
    ts, score, flagged, listed = map(np.concatenate, zip(*columns, strict=True))
    labels = _file_labels(events, model, len(ts)) if banned is None else listed
    codes = {kind: model.embed(*sample.columns()) for kind, sample in samples.items()}
    return Outcome(model, ts, score, flagged, labels, cases.ranked(), refused, codes)


def _among(scored: Scored, banned: Collection[str] | None) -> Mask:
    return np.array(
        [str(e) in banned for e in scored.batch.entities] if banned is not None else [], bool
    )


def _file_labels(events: EventFile, model: Model, count: int) -> Mask | None:
    if not events.has_labels(model.layout):
        return None
    labels = np.concatenate([labels for _, labels in events.labelled(model.layout)])
    if len(labels) != count:
        raise RingfenceError("some labelled rows are no valid events: look for overlong ids")
    return labels
