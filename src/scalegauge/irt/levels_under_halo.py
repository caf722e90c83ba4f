"""Clusters of persons who were rated with a halo: ratings in persons in clusters.

The impressions are integrated out of each person's likelihood, which leaves the two-level model. As for any halo, the
items and the facets keep their values. The second `nesting` parameter is the log of the halo's SD over its start.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.covariance import sandwich
from scalegauge.irt.design import LOG_SD_UNIT, Design
from scalegauge.irt.estimator import Fit, maximum_likelihood
from scalegauge.irt.halo import Halo, through_items
from scalegauge.irt.kernel import Curves
from scalegauge.irt.latent.clusters import ClusterEvaluation, Clusters
from scalegauge.irt.latent.independent import grid_for
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.ratings import Ratings
from scalegauge.irt.responses import Responses
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.quadrature import SPACING_PER_SD, Grid

LOG_SD_PRIOR = 1.0  # the SD of weak priors about the start, which keep the trait's and the halo's SD from zero
BARRIER = 0.25  # times the log of the angle's cosine: a weak prior that does the same for the SD within clusters


def fit_levels(two_level: ClusterEvaluation, halo: Halo, of_halo: Fit, one_level: Fit) -> tuple[Halo, Fit]:
    """From the fits of the clusters without the halo, of the `halo` without the clusters, and of neither."""
    plain, sample, share = two_level.parameters, two_level.sample, max(halo.share, 0.2)
    angle = np.arcsin(np.clip(abs(np.sin(plain.nesting[0])) / share, 0.1, 0.9))
    like = replace(plain, sd=share * plain.sd, nesting=np.array([angle, 0]))
    design = Design.held(like).freeing(np.array([like.places.log_sd]), LOG_SD_UNIT, LOG_SD_PRIOR)
    design = design.freeing(like.places.nesting[:1], 0.3).freeing(like.places.nesting[1:], LOG_SD_UNIT, LOG_SD_PRIOR)
    latent = RatedClusters(sample.responses, like, two_level.cluster[sample.patterns.of_person], halo)
    fit = maximum_likelihood(latent, like, design, with_items=False)
    influences = fit.evaluation.scores(design.matrix) @ (inverse := fit.covariance.inverse)
    influences[:, 0] += through_items(of_halo, one_level) / LOG_SD_UNIT
    sampling = one_level.covariance.sampling
    assert sampling
    floors = np.diag(inverse.diagonal() * [0, 1, 1])  # with slopes, the items undo most of the SD's error
    robust = sandwich(influences, sample.responses.weights, sampling, floors)
    found = Halo(halo.facets, latent.halo_sd(fit.parameters), fit.parameters.sd / plain.sd)
    return found, replace(fit, covariance=replace(fit.covariance, sandwich=robust, sampling=sampling))


class RatedClusters(Clusters):
    """Each person is a pattern. The third grid is of theta plus an impression."""

    def __init__(self, responses: Responses, like: Parameters, cluster: Ints, start: Halo) -> None:
        super().__init__(responses, like, cluster, apart=np.arange(len(cluster)))
        ratings = Ratings.of(self.sample.patterns.responses, start.facets)
        self.start, self.person, self.ratings = start, ratings.person, Sample(ratings.responses, like)

    def halo_sd(self, parameters: Parameters) -> float:
        return self.start.sd * float(np.exp(parameters.nesting[1]))

    def grids(self, parameters: Parameters, reach: float, fineness: float) -> tuple[Grid, ...]:
        ratings, sd = self.ratings.patterns.responses, self.halo_sd(parameters)
        trait = Normal.of(parameters, ratings.predictors)
        seen = grid_for(parameters, ratings, Normal(trait.means, np.hypot(trait.sds, sd)), reach + 0.5, 1.0)
        spacing = fineness / np.hypot(1 / seen.spacing, 1 / (SPACING_PER_SD * sd))
        return *super().grids(parameters, reach, fineness), replace(seen, spacing=spacing)

    def at(self, parameters: Parameters, *nodes: Floats) -> "RatedEvaluation":
        return RatedEvaluation(self, parameters, *nodes)


class RatedEvaluation(ClusterEvaluation):
    def __init__(self, latent: RatedClusters, parameters: Parameters, *nodes: Floats) -> None:
        (theta, _, seen), ratings, sd = nodes, latent.ratings, latent.halo_sd(parameters)
        curves = Curves(parameters, ratings.cells, seen)
        logs = np.vstack([chunk.log_likelihoods(curves) for chunk in ratings.chunks])
        peaks, squares = logs.max(axis=1, keepdims=True), (np.subtract.outer(seen, theta) / sd) ** 2
        kernel = np.exp(np.maximum(squares / -2, -300)) * (seen[1] - seen[0]) / (np.sqrt(2 * np.pi) * sd)
        heights = np.exp(np.maximum(logs - peaks, -300))
        smoothed = heights @ kernel
        self._own_logs, self._by_halo = (
            group_sums(latent.person, each[ratings.patterns.of_person])
            for each in (np.log(smoothed) + peaks, heights @ (kernel * (squares - 1)) / smoothed)
        )
        super().__init__(latent, parameters, *nodes)
        self.value += BARRIER * np.log(abs(np.cos(parameters.nesting[0])))

    def log_likelihoods(self, tilts: Floats) -> list[Floats]:
        return [self._own_logs + np.outer(tilts, self.nodes)]

    @cached_property
    def population_scores(self) -> Floats:
        scores = super().population_scores.copy()
        scores[:, -1] -= BARRIER * np.tan(self.parameters.nesting[0]) / self.sample.patterns.weights.sum()
        return np.column_stack([scores, np.vecdot(self.dense_posteriors, self._by_halo)])
