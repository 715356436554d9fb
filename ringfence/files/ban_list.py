"""Reads a list of banned entities: one on each line, or a table with an entity column."""

from pathlib import Path

from ringfence.files import cells
from ringfence.files.columns import Columns, guess_role, normalise_name, plan_columns
from ringfence.files.delimited import text_rows
from ringfence_schemas.errors import RingfenceError


class NoEntityColumnError(RingfenceError):
    """The list is a table, and no column is known to hold the entities."""


def read_ban_list(path: Path, columns: Columns = Columns()) -> list[str]:  # noqa: B008 - frozen
    """Return the entities. If there is a label column, return only those labelled as anomalies."""
    rows = text_rows(path)
    is_table = any(any(row[1:]) for row in rows)
    for index, row in enumerate(rows[: 10 if is_table else 1]):
        # In a table, an `id` column may hold row numbers, so it is not taken for the entity.
        entity_roles = {"entity"} if is_table else {"entity", "id"}
        named = columns.entity and normalise_name(columns.entity) in map(normalise_name, row)
        if named or (
            not columns.entity and entity_roles & {guess_role(cell) for cell in row if cell}
        ):
            return _from_table(path, row, rows[index + 1 :], columns)
    if is_table:
        raise NoEntityColumnError(
            f"{path.name} has several columns: name the entities' with --entity"
        )
    return [row[0] for row in rows]


def _from_table(
    path: Path, header: list[str], rows: list[list[str]], columns: Columns
) -> list[str]:
    roles = plan_columns(
        [title or "(no name)" for title in header],
        Columns(entity=columns.entity, label=columns.label),
    ).roles
    rows = [[*row, *[""] * (len(header) - len(row))] for row in rows]
    if "label" in roles:
        try:
            banned = cells.labels([row[roles["label"]] for row in rows])
        except cells.CellError as error:
            raise RingfenceError(
                f"{path.name}, column {header[roles['label']]!r}: {error}"
            ) from None
        rows = [row for row, is_banned in zip(rows, banned, strict=True) if is_banned]
    position = roles["entity"] if "entity" in roles else roles["id"]
    return [row[position] for row in rows if row[position]]
