"""Persons' measures under a model, with their fit and reliability."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.inference.intervals import Estimate
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.diagnostics.prediction import Predictions
from scalegauge.irt.estimator import Fit
from scalegauge.irt.fit_statistics import Residuals
from scalegauge.irt.halo import Halo, fit_halo, person_draws, person_posteriors, through_items
from scalegauge.irt.influence import (
    standard_errors,
    through_estimates,
    through_persons,
    variance_from_effects,
)
from scalegauge.irt.latent.clusters import ClusterEvaluation, through_variances
from scalegauge.irt.latent.independent import Independent, IndependentEvaluation, evaluate
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.levels_under_halo import fit_levels
from scalegauge.irt.likelihood import Evaluation
from scalegauge.irt.new_population import FEWEST_IN_A_GROUP, refitted
from scalegauge.irt.reliability import ErrorShare, eap, marginal, squared_correlation
from scalegauge.irt.responses import Cells, Patterns, Responses
from scalegauge.irt.scoring import Measures, inflated, likelihood_measures
from scalegauge.numerics.groups import first_rows

Measure = Literal["ml", "wle", "eap"]
QUOTED = "squared_correlation"


@dataclass(frozen=True)
class Measurement:
    """Measures are by pattern, except for `of_persons`.

    Attributes:
        fit: If the parameters were fitted to these very persons, the fit that takes them as independent.
        known_halo: That of the calibration. With a `fit` it is estimated anew.
        drawn_from: The same persons under their own distribution, if the evaluation is under another.
        error_inflation: As the calibration's.
        known_sd: That of the calibration, so that an error does not depend on who else is in the file.
    """

    evaluation: Evaluation
    kind: Measure
    fit: Fit | None = None
    known_halo: Halo | None = None
    drawn_from: "Measurement | None" = None
    error_inflation: float = 1.0
    known_sd: float | None = None

    @classmethod
    def of_new(cls, saved: Calibration, responses: Responses, kind: Measure, has_prior: bool = True) -> "Measurement":
        """Of persons who were not in the calibration. A group of them gets a distribution of its own.

        A posterior mean keeps the calibration's, if it `has_prior`, so as not to depend on who else is in the file.
        """
        parameters = saved.parameters
        under = partial(
            cls, kind=kind, known_halo=saved.halo, error_inflation=saved.error_inflation, known_sd=parameters.sd
        )
        if responses.n_persons < FEWEST_IN_A_GROUP:
            return under(evaluate(parameters, responses))
        own = under(refitted(parameters, responses))
        return under(evaluate(parameters, responses), drawn_from=own) if kind == "eap" and has_prior else own

    @property
    def population(self) -> "Measurement":
        return self.drawn_from or self

    @cached_property
    def ml(self) -> Measures:
        found, patterns = self.evaluation, self.evaluation.sample.patterns.responses
        # The search starts from the posterior modes without the prior's pull, both to second order.
        prior = Normal.of(found.parameters, patterns.predictors)
        kept = np.maximum(1 - found.variances / prior.sds**2, 0.25)
        skew = np.clip(found.moments[2] / (found.variances**2 + 1e-30), -2, 2)
        mode = found.means - skew * found.variances / 2
        pull = (mode - prior.means) * (1 / kept - 1)
        start = mode + pull * (1 + np.clip(skew * pull / kept / 2, -0.3, 0.3))
        return likelihood_measures(found.parameters, patterns, start)

    @cached_property
    def chosen(self) -> Measures:
        found, ml = self.evaluation, self.ml
        if self.kind == "wle":
            return likelihood_measures(found.parameters, found.sample.patterns.responses, ml.estimate, warm=True)
        return Measures(found.means, np.sqrt(found.variances), ml.extreme) if self.kind == "eap" else ml

    @cached_property
    def of_persons(self) -> Measures:
        """With any halo and any testlets' flat slopes in their errors."""
        sample = self.evaluation.sample
        found = self.chosen.take(sample.patterns.of_person)
        estimates, variances = found.estimate, found.se**2
        if self.halo and self.kind == "eap":
            estimates, variances = self._posteriors
        elif self.halo:
            variances += self.halo.added_variances(self.evaluation.parameters, sample.responses, estimates)
        inflation, sd = self.error_inflation, self.known_sd or self.evaluation.parameters.sd
        variances = inflation * variances if self.kind == "eap" else inflated(variances, inflation, sd)
        return Measures(estimates, np.sqrt(variances), found.extreme)

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals(self.evaluation.parameters, self.evaluation.sample, self.ml)

    @cached_property
    def predictions(self) -> Predictions:
        return Predictions(self.margin.evaluation, self.margin.residuals)

    @cached_property
    def fitted_halo(self) -> tuple[Halo, Fit] | None:
        return fit_halo(self.fit.evaluation, self.known_halo) if self.fit and len(self.fit.parameters.effects) else None

    @cached_property
    def fitted_levels(self) -> tuple[Halo, Fit] | None:
        """Of clusters and a halo together."""
        if self.fit and self.fitted_halo and isinstance(self.evaluation, ClusterEvaluation):
            return fit_levels(self.evaluation, *self.fitted_halo, self.fit)
        return None

    @property
    def halo(self) -> Halo | None:
        if not self.fit:
            return self.known_halo
        return (self.fitted_levels or self.fitted_halo)[0] if self.fitted_halo else None

    @property
    def of_trait(self) -> Evaluation:
        """With clusters, the evaluation whose theta is free of any impressions."""
        return self.fitted_levels[1].evaluation if self.fitted_levels else self.evaluation

    @cached_property
    def _posteriors(self) -> tuple[Floats, Floats]:
        """(persons,): the mean and the variance of the trait, without any impressions."""
        if self.halo and not self.fitted_levels:
            return person_posteriors(self._nested, self._prior)
        pattern = self.of_trait.sample.patterns.of_person
        return self.of_trait.means[pattern], self.of_trait.variances[pattern]

    def log_sd_error(self) -> float:
        """The standard error of the log of the fitted trait's SD, without any impressions."""
        assert self.fit
        if not self.fitted_halo:
            return float(self.fit.covariance.errors()[self.fit.parameters.places.log_sd])
        influences = through_variances(self.fitted_halo[1], lambda own: [abs(own.between)])
        influences += through_items(self.fitted_halo[1], self.fit)[:, None]
        return float(standard_errors(influences, self.fit.sample.responses.weights, self.fit.covariance.sampling)[0])

    def allowing_for_halo(self, fit: Fit) -> Fit:
        """A sandwich over sampled units allows for it already."""
        return replace(fit, covariance=self.halo.covariance(fit)) if self.halo and not fit.covariance.sampling else fit

    @cached_property
    def _nested(self) -> ClusterEvaluation:
        if self.fitted_halo:
            return self.fitted_halo[1].evaluation
        assert self.halo
        return self.halo.evaluate(self.evaluation.parameters, self.evaluation.sample.responses)

    @cached_property
    def _prior(self) -> Normal:
        return Normal.of(self.evaluation.parameters, self.evaluation.sample.responses.predictors)

    def draws(self, number: int, rng: np.random.Generator) -> Floats:
        """(persons, number): plausible values."""
        if self.drawn_from:
            return self.drawn_from.draws(number, rng)
        if self.halo and not self.fitted_levels:
            return person_draws(self._nested, self._prior, number, rng)
        return self.of_trait.draws(number, rng)

    def trait_moments(self) -> tuple[float, float]:
        """The mean and the SD of the trait among the persons, from their posteriors."""
        found, (means, variances) = self.evaluation, self._posteriors
        mean = float(found.means[found.sample.patterns.of_person].mean())  # like the calibration's, without halo
        return mean, float(np.sqrt(means.var() + variances.mean()))

    def unadjusted(self) -> Floats:
        """(persons,): the measures with every facet effect at 0."""
        parameters, sample = self.evaluation.parameters, self.evaluation.sample
        if self.kind == "eap":
            at_face_value = replace(parameters, effects=0 * parameters.effects)
            return Measurement(evaluate(at_face_value, sample.responses), "eap", None, self.halo).of_persons.estimate
        own = sample.patterns.responses
        start = self.ml.estimate - own.sums(own.cells.shifts(parameters.effects).take(own.cell)) / own.lengths
        # Without the effects, far more persons are alike.
        plain = Patterns.of(
            replace(own, cell=own.item.astype(own.cell.dtype), cells=Cells.plain(len(parameters.slopes))), parameters
        )
        found = likelihood_measures(parameters, plain.responses, start[first_rows(plain.of_person)], self.kind == "wle")
        return found.estimate[plain.of_person[sample.patterns.of_person]]

    @property
    def margin(self) -> "Measurement":
        """Under the model with independent persons, which is any other's margin."""
        return self._other_margin or self

    @cached_property
    def _other_margin(self) -> "Measurement | None":
        """Never this one itself: a cycle would keep the whole fit in memory."""
        is_nested = self.fit and self.fit.evaluation is not self.evaluation
        return replace(self, evaluation=self.fit.evaluation) if self.fit and is_nested else None

    def reliability(self, confidence: float, name: str = QUOTED) -> Estimate:
        """One of the `shares`. All but the quoted one keep their usual formulas, which know no halo."""
        if self.halo and name == QUOTED:
            share = self._share_under_halo(self._posteriors)
            influences = share.influences[:, None]
            if self.fitted_halo:
                influences += through_variances(
                    self.fitted_halo[1], lambda own: [self._share_under_halo(person_posteriors(own, self._prior)).value]
                )
        else:
            share, influences = self.shares[name], self.margin._influences(name)
        sampling = self.fit.covariance.sampling if self.fit else None
        [se] = standard_errors(influences, self.evaluation.sample.responses.weights, sampling)
        df = sampling.degrees_of_freedom if sampling else np.inf
        kept = self._kept_despite_effects() / (1 + (self.error_inflation - 1) * share.value) if name == QUOTED else 1
        return share.estimate(name, se, confidence, df, kept)

    def _kept_despite_effects(self) -> float:
        """The share of the reliability that is left where levels rest on few ratings, as those of many raters do.

        Their errors add to the measures. Under a halo they count twice, since they also hide disagreement.
        """
        if not self.fit or not len(self.fit.parameters.effects):
            return 1.0
        plain = self.ml.take(self.evaluation.sample.patterns.of_person)
        factor = 1.0
        if self.halo:
            added = self.halo.added_variances(self.fit.parameters, self.fit.sample.responses, plain.estimate)
            factor = 2 + 2 * float(np.median(added / plain.se**2))
        spread = float(np.cov(plain.estimate, aweights=self.fit.sample.responses.weights)) + 1e-100
        return max(1 - factor * variance_from_effects(self.fit) / spread, 0.0)

    @cached_property
    def shares(self) -> dict[str, ErrorShare]:
        found, patterns, ml, chosen = self.evaluation, self.evaluation.sample.patterns, self.ml, self.chosen
        n, inner = len(patterns.of_person), ml.extreme == 0
        of_ml = ErrorShare(marginal, patterns.weights, n, ml.estimate, ml.se**2, found.means, found.variances)
        of_chosen = replace(of_ml, measures=chosen.estimate, errors=chosen.se**2)
        return {
            QUOTED: replace(of_chosen, formula=eap if self.kind == "eap" else squared_correlation),
            "marginal": of_ml,
            "marginal_nonextreme": replace(of_ml, weights=patterns.weights * inner, n=inner[patterns.of_person].sum()),
            "eap": replace(of_ml, formula=eap),
        } | ({"marginal_wle": of_chosen} if self.kind == "wle" else {})

    def _influences(self, name: str) -> Floats:
        """(persons, 1)"""
        share, fit = self.shares[name], self.fit
        direct = share.influences[self.evaluation.sample.patterns.of_person, None]
        if not fit:
            return direct
        return direct + through_estimates(fit, through_persons(fit.evaluation, self.ml, share.by_groups)[:, None])

    def _share_under_halo(self, posteriors: tuple[Floats, Floats]) -> ErrorShare:
        own, formula = self.of_persons, self.shares[QUOTED].formula
        return ErrorShare(formula, self._nested.members.weights, len(own.se), own.estimate, own.se**2, *posteriors)

    @property
    def is_determined(self) -> bool:
        """Were the parameters fitted to these persons, and do the persons differ?"""
        return self.fit is not None and not self.fit.is_flat

    @cached_property
    def fine_evaluation(self) -> IndependentEvaluation:
        """On nodes close enough to interpolate between."""
        latent, parameters = Independent(self.evaluation.sample), self.evaluation.parameters
        return latent.at(parameters, latent.grids(parameters, 8.0, 0.5)[0].nodes)

    def standard_posteriors(self) -> tuple[Floats, float, Floats]:
        """The nodes (persons, nodes) as standard scores, their unit over the prior's SD, and their weights."""
        if self.halo:
            nested, unit = self._nested, self._nested.between / self.evaluation.parameters.sd
            return np.sign(unit) * nested.unit_nodes + 0 * nested.shared, abs(unit), nested.shared
        fine, prior = self.fine_evaluation, self._prior
        nodes = (fine.nodes - prior.means[:, None]) / prior.sds[:, None]
        return nodes, 1.0, fine.dense_posteriors[fine.sample.patterns.of_person]
