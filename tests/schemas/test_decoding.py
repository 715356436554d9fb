import json
import math
import subprocess
import sys

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ringfence_core.survey import LayoutSurvey
from ringfence_schemas import encode_block, encode_event
from ringfence_schemas.batch import as_float32
from ringfence_schemas.dead_letters import dead_letters
from ringfence_schemas.decoding import Decoder, json_format
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_OUTPUT_BYTES
from tests.harness import records_of
from tests.schemas.support import assert_fast_reading_changes_nothing

NAMES = ["a", "b", "c"]
GOOD = msgpack.packb({"features": [1, 2, 3]})
NAN, INF = math.nan, math.inf


def decode(*values, key=None, layout=None):
    return Decoder().decode(records_of(*values, key=key), layout or Layout.named(NAMES))


def as_json(message):
    return json.dumps(message).encode()


def floats(*values):
    return np.array(values, "<f4").tobytes()


@given(arrays(np.float32, 3, elements=st.floats(width=32)).filter(lambda r: np.isnan(r).sum() < 2))
def test_every_form_gives_the_same_row(row):
    listed = row.tolist()
    named = dict(reversed(list(zip(NAMES, listed, strict=True))))
    forms = [
        *(encode({"features": f}) for encode in (msgpack.packb, as_json) for f in (listed, named)),
        msgpack.packb({"features": row.tobytes()}),
        encode_event(row),
        encode_event(row, id=np.int64(1)),
        encode_event(named),
        encode_block([row]),
        encode_block([row[::-1]], names=NAMES[::-1]),
    ]
    np.testing.assert_array_equal(decode(*forms).features, [row] * len(forms))


FORMS = {
    "doubles": msgpack.packb,
    "singles": lambda e: msgpack.packb(
        e | {"features": as_float32(e["features"]).tolist()}, use_single_float=True
    ),
    "bin": lambda e: msgpack.packb(e | {"features": as_float32(e["features"]).tobytes()}),
    "JSON": as_json,
}


@st.composite
def runs(draw, form):
    """Records of one form, of which some may be odd or damaged."""
    width = draw(st.sampled_from([1, 3, 16, 64, 300]))
    rows = draw(arrays(np.float64, (4, width), elements=st.floats(-1e40, 1e40))).tolist()
    odd = st.sampled_from([[], [None], [7], [2**63], [0.5, 0.5]])
    for place, cells in draw(st.dictionaries(st.integers(0, 3), odd, max_size=2)).items():
        rows[place][-1:] = cells
    values = [bytearray(form({"id": n, "features": row, "ts": 5})) for n, row in enumerate(rows)]
    if draw(st.booleans()):
        victim = draw(st.sampled_from(values))
        victim[draw(st.integers(0, len(victim) - 1))] = draw(st.sampled_from(b'[]",1 \xcb\xc0'))
    return Layout(width), list(map(bytes, values))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@given(data=st.data())
def test_a_run_is_read_as_its_records_are_one_by_one(form, data):
    layout, values = data.draw(runs(form))
    assert_fast_reading_changes_nothing(values, layout)


def test_json_is_read_without_simdjson(monkeypatch):
    monkeypatch.setattr(json_format, "HAS_SIMDJSON", False)
    monkeypatch.setitem(sys.modules, "simdjson", None)
    assert decode(*[as_json({"features": [1, 2, 3]})] * 300).features.tolist() == [[1, 2, 3]] * 300


@pytest.mark.parametrize(
    ("event", "outcome"),
    [
        ({"other": [2, 2, 2], "features": [1, 1, 1]}, [1, 1, 1]),
        ({"id": "[2, 2, 2]", "features": [1, 1, 1]}, [1, 1, 1]),
        ({"id": "]", "features": [1, 1, 1]}, [1, 1, 1]),
        ({"id": "[2, 2, 2]", "features": []}, "empty"),
        ({"other": [2, 2, 2]}, "bad_field"),
        ({"features": [[1, 1], [], 1]}, "not_numbers"),
    ],
)
def test_only_the_features_of_json_are_taken_for_them(event, outcome):
    batch = decode(as_json(event))
    assert [*batch.features.tolist(), *(rejection.cause for rejection in batch.rejections)] == [
        outcome
    ]


