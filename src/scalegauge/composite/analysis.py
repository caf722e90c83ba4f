"""The whole analysis of a sum score at one or two levels: the fits, and the coefficients that each construct has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite import coefficients as formula
from scalegauge.composite.bootstrap import Refit, bootstrap
from scalegauge.composite.coefficients import Formula, lai_formulas, optimal_weights, variances_at
from scalegauge.composite.constructs import BETWEEN, WITHIN, Model
from scalegauge.composite.dimensions import Scree, between_scree, within_scree
from scalegauge.composite.estimation import fit_factors, fit_nearby, fit_saturated
from scalegauge.composite.fitting import Fit, Point
from scalegauge.composite.one_level import OneLevel
from scalegauge.composite.structure import Structure
from scalegauge.composite.two_level import TwoLevel
from scalegauge.composite.uncertainty import IntervalMethod, Spread, Strata, admissible, estimates, spread_at
from scalegauge.errors import FitError
from scalegauge.inference.intervals import Estimate

# For each construct, the coefficients that mean something for it, in the order in which they are shown.
REPORTED = {
    "individual": (
        *("omega_2l", "omega_b", "omega_w", "alpha_2l", "alpha_b", "alpha_w"),
        *("icc_latent", "icc1", "icc2", "omega_b_latent"),
    ),
    "within": ("omega_w", "alpha_w"),
    "shared": ("omega_b", "alpha_b", "icc1", "icc2"),
    "shared-configural": ("omega_b", "icc1", "icc2"),
}
SINGLE_LEVEL = ("omega", "alpha", "omega_tau", "H")


@dataclass(frozen=True)
class Intervals:
    """How the intervals are made."""

    method: IntervalMethod = "monte-carlo"
    confidence: float = 0.95
    replicates: int = 1000
    seed: int = 1


@dataclass(frozen=True)
class Target:
    """Coefficients of one composite of one fit. `weights` is None for the most reliable composite."""

    fit: Fit
    weights: Floats | None
    formulas: Mapping[str, Formula]


class SingularWithin(FitError):
    """The saturated fit failed. `involved` marks the items that come nearest to determining each other."""

    def __init__(self, covariance: Floats) -> None:
        super().__init__("The items' covariance matrix is singular.")
        scale = np.sqrt(np.abs(covariance.diagonal())) + 1e-150
        values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
        self.is_exact = bool(values[0] < 1e-6)
        self.involved = np.abs(vectors[:, 0]) > 0.1 * np.abs(vectors[:, 0]).max()


def tau_equivalent(model: Model, scale: Floats) -> Model:
    """The model with loadings that are equal in the items' own units."""
    return replace(model, equal_loadings=scale.min() / scale)


def require_convergence(fit: Fit) -> Fit:
    if fit.converged:
        return fit
    fix = "Leave out --unbounded, or check" if not fit.point.structure.bounded else "Check"
    raise FitError(
        "The factor model has no maximum likelihood that could be found for these answers. This happens when the "
        f"items share no common factor, or the data are too few. {fix} that the items belong to one scale."
    )


def fit_admissible(fitted: Callable[[Structure], Fit], model: Model) -> tuple[Model, Fit, list[tuple[int, int, int]]]:
    """The model without the residual covariances for which there is no room, its fit, and those covariances."""
    fit, dropped = fitted(model.structure()), []
    while worst := _inadmissible_covariance(fit.point, model):
        dropped.append(worst)
        model = replace(model, correlated=[pair for pair in model.correlated if pair != worst])
        fit = fitted(model.structure())
    return model, fit, dropped


def _inadmissible_covariance(point: Point, model: Model) -> tuple[int, int, int] | None:
    """The residual covariance that does most to give some sum of residuals a negative variance, if any does."""
    pairs = model.correlated
    if pairs and model.bounded:
        residuals = point.structure.entries(point.own)
        values, vectors = np.linalg.eigh(residuals)
        harm = [
            vectors[level, i, 0] * vectors[level, j, 0] * residuals[level, i, j] * (values[level, 0] < -1e-9)
            for level, i, j in pairs
        ]
        if min(harm) < 0:
            return pairs[int(np.argmin(harm))]
    return None


def reported(model: Model, formulas: Mapping[str, Formula]) -> dict[str, Formula]:
    """Those that mean something for a two-level model's construct."""
    return {name: each for name, each in formulas.items() if name in REPORTED[model.construct]}


