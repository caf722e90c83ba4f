"""Rows inside or under a table that are not data: empty rows, a repeated header, totals and footnotes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from scalegauge.arrays import Mask
from scalegauge.data import limits
from scalegauge.data.cells import folded, is_word, number
from scalegauge.data.spelling import Text
from scalegauge.data.table import Table
from scalegauge.words import count, listing

_TOTALS = frozenset({"total", "totals", "grand total", "sum", "mean", "means", "average", "sd", "stdev", "median"})
_FOOT = 12  # rows at the foot that are looked at


def data_rows(names: Sequence[str], columns: Sequence[Text]) -> tuple[Mask, tuple[str, ...]]:
    """Which rows of a sheet's text hold data, and notes on those that do not."""
    keep = np.ones(len(columns[0]), bool)
    notes = []
    named = [(name, text) for name, text in zip(names, columns, strict=True) if is_word(name)][:5]
    if len(named) > 1:
        again = np.logical_and.reduce([pc.fill_null(pc.equal(text, name), False).to_numpy() for name, text in named])
        if again.any():
            keep &= ~again
            notes.append(f"Left out {count(int(again.sum()), 'row')} in which the column names were repeated.")
    rows, words = _foot(columns)
    keep[len(keep) - rows :] = False
    if words:
        notes.append(f"Left out {count(len(words), 'row')} of totals or remarks under the table: {listing(words)}.")
    return keep, tuple(notes)


def _foot(columns: Sequence[Text]) -> tuple[int, list[str]]:
    """How many rows at the end are totals, remarks or the empty rows among them, and the words that they start with."""
    size = len(columns[0])
    tails = [[(cell or "").strip() for cell in text[max(size - 5 * _FOOT, 0) :].to_pylist()] for text in columns]
    rows = list(zip(*tails, strict=True))
    taken = 0
    words: list[str] = []
    for back in range(1, min(_FOOT, size - 2) + 1):
        filled = [(place, cell) for place, cell in enumerate(rows[-back]) if cell]
        if not filled:
            continue
        place, first = filled[0]
        above = [cell for cell in tails[place][:-back] if cell]
        is_total = folded(first).rstrip(":") in _TOTALS and first not in above
        is_remark = len(filled) == 1 and _reads_as_remark(first, above)
        if len(columns) < 2 or not (is_total or is_remark):
            break
        taken, words = back, [first[:40], *words]
    return taken, words


def _reads_as_remark(text: str, above: Sequence[str]) -> bool:
    """A lone cell may also be the id of someone who gave no answers."""
    if not any(map(str.isalnum, text)):
        return number(text) is None
    among_numbers = 2 * sum(map(is_word, above)) < len(above)
    sentence = ": " in text or text.endswith(".") or not text[0].isalnum()
    return is_word(text) and " " in text and (among_numbers or sentence) and text not in above


class _Numbers:
    """A column of numbers, of which a few rows may sum up the others."""

    def __init__(self, column: pd.Series) -> None:
        values = column.to_numpy(float, na_value=np.nan)
        self.seen = np.abs(values) < limits.MAGNITUDE
        self.values = values = np.where(self.seen, values, 0)
        self.size = int(np.count_nonzero(self.seen))
        self.total, self.squares = float(values.sum()), float(values @ values)

    def summaries(self, rows: Sequence[int]) -> dict[int, list[str]]:
        """For each of these rows that is not blank: what it equals, of all the other rows."""
        cells = {row: float(self.values[row]) for row in rows if self.seen[row]}
        size, total = self.size - len(cells), self.total - sum(cells.values())
        squares, mean = self.squares - sum(cell**2 for cell in cells.values()), total / max(size, 1)
        sd = (max(squares - total * mean, 0) / max(size - 1, 1)) ** 0.5
        rounding, of_total = 0.0051 * min(2 * sd, 1), 1e-3 * abs(total) * (total**2 > 4 * squares)
        kinds = ("sum", total, of_total), ("mean", mean, rounding), ("SD", sd, rounding)
        return {row: [kind for kind, value, gap in kinds if abs(cell - value) < gap] for row, cell in cells.items()}


def summary_rows(table: Table, columns: Sequence[str]) -> dict[int, str]:
    """Rows without a label that hold the sum, the mean or the SD of the others in these columns of numbers."""
    if not columns or len(table) < 8:
        return {}
    first, last = _Numbers(table.column(columns[0])), range(len(table) - 3, len(table))
    # The suspects are the last three, two or one, or else the largest: sorting moves a sum, but it stays the largest.
    suspects = last, last[1:], last[2:], [int(np.abs(first.values).argmax())]
    if any(first.summaries(rows).get(rows[0]) for rows in suspects):
        every = [_Numbers(table.column(name)) for name in columns[:50]]
        for rows in suspects:
            if _kind(every, rows, rows[0]):
                return {row: kind for row in rows if (kind := _kind(every, rows, row))}
    return {}


def _kind(columns: Sequence[_Numbers], rows: Sequence[int], row: int) -> str | None:
    """A respondent can be average by chance, so a mean or an SD must show in three columns, and in decimals."""
    found = [own.summaries(rows)[row] for own in columns if own.seen[row]]
    is_moment = row >= len(columns[0].seen) - 3 and len(found) >= 3 and any(own.values[row] % 1 for own in columns)
    kinds = ("sum", "mean", "SD") if is_moment else ("sum",)
    return next((kind for kind in kinds if sum(kind in own for own in found) > 0.7 * len(found)), None)
