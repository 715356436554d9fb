"""The simulated game behind `make console`: a week of history, a worker, and play that goes on."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import numpy as np

from ringfence.demo import game
from ringfence.demo.publishing import publish_blocks, publish_events
from ringfence.demo.sandbox import sandbox
from ringfence.demo.world import Accounts, Visits, today
from ringfence_core.background import in_background
from ringfence_core.clock import now_ms
from ringfence_core.kafka import connect
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.kafka.window import topic_window
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_schemas.decoding import Decoder
from ringfence_trainer.fitting import Options
from ringfence_trainer.refit import NotPromotedError, refit
from ringfence_worker.loop import Worker

PLAYERS, SOLD_ACCOUNTS = 4000, 4
# The demo refits this often in place of nightly, so that verdicts soon reach the worker's model.
REFIT_SECONDS = 600


@contextmanager
def live_game(settings: Settings) -> Iterator[Settings]:
    """Yield the settings of a running deployment."""
    with sandbox(settings) as own:
        client, (past, future) = connect(own.connection), _visits(np.random.default_rng(0))
        ensure_topics(client, own.topics)

        def train() -> None:
            window = topic_window(client, own.input_topic, own.window, Decoder())
            with suppress(NotPromotedError):
                refit(window, own.store, Options(alert_rate=own.alert_rate), Feedback.of(own))

        def play_on(stopping: threading.Event) -> None:
            for number, ts in enumerate(future.ts.tolist()):
                if stopping.wait((ts - now_ms()) / 1000):
                    return
                visit = future[number : number + 1]
                publish_events(producer, own.input_topic, visit, "player", game.FEATURES)

        def refit_often(stopping: threading.Event) -> None:
            while not stopping.wait(REFIT_SECONDS):
                train()

        with closing(client.producer()) as producer:
            print(
                f"Training on a simulated week of {PLAYERS:,} players, with bots among them.",
                flush=True,
            )
            publish_blocks(producer, own.input_topic, past, "player", game.FEATURES)
            train()
            worker = Worker(own)
            with in_background(play_on, refit_often, lambda _: worker.run()):
                try:
                    yield own
                finally:
                    worker.stop()


def _visits(rng: np.random.Generator) -> tuple[Visits, Visits]:
    """The visits up to now, and those still to come."""
    players = Accounts.players(PLAYERS, rng)
    bots = Accounts.bots("gold farmer", 45, rng)
    bots += _clones("macro", 30, rng) + _clones("careful farmer", 20, rng)
    for kind in ("aimbot", "spammer", "aim assist"):
        bots += Accounts.bots(kind, 3, rng)
    is_sold = np.isin(players.ids, players.ids[players.visits_a_day > 4][:SOLD_ACCOUNTS])
    buyers = Accounts.players(SOLD_ACCOUNTS, rng)
    buyers = replace(buyers, ids=players.ids[is_sold], visits_a_day=players.visits_a_day[is_sold])
    before, after = players + bots, players[~is_sold] + buyers + bots
    days = range(today() - 7, today() + 2)
    visits = Visits.merge((before if day < today() - 1 else after).play(day, rng) for day in days)
    is_past = visits.ts < now_ms()
    return visits[is_past], visits[~is_past]


def _clones(kind: str, count: int, rng: np.random.Generator) -> Accounts:
    """A farm whose accounts all run one script."""
    farm = Accounts.bots(kind, count, rng, visits_a_day=4)
    return replace(farm, habits=np.tile(farm.habits[0], (count, 1)))
