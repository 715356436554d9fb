"""A small simulated population with a farm, for tests of the live stream."""

import json

import numpy as np

from ringfence.demo import game
from ringfence_cases.database.connection import Database
from ringfence_cases.database.evidence import Evidence
from ringfence_core.store.models import ModelStore
from ringfence_schemas import encode_event

FARM = [f"farm{n}" for n in range(30)]


def population(rng, players=600):
    """Names and rows: players `p0`.., a farm that copies one player, and `cheat`."""
    rows = game.players(players + 1, rng)
    counts = np.all(rows == rows.round(), axis=0)
    copies = rows[-1] * rng.normal(1, 0.003, (len(FARM), rows.shape[1]))
    cheat = game.profiles(game.BOTS["gold farmer"], 1, rng)
    names = [*(f"p{n}" for n in range(players)), *FARM, "cheat"]
    return names, np.vstack([rows[:-1], np.where(counts, rows[-1], copies), cheat])


def play(stream, names, rows, **fields):
    values = [encode_event(row, **fields) for row in rows]
    stream.publish(values, [name.encode() for name in names])


def listed(stream, *arguments):
    outcome = stream.run(*arguments, "--format", "jsonl")
    assert outcome.code == 0, outcome.err
    return list(map(json.loads, outcome.out.splitlines()))


def stored_profiles(stream):
    with Database(stream.settings) as database:
        layout = ModelStore(stream.settings.store).layout()
        return Evidence(database, stream.settings.input_topic).read(layout)
