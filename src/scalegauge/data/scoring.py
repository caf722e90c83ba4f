"""A column of answers to numbers: blanks, missing codes and worded answers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Mask
from scalegauge.data.cells import (
    Codes,
    Key,
    answer_key,
    answer_keys,
    exact_zeros,
    listed_codes,
    number,
    numbered,
    written,
)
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
        return "Give --decimal comma if the comma is the decimal mark, or --decimal point if it separates thousands."


class Scoring:
    """The number that each cell stands for. Worded levels score 1, 2, 3...; rising numbers keep their values."""

    def __init__(self, missing_codes: Codes = (), levels: Codes = ()) -> None:
        # The word is in lower case so that the answer "None" can still be a missing code.
        self.all_are_answers = "none" in as_list(missing_codes)
        self.missing = {answer_key(code) for code in listed_codes(missing_codes) if code != "none"}
        keys = [answer_key(level) for level in as_list(levels)]
        if len(keys) == 1 or len(set(keys)) < len(keys):
            raise InputError(f"--levels takes two or more different answers, lowest first: {listing(as_list(levels))}.")
        keys = [key for key in keys if key not in self.missing]
        numeric = [key for key in keys if isinstance(key, float)]
        self.levels = dict(zip(keys, numeric if sorted(numeric) == keys else range(1, len(keys) + 1), strict=True))
        self.recoded: dict[Key, float] = {}
        self.right: set[Key] = set()
        self.met: set[Key] = set()  # all that the scored cells answered to

    def of_item(self, recode: Mapping[Key, object], right: Iterable[object]) -> "Scoring":
        """With some answers scored anew, or with the `right` ones scored 1 and all others 0."""
        own = copy(self)
        own.right, own.recoded, own.met = set(map(answer_key, right)), {}, set()
        for old, new in recode.items():
            if (score := self.levels.get(answer_key(new), number("" if new is None else new))) is None:
                raise InputError(
                    f"--recode turns '{written(old)}' into '{new}', which is no number or level. Give one."
                )
            own.recoded[old] = score
        return own

    def apply(self, column: pd.Series | Floats, value_labels: Mapping[float, str] | None = None) -> Floats:
        """The column's numbers, with NaN where there is no answer. Without blanks, integers may stay integers."""
        if column.dtype.kind in "biuf" and not self._looks_up(value_labels or {}):
            return self._numeric(column)
        codes, distinct = pd.factorize(column)
        cells = distinct.tolist()
        by_number = not self.levels and _are_numbered(cells)
        scores = [self.score(cell, value_labels or {}, by_number) for cell in cells]
        if unknown := [place for place, score in enumerate(scores) if score is None]:
            among_numbers = any(score is not None and not np.isnan(score) for score in scores)
            raise Unscorable([cells[place] for place in unknown], np.isin(codes, unknown), among_numbers)
        return np.array([*scores, np.nan], float)[codes]

    def labels_of_scores(self, column: pd.Series, value_labels: Mapping[float, str]) -> dict[float, str]:
        """The words of each score: from the file's labels, or from answers such as '5 - Fully true'."""
        if column.dtype.kind == "O" and not self.levels:
            value_labels = dict(filter(None, map(numbered, column.head(2000).dropna().unique()))) | dict(value_labels)
        if self.right or not value_labels:
            return {}
        scoring = copy(self)
        scoring.met = set()
        scores = {label: scoring.score(code, value_labels) for code, label in value_labels.items()}
        return {score: label for label, score in scores.items() if score is not None and score == score}

    def _looks_up(self, value_labels: Mapping[float, str]) -> bool:
        """Whether a column of numbers is read through the levels or its labels. It may stand beside worded columns."""
        words = set(map(answer_key, value_labels.values()))
        listed = any(isinstance(key, float) for key in self.levels)
        return bool(listed or self.recoded or self.right or words & (self.levels.keys() | self.missing))

    def _numeric(self, column: Any) -> Floats:
        is_plain = isinstance(column.dtype, np.dtype)
        values = getattr(column, "values", column) if is_plain else column.to_numpy(float, na_value=np.nan)
        if values.dtype.kind == "f":
            if np.isinf(values).any():
                raise Unscorable(["infinity"], np.isinf(values))
            values = exact_zeros(np.asarray(values, float))
        if codes := [code for code in self.missing if isinstance(code, float)]:
            values = np.where(np.isin(values, codes), np.nan, values)
        return values

    def score(self, cell: object, value_labels: Mapping[Any, str], by_number: bool = False) -> float | None:
        """None for a cell that is neither an answer nor a blank. `by_number` scores '5 - Fully true' as 5."""
        keys: list[Any] = answer_keys(cell)
        value = number(keys[0])
        value = value and float(exact_zeros(np.array(value)))
        keys = [*([answer_key(value_labels[value])] if value in value_labels else []), *keys, value]
        if self.missing.intersection(keys) or (value != value and self.levels.keys().isdisjoint(keys)):
            return np.nan
        self.met.update(keys if self.right or self.recoded else ())
        if self.right:
            return float(not self.right.isdisjoint(keys))
        if by_number and value is None:
            value = _number_in(cell)
        score = next((self.levels[key] for key in keys if key in self.levels), None if self.levels else value)
        self.met.update(self.recoded.keys() & {score})
        score = next((self.recoded[key] for key in (*keys, score) if key in self.recoded), score)
        return None if score is None or np.isinf(score) else score


def _number_in(cell: object) -> float | None:
    bare = re.fullmatch(r"([+-]?\d+) [^\W\d]\D*|\D*[^\W\d] ([+-]?\d+)", str(answer_key(cell)))
    return found[0] if (found := numbered(cell)) else float(bare[1] or bare[2]) if bare else None


def _are_numbered(cells: Sequence[object]) -> bool:
    """Whether the words carry the scale's numbers. Those in '1 month' and '2 weeks' do not."""
    worded = {answer_key(cell): cell for cell in cells[:1000] if _number_in(cell) is not None}
    plain = {key for key in map(answer_key, cells[:1000]) if isinstance(key, float)}
    numbers = [*map(_number_in, worded.values())]
    is_marked = all(map(numbered, worded.values()))
    return len(set(numbers)) == len(numbers) and (is_marked or (bool(plain) and plain.isdisjoint(numbers)))
