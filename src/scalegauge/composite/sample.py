"""The answers as the likelihoods take them: standardised, so that no step of a fit depends on the items' units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.inverses import eigh


@dataclass(frozen=True)
class Sample:
    """Rows with at least one answer each.

    Attributes:
        values: (rows, items), standardised, with 0 in the gaps.
        centre, scale: (items,): answer = centre + scale * value.
    """

    values: Floats
    missing: Mask
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, answers: Floats) -> "Sample":
        """From answers with NaN in the gaps. Every item must vary."""
        has_gaps = np.isnan(answers.min())
        # Rows with gaps are picked one by one, but complete data are worked through item by item.
        values = np.array(answers, dtype=float, order="C" if has_gaps else "F")
        missing, counts = np.isnan(values), len(values)
        if has_gaps:
            counts = counts - np.count_nonzero(missing, axis=0)
            np.copyto(values, 0, where=missing)
        centre = np.ones(len(values)) @ values / counts
        np.subtract(values, centre, out=values, where=~missing if has_gaps else True)
        scale = np.sqrt(np.einsum("ij,ij->j", values, values) / counts)
        values /= scale
        return cls(values, missing, centre, scale)

    @property
    def n_items(self) -> int:
        return self.values.shape[1]

    @cached_property
    def n_missing(self) -> Ints:
        """(rows,)"""
        return np.count_nonzero(self.missing, axis=1) if self.missing.any() else np.zeros(len(self.values), int)

    @cached_property
    def pair_counts(self) -> Floats:
        """(items, items): the number of rows that answer both."""
        partial = (~self.missing[self.n_missing > 0]).astype(np.float32)
        return (partial.T @ partial).astype(float) + (len(self.values) - len(partial))

    @property
    def coverage(self) -> Floats:
        """(items, items): the share of rows that answer both."""
        return self.pair_counts / len(self.values)

    @cached_property
    def pairwise(self) -> Floats:
        """(items, items): each covariance from the rows that answer both."""
        return self.values.T @ self.values / np.maximum(self.pair_counts, 1)

    def log_jacobian(self, weights: Floats) -> float:
        """What to add to a log-likelihood of the standardised values to get that of the answers."""
        if (weights == 1).all():
            return -float(self.pair_counts.diagonal() @ np.log(self.scale))
        return -float(np.einsum("i,ij->j", weights, ~self.missing) @ np.log(self.scale))


def weighted_scatter(rows: Floats, weights: Floats | None) -> Floats:
    if weights is None or (weights == 1).all():
        return rows.T @ rows
    scatter = np.zeros((rows.shape[1], rows.shape[1]))
    for block in even_blocks(*rows.shape):
        scaled = rows[block] * np.sqrt(weights[block, None])
        scatter += scaled.T @ scaled
    return scatter


def well_conditioned(covariance: Floats, floor: float) -> Floats:
    """The covariance matrix, with the eigenvalues of its correlations raised to `floor`."""
    deviation = np.sqrt(np.maximum(covariance.diagonal(), 1e-10))
    scales = deviation[:, None] * deviation
    values, vectors = eigh(covariance / scales)
    return (vectors * np.maximum(values, floor)) @ vectors.T * scales
