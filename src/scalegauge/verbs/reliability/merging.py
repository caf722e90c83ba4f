"""What several analyses have to say, said once. Each text comes with the name of its analysis."""

import re
from collections.abc import Sequence
from itertools import pairwise

from scalegauge.words import listing

MOST_NAMED = 12
_NUMBER = re.compile(r"(?<![\w(.])-?(\d{1,3}(,\d{3})+|\d*\.\d+|\d+)(?!\w)|(?<=\()\d*\.?\d+(?=%)")
_RANGE = re.compile(r"\d%? (to|and) -?[\d.]")
Said = list[tuple[str, list[str]]]  # each text, and the analyses that it concerns


def concerning(names: Sequence[str], text: str) -> str:
    if text.startswith("For the "):
        return f"For {listing(names, quote=False)} ({text.removeprefix('For ').replace(', ', '), ', 1)}"
    return f"For {listing(names, quote=False)}, {text[0].lower() if text[1].islower() else text[0]}{text[1:]}"


def alike(said: Sequence[tuple[str, str]]) -> Said:
    names: dict[str, list[str]] = {}
    for text, name in said:
        names.setdefault(text, []).append(name)
    return list(names.items())


def template(text: str) -> str:
    return re.sub(r"s\b", "", "#".join(_pieces(text)[::2]))


def _pieces(text: str) -> list[str]:
    """Words and numbers in turn. Names in quotes are words."""
    hidden = re.sub(r"(?<!\w)'[^']*'", lambda name: "x" * len(name[0]), text)
    edges = [edge for number in _NUMBER.finditer(hidden) for edge in number.span()]
    return [text[start:stop] for start, stop in pairwise([0, *edges, len(text)])]


def ranged(said: Sequence[tuple[str, str]]) -> dict[str, tuple[str, list[str]]]:
    """Texts that differ only in their numbers become one, with the range of each; by their template.

    One that holds a range already keeps its own numbers.
    """
    by_key: dict[str, list[tuple[list[str], str]]] = {}
    for text, name in said:
        by_key.setdefault(text if _RANGE.search(text) else template(text), []).append((_pieces(text), name))
    found = {}
    for key, own in by_key.items():
        pieces = list(max((pieces for pieces, _ in own), key=lambda pieces: len("".join(pieces[::2]))))  # the plural
        for place in range(1, len(pieces), 2):
            numbers = sorted({each[place] for each, _ in own}, key=lambda text: float(text.replace(",", "")))
            pieces[place] = "–".join(dict.fromkeys([numbers[0], numbers[-1]]))
        found[key] = "".join(pieces), list(dict.fromkeys(name for _, name in own))
    return found


def merged(said: Said, n_all: int) -> list[str]:
    """Each text says whom it concerns, unless that is all. Those that are alike become one."""
    by_key: dict[str, tuple[str, list[str]]] = {}
    for text, names in said:
        first, _, rest = text.partition(". ")
        opening = f"{listing(names, quote=False)}: " * (len(names) < n_all) + first + "." * bool(rest)
        by_key.setdefault(rest or template(text), (rest, []))[1].append(opening)
    found = []
    for rest, openings in by_key.values():
        more = f"And {len(openings) - MOST_NAMED:,} more, in the table notes." * (len(openings) > MOST_NAMED)
        found.append(" ".join(filter(None, [*openings[:MOST_NAMED], more, rest])))
    return found
