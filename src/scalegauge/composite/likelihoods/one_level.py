"""The normal likelihood of independent rows, complete or not."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.layouts import Layout
from scalegauge.composite.likelihoods import LOG_TWO_PI, Likelihood, quadratic_forms
from scalegauge.composite.likelihoods.gaps import Conditional, Gaps
from scalegauge.composite.likelihoods.information import DiagonalInformation, joint_basis
from scalegauge.composite.sample import Sample, weighted_scatter, well_conditioned
from scalegauge.numerics.blocks import blocks
from scalegauge.numerics.inverses import log_determinant


class OneLevel(Likelihood):
    """Complete rows are reduced once to their sum and scatter. The independent units are the rows."""

    def __init__(self, sample: Sample, layout: Layout) -> None:
        self.sample, self.layout = sample, layout
        partial = np.flatnonzero(sample.n_missing)
        self.complete: Ints | slice = np.flatnonzero(sample.n_missing == 0) if len(partial) else slice(None)
        # Rows with the same gaps go into the same block, where their pattern is inverted once.
        partial = partial[np.lexsort([*np.packbits(sample.missing[partial], axis=1).T, sample.n_missing[partial]])]
        cost = sample.n_items + sample.n_missing[partial] ** 2
        self.blocks = [
            (rows, sample.values[rows], Gaps(sample.missing[rows]))
            for block in blocks(cost)
            for rows in [partial[block]]
        ]
        self._weigh(layout.row_weights)

    def _weigh(self, weights: Floats) -> None:
        self.row_weights = weights
        rows, own = self.sample.values[self.complete], weights[self.complete]
        self.n_complete, self.total, self.scatter = own.sum(), own @ rows, weighted_scatter(rows, own)
        self.n_rows = weights.sum()
        self.n_answers = self.n_rows * self.sample.n_items - weights @ self.sample.n_missing

    def reweighted(self, counts: Floats) -> "OneLevel":
        other = copy(self)
        other._weigh(self.row_weights * counts)
        return other

    def moments(self) -> Floats:
        if not self.blocks:
            mean = self.total / self.n_rows
            return (self.scatter / self.n_rows - mean[:, None] * mean)[None]
        return well_conditioned(self.sample.pairwise, 0.05)[None]

    def __call__(self, mean: Floats, matrices: Floats) -> "_Evaluation | None":
        found = joint_basis(np.zeros_like(matrices[0]), matrices[0])
        return None if found is None else _Evaluation(self, mean, matrices[0], found[1])


class _Evaluation:
    def __init__(self, data: OneLevel, mean: Floats, covariance: Floats, basis: Floats) -> None:
        self.data, self.mean, self.covariance, self.basis = data, mean, covariance, basis
        self.precision = basis @ basis.T
        total = data.total - data.n_complete * mean
        scatter = data.scatter - data.total[:, None] * mean - mean[:, None] * total
        determinants = data.n_rows * log_determinant(covariance)
        unknown = np.zeros_like(covariance)
        for rows, conditional, residuals in self._partial_rows():
            weights = data.row_weights[rows]
            total += weights @ residuals
            scatter += weighted_scatter(residuals, weights)
            determinants += weights @ conditional.log_determinants
            unknown += conditional.totals(conditional.covariances, weights)[0]
        self.value = -(data.n_answers * LOG_TWO_PI + determinants + np.vdot(scatter, self.precision)) / 2
        self.mean_gradient = self.precision @ total
        self.determinant_gradient = (self.precision @ unknown @ self.precision - data.n_rows * self.precision)[None] / 2
        self.gradient = self.determinant_gradient + self.precision @ scatter @ self.precision / 2

    def _partial_rows(self) -> Iterator[tuple[Ints, Conditional, Floats]]:
        for rows, values, gaps in self.data.blocks:
            conditional = Conditional(gaps, self.precision)
            yield rows, conditional, conditional.fill(values - self.mean)

    @cached_property
    def information(self) -> DiagonalInformation:
        data, n_items = self.data, len(self.mean)
        of_means, weights = -2 * self.determinant_gradient[0], np.full((1, 1, n_items, n_items), data.n_rows / 2)
        # Rows with gaps are taken for complete ones that have the rows' mean precision.
        covariance = np.linalg.inv(of_means / data.n_rows) if data.blocks else self.covariance
        found = joint_basis(0 * covariance, covariance) if data.blocks else None
        basis, covariance = (found[1], covariance) if found else (self.basis, self.covariance)
        return DiagonalInformation(basis, covariance, np.zeros(n_items), weights, of_means, not data.blocks)

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        data = self.data
        shifts, changes = self.precision @ means.T, self.precision @ matrices[:, 0] @ self.precision
        # Expanded around zero, so that complete data are not copied.
        values, pulled = data.sample.values[data.complete], changes @ self.mean
        of_complete = quadratic_forms(values, changes / 2)
        of_complete += ((shifts.T - pulled) @ values.T).T
        of_complete += pulled @ self.mean / 2 - self.mean @ shifts
        scores = np.empty((len(data.row_weights), len(changes))) if data.blocks else of_complete
        scores[data.complete] = of_complete
        for rows, conditional, residuals in self._partial_rows():
            scores[rows] = (
                residuals @ shifts
                + (quadratic_forms(residuals, changes) + conditional.traces(conditional.covariances, changes)) / 2
            )
        scores -= np.einsum("ab,kab->k", self.precision, matrices[:, 0]) / 2
        scores *= data.row_weights[:, None]
        return scores
