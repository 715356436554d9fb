"""Notices when the whole population has moved away from what the model was trained on."""

import math
from collections import Counter
from itertools import compress

import numpy as np
import structlog

from ringfence_core.detector.model import Model
from ringfence_core.scoring import Scored
from ringfence_schemas.batch import Mask
from ringfence_schemas.messages import Identifier

log = structlog.get_logger()

SAMPLE_ROWS = 1000
# As shares of the population. A shift of half a standard deviation is a gap of 0.2.
BEGINS_AT = 0.2
ENDS_AT = 0.1
FEWEST_ENTITIES = 20
MOST_NAMED = 50


class DriftMonitor:
    """Compares samples of live events with the profile of the model that scored them."""

    def __init__(self) -> None:
        self._model: Model | None = None

    def observe(self, scored: Scored) -> int:
        """Returns how many features have moved or broken."""
        batch, model = scored.batch, scored.model
        if model is not self._model:
            self._start(model)
        self._events_to_skip -= len(batch)
        if self._events_to_skip <= 0:
            filled = len(self._entities)
            spread = range(0, len(batch), max(len(batch) // SAMPLE_ROWS, 1))
            chosen = [i for i in spread if not scored.replayed[i]][: SAMPLE_ROWS - filled]
            self._rows[filled : filled + len(chosen)] = batch.features[chosen]
            self._entities += [batch.entities[i] for i in chosen]
            if len(self._entities) == SAMPLE_ROWS:
                self._compare(model)
        return int(np.count_nonzero(self._moved))

    def _start(self, model: Model) -> None:
        self._model = model
        self._moved: Mask = np.zeros(model.layout.width, bool)
        self._rows = np.empty((SAMPLE_ROWS, model.layout.width), np.float32)
        self._entities: list[Identifier] = []
        self._events_to_skip = 0

    def _compare(self, model: Model) -> None:
        events = Counter(self._entities)
        # Each entity counts once, so that one busy account is not the population.
        weights = 1 / np.array([events[entity] for entity in self._entities], float)
        self._entities = []
        if len(events) < FEWEST_ENTITIES:
            return
        profile, before = model.profile, self._moved
        limits = np.where(before, ENDS_AT, max(BEGINS_AT, 2 / math.sqrt(len(events))))
        self._moved = (profile.gaps(self._rows, weights) > limits) | profile.stuck(self._rows)
        if (self._moved & ~before).any():
            features = list(compress(model.layout.features, self._moved))
            log.warning("drift", features=features[:MOST_NAMED], model=model.version)
        elif before.any() and not self._moved.any():
            log.info("traffic matches the model again", model=model.version)
        # A comparison's cost grows with the width, so wide streams are compared less often.
        self._events_to_skip = 64 * model.layout.width
