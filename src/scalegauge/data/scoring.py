"""A column of answers to numbers: blanks, missing codes and worded answers."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Mask
from scalegauge.data.cells import Codes, folded, number, written
from scalegauge.errors import InputError
from scalegauge.options import as_list
from scalegauge.words import count, listing


class Unscorable(Exception):
    """Cells that are neither answers nor blanks. The caller knows what they are part of, and words the error."""

    def __init__(self, cells: Sequence[object], rows: Mask, among_numbers: bool = True) -> None:
        super().__init__(
            f"{listing((written(cell)[:60] for cell in cells), most=7)} in {count(int(rows.sum()), 'row')}"
        )
        self.cells, self.rows, self.among_numbers = cells, rows, among_numbers

    @property
    def decimal_fix(self) -> str:
        """The fix if the cells are numbers with commas in them, or else nothing."""
        if not all(re.fullmatch(r"[-+]?[\d.]*,[\d,.]+", str(cell).strip()) for cell in self.cells[:20]):
            return ""
        return "Give --decimal , if the comma is the file's decimal mark, or --decimal . if it separates thousands."


def _key(cell: object) -> float | str:
    value = number(cell)
    return folded(cell) if value is None or np.isnan(value) else value


class Scoring:
    """The number that each cell stands for. Worded levels score 1, 2, 3...; rising numbers keep their values."""

    def __init__(self, missing_codes: Codes = (), levels: Codes = ()) -> None:
        self.missing = {_key(code) for code in as_list(missing_codes)}
        # The word is in lower case so that the answer "None" can still be a missing code.
        self.all_are_answers = "none" in as_list(missing_codes)
        if self.all_are_answers:
            self.missing.discard("none")
        keys = [_key(level) for level in as_list(levels)]
        if len(keys) == 1 or len(set(keys)) < len(keys):
            raise InputError(f"--levels takes two or more different answers, lowest first: {listing(as_list(levels))}.")
        keys = [key for key in keys if key not in self.missing]
        numeric = [key for key in keys if isinstance(key, float)]
        self.levels = dict(zip(keys, numeric if sorted(numeric) == keys else range(1, len(keys) + 1), strict=True))

    def apply(self, column: pd.Series, value_labels: Mapping[float, str] | None = None) -> Floats:
        """The column's numbers, with NaN where there is no answer."""
        if column.dtype.kind in "biuf" and not self._looks_up(value_labels or {}):
            return self._numeric(column)
        codes, distinct = pd.factorize(column)
        cells = distinct.tolist()
        scores = [self._score(cell, value_labels or {}) for cell in cells]
        if unknown := [place for place, score in enumerate(scores) if score is None]:
            among_numbers = any(score is not None and not np.isnan(score) for score in scores)
            raise Unscorable([cells[place] for place in unknown], np.isin(codes, unknown), among_numbers)
        return np.array([*scores, np.nan], float)[codes]

    def _looks_up(self, value_labels: Mapping[float, str]) -> bool:
        """Whether a column of numbers is read through the levels or its labels. It may stand beside worded columns."""
        words = {_key(label) for label in value_labels.values()}
        listed = any(isinstance(key, float) for key in self.levels)
        return listed or not words.isdisjoint(self.levels) or not words.isdisjoint(self.missing)

    def _numeric(self, column: pd.Series) -> Floats:
        plain = isinstance(column.dtype, np.dtype)
        values = np.asarray(column.to_numpy(), float) if plain else column.to_numpy(float, na_value=np.nan)
        if codes := [code for code in self.missing if isinstance(code, float)]:
            values = np.where(np.isin(values, codes), np.nan, values)
        if column.dtype.kind == "f" and np.isinf(values).any():
            raise Unscorable(["infinity"], np.isinf(values))
        return values

    def _score(self, cell: object, value_labels: Mapping[Any, str]) -> float | None:
        value = number(cell)
        keys = [_key(cell), *([_key(value_labels[value])] if value in value_labels else [])]
        if self.missing.intersection(keys):
            return np.nan
        for key in reversed(keys):
            if key in self.levels:
                return self.levels[key]
        if value is None or np.isinf(value):
            return None
        return value if not self.levels or np.isnan(value) else None
