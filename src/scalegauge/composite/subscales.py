"""Named subscales: correlated factors, the bifactor model, and what each part tells beyond the total."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg.lapack import dpstrf

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import WITHIN, Score, mixed, ratio
from scalegauge.composite.covariances import Covariances, omega
from scalegauge.composite.estimation import ROUGH
from scalegauge.composite.exploratory import FactorProblem
from scalegauge.composite.fitting import TOLERANCE, Fit, Point, fit_from
from scalegauge.composite.items import signed_loadings
from scalegauge.composite.likelihoods.information import project_outer_levels
from scalegauge.composite.models import Groups, Model, bifactor, correlated_factors
from scalegauge.composite.parameters import Structure
from scalegauge.composite.rotation import hierarchical, observed_patterns
from scalegauge.composite.sample import well_conditioned
from scalegauge.composite.targets import Composite

ATTEMPTS = 3
LEAST_GENERAL = 0.05  # a factor that gives some subscale less of its true variance than this is not general


def _pattern(covariance: Floats, groups: Groups) -> Floats:
    """(items, groups): rough loadings of each group's own factor."""
    pattern = np.zeros((len(covariance), len(groups)))
    for number, items in enumerate(map(list, groups)):
        own = well_conditioned(covariance[np.ix_(items, items)], 0.05)
        loadings = FactorProblem(1, 0 * own, 20).solved(own).loadings.sum(axis=1)
        pattern[items, number] = np.copysign(np.maximum(np.abs(loadings), 0.1 * np.sqrt(own.diagonal())), loadings)
    return pattern


def _residuals(structure: Structure, matrices: Floats, common: Floats) -> Floats:
    variances = np.maximum((matrices - common).diagonal(0, 1, 2), 0.05 * matrices.diagonal(0, 1, 2))
    return np.where(structure.is_saturated[:, None, None], matrices, variances[:, :, None] * np.eye(structure.n_items))


def fit_correlated(saturated: Point, model: Model, groups: Groups, tolerance: float = TOLERANCE) -> Fit:
    """One factor for each group of items. The caller checks `converged`."""
    matrices = project_outer_levels(saturated.matrices)
    pattern = _pattern(matrices[model.true_levels].sum(axis=0), groups)
    markers = np.abs(pattern).argmax(axis=0)
    pattern /= pattern[markers, np.arange(len(groups))]
    # Least squares on the covariances between different items.
    lengths, off_diagonal = (pattern**2).sum(axis=0), matrices * (1 - np.eye(len(pattern)))
    factors = pattern.T @ off_diagonal @ pattern / (np.outer(lengths, lengths) - np.diag((pattern**4).sum(axis=0)))
    least = np.diag(1e-3 * matrices[WITHIN].diagonal()[markers])
    for _ in range(ATTEMPTS):
        factors = np.array([well_conditioned(np.where(least, np.maximum(own, least), own), 0.05) for own in factors])
        roots, orders = zip(*map(_pivoted_root, factors), strict=True)
        deviations, effects = np.diagonal(roots, 0, 1, 2)[:, None], pattern @ roots
        structure = correlated_factors(model, groups, markers.tolist(), np.array(orders))
        residuals = _residuals(structure, matrices, effects @ effects.swapaxes(1, 2))
        start = structure.pack(residuals, np.array([pattern] * len(roots)), roots / deviations, deviations**2)
        fit = fit_from(saturated.problem.likelihood, structure, np.append(saturated.mean, start), tolerance)
        if fit.converged or not np.isfinite(fit.point.value):
            break
        # The paths from a factor whose variance goes to zero grow without end, unless it comes last.
        factors = factor_covariances(fit.point)
    return fit


def _pivoted_root(covariance: Floats) -> tuple[Floats, Ints]:
    """A root that is triangular in the order of the conditional variances, largest first; and that order."""
    triangle, pivots, _, _ = dpstrf(covariance, lower=True, tol=0)
    places = np.argsort(pivots)
    return np.tril(triangle)[np.ix_(places, places)], pivots - 1


def factor_covariances(point: Point) -> Floats:
    """(levels, factors, factors)"""
    return (point.at.paths * point.at.variances) @ point.at.paths.swapaxes(1, 2)


def of_general_factor(point: Point) -> Covariances:
    """The true score is that of the bifactor model's first factor."""
    return point.problem.likelihood.observed(point.implied(np.arange(point.structure.n_factors) == 0))


