"""The verdicts that are in force, each with examples of the events that it is about."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from ringfence_core.clock import now_ms
from ringfence_core.sample import Integers, Sample, entity_hashes, segment_hashes
from ringfence_core.verdicts.erasures import Erased, Erasure
from ringfence_schemas.batch import Batch, Mask, Matrix
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import (
    Alert,
    FeatureArray,
    FeatureMap,
    Label,
    Verdict,
    alert_subject,
    entity_subject,
)
from ringfence_schemas.records import Record, Records
from ringfence_schemas.rows import as_features

# More examples describe an entity better, and make each stored verdict larger.
EXAMPLES_PER_VERDICT = 5
# A refit uses only the newest examples. More reach further back, and take more memory.
MAX_EXAMPLE_ROWS = 20_000


class VerdictLedger:
    """Holds the latest verdict on each subject. A subject is an entity, an alert or a period."""

    def __init__(self, stored: Iterable[Verdict] = ()) -> None:
        self._verdicts: dict[str, Verdict] = {}
        self.add(stored)
        self._stored = dict(self._verdicts)

    def __iter__(self) -> Iterator[Verdict]:
        return iter(self._verdicts.values())

    def add(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            earlier = self._verdicts.get(verdict.subject)
            if not earlier or _precedence(verdict) > _precedence(earlier):
                shown = earlier if earlier and _inherits_examples(earlier, verdict) else verdict
                self._verdicts[verdict.subject] = msgspec.structs.replace(
                    verdict, examples=shown.examples, segment=shown.segment
                )

    def drop(self, erased: Erased) -> None:
        self._verdicts = {verdict.subject: verdict for verdict in erased.spared(self)}

    def changes(self) -> list[Verdict]:
        """The verdicts that are new or have changed since they were read from the store."""
        return [v for subject, v in self._verdicts.items() if v != self._stored.get(subject)]

    def lacking_examples(self) -> list[Verdict]:
        return [v for v in self if not v.period and not v.examples]

    def attach_examples_from_alerts(self, alerts: Iterable[Alert]) -> None:
        """Take examples from alerts, which best show what an entity was judged for."""
        found: dict[str, list[Alert]] = {v.subject: [] for v in self.lacking_examples()}
        for alert in alerts if found else ():
            subjects = [alert_subject(alert.alert_id)]
            if not alert.replay:
                subjects.append(entity_subject(alert.entity))
            for subject in found.keys() & subjects:
                if _is_about(self._verdicts[subject], alert.ts):
                    found[subject] = [*found[subject], alert][-EXAMPLES_PER_VERDICT:]
        for subject, matches in found.items():
            if matches:
                examples = list({alert.alert_id: alert.features for alert in matches}.values())
                self._amend(subject, entity=matches[0].entity, replay=matches[0].replay)
                self._amend(subject, examples=examples, segment=matches[-1].segment)

    def attach_examples_from_events(
        self, batches: Iterable[Batch], layout: Layout
    ) -> Iterator[Batch]:
        """Yield the batches, and take an entity's last events as examples if it has none."""
        wanted = {str(v.entity) for v in self.lacking_examples() if not v.alert_id}
        for batch in batches:
            for index, entity in enumerate(map(str, batch.entities) if wanted else ()):
                subject = entity_subject(entity)
                if entity in wanted and _is_about(self._verdicts[subject], batch.ts[index]):
                    example = as_features(batch.features[index], layout, batch.texts_of(index))
                    examples = [*self._verdicts[subject].examples, example][-EXAMPLES_PER_VERDICT:]
                    self._amend(subject, examples=examples, segment=batch.segment_of(index))
            yield batch

    def examples(self, label: Label, layout: Layout) -> Matrix:
        """The newest examples of a label, as rows in this layout."""
        return self.sample(label, layout).features

    def sample(self, label: Label, layout: Layout) -> Sample:
        """Like `examples`, with each one's segment."""
        verdicts = sorted(self._standing(label), key=lambda verdict: verdict.time)
        pairs = [(each, v.segment) for v in verdicts for each in v.examples][-MAX_EXAMPLE_ROWS:]
        batch = _decoded((example for example, _ in pairs), layout)
        segments = segment_hashes([pairs[record][1] for record in batch.records])
        return Sample.of_rows(batch.features, segments=segments)

    def on_entities(self) -> dict[str, Verdict]:
        """The verdict in force on each decided entity. A ban outweighs a cleared alert."""
        oldest_first = sorted(self._standing("normal"), key=_precedence)
        oldest_first += sorted(self._standing("anomalous"), key=_precedence)
        live = (v for v in oldest_first if v.entity is not None and not (v.period or v.replay))
        return {str(verdict.entity): verdict for verdict in live}

    def on_periods(self) -> list[Verdict]:
        """The verdicts in force on periods, oldest first."""
        return sorted((v for v in self if v.period and v.label != "undecided"), key=_precedence)

    def exclusions(self, erasures: Sequence[Erasure] = ()) -> "Exclusions":
        entities = {str(v.entity) for v in self._standing("anomalous") if v.entity is not None}
        return Exclusions(entity_hashes([*entities]), self.on_periods(), erasures)

    def _standing(self, label: Label) -> Iterator[Verdict]:
        """A later verdict on an entity, as after an appeal, overrules those on its alerts."""
        for verdict in self:
            on_entity = self._verdicts.get(entity_subject(verdict.entity), verdict)
            overruled = on_entity.label != label and on_entity.time > verdict.time
            if verdict.label == label and not overruled:
                yield verdict

    def _amend(self, subject: str, **changes: object) -> None:
        self._verdicts[subject] = msgspec.structs.replace(self._verdicts[subject], **changes)


