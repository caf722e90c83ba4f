"""What a diary adds to the analysis: autocorrelation, generalizability theory, and reliability that varies."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import SUM, WITHIN, Variances
from scalegauge.composite.diary import varying
from scalegauge.composite.diary.autocorrelation import Autocorrelation
from scalegauge.composite.diary.generalizability import GStudy, cranford_formulas
from scalegauge.composite.diary.occasion_test import OccasionTest, occasion_test
from scalegauge.composite.diary.series import NotEstimable, Series
from scalegauge.composite.diary.variogram import Variogram
from scalegauge.composite.layouts import Anova
from scalegauge.composite.likelihoods.crossed import Crossed, CrossedEvaluation
from scalegauge.composite.targets import Target
from scalegauge.composite.three_levels import OCCASION, PERSON
from scalegauge.composite.uncertainty import Intervals, SamplingDistribution, estimates
from scalegauge.inference.intervals import Estimate

MATTERS = 0.01  # the least fall of omega_b for which a clear autocorrelation changes the coefficient to quote


class Diary:
    """Persons crossed with occasions.

    Args:
        quoted, distribution: The composite whose coefficients are quoted, and its sampling distribution.
        unit: The step of that composite, in the items' own units.
    """

    def __init__(
        self, quoted: Target, distribution: SamplingDistribution, anova: Anova, unit: float, intervals: Intervals
    ) -> None:
        point, likelihood = quoted.point, quoted.point.problem.likelihood
        evaluation = point.evaluated.evaluation
        assert isinstance(likelihood, Crossed) and isinstance(evaluation, CrossedEvaluation)
        self.sample, self.layout, self.intervals = likelihood.sample, likelihood.layout, intervals
        self.covariances, self.weights = quoted.composite.source(point), quoted.composite.weights
        self.distribution, self.variances, self.name = distribution, distribution.estimate, [*quoted.formulas][1]
        self.is_scale = self.sample.n_items > 1
        self.loadings = self.covariances.true.sum(axis=0) @ self.weights if self.is_scale else self.weights
        self.cranford = cranford_formulas(self.layout.harmonic_size)
        self._g_study = partial(GStudy, likelihood, self.weights, unit, point.matrices)
        self.autocorrelation: Autocorrelation | None = None
        self.why_no_autocorrelation = ""
        residuals = self.sample.values - evaluation.effects[OCCASION][self.layout.codes[OCCASION]]
        weights = self.loadings / point.matrices[WITHIN].diagonal()
        weights /= max(weights @ self.loadings, 1e-150)
        try:
            series = Series(self.layout)
            variogram = Variogram.of(series, residuals, self.sample.missing, weights, self.loadings)
            leverage = anova.leverage[: series.n_persons, PERSON]
            self.autocorrelation = Autocorrelation.of(series, variogram, self.layout.sizes[PERSON], leverage)
        except NotEstimable as reason:
            self.why_no_autocorrelation = str(reason)

    @cached_property
    def g_study(self) -> GStudy:
        return self._g_study()

    @cached_property
    def autocorrelated(self) -> list[Estimate]:
        """The reliability of person means that allows for autocorrelation, and that correlation; or nothing."""
        if (found := self.autocorrelation) is None:
            return []
        how, formulas = self.intervals, {f"{self.name}_ar": SUM.reliability}
        of_means = found.of_means(self.distribution, self.layout)
        return [*estimates(formulas, of_means, how), found.estimate(how.confidence)]

    @cached_property
    def autocorrelation_matters(self) -> bool:
        if not self.autocorrelated:
            return False
        adjusted, rho = self.autocorrelated
        return bool(rho.lower > 0 and self.layout.scores[1].reliability(self.variances) - adjusted.estimate >= MATTERS)

    def own_means(self, variances: Variances) -> Floats:
        """The reliability of each person's mean, allowing for the autocorrelation."""
        assert self.autocorrelation
        return SUM.reliability(self.autocorrelation.own_means(variances, self.layout))

    @cached_property
    def coefficients(self) -> list[Estimate]:
        if not self.is_scale:
            return self.autocorrelated
        return self.autocorrelated + estimates(
            self.cranford, self.g_study.distribution(self.intervals.seed), self.intervals
        )

    def occasion_test(self, sums: Floats) -> OccasionTest | None:
        return occasion_test(sums, self.layout.codes[PERSON], self.layout.codes[OCCASION])

    def _split(self, level: int) -> varying.Split:
        """The rows of each member of `level` differ at the other two levels."""
        loadings = self.loadings if self.loadings.any() else 1 / self.weights
        residuals = (self.covariances.total - self.covariances.true)[[1 - level, WITHIN]].sum(axis=0).diagonal()
        return varying.Split(self.sample, self.layout.codes[level], self.weights, loadings, residuals)

    @cached_property
    def by_occasion(self) -> tuple[varying.Omegas, OccasionTest | None]:
        return varying.by_occasion(self._split(OCCASION), self.layout.codes[PERSON], self.intervals.confidence)

    @cached_property
    def by_person(self) -> varying.Omegas:
        signal = float(replace(self.layout.scores[2], true=(0, 0, 1)).reliability(self.variances))
        rho = self.autocorrelated[1].estimate * np.clip(signal, 0, 1) if self.autocorrelated else 0.0
        return varying.by_person(self._split(PERSON), rho, self.intervals.confidence)
