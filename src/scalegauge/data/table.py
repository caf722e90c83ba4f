"""The user's rows, and checked access to their columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data.cells import Codes, Key, answer_key
from scalegauge.data.groups import Groups, crossed, groups_of, times_of
from scalegauge.data.missing_codes import refuse_codes_in_column
from scalegauge.data.names import NameIndex
from scalegauge.data.scoring import Scoring, Unscorable
from scalegauge.errors import InputError
from scalegauge.numerics.blocks import BLOCK_CELLS
from scalegauge.words import count, listing

FEW_COLUMNS = 10


@dataclass(frozen=True)
class SpssVariables:
    """How an SPSS file stores and shows its columns."""

    dates: Mapping[str, pd.Series]  # in seconds, as they are stored
    formats: Mapping[str, str]
    measures: Mapping[str, str]
    widths: Mapping[str, int]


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
    origin: Table | Callable[[], Table] | None = None  # the data as they came, or how to read all their columns
    source_rows: Ints | None = None  # each row's place in the origin, if rows were taken
    margins: tuple[int, ...] = ()  # the origin's rows that hold no data
    spss: SpssVariables | None = None
    missing_codes: tuple[str | float, ...] = ()  # as the user declared them
    selected: Mask | None = None  # the rows of a subpopulation

    def __len__(self) -> int:
        return len(self.frame.index)

    @cached_property
    def original(self) -> Table:
        """All the rows and columns, with the cells as the user has them."""
        return self if self.origin is None else (self.origin() if callable(self.origin) else self.origin).original

    @property
    def _source(self) -> Table | Callable[[], Table]:
        return self if self.origin is None else self.origin

    @property
    def is_partial(self) -> bool:
        """Whether only some of the file's columns were read."""
        return callable(self.origin)

    @property
    def row_numbers(self) -> Ints:
        """Each row's number in the data as they were read, counted from 1 under the header."""
        return (np.arange(len(self)) if self.source_rows is None else self.source_rows) + 1

    @cached_property
    def columns(self) -> NameIndex:
        return NameIndex(self.frame.columns.tolist(), "column", self.repeated)

    @cached_property
    def dtypes(self) -> dict[str, Any]:
        names = self.columns.names
        dtypes = (
            [self.column(name).dtype for name in names] if len(names) <= FEW_COLUMNS else self.frame.dtypes.tolist()
        )
        return dict(zip(names, dtypes, strict=True))

    def column(self, name: str) -> pd.Series:
        """As `frame[name]`, which is slow enough to be worth keeping."""
        if name not in self._taken:
            self._taken[name] = self.frame[name]
        return self._taken[name]

    @cached_property
    def _taken(self) -> dict[str, pd.Series]:
        return {}

    @cached_property
    def kinds(self) -> dict[str, str]:
        """NumPy's letter for each column's type: 'i', 'f', and 'O' for text."""
        return {name: dtype.kind for name, dtype in self.dtypes.items()}

    def name(self, column: str) -> str:
        """The file's spelling of a column's name."""
        return self.columns.one(column)

    def select(self, patterns: str | Sequence[str] | None) -> list[str]:
        """The columns that names, * patterns and ranges first:last stand for."""
        return self.columns.select([patterns] if isinstance(patterns, str) else () if patterns is None else patterns)

    def cells(self, names: Sequence[str]) -> list[Any]:
        """These columns. Many short ones of numbers come as arrays, since pandas is slow to hand out each."""
        are_short = len(names) * len(self) < BLOCK_CELLS
        if are_short and len(names) > FEW_COLUMNS and all(self.kinds[name] in "if" for name in names):
            block = self.frame.take([self.columns.place[name] for name in names], axis=1).to_numpy()
            if block.dtype != object:
                return list(block.T)
        return [self.column(name) for name in names]

    def take(self, rows: Ints | Mask) -> Table:
        """These rows only, in this order."""
        frame, selected = self.frame.iloc[rows].reset_index(drop=True), self.selected
        taken = replace(self, frame=frame, origin=self._source, source_rows=self.row_numbers[rows] - 1)
        return taken if selected is None else replace(taken, selected=selected[rows])

    def without_margins(self, rows: Ints) -> Table:
        """Without rows that hold no data, and so are not handed back with the scores."""
        margins = (*self.margins, *(self.row_numbers[rows] - 1).tolist())
        return replace(self.take(np.delete(np.arange(len(self)), rows)), margins=margins)

    def with_columns(self, columns: Mapping[str, pd.Series]) -> Table:
        """With these cells in the place of the user's own, which the origin keeps."""
        if not columns:
            return self
        frame = pd.DataFrame({name: columns.get(name, own) for name, own in self.frame.items()}, copy=False)
        return replace(self, frame=frame, origin=self._source)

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

    def user_missing(self, name: str) -> Mask:
        """The rows whose value the file declares missing."""
        column = self.spss.dates.get(name, self.frame[name]) if self.spss else self.frame[name]
        spans = self.missing_ranges[name]
        ranges = [column.between(low, high) for low, high in spans if column.dtype.kind in "iuf"]
        return np.logical_or.reduce([column.isin([low for low, _ in spans]), *ranges])

    def split_code(self, code: str | float) -> tuple[list[str], Key]:
        """The columns that a missing code is declared for, as COLUMN=CODE, and the code itself."""
        name, _, own = str(code).partition("=")
        columns = self.columns.matching(name) if own else []
        return columns, answer_key(own if columns else code)

    def declared_codes(self, name: str | None = None) -> set[Key]:
        """The missing codes that are declared for this column alone, or else those for all."""
        split = map(self.split_code, (code for code in self.missing_codes if code != "none"))
        return {key for columns, key in split if (name in columns if name else not columns)}

    def screen(self, name: str, values: Floats, smallest: float = 0) -> None:
        """Refuse missing codes, from the `smallest` in size up, that were not declared for a column that is no item."""
        if "none" not in (*self.missing_codes, *self.declared_codes(name)):
            refuse_codes_in_column(name, values, self.answer_labels(name), smallest)

    def numbers(self, column: str, missing_codes: Codes = ()) -> Floats:
        """A column of numbers, with NaN for blanks and missing codes."""
        name = self.name(column)
        try:
            return np.asarray(Scoring(missing_codes).apply(self.frame[name], self.value_labels.get(name)), float)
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
                self._groups[name] = groups_of(self.column(name), self.value_labels.get(name))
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
        """A column of weights, none negative and not all zero. A row outside a subsample has a blank, which is 0."""
        name, weights = self.name(column), np.nan_to_num(self.numbers(column))
        self.screen(name, weights, smallest=99)
        if negative := int((weights < 0).sum()):
            raise InputError(
                f"The weight '{name}' is negative in {count(negative, 'row')}, down to {weights.min():g}. "
                "Correct it, or give those rows a weight of 0 to leave them out."
            )
        if not weights.any():
            raise InputError(f"The weight '{name}' is blank or 0 in every row. Name the column that holds the weights.")
        return weights
