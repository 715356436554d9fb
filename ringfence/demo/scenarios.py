"""The traffic that the demo publishes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ringfence.demo import digits, game
from ringfence.demo.world import Accounts, Visits, play_week, today
from ringfence_schemas.batch import Matrix

NORMAL = "normal"
PLAYERS = 5000
ANOMALIES_OF_A_KIND = 20
FARM_KIND, FARM_ACCOUNTS = "gold farmer", 50


@dataclass(frozen=True)
class Scenario:
    description: str
    anomalies_are: str
    """What the anomalous accounts or images are called."""
    history: Visits
    live: Visits
    """Each event's kind is `NORMAL`, or the kind of anomaly."""
    entity_prefix: str
    names: tuple[str, ...] | None = None
    shape: tuple[int, int, int] | None = None
    farm: bool = False
    """Whether a farm hides in the history."""


def simulated_game(rng: np.random.Generator) -> Scenario:
    last_monday = today() - (today() - 4) % 7 - 7
    players = Accounts.players(PLAYERS, rng)
    farm = Accounts.bots(FARM_KIND, FARM_ACCOUNTS, rng)
    history = play_week(players + farm, last_monday - 7, rng)
    normal = players.after_churn(rng).play(last_monday, rng)
    normal.kinds[:] = NORMAL
    bots = (
        Accounts.bots(kind, ANOMALIES_OF_A_KIND, rng).play(last_monday, rng) for kind in game.BOTS
    )
    return Scenario(
        f"simulated game traffic: a week of {PLAYERS:,} players, in {len(game.FEATURES)} features",
        anomalies_are="bots",
        history=history,
        live=Visits.merge([normal, *bots]),
        entity_prefix="player",
        names=game.FEATURES,
        farm=True,
    )


def mnist(rng: np.random.Generator) -> Scenario:
    def as_events(images: Matrix, kind: str) -> Visits:
        count = len(images)
        ids, ts = rng.integers(10**9, size=count), np.zeros(count, np.int64)
        return Visits(images, ids, ts, np.full(count, kind))

    history, normal = np.split(rng.permutation(digits.handwritten_ones()), [2000])
    noise, letters = (make(ANOMALIES_OF_A_KIND, rng) for make in (digits.noise, digits.letters_a))
    return Scenario(
        "real handwritten ones from MNIST",
        anomalies_are="anomalies",
        history=as_events(history, NORMAL),
        live=as_events(normal, NORMAL) + as_events(noise, "noise") + as_events(letters, "letter A"),
        entity_prefix="image",
        shape=digits.SHAPE,
    )


SCENARIOS: dict[str, Callable[[np.random.Generator], Scenario]] = {
    "game": simulated_game,
    "mnist": mnist,
}
