"""Rows with missing answers, by pattern: each has the inverse of its own part of W, padded with zeros."""

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.numerics.groups import distinct_rows


class Patterns:
    """The distinct sets of missing answers. The first is the complete row, whether or not there is one."""

    def __init__(self, missing: Mask, weights: Floats) -> None:
        self.partial = np.flatnonzero(missing.any(axis=1))
        first, pattern = distinct_rows(missing[self.partial])
        self.of_row = np.zeros(len(missing), int)
        self.of_row[self.partial] = pattern + 1
        self.counts = np.bincount(self.of_row, weights)
        answered = np.concatenate([np.ones((1, missing.shape[1]), bool), ~missing[self.partial[first]]])
        self.pairs = answered[:, :, None] & answered[:, None, :]

    def __len__(self) -> int:
        return len(self.pairs)


class RowPrecisions:
    """`matrices` (patterns, items, items) for one W, and the log-determinant of all rows' covariances."""

    def __init__(self, patterns: Patterns, within: Floats) -> None:
        self.patterns = patterns
        padded = np.where(patterns.pairs, within, np.eye(len(within)))
        self.matrices = np.linalg.inv(padded) * patterns.pairs
        self.log_determinant = float(patterns.counts @ np.linalg.slogdet(padded)[1])

    def times(self, rows: Floats) -> Floats:
        """Each row times its precision. What stands in a gap has no effect."""
        products, partial = rows @ self.matrices[0], self.patterns.partial
        if len(partial):
            products[partial] = np.einsum("rab,rb->ra", self.matrices[self.patterns.of_row[partial]], rows[partial])
        return products

    def remaining(self, uncertainty: Floats) -> Floats:
        """The sum over rows of P - P V P, from the sum (patterns, items * items) of each pattern's V."""
        explained = self.matrices @ uncertainty.reshape(self.matrices.shape) @ self.matrices
        return np.tensordot(self.patterns.counts, self.matrices, 1) - explained.sum(axis=0)
