"""Decodes records, scores them, and builds results and alerts. Nothing here uses a broker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from itertools import repeat
from typing import Any

import numpy as np

from ringfence_core.detector.model import Model, Scores
from ringfence_core.population import FeatureOutages
from ringfence_core.sample import Vector, segment_hashes
from ringfence_schemas.batch import FLOAT32_MAX, Batch, Mask, has_missing
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.layout import Layout
from ringfence_schemas.messages import Alert, ResultBlock, Source
from ringfence_schemas.records import Records
from ringfence_schemas.rows import features_of

NumberWriter = Callable[[Vector], Any]
FeatureWriter = Callable[[Batch, Layout], list[Any]]


@dataclass(frozen=True)
class Scored:
    """Records, their events, and one model's scores."""

    records: Records
    batch: Batch
    replayed: Mask
    """For each event, whether `ringfence replay` sent it."""
    model: Model
    scores: Scores
    excused: Mask
    """The model's features that an event may lack without being unusual."""

    def results(self, events: slice, numbers: NumberWriter, *, codes: bool = False) -> ResultBlock:
        """The results of a run of events that are all live or all replayed."""
        batch, scores = self.batch, self.scores
        segments = batch.segments and batch.segments[events]
        embedded = (
            self.model.embed(batch.features[events], segment_hashes(segments)) if codes else None
        )
        return ResultBlock(
            batch.ids[events],
            batch.entities[events],
            batch.ts[events],
            numbers(scores.score[events]),
            numbers(scores.p_value[events]),
            scores.anomaly[events].tolist(),
            None if scores.autoencoder is None else numbers(scores.autoencoder[events]),
            None if scores.svdd is None else numbers(scores.svdd[events]),
            self.model.version,
            self.replayed.item(events.start),
            None if embedded is None else embedded.tolist(),
            segments,
            {name: column[events] for name, column in batch.carried.items()} or None,
        )

    @property
    def flagged(self) -> list[int]:
        events: list[int] = np.flatnonzero(self.scores.anomaly).tolist()
        return events

    def alerts(
        self,
        events: list[int] | None = None,
        drift: bool = False,
        features: FeatureWriter = features_of,
    ) -> list[Alert]:
        """The alerts of some flagged events, or of all."""
        events = self.flagged if events is None else events
        if not events:
            return []
        model, scores, chosen = self.model, self.scores, np.array(events)
        batch = self.batch if len(events) == len(self.batch) else self.batch.take(events)
        rows = batch.features.clip(-FLOAT32_MAX, FLOAT32_MAX)
        layout, segments = model.layout, segment_hashes(batch.segments)
        errors, distances = (
            [None] * len(events) if each is None else each[chosen].tolist()
            for each in (scores.autoencoder, scores.svdd)
        )
        score, p_value = scores.score[chosen].tolist(), scores.p_value[chosen].tolist()
        replayed, values = self.replayed[chosen].tolist(), features(batch, layout)
        reasons = model.explain(rows, self.excused, segments, batch.texts)
        # The result's fields go by position, which is much quicker than by name.
        alerts = [
            Alert(
                batch.ids[n],
                batch.entities[n],
                batch.ts[n],
                score[n],
                p_value[n],
                True,
                errors[n],
                distances[n],
                model.version,
                replayed[n],
                alert_id=_alert_id(source, batch.ids[n], batch.ts[n]),
                source=source,
                features=values[n],
                missing=[],
                alert_rate=model.alert_rate,
                drift=drift,
                reasons=reasons[n],
            )
            for n, source in enumerate(self._sources(batch))
        ]
        self._add_details(alerts, batch)
        return alerts

    def _add_details(self, alerts: list[Alert], batch: Batch) -> None:
        """Fill in the fields that most alerts leave empty."""
        layout = self.model.layout
        if batch.segments or batch.carried:
            for n, alert in enumerate(alerts):
                alert.segment, alert.fields = batch.segment_of(n), batch.carried_by(n)
        if has_missing(batch.features):
            names, excused = layout.reported, set(layout.select(self.excused))
            for n, place in np.argwhere(np.isnan(batch.features)[:, layout.field_columns]).tolist():
                alerts[n].missing.append(names[place])
                if names[place] in excused:
                    alerts[n].excused.append(names[place])

    def _sources(self, batch: Batch) -> Iterator[Source]:
        records = self.records
        places = (
            map(column.__getitem__, batch.records)
            for column in (records.partitions, records.offsets)
        )
        return map(Source, repeat(records.topic), *places, batch.rows)


class StreamScorer:
    """Scores one batch after another with one model, as a worker does."""

    def __init__(self, model: Model, decoder: Decoder | None = None) -> None:
        self.model = model
        self._decoder = decoder or Decoder()
        self._outages = FeatureOutages(model)

    def score(self, records: Records) -> Scored:
        batch, marks = self._decoder.decode(records, self.model.layout), records.replayed()
        replayed = np.array(marks)[batch.records] if any(marks) else np.zeros(len(batch), bool)
        return self._score(records, batch, replayed)

    def score_again(self, other: Scored) -> Scored:
        """Score what another model has scored. It is decoded again only if it has to be."""
        if other.model.layout != self.model.layout:
            return self.score(other.records)
        return self._score(other.records, other.batch, other.replayed)

    def _score(self, records: Records, batch: Batch, replayed: Mask) -> Scored:
        excused = self._outages.observe(batch, replayed)
        scores = self.model.score(batch.features, excused, segment_hashes(batch.segments))
        return Scored(records, batch, replayed, self.model, scores, excused)


def _alert_id(source: Source, event_id: object, ts: int) -> str:
    """The id depends only on the event, so a redelivery gets the same one under any model."""
    identity = f"{source.topic}:{source.partition}:{source.offset}:{source.row}:{ts}:{event_id}"
    return blake2b(identity.encode(), digest_size=12).hexdigest()