class Analysis:
    """Each part is computed when it is first asked for.

    Args:
        item_weights: (items,): the composite's weights, in the items' own units.
    """

    def __init__(
        self, likelihood: OneLevel | TwoLevel, model: Model, item_weights: Floats, intervals: Intervals
    ) -> None:
        self.likelihood, self.intervals, self.sample = likelihood, intervals, likelihood.sample
        self.item_weights = item_weights
        self.unit = float(np.abs(item_weights * self.sample.scale).max())
        self.weights = item_weights * self.sample.scale / self.unit
        self.size = likelihood.harmonic_size if isinstance(likelihood, TwoLevel) else 1.0
        self.saturated = fit_saturated(likelihood, likelihood.moments())
        if not self.saturated.converged:
            raise SingularWithin(self.saturated.point.matrices[WITHIN])
        model = tau_equivalent(model, self.sample.scale) if model.n_items == 2 else model
        self.model, self.fit, self.dropped_covariances = fit_admissible(self.fitted, model)

    def attempt(self, structure: Structure) -> Fit:
        """Another model of the same data. The caller checks `converged`."""
        point = self.saturated.point
        return fit_factors(self.likelihood, structure, point.mean, point.matrices, point.value)

    def nearby(self, model: Model) -> Fit:
        return fit_nearby(self.fit, model.structure(), self.saturated.point.mean, self.saturated.point.matrices)

    def fitted(self, structure: Structure) -> Fit:
        return require_convergence(self.attempt(structure))

    @property
    def is_nested(self) -> bool:
        return self.model.n_levels == 2

    @cached_property
    def loglik(self) -> float:
        weights = self.likelihood.row_weights
        return self.fit.point.value + self.sample.log_jacobian(None if (weights == 1).all() else weights)

    @cached_property
    def strata(self) -> Strata:
        if isinstance(self.likelihood, OneLevel):
            return Strata.of_rows(self.likelihood.unit_weights)
        total = variances_at(self.saturated.point, self.weights).total
        return Strata.of_clusters(self.likelihood.sizes, self.likelihood.unit_weights, total)

    @cached_property
    def alpha_formulas(self) -> dict[str, Formula]:
        if not self.is_nested:
            return {"alpha": formula.raw_score}
        iccs: dict[str, Formula] = {"icc1": formula.score_icc, "icc2": partial(formula.score_icc, size=self.size)}
        return reported(self.model, lai_formulas("alpha", self.size) | iccs)

    @cached_property
    def omega_formulas(self) -> dict[str, Formula]:
        if not self.is_nested:
            return {"omega": formula.raw_score}
        latent: dict[str, Formula] = {"icc_latent": formula.latent_icc, "omega_b_latent": formula.latent_between}
        return reported(self.model, lai_formulas("omega", self.size) | latent)

    @cached_property
    def targets(self) -> list[Target]:
        targets = [
            Target(self.saturated, self.weights, self.alpha_formulas),
            Target(self.fit, self.weights, self.omega_formulas),
        ]
        if not self.is_nested:
            equal = self.fitted(tau_equivalent(self.model, self.sample.scale).structure())
            targets.append(Target(equal, self.weights, {"omega_tau": formula.raw_score}))
            targets.append(Target(self.fit, None, {"H": formula.raw_score}))
        return targets

    @cached_property
    def coefficients(self) -> list[Estimate]:
        order = REPORTED[self.model.construct] if self.is_nested else SINGLE_LEVEL
        return sorted(self.estimates(self.targets), key=lambda estimate: order.index(estimate.name))

    def estimates(self, targets: Sequence[Target]) -> list[Estimate]:
        """The targets' coefficients, with intervals."""
        how = self.intervals
        weights = [optimal_weights(each.fit.point) if each.weights is None else each.weights for each in targets]
        if how.method == "bootstrap":
            refits = [Refit(each.fit.point.structure, each.fit.parameters, each.weights) for each in targets]
            spreads = [
                Spread(variances_at(target.fit.point, own), np.cov(draws.stack()), draws)
                for target, own, draws in zip(
                    targets, weights, bootstrap(self.likelihood, refits, how.replicates, how.seed), strict=True
                )
            ]
        else:
            spreads = [
                spread_at(target.fit.point, own, self.strata, how.seed)
                for target, own in zip(targets, weights, strict=True)
            ]
        return [
            estimate
            for target, spread in zip(targets, spreads, strict=True)
            for estimate in estimates(target.formulas, spread, how.method, how.confidence)
        ]

    def without_each_item(self) -> dict[str, Floats]:
        """Alpha and omega of the sum that leaves out each item in turn, from the fits of all items."""
        weights = self.weights * (1 - np.eye(len(self.weights)))
        return {
            name: each(variances)
            for fit, formulas in ((self.fit, self.omega_formulas), (self.saturated, self.alpha_formulas))
            for variances in [variances_at(fit.point, weights)]
            for name, each in formulas.items()
            if not name.startswith("icc") and name != "omega_b_latent"
        }

    @cached_property
    def screes(self) -> list[Scree]:
        """Parallel analysis, for each level."""
        coverage, seed, strata = self.sample.coverage, self.intervals.seed, self.strata
        pair_share = 1 / np.mean(1 / coverage)
        within = self.saturated.point.matrices[WITHIN]
        if isinstance(self.likelihood, OneLevel):
            return [within_scree(within, round(pair_share / strata.lost[0] - 1), seed)]
        freedom = round((self.likelihood.sizes - 1).sum() * pair_share / strata.weighting)
        answered = coverage.diagonal()
        sampling = within * strata.mean_squares[BETWEEN, 1] * coverage / np.outer(answered, answered)
        precisions = np.sqrt(strata.leverage[:, BETWEEN] / self.likelihood.unit_weights)
        n_means = float(self.likelihood.unit_weights @ precisions) ** 2 / strata.weighting
        between = _unconstrained(self.saturated.point)[BETWEEN]
        return [
            between_scree(between, sampling, (max(round(n_means - 1), 1), max(freedom, 1)), seed),
            within_scree(within, freedom, seed),
        ]


def _unconstrained(saturated: Point) -> Floats:
    """The saturated matrices or, if they were kept semi-definite, those of one free scoring step from there."""
    if not saturated.problem.semidefinite:
        return saturated.matrices
    base = admissible(saturated)
    return base.structure.matrices((base.parameters + base.solve(base.gradient))[len(base.mean) :])