@dataclass(frozen=True)
class Exclusions:
    """The entities and periods that a refit must not learn as normal."""

    entities: Integers
    periods: list[Verdict]
    """Oldest first. Where two overlap, the later verdict counts."""
    erasures: Sequence[Erasure] = ()

    def filter(self, events: Sample) -> Sample:
        # A sender chooses its `ts`, so an event that arrived during an incident is left out too.
        in_incident = self._in_incident(events.ts) | self._in_incident(events.arrived)
        return events[
            ~(in_incident | np.isin(events.entities, self.entities) | self._erased(events))
        ]

    def _erased(self, events: Sample) -> Mask:
        times = dict(sorted((each.crc, each.ts) for each in self.erasures))
        is_erased = np.isin(events.entities, list(times))
        until = [times[entity] for entity in events.entities[is_erased].tolist()]
        is_erased[is_erased] = events.arrived[is_erased] <= until
        return is_erased

    def _in_incident(self, times: Integers) -> Mask:
        inside = np.zeros(len(times), bool)
        for verdict in self.periods:
            since, until = verdict.period or (0, 0)
            inside[(since <= times) & (times < until)] = verdict.label == "incident"
        return inside


def example_rows(examples: Iterable[FeatureArray | FeatureMap], layout: Layout) -> Matrix:
    """The examples that a layout can read, as its rows."""
    return _decoded(examples, layout).features


def _decoded(examples: Iterable[FeatureArray | FeatureMap], layout: Layout) -> Batch:
    values = (msgspec.msgpack.encode({"features": each}) for each in examples)
    records = Records.of("verdicts", (Record(0, 0, 0, None, value, None) for value in values))
    return Decoder().decode(records, layout)


def _is_about(verdict: Verdict, event_time: int) -> bool:
    """An entity is cleared for what it had done by then, not for what it has done since."""
    clears_entity = verdict.label == "normal" and not verdict.alert_id
    return not (clears_entity and verdict.time < event_time <= now_ms())


def _inherits_examples(earlier: Verdict, later: Verdict) -> bool:
    """Reuse the earlier examples, unless an entity's label changed: its behaviour may have too."""
    return not later.examples and bool(later.alert_id or earlier.label == later.label)


def _precedence(verdict: Verdict) -> tuple[int, int]:
    """A verdict is stored again once its examples are found, and that copy wins."""
    return verdict.time, len(verdict.examples)
