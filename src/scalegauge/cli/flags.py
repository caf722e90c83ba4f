"""A verb's signature as command-line flags."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, get_origin

from cyclopts import Group, Parameter, Token

from scalegauge.errors import InputError
from scalegauge.words import flag

if TYPE_CHECKING:
    from scalegauge.options import Option

ANALYSIS = Group("Analysis", sort_key=1)
OUTPUT = Group("Output", sort_key=2)
READING = Group("Reading the file, when the guess is wrong", sort_key=3)


def _words(_: type, tokens: Sequence[Token]) -> list[str]:
    """As typed. Left to itself, cyclopts reads an answer or a column called "None" as no value."""
    return [token.value for token in tokens]


def _word(kind: type, tokens: Sequence[Token]) -> str:
    return _words(kind, tokens)[0]


@Parameter(name="*", group=OUTPUT, show_default=False)
@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Where a result goes.

    Args:
        report: Write a report, or several. The ending chooses the format: .html, .docx, .xlsx, .md or .tex.
        tables: Write every table as a CSV file in this folder.
        scores: Write the data's own rows with the scores beside them: .csv, .xlsx or .sav.
        details: Print every table in full, and the methods paragraph.
        json: Print the result as JSON, and nothing else.
    """

    report: Annotated[tuple[str, ...], Parameter(consume_multiple=1, metavar="FILE")] = ()
    tables: Annotated[str | None, Parameter(metavar="FOLDER", converter=_word)] = None
    scores: Annotated[str | None, Parameter(metavar="FILE", converter=_word)] = None
    details: bool = False
    json: bool = False


def pairs_of(option: "Option", words: list[str]) -> dict[str, Any]:
    """The mapping that NAME=VALUE words stand for."""
    pairs: dict[str, Any] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not (key and equals):
            raise InputError(f"{flag(option.name)} takes NAME=VALUE, with no space around the sign; it got '{word}'.")
        if key in pairs:
            raise InputError(f"{flag(option.name)} names '{key}' twice. Give it once.")
        if get_origin(option.kind) is list:
            pairs[key] = value.split(",")
            continue
        try:
            pairs[key] = option.kind(value) if option.kind in (int, float) else value
        except ValueError:
            raise InputError(f"{flag(option.name)} takes NAME=NUMBER; it got '{word}'.") from None
    return pairs


def parameter_of(option: "Option", reads_file: bool) -> inspect.Parameter:
    kind = {"one": option.kind, "several": list[option.kind], "pairs": list[str]}[option.shape]  # type: ignore[name-defined]
    is_text = option.shape == "pairs" or option.kind not in (int, float, bool)
    settings = Parameter(
        converter=(_word if option.shape == "one" else _words) if is_text else None,
        group=READING if reads_file else ANALYSIS,
        consume_multiple=None if option.shape == "one" or option.positional else 1,
        metavar="NAME=VALUE..." if option.shape == "pairs" else None,
        negative=f"--no-{flag(option.name)[2:]}" if option.default is True else (),
        show_default=None if option.default not in (None, (), False) else False,
    )
    place = inspect.Parameter.POSITIONAL_ONLY if option.positional else inspect.Parameter.KEYWORD_ONLY
    hint = Annotated[kind | None, settings] if option.default is None else Annotated[kind, settings]
    return inspect.Parameter(option.name, place, default=option.default, annotation=hint)


def unwrapped_help(verb: Callable[..., Any]) -> str:
    """A verb's docstring with each option's text on one line: the front end decides where it wraps."""
    return re.sub(r"\n {8,}", " ", verb.__doc__ or "")
