"""Decides which of an event's fields is which feature, and which has which role."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from ringfence_schemas.decoding.message import Form, Message, Path
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.names import (
    Roles,
    best_guesses,
    guess_roles,
    is_row_index,
    match_names,
)
from ringfence_schemas.values import as_number


class Role(Enum):
    ID = "id"
    ENTITY = "entity"
    DATE = "date"
    TIME = "time"
    LABEL = "label"
    # In a field with a name such as `time`, a small number is a duration.
    USUAL_TIME = "usual time"
    # Beside `features`, a usual name such as `user_id` is only a hint. The key outranks it, and a
    # value that is no time does no harm.
    HINTED_ENTITY = "hinted entity"
    HINTED_DATE = "hinted date"
    HINTED_TIME = "hinted time"


Cell = Role | str
"""A role, or the name of a category, a carried field or a segment's field."""
STANDARD_NAMES = {"id": Role.ID, "entity": Role.ENTITY, "ts": Role.TIME, "label": Role.LABEL}
FLAT_ROLES = {role.value: role for role in Role} | {"time": Role.USUAL_TIME}
HINTS = {"entity": Role.HINTED_ENTITY, "date": Role.HINTED_DATE, "time": Role.HINTED_TIME}


class Plan:
    """It depends on the fields' names alone, so one plan serves all events that have them."""

    def __init__(
        self, form: Form, paths: Sequence[Path], layout: Layout | None, roles: Roles
    ) -> None:
        """Without a layout, only the roles and the other fields are found."""
        self.form, self.paths = form, paths
        self.cells: dict[Cell, Path] = {}
        self.numbers: list[Path | None] = []
        self.named: set[str] = set()
        """Those of the user's names that the event has."""
        self._inside = [p for p in paths if form.is_feature(p) and not form.is_vector]
        self._beside = [path for path in paths if not form.is_feature(path)]
        self._absent = 0 if roles.absent_is_zero else None
        if layout:
            self._find_features(layout)
        features = {*self.numbers, *self.cells.values()}
        for name in (*roles.segment_by, *roles.carry):
            self._add(name, name)
        for role, name in roles.places.items():
            self._add(Role(role), name)
        ignored = {self._find(name) for name in (*roles.ignore, *roles.feature)}
        taken = {*features, *ignored, *self.cells.values()}
        self._guess_roles([p for p in self._beside or self._inside if p not in taken])

    def read_numbers(self, message: Message) -> list[float]:
        values = (message.leaves[path] if path else self._absent for path in self.numbers)
        names = (path and self.form.name(path) for path in self.numbers)
        return list(map(read_number, values, names))

    def _find_features(self, layout: Layout) -> None:
        matches = match_names(layout.fields, list(map(self.form.name, self._inside)))
        paths = [
            self._only(self._inside, *pair) for pair in zip(layout.fields, matches, strict=True)
        ]
        self.numbers = [] if self.form.is_vector else paths[: layout.numbers]
        for category, path in zip(layout.categories, paths[layout.numbers :], strict=True):
            if found := path or self._find(category.name, [self._beside]):
                self.cells[category.name] = found

    def _add(self, cell: Cell, name: str) -> None:
        if path := self._find(name):
            self.cells[cell] = path
            self.named.add(name)

    def _find(self, name: str, groups: list[list[Path]] | None = None) -> Path | None:
        for paths in groups or (self._beside, self._inside):
            (found,) = match_names([name], list(map(self.form.name, paths)))
            if found:
                return self._only(paths, name, found)
        return None

    def _only(self, paths: list[Path], name: str, found: list[int]) -> Path | None:
        if len(found) > 1:
            both = " and ".join(repr(self.form.name(paths[each])[:100]) for each in found[:2])
            raise BadRecordError(Cause.BAD_FIELD, f"{both} could each be {name[:100]!r}")
        return paths[found[0]] if found else None

    def _guess_roles(self, paths: list[Path]) -> None:
        if self.form.features and not self._beside:
            return
        names, has_time = list(map(self.form.name, paths)), Role.TIME in self.cells
        # Beside `features`, only a name in the same letter case is more than a hint.
        spelled = str.lower if self.form.features != "features" else str
        for path, name in zip(paths, names, strict=True):
            if role := STANDARD_NAMES.get(spelled(name) if name.lower() != "id" else "id"):
                self.cells.setdefault(role, path)
        guessed = [
            place
            for place, role in enumerate(guess_roles(names))
            if role and not is_row_index(names[place]) and paths[place] not in self.cells.values()
        ]
        usual = HINTS if self.form.features else FLAT_ROLES
        for guess, place in best_guesses(names, guessed).items():
            if guess in usual and not (has_time and guess in ("date", "time")):
                self.cells.setdefault(usual[guess], paths[place])


def read_number(value: Any, name: object) -> float:
    if type(value) is float:
        return value
    try:
        return as_number(value)
    except ValueError as error:
        raise BadRecordError(Cause.NOT_NUMBERS, f"the feature {name!r:.100} {error}") from None
