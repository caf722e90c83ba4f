"""Does the factor model fit? Tests and indices against the saturated model, and the test of equal loadings."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc, stdtr

from scalegauge.arrays import Floats
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.coefficients import ratio
from scalegauge.composite.fitting import Point, Problem, climb, fit_from
from scalegauge.composite.influence import influence
from scalegauge.composite.items import signed_loadings
from scalegauge.composite.layouts import Anova
from scalegauge.composite.models import independent, structure_of, with_outer_loadings
from scalegauge.composite.parameters import FIXED, LOADING, Structure
from scalegauge.composite.small_samples import by_chance
from scalegauge.composite.subscales import factor_covariances
from scalegauge.composite.uncertainty import admissible
from scalegauge.inference.sandwich import small_sample_sandwich
from scalegauge.inference.significance import holm
from scalegauge.numerics.newton import positive_definite

LEAST_SCALING = 0.5  # a smaller one comes of too few clusters, and would turn a good fit into a poor one
LEAST_ADJUSTMENT = 0.1  # in SDs of the chi-square; without a smaller one, a 5% test rejects in 6% at most


@dataclass(frozen=True)
class Scored:
    """A fitted model, each unit's scores, and each unit's influence on its parameters."""

    point: Point
    scores: Floats
    by_unit: Floats

    @classmethod
    def of(cls, point: Point, saturated: "Scored | None" = None) -> "Scored":
        """Under least squares a model's scores follow from those of the `saturated` one."""
        base, structure = admissible(point) if point.problem.semidefinite else point, point.structure
        observed, expected = base.information()
        if not np.isfinite(observed).all():
            return cls(point, *np.full((2, 1, len(observed)), np.nan))
        scale = np.sqrt(np.abs(expected.diagonal())) + 1e-150
        # At a bound the likelihood need not curve downward; the expected information then stands in.
        is_sound = np.linalg.eigvalsh(observed / np.outer(scale, scale))[0] > 1e-6
        if saturated and point.problem.likelihood.is_least_squares:
            changes, is_sound = structure.push_forward(point.at, np.eye(structure.size)), False
            scores = saturated.scores @ np.transpose([saturated.point.structure.pack(own) for own in changes])
        else:
            scores = base.scores(np.eye(len(observed)))
            scores -= scores.mean(axis=0)
        return cls(point, scores, scores @ np.linalg.inv(observed if is_sound else positive_definite(expected)))

    @cached_property
    def effective(self) -> float:
        """The number of parameters, as non-normal answers make it seem."""
        return float(np.vdot(self.by_unit, self.scores))


