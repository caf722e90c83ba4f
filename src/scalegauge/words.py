"""Small pieces of the sentences in notes and errors."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any


def count(number: int, singular: str, plural: str | None = None) -> str:
    """'1 row', '1,200 rows'."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def listing(names: Iterable[object], most: int = 8, quote: bool = True, last: str = "and") -> str:
    """ "'a', 'b' and 'c'", cut short after `most` names."""
    shown = [f"'{name}'" if quote else str(name) for name in names]
    if len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return f" {last} ".join([", ".join(shown[:-1]), shown[-1]]) if len(shown) > 1 else "".join(shown)


def decimal(value: float, places: int = 2) -> str:
    """A coefficient as journals print it, without the leading zero: '.18'."""
    text = f"{value:z.{places}f}"
    return text.replace("0.", ".", 1) if text.lstrip("-").startswith("0.") else text


def coverage(confidence: float) -> str:
    """'95%'."""
    return f"{confidence * 100:g}%"


def p_value(p: float) -> str:
    """'p = .012', 'p < .001'."""
    return "p < .001" if p < 0.001 else f"p = {decimal(p, 3)}"


def flag(keyword: str) -> str:
    """The command-line spelling of a keyword."""
    return "--" + keyword.replace("_", "-")


def command_line(words: Iterable[object]) -> str:
    """Words to be typed as they stand in bash, PowerShell or cmd."""
    return " ".join(_shell_word(str(word)) for word in words)


def _shell_word(word: str) -> str:
    if re.fullmatch(r"(?!-\w.*[.:])[\w./:=+-]+", word):  # PowerShell splits -a.b in two
        return word
    if not re.search(r'[$`"“”„]|!(?![= ])|\\(\\|$)', word):
        return f'"{word}"'
    if re.fullmatch(r"\w(?:[^$`\"“”„!\\]|\$(?=\w|$))*", word):
        # Only single quotes guard a $, and cmd has none; but no shell expands a $ that ends a quoted stretch.
        return re.sub(r"[^\w./:=+-]+", r'"\g<0>"', word)
    return shlex.quote(word)


def nearest(name: str, known: Iterable[object]) -> list[str]:
    """The known names that a slip of the pen could have turned into `name`."""
    by_folded = {str(each).casefold(): str(each) for each in known}
    return [by_folded[match] for match in get_close_matches(name.casefold(), by_folded, n=3, cutoff=0.6)]


def did_you_mean(name: str, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known names, or lists them when none is near."""
    names = list(known)
    if near := nearest(name, names):
        return f"Did you mean {listing(near, last='or')}?"
    return f"The choices are {listing(names, most=12)}."


def scoring_sentences(key: Collection[str], recode: Mapping[Any, Any] | None) -> Iterator[str]:
    """For a methods paragraph: how the items of `key` were scored, and what was recoded."""
    if recode:
        changes = []
        for old, new in recode.items():
            item, _, code = str(old).rpartition(":")
            becomes = f"as {'missing' if new in (None, 'NA') else new}"
            changes.append(f"{code} {becomes} in {item}" if any(map(str.isalpha, item)) else f"{old} {becomes}")
        yield f"Answers were recoded: {listing(changes, most=30, quote=False)}."
    if key:
        yield f"Answers to {count(len(key), 'item')} were scored 1 if right and 0 if wrong."


def reversal_sentence(items: Iterable[str]) -> str:
    """For a methods paragraph."""
    return f"Answers to {listing(items, most=30)} were reversed."
