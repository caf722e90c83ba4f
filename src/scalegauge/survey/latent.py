"""The trait's mean, SD, expected score and shares, averaged over each unit's posterior.

An estimate's variance has three parts.

1. Sampling and measurement, with the items taken as known: the design variance of each unit's influence, which acts
   through its own posterior and through the population model.
2. The calibration: the delta method on its covariance, letting the population model follow the items as they move.
   Once it does, the two parts are uncorrelated even if the same answers served both, so nothing is counted twice.
3. In a finite population, the measurement error that is left in the sampled units themselves.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.matrices import dense
from scalegauge.survey.design import Design, Domains, ratio_or_zero
from scalegauge.survey.estimates import Estimate, Kind, Spread
from scalegauge.survey.evidence import Linearised
from scalegauge.survey.levels import density_weights, level_weights
from scalegauge.survey.linearise import Linearisation
from scalegauge.survey.observed import effective_size
from scalegauge.survey.population import Population, PopulationModel, sampling_covariance
from scalegauge.survey.weighting import Weighting

MEAN, SD, EXPECTED, SHARES = 0, 1, 2, slice(3, None)
MOST_NARROWING = 0.25
RANGES = {"mean": (-np.inf, np.inf), "sd": (0, np.inf), "share": (0, 1)}


@dataclass(frozen=True)
class LatentEstimates:
    """The mean, the SD, the expected score, then each level's share; and the distribution that they describe."""

    estimates: list[Estimate]
    nodes: Floats
    densities: Floats  # subgroups x nodes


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


