"""Input that cannot be scored: it stops nothing, can be listed, and can go through again."""

import re

import msgpack
import numpy as np
import pytest

from ringfence_schemas import encode_block, encode_event
from ringfence_schemas.dead_letters import dead_letters
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_OUTPUT_BYTES
from ringfence_schemas.records import REPLAY_HEADER
from tests.harness import events, records_of

NAN = float("nan")


def refuse(stream, *values, layout, topic=None, headers=None):
    """Publish the dead letters that a worker with this layout would."""
    records = records_of(*values, key=b"k")
    records.topic, records.headers = topic or stream.settings.input_topic, [headers] * len(values)
    letters = dead_letters("", records, Decoder().decode(records, layout).rejections)
    stream.publish(letters.values, letters.keys, letters.headers, stream.settings.dead_letter_topic)


def resend(stream, *arguments):
    """What the command said, and what is on the input topic."""
    stream.publish([])
    outcome = stream.run("dead-letters", "resend", *arguments)
    assert outcome.code == 0, outcome.err
    return outcome.out, stream.read(stream.settings.input_topic)


@pytest.mark.usefixtures("real_kafka")
def test_odd_and_huge_records_become_letters_that_keep_their_position(stream, detector, players):
    detector.save(stream.settings.store)
    row = str([1] * players.shape[1]).encode()
    odd = {
        None: b"empty",
        b'{"id": "\xff", "features": %b}' % row: b"undecodable",
        b'{"features": [[1]]}': b"not_numbers",
        b'{"features": ["one"]}': b"not_numbers",
        b'{"ts": 1e300, "features": %b}' % row: b"bad_field",
        b'{"features": [%b1]}' % (b"1," * 20_000): b"over_limit",
        b"\x81\xa8features\xdd\xff\xff\xff\xff": b"undecodable",
        b"x" * (2**20 - 200): b"undecodable",
    }
    stream.publish([*odd, *events(players[:1])], [b"\xff"] * (len(odd) + 1))
    stream.work(len(odd) + 1)
    facts = [dict(letter.headers) for letter in stream.dead_letters()]
    assert [f["ringfence-cause"] for f in facts] == list(odd.values())
    assert [int(f["ringfence-offset"]) for f in facts] == list(range(len(odd)))
    assert ["ringfence-truncated" in f for f in facts] == [False] * (len(odd) - 1) + [True]
    assert [result.id for result in stream.results()] == ["e-0"]


@pytest.mark.usefixtures("real_kafka")
def test_results_that_outgrow_a_record_are_split(stream, detector, players):
    detector.save(stream.settings.store)
    ids = [f"{n:0900}" for n in range(len(players))]
    stream.publish([encode_block(players, ids=ids)])
    stream.work(len(ids), result_blocks=True)
    sizes = [len(record.value) for record in stream.read(stream.settings.scores_topic)]
    assert max(sizes) <= MAX_OUTPUT_BYTES < sum(sizes)
    assert sorted(result.id for result in stream.results()) == ids


def test_letters_are_listed_once_and_by_cause(one_stream):
    for _ in range(2):
        refuse(one_stream, b"junk", encode_event([1, 2]), layout=Layout(3))
    first, second = one_stream.run("dead-letters").out.splitlines()
    assert f"{one_stream.settings.input_topic}:2:100  undecodable" in first
    assert ":2:101  wrong_width  the event has 2 features" in second
    assert one_stream.run("dead-letters", "--cause=wrong_width").out.splitlines() == [second]


def test_after_a_fix_letters_are_scored_and_a_replay_stays_one(stream, detector, players):
    refuse(stream, *events(players[:1], "live"), layout=Layout(1))
    replayed = [*events(players[:1], "live"), *events(players[:1], "test")]
    refuse(stream, *replayed, layout=Layout(1), headers=[(REPLAY_HEADER, b"true")])
    detector.save(stream.settings.store)
    said, _ = resend(stream)
    stream.work(2)
    assert {r.id: r.replay for r in stream.results()} == {"live-0": False, "test-0": True}
    assert len(resend(stream, *re.search(r"--since \S+", said)[0].split())[1]) == 2


def test_only_a_blocks_refused_rows_go_again_under_their_first_ids(one_stream):
    rows = np.array([[1, 2], [3, NAN], [5, 6], [7, NAN]], "<f4")
    block = {"names": ["a", "b"], "entities": list("wxyz"), "features": rows.tobytes()}
    refuse(one_stream, msgpack.packb(block), layout=Layout.named(["a", "b", "c"]))
    _, (record,) = resend(one_stream)
    batch = Decoder().decode(records_of(record.value), Layout.named(["a", "b"]))
    assert batch.ids == [f"{one_stream.settings.input_topic}:2:100:{row}" for row in (1, 3)]
    assert batch.entities == ["x", "z"]
    np.testing.assert_array_equal(batch.features, rows[[1, 3]])


def test_what_cannot_go_again_as_it_was_is_skipped_with_the_reason(one_stream):
    unlisted = encode_block(np.full((1001, 1), NAN), ids=range(1001))
    bare = msgpack.packb({"features": np.array([1, NAN], "<f4").tobytes()})
    refuse(one_stream, b"x" * 2**20, unlisted, bare, layout=Layout(1))
    refuse(one_stream, b"junk", layout=Layout(1), topic="another")
    said, sent = resend(one_stream)
    assert not sent
    for reason in ("only the start", "only some", "no names or columns", "did not come from"):
        assert reason in said
