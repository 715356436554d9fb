import sys
from pathlib import Path
from typing import Any

from ringfence.cli.csv_output import write_rows
from ringfence.cli.queues import build_queue, is_followed
from ringfence.display import print_table, write_lines
from ringfence_cases.database.board import Board
from ringfence_cases.database.connection import Database
from ringfence_core.settings import Settings
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.messages import Farm
from ringfence_schemas.text import printable


def run(
    settings: Settings, farm: str | None, file: Path | None, top: int, format: str, **columns: Any
) -> None:
    with Database(settings) as database:
        is_current = not file and is_followed(database)
        farms = (
            Board(database).farms() if is_current else build_queue(settings, file, columns).farms()
        )
        farms = [each for each in farms if each.id == farm] if farm else farms[:top]
        if not file:
            Board(database).note_farms(each.id for each in farms)
    if farm and not farms:
        raise RingfenceError(f"there is no farm {farm!r}: `ringfence farms` lists them")
    if format == "jsonl":
        write_lines(farms)
    elif farm:
        _show_members(farms[0], format)
    else:
        _show_farms(farms, format)


def _show_farms(farms: list[Farm], format: str) -> None:
    header = ["farm", "risk", "size", "undecided", "reason"]
    rows = [[f.id, round(f.risk, 2), len(f.entities), f.undecided, f.reason] for f in farms]
    if format == "csv":
        write_rows(header, rows)
    elif rows:
        print_table([title.upper() for title in header], rows)
    else:
        print("No group of entities is more alike than people are.", file=sys.stderr)


def _show_members(farm: Farm, format: str) -> None:
    if format == "csv":
        write_rows(["entity", "farm"], ([entity, farm.id] for entity in farm.entities))
    else:
        print(f"{len(farm.entities):,} members, riskiest first. {farm.reason}", file=sys.stderr)
        print("\n".join(map(printable, farm.entities)))
