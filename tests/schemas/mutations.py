"""Seeded damage to valid input. `FUZZ_SCALE=100` runs a hundred times as many rounds."""

import copy
import os
import random
from contextlib import contextmanager

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
PIECES = [
    *(bytes([byte]) for byte in b'\0\1\x7f\x80\x90\xc0\xc1\xc7\xd6\xdd\xff\n\r\t ",;|{}[]-.09e'),
    *(
        b"\xff" * 9,
        b"9" * 30,
        b"9" * 5000,
        b"[" * 2000,
        b"\x91" * 2000,
        b"\\ud800",
        b"\xef\xbb\xbf",
    ),
    *(b"NaN", b"1e999", b"null", b'""', b"\xd6\xff\0\0\0\1", "²".encode(), "٣".encode()),
]
VALUES = [
    *(None, True, 0, 1, -1, 2**31, 2**63, 2**64 - 1, -(2**63), 0.5, 1e308),
    *(float("nan"), float("inf"), "", " ", "x", "1", "0x1f", "²", "\0", "9" * 400, "x" * 1025, "{"),
    *(
        "0001-01-01T00:00+23:59",
        "9999-12-31 23:59 -2359",
        "1/2/3",
        "12:30",
        "1:1 +99:99",
        "20271399",
    ),
    *([], [[]], [None], [1, "x"], [1, 2, 3], {}, {"": {}}, {"long": 1}, {"$date": []}),
    *({"scale": scale, "value": "AQ=="} for scale in (2, -999_999, 1e308, None)),
    *({"type": 0, "size": size, "indices": [], "values": []} for size in (3, -(2**63), True)),
]
KEYS = ["id", "ids", "entity", "entities", "ts", "time", "date", "user_id", "label", "names", ""]
KEYS += ["features", "Features", "a", "A", "mode", "op", "after", "schema", "payload", "period"]


def rounds(count):
    """A generator of random numbers for each round, so that a round can be run again alone."""
    return map(random.Random, range(count * SCALE))


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        start, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        pieces = [rng.randbytes(1), rng.choice(PIECES), content[other : other + 20], b""]
        piece = rng.choice(pieces)
        content[start : start + rng.choice([0, 1, *[len(piece)] * 6, 8, len(content)])] = piece
    return bytes(content)


def altered(message, rng, values=VALUES):
    """Still well formed, with one to three values replaced, added or dropped."""
    message = copy.deepcopy(message)
    for _ in range(rng.randint(1, 3)):
        parent = rng.choice(list(_containers(message)))
        own = list(parent if isinstance(parent, dict) else range(len(parent)))
        new = [rng.choice(KEYS)] if isinstance(parent, dict) else []
        if own and rng.random() < 0.15:
            del parent[rng.choice(own)]
        elif own or new:
            parent[rng.choice(own + new * 2)] = copy.deepcopy(rng.choice(values))
    return message


def _containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _containers(inner)


@contextmanager
def showing(*inputs):
    try:
        yield
    except Exception as error:
        error.add_note(f"the input: {inputs!r:.3000}")
        raise
