"""Blocks of persons for the work that each answer takes, as a list of answers or, if that is faster, as a matrix.

A matrix needs no look-ups, since values of items and of persons broadcast over it. Both forms have the same members.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.responses import Responses
from scalegauge.numerics.blocks import even_blocks

MATRIX_SHARE = 0.4  # of the items answered, above which the blanks of a matrix cost less than the look-ups of a list


class AnswerMatrix:
    """Arrays are (items, persons). A blank has a score too, which no sum counts."""

    def __init__(self, marks: Ints) -> None:
        self._marks, self.given, self.n_persons = marks, (marks > 0).astype(float), marks.shape[1]
        self.score, self.person = marks - (marks > 0), np.arange(self.n_persons)
        self.item = self.cell = np.arange(len(marks))[:, None]

    def each(self, by_person: Floats) -> Floats:
        return by_person

    def locations(self, thetas: Floats, shifts: Floats) -> Floats:
        return thetas[None]

    def sums(self, values: Floats | Ints, by_item: Floats | None = None) -> Floats:
        by_item = np.ones(len(self.item)) if by_item is None else by_item
        return by_item * values[:, 0] @ self.given if values.shape[1] == 1 else by_item @ (values * self.given)

    def cell_sums(self, terms: Sequence[Floats], weights: Floats) -> Floats:
        counted = self.given * weights
        return np.array([self.given @ weights, *(np.vecdot(own, counted) for own in terms)])

    def of_persons(self, persons: Ints) -> "AnswerMatrix":
        return AnswerMatrix(self._marks.take(persons, axis=1))


Sheet: TypeAlias = Responses | AnswerMatrix


def sheet_of(responses: Responses, persons: slice) -> Sheet:
    if responses.share_answered > MATRIX_SHARE and responses.matrix is not None:
        return AnswerMatrix(responses.matrix[:, persons])
    return responses.between(persons)


def sheets_of(responses: Responses, as_lists: bool = False) -> Iterator[tuple[slice, Sheet]]:
    """Blocks of persons whose answers fit the cache."""
    if as_lists or responses.share_answered <= MATRIX_SHARE or responses.matrix is None:
        return responses.in_blocks()
    spans = even_blocks(responses.n_persons, 4 * len(responses.matrix))
    return ((span, sheet_of(responses, span)) for span in spans)
