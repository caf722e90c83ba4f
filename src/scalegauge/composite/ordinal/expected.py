"""The counts that the missing answers are expected to add to the cross-tables.

A missing answer is spread over its item's categories by its probabilities. Two of them fall in a cell with the product
of their probabilities plus a covariance, since both follow what is unknown of their row or their cluster.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import BETWEEN, WITHIN
from scalegauge.composite.ordinal.bivariate import cells_between, rough_covariance
from scalegauge.composite.ordinal.crosstabs import Crosstabs
from scalegauge.composite.ordinal.posterior import Posterior
from scalegauge.numerics.blocks import blocks, even_blocks
from scalegauge.numerics.groups import group_sums


@dataclass(frozen=True)
class Block:
    """Whole units with gaps.

    Attributes:
        units: (rows,): each row's unit, in rising order.
        ranks: (items, rows)
        sizes: (clusters,), or None without clusters.
    """

    rows: Ints
    units: Ints
    ranks: Ints
    sizes: Ints | None


def blocks_with_gaps(crosstabs: Crosstabs) -> list[Block]:
    ranks, width, cluster = crosstabs.categories.ranks, crosstabs.categories.width, crosstabs.cluster
    unit = np.arange(len(ranks)) if cluster is None else cluster
    rows = np.flatnonzero(np.bincount(unit, (ranks == width).any(axis=1))[unit])
    rows = rows[np.argsort(unit[rows], kind="stable")]
    sizes = np.unique(unit[rows], return_counts=True)[1]
    edges, found = np.append(0, np.cumsum(sizes)), []
    for own in blocks(sizes * crosstabs.n_items * width):
        taken = rows[edges[own.start] : edges[own.stop]]
        found.append(Block(taken, unit[taken], ranks[taken].T.copy(), None if cluster is None else sizes[own]))
    return found


@dataclass(frozen=True)
class _Products:
    """Outer products of `left` and `right` (terms, items * width), made symmetric. `weights` are (terms, kinds)."""

    units: Ints
    weights: Floats
    left: Floats
    right: Floats

    def counts(self, crosstabs: Crosstabs, times: Floats) -> Floats:
        weights = (self.weights * times[self.units, None]).T
        squares = (self.left.T @ (self.right * own[:, None]) for own in weights)
        return np.array([crosstabs.as_tables(square + square.T) / 2 for square in squares])

    def parts(self, crosstabs: Crosstabs, values: Floats) -> Floats:
        parts = np.zeros((len(self.units), len(values)))
        for kind, weights in enumerate(self.weights.T):
            if weights.any():
                for part, own in zip(parts.T, values[:, kind], strict=True):
                    square = crosstabs.as_square(own)
                    part += weights * np.einsum("ta,ta->t", self.left @ (square + square.T), self.right) / 2
        return parts


@dataclass(frozen=True)
class _Cells:
    """Additions `cells` (terms, width, width) to the tables of one kind."""

    units: Ints
    weights: Floats
    kind: int
    pairs: Ints
    cells: Floats

    def counts(self, crosstabs: Crosstabs, times: Floats) -> Floats:
        tables = np.zeros((crosstabs.n_levels, len(crosstabs.first), *self.cells.shape[1:]))
        weighted = self.cells.reshape(len(self.pairs), -1) * (self.weights * times[self.units])[:, None]
        tables[self.kind] = group_sums(self.pairs, weighted, len(crosstabs.first)).reshape(tables.shape[1:])
        return tables

    def parts(self, crosstabs: Crosstabs, values: Floats) -> Floats:
        sums = [np.einsum("tab,tab->t", self.cells, own.take(self.pairs, axis=0)) for own in values[:, self.kind]]
        return (sums * self.weights).T


# `counts` are the tables with each unit counted `times` times; `parts` (terms, k) each term's in sum(tables * values).
Term = _Products | _Cells


def terms(crosstabs: Crosstabs, block: Block, posterior: Posterior) -> Iterator[Term]:
    """What a block's gaps add to the tables, in pieces of bounded size."""
    gaps, n_rows = _Gaps(crosstabs, block, posterior), len(block.rows)
    given = np.eye(gaps.width + 1, gaps.width).take(block.ranks.T, axis=0).reshape(n_rows, -1)
    predicted = np.zeros(given.shape)
    predicted.reshape(n_rows, -1, gaps.width)[gaps.row, gaps.item] = gaps.probabilities
    # (given + predicted)^2 - given^2
    factors = 2 * given + predicted, predicted
    yield _Products(block.units, gaps.weights, *factors)
    yield from gaps.within_rows()
    if block.sizes is not None:
        starts, weights = np.cumsum(block.sizes) - block.sizes, crosstabs.row_weights[block.rows, None]
        units = block.units[starts]
        of_pairs = crosstabs.pair_weights[units, None] * [1, 0]
        yield _Products(units, of_pairs, *(np.add.reduceat(each * weights, starts) for each in factors))
        yield from gaps.within_clusters(units, of_pairs)


