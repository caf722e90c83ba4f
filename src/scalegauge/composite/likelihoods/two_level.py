"""The normal likelihood of rows nested in clusters, with covariance B between clusters and W within.

Complete rows are reduced once to cluster means and a pooled scatter. In the basis that diagonalises W and B together,
every complete cluster's mean has a diagonal covariance, whatever its size.
"""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.layouts import Clusters
from scalegauge.composite.likelihoods import LOG_TWO_PI, Changes, Evaluation, Likelihood, quadratic_forms
from scalegauge.composite.likelihoods.information import DiagonalInformation, Root, joint_basis, project_outer_levels
from scalegauge.composite.likelihoods.partial_clusters import PartialClusters, PartialTerms
from scalegauge.composite.sample import Sample, weighted_scatter, well_conditioned
from scalegauge.numerics.blocks import BLOCK_CELLS, blocks, even_blocks
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.inverses import log_determinant

MOST_SCATTER_CELLS = 20_000_000  # past this, a resample goes back to the rows
FEW_ITEMS = 8  # up to here the clusters' scatters cost less than the sandwich's passes over the rows


class TwoLevel(Likelihood):
    """The independent units are the clusters."""

    layout: Clusters
    known: "_Evaluation | None" = None

    def __init__(self, sample: Sample, layout: Clusters) -> None:
        self.sample, self.layout, (cluster,), (self.sizes,) = sample, layout, layout.codes, layout.sizes
        self.cluster, self.inner_weights, n_clusters = cluster, layout.weights[-1], len(self.sizes)
        gapped = np.flatnonzero(sample.n_missing > 0)
        skipped = np.bincount(cluster[gapped], self.inner_weights[gapped] * sample.n_missing[gapped], n_clusters)
        self.answers = self.sizes * sample.n_items - skipped

        kept = np.flatnonzero(sample.n_missing == 0) if len(gapped) else slice(None)
        rows, whole, self.deviation_cluster = sample.values[kept], self.inner_weights[kept], cluster[kept]
        self.whole_sizes = group_sums(self.deviation_cluster, whole, n_clusters) if len(gapped) else self.sizes
        is_weighted = layout.sampling_weights is not None
        sums = group_sums(self.deviation_cluster, rows * whole[:, None] if is_weighted else rows, n_clusters)
        self.means = sums / np.maximum(self.whole_sizes, 1e-300)[:, None]
        self.deviations = self.means.T.take(self.deviation_cluster, axis=1).T
        self.deviations -= rows
        if is_weighted:
            self.deviations *= np.sqrt(whole)[:, None]

        self.complete = np.flatnonzero(skipped == 0)
        self.complete_means, self.complete_sizes = self.means.T.take(self.complete, 1), self.sizes[self.complete]
        self.blocks = self._partial_blocks(np.flatnonzero(skipped), gapped) if len(gapped) else []
        self.size_values = np.unique(self.sizes)
        self.size_class = self.size_values.searchsorted(self.sizes)
        self.complete_class = self.size_class[self.complete]
        self.scatters = self._scatters() if sample.n_items <= min(FEW_ITEMS, len(cluster) / n_clusters) else None
        self._weigh(layout.unit_weights)

    def _partial_blocks(self, clusters: Ints, rows: Ints) -> list[PartialClusters]:
        sample, found = self.sample, []
        rows = rows[np.argsort(self.cluster[rows], kind="stable")]
        unit = np.searchsorted(clusters, self.cluster[rows])
        cost = np.bincount(unit, sample.n_items + sample.n_missing[rows] ** 2) + sample.n_items**2
        for block in blocks(cost / 4):  # a block takes many small steps, which a larger one shares
            own = clusters[block]
            span = slice(*np.searchsorted(unit, [block.start, block.stop]))
            missing = np.concatenate([sample.missing[rows[span]], np.zeros((len(own), sample.n_items), bool)])
            values = np.concatenate([sample.values[rows[span]], self.means[own]])
            weights = np.concatenate([self.inner_weights[rows[span]], self.whole_sizes[own]])
            units = np.concatenate([unit[span] - block.start, np.arange(len(own))])
            found.append(PartialClusters(own, values, missing, weights, units))
        return found

    def _weigh(self, weights: Floats) -> None:
        self.unit_weights, complete = weights, weights[self.complete]
        self.level_weights = np.array([[complete], [complete / self.complete_sizes]])  # for B and for W
        self.n_rows, self.n_answers = weights @ self.sizes, weights @ self.answers
        self.size_counts = np.bincount(self.size_class, weights)
        self.complete_counts = np.bincount(self.complete_class, complete, len(self.size_values))
        self.largest = self.size_values[np.flatnonzero(self.size_counts)[-1]]
        if self.scatters is not None:
            self.scatter: Floats = (weights @ self.scatters).reshape(self.sample.n_items, -1)
        else:
            self.scatter = weighted_scatter(self.deviations, weights[self.deviation_cluster])

    def _scatters(self) -> Floats:
        """(clusters, items x items): each one's own."""
        found, columns = np.empty((self.sample.n_items, self.sample.n_items, len(self.sizes))), self.deviations.T
        pairs = np.array([*combinations_with_replacement(range(len(columns)), 2)])
        for block in even_blocks(len(pairs), len(self.deviations)):
            (first, second), products = pairs[block].T, np.empty((len(pairs[block]), len(self.deviations)))
            for own, (one, other) in zip(products, pairs[block].tolist(), strict=True):
                np.multiply(columns[one], columns[other], out=own)
            sums = group_sums(self.deviation_cluster, products.T, len(self.sizes)).T
            found[first, second] = found[second, first] = sums
        return found.reshape(-1, len(self.sizes)).T

    def within_forms(self, matrices: Floats) -> Floats:
        """(clusters, k): the sums of the deviations' quadratic forms."""
        if self.scatters is not None:
            return self.scatters @ matrices.reshape(len(matrices), -1).T
        return group_sums(self.deviation_cluster, quadratic_forms(self.deviations, matrices), len(self.sizes))

    def reweighted(self, counts: Floats) -> "TwoLevel":
        """From the clusters' own means and scatters."""
        if self.scatters is None and self.means.size * self.sample.n_items <= MOST_SCATTER_CELLS:
            self.scatters = self._scatters()
        other = copy(self)
        other._weigh(self.unit_weights * counts)
        return other

    def starting_from(self, original: Evaluation) -> "TwoLevel":
        """The clusters' own terms do not depend on their weights."""
        other = copy(self)
        other.known = original if isinstance(original, _Evaluation) else None
        return other

    def moments(self) -> Floats:
        if self.blocks:
            seen = ~self.sample.missing
            counts = group_sums(self.cluster, seen, len(self.sizes))
            means = group_sums(self.cluster, self.sample.values, len(self.sizes)) / np.maximum(counts, 1)
            deviations = means.take(self.cluster, axis=0)
            deviations -= self.sample.values
            deviations *= seen
            df = self.sample.coverage * (len(self.cluster) - len(self.sizes))
            within = well_conditioned(weighted_scatter(deviations, None) / np.maximum(df, 1), 0.05)
            sampling = self.sample.coverage / np.outer(*[self.sample.coverage.diagonal()] * 2)
        else:
            means, sampling = self.means, np.ones(1)
            within = self.scatter / (self.n_rows - self.unit_weights.sum())
        weights = self.unit_weights * self.sizes / (1 + self.sizes / 5)  # those of ML at a usual ICC
        weights /= weights.sum()
        between = weighted_scatter(means - weights @ means, weights) - within * sampling * (weights @ (1 / self.sizes))
        return project_outer_levels(np.stack([between, within]))

    def __call__(self, mean: Floats, matrices: Floats, changes: Changes | None = None) -> "_Evaluation | None":
        found = joint_basis(matrices[0], matrices[1])
        if found is None or not 1 + self.largest * found[0][0] > 1e-6:
            return None
        try:
            return _Evaluation(self, mean, matrices, *found, changes)
        except np.linalg.LinAlgError:
            return None

    def scored(self, mean: Floats, matrices: Floats, changes: Changes) -> tuple[Evaluation, Floats] | None:
        found = self(mean, matrices, changes)
        return (found, found.scores(*changes, found.partial_scores)) if found else None

    def gradients_near(self, evaluation: Evaluation, means: Floats, matrices: Floats) -> tuple[Floats, Floats]:
        """Without gaps they follow in closed form, for all the points at once."""
        if self.blocks or len(means) * self.means.size > 8 * BLOCK_CELLS or not isinstance(evaluation, _Evaluation):
            return super().gradients_near(evaluation, means, matrices)
        at, basis = evaluation, evaluation.basis
        changes = basis.T @ (matrices - at.matrices) @ basis
        moved = changes @ at.pulls
        moved = moved[:, 0] + moved[:, 1] / self.sizes + ((means - at.mean) @ basis)[:, :, None]
        moved *= at.mean_precisions.take(self.complete_class, axis=1)  # minus the change of the pulls
        half = moved[:, None] @ (at.pulls * self.level_weights).mT
        half[:, 1] += changes[:, 1] @ (basis.T @ self.scatter @ basis)
        expected = (at.information.weights * changes[:, None]).sum(axis=2)
        turned = basis @ np.array([expected - (half + half.mT) / 2, expected]) @ basis.T
        by_mean = at.mean_gradient - moved @ self.unit_weights @ basis.T
        return by_mean, turned + np.array([at.gradient, at.determinant_gradient])[:, None]


