"""A result as plain text, 100 columns wide."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from scalegauge.contents import Contents, Section
from scalegauge.report.cells import Column, columns_of, panels, printable, shortened
from scalegauge.words import listing

WIDTH = 100
MOST_ROWS = 30
WIDEST_CELL = 60
GAP = "  "


class Heading(str):
    """A line that a terminal may show in bold."""


def paragraph(text: str, first: str = "") -> list[str]:
    """Wrapped lines. Names and flags are never broken."""
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _shortened(texts: Sequence[str]) -> list[str]:
    widest_letter = 1 + any(cell_len(text) > max(len(text), WIDEST_CELL) for text in texts)
    return shortened(texts, WIDEST_CELL // widest_letter)


def _header(column: Column, fold: bool) -> tuple[str, str]:
    """A name on two lines. Folded, it breaks after the underscore that makes it narrowest."""
    [name] = _shortened([printable(column.name)])
    breaks = [position + 1 for position, letter in enumerate(name[:-1]) if letter == "_"]
    if not (fold and breaks) or cell_len(name) <= max(map(cell_len, column.cells)):
        return "", name
    best = min(breaks, key=lambda position: max(position, len(name) - position))
    return name[:best], name[best:]


def _padded(column: Column, fold: bool) -> list[str]:
    texts = [*_header(column, fold), *_shortened(column.cells)]
    width = max(map(cell_len, texts))
    texts.insert(2, "-" * width)
    spaces = [" " * (width - cell_len(text)) for text in texts]
    return [space + text if column.numeric else text + space for space, text in zip(spaces, texts, strict=True)]


def _panels(columns: list[Column], fold: bool) -> list[list[str]]:
    """The lines of each part of a table, which has several if it is too wide."""
    padded = {column: _padded(column, fold) for column in columns}
    parts = panels(columns, lambda column: cell_len(padded[column][0] + GAP), WIDTH + len(GAP))
    texts = [[GAP.join(row).rstrip() for row in zip(*map(padded.__getitem__, part), strict=True)] for part in parts]
    return [part if part[0] else part[1:] for part in texts]


def _table(section: Section, details: bool, the_rest: str) -> Iterator[str]:
    """One table under its caption."""
    frame = section.frame if details or not section.brief else section.frame.filter(section.brief)
    shown = frame if details or len(frame) <= MOST_ROWS + 10 else frame.head(MOST_ROWS)
    yield from map(Heading, paragraph(section.caption))
    columns = columns_of(shown)
    plain, folded = _panels(columns, fold=False), _panels(columns, fold=True)
    for position, panel in enumerate(folded if len(folded) < len(plain) else plain):
        yield from [""] * (position > 0) + panel
    if len(shown) < len(frame):
        yield from paragraph(f"... and {len(frame) - len(shown):,} more rows in '{section.name}'. {the_rest}")


def _notes(notes: Iterable[str]) -> Iterator[str]:
    for note in notes:
        yield from paragraph(note, "- ")


def _analysis(result: Contents, details: bool, the_rest: str) -> Iterator[list[str]]:
    roles = ("main", "detail") if details else ("main",)
    yield [Heading(line) for line in paragraph(result.title)]
    yield list(_notes(result.findings))
    for section in result.sections:
        if section.role in roles and not section.frame.empty:
            yield list(_table(section, details, the_rest))
    if result.cautions:
        yield [Heading("Notes"), *_notes(result.cautions)]
    if details and result.methods:
        yield [Heading("Methods"), *(line for text in result.methods.split("\n\n") for line in paragraph(text))]
    if others := [section.name for section in result.sections if section.role not in roles]:
        yield paragraph(f"More tables: {listing(others, most=30, quote=False)}. {the_rest}")


def lines(result: Contents, details: bool = False, in_python: bool = False) -> list[str]:
    """The findings, the main tables, then the cautions. With `details`, every table but those with a row a person."""
    flags = "--tables FOLDER saves them." if details else "--details prints more; --tables FOLDER saves all."
    the_rest = "See .tables[NAME]." if in_python else flags
    blocks = [block for each in (result, *result.parts) for block in _analysis(each, details, the_rest) if block]
    return [line for block in blocks for line in ("", *block)][1:]


def to_text(result: Contents, details: bool = False) -> str:
    """What `print(result)` shows."""
    return "\n".join(lines(result, details, in_python=True))
