"""Populations that give a day's traffic: normal rows, and the rows of one bot farm."""

import numpy as np

from ringfence.demo import game


class Game:
    name = "simulated game"
    features = game.FEATURES

    def normal(self, count, rng):
        return game.players(count, rng)

    def farm(self, count, rng):
        return game.profiles(game.BOTS["gold farmer"], count, rng)

    def creeping_farm(self, count, rng, progress):
        """Grinders at 0, and gold farmers at 1."""
        start, end = {**game.CASUAL, **game.PLAYERS["grinder"][1]}, game.BOTS["gold farmer"]
        habits = {habit: start[habit] ** (1 - progress) * end[habit] ** progress for habit in end}
        return game.profiles(habits, count, rng)

    def patched(self, rows):
        """Gold is worth less, fights are quicker and aiming is easier."""
        factors = {
            "gold_earned": 3,
            "gold_given_away": 3,
            "actions_per_minute": 1.6,
            "accuracy": 1.2,
        }
        return rows * np.array([factors.get(name, 1) for name in self.features], np.float32)


class Http:
    """Real connections from KDD Cup 1999, drawn with replacement. The farm is its real attacks."""

    name = "real rows (http)"
    features = ("duration", "src_bytes", "dst_bytes")

    def __init__(self, data):
        arrays = np.load(data / "tabular" / "http.npz")
        self._normal, self._attacks = (arrays["X"][arrays["y"] == label] for label in (0, 1))

    def normal(self, count, rng):
        return rng.choice(self._normal, count)

    def farm(self, count, rng):
        return rng.choice(self._attacks, count)

    def creeping_farm(self, count, rng, progress):
        return np.float32(
            (1 - progress) * self.normal(count, rng) + progress * self.farm(count, rng)
        )

    def patched(self, rows):
        """The sizes are logarithms, so this makes every message about three times as large."""
        return rows + np.array([0, 1.1, 1.1], np.float32)
