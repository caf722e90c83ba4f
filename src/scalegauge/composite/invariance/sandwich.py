"""The information and the scores of a model of several groups, from which its robust tests follow.

They are found for each group's distinct moments, then for the cells of its table, and last for the parameters. Rows
are treated as independent in the fit; clusters enter here, also where they span groups.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.fitting import Point
from scalegauge.composite.invariance.likelihood import Groups
from scalegauge.composite.invariance.models import GroupModel
from scalegauge.composite.likelihoods.patterns import Patterns, RowPrecisions
from scalegauge.composite.parameters import FIXED, Matrices
from scalegauge.composite.sample import Sample
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import group_sums, renumbered
from scalegauge.numerics.newton import positive_definite


@lru_cache(maxsize=2)
def _distinct(size: int) -> tuple[Ints, Ints, Ints]:
    """The rows and columns of a symmetric matrix's distinct entries, and each entry's place among them."""
    rows, columns = np.triu_indices(size)
    place = np.empty((size, size), int)
    place[rows, columns] = place[columns, rows] = np.arange(len(rows))
    return rows, columns, place


def _traces(products: Floats, size: int) -> Floats:
    """tr(D P E Q) for unit changes D and E of the free moments, from the `products` of the entries of P and of Q."""
    *entries, place = _distinct(size)
    (i, j), products = (own[:-1] for own in entries), products + products.T
    halves = np.where(i == j, 0.5, 1)
    traces = products[place[i][:, i], place[j][:, j]] + products[place[i][:, j], place[j][:, i]]
    return traces * np.outer(halves, halves)


def complete_information(matrix: Floats, n_rows: float) -> Floats:
    """That of so many complete normal rows on the free moments."""
    precision = np.linalg.inv(matrix)[_distinct(len(matrix))[:2]]
    return _traces(np.outer(precision, precision * n_rows / 2), len(matrix))


@dataclass(frozen=True)
class Derivatives:
    """Of one group's log-likelihood.

    Attributes:
        scores: (units, k). Without clusters it is only a square root of the rows' cross-product.
    """

    observed: Floats
    expected: Floats
    scores: Floats


class Rows:
    """One group's rows, in blocks. `clusters` are the codes of those that the group has."""

    def __init__(self, sample: Sample, weights: Floats, cluster: Ints | None) -> None:
        self.values, self.weights, self.size = sample.values, weights, sample.n_items
        self.cluster: Ints | None = None
        self.clusters: Ints = np.empty(0, int)
        if cluster is not None:
            self.cluster, self.clusters = renumbered(cluster)
        order = np.argsort(sample.n_missing, kind="stable")
        blocks = (order[block] for block in even_blocks(len(order), min(self.size**2 // 8, 125)))
        self.blocks = [(rows, Patterns(sample.missing[rows], weights[rows])) for rows in blocks]

    def derivatives(self, matrix: Floats) -> Derivatives:
        """By the free moments, which are all but the last."""
        first, second, _ = _distinct(self.size)
        fitted, expected, meat = np.zeros((3, len(first), len(first)))
        totals = np.zeros((len(self.clusters), len(first)))
        for rows, patterns in self.blocks:
            precisions, weights = RowPrecisions(patterns, matrix), self.weights[rows, None]
            pulls, entries = precisions.times(self.values[rows]).T.copy(), precisions.matrices[:, first, second]
            scores = ((pulls * weights.T)[first] * pulls[second]).T
            fitted += entries.T @ group_sums(patterns.of_row, scores, len(patterns))
            expected += entries.T @ (entries * patterns.counts[:, None]) / 2
            scores -= entries[patterns.of_row] * weights
            if self.cluster is None:
                meat += scores.T @ scores
            else:
                totals += group_sums(self.cluster[rows], scores, len(totals))
        root = totals * np.sqrt(len(totals) / max(len(totals) - 1, 1))
        if self.cluster is None:  # the ridge is for answers with two values, whose squares tell nothing new
            root = np.linalg.cholesky(meat + 1e-11 * np.diag(meat.diagonal() + 1)).T
        scores = (root * np.where(first == second, 0.5, 1))[:, :-1]
        return Derivatives(_traces(fitted - expected, self.size), _traces(expected, self.size), scores)


class Units:
    """The independent units of all groups.

    Attributes:
        places: For each group, which of the units its rows of scores belong to.
        df: For each group, the degrees of freedom of its difference from the first.
    """

    def __init__(self, likelihood: Groups, cluster: Ints | None) -> None:
        self.groups = [
            Rows(group.sample, likelihood.weights[rows], None if cluster is None else cluster[rows])
            for group, rows in zip(likelihood.groups, likelihood.rows, strict=True)
        ]
        self.are_clusters = cluster is not None
        n_moments = len(_distinct(self.groups[0].size)[0])
        self.places: Sequence[Ints] = [own.clusters for own in self.groups]
        if cluster is None:
            self.places = list(np.arange(len(self.groups) * n_moments).reshape(-1, n_moments))
        counts = np.array([len(own.values if cluster is None else own.clusters) for own in self.groups])
        self.df = np.minimum(counts, counts[0]) - 1
        self.size = max(int(own.max()) for own in self.places) + 1

    def derivatives(self, matrices: Floats) -> Iterator[Derivatives]:
        return (rows.derivatives(matrix) for rows, matrix in zip(self.groups, matrices, strict=True))


def inverse(observed: Floats, expected: Floats) -> Floats:
    """At a bound the likelihood need not curve downward; the expected information then stands in."""
    scale = np.sqrt(np.abs(expected.diagonal())) + 1e-150
    for information in (observed, expected):
        try:
            np.linalg.cholesky(information / np.outer(scale, scale) - 1e-6 * np.eye(len(scale)))
            return np.linalg.inv(information)
        except np.linalg.LinAlgError:
            continue
    return np.linalg.inv(positive_definite(expected))


def _slopes_and_curvature(changes: Matrices, at: Matrices, gradient: Floats) -> tuple[Floats, Floats]:
    """(lines, moments): the free moments' derivatives by one group's cells; and the second ones, along `gradient`."""
    effects, moved = at.loadings @ at.paths, changes.loadings @ at.paths + at.loadings @ changes.paths
    half = (moved * at.variances + effects * changes.variances / 2) @ effects.T
    first, second, _ = _distinct(len(effects))
    slopes = (changes.residuals + half + half.swapaxes(1, 2))[:, first[:-1], second[:-1]]
    pull, axes = gradient @ effects, ((1, 2), (1, 2))
    curvature = np.tensordot(moved, gradient @ moved * at.variances / 2 + pull * changes.variances, axes)
    curvature += np.tensordot(changes.loadings, (pull * at.variances) @ changes.paths.swapaxes(1, 2), axes)
    return slopes, 2 * (curvature + curvature.T)


class Sandwich:
    """Of one fit. Given the `saturated` fit's derivatives, it takes the model as linear, and those for its own.

    Attributes:
        labels: (groups, lines): each cell's parameter, or FIXED.
        slopes: For each group, (lines, moments).
        cells: For each group, its derivatives by its cells.
    """

    def __init__(self, point: Point, model: GroupModel, units: Units, saturated: Sequence[Derivatives] = ()) -> None:
        self.point, self.units, self.labels = point, units, point.structure.table.label.reshape(len(units.groups), -1)
        self.slopes, self.cells = [], []
        for group, own in enumerate(saturated or units.derivatives(point.matrices)):
            at = Matrices(*(matrices[group] for matrices in point.at))
            slopes, curvature = _slopes_and_curvature(model.changes, at, point.evaluation.gradient[group])
            observed, expected = (slopes @ each @ slopes.T for each in (own.observed, own.expected))
            self.slopes.append(slopes)
            self.cells.append(
                Derivatives(observed if saturated else observed - curvature, expected, own.scores @ slopes.T)
            )

    def _gathered(self, blocks: Sequence[Floats], rows: Ints, columns: Ints) -> Floats:
        """From each group's matrix for its cells, that for two sets of labels. No two of its cells share one."""
        total = np.zeros((rows.max() + 2, columns.max() + 2))
        for down, across, block in zip(rows, columns, blocks, strict=True):
            total[np.ix_(down, across)] += block
        return total[:FIXED, :FIXED]

    def _expected(self, rows: Ints, columns: Ints) -> Floats:
        return self._gathered([own.expected for own in self.cells], rows, columns)

    def _scores(self, labels: Ints) -> Floats:
        total = np.zeros((self.units.size, labels.max() + 2))
        for own, places, cells in zip(labels, self.units.places, self.cells, strict=True):
            total[np.ix_(places, own)] += cells.scores
        return total[:, :FIXED]

    @cached_property
    def by_unit(self) -> Floats:
        """(units, parameters): each unit's influence."""
        observed = self._gathered([own.observed for own in self.cells], self.labels, self.labels)
        return self._scores(self.labels) @ inverse(observed, self._expected(self.labels, self.labels))

    @cached_property
    def effective(self) -> float:
        """The number of parameters, as clusters and non-normal answers make it seem."""
        return float(np.vdot(self.by_unit, self._scores(self.labels)))

    def effective_at(self, labels: Ints) -> float:
        """The same for the parameters of any model, by the expected information at this fit."""
        expected, scores = self._expected(labels, labels), self._scores(labels)
        return float(np.vdot(scores @ inverse(expected, expected), scores))

    def beyond(self, labels: Ints) -> tuple[Floats, Floats, Floats]:
        """The information, the scores and the gradient of further parameters, given that the fitted ones follow."""
        own, mixed = self._expected(self.labels, self.labels), self._expected(self.labels, labels)
        follow, first, second = (
            inverse(own, own) @ mixed,
            *(each[:-1] for each in _distinct(self.units.groups[0].size)[:2]),
        )
        by_moment = self.point.evaluation.gradient[:, first, second] * np.where(first == second, 1, 2)
        by_cell = np.einsum("glm,gm->gl", self.slopes, by_moment)
        gradient = np.bincount(labels[labels != FIXED], by_cell[labels != FIXED])
        scores = self._scores(labels) - self._scores(self.labels) @ follow
        # At a bound the fitted parameters keep a gradient, which is no sign that an item differs.
        return self._expected(labels, labels) - mixed.T @ follow, scores, gradient - self.point.gradient @ follow
