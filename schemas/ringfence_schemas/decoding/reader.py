"""Reads records for one layout. Each new set of fields is read slowly once, and then quickly."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from ringfence_schemas.batch import Matrix, Rejection, has_missing
from ringfence_schemas.decoding.blocks import Block, is_block, require_names
from ringfence_schemas.decoding.formats import Formats
from ringfence_schemas.decoding.message import Form, Message, Path
from ringfence_schemas.decoding.parts import Part
from ringfence_schemas.decoding.plan import Plan, Role, read_number
from ringfence_schemas.decoding.shape import Shape
from ringfence_schemas.decoding.wire_format import DECLINED
from ringfence_schemas.errors import BadRecordError, Cause
from ringfence_schemas.layout import Layout
from ringfence_schemas.limits import MAX_JSON_BYTES, MAX_WIDTH
from ringfence_schemas.names import Roles
from ringfence_schemas.rows import from_origins
from ringfence_schemas.values import as_text

# A run is a group of records that one call decodes. Longer runs need fewer calls, but one unusual
# record makes its whole run be sorted record by record.
RUN_EVENTS, RUN_VALUES = 256, 2**15
# More shapes keep more kinds of producer fast, and make an odd record try each of them.
MAX_SHAPES = 6
# A shape costs as much to build as some fifty events cost to read slowly. This many may be built
# for one call, so that a sender whose fields always differ does not slow the others down.
SHAPES_PER_CALL = 3
# A shape may have so many fields beyond the model's own. More suit sparser events.
MAX_SPARE_FIELDS = 1000


class Reader:
    def __init__(self, formats: Formats, layout: Layout, roles: Roles) -> None:
        self._formats, self._layout, self.roles = formats, layout, roles
        self._looks_beside = bool(layout.categories) or names_fields(roles)
        self._absent = 0 if roles.absent_is_zero else np.nan
        self._shapes: list[Shape] = []
        self._buildable = 0
        self._plan: Callable[[Form, tuple[Path, ...]], Plan] = lru_cache(maxsize=16)(
            lambda form, paths: Plan(form, paths, layout, roles)
        )

    def read(self, values: Sequence[Any]) -> tuple[Part, list[Rejection]]:
        parts, rejections = list[Part](), list[Rejection]()
        self._buildable = SHAPES_PER_CALL
        length = min(max(RUN_VALUES // self._layout.width, 1), RUN_EVENTS)
        for start in range(0, len(values), length):
            indexes = list(range(start, min(start + length, len(values))))
            try:
                parts.append(
                    self._read_run(self._shapes[0], values[start : start + length], indexes)
                )
            except DECLINED:
                parts.append(self._read_mixed(values, indexes, rejections))
        return Part.join(parts, self._layout.numbers), rejections

    def _read_run(self, shape: Shape, values: Sequence[Any], indexes: list[int]) -> Part:
        if max(map(len, values)) > MAX_JSON_BYTES:
            raise ValueError
        numbers, cells = shape.read(values)
        if self._has_blank_row(numbers):
            raise ValueError("the general reader tells why an event has no values")
        return Part(numbers, cells, indexes, [None] * len(indexes))

    def _has_blank_row(self, numbers: Matrix) -> bool:
        if self._absent == 0:
            return not numbers.any(axis=1).all()
        return has_missing(numbers) and bool(np.isnan(numbers).all(axis=1).any())

    def _read_mixed(
        self, values: Sequence[Any], indexes: list[int], rejections: list[Rejection]
    ) -> Part:
        parts, groups = [], defaultdict(list)
        for index in indexes:
            if shape := self._shape_of(values[index]):
                groups[shape].append(index)
            else:
                parts += self._read_one(values[index], index, rejections, learn=True)
        for shape, group in groups.items():
            parts += self._read_halves(shape, values, group, rejections)
        self._shapes.sort(key=lambda shape: -len(groups.get(shape, ())))
        return Part.join(parts, self._layout.numbers)

    def _shape_of(self, value: Any) -> Shape | None:
        if value and len(value) <= MAX_JSON_BYTES:
            for shape in self._shapes:
                if shape.accepts(value):
                    return shape
        return None

    def _read_halves(
        self, shape: Shape, values: Sequence[Any], group: list[int], rejections: list[Rejection]
    ) -> list[Part]:
        """Records that a shape accepts one by one may still differ, as bin does from an array."""
        with suppress(*DECLINED):
            return [self._read_run(shape, [values[index] for index in group], group)]
        if len(group) == 1:
            return self._read_one(values[group[0]], group[0], rejections, learn=False)
        halves = group[: len(group) // 2], group[len(group) // 2 :]
        return [
            part for each in halves for part in self._read_halves(shape, values, each, rejections)
        ]

    def _read_one(
        self, value: Any, index: int, rejections: list[Rejection], *, learn: bool
    ) -> list[Part]:
        """The general reader, and the only one that rejects a record."""
        entity = None
        try:
            message = self._formats.message(value, looks_beside_features=self._looks_beside)
            plan = self._plan(message.form, tuple(message.leaves))
            cells = {cell: [message.leaves[path]] for cell, path in plan.cells.items()}
            entity = as_text(cells.get(Role.ENTITY, [None])[0])
            if is_block(message, self._layout.numbers):
                return [self._read_block(Block(message, plan, self._layout.numbers), index)]
            numbers = from_origins(np.array([self._numbers(message, plan)], float), self._layout)
        except BadRecordError as error:
            rejections.append(Rejection(index, None, error.cause, str(error), entity))
            return []
        if learn and self._buildable and message.is_literal and self._layout.numbers:
            self._buildable -= 1
            self._learn(value, message)
        return [Part(numbers, cells, [index], [None])]

    def _read_block(self, block: Block, index: int) -> Part:
        numbers = from_origins(block.numbers(self._layout, self._absent), self._layout)
        return Part(numbers, block.cells, [index] * len(numbers), list(range(len(numbers))))

    def _numbers(self, message: Message, plan: Plan) -> Any:
        form, layout = message.form, self._layout
        if form.is_vector:
            return self._vector(message.vector)
        names = [form.name(path) for path in message.leaves if form.is_feature(path)]
        if form.features and not names and self._absent != 0:
            raise BadRecordError(Cause.EMPTY, "the features are empty")
        is_known = any(plan.numbers) or any(each.name in plan.cells for each in layout.categories)
        if not (form.features or is_known or (self._absent == 0 and Role.ENTITY in plan.cells)):
            if any(type(value) in (int, float) for value in message.leaves.values()):
                require_names(layout)
            detail = f"the event has no `features`, and none of the model's in {names[:10]}"
            raise BadRecordError(Cause.BAD_FIELD, detail)
        require_names(layout)
        return plan.read_numbers(message)

    def _vector(self, vector: Any) -> Any:
        if isinstance(vector, BadRecordError):
            raise vector
        if not isinstance(vector, list | bytes):
            raise BadRecordError(Cause.NOT_NUMBERS, "`features` is not an array, a map or bin")
        if not vector:
            raise BadRecordError(Cause.EMPTY, "the features are empty")
        if isinstance(vector, list):
            if len(vector) > MAX_WIDTH:
                raise BadRecordError(Cause.OVER_LIMIT, f"the event has over {MAX_WIDTH:,} features")
            vector = list(map(read_number, vector, range(len(vector))))
        width = len(vector) / 4 if isinstance(vector, bytes) else len(vector)
        if width != self._layout.numbers:
            detail = f"the event has {width:g} features and the model reads {self._layout.numbers}"
            raise BadRecordError(Cause.WRONG_WIDTH, detail)
        return np.frombuffer(vector, "<f4") if isinstance(vector, bytes) else vector

    def _learn(self, value: bytes, message: Message) -> None:
        """Widen a known shape to take this record too, or else add a shape for it."""
        wire_format = self._formats.of(value)
        own = {path: type(each) for path, each in message.leaves.items()}
        kin = [s for s in self._shapes if s.format is wire_format and s.form == message.form]
        for older in (*kin[:1], None):
            kinds = (older.kinds if older else {}) | own
            with suppress(*DECLINED):
                if len(kinds) <= self._layout.width + MAX_SPARE_FIELDS:
                    shape = Shape(wire_format, message, kinds, self._layout, self.roles)
                    if shape.accepts(value) and not (older and shape.requires_more_than(older)):
                        others = [each for each in self._shapes if each is not older]
                        self._shapes = [*others[: MAX_SHAPES - 1], shape]
                        return


def names_fields(roles: Roles) -> bool:
    return bool(roles.named or roles.segment_by or roles.carry)
