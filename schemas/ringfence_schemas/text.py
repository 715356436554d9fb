"""Formats values for people to read, and makes users' text safe to show on a terminal."""

from datetime import UTC, datetime


def printable(text: object) -> str:
    """Escape control characters, so that a terminal shows them and does not obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def feature_name(feature: str | int) -> str:
    return f"feature {feature}" if isinstance(feature, int) else printable(feature)


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def format_time(ts: int) -> str:
    return f"{datetime.fromtimestamp(ts // 1000, UTC):%Y-%m-%d %H:%M:%S}Z"
