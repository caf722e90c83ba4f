"""The analysis of a sum score at three levels, and what a diary adds to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.analysis import Analysis, Target, require_convergence
from scalegauge.composite.coefficients import Formula, Variances, raw_score, variances_at
from scalegauge.composite.diary import varying
from scalegauge.composite.diary.autocorrelation import Autocorrelation, NotEstimable, Series
from scalegauge.composite.diary.coefficients import cranford_formulas, level_share, omega_formulas, score_reliability
from scalegauge.composite.diary.crossed import Crossed, CrossedEvaluation
from scalegauge.composite.diary.designs import MIDDLE, OCCASION, OUTER, PERSON, WITHIN, Design, Nesting
from scalegauge.composite.diary.generalizability import RestrictedEvaluation, fit_components
from scalegauge.composite.diary.nested import Nested
from scalegauge.composite.diary.occasion_test import OccasionTest
from scalegauge.composite.estimation import fit_factors
from scalegauge.composite.fitting import Fit, best_of, fit_from
from scalegauge.composite.planning import Components
from scalegauge.composite.sample import Sample
from scalegauge.composite.uncertainty import Spread, Strata, estimates, spread_at
from scalegauge.errors import FitError
from scalegauge.inference.intervals import Estimate

FEW_ROWS = 200  # up to here the third level can bring maxima of its own, which other starts are to find
MATTERS = 0.01  # the least fall of omega_b for which a clear autocorrelation changes the coefficient to quote


class NoWithinVariance(FitError):
    """`involved` marks the items whose sum, with some weights, is fixed by the outer and the middle level."""

    def __init__(self, within: Floats) -> None:
        super().__init__("The items have no variance left within.")
        direction = np.abs(np.linalg.eigh(within)[1][:, 0])
        self.involved = direction > 0.1 * direction.max()


def strata_of(design: Design, total: Floats) -> Strata:
    """The sum score's analysis of variance, where `total` holds its variance at each level."""
    total = np.maximum(total, [0, 0, 1e-12])
    mean_squares, shares = np.eye(3), []
    for level in (OUTER, MIDDLE):
        contrasts = design.unit_contrasts(level)
        information = contrasts.counts / (contrasts.mixes @ total) ** 2
        shares.append(information / information.sum())
        mean_squares[level] = shares[level] @ contrasts.mixes
    lost = np.array([shares[OUTER] @ shares[OUTER], shares[MIDDLE] @ shares[MIDDLE], 0])
    if isinstance(design, Nesting):
        within = (design.sizes[OUTER] - design.n_children) / design.within_freedom
        leverage = np.stack([shares[OUTER], np.bincount(design.parent, shares[MIDDLE]), within], axis=1)
        return Strata(mean_squares, leverage, lost * [1, 0, 0])
    n_persons, leverage = design.shape[PERSON], np.zeros((sum(design.shape), 3))
    leverage[:n_persons, PERSON], leverage[n_persons:, OCCASION] = shares
    leverage[:n_persons, WITHIN] = (design.sizes[PERSON] - 1) / (design.n_rows - n_persons)
    # Persons and occasions pay for the one grand mean together, each by its part in that mean's variance.
    parts = lost * (mean_squares @ total)
    return Strata(mean_squares, leverage, lost * parts / parts.sum())


