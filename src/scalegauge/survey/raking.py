"""Raking to known margins, with a cap on the weights.

The weights are min(cap, start * exp(x'b)), where x marks a unit's levels. The b that meets the margins t maximises the
concave function t'b - sum F(x'b), in which F is the integral of a unit's weight. Raking and trimming are solved
together, so neither undoes the other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.numerics.groups import first_rows, group_sums, renumbered
from scalegauge.numerics.newton import maximise
from scalegauge.survey.design import Domains


@dataclass(frozen=True)
class Margin:
    """One raking variable."""

    variable: str
    levels: list[str]
    codes: Ints
    values: Floats

    @property
    def shares(self) -> Floats:
        return self.values / self.values.sum()

    def shares_of(self, weights: Floats) -> Floats:
        return np.bincount(self.codes, weights) / weights.sum()

    @property
    def is_counts(self) -> bool:
        return not any(abs(self.values.sum() / whole - 1) < 0.015 for whole in (1, 100))


@dataclass(frozen=True)
class Margins:
    """The population's known shares."""

    combination: Ints  # for each unit: its combination of levels
    levels: sparse.csr_array  # combinations x (a column of ones, then each variable's levels but its first)
    shares: Floats  # for each column of `levels`
    total: float | None  # the population's size, if the margins are counts


def combined(units: int, margins: Sequence[Margin]) -> Margins:
    """Without variables they only keep the sum of the weights."""
    combination: Ints = np.zeros(units, np.intp)
    for each in margins:
        combination = renumbered(combination * len(each.levels) + each.codes)[0]
    first = first_rows(combination)
    ones = np.ones(len(first))
    marks = [Domains(each.codes[first], len(each.levels)).columns(ones)[:, 1:] for each in margins]
    levels = sparse.hstack([sparse.csr_array(ones[:, None]), *marks], format="csr")
    total = next((float(each.values.sum()) for each in margins if each.is_counts), None)
    return Margins(combination, levels, np.concatenate([[1.0], *(each.shares[1:] for each in margins)]), total)


@dataclass(frozen=True)
class _Dual:
    known: Margins
    start: Floats
    multiplicity: Floats
    cap: float
    exponents: Floats

    @cached_property
    def uncapped(self) -> Floats:
        return self.start * np.exp(np.minimum(self.known.levels @ self.exponents, 200))[self.known.combination]

    @cached_property
    def weights(self) -> Floats:
        return np.minimum(self.uncapped, self.cap)

    @property
    def value(self) -> float:
        integrals = self.weights * (1 + np.log(np.maximum(self.uncapped / self.cap, 1)))
        return float(self.known.shares @ self.exponents - self.multiplicity @ integrals)

    def _by_combination(self, weights: Floats) -> Floats:
        return group_sums(self.known.combination, self.multiplicity * weights, self.known.levels.shape[0])

    @cached_property
    def gradient(self) -> Floats:
        return self.known.shares - self._by_combination(self.weights) @ self.known.levels

    def curvatures(self) -> Iterator[Floats]:
        levels = self.known.levels
        for weights in (self.weights * (self.uncapped <= self.cap), self.weights):
            yield (levels.T @ (levels * self._by_combination(weights)[:, None])).toarray()


def rake(start: Floats, multiplicity: Floats, known: Margins, cap: float) -> Floats | None:
    """Weights that meet the margins and sum to 1, with each unit counted `multiplicity` times. None if none do."""
    start = start / (multiplicity @ start)
    optimum = maximise(
        lambda exponents: _Dual(known, start, multiplicity, cap, exponents),
        np.zeros(len(known.shares)),
        tolerance=1e-20,
        max_iterations=60,
        max_step=3,
    )
    return optimum.point.weights if np.abs(optimum.point.gradient).max() < 1e-8 else None
