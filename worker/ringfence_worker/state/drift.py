"""Notices when the model has become wrong about normal players, as it does after a patch.

Many unusual entities may be only a bot farm. A shift in the features may be only a different mix of
players, as at night. Drift needs both: many entities are unusual, and the others have moved too.
"""

import numpy as np
import structlog

from ringfence_core.detector.model import Model
from ringfence_core.population import MAX_LOGGED_FEATURES, EntityRounds
from ringfence_core.sample import Vector
from ringfence_core.scoring import Scored
from ringfence_schemas.batch import Mask, Matrix

log = structlog.get_logger()

# An entity is unusual under this p-value. A lower value counts fewer entities, so it is noisier.
UNUSUAL_P_VALUE = 0.02
# Drift needs this share of unusual entities, five times the expected share. A lower value also
# reports milder changes, in which most alerts are still true.
MIN_UNUSUAL_SHARE = 0.1
# Drift also needs the other entities' mean to have moved by this Mahalanobis distance. A lower
# value detects more patches, but can take a farm for drift at an hour when nearly all players are
# of one kind.
MIN_DISTANCE = 1.6
# Once drift has begun, that distance is multiplied by this, so the mark does not flicker.
HYSTERESIS = 0.8
# If nearly every entity is unusual, only time tells a patch from a burst of bots. It must last
# this many events. More outlast larger farms, and mark a drastic patch later.
BURST_EVENTS = 4000
# The fewest entities to judge from. Fewer would cover smaller streams, but less reliably.
MIN_ENTITIES = 20
# A feature is reported if this share of the entities has moved in it. That corresponds to a shift
# of half a standard deviation.
MOVED_SHARE = 0.2


class DriftMonitor:
    def __init__(self, model: Model) -> None:
        self.drifting = False
        """Whether alerts should carry the drift mark."""
        self.changed: Mask = np.zeros(model.layout.width, bool)
        """The features that are stuck or, while the model is wrong, have moved."""
        self._model = model
        self._rounds = EntityRounds(model)
        self._burst_events = 0

    def observe(self, scored: Scored) -> None:
        batch = scored.batch
        finished = self._rounds.add(batch, scored.replayed, batch.features, scored.scores.p_value)
        if finished and len(finished[0]) >= MIN_ENTITIES:
            self._judge(*finished)
            if self.drifting or self._burst_events:
                self._rounds.skip_pause()

    def _judge(self, rows: Matrix, p_values: Vector) -> None:
        model, was_drifting = self._model, self.drifting
        self.drifting = self._is_wrong(rows, p_values < UNUSUAL_P_VALUE)
        changed = model.profile.stuck(rows)
        if self.drifting:
            gaps = model.profile.moved_shares(rows)
            changed |= gaps >= min(MOVED_SHARE, gaps.max())
        features = model.layout.select(changed)[:MAX_LOGGED_FEATURES]
        if self.drifting and not was_drifting:
            log.warning("drift", features=features, model=model.version)
        elif was_drifting and not self.drifting:
            log.info("traffic matches the model again", model=model.version)
        elif not self.drifting and (changed & ~self.changed).any():
            log.warning("every entity sends the same value", features=features)
        self.changed = changed

    def _is_wrong(self, rows: Matrix, unusual: Mask) -> bool:
        unusual_share = len(_distinct(rows[unusual])) / len(rows)
        burst_events, self._burst_events = self._burst_events, 0
        # Only the beginning needs many unusual entities, since their share varies with the hour.
        if unusual_share < MIN_UNUSUAL_SHARE and not self.drifting:
            return False
        others, relations = _distinct(rows[~unusual]), self._model.relations
        if len(others) >= MIN_ENTITIES and relations and len(relations.places):
            return relations.distance(others) > (HYSTERESIS if self.drifting else 1) * MIN_DISTANCE
        if unusual_share < 0.5:
            return False
        self._burst_events = burst_events + self._rounds.last_round_events
        return self.drifting or self._burst_events >= BURST_EVENTS


def _distinct(rows: Matrix) -> Matrix:
    """Accounts that send the very same event count once."""
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}")
    return rows[np.unique(as_bytes[:, 0], return_index=True)[1]]