@dataclass(frozen=True)
class RatioTest:
    """A likelihood-ratio test, with the robust scaling of Yuan and Bentler (2000) as Mplus and lavaan compute it.

    A sum of squares is far from chi-square in its variance too, so it is scaled and shifted, as in their WLSMV.
    """

    chi_square: float
    df: int
    scaling: float
    shift: float = 0.0
    is_adjusted: bool = False

    @classmethod
    def uncorrected(cls, restricted: Point, general: Point) -> "RatioTest":
        df = general.structure.n_free - restricted.structure.n_free
        return cls(max(2 * (general.value - restricted.value), 0.0), df, np.nan)

    @classmethod
    def of(cls, restricted: Scored, general: Scored) -> "RatioTest":
        test = cls.uncorrected(restricted.point, general.point)
        scaling = (general.effective - restricted.effective) / df if (df := test.df) else np.nan
        if general.point.structure.n_levels > 2:  # where a level has so few units that its scores seem too small
            scaling = np.maximum(scaling, 1)
        is_least_squares = general.point.problem.likelihood.is_least_squares
        least = LEAST_SCALING if general.point.structure.n_levels > 1 and not is_least_squares else 0
        test = replace(test, scaling=scaling if scaling > least else np.nan)
        if not (test.is_robust and is_least_squares):
            return test
        products = np.hstack([general.scores, -restricted.scores]).T @ np.hstack([general.by_unit, restricted.by_unit])
        by_variance = float(np.sqrt(np.vdot(products, products.T) / df))
        return replace(test, scaling=by_variance, shift=df * (1 - scaling / by_variance))

    @classmethod
    def as_if_complete(cls, restricted: Scored, saturated: Scored) -> "RatioTest":
        """At one level: the misfit that complete normal rows would show, for the indices (Zhang and Savalei, 2023).

        Missing answers and categories hide misfit, so the test itself flatters the CFI and the RMSEA.
        """
        model, free, n_rows = restricted.point, saturated.point, len(saturated.by_unit)
        if np.isnan(restricted.effective + saturated.effective):
            return cls.of(restricted, saturated)
        values, vectors = np.linalg.eigh(model.matrices[0])
        basis = vectors / np.sqrt(np.maximum(values, 1e-12))
        ratios, of_means = np.linalg.eigvalsh(basis.T @ free.matrices[0] @ basis), basis[: len(model.mean)]
        if ratios[0] <= 0:
            return replace(cls.of(restricted, saturated), scaling=np.nan)
        misfit = (ratios - np.log(ratios) - 1).sum() + (((free.mean - model.mean) @ of_means) ** 2).sum()
        changes = (
            basis.T @ point.structure.push_forward(point.at, np.eye(len(point.own))) @ basis for point in (free, model)
        )
        moves = [block_diag(of_means, own.reshape(len(own), -1) / np.sqrt(2)) for own in changes]
        apart, by_unit = np.vstack([moves[0], -moves[1]]), np.hstack([saturated.by_unit, restricted.by_unit])
        df = cls.of(restricted, saturated).df
        by_chance = np.vdot(by_unit.T @ by_unit, apart @ apart.T)
        return cls(n_rows * misfit, df, n_rows * by_chance / df if df else np.nan)

    def adjusted(self, mean_chi_square: float, mean_scaling: float, rough_scaling: float) -> "RatioTest":
        """Given what a true normal model shows on average in this sample, and what its weights and tails add to that.

        In a large sample a robust test stays as it is.
        """
        own = self.scaling / mean_scaling
        # Heavy tails lose many times as much of their scaling as normal ones do. The power was chosen by simulation.
        scaling = np.clip(rough_scaling, own, own / mean_scaling ** min(2 * rough_scaling**6, 100))
        inflation = mean_chi_square / self.df * (1 if self.is_robust else rough_scaling)
        test = RatioTest(self.chi_square / inflation, self.df, float(scaling), is_adjusted=True)
        fall = inflation * (scaling / self.scaling if self.is_robust else 1) - 1
        return test if fall > LEAST_ADJUSTMENT * np.sqrt(2 / self.df) else self

    @property
    def is_robust(self) -> bool:
        return bool(np.isfinite(self.scaling))

    def statistic(self, robust: bool) -> float:
        return self.chi_square / self.scaling + self.shift if robust else self.chi_square

    def p(self, robust: bool) -> float:
        return float(chdtrc(self.df, self.statistic(robust))) if self.df else np.nan

    def columns(self) -> dict[str, float]:
        robust = {"scaling": self.scaling, "robust_chi_square": self.statistic(True), "robust_p": self.p(True)}
        return {"chi_square": self.chi_square, "df": self.df, "p": self.p(False)} | robust

    def columns_beside(self, adjusted: "RatioTest") -> dict[str, float]:
        robust = adjusted.is_robust
        return self.columns() | {"adjusted_chi_square": adjusted.statistic(robust), "adjusted_p": adjusted.p(robust)}

    def excess(self, robust: bool) -> float:
        """The misfit beyond what chance would give."""
        return float(
            np.maximum(self.chi_square - ((self.df - self.shift) * self.scaling if robust and self.df else self.df), 0)
        )

    def rmsea(self, n_rows: int, robust: bool) -> float:
        return float(np.sqrt(self.excess(robust) / (self.df * n_rows))) if self.df else np.nan

    def cfi(self, baseline: "RatioTest", robust: bool) -> float:
        worst = np.maximum(self.excess(robust), baseline.excess(robust))
        return 1.0 if worst == 0 else float(1 - self.excess(robust) / worst)


def _without_bounds(saturated: Point, point: Point) -> Point:
    """The saturated fit may have negative variance between clusters. A model that may not would seem to misfit."""
    own, likelihood = point.structure, point.problem.likelihood
    is_held = own.among(own.table.level < own.n_levels - 1) & (point.own <= own.lower)
    if not is_held.any() or likelihood.is_least_squares or saturated.problem.semidefinite:
        return point
    fit = climb(Problem(likelihood, Structure(own.n_levels, own.n_items, own.parts, False)), point.parameters)
    return fit.point if fit.converged else point


