"""`ringfence.triage`, on simulated accounts."""

import copy

import numpy as np
import pandas as pd
import pytest

import ringfence
from ringfence.demo import game
from ringfence.demo.world import DAY_MS, Accounts, play_week
from ringfence_cases.profiles import Profiles

PLAYERS = 4000
FARM, IDLERS = range(PLAYERS, PLAYERS + 200), range(PLAYERS + 200, PLAYERS + 400)
LONERS = range(PLAYERS + 400, PLAYERS + 405)


@pytest.fixture(scope="module")
def built():
    """Players, a farm and some honest look-alikes that each copy one player, and five aimbots."""
    rng = np.random.default_rng(0)
    players = game.players(PLAYERS, rng)
    copies = [row * rng.normal(1, 0.005, (200, len(row))) for row in players[:2]]
    counts = np.all(players == players.round(), axis=0)
    copies = [np.where(counts, each.round(), each) for each in copies]
    rows = np.vstack([players, *copies, game.profiles(game.BOTS["aimbot"], 5, rng)])
    return ringfence.triage(pd.DataFrame(rows, columns=game.FEATURES))


@pytest.fixture
def queue(built):
    return copy.deepcopy(built)


def test_farms_and_lone_cheaters_both_come_first_with_no_verdict(queue):
    first = set(queue.next(40))
    assert first & set(FARM) and len(first & set(LONERS)) >= 3


def test_a_farm_of_ordinary_looking_accounts_is_found_whole(queue):
    farms = sorted(queue.farms(), key=lambda farm: min(set(farm.entities) - {0, 1}))
    assert len(farms) == 2
    for farm, members in zip(farms, (FARM, IDLERS), strict=True):
        assert len(set(farm.entities) ^ set(members)) < 10
        assert len(farm.shared) == 3 and set(farm.shared) <= set(game.FEATURES)
    assert set(queue.similar(FARM[0], 20)) <= {0, *FARM[1:]}


def test_one_verdict_of_each_kind_tells_a_farm_from_look_alikes(queue):
    queue.decide({FARM[0]: "anomalous", IDLERS[0]: "normal"})
    assert np.median(queue.risk(FARM[1:])) > queue.risk([*IDLERS, *range(2, PLAYERS)]).max()
    assert FARM[0] in queue.farms()[0].entities
    assert np.isin(queue.next(20), FARM).sum() >= 15


def test_asking_changes_nothing_and_a_verdict_can_be_taken_back(queue):
    before = queue.next(50)
    assert queue.next(20) == before[:20]
    queue.decide({before[0]: "anomalous", before[1]: "normal"})
    assert queue.next(20) == queue.next(50)[:20]
    assert not set(before[:2]) & set(queue.next(500))
    assert queue.risk(before[:2]).tolist() == [1, 0]
    queue.decide(dict.fromkeys(before[:2], "undecided"))
    assert queue.next(50) == before


def test_a_small_queue_can_be_worked_to_its_end(rng):
    names = [f"player-{n}" for n in range(25)]
    queue, seen = ringfence.triage(rng.normal(size=(25, 2)), names), []
    while batch := queue.next(10):
        queue.decide({name: ["anomalous", "normal"][n % 2] for n, name in enumerate(batch)})
        seen += batch
    assert sorted(seen) == sorted(names)


def test_a_refused_verdict_changes_nothing(queue):
    before = queue.next(20)
    with pytest.raises(ringfence.RingfenceError, match="'stranger' is not among"):
        queue.decide({before[0]: "normal", "stranger": "normal"})
    with pytest.raises(ringfence.RingfenceError, match="'bot' is not one of"):
        queue.decide({before[0]: "bot"})
    assert queue.next(20) == before


def test_a_subtle_farm_in_the_training_traffic_comes_first_and_keen_players_do_not(rng):
    players, farm = Accounts.players(5000, rng), Accounts.bots("careful farmer", 50, rng)
    week = play_week(players + farm, 20_094, rng)
    queue = ringfence.triage(week.features, week.ids, week.ts)
    assert np.isin(queue.next(20), farm.ids).sum() >= 5
    seen, events = np.unique(week.ids[np.isin(week.ids, players.ids)], return_counts=True)
    risk = queue.risk(seen)
    keen = events > np.quantile(events, 0.8)
    assert (risk[keen] > np.quantile(risk, 0.99)).mean() < 0.02


def test_an_entitys_recent_events_count_more_and_gaps_do_not_count():
    rows = np.array([[0, 1], [3, np.nan]], np.float32)
    profiles = Profiles.of(rows, ["a", "a"], np.array([0, 30 * DAY_MS]), np.array([0.0, 3]))
    assert (profiles.means.tolist(), profiles.mean_scores.tolist()) == ([[2, 1]], [2])
