"""The share of the crossed likelihood that comes from complete rows, and from units that have no others.

In the basis where W = I and the units' matrix is diagonal, such a unit's weights depend only on its size. The data are
therefore reduced once to sums for each size, and an evaluation costs the same for a hundred units as for a million.
"""

import numpy as np
from scipy.sparse import csr_array, vstack

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.composite.likelihoods.crossed_units import UnitTerms
from scalegauge.composite.sample import weighted_scatter
from scalegauge.composite.three_levels import tally
from scalegauge.numerics.groups import group_sums

MOST_DENSE = 2_000_000  # cells of the slots' pair counts, above which they are kept sparse if most are empty


class WholeUnits:
    """Sums of squares and products of complete rows and the slots' indicators. `whole` marks those of such units.

    Class 0 is that of the single rows. Each later class is that of the totals of the units of one size.
    """

    def __init__(self, values: Floats, unit: Ints, slot: Ints, weights: Floats, whole: Mask, n_slots: int) -> None:
        products, squares = group_sums(slot, values * weights[:, None], n_slots), weighted_scatter(values, weights)
        rows = tally(slot, slot, (n_slots, n_slots), weights)
        if not whole.all():
            values, unit, slot, weights = values[whole], unit[whole], slot[whole], weights[whole]
        self.units, first, unit, sizes = np.unique(unit, True, True, True)
        self.sizes, self.size_class = np.unique(sizes, return_inverse=True)
        self.n_slots, of_units = n_slots, weights[first]
        self.counts = group_sums(self.size_class, of_units)
        self.cells = tally(unit, slot, (len(sizes), n_slots))
        self.totals = group_sums(unit, values, len(sizes))
        by_class = tally(self.size_class[unit] * n_slots + slot, unit, (len(self.sizes) * n_slots, len(sizes)), weights)
        self.products = np.concatenate([products, by_class @ self.totals]).reshape(-1, *products.shape)
        members = [np.flatnonzero(self.size_class == size_class) for size_class in range(len(self.sizes))]
        self.squares = np.array([squares, *(weighted_scatter(self.totals[own], of_units[own]) for own in members)])
        self.stacked_pairs: Floats | csr_array  # (classes * slots, slots)
        if max(len(self.squares) * n_slots, len(sizes)) * n_slots <= max(MOST_DENSE, 4 * float(sizes @ sizes)):
            dense = (weighted_scatter(self.cells[own].toarray(), of_units[own]) for own in members)
            self.stacked_pairs = np.concatenate([rows.toarray(), *dense])
        else:
            self.stacked_pairs = vstack([rows, by_class @ self.cells], format="csr")
        self.pairs = self.stacked_pairs.reshape(len(self.squares), -1)


class WholeTerms(UnitTerms):
    """The units of one size are of one kind."""

    def __init__(self, data: WholeUnits, eigenvalues: Floats, basis: Floats, within: Floats) -> None:
        self.data, self.basis, self.within, self.back = data, basis, within, within @ basis
        self.counts, self.sizes, sizes = data.counts, data.sizes * 1.0, data.sizes[:, None]
        kept = 1 / (1 + sizes * eigenvalues)
        # inv(V0) in each dimension of the basis: the single rows' identity, less a multiple of each unit's total.
        self.weights = np.ones((len(sizes) + 1, len(eigenvalues)))
        self.weights[1:] = -eigenvalues * kept
        self.known, self.gains = sizes[:, None] * within, -basis * self.weights[1:, None] @ basis.T
        self.log_determinant = -(data.counts @ np.log(kept)).sum()
        self.slot_totals = np.einsum("ctk,ck->tk", data.products @ basis, self.weights) @ self.back.T
        # (2, classes, items, items): how each class's products enter the gradients by the units' matrix and by W.
        self.reach = np.zeros((2, *data.squares.shape))
        self.reach[0, 1:] = kept[:, :, None] * kept[:, None, :]
        self.reach[1, 0], self.reach[1, 1:] = 1, (self.reach[0, 1:] - 1) / sizes[:, :, None]

    def half_precision(self) -> Floats:
        """With its transpose, the precision that these rows give the slots' effects."""
        by_class = self.back * self.weights[:, None] @ self.back.T / 2
        blocks = by_class.reshape(len(by_class), -1).T @ self.data.pairs
        return np.ascontiguousarray(blocks.reshape(*self.basis.shape, self.data.n_slots, -1).swapaxes(1, 2))

    def uncertainty(self, slot_posterior: Floats) -> Floats:
        """(3, items, items): the sum over units of their block of W Z' inv(V) Z W; and the sums over rows of J, less
        the slot's own part, and of EJE, where J is the posterior covariance of the unit's plus the slot's effect."""
        sums = self.data.pairs @ slot_posterior.swapaxes(1, 2).reshape(self.basis.size, -1).T
        linked = sums.reshape(self.data.squares.shape)[1:] @ self.within
        return self._uncertainty(linked, self.within @ linked)[0]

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
