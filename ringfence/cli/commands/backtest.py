from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from ringfence.backtest.outcome import Outcome, run_model
from ringfence.backtest.report import render
from ringfence.cli.file_scoring import load_model
from ringfence.files import Columns, open_file
from ringfence.files.ban_list import read_ban_list
from ringfence_core.private_files import open_private
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError


class LimitMissedError(RingfenceError):
    exit_code = 4


def run(
    settings: Settings,
    file: Path,
    version: str | None,
    against: str | None,
    report: Path,
    alerts: Path | None,
    banned: Path | None,
    min_recall: float | None,
    max_alert_rate: float | None,
    **columns: Any,
) -> None:
    events = open_file(file, Columns(**columns, mark_row_numbers=bool(banned)))
    model = load_model(settings, version)
    other = load_model(settings, None if against == "current" else against) if against else None
    entities = set(read_ban_list(banned)) if banned else None
    inputs = {path.resolve() for path in (file, banned) if path}
    if any(output and output.resolve() in inputs for output in (report, alerts)):
        raise RingfenceError("the report and the alerts need files of their own")
    with ExitStack() as stack:
        write = stack.enter_context(open_private(alerts, "wb")).write if alerts else len
        lines = msgspec.json.Encoder().encode_lines
        outcome = run_model(events, model, entities, lambda found: write(lines(found)))
    outcomes = {model.version: outcome}
    if other and other.version != model.version:
        outcomes[other.version] = run_model(events, other, entities)
    page = render(file.name, outcomes).encode()
    with open_private(report, "wb") as output:
        output.write(page)

    for version, each in outcomes.items():
        recall = "" if each.recall is None else f", recall {each.recall:.1%}"
        refused = f", {each.refused.total():,} records not scored" if each.refused else ""
        flagged = f"{each.flagged.sum():,} alerts ({each.flagged.mean():.2%})"
        print(f"{version}: {len(each.score):,} events, {flagged}{recall}{refused}")
    if other:
        before = outcomes[other.version]
        new, dropped = len(outcome.only_here(before)), len(before.only_here(outcome))
        print(f"Entities newly flagged: {new:,}. Dropped: {dropped:,}.")
    print(f"The report is {report}")
    if misses := list(_misses(outcome, min_recall, max_alert_rate)):
        raise LimitMissedError("; ".join(misses))


def _misses(outcome: Outcome, min_recall: float | None, max_rate: float | None) -> Iterator[str]:
    if min_recall is not None:
        if outcome.recall is None:
            raise RingfenceError(
                "--min-recall needs labelled anomalies: a label column or --banned"
            )
        if outcome.recall < min_recall:
            yield f"the recall {outcome.recall:.3f} is under {min_recall:g}"
    if max_rate is not None and outcome.flagged.mean() > max_rate:
        yield f"the share that alerts, {outcome.flagged.mean():.4f}, is over {max_rate:g}"
