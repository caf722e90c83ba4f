"""What all plots share: size, type, colours, and safe labels."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from threading import RLock
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import PercentFormatter

from scalegauge.report.cells import cell, printable, shortened
from scalegauge.report.headings import heading
from scalegauge.report.typeset import spans

WIDTH = 6.5  # inches: the text of a page
ROW_HEIGHT = 0.2
ROWS_A_PAGE = 40
MOST_ITEMS = 200
LONGEST_LABEL = 40

# Okabe and Ito's colours. Series differ in marker or line as well, so that they survive printing in grey.
BLUE, ORANGE, GREEN, RED, PINK, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INK, GREY, PALE = "#222222", "#777777", "#E9E9E9"
COLOURS = (BLUE, RED, GREEN, ORANGE, PINK, SKY, INK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
DASHES = ("-", "--", "-.", ":", (0, (6, 2, 1, 2, 1, 2)), (0, (8, 2)), (0, (1, 3)))

# For scripts that Matplotlib's own font lacks.
_WIDE_FONTS = (
    "Noto Sans CJK JP",
    "Arial Unicode MS",
    "Hiragino Sans",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)

_DRAWING = RLock()  # Matplotlib's settings and its parser of symbols are shared by all threads

# Without a date, the same result gives the same file.
_SAVING: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},  # a third quicker than the usual 6, and a tenth larger
}


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed), "sans-serif"]


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings for the length of a block; the user's own come back afterwards."""
    settings: dict[Any, Any] = {
        **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize", "figure.labelsize"), 9),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize", "legend.title_fontsize"), 8),
        **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon", "text.usetex"), False),
        "font.family": _fonts(),
        **dict.fromkeys(("figure.autolayout", "figure.constrained_layout.use"), False),
        "savefig.bbox": "standard",
        "text.parse_math": True,
        "axes.axisbelow": True,
        "axes.linewidth": 0.7,
        "grid.color": PALE,
        "lines.linewidth": 1.4,
        "lines.markersize": 4.5,
        "svg.fonttype": "none",
        "svg.hashsalt": "scalegauge",
        "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    }
    with _DRAWING, mpl.rc_context(settings):
        yield


def _picture(figure: Figure, kind: str, dpi: int, settle: bool = False) -> bytes:
    content = BytesIO()
    with house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        if settle and (engine := figure.get_layout_engine()):
            engine.execute(figure)
            figure.set_layout_engine(None)  # or each picture is drawn twice
        figure.savefig(content, format=kind, dpi=dpi, **_SAVING[kind])
    return content.getvalue()


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook, where pyplot may never have been imported."""

    def _repr_png_(self) -> bytes:
        return _picture(self, "png", 110)


@dataclass(frozen=True)
class Plot:
    """A figure, with the title and the note that a report prints around it."""

    name: str
    title: str
    note: str
    figure: Figure
    _pictures: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)

    @property
    def inches(self) -> tuple[float, float]:
        width, height = self.figure.get_size_inches()
        return float(width), float(height)

    def picture(self, kind: str) -> bytes:
        """The figure as an 'svg', 'pdf' or 'png' file."""
        if kind not in self._pictures:
            self._pictures[kind] = _picture(self.figure, kind, 300, settle=True)
        return self._pictures[kind]


def blank(height: float) -> Figure:
    return NotebookFigure(figsize=(WIDTH, height), layout="constrained")


def single(height: float) -> tuple[Figure, Axes]:
    figure = blank(height)
    return figure, figure.subplots()


def labels(values: Iterable[object], longest: int = LONGEST_LABEL) -> list[str]:
    """A user's texts, shortened, and never read as mathematics."""
    return [text.replace("$", r"\$") for text in shortened([printable(cell(each, "name")) for each in values], longest)]


def label(value: object, longest: int = LONGEST_LABEL) -> str:
    return labels([value], longest)[0]


def statistic(name: object, longest: int = 60) -> str:
    """One of our own names in words, with its symbol."""
    pieces = spans(heading(str(name)))
    return "".join(rf"$_\mathrm{{{text}}}$" if style == "subscript" else label(text, longest) for text, style in pieces)


def line_style(position: int) -> dict[str, Any]:
    return {"color": COLOURS[position % len(COLOURS)], "linestyle": DASHES[position % len(DASHES)]}


def point_style(position: int) -> dict[str, Any]:
    return {"color": COLOURS[position % len(COLOURS)], "marker": MARKERS[position % len(MARKERS)], "linestyle": ""}


