"""Input at a limit is read. Past it, it is refused within a fixed amount of memory."""

import struct
import subprocess
import sys

import msgpack
import numpy as np
import pytest

from ringfence_schemas import encode_block, encode_event
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import (
    MAX_BLOCK_ROWS,
    MAX_BLOCK_VALUES,
    MAX_FIELDS,
    MAX_JSON_BYTES,
    MAX_RECORD_BYTES,
    MAX_TEXT_LENGTH,
    MAX_WIDTH,
)
from ringfence_schemas.names import Roles
from tests.harness import records_of

CAPPED_DECODER = """
import resource, sys
from pathlib import Path
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.layout import Layout
from ringfence_schemas.records import Record, Records

used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, used + 2**28))
for name in sys.argv[1:]:
    records = Records.of("inputs", [Record(0, 0, 0, None, Path(name).read_bytes(), None)])
    print(Decoder().decode(records, Layout(1)).rejections[0].cause)
"""
BILLIONS = b"\xff\xff\xff\xf0"
ARRAY, MAP, BIN = b"\xdd", b"\xdf", b"\xc6"


def with_field(name, packed):
    return b"\x82\xa8features" + msgpack.packb(bytes(4)) + msgpack.packb(name) + packed


def empty_arrays_in_a_cell(size):
    return with_field("ids", b"\x91" + ARRAY + struct.pack(">I", size - 50) + b"\x90" * (size - 50))


def json_of(size, start, item):
    return start + item * (size // len(item) - 50) + b"0]}"


def padded(size):
    return with_field("padding", BIN + struct.pack(">I", size - 29) + bytes(size - 29))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on address space")
def test_costly_records_are_refused_in_256_megabytes(tmp_path):
    cases = [
        (b"\x81\xa8features" + ARRAY + BILLIONS, "undecodable"),
        (b"\x81\xa8features" + MAP + BILLIONS, "undecodable"),
        (b"\x81\xa8features" + BIN + BILLIONS, "undecodable"),
        (MAP + BILLIONS, "undecodable"),
        (with_field("ids", ARRAY + BILLIONS), "undecodable"),
        (with_field("ids", b"\x91" + ARRAY + BILLIONS), "undecodable"),
        (with_field("unknown", ARRAY + BILLIONS), "undecodable"),
        (with_field("ids", b"\x91" * 10**6 + b"\0"), "over_limit"),
        (with_field("unknown", b"\x91" * 10**6 + b"\0"), "over_limit"),
        (empty_arrays_in_a_cell(MAX_JSON_BYTES), "bad_field"),
        (empty_arrays_in_a_cell(MAX_RECORD_BYTES), "over_limit"),
        (json_of(MAX_JSON_BYTES, b'{"features": [NaN], "x": [', b"[],"), "mostly_missing"),
        (json_of(MAX_RECORD_BYTES, b'{"features": [NaN], "x": [', b"[],"), "over_limit"),
        (json_of(MAX_JSON_BYTES, b'{"features": [', b"1,"), "over_limit"),
        (msgpack.packb({"x" * 2**19: dict.fromkeys(map(str, range(9999)))}), "over_limit"),
        (msgpack.packb({"x" + "\u0301\u0316" * 400_000: 1}), "over_limit"),
        (
            msgpack.packb(
                {"features": bytes(4 * 50_000), "ids": [1] * 50_000, "entity": bytes(2**23)}
            ),
            "bad_field",
        ),
    ]
    files = [tmp_path / f"{n}" for n in range(len(cases))]
    for file, (value, _) in zip(files, cases, strict=True):
        file.write_bytes(value)
    causes = subprocess.check_output([sys.executable, "-c", CAPPED_DECODER, *files], text=True)
    assert causes.split() == [cause for _, cause in cases]


@pytest.mark.parametrize(
    ("limit", "make", "width", "cause"),
    [
        (MAX_RECORD_BYTES, padded, 1, "over_limit"),
        (MAX_JSON_BYTES, lambda n: b'{"features": [1]}'.ljust(n), 1, "over_limit"),
        (MAX_WIDTH, lambda n: msgpack.packb({"features": [1] * n}), MAX_WIDTH, "over_limit"),
        (MAX_BLOCK_ROWS, lambda n: encode_block(np.ones((n, 4)), ids=range(n)), 4, "over_limit"),
        (MAX_BLOCK_ROWS, lambda n: msgpack.packb({"features": bytes(4 * n)}), 1, "over_limit"),
        (MAX_TEXT_LENGTH, lambda n: encode_event([1], id="é" * n), 1, "over_limit"),
        (MAX_TEXT_LENGTH, lambda n: encode_event([1], entity="é" * n), 1, "over_limit"),
        (
            MAX_FIELDS,
            lambda n: msgpack.packb({"features": [1]} | dict.fromkeys(map(str, range(n - 1)))),
            1,
            "over_limit",
        ),
        (MAX_TEXT_LENGTH, lambda n: msgpack.packb({"features": [1], "x" * n: 1}), 1, "over_limit"),
    ],
    ids=["record", "json", "width", "rows", "bare rows", "id", "entity", "fields", "name"],
)
def test_a_limit_is_the_last_value_that_is_read(limit, make, width, cause):
    batch = Decoder().decode(records_of(make(limit), make(limit + 1)), Layout(width))
    assert set(batch.records) == {0}
    assert [(rejection.record, rejection.cause) for rejection in batch.rejections] == [(1, cause)]


def test_a_narrow_block_cannot_fill_a_wide_model_with_zeros():
    layout = Layout.named([f"f{n}" for n in range(MAX_WIDTH)])
    sizes = 2, MAX_BLOCK_VALUES // MAX_WIDTH + 1
    records = records_of(*(encode_block(np.ones((n, 1)), names=["f0"]) for n in sizes))
    batch = Decoder(Roles(absent_is_zero=True)).decode(records, layout)
    assert (batch.records, [each.cause for each in batch.rejections]) == ([0, 0], ["over_limit"])
