import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from typing import Any

from ringfence.alert_groups import Case, Cases
from ringfence.cli.csv_output import write_rows
from ringfence.display import describe, describe_reason, print_table, warning_tags, write_lines
from ringfence_core.kafka.topics import ensure_topics
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_schemas.messages import Alert
from ringfence_schemas.text import format_time

TAIL_SECONDS = 24 * 3600
# More ids catch repeats that are further apart, and take more memory.
REMEMBERED_IDS = 500_000
ALERT_COLUMNS = [
    "time",
    "entity",
    "score",
    "p_value",
    "alert_id",
    "id",
    "model",
    "replay",
    "drift",
    "repeats",
    "reasons",
]
CASE_COLUMNS = [
    "rank",
    "entity",
    "flagged",
    "worst_score",
    "first",
    "last",
    "worst_alert",
    "replay",
    "drift",
    "reasons",
]


def run(
    settings: Settings,
    since: int,
    until: int | None,
    entities: list[str],
    cases: bool,
    format: str,
    follow: bool | None,
) -> None:
    if follow is None:
        follow = format == "text" and until is None
    follow = follow and not cases
    feedback = Feedback.of(settings)
    if follow:
        # The topic may not exist yet, if no worker has started.
        ensure_topics(feedback.client, [settings.anomalies_topic])
    start = since or (int(1000 * (time.time() - TAIL_SECONDS)) if follow else 0)
    alerts = _once_each(
        alert
        for alert in feedback.alerts(start, until, follow=follow)
        if not entities or str(alert.entity) in entities
    )
    # Ctrl-C is how a tail ends. An export that it cuts short must not look complete.
    with suppress(KeyboardInterrupt) if follow else nullcontext():
        if cases:
            _print_cases(alerts, format)
        elif format == "csv":
            write_rows(ALERT_COLUMNS, map(_alert_row, alerts))
        elif format == "jsonl":
            write_lines(alerts)
        else:
            for alert in alerts:
                print(describe(alert), flush=True)


def _once_each(alerts: Iterable[Alert]) -> Iterator[Alert]:
    """Drop repeats, since an alert may be published twice after a crash."""
    seen: OrderedDict[str, None] = OrderedDict()
    for alert in alerts:
        if alert.alert_id not in seen:
            seen[alert.alert_id] = None
            if len(seen) > REMEMBERED_IDS:
                seen.popitem(last=False)
            yield alert


def _print_cases(alerts: Iterable[Alert], format: str) -> None:
    cases = Cases()
    cases.add(alerts)
    ranked = list(enumerate(cases.ranked(), 1))
    if format == "csv":
        write_rows(CASE_COLUMNS, (_case_row(*each) for each in ranked))
    elif format == "jsonl":
        write_lines(dict(zip(CASE_COLUMNS, _case_row(*each), strict=True)) for each in ranked)
    else:
        rows = (
            [
                rank,
                " ".join([str(case.worst.entity), *warning_tags(case.worst)]),
                case.flagged,
                f"{case.worst.score:.1f}",
                format_time(case.last_ts),
                case.worst.alert_id,
                describe_reason(case.worst.reasons[0]),
            ]
            for rank, case in ranked
        )
        print_table(["RANK", "ENTITY", "FLAGGED", "WORST", "LAST", "WORST ALERT", "WHY"], rows)


def _alert_row(alert: Alert) -> list[Any]:
    fields = (getattr(alert, name) for name in ALERT_COLUMNS[1:-1])
    return [format_time(alert.ts), *fields, _reasons(alert)]


def _case_row(rank: int, case: Case) -> list[Any]:
    worst, times = case.worst, map(format_time, (case.first_ts, case.last_ts))
    return [
        rank,
        worst.entity,
        case.flagged,
        worst.score,
        *times,
        worst.alert_id,
        worst.replay,
        worst.drift,
        _reasons(worst),
    ]


def _reasons(alert: Alert) -> str:
    return "; ".join(map(describe_reason, alert.reasons))
