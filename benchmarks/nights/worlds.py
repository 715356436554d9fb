"""Sources of traffic. Each has a population of accounts, a farm, and a patch."""

from dataclasses import dataclass, replace

import numpy as np

from ringfence.demo import game
from ringfence.demo.world import Accounts, Visits
from ringfence_core.clock import DAY_MS


class Game:
    name = "simulated game"
    features = game.FEATURES

    def players(self, count, rng):
        return Accounts.players(count, rng)

    def farm(self, count, rng):
        return Accounts.bots("gold farmer", count, rng)

    def creeping(self, farm, progress):
        """The farm plays like grinders at `progress` 0, and like gold farmers at 1."""
        start, end = game.medians_of(np.array(["grinder", "gold farmer"]))
        return replace(farm, habits=farm.habits + (1 - progress) * (start - end))

    def patched(self, visits):
        """Gold is worth less, fights are quicker and aiming is easier."""
        changes = {
            "gold_earned": 3,
            "gold_given_away": 3,
            "actions_per_minute": 1.6,
            "accuracy": 1.2,
        }
        factors = np.array([changes.get(name, 1) for name in self.features], np.float32)
        return replace(visits, features=visits.features * factors)


class Http:
    """Real connections from KDD Cup 1999, drawn with replacement. The farm is its real attacks."""

    name = "real rows (http)"
    features = ("duration", "src_bytes", "dst_bytes")

    def __init__(self, data):
        arrays = np.load(data / "tabular" / "http.npz")
        self._normal, self._attacks = (arrays["X"][arrays["y"] == label] for label in (0, 1))

    def players(self, count, rng):
        return Connections(self._normal, count)

    def farm(self, count, rng):
        return Connections(self._attacks, count)

    def creeping(self, farm, progress):
        normal = np.random.default_rng(0).choice(self._normal, len(farm.rows))
        return replace(farm, rows=np.float32((1 - progress) * normal + progress * farm.rows))

    def patched(self, visits):
        """The sizes are logarithms, so this makes every message about three times as large."""
        return replace(visits, features=visits.features + np.array([0, 1.1, 1.1], np.float32))


@dataclass(frozen=True)
class Connections:
    """Stands in for `Accounts`. These rows have no accounts, so each event is a new entity."""

    rows: np.ndarray
    count: int

    def __len__(self):
        return self.count

    def after_churn(self, rng):
        return self

    def play(self, day, rng):
        ts = day * DAY_MS + np.sort(rng.integers(DAY_MS, size=self.count))
        ids = rng.integers(2**60, size=self.count)
        return Visits(rng.choice(self.rows, self.count), ids, ts, np.full(self.count, ""))
