"""Reads one value as a number, an id or text. Topics, files and Python share these rules."""

import math
import re
from decimal import Decimal
from typing import Annotated, Any
from unicodedata import normalize
from uuid import UUID

import msgspec
from msgspec import Meta

from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.limits import MAX_TEXT_LENGTH

MISSING_WORDS = ("", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", r"\n")
SPELLINGS = {"true": "1", "false": "0"}
NUMBER = r"^[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)$"
# From here on, a float cannot tell neighbouring whole numbers apart.
MAX_EXACT_FLOAT = 2**53
ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
LOST_DIGITS = "was rounded as a float, and has lost digits: store ids as text"
HEXADECIMAL = r"^0x[0-9a-f]{1,8}$"

Scalar = str | int | float | bool | None
_PLAIN_IDS = list[
    Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_LENGTH)]
    | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
    | None
]


def as_number(value: object) -> float:
    """NaN is a missing value. Raises `ValueError` for what is not a number."""
    if isinstance(value, int | float | Decimal):
        # A whole number can be too large for a float, and `Decimal` makes infinity of it.
        return float(Decimal(value)) if isinstance(value, int) else float(value)
    if value is None:
        return math.nan
    if isinstance(value, str):
        text = value.strip().lower().replace("\N{MINUS SIGN}", "-")
        text = SPELLINGS.get(text, text)
        if text in MISSING_WORDS:
            return math.nan
        if re.fullmatch(NUMBER, text):
            return float(text)
        if re.fullmatch(HEXADECIMAL, text):
            return float(int(text, 16))
    raise ValueError("is not a number")


def as_identifier(value: object) -> str | int | None:
    """Every spelling of one id has the same `str` afterwards. An empty id is None."""
    if isinstance(value, str):
        if len(value) > MAX_TEXT_LENGTH:
            raise BadRecordError(Cause.OVER_LIMIT, f"is over {MAX_TEXT_LENGTH:,} characters long")
        if "+" in value and ROUNDED_ID.fullmatch(value.strip()):
            raise ValueError(LOST_DIGITS)
        return plain_text(value) or None
    if isinstance(value, bytes) and len(value) <= MAX_TEXT_LENGTH / 2:
        return value.hex() or None
    if value is None or (type(value) is int and -(2**63) <= value < 2**64):
        return value
    if isinstance(value, float) and not abs(value) >= MAX_EXACT_FLOAT:
        return None if math.isnan(value) else int(value) if value.is_integer() else str(value)
    if isinstance(value, float):
        raise ValueError(LOST_DIGITS)
    if isinstance(value, UUID | Decimal) or type(value) is int:
        return plain_text(str(value)[:MAX_TEXT_LENGTH])
    raise ValueError("is neither text nor a number")


def are_plain_identifiers(values: list[Any]) -> bool:
    """A quick test of a whole column. If it passes, `as_identifier` would change nothing."""
    try:
        msgspec.convert(values, _PLAIN_IDS)
    except msgspec.ValidationError:
        return False
    try:
        text = "\n".join(values)
    except TypeError:
        return str not in set(map(type, values))
    is_like_float = ("." in text and ".0" in text) or "+" in text
    return text.isascii() and not (is_like_float or (" " in text and re.search("(?m)^ | $", text)))


def plain_text(text: str) -> str:
    """Use one Unicode form, and drop outer spaces and the `.0` that a spreadsheet adds."""
    text = normalize("NFC", text).strip(" ")
    return whole[1] if "." in text and (whole := re.fullmatch(r"(-?\d+)\.0+", text)) else text


def as_text(value: object) -> str | None:
    """The value of a category or a segment. An empty value or a container has none."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return None if math.isnan(value) else plain_text(str(value))
    if value is None or isinstance(value, dict | list | bytes | Exception | msgspec.msgpack.Ext):
        return None
    return plain_text(str(value)[:MAX_TEXT_LENGTH]) or None


def as_scalar(value: object) -> Scalar:
    """A carried value, in a form that every output format can hold."""
    is_plain = isinstance(value, int | float) and -(2**63) <= value < 2**63
    return value if is_plain else as_text(value)  # type: ignore[return-value]
