"""Rows inside or under a table that are not data: empty rows, a repeated header, totals and footnotes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from scalegauge.arrays import Mask
from scalegauge.data import limits
from scalegauge.data.cells import folded, is_word, number
from scalegauge.data.spelling import Text
from scalegauge.words import count, listing

_TOTALS = frozenset({"total", "totals", "grand total", "sum", "mean", "means", "average", "sd", "stdev", "median"})
_FOOT = 12  # rows at the foot that are looked at
_SUSPECTS = np.array([[1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1]], bool)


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


def summary_rows(frame: pd.DataFrame, columns: Sequence[str]) -> dict[int, str]:
    """Rows without a label that hold the sum, the mean or the SD of the others in these columns of numbers."""
    if not columns or len(frame) < 8 or not _summaries(frame, columns[:1], fewest=0):
        return {}
    return _summaries(frame, columns[:50], fewest=3)


def _summaries(frame: pd.DataFrame, columns: Sequence[str], fewest: int) -> dict[int, str]:
    """A respondent can be average by chance, so a mean or an SD must show in the `fewest` columns."""
    values = np.array([frame[name].to_numpy(float, na_value=np.nan) for name in columns])
    seen = np.abs(values) < limits.MAGNITUDE
    values[~seen] = 0
    # The suspects are the last three, two or one, or else the largest: sorting moves a sum, but it stays the largest.
    rows = [*range(values.shape[1] - 3, values.shape[1]), int(np.abs(values[0]).argmax())]
    cells, filled = values[:, None, rows], seen[:, None, rows]  # (columns, sets of suspects, rows)
    moments = np.array([np.count_nonzero(seen, axis=1), values.sum(axis=1), np.vecdot(values, values)])
    size, total, squares = (moments[..., None] - (np.array([filled, cells, cells**2]) * _SUSPECTS).sum(axis=3))[
        ..., None
    ]
    mean = total / np.maximum(size, 1)
    sd = np.sqrt(np.maximum(squares - total * mean, 0) / np.maximum(size - 1, 1))
    is_sum = (np.abs(cells - total) <= 1e-3 * np.abs(total)) & (total**2 > 4 * squares)
    is_moment = np.abs(cells - np.array([mean, sd])) < 0.0051 * np.minimum(sd * 2, 1)
    is_moment &= (np.array(rows) >= rows[0]) & (not fewest or (filled.sum(axis=0) >= fewest) & (cells % 1).any(axis=0))
    fits = (np.array([is_sum, *is_moment]) & filled).sum(axis=1) > 0.7 * np.maximum(filled.sum(axis=0), 1)
    found, kinds = fits.any(axis=0) & _SUSPECTS, fits.argmax(axis=0)
    if not found.diagonal().any():
        return {}
    first = found.diagonal().argmax()
    return {rows[place]: ("sum", "mean", "SD")[kinds[first, place]] for place in np.flatnonzero(found[first])}
