"""oneDNN and torch's default library give the same products, with or without AVX-512."""

from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch

import ringfence
from ringfence.demo import game
from ringfence_core.detector import matmul as matmul_module
from ringfence_core.detector.inference import CPU, run_in_slices
from ringfence_core.detector.matmul import (
    MIN_ONEDNN_ROWS,
    TALL_ROW_MULTIPLE,
    consistent_matmul,
    matmul,
)


@contextmanager
def onednn(*, enabled):
    """Turn oneDNN on or off, whatever the CPU. Yield a spy on torch's entry point to oneDNN."""
    if enabled and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    with (
        mock.patch.object(matmul_module, "USE_ONEDNN", enabled),
        mock.patch.object(torch, "mkldnn_convolution", wraps=torch.mkldnn_convolution) as spy,
    ):
        yield spy


def random_tensor(rng, *shape):
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def assert_same_scores_from_both_libraries(detector, rows):
    with onednn(enabled=False) as spy:
        expected = detector.score(rows)
    spy.assert_not_called()
    with onednn(enabled=True) as spy:
        actual = detector.score(rows)
    spy.assert_called()
    for name in ("score", "autoencoder", "svdd"):
        np.testing.assert_allclose(
            getattr(actual, name), getattr(expected, name), rtol=1e-3, atol=1e-3, err_msg=name
        )


@pytest.mark.parametrize("enabled", [True, False], ids=["onednn", "ordinary"])
@pytest.mark.parametrize("has_bias", [True, False], ids=["bias", "no-bias"])
@pytest.mark.parametrize(("inputs", "outputs"), [(32, 96), (785, 7), (1, 5), (5, 1)])
def test_the_product_matches_a_float64_reference(enabled, has_bias, inputs, outputs, rng):
    rows, matrix = random_tensor(rng, MIN_ONEDNN_ROWS, inputs), random_tensor(rng, inputs, outputs)
    bias = random_tensor(rng, outputs) if has_bias else None
    expected = rows.double() @ matrix.double() + (bias.double() if has_bias else 0)
    with onednn(enabled=enabled) as spy:
        actual = matmul(rows, matrix, bias)
    assert spy.called == enabled
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * inputs**0.5)


@pytest.mark.parametrize(
    ("multiply", "count", "uses_onednn"),
    [
        (matmul, MIN_ONEDNN_ROWS - TALL_ROW_MULTIPLE, False),
        (matmul, MIN_ONEDNN_ROWS + 1, False),
        (matmul, MIN_ONEDNN_ROWS + TALL_ROW_MULTIPLE, True),
        (consistent_matmul, 0, False),
        (consistent_matmul, 1, True),
        (consistent_matmul, MIN_ONEDNN_ROWS + 1, True),
    ],
)
def test_which_batches_use_onednn(multiply, count, uses_onednn, rng):
    rows, matrix = random_tensor(rng, count, 8), random_tensor(rng, 8, 4)
    with onednn(enabled=True) as spy:
        actual = multiply(rows, matrix)
    assert spy.called == uses_onednn
    np.testing.assert_allclose(actual, rows.double() @ matrix.double(), rtol=0, atol=1e-5)


def test_every_linear_layer_scores_a_tall_batch_through_onednn(detector, players):
    blueprint = detector.model.blueprint
    kinds = [layer.kind for layer in blueprint.encoder + blueprint.decoder + blueprint.sphere]
    with onednn(enabled=True) as spy:
        detector.score(players)
    # The Emphasis layer makes one more product.
    assert spy.call_count == kinds.count("Linear") + 1


def test_a_detector_gives_the_same_scores_from_both_libraries(detector, bots, rng):
    rows = np.concatenate([bots, game.players(5000, rng)])
    assert_same_scores_from_both_libraries(detector, rows)


@pytest.mark.parametrize("noise", [1, 0.05])
def test_projected_rows_get_the_same_scores_from_both_libraries(rng, noise):
    rows = rng.normal(size=(3000, 8)) @ rng.normal(size=(8, 784)) + noise * rng.random((3000, 784))
    detector = ringfence.fit(rows[:2000], device="cpu")
    assert detector.model.blueprint.projection
    assert_same_scores_from_both_libraries(detector, rows[2000:])


def test_a_callers_reduced_precision_is_set_aside_and_then_restored(request):
    switches = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    for switch in switches:
        request.addfinalizer(partial(setattr, switch, "fp32_precision", switch.fp32_precision))
        switch.fp32_precision = "tf32"
    seen = []

    def network(rows):
        seen.extend(switch.fp32_precision for switch in switches)
        return rows

    run_in_slices(network, np.ones((1, 2), np.float32), CPU)
    assert seen + [switch.fp32_precision for switch in switches] == ["ieee"] * 2 + ["tf32"] * 2
