"""The share of the crossed likelihood that comes from units with missing answers.

A unit with c rows in a slot, and gains K, takes (cW - E) K (cW - E) from the precision of each pair of its slots. Only
the product without an E is dense. The others are summed over the missing answers, so their cost follows their number.
"""

import numpy as np
from scipy.sparse import csr_array

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.likelihoods.crossed_units import UnitTerms
from scalegauge.composite.likelihoods.gaps import Conditional, Gaps
from scalegauge.composite.likelihoods.information import Root
from scalegauge.composite.likelihoods.partial_clusters import Gains
from scalegauge.composite.sample import Sample, weighted_scatter
from scalegauge.composite.three_levels import tally
from scalegauge.numerics.groups import alike_in_size, first_rows, group_sums

BLOCK = 1000  # units, which share one dense product over the slots that they span
SCATTER_COST = 500  # of adding one number to a far place in memory, in multiplications of a dense product


class PartialUnits:
    """Such units, in the order of their first slots, so that a study with staggered dates stays cheap.

    Attributes:
        values, unit, slot: Of the rows with gaps. The others enter by their `complete` counts and their `totals`.
        gap_row, gap_item, gap_unit, gap_place: Of each missing answer. Its place is among items * slots.
        work: About the multiplications in one pass.
    """

    def __init__(self, sample: Sample, rows: Ints, unit: Ints, slot: Ints, weights: Floats, n_slots: int) -> None:
        first, last = np.full(unit.max() + 1, n_slots), np.zeros(unit.max() + 1, int)
        np.minimum.at(first, unit[rows], slot[rows])
        np.maximum.at(last, unit[rows], slot[rows])
        order = np.argsort(first, kind="stable")
        self.units, unit, slot = order[first[order] < n_slots], np.argsort(order)[unit[rows]], slot[rows]
        shape, is_partial = (len(self.units), n_slots), sample.n_missing[rows] > 0
        self.weights, self.sizes = weights[rows][first_rows(unit)], np.bincount(unit) * 1.0
        self.cells = tally(unit, slot, shape, np.ones(len(rows), np.float32)).toarray()
        self.complete = tally(unit[~is_partial], slot[~is_partial], shape)
        self.complete_sizes = self.complete.sum(axis=1)
        self.totals = group_sums(unit[~is_partial], sample.values[rows[~is_partial]], shape[0])
        self.values, self.unit, self.slot = sample.values[rows[is_partial]], unit[is_partial], slot[is_partial]
        self.gaps, self.row_weights = Gaps(sample.missing[rows[is_partial]]), self.weights[self.unit]
        self.gap_row, self.gap_item = np.divmod(self.gaps.cells, sample.n_items)
        self.gap_unit, self.gap_place = self.unit[self.gap_row], self.gap_item * n_slots + self.slot[self.gap_row]
        counts = np.bincount(self.gap_unit)
        self.by_unit = alike_in_size(self.gap_unit, np.maximum(counts, sample.n_items) ** 2)
        self.by_place = alike_in_size(self.gap_place, (np.bincount(self.gap_place) + sample.n_items) * n_slots)
        self.blocks = [
            (own, slice(first[self.units[own]].min(), last[self.units[own]].max() + 1))
            for start in range(0, shape[0], BLOCK)
            for own in [slice(start, start + BLOCK)]
        ]
        dense = sum(self.cells[own, span].size * (span.stop - span.start) for own, span in self.blocks)
        self.work = float(dense) * sample.n_items**2 + SCATTER_COST * float(counts @ counts)