class ThreeLevels:
    """The factor model with equal loadings at three levels.

    Args:
        base: The bounded two-level analysis of the same rows, whose clusters are the persons or the nested middle
            units. Its search for the best loadings is cheap, and its solution is the start.
    """

    def __init__(self, likelihood: Crossed | Nested, base: Analysis, bounded: bool) -> None:
        self.likelihood, self.base, self.design, self.sample = likelihood, base, likelihood.design, likelihood.sample
        self.weights, self.model = base.weights, replace(base.model, n_levels=3, bounded=bounded)
        self.fit = self._fitted()
        self.variances = variances_at(self.fit.point, self.weights)
        self.strata = strata_of(self.design, self.variances.total)
        self.formulas = omega_formulas(self.design)

    def _fitted(self) -> Fit:
        two, structure = self.base.fit.point, self.model.structure()
        shares = np.array([[0.5, 0], [0.5, 0], [0, 1]] if self.is_nested else [[1, 0], [0, 0.05], [0, 0.95]])
        loadings, variances = two.structure.factor_values(two.own)[0]
        entries = np.tensordot(shares, two.structure.entries(two.own), 1)
        start = structure.pack(entries, [(loadings, shares @ variances)])
        fit = fit_from(self.likelihood, structure, np.concatenate([two.mean, start]))
        if not self.model.bounded:  # where this finds no maximum there is seldom any, and each search for it is long
            return require_convergence(fit)
        if np.isfinite(fit.point.value) and fit.point.evaluation.metric.is_degenerate:
            raise NoWithinVariance(fit.point.matrices[WITHIN])
        if not fit.converged or self.design.n_rows <= FEW_ROWS:
            saturated = self.base.saturated.point
            ceiling = fit.point.value + saturated.value - two.value if fit.converged else np.inf
            matrices = np.tensordot(shares, saturated.matrices, 1)
            fit = best_of([fit, fit_factors(self.likelihood, structure, two.mean, matrices, ceiling)])
        return require_convergence(fit)

    @property
    def is_nested(self) -> bool:
        return isinstance(self.design, Nesting)

    @property
    def loglik(self) -> float:
        return self.fit.point.value + self.sample.log_jacobian()

    @property
    def targets(self) -> list[Target]:
        return [Target(self.fit, self.weights, self.formulas)]

    @cached_property
    def spread(self) -> Spread:
        return spread_at(self.fit.point, self.weights, self.strata, self.base.intervals.seed)

    def _estimates(self, formulas: Mapping[str, Formula], spread: Spread) -> list[Estimate]:
        return estimates(formulas, spread, self.base.intervals.method, self.base.intervals.confidence)

    @cached_property
    def omegas(self) -> list[Estimate]:
        return self._estimates(self.formulas, self.spread)

    @cached_property
    def shares(self) -> list[Estimate]:
        """Each level's share of the sum score's variance."""
        return self._estimates({str(level): partial(level_share, level=level) for level in range(3)}, self.spread)

    def own_means(self) -> Floats:
        """The reliability of each outer unit's mean, at its own size."""
        design, sizes = self.design, self.design.sizes[OUTER]
        middle = design.cells.power(2).sum(axis=1) / sizes**2 if self.is_nested else design.surviving_share()
        return score_reliability(self.variances, (1, 0, 0), (1, middle, 1 / sizes))

    def _components(self, sample: Sample, centre: Floats, near: Floats) -> Fit:
        fit = fit_components(type(self.likelihood)(sample, *self.design.codes), centre, near)
        if not fit.converged:
            raise FitError(
                "The variance components have no restricted maximum likelihood that could be found for these "
                "answers. This happens when the data are very few. Add data, or analyse them at two levels."
            )
        return fit

    def score_components(self, scores: Floats) -> Floats:
        """(levels,): the observed scores' variance components, without the factor model; NaN if there are none."""
        if not np.ptp(scores) > 1e-9 * self.base.unit:
            return np.full(3, np.nan)
        sample = Sample.of(scores[:, None])
        near = np.maximum(self.variances.total, 0)[:, None, None]
        fit = fit_components(type(self.likelihood)(sample, *self.design.codes), np.zeros(1), near / near.sum())
        return fit.point.own * sample.scale**2 if fit.converged else np.full(3, np.nan)