class Fits:
    """Tests and measures of fit, for the models of one analysis."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.saturated, model = analysis, analysis.saturated.point, analysis.model
        self.baseline = analysis.fitted(independent(model.n_levels, model.n_items, model.bounded)).point
        self._hides_misfit = model.n_levels == 1 and (analysis.likelihood.coverage < 1).any()
        self._tested = tested = cache(partial(_without_bounds, self.saturated))
        self._saturated = saturated = cache(partial(Scored.of, self.saturated))
        self._scored = cache(lambda point: Scored.of(tested(point), saturated()))

    def test(self, restricted: Point, general: Point | None = None, robust: bool = True) -> RatioTest:
        if not robust:
            return RatioTest.uncorrected(self._tested(restricted), self._tested(general or self.saturated))
        return RatioTest.of(self._scored(restricted), self._scored(general) if general else self._saturated())

    @cached_property
    def _rough_scaling(self) -> float:
        """From the weights and the rows' residuals. It takes little time, and few rows hardly shrink it."""
        analysis = self.analysis
        tails = analysis.factor_tests.heavy_tails(np.linalg.inv(analysis.assumed.matrices.sum(axis=0)))
        # Only the innermost level has those tails: means of many rows are near normal.
        return analysis.anova.design_effect * (1 + (tails - 1) / analysis.model.n_levels)

    def adjusted(self, test: RatioTest, restricted: Point, general: Point | None = None) -> RatioTest:
        """These models' `test`, as a verdict rests on it."""
        if not test.df or self.analysis.likelihood.is_least_squares:
            return test
        wide, narrow = (
            by_chance(own.structure, self.analysis.anova.df) for own in (general or self.saturated, restricted)
        )
        chi_square, effective = wide - narrow
        return test.adjusted(chi_square, np.clip(effective / test.df, LEAST_SCALING, 1), self._rough_scaling)

    def measures(self, point: Point, is_robust: bool = True) -> dict[str, float]:
        """The robust ones take many passes over the rows, and are blank unless asked for."""
        test, baseline = (self.test(own, robust=is_robust) for own in (point, self.baseline))
        robust = [test, baseline]
        if self._hides_misfit and is_robust:
            robust = [RatioTest.as_if_complete(self._scored(own), self._saturated()) for own in (point, self.baseline)]
        return test.columns_beside(self.adjusted(test, point)) | {
            "cfi": test.cfi(baseline, False),
            "rmsea": test.rmsea(self.analysis.layout.n_rows, False),
            "robust_cfi": robust[0].cfi(robust[1], True),
            "robust_rmsea": robust[0].rmsea(self.analysis.layout.n_rows, True),
        }

    @cached_property
    def free_loadings(self) -> Point | None:
        """The fit in which the outermost level has loadings of its own, if the data determine it."""
        analysis, model, point = self.analysis, self.analysis.model, self.analysis.assumed
        if model.n_items < 3 or len(model.true_levels) < 2 or not factor_covariances(point)[0].diagonal().all():
            return None
        if analysis.subscales:
            structure = with_outer_loadings(point.structure)
            fit = fit_from(analysis.likelihood, structure, np.append(point.mean, structure.pack(*point.at)))
        else:
            fit = analysis.attempt(structure_of(replace(model, free_loadings=True)))
        return fit.point if fit.converged else None


def loading_contrasts(free: Point, weights: Floats, anova: Anova) -> dict[str, Floats]:
    """Wald tests of each item's between loading against what its within loading and its factor's others suggest."""
    table, n_items, units = free.structure.table, len(weights), free.problem.likelihood.units(free.matrices)
    loadings = signed_loadings(free, weights)
    between, within = loadings[[0, -1]].sum(axis=2)
    is_loading = free.at.loadings[-1] != 0
    others = (is_loading @ is_loading.T) * (1 - np.eye(n_items)) * np.sign(within)
    others_between, others_within = others @ between, others @ within
    # Written without a ratio, the contrast stays near normal when the between factor is weak.
    contrasts = between * others_within - within * others_between
    slopes = np.diag(others_within) - within[:, None] * others, between[:, None] * others - np.diag(others_between)
    gradients, scales = np.zeros((n_items, free.structure.size)), ratio(loadings, free.at.loadings)
    for level, slope in zip((0, len(loadings) - 1), slopes, strict=True):
        lines = (table.matrix == LOADING) & (table.level == level) & (table.label != FIXED)
        items = table.row[lines]
        gradients[:, table.label[lines]] = slope[:, items] * scales[level, items, table.column[lines]]
    found = influence(free, np.nan_to_num(gradients), anova.design_effect)
    vcov, df = small_sample_sandwich(found.by_unit, anova.leverage[:, [0] * n_items], found.model_vcov)
    z = ratio(contrasts, np.sqrt(vcov.diagonal()))
    expected, p = within * ratio(others_between, others_within), 2 * stdtr(df, -np.abs(z))
    sized = {"loading_within": within * units, "loading_between": between * units, "expected_between": expected * units}
    return sized | {"z": z, "p": p, "holm_p": holm(p)}
