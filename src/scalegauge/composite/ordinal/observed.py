"""From the latent responses to the observed category scores (Green and Yang, 2009).

Let two sets of latent responses share a part with covariance M, and be independent otherwise. The covariance of their
category scores, V(M), is then the variance of the scores' expectation given that part. Every variance that a
coefficient needs is V of some M, or a difference of two.
"""

from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import Variances
from scalegauge.composite.constructs import WITHIN
from scalegauge.composite.fitting import Point
from scalegauge.composite.ordinal.bivariate import CutNormal
from scalegauge.composite.ordinal.likelihood import Probit

# V is infinitely steep at a correlation of 1. Its slope is taken no nearer than this.
STEEPEST = 0.99


class Observed:
    """The covariances of the category scores that a fitted probit model implies."""

    def __init__(self, point: Point) -> None:
        likelihood = point.problem.likelihood
        assert isinstance(likelihood, Probit)
        self.point, self.structure = point, point.structure
        self.thresholds, self.steps = likelihood.margins.thresholds, likelihood.crosstabs.categories.steps
        self.first, self.second = likelihood.crosstabs.first, likelihood.crosstabs.second
        self.is_saturated = np.isin(np.arange(self.structure.n_levels), self.structure.saturated)[:, None, None]
        deviations = np.sqrt(point.matrices.sum(axis=0).diagonal())
        self.scales = np.outer(deviations, deviations)

    def _shared(self, matrices: Floats) -> Floats:
        """(levels, pairs): the correlations that each level and those outside it give together."""
        return (np.cumsum(matrices, axis=0) / self.scales)[:, self.first, self.second]

    def _factor_part(self, true_only: bool) -> Floats:
        """A saturated level has no factor. All of it is given when the level inside it is looked at."""
        return np.where(self.is_saturated, self.point.matrices, self.structure.common(self.point.own, true_only))

    def _normal(self, correlations: Floats) -> CutNormal:
        return CutNormal(self.thresholds[self.first], self.thresholds[self.second], correlations)

    def _over_cuts(self, values: Floats) -> Floats:
        """(items, items): sums over each pair's thresholds."""
        matrix = np.empty(self.scales.shape)
        sums = np.einsum("pa,pab,pb->p", self.steps[self.first], values, self.steps[self.second])
        matrix[self.first, self.second] = matrix[self.second, self.first] = sums
        return matrix

    def _covariances(self, matrices: Floats) -> Floats:
        """(levels, items, items): what each level adds to the scores' covariance."""
        sums = [self._over_cuts(self._normal(shared).covariance() * shared.any()) for shared in self._shared(matrices)]
        return np.diff(sums, axis=0, prepend=0)

    @cached_property
    def total(self) -> Floats:
        return self._covariances(self.point.matrices)

    @cached_property
    def true(self) -> Floats:
        return self._covariances(self._factor_part(true_only=True)) * ~self.is_saturated

    @cached_property
    def common(self) -> Floats:
        """As `true`, with any nuisance factor. At a saturated level the mean covariance stands in for the factor's."""
        has_nuisance = not all(factor.is_true_score for factor in self.structure.factors)
        by_factors = self._covariances(self._factor_part(true_only=False)) if has_nuisance else self.true
        n_items = len(self.scales)
        return np.where(self.is_saturated, self.total * (1 - np.eye(n_items)) * n_items / (n_items - 1), by_factors)

    def variances(self, weights: Floats) -> Variances:
        """Of the composites with `weights` (items,) or (composites, items)."""
        return Variances(*(np.einsum("...a,l...a->l...", weights, weights @ each) for each in (self.true, self.total)))

    def gradients(self, weights: Floats) -> tuple[Floats, Floats]:
        """The derivatives of `variances(weights).stack()` by the parameters, and by the shares below each threshold."""
        structure, own, n_items = self.structure, self.point.own, len(weights)
        by_parameters, by_shares = [], []
        for is_true, matrices in ((True, self._factor_part(true_only=True)), (False, self.point.matrices)):
            slopes = [self._slopes(shared, weights) for shared in self._shared(matrices)]
            if not is_true:
                np.fill_diagonal(slopes[WITHIN][0], 0)  # the total variances are 1, whatever the parameters
            pulled = []
            for level, (slope, _) in enumerate(slopes):
                gradient = slope * (np.arange(structure.n_levels) <= level)[:, None, None]
                of_factors = gradient * (is_true & ~self.is_saturated)
                pulled.append(
                    structure.pull_back(own, of_factors, True) + structure.pull_back(own, gradient - of_factors)
                )
            counted = ~(is_true & self.is_saturated)
            by_parameters.append(np.diff(pulled, axis=0, prepend=0) * counted[:, 0])
            by_shares.append(np.diff([shares for _, shares in slopes], axis=0, prepend=0) * counted)
        return np.pad(np.concatenate(by_parameters), [(0, 0), (n_items, 0)]), np.concatenate(by_shares)

    def _slopes(self, correlations: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The derivatives of weights' V weights by M (items, items), and by the shares (items, cuts)."""
        density = self._normal(np.clip(correlations, -STEEPEST, STEEPEST)).by_correlation()
        steps, by_shares = self.steps * weights[:, None], np.zeros(self.steps.shape)
        products = steps[self.first, :, None] * steps[self.second, None, :]
        products *= (2 - (self.first == self.second))[:, None, None]
        by_first, by_second = self._normal(correlations).by_shares()
        np.add.at(by_shares, self.first, (products * by_first).sum(axis=2))
        np.add.at(by_shares, self.second, (products * by_second).sum(axis=1))
        return self._over_cuts(density) * np.outer(weights, weights), by_shares
