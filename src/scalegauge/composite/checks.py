"""Does the factor model fit? Tests and indices against the saturated model, and the test of equal loadings."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc, ndtr

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import ratio
from scalegauge.composite.fitting import Point
from scalegauge.composite.influence import influence
from scalegauge.composite.uncertainty import admissible
from scalegauge.numerics.newton import positive_definite


@dataclass(frozen=True)
class Scored:
    """A fitted model, its effective number of parameters under non-normality, and each unit's influence on them."""

    point: Point
    effective: float
    by_unit: Floats

    @classmethod
    def of(cls, point: Point) -> "Scored":
        base = admissible(point)
        observed, expected = base.information()
        if not np.isfinite(observed).all():
            return cls(point, np.nan, np.full((1, len(observed)), np.nan))
        scale = np.sqrt(np.abs(expected.diagonal())) + 1e-150
        # At a bound the likelihood need not curve downward; the expected information then stands in.
        is_sound = np.linalg.eigvalsh(observed / np.outer(scale, scale))[0] > 1e-6
        information = observed if is_sound else positive_definite(expected)
        scores = base.scores(np.eye(len(information)))
        scores -= scores.mean(axis=0)
        by_unit = scores @ np.linalg.inv(information)
        return cls(point, float(np.vdot(by_unit, scores)), by_unit)


@dataclass(frozen=True)
class RatioTest:
    """A likelihood-ratio test, with the robust scaling of Yuan and Bentler (2000) as Mplus and lavaan compute it."""

    chi_square: float
    df: int
    scaling: float

    @classmethod
    def of(cls, restricted: Scored, general: Scored) -> "RatioTest":
        df = general.point.structure.n_free - restricted.point.structure.n_free
        scaling = (general.effective - restricted.effective) / df if df else np.nan
        return cls(max(2 * (general.point.value - restricted.point.value), 0.0), df, scaling if scaling > 0 else np.nan)

    @classmethod
    def as_if_complete(cls, restricted: Scored, saturated: Scored) -> "RatioTest":
        """At one level: the misfit that complete rows would show, for the indices (Zhang and Savalei, 2023).

        Missing answers hide misfit, so the likelihood ratio itself makes the CFI and the RMSEA look too good.
        """
        model, free, n_rows = restricted.point, saturated.point, len(saturated.by_unit)
        if np.isnan(restricted.effective + saturated.effective):
            return cls.of(restricted, saturated)
        basis, n_items = np.linalg.inv(np.linalg.cholesky(model.matrices[0])).T, len(model.mean)
        ratios = np.linalg.eigvalsh(basis.T @ free.matrices[0] @ basis)
        misfit = (ratios - np.log(ratios) - 1).sum() + (((free.mean - model.mean) @ basis) ** 2).sum()
        moves = [
            block_diag(basis, point.structure.jacobian(point.own, basis).reshape(-1, n_items**2) / np.sqrt(2))
            for point in (free, model)
        ]
        apart, by_unit = np.vstack([moves[0], -moves[1]]), np.hstack([saturated.by_unit, restricted.by_unit])
        df = cls.of(restricted, saturated).df
        by_chance = np.vdot(by_unit.T @ by_unit, apart @ apart.T)
        return cls(n_rows * misfit, df, n_rows * by_chance / df if df else np.nan)

    def statistic(self, robust: bool) -> float:
        return self.chi_square / self.scaling if robust else self.chi_square

    def p(self, robust: bool) -> float:
        return float(chdtrc(self.df, self.statistic(robust))) if self.df else np.nan

    def excess(self, robust: bool) -> float:
        """The misfit beyond what chance would give."""
        return float(np.maximum(self.chi_square - self.df * (self.scaling if robust and self.df else 1), 0))

    def rmsea(self, n_rows: int, robust: bool) -> float:
        return float(np.sqrt(self.excess(robust) / (self.df * n_rows))) if self.df else np.nan

    def cfi(self, baseline: "RatioTest", robust: bool) -> float:
        worst = np.maximum(self.excess(robust), baseline.excess(robust))
        return 1.0 if worst == 0 else float(1 - self.excess(robust) / worst)


def residual_correlations(saturated: Floats, implied: Floats) -> Floats:
    """(levels, items, items): observed less implied correlations; NaN for an item with no variance at a level."""

    def correlations(matrices: Floats) -> Floats:
        variances = matrices.diagonal(0, 1, 2)
        scale = np.sqrt(np.where(variances > 1e-8, variances, np.nan))
        return matrices / (scale[:, :, None] * scale[:, None, :])

    return correlations(saturated) - correlations(implied)


def srmr(residuals: Floats) -> Floats:
    """(levels,): the root mean square of the residual correlations, over each matrix's triangle with its diagonal."""
    n_items = residuals.shape[1]
    return np.sqrt((residuals**2).sum(axis=(1, 2)) / (n_items * (n_items + 1)))


@dataclass(frozen=True)
class LoadingContrasts:
    """For each item: its between loading, less what its within loading and the other items lead one to expect."""

    expected: Floats
    z: Floats
    p: Floats


def loading_contrasts(free: Point, between: Floats, within: Floats) -> LoadingContrasts:
    """Robust Wald tests from the model with free loadings, given its loadings with their signs aligned."""
    structure, n_items = free.structure, len(free.mean)
    signs = [
        np.copysign(1, fitted @ given)
        for (fitted, _), given in zip(structure.factor_values(free.own), (between, within), strict=True)
    ]
    others = (1 - np.eye(n_items)) * np.sign(within)
    others_between, others_within = others @ between, others @ within
    # Written without a ratio, the contrast stays near normal when the between factor is weak.
    contrasts = between * others_within - within * others_between
    gradients = np.zeros((n_items, len(free.parameters)))
    own = gradients[:, n_items:]
    own[:, structure.loading_places(0)] = signs[0] * (np.diag(others_within) - within[:, None] * others)
    own[:, structure.loading_places(1)] = signs[1] * (between[:, None] * others - np.diag(others_between))
    by_unit = influence(free, gradients).by_unit
    z = ratio(contrasts, np.sqrt(len(by_unit) * by_unit.var(axis=0, ddof=1)))
    return LoadingContrasts(within * ratio(others_between, others_within), z, 2 * ndtr(-np.abs(z)))
