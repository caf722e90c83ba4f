"""Persons nested in clusters.

The flat vector keeps the total SD, and an angle divides it: the cluster's effect is sd sin(angle) u with u standard
normal, and a person's own part has SD sd cos(angle). No variance between clusters is then an ordinary point.

With weights it is a pseudo-likelihood. A member's weight is divided between the cluster and itself so that the
members' parts sum to their effective number. Otherwise unequal weights would pass for cluster variance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.intervals import Estimate, share_estimate
from scalegauge.irt.estimator import NUDGE, Fit, NoMaximum, maximum_likelihood
from scalegauge.irt.influence import through_estimates
from scalegauge.irt.information import complete_information, missing_information
from scalegauge.irt.latent.independent import grid_for
from scalegauge.irt.latent.nested import Kernels, Membership, NestedEvaluation
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.reliability import ErrorShare, eap
from scalegauge.irt.responses import Responses
from scalegauge.numerics.groups import first_rows, group_sums
from scalegauge.numerics.matrices import Matrix, dense
from scalegauge.numerics.quadrature import SPACING_PER_SD, Grid, draws_from

MOST_DEGREES = 12
WIDEST_ANGLE = 1.5  # a latent ICC of .995
MOST_WEIGHTS = 150_000_000  # patterns x nodes


def fit_clusters(one_level: Fit, cluster: Ints) -> Fit:
    """From the one-level fit of the same design. `cluster` (persons,) is coded from 0, with none empty."""
    evaluation, sizes, before = one_level.evaluation, np.bincount(cluster), one_level.parameters
    offsets = evaluation.means - Normal.of(before, evaluation.sample.patterns.responses.predictors).means
    offsets = offsets[evaluation.sample.patterns.of_person]
    # The start is from the covariance of the members' posterior means, which shrinkage reduces twice.
    products = (np.bincount(cluster, offsets) ** 2 - np.bincount(cluster, offsets**2)) / sizes
    icc = products.sum() / (sizes - 1).sum() * before.sd**2 / np.mean(offsets**2) ** 2
    like = replace(before, nesting=np.arcsin(np.sqrt(np.clip([icc], 0.02, 0.8))))
    like = replace(like, spreads=0 * like.spreads)  # a design's priors lie about its start
    design = one_level.restart.carried(before.places_in(like), like).freeing(like.places.nesting, unit=0.3)
    return maximum_likelihood(Clusters(one_level.sample.responses, like, cluster), like, design)


class Clusters:
    """No pattern spans two clusters, or two codes of `apart`. `cluster` is that of each pattern."""

    def __init__(self, responses: Responses, like: Parameters, cluster: Ints, apart: Ints | None = None) -> None:
        self.sample = Sample(responses, like, apart=cluster if apart is None else apart)
        patterns, self.sizes = self.sample.patterns, np.bincount(cluster)
        self.cluster = cluster[first_rows(patterns.of_person)]
        own = np.ones(len(cluster)) if responses.weights is None else responses.weights
        weights = np.bincount(cluster, own**2) / np.bincount(cluster, own)
        counts = patterns.weights / weights[self.cluster], (self.cluster, np.arange(len(self.cluster)))
        self.members = Membership(sparse.csr_array(counts), weights)

    def grids(self, parameters: Parameters, reach: float, fineness: float) -> tuple[Grid, ...]:
        """Theta is resolved as if u were known, and u as finely as the largest cluster determines it."""
        patterns, (between, within) = self.sample.patterns.responses, split_sd(parameters)
        prior = Normal.of(parameters, patterns.predictors)
        theta, scales = grid_for(parameters, patterns, prior, reach + 0.5, 1.0), prior.sds / parameters.sd
        known = max((SPACING_PER_SD / theta.spacing) ** 2 - prior.sds.min() ** -2, 1e-6)
        of_theta = SPACING_PER_SD / np.sqrt(known + (within * scales.min()) ** -2)
        noise = within**2 + 1 / known / scales.max() ** 2
        of_unit = SPACING_PER_SD / np.sqrt(1 + self.sizes.max() * between**2 / noise)
        grids = replace(theta, spacing=0.85 * fineness * of_theta), Grid(-reach, reach, 0.75 * fineness * of_unit)
        if len(self.cluster) * sum(len(grid.nodes) for grid in grids) > MOST_WEIGHTS:
            raise NoMaximum(parameters)
        return grids

    def at(self, parameters: Parameters, *nodes: Floats) -> "ClusterEvaluation":
        return ClusterEvaluation(self, parameters, *nodes)


def split_sd(parameters: Parameters) -> tuple[float, float]:
    """The SD between clusters, which has the angle's sign, and that within."""
    angle = np.clip(parameters.nesting[0], -WIDEST_ANGLE, WIDEST_ANGLE)
    return parameters.sd * np.sin(angle), parameters.sd * np.cos(angle)


