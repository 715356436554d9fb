"""Decodes records, scores them, and builds results and alerts. Nothing here uses a broker."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from ringfence_core.detector.model import Model, Scores
from ringfence_core.population import FeatureOutages
from ringfence_core.sample import segment_hashes
from ringfence_schemas.batch import FLOAT32_MAX, Batch, Mask
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.messages import Alert, Feature, ResultBlock, Source
from ringfence_schemas.records import Records
from ringfence_schemas.rows import as_features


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

    def results(self, events: slice, *, codes: bool = False) -> ResultBlock:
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
            scores.score[events].tolist(),
            scores.p_value[events].tolist(),
            scores.anomaly[events].tolist(),
            None if scores.autoencoder is None else scores.autoencoder[events].tolist(),
            None if scores.svdd is None else scores.svdd[events].tolist(),
            self.model.version,
            self.replayed.item(events.start),
            None if embedded is None else embedded.tolist(),
            segments,
            {name: column[events] for name, column in batch.carried.items()} or None,
        )

    def alerts(self, *, drift: bool = False) -> list[Alert]:
        flagged = np.flatnonzero(self.scores.anomaly)
        if not len(flagged):
            return []
        batch, scores, layout = self.batch.take(flagged.tolist()), self.scores, self.model.layout
        rows = batch.features.clip(-FLOAT32_MAX, FLOAT32_MAX)
        missing: list[list[Feature]] = [[] for _ in rows]
        names = layout.fields or layout.features
        for row, place in np.argwhere(np.isnan(rows)[:, layout.field_columns]).tolist():
            missing[row].append(names[place])
        reasons = self.model.explain(
            rows, self.excused, segment_hashes(batch.segments), batch.texts
        )
        excused = set(layout.select(self.excused))
        alerts = []
        for n, i in enumerate(flagged.tolist()):
            source = self._source(i)
            alerts.append(
                Alert(
                    batch.ids[n],
                    batch.entities[n],
                    batch.ts[n],
                    scores.score.item(i),
                    scores.p_value.item(i),
                    True,
                    None if scores.autoencoder is None else scores.autoencoder.item(i),
                    None if scores.svdd is None else scores.svdd.item(i),
                    self.model.version,
                    self.replayed.item(i),
                    segment=batch.segment_of(n),
                    fields=batch.carried_by(n),
                    alert_id=_alert_id(source, batch.ids[n], batch.ts[n]),
                    source=source,
                    features=as_features(rows[n], layout, batch.texts_of(n)),
                    missing=missing[n],
                    alert_rate=self.model.alert_rate,
                    drift=drift,
                    reasons=reasons[n],
                    excused=[each for each in missing[n] if each in excused],
                )
            )
        return alerts

    def _source(self, event: int) -> Source:
        records, index = self.records, self.batch.records[event]
        row = self.batch.rows[event]
        return Source(records.topic, records.partitions[index], records.offsets[index], row)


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
