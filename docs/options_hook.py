"""Fills the reference page with the cited works, and with each verb's options from its docstring."""

import html
import inspect
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from docstring_parser import parse

import scalegauge
from scalegauge.options import Option, options_of
from scalegauge.references import WORKS
from scalegauge.words import flag

MARKER = "<!-- options -->"


def on_page_markdown(markdown: str, **_: Any) -> str:
    if MARKER not in markdown:
        return markdown
    markdown = markdown.replace("<!-- works -->", "\n".join(f"- {work}" for work in WORKS))
    return markdown.replace(MARKER, "\n".join(line for name in scalegauge.VERBS for line in _verb(name)))


def _verb(name: str) -> Iterator[str]:
    function = getattr(scalegauge, name)
    docstring = parse(function.__doc__)
    helps = {each.arg_name: " ".join((each.description or "").split()) for each in docstring.params}
    yield from (f"### {name}", "", docstring.description or "", "", "| Option | Default | Meaning |", "|---|---|---|")
    for option in options_of(function).values():
        shown = option.name.upper() if option.positional else flag(option.name)
        meaning = html.escape(helps[option.name], quote=False).replace("|", r"\|").replace("*", r"\*")
        yield f"| `{shown}` | {_default(option)} | {meaning}{_choices(option)} |"
    yield ""


def _default(option: Option) -> str:
    if option.default is inspect.Parameter.empty:
        return "required"
    return "" if option.default is None or option.default is False else f"`{option.default}`"


def _choices(option: Option) -> str:
    if get_origin(option.kind) is not Literal:
        return ""
    return " One of " + ", ".join(f"`{choice}`" for choice in get_args(option.kind)) + "."
