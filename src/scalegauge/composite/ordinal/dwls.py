"""Diagonally weighted least squares (DWLS) on the polychoric correlations.

Each latent response has mean 0 and variance 1. Correlations within a row estimate B + W, and those between two rows of
a cluster estimate B. The sandwich allows for the dependence among the correlations.
"""

from dataclasses import replace

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import BETWEEN, WITHIN
from scalegauge.composite.covariances import Covariances
from scalegauge.composite.layouts import Anova, Layout
from scalegauge.composite.likelihoods.least_squares import LeastSquares
from scalegauge.composite.ordinal.completion import Completion
from scalegauge.composite.ordinal.correlations import Correlations
from scalegauge.composite.ordinal.crosstabs import Crosstabs
from scalegauge.composite.ordinal.observed import Observed
from scalegauge.composite.sample import Sample

# How much more an item's unit variance weighs than all its correlations. It gives way only if a residual is at 0.
STIFFNESS = 100


class DWLS(LeastSquares):
    """The independent units are the clusters, or without them the rows. `times` counts each that often.

    Only with missing answers is there a `completion`, which starts from `near`.
    """

    def __init__(
        self,
        sample: Sample,
        layout: Layout,
        crosstabs: Crosstabs,
        times: Floats | None = None,
        near: Completion | None = None,
    ) -> None:
        self.sample, self.layout, self.crosstabs, self.n_levels = sample, layout, crosstabs, crosstabs.n_levels
        times = np.ones(len(layout.unit_weights)) if times is None else times
        pairwise = Correlations(crosstabs, crosstabs.counts(times))
        self.completion = Completion(pairwise, times, near) if crosstabs.categories.has_gaps else None
        self.estimates = self.completion.estimates if self.completion else pairwise
        self.margins = self.estimates.margins
        self.correlations = self.estimates.as_matrices(self.estimates.polychorics.correlations, 1.0)
        self.targets = np.diff(self.correlations, axis=0, prepend=0)
        self.weights = self._weights()

    def _weights(self) -> Floats:
        """(levels, levels, items, items): the information, in the form of `DiagonalInformation.weights`."""
        variances = 1 / self.estimates.as_matrices(self.estimates.information, 1e-300)
        variances[WITHIN] = variances.sum(axis=0)
        if self.n_levels == 2:
            # Pairs of rows are not independent: what a cluster's rows share is seen only once.
            shares = self.crosstabs.paired_weights / self.crosstabs.paired_weights.sum()
            shared = max(self.targets[BETWEEN].diagonal().mean(), 0) * np.sqrt(shares @ shares)
            variances[BETWEEN] = (shared + np.sqrt(variances[BETWEEN])) ** 2
        # Each correlation stands in a matrix twice.
        weights = np.eye(self.n_levels)[:, :, None, None] / (2 * variances)
        return weights + np.diag(STIFFNESS * (1 + weights.sum(axis=(0, 1, 2))))

    def reweighted(self, counts: Floats) -> "DWLS":
        return DWLS(self.sample, self.layout, self.crosstabs, counts, self.completion)

    def anova(self, total: Floats) -> Anova:
        """A cluster counts as it does in the cross-tables."""
        anova, crosstabs = self.layout.anova(total), self.crosstabs
        if self.n_levels == 1:
            return anova
        between, within = (each / each.sum() for each in (crosstabs.paired_weights, crosstabs.unit_weights))
        mixes, lost = np.array([[1, between @ (1 / crosstabs.sizes)], [0, 1]]), np.array([between @ between, 0])
        df = np.array([1 / lost[BETWEEN] - 1, anova.df[WITHIN]])
        return replace(anova, df=df, mixes=mixes, leverage=np.column_stack([between, within]), lost=lost)

    @property
    def coverage(self) -> Floats:
        """Cutting a response into categories loses information, much as missing answers do."""
        densities = np.exp(-(self.margins.thresholds**2) / 2) / np.sqrt(2 * np.pi)
        kept = (np.diff(densities, prepend=0, append=0) ** 2 / np.maximum(self.margins.shares, 1e-12)).sum(axis=1)
        return self.sample.coverage * (np.outer(kept, kept) + np.diag(kept - kept**2))

    def observed(self, fitted: Covariances) -> Observed:
        return Observed(fitted, self.margins.thresholds, self.crosstabs.categories.steps / self.sample.scale[:, None])

    def residuals(self, matrices: Floats) -> Floats:
        """What the fitted `matrices` leave of `correlations`."""
        return self.correlations - np.cumsum(matrices, axis=0) * np.outer(self.units(matrices), self.units(matrices))

    def units(self, matrices: Floats) -> Floats:
        return matrices.sum(axis=0).diagonal() ** -0.5

    def item_means(self, mean: Floats) -> Floats:
        return (self.margins.shares * self.crosstabs.categories.scores).sum(axis=1)

    def by_unit(self, changes: Floats, by_thresholds: Floats) -> Floats:
        """`by_thresholds` are derivatives by the shares below the cuts."""
        estimates = self.estimates
        by_correlations = estimates.from_matrices(-np.diff(self.weighted(changes), axis=1, append=0))
        by_correlations *= 2 - (estimates.first == estimates.second)
        by_shares = by_thresholds if by_thresholds.size else np.zeros((len(changes), self.margins.thresholds.size))
        slopes = np.hstack([by_shares, by_correlations])
        if self.completion:
            return self.completion.by_unit(slopes)
        return self.crosstabs.by_unit(estimates.by_cells(slopes))