class _Evaluation:
    """With `changes`, the pass over the clusters with gaps also leaves each block's `partial_scores`."""

    def __init__(
        self,
        data: TwoLevel,
        mean: Floats,
        matrices: Floats,
        eigenvalues: Floats,
        basis: Floats,
        changes: Changes | None,
    ) -> None:
        self.data, self.mean, self.matrices, self.eigenvalues, self.basis = data, mean, matrices, eigenvalues, basis
        # Sizes that a resample leaves out may lie beyond the distribution's range; they count for nothing.
        inflation = np.maximum(1 + eigenvalues[:, None] * data.size_values, 1e-6)
        self.mean_precisions = data.size_values / inflation  # (items, sizes), in the joint basis
        offsets = basis.T @ (data.complete_means - mean[:, None])
        self.pulls = offsets * self.mean_precisions.take(data.complete_class, axis=1)
        weighted, scatter = self.pulls * data.level_weights, basis.T @ data.scatter @ basis
        deviance = (
            data.n_answers * LOG_TWO_PI
            + data.n_rows * log_determinant(matrices[1])
            + scatter.trace()
            + (np.log(inflation) @ data.complete_counts).sum()
            + np.vdot(weighted[0], offsets)
        )
        fitted = weighted @ self.pulls.T
        fitted[1] += scatter
        between = self.mean_precisions @ data.complete_counts
        expected = np.array([between, data.n_rows - between * eigenvalues])
        self.mean_gradient = basis @ (self.pulls @ data.level_weights[0, 0])
        self._of_complete, self._fitted = (basis * (expected[:, None] / -2)) @ basis.T, basis @ fitted @ basis.T
        self._kept: list[PartialTerms] = []
        self.partial_scores: list[Floats] = []
        self.value = float(deviance + (self._add_partial(changes) if data.blocks else 0)) / -2

    @cached_property
    def precision(self) -> Floats:
        return self.basis @ self.basis.T

    def _terms(self) -> Iterable[PartialTerms]:
        """Those of a single block are kept. Many would take too much memory."""
        if self._kept or not self.data.blocks:
            return self._kept
        root = Root.of(*self.matrices)
        return (PartialTerms(own, self.mean, self.matrices, self.precision, root) for own in self.data.blocks)

    def _add_partial(self, changes: Changes | None) -> float:
        """Add what the answers of the clusters with gaps give to the gradients, and return their deviance."""
        data, scatter, deviance, sums = self.data, np.zeros_like(self.precision), 0.0, []
        if (known := data.known) and (known.matrices == self.matrices).all() and (known.mean == self.mean).all():
            self._kept = known._kept
        for terms in self._terms():
            block, weights = terms.block, data.unit_weights[terms.block.clusters]
            scatter += weighted_scatter(terms.residuals, block.weights * weights[block.unit])
            self.mean_gradient += weights @ terms.pulls
            self._fitted[0] += weighted_scatter(terms.pulls, weights)
            deviance += weights @ terms.deviances
            self.partial_scores += [terms.scores(*changes)] if changes else []
            if len(data.blocks) == 1:
                self._kept = [terms]
            else:
                sums.append(terms.sums(weights))
        if sums:
            self._sums = np.sum(sums, axis=0)
        self._fitted[1] += self.precision @ scatter @ self.precision
        return deviance + np.vdot(scatter, self.precision)

    @cached_property
    def _sums(self) -> Floats:
        """Terms that are kept can wait: a sampler asks only for the value."""
        return self._kept[0].sums(self.data.unit_weights[self._kept[0].block.clusters])

    @cached_property
    def determinant_gradient(self) -> Floats:
        if not self.data.blocks:
            return self._of_complete
        (of_means, posterior, unknown, around), precision = self._sums, self.precision
        of_rows = (precision @ (unknown + around) + 2 * of_means @ self.matrices[0]) @ precision - posterior
        return self._of_complete + np.array([-of_means - of_means.T, of_rows + of_rows.T]) / 4

    @cached_property
    def gradient(self) -> Floats:
        return self.determinant_gradient + self._fitted / 2

    @cached_property
    def information(self) -> DiagonalInformation:
        """Rows with gaps are taken for complete ones that have the rows' mean precision."""
        data, n_items, within, found = self.data, len(self.mean), self.matrices[1], None
        if data.blocks:
            wider = within @ np.linalg.solve(within - self._sums[2] / data.n_rows, within)
            within = wider if (found := joint_basis(self.matrices[0], wider)) else within
        eigenvalues, basis = found or (self.eigenvalues, self.basis)
        # (sizes, levels * items): how far a change at each level moves the covariance of a cluster's mean.
        kept = 1 / np.maximum(1 + data.size_values[:, None] * eigenvalues, 1e-6)
        reach = np.concatenate([kept * data.size_values[:, None], kept], axis=1)
        weights = ((reach.T * (data.size_counts / 2)) @ reach).reshape(2, n_items, 2, n_items).swapaxes(1, 2)
        weights[1, 1] += (data.n_rows - data.size_counts.sum()) / 2 + 1e-9
        of_means, margin = -2 * self.determinant_gradient[0], 1 + data.largest * self.eigenvalues[0]
        return DiagonalInformation(basis, within, eigenvalues, weights, of_means, not data.blocks, margin)

    def scores(self, means: Floats, matrices: Floats, of_blocks: Iterable[Floats] = ()) -> Floats:
        data = self.data
        between, within = (self.basis.T @ matrices @ self.basis).swapaxes(0, 1)
        sandwiched = self.basis @ within @ self.basis.T
        between_diagonal, within_diagonal = between.diagonal(0, 1, 2), within.diagonal(0, 1, 2)
        scores = (data.within_forms(sandwiched) - data.sizes[:, None] * within_diagonal.sum(axis=1)) / 2
        expected = (between_diagonal - self.eigenvalues * within_diagonal) @ self.mean_precisions
        forms = quadratic_forms(self.pulls.T, np.concatenate([between, within])).T
        doubled = (
            forms[: len(means)] + forms[len(means) :] / data.complete_sizes - expected.take(data.complete_class, 1)
        )
        scores[data.complete] += (means @ self.basis @ self.pulls + doubled / 2).T
        of_blocks = of_blocks or (terms.scores(means, matrices) for terms in self._terms())
        for block, own in zip(data.blocks, of_blocks, strict=True):
            scores[block.clusters] += own
        return scores * data.unit_weights[:, None]
