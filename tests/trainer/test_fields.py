"""What becomes a feature, by the same rules on a topic, in a file and in Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ringfence
from ringfence import rows as python_rows
from ringfence.files import Columns, open_file
from ringfence_core.sample import segment_hashes
from ringfence_core.sources import RecordSource
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.names import Roles
from ringfence_schemas.rows import rearranged
from tests.harness import records_of, run

pytestmark = pytest.mark.filterwarnings("ignore:columns of")
ROWS, NOW = 600, 1_798_761_600
BASE = ("hours", "chats")


def frame_with(rng, **columns):
    return pd.DataFrame(
        {"hours": rng.gamma(5, size=ROWS), "chats": rng.poisson(9, ROWS), **columns}
    )


def topic(events, roles=None):
    records = records_of(*(json.dumps(each).encode() for each in events))
    return RecordSource("inputs", lambda: iter([records]), decoder=Decoder(roles))


def from_topic(frame, roles=None):
    return topic(frame.to_dict("records"), roles).training_layout(None)


def from_file(frame, roles=None):
    frame.to_csv("day.csv", index=False)
    return open_file(Path("day.csv"), Columns(roles or Roles())).training_layout(None)


def from_python(frame):
    return python_rows.survey(frame)[0]


each_source = pytest.mark.parametrize("layout_of", [from_topic, from_file, from_python])
NOT_FEATURES = {
    "counter": lambda rng: np.arange(ROWS),
    "shuffled counter": lambda rng: rng.permutation(ROWS) + 5000,
    "steam": lambda rng: 76_561_198_000_000_000 + rng.integers(10**9, size=ROWS),
    "invoice_no": lambda rng: rng.zipf(1.5, ROWS) % 50 + 40_000,
    "seconds": lambda rng: NOW + np.sort(rng.uniform(0, 86_400, ROWS)),
    "shuffled": lambda rng: 1000 * NOW + rng.integers(10**8, size=ROWS),
    "day": lambda rng: rng.integers(20270101, 20270108, ROWS),
    "joined": lambda rng: [f"2026-0{m}-11 08:00" for m in rng.integers(1, 9, ROWS)],
    "member": lambda rng: rng.integers(1, 300, ROWS),
    "GUILDID": lambda rng: rng.integers(1, 30, ROWS),
    "month": lambda rng: rng.integers(202701, 202704, ROWS),
    "signup_day": lambda rng: rng.integers(20_800, 20_803, ROWS),
    "who": lambda rng: [f"p{n}" for n in rng.integers(50, size=ROWS)],
    "peer": lambda rng: [f"10.0.0.{n}" for n in rng.integers(5, size=ROWS)],
    "chat": lambda rng: ["".join(rng.choice(list("abc de"), 30)) for _ in range(ROWS)],
}
FEATURES = {
    "bytes": lambda rng: rng.lognormal(15, 2, ROWS).astype(int),
    "level": lambda rng: rng.integers(1, 100, ROWS),
    "roll": lambda rng: rng.integers(10_000, size=ROWS),
    "bank": lambda rng: rng.normal(5e9, 100, ROWS).round(),
    "debt": lambda rng: rng.normal(1e9, 100, ROWS),
    "per_account": lambda rng: rng.poisson(3, ROWS),
    "gold_in_account": lambda rng: rng.integers(1000, 9000, ROWS),
    "idle": lambda rng: rng.integers(10**6, 10**8, ROWS) * (rng.random(ROWS) < 0.3),
    "port": lambda rng: rng.choice(["80", "443", "0x0303"], ROWS),
    "vip": lambda rng: rng.random(ROWS) < 0.2,
    "region": lambda rng: rng.choice(["EU", "NA", "KR"], ROWS),
}


@each_source
def test_ids_clocks_and_free_text_are_not_learned_whatever_their_names(layout_of, rng):
    columns = {name: make(rng) for name, make in (NOT_FEATURES | FEATURES).items()}
    layout = layout_of(frame_with(rng, **columns))
    assert layout.fields == (*BASE, *FEATURES)
    assert layout.categories[0].values == ("EU", "KR", "NA")
    assert layout.roles.time == "seconds"


@each_source
def test_what_could_be_either_is_one_question(layout_of, rng):
    frame = frame_with(
        rng, ticket=rng.integers(10**6, 10**7, 200).repeat(3), size=rng.normal(1.5e9, 1e8, ROWS)
    )
    with pytest.raises(ringfence.RingfenceError, match=r"'ticket' could.*'size' could.*--feature"):
        layout_of(frame)


@pytest.mark.parametrize("layout_of", [from_topic, from_file])
def test_the_answer_is_remembered_and_a_refit_asks_no_question(layout_of, rng):
    frame = frame_with(rng, **{n: rng.integers(10**6, 10**7, 200).repeat(3) for n in "abc"})
    first = layout_of(frame, Roles(entity="A", feature=("b",), ignore=("c",)))
    later = topic(frame.assign(d=frame.a).to_dict("records"))
    assert first.fields == later.training_layout(first).fields == (*BASE, "b")
    assert next(later.batches(first)).entities == frame.a.tolist()


@each_source
def test_values_overrule_a_role_that_the_name_suggests(layout_of, rng):
    times = 1000 * NOW + np.arange(ROWS)
    frame = frame_with(
        rng,
        device=rng.choice(["ios", "pc"], ROWS),
        created_at="2019-03-04",
        time=rng.gamma(9, size=ROWS),
        user_id=[f"p{n}" for n in range(ROWS)],
        timestamp=times,
        tier=rng.choice(np.array([1, "2.50", True, "vip"], object), ROWS),
        **{"class": rng.choice(["mage", "tank"], ROWS), "cpu.user": rng.random(ROWS)},
    )
    layout = layout_of(frame)
    assert layout.fields == (*BASE, "time", "cpu.user", "device", "tier", "class")
    assert sorted(map(str.lower, layout.categories[1].values)) == ["1", "2.50", "true", "vip"]
    unaware = layout_of(frame[list(BASE)])
    for each in (layout, unaware):
        (sent,) = topic(frame.to_dict("records")).batches(each)
        read = python_rows.read(frame, each, skipped=())
        assert (sent.entities, sent.ts) == (read.entities, read.times)
        assert (sent.entities, sent.ts) == (frame.user_id.tolist(), times.tolist())


def test_a_duration_named_time_dates_nothing_in_1970(rng):
    frame = frame_with(rng, time=rng.integers(1, 90, ROWS))
    layout = from_python(frame[list(BASE)])
    assert set(next(topic(frame.to_dict("records")).batches(layout)).ts) == {1_700_000_000_000}
    dated = frame.assign(date="2027-01-01")
    assert set(python_rows.read(dated, layout, skipped=()).times) == {1000 * NOW}


def test_odd_columns_of_a_frame_stop_nothing_that_does_not_need_them(rng):
    frame = frame_with(rng, date="01/02/2027", position=[[1.0, 2.0]] * ROWS)
    frame["band"] = pd.cut(frame.hours, 3)
    assert from_python(frame).fields == (*BASE, "band")
    modes = pl.Series(rng.choice(["a", "b"], ROWS), dtype=pl.Categorical)
    assert from_python(pl.from_pandas(frame[list(BASE)]).with_columns(mode=modes)).categories


def test_a_frames_index_is_no_feature(rng):
    frame = frame_with(rng, rank=rng.poisson(5, ROWS))
    assert from_python(frame.sample(frac=0.5, random_state=0).set_index("rank")).fields == BASE


def test_the_trainer_names_each_field_that_it_passes_over(rng):
    events = frame_with(rng, tags=[["a"]] * ROWS, time=NOW + np.arange(ROWS)).to_dict("records")
    events[0]["seldom"] = 1
    lines = (json.dumps({"features": event}) for event in events)
    Path("day.jsonl").write_text("\n".join(lines))
    logged = run("train", "--from", "day.jsonl").err
    assert all(f'"{name}": "' in logged for name in ("tags", "time", "seldom"))


@pytest.mark.parametrize("source", ["topic", "file"])
def test_a_producer_that_leaves_zeros_out_is_noticed_unless_it_sends_nulls(source, rng):
    frame = frame_with(rng, trades=rng.poisson(0.3, ROWS), reports=rng.poisson(0.03, ROWS))

    def read(events):
        Path("day.jsonl").write_text("\n".join(map(json.dumps, events)))
        events = topic(events) if source == "topic" else open_file(Path("day.jsonl"))
        layout = events.training_layout(None)
        return pd.DataFrame(next(events.batches(layout)).features, columns=layout.fields)

    events = [{name: v for name, v in row.items() if v} for row in frame.to_dict("records")]
    np.testing.assert_allclose(read(events)[frame.columns], frame, rtol=1e-6)
    events[0]["hours"] = None
    assert read(events).trades.isna().any()


def test_a_large_value_keeps_its_spread_in_scores_reasons_and_later_layouts(rng):
    frame = frame_with(rng, bank=rng.normal(5e9, 100, ROWS))
    for rows in (frame, frame.to_numpy()):
        detector, row = ringfence.fit(rows, alert_rate=0.01), [5, 9, 5e9 + 3000]
        assert detector.score([[5, 9, 5e9], row]).anomaly.tolist() == [False, True]
        reason = detector.explain(row)[0][0]
        assert reason.observed == pytest.approx(5e9 + 3000, abs=0.01)
        assert reason.expected == pytest.approx(5e9, abs=400)
    old, new = from_python(frame), from_python(frame.assign(bank=frame.bank + 50_000))
    moved = rearranged(python_rows.read(frame, old).features, old, new)
    np.testing.assert_allclose(moved + new.offsets, frame, atol=0.01)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = frame_with(rng, **{name: FEATURES[name](rng) for name in ("bank", "vip", "region")})
    detector = ringfence.fit(frame.assign(server=["a", "b"] * (ROWS // 2)), segment_by="server")
    return detector, tmp_path_factory.mktemp("mixed")


EVENT = st.fixed_dictionaries(
    {
        "Player": st.sampled_from([1038, "1038", 1038.0, "Zoe\u0308", "p-1"]),
        "timestamp": st.sampled_from(
            [NOW, NOW + 0.25, 1000 * NOW, 10**9 * NOW, "2027-01-01T09:00:00.5+09:00", "31.01.2027"]
        ),
        "HOURS": st.floats(0, 1e40) | st.sampled_from(["2.50", "1e1", None, "n/a"]),
        "chats": st.integers(0, 10**20),
        "bank": st.floats(5e9 - 1e4, 5e9 + 1e4),
        "vip": st.booleans() | st.sampled_from(["TRUE", 0]),
        "region": st.sampled_from(["EU", "eu", "NA", "Mars", None]),
        "server": st.sampled_from(["a", "B", 3, None]),
    }
)


@settings(max_examples=40)
@given(events=st.lists(EVENT, min_size=2, max_size=4))
def test_a_topic_files_and_python_give_the_same_features_entity_time_and_score(mixed, events):
    (detector, folder), frame = mixed, pd.DataFrame(events, dtype=object)
    layout = detector.model.layout
    frame.to_csv(folder / "day.csv", index=False)
    frame.map(lambda cell: None if cell is None else str(cell)).to_parquet(folder / "day.parquet")
    (folder / "day.jsonl").write_text("\n".join(map(json.dumps, events)))
    (sent,) = topic(events).batches(layout)
    assert len(sent) == len(events)
    scores = detector.model.score(sent.features, segments=segment_hashes(sent.segments)).score

    def assert_same(features, entities, times, segments):
        np.testing.assert_array_equal(features, sent.features)
        assert list(map(str, entities)) == list(map(str, sent.entities))
        assert (times, segments) == (sent.ts, sent.segments)

    for name in ("day.csv", "day.parquet", "day.jsonl"):
        (batch,) = open_file(folder / name).batches(layout)
        assert_same(batch.features, batch.entities, batch.ts, batch.segments)
    for rows in (events, frame):
        read = python_rows.read(rows, layout, skipped=())
        assert_same(read.features, read.entities, read.times, read.segments)
        np.testing.assert_array_equal(detector.score(rows).score, scores)