class LatentEstimator:
    """Estimates under one population model, which it fits."""

    def __init__(self, model: PopulationModel, design: Design, weighting: Weighting) -> None:
        self.model, self.design, self.weights = model, design, weighting.final
        self.instrument = model.evidence.instrument
        self.fit = model.fit(self.instrument.parameters)
        self.places = self.fit.parameters.places
        self._free = self.fit.design.matrix[self.places.mean :]
        scores = sparse.csr_array(self.fit.evaluation.population_scores @ self._free)
        of_unit = scores[np.minimum(model.profile, model.n_answering - 1)] * model.weights[:, None]
        self._linear = Linearisation(design, weighting, sparse.csr_array(of_unit))
        self.population = Population(model, self.fit.parameters)
        is_whole = model.evidence.answered.all()
        self._narrowed = self.population if is_whole else replace(self.population, narrowing=self._prediction_noise())

    def _prediction_noise(self) -> Floats:
        """For profiles without answers: the variance of their predicted mean, as a share of the trait's.

        Over repeated studies that noise widens their distribution, which would bias the SD and the shares.
        """
        first, sds, noise = self.model.n_answering, self.population.prior.sds, sampling_covariance(self.fit)
        terms, shares = self.model.predictors.by_parameters(np.array([1 / sds, 0 * sds]))[first:], np.zeros(len(sds))
        for block in even_blocks(terms.shape[0], len(noise)):
            rows = terms[block] @ self._free
            shares[first:][block] = (rows * (rows @ noise)).sum(axis=1)
        return np.clip(shares, 0, MOST_NARROWING)

    def estimate(
        self, domains: Domains, cuts: Linearised, labels: list[str], shift: Linearised | None = None
    ) -> LatentEstimates:
        """Each profile must lie in one of the `domains`, or outside them. `shift` is taken from the trait."""
        members, nodes = _Members.of(domains, self.weights, self.model.profile), self._narrowed.nodes
        traits = nodes if shift is None else nodes - shift.values
        means, variances, gradients, mass = self._integrate(members, traits, cuts.values)
        # What turns a unit's scores into its influence through the population model: free parameters x subgroups.
        loadings = [self.fit.covariance.inverse @ (self.fit.design.transposed @ each.T) for each in gradients]
        direct = self._direct_gradients(mass, traits, cuts, shift)
        answered = members.units.within(self.model.evidence.answered)
        most, carriers = self._most_df(answered), self._carriers(members, loadings[MEAN])
        kinds: list[tuple[str, Kind]] = [("mean", "mean"), ("sd", "sd"), ("expected_score", "mean")]
        kinds += [(label, "share") for label in labels]
        size, estimates = effective_size(self.weights, answered), []
        for index, (name, kind) in enumerate(kinds):
            value = members.profiles.sums(members.portion * means[index])
            sampling = self._of_sampling(members, means[index], value, loadings[index])
            # The population model follows the calibration as it moves.
            moved = (gradients[index] - loadings[index].T @ self._crossed)[:, self._calibrated] + direct[index]
            covariance = sampling + self.instrument.covariance(moved)
            if self.design.layout.fraction.any():
                covariance += self._left_in_units(members, variances[index])
            # Satterthwaite's degrees of freedom: only the first part is estimated from few units.
            share = np.maximum(ratio_or_zero(sampling.variances, covariance.variances), 1e-6)
            df, value = np.minimum(most, np.maximum(carriers - 1, 1) / share**2), np.clip(value, *RANGES[kind])
            estimates.append(Estimate(name, kind, value, covariance, df, size))
        return LatentEstimates(estimates, traits, np.maximum(mass, 0) / (nodes[1] - nodes[0]))

    def _of_sampling(self, members: _Members, means: Floats, value: Floats, loadings: Floats) -> Spread:
        deviations = means[self.model.profile] - members.units.spread(value)
        return self._linear.spread(
            self._linear.influence(members.units.fast_columns(members.part * deviations), loadings)
        )

    def _left_in_units(self, members: _Members, variances: Floats) -> Spread:
        own = np.maximum(variances, 0)[self.model.profile]
        return Spread.independent(members.units.sums(self.design.fractions * members.part**2 * own))

    def _integrate(self, members: _Members, traits: Floats, cuts: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The statistics' functions of the trait, integrated over the posteriors.

        Their means and variances (statistics, profiles); the derivatives of the subgroups' averages through the
        posteriors (statistics, subgroups, flat vector); and the subgroups' mass at each node.
        """
        population, groups, portion = self._narrowed, members.profiles, members.portion
        means, variances = population.moments
        centres = groups.spread(groups.sums(portion * means))
        sds = groups.spread(np.sqrt(groups.sums(portion * (variances + (means - centres) ** 2))))
        expected = self.instrument.expected(self.model.evidence.items, traits)[0].values
        fixed = [traits, expected, *(level_weights(traits, cuts) if len(cuts) else [])]
        sums, first = np.empty((2, len(fixed) + 1, len(portion))), self.places.mean
        gradients = np.zeros((len(fixed) + 1, groups.count, self.places.size))
        columns, mass = groups.fast_columns(portion), np.zeros((groups.count, len(traits)))
        for part in population.posteriors():
            rows, posterior, nodes = part.rows, part.weights, population.nodes[part.window]
            prior, predictors, summing = population.prior[rows], self.model.predictors[rows], columns[rows].T
            # The tangent of the square root: its average over a subgroup is that subgroup's SD.
            sd = (nodes - centres[rows, None]) ** 2 * ratio_or_zero(0.5, sds[rows, None]) + sds[rows, None] / 2
            mass[:, part.window] += summing @ posterior
            trait, *others = (values[part.window] for values in fixed)
            for index, values in enumerate([trait, sd, *others]):
                mean = np.vecdot(posterior, values)
                mix = posterior * (values - mean[:, None])
                sums[:, index, rows] = mean, mean * (1 - mean) if index >= SHARES.start else np.vecdot(mix, values)
                gradients[index, :, first:] += dense(summing @ predictors.by_parameters(prior.scores(nodes, mix)))
                if part.answers:
                    gradients[index, :, :first] += dense(summing @ part.answers.derivatives(mix))
        return sums[0], sums[1], gradients, mass

    def _direct_gradients(self, mass: Floats, traits: Floats, cuts: Linearised, shift: Linearised | None) -> Floats:
        """How the statistics move with the calibration when the posteriors stay as they are."""
        levels = len(cuts.values) + bool(len(cuts.values))
        gradients = np.zeros((SHARES.start + levels, len(mass), cuts.gradients.shape[1]))
        expected, slopes = self.instrument.expected(self.model.evidence.items, traits)
        gradients[EXPECTED] = mass @ expected.gradients
        moves = cuts.gradients
        if shift is not None:
            gradients[MEAN] -= shift.gradients
            gradients[EXPECTED] -= (mass @ slopes)[:, None] * shift.gradients
            moves = moves + shift.gradients
        if levels:
            below = (density_weights(traits, cuts.values) @ mass.T)[:, :, None] * moves[:, None]
            gradients[SHARES] = np.diff(below, axis=0, prepend=0, append=0)
        return gradients

    @cached_property
    def _calibrated(self) -> Ints:
        """The places of the calibration's parameters."""
        return self.instrument.parameters.places_in(self.fit.parameters)

    @cached_property
    def _crossed(self) -> Floats:
        """The information between the population model's free parameters and the whole flat vector."""
        rows = dense(self.fit.information[self.places.mean :]).copy()
        for part in self.fit.evaluation.posteriors():
            patterns, blocks = part.chunk.responses, []
            scores = self.population.prior[part.chunk.patterns].pointwise(part.curves.nodes)
            for role, score in enumerate(scores):
                mix = part.weights * (score - np.vecdot(part.weights, score)[:, None]) * patterns.weights[:, None]
                blocks.append(dense(patterns.predictors.terms(role).T @ part.derivatives(mix)))
            rows[:, : self.places.mean] -= np.vstack(blocks)
        return self._free.T @ rows

    def _carriers(self, members: _Members, loadings: Floats) -> Floats:
        """How many units carry each subgroup's mean: few, when a few visits stand for many non-respondents."""
        model, sds, moves = self.model, self.population.prior.sds, self._free @ loadings
        terms, group = sparse.coo_array(model.predictors.terms(0)), np.minimum(members.profiles.codes, len(moves.T) - 1)
        through_model = group_sums(terms.row, terms.data * moves[terms.col, group[terms.row]]) / sds**2
        pull = members.part * model.evidence.answered + model.weights * through_model[model.profile]
        return ratio_or_zero(members.units.sums(pull**2) ** 2, members.units.sums(pull**4))

    def _most_df(self, answered: Domains) -> Floats:
        """The design's degrees of freedom; zero if all the answers lie at one extreme, which bounds nothing."""
        extreme = self.model.evidence.extreme
        bounded = np.abs(answered.sums(extreme)) < answered.sums(np.ones(len(extreme)))
        return bounded * self.design.domain_freedom(answered)
