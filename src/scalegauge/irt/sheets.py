"""Blocks of persons for the work that each answer takes, as a list of answers or, if that is faster, as a matrix.

A matrix needs no look-ups, since values of items and of persons broadcast over it. Both forms have the same members.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses
from scalegauge.numerics.blocks import even_blocks

MATRIX_SHARE = 0.4  # of the items answered, above which the blanks of a matrix cost less than the look-ups of a list
FEW_ANSWERS, FEW_ITEMS, MOST_NODES = 20_000, 12, 30  # beyond which interpolation saves nothing
INTERPOLATION_ERROR = 1e-8
POLE = 2.5  # over the sharpness: about the least distance of a pole from the real line. It is pi for a logistic curve


class AnswerMatrix:
    """Arrays are (items, persons). A blank has a score too, which no sum counts."""

    def __init__(self, marks: Ints) -> None:
        is_given = marks > 0
        self._marks, self.given, self.n_persons = marks, is_given.astype(float), marks.shape[1]
        self.score, self.person = marks - is_given, np.arange(self.n_persons)
        self.item = self.cell = np.arange(len(marks))[:, None]

    def each(self, by_person: Floats) -> Floats:
        return by_person

    def locations(self, thetas: Floats, shifts: Floats) -> Floats:
        return thetas[None]

    def sums(self, values: Floats | Ints, by_item: Floats | None = None) -> Floats:
        by_item = np.ones(len(self.item)) if by_item is None else by_item
        if values.shape[1] == 1:
            return by_item * values[:, 0] @ self.given
        return np.einsum("ip,ip->p", values, self.given) if (by_item == 1).all() else by_item @ (values * self.given)

    def cell_sums(self, terms: Sequence[Floats], weights: Floats) -> Floats:
        counted = self.given if (weights == 1).all() else self.given * weights
        return np.array([self.given @ weights, *(np.vecdot(own, counted) for own in terms)])

    def of_persons(self, persons: Ints) -> "AnswerMatrix":
        return AnswerMatrix(self._marks.take(persons, axis=1))


class Interpolated:
    """A matrix whose persons' `thetas` lie close together, for functions that do not depend on the answers.

    Those are found at a few Chebyshev nodes only, as (items, nodes), and interpolation is part of each sum.
    """

    def __init__(self, answers: AnswerMatrix, thetas: Floats, n_nodes: int) -> None:
        self.item, self._given, low, high = answers.item, answers.given, thetas.min() - 1e-6, thetas.max() + 1e-6
        self._nodes = low + (high - low) * (chebpts1(n_nodes) + 1) / 2
        self._polynomials = chebvander((2 * thetas - low - high) / (high - low), n_nodes - 1).T
        self._fit = _coefficients(n_nodes)

    def locations(self, thetas: Floats, shifts: Floats) -> Floats:
        return self._nodes[None]

    def by_answer(self, values: Floats) -> Floats:
        return values @ self._fit.T @ self._polynomials

    def sums(self, values: Floats) -> Floats:
        """Several functions (k, items, nodes) share one pass over the matrix."""
        summed = (self._fit @ values.mT).reshape(-1, len(self.item)) @ self._given
        return np.einsum("...np,np->...p", summed.reshape(*values.shape[:-2], len(self._fit), -1), self._polynomials)

    def cell_sums(self, terms: Sequence[Floats], weights: Floats) -> Floats:
        exposure = self._given @ (self._polynomials * weights).T @ self._fit
        return np.array([np.vecdot(own, exposure) for own in (np.ones_like(exposure), *terms)])


@cache
def _coefficients(n_nodes: int) -> Floats:
    """From values at the nodes to the coefficients of the polynomial through them."""
    return np.linalg.inv(chebvander(chebpts1(n_nodes), n_nodes - 1))


Sheet: TypeAlias = Responses | AnswerMatrix


def smoothed(sheet: Sheet, parameters: Parameters, thetas: Floats) -> Sheet | Interpolated:
    """Whichever is the quicker at these `thetas`.

    The error of interpolation falls geometrically, by how far the curves' poles lie from the range of theta.
    """
    if isinstance(sheet, AnswerMatrix) and sheet.given.size > FEW_ANSWERS and len(sheet.item) > FEW_ITEMS:
        distance = POLE / max(parameters.sharpness, np.abs(parameters.slopes).max()) / (np.ptp(thetas) / 2 + 1e-6)
        if (n_nodes := int(np.log(1 / INTERPOLATION_ERROR) / np.arcsinh(distance)) + 2) <= MOST_NODES:
            return Interpolated(sheet, thetas, n_nodes)
    return sheet


def sums_of(sheet: Sheet | Interpolated, *terms: tuple[Floats, Floats]) -> Any:
    """(k, persons): the `sums` of several values, each with its items' factors."""
    if isinstance(sheet, Interpolated):
        return sheet.sums(np.array([values * by_item[:, None] for values, by_item in terms]))
    return [sheet.sums(*each) for each in terms]


def sheet_of(responses: Responses, persons: slice) -> Sheet:
    if responses.share_answered > MATRIX_SHARE and responses.matrix is not None:
        return AnswerMatrix(responses.matrix[:, persons])
    return responses.between(persons)


def sheets_of(responses: Responses, as_lists: bool = False) -> Iterator[tuple[slice, Sheet]]:
    """Blocks of persons whose answers fit the cache."""
    if as_lists or responses.share_answered <= MATRIX_SHARE or responses.matrix is None:
        return responses.in_blocks()
    spans = even_blocks(responses.n_persons, 2 * len(responses.matrix))
    return ((span, sheet_of(responses, span)) for span in spans)
