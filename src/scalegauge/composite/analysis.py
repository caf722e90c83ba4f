"""The coefficients that a sum score's fits give, with their intervals, and those to quote."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite import coefficients as formula
from scalegauge.composite import few_clusters, unequal_scatter
from scalegauge.composite.coefficients import BETWEEN, SUM, Formula, Variances, reliabilities
from scalegauge.composite.covariances import Covariances, alpha, alpha_variances, best_sum, omega
from scalegauge.composite.estimation import fit_nearby
from scalegauge.composite.fitting import Point
from scalegauge.composite.model_fits import ModelFits
from scalegauge.composite.models import structure_of
from scalegauge.composite.planning import Components
from scalegauge.composite.targets import Composite, Target, distributions
from scalegauge.composite.totals import FOR_MISFIT
from scalegauge.composite.uncertainty import SamplingDistribution, estimates
from scalegauge.errors import FitError
from scalegauge.inference.intervals import Estimate

if TYPE_CHECKING:
    from scalegauge.composite.bayes.posterior import Posteriors
    from scalegauge.composite.diary.analysis import Diary

NUISANCE_ICCS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)


class Analysis(ModelFits):
    """Each part is computed when it is first asked for."""

    @property
    def covariances(self) -> Covariances:
        """Those behind the quoted coefficients."""
        return self.targets[0].composite.source(self.targets[0].point)

    @cached_property
    def variances(self) -> Variances:
        """Those that give the quoted coefficients."""
        return self.covariances.variances(self.weights).with_more_true(self.missed_variance)

    @cached_property
    def fitted_components(self) -> Components:
        return Components.of(self.covariances, self.weights)

    @cached_property
    def components(self) -> Components:
        """Those that give the quoted coefficients."""
        return self.fitted_components.with_more_true(self.missed_variance)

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
            lower = self.reliabilities(self.with_pair(pair).covariances)
        except FitError:
            return None
        return (pair, lower) if (now - lower >= FOR_MISFIT).any() else None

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
        point, source = self.part_factors
        targets = [Target(point, Composite(omega, own, source), formulas) for own in named.weights.values()]
        found = {}
        for name, distribution in zip(named.groups, distributions(targets, self.anova, self.intervals), strict=True):
            found[name] = own = {each.name: each for each in estimates(formulas, distribution, self.intervals)}
            if "cluster_mean" in own:
                means = few_clusters.adjusted(
                    own["cluster_mean"], formulas["cluster_mean"], distribution, self.intervals
                )
                own["cluster_mean"] = self._with_own_scatters(means, named.weights[name], distribution)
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
            equal = self.fitted(structure_of(self.tau_equivalent())).point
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
        return self._estimates(targets, distributions(targets, self.anova, self.intervals))

    def _estimates(self, targets: Sequence[Target], found: Sequence[SamplingDistribution]) -> list[Estimate]:
        pairs = zip(targets, found, strict=True)
        return [each for target, own in pairs for each in estimates(target.formulas, own, self.intervals)]

    @cached_property
    def diary(self) -> "Diary | None":
        if "occasion" not in self.layout.levels:
            return None
        from scalegauge.composite.diary.analysis import Diary  # which others need not load

        return Diary(self.targets[0], self.distributions[0], self.anova, self.unit, self.intervals)

    @property
    def carried_over(self) -> float:
        """The share of the within factor's variance that autocorrelation passes off as variance between persons."""
        found = self.diary and self.diary.autocorrelation_matters and self.diary.autocorrelation
        return found.carried_over if found else 0.0

    @cached_property
    def frequentist(self) -> dict[str, Estimate]:
        found = self._estimates(self.targets, self.distributions) + (self.diary.coefficients if self.diary else [])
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
        return self._unadjusted | {own.name: own for own in (self.of_like_clusters, *self.headline.values()) if own}

    @property
    def quoted_names(self) -> dict[str, str]:
        """For each score, its coefficient among the first target's."""
        return dict(zip((score.name for score in self.scores), self.targets[0].formulas, strict=False))

    @cached_property
    def of_like_clusters(self) -> Estimate | None:
        """The reliability of cluster means, were the variance within the same in all."""
        if not (name := self.quoted_names.get("cluster_mean")):
            return None
        means = self._unadjusted[name + "_ar" * bool(self.diary and self.diary.autocorrelation_matters)]
        if means is not self.frequentist[means.name]:
            return means
        return few_clusters.adjusted(means, self.targets[0].formulas[name], self.distributions[0], self.intervals)

    @cached_property
    def headline(self) -> dict[str, Estimate]:
        """For each score, the coefficient to quote."""
        found = {score: self._unadjusted[name] for score, name in self.quoted_names.items()}
        if means := self.of_like_clusters:
            found["cluster_mean"] = self._with_own_scatters(means, self.weights, self.distributions[0])
        return found

    def _with_own_scatters(self, means: Estimate, weights: Floats, distribution: SamplingDistribution) -> Estimate:
        if self.model.n_levels > 2 and not self.diary:
            return means
        given = self.sample, self.layout, weights, distribution.estimate, self.anova, self.intervals.confidence
        return unequal_scatter.allowed_for(means, *given)

    def is_adjusted(self, score: str) -> bool:
        """Whether the score's quoted coefficient allows for few clusters, autocorrelation or unequal scatter."""
        return self.headline[score].name != self.quoted_names[score]

    @cached_property
    def missed_variance(self) -> Floats:
        """(levels,): what an adjustment of the means' coefficient, or a prior, adds to the sum's true variance."""
        if not (quoted := self.headline.get("cluster_mean")):
            return np.zeros(self.model.n_levels)
        plain, variances = (
            self.frequentist[unequal_scatter.plain_name(quoted.name)],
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
