"""What the verbs' options share: their types, and how a signature is read."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypedDict, TypeVar, Union, get_args, get_origin, get_type_hints

Data = Any  # a path, "-" for standard input, or a pandas, Polars or Arrow table
Names = str | Sequence[str] | None
Numbers = float | Sequence[float] | None
T = TypeVar("T")


class FileOptions(TypedDict, total=False):
    """The rows to use, and overrides for what is otherwise read off the file itself."""

    where: Names
    sheet: str | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    header_row: int | None


def as_list(value: Any) -> list[Any]:
    """An option that takes several values may be given one, or none."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def from_arguments(kind: type[T], given: Mapping[str, Any]) -> T:
    """A dataclass from a verb's arguments, where one value may stand for a list and None for an empty one."""
    tidy: dict[Any, Any] = {Sequence: as_list, list: as_list, Mapping: lambda value: value or {}}
    values = {
        own.name: from_arguments(own.type, given)  # type: ignore[arg-type]
        if is_dataclass(own.type)
        else tidy.get(get_origin(own.type), lambda same: same)(given[own.name])
        for own in fields(kind)  # type: ignore[arg-type]
    }
    return kind(**values)


@dataclass(frozen=True)
class Option:
    """One keyword of a verb, as a front end needs to know it."""

    name: str
    default: Any
    positional: bool
    shape: Literal["one", "several", "pairs"]
    kind: Any  # of one value: str, int, float, bool or a Literal; for pairs, also list[str]


def _members(hint: Any) -> list[Any]:
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    return [member for member in members if member is not NoneType]


def _kind(hint: Any) -> Any:
    members = _members(hint)
    if any(get_origin(member) is Sequence for member in members):
        return list[str]
    plain = len(members) == 1 and (members[0] in (int, float, bool) or get_origin(members[0]) is Literal)
    return members[0] if plain else str


def _option(name: str, hint: Any, default: Any, positional: bool = False) -> Option:
    for member in _members(hint):
        if get_origin(member) is Mapping:
            return Option(name, default, positional, "pairs", _kind(get_args(member)[1]))
    for member in _members(hint):
        if get_origin(member) is Sequence:
            return Option(name, default, positional, "several", _kind(get_args(member)[0]))
    return Option(name, default, positional, "one", _kind(hint))


@cache
def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    """A verb's options, read from its signature. `**file` stands for the `FileOptions`."""
    hints = get_type_hints(function)
    found: dict[str, Option] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            found |= {key: _option(key, hint, None) for key, hint in get_type_hints(FileOptions).items()}
        else:
            found[name] = _option(name, hints[name], parameter.default, parameter.kind is not parameter.KEYWORD_ONLY)
    return found
