"""A list of entities: one a line, or a table with an entity column."""

from pathlib import Path

from ringfence.files import cells
from ringfence.files.columns import Columns, fold, plan, usual_role
from ringfence.files.delimited import text_rows
from ringfence_schemas.errors import RingfenceError


def read_ban_list(path: Path, columns: Columns = Columns()) -> list[str]:  # noqa: B008 - frozen
    """In a table with a label column, only the rows labelled as anomalies count."""
    rows = text_rows(path)
    is_table = any(any(row[1:]) for row in rows)
    for index, row in enumerate(rows[: 10 if is_table else 1]):
        # Beside other columns, `id` may only number the rows.
        titles = {"entity"} if is_table else {"entity", "id"}
        named = columns.entity and fold(columns.entity) in map(fold, row)
        if named or (not columns.entity and titles & {usual_role(cell) for cell in row if cell}):
            return _from_table(path, row, rows[index + 1 :], columns)
    if is_table:
        raise RingfenceError(f"{path.name} has several columns: name the entities' with --entity")
    return [row[0] for row in rows]


def _from_table(path: Path, header: list[str], rows: list[list[str]], said: Columns) -> list[str]:
    roles = plan(
        [title or "(no name)" for title in header], Columns(entity=said.entity, label=said.label)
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
    place = roles["entity"] if "entity" in roles else roles["id"]
    return [row[place] for row in rows if row[place]]
