"""Reading a dataclass from saved JSON, guided by its type annotations."""

from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from envs.support.table import Table

T = TypeVar("T")
_annotations = cache(get_type_hints)


def read_record(kind: type[T], table: Table, **given: Any) -> T:
    """An instance of the dataclass `kind`, with `Table`'s leniency and error messages.

    An absent key takes the field's default, so a file from before a field was added still opens.
    Keys that `kind` does not have are ignored. The `given` fields are not read.
    """
    dataclass: Any = kind
    wanted = (each.name for each in fields(dataclass) if each.name in table or _is_required(each))
    read = {n: _read(_annotations(dataclass)[n], table, n) for n in wanted if n not in given}
    return kind(**read, **given)


def _is_required(field: Field[Any]) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


def _read(annotation: Any, table: Table, key: str) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        [present] = (each for each in arguments if each is not NoneType)
        return _read(present, table, key) if key in table else None
    if origin is Literal:
        return table.choice(key, arguments)
    if origin in (tuple, list):
        return origin(_read_items(arguments[0], table, key))
    if origin in (Mapping, dict):
        return _read_mapping(arguments[1], table, key)
    if isinstance(annotation, type) and is_dataclass(annotation):
        return read_record(annotation, table.table(key))
    return table.require(key, annotation)


def _read_items(annotation: Any, table: Table, key: str) -> list[Any]:
    if annotation is str:
        return list(table.strings(key))
    items = {f"{key}[{number}]": item for number, item in enumerate(table.get(key, list, []), 1)}
    return [_read(annotation, Table({at: item}, table.where), at) for at, item in items.items()]


def _read_mapping(annotation: Any, table: Table, key: str) -> dict[str, Any]:
    if annotation is str:
        return table.mapping(key)
    inner = table.table(key)
    if annotation is Any:
        return inner.raw
    # Each entry gets its own Table, because these names differ by letter case and keys do not.
    return {
        name: _read(annotation, Table({name: value}, inner.where), name)
        for name, value in inner.raw.items()
    }
