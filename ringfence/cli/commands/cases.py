import sys
from pathlib import Path
from typing import Any

from ringfence.cli.queues import build_queue, is_followed, show_cases
from ringfence_cases.database.board import HEAD_CASES, Board, note_draws
from ringfence_cases.database.connection import Database
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError


def run(
    settings: Settings,
    file: Path | None,
    top: int,
    format: str,
    follow: bool,
    collect_only: bool,
    **columns: Any,
) -> None:
    if follow or collect_only:
        if file:
            raise RingfenceError("a file cannot be followed: leave out --from")
        from ringfence.cli.case_service import serve

        return serve(settings, ranks=not collect_only)
    if file:
        cases = build_queue(settings, file, columns).cases(top)
    else:
        with Database(settings) as database:
            board = Board(database)
            if top <= HEAD_CASES and is_followed(database):
                cases = board.cases(top)
            else:
                cases = build_queue(settings, None, columns).cases(top)
            note_draws(database, cases)
            board.note_farms({case.farm for case in cases if case.farm})
    show_cases(cases, format)
    if top and not cases:
        print("Every entity has a verdict.", file=sys.stderr)
    return None
