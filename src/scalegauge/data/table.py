"""The user's rows, and checked access to their columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data.cells import Codes
from scalegauge.data.groups import Groups, crossed, groups_of
from scalegauge.data.names import NameIndex
from scalegauge.data.scoring import Scoring, Unscorable
from scalegauge.errors import InputError
from scalegauge.words import count


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as the user gave them. Arrays taken from it may be read-only views of the user's own data."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()  # what was assumed in reading
    labels: Mapping[str, str] = field(default_factory=dict)  # column -> the file's wording for it
    paths: tuple[Path, ...] = ()
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)  # column -> code -> wording
    repeated: tuple[tuple[str, ...], ...] = ()  # columns that share a name in the file, and differ

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def columns(self) -> NameIndex:
        return NameIndex(self.frame.columns.tolist(), "column", self.repeated)

    def name(self, column: str) -> str:
        """The file's spelling of a column's name."""
        return self.columns.one(column)

    def select(self, patterns: str | Sequence[str] | None) -> list[str]:
        """The columns that names, * patterns and ranges first:last stand for."""
        return self.columns.select([patterns] if isinstance(patterns, str) else () if patterns is None else patterns)

    def take(self, rows: Ints | Mask) -> Table:
        """These rows only, in this order."""
        return replace(self, frame=self.frame.iloc[rows].reset_index(drop=True))

    def numbers(self, column: str, missing_codes: Codes = ()) -> Floats:
        """A column of numbers, with NaN for blanks and missing codes."""
        name = self.name(column)
        try:
            return Scoring(missing_codes).apply(self.frame[name])
        except Unscorable as cells:
            raise InputError(
                f"Column '{name}' should hold numbers, but holds {cells}.\n"
                "Correct those cells, or leave them blank if the value is not known."
            ) from None

    def groups(self, *columns: str) -> Groups:
        """The groups that a column, or a combination of columns, identifies."""
        parts = [groups_of(self.frame[self.name(column)]) for column in columns]
        return parts[0] if len(parts) == 1 else crossed(parts)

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
