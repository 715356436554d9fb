"""Formats alerts and tables for people to read."""

import json
from collections.abc import Iterable, Sequence

import msgspec

from ringfence_schemas.messages import Alert, Reason
from ringfence_schemas.text import feature_name, format_number, format_time, printable

# More reasons explain an alert better, but fit fewer alerts on a screen.
SHOWN_REASONS = 3


def describe(alert: Alert) -> str:
    heading = [
        format_time(alert.ts),
        printable(alert.entity),
        f"score {alert.score:.1f}",
        f"alert {alert.alert_id}",
        *warning_tags(alert),
        *([f"after {alert.repeats} folded repeats"] if alert.repeats else []),
    ]
    lines = ["  ".join(heading), *map(describe_reason, alert.reasons[:SHOWN_REASONS])]
    if alert.missing:
        lines.append(f"missing: {', '.join(map(feature_name, alert.missing[:10]))}")
    return "\n    ".join(lines)


def warning_tags(alert: Alert) -> list[str]:
    """Return tags that warn against acting on an alert that was replayed or raised during drift."""
    return ["[REPLAY]"] * alert.replay + ["[DRIFT]"] * alert.drift


def describe_reason(reason: Reason) -> str:
    observed = "missing" if reason.observed is None else format_number(reason.observed)
    expected = f"expected {format_number(reason.expected)}"
    return f"{feature_name(reason.feature)} is {observed}, {expected} ({reason.share:.0%})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def write_lines(messages: Iterable[object]) -> None:
    """Print JSON Lines. The json module escapes all terminal control characters."""
    for message in messages:
        print(json.dumps(msgspec.to_builtins(message)), flush=True)
