"""Records -> results and alerts. Nothing here touches a broker."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from ringfence_core.detector.model import Model, Scores
from ringfence_schemas.batch import FLOAT32_MAX, Batch, Mask, as_features
from ringfence_schemas.decoding.decoder import Decoder
from ringfence_schemas.messages import Alert, Feature, ResultBlock, Source
from ringfence_schemas.records import Records


@dataclass(frozen=True)
class Scored:
    """A micro-batch, decoded and scored by one model."""

    model: Model
    records: Records
    batch: Batch
    scores: Scores
    replayed: Mask
    """For each event, whether it was replayed."""

    def results(self, events: slice, *, codes: bool = False) -> ResultBlock:
        """The results of a run of events that are all live or all replayed."""
        batch, scores = self.batch, self.scores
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
            self.model.embed(batch.features[events]).tolist() if codes else None,
        )

    def alerts(self, *, drift: bool = False) -> list[Alert]:
        flagged = np.flatnonzero(self.scores.anomaly)
        if not len(flagged):
            return []
        batch, scores, layout = self.batch, self.scores, self.model.layout
        rows = batch.features[flagged].clip(-FLOAT32_MAX, FLOAT32_MAX)
        missing: list[list[Feature]] = [[] for _ in rows]
        for row, place in np.argwhere(np.isnan(rows)).tolist():
            missing[row].append(layout.features[place])
        reasons = self.model.explain(rows)
        alerts = []
        for n, i in enumerate(flagged.tolist()):
            source = self._source(i)
            alerts.append(
                Alert(
                    batch.ids[i],
                    batch.entities[i],
                    batch.ts[i],
                    scores.score.item(i),
                    scores.p_value.item(i),
                    True,
                    None if scores.autoencoder is None else scores.autoencoder.item(i),
                    None if scores.svdd is None else scores.svdd.item(i),
                    self.model.version,
                    self.replayed.item(i),
                    alert_id=_alert_id(source, batch.ids[i], batch.ts[i]),
                    source=source,
                    features=as_features(rows[n], layout),
                    missing=missing[n],
                    alert_rate=self.model.alert_rate,
                    drift=drift,
                    reasons=reasons[n],
                )
            )
        return alerts

    def _source(self, event: int) -> Source:
        records, index = self.records, self.batch.records[event]
        row = self.batch.rows[event]
        return Source(records.topic, records.partitions[index], records.offsets[index], row)


def score_records(model: Model, records: Records) -> Scored:
    batch = Decoder(model.layout).decode(records)
    marks = records.replayed()
    replayed = np.array(marks)[batch.records] if any(marks) else np.zeros(len(batch), bool)
    return Scored(model, records, batch, model.score(batch.features), replayed)


def _alert_id(source: Source, event_id: object, ts: int) -> str:
    """From the event alone, so that it holds on redelivery, whatever the model."""
    identity = f"{source.topic}:{source.partition}:{source.offset}:{source.row}:{ts}:{event_id}"
    return blake2b(identity.encode(), digest_size=12).hexdigest()
