"""The share of the crossed likelihood that comes from units with missing answers.

A unit's rows have precisions U in the slots, and E in sum. With A the units' matrix and R = inv(I + EA), its effect
has covariance G = AR once the slots' effects are known, and it takes U'GU from the precision of those.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.likelihoods.patterns import Patterns, RowPrecisions
from scalegauge.composite.sample import Sample, weighted_scatter
from scalegauge.composite.three_levels import tally
from scalegauge.numerics.blocks import BLOCK_CELLS, even_blocks

FEWEST_UNITS = 16  # in a block: with fewer, moving the slots' large matrices would cost more than the arithmetic


class PartialUnits:
    """A block of such units, with only the slots that they meet."""

    def __init__(self, sample: Sample, rows: Ints, unit: Ints, slot: Ints, weights: Floats) -> None:
        self.values, self.slot, self.row_weights = sample.values[rows], slot[rows], weights[rows]
        self.patterns = Patterns(sample.missing[rows], self.row_weights)
        self.units, first, self.unit = np.unique(unit[rows], True, True)
        self.weights = self.row_weights[first]
        self.slots, local = np.unique(self.slot, return_inverse=True)
        n_units, n_slots, every = len(self.units), len(self.slots), np.arange(len(rows))
        self.by_unit = tally(self.unit, every, (n_units, len(rows)))
        self.by_slot = tally(local, every, (n_slots, len(rows)), self.row_weights)
        self.cells = tally(self.unit * n_slots + local, self.patterns.of_row, (n_units * n_slots, len(self.patterns)))
        self.weighted_cells = csr_array(self.cells.T * self.weights.repeat(n_slots))
        self.places = (self.slots[:, None] * sample.n_items + np.arange(sample.n_items)).ravel()


def partial_blocks(sample: Sample, rows: Ints, unit: Ints, slot: Ints, weights: Floats) -> Iterator[PartialUnits]:
    """Units that begin in nearby slots share a block, so that a study with staggered dates stays cheap."""
    first = np.full(unit.max() + 1, slot.max())
    np.minimum.at(first, unit[rows], slot[rows])
    rows = rows[np.lexsort((unit[rows], first[unit[rows]]))]
    edges = np.flatnonzero(np.diff(unit[rows], prepend=-1, append=-1))
    cost = min((slot.max() + 1) * sample.n_items**2, BLOCK_CELLS // FEWEST_UNITS)
    for block in even_blocks(len(edges) - 1, cost):
        yield PartialUnits(sample, rows[edges[block.start] : edges[1:][block][-1]], unit, slot, weights)


class PartialTerms:
    """A block with its units' effects integrated out. It adds its share to the slots' `precision` and `pulls`."""

    def __init__(self, data: PartialUnits, matrix: Floats, within: Floats, precision: Floats, pulls: Floats) -> None:
        self.data, self.matrix, self.rows = data, matrix, RowPrecisions(data.patterns, within)
        cells, links = self._links()
        self.evidence = cells.sum(axis=1)
        inflation = np.eye(len(matrix)) + self.evidence @ matrix
        self.shrinkage = np.linalg.inv(inflation)
        self.posterior = matrix @ self.shrinkage
        self.log_determinant = self.rows.log_determinant + data.weights @ np.linalg.slogdet(inflation)[1]
        width = len(data.places)
        taken = links.reshape(-1, width).T @ (self.posterior * data.weights[:, None, None] @ links).reshape(-1, width)
        precision.reshape(pulls.size, -1)[np.ix_(data.places, data.places)] -= taken
        np.einsum("tatb->tab", precision)[data.slots] += np.tensordot(data.weights, cells, 1)
        pulls[data.slots] += data.by_slot @ self._pulls(data.values)[1]

    def _links(self) -> tuple[Floats, Floats]:
        """U as (units, slots, items, items) and as (units, items, slots * items). It is too large to keep."""
        n_units, n_items = len(self.data.units), len(self.matrix)
        cells = self.data.cells @ self.rows.matrices.reshape(-1, n_items**2)
        links = np.ascontiguousarray(cells.reshape(n_units, -1, n_items).swapaxes(1, 2))
        return cells.reshape(n_units, -1, n_items, n_items), links

    def _pulls(self, residuals: Floats) -> tuple[Floats, Floats]:
        """inv(V0) times the residuals: summed for each unit, and for each row."""
        by_unit = np.einsum("uab,ub->ua", self.shrinkage, self.data.by_unit @ self.rows.times(residuals))
        return by_unit, self.rows.times(residuals - (by_unit @ self.matrix).take(self.data.unit, axis=0))

    def precisions(self, slot_posterior: Floats) -> Floats:
        """(2, items, items): the diagonal blocks of Z' inv(V) Z, summed over the units and over the rows."""
        data, n_items = self.data, len(self.matrix)
        own = slot_posterior[np.ix_(data.places, data.places)]
        cells, links = self._links()
        linked = (links.reshape(-1, len(own)) @ own).reshape(links.shape)
        around = linked @ links.swapaxes(1, 2)
        by_unit = self.shrinkage @ (self.evidence - around @ self.shrinkage.swapaxes(1, 2))
        # The posterior covariance of unit effect plus slot effect in each cell, before it is made symmetric.
        joint = (linked.swapaxes(1, 2) @ (-2 * self.posterior)).reshape(cells.shape)
        joint += (self.posterior + self.posterior @ around @ self.posterior)[:, None]
        joint += np.einsum("tatb->tab", own.reshape(len(data.slots), n_items, -1, n_items))
        by_row = self.rows.remaining(data.weighted_cells @ joint.reshape(-1, n_items**2))
        return np.array([np.tensordot(data.weights, by_unit, 1), (by_row + by_row.T) / 2])

    def fitted(self, offsets: Floats) -> tuple[float, Floats]:
        """For residuals r from the slots' `offsets`: r' inv(V0) r, and its gradients (2, items, items), negated."""
        residuals = self.data.values - offsets.take(self.data.slot, axis=0)
        by_unit, by_row = self._pulls(residuals)
        weighted = by_row * self.data.row_weights[:, None]
        gradients = np.array([weighted_scatter(by_unit, self.data.weights), weighted.T @ by_row])
        return float(np.vdot(residuals, weighted)), gradients

    def effects(self, offsets: Floats) -> Floats:
        """(units, items): the posterior means of the units' effects."""
        return self._pulls(self.data.values - offsets[self.data.slot])[0] @ self.matrix
