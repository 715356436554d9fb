"""A costly file is read, or refused with its name and the cause, in 512 MiB of memory."""

import io
import json
import sys
import zipfile

import msgpack
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from ringfence.files import ban_list, open_file, table_survey, workbook
from ringfence.files.recording import FORMAT, KIND
from ringfence_schemas.limits import MAX_FIELDS, MAX_RECORD_BYTES, MAX_WIDTH
from tests.files.support import capped_outcomes, outcome

MIB = 2**20
RECORDING = msgpack.packb({"kind": KIND, "format": FORMAT, "topic": "inputs"})
ROWS = b"gold,hours\n" + b"1,2.5\n" * 200_000


def repeated(start, piece, times, end=b""):
    """Frames of Zstandard may follow each other, so a huge file is cheap to make."""
    return zstandard.compress(start) + zstandard.compress(piece) * times + zstandard.compress(end)


def line(**fields):
    return json.dumps(fields).encode() + b"\n"


def wide(width, cell, rows=2):
    header = ",".join(f"f{n}" for n in range(width))
    return "\n".join([header, *[",".join([cell] * width)] * rows, ""]).encode()


def parquet(**columns):
    columns["gold"] = np.arange(len(next(iter(columns.values())))) % 7 / 2
    # Without Arrow's own schema, a dictionary is read as plain text, as from any other writer.
    pq.write_table(pa.table(columns), file := io.BytesIO(), compression="zstd", store_schema=False)
    return file.getvalue()


def one_text(length, rows):
    places = pa.array([None, *[0] * (rows - 1)], pa.int32())
    return pa.DictionaryArray.from_arrays(places, ["x" * length])


def in_lists(values):
    return pa.ListArray.from_arrays(np.arange(len(values) + 1), values)


def sparse(size):
    return {"type": 0, "size": size, "indices": [0], "values": [1.0]}