def variance_components(fit: Fit, confidence: float) -> tuple[Floats, Floats, Estimate]:
    """The variances between and within, their standard errors, and the ICC.

    The ICC's limits are those of the angle, which is near normal even where the ICC is near zero.
    """
    (between, within), places = split_sd(fit.parameters), fit.parameters.places
    jacobian = np.zeros((3, places.size))
    jacobian[:, places.log_sd] = 2 * between**2, 2 * within**2, 0
    jacobian[:, places.nesting[0]] = 2 * between * within, -2 * between * within, 1
    errors, angle = fit.covariance.errors(jacobian), abs(fit.parameters.nesting[0])
    ends = np.clip(
        angle + stdtrit(fit.covariance.df, (1 + confidence) / 2) * errors[2] * np.array([-1, 1]), 0, np.pi / 2
    )
    icc = share_estimate("icc_latent", np.sin(angle) ** 2, np.sin(2 * angle) * errors[2], *np.sin(ends) ** 2)
    return np.array([between, within]) ** 2, errors[:2], icc


def level_reliabilities(fit: Fit, confidence: float) -> list[Estimate]:
    """Of the clusters' posterior means, and of the persons' own parts."""
    evaluation, patterns = fit.evaluation, fit.sample.patterns
    weights, n_persons = evaluation.members.weights, len(patterns.of_person)

    def shares(own: ClusterEvaluation) -> list[ErrorShare]:
        return [
            ErrorShare(eap, weights, len(weights), *own.units, *own.units),
            ErrorShare(eap, patterns.weights, n_persons, *own.own_parts[:2], *own.own_parts[:2]),
        ]

    between, within = shares(evaluation)
    direct = np.column_stack([between.influences, evaluation.members.counts @ within.influences])
    influences = direct + through_variances(fit, lambda own: [each.value for each in shares(own)])
    errors = np.linalg.norm(influences * weights[:, None], axis=0) * len(weights) / (len(weights) - 1)
    names = {"marginal_cluster": between, "marginal_within": within}
    return [
        own.estimate(name, se, confidence, fit.covariance.df)
        for (name, own), se in zip(names.items(), errors, strict=True)
    ]


def through_variances(fit: Fit, shares: Callable[[Any], Sequence[float]]) -> Floats:
    """(clusters, k): each one's unweighted influence on the logs of k shares of error, by way of the two variances."""
    evaluation, parameters = fit.evaluation, fit.parameters
    gradients, at_fit = np.zeros((parameters.places.size, len(logs := np.log(shares(evaluation))))), parameters.vector()
    for place in (parameters.places.log_sd, *parameters.places.nesting):
        moved = parameters.with_vector(at_fit + NUDGE * (np.arange(len(at_fit)) == place))
        own = fit.latent.at(moved, *evaluation.grids)
        gradients[place] = (np.log(shares(own)) - logs) / NUDGE
    weights = fit.sample.responses.weights
    scores = through_estimates(fit, np.nan_to_num(gradients))
    cluster = evaluation.cluster[fit.sample.patterns.of_person]
    return (
        group_sums(cluster, scores if weights is None else scores * weights[:, None])
        / evaluation.members.weights[:, None]
    )


