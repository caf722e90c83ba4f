"""The clusters that have missing answers: their share of the two-level likelihood.

Let P be the inverse of W, and U the sum of a cluster's conditional covariances of its gaps. Its n rows then give its
effect the precision PNP, with N = nW - U. With K = inv(I + PBP N) PBP, the effect has posterior covariance WKW, and
the cluster's mean has precision P(N - NKN)P. B is never inverted, so it may be singular.
"""

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.composite.likelihoods import quadratic_forms
from scalegauge.composite.likelihoods.gaps import Conditional, Gaps
from scalegauge.numerics.groups import group_sums


class PartialClusters:
    """A block of such clusters. The complete rows of each enter as one row: their mean, weighted by their number.

    Args:
        clusters: Their places among all clusters.
        values, missing, weights, unit: For each row; `unit` is its place in `clusters`.
    """

    def __init__(self, clusters: Ints, values: Floats, missing: Mask, weights: Floats, unit: Ints) -> None:
        self.clusters, self.values, self.weights, self.unit = clusters, values, weights, unit
        self.gaps = Gaps(missing)
        self.sizes = np.bincount(unit, weights, len(clusters))


class PartialTerms:
    """For each cluster of a block, what it adds to the terms that every row of the data has."""

    def __init__(self, block: PartialClusters, mean: Floats, matrices: Floats, precision: Floats) -> None:
        self.block, self.precision, self.within = block, precision, matrices[1]
        n_clusters, turned = len(block.clusters), precision @ matrices[0] @ precision
        conditional = Conditional(block.gaps, precision)
        self._unknown = conditional.totals(block.weights, block.unit, n_clusters)
        self._known = known = block.sizes[:, None, None] * self.within - self._unknown
        inflation = (known.reshape(-1, len(mean)) @ turned).reshape(known.shape).swapaxes(1, 2)
        np.einsum("jaa->ja", inflation)[...] += 1
        self._gains = np.linalg.solve(inflation, turned[None])
        self._explained = self._gains @ known
        self._unknown += conditional.totals(block.weights, block.unit, n_clusters, self._gains)

        residuals = conditional.fill(block.values - mean)
        totals = group_sums(block.unit, residuals * block.weights[:, None], n_clusters)
        effects = np.einsum("jab,jb->ja", self._gains, totals) @ self.within
        self.pulls = (totals - np.einsum("jab,ja->jb", self._explained, totals)) @ precision
        residuals -= effects.take(block.unit, axis=0)
        self.residuals = conditional.fill(residuals)
        self.deviances = (
            np.linalg.slogdet(inflation)[1]
            + np.bincount(block.unit, block.weights * conditional.log_determinants, n_clusters)
            + np.einsum("ja,ja->j", self.pulls, effects)
        )

    def determinant_gradient(self, weights: Floats) -> Floats:
        """(2, items, items): what the clusters, counted `weights` times, add to it."""
        precision, shape = self.precision, self.precision.shape

        def total(matrices: Floats, counts: Floats = weights) -> Floats:
            return (counts @ matrices.reshape(len(counts), -1)).reshape(shape)

        weighted = (self._known * weights[:, None, None]).reshape(-1, shape[0])
        of_means = total(self._known) - weighted.T @ self._explained.reshape(weighted.shape)
        # The posterior covariance of the rows' residuals, summed, and with the precision on either side.
        crossed = total(self._explained) @ precision
        of_rows = precision @ total(self._unknown) @ precision + crossed + crossed.T
        return (
            np.array([-precision @ of_means @ precision, of_rows - total(self._gains, weights * self.block.sizes)]) / 2
        )

    def scores(self, means: Floats, between: Floats, within: Floats) -> Floats:
        """(clusters, k), for changes of the mean, of B, and of W (given as precision @ change @ precision)."""
        block = self.block

        def traces(matrices: Floats, changes: Floats) -> Floats:
            return matrices.reshape(len(matrices), -1) @ changes.reshape(len(changes), -1).T

        by_row = quadratic_forms(self.residuals, within) * block.weights[:, None]
        doubled = (
            quadratic_forms(self.pulls, between)
            - traces(self._known - self._known @ self._explained, self.precision @ between @ self.precision)
            + group_sums(block.unit, by_row, len(block.clusters))
            + traces(self._unknown, within)
            + traces(self._explained, 2 * self.within @ within)
            - traces(self._gains, self.within @ within @ self.within) * block.sizes[:, None]
        )
        return self.pulls @ means.T + doubled / 2
