"""The queue's commands on a file, with no broker and no database."""

from pathlib import Path

import pandas as pd
import pytest

import ringfence
from ringfence.demo import game
from tests.cases.support import FARM, population
from tests.harness import run


@pytest.fixture
def frame(rng):
    names, rows = population(rng)
    frame = pd.DataFrame(rows, columns=game.FEATURES).assign(player=[*names[:-1], "=cheat\x1b"])
    frame.to_parquet("day.parquet")
    return frame


def listed(*arguments):
    return run(*arguments, "--from", "day.parquet", "--format", "csv").rows


def test_the_command_gives_the_same_queue_as_python_and_keeps_text_as_text(frame):
    expected = [str(each) for each in ringfence.triage(frame).next(30)]
    expected[expected.index("=cheat\x1b")] = "'=cheat\\x1b"
    assert [row["entity"] for row in listed("cases", "--top", 30)] == expected
    assert [each.name for each in Path().iterdir()] == ["day.parquet"]


def test_a_verdict_on_a_files_farm_takes_it_out_of_the_queue(frame):
    (farm,) = listed("farms")
    assert (farm["size"], farm["undecided"]) == ("30", "30")
    label = ["label", "normal", "--farm", farm["farm"], "--events", "day.parquet"]
    assert "'p1' is not a member" in run(*label, "--except", "p1").err
    assert run(*label, "--note", "idle").code == 0
    assert not {row["entity"] for row in listed("cases", "--top", 1000)} & set(FARM)
    verdicts = {(row["entity"], row["state"], row["note"]) for row in listed("verdicts")}
    assert verdicts == {(name, "in force", "idle") for name in FARM}
