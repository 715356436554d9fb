"""Reads a list of banned entities: one on each line, or a table with an entity column."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from ringfence.files import cells
from ringfence.files.columns import Columns, numbered_duplicates, plan_columns
from ringfence.files.delimited import text_rows
from ringfence.files.text_file import open_text
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.names import Roles, guess_role, match_names, normalise_name


def read_ban_list(
    path: Path,
    columns: Columns = Columns(),  # noqa: B008 - frozen
    features: Sequence[str] = (),
) -> list[str]:
    """Return the entities. If there is a label column, return only those labelled as anomalies.

    A table with no labels and most of these `features` is refused, as a file of events.
    """
    rows, entity = text_rows(open_text(path, columns.encoding)), columns.given.entity
    is_table = any(any(row[1:]) for row in rows)
    for index, row in enumerate(rows[: 10 if is_table else 1]):
        # In a table, an `id` column may hold row numbers, so it is not taken for the entity.
        entity_roles = {"entity"} if is_table else {"entity", "id"}
        named = normalise_name(entity or columns.roles.entity or "?") in map(normalise_name, row)
        if named or (not entity and entity_roles & {guess_role(cell) for cell in row if cell}):
            return _entities(path, _from_table(path, row, rows[index + 1 :], columns, features))
    if is_table:
        raise RingfenceError(f"{path.name} has several columns: name the entities' with --entity")
    return _entities(path, [row[0] for row in rows])


def _entities(path: Path, texts: list[str]) -> list[str]:
    try:
        return list(map(str, cells.identifiers(pa.array(texts, pa.string()))))
    except cells.CellError as error:
        raise RingfenceError(f"{path.name}: {error}") from None


def _from_table(
    path: Path, header: list[str], rows: list[list[str]], columns: Columns, features: Sequence[str]
) -> list[str]:
    header = numbered_duplicates([title or "(no name)" for title in header])
    given = Roles(entity=columns.given.entity, label=columns.given.label)
    roles = Roles(
        entity=columns.roles.entity, label=given.label, segment_by=columns.roles.segment_by
    )
    rows = [[*row, *[""] * (len(header) - len(row))] for row in rows]
    try:
        plan = plan_columns(header, given, roles)
        if (label := plan.label(header)) is not None:
            banned = cells.labels([row[label] for row in rows], columns.normal)
            rows = [row for row, is_banned in zip(rows, banned, strict=True) if is_banned]
        elif 2 * sum(map(bool, match_names(features, header))) > len(features):
            raise RingfenceError(
                "it has the model's features and no labels, so it looks like everybody's events."
                " Give events with --events. If it does list only those to judge, keep just their"
                " column"
            )
    except cells.CellError as error:
        raise RingfenceError(f"{path.name}, column {header[plan.labels[0]]!r}: {error}") from None
    except RingfenceError as error:
        raise RingfenceError(f"{path.name}: {error}") from None
    position = plan.roles["entity"] if "entity" in plan.roles else plan.roles["id"]
    return [row[position] for row in rows if row[position]]