class Diary(ThreeLevels):
    """Persons crossed with occasions.

    Args:
        times: Where each row lies in each column of the occasion, or the reason why that is not known.
    """

    def __init__(self, likelihood: Crossed, base: Analysis, bounded: bool, times: Sequence[Floats] | str) -> None:
        super().__init__(likelihood, base, bounded)
        self.crossing, point = likelihood.design, self.fit.point
        self.loadings = point.structure.factor_values(point.own)[0][0]
        self.residuals = point.structure.entries(point.own).diagonal(0, 1, 2)
        self.autocorrelation: Autocorrelation | None = None
        self.why_no_autocorrelation = times if isinstance(times, str) else ""
        if not isinstance(times, str):
            try:
                self.autocorrelation = self._autocorrelation(Series(self.crossing, times))
            except NotEstimable as reason:
                self.why_no_autocorrelation = str(reason)

    def _autocorrelation(self, series: Series) -> Autocorrelation:
        point = self.fit.point
        assert isinstance(point.evaluation, CrossedEvaluation)
        residuals = self.sample.values - point.evaluation.effects[OCCASION][self.design.codes[OCCASION]]
        weights = self.loadings / point.matrices[WITHIN].diagonal()
        weights /= max(weights @ self.loadings, 1e-150)
        return Autocorrelation.of(series, residuals, self.sample.missing, weights, self.loadings)

    @property
    def _leverage(self) -> Floats:
        return self.strata.leverage[: self.design.shape[PERSON], PERSON]

    @cached_property
    def autocorrelated(self) -> list[Estimate]:
        """The reliability of person means that allows for autocorrelation, and that correlation; or nothing."""
        if (found := self.autocorrelation) is None:
            return []
        how = self.base.intervals
        spread = found.spread_of_means(self.spread, self.crossing, self._leverage, how.seed)
        return [*self._estimates({"omega_b_ar": raw_score}, spread), found.estimate(how.confidence)]

    @cached_property
    def autocorrelation_matters(self) -> bool:
        if not self.autocorrelated:
            return False
        adjusted, rho = self.autocorrelated
        return bool(rho.lower > 0 and self.formulas["omega_b"](self.variances) - adjusted.estimate >= MATTERS)

    def own_means(self) -> Floats:
        if self.autocorrelation is None or not self.autocorrelation_matters:
            return super().own_means()
        return raw_score(self.autocorrelation.own_means(self.variances, self.crossing, self._leverage))

    @cached_property
    def g_study(self) -> Fit:
        """Its components are of the weighted items, in units of `base.unit` squared."""
        base, scales = self.base, np.outer(self.weights, self.weights)
        sample = replace(self.sample, values=self.sample.values * self.weights)
        return self._components(sample, base.item_weights * sample.centre / base.unit, self.fit.point.matrices * scales)

    @property
    def g_components(self) -> Components:
        common, unique = self.g_study.point.own.reshape(2, 3) * self.base.unit**2
        n_items = self.sample.n_items
        return Components(common * n_items**2, common * n_items**2, unique * n_items, n_items)

    @property
    def item_variance(self) -> float:
        evaluation = self.g_study.point.evaluation
        assert isinstance(evaluation, RestrictedEvaluation)
        return evaluation.item_variance * self.base.unit**2

    @cached_property
    def g_coefficients(self) -> list[Estimate]:
        point, ones = self.g_study.point, np.ones(self.sample.n_items)
        strata = replace(strata_of(self.design, variances_at(point, ones).total), lost=np.zeros(3))
        spread = spread_at(point, ones, strata, self.base.intervals.seed)
        return self._estimates(cranford_formulas(self.design.harmonic_size), spread)

    def _split(self, level: int) -> varying.Split:
        """The rows of each member of `level` differ at the other two levels."""
        loadings = self.loadings if self.loadings.any() else 1 / self.weights
        residuals = self.residuals[1 - level] + self.residuals[WITHIN]
        return varying.Split(self.sample, self.design.codes[level], self.weights, loadings, residuals)

    @cached_property
    def by_occasion(self) -> tuple[varying.Omegas, OccasionTest | None]:
        return varying.by_occasion(self._split(OCCASION), self.design.codes[PERSON], self.base.intervals.confidence)

    @cached_property
    def by_person(self) -> varying.Omegas:
        within = Variances(self.variances.true[WITHIN:], self.variances.total[MIDDLE:])
        rho = self.autocorrelation.rho * float(raw_score(within).clip(0, 1)) if self.autocorrelation else 0.0
        return varying.by_person(self._split(PERSON), rho, self.base.intervals.confidence)
