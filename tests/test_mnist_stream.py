"""Digits to `inputs`, a model from the topic, alerts out. `--data` runs it on all of MNIST."""

from pathlib import Path

import numpy as np
import pytest

from ringfence.demo import digits
from tests.harness import events

ALERT_RATE = 0.01


@pytest.fixture
def images(request, rng):
    """The training ones, and the test images by kind."""
    noise = digits.noise(100, rng)
    if folder := request.config.getoption("--data"):
        data = request.config.invocation_params.dir / Path(folder)
        mnist, letters = np.load(data / "mnist.npz"), np.load(data / "letters.npz")
        test, is_one = mnist["x_test"], mnist["y_test"] == 1
        kinds = {"one": test[is_one], "other": test[~is_one], "noise": noise}
        letter_a = letters["x_test"][letters["y_test"] == 0]
        return mnist["x_train"][mnist["y_train"] == 1], kinds | {"letter": letter_a}
    training, test = np.split(rng.permutation(digits.handwritten_ones()), [1700])
    return training, {"one": test, "noise": noise, "letter": digits.letters_a(100, rng)}


def test_a_model_trained_from_the_topic_flags_noise_and_letters(stream, images):
    training, kinds = images

    def publish(rows, prefix):
        # Keys spread them, for the embedded broker keeps only a few MB a partition.
        stream.publish(events(rows, prefix), [b"%d" % n for n in range(len(rows))])

    publish(training, "training")
    assert stream.run("train", "--shape", "1,28,28", alert_rate=ALERT_RATE).code == 0
    test = np.concatenate(list(kinds.values()))
    publish(test, "e")
    stream.work(len(training) + len(test), alert_rate=ALERT_RATE)

    results = [result for result in stream.results() if result.id.startswith("e-")]
    results.sort(key=lambda result: int(result.id[2:]))
    assert [result.id for result in results] == [f"e-{n}" for n in range(len(test))]
    np.save("test.npy", test)
    offline = stream.run("score", "test.npy", alert_rate=ALERT_RATE).rows
    scores = np.array([[r.score, float(o["score"])] for r, o in zip(results, offline, strict=True)])
    np.testing.assert_allclose(*scores.T, rtol=1e-4, atol=1e-5)
    assert [r.anomaly for r in results] == [row["anomaly"] == "true" for row in offline]

    alerted = {alert.id for alert in stream.alerts()}
    flagged = np.array([result.id in alerted for result in results])
    assert flagged.tolist() == [result.anomaly for result in results]
    kind = np.repeat(list(kinds), list(map(len, kinds.values())))
    share = {name: float(flagged[kind == name].mean()) for name in kinds}
    print(f"flagged: {share}; largest difference from the file's scores: {np.ptp(scores, 1).max()}")
    assert share["noise"] == 1
    assert share["letter"] > 0.95
    assert ALERT_RATE / 10 < share["one"] < ALERT_RATE * 3
