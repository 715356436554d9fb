"""Parses and validates the values of command-line options, as argparse types."""

import math
import time
from argparse import ArgumentTypeError
from datetime import UTC, datetime

from ringfence_core.settings import parse_duration


def moment(text: str) -> int:
    """Parse an ISO 8601 time, or an age such as 2h, into epoch milliseconds."""
    try:
        seconds = time.time() - parse_duration(text).total_seconds()
    except ValueError:
        try:
            given = datetime.fromisoformat(text)
        except ValueError:
            raise ArgumentTypeError(
                "give a time like 2027-01-31T18:00, or an age like 2h"
            ) from None
        seconds = given.replace(tzinfo=given.tzinfo or UTC).timestamp()
    return max(int(1000 * seconds), 0)


def shape(text: str) -> tuple[int, ...]:
    return tuple(map(natural, text.strip("()").lower().replace("x", ",").split(",")))


def natural(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 18:
        raise ArgumentTypeError(f"{text!r} is not a whole number of up to 18 digits")
    return int(text)


def positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number above 0")


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text!r} is not a share from 0 to 1")
    return float(text)
