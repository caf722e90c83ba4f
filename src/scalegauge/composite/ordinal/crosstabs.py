"""Cross-tables of each pair of items: within a row, and between two different rows of one cluster.

Both kinds add up over the independent units (rows or clusters), so one pass over the rows counts them, and one more
gives each unit's part in any weighted sum of their cells.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.numerics.blocks import BLOCK_CELLS, even_blocks
from scalegauge.numerics.groups import group_sums, rough_icc

# A cluster counts by its size, up to FULL / ICC rows: more say little about it, and would swamp the other clusters.
FULL = 3
LEAST_ICC = 0.03


@dataclass(frozen=True)
class Categories:
    """The answers as ranks among each item's used categories.

    Attributes:
        ranks: (rows, items). No answer has the rank `width`.
        scores: (items, width): what each rank adds to the sum. An item with fewer categories repeats its highest.
        counts: (items, width): the number of answers with each rank.
    """

    ranks: Ints
    scores: Floats
    counts: Ints

    @classmethod
    def of(cls, answers: Floats) -> "Categories":
        """From whole numbers that span at most 250 values, with NaN in the gaps."""
        lowest, missing = np.fmin.reduce(answers, axis=0), np.iinfo(np.uint8).max
        ranks, used, counts = np.empty(answers.shape, np.uint8), [], []
        for item, column in enumerate(answers.T):
            codes = np.fmin(column - lowest[item], missing).astype(np.uint8)
            found = np.bincount(codes, minlength=missing)[:missing]
            ranks[:, item] = np.append(np.cumsum(found > 0) - 1, missing)[codes]
            used.append(np.flatnonzero(found) + lowest[item])
            counts.append(found[np.argsort(found == 0, kind="stable")])
        width = max(map(len, used))
        scores = np.array([own.take(np.arange(width), mode="clip") for own in used])
        return cls(np.minimum(ranks, width, out=ranks), scores, np.array(counts)[:, :width])

    @property
    def width(self) -> int:
        return self.scores.shape[1]

    @cached_property
    def steps(self) -> Floats:
        """(items, width - 1): what passing each threshold adds to the sum; 0 for one that the item lacks."""
        return np.diff(self.scores)

    @property
    def n_answers(self) -> Ints:
        """(items,)"""
        return self.counts.sum(axis=1)

    @property
    def has_gaps(self) -> bool:
        return bool(self.counts.sum() < self.ranks.size)

    @property
    def n_categories(self) -> Ints:
        """(items,)"""
        return np.count_nonzero(self.counts, axis=1)


def _rank_totals(categories: Categories) -> Floats:
    """Each row's summed ranks, about their means."""
    means = categories.counts @ np.arange(categories.width) / categories.n_answers
    totals = np.zeros(len(categories.ranks))
    for mean, ranks in zip(means, categories.ranks.T, strict=True):
        totals += np.append(np.arange(categories.width) - mean, 0)[ranks]
    return totals


