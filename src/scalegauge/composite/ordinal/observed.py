"""From the latent responses to the observed category scores (Green and Yang, 2009).

Let two sets of latent responses share a part with covariance M, and be independent otherwise. The covariance of their
category scores, V(M), is then the variance of the scores' expectation given that part. Every variance that a
coefficient needs is V of some M, or a difference of two.
"""

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import WITHIN
from scalegauge.composite.covariances import Covariances
from scalegauge.composite.ordinal.bivariate import CutNormal

# V is infinitely steep at a correlation of 1. Its slope is taken no nearer than this.
STEEPEST = 0.99


class Observed(Covariances):
    """The covariances of the category scores, from the `latent` ones.

    Args:
        thresholds, steps: (items, cuts): each cut, and what passing it adds to the score.
    """

    def __init__(self, latent: Covariances, thresholds: Floats, steps: Floats) -> None:
        self.latent, self.thresholds, self.steps, self.is_saturated = latent, thresholds, steps, latent.is_saturated
        self.is_clipped = latent.is_clipped
        self.first, self.second = np.triu_indices(len(steps))
        deviations = np.sqrt(latent.total.sum(axis=0).diagonal())
        self.scales, self._is_modelled = np.outer(deviations, deviations), ~self.is_saturated[:, None, None]
        self.total = self._covariances(latent.total)
        self.true = self.common = self._covariances(self._given(latent.true)) * self._is_modelled
        if not np.allclose(self._given(latent.common), self._given(latent.true)):
            self.common = self._covariances(self._given(latent.common)) * self._is_modelled

    def _given(self, part: Floats) -> Floats:
        """A saturated level has no factor. All of it is given when the level inside it is looked at."""
        return np.where(self._is_modelled, part, self.latent.total) * self._is_modelled.any()

    def _shared(self, matrices: Floats) -> Floats:
        """(levels, pairs): the correlations that each level and those outside it give together."""
        return (np.cumsum(matrices, axis=0) / self.scales)[:, self.first, self.second]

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
        sums = [
            self._over_cuts(self._normal(own).covariance()) if own.any() else 0 * self.scales
            for own in self._shared(matrices)
        ]
        return np.diff(sums, axis=0, prepend=0)

    def gradients(self, by_true: Floats, by_total: Floats) -> Floats:
        by_given, through_true = self._back(self._given(self.latent.true), by_true * self._is_modelled)
        by_total, through_total = self._back(self.latent.total, by_total, has_unit_diagonal=True)
        own = self.latent.gradients(by_given * self._is_modelled, by_total + by_given * ~self._is_modelled)
        return np.hstack([own, (through_true + through_total).reshape(len(own), -1)])

    def _back(self, matrices: Floats, gradients: Floats, has_unit_diagonal: bool = False) -> tuple[Floats, Floats]:
        """From gradients by `_covariances(matrices)` to those by `matrices`, and by the shares below each cut."""
        by_sums, by_shares = -np.diff(gradients, axis=1, append=0), np.zeros((len(gradients), *self.steps.shape))
        for level, shared in enumerate(self._shared(matrices)):
            slopes = np.empty((*self.scales.shape, self.steps.shape[1]))
            by_first, by_second = self._normal(shared).by_shares()
            slopes[self.first, self.second] = np.einsum("pab,pb->pa", by_first, self.steps[self.second])
            slopes[self.second, self.first] = np.einsum("pab,pa->pb", by_second, self.steps[self.first])
            by_shares += 2 * np.einsum("kab,abc->kac", by_sums[:, level], slopes) * self.steps
            by_sums[:, level] *= self._over_cuts(self._normal(np.clip(shared, -STEEPEST, STEEPEST)).by_correlation())
        if has_unit_diagonal:  # whatever the parameters
            by_sums[:, WITHIN] *= 1 - np.eye(len(self.steps))
        return np.cumsum(by_sums[:, ::-1], axis=1)[:, ::-1], by_shares