class _Gaps:
    """The gaps of one block, in the order of their rows."""

    def __init__(self, crosstabs: Crosstabs, block: Block, posterior: Posterior) -> None:
        self.crosstabs, self.block, self.posterior = crosstabs, block, posterior
        self.width = crosstabs.categories.width
        self.row, self.item = np.nonzero(np.equal(block.ranks.T, self.width))
        model, at = posterior.model, (self.item, self.row)
        self.deviations = np.sqrt(posterior.variances[at] + model.noise[self.item])
        self.cuts = (model.thresholds[self.item] - posterior.means[at][:, None]) / self.deviations[:, None]
        self.probabilities = np.diff(ndtr(self.cuts), prepend=0, append=1)
        self.weights = crosstabs.row_terms[block.rows]
        self.spread = posterior.spread[:, self.item, self.row]
        if block.sizes is not None:
            self.cluster = np.arange(len(block.sizes)).repeat(block.sizes)[self.row]
            densities = np.exp(-(self.cuts**2) / 2) / (np.sqrt(2 * np.pi) * self.deviations[:, None])
            # Of the probabilities, by the latent response's mean.
            self.slopes = -np.diff(densities, prepend=0, append=0)

    def within_rows(self) -> Iterator[_Cells]:
        """The covariances of a row's missing answers. Between rows, they undo a row's pairing with itself."""
        n_items = self.crosstabs.n_items
        partners = np.searchsorted(self.row, self.row, "right") - np.arange(len(self.row))
        for own in blocks(partners * self.width**2 // 4):
            first = np.arange(own.start, own.stop).repeat(partners[own])
            second = first + np.arange(len(first)) - np.searchsorted(first, first)
            row, item = self.row[first], self.item[first]
            units, pairs = self.block.units[row], item * (2 * n_items - item - 1) // 2 + self.item[second]
            covariances = (self.spread[:, first] * self.spread[:, second]).sum(axis=0)
            if self.block.sizes is not None:
                shared = self._through_cluster(first, second)
                cells = np.einsum("ta,tb->tab", self.slopes[first], self.slopes[second])
                yield _Cells(units, self.weights[row, BETWEEN] * shared, BETWEEN, pairs, cells)
                covariances += shared
            yield _Cells(units, self.weights[row, WITHIN], WITHIN, pairs, self._cells(first, second, covariances))

    def _through_cluster(self, first: Ints, second: Ints) -> Floats:
        """The covariance that u gives the latent responses in these pairs of one row's gaps."""
        row, item, other, half = self.row[first], self.item[first], self.item[second], self.posterior.half
        rest = self.spread[:, first] * half[:, other, row] + self.spread[:, second] * half[:, item, row]
        return self.posterior.of_clusters[item, other, self.cluster[first]] + rest.sum(axis=0)

    def _cells(self, first: Ints, second: Ints, covariances: Floats) -> Floats:
        """(pairs, width, width): the covariances of two gaps' categories, from those of their latent responses."""
        apart, cells = first != second, np.empty((len(first), self.width, self.width))
        own = self.probabilities[first[~apart]]
        cells[~apart] = own[:, :, None] * (np.eye(self.width) - own[:, None, :])
        first, second = first[apart], second[apart]
        correlations = covariances[apart] / (self.deviations[first] * self.deviations[second])
        cells[apart] = cells_between(rough_covariance(self.cuts[first], self.cuts[second], correlations))
        return cells

    def within_clusters(self, units: Ints, of_pairs: Floats) -> Iterator[_Products]:
        """The covariances that a cluster's u gives its missing answers. They are small, and taken to first order."""
        posterior, n_items = self.posterior, self.crosstabs.n_items
        slopes = self.slopes * self.crosstabs.row_weights[self.block.rows[self.row], None]
        for own in even_blocks(len(units), n_items**2 * self.width):
            gaps = slice(*np.searchsorted(self.cluster, [own.start, own.stop]))
            lost = np.einsum("fg,fig->gi", self.spread[:, gaps], posterior.pull[:, :, self.row[gaps]])
            by_u = np.eye(n_items)[self.item[gaps]] - lost  # how each gap's latent response moves with u
            places, n_own = (self.cluster[gaps] - own.start) * n_items + self.item[gaps], len(units[own])
            by_category = [group_sums(places, by_u * each[:, None], n_own * n_items) for each in slopes[gaps].T]
            sums = np.stack(by_category, axis=1).reshape(n_own, -1, n_items).swapaxes(1, 2)
            moved = posterior.of_clusters[:, :, own].T @ sums
            flat = [each.reshape(n_own * n_items, -1) for each in (sums, moved)]
            yield _Products(units[own].repeat(n_items), of_pairs[own].repeat(n_items, axis=0), *flat)
