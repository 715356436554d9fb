"""Trainers that are handed one day's traffic after another."""

import shutil
import tempfile
import time
from contextlib import contextmanager

import numpy as np

import ringfence
from ringfence_core.scoring import StreamScorer
from ringfence_core.sources import RecordSource
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas import encode_block
from ringfence_schemas.messages import Verdict
from ringfence_schemas.records import Record, Records
from ringfence_trainer.fitting import Options
from ringfence_trainer.refit import NotPromotedError, refit
from ringfence_worker.state.drift import DriftMonitor

BLOCK_ROWS = 100


def as_records(visits, names):
    """Encode the events as blocks, each stamped with the time of its last event."""
    parts = (visits[start : start + BLOCK_ROWS] for start in range(0, len(visits), BLOCK_ROWS))
    blocks = (
        (part.ts[-1], encode_block(part.features, entities=part.ids, ts=part.ts, names=names))
        for part in parts
    )
    records = (Record(0, n, int(ts), None, value, None) for n, (ts, value) in enumerate(blocks))
    return Records.of("inputs", records)


class Nightly:
    """Ringfence's trainer at its default settings. Its topic holds one day."""

    def __init__(self, folder, names):
        self.store, self.names = ModelStore(folder), names
        self.refusals, self.promoted = [], 0

    @contextmanager
    def copy(self):
        """A trainer on a temporary copy of the store."""
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(self.store.name, folder, dirs_exist_ok=True)
            yield Nightly(folder, self.names)

    def night(self, visits):
        self.read(as_records(visits, self.names))

    def read(self, records):
        try:
            refit(RecordSource("inputs", lambda: iter([records])), self.store.name, Options())
            self.promoted += 1
        except NotPromotedError as refusal:
            self.refusals.append(str(refusal))

    def scores(self, visits):
        """Features are matched by name, as in a worker."""
        return StreamScorer(self.store.load()).score(as_records(visits, self.names)).scores

    def flagged(self, visits):
        """The share of events that alert."""
        return self.scores(visits).anomaly.mean()

    def serve(self, visits):
        """For each event, whether a worker flags it, and whether the drift mark is on."""
        model = self.store.load()
        scorer, drift, flagged, marked = StreamScorer(model), DriftMonitor(model), [], []
        for block in as_records(visits, self.names).parts(1):
            drift.observe(scored := scorer.score(block))
            flagged += scored.scores.anomaly.tolist()
            marked += [drift.drifting] * len(scored.batch)
        return np.array(flagged), np.array(marked)

    def decide(self, labels, farm=None):
        """Give a verdict on each of these accounts. The next refit finds their examples."""
        now = time.time_ns() // 10**6
        verdicts = [Verdict(label, entity=n, ts=now, farm=farm) for n, label in labels.items()]
        VerdictStore(self.store.name).add(verdicts)

    def ban(self, visits):
        """Give a verdict on each of these events' accounts, with that event as its example."""
        examples = (dict(zip(self.names, row, strict=True)) for row in visits.features.tolist())
        pairs = zip(visits.ids.tolist(), examples, strict=True)
        verdicts = [Verdict("anomalous", entity=n, ts=1, examples=[row]) for n, row in pairs]
        VerdictStore(self.store.name).add(verdicts)


class Naive:
    """The same networks, fitted to the last day's rows, with no entities, cleaning or gate."""

    def night(self, visits):
        self._detector = ringfence.fit(visits.features)

    def flagged(self, visits):
        return np.mean(self._detector.score(visits.features).anomaly)
