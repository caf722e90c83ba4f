"""The whole analysis of a sum score, in any layout and under any likelihood: the fits, and their coefficients."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite import coefficients as formula
from scalegauge.composite import few_clusters
from scalegauge.composite.bayes.settings import Sampler
from scalegauge.composite.coefficients import BETWEEN, SUM, WITHIN, Formula, Variances, reliabilities
from scalegauge.composite.covariances import Covariances, alpha, alpha_variances, best_sum, omega
from scalegauge.composite.dimensions import MeanSquares, Scree
from scalegauge.composite.estimation import ROUGH, fit_factors, fit_nearby, fit_saturated
from scalegauge.composite.factor_count import LEVEL, SCREENING, FactorTests
from scalegauge.composite.fitting import TOLERANCE, Fit, Point
from scalegauge.composite.likelihoods import Likelihood
from scalegauge.composite.likelihoods.gaps import expected_totals
from scalegauge.composite.models import Model, Pair, structure_of
from scalegauge.composite.parameters import Structure
from scalegauge.composite.planning import Components
from scalegauge.composite.sample import well_conditioned
from scalegauge.composite.subscales import Subscales, fit_correlated
from scalegauge.composite.targets import Composite, Target, distributions
from scalegauge.composite.totals import FOR_MISFIT, Exploration, score_reliabilities
from scalegauge.composite.uncertainty import Intervals, SamplingDistribution, estimates
from scalegauge.errors import FitError
from scalegauge.inference.intervals import Estimate

if TYPE_CHECKING:
    from scalegauge.composite.bayes.posterior import Posteriors
    from scalegauge.composite.diary.analysis import Diary

NUISANCE_ICCS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)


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


class Analysis:
    """Each part is computed when it is first asked for.

    Args:
        model: None where the data allow no factor model, and only their own covariances are used.
        item_weights: (items,): the composite's weights, in the items' own units.
        groups: The items of each subscale, if the total has named parts.

    Attributes:
        weights: The same for the standardised answers, whose sum is in steps of `unit`.
        scores: Those of the layout that mean something for the construct.
        two_level: For three levels, a rough analysis of the same rows at two.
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
        self.scores = [score for score in self.layout.scores if levels.issuperset(np.flatnonzero(score.true))]
        self.two_level = None
        if likelihood.two_level:
            simpler = model and replace(model, n_levels=2, bounded=True, correlated=())
            self.two_level = Analysis(likelihood.two_level, simpler, item_weights, intervals, tolerance=ROUGH)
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
            self.model = self._tau_equivalent()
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

    def _tau_equivalent(self) -> Model:
        """The model with loadings that are equal in the items' own units."""
        loadings = np.sign(self.weights) / self.likelihood.units(self.saturated.point.matrices)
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

    @property
    def covariances(self) -> Covariances:
        """Those behind the quoted coefficients."""
        return self.targets[0].composite.source(self.targets[0].point)

    @cached_property
    def variances(self) -> Variances:
        """Those that give the quoted coefficients."""
        return self.covariances.variances(self.weights).with_more_true(self.missed_variance)

    @cached_property
    def components(self) -> Components:
        return Components.of(self.covariances, self.weights).with_more_true(self.missed_variance)

    def reliabilities(self, covariances: Covariances) -> Floats:
        return score_reliabilities(covariances, self.weights, self.scores)

    @property
    def assumed(self) -> Point:
        """The fit of the factors that the user named, or else of one."""
        return self.subscales.point if self.subscales else self.point

    @cached_property
    def exploration(self) -> Exploration | None:
        """The search for factors, where the assumed ones fail at some level."""
        if not self.fit or self.model.n_items < 3 or self.model.construct == "shared-configural":
            return None
        tests = FactorTests(self.saturated.point, self.anova, self._mean_squares, self.weights)
        found = Exploration(self.saturated.point, self.model, tests, self.screes)
        return found if found.misfitting(self.assumed, LEVEL if self.subscales else SCREENING) else None

    @cached_property
    def unrestricted(self) -> Exploration | None:
        """The factors that were found, if they take the place of the assumed ones."""
        found = self.exploration
        return found if found and found.replaces(self.assumed.covariances, self.scores, bool(self.subscales)) else None

    @cached_property
    def inflating_pair(self) -> tuple[tuple[int, int], Floats] | None:
        """Two items that share more than the factors explain, and the scores' reliabilities if that is error."""
        if self.subscales or not (found := self.exploration):
            return None
        now, pair = self.reliabilities(self.covariances), found.closest_pair(bool(self.unrestricted))
        if self.unrestricted:  # where a cheap look comes first
            lower = self.reliabilities(found.source.with_pair(pair)(found.saturated)) if pair else now
            pair = pair if (now - lower >= FOR_MISFIT).any() else found.lone_pair
        if not pair:
            return None
        try:
            lower = self.reliabilities(self._with_pair(pair).covariances)
        except FitError:
            return None
        return (pair, lower) if (now - lower >= FOR_MISFIT).any() else None

    def _with_pair(self, pair: tuple[int, int]) -> "Analysis":
        """What the user would get by naming this pair too."""
        other, added = copy(self), [(level, *pair) for level in self.model.factor_levels]
        other.__dict__ = {name: own for name, own in vars(self).items() if not hasattr(Analysis, name)}  # none cached
        other.model, other.dropped = replace(self.model, correlated=tuple(sorted({*self.model.correlated, *added}))), []
        other.fit = other._fit_admissible()
        return other

    @cached_property
    def targets(self) -> list[Target]:
        """The first has the coefficients to quote."""
        several: dict[str, tuple[Point, Composite]] = {}
        if found := self.unrestricted:
            several["omega_unrestricted" if self.subscales else "omega_total"] = found.saturated, found.total
        if self.subscales:
            several["omega_total"] = self.subscales.point, Composite(omega, self.weights)
            several["omega_hierarchical"] = self.subscales.hierarchical(self.weights)
        elif found and max(found.counts.values()) > 1:
            several["omega_hierarchical"] = found.saturated, found.hierarchical
        return [*(Target(*own, reliabilities(name, self.scores)) for name, own in several.items()), *self.one_factor]

    @cached_property
    def parts(self) -> dict[str, dict[str, Estimate]]:
        """For each subscale and score, the reliability of the subscale's own sum."""
        if not (named := self.subscales):
            return {}
        formulas = {score.name: score.reliability for score in self.scores}
        targets = [Target(named.point, Composite(omega, own), formulas) for own in named.weights.values()]
        found = {}
        for name, distribution in zip(named.groups, distributions(targets, self.anova, self.intervals), strict=True):
            found[name] = own = {each.name: each for each in estimates(formulas, distribution, self.intervals)}
            if "cluster_mean" in own:
                own["cluster_mean"] = few_clusters.adjusted(
                    own["cluster_mean"], formulas["cluster_mean"], distribution, self.intervals
                )
        return found

    @cached_property
    def one_factor(self) -> list[Target]:
        """Omega and its kin first, then the coefficients that need no model."""
        point, saturated, model, scores = self.point, self.saturated.point, self.model, self.scores
        from_saturated = {} if model.construct == "shared-configural" else reliabilities("alpha", scores)
        if model.n_levels > 1 and BETWEEN in model.true_levels:
            from_saturated |= {"icc1": formula.level_share, "icc2": self.layout.scores[1].icc}
        of_covariances = Target(saturated, Composite(alpha, self.weights), from_saturated)
        if not self.fit:
            return [of_covariances]
        of_latent: dict[str, Formula] = {"icc_latent": formula.latent_icc} if len(model.true_levels) > 1 else {}
        targets = [Target(point, Composite(omega, self.weights), reliabilities("omega", scores))]
        if self.likelihood.is_least_squares:
            of_latent |= reliabilities("omega_latent", scores) if model.n_levels == 1 else {}
            targets += [Target(point, Composite(omega, self.item_weights, Point.implied), of_latent)] * bool(of_latent)
        else:
            of_latent |= {"omega_b_latent": formula.latent_between} if model.true_levels == [0, 1] else {}
            targets = [replace(targets[0], formulas={**targets[0].formulas, **of_latent}), of_covariances]
        if model.n_levels == 1:
            targets.insert(1, Target(point, Composite(best_sum, self.weights, Point.implied), {"H": SUM.reliability}))
        if model.n_levels == 1 and not self.likelihood.is_least_squares:
            equal = self.fitted(structure_of(self._tau_equivalent())).point
            targets.append(Target(equal, Composite(omega, self.weights), {"omega_tau": SUM.reliability}))
        return targets

    @cached_property
    def point_estimates(self) -> dict[str, float]:
        """The targets' coefficients without their intervals, and before any adjustment."""
        at_fit = ((own.formulas, Variances.unstack(own.composite(own.point).values)) for own in self.targets)
        return {name: float(each(variances)) for formulas, variances in at_fit for name, each in formulas.items()}

    @cached_property
    def distributions(self) -> list[SamplingDistribution]:
        return distributions(self.targets, self.anova, self.intervals)

    def estimates(self, targets: Sequence[Target]) -> list[Estimate]:
        """The targets' coefficients, with intervals."""
        found = self.distributions if targets is self.targets else distributions(targets, self.anova, self.intervals)
        pairs = zip(targets, found, strict=True)
        return [each for target, own in pairs for each in estimates(target.formulas, own, self.intervals)]

    @cached_property
    def diary(self) -> "Diary | None":
        if "occasion" not in self.layout.levels:
            return None
        from scalegauge.composite.diary.analysis import Diary  # which others need not load

        return Diary(self.targets[0], self.distributions[0], self.anova, self.unit, self.intervals)

    @cached_property
    def frequentist(self) -> dict[str, Estimate]:
        found = self.estimates(self.targets) + (self.diary.coefficients if self.diary else [])
        return {each.name: each for each in found}

    @cached_property
    def posteriors(self) -> "Posteriors | None":
        if not self.sampler:
            return None
        from scalegauge.composite.bayes.posterior import Posteriors  # which others need not load

        cranford = (
            [Target(self.saturated.point, Composite(alpha, self.weights), self.diary.cranford)] if self.diary else []
        )
        # Only a model that holds can stand in for the saturated one.
        holds = not self.unrestricted and not self.subscales
        targets = [own for own in (*self.one_factor, *cranford) if holds or own.point is not self.saturated.point]
        return Posteriors(targets, self.saturated.point, self.anova, self.sampler, self.intervals)

    @cached_property
    def _unadjusted(self) -> dict[str, Estimate]:
        return self.frequentist | (self.posteriors.estimates if self.posteriors else {})

    @cached_property
    def coefficients(self) -> dict[str, Estimate]:
        return self._unadjusted | {own.name: own for own in self.headline.values()}

    @property
    def quoted_names(self) -> dict[str, str]:
        """For each score, its coefficient among the first target's."""
        return dict(zip((score.name for score in self.scores), self.targets[0].formulas, strict=False))

    @cached_property
    def headline(self) -> dict[str, Estimate]:
        """For each score, the coefficient to quote."""
        found = {score: self._unadjusted[name] for score, name in self.quoted_names.items()}
        if name := self.quoted_names.get("cluster_mean"):
            means = self._unadjusted[name + "_ar" * bool(self.diary and self.diary.autocorrelation_matters)]
            if means is self.frequentist[means.name]:
                means = few_clusters.adjusted(
                    means, self.targets[0].formulas[name], self.distributions[0], self.intervals
                )
            found["cluster_mean"] = means
        return found

    @cached_property
    def missed_variance(self) -> Floats:
        """(levels,): what an adjustment for few clusters, or a prior, adds to the sum's true variance."""
        if not (quoted := self.headline.get("cluster_mean")):
            return np.zeros(self.model.n_levels)
        plain, variances = (
            self.frequentist[quoted.name.removesuffix(few_clusters.SUFFIX)],
            self.distributions[0].estimate,
        )
        return few_clusters.missed_variance(variances, self.layout.scores[1], plain.estimate, quoted.estimate)

    @cached_property
    def shares(self) -> list[Estimate]:
        """Each level's share of the sum score's variance."""
        formulas = {name: partial(formula.level_share, level=level) for level, name in enumerate(self.layout.levels)}
        return estimates(formulas, self.distributions[0], self.intervals)

    def own_means(self, level: int) -> Floats:
        """The reliability of each unit's mean, at its own size."""
        if self.diary and self.diary.autocorrelation_matters:
            return self.diary.own_means(self.variances)
        return self.layout.own_means(level).reliability(self.distributions[0].estimate if level else self.variances)

    def without_each_item(self) -> dict[str, Floats]:
        """Omega and alpha of the sum that leaves out each item in turn, from the fits of all items."""
        weights, found = self.weights * (1 - np.eye(len(self.weights))), dict[str, Floats]()
        for prefix in ("omega", "alpha"):
            if prefix + self.scores[0].suffix in self.frequentist:
                covariances = self.covariances if prefix == "omega" else self.saturated.point.covariances
                variances = (
                    covariances.variances(weights) if prefix == "omega" else alpha_variances(covariances.total, weights)
                )
                found |= {name: each(variances) for name, each in reliabilities(prefix, self.scores).items()}
        return found

    def at_nuisance_iccs(self) -> dict[float, Estimate | None]:
        """The coefficient of a shared construct under other assumptions; None where no fit exists."""
        iccs = sorted({*NUISANCE_ICCS, self.model.nuisance_icc})
        structures = (structure_of(replace(self.model, nuisance_icc=icc)) for icc in iccs)
        fits = dict(zip(iccs, (fit_nearby(self.point, own, self.saturated.point) for own in structures), strict=True))
        targets = {icc: replace(self.targets[0], point=fit.point) for icc, fit in fits.items() if fit.converged}
        return dict.fromkeys(iccs) | dict(zip(targets, self.estimates(list(targets.values())), strict=True))

    @cached_property
    def _mean_squares(self) -> MeanSquares:
        return MeanSquares.of(self.saturated.point, self.anova)

    @cached_property
    def screes(self) -> list[Scree]:
        """Parallel analysis, for each level."""
        return self._mean_squares.screes(self.intervals.seed)

    def sums(self, answers: Floats, item_weights: Floats) -> Floats:
        """Each row's composite. A missing answer counts as what the row's other answers predict."""
        covariance = self.saturated.point.covariances.total.sum(axis=0) * np.outer(self.sample.scale, self.sample.scale)
        if self.likelihood.is_least_squares:
            covariance = well_conditioned(covariance, 0.05)
        return expected_totals(answers, self.likelihood.item_means(self.saturated.point.mean), covariance, item_weights)
