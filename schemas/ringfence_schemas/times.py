"""Reads a time in any usual form as epoch milliseconds. A time with no zone is UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any

import msgspec
from dateutil import parser as dates
from msgspec import Meta

from ringfence_schemas.limits import MAX_TIMESTAMP

EPOCH = datetime.fromtimestamp(0, UTC)
MILLISECOND = timedelta(milliseconds=1)
DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{2,4}\b")
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?(z|[-+]\d\d:?\d\d)?", re.I)
COMPACT_DATE = re.compile(r"20\d\d[01]\d[0-3]\d(\d{6})?")
# A number's size tells its unit, since each unit's range here starts in 1973 or later.
MIN_SECONDS, MIN_MILLISECONDS, MIN_NANOSECONDS = 10**8, 10**11, 10**17
# A larger number may be a date such as 20270131120000.
PLAIN_MILLISECONDS = Annotated[int, Meta(ge=MIN_MILLISECONDS, lt=10**13)]
# Longer text is no time, and would be slow to parse.
MAX_LENGTH = 100


def as_time(value: object, day_first: bool | None = None) -> int | None:
    """None if the value is empty or has no date. Raises `ValueError`, which says why."""
    if isinstance(value, str):
        value = _parsed(value.strip(), day_first)
    elif isinstance(value, int | float) and COMPACT_DATE.fullmatch(f"{value}".removesuffix(".0")):
        value = _parsed(str(int(value)), day_first)
    if value is None or isinstance(value, time):
        return None
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        epoch = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // MILLISECOND
    elif isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = value if isinstance(value, int) else float(value)
        epoch = _milliseconds(number, _unit(number)) if 0 <= number < 2**63 else -1
    else:
        raise ValueError("is not a time")
    if not 0 <= epoch <= MAX_TIMESTAMP:
        raise ValueError("is not a time between the years 1970 and 9999")
    return epoch


def _unit(epoch: float) -> int:
    """In nanoseconds."""
    if MIN_SECONDS <= epoch < MIN_MILLISECONDS:
        return 10**9
    return 10**6 if epoch <= MAX_TIMESTAMP else 10**3 if epoch < MIN_NANOSECONDS else 1


def _milliseconds(epoch: float, unit: int) -> int:
    # Rounding to microseconds first keeps a float such as 0.123 from becoming 0.122.
    return epoch * unit // 10**6 if type(epoch) is int else round(epoch * (unit / 1000)) // 1000


def from_epochs(values: list[Any]) -> list[int] | None:
    """A quick way for a column of epoch times in one unit. It gives None for any other."""
    with suppress(msgspec.ValidationError):
        return msgspec.convert(values, list[PLAIN_MILLISECONDS])
    if not set(map(type, values)) <= {int, float} or any(each != each for each in values):
        return None
    low, high = min(values), max(values)
    if not MIN_SECONDS <= low <= high < 2**63 or not 10**6 != (unit := _unit(low)) == _unit(high):
        return None
    return [_milliseconds(each, unit) for each in values]


def unless_duration(value: object) -> object:
    """None for a number too small to be a time. Under a name that is only usual, it is no time."""
    text = str(value).strip()
    is_number = text.lstrip("-").replace(".", "", 1).isdecimal() and len(text) < MAX_LENGTH
    is_small = is_number and float(text.lstrip("-")) < MIN_SECONDS
    return None if is_small and not COMPACT_DATE.fullmatch(text.removesuffix(".0")) else value


def joined(day: object, clock: object) -> object:
    """One value for a date and a time in two fields. Either may be empty, or a whole time."""
    day = unless_duration(day)
    if clock is None or clock == "":
        return day
    if day and TIME_OF_DAY.fullmatch(str(clock).strip()):
        # A spreadsheet or a frame gives a date a time of midnight.
        midnight = r"[ T]00:00(:00(\.0+)?)?(Z|\+00:00)?$"
        return f"{re.sub(midnight, '', str(day).strip())} {str(clock).strip()}"
    return clock


def _parsed(text: str, day_first: bool | None) -> datetime | float | None:
    if len(text) > MAX_LENGTH:
        raise ValueError("is not a time")
    if text.replace(".", "", 1).isdecimal() and not COMPACT_DATE.fullmatch(text):
        return float(text) if "." in text else int(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if not text or TIME_OF_DAY.fullmatch(text):
            return None
    match = DAY_AND_MONTH.match(text)
    if match and day_first is None and (day_first := puts_day_first(text)) is None:  # noqa: SIM102
        if int(match[1]) != int(match[3]):
            raise ValueError("could have its day or its month first: write dates as 2027-01-31")
    try:
        # With the default of today, a time that lacks its year would depend on when it is read.
        no_year = datetime.min  # noqa: DTZ901
        return dates.parse(text, default=no_year, dayfirst=bool(match and day_first), tzinfos=_zone)
    except (ValueError, ArithmeticError):
        raise ValueError("is not a time, or its zone is not an offset such as +01:00") from None


def puts_day_first(text: str) -> bool | None:
    """None if this text does not tell."""
    if match := DAY_AND_MONTH.match(text):
        if match[2] == "." or int(match[1]) > 12:
            return True
        if int(match[3]) > 12:
            return False
    return None


def _zone(name: str | None, offset: int | None) -> int:
    """Reject a zone that is given only by name, because names such as CST are ambiguous."""
    if name and offset is None:
        raise ValueError(name)
    return offset or 0
