"""The drift mark means that the model is wrong about normal players now. The game is simulated."""

from dataclasses import replace

import numpy as np
import pytest
from structlog.testing import capture_logs

from benchmarks.nights.month import Nightly, as_records
from ringfence.demo import game
from ringfence.demo.world import Accounts, play_week
from ringfence_core.clock import HOUR_MS
from ringfence_core.scoring import StreamScorer
from ringfence_schemas import encode_block
from ringfence_worker.state.drift import DriftMonitor
from tests.harness import events

MONDAY = 20_094


@pytest.fixture(scope="module")
def accounts():
    return Accounts.players(6000, np.random.default_rng(1))


@pytest.fixture(scope="module")
def week(accounts):
    return play_week(accounts, MONDAY, np.random.default_rng(2))


@pytest.fixture(scope="module")
def model(week, tmp_path_factory):
    trainer = Nightly(tmp_path_factory.mktemp("models"), game.FEATURES)
    trainer.night(week)
    return trainer.store.load()


@pytest.fixture
def day(accounts, rng):
    return accounts.play(MONDAY, rng)


def marks(model, *stretches, headers=None):
    """Whether the mark is on, after each block of each stretch of traffic."""
    scorer, monitor, found = StreamScorer(model), DriftMonitor(model), []
    for visits in stretches:
        found.append([])
        for block in as_records(visits, game.FEATURES).parts(1):
            block.headers = [headers]
            monitor.observe(scorer.score(block))
            found[-1].append(monitor.drifting)
    return found


def scaled(visits, feature, factor):
    factors = np.where(np.array(game.FEATURES) == feature, factor, 1).astype(np.float32)
    return replace(visits, features=visits.features * factors)


@pytest.mark.parametrize(
    ("feature", "factor"), [("gold_earned", 3), ("reaction_ms", 1.5), ("actions_per_minute", 0)]
)
def test_a_patch_is_marked_and_named_until_it_is_undone(model, day, feature, factor):
    with capture_logs() as logs:
        before, during, after = marks(model, day, scaled(day, feature, factor)[:10_000], day)
    assert (any(before), during[-1], after[-1]) == (False, True, False)
    began, ended = (entry for entry in logs if "model" in entry)
    assert feature in began["features"] and "again" in ended["event"]


def test_the_nights_mix_of_players_is_not_drift_even_with_a_large_farm_in_it(model, rng):
    visits = Accounts.players(30_000, rng).play(MONDAY + 5, rng)
    night = visits[visits.ts // HOUR_MS % 24 < 6]
    farm = Accounts.bots("gold farmer", len(night) // 3, rng).play(MONDAY + 5, rng)
    assert (night.kinds == "grinder").mean() > 2 * (visits.kinds == "grinder").mean()
    assert not any(marks(model, night + farm[farm.ts // HOUR_MS % 24 < 6])[0])


def test_the_training_rows_sorted_by_account_are_not_drift(model, week):
    assert not any(marks(model, week[np.argsort(week.ids)[:30_000]])[0])


@pytest.mark.parametrize("kind", ["normal", "unusual"])
def test_many_accounts_that_repeat_one_event_are_not_drift(model, day, bots, kind):
    row = day.features[0] if kind == "normal" else bots[0]
    chorus = replace(day, features=np.tile(row, (len(day), 1)), ids=np.arange(len(day)) % 300)
    assert not any(map(any, marks(model, day, chorus)))


def test_a_burst_of_bots_is_not_drift_but_a_lasting_change_of_everybody_is(model, day, rng):
    burst = Accounts.bots("gold farmer", 1500, rng, visits_a_day=1.5).play(MONDAY, rng)
    assert not any(map(any, marks(model, day, burst, day)))
    assert marks(model, day, scaled(day, "accuracy", 100)[:10_000])[1][-1]


def test_neither_one_busy_entity_nor_a_replay_is_the_population(model, day):
    patched = scaled(day, "gold_earned", 10)
    busy = replace(patched, ids=np.zeros_like(day.ids))
    assert not any(map(any, marks(model, busy, busy + day)))
    assert not any(marks(model, patched, headers=[("ringfence-replay", b"true")])[0])


def test_drift_marks_alerts_and_shows_as_a_metric(one_stream, detector, rng, bots):
    detector.save(one_stream.settings.store)
    rows = game.players(1500, rng)
    rows[:, game.FEATURES.index("actions_per_minute")] = 0
    one_stream.publish([encode_block(rows, entities=range(1500)), *events(bots[:1])], [b"k"] * 2)
    assert one_stream.work(1501).total("drift") == 1
    assert {alert.drift for alert in one_stream.alerts()} == {True}
