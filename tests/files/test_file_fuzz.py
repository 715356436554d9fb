"""Whatever its bytes, a file gives rows or a `RingfenceError`."""

import gzip
import io
import json
import zipfile
from pathlib import Path

import msgpack
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from ringfence.files.recording import FORMAT, KIND
from tests.files.support import outcome
from tests.schemas.mutations import VALUES, altered, damaged, rounds, showing

ROWS = [
    {"player": f"p{n}", "time": f"2027-01-1{n} 12:30", "gold": 1.5 * n, "mode": "ab"[n % 2], "y": 0}
    for n in range(6)
]
EVENTS = [{"entity": f"p{n}", "features": [n, 2.5]} for n in range(6)]
TABLE = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
RECORDING = [
    {"kind": KIND, "format": FORMAT, "topic": "inputs"},
    *([0, n, 1, b"k", msgpack.packb(each), [["h", b"v"]]] for n, each in enumerate(EVENTS)),
    len(EVENTS),
]
ODD_COLUMNS = [
    pa.nulls(6),
    pa.array([b"\xff"] * 6),
    pa.array([b"\xff"] * 6, pa.large_binary()),
    pa.array([b"\xff"] * 6, pa.binary(1)),
    pa.array([2**64 - 1] * 6, pa.uint64()),
    pa.array([np.inf, np.nan, -1e308] * 2),
    pa.array([1] * 6, pa.decimal128(38, 30)),
    pa.array([2**31 - 1] * 6, pa.date32()),
    pa.array([2**62] * 6, pa.timestamp("ms")),
    pa.array([1] * 6, pa.timestamp("ns", "Nowhere/Land")),
    pa.array([1] * 6, pa.timestamp("ns")),
    pa.array([2**62] * 6, pa.duration("s")),
    pa.array([1] * 6, pa.time64("ns")),
    pa.array([[1.5, None], None, []] * 2),
    pa.array([[1, 2]] * 6),
    pa.array([[("k", "v")]] * 6, pa.map_(pa.string(), pa.string())),
    pa.array([{"a": {"b": "x"}}, None] * 3),
    pa.array([{"type": 0, "size": 2, "indices": [1], "values": [1.5]}, None] * 3),
    pa.array([{"type": 0, "size": 2, "indices": [7], "values": [1.5]}] * 6),
    pa.array([{"type": "x", "size": "x", "indices": 1, "values": 1}] * 6),
    pa.array(["x", None] * 3).dictionary_encode(),
    pa.array([bytes(16)] * 6, pa.uuid()),
]


def mutant(items, encode, rng):
    return encode(altered(items, rng)) if rng.random() < 0.5 else damaged(encode(items), rng)


def csv(table):
    rows = (row if isinstance(row, list) else [row] for row in table)
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def packed(entries):
    return b"".join(map(msgpack.packb, entries))


def parquet(rng):
    columns = pa.Table.from_pylist(ROWS).to_pydict()
    columns[rng.choice([*columns, "features", "id", "date"])] = rng.choice(ODD_COLUMNS)
    pq.write_table(pa.table(columns), file := io.BytesIO(), compression="none")
    return damaged(file.getvalue(), rng) if rng.random() < 0.5 else file.getvalue()


def npy(rng):
    np.save(file := io.BytesIO(), np.arange(12).reshape(6, 2).astype(rng.choice("?bQefdg")))
    return damaged(file.getvalue(), rng)


def xlsx(rng):
    """The damage is inside the archive, since its checksums would catch any other."""
    book = openpyxl.Workbook()
    for row in TABLE:
        book.active.append(row)
    book.save(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        victim = rng.choice(["sheet1", "sheet1", "workbook", "styles"])
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), rng) if victim in name else old.read(name))
    return file.getvalue()


FILES = {
    "table.csv": (80, lambda rng: mutant(TABLE, csv, rng)),
    "semicolons.csv": (40, lambda rng: damaged(csv(TABLE).translate(SEMICOLONS), rng)),
    "table.csv.gz": (20, lambda rng: damaged(gzip.compress(csv(TABLE), mtime=0), rng)),
    "rows.jsonl": (80, lambda rng: mutant(ROWS, json_lines, rng)),
    "events.jsonl": (40, lambda rng: mutant(EVENTS, json_lines, rng)),
    "table.parquet": (120, parquet),
    "folder/server=eu/part.parquet": (30, parquet),
    "rows.npy": (80, npy),
    "book.xlsx": (6, xlsx),
    "inputs.rec": (80, lambda rng: zstandard.compress(mutant(RECORDING, packed, rng))),
    "bans.csv": (80, lambda rng: mutant(TABLE, csv, rng)),
    "bans.txt": (40, lambda rng: mutant(["ann", "7", rng.choice(VALUES)], csv, rng)),
}
SEMICOLONS = bytes.maketrans(b",.", b";,")


@pytest.mark.parametrize("name", FILES)
def test_a_mutant_gives_rows_or_a_message_with_its_name(name):
    (count, make), path = FILES[name], Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    given, kinds = Path(path.parts[0]), set()
    for rng in rounds(count):
        path.write_bytes(content := make(rng))
        with showing(content):
            found = outcome(given)
            assert isinstance(found, int) or given.name in found
        kinds.add(type(found))
    assert kinds == {int, str}
