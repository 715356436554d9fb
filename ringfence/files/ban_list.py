"""Reads a list of banned entities: one on each line, or a table with an entity column."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path

import pyarrow as pa

from ringfence.files import cells
from ringfence.files.columns import Columns, numbered_duplicates, plan_columns
from ringfence.files.delimited import text_rows
from ringfence.files.grid import check_names, check_width
from ringfence.files.text_file import TextFile, open_text
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.limits import MAX_TEXT_LENGTH
from ringfence_schemas.names import Roles, guess_role, match_names, normalise_name

# The whole list is held in memory.
MAX_ROWS = 5_000_000
MAX_CHARACTERS = 2**28


def read_ban_list(
    path: Path,
    columns: Columns = Columns(),  # noqa: B008 - frozen
    features: Sequence[str] = (),
) -> list[str]:
    """Return the entities. If there is a label column, return only those labelled as anomalies.

    A table with no labels and most of these `features` is refused, as a file of events.
    """
    file, entity = open_text(path, columns.encoding), columns.given.entity
    is_table = any(any(row[1:]) for row in _rows(file))
    rows = _rows(file)
    for row in islice(rows, 10 if is_table else 1):
        titles = [cell for cell in row if len(cell) <= MAX_TEXT_LENGTH]
        # In a table, an `id` column may hold row numbers, so it is not taken for the entity.
        entity_roles = {"entity"} if is_table else {"entity", "id"}
        named = normalise_name(entity or columns.roles.entity or "?") in map(normalise_name, titles)
        if named or (not entity and entity_roles & {guess_role(cell) for cell in titles if cell}):
            return _entities(path, _from_table(path, row, rows, columns, features))
    if is_table:
        raise RingfenceError(f"{path.name} has several columns: name the entities' with --entity")
    return _entities(path, [row[0] for row in _rows(file)])


def _rows(file: TextFile) -> Iterator[list[str]]:
    for number, row in enumerate(text_rows(file, MAX_CHARACTERS), 1):
        if number > MAX_ROWS:
            raise RingfenceError(f"{file.name} has over {MAX_ROWS:,} rows")
        check_width(file.name, len(row))
        yield row


def _entities(path: Path, texts: list[str]) -> list[str]:
    try:
        return list(map(str, cells.identifiers(pa.array(texts, pa.string()))))
    except cells.CellError as error:
        raise RingfenceError(f"{path.name}: {error}") from None


def _from_table(
    path: Path,
    header: list[str],
    rows: Iterable[list[str]],
    columns: Columns,
    features: Sequence[str],
) -> list[str]:
    check_names(path.name, header)
    header = numbered_duplicates([title or "(no name)" for title in header])
    given = Roles(entity=columns.given.entity, label=columns.given.label)
    roles = Roles(
        entity=columns.roles.entity, label=given.label, segment_by=columns.roles.segment_by
    )
    try:
        plan = plan_columns(header, given, roles)
        label = plan.label(header)
        if label is None and 2 * sum(map(bool, match_names(features, header))) > len(features):
            raise RingfenceError(
                "it has the model's features and no labels, so it looks like everybody's events."
                " Give events with --events. If it does list only those to judge, keep just their"
                " column"
            )
    except RingfenceError as error:
        raise RingfenceError(f"{path.name}: {error}") from None
    position = plan.roles["entity"] if "entity" in plan.roles else plan.roles["id"]
    entities, labels = [], []
    for row in rows:
        entities.append(_cell(row, position))
        labels.append(_cell(row, label))
    if label is None:
        return list(filter(None, entities))
    try:
        return list(filter(None, compress(entities, cells.labels(labels, columns.normal))))
    except cells.CellError as error:
        raise RingfenceError(f"{path.name}, column {header[label]!r}: {error}") from None


def _cell(row: list[str], place: int | None) -> str:
    return row[place] if place is not None and place < len(row) else ""
