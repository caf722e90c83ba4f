"""The share of the crossed likelihood that comes from units without a missing answer.

Here "unit" is a member of the larger factor and "slot" one of the smaller. In the basis where W = I and the units'
matrix is diagonal, a unit's weights depend only on its size. The data are therefore reduced once to sums for each
size, and an evaluation costs the same for a hundred units as for a million.
"""

import numpy as np
from scipy.sparse import csr_array, vstack

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.sample import weighted_scatter
from scalegauge.composite.three_levels import tally
from scalegauge.numerics.groups import group_sums

MOST_DENSE = 2_000_000  # cells of the slots' pair counts, above which they are kept sparse if most are empty


class WholeUnits:
    """Sums of squares and products of the answers and the slots' indicators.

    Class 0 is that of the single rows. Each later class is that of the totals of the units of one size.
    """

    def __init__(self, values: Floats, unit: Ints, slot: Ints, weights: Floats, n_slots: int) -> None:
        self.units, first, unit, sizes = np.unique(unit, True, True, True)
        self.sizes, self.size_class = np.unique(sizes, return_inverse=True)
        self.n_rows, self.n_slots, of_units = weights.sum(), n_slots, weights[first]
        self.counts = np.bincount(self.size_class, of_units)
        self.cells = tally(unit, slot, (len(sizes), n_slots))
        self.totals = group_sums(unit, values, len(sizes))
        by_class = tally(self.size_class[unit] * n_slots + slot, unit, (len(self.sizes) * n_slots, len(sizes)), weights)
        products = np.concatenate([group_sums(slot, values * weights[:, None], n_slots), by_class @ self.totals])
        self.products = products.reshape(-1, n_slots, values.shape[1])
        members = [np.flatnonzero(self.size_class == size_class) for size_class in range(len(self.sizes))]
        by_size = [weighted_scatter(self.totals[own], of_units[own]) for own in members]
        self.squares = np.array([weighted_scatter(values, weights), *by_size])
        own_pairs = np.bincount(self.size_class, self.cells.power(2).sum(axis=1) * of_units)
        self.traces = np.concatenate([[self.n_rows], own_pairs])[:, None, None]
        rows = tally(slot, slot, (n_slots, n_slots), weights)
        self.stacked_pairs: Floats | csr_array  # (classes * slots, slots)
        if max(len(self.squares) * n_slots, len(sizes)) * n_slots <= max(MOST_DENSE, 4 * float(sizes @ sizes)):
            dense = (weighted_scatter(self.cells[own].toarray(), of_units[own]) for own in members)
            self.stacked_pairs = np.concatenate([rows.toarray(), *dense])
        else:
            self.stacked_pairs = vstack([rows, by_class @ self.cells], format="csr")
        self.pairs = self.stacked_pairs.reshape(len(self.squares), -1)


class WholeTerms:
    """These units with their own effects integrated out. Their covariance is then V0."""

    def __init__(self, data: WholeUnits, eigenvalues: Floats, basis: Floats, within: Floats) -> None:
        self.data, self.basis, self.back = data, basis, within @ basis
        sizes = data.sizes[:, None]
        kept = 1 / (1 + sizes * eigenvalues)
        # inv(V0) in each dimension of the basis: the single rows' identity, less a multiple of each unit's total.
        self.weights = np.ones((len(sizes) + 1, len(eigenvalues)))
        self.weights[1:] = -eigenvalues * kept
        self.log_scale = np.linalg.slogdet(basis)[1]
        self.log_determinant = -2 * data.n_rows * self.log_scale - (data.counts @ np.log(kept)).sum()
        self.slot_precisions = (data.pairs.T @ self.weights).reshape(data.n_slots, data.n_slots, -1)
        self.slot_pulls = np.einsum("ctk,ck->tk", data.products @ basis, self.weights) @ basis.T
        between = (data.counts * data.sizes) @ kept
        self.alone = np.array([between, data.n_rows - between * eigenvalues])
        # (2, classes, items, items): how each class's products enter the gradients by the units' matrix and by W.
        self.reach = np.zeros((2, *data.squares.shape))
        self.reach[0, 1:] = kept[:, :, None] * kept[:, None, :]
        self.reach[1, 0], self.reach[1, 1:] = 1, (self.reach[0, 1:] - 1) / sizes[:, :, None]

    def slot_precision(self) -> Floats:
        """(slots, items, slots, items): Z' inv(V0) Z."""
        return _in_items(self.slot_precisions, self.basis)

    def slot_covariance(self) -> tuple[Floats, float]:
        """The inverse of `slot_precision`, found one dimension at a time, and the latter's log-determinant."""
        by_dimension = self.slot_precisions.transpose(2, 0, 1)
        log_determinant = np.linalg.slogdet(by_dimension)[1].sum() + 2 * self.data.n_slots * self.log_scale
        return _in_items(np.linalg.inv(by_dimension).transpose(1, 2, 0), self.back), log_determinant

    def precisions(self, slot_matrix: Floats, marginal: Floats) -> Floats:
        """(2, items, items): the diagonal blocks of Z' inv(V) Z, summed over the units and over the rows."""
        data, basis = self.data, self.basis
        sums = data.pairs @ marginal.transpose(0, 2, 1, 3).reshape(data.n_slots**2, -1)
        turned = slot_matrix @ basis
        posterior = data.traces * (basis.T @ turned) - turned.T @ sums.reshape(data.squares.shape) @ turned
        return (basis * self.alone[:, None, :] - basis @ (self.reach * posterior).sum(axis=1)) @ basis.T

    def fitted(self, offsets: Floats) -> tuple[float, Floats]:
        """For residuals r from the slots' `offsets`: r' inv(V0) r, and its gradients (2, items, items), negated."""
        data, basis = self.data, self.basis
        half = offsets.T @ ((data.stacked_pairs @ offsets).reshape(data.products.shape) / 2 - data.products)
        squares = basis.T @ (data.squares + half + half.swapaxes(1, 2)) @ basis
        return np.vdot(squares.diagonal(0, 1, 2), self.weights), basis @ (self.reach * squares).sum(axis=1) @ basis.T

    def effects(self, offsets: Floats) -> Floats:
        """(units, items): the posterior means of the units' effects."""
        data = self.data
        return -((data.totals - data.cells @ offsets) @ self.basis * self.weights[1 + data.size_class]) @ self.back.T


def _in_items(by_dimension: Floats, basis: Floats) -> Floats:
    """(slots, items, slots, items) from (slots, slots, dimensions)."""
    return np.ascontiguousarray(by_dimension)[:, None] @ (basis[:, :, None] * basis.T)
