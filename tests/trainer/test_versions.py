"""`ringfence train` and `ringfence models`, on one store."""

import json
import os
import resource
import subprocess
from datetime import UTC, datetime, time
from pathlib import Path

import numpy as np
import pytest

import ringfence
from ringfence_core.store.files import Files
from ringfence_core.store.lifecycle import roll_back
from ringfence_core.store.models import ModelStore
from ringfence_trainer.schedule import next_run
from tests.harness import RINGFENCE, events, run, until


@pytest.fixture
def train(players):
    np.save("rows.npy", players)

    def train(*options, file="rows.npy"):
        return run("train", "--from", file, *options)

    return train


def current():
    return ModelStore("models").current()


def test_a_version_records_how_it_was_made(train):
    train()
    version = train("--seed", 7).out.strip()
    shown = json.loads(run("models", "show").out)
    assert (shown["version"], shown["alert_rate"], shown["preset"]) == (version, 0.001, "default")
    assert shown["training"].items() >= {"source": "rows.npy", "seed": 7}.items()
    assert shown["training"]["rows"]["read"] == 1000
    assert {"soundness", "alert rate", "recall"} < {c["name"] for c in shown["training"]["gate"]}


def test_a_refused_version_is_kept_and_can_be_promoted_by_hand(train, players):
    first = train().out.strip()
    players[:, 2] = 0
    np.save("retired.npy", players)
    outcome = train(file="retired.npy")
    assert (outcome.code, current()) == (3, first)
    assert "failed: no stuck feature" in run("models").out
    assert ModelStore("models").last_refit().outcome == "refused"
    assert run("models", "promote", outcome.err.split()[-1]).code == 0
    assert current() != first
    assert train(file="retired.npy").code == 0


def test_a_rollback_holds_until_someone_promotes(train):
    first, second, _ = (train().out.strip() for _ in range(3))
    assert run("models", "rollback", "--dry-run").code == 1
    run("models", "rollback")
    assert current() == second
    held = train()
    assert (held.code, current()) == (3, second)
    assert "rollback" in held.err
    run("models", "rollback")
    assert current() == first
    assert "no earlier version" in run("models", "rollback").err
    run("models", "promote", first)
    assert train().code == 0


@pytest.mark.parametrize("moment", ["history/", "current.json"])
def test_a_rollback_just_before_the_trainers_write_stands(train, monkeypatch, moment):
    first, _ = (train().out.strip() for _ in range(2))
    write, pending = Files.write, [first]

    def write_after_a_rollback(files, path, content):
        if pending and path.startswith(moment):
            roll_back(ModelStore("models"), pending.pop())
        write(files, path, content)

    monkeypatch.setattr(Files, "write", write_after_a_rollback)
    assert (train().code, current()) == (3, first)
    assert "current, held" in run("models").out


@pytest.mark.parametrize("room", [100_000, 0], ids=["nearly full", "full"])
def test_a_full_disk_is_named_and_recorded_and_leaves_no_partial_file(train, room):
    first = train().out.strip()
    before = set(Path("models").rglob("*"))
    done = subprocess.run(
        [RINGFENCE, "train", "--from", "rows.npy"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, current()) == (1, first)
    assert "weights.safetensors" in done.stderr.splitlines()[-1]
    last = ModelStore("models").last_refit()
    assert (last and last.outcome) == ("failed" if room else None)
    assert set(Path("models").rglob("*")) <= before


def test_the_partial_file_of_a_killed_writer_is_removed_by_a_later_refit(train):
    train()
    stale, in_use = Path("models/history/.draft-1"), Path("models/history/.draft-2")
    stale.touch()
    in_use.touch()
    os.utime(stale, (0, 0))
    train()
    assert (stale.exists(), in_use.exists()) == (False, True)


def test_a_rollback_reaches_a_running_worker(one_stream, detector, players):
    first, _ = (detector.save(one_stream.settings.store) for _ in range(2))
    with one_stream.worker() as handled:
        one_stream.publish(events(players[:1]))
        handled(1)
        one_stream.run("models", "rollback")

        def served_by_first():
            one_stream.publish(events(players[:1]))
            return first in {result.model for result in one_stream.results()}

        until(served_by_first)


def test_pruning_keeps_what_served_within_the_appeal_period(detector):
    versions = [detector.save("models") for _ in range(4)]
    unfinished = Path("models/versions/20200101-000000-00000000")
    unfinished.mkdir()
    run("models", "prune")
    assert set(ModelStore("models").versions()) == set(versions)
    run("models", "prune", "--appeal-period", "0.000001s", "--dry-run")
    assert set(ModelStore("models").versions()) == set(versions)
    run("models", "prune", "--appeal-period", "0.000001s")
    assert set(ModelStore("models").versions()) == set(versions[2:])


def test_a_writer_that_dies_at_any_step_leaves_a_whole_store(detector, monkeypatch):
    detector.save("models")
    move, moves_left = Path.replace, []

    def dying_move(*arguments, **options):
        if not moves_left:
            raise SystemExit
        moves_left.pop()
        move(*arguments, **options)

    monkeypatch.setattr(Path, "replace", dying_move)
    for steps in range(5):
        moves_left[:] = range(steps)
        with pytest.raises(SystemExit):
            detector.save("models")
        assert ringfence.load("models").version == current()
        assert run("models").code == 0


@pytest.mark.usefixtures("train")
def test_two_trainers_at_once_leave_a_whole_store():
    trainers = [subprocess.Popen([RINGFENCE, "train", "--from", "rows.npy"]) for _ in range(2)]
    assert sorted(trainer.wait() for trainer in trainers) in ([0, 0], [0, 3])
    assert ringfence.load("models").version in ModelStore("models").versions()


def test_the_schedule_keeps_trying_until_there_is_traffic(one_stream, players):
    trainer = one_stream.start("train", train_at="03:00", alert_rate=0.01)
    until(lambda: trainer.logged("refit not promoted"))
    one_stream.publish(events(players))
    until(lambda: trainer.logged("model promoted"))
    until(lambda: "T03:00:00" in trainer.logged("next refit")[-1]["at"])


def test_the_next_run_is_the_next_time_the_clock_shows_it():
    now = datetime(2027, 1, 31, 3, tzinfo=UTC)
    assert next_run(now, time(3, 1)) == now.replace(minute=1)
    assert next_run(now, time(3)) == now.replace(month=2, day=1)
