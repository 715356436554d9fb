"""Samples live traffic by entity, so that one busy account cannot pass for the population."""

import numpy as np
import structlog

from ringfence_core.detector.model import Model
from ringfence_core.reservoir import Column
from ringfence_schemas.batch import Batch, Mask, has_missing
from ringfence_schemas.messages import Identifier

log = structlog.get_logger()

# A round holds one event from each of many entities. Its size is a quarter of the model's
# calibration entities, within these bounds. A farm is less able to dominate a larger round, but a
# larger round notices a change later.
MIN_ROUND, MAX_ROUND = 300, 1000
# After `ROUND_EVENTS` events, a round needs at most `SMALL_ROUND` entities. Lower values check a
# small stream sooner, on less evidence.
ROUND_EVENTS, SMALL_ROUND = 4000, 50
# A round costs more on wide rows, so the pause after it is at least this many events a feature. A
# shorter pause notices a change sooner, and costs throughput.
PAUSE_PER_FEATURE = 32
# A feature is out if this share of a round lacks it. A lower share ends the alerts of a partial
# outage sooner, and lets a smaller burst of bots hide.
OUTAGE_SHARE = 0.8
# A log entry names at most this many features. More say more, but make long lines.
MAX_LOGGED_FEATURES = 50


class EntityRounds:
    """Collects one live event from each of many entities, round after round."""

    def __init__(self, model: Model) -> None:
        known = model.calibration.size
        self._size = min(max(known // 4, MIN_ROUND), MAX_ROUND)
        self._small_size = min(SMALL_ROUND, max(known // 2, 1))
        self._entities: set[Identifier] = set()
        self._parts: list[list[Column]] = []
        self._events = 0
        self.last_round_events = 0
        """How many events passed while the last finished round was collected."""

    def add(self, batch: Batch, replayed: Mask, *columns: Column) -> list[Column] | None:
        """`columns` have a row for each event. Returns their rows of a round, once it is full."""
        live = np.flatnonzero(~replayed)
        self._events += len(live)
        if self._events <= 0:
            return None
        chosen = []
        for index in live[:: max(len(live) // self._size, 1)].tolist():
            if (entity := batch.entities[index]) not in self._entities:
                self._entities.add(entity)
                chosen.append(index)
        if chosen:
            self._parts.append([column[chosen] for column in columns])
        needed = self._small_size if self._events >= ROUND_EVENTS else self._size
        if len(self._entities) < needed:
            return None
        rows = [np.concatenate(p) if len(p) > 1 else p[0] for p in zip(*self._parts, strict=True)]
        self._entities, self._parts = set(), []
        self.last_round_events = self._events
        # A pause between rounds keeps their cost small.
        self._events = -max(2 * len(rows[0]), PAUSE_PER_FEATURE * batch.features.shape[1])
        return rows

    def skip_pause(self) -> None:
        self._events = max(self._events, 0)


class FeatureOutages:
    """Finds the features that most entities have stopped sending, so that they raise no alerts."""

    def __init__(self, model: Model) -> None:
        self.excused: Mask = np.zeros(model.layout.width, bool)
        self._model = model
        self._rounds = EntityRounds(model)

    def observe(self, batch: Batch, replayed: Mask | None = None) -> Mask:
        """Return the features that this batch's events may lack without being unusual."""
        replayed = np.zeros(len(batch), bool) if replayed is None else replayed
        if finished := self._rounds.add(batch, replayed, batch.features):
            (rows,) = finished
            usually_sent = self._model.profile.missing < 0.1
            lacking = np.isnan(rows).mean(axis=0) if has_missing(rows) else 0
            excused = usually_sent & (lacking > OUTAGE_SHARE)
            if (excused & ~self.excused).any():
                features = self._model.layout.select(excused)[:MAX_LOGGED_FEATURES]
                log.warning("most entities have stopped sending", features=features)
            self.excused = excused
            if excused.any():
                # A burst of bots can fill a round, so the next one should correct it soon.
                self._rounds.skip_pause()
        return self.excused
