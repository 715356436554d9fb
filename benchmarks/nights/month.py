"""Trainers that are handed one day's traffic after another."""

from itertools import count

import numpy as np

import ringfence
from ringfence_core.scoring import score_records
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas import encode_block
from ringfence_schemas.messages import Verdict
from ringfence_schemas.records import Record, Records
from ringfence_schemas.sources import RecordSource
from ringfence_trainer.fitting import Options
from ringfence_trainer.refit import NotPromotedError, refit
from ringfence_worker.state.drift import DriftMonitor

BLOCK_ROWS = 5000

_entities = count()


def as_records(rows, names, entities=None):
    """A day as blocks on the wire. Each event has a new entity, unless they are given."""
    entities = entities or [next(_entities) for _ in rows]
    parts = [slice(start, start + BLOCK_ROWS) for start in range(0, len(rows), BLOCK_ROWS)]
    return records_of([encode_block(rows[p], entities=entities[p], names=names) for p in parts])


def records_of(values):
    return Records.of("inputs", (Record(0, n, n, None, v, None) for n, v in enumerate(values)))


class Nightly:
    """Ringfence's trainer at its default settings."""

    def __init__(self, folder, names):
        self.store, self.names = ModelStore(folder), names
        self.refusals, self.promoted = [], 0

    def night(self, rows, entities=None):
        self.read(as_records(rows, self.names, entities))

    def read(self, records):
        try:
            refit(RecordSource("inputs", lambda: iter([records])), self.store.name, Options())
            self.promoted += 1
        except NotPromotedError as refusal:
            self.refusals.append(str(refusal))

    def flagged(self, rows):
        """The share that alerts. They go by name, as they would through a worker."""
        return self._scored(rows).scores.anomaly.sum() / len(rows)

    def drifted(self, rows):
        return DriftMonitor().observe(self._scored(rows)) > 0

    def judge(self, rows):
        examples = (dict(zip(self.names, row.tolist(), strict=True)) for row in rows)
        VerdictStore(self.store.name).add(
            [Verdict("anomalous", entity=next(_entities), ts=1, examples=[e]) for e in examples]
        )

    def _scored(self, rows):
        return score_records(self.store.load(), as_records(rows, self.names))


class Obvious:
    """The same recipe and no gate, on all rows or on those that its last model passed."""

    def __init__(self, only_passed):
        self._only_passed, self._detector = only_passed, None

    def night(self, rows, entities=None):
        if self._only_passed and self._detector:
            rows = rows[~self._detector.score(rows).anomaly]
        self._detector = ringfence.fit(rows)

    def flagged(self, rows):
        return np.mean(self._detector.score(rows).anomaly)
