"""The trait's mean, SD, expected score, shares and quantiles, averaged over each unit's posterior.

An estimate's variance has four parts.

1. Sampling and measurement, with the items taken as known: the design variance of each unit's influence, which acts
   through its own posterior and through the population model.
2. The calibration: the delta method on its covariance, letting the population model follow the items as they move.
   Once it does, the two parts are uncorrelated even if the same answers served both, so nothing is counted twice.
3. What these answers leave open: a finite population's own units, and the shape as far as only its priors hold it.
4. How far the trait runs on beyond the items' reach, where the fitted tail is only an assumption.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.latent.flexible import MOST_KEPT, Batch, Posterior, by_parameters
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.matrices import dense
from scalegauge.survey.design import Design, Domains, ratio_or_zero
from scalegauge.survey.estimates import Estimate, Spread
from scalegauge.survey.functionals import EXPECTED, MEAN, Functional, Wanted, functionals, tail_errors
from scalegauge.survey.linearise import Linearisation
from scalegauge.survey.observed import effective_size
from scalegauge.survey.population import Fitted
from scalegauge.survey.weighting import Weighting

NUDGE = 1e-6
MOST_LEVERAGE = 0.3
RANGES = {"mean": (-np.inf, np.inf), "sd": (0, np.inf), "share": (0, 1)}


@dataclass(frozen=True)
class LatentEstimates:
    """The estimates, and the distribution that they describe.

    Attributes:
        mean: Without the error of the tails, which two populations on the same items share.
        densities: (subgroups, nodes).
        mean_gradients: (subgroups, the calibration's parameters), with the population model following.
        pulls: (units,): each one's influence on its subgroup's expected score, through the population model.
    """

    estimates: list[Estimate]
    mean: Estimate
    nodes: Floats
    densities: Floats
    mean_gradients: Floats
    pulls: Floats


@dataclass(frozen=True)
class _Members:
    """The subgroups' units and profiles, with the share of its subgroup's weight that each holds."""

    units: Domains
    part: Floats
    profiles: Domains
    portion: Floats

    @classmethod
    def of(cls, domains: Domains, weights: Floats, profile: Ints) -> "_Members":
        domains = domains.within(weights > 0)
        part, inside = ratio_or_zero(weights, domains.spread(domains.sums(weights))), domains.codes < domains.count
        codes = np.full(profile.max() + 1, domains.count)
        codes[profile[inside]] = domains.codes[inside]
        return cls(domains, part, Domains(codes, domains.count), group_sums(profile, part))


@dataclass(frozen=True)
class _Moving:
    """A batch's posterior, with its weights on each grid, and their derivatives by each role."""

    batch: Batch
    posterior: Posterior
    weights: list[Floats]
    rates: list[list[Floats]]


class LatentEstimator:
    """Estimates under one fitted population model."""

    def __init__(self, fitted: Fitted, design: Design, weighting: Weighting) -> None:
        self.fitted, self.design, self.weights = fitted, design, weighting.final
        self.model, self.fit, self.population = fitted.model, fitted.fit, fitted.population()
        self.instrument, self.places = self.model.evidence.instrument, self.fit.parameters.places
        self._free = self.fit.design.matrix[self.places.mean :]
        scores = self._unit_scores()
        self._scores, self._kept = sparse.coo_array(scores), list[_Moving]()
        self._linear = Linearisation(design, weighting, sparse.csr_array(scores))

    def _unit_scores(self) -> sparse.csr_array:
        """Weighted, and each stretched for its leverage: a fit follows the few units that it rests on too closely."""
        model, inverse = self.model, self.fit.covariance.inverse
        scores = sparse.csr_array(self.fit.evaluation.population_scores @ self._free)
        blocks = (scores[rows] for rows in even_blocks(scores.shape[0], len(inverse)))
        distances = np.concatenate([(block * (block @ inverse)).sum(axis=1) for block in blocks])
        profile = np.minimum(model.profile, model.n_answering - 1)
        leverages = np.minimum(model.weights * distances[profile], MOST_LEVERAGE)
        return scores[profile] * (model.weights / np.sqrt(1 - leverages))[:, None]

    def estimate(self, domains: Domains, wanted: Wanted) -> LatentEstimates:
        """Each profile must lie in one of the `domains`, or outside them."""
        members, grid = _Members.of(domains, self.weights, self.model.profile), int(wanted.as_reported)
        columns, nodes = members.profiles.fast_columns(members.portion), self.population.grids[grid]
        mass = np.sum(
            [columns[batch.rows].T @ own.on_grids(own.weights)[grid] for batch, own in self.population.posteriors()], 0
        )
        traits = nodes if wanted.shift is None else nodes - wanted.shift.values
        functions = functionals(self.model.evidence, wanted, traits, mass)
        means, variances, gradients = self._integrate(members, functions, grid)
        loadings = list(map(self._loadings, gradients))
        answered, pulls = members.units.within(self.model.evidence.answered), self._pulls(members, loadings[EXPECTED])
        most, size = self._most_df(answered), effective_size(self.weights, answered)
        carriers = self._carriers(members, means[EXPECTED], pulls)
        estimates, moves = [], []
        for each, mean, variance, gradient, loading in zip(
            functions, means, variances, gradients, loadings, strict=True
        ):
            own = members.units.fast_columns(self._own_influence(members, mean))
            sampling = self._linear.spread(self._linear.influence(own, loading))
            moves.append(self._followed(gradient, loading) + each.direct)
            covariance = sampling + self.instrument.covariance(moves[-1]) + self._left_open(members, variance, loading)
            # Satterthwaite's degrees of freedom: only the first part is estimated from few units.
            share = np.maximum(ratio_or_zero(sampling.variances, covariance.variances), 1e-6)
            df = np.minimum(most, np.maximum(carriers - 1, 1) / share**2)
            value = np.clip(each.value, *RANGES[each.kind])
            estimates.append(Estimate(each.name, each.kind, value, covariance.scaled(each.unit), df, size))
        tails = map(Spread.of, tail_errors(self.model.evidence, functions, traits, mass))
        widened = [replace(each, spread=each.spread + own) for each, own in zip(estimates, tails, strict=True)]
        densities = np.maximum(mass, 0) / (nodes[1] - nodes[0])
        return LatentEstimates(widened, estimates[MEAN], traits, densities, moves[MEAN], pulls)

    def spread(self, gradients: Floats) -> Spread:
        """Of functions of the parameters alone, with these gradients (functions, flat vector)."""
        loadings = self._loadings(gradients)
        sampling = self._linear.spread(self._linear.influence(np.zeros((len(self.weights), len(gradients))), loadings))
        return sampling + self.instrument.covariance(self._followed(gradients, loadings)) + self._of_priors(loadings)

    def _loadings(self, gradients: Floats) -> Floats:
        """What turns a unit's scores into its influence through the population model: free parameters x estimates."""
        return self.fit.covariance.inverse @ (self.fit.design.transposed @ gradients.T)

    def _followed(self, gradients: Floats, loadings: Floats) -> Floats:
        """By the calibration's parameters, while the population model follows them."""
        return (gradients - loadings.T @ self._crossed)[:, self.instrument.parameters.places_in(self.fit.parameters)]

    def _of_priors(self, loadings: Floats) -> Spread:
        return Spread.of(np.sqrt(self.fitted.own_priors)[:, None] * loadings)

    def _own_influence(self, members: _Members, means: Floats) -> Floats:
        value = members.profiles.sums(members.portion * means)
        return members.part * (means[self.model.profile] - members.units.spread(value))

    def _left_open(self, members: _Members, variances: Floats, loadings: Floats) -> Spread:
        own = self.design.fractions * members.part**2 * np.maximum(variances, 0)[self.model.profile]
        return Spread.independent(members.units.sums(own)) + self._of_priors(loadings)

    def _moving(self) -> Iterator[_Moving]:
        population, parameters = self.population, self.fit.parameters
        steps = NUDGE * (np.arange(self.places.size) == population.form.role_places(parameters)[:, None])
        for place, (batch, posterior) in enumerate(population.posteriors()):
            if place < len(self._kept):
                yield self._kept[place]
                continue
            weights, likelihoods = posterior.on_grids(posterior.weights), batch.log_likelihoods(population.curves)
            rates: list[list[Floats]] = []
            for step in steps:
                moved = population.posterior(batch, parameters.with_vector(parameters.vector() + step), likelihoods)
                rates.append(
                    [(new - old) / NUDGE for new, old in zip(moved.on_grids(moved.weights), weights, strict=True)]
                )
            found = _Moving(batch, posterior, weights, rates)
            self._kept += [found] * (place * len(steps) < MOST_KEPT)
            yield found

    def _integrate(
        self, members: _Members, functions: Sequence[Functional], grid: int
    ) -> tuple[Floats, Floats, Floats]:
        """The functions' posterior means and variances (statistics, profiles), and the derivatives of the subgroups'
        averages through the posteriors (statistics, subgroups, flat vector).
        """
        groups, first, population = members.profiles, self.places.mean, self.population
        means, variances = np.empty((2, len(functions), len(members.portion)))
        gradients = np.zeros((len(functions), groups.count, self.places.size))
        columns = groups.fast_columns(members.portion)
        for part in self._moving():
            rows, posterior, weights = part.batch.rows, part.posterior, part.weights[grid]
            terms = population.form.terms(part.batch.predictors)
            group = np.minimum(groups.codes[rows], groups.count - 1)
            for index, each in enumerate(functions):
                values = each.values if each.values.ndim == 1 else each.values[group]
                means[index, rows] = mean = np.vecdot(weights, values)
                deviations = values - mean[:, None]
                mix = weights * deviations
                variances[index, rows] = mean * (1 - mean) if each.is_chance else np.vecdot(mix, values)
                mixes = [posterior.of_standing(deviations), mix] if grid else posterior.on_grids(mix)
                rates = np.array([np.vecdot(rate[grid], deviations) for rate in part.rates])
                gradients[index, :, :first] += part.batch.by_items(population.curves, mixes, columns[rows])
                gradients[index, :, first:] += dense(columns[rows].T @ by_parameters(terms, rates))
        return means, variances, gradients

    @cached_property
    def _crossed(self) -> Floats:
        """The information between the population model's free parameters and the whole flat vector."""
        rows, population = dense(self.fit.information[self.places.mean :]).copy(), self.population
        for part in self._moving():
            if part.batch.answers:
                weights = self.model.sample.patterns.weights[part.batch.rows, None]
                rows[:, : self.places.mean] -= np.vstack(
                    [
                        part.batch.by_items(population.curves, [each * weights for each in part.rates[role]], terms)
                        for role, terms in population.form.terms(part.batch.predictors)
                    ]
                )
        return self._free.T @ rows

    def _pulls(self, members: _Members, loadings: Floats) -> Floats:
        scores, group = self._scores, np.minimum(members.units.codes, members.units.count - 1)
        return group_sums(scores.row, scores.data * loadings[scores.col, group[scores.row]], len(group))

    def _carriers(self, members: _Members, means: Floats, pulls: Floats) -> Floats:
        """How many units carry each subgroup's variance: few, when a few visits correct many self-reports."""
        squares = (np.sqrt(1 - self.design.fractions) * self._own_influence(members, means) + pulls) ** 2
        return 3 * ratio_or_zero(members.units.sums(squares) ** 2, members.units.sums(squares**2))

    def _most_df(self, answered: Domains) -> Floats:
        """The design's degrees of freedom; zero if all the answers lie at one extreme, which bounds nothing."""
        extreme = self.model.evidence.extreme
        bounded = np.abs(answered.sums(extreme)) < answered.sums(np.ones(len(extreme)))
        return bounded * self.design.domain_freedom(answered)
