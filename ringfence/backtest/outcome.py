"""One model's pass over a file."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ringfence.alert_groups import Case, Cases
from ringfence.evaluation import Numbers
from ringfence.files import EventFile, as_records
from ringfence_core.detector.model import Model
from ringfence_core.reservoir import Reservoir
from ringfence_core.scoring import StreamScorer
from ringfence_schemas.batch import Mask, Matrix
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Alert

# The points on the report's map of codes. More show more detail, but crowd the chart.
MAPPED_EVENTS = 4000
MAPPED_ALERTS = 600


@dataclass(frozen=True)
class Outcome:
    """A few numbers for each event, and the worst alert of each entity."""

    model: Model
    entities: list[str]
    ts: Numbers
    score: Numbers
    flagged: Mask
    labels: Mask | None
    learned: set[str]
    """The entities that the model was trained with as anomalous."""
    cases: list[Case]
    refused: Counter[str]
    codes: dict[bool, Matrix]
    """Samples of the codes: flagged events under True, and the other events under False."""

    def only_here(self, other: "Outcome") -> list[Case]:
        """The cases whose entities the other model does not flag."""
        theirs = {str(case.worst.entity) for case in other.cases}
        return [case for case in self.cases if str(case.worst.entity) not in theirs]


Outcomes = Mapping[str, Outcome]
"""Each model's outcome, keyed by its role. The model under test comes first."""


def run_model(
    events: EventFile,
    model: Model,
    read_labels: bool,
    on_alerts: Callable[[Sequence[Alert]], object] = len,
) -> Outcome:
    entities, learned = list[str](), set[str]()
    columns, cases, refused = [], Cases(keeps_features=bool(model.blueprint.shape)), Counter[str]()
    scorer = StreamScorer(model, Decoder(events.columns.roles, events.columns.registry))
    samples = {False: Reservoir(MAPPED_EVENTS, seed=0), True: Reservoir(MAPPED_ALERTS, seed=0)}
    for records in as_records(events, model.layout):
        scored = scorer.score(records)
        batch, scores, alerts = scored.batch, scored.scores, scored.alerts()
        on_alerts(alerts)
        cases.add(alerts)
        refused.update(str(rejection.cause) for rejection in batch.rejections)
        for kind, sample in samples.items():
            sample.add(batch.features[scores.anomaly == kind])
        # With interning, an entity's events share one string.
        names = [sys.intern(str(entity)) for entity in batch.entities]
        entities += names
        learned.update(compress(names, model.seen.as_anomalies(batch)))
        columns.append((np.array(batch.ts, np.int64), scores.score, scores.anomaly))
    if not entities:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in refused.most_common())
        raise RingfenceError(
            f"no event of {events.name} could be scored by {model.version}: {causes}"
        )
    ts, score, flagged = map(np.concatenate, zip(*columns, strict=True))
    labels = _file_labels(events, model, len(ts)) if read_labels else None
    codes = {kind: model.embed(*sample.columns()) for kind, sample in samples.items()}
    return Outcome(
        model, entities, ts, score, flagged, labels, learned, cases.ranked(), refused, codes
    )


def _file_labels(events: EventFile, model: Model, count: int) -> Mask | None:
    if not events.has_labels(model.layout):
        return None
    labels = np.concatenate([labels for _, labels in events.labelled(model.layout)])
    if len(labels) != count:
        raise RingfenceError("some labelled rows are no valid events: look for overlong ids")
    return labels
