"""The traffic that the demo publishes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ringfence.demo import digits, game
from ringfence_schemas.batch import Matrix


@dataclass(frozen=True)
class Scenario:
    description: str
    entity: str
    """What one entity is called."""
    culprits: str
    """What the anomalies are called."""
    history: Matrix
    normal: Matrix
    anomalies: dict[str, Matrix]
    alert_rate: float
    """Above the default, whose threshold would rest on a handful of so few rows."""
    names: tuple[str, ...] | None = None
    shape: tuple[int, int, int] | None = None


def simulated_game(rng: np.random.Generator) -> Scenario:
    return Scenario(
        f"simulated game traffic: {len(game.PLAYERS)} kinds of player,"
        f" {len(game.FEATURES)} named features",
        entity="player",
        culprits="bots",
        history=game.players(16_000, rng),
        normal=game.players(20_000, rng),
        anomalies={kind: game.profiles(habits, 25, rng) for kind, habits in game.BOTS.items()},
        alert_rate=0.005,
        names=game.FEATURES,
    )


def mnist(rng: np.random.Generator) -> Scenario:
    history, normal = np.split(rng.permutation(digits.handwritten_ones()), [2000])
    return Scenario(
        "real handwritten ones from MNIST",
        entity="image",
        culprits="anomalies",
        history=history,
        normal=normal,
        anomalies={"noise": digits.noise(25, rng), "letter A": digits.letters_a(25, rng)},
        shape=digits.SHAPE,
        alert_rate=0.01,
    )


SCENARIOS: dict[str, Callable[[np.random.Generator], Scenario]] = {
    "game": simulated_game,
    "mnist": mnist,
}
