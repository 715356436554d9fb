import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ringfence
from ringfence import RingfenceError
from ringfence.demo import game
from ringfence_core.store.documents import Training
from ringfence_core.store.files import Files
from ringfence_core.store.models import ModelStore
from tests.harness import run


@pytest.mark.parametrize("location", ["models", "memory://bucket/models"])
def test_a_loaded_model_scores_as_the_saved_one(detector, players, location):
    version = detector.save(location)
    loaded = ringfence.load(location, device="cpu")
    assert (loaded.version, loaded.feature_names) == (version, detector.feature_names)
    np.testing.assert_array_equal(loaded.score(players).score, detector.score(players).score)


def test_a_new_version_leaves_the_old_one_as_it_was(detector):
    first = detector.save("models")
    files = {path: path.read_bytes() for path in Path("models/versions", first).iterdir()}
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    second = detector.save("models")
    assert ModelStore("models").current() == second != first
    assert files == {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("name", ["weights.safetensors", "manifest.json"])
@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b.replace(b"1", b"3")])
def test_a_damaged_file_is_refused(detector, name, damage):
    path = Path("models/versions", detector.save("models"), name)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RingfenceError, match=f"{name} is damaged"):
        ringfence.load("models")


def test_a_later_format_asks_for_an_upgrade(detector):
    Path("models/versions", detector.save("models"), "manifest.json").write_text(
        json.dumps({"format": 99})
    )
    with pytest.raises(RingfenceError, match=r"format 99.*upgrade"):
        ringfence.load("models")


@pytest.mark.parametrize(("root_mode", "hidden"), [(None, 0o077), (0o755, 0o077), (0o2750, 0o007)])
def test_other_users_cannot_read_a_store_unless_its_group_is_set_up_to(detector, root_mode, hidden):
    if root_mode:
        Path("models").mkdir()
        Path("models").chmod(root_mode)
    detector.save("models")
    modes = [path.stat().st_mode for path in Path("models").rglob("*")]
    assert modes and not any(mode & hidden for mode in modes)
    assert all(mode & 0o040 for mode in modes) == (hidden == 0o007)


def test_a_file_is_synced_before_it_is_renamed_and_its_folder_after(monkeypatch):
    synced = []

    def note(descriptor):
        synced.append((os.fstat(descriptor).st_ino, Path("models/a/b").exists()))

    monkeypatch.setattr(os, "fsync", note)
    Files("models").write("a/b", b"content")
    file, folder = (Path(name).stat().st_ino for name in ("models/a/b", "models/a"))
    assert {(file, False), (folder, True)} <= set(synced)


def test_a_copied_model_keeps_what_the_next_refit_cleans_by(detector, rng):
    detector.save("first")
    ringfence.load("first").save("models")
    farm = game.profiles(game.BOTS["gold farmer"], 200, rng)
    np.save("day.npy", np.concatenate([game.players(10_000, rng), farm]))
    assert run("train", "--from", "day.npy").code == 0
    assert ringfence.load("models").score(farm).anomaly.mean() > 0.95


def test_an_empty_store_says_how_to_train():
    with pytest.raises(RingfenceError, match="ringfence train"):
        ringfence.load("models")


def test_a_reader_never_sees_half_a_model_while_others_write(detector):
    store = ModelStore("models")
    detector.save("models")
    with ThreadPoolExecutor(2) as pool:
        writes = [
            pool.submit(lambda: store.promote(store.add(detector.model, Training("test"))))
            for _ in range(30)
        ]
        seen = {store.load().version for _ in range(100)}
    assert len(seen) > 1
    assert not any(write.exception() for write in writes)


def test_a_password_in_the_url_stays_out_of_messages():
    with pytest.raises(RingfenceError, match="bucket/models") as refusal:
        ringfence.load("memory://user:hunter2@bucket/models?token=hunter2")
    assert "hunter2" not in str(refusal.value)