def test_names_that_msgspec_cannot_make_fields_of_are_read_too():
    event = encode_event({"b": 2, 'say "a"': 1})
    assert decode(event, layout=Layout.named(['say "a"', "b"])).features.tolist() == [[1, 2]]


def test_id_entity_and_time_default_to_the_record():
    batch = decode(GOOD, encode_block(np.ones((2, 3))), key=b"player-7")
    assert batch.ids == ["inputs:2:100", "inputs:2:101:0", "inputs:2:101:1"]
    assert batch.entities == ["player-7"] * 3
    assert batch.ts == [1_700_000_000_000] * 3


def test_an_event_with_no_entity_is_its_own():
    assert decode(GOOD).entities == ["inputs:2:100"]


def test_given_fields_are_kept_even_when_zero_and_unknown_ones_ignored():
    event = {"id": 0, "entity": 2**64 - 1, "ts": 5.9, "features": [1, 2, 3], "more": [{}]}
    batch = decode(as_json(event), msgpack.packb(event), key=b"key")
    assert (batch.ids, batch.entities, batch.ts) == ([0, 0], [2**64 - 1] * 2, [5, 5])


@pytest.mark.parametrize(
    ("value", "row"),
    [
        (b'{"features": [1, null, 3]}', [1, NAN, 3]),
        (b'{"features": [NaN, Infinity, -Infinity]}', [NAN, INF, -INF]),
        (b'{"features": [1e39, -1e999, 1' + b"0" * 5000 + b"]}", [INF, -INF, INF]),
        (b'\xef\xbb\xbf {"features": {"c": 3, "a": 1, "new": 9}}\n', [1, NAN, 3]),
        (b'{"features": {"a": 1, "b": NaN, "c": 1e39, "tags": ["x"]}}', [1, NAN, INF]),
        (msgpack.packb({"ts": 1.5, "features": {"a": 1, "b": 2, "vip": True}}), [1, 2, NAN]),
        (msgpack.packb({"features": [1e39, None, 3]}), [INF, NAN, 3]),
        (encode_block([[3, 1]], names=["c", "a"]), [1, NAN, 3]),
    ],
    ids=range(8),
)
def test_missing_and_huge_values_are_ordinary_input(value, row):
    np.testing.assert_array_equal(decode(value).features, [row])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b'{"features": []}', "empty"),
        (b"hello", "undecodable"),
        (b'{"features": [1, 2', "undecodable"),
        (b"[1, 2, 3]", "undecodable"),
        (GOOD + GOOD, "undecodable"),
        (b'{"id": "\xff", "features": [1, 2, 3]}', "undecodable"),
        (b'{"id": "\\ud800", "features": [1, 2, 3]}', "undecodable"),
        (b'{"features": [1, 2]}', "wrong_width"),
        (encode_event(np.ones(6), id="twice as wide"), "wrong_width"),
        (encode_event(np.ones(6)), "wrong_width"),
        (encode_block(np.ones((3, 2))), "wrong_width"),
        (msgpack.packb({"features": b"12345"}), "wrong_width"),
        (b'{"features": [1, "two", 3]}', "not_numbers"),
        (b'{"features": {}}', "empty"),
        (b'{"features": {"A": 1, "a_": 2, "b": 2, "c": 3}}', "bad_field"),
        (b'{"op": "d", "before": {"a": 1}, "after": null}', "empty"),
        (b"\0\0\0\0\7\2\4\6", "unknown_schema"),
        (b'{"features": {"a": [1], "b": 2, "c": 3}}', "not_numbers"),
        (b'{"features": "AACAPwAAAEAAAEBA"}', "not_numbers"),
        (b'{"features": [1, null, null]}', "mostly_missing"),
        (b'{"features": {"x": 1}}', "mostly_missing"),
        (b"{}", "bad_field"),
        (msgpack.packb({1: 2, "features": [1, 2, 3]}), "undecodable"),
        (msgpack.packb({"features": {b"a": 1}}), "mostly_missing"),
        (msgpack.packb({"features": floats(1), "names": ["x" * 2000]}), "over_limit"),
        (b'{"id": [1], "features": [1, 2, 3]}', "bad_field"),
        (b'{"entity": 7.656119e16, "features": [1, 2, 3]}', "bad_field"),
        (b'{"ts": "noon", "features": [1, 2, 3]}', "bad_field"),
        (b'{"ts": "01/02/2027", "features": [1, 2, 3]}', "bad_field"),
        (b'{"ts": NaN, "features": [1, 2, 3]}', "bad_field"),
        (b'{"ids": [1], "features": [1, 2, 3]}', "bad_field"),
        (as_json({"id": "x" * 2000, "features": [1, 2, 3]}), "over_limit"),
        (b'{"features": [1, 2, 3], "x": ' + b"[" * 100_000, "over_limit"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_record_is_refused_with_its_cause_and_its_neighbours_are_not(value, cause):
    batch = decode(GOOD, value, GOOD)
    assert batch.records == [0, 2]
    assert [(rejection.record, rejection.cause) for rejection in batch.rejections] == [(1, cause)]


def test_named_events_tell_that_the_model_has_no_names():
    batch = decode(encode_event({"a": 1}), encode_block([[1]], names=["a"]), layout=Layout(1))
    assert [rejection.cause for rejection in batch.rejections] == ["model_has_no_names"] * 2


def test_a_bad_row_does_not_cost_a_block_its_other_rows():
    features = floats([1, 2, 3], [NAN, NAN, 3], [4, 5, 6], [7, 8, 9], [0, 0, 0])
    block = {"ids": ["a", "b", True, None, "e"], "ts": [1, 2, 3, 4, -1], "features": features}
    records = records_of(msgpack.packb(block))
    batch = Decoder().decode(records, Layout(3))
    assert (batch.ids, batch.rows) == (["a", "inputs:2:100:3"], [0, 3])
    letters = dead_letters("dead", records, batch.rejections)
    assert letters.values == records.values * 2
    causes = [(dict(h)["ringfence-cause"], dict(h)["ringfence-rows"]) for h in letters.headers]
    assert causes == [(b"bad_field", b"2,4"), (b"mostly_missing", b"1")]


def test_a_dead_letter_always_fits_in_a_record():
    records = records_of(b"x" * 2**21, key=b"k" * 2**20)
    _, (key,), (value,), (headers,) = dead_letters("dead", records, decode(b"x").rejections)
    assert len(key) + len(value) + len(str(headers)) < MAX_OUTPUT_BYTES
    assert {("ringfence-truncated", b"true"), ("ringfence-offset", b"100")} <= set(headers)


SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text()
ANYTHING = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(st.sampled_from(NAMES), v))
FIELDS = st.sampled_from(["id", "entity", "ts", "ids", "entities", "names", "features"])
BIN = st.sampled_from([floats(1, 2, 3), floats(1, 2, 3, 4, 5, 6), b""])
MESSAGES = st.builds(lambda f, more: {"features": f} | more, BIN, st.dictionaries(FIELDS, ANYTHING))