@dataclass(frozen=True)
class Subscales:
    """`point` is the fit of correlated factors, and `total` holds the weights of the total score."""

    groups: Mapping[str, tuple[int, ...]]
    point: Point
    model: Model
    total: Floats

    @cached_property
    def weights(self) -> dict[str, Floats]:
        """Of each part's own sum, which runs the way that its items do."""
        places = np.arange(len(self.total))
        signed = {name: self.total * np.isin(places, items) for name, items in self.groups.items()}
        return {name: -own if (own <= 0).all() else own for name, own in signed.items()}

    @cached_property
    def patterns(self) -> dict[int, Floats]:
        """For each level, (items, factors)."""
        loadings = signed_loadings(self.point, np.sum(list(self.weights.values()), axis=0))
        return {level: np.nan_to_num(loadings[level]) for level in self.model.true_levels}

    @cached_property
    def bifactor(self) -> Point | None:
        """The fit, if the data determine it. Two subscales do not, nor do ones that share nothing."""
        if len(self.groups) < 3:
            return None
        point, structure = self.point, bifactor(self.model, tuple(self.groups.values()))
        factors, pattern = (
            factor_covariances(point)[self.model.true_levels],
            point.at.loadings[self.model.true_levels[0]],
        )
        pooled = well_conditioned(factors.sum(axis=0), 0.05)
        general = 0.95 * FactorProblem(1, 0 * pooled, 20).solved(pooled).loadings.sum(axis=1)
        shares, start = np.maximum(factors.trace(0, 1, 2), 1e-6), structure.unpack(np.zeros(structure.size))
        start.loadings[:] = np.column_stack(
            [pattern @ general, pattern * np.sqrt(np.abs(pooled.diagonal() - general**2))]
        )
        start.variances[self.model.true_levels] = (shares / shares.sum())[:, None, None]
        for number, items in enumerate(self.groups.values(), 1):
            if len(items) == 2:  # with fixed loadings
                start.variances[:, 0, number] *= np.mean(start.loadings[0, list(items), number] ** 2)
        first = np.append(point.mean, structure.pack(point.at.residuals, *start[1:]))
        fit = fit_from(point.problem.likelihood, structure, first, ROUGH * 1e-3)
        if not fit.converged:
            return None
        parts = np.array(list(self.weights.values()))
        of_general, of_all = (
            own.variances(parts).true.sum(axis=0) for own in (of_general_factor(fit.point), fit.point.covariances)
        )
        return fit.point if (of_general > LEAST_GENERAL * of_all).all() else None

    def hierarchical(self, weights: Floats) -> tuple[Point, Composite]:
        """Where the general factor's share of a sum is found: in the bifactor model, or else in a second-order one."""
        if self.bifactor:
            return self.bifactor, Composite(omega, weights, of_general_factor)
        return self.point, Composite(
            partial(
                hierarchical, patterns=observed_patterns(self.point.implied(), self.point.covariances, self.patterns)
            ),
            weights,
        )

    @property
    def bifactor_patterns(self) -> dict[int, Floats]:
        """For each level, (items, 2): the loadings on the general factor, and on the item's own group factor."""
        assert self.bifactor
        loadings = np.nan_to_num(signed_loadings(self.bifactor, np.sum(list(self.weights.values()), axis=0)))
        return {at: np.column_stack([loadings[at, :, 0], loadings[at, :, 1:].sum(axis=1)]) for at in self.patterns}

    def added_value(
        self, name: str, scores: Sequence[Score], observed: Floats, errors: Floats
    ) -> dict[str, list[Floats]]:
        """For each score: the share of a part's variance that is its own, beyond the general factor; and the share of
        its true variance that the total predicts (Haberman, 2008), which cross-loadings would inflate in the model.
        """
        own, trues = self.weights[name], observed - errors
        shared, true, total = own @ trues @ self.total, own @ trues @ own, self.total @ observed @ self.total
        whole = (self.bifactor or self.point).covariances.variances(own)
        general = of_general_factor(self.bifactor).variances(own).true if self.bifactor else np.nan
        return {
            "specific": [score.reliability(replace(whole, true=whole.true - general)) for score in scores],
            "from_total": [
                ratio(mixed(score.true, shared) ** 2, mixed(score.true, true) * mixed(score.total, total))
                for score in scores
            ],
        }
