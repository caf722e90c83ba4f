"""What a result holds, and every output format renders."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints
from scalegauge.plain_frames import FROM_PANDAS_3, frame_of
from scalegauge.words import did_you_mean

if TYPE_CHECKING:
    from scalegauge.data import Table

Columns: TypeAlias = Mapping[str, Any] | pd.DataFrame
Role = Literal["main", "detail", "rows"]


class LazyColumns(Mapping[str, Any]):
    """Columns that are costly and that no sentence quotes, so they are computed on first use."""

    def __init__(self, compute: Callable[[], Columns]) -> None:
        self._compute = compute

    @cached_property
    def _columns(self) -> dict[str, Any]:
        return {**self._compute()}

    def __getitem__(self, name: str) -> Any:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy takes the columns, and not the whole fit behind them."""
        return dict, (self._columns,)


@dataclass(frozen=True)
class Section:
    """One named table, and how to show it.

    The terminal prints the `main` tables, and only their `brief` columns when those are given. Reports add the
    `detail` tables. A `rows` table has a line for each person, cluster or row of the data: it is saved, not printed.
    """

    name: str
    caption: str
    columns: Columns
    role: Role = "main"
    brief: tuple[str, ...] = ()

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Made on first use: a simulation study reads one table, and making them all would be much of its time."""
        return self.columns if isinstance(self.columns, pd.DataFrame) else frame_of({**self.columns})


def summary_section(values: Mapping[str, float | None]) -> Section:
    """The `summary` table. Counts stay whole numbers."""
    cells = np.array([value.item() if isinstance(value, np.generic) else value for value in values.values()], object)
    return Section("summary", "Summary", {"name": list(values), "value": cells})


@dataclass(frozen=True)
class RowScores:
    """How to put scores back beside the user's own rows."""

    source: Table
    section: str
    columns: Collection[str]
    position: Ints  # for each row of `source`, its line in the section, or -1


@dataclass(frozen=True)
class Draws:
    """Posterior draws. Arrays are (chains, draws) or (chains, draws, items)."""

    items: tuple[str, ...]
    variables: Mapping[str, Floats]
    statistics: Mapping[str, Floats]
    name: str = ""


class Tables(Mapping[str, pd.DataFrame]):
    """A result's tables by name. Each look-up gives a copy, so that the result cannot change."""

    def __init__(self, sections: tuple[Section, ...]) -> None:
        self._sections = {section.name: section for section in sections}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._sections:
            raise KeyError(f"This result has no table '{name}'. {did_you_mean(str(name), self._sections)}")
        return self._sections[name].frame.copy(deep=not FROM_PANDAS_3)  # which copies on write

    def __contains__(self, name: object) -> bool:
        return name in self._sections

    def __iter__(self) -> Iterator[str]:
        return iter(self._sections)

    def __len__(self) -> int:
        return len(self._sections)

    def __repr__(self) -> str:
        return f"Tables({', '.join(self._sections)})"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Contents:
    """Named tables, notes in plain words, and a record of how they were made."""

    title: str
    sections: tuple[Section, ...]
    findings: tuple[str, ...] = ()  # what the numbers mean
    cautions: tuple[str, ...] = ()  # what was assumed, left out or is doubtful
    methods: str = ""  # a paragraph for a paper, numbers filled in
    references: tuple[str, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    curves: Mapping[str, Callable[[], pd.DataFrame]] = field(default_factory=dict)  # computed only for plots
    labels: Mapping[str, str] = field(default_factory=dict)  # the file's own wording for its columns
    row_scores: RowScores | None = None
    draws: tuple[Draws, ...] = ()
    inputs: tuple[Path, ...] = ()  # never overwritten
    parts: tuple[Contents, ...] = ()  # the analyses of a study

    @property
    def tables(self) -> Tables:
        """The tables by name, as pandas data frames."""
        return Tables(self.sections)

    @property
    def notes(self) -> tuple[str, ...]:
        """The findings, then the cautions."""
        return self.findings + self.cautions
