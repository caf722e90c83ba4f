"""The blocks that a report is made of, and how wide a table's columns are."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scalegauge.report.cells import Column, panels
from scalegauge.report.tables import STATISTIC
from scalegauge.report.typeset import Span, spans

if TYPE_CHECKING:
    from scalegauge.report.plots.canvas import Plot

# Widths are counted in digits.
LINE = 100  # across a page, in a table's type
GAP = 2.4  # between columns
WIDEST_TEXT = 20  # longer cells may wrap


@dataclass(frozen=True)
class Heading:
    text: str
    level: int


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    texts: tuple[str, ...]


@dataclass(frozen=True)
class Reference:
    """A reference in three parts, of which the middle one is in italics."""

    before: str
    italic: str
    after: str


@dataclass(frozen=True)
class Table:
    number: int
    caption: str
    columns: list[Column]
    note: str

    def parts(self) -> Iterator[tuple[str, list[Column]]]:
        """The table in parts that fit a page, each with its name."""
        for position, columns in enumerate(panels(self.columns, _least_width, LINE)):
            yield f"Table {self.number}" + " (continued)" * (position > 0), columns


@dataclass(frozen=True)
class Figure:
    number: int
    plot: "Plot"

    def file_name(self, ending: str) -> str:
        return f"figure-{self.number}-{self.plot.name.replace('_', '-')}.{ending}"


Block = Heading | Paragraph | Bullets | Reference | Table | Figure


def text_width(text: str) -> float:
    """Roughly, in a proportional font."""
    shown = "".join(span.text for span in spans(text, heading=True)) if "_" in text else text
    return sum(0.6 if each in " .,:[]()fijlrt" else 1.5 if each.isupper() or each in "mw_%" else 1.02 for each in shown)


def _gap(column: Column) -> float:
    return GAP if column.numeric else 1.5 * GAP  # text is indented after numbers


def _least_width(column: Column) -> float:
    """Headings may wrap between words."""
    return min(WIDEST_TEXT, max(map(text_width, {*column.name.split(), *column.cells}))) + _gap(column)


def widths_of(columns: list[Column]) -> list[float]:
    """Each column's share of the page's width: enough for no line to wrap, if the page allows."""
    least = [_least_width(column) for column in columns]
    wished = [max(map(text_width, {column.name, *column.cells})) + _gap(column) + GAP for column in columns]
    spare = min(1.0, max(0, LINE - sum(least)) / (sum(wished) - sum(least)))
    widths = [low + spare * (high - low) for low, high in zip(least, wished, strict=True)]
    return [width / max(LINE, sum(widths)) for width in widths]


def rows_of(columns: list[Column]) -> Iterator[tuple[list[Span], ...]]:
    """Each row's cells."""
    cells = [[spans(text) if each.name == STATISTIC else [Span(text)] for text in each.cells] for each in columns]
    return zip(*cells, strict=True)
