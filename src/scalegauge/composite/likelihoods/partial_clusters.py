"""The clusters that have missing answers: their share of the two-level likelihood.

Let P be the inverse of W, and E a row's conditional covariance of its gaps. A cluster's rows give P times its effect
the precision N, the sum of W - E, and the posterior covariance K = inv(N + inv(PBP)). The cluster's mean has the
precision Q = P(N - NKN)P.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.composite.likelihoods import quadratic_forms
from scalegauge.composite.likelihoods.gaps import Conditional, Gaps
from scalegauge.composite.likelihoods.information import Root
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.inverses import MOST_SMALL, signed_inverses, small_inverses


class PartialClusters:
    """A block of such clusters. The complete rows of each enter as one row: their mean, weighted by their number.

    Args:
        clusters: Their places among all clusters.
        values, missing, weights, unit: For each row; `unit` is its place in `clusters`.
    """

    def __init__(self, clusters: Ints, values: Floats, missing: Mask, weights: Floats, unit: Ints) -> None:
        self.clusters, self.values, self.weights, self.unit = clusters, values, weights, unit
        self.gaps = Gaps(missing)
        self.by_cluster = csr_array((weights, (unit, np.arange(len(unit)))))
        self.sizes = self.by_cluster.sum(axis=1)


class Gains:
    """K, as `gains`, from the sums of E (clusters, items, items), which are overwritten.

    With B = L D L' and S = L'PNPL, only D + S is inverted. Its rounding does not depend on the scale of L, so B may be
    singular.
    """

    def __init__(self, unknown: Floats, sizes: Floats, between: Root) -> None:
        root, self._back, self.dual, signs = between
        self.gains, self.log_determinants = unknown, np.empty(len(sizes))
        self.signed_dual, self._root = self.dual * signs, root
        self._blocks: list[tuple[slice, Floats]] = []
        self._signs, self._own_shares = signs, np.empty((len(sizes), len(root)))
        variances, n_items = np.einsum("ak,ak->k", root, self._back), len(root)
        for block in even_blocks(len(sizes), 6 * root.size):  # which then stays in the cache
            evidence = -root.T @ (unknown[block].reshape(-1, n_items) @ root).reshape(-1, *root.shape)
            np.einsum("jaa->ja", evidence)[...] += sizes[block, None] * variances
            if n_items > MOST_SMALL:
                inverses, self.log_determinants[block] = signed_inverses(evidence, signs)
            else:
                stack = np.add(evidence.transpose(1, 2, 0), np.diag(signs)[:, :, None], order="C")
                inverses, self.log_determinants[block] = small_inverses(stack)
                inverses = np.ascontiguousarray(inverses.transpose(2, 0, 1))
            np.matmul(root, (inverses.reshape(-1, n_items) @ root.T).reshape(inverses.shape), out=self.gains[block])
            self._own_shares[block] = np.einsum("jab,jab->ja", inverses, evidence)
            self._blocks.append((block, inverses))

    def solve(self, totals: Floats) -> tuple[Floats, Floats]:
        """From the clusters' totals of filled residuals: their pulls (inv(V) times them) and their effects."""
        solved = totals @ self._root
        for block, inverses in self._blocks:
            solved[block] = np.einsum("jab,jb->ja", inverses, solved[block])
        return solved @ self.signed_dual.T, solved @ self._back.T

    def _shares(self, inverses: Floats, diagonal: Floats) -> Floats:
        """inv(D + S) S is I - inv(D + S) D. On the diagonal that difference would lose the digits of a small S."""
        shares = inverses * -self._signs
        np.einsum("...aa->...a", shares)[...] = diagonal
        return shares

    def shares(self) -> Floats:
        """(clusters, items, items): inv(D + S) S, from which Q follows."""
        return self._shares(np.concatenate([inverses for _, inverses in self._blocks]), self._own_shares)

    def precision(self, weights: Floats) -> Floats:
        """The weighted sum of Q."""
        total = sum(weights[block] @ inverses.reshape(len(inverses), -1) for block, inverses in self._blocks)
        shares = self._shares(np.reshape(total, self.dual.shape), weights @ self._own_shares)
        return self.signed_dual @ shares @ self.dual.T


class PartialTerms:
    """For each cluster of a block, what it adds to the terms that every row of the data has."""

    def __init__(self, block: PartialClusters, mean: Floats, matrices: Floats, precision: Floats, root: Root) -> None:
        self.block, self.precision, (self.between, self.within) = block, precision, matrices
        self.conditional = conditional = Conditional(block.gaps, precision)
        n_clusters = len(block.clusters)
        unknown = conditional.totals(conditional.covariances, block.weights, block.unit, n_clusters)
        self._gains = Gains(unknown, block.sizes, root)
        residuals = conditional.fill(block.values - mean)
        self.pulls, effects = self._gains.solve(block.by_cluster @ residuals)
        residuals -= effects.take(block.unit, axis=0)
        self.residuals = conditional.fill(residuals)
        self.deviances = self._gains.log_determinants + block.by_cluster @ conditional.log_determinants
        self.deviances += np.einsum("ja,ja->j", self.pulls, effects)

    @cached_property
    def _around(self) -> list[Floats]:
        return self.conditional.around(self._gains.gains, self.block.unit)

    def sums(self, weights: Floats) -> Floats:
        """(4, items, items): over the clusters, counted `weights` times, the sums of Q and nK, and of E and EKE."""
        gains, conditional, by_row = self._gains, self.conditional, self.block.weights * weights[self.block.unit]
        posterior = (weights * self.block.sizes @ gains.gains.reshape(len(weights), -1)).reshape(self.within.shape)
        at_gaps = (conditional.totals(own, by_row)[0] for own in (conditional.covariances, self._around))
        return np.array([gains.precision(weights), posterior, *at_gaps])

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        """(clusters, k)"""
        between, within = matrices[:, 0], self.precision @ matrices[:, 1] @ self.precision
        block, gains, conditional = self.block, self._gains, self.conditional

        def traces(matrices: Floats, changes: Floats) -> Floats:
            return matrices.reshape(len(matrices), -1) @ changes.reshape(len(changes), -1).T

        at_gaps = list(map(np.add, conditional.covariances, self._around))
        doubled = (
            quadratic_forms(self.pulls, between)
            + block.by_cluster @ (quadratic_forms(self.residuals, within) + conditional.traces(at_gaps, within))
            + traces(
                gains.shares(), gains.signed_dual.T @ (2 * self.within @ within @ self.between - between) @ gains.dual
            )
            - traces(gains.gains, self.within @ within @ self.within) * block.sizes[:, None]
        )
        return self.pulls @ means.T + doubled / 2
