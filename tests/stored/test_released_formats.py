"""Files that a release wrote keep opening. Never regenerate them: add a folder for a new format.

Each folder has a store with its verdicts, a recording of simulated game traffic, and the scores
that the release gave it.
"""

import csv
import shutil
from pathlib import Path

import pytest

import ringfence
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.store import VerdictStore
from tests.harness import run

RELEASES = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


@pytest.mark.usefixtures("release")
def test_a_stored_model_gives_a_recording_the_scores_it_gave():
    with Path("scores.csv").open() as file:
        then = list(csv.DictReader(file))
    now = run("score", "game.rec").rows
    assert len(now) == len(then) == 101
    for new, old in zip(now, then, strict=True):
        assert (new["id"], new["anomaly"], new["model"]) == (
            old["id"],
            old["anomaly"],
            old["model"],
        )
        assert float(new["score"] or 0) == pytest.approx(float(old["score"] or 0), 1e-3, 1e-3)


@pytest.mark.usefixtures("release")
def test_a_stored_model_knows_how_much_calibrated_it():
    store = ModelStore("models")
    counts = store.manifest(store.current()).training.rows
    assert store.load().calibration.size == counts["calibration"]


@pytest.mark.usefixtures("release")
def test_a_stored_model_scores_the_same_after_it_is_saved_in_the_present_format():
    old = ringfence.load("models")
    version = old.version
    old.save("copy")
    new, rows = ringfence.load("copy"), old.model.reference.features
    assert len(new.model.reference) == len(rows) > 0
    assert (
        new.score(rows).score.tolist()
        == ringfence.load("models", version).score(rows).score.tolist()
    )


@pytest.mark.usefixtures("release")
def test_stored_verdicts_reach_a_refit():
    store = ModelStore("models")
    before = store.versions()
    assert [verdict.label for verdict in VerdictStore("models").read()] == [
        "anomalous",
        "normal",
        "incident",
    ]
    Path("models/verdicts").chmod(0o755)
    run("train", "--from", "game.rec")
    assert not Path("models/verdicts").stat().st_mode & 0o007
    (new,) = set(store.versions()) - set(before)
    assert store.manifest(new).training.rows["known_anomalies"] == 1
