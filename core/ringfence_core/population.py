"""Follows what most live entities send, so that one busy account is never taken for everybody."""

import numpy as np
import structlog

from ringfence_core.detector.model import Model
from ringfence_schemas.batch import Batch, Mask, Matrix
from ringfence_schemas.messages import Identifier

log = structlog.get_logger()

# A round needs a quarter of the entities that the model knows, within these bounds. Larger rounds
# are harder for a farm to outvote, and slower to notice a change.
MIN_ROUND, MAX_ROUND = 300, 1000
# A stream with fewer active entities ends its round after so many events.
ROUND_EVENTS, SMALL_ROUND = 4000, 50
MAX_LOGGED_FEATURES = 50


class EntityRounds:
    """Collects one live event from each of many entities, round after round."""

    def __init__(self, model: Model) -> None:
        known = model.calibration.size
        self._size = min(max(known // 4, MIN_ROUND), MAX_ROUND)
        self._small_size = min(SMALL_ROUND, max(known // 2, 1))
        self._entities: set[Identifier] = set()
        self._parts: list[Matrix] = []
        self._events = 0

    def add(self, batch: Batch, replayed: Mask, *extra: np.ndarray) -> Matrix | None:
        """Returns a finished round's rows: the features, then any `extra` columns."""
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
            self._parts.append(np.column_stack([c[chosen] for c in (batch.features, *extra)]))
        needed = self._small_size if self._events >= ROUND_EVENTS else self._size
        if len(self._entities) < needed:
            return None
        rows = np.concatenate(self._parts)
        self._entities, self._parts = set(), []
        # A pause between rounds keeps their cost small.
        self._events = -2 * len(rows)
        return rows


class FeatureOutages:
    """Finds the features that most entities have stopped sending. Lacking those is not unusual."""

    def __init__(self, model: Model) -> None:
        self.excused: Mask = np.zeros(model.layout.width, bool)
        self._model = model
        self._rounds = EntityRounds(model)

    def observe(self, batch: Batch, replayed: Mask | None = None) -> Mask:
        """Returns the features to excuse in this batch."""
        replayed = np.zeros(len(batch), bool) if replayed is None else replayed
        if (rows := self._rounds.add(batch, replayed)) is not None:
            usually_sent = self._model.profile.missing < 0.1
            excused = usually_sent & (np.isnan(rows).mean(axis=0) > 0.5)
            if (excused & ~self.excused).any():
                features = self._model.layout.select(excused)[:MAX_LOGGED_FEATURES]
                log.warning("most entities have stopped sending", features=features)
            self.excused = excused
        return self.excused
