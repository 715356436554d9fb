"""Protobuf. A plain number that a record leaves out is zero, and an `optional` one is missing."""

from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from importlib import import_module
from itertools import starmap
from operator import attrgetter, itemgetter
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from msgspec import Struct
from msgspec.structs import astuple

from ringfence_schemas.decoding.wire_format import HEADER_BYTES, BodyReader, Parser

Converter = Callable[[Any], Any]

WELL_KNOWN: dict[str, Converter] = {
    "google.protobuf.Timestamp": lambda time: 1000 * time.seconds + time.nanos // 10**6,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "confluent.type.Decimal": lambda n: Decimal(int.from_bytes(n.value[:64], signed=True)).scaleb(
        -n.scale
    ),
    **{
        f"google.protobuf.{kind}Value": attrgetter("value")
        for kind in ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String")
    },
}


class ProtobufReader(BodyReader):
    def __init__(self, text: str, references: Mapping[str, str]) -> None:
        self._pool: Any = descriptor_pool.DescriptorPool()
        self._message_class = lru_cache(maxsize=64)(self._find_class)
        try:
            for name, each in (*references.items(), ("the record's own file", text)):
                self._file = descriptor_pb2.FileDescriptorProto.FromString(b64decode(each))
                self._file.name = name
                _add_file(self._pool, self._file)
        except (DecodeError, TypeError, ValueError, ImportError) as error:
            raise ValueError(f"the schema cannot be used: {error}") from None

    def fields(self, value: bytes) -> Any:
        try:
            indexes, body = _message_indexes(value, HEADER_BYTES)
            kind = self._message_class(indexes)
            return _converter(kind.DESCRIPTOR)(kind.FromString(value[body:]))
        except (DecodeError, IndexError, ArithmeticError) as error:
            raise ValueError(f"the Protobuf does not fit its schema: {error}") from None

    def parser(self, struct: type[Struct], example: bytes) -> Parser:
        """If a message's fields are all plain, and in the struct's order, no dict is needed."""
        general = super().parser(struct, example)
        indexes, body = _message_indexes(example, HEADER_BYTES)
        kind, (expected,) = self._message_class(indexes), general([example])
        names = tuple(field.name for field in kind.DESCRIPTOR.fields if not _is_special(field))
        if not 1 < len(names) == len(kind.DESCRIPTOR.fields):
            return general
        head, tail, fields = (
            itemgetter(slice(body)),
            itemgetter(slice(body, None)),
            attrgetter(*names),
        )

        def direct(values: Sequence[bytes]) -> list[Any]:
            if set(map(head, values)) != {head(example)}:
                return general(values)
            try:
                return list(starmap(struct, map(fields, map(kind.FromString, map(tail, values)))))
            except DecodeError as error:
                raise ValueError(error) from None

        with suppress(TypeError):
            in_order = struct.__struct_encode_fields__[: len(names)] == names
            # A number in a string field has to be converted, so that the types then differ.
            texts = [[type(v) is str for v in astuple(e)] for e in (*direct([example]), expected)]
            return direct if in_order and texts[0] == texts[1] else general
        return general

    def _find_class(self, indexes: tuple[int, ...]) -> Any:
        file = self._file
        names, kinds = [file.package] if file.package else [], file.message_type
        for index in indexes:
            names.append(kinds[index].name)
            kinds = kinds[index].nested_type
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(".".join(names)))


def _is_special(field: Any) -> bool:
    return bool(field.has_presence or field.is_repeated or field.enum_type)


def _add_file(pool: Any, file: Any) -> None:
    """The registry holds no references to the files that come with the libraries."""
    for name in file.dependency:
        with suppress(KeyError):
            pool.FindFileByName(name)
            continue
        module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
        if name.startswith("confluent/"):
            module = f"confluent_kafka.schema_registry.{module}"
        elif not name.startswith(("google/protobuf/", "google/type/")):
            raise ValueError(f"it imports {name}, and has no reference to it")
        built_in = descriptor_pb2.FileDescriptorProto()
        import_module(module).DESCRIPTOR.CopyToProto(built_in)
        built_in.name = name
        _add_file(pool, built_in)
    pool.Add(file)


def _message_indexes(value: bytes, start: int) -> tuple[tuple[int, ...], int]:
    """Which of a file's messages follows, and where it starts. A zero is short for the first."""
    if not value[start]:
        return (0,), start + 1
    numbers: list[int] = []
    while not numbers or len(numbers) <= numbers[0]:
        # Each is a zigzag varint. Two bytes hold any real count or index.
        low, start = value[start], start + 1
        high, start = (value[start], start + 1) if low & 0x80 else (0, start)
        numbers.append((low & 0x7F | high << 7) >> 1)
    return tuple(numbers[1:]) or (0,), start


@lru_cache(maxsize=1024)
def _converter(kind: Any) -> Converter:
    """Makes a dict of a message. Protobuf's own converter leaves zeros out, and is far slower."""
    if kind.full_name in WELL_KNOWN:
        return WELL_KNOWN[kind.full_name]
    special = list(filter(_is_special, kind.fields))
    plain = [field.name for field in kind.fields if field not in special]
    others = [(field.name, _field_reader(field)) for field in special]
    # The extra names make the getter return a tuple, however few fields there are.
    values = attrgetter(*plain, "DESCRIPTOR", "DESCRIPTOR")

    def convert(message: Any) -> dict[str, Any]:
        fields = dict(zip(plain, values(message), strict=False))
        for name, read in others:
            fields[name] = read(message)
        return fields

    return convert


def _field_reader(field: Any) -> Converter:
    name = field.name
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = _value_converter(field.message_type.fields_by_name["value"])
        return lambda message: {k: convert(v) for k, v in getattr(message, name).items()}
    convert = _value_converter(field)
    if field.is_repeated:
        return lambda message: list(map(convert, getattr(message, name)))
    if field.has_presence:
        return lambda message: convert(getattr(message, name)) if message.HasField(name) else None
    return lambda message: convert(getattr(message, name))


def _value_converter(field: Any) -> Converter:
    if field.message_type:
        # This is looked up late, because a message may hold its own kind.
        return lambda value: _converter(field.message_type)(value)
    if field.enum_type:
        names = {each.number: each.name for each in field.enum_type.values}
        return lambda value: names.get(value, str(value))
    return lambda value: value
