"""Formats values for people to read, and makes users' text safe to show on a terminal."""

import re
from datetime import UTC, datetime

FORMULA = re.compile(r"\s*([=+@]|-(?!\d+$))")


def printable(text: object) -> str:
    """Escape control characters, so that a terminal shows them and does not obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def spreadsheet_text(text: str) -> str:
    """Like `printable`, and also keeps a spreadsheet from running the text as a formula."""
    text = text if text.isprintable() else printable(text)
    return f"'{text}" if FORMULA.match(text) else text


def feature_name(feature: str | int) -> str:
    return f"feature {feature}" if isinstance(feature, int) else printable(feature)


def format_number(value: float | str) -> str:
    """A category's value is text already."""
    if isinstance(value, str):
        return printable(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"


def format_time(ts: int) -> str:
    return f"{datetime.fromtimestamp(ts // 1000, UTC):%Y-%m-%d %H:%M:%S}Z"