def npy(*shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def xlsx(**cells):
    book = openpyxl.Workbook()
    for place, value in cells.items():
        book.active[place] = value
    book.save(file := io.BytesIO())
    return file.getvalue()


def archive(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as zipped:
        zipped.writestr(name, content)
    return file.getvalue()


CASES = {
    "line.csv.zst": (lambda: repeated(b"a,b\n", b"1" * MIB, 900), "line 2 is over"),
    "late line.csv.zst": (lambda: repeated(ROWS, b"1" * MIB, 900), "a row is over 2,097,152"),
    "open quote.csv.zst": (lambda: repeated(ROWS + b'"', b"1,2\n" * MIB, 200), "a row is over"),
    "columns.csv": (lambda: b"1," * 500_000, "over 32,768 columns"),
    "name.csv": (lambda: b"a," + b"b" * 1025 + b"\n1,2\n", "name is over 1,024"),
    "empty lines.csv": (lambda: wide(2000, "1") + b"\n" * MIB, "too many empty lines"),
    "digits.csv": (lambda: b"gold,note\n" + b"1.5,%bx\n" % (b"1" * 100_000) * 3, "not a plain"),
    "bad byte.csv.zst": (lambda: repeated(b"a,b\n\xff", b"1" * MIB, 900), "line 2 is over"),
    "line.jsonl.zst": (lambda: repeated(line(a=1), b" " * MIB, 900), "line 2 is over"),
    "row.jsonl": (lambda: line(a=1) + line(a="x" * 2 * MIB), "line 2 is over 2,097,152"),
    "fields.jsonl": (
        lambda: b"".join(line(**{f"f{n}": 1}) for n in range(MAX_FIELDS + 1)) + b"never read",
        "over 32,768 different fields",
    ),
    "name.jsonl": (lambda: line(**{"x" * MIB: dict.fromkeys(range(9999), 1)}), "name is over"),
    "text.parquet": (lambda: parquet(note=one_text(MIB, 60_000)), "unpacks to over"),
    "listed.parquet": (lambda: parquet(note=in_lists(one_text(MIB, 60_000))), "unpacks to over"),
    "row.parquet": (lambda: parquet(note=one_text(MAX_RECORD_BYTES + 1, 99)), "a row of over"),
    "list.parquet": (lambda: parquet(features=[np.zeros(10**5)]), "over 32,768 columns"),
    "unread vectors.parquet": (lambda: parquet(words=[sparse(MAX_WIDTH)] * 9000), 9000),
    "vectors.parquet": (
        lambda: parquet(features=[sparse(2), *[sparse(MAX_WIDTH)] * 9000]),
        "do not all hold 2 values",
    ),
    "wide.npy": (lambda: npy(0, 10**10), "over 32,768 columns"),
    "long.npy": (lambda: npy(10**15, 0), "rows x features"),
    "cut.npy": (lambda: npy(10**10, 4), "not a readable array"),
    "arrays.npz": (lambda: archive("rows.npy", npy(10**10, 4)), "unpack it"),
    "corner.xlsx": (lambda: xlsx(A1=1, CQ1000000=2), "GiB of memory"),
    "nested.rec": (
        lambda: repeated(RECORDING + b"\xdc\x01\x00", b"\xdc\xff\xff" + b"\x90" * 65535, 256),
        "damaged",
    ),
    "record.rec": (
        lambda: repeated(RECORDING + b"\x96\0\0\0\xc0\xc6\x40\0\0\0", bytes(MIB), 900),
        "a record is over",
    ),
    "bans line.zst": (lambda: repeated(b"ann\n", b"x" * MIB, 900), "line 2 is over"),
    "bans ragged.csv": (lambda: b"entity" + b",x" * 9999 + b"\n" + b"ann,1\n" * 20_000, 20_000),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on address space")
def test_costly_files_are_read_or_refused_under_a_cap(tmp_path):
    for name, (make, _) in CASES.items():
        (tmp_path / name).write_bytes(make())
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/part.parquet").hardlink_to(tmp_path / "text.parquet")
    found = capped_outcomes([*CASES, "folder"])
    assert "folder unpacks to over" in found["folder"]
    for name, (_, expected) in CASES.items():
        if isinstance(expected, int):
            assert found[name] == expected, name
        else:
            assert name in found[name] and expected in found[name]


@pytest.mark.parametrize("name", ["features", "gold"])
def test_long_lines_of_json_come_in_short_chunks(tmp_path, name):
    (path := tmp_path / "long.jsonl").write_bytes(line(**{name: 1, "note": "x" * MIB}) * 20)
    file = open_file(path)
    chunks = file.read() if name == "features" else (chunk[0] for chunk in file.grid.chunks())
    assert list(map(len, chunks)) == [16, 4]


def test_the_widest_rows_are_read_with_all_their_digits(tmp_path):
    (path := tmp_path / "wide.csv").write_bytes(wide(MAX_WIDTH, "-1.2345678901234567e-05"))
    (chunk,) = open_file(path).grid.chunks()
    assert (len(chunk), len(chunk[0])) == (MAX_WIDTH, 2)


@pytest.mark.parametrize(
    ("module", "limit", "name", "content", "message"),
    [
        (ban_list, "MAX_ROWS", "bans", b"ann\n" * 101, "over 100 rows"),
        (ban_list, "MAX_CHARACTERS", "bans", b"x" * 101, "over 100 characters"),
        (table_survey, "MAX_SAMPLE_BYTES", "rows", wide(2, "1.5", 50), "over 100 bytes"),
        (workbook, "MAX_TEXT_BYTES", "book", xlsx(A1="x" * 101), "over 100 bytes"),
    ],
    ids=["banned rows", "banned text", "sample", "sheet"],
)
def test_limits_that_are_slow_to_reach(
    tmp_path, monkeypatch, module, limit, name, content, message
):
    monkeypatch.setattr(module, limit, 100)
    (path := tmp_path / name).write_bytes(content)
    assert name in (found := outcome(path)) and message in found
