import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import ringfence
from ringfence.demo import game
from ringfence_core.detector.calibration import Calibration
from ringfence_schemas.batch import Batch, Rejection
from ringfence_schemas.errors import Cause
from ringfence_trainer.gate import GateInputs, run_checks
from ringfence_trainer.sampling import sample_events


def batch_of(rows, entities=None, rejections=()):
    numbers = list(range(len(rows)))
    return Batch(rows, numbers, entities or numbers, numbers, numbers, numbers, list(rejections))


def sample_of(*batches):
    return sample_events(batches, batches[0].features.shape[1], 0, lambda b: np.ones(len(b), bool))


@pytest.fixture
def inputs(detector, rng):
    rows, model = game.players(10_000, rng), detector.model
    sample, stats = sample_of(batch_of(rows))
    return GateInputs(model, model, sample, rows, rows[:0], stats)


def failures(inputs, **changes):
    return [check.name for check in run_checks(replace(inputs, **changes)) if not check.passed]


def test_an_equal_model_passes(inputs):
    assert failures(inputs) == []


def test_a_wrong_alert_rate_fails(inputs):
    (curve,) = inputs.candidate.calibration.curves
    jumpy = replace(
        inputs.candidate, calibration=Calibration([replace(curve, raw=curve.raw - 2)], 5000)
    )
    assert failures(inputs, candidate=jumpy) == ["alert rate"]


def test_lost_recall_fails(inputs, rng):
    known = game.profiles(game.BOTS["macro"], 5000, rng)
    fooled = ringfence.fit(np.concatenate([inputs.unseen, known]), feature_names=game.FEATURES)
    assert "recall" in failures(inputs, candidate=fooled.model, known=known[:50])


def test_a_feature_that_is_still_sent_but_always_empty_fails(inputs):
    rows = inputs.unseen.copy()
    rows[:, 7] = np.nan
    blind = ringfence.fit(rows, feature_names=game.FEATURES).model
    assert failures(inputs, candidate=blind, unseen=rows) == ["no stuck feature"]


def test_being_unable_to_read_the_newest_traffic_fails(inputs):
    late = [Rejection(20_000 + n, None, Cause.WRONG_WIDTH, "15 features") for n in range(800)]
    _, stats = sample_of(batch_of(inputs.unseen, rejections=late))
    assert failures(inputs, stats=stats) == ["reads current traffic"]


def test_an_entity_is_capped_and_stays_on_one_side(rng):
    entities = [*range(3000), *range(3000), *["busy"] * 3000]
    sample, _ = sample_of(batch_of(rng.random((9000, 2), np.float32), entities))
    assert len(sample) == 6000 + 4
    held_out, training = sample.split(0.3)
    assert not set(held_out.entities) & set(training.entities)
    assert len(held_out) / len(sample) == pytest.approx(0.3, abs=0.03)


def test_ten_times_the_traffic_takes_the_same_memory():
    def peak(batches):
        def traffic():
            for n in range(batches):
                yield batch_of(
                    np.ones((20_000, 32), np.float32), list(range(20_000 * n, 20_000 * (n + 1)))
                )

        tracemalloc.start()
        sample, _ = sample_events(traffic(), 32, 0, lambda batch: np.ones(len(batch), bool))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(sample) == 150_000
        return most

    assert peak(120) < 1.2 * peak(12)
