"""A table gives the same scores however it was saved, or a message that names the cause."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ringfence
from ringfence.demo import game
from tests.harness import RESULT_FIELDS, run


@pytest.fixture
def frame(detector, players):
    detector.save("models")
    frame = pd.DataFrame(players[:30], columns=game.FEATURES)
    frame.insert(0, "player_id", [f"p{n}" for n in range(30)])
    frame.insert(1, "time", pd.date_range("2027-01-02 08:30", periods=30, freq="D"))
    return frame


def scored(content, *options):
    Path("table").write_bytes(content.encode() if isinstance(content, str) else content)
    return run("score", "table", *options)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


SAVED = {
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "tabs": lambda f: csv(f, sep="\t"),
    "byte-order mark and CRLF": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "title": lambda f: "Players, January 2027\n\n" + csv(f),
    "padded title": lambda f: "Players" + "," * 15 + "\n" + csv(f),
    "empty rows": lambda f: csv(f).replace("\np3,", "\n\n" + "," * 15 + "\np3,") + "\n\n",
    "spaces": lambda f: csv(f).replace(",", ", "),
    "NA": lambda f: csv(f, na_rep="N/A"),
    "reordered": lambda f: csv(f[f.columns[::-1]]),
    "upper case": lambda f: csv(f.rename(columns=str.upper)),
    "day first": lambda f: csv(f, date_format="%d/%m/%Y %H:%M"),
    "month first": lambda f: csv(f, date_format="%m/%d/%Y %I:%M %p"),
    "epoch seconds": lambda f: csv(f.assign(time=[int(t.timestamp()) for t in f.time])),
    "epoch milliseconds": lambda f: csv(f.assign(time=[1000 * int(t.timestamp()) for t in f.time])),
    "another zone": lambda f: csv(f.assign(time=f.time.dt.tz_localize("UTC").dt.tz_convert("CET"))),
    "Parquet in a zone": lambda f: f.assign(
        time=f.time.dt.tz_localize("UTC").dt.tz_convert("CET")
    ).to_parquet(),
    "label and text columns": lambda f: csv(f.assign(Class=0, region="EU")),
    "Parquet": lambda f: f.to_parquet(),
    "flat JSON Lines": lambda f: "\n".join(
        json.dumps(r, default=str) for r in f.to_dict("records")
    ),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_scores_like_a_clean_one(frame, save):
    assert scored(save(frame)).rows == scored(csv(frame)).rows


def test_score_writes_a_row_for_each_row_in_order(frame, detector, players):
    frame.iloc[1, 2:12] = np.nan
    rows = scored(csv(frame)).rows
    assert list(rows[0]) == RESULT_FIELDS
    assert [row["entity"] for row in rows[:3]] == ["p0", "", "p2"]
    assert rows[0]["ts"] == "1798878600000"
    expected = detector.score(players[2:30]).score
    np.testing.assert_allclose([float(row["score"]) for row in rows[2:]], expected, 1e-4)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda f: csv(f.assign(duels=[0, 0, "many", *[0] * 27])), "row 4, column 'duels': 'many'"),
        (lambda f: csv(f.assign(duels="1,234")), "row 2, column 'duels': '1,234'"),
        (lambda f: csv(f.drop(columns="duels")), "no columns are named 'duels'"),
        (lambda f: csv(f) + "p30,1\n", "row 32 has 2 cells"),
        (lambda f: csv(f[:3], date_format="%d/%m/%Y"), "its day or its month first"),
        (lambda f: csv(f).encode("utf-16"), "not UTF-8"),
        (lambda f: "a;b\n1.250;3\n980;4\n", "decimals or thousands"),
        (lambda f: "", "no rows"),
    ],
)
def test_what_cannot_be_read_is_named(frame, save, message):
    outcome = scored(save(frame))
    assert (outcome.code, outcome.out) == (1, "")
    assert message in outcome.err


def test_entities_stay_text_in_a_spreadsheet(frame):
    frame.loc[:3, "player_id"] = ["=1+1", "@x", 'a,"b', "-7"]
    assert [row["entity"] for row in scored(csv(frame)).rows[:4]] == ["'=1+1", "'@x", 'a,"b', "-7"]


def test_training_learns_no_id_time_or_label_and_drops_no_text_silently(frame):
    Path("table").write_text(csv(frame.assign(Class=0, region="EU")))
    assert "column 'region'" in run("train", "--from", "table", "--store", "new").err
    outcome = run("train", "--from", "table", "--store", "new", "--ignore", "region")
    assert ringfence.load("new").feature_names == game.FEATURES
    assert "'Class' (label)" in outcome.err and "--label heeds them" in outcome.err


def test_frames_go_by_column_name(frame, detector, players):
    shuffled = frame[frame.columns[::-1]]
    for rows in (shuffled, pl.from_pandas(shuffled)):
        np.testing.assert_array_equal(
            detector.score(rows).score, detector.score(players[:30]).score
        )


def test_embed_writes_each_rows_code(frame, detector, players):
    np.save("rows.npy", players[:5])
    codes = [
        [float(cell) for cell in list(row.values())[2:]] for row in run("embed", "rows.npy").rows
    ]
    np.testing.assert_allclose(codes, detector.embed(players[:5]), atol=1e-4)
