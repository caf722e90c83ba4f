"""What a report holds, in order. Every format renders these same blocks."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import PurePath

import pandas as pd

from scalegauge.contents import Contents, Section
from scalegauge.progress import steps
from scalegauge.report.blocks import Block, Bullets, Figure, Heading, Paragraph, Reference, Table
from scalegauge.report.cells import printable
from scalegauge.report.tables import MOST_ROWS, journal_columns
from scalegauge.version import __version__
from scalegauge.words import listing

_ARTICLE = re.compile(r"(.+[.?!] )([^.?!]+, \d+)((?:\([^)]+\))?, .+)")
_BOOK = re.compile(r"(.+\(\d{4}\w?\)\. )([^.(]+)((?: \([^)]+\))?\. (?!In ).+)")


def _reference(text: str) -> Reference:
    match = _ARTICLE.fullmatch(text) or _BOOK.fullmatch(text)
    return Reference(*match.groups()) if match else Reference(text, "", "")


def _wording(result: Contents) -> list[Section]:
    """The file's own labels for the items."""
    frames = [section.frame for section in result.sections if section.name == "items"]
    names = [name for frame in frames for name in dict.fromkeys(frame["item"]) if result.labels.get(name)]
    frame = pd.DataFrame({"item": names, "wording": [result.labels[name] for name in names]})
    return [Section("wording", "Wording of the items", frame, "detail")]


def sections_of(result: Contents, *roles: str) -> list[Section]:
    """The tables with these roles that have any rows."""
    return [each for each in (*result.sections, *_wording(result)) if each.role in roles and not each.frame.empty]


def _setting(name: str, value: object, files: set[str]) -> str:
    if isinstance(value, dict):
        return f"{name} = " + " ".join(f"{key}={each}" for key, each in value.items())
    values = value if isinstance(value, list) else [value]
    # A report is shared, and the names of the user's folders are not.
    names = [PurePath(str(each)).name for each in values]
    if name in ("data", "save") or files.issuperset(names):
        values = names
    return f"{name} = {listing(values, most=40, quote=False)}"


def _record(result: Contents) -> Paragraph:
    options = result.provenance.get("options", {})
    used = [
        _setting(name, value, {path.name for path in result.inputs})
        for name, value in options.items()
        if value is not None and value is not False and value != [] and name not in ("jobs", "scheduler")
    ]
    made = f"Made with scalegauge {result.provenance.get('version', __version__)}"
    return Paragraph(printable(f"{made}, {result.provenance.get('verb')}: {'; '.join(used)}." if used else f"{made}."))


@dataclass
class _Writer:
    """Numbers tables and figures through the whole report."""

    pictures: Collection[str]
    table_numbers: Iterator[int] = field(default_factory=lambda: count(1))
    figure_numbers: Iterator[int] = field(default_factory=lambda: count(1))

    def tables(self, result: Contents, role: str) -> Iterator[Block]:
        for section in sections_of(result, role):
            rows = len(section.frame)
            cut = f"The first {MOST_ROWS:,} of {rows:,} rows. An Excel report and --tables hold more."
            columns = journal_columns(section, result)
            yield Table(next(self.table_numbers), printable(section.caption), columns, cut * (rows > MOST_ROWS))

    def figures(self, result: Contents) -> Iterator[Block]:
        if not self.pictures:
            return
        from scalegauge.report.plots import plots_of

        with steps("Drawing the figures") as advance:
            for plot in plots_of(result):
                for kind in self.pictures:
                    plot.picture(kind)  # the plot keeps it
                advance()
                yield Figure(next(self.figure_numbers), plot)

    def analysis(self, result: Contents, level: int) -> Iterator[Block]:
        yield Heading(printable(result.title), level)
        yield from _under("Findings", level + 1, _bullets(result.findings))
        yield from _under("Notes", level + 1, _bullets(result.cautions))
        yield from _under("Results", level + 1, self.tables(result, "main"))
        yield from _under("Figures", level + 1, self.figures(result))
        yield from _under(
            "Methods", level + 1, (Paragraph(printable(text)) for text in result.methods.split("\n\n") if text)
        )


def _bullets(texts: tuple[str, ...]) -> list[Block]:
    return [Bullets(tuple(map(printable, texts)))] if texts else []


def _under(title: str, level: int, blocks: Iterable[Block]) -> list[Block]:
    found = list(blocks)
    return [Heading(title, level), *found] if found else []


def blocks_of(result: Contents, pictures: Collection[str] = ()) -> list[Block]:
    """The findings first, the further tables last. A study's analyses share one list of references.

    The figures are drawn as each kind of `pictures`, such as 'svg'. Without any, the report has no figures.
    """
    writer = _Writer(pictures)
    analyses = (result, *result.parts)
    blocks = [block for each in analyses for block in writer.analysis(each, 1 if each is result else 2)]
    references = sorted({printable(text) for each in analyses for text in each.references})
    blocks += _under("References", 2, map(_reference, references))
    further = list(writer.tables(result, "detail"))
    for part in result.parts:
        further += _under(printable(part.title), 3, writer.tables(part, "detail"))
    return blocks + _under("Further tables", 2, further) + _under("Record", 2, map(_record, analyses))
