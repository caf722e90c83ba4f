"""What was picked or typed in a form, as the options of a call and as the command that repeats it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

from scalegauge.app.fields import Field, fields_of
from scalegauge.app.outline import Outline
from scalegauge.cli.flags import pairs_of
from scalegauge.data.cells import folded, listed_codes, number
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.options import as_list
from scalegauge.words import command_line, flag

_WORD = re.compile(r"""["“]([^"”]*)["”]|(?<!\w)['‘](.*?)['’](?!\w)|([^\s,;]+)""")


def _split(text: str) -> list[str]:
    return ["".join(parts) for parts in _WORD.findall(text)]


@dataclass(frozen=True)
class Entries:
    """One form. `read` gives an input's value by its id, or None if the page has no such input."""

    form: str
    read: Callable[[str], Any]
    outline: Outline

    def options(self) -> dict[str, Any]:
        """Those of the fields that apply, and are not at their default."""
        values = {field.name: self._value(field) for field in fields_of(self.form) if self._applies(field)}
        return {name: value for name, value in values.items() if value is not None}

    def offered(self, field: Field) -> list[str]:
        """The file's own values that a picker offers, given the other picks."""
        outline, long = self.outline, self._picked("long")
        names = outline.values.get(long[0], []) if long else outline.columns
        items = NameIndex(names).matching_any(self._picked("items") + self._picked("outcome"))
        match field.source:
            case "items":
                return items or names
            case "answers":
                columns = long[1:] or items
                return list(dict.fromkeys(value for name in columns for value in outline.values.get(name, [])))[:200]
            case "levels":
                facets = self._picked("facets") if self.form == "calibrate" else outline.columns[:200]
                return [f"{name}={level}" for name in facets for level in outline.values.get(name, [])][:1000]
            case "conditions":
                few = {name: own for name, own in outline.values.items() if len(own) <= 12 and name not in items}
                found = [name + sign + value for name, own in few.items() for sign in ("=", "!=") for value in own]
                return found[:1000]
            case "sheets":
                return outline.sheets
        return names if field.name in ("items", "scales") else outline.columns

    def still_fitting(self, field: Field, picked: Sequence[str]) -> list[str]:
        """Picks of columns that this file or sheet lacks are dropped."""
        if field.source not in ("columns", "items"):
            return list(picked)
        index = NameIndex([*self.outline.columns, *self.offered(field)])
        return [text for text in picked if any(map(index.matching, self._words([text], index.names)))]

    def group_rows(self, field: Field) -> list[tuple[str, list[str]]]:
        """The name and the items in each row of a field of groups, as they were entered."""
        rows = takewhile(lambda ids: self.read(ids[0]) is not None, map(field.group_ids, count(1)))
        return [(str(self.read(name)).strip(), [*map(str, as_list(self.read(items)))]) for name, items in rows]

    def _picked(self, name: str) -> list[str]:
        field = next((field for field in fields_of(self.form) if field.name == name), None)
        typed = [str(word) for own in field.roles for word in as_list(self.read(own))] if field else []
        return self._words(typed, self.outline.columns)

    def _applies(self, field: Field) -> bool:
        if field.needs is None:
            return True
        other, value = field.needs
        return bool(self.read(other)) if value is True else self.read(other) == value

    @staticmethod
    def _words(typed: list[str], known: list[str]) -> list[str]:
        """Several names may be typed in one go, with spaces, commas or quotes; but a name may hold those too."""
        index, words = NameIndex(known), []
        for text in filter(str.strip, typed):
            parts = _split(text)
            are_several = len(parts) == 1 or any(index.matching(part) or number(part) is not None for part in parts)
            words += parts if are_several and not index.matching(text) else [text.strip()]
        return words

    def _value(self, field: Field) -> Any:
        option = field.option
        if field.widget == "switch":
            return None if bool(self.read(field.id)) == bool(option.default) else not option.default
        if field.widget == "groups":
            return self._groups(field)
        typed = [str(word) for own in field.roles for word in as_list(self.read(own)) if str(word).strip()]
        words: list[Any] = self._typed_words(field, typed)
        if option.shape == "pairs":
            return pairs_of(option, words) or None
        if option.kind in (int, float):
            words = [_number(field, word) for word in words]
        if option.shape == "one" and len(words) > 1:
            raise InputError(f"{flag(option.name)} takes one value, but has {len(words)}. Remove the others.")
        value = words[0] if words and option.shape == "one" else words or None
        return None if value == option.default else value

    def _typed_words(self, field: Field, typed: list[str]) -> list[str]:
        if field.source == "conditions":
            return _conditions(typed)
        if field.source == "answers":
            known = {folded(value) for value in self.offered(field)}
            split = [_split(text) if known.issuperset(map(folded, _split(text))) else [text] for text in typed]
            return [*map(str, listed_codes([word for words in split for word in words]))]
        if field.source in ("columns", "items"):
            return self._words(typed, self.offered(field))
        if field.widget == "lines":
            lines = [line.strip() for text in typed for line in text.splitlines() if line.strip()]
            return [word for line in lines for word in (line.split() if line.count("=") > 1 else [line])]
        if field.option.kind in (int, float):
            return [word for text in typed for word in re.split(r",?\s+|;\s*", text.strip())]
        if field.widget == "text" and field.option.shape == "several":
            is_list = field.name == "labels" and "," in "".join(typed)
            split = [
                text.split(",") if is_list else text.split() if field.name == "key" else _split(text) for text in typed
            ]
            return [word.strip(" ,\"'") for words in split for word in words]
        return [text[1:-1] if len(text) > 2 and text[0] == text[-1] in "\"'" else text for text in typed]

    def _groups(self, field: Field) -> dict[str, list[str]] | None:
        groups: dict[str, list[str]] = {}
        for row, (name, items) in enumerate(self.group_rows(field), 1):
            if name in groups or (name and not items):
                fault = "is named twice" if items else "has no items"
                raise InputError(f"In {flag(field.name)}, '{name}' {fault}. Change it, or clear its name.")
            if items:
                groups[name or f"group{row}"] = self._words(items, self.offered(field))
        return groups or None


def _conditions(typed: list[str]) -> list[str]:
    """Two values picked for one column mean either of them."""
    either: dict[str, list[str]] = {}
    for text in typed:
        start, sign, value = text.strip("\"' ").partition("=")
        either.setdefault(start + sign if sign and start[-1:] not in "<>" else text, []).append(value)
    return [start + ",".join(values) if start.endswith("=") else start for start, values in either.items()]


def _number(field: Field, word: str) -> Any:
    try:
        return field.option.kind(word.replace("−", "-"))
    except ValueError:
        kind = "whole numbers" if field.option.kind is int else "numbers with a decimal point, separated by spaces"
        raise InputError(f"{flag(field.name)} takes {kind}, not '{word}'.") from None


def repeat_command(verb: str, data: str, options: Mapping[str, Any]) -> str:
    """The command that makes the same call."""
    words = ["scalegauge", verb, f"./{data}" if data.startswith("-") else data]
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
            continue
        if isinstance(value, Mapping):
            value = [f"{key}={','.join(map(str, as_list(each)))}" for key, each in value.items()]
        texts = [str(each) for each in as_list(value)]
        looks_like_flag = any(text.startswith("-") for text in texts)
        words += [f"{flag(name)}={text}" for text in texts] if looks_like_flag else [flag(name), *texts]
    return command_line(words)
