"""Finding columns, or the items of a long file, from the names and patterns that the user gives."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from scalegauge.data.cells import folded, written
from scalegauge.errors import InputError
from scalegauge.words import did_you_mean, listing


class NameIndex:
    """Known names in their order. An exact spelling wins; otherwise case and spacing do not count."""

    def __init__(self, names: Iterable[str], what: str = "column", repeated: Iterable[Sequence[str]] = ()) -> None:
        self.names, self.what = list(names), what
        self.place = {name: place for place, name in enumerate(self.names)}
        self._repeated = {copies[0]: copies for copies in repeated}
        self._matches: dict[str, list[str]] = {}

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(folded(name), []).append(name)
        return spellings

    def matching(self, pattern: object) -> list[str]:
        """The names that a name, a * pattern or a range first:last stands for; none if it stands for none."""
        if (text := written(pattern)) not in self._matches:
            self._matches[text] = self._matching(text)
        return [*self._matches[text]]

    def _matching(self, pattern: str) -> list[str]:
        if named := self._named(pattern):
            return named
        if "*" in pattern or "?" in pattern:
            exact, loose = _expression(pattern), _expression(folded(pattern))
            found = [name for name in self.names if exact.fullmatch(name)]
            return found or [name for name in self.names if loose.fullmatch(folded(name))]
        for colon in re.finditer(":", pattern):
            first, last = self._named(pattern[: colon.start()]), self._named(pattern[colon.end() :])
            if first and last:
                start, stop = sorted((self.place[first[0]], self.place[last[0]]))
                return self.names[start : stop + 1]
        return []

    def matching_any(self, patterns: Iterable[object]) -> list[str]:
        """The names that any of the patterns stands for, each once."""
        return list(dict.fromkeys(name for pattern in patterns for name in self.matching(pattern)))

    def one(self, name: object) -> str:
        """The known spelling of one name."""
        named = self._named(written(name))
        if not named:
            raise InputError(f"There is no {self.what} '{name}'. {did_you_mean(str(name), self.names)}")
        if len(named) > 1:
            raise InputError(f"'{name}' could be the {self.what} {listing(named, last='or')}. Give its exact spelling.")
        self._refuse_repeated(named)
        return named[0]

    def select(self, patterns: Iterable[object]) -> list[str]:
        """The names that the patterns stand for, each once, in the patterns' order."""
        chosen: list[str] = []
        for pattern in map(written, patterns):
            chosen += (
                [self.one(pattern)] if self._named(pattern) else self.matching(pattern) or self._unmatched(pattern)
            )
        self._refuse_repeated(chosen)
        return list(dict.fromkeys(chosen))

    def _named(self, name: str) -> list[str]:
        return [name] if name in self.place else self._spellings.get(folded(name), [])

    def _unmatched(self, pattern: str) -> list[str]:
        if "," in pattern and all(self.matching(part) for part in pattern.split(",")):
            return self.select(pattern.split(","))
        if "*" in pattern:
            nearest = did_you_mean(pattern.replace("*", ""), self.names)
            raise InputError(f"No {self.what} matches '{pattern}'. {nearest}")
        return [self.one(end) for end in (pattern.split(":") if pattern.count(":") == 1 else [pattern])]

    def _refuse_repeated(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._repeated:
                raise InputError(
                    f"{len(self._repeated[name])} columns are named '{name}', and they hold different values. "
                    "Give each its own name in the data."
                )


@lru_cache
def _expression(pattern: str) -> re.Pattern[str]:
    # Brackets are literal, unlike in a shell: LimeSurvey names its columns 'Q1[SQ001]'.
    return re.compile(re.sub(r"(\\\*)+", ".*", re.escape(pattern)).replace(r"\?", "."), re.DOTALL)