class ClusterEvaluation(NestedEvaluation):
    """A group's own SD stretches both parts of the trait: `scales` (patterns,) multiply `between` and `within`."""

    def __init__(self, latent: Clusters, parameters: Parameters, *grids: Floats) -> None:
        (nodes, unit_nodes), self.grids = grids[:2], grids
        super().__init__(latent.sample, parameters, nodes)
        predictors, (between, within) = self.sample.patterns.responses.predictors, split_sd(parameters)
        scales = np.exp(predictors.of_spread @ parameters.spreads)
        self.cluster, self.unit_nodes = latent.cluster, unit_nodes
        self.between, self.within, self.scales = between, within, scales
        self.differenced = np.arange(parameters.places.mean, parameters.places.size)
        kernels: Kernels = []
        for scale in (distinct := np.unique(scales)):
            gaps = np.subtract.outer(nodes, parameters.mean + between * scale * unit_nodes) / (within * scale)
            kernel = (
                np.exp(np.maximum(gaps**2 / -2, -300)) * (nodes[1] - nodes[0]) / (np.sqrt(2 * np.pi) * within * scale)
            )
            kernels.append((np.flatnonzero(scales == scale) if len(distinct) > 1 else slice(None), kernel))
        prior = np.log((unit_nodes[1] - unit_nodes[0]) / np.sqrt(2 * np.pi)) - unit_nodes**2 / 2
        # The covariates' share of the normal's exponent separates into a factor in theta and one in u.
        self._shifts = predictors.covariates @ parameters.regression
        tilts = self._shifts / (within * scales) ** 2
        factors = (
            np.outer(-tilts * between * scales, unit_nodes) - (tilts * (self._shifts / 2 + parameters.mean))[:, None]
        )
        self.integrate(latent.members, self.log_likelihoods(tilts), kernels, prior, factors)
        if abs(parameters.nesting[0]) >= WIDEST_ANGLE:
            self.value = -np.inf

    def log_likelihoods(self, tilts: Floats) -> list[Floats]:
        """(patterns, nodes) in blocks, plus theta times the `tilts`."""
        return [chunk.log_likelihoods(self.curves, tilts[chunk.patterns]) for chunk in self.sample.chunks]

    @property
    def between_by_cluster(self) -> Floats:
        """(clusters,), where the members of each are of one group, as one person's ratings are."""
        return self.between * self.scales[first_rows(self.cluster)]

    @cached_property
    def units(self) -> tuple[Floats, Floats]:
        """(clusters,): the posterior mean and variance of u."""
        means = self.shared @ self.unit_nodes
        return means, np.maximum(self.shared @ self.unit_nodes**2 - means**2, 1e-300)

    @cached_property
    def own_parts(self) -> tuple[Floats, Floats, Floats]:
        """(patterns,): the posterior mean and variance of the own part over its scale, and its covariance with u."""
        centred = self.shared * (self.unit_nodes - self.units[0][:, None])
        shared = np.concatenate([mix @ self.nodes for _, mix in self.mixes(centred)]) / self.scales
        means, variances = (each[self.cluster] for each in self.units)
        own_means = (self.means - self.parameters.mean - self._shifts) / self.scales - self.between * means
        own_variances = self.variances / self.scales**2 - 2 * self.between * shared + self.between**2 * variances
        return own_means, own_variances, shared - self.between * variances

    @cached_property
    def population_scores(self) -> Floats:
        (means, variances, with_units), variance = self.own_parts, self.within**2
        by_within = (means**2 + variances) / variance - 1  # by the log of that SD
        by_between = (with_units + means * self.units[0][self.cluster]) / variance
        rates = np.array([means / variance / self.scales, by_within + self.between * by_between])
        by_angle = self.within * by_between - self.between / self.within * by_within
        return np.column_stack([self.sample.patterns.responses.predictors.by_parameters(rates), by_angle])

    def information(self, accuracy: float, with_items: bool) -> Iterator[Matrix]:
        if not with_items:
            yield sparse.csr_array((self.parameters.places.size,) * 2)
            return
        yield complete_information(self) - missing_information(self, 1e-6) - self._shared_uncertainty()

    def _shared_uncertainty(self) -> Floats:
        """The posterior covariance between the scores of different members of a cluster, which comes through u."""
        size, posteriors, members = self.parameters.places.size, self.shared, self.members
        total, polynomials, first = np.zeros((size, size)), [np.ones(posteriors.shape)], None
        for _ in range(MOST_DEGREES):
            following = polynomials[-1] * self.unit_nodes
            for earlier in polynomials[-2:]:
                following = following - earlier * (following * earlier * posteriors).sum(axis=1, keepdims=True)
            polynomials.append(following / np.sqrt((following**2 * posteriors).sum(axis=1, keepdims=True) + 1e-12))
            by_cluster, alone = np.zeros((len(posteriors), size)), np.zeros((size, size))
            for chunk, mix in self.mixes(polynomials[-1] * posteriors):
                components = dense(chunk.derivatives(self.curves, mix, size))
                by_cluster += members.counts[:, chunk.patterns] @ components
                alone += (components.T * self.sample.patterns.weights[chunk.patterns]) @ components
            together = (by_cluster.T * members.weights) @ by_cluster
            total, added = total + together - alone, together.trace() + alone.trace()
            first = first or added
            if len(polynomials) > 3 and added <= 1e-7 * first:
                break
        return total

    def draws(self, number: int, rng: np.random.Generator) -> Floats:
        """Each cluster's effect is drawn first, so its members' draws go together."""
        pattern, spacing, found = self.sample.patterns.of_person, self.nodes[1] - self.nodes[0], []
        for chances in rng.random((number, len(self.shared), 1)):
            node = (self.shared.cumsum(axis=1)[:, :-1] < chances).sum(axis=1)
            given = self.mixes(np.eye(len(self.unit_nodes))[node])
            parts = ((chunk.patterns, self.nodes[0], weights) for chunk, weights in given)
            found.append(draws_from(parts, spacing, pattern, rng.random((len(pattern), 1))))
        return np.hstack(found)