def ordered_colours(number: int) -> Any:
    """From dark to light, for categories and levels that have an order."""
    return mpl.colormaps["viridis"](np.linspace(0.05, 0.82, number))


def legend(figure: Figure, handles: Sequence[Artist], names: Iterable[str], title: str | None = None) -> None:
    """Above the plot, where it hides nothing."""
    texts = [f" {name}" for name in names]  # Matplotlib skips a name that begins with an underscore
    longest = max(len(text.replace(r"$_\mathrm", "")) for text in texts)
    rows = -(-len(texts) // max(1, 105 // (longest + 7)))
    columns = -(-len(texts) // rows)
    figure.legend(handles, texts, loc="outside upper center", ncols=columns, title=title, columnspacing=1.2)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """One row for each name, the first on top."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def rows_height(rows: int, around: float = 0.9) -> float:
    """Few rows get more room each."""
    return around + rows * ROW_HEIGHT * (1.4 if rows <= 12 else 1.0 if rows <= 30 else 0.85)


def intervals(axes: Axes, frame: pd.DataFrame, rows: Any, position: int = 0) -> Artist:
    """Each line's estimate as a point, and its interval as a bar."""
    style = point_style(position)
    if "lower" in frame:
        axes.hlines(rows, frame["lower"].astype(float), frame["upper"].astype(float), color=style["color"], lw=1.2)
    return axes.plot(frame["estimate"].astype(float), rows, **style, clip_on=False, zorder=3)[0]


@dataclass(frozen=True)
class Page:
    """The part of a frame that one figure shows."""

    frame: pd.DataFrame
    keys: list[Any]
    number: int
    pages: int
    left_out: int

    def plot(self, name: str, title: str, note: str, figure: Figure) -> Plot:
        cut = f" {self.left_out:,} more are not drawn; the tables have them." if self.left_out else ""
        suffix = f"_{self.number}" * (self.number > 1)
        return Plot(name + suffix, title + f" ({self.number} of {self.pages})" * (self.pages > 1), note + cut, figure)


def pages(frame: pd.DataFrame, key: str, size: int = ROWS_A_PAGE) -> Iterator[Page]:
    """Pages of equal size, with at most `size` values of `key` each, and `MOST_ITEMS` in all."""
    keys = frame[key].unique().tolist()
    shown = keys[:MOST_ITEMS]
    number = -(-len(shown) // size)
    each = 4 * -(-len(shown) // (4 * max(number, 1)))  # a multiple of four fills every row of panels
    for page in range(number):
        some = shown[page * each : (page + 1) * each]
        yield Page(frame[frame[key].isin(some)], some, page + 1, number, len(keys) - len(shown))


def by(frame: pd.DataFrame, key: str) -> list[tuple[Any, pd.DataFrame]]:
    """The frame's groups in their own order. Without the column, it is one group."""
    return list(frame.groupby(key, sort=False, observed=True, dropna=False)) if key in frame else [("", frame)]


def stacked_shares(frame: pd.DataFrame, key: str, value: str, colours: Sequence[Any], x_name: str) -> Figure:
    """A bar for each value of `key`, divided among the frame's levels."""
    keys, levels = frame[key].unique().tolist(), by(frame, "level")
    figure, axes = single(rows_height(len(keys)))
    start, handles, texts = np.zeros(len(keys)), [], []
    roomy = (frame[value] >= 0.06).all()
    for (_, part), colour in zip(levels, colours, strict=True):
        share = part.set_index(key)[value].reindex(keys).fillna(0).to_numpy(float)
        bars = axes.barh(range(len(keys)), share, 0.75, left=start, color=colour, edgecolor="white", lw=0.8)
        is_dark = np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) < 0.5
        texts.append(["<1%" if 0 < each < 0.005 else f"{each:.0%}" for each in share])
        if roomy or len(levels) > 4:
            fitting = [text if each >= 0.06 else "" for text, each in zip(texts[-1], share, strict=True)]
            axes.bar_label(bars, fitting, label_type="center", size=7.5, color="white" if is_dark else INK)
        handles.append(bars[0])
        start = start + share
    if not roomy and len(levels) <= 4:  # the small shares may be the ones that matter, so all go in the margin
        axes.bar_label(bars, [" / ".join(row) for row in zip(*texts, strict=True)], padding=5, size=7.5)
    name_rows(axes, labels(keys))
    axes.set(xlim=(0, 1), xlabel=x_name)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend(figure, handles, labels(level for level, _ in levels))
    return figure
