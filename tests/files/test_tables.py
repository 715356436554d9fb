"""A table gives the same scores however it was saved, or a message that names the cause."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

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


def workbook(frame, **options):
    frame.to_excel(content := io.BytesIO(), index=False, **options)
    return content.getvalue()


def with_column(frame, name, value, kind):
    table = pa.table(frame.drop(columns=name, errors="ignore"))
    column = pa.array(np.broadcast_to(value, len(frame)).tolist(), kind)
    pq.write_table(table.append_column(name, column), content := io.BytesIO())
    return content.getvalue()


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
    "Parquet in an unknown zone": lambda f: with_column(
        f, "time", f.time.dt.as_unit("ms").astype(int), pa.timestamp("ms", "Nowhere/Land")
    ),
    "Parquet with endless dates": lambda f: with_column(f, "expires", 2**31 - 1, pa.date32()),
    "label and text columns": lambda f: csv(f.assign(Class=0, region="EU")),
    "epoch microseconds": lambda f: csv(f.assign(time=f.time.dt.as_unit("us").astype(int))),
    "epoch nanoseconds": lambda f: csv(f.assign(time=f.time.dt.as_unit("ns").astype(int))),
    "date and time": lambda f: csv(f.assign(time=f.time.dt.time, date=f.time.dt.date)),
    "workbook": workbook,
    "workbook with a title": lambda f: workbook(f, startrow=2, startcol=1),
    "Parquet with an index": lambda f: f.set_index(["player_id", "time"]).to_parquet(),
    "nested JSON Lines": lambda f: "\n".join(
        json.dumps({"player": {"id": r.pop("player_id")}, "time": str(r.pop("time")), "stats": r})
        for r in f.to_dict("records")
    ),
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
        (lambda f: csv(f).encode("utf-16"), "row 1 is not UTF-8 text"),
        (lambda f: csv(f).encode().replace(b"p7,", b"p\xe9,"), "row 9 is not UTF-8 text"),
        (lambda f: csv(f.assign(duels="x", chat_messages="y")), "'y' is not a plain number; row 2"),
        (lambda f: csv(f.assign(player_id="7.65612E+16")), "has lost digits"),
        (lambda f: csv(f.iloc[:, :-2]), "', no columns are named '"),
        (lambda f: '# an export\n{"duels": 1}', "line 1 is not JSON"),
        (lambda f: "a;b\n1.250;3\n980;4\n", "decimals or thousands"),
        (lambda f: '{"duels": 1}\n{"\\ud800": 1}', "line 2 is not JSON"),
        (lambda f: workbook(f.assign(duels="x"), startrow=2, startcol=1), "row 4, column 'duels'"),
        (lambda f: with_column(f, "time", 2**31 - 1, pa.date32()), "row 1, column 'time'"),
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
    outcome = run("train", "--from", "table", "--store", "new")
    assert ringfence.load("new").feature_names == game.FEATURES
    assert "'region' (always the same text)" in outcome.err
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


@pytest.mark.parametrize("compression", ["gz", "bz2", "zst"])
@pytest.mark.parametrize("form", ["semicolons and decimal commas", "flat JSON Lines"])
def test_a_compressed_file_is_read_whole_or_not_at_all(frame, compression, form):
    path = Path(f"table.{compression}")
    with pa.output_stream(path, compression="detect") as file:
        file.write(SAVED[form](frame).encode())
    assert run("score", path).rows == scored(csv(frame)).rows
    path.write_bytes(path.read_bytes()[:-20])
    assert run("score", path).code == 1


@pytest.mark.parametrize("encoding", ["cp949", "utf-16", "UTF8"])
def test_an_encoding_can_be_named(frame, encoding):
    frame.loc[0, "player_id"] = "검사"
    saved = csv(frame).encode(encoding)
    assert scored(saved, "--encoding", encoding).rows == scored(csv(frame)).rows


def test_a_folder_of_parquet_and_sparks_vectors(frame):
    expected = [row["score"] for row in scored(csv(frame)).rows]
    frame.assign(server=["a"] * 10 + ["b"] * 20).to_parquet("day", partition_cols=["server"])
    Path("day/_SUCCESS").touch()
    rows = run("score", "day", "--carry-fields", "server").rows
    assert [row["score"] for row in rows] == expected
    assert [row["server"] for row in rows] == ["a"] * 10 + ["b"] * 20

    def vector(number, row):
        kept = np.flatnonzero(row != 0)
        if number % 2:
            return {"type": 1, "size": None, "indices": None, "values": row.tolist()}
        return {"type": 0, "size": len(row), "indices": kept.tolist(), "values": row[kept].tolist()}

    vectors = list(map(vector, range(30), frame[list(game.FEATURES)].to_numpy()))
    pq.write_table(pa.table({"features": vectors}), "vectors.parquet")
    assert [row["score"] for row in run("score", "vectors.parquet").rows] == expected


def test_labels_in_words_need_the_normal_one_and_two_label_columns_are_a_question(frame):
    Path("table").write_text(csv(frame.assign(Label=["BENIGN"] * 27 + ["DDoS", "Bot", "DDoS"])))
    assert "--normal" in run("evaluate", "table").err
    assert "30 events, 3 of them anomalies" in run("evaluate", "table", "--normal", "benign").out
    assert "has the label 'Human'" in run("evaluate", "table", "--normal", "Human").err
    Path("table").write_text(csv(frame.assign(Class=[0, 1] * 15, is_bot=[0] * 29 + [1])))
    assert "could be 'Class' or 'is_bot': say which with --label" in run("evaluate", "table").err
    assert "1 of them anomalies" in run("evaluate", "table", "--label", "is_bot").out


PYTHON_FORMS = {
    "dicts": lambda f: f.to_dict("records"),
    "a dict of columns": lambda f: f.to_dict("list"),
    "labelled rows": lambda f: [row[::-1] for _, row in f.iterrows()],
    "named tuples": lambda f: list(f[f.columns[::-1]].itertuples()),
    "nullable": lambda f: f.astype("Float32"),
    "nullable values": lambda f: f.astype("Float32").to_numpy(),
    "a sparse frame": lambda f: f.astype(pd.SparseDtype("float32", 0)),
    "a sparse matrix": lambda f: scipy.sparse.csr_matrix(f.to_numpy()),
    "masked": lambda f: np.ma.masked_array(f.fillna(9).to_numpy(), f.isna().to_numpy()),
    "quoted": lambda f: f.astype(float).map(str),
    "indexed": lambda f: f.set_index(pd.Index(range(0, 900, 30), name="when")),
}


@pytest.mark.parametrize("form", PYTHON_FORMS.values(), ids=PYTHON_FORMS)
@pytest.mark.filterwarnings("ignore:columns of")
def test_python_reads_rows_in_any_usual_form(detector, players, form):
    players[0, 1] = np.nan
    frame = pd.DataFrame(players[:30], columns=game.FEATURES)
    np.testing.assert_array_equal(detector.score(form(frame)).score, detector.score(frame).score)


def test_one_labelled_row_goes_by_its_labels(detector, players):
    row = pd.Series(players[0], game.FEATURES)[::-1]
    for given in (row, row.to_dict()):
        assert detector.score(given).score == detector.score(players[0]).score


def test_one_column_is_one_feature_and_labels_are_not_taken_for_rows(rng):
    gold = pd.Series(rng.normal(400, 30, 300), name="gold")
    detector = ringfence.fit(gold, alert_rate=0.01)
    for rows in (
        pd.Series([400, 9000], ["ann", "bob"]),
        [400, 9000],
        [{"gold": 400}, {"Gold": 9000}],
    ):
        assert detector.score(rows).anomaly.tolist() == [False, True]
    with pytest.raises(ringfence.RingfenceError, match="fit takes no labels"):
        ringfence.fit(gold.to_frame(), np.zeros(300))