@st.composite
def damaged(draw):
    value = bytearray(draw(st.sampled_from([GOOD, encode_block(np.ones((2, 3)), ids=["a", "b"])])))
    value[draw(st.integers(0, len(value) - 1))] = draw(st.integers(0, 255))
    return bytes(value)


@given(
    st.lists(
        st.binary()
        | damaged()
        | MESSAGES.map(msgpack.packb)
        | st.dictionaries(FIELDS, ANYTHING).map(as_json),
        min_size=1,
        max_size=5,
    )
)
def test_whatever_the_bytes_each_record_is_scored_or_refused(values):
    batch = decode(*values)
    assert {*batch.records, *(rejection.record for rejection in batch.rejections)} == {
        *range(len(values))
    }
    assert len(batch.features) == len(batch.ids) == len(batch.entities) == len(batch.ts)
    assert {type(each) for each in batch.ts} <= {int}
    assert {type(each) for each in batch.ids + batch.entities} <= {str, int}
    survey = LayoutSurvey(Decoder())
    survey.add(records_of(*values))
    survey.layout(None)


def test_the_producer_helper_imports_neither_torch_nor_kafka():
    code = "import sys, ringfence_schemas; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ringfence_schemas.producer" in modules
    assert not {"torch", "kafka", "confluent_kafka"} & set(modules)
