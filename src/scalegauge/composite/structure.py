"""Covariance structures: a map from parameters to one covariance matrix for each level, with its derivatives.

Levels run from the outermost (between clusters) to the innermost (within). A level's matrix is a sum of common
factors and of free entries. Which entries are free makes it a diagonal of residual variances, residuals with some
covariances, or a saturated matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Factor:
    """A common factor with the same loadings at each of its levels. What is not given is estimated."""

    levels: tuple[int, ...]
    loadings: Floats | None = None
    variances: tuple[float, ...] | None = None
    is_true_score: bool = True


@dataclass(frozen=True)
class _Placed:
    """A factor, and where its estimated parts lie among the parameters."""

    factor: Factor
    loadings: slice
    variances: slice

    def values(self, parameters: Floats) -> tuple[Floats, Floats]:
        loadings, variances = self.factor.loadings, self.factor.variances
        return (
            parameters[self.loadings] if loadings is None else loadings,
            parameters[self.variances] if variances is None else np.array(variances),
        )


class Structure:
    """The parameters are the free entries, level by level, then each factor's loadings and variances.

    Args:
        free: (levels, items, items), symmetric: the entries that are parameters of their own.
        factors: The common factors.
        bounded: Keep the variances of factors and residuals at or above zero. Saturated levels are never bounded.
    """

    def __init__(self, free: Mask, factors: Sequence[Factor] = (), bounded: bool = True) -> None:
        self.free, self.factors, self.bounded = free, tuple(factors), bounded
        self.n_levels, self.n_items = free.shape[:2]
        with_factor = {level for factor in factors for level in factor.levels}
        self.saturated = [level for level in range(self.n_levels) if free[level].all() and level not in with_factor]
        self.saturated_outer = [level for level in self.saturated if level < self.n_levels - 1]
        self.level, self.row, self.column = np.nonzero(np.triu(free))
        self.n_entries = len(self.level)
        self._times_in_matrix = 2.0 - (self.row == self.column)
        self._placed, self.size = [], self.n_entries
        for factor in factors:
            middle = self.size + self.n_items * (factor.loadings is None)
            end = middle + len(factor.levels) * (factor.variances is None)
            self._placed.append(_Placed(factor, slice(self.size, middle), slice(middle, end)))
            self.size = end

    @cached_property
    def modelled(self) -> Mask:
        """The parameters that are not entries of a saturated level."""
        is_saturated = np.zeros(self.n_levels, bool)
        is_saturated[self.saturated] = True
        return np.concatenate([~is_saturated[self.level], np.ones(self.size - self.n_entries, bool)])

    @cached_property
    def lower(self) -> Floats:
        """The parameters' lower bounds."""
        is_variance = np.zeros(self.size, bool)
        is_variance[: self.n_entries] = self.row == self.column
        for placed in self._placed:
            is_variance[placed.variances] = True
        return np.where(is_variance & self.modelled & self.bounded, 0.0, -np.inf)

    @cached_property
    def gauges(self) -> Floats:
        """(gauges, parameters). Where loadings and variances are both free, the variances keep their sum."""
        loose = [each for each in self._placed if each.factor.loadings is None and each.factor.variances is None]
        gauges = np.zeros((len(loose), self.size))
        for gauge, placed in zip(gauges, loose, strict=True):
            gauge[placed.variances] = 1
        return gauges

    @property
    def n_free(self) -> int:
        """The number of parameters that the data determine."""
        return self.size - len(self.gauges)

    def loading_places(self, factor: int) -> slice:
        return self._placed[factor].loadings

    def factor_values(self, parameters: Floats) -> list[tuple[Floats, Floats]]:
        """Each factor's loadings (items,) and its variances at its levels."""
        return [placed.values(parameters) for placed in self._placed]

    def pack(self, entries: Floats, factor_values: Sequence[tuple[Floats, Floats]] = ()) -> Floats:
        """The parameters that give these free entries (levels, items, items), loadings and variances."""
        parameters = np.zeros(self.size)
        parameters[: self.n_entries] = entries[self.level, self.row, self.column]
        for placed, (loadings, variances) in zip(self._placed, factor_values, strict=False):
            if placed.factor.loadings is None:
                parameters[placed.loadings] = loadings
            if placed.factor.variances is None:
                parameters[placed.variances] = variances
        return parameters

    def entries(self, parameters: Floats) -> Floats:
        """(levels, items, items): the residual covariances, or a saturated level's whole matrix."""
        matrices = np.zeros(self.free.shape)
        matrices[self.level, self.row, self.column] = parameters[: self.n_entries]
        matrices[self.level, self.column, self.row] = parameters[: self.n_entries]
        return matrices

    def common(self, parameters: Floats, true_only: bool = False) -> Floats:
        """(levels, items, items): the covariances that the factors give."""
        return self._add_factors(np.zeros(self.free.shape), parameters, true_only)

    def matrices(self, parameters: Floats) -> Floats:
        """(levels, items, items): the implied covariances."""
        return self._add_factors(self.entries(parameters), parameters, False)

    def _add_factors(self, matrices: Floats, parameters: Floats, true_only: bool) -> Floats:
        for placed in self._placed:
            if placed.factor.is_true_score or not true_only:
                loadings, variances = placed.values(parameters)
                shape = loadings[:, None] * loadings
                for level, variance in zip(placed.factor.levels, variances, strict=True):
                    matrices[level] += variance * shape
        return matrices

    def pull_back(self, parameters: Floats, gradient: Floats, true_only: bool = False) -> Floats:
        """Turn a gradient by the matrices (or by their true-score parts) into one by the parameters."""
        pulled = np.zeros(self.size)
        if not true_only:
            pulled[: self.n_entries] = gradient[self.level, self.row, self.column] * self._times_in_matrix
        for placed in self._placed:
            if placed.factor.is_true_score or not true_only:
                loadings, variances = placed.values(parameters)
                along = (gradient @ loadings).take(placed.factor.levels, axis=0)
                if placed.factor.loadings is None:
                    pulled[placed.loadings] = 2 * variances @ along
                if placed.factor.variances is None:
                    pulled[placed.variances] = along @ loadings
        return pulled

    def entry_gradient(self, gradient: Floats) -> Floats:
        """The inverse of `pull_back` for the saturated levels."""
        return self.entries(gradient[: self.n_entries] / self._times_in_matrix)

    def push_forward(self, parameters: Floats, change: Floats) -> Floats:
        """The first-order change of the matrices for a change of the parameters."""
        # A complex step is exact to rounding, and spares a second statement of the product rule.
        tiny = 1e-30
        factors = self._add_factors(np.zeros(self.free.shape, complex), parameters + 1j * tiny * change, False)
        return self.entries(change) + factors.imag / tiny

    def derivatives(self, parameters: Floats, level: int, basis: Floats) -> tuple[Ints, Floats, Floats]:
        """The parameters that move a level's matrix M, and for each the u and v of d(basis' M basis) = uv' + vu'."""
        own = np.flatnonzero(self.level == level)
        places, left, right = (
            [own],
            [basis[self.row[own]]],
            [basis[self.column[own]] * self._times_in_matrix[own, None] / 2],
        )
        for placed in self._placed:
            if level in placed.factor.levels:
                loadings, variances = placed.values(parameters)
                turned, place = (loadings @ basis)[None], placed.factor.levels.index(level)
                if placed.factor.loadings is None:
                    places.append(np.arange(placed.loadings.start, placed.loadings.stop))
                    left.append(basis)
                    right.append((variances[place] * turned).repeat(self.n_items, axis=0))
                if placed.factor.variances is None:
                    places.append(np.array([placed.variances.start + place]))
                    left.append(turned)
                    right.append(turned / 2)
        return np.concatenate(places), np.concatenate(left), np.concatenate(right)

    def jacobian(self, parameters: Floats, basis: Floats | None = None) -> Floats:
        """(parameters, levels, items, items): the derivatives of the matrices M, or of basis' M basis."""
        halves = np.zeros((self.size, *self.free.shape))
        for level in range(self.n_levels):
            places, left, right = self.derivatives(parameters, level, np.eye(self.n_items) if basis is None else basis)
            halves[places, level] = left[:, :, None] * right[:, None, :]
        return halves + halves.swapaxes(2, 3)
