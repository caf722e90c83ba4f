"""Rows with missing answers under a normal model.

With precision P, the missing part m of a row has conditional covariance inv(P[m, m]). Only that small block is
inverted, once for each pattern, so the cost grows with the number of gaps and not with the number of items.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import distinct_rows
from scalegauge.numerics.inverses import MOST_SMALL, small_inverses


@dataclass(frozen=True)
class _Group:
    """The rows that miss k answers. They are on the last axis, which makes arithmetic on tiny matrices fast."""

    rows: Ints
    items: Ints  # (k, rows)
    cells: Ints  # (k, rows): places in the flattened rows x items data
    distinct: Ints | slice  # one row of each pattern
    pattern: Ints | slice


class Gaps:
    """Where the answers of some rows are missing."""

    def __init__(self, missing: Mask) -> None:
        self.n_rows, self.n_items = missing.shape
        counts = missing.sum(axis=1)
        self.groups = []
        for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
            rows = np.flatnonzero(counts == count)
            items = np.nonzero(missing[rows])[1].reshape(len(rows), count).T.copy()
            first, pattern = distinct_rows(missing[rows])
            shared = (first, pattern) if 2 * len(first) < len(rows) else (slice(None), slice(None))
            self.groups.append(_Group(rows, items, rows * self.n_items + items, *shared))

    @cached_property
    def cells(self) -> Ints:
        """The places of all missing answers in the flattened data."""
        return np.concatenate([group.cells for group in self.groups], axis=None)

    @cached_property
    def pairs(self) -> Ints:
        """(2, pairs): the pairs of `cells` that share a row, in the order of `Conditional.covariances`."""
        found, start = [], 0
        for group in self.groups:
            own = start + np.arange(group.cells.size).reshape(group.cells.shape)
            found.append(np.reshape(np.broadcast_arrays(own[:, None], own), (2, -1)))
            start += own.size
        return np.hstack(found)


class Conditional:
    """The distribution of the missing answers, given each row's other answers.

    Attributes:
        covariances: (k, k, rows) for each group. The methods take any such `matrices`.
        log_determinants: (rows,): of a row's observed covariance, less that of the whole.
    """

    def __init__(self, gaps: Gaps, precision: Floats) -> None:
        self.gaps, self.precision, self.log_determinants = gaps, precision, np.zeros(gaps.n_rows)
        self._places = [group.items[:, None] * gaps.n_items + group.items for group in gaps.groups]
        self.covariances = []
        for group, places in zip(gaps.groups, self._places, strict=True):
            inverses, log_determinants = small_inverses(precision.take(places[:, :, group.distinct]))
            self.log_determinants[group.rows] = log_determinants[group.pattern]
            self.covariances.append(inverses if isinstance(group.pattern, slice) else inverses.take(group.pattern, 2))

    def fill(self, residuals: Floats) -> Floats:
        """Overwrite whatever finite numbers stand in the gaps with their expectations, and return the array."""
        pulls = residuals @ self.precision
        flat = residuals.reshape(-1)
        for group, covariance in zip(self.gaps.groups, self.covariances, strict=True):
            flat[group.cells] -= np.einsum("ijr,jr->ir", covariance, pulls.take(group.cells))
        return residuals

    def totals(
        self, matrices: Sequence[Floats], weights: Floats | None, unit: Ints | None = None, n_units: int = 1
    ) -> Floats:
        """(units, items, items): each unit's weighted sum of its rows' `matrices`."""
        totals = np.zeros(n_units * self.precision.size)
        for group, own, places in zip(self.gaps.groups, matrices, self._places, strict=True):
            places = places if unit is None else places + unit[group.rows] * self.precision.size
            np.add.at(totals, places.ravel(), (own if weights is None else own * weights[group.rows]).ravel())
        return totals.reshape(n_units, *self.precision.shape)

    def around(self, middle: Floats, unit: Ints) -> list[Floats]:
        """E middle[unit] E for each row's covariance E."""
        found = []
        for group, covariance, places in zip(self.gaps.groups, self.covariances, self._places, strict=True):
            own = middle.take(places + unit[group.rows] * self.precision.size)
            if len(own) > MOST_SMALL:
                outer = np.ascontiguousarray(covariance.transpose(2, 0, 1))
                found.append((outer @ np.ascontiguousarray(own.transpose(2, 0, 1)) @ outer).transpose(1, 2, 0))
            else:
                found.append(np.einsum("ijr,kjr->ikr", np.einsum("ijr,jkr->ikr", covariance, own), covariance))
        return found

    def traces(self, matrices: Sequence[Floats], others: Floats) -> Floats:
        """(rows, k): the trace of each row's matrix times each of k `others`."""
        traces = np.zeros((self.gaps.n_rows, len(others)))
        for group, own, places in zip(self.gaps.groups, matrices, self._places, strict=True):
            for index, other in enumerate(others):
                traces[group.rows, index] = np.einsum("ijr,ijr->r", own, other.take(places))
        return traces


def expected_totals(values: Floats, mean: Floats, covariance: Floats, weights: Floats) -> Floats:
    """Each row's weighted sum, with a missing answer replaced by what the row's other answers predict."""
    totals = values @ weights
    partial = np.flatnonzero(np.isnan(totals))
    precision = np.linalg.inv(covariance)
    for block in even_blocks(len(partial), len(mean) // 2):
        residuals = values[partial[block]] - mean
        missing = np.isnan(residuals)
        residuals[missing] = 0
        totals[partial[block]] = (Conditional(Gaps(missing), precision).fill(residuals) + mean) @ weights
    return totals
