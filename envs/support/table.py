"""Typed access to a table from a user's file. An error names the file and the key."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from envs.support.errors import UsageError, unknown

T = TypeVar("T")

_KINDS: dict[type, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def _fold(name: str) -> str:
    return name.strip().lower().replace("-", "_")


class Table:
    """Keys match whatever their letter case, and `-` equals `_`. A null counts as absent."""

    def __init__(self, data: object, where: str) -> None:
        if not isinstance(data, dict):
            raise UsageError(f"{where}: expected a table, found {_describe(data)}")
        self.where = where
        self.raw: dict[str, Any] = data
        self._values = {_fold(key): value for key, value in data.items() if value is not None}

    def __contains__(self, key: str) -> bool:
        return _fold(key) in self._values

    def value(self, key: str) -> object:
        """For a key that takes several kinds of value."""
        return self._values.get(_fold(key))

    def only(self, *keys: str) -> Table:
        """Refuse any other key, since a misspelt one would be silently ignored."""
        allowed = {_fold(key) for key in keys}
        for key in self.raw:
            if _fold(key) not in allowed:
                raise unknown("key", key, keys, where=self.where)
        return self

    def check_version(self, key: str, newest: int, *, required: bool = False) -> None:
        version = self.require(key, int) if required else self.get(key, int, 1)
        if not 1 <= version <= newest:
            raise UsageError(
                f"{self.where}: {key} is {version}, but this release reads 1 to {newest}. "
                "Upgrade rocm-build-doctor."
            )

    def optional(self, key: str, kind: type[T]) -> T | None:
        value = self._values.get(_fold(key))
        if kind is float and type(value) is int and abs(value) < 1 << 63:
            value = float(value)
        if value is not None and type(value) is not kind:
            raise UsageError(f"{self.where}: {key} must be {_KINDS[kind]}, not {_describe(value)}")
        return value

    def get(self, key: str, kind: type[T], default: T) -> T:
        value = self.optional(key, kind)
        return default if value is None else value

    def require(self, key: str, kind: type[T]) -> T:
        value = self.optional(key, kind)
        if value is None:
            raise UsageError(f"{self.where}: {key} is missing")
        return value

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        typed = self.require(key, str) if default is None else self.get(key, str, default)
        if (value := typed.strip().lower()) not in choices:
            raise unknown(key, typed, choices, where=self.where)
        return value

    def strings(self, key: str) -> tuple[str, ...]:
        """A list of strings. A single string counts as a list of one."""
        if isinstance(single := self._values.get(_fold(key)), str):
            return (single,)
        items = self.get(key, list, [])
        for item in items:
            if not isinstance(item, str):
                raise UsageError(f"{self.where}: {key} must list texts, not {_describe(item)}")
        return tuple(items)

    def mapping(self, key: str) -> dict[str, str]:
        """Names, kept as typed, with their values as CMake would spell them."""
        result = {}
        for name, value in self.get(key, dict, {}).items():
            if not isinstance(value, str | int | float):
                raise UsageError(f"{self.where}: {key}.{name} must be text, not {_describe(value)}")
            result[name] = ("ON" if value else "OFF") if isinstance(value, bool) else str(value)
        return result

    def table(self, key: str) -> Table:
        return Table(self.get(key, dict, {}), f"{self.where}: {key}")

    def tables(self, key: str) -> Iterator[Table]:
        for index, item in enumerate(self.get(key, list, []), 1):
            yield Table(item, f"{self.where}: {key}[{index}]")


def _describe(value: object) -> str:
    return _KINDS[type(value)] if isinstance(value, list | dict) else repr(value)[:60]
