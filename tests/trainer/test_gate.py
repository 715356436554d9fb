import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ringfence
from ringfence.demo import game
from ringfence_core.detector.calibration import Calibration
from ringfence_core.sources import RecordSource
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_schemas import encode_event
from ringfence_schemas.batch import Batch
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import Record, Records
from ringfence_trainer.gate import GateInputs, run_checks
from ringfence_trainer.reading import read_window
from ringfence_trainer.sampling import split, without_excess_events
from tests.harness import run

NOW = int(1000 * time.time())
YEAR = 365 * 86_400_000


def batch_of(rows, entities=None):
    numbers = list(range(len(rows)))
    return Batch(rows, numbers, entities or numbers, numbers, numbers, numbers)


def window_of(batches, width):
    return read_window([batches], Layout(width), 0, VerdictLedger().exclusions())


@pytest.fixture
def inputs(detector, rng):
    rows, model = game.players(10_000, rng), detector.model
    window = window_of([batch_of(rows)], rows.shape[1])
    return GateInputs(model, model, window, window.sample, rows[:0])


def failures(inputs, **changes):
    return [check.name for check in run_checks(replace(inputs, **changes)) if not check.passed]


def failures_on_topic(inputs, events):
    """`events` are (partition, timestamp, value). One partition is read after another."""
    records = [Record(p, n, ts, None, value, None) for n, (p, ts, value) in enumerate(events)]
    records = Records.of("inputs", sorted(records, key=lambda record: record.partition))
    batches = RecordSource("inputs", lambda: records.parts(500)).batches(inputs.candidate.layout)
    return failures(inputs, window=window_of(batches, len(game.FEATURES)))


def test_an_equal_model_passes(inputs):
    assert failures(inputs) == []


def test_a_wrong_alert_rate_fails(inputs):
    (curve,) = inputs.candidate.calibration.curves
    jumpy = Calibration([replace(curve, raw=curve.raw - 2)], 5000)
    assert failures(inputs, candidate=replace(inputs.candidate, calibration=jumpy)) == [
        "alert rate"
    ]


def test_lost_recall_fails(inputs, rng):
    known = game.profiles(game.BOTS["macro"], 5000, rng)
    fooled = ringfence.fit(
        np.concatenate([inputs.unseen.features, known]), feature_names=game.FEATURES
    )
    assert "recall" in failures(inputs, candidate=fooled.model, known=known[:50])


@pytest.mark.parametrize("partitions", [1, 64])
@pytest.mark.parametrize("late_partition", [None, 0], ids=["spread", "in the first"])
def test_being_unable_to_read_the_newest_traffic_fails(inputs, partitions, late_partition):
    rows = inputs.unseen.features
    old = [
        (n % partitions, NOW - 10**6 + n, encode_event(row, entity=n)) for n, row in enumerate(rows)
    ]
    wider = (encode_event(np.ones(15), entity=n) for n in range(800))
    new = [
        (n % partitions if late_partition is None else 0, NOW + n, v) for n, v in enumerate(wider)
    ]
    assert failures_on_topic(inputs, [*old, *new]) == ["reads current traffic"]


@pytest.mark.parametrize("sent", [np.ones(14), np.ones(15)], ids=["stuck", "unreadable"])
@pytest.mark.parametrize(
    ("accounts", "stamp"),
    [(1, NOW), (300, NOW), (2000, NOW + YEAR)],
    ids=["one", "a farm", "dated ahead"],
)
def test_a_minority_cannot_stop_a_refit_by_coming_last_or_by_its_dates(
    inputs, sent, accounts, stamp
):
    rows = inputs.unseen.features
    honest = [(n % 4, NOW - 10**6 + n, encode_event(row, entity=n)) for n, row in enumerate(rows)]
    values = (encode_event(sent, entity=f"x{n % accounts}", ts=NOW + YEAR) for n in range(2000))
    hostile = [(n % 4, stamp, value) for n, value in enumerate(values)]
    # Records that are dated ahead came in the middle of the day.
    place = len(honest) if stamp == NOW else len(honest) // 2
    assert failures_on_topic(inputs, [*honest[:place], *hostile, *honest[place:]]) == []


def test_a_feature_name_reaches_the_terminal_as_text(players):
    frame = pd.DataFrame(players[:, :4], columns=["a", "b", "\x1b[2Jc", "d"])
    frame.to_csv("good.csv", index=False)
    frame.assign(**{"\x1b[2Jc": 0}).to_csv("stuck.csv", index=False)
    run("train", "--from", "good.csv")
    refusal = run("train", "--from", "stuck.csv").err
    assert r"stuck: \x1b[2Jc at 0" in refusal and "\x1b" not in refusal


def test_an_entity_is_capped_and_stays_on_one_side(rng):
    entities = [*range(3000), *range(3000), *["busy"] * 3000]
    sample = window_of([batch_of(rng.random((9000, 2), np.float32), entities)], 2).sample
    sample = without_excess_events(sample)
    assert len(sample) == 6000 + 2
    held_out, training = split(sample, 0.3)
    assert not set(held_out.entities) & set(training.entities)
    assert len(held_out) / len(sample) == pytest.approx(0.3, abs=0.01)


def test_ten_times_the_traffic_takes_the_same_memory():
    def peak(batches):
        def traffic():
            for n in range(batches):
                entities = list(range(20_000 * n, 20_000 * (n + 1)))
                yield batch_of(np.ones((20_000, 32), np.float32), entities)

        tracemalloc.start()
        sample = window_of(traffic(), 32).sample
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(sample) == 150_000
        return most

    assert peak(120) < 1.2 * peak(12)
