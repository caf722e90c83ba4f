"""The whole analysis of a sum of ordered categories at one or two levels: the fit, and its coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite import coefficients as formula
from scalegauge.composite.analysis import Intervals, fit_admissible, reported
from scalegauge.composite.bootstrap import Refit, bootstrap
from scalegauge.composite.checks import residual_correlations, srmr
from scalegauge.composite.coefficients import Formula, Variances, lai_formulas, variance_gradients, variances_at
from scalegauge.composite.constructs import WITHIN, Model
from scalegauge.composite.estimation import fit_factors, fit_nearby
from scalegauge.composite.fitting import Fit, Point
from scalegauge.composite.influence import Influence
from scalegauge.composite.ordinal.likelihood import Probit
from scalegauge.composite.ordinal.observed import Observed
from scalegauge.composite.planning import Components
from scalegauge.composite.structure import Structure
from scalegauge.composite.uncertainty import Spread, Strata, estimates, spread_of
from scalegauge.errors import FitError
from scalegauge.inference.intervals import Estimate


@dataclass(frozen=True)
class Composite(Refit):
    """A weighted sum of the category scores or of the latent responses of a fit, and the coefficients wanted of it."""

    fitted: Observed
    formulas: Mapping[str, Formula]
    is_latent: bool = False

    def weights_at(self, point: Point) -> Floats:
        if self.weights is not None:
            return self.weights
        # Least squares, since two items without error make the matrix singular.
        best = np.linalg.lstsq(point.matrices[0], point.structure.factor_values(point.own)[0][0])[0]
        return best if best.any() else np.ones(len(best))

    def variances_of(self, observed: Observed) -> Variances:
        weights = self.weights_at(observed.point)
        return variances_at(observed.point, weights) if self.is_latent else observed.variances(weights)

    def variances(self, point: Point) -> Floats:
        return self.variances_of(Observed(point)).stack()

    def sensitivity(self) -> tuple[Floats, Floats, Floats]:
        """For each of the stacked variances: the arguments of `Probit.by_unit`, and `Influence.release`."""
        point = self.fitted.point
        weights = self.weights_at(point)
        if self.is_latent:
            gradients = variance_gradients(point, weights)
            by_shares: Floats = np.zeros((len(gradients), *self.fitted.thresholds.shape))
        else:
            gradients, by_shares = self.fitted.gradients(weights)
        directions = np.array([point.solve(gradient) for gradient in gradients])
        changes = [point.structure.push_forward(point.own, each) for each in directions[:, len(point.mean) :]]
        return np.array(changes), by_shares, directions @ point.gradient


class OrdinalAnalysis:
    """Each part is computed when it is first asked for.

    Args:
        item_weights: (items,): the composite's weights on the category scores.
    """

    def __init__(self, likelihood: Probit, model: Model, item_weights: Floats, intervals: Intervals) -> None:
        self.likelihood, self.size, self.intervals = likelihood, likelihood.crosstabs.harmonic_size, intervals
        self.unit = float(item_weights.max())
        self.weights = item_weights / self.unit
        model = replace(model, equal_loadings=np.ones(2)) if model.n_items == 2 else model
        self.model, self.fit, self.dropped_covariances = fit_admissible(self.fitted, model)
        self.observed = Observed(self.fit.point)
        # Least squares does not keep a saturated level positive definite.
        if self.variances.total[WITHIN] <= 0:
            raise FitError(
                "The polychoric correlations leave the sum score no variance within clusters, so they contradict each "
                "other. This happens with few rows or many gaps. Leave out --ordinal."
            )

    def nearby(self, model: Model) -> Fit:
        return fit_nearby(self.fit, model.structure(), np.zeros(model.n_items), self.likelihood.moments)

    def fitted(self, structure: Structure) -> Fit:
        fit = fit_factors(self.likelihood, structure, np.zeros(structure.n_items), self.likelihood.moments, 0.0)
        if fit.converged:
            return fit
        raise FitError(
            "No factor model could be fitted to the polychoric correlations. This happens when the items share no "
            "common factor, or the data are too few. Check that the items belong to one scale."
        )

    @property
    def is_nested(self) -> bool:
        return self.model.n_levels == 2

    @cached_property
    def omega_formulas(self) -> dict[str, Formula]:
        if not self.is_nested:
            return {"omega": formula.raw_score}
        return reported(self.model, lai_formulas("omega", self.size))

    def score_of(self, fit: Fit) -> Composite:
        observed = self.observed if fit is self.fit else Observed(fit.point)
        return Composite(fit.point.structure, fit.parameters, self.weights, observed, self.omega_formulas)

    @cached_property
    def coefficients(self) -> list[Estimate]:
        score = self.score_of(self.fit)
        composites, latent = [score], replace(score, is_latent=True)
        if not self.is_nested:
            composites.append(replace(latent, weights=None, formulas={"H": formula.raw_score}))
            composites.append(replace(latent, formulas={"omega_latent": formula.raw_score}))
        elif self.model.construct == "individual":
            composites.append(replace(latent, formulas={"icc_latent": formula.latent_icc}))
        return self.estimates(composites)

    def estimates(self, composites: Sequence[Composite]) -> list[Estimate]:
        """The composites' coefficients, with intervals."""
        how, at = self.intervals, [each.variances_of(each.fitted) for each in composites]
        if how.method == "bootstrap":
            drawn = bootstrap(self.likelihood, composites, how.replicates, how.seed)
            spreads = [Spread(own, np.cov(draws.stack()), draws) for own, draws in zip(at, drawn, strict=True)]
        else:
            found = self.influences(composites)
            spreads = [spread_of(own, own, each, self.strata, how.seed) for own, each in zip(at, found, strict=True)]
        return [
            estimate
            for composite, spread in zip(composites, spreads, strict=True)
            for estimate in estimates(composite.formulas, spread, how.method, how.confidence)
        ]

    def influences(self, composites: Sequence[Composite]) -> list[Influence]:
        """One for each composite. They are found together, since that takes a pass over the rows."""
        changes, by_shares, releases = zip(*(each.sensitivity() for each in composites), strict=True)
        by_unit = self.likelihood.by_unit(np.concatenate(changes), np.concatenate(by_shares))
        # Least squares has no covariance of its own to set beside the sandwich.
        return [
            Influence(own, own.T @ own / self.strata.weighting, release)
            for own, release in zip(np.hsplit(by_unit, len(composites)), releases, strict=True)
        ]

    @cached_property
    def strata(self) -> Strata:
        crosstabs = self.likelihood.crosstabs
        if not self.is_nested:
            return Strata.of_rows(crosstabs.unit_weights)
        between, within = (each / each.sum() for each in (crosstabs.paired_weights, crosstabs.unit_weights))
        mean_squares = np.array([[1, between @ (1 / crosstabs.sizes)], [0, 1]])
        return Strata(mean_squares, np.column_stack([between, within]), np.array([between @ between, 0]))

    @cached_property
    def variances(self) -> Variances:
        return self.observed.variances(self.weights)

    @cached_property
    def components(self) -> Components:
        common = self.weights @ self.observed.common @ self.weights
        return Components(self.variances.true, common, self.variances.total - common, len(self.weights))

    @cached_property
    def residuals(self) -> Floats:
        """(levels, items, items): the latent responses' correlations at each level, less the implied ones."""
        return residual_correlations(self.likelihood.moments, self.fit.point.matrices)

    @property
    def srmr(self) -> Floats:
        return srmr(self.residuals)

    @property
    def misfit_exceeds_chance(self) -> bool:
        """The residuals are larger, on average, than the correlations' standard errors."""
        n_items = self.model.n_items
        return -2 * self.fit.point.value > self.model.n_levels * n_items * (n_items - 1) / 2

    def without_each_item(self) -> dict[str, Floats]:
        """Omega of the sum that leaves out each item in turn, from the fit of all items."""
        variances = self.observed.variances(self.weights * (1 - np.eye(len(self.weights))))
        return {name: each(variances) for name, each in self.omega_formulas.items()}
