from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from ringfence.backtest import wording
from ringfence.backtest.judgement import Findings, judge
from ringfence.backtest.outcome import Outcome, Outcomes, run_model
from ringfence.backtest.report import render
from ringfence.cli.file_scoring import load_model
from ringfence.files import Columns, open_file
from ringfence.files.ban_list import read_ban_list
from ringfence_cases.estimates import decisions
from ringfence_core.detector.model import Model
from ringfence_core.private_files import open_private
from ringfence_core.settings import Settings
from ringfence_core.store.models import VERSION_NAME, ModelStore
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.names import Roles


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
    events = open_file(file, Columns.of(settings, columns, mark=True))
    (role, model), *others = _models(settings, version, against).items()
    bans = _read_bans(banned, events.columns) if banned else None
    inputs = {path.resolve() for path in (file, banned) if path}
    if any(output and output.resolve() in inputs for output in (report, alerts)):
        raise RingfenceError("the report and the alerts need files of their own")
    with ExitStack() as stack:
        write = stack.enter_context(open_private(alerts, "wb")).write if alerts else len
        lines = msgspec.json.Encoder().encode_lines
        outcome = run_model(events, model, not banned, lambda found: write(lines(found)))
    outcomes = {role: outcome} | {name: run_model(events, m, not banned) for name, m in others}
    findings = judge(outcomes, bans, decisions(VerdictStore(settings.store).read()))
    page = render(file.name, outcomes, findings).encode()
    with open_private(report, "wb") as output:
        output.write(page)

    print(*_summary(outcomes, findings), sep="\n")
    if others:
        ((name, _),) = others
        before = outcomes[name]
        new, dropped = len(outcome.only_here(before)), len(before.only_here(outcome))
        print(f"Entities newly flagged: {new:,}. Dropped: {dropped:,}.")
        print(f"That is the {role.lower()} model against the {name.lower()} one ({against}).")
    elif against:
        print(f"There is nothing to compare: {against} is the same version.")
    print(f"The report is {report}")
    if misses := list(_misses(outcome, findings, min_recall, max_alert_rate)):
        raise LimitMissedError("; ".join(misses))


def _models(settings: Settings, version: str | None, against: str | None) -> dict[str, Model]:
    """The model under test, then any other to compare it with, each under its role."""
    store, tested = ModelStore(settings.store), load_model(settings, version)
    models, current = {"Candidate": tested}, store.current()
    tested.seen = store.seen(tested.version)
    if against:
        is_version = against == "current" or VERSION_NAME.fullmatch(against)
        theirs = settings if is_version else settings.model_copy(update={"store": against})
        if not is_version and not ModelStore(against).current():
            raise RingfenceError(
                f"{against} is no version's name, and no store with a current model"
            )
        other = load_model(theirs, against if is_version and against != "current" else None)
        other.seen = ModelStore(theirs.store).seen(other.version)
        if other.version != tested.version:
            models["Baseline"] = other
    return {"Current" if m.version == current else role: m for role, m in models.items()}


def _read_bans(path: Path, of_events: Columns) -> dict[str, None]:
    """`--entity` may be meant for the events alone, if the list's column has a usual name."""
    columns = replace(of_events, given=Roles(), standing=Roles(entity=of_events.roles.entity))
    return dict.fromkeys(read_ban_list(path, columns))


def _summary(outcomes: Outcomes, findings: Findings) -> Iterator[str]:
    for role, each in outcomes.items():
        refused = f", {each.refused.total():,} records not scored" if each.refused else ""
        alerts = f"{each.flagged.sum():,} alerts ({each.flagged.mean():.2%})"
        yield f"{role} model {each.model.version}: {len(each.score):,} events, {alerts}{refused}"
        if judged := findings.judgements.get(role):
            counts = judged.counts()
            yield f"  Recall on unseen {judged.anomalies}: {wording.recall(judged)}"
            yield (
                f"  Other flagged {judged.unit}: seen in training {counts.seen:,},"
                f" false alerts {counts.false_alerts:,}"
                + (f", unexamined {counts.unexamined:,}" if judged.unit == "entities" else "")
            )
        if estimates := findings.estimates.get(role):
            yield f"  Estimated precision: {wording.precision(estimates)}"
            yield f"  Estimated bots missed: {wording.missed(estimates)}"
    if findings.first and findings.why_no_recall:
        yield f"There is no recall: {findings.why_no_recall}."
    if findings.first and findings.first.unit == "entities":
        if not findings.why_no_recall:
            yield wording.BAN_BIAS
        if not findings.estimates:
            yield wording.NO_PICKS
    yield from findings.warnings


def _misses(
    outcome: Outcome, findings: Findings, min_recall: float | None, max_rate: float | None
) -> Iterator[str]:
    if min_recall is not None:
        judged = findings.first
        if judged is None or judged.recall is None:
            raise RingfenceError(f"--min-recall has no recall to check: {findings.why_no_recall}")
        if judged.recall < min_recall:
            recall = f"the recall on unseen {judged.anomalies}, {judged.recall:.3f},"
            yield f"{recall} is under {min_recall:g}"
    if max_rate is not None and outcome.flagged.mean() > max_rate:
        yield f"the share that alerts, {outcome.flagged.mean():.4f}, is over {max_rate:g}"
