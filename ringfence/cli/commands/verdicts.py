from pathlib import Path
from typing import Any

import msgspec

from ringfence.cli.csv_output import write_rows
from ringfence.display import print_table, write_lines
from ringfence.files import Columns, open_file
from ringfence_cases.database.connection import Database
from ringfence_cases.database.verdict_log import logged_after
from ringfence_core.settings import Settings
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.messages import Verdict
from ringfence_schemas.text import format_time

COLUMNS = ["time", "entity", "verdict", "state", "author", "note", "farm", "on"]


def run(
    settings: Settings,
    entities: list[str],
    file: Path | None,
    top: int | None,
    format: str,
    **columns: Any,
) -> None:
    given = VerdictStore(settings.store).read()
    if file:
        in_file = _entities_in(file, Columns.of(settings, columns, mark=True))
        given = [each for each in given if str(each.entity) in in_file]
    else:
        given = [*Feedback.of(settings).verdicts(), *_logged(settings), *given]
        given = VerdictStore(settings.store).erased().spared(given)
    ledger = VerdictLedger(given)
    in_force = {each.identity for each in (*ledger.on_entities().values(), *ledger.on_periods())}
    once_each = {each.identity: each for each in given}.values()
    shown = [each for each in once_each if not entities or str(each.entity) in entities]
    shown = sorted(shown, key=lambda verdict: -verdict.time)[:top]

    def state(verdict: Verdict) -> str:
        if verdict.identity not in in_force:
            return "" if verdict.label == "undecided" else "replaced"
        return "expired" if verdict.has_expired(settings.cleared_since) else "in force"

    if format == "jsonl":
        write_lines(msgspec.to_builtins(each) | {"state": state(each)} for each in shown)
    elif format == "csv":
        write_rows(COLUMNS, (_row(each, state(each)) for each in shown))
    else:
        print_table([c.upper() for c in COLUMNS], (_row(each, state(each)) for each in shown))


def _logged(settings: Settings) -> list[Verdict]:
    with Database(settings) as database:
        if not database.exists:
            return []
        with database.reading() as connection:
            return list(logged_after(connection, 0).values())


def _row(verdict: Verdict, state: str) -> list[object]:
    on = " to ".join(map(format_time, verdict.period or ())) or verdict.alert_id
    cells = verdict.entity, verdict.label, state, verdict.author, verdict.note, verdict.farm, on
    return [format_time(verdict.time), *("" if cell is None else cell for cell in cells)]


def _entities_in(path: Path, columns: Columns) -> set[str]:
    file = open_file(path, columns)
    batches = file.batches(layout) if (layout := file.layout()) else ()
    return {str(entity) for batch in batches for entity in batch.entities}
