"""Rows with missing answers under a normal model.

With precision P, the missing part m of a row has conditional covariance inv(P[m, m]). Only that small block is
inverted, once for each pattern, so the cost grows with the number of gaps and not with the number of items.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import distinct_rows


@dataclass(frozen=True)
class _Group:
    """The rows that miss k answers."""

    patterns: Ints  # (patterns, k, k): places in a flattened items x items matrix
    pattern: Ints  # (rows,)
    rows: Ints
    cells: Ints  # (rows, k): places in the flattened rows x items data


class Gaps:
    """Where the answers of some rows are missing."""

    def __init__(self, missing: Mask) -> None:
        self.n_rows, self.n_items = missing.shape
        counts = missing.sum(axis=1)
        self.groups = []
        for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
            rows = np.flatnonzero(counts == count)
            columns = np.nonzero(missing[rows])[1].reshape(len(rows), count)
            first, pattern = distinct_rows(missing[rows])
            places = columns[first, :, None] * self.n_items + columns[first, None, :]
            self.groups.append(_Group(places.astype(np.int32), pattern, rows, rows[:, None] * self.n_items + columns))


def _invert(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverses and log-determinants of positive definite matrices (n, k, k)."""
    n_matrices, size = matrices.shape[:2]
    if size > 10 or n_matrices < 10 * size:
        return np.linalg.inv(matrices), np.linalg.slogdet(matrices)[1]
    # For many tiny matrices, one Gauss-Jordan sweep over them all is several times as fast as LAPACK on each.
    swept, pivots = matrices.transpose(1, 2, 0).copy(), np.empty((size, n_matrices))
    for place in range(size):
        pivots[place] = np.maximum(swept[place, place], 1e-30)
        column = swept[:, place].copy()
        swept[:, place], swept[place, place], column[place] = 0, 1, 0
        swept[place] /= pivots[place]
        swept -= column[:, None] * swept[place]
    return np.ascontiguousarray(swept.transpose(2, 0, 1)), np.log(pivots).sum(axis=0)


class Conditional:
    """The distribution of the missing answers, given each row's other answers."""

    def __init__(self, gaps: Gaps, precision: Floats) -> None:
        self.gaps, self.precision = gaps, precision
        self.log_determinants = np.zeros(gaps.n_rows)  # of a row's observed covariance, less that of the whole
        self.covariances = []  # (rows, k, k) for each group
        for group in gaps.groups:
            inverses, log_determinants = _invert(precision.take(group.patterns))
            self.log_determinants[group.rows] = log_determinants[group.pattern]
            self.covariances.append(inverses.take(group.pattern, axis=0))

    @cached_property
    def _places(self) -> list[Ints]:
        return [group.patterns.take(group.pattern, axis=0) for group in self.gaps.groups]

    def fill(self, residuals: Floats) -> Floats:
        """Overwrite whatever finite numbers stand in the gaps with their expectations, and return the array."""
        pulls = residuals @ self.precision
        flat = residuals.reshape(-1)
        for group, covariance in zip(self.gaps.groups, self.covariances, strict=True):
            flat[group.cells] -= np.einsum("rij,rj->ri", covariance, pulls.take(group.cells))
        return residuals

    def totals(self, weights: Floats, unit: Ints, n_units: int, around: Floats | None = None) -> Floats:
        """(units, items, items): each unit's weighted sum of its rows' covariances E, or of E around[unit] E."""
        cells = self.gaps.n_items**2
        places, terms = [], []
        for group, covariance, place in zip(self.gaps.groups, self.covariances, self._places, strict=True):
            place = place + (unit[group.rows] * cells)[:, None, None]
            if around is not None:
                middle = around.take(place)
                covariance = covariance**2 * middle if place.shape[1] == 1 else covariance @ middle @ covariance
            places.append(place.ravel())
            terms.append((covariance * weights[group.rows, None, None]).ravel())
        totals = np.bincount(np.concatenate(places), np.concatenate(terms), n_units * cells)
        return np.asarray(totals, float).reshape(n_units, *self.precision.shape)

    def traces(self, matrices: Floats) -> Floats:
        """(rows, k): the trace of each row's covariance times each of k matrices."""
        traces = np.zeros((self.gaps.n_rows, len(matrices)))
        for group, covariance, place in zip(self.gaps.groups, self.covariances, self._places, strict=True):
            for index, matrix in enumerate(matrices):
                traces[group.rows, index] = np.einsum("rij,rij->r", covariance, matrix.take(place))
        return traces


def expected_totals(values: Floats, mean: Floats, covariance: Floats, weights: Floats) -> Floats:
    """Each row's weighted sum, with a missing answer replaced by what the row's other answers predict."""
    totals = values @ weights
    partial = np.flatnonzero(np.isnan(totals))
    precision = np.linalg.inv(covariance)
    for block in even_blocks(len(partial), 4 * len(mean)):
        residuals = values[partial[block]] - mean
        missing = np.isnan(residuals)
        residuals[missing] = 0
        totals[partial[block]] = (Conditional(Gaps(missing), precision).fill(residuals) + mean) @ weights
    return totals
