"""Tests that devices agree. Most need a GPU and are skipped without one: run `make gpu`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import ringfence
from ringfence.demo import digits, game
from ringfence.rows import survey
from ringfence_core.clock import DAY_MS
from ringfence_core.detector import crossover
from ringfence_core.detector.calibration import Calibration
from ringfence_core.detector.devices import choose_device
from ringfence_core.detector.inference import CPU, run_in_slices
from ringfence_core.sample import Sample
from ringfence_trainer import PRESETS
from ringfence_trainer.fitting import Options
from ringfence_trainer.pipeline import train
from ringfence_trainer.verdicts import Verdicts

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def assert_same_alerts(first, second, rate=0.001):
    np.testing.assert_allclose(first.score, second.score, rtol=2e-3, atol=2e-3)
    far_from_threshold = np.abs(first.score + np.log10(rate)) > 0.01
    assert (first.anomaly == second.anomaly)[far_from_threshold].all()


def test_out_of_memory_splits_the_batch(rng):
    def network_with_little_memory(rows):
        if len(rows) > 100:
            raise torch.OutOfMemoryError
        return 2 * rows

    rows = rng.random((3000, 4), np.float32)
    np.testing.assert_array_equal(run_in_slices(network_with_little_memory, rows, CPU), 2 * rows)


def test_calibration_gives_the_same_scores_on_tensors(rng):
    calibration, raw = (
        Calibration.fit(list(rng.normal(size=(2, 5000))), np.arange(5000)),
        rng.normal(0, 9, (2, 999)),
    )
    on_tensors = calibration.on(CPU)(list(torch.tensor(raw)))
    np.testing.assert_allclose(on_tensors, calibration(list(raw)), rtol=1e-9)


@pytest.mark.parametrize(("launch", "expected"), [(0, 16), (500, 1024), (10**9, np.inf)])
def test_auto_takes_the_gpu_only_for_batches_that_it_scores_faster(monkeypatch, launch, expected):
    # Each of these scorers returns its own cost, in place of a measured one.
    monkeypatch.setattr(crossover, "repeat", lambda call, **_: [call()])
    assert crossover.crossover_rows(len, lambda rows: launch + len(rows) / 10, 32) == expected


@needs_gpu
@pytest.mark.parametrize("trained_on", ["cpu", "cuda"])
def test_a_model_gives_the_same_alerts_on_either_device(trained_on, rng, bots):
    ringfence.fit(game.players(10_000, rng), bots, device=trained_on).save("models")
    rows = np.concatenate([bots, game.players(500_000, rng)])
    on_cpu, *others = (ringfence.load("models", device=name) for name in ("cpu", "cuda", "auto"))
    for other in others:
        for count in (1, 1000, len(rows)):
            assert_same_alerts(on_cpu.score(rows[:count]), other.score(rows[:count]))
        assert other.score(bots).anomaly.all()
        assert other.explain(bots)[0][0].feature == on_cpu.explain(bots)[0][0].feature


@needs_gpu
def test_wide_rows_in_many_slices_score_alike_on_either_device(rng):
    rows = rng.normal(size=(100_000, 8)) @ rng.normal(size=(8, 784)) + rng.random((100_000, 784))
    detector = ringfence.fit(rows[:5000], device="cuda")
    detector.save("models")
    assert_same_alerts(detector.score(rows), ringfence.load("models", device="cpu").score(rows))


@needs_gpu
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_trains_on_a_gpu_and_serves_on_a_cpu(preset):
    ones = digits.handwritten_ones()
    detector = ringfence.fit(ones[:1000], shape=digits.SHAPE, preset=preset, device="cuda")
    detector.save("models")
    assert_same_alerts(detector.score(ones), ringfence.load("models", device="cpu").score(ones))


@needs_gpu
def test_days_a_review_categories_and_segments_train_on_a_gpu(rng, bots):
    frame = pd.DataFrame(game.players(4000, rng), columns=game.FEATURES)
    frame = frame.assign(server=rng.choice(["a", "b"], 4000), system=rng.choice(["c", "d"], 4000))
    layout, events = survey(frame, segment_by="server")
    week = Sample.of_rows(events.features, segments=events.segment_hashes)
    week = replace(week, ts=DAY_MS * (20_000 + np.arange(4000) % 7))
    week.features[week.ts == week.ts.max(), : layout.numbers] *= 2
    bad = np.hstack([bots, week.features[: len(bots), layout.numbers :]])
    verdicts = Verdicts(anomalous=bad, normal=week.features[:20])
    model = train(week, layout, Options(device=choose_device("cuda")), verdicts).model
    assert model.segments and model.categories and model.blueprint.day_offset
    ringfence.Detector(model).save("models")
    on_gpu, on_cpu = (ringfence.load("models", device=name) for name in ("cuda", "cpu"))
    assert_same_alerts(on_gpu.score(frame), on_cpu.score(frame))
    assert on_gpu.model.explain(bad)[0][0].feature == on_cpu.model.explain(bad)[0][0].feature


@needs_gpu
def test_a_queue_is_built_on_a_gpu(players, bots):
    queue = ringfence.triage(np.concatenate([bots[:1], players]))
    assert 0 in queue.next(5) and queue.explain([0])[0].reason
