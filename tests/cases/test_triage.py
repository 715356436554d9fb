"""`ringfence.triage`, on simulated accounts."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import ringfence
from ringfence.demo import game
from ringfence.demo.world import Accounts, play_week
from ringfence_cases import neighbours
from ringfence_cases.farms import find_farms, too_alike
from ringfence_cases.neighbours import NEIGHBOURS, Neighbours
from ringfence_core.clock import DAY_MS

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
    first = set(queue.next(100))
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


def test_sold_accounts_come_up_as_unlike_their_past_even_after_other_verdicts(rng):
    """Each buyer is an ordinary player of another kind, so no event is unusual."""
    players = Accounts.players(3000, rng)
    sold = players[(players.kinds == "socialiser") & (players.visits_a_day > 3)][:5]
    buyers = Accounts.players(200, rng)
    buyers = replace(buyers[buyers.kinds == "duellist"][:5], ids=sold.ids)
    buyers.visits_a_day[:] = 6
    rest = players[~np.isin(players.ids, sold.ids)]
    before = play_week(players, 20_094, rng) + play_week(players, 20_101, rng)
    events = before + (rest + buyers).play(20_108, rng) + (rest + buyers).play(20_109, rng)
    queue = ringfence.triage(events.features, events.ids, events.ts)
    found = [case for case in queue.cases(30) if case.entity in sold.ids]
    assert len(found) >= 4
    assert all(case.kind == "changed" and "(it was " in case.reason for case in found)
    assert queue.unlike_past(sold.ids).min() > 0 > np.median(queue.unlike_past(before.ids))


def test_a_farm_that_varies_as_people_do_is_found_and_no_kind_of_player_is(rng):
    farm = Accounts.bots("gold farmer", 40, rng)
    week = play_week(Accounts.players(3000, rng) + farm, 20_094, rng)
    queue = ringfence.triage(week.features, week.ids, week.ts)
    (found,) = queue.farms()
    assert len(set(found.entities) ^ set(farm.ids.tolist())) <= 3
    # The week ends with a weekend, on which everybody plays for longer.
    assert sum(case.kind == "changed" for case in queue.cases(100)) <= 5


def test_a_new_farm_comes_up_although_only_lone_cheaters_were_confirmed(queue):
    queue.decide(dict.fromkeys(LONERS, "anomalous"))
    assert {*FARM, *IDLERS} & set(queue.next(60))


def test_one_verdict_sends_honest_look_alikes_down(queue):
    queue.decide({IDLERS[0]: "normal"})
    assert not set(IDLERS) & set(queue.next(100))


def test_steady_evidence_beats_one_odd_event_and_fades_with_silence(rng):
    players, odd = game.players(3000, rng), game.profiles(game.BOTS["gold farmer"], 10, rng)
    names = [f"p{n // 10}" for n in range(3000)] + ["steady"] * 10 + ["long ago"] * 10 + ["p0"]
    times = np.repeat([60 * DAY_MS, 0, 60 * DAY_MS], [3010, 10, 1]) + 20_000 * DAY_MS
    queue = ringfence.triage(np.vstack([players, odd, odd, odd[:1]]), names, times)
    steady, long_ago, once = queue.risk(["steady", "long ago", "p0"])
    assert steady > 1.2 * long_ago and steady > once


def test_the_bar_holds_in_each_band_of_activity(rng):
    week = play_week(Accounts.players(8000, rng), 20_094, rng)
    queue = ringfence.triage(week.features, week.ids, week.ts)
    ids, events = np.unique(week.ids, return_counts=True)
    is_over = np.isin(ids, queue.over_bar(0.01))
    assert 0.005 < is_over.mean() <= 0.01
    assert all(is_over[np.digitize(events, [4, 10, 30]) == band].mean() < 0.02 for band in range(4))


def test_the_search_in_cells_finds_a_farm_and_nearly_the_true_distances(rng, monkeypatch):
    points = rng.normal(size=(12_000, 6)).astype(np.float32)
    points[:2500] = points[0]
    exact = neighbours.Neighbours.of(points, seed=0)
    monkeypatch.setattr(neighbours, "CANDIDATES", 3200)
    monkeypatch.setattr(neighbours, "CELL_ENTITIES", 100)
    rough = neighbours.Neighbours.of(points, seed=0)
    assert 1 < rough.distances.mean() / exact.distances.mean() < 1.03
    (farm,) = find_farms(rough, too_alike(rough, np.zeros(len(points))))
    assert set(range(2500)) <= set(farm.tolist())


def test_a_farm_of_identical_accounts_does_not_take_or_block_every_case(rng):
    rows = rng.normal(size=(2000, 6))
    rows[:100], rows[100] = [3, 3, -3, 2, 1, 0], 40
    over = set(ringfence.triage(rows).over_bar())
    assert len(over) == 20 and 100 in over and over & set(range(100))


def test_a_few_busy_honest_accounts_get_no_more_than_their_share(rng):
    entities = np.repeat(np.arange(3000), np.where(np.arange(3000) < 300, 60, 3))
    queue = ringfence.triage(rng.lognormal(size=(len(entities), 6)), entities)
    assert np.sum(np.array(queue.next(100)) < 300) <= 15


def test_a_farm_that_has_gone_silent_gives_way_to_a_live_one(rng):
    rows = rng.normal(size=(2000, 6))
    rows[:100] = np.repeat(rows[:2], 50, axis=0)
    times = np.where(np.arange(2000) < 50, 19_000, 19_360) * DAY_MS
    old, live = ringfence.triage(rows, times=times).risk([0, 50])
    assert old < 0.2 and live > 0.9


def test_a_stranger_beside_a_tight_farm_is_neither_a_member_nor_alike(rng):
    rows = rng.normal(size=(2000, 20))
    rows[:50] = rows[0] + rng.normal(0, 0.01, (50, 20))
    rows[50] = rows[0] + rng.normal(0, 0.2, 20)
    queue = ringfence.triage(rows)
    assert sorted(queue.farms()[0].entities) == list(range(50))
    assert queue.signals.neighbours.indexes[50, :10].max() < 50
    assert queue.explain([50])[0].kind != "farm"


def test_neighbours_are_those_of_an_exhaustive_search(rng):
    points = rng.normal(size=(2500, 6)).astype(np.float32)
    found = Neighbours.of(points, seed=0)
    distances = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    np.testing.assert_allclose(found.distances, np.sort(distances)[:, :NEIGHBOURS], atol=2e-3)
    named = np.take_along_axis(distances, found.indexes, axis=1)
    np.testing.assert_allclose(found.distances, named, atol=2e-3)