class PartialTerms(UnitTerms):
    """Each unit is of its own kind. `lines` (missing answers, items) holds each one's line of its row's E."""

    def __init__(self, data: PartialUnits, matrix: Floats, within: Floats, precision: Floats) -> None:
        self.data, self.within, self.precision = data, within, precision
        self.counts, self.sizes, self.conditional = data.weights, data.sizes, Conditional(data.gaps, precision)
        unknown = self.conditional.totals(self.conditional.covariances, None, data.unit, len(data.units))
        self.known, self.unknown = data.sizes[:, None, None] * within - unknown, np.tensordot(data.weights, unknown, 1)
        self._gains = Gains(unknown, data.sizes, Root.of(matrix, within))
        self.gains, of_rows = self._gains.gains, data.row_weights @ self.conditional.log_determinants
        self.log_determinant = float(data.weights @ self._gains.log_determinants + of_rows)
        self.lines = np.zeros((len(data.gap_row), len(within)))
        self.lines[data.gaps.pairs[0], data.gap_item[data.gaps.pairs[1]]] = np.concatenate(
            self.conditional.covariances, axis=None
        )
        _, _, effects, residuals = self._fit(np.zeros((data.cells.shape[1], len(within))))
        self.slot_totals = group_sums(data.slot, residuals * data.row_weights[:, None], data.cells.shape[1])
        self.slot_totals -= data.complete.T @ (effects * data.weights[:, None])

    def add_half_precision(self, half: Floats) -> None:
        """With its transpose, what these units add to the precision of the slots' effects."""
        data, (n_items, n_slots) = self.data, half.shape[:2]
        weighted = self.gains * data.weights[:, None, None]
        dense = self.within @ weighted @ self.within * (1 - np.eye(n_items) / 2)
        for own, span in data.blocks:
            cells = data.cells[own, span].astype(float)
            for item in range(n_items):
                scaled = dense[own, item, item:, None] * cells[:, None]
                half[item, span, item:, span] -= np.tensordot(cells, scaled, (0, 0))
        gained = np.empty_like(self.lines)
        for units, gaps in data.by_unit:
            lines, places = self.lines[gaps], data.gap_place[gaps]
            gained[gaps] = own_gained = lines @ weighted[units]
            pairs = places[:, :, None] * (n_items * n_slots) + places[:, None]
            np.subtract.at(half.reshape(-1), pairs.ravel(), (own_gained / 2 @ lines.swapaxes(1, 2)).ravel())
        gained = gained @ self.within
        for places, gaps in data.by_place:
            half.reshape(-1, n_items, n_slots)[places] += gained[gaps].swapaxes(1, 2) @ self._cells_of(gaps)
        own_rows = np.bincount(data.slot, data.row_weights, n_slots)[:, None, None] * self.within
        own_rows -= self.conditional.totals(self.conditional.covariances, data.row_weights, data.slot, n_slots)
        np.einsum("atbt->tab", half)[...] += own_rows / 2

    def _cells_of(self, gaps: Ints) -> Floats:
        return self.data.cells[self.data.gap_unit[gaps]].astype(float)

    def uncertainty(self, slot_posterior: Floats) -> Floats:
        """As for whole units. It retraces `add_half_precision`."""
        data, (n_items, n_slots) = self.data, slot_posterior.shape[:2]
        linked = np.empty_like(self.gains)
        for own, span in data.blocks:
            cells = data.cells[own, span].astype(float)
            for item in range(n_items):
                products = np.tensordot(cells, slot_posterior[item, span, item:, span], 1)
                linked[own, item, item:] = np.einsum("uat,ut->ua", products, cells)
                linked[own, item:, item] = linked[own, item, item:]
        linked = linked @ self.within
        # The covariances of each missing answer's slot effect with its unit's plain total, and with that of (W - E).
        with_plain, with_total = np.empty((2, *self.lines.shape))
        for places, gaps in data.by_place:
            with_plain[gaps] = self._cells_of(gaps) @ slot_posterior.reshape(-1, n_items, n_slots)[places].swapaxes(
                1, 2
            )
        around = np.empty_like(linked)
        for units, gaps in data.by_unit:
            lines, places, plain = self.lines[gaps], data.gap_place[gaps], with_plain[gaps]
            pairs = slot_posterior.take(places[:, :, None] * (n_items * n_slots) + places[:, None])
            total = plain @ self.within - pairs @ lines
            linked[units] -= plain.swapaxes(1, 2) @ lines
            around[units], with_total[gaps] = lines.swapaxes(1, 2) @ total, total @ self.gains[units]
        weights = data.weights[:, None, None]
        found, posterior = self._uncertainty(weights * linked, weights * (self.within @ linked - around))
        first, second = data.gaps.pairs
        unit, slot, items = data.gap_unit[first], data.slot[data.gap_row[first]], data.gap_item[data.gaps.pairs]
        joint = slot_posterior[items[0], slot, items[1], slot] - 2 * with_total[first, items[1]]
        joint = data.weights[unit] * joint + posterior[unit, *items]
        found[2] = self.lines.T @ (csr_array((joint, (first, second))) @ self.lines)
        return found

    def _fit(self, offsets: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Each unit's total residual of complete rows, its pull and its effect; and the other rows' residuals."""
        data = self.data
        complete = data.totals - data.complete @ offsets
        residuals = self.conditional.fill(data.values - offsets.take(data.slot, axis=0))
        pulls, effects = self._gains.solve(complete + group_sums(data.unit, residuals, len(complete)))
        residuals -= effects.take(data.unit, axis=0)
        return complete, pulls, effects, self.conditional.fill(residuals)

    def fitted(self, offsets: Floats) -> tuple[float, Floats]:
        """As for whole units, which have counted the complete rows' own squares."""
        data, (complete, pulls, effects, residuals) = self.data, self._fit(offsets)
        weighted = effects * data.weights[:, None]
        half = weighted.T @ (effects * data.complete_sizes[:, None] / 2 - complete)
        scatter = weighted_scatter(residuals, data.row_weights) + half + half.T
        gradients = np.array([weighted_scatter(pulls, data.weights), self.precision @ scatter @ self.precision])
        return float(np.vdot(scatter, self.precision) + np.vdot(weighted, pulls)), gradients

    def effects(self, offsets: Floats) -> Floats:
        """(units, items): the posterior means of the units' effects."""
        return self._fit(offsets)[2]
