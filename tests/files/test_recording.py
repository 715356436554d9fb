"""Whatever happened to a recording, it is never mistaken for a whole one."""

import tempfile
from pathlib import Path

import msgpack
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from ringfence.files.recording import FORMAT, KIND, read_recording, write_recording
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.records import Record, Records

INT64 = st.integers(-(2**63), 2**63 - 1)
BYTES = st.none() | st.binary()
HEADERS = st.none() | st.lists(st.tuples(st.text(), BYTES), max_size=3)
RECORD = st.builds(Record, INT64, INT64, INT64, BYTES, BYTES, HEADERS)
CHUNKS = st.lists(st.lists(RECORD, max_size=4), max_size=4)
SCALAR = BYTES | INT64 | st.text() | st.floats() | st.booleans()
ANYTHING = st.recursive(SCALAR, lambda v: st.lists(v) | st.dictionaries(st.text() | INT64, v))
HEADER = msgpack.packb({"kind": KIND, "format": FORMAT, "topic": "inputs"})


def written(chunks):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recording")
        write_recording(path, "inputs", (Records.of("inputs", chunk) for chunk in chunks))
        return path.read_bytes(), [record for chunk in chunks for record in chunk]


def read(content):
    """The records, and whether the reader warned or failed."""
    records = []
    with tempfile.TemporaryDirectory() as folder, capture_logs() as warnings:
        path = Path(folder, "recording")
        path.write_bytes(content)
        try:
            for chunk in read_recording(path):
                records += chunk
        except RingfenceError:
            return records, True
    return records, bool(warnings)


@given(CHUNKS)
def test_records_come_back_as_written(chunks):
    content, records = written(chunks)
    assert read(content) == (records, False)


@given(CHUNKS, st.data())
def test_a_cut_file_gives_its_first_records_and_says_if_any_are_missing(chunks, data):
    content, records = written(chunks)
    found, complained = read(content[: data.draw(st.integers(0, len(content) - 1))])
    assert found == records[: len(found)]
    assert complained or found == records


@given(CHUNKS, st.data())
def test_a_changed_byte_is_noticed_or_harmless(chunks, data):
    content, records = written(chunks)
    damaged = bytearray(content)
    damaged[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    found, complained = read(damaged)
    assert complained or found == records


@given(st.sampled_from([b"", HEADER]), st.binary() | ANYTHING.map(msgpack.packb))
def test_foreign_content_is_an_error_and_never_a_crash(start, content):
    records, complained = read(zstandard.compress(start + content + b"\xc1"))
    assert complained
    assert len(records) <= 1


@pytest.mark.parametrize("claim", [b"\xdd", b"\xdf", b"\xc6"], ids=["array", "map", "bin"])
def test_an_entry_that_claims_billions_of_items_is_refused(claim):
    assert read(zstandard.compress(HEADER + claim + b"\xff\xff\xff\xf0")) == ([], True)


def test_a_kill_costs_only_the_chunk_in_hand(tmp_path):
    path, record = tmp_path / "recording", Record(0, 0, 0, None, b"value", None)
    found = []

    def chunks():
        yield Records.of("inputs", [record])
        found.append(read(path.read_bytes()))

    write_recording(path, "inputs", chunks())
    assert found == [([record], True)]


def test_other_users_cannot_read_a_recording():
    write_recording(Path("private.rec"), "inputs", [])
    assert not Path("private.rec").stat().st_mode & 0o077
