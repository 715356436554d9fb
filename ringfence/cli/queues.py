"""What the commands that show the queue share. The ranking code, and torch, load only if needed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ringfence.cli.csv_output import write_rows
from ringfence.display import print_table, write_lines
from ringfence_cases.database.board import RANKER
from ringfence_cases.database.connection import Database
from ringfence_cases.database.lease import Lease
from ringfence_core.settings import Settings
from ringfence_schemas.messages import Case

if TYPE_CHECKING:
    from ringfence_cases.queue import Queue

CASE_COLUMNS = ["entity", "risk", "reason", "farm", "events"]


def is_followed(database: Database) -> bool:
    """Whether a running service keeps the database's queue up to date."""
    return database.exists and Lease(database, RANKER).is_held()


def build_queue(settings: Settings, file: Path | None, columns: dict[str, Any]) -> "Queue":
    """Rank a file's entities or else the live stream's, with the verdicts given so far."""
    from ringfence.cli.file_triage import file_queue
    from ringfence_cases.service import live_queue
    from ringfence_core.detector.devices import limit_threads

    limit_threads(settings.threads)
    if file:
        return file_queue(settings, file, columns)
    with Database(settings) as database:
        return live_queue(settings, database)


def show_cases(cases: Sequence[Case], format: str) -> None:
    if format == "jsonl":
        write_lines(cases)
    elif format == "csv":
        write_rows(CASE_COLUMNS, ([getattr(case, name) for name in CASE_COLUMNS] for case in cases))
    else:
        rows = ([c.entity, f"{c.risk:.2f}", c.farm or "", f"{c.events:,}", c.reason] for c in cases)
        print_table(["ENTITY", "RISK", "FARM", "EVENTS", "REASON"], rows)