class Crosstabs:
    """Tables are (kinds, pairs, width, width), for the pairs `first` <= `second`. The last kind is within a row.

    Each kind is scaled to its effective number of observations. An item's table with itself, within a row, holds its
    margin on the diagonal.
    """

    def __init__(self, categories: Categories, cluster: Ints | None, weights: Floats | None) -> None:
        self.categories, self.cluster = categories, cluster
        n_rows, self.n_items = categories.ranks.shape
        self.first, self.second = np.triu_indices(self.n_items)
        self.n_levels = 1 if cluster is None else 2
        weights = np.ones(n_rows) if weights is None else weights / weights.mean()
        if cluster is not None:
            self.sizes = np.bincount(cluster)
            enough = FULL / max(rough_icc(_rank_totals(categories), cluster), LEAST_ICC)
            weights = weights * np.minimum(enough / self.sizes, 1)[cluster]
        self.row_weights = self.unit_weights = weights * (weights.sum() / (weights @ weights))
        if cluster is not None:
            self._weigh_clusters(cluster)

    def _weigh_clusters(self, cluster: Ints) -> None:
        """A cluster has the same share in both kinds of table, so that its own level cancels in their difference."""
        weights, width = self.row_weights, self.categories.width + 1
        self.unit_weights = np.bincount(cluster, weights)
        pairs = self.unit_weights**2 - np.bincount(cluster, weights**2)
        self.paired_weights = np.where(pairs > 1e-10 * self.unit_weights**2, self.unit_weights, 0)
        shares = self.paired_weights / self.paired_weights.sum()
        n_pairs = 1 / (shares**2 / np.maximum(self.sizes * (self.sizes - 1), 1)).sum()
        self.pair_weights = n_pairs * shares / np.maximum(pairs, 1e-300)
        self.cluster_counts = sparse.hstack(
            [
                sparse.csr_array((weights, (cluster, ranks)), shape=(len(self.sizes), width))
                for ranks in self.categories.ranks.T
            ],
            format="csr",
        )

    def counts(self, times: Floats) -> Floats:
        """The tables, with each unit counted `times` times."""
        width = self.categories.width + 1
        weights = self.row_terms * (times if self.cluster is None else times[self.cluster])[:, None]
        flat = np.zeros((len(self.first) * width**2, self.n_levels))
        for rows, cells in self._cells():
            flat += cells.T @ weights[rows]
        tables = flat.T.reshape(self.n_levels, -1, width, width)
        if self.cluster is not None:
            weights = self.pair_weights * times
            square = sum(counts.T @ (counts * weights[own, None]) for own, counts in self._clusters())
            tables[0] += self.as_tables(np.asarray(square))
        # What rounding leaves of a row's pair with itself is no observation.
        return np.where(tables > 1e-11 * tables.max(), tables, 0)[..., :-1, :-1]

    def by_unit(self, values: Floats) -> Floats:
        """(units, k): each unit's part in sum(tables * values), for k sets of `values`."""
        values = np.pad(values, [(0, 0)] * 3 + [(0, 1)] * 2)
        flat = np.ascontiguousarray(values.reshape(len(values) * self.n_levels, -1).T)
        parts: Floats = np.empty((len(self.row_weights), len(values)))
        for rows, cells in self._cells():
            sums = (cells @ flat).reshape(-1, len(values), self.n_levels)
            parts[rows] = np.einsum("rkl,rl->rk", sums, self.row_terms[rows])
        if self.cluster is None:
            return parts
        parts = group_sums(self.cluster, parts, len(self.sizes))
        for part, between in zip(parts.T, values[:, 0], strict=True):
            square = self.as_square(between)
            for own, counts in self._clusters():
                forms = np.einsum("ca,ca->c", counts @ square, counts)
                part[own] += self.pair_weights[own] * forms
        return parts

    def as_tables(self, square: Floats) -> Floats:
        """The reverse of `as_square`."""
        return square.reshape((self.n_items, len(square) // self.n_items) * 2)[self.first, :, self.second]

    def as_square(self, tables: Floats) -> Floats:
        """(items * width, items * width): `tables` (pairs, width, width) as the upper blocks of one matrix."""
        square = np.zeros((self.n_items, tables.shape[-1]) * 2)
        square[self.first, :, self.second] = tables
        return square.reshape(self.n_items * tables.shape[-1], -1)

    @cached_property
    def row_terms(self) -> Floats:
        """(rows, kinds): a row's weights. The first undoes its pairing with itself in the square of cluster counts."""
        if self.cluster is None:
            return self.row_weights[:, None]
        return np.column_stack([-self.pair_weights[self.cluster] * self.row_weights**2, self.row_weights])

    def _cells(self) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Blocks of rows, and the cell of each pair's table in which each row falls."""
        ranks, width, n_pairs = self.categories.ranks, self.categories.width + 1, len(self.first)
        offsets = np.arange(n_pairs, dtype=np.int32) * width**2
        # A block outweighs the tables, which are added up once for each.
        for rows in even_blocks(len(ranks), min(n_pairs, BLOCK_CELLS // width**2)):
            own = ranks[rows].astype(np.int16)
            places = (own * width).take(self.first, axis=1) + own.take(self.second, axis=1) + offsets
            starts = np.arange(len(own) + 1, dtype=np.int32) * n_pairs
            yield rows, sparse.csr_array((np.ones(places.size), places.ravel(), starts), (len(own), n_pairs * width**2))

    def _clusters(self) -> Iterator[tuple[slice, Floats]]:
        """Blocks of clusters, and their weighted counts of each item's categories."""
        n_clusters, n_columns = self.cluster_counts.shape
        for own in even_blocks(n_clusters, min(n_columns, BLOCK_CELLS // 500)):
            yield own, self.cluster_counts[own].toarray()
