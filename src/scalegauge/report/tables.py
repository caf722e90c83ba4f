"""A section as a journal would print it: headings in words, one column for an interval, no leading zeros."""

import re
from collections.abc import Collection
from dataclasses import replace

from scalegauge.contents import Contents, Section
from scalegauge.report.cells import NO_VALUE, Column, columns_of, printable
from scalegauge.report.headings import heading

MOST_ROWS = 1000
STATISTIC = heading("name")  # the column whose cells are our names, not the user's

# APA style drops the leading zero of a number that cannot exceed 1.
_BOUNDED = re.compile(
    r"(.+_)?(alpha|omega|icc\d?|reliability|correlation|q3|cfi|share|rate|probability|really|accuracy|rest|floor|ceiling)([_=].+)?|H|R(k|1)[FR]|Rc"
)
_ONLY_IF_THEY_VARY = ("slope", "slope_se", "subset", "refitted")
_BOUNDED_TABLES = ("coefficients", "generalizability", "headline", "correlations", "retest")


def users_words(result: Contents) -> set[str]:
    """Names that come from the user's file, and are never reworded."""
    words = set(result.labels)
    for value in result.provenance.get("options", {}).values():
        words.update(each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str))
    for section in result.sections:
        if section.name == "items" and "item" in section.frame:
            words.update(map(str, section.frame["item"]))
    return words


def column_heading(name: str, own: Collection[str]) -> str:
    """A plain word reads the same with a capital; any other name of the user's keeps its spelling."""
    return printable(name if name in own and not name.isalpha() else heading(name))


def interval_name(result: Contents) -> str:
    """'95% CI'. A Bayesian fit's intervals are not confidence intervals."""
    options = result.provenance.get("options", {})
    return f"{100 * options.get('confidence', 0.95):g}% {'interval' if options.get('bayes') else 'CI'}"


def _typeset(column: Column, bounded: bool) -> Column:
    if not column.numeric:
        return column
    cells = [re.sub(r"^-(?=[\d∞])", "−", text) for text in column.cells]
    if bounded:
        cells = [re.sub(r"^(−|< |)0\.", r"\1.", text) for text in cells]
    return replace(column, cells=tuple(cells))


def _with_interval(columns: list[Column], name: str) -> list[Column]:
    """Each pair of limits, such as `lower` and `upper` or `icc_lower` and `icc_upper`, as one column."""
    by_name = {column.name: column for column in columns}
    for key in [key for key in by_name if re.fullmatch(r"(.+_)?lower", key) and key[:-5] + "upper" in by_name]:
        limits = zip(by_name[key].cells, by_name.pop(key[:-5] + "upper").cells, strict=True)
        cells = tuple(NO_VALUE if low == high == NO_VALUE else f"[{low}, {high}]" for low, high in limits)
        by_name[key] = Column(name, cells, numeric=True)
    return list(by_name.values())


def _is_ours(column: Column) -> bool:
    """Its cells are our own names."""
    return column.name == "name" or (column.name == "score" and not column.numeric)


def journal_columns(section: Section, result: Contents) -> list[Column]:
    """The section's first `MOST_ROWS` rows, ready to print."""
    own = users_words(result)
    columns: list[Column] = []
    bounded = False
    for each in columns_of(section.frame.head(MOST_ROWS)):
        if not re.fullmatch(r"se|(.+_)?(lower|upper)", each.name):  # these follow the estimate that they describe
            bounded = section.name.endswith(_BOUNDED_TABLES) or bool(_BOUNDED.fullmatch(each.name))
        columns.append(_typeset(each, bounded))
    return [
        Column(
            column_heading(column.name, own),
            tuple(column_heading(text, own) for text in column.cells) if _is_ours(column) else column.cells,
            column.numeric,
        )
        for column in _with_interval(columns, interval_name(result))
        if len(set(column.cells) - {"", NO_VALUE}) > (column.name in _ONLY_IF_THEY_VARY)
    ]
