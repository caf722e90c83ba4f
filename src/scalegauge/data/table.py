"""The user's rows, and checked access to their columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data.cells import Codes
from scalegauge.data.groups import Groups, crossed, groups_of, times_of
from scalegauge.data.names import NameIndex
from scalegauge.data.scoring import Scoring, Unscorable
from scalegauge.errors import InputError
from scalegauge.words import count, listing


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as the user gave them. Arrays taken from it may be read-only views of the user's own data."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()  # what was assumed in reading
    labels: Mapping[str, str] = field(default_factory=dict)  # column -> the file's wording for it
    paths: tuple[Path, ...] = ()
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)  # column -> code -> wording
    repeated: tuple[tuple[str, ...], ...] = ()  # columns that share a name in the file, and differ
    missing_ranges: Mapping[str, Sequence[tuple[Any, Any]]] = field(default_factory=dict)  # as SPSS declares them
    unblanked: pd.DataFrame | None = None  # `frame` before the values in those ranges were made blank
    source_rows: Ints | None = None  # each row's place in the data as they were read, if rows were taken
    missing_codes: tuple[str | float, ...] = ()  # as the user declared them

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def original(self) -> pd.DataFrame:
        """The cells as the file has them, user-missing codes included."""
        return self.frame if self.unblanked is None else self.unblanked

    @property
    def row_numbers(self) -> Ints:
        """Each row's number in the data as they were read, counted from 1 under the header."""
        return (np.arange(len(self)) if self.source_rows is None else self.source_rows) + 1

    @cached_property
    def columns(self) -> NameIndex:
        return NameIndex(self.frame.columns.tolist(), "column", self.repeated)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """NumPy's letter for each column's type: 'i', 'f', and 'O' for text."""
        return {name: dtype.kind for name, dtype in zip(self.columns.names, self.frame.dtypes.tolist(), strict=True)}

    def name(self, column: str) -> str:
        """The file's spelling of a column's name."""
        return self.columns.one(column)

    def select(self, patterns: str | Sequence[str] | None) -> list[str]:
        """The columns that names, * patterns and ranges first:last stand for."""
        return self.columns.select([patterns] if isinstance(patterns, str) else () if patterns is None else patterns)

    def take(self, rows: Ints | Mask) -> Table:
        """These rows only, in this order."""
        frame = self.frame.iloc[rows].reset_index(drop=True)
        unblanked = None if self.unblanked is None else self.unblanked.iloc[rows].reset_index(drop=True)
        return replace(self, frame=frame, unblanked=unblanked, source_rows=self.row_numbers[rows] - 1)

    def noting(self, *notes: str) -> Table:
        """The same table with more notes."""
        if not notes:
            return self
        noted = replace(self, notes=self.notes + notes)
        noted._groups.update(self._groups)
        return noted

    def answer_labels(self, name: str) -> Mapping[Any, str]:
        """A column's value labels, without those of the codes that the file declares missing."""
        labels, ranges = self.value_labels.get(name, {}), self.missing_ranges.get(name, ())
        return {code: label for code, label in labels.items() if not any(low <= code <= high for low, high in ranges)}

    def numbers(self, column: str, missing_codes: Codes = ()) -> Floats:
        """A column of numbers, with NaN for blanks and missing codes."""
        name = self.name(column)
        try:
            return Scoring(missing_codes).apply(self.frame[name], self.value_labels.get(name))
        except Unscorable as cells:
            raise InputError(
                f"Column '{name}' should hold numbers, but holds {cells}.\n"
                f"{cells.decimal_fix or 'Correct those cells, or leave them blank if the value is not known.'}"
            ) from None

    def groups(self, *columns: str) -> Groups:
        """The groups that a column, or a combination of columns, identifies."""
        names = [self.name(column) for column in columns]
        for name in names:
            if name not in self._groups:
                self._groups[name] = groups_of(self.frame[name], self.value_labels.get(name))
        parts = [replace(self._groups[name], codes=self._groups[name].codes.copy()) for name in names]
        return parts[0] if len(parts) == 1 else crossed(parts)

    @cached_property
    def _groups(self) -> dict[str, Groups]:
        return {}

    def times(self, column: str) -> Floats | None:
        """For each label of `groups(column)`, where it lies in time: numbers as they are, and dates in days.

        None if the labels carry no order. Dates that can be read in two ways are refused.
        """
        return times_of(self.frame[self.name(column)], self.groups(column))

    def spelling_notes(self, names: Iterable[str]) -> list[str]:
        """What `groups` assumes about the text in these columns."""
        text = {name: self.groups(name) for name in names if self.kinds[name] == "O"}
        notes = []
        if merged := [name for name, groups in text.items() if groups.merged]:
            example = listing(text[merged[0]].merged, most=3)
            notes.append(
                f"In {listing(merged)}, spellings that differ only in case or spacing count as one: {example}."
            )
        if blanked := [name for name, groups in text.items() if groups.blanked]:
            words = dict.fromkeys(word for name in blanked for word in text[name].blanked)
            notes.append(f"In {listing(blanked)}, {listing(words)} count{'s' * (len(words) == 1)} as blank.")
        return notes

    def weights(self, column: str) -> Floats:
        """A column of weights: none blank, none negative, and not all zero."""
        name, weights = self.name(column), self.numbers(column)
        if blank := int(np.isnan(weights).sum()):
            raise InputError(
                f"The weight '{name}' is blank in {count(blank, 'row')}. "
                "Fill it in, or give those rows a weight of 0 to leave them out."
            )
        if negative := int((weights < 0).sum()):
            raise InputError(
                f"The weight '{name}' is negative in {count(negative, 'row')}, down to {weights.min():g}. "
                "Correct it, or give those rows a weight of 0 to leave them out."
            )
        if not weights.any():
            raise InputError(f"The weight '{name}' is 0 in every row. Name the column that holds the weights.")
        return weights
