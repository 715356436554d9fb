"""Describes records with no model in mind: who sent each event, and what its fields hold."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ringfence_core.field_choice import spelled_like, uses_by_name
from ringfence_core.votes import Ballot, ballots_of_rows, shared
from ringfence_schemas.decoding import Decoder
from ringfence_schemas.decoding.blocks import Block, is_block
from ringfence_schemas.decoding.message import Path
from ringfence_schemas.decoding.plan import Plan, Role, read_number
from ringfence_schemas.errors import BadRecordError
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_WIDTH
from ringfence_schemas.names import Roles, match_names, normalise_name
from ringfence_schemas.records import Record
from ringfence_schemas.values import as_number, as_text

# Larger groups need fewer calls, and more memory.
GROUP_RECORDS = 256
# Of a larger block, only so many rows are looked at.
SEEN_BLOCK_ROWS = 5000
ROLE_CELLS = {
    "entity": {Role.ENTITY, Role.HINTED_ENTITY},
    "time": {Role.TIME, Role.HINTED_TIME, Role.HINTED_DATE},
}


class Sighting(NamedTuple):
    form: Ballot
    names: tuple[str, ...]
    """The fields that could be features. An array has none."""
    numbers: Any
    """A number for each of them, or NaN."""
    others: Mapping[str, object] = {}
    """The values that did not come as numbers."""


class Sightings:
    def __init__(self, decoder: Decoder, roles: Roles, current: Layout | None) -> None:
        self._decoder, self._roles, self._current = decoder, roles, current
        self._spellings: dict[str, str] = {}
        self._candidates = lru_cache(maxsize=64)(self._find_candidates)
        self._filled: Counter[str] = Counter()
        self._named_fields: set[str] = set()
        self._records = 0
        self.not_features: dict[str, str] = {}
        """The role of each field that its name, or the user, gave one."""
        self.guessed: dict[str, str] = {}
        """The roles that names suggest, which are still to be checked."""
        self.has_nulls = False

    def in_groups(self, records: Iterable[Record]) -> Iterator[tuple[list[Any], list[Sighting]]]:
        """Yield entities and their events. A malformed record has none."""
        records = iter(records)
        while group := list(islice(records, GROUP_RECORDS)):
            entities, events = list[Any](), list[Sighting]()
            for record in group:
                with suppress(BadRecordError):
                    senders, own = self._describe(record)
                    entities += senders
                    events += own
            yield entities, events

    def roles(self) -> set[str]:
        """The roles that most records fill by their key, by a named field or beside `features`."""
        return {role for role in ("entity", "time") if 2 * self._filled[role] > self._records}

    def unseen(self, asked: Roles) -> list[str]:
        """The fields that the user named, and no record has."""
        names = [*asked.places.values(), *asked.segment_by]
        features = (
            name
            for name in asked.feature
            if not any(match_names([name], [*self._spellings.values()]))
        )
        return [*(name for name in names if name not in self._named_fields), *features]

    def _describe(self, record: Record) -> tuple[list[Any], list[Sighting]]:
        message, plan = self._decoder.describe(record.value, self._roles)
        key, form = self._decoder.key(record), message.form
        paths, names = self._candidates(plan)
        self._note_roles(plan, key)
        if is_block(message, None):
            return self._block(Block(message, plan, None), key, record.offset)
        entity, hint = (
            as_text(message.leaves[plan.cells[role]]) if role in plan.cells else None
            for role in (Role.ENTITY, Role.HINTED_ENTITY)
        )
        sender = entity or key or hint or record.offset
        if not form.is_vector:
            return [sender], [self._named(names, [message.leaves[path] for path in paths])]
        vector = message.vector
        if isinstance(vector, bytes) and len(vector) % 4 == 0:
            numbers = np.frombuffer(vector, "<f4")
        elif isinstance(vector, list):
            numbers = np.array(list(map(read_number, vector, vector)))
        else:
            return [], []
        is_row = 0 < len(numbers) <= MAX_WIDTH
        return [sender] * is_row, [Sighting(len(numbers), (), numbers)] * is_row

    def _named(self, names: tuple[str, ...], values: list[Any]) -> Sighting:
        others = {}
        if not set(map(type, values)) <= {float, int}:
            for place, value in enumerate(values):
                self.has_nulls |= value is None
                try:
                    values[place] = as_number(value)
                except ValueError:
                    values[place] = math.nan
                # Whether `true` or `NA` is a category's value depends on the other events.
                if not isinstance(value, float | None) and type(value) is not int and value != "":
                    others[names[place]] = value
        numbers = np.array(list(map(as_number, values)) if _is_huge(values) else values, float)
        lacking = np.isnan(numbers)
        if not lacking.any():
            return Sighting(names, names, numbers)
        sent = tuple(n for n, lacks in zip(names, lacking, strict=True) if not lacks or n in others)
        return Sighting(shared(sent), names, numbers, others)

    def _block(
        self, block: Block, key: str | None, offset: int
    ) -> tuple[list[Any], list[Sighting]]:
        step = 1 + len(block.matrix) // SEEN_BLOCK_ROWS
        matrix, given = block.matrix[::step], block.cells[Role.ENTITY][::step]
        entities = [as_text(each) or key or f"{offset}:{row}" for row, each in enumerate(given)]
        if not block.names:
            is_row = matrix.shape[1] <= MAX_WIDTH
            return entities * is_row, [Sighting(len(row), (), row) for row in matrix] * is_row
        places, names = self._without_roles(block.names)
        forms = ballots_of_rows(names, ~np.isnan(matrix := matrix[:, places]))
        return entities, list(map(Sighting, forms, [names] * len(forms), matrix))

    def _note_roles(self, plan: Plan, key: str | None) -> None:
        self._records += 1
        self._named_fields |= plan.named
        filled = {role for role, name in self._roles.places.items() if name in plan.named}
        if plan.form.features:
            filled |= {role for role, cells in ROLE_CELLS.items() if plan.cells.keys() & cells}
        self._filled.update(filled | {"entity"} if key else filled)

    def _find_candidates(self, plan: Plan) -> tuple[list[Path], tuple[str, ...]]:
        form = plan.form
        paths = [path for path in plan.paths if form.is_feature(path) and not form.is_vector]
        # The model's categories may also stand beside `features`.
        beside = [path for path in plan.paths if not form.is_feature(path)]
        known = [each.name for each in self._current.categories] if self._current else []
        matches = match_names(known, list(map(form.name, beside)))
        paths += [beside[found[0]] for found in matches if found and paths]
        places, names = self._without_roles(list(map(form.name, paths)))
        return [paths[place] for place in places], names

    def _without_roles(self, given: Sequence[str]) -> tuple[list[int], tuple[str, ...]]:
        """The places of the names that could be features, and one spelling for each."""
        uses, guessed = uses_by_name(given, self._roles, self._current)
        if len(self.not_features) < MAX_WIDTH:
            self.not_features |= {given[place]: use for place, use in uses.items()}
            self.guessed |= {given[place]: role for place, role in guessed.items()}
        places = [place for place in range(len(given)) if place not in uses]
        names = spelled_like([given[place] for place in places], self._current)
        counts = Counter(map(normalise_name, names))
        return places, shared(
            tuple(
                self._spellings.setdefault(plain, name) if counts[plain] == 1 else name
                for name, plain in zip(names, map(normalise_name, names), strict=True)
            )
        )


def _is_huge(values: list[Any]) -> bool:
    """JSON's whole numbers can be too large for a float."""
    return max(map(abs, values), default=0) > 1e308
