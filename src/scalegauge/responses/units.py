"""From a table to the engine's responses: who the persons are, and which item and facet levels each answer has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Groups, Table
from scalegauge.data.cells import written
from scalegauge.errors import InputError
from scalegauge.irt.calibration import Coding
from scalegauge.irt.predictors import Predictors
from scalegauge.irt.responses import Cells, Responses
from scalegauge.responses.answered import Answered
from scalegauge.words import count


@dataclass(frozen=True)
class Persons:
    """Everybody in a table, with or without answers."""

    of_row: Ints  # -1 where the identifier is blank
    labels: NDArray[Any]
    column: str | None

    @classmethod
    def of(cls, table: Table, column: str | None) -> "Persons":
        if column is None:
            return cls(np.arange(len(table)), table.row_numbers, None)
        groups = table.groups(column)
        return cls(groups.codes, groups.labels, table.name(column))

    def own_values(self, by_row: Floats, name: str, fix: str = "") -> Floats:
        """(persons,): a value that all of a person's rows share, where they have one."""
        if self.column is None:
            return np.array(by_row, float)
        rows = np.flatnonzero((self.of_row >= 0) & ~np.isnan(by_row))
        values = np.full(len(self.labels), np.nan)
        values[self.of_row[rows]] = by_row[rows]
        if len(clashes := rows[values[self.of_row[rows]] != by_row[rows]]):
            who = written(self.labels[self.of_row[clashes[0]]])
            raise InputError(
                f"'{name}' differs between the rows of {self.column} '{who}', but describes a person. "
                f"{fix or 'Correct those rows.'}"
            )
        return values

    def own_codes(self, groups: Groups, name: str, fix: str = "") -> Ints:
        """(persons,): the group that all of a person's rows share; -1 where they are all blank."""
        own = self.own_values(np.where(groups.codes < 0, np.nan, groups.codes), name, fix)
        return np.nan_to_num(own, nan=-1).astype(int)

    def own_covariates(self, by_row: Floats, terms: Sequence[str]) -> Floats:
        fix = "If it belongs to the answers and not to the person, name it in --facets."
        found = [self.own_values(column, term, fix) for column, term in zip(by_row.T, terms, strict=True)]
        return np.array(found).T.reshape(len(self.labels), len(terms))


@dataclass(frozen=True)
class Units:
    """A table's persons, and the responses of those who answered.

    Attributes:
        answered: For each person of `responses`, the place among `persons`.
        covariates: (persons, terms), centred; NaN where blank. It has no terms if the table lacks the columns.
    """

    table: Table
    persons: Persons
    answered: Ints
    responses: Responses
    covariates: Floats
    notes: tuple[str, ...]
    clusters: Groups | None = None  # of those who answered
    given: Responses | None = None  # if some answers lie beyond the model's categories: the answers as they were
    keyed: Answered | None = None  # with a key: the answers as they were read, with their choices

    def raw_scores(self, coding: Coding) -> Ints:
        """Each answer counts from the bottom of its scale."""
        responses, below = self.given or self.responses, coding.margins[0]
        return responses.raw_scores + responses.item_sums(below).astype(int)

    def groups(self, column: str, fix: str = "") -> Groups:
        """Of those who answered, without the groups that have none of them; -1 for a blank."""
        groups = self.table.groups(column)
        own = self.persons.own_codes(groups, self.table.name(column), fix)[self.answered]
        present = np.unique(own[own >= 0])
        return Groups(np.where(own < 0, -1, np.searchsorted(present, own)), groups.labels[present])

    @property
    def line_of_row(self) -> Ints:
        """For each row of the table, its person in `responses`, or -1."""
        line = np.full(len(self.persons.labels) + 1, -1)
        line[self.answered] = np.arange(len(self.answered))
        return line[self.persons.of_row]


def leave_out(kept: Mask, rows: Mask, why: str, notes: list[str]) -> None:
    if number := np.count_nonzero(kept & rows):
        notes.append(f"Left out the answers in {count(int(number), 'row')} {why}.")
        kept &= ~rows


def responses_of(
    listed: tuple[Ints, Ints, Ints],
    persons: Persons,
    levels: Ints,
    n_items: int,
    predictors: Predictors,
    weights: Floats | None = None,
) -> tuple[Responses, Ints]:
    """The responses, and which persons they are of. `levels` (rows, facets) are places among the effects."""
    lengths, item, score = listed
    rows = np.flatnonzero(lengths)
    cells, cell = Cells.of(item, lengths[rows], levels[rows], n_items)
    return Responses.of_rows(persons.of_row[rows], lengths[rows], cell, score, cells, predictors, weights)
