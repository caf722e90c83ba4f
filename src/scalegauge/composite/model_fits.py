"""The models of a sum score's items, in any layout and under any likelihood, and which of them holds."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import compress, count
from typing import Self

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.bayes.settings import Sampler
from scalegauge.composite.coefficients import WITHIN
from scalegauge.composite.covariances import Covariances
from scalegauge.composite.dimensions import MeanSquares, Scree
from scalegauge.composite.estimation import ROUGH, fit_factors, fit_saturated
from scalegauge.composite.factor_count import LEVEL, SCREENING, FactorTests
from scalegauge.composite.fitting import TOLERANCE, Fit, Point
from scalegauge.composite.likelihoods import Likelihood
from scalegauge.composite.likelihoods.gaps import expected_totals
from scalegauge.composite.models import Model, Pair, structure_of
from scalegauge.composite.parameters import Structure
from scalegauge.composite.sample import well_conditioned
from scalegauge.composite.subscales import Subscales, fit_correlated
from scalegauge.composite.targets import Source, of_answers
from scalegauge.composite.totals import Exploration, score_reliabilities
from scalegauge.composite.uncertainty import Intervals
from scalegauge.errors import FitError

ALIKE = 1.25  # a ratio of two items' SDs


class SingularWithin(FitError):
    """The saturated fit failed. `involved` marks the items that come nearest to determining each other."""

    def __init__(self, matrices: Floats) -> None:
        super().__init__("The items' covariance matrix is singular.")
        scale = np.sqrt(np.abs(matrices.diagonal(0, 1, 2)).sum(axis=0)) + 1e-150
        values, vectors = np.linalg.eigh(matrices[WITHIN] / np.outer(scale, scale))
        self.n_levels, self.is_exact = len(matrices), bool(values[0] < 1e-6)
        self.involved = np.abs(vectors[:, 0]) > 0.1 * np.abs(vectors[:, 0]).max()


def _inadmissible_covariance(point: Point, model: Model) -> Pair | None:
    """The residual covariance that does most to give some sum of residuals a negative variance, if any does."""
    if model.correlated and model.bounded:
        values, vectors = np.linalg.eigh(point.at.residuals)
        harm = [
            vectors[level, i, 0] * vectors[level, j, 0] * point.at.residuals[level, i, j] * (values[level, 0] < -1e-9)
            for level, i, j in model.correlated
        ]
        if min(harm) < 0:
            return model.correlated[int(np.argmin(harm))]
    return None


class ModelFits:
    """The saturated and the assumed models are fitted at once, and the factors searched when first asked for.

    Args:
        model: None where the data allow no factor model, and only their own covariances are used.
        item_weights: (items,): the composite's weights, in the items' own units.
        groups: The items of each subscale, if the total has named parts.

    Attributes:
        weights: The same for the standardised answers, whose sum is in steps of `unit`.
        scores: Those of the layout that mean something for the construct.
        two_level: For three levels, rough fits of the same rows at two.
        dropped: The residual covariances of the given model for which there was no room.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        model: Model | None,
        item_weights: Floats,
        intervals: Intervals,
        sampler: Sampler | None = None,
        tolerance: float = TOLERANCE,
        groups: Mapping[str, tuple[int, ...]] | None = None,
    ) -> None:
        self.likelihood, self.sample, self.layout = likelihood, likelihood.sample, likelihood.layout
        self.item_weights, self.intervals, self.sampler, self.tolerance = item_weights, intervals, sampler, tolerance
        self.model = model or Model(len(self.layout.levels), self.sample.n_items)
        self.unit = float(np.abs(item_weights * self.sample.scale).max())
        self.weights = item_weights * self.sample.scale / self.unit
        levels = set(self.model.true_levels)
        self.scores = [score for score in self.layout.scores if levels.issuperset(compress(count(), score.true))]
        self.two_level = None
        if likelihood.two_level:
            simpler = model and replace(model, n_levels=2, bounded=True, correlated=())
            self.two_level = ModelFits(likelihood.two_level, simpler, item_weights, intervals, tolerance=ROUGH)
        self.saturated: Fit = fit_saturated(
            likelihood, tolerance, self.two_level.saturated.point if self.two_level else None
        )
        matrices = self.saturated.point.matrices
        if not self.saturated.converged:
            raise SingularWithin(matrices)
        self.anova = likelihood.anova(self.weights @ matrices @ self.weights)
        self.dropped: list[Pair] = []
        self.fit = model and self._fit_admissible()
        self.subscales = self._fit_subscales(groups) if groups and model else None

    def _fit_subscales(self, groups: Mapping[str, tuple[int, ...]]) -> Subscales:
        fit = fit_correlated(self.saturated.point, self.model, tuple(groups.values()))
        if not fit.converged:
            raise FitError(
                "The model with a factor for each subscale has no best fit that could be found. This happens when a "
                "subscale's items share nothing. Leave out --subscales to see which items go together."
            )
        return Subscales(groups, fit.point, self.model, self.weights)

    def _fit_admissible(self) -> Fit:
        if self.model.n_items == 2:
            self.model = self._of_two_items()
        fit = self.fitted(structure_of(self.model))
        while worst := _inadmissible_covariance(fit.point, self.model):
            self.dropped.append(worst)
            self.model = replace(self.model, correlated=tuple(pair for pair in self.model.correlated if pair != worst))
            fit = self.fitted(structure_of(self.model))
        # Least squares does not keep a saturated level positive definite.
        if self.likelihood.is_least_squares and fit.point.covariances.variances(self.weights).total[WITHIN] <= 0:
            raise FitError(
                "The polychoric correlations leave the sum score no variance within clusters, so they contradict each "
                "other. This happens with few rows or many gaps. Leave out --ordinal."
            )
        return fit

    def _of_two_items(self) -> Model:
        """With equal loadings. On different ranges that is in SDs, or the wider item would be nearly all error."""
        matrices, signs = self.saturated.point.matrices, np.sign(self.weights)
        if signs.prod() < 0 < matrices[:, 0, 1].sum():  # a difference of items that go together
            signs = np.ones(2)
        units = self.likelihood.units(matrices)
        return self._with_loadings(signs / units if units.max() < ALIKE * units.min() else signs)

    def tau_equivalent(self) -> Model:
        """The model with loadings that are equal in the items' own units."""
        return self._with_loadings(np.sign(self.weights) / self.likelihood.units(self.saturated.point.matrices))

    def _with_loadings(self, loadings: Floats) -> Model:
        return replace(self.model, equal_loadings=tuple(loadings / np.sqrt(np.mean(loadings**2))))

    def attempt(self, structure: Structure) -> Fit:
        """Another model of the same data. The caller checks `converged`."""
        return fit_factors(structure, self.saturated.point, self.anova, self.tolerance)

    def fitted(self, structure: Structure) -> Fit:
        fit = self.attempt(structure)
        if fit.converged:
            return fit
        fix = "Check" if structure.bounded else "Leave out --unbounded, or check"
        raise FitError(
            "The factor model has no best fit that could be found for these answers. This happens when the items "
            f"share no common factor, or the data are too few. {fix} that the items belong to one scale."
        )

    @property
    def point(self) -> Point:
        """The one-factor model's, if there is one."""
        return (self.fit or self.saturated).point

    @property
    def loglik(self) -> float:
        return self.point.value + self.sample.log_jacobian(self.layout.row_weights)

    def reliabilities(self, covariances: Covariances) -> Floats:
        return score_reliabilities(covariances, self.weights, self.scores)

    @property
    def assumed(self) -> Point:
        """The fit of the factors that the user named, or else of one."""
        return self.subscales.point if self.subscales else self.point

    @cached_property
    def factor_tests(self) -> FactorTests:
        return FactorTests(self.saturated.point, self.anova, self._mean_squares, self.weights)

    @cached_property
    def exploration(self) -> Exploration | None:
        """The search for factors, where the assumed ones fail at some level."""
        if not self.fit or self.model.n_items < 3 or self.model.construct == "shared-configural":
            return None
        found = Exploration(self.saturated.point, self.model, self.factor_tests, self.screes)
        return found if found.misfitting(self.assumed, LEVEL if self.subscales else SCREENING) else None

    @cached_property
    def unrestricted(self) -> Exploration | None:
        """The factors that were found, if they take the place of the assumed ones."""
        found = self.exploration
        return found if found and found.replaces(self.assumed.covariances, self.scores, bool(self.subscales)) else None

    @cached_property
    def part_factors(self) -> tuple[Point, Source]:
        """The factors that say what is error in a subscale's sum: the named ones, unless those found differ."""
        named, found = self.subscales, self.exploration
        assert named
        parts = np.array(list(named.weights.values()))
        free, assumed = found and found.for_parts(parts), named.point.covariances
        if found and free and (self.unrestricted or found.replaces_in_parts(free, assumed, self.scores, parts)):
            return found.saturated, free
        return named.point, of_answers

    def with_pair(self, pair: tuple[int, int]) -> Self:
        """What the user would get by naming this pair too."""
        other, added = copy(self), [(level, *pair) for level in self.model.factor_levels]
        other.__dict__ = {name: own for name, own in vars(self).items() if not hasattr(type(self), name)}  # none cached
        other.model, other.dropped = replace(self.model, correlated=tuple(sorted({*self.model.correlated, *added}))), []
        other.fit = other._fit_admissible()
        return other

    @cached_property
    def _mean_squares(self) -> MeanSquares:
        return MeanSquares.of(self.saturated.point, self.anova)

    @cached_property
    def screes(self) -> list[Scree]:
        """Parallel analysis, for each level."""
        return self._mean_squares.screes(self.intervals.seed)

    def sums(self, answers: Floats, item_weights: Floats) -> Floats:
        """Each row's composite. A missing answer counts as what the row's other answers predict."""
        if not self.sample.n_missing.any():
            return answers @ item_weights
        covariance = self.saturated.point.covariances.total.sum(axis=0) * np.outer(self.sample.scale, self.sample.scale)
        if self.likelihood.is_least_squares:
            covariance = well_conditioned(covariance, 0.05)
        return expected_totals(answers, self.likelihood.item_means(self.saturated.point.mean), covariance, item_weights)
