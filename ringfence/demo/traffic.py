"""The simulated game as an endless stream, for a deployment that has no producer yet."""

import time
from contextlib import closing
from itertools import count, cycle

import numpy as np
import structlog

from ringfence.demo import game
from ringfence_core.kafka import Client
from ringfence_core.kafka.topics import ensure_topics
from ringfence_schemas import encode_event
from ringfence_schemas.batch import Matrix
from ringfence_schemas.records import Outgoing

log = structlog.get_logger()

# Enough to calibrate a first model at once.
HISTORY = 16_000
PLAYERS_A_SECOND = 50
SECONDS_BETWEEN_BOTS = 30


def publish_for_ever(client: Client, topic: str, seed: int) -> None:
    """A bot's entity names its kind, for whoever reads the alerts. The model never sees it."""
    rng, numbers, bots = np.random.default_rng(seed), count(), cycle(game.BOTS)
    ensure_topics(client, [topic])
    with closing(client.producer()) as producer:

        def publish(kind: str, rows: Matrix) -> None:
            keys = [f"{kind.replace(' ', '-')}-{next(numbers)}".encode() for _ in rows]
            named = (dict(zip(game.FEATURES, row, strict=True)) for row in rows.tolist())
            producer.send(Outgoing(topic, keys, list(map(encode_event, named))))
            producer.confirm()

        log.info("publishing simulated game traffic", topic=topic)
        publish("player", game.players(HISTORY, rng))
        for second in count():
            publish("player", game.players(PLAYERS_A_SECOND, rng))
            if second % SECONDS_BETWEEN_BOTS == 0:
                kind = next(bots)
                publish(kind, game.profiles(game.BOTS[kind], 1, rng))
            time.sleep(1)
