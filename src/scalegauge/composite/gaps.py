"""Rows with missing answers under a normal model.

With precision P, the missing part m of a row has conditional covariance inv(P[m, m]). Only that small block is
inverted, once for each pattern, so the cost grows with the number of gaps and not with the number of items.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask

BLOCK_CELLS = 2_000_000  # rows are handled in blocks of about this many numbers, which bounds the memory


def blocks(cost: Floats | Ints) -> Iterator[slice]:
    """Consecutive slices whose costs sum to about `BLOCK_CELLS`."""
    if len(cost):
        edges = np.flatnonzero(np.diff(np.cumsum(cost) // BLOCK_CELLS)) + 1
        yield from map(slice, [0, *edges], [*edges, len(cost)])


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
            packed = np.packbits(missing[rows], axis=1)
            _, first, pattern = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
            places = columns[first, :, None] * self.n_items + columns[first, None, :]
            self.groups.append(_Group(places.astype(np.int32), pattern, rows, rows[:, None] * self.n_items + columns))


class Conditional:
    """The distribution of the missing answers, given each row's other answers."""

    def __init__(self, gaps: Gaps, precision: Floats) -> None:
        self.gaps, self.precision = gaps, precision
        self.log_determinants = np.zeros(gaps.n_rows)  # of a row's observed covariance, less that of the whole
        self.covariances = []  # (rows, k, k) for each group
        for group in gaps.groups:
            block = precision.take(group.patterns)
            self.log_determinants[group.rows] = np.linalg.slogdet(block)[1][group.pattern]
            self.covariances.append(np.linalg.inv(block).take(group.pattern, axis=0))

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
    for block in blocks(np.full(len(partial), len(mean) ** 2 / 4)):
        residuals = values[partial[block]] - mean
        missing = np.isnan(residuals)
        residuals[missing] = 0
        totals[partial[block]] = (Conditional(Gaps(missing), precision).fill(residuals) + mean) @ weights
    return totals
