"""The simulated game as an endless stream, for a deployment that has no producer yet."""

import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count, cycle

import numpy as np
import structlog

from ringfence.demo import game
from ringfence.demo.publishing import publish_blocks, publish_events
from ringfence.demo.scenarios import PLAYERS
from ringfence.demo.world import Accounts, Visits, play_week, today
from ringfence_core.kafka import Client
from ringfence_core.kafka.topics import ensure_topics

log = structlog.get_logger()

EVENTS_A_SECOND = 50
SECONDS_BETWEEN_BOTS = 30


def publish_for_ever(client: Client, topic: str, seed: int) -> None:
    """A bot's entity name shows its kind to whoever reads the alerts. The model never sees it."""
    rng, bots = np.random.default_rng(seed), cycle(game.BOTS)
    players = Accounts.players(PLAYERS, rng)
    ensure_topics(client, [topic])
    with closing(client.producer()) as producer:
        publish = partial(publish_events, producer, topic, names=game.FEATURES)
        log.info("publishing simulated game traffic", topic=topic)
        publish_blocks(
            producer, topic, play_week(players, today() - 7, rng), "player", game.FEATURES
        )
        for second in count():
            visits = players.play(today(), rng)
            publish(_undated(visits[rng.choice(len(visits), EVENTS_A_SECOND)]), "player")
            if second % SECONDS_BETWEEN_BOTS == 0:
                bot = Accounts.bots(kind := next(bots), 1, rng, visits_a_day=20)
                publish(_undated(bot.play(today(), rng)[:1]), kind.replace(" ", "-"))
            time.sleep(1)


def _undated(visits: Visits) -> Visits:
    """Events with no `ts` take the present time from their records."""
    return replace(visits, ts=np.zeros_like(visits.ts))
