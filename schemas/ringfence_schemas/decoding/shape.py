"""The fast reader. It parses records that have known fields straight into structs."""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import starmap
from operator import attrgetter, itemgetter
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, field
from msgspec.structs import astuple
from numpy.typing import NDArray

from ringfence_schemas.batch import Matrix
from ringfence_schemas.decoding.message import Message, Path
from ringfence_schemas.decoding.plan import Cell, Plan
from ringfence_schemas.decoding.wire_format import DECLINED, Getter, Parser, WireFormat
from ringfence_schemas.layout import Layout
from ringfence_schemas.names import Roles
from ringfence_schemas.rows import from_origins
from ringfence_schemas.values import Scalar

NUMBER_TYPE: Any = float | bool | None


class Shape:
    """Reads records that have some of these fields and no others, as the general reader would.

    Any other field fails the parse, since it could be a feature or a role in another spelling.
    """

    def __init__(
        self,
        wire_format: WireFormat,
        example: Message,
        kinds: dict[Path, Any],
        layout: Layout,
        roles: Roles,
    ) -> None:
        """`kinds` has the type that each field had when it was seen."""
        self.format, self.form, self.kinds = wire_format, example.form, kinds
        self._wrapper_keys, self._layout = example.wrapper_keys, layout
        self._plan = plan = Plan(self.form, list(kinds), layout, roles)
        self._absent = 0.0 if roles.absent_is_zero else math.nan
        self._required = _contested(plan, layout, roles)
        self._attributes: dict[Path, str] = {}
        self._pack = struct.Struct(f"{layout.numbers}d").pack
        vector: Any = Annotated[tuple[NUMBER_TYPE, ...], Meta(max_length=layout.numbers)]
        self._parse = self._parser(vector)
        self._cells = {cell: self._getter(path) for cell, path in plan.cells.items()}
        self._read_vectors = None
        if self.form.is_vector:
            self._numbers = self._getter((self.form.features or "",))
            self._read_vectors = wire_format.vector_reader(
                self._parser, self._numbers, layout.numbers
            )
        else:
            self._numbers = self._getter(*plan.numbers)
        self._steps = self._quick_steps() or [self._numbers]

    def read(self, values: Sequence[Any]) -> tuple[Matrix, dict[Cell, list[Any]]]:
        """Read all of these records, or else raise one of `DECLINED`."""
        events, numbers = self._parsed(values)
        cells = {cell: list(map(getter, events)) for cell, getter in self._cells.items()}
        return from_origins(numbers, self._layout), cells

    def accepts(self, value: Any) -> bool:
        try:
            numbers = self._numbers(self._parse([value])[0])
            return not self.form.is_vector or len(numbers) == self._layout.numbers
        except DECLINED:
            with suppress(*DECLINED):
                return bool(self._read_vectors and self._read_vectors([value]))
        return False

    def requires_more_than(self, other: "Shape") -> bool:
        return not self._required <= other._required

    def _parsed(self, values: Sequence[Any]) -> tuple[list[Any], NDArray[Any]]:
        if self._read_vectors:
            with suppress(*DECLINED):
                return self._read_vectors(values)
        events, width = self._parse(values), self._layout.numbers
        rows = events
        for step in self._steps:
            rows = list(map(step, rows))
        try:
            numbers = np.frombuffer(b"".join(starmap(self._pack, rows)))
        except (struct.error, TypeError):
            # This way is slower, and takes nulls and rows of one number.
            numbers = np.array(rows, float)
        return events, numbers.reshape(len(events), width)

    def _quick_steps(self) -> list[Getter]:
        """If one struct holds all the numbers, a tuple of it is quicker than a look-up of each."""
        names = [
            self._attributes.get(path or (), "").rpartition(".") for path in self._plan.numbers
        ]
        parents = {parent for parent, _, _ in names}
        if len(parents) != 1 or len(names) < 2 or None in self._plan.numbers:
            return []
        places = [int(name.removeprefix("f")) for _, _, name in names]
        span = range(places[0], places[0] + len(places))
        pick = (
            itemgetter(slice(span.start, span.stop)) if places == [*span] else itemgetter(*places)
        )
        return [*(attrgetter(parent) for parent in parents if parent), astuple, pick]

    def _getter(self, *paths: Path | None) -> Getter:
        return attrgetter(*(self._attributes[path] if path else "absent" for path in paths))

    def _parser(self, vector: Any) -> Parser:
        numbers, cells = set(self._plan.numbers), set(self._plan.cells.values())
        leaves: dict[Path, tuple[Any, Any]] = {}
        for path, kind in self.kinds.items():
            if self.form.is_vector and path == (self.form.features,):
                leaves[path] = vector, field()
            elif path in numbers:
                leaves[path] = (
                    Scalar if path in cells else NUMBER_TYPE,
                    self._default(path, self._absent),
                )
            else:
                unread = self.format.SKIPPED if kind in (list, dict) else Any
                own = Scalar if issubclass(kind, Scalar) else Any if path in cells else unread
                leaves[path] = own, self._default(path, None)
        prefix = "inner." * len(self.form.wrappers)
        kind = self._struct(leaves, (), prefix)
        for key, keys in zip(self.form.wrappers[::-1], self._wrapper_keys[::-1], strict=True):
            names = {f"f{n}": each for n, each in enumerate(keys) if each != key}
            fields = [("inner", kind), *((name, self.format.SKIPPED) for name in names)]
            kind = _define(fields, names | {"inner": key})
        absent = {"absent": self._absent}
        return self.format.parser(msgspec.defstruct("Event", [], bases=(kind,), namespace=absent))

    def _default(self, path: Path, value: object) -> Any:
        return field() if path in self._required else field(default=value)

    def _struct(self, leaves: dict[Path, tuple[Any, Any]], parent: Path, prefix: str) -> Any:
        children: dict[str, dict[Path, tuple[Any, Any]]] = {}
        for path, leaf in leaves.items():
            children.setdefault(path[len(parent)], {})[path] = leaf
        names, fields = {f"f{number}": key for number, key in enumerate(children)}, []
        for name, key in names.items():
            path, own = (*parent, key), children[key]
            if path in own and len(own) > 1:
                raise ValueError("a field is a value in one event, and a map in another")
            if path in own:
                self._attributes[path] = prefix + name
                fields.append((name, *own[path]))
            else:
                kind = self._struct(own, path, f"{prefix}{name}.")
                is_required = path == (self.form.features,) or self._required & own.keys()
                fields.append((name, kind, field() if is_required else field(default_factory=kind)))
        return _define(fields, names)


def _define(fields: list[Any], names: dict[str, str]) -> Any:
    """Raises `ValueError` for a name with quotes, backslashes or control characters."""
    define = partial(
        msgspec.defstruct, "Fields", fields, rename=names, forbid_unknown_fields=True, gc=False
    )
    try:
        return define()
    except TypeError:
        # A required field follows an optional one.
        return define(kw_only=True)


def _contested(plan: Plan, layout: Layout, roles: Roles) -> set[Path]:
    """The chosen fields that an event must have, because another would take their place."""
    chosen = {*filter(None, plan.numbers), *plan.cells.values()}
    others = Plan(plan.form, [path for path in plan.paths if path not in chosen], layout, roles)
    rivalled = [path for path, rival in zip(plan.numbers, others.numbers, strict=True) if rival]
    rivalled += [plan.cells.get(cell) for cell in others.cells]
    return set(filter(None, rivalled))
