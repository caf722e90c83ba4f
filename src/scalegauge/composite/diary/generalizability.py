"""Variance components by restricted maximum likelihood, on the same likelihoods as the factor model.

The model of generalizability theory is the three-level model whose matrices each have one covariance and one
variance, and whose item means are random as well.
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import helmert

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import WITHIN, Formula, Score, Size, Variances, ratio
from scalegauge.composite.covariances import omega
from scalegauge.composite.fitting import Fit, fit_from
from scalegauge.composite.likelihoods import LOG_TWO_PI, Likelihood
from scalegauge.composite.likelihoods.crossed import Crossed, CrossedEvaluation
from scalegauge.composite.likelihoods.nested import Nested, NestedEvaluation
from scalegauge.composite.models import compound_symmetry
from scalegauge.composite.planning import Components, fewest
from scalegauge.composite.sample import Sample
from scalegauge.composite.three_levels import OCCASION, PERSON
from scalegauge.composite.uncertainty import SamplingDistribution, influences, sampling_distribution
from scalegauge.errors import FitError


def fixed_occasions(variances: Variances, n_occasions: Size) -> Floats:
    """RkF. Here and in RkR the person's whole variance is true score, its item-specific part included."""
    error = variances.total[WITHIN] - variances.true[WITHIN]
    return ratio(variances.total[PERSON], variances.total[PERSON] + error / n_occasions)


def random_occasions(variances: Variances, n_occasions: Size) -> Floats:
    """RkR."""
    error = variances.true[OCCASION] + variances.total[WITHIN]
    return ratio(variances.total[PERSON], variances.total[PERSON] + error / n_occasions)


def cranford_formulas(n_occasions: Size) -> dict[str, Formula]:
    """The generalizability coefficients of Cranford et al. (2006)."""
    return {
        "RkF": partial(fixed_occasions, n_occasions=n_occasions),
        "R1F": partial(fixed_occasions, n_occasions=1),
        "R1R": partial(random_occasions, n_occasions=1),
        "RkR": partial(random_occasions, n_occasions=n_occasions),
        "Rc": Score("change", "", (0, 0, 1), (0, 0, 1)).reliability,
    }


class Restricted(Likelihood):
    """A likelihood of another `sample` of the same rows, with the item means integrated out.

    They are normal around a grand mean that has a flat prior.
    """

    accuracy = 0.0  # a component may be tiny, and is reported by itself

    def __init__(self, like: Likelihood, sample: Sample) -> None:
        assert isinstance(like, Crossed | Nested)
        self.plain = Crossed(sample, like.layout) if isinstance(like, Crossed) else Nested(sample, like.layout)
        self.sample, self.layout = sample, like.layout

    def __call__(self, mean: Floats, matrices: Floats) -> "RestrictedEvaluation | None":
        at_zero = self.plain(np.zeros(self.sample.n_items), matrices)
        return None if at_zero is None else RestrictedEvaluation(at_zero, self.sample.centre)


class RestrictedEvaluation:
    """The variance of the item means, `item_variance`, is at its best value for these matrices."""

    def __init__(self, at_zero: CrossedEvaluation | NestedEvaluation, centre: Floats) -> None:
        self.at_zero, self.information, self.mean_gradient = at_zero, at_zero.information, np.empty(0)
        sampling = np.linalg.inv(self.information.of_means)
        means = sampling @ at_zero.mean_gradient
        errors, axes = np.linalg.eigh(helmert(len(centre)) @ sampling @ helmert(len(centre)).T)
        contrasts = axes.T @ helmert(len(centre))
        differences = contrasts @ (centre + means)
        self.item_variance = _excess_variance(differences, errors)
        totals = errors + self.item_variance
        deviance = np.log(len(centre)) + np.log(totals).sum() + differences @ (differences / totals) - LOG_TWO_PI
        self.value = at_zero.value + (at_zero.mean_gradient @ means + np.linalg.slogdet(sampling)[1] - deviance) / 2
        gain = sampling @ contrasts.T / totals
        self.mean, self.mean_covariance = means - gain @ differences, sampling - gain @ contrasts @ sampling

    @property
    def determinant_gradient(self) -> Floats:
        return self.at_zero.determinant_gradient

    @cached_property
    def gradient(self) -> Floats:
        """The posterior expectation of the plain gradient. That is quadratic in the mean, so a simplex is exact."""
        values, vectors = np.linalg.eigh(self.mean_covariance)
        n_corners = len(values) + 1
        corners = self.mean + helmert(n_corners).T @ (vectors * np.sqrt(np.maximum(values, 0) * n_corners)).T
        return np.mean([self.at_zero.at(corner).gradient for corner in corners], axis=0)

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        return self.at_zero.at(self.mean).scores(np.zeros((len(matrices), len(self.mean))), matrices)


def _excess_variance(differences: Floats, errors: Floats) -> float:
    """The variance that independent normal `differences` have beyond their `errors`, by Fisher scoring."""
    variance = 0.0
    for _ in range(100 if len(errors) else 0):
        weights = (errors + variance) ** -2.0
        last, variance = variance, max(float(weights @ (differences**2 - errors) / weights.sum()), 0.0)
        if abs(variance - last) <= 1e-12 * variance:
            break
    return variance


def fit_components(like: Likelihood, sample: Sample, near: Floats) -> Fit:
    """REML, from a start `near` the matrices. The sample's `centre` is in the units of its values."""
    n_items, traces = sample.n_items, near.trace(axis1=1, axis2=2)
    common = (near.sum(axis=(1, 2)) - traces) / (n_items * (n_items - 1)) if n_items > 1 else traces
    structure, start = compound_symmetry(3, n_items), np.append(common, traces / n_items - np.maximum(common, 0))
    return fit_from(Restricted(like, sample), structure, np.maximum(start, 1e-4 * traces[WITHIN])[: structure.size])


def score_components(like: Likelihood, sums: Floats, near: Floats) -> Floats:
    """(levels,): the observed sums' variance components, without the factor model; NaN if there are none."""
    if not np.ptp(sums) > 1e-9 * np.abs(sums).max():
        return np.full(3, np.nan)
    sample = Sample.of(sums[:, None])
    fit = fit_components(like, sample, (near / np.abs(near).sum())[:, None, None])
    return fit.parameters * sample.scale**2 if fit.converged else np.full(3, np.nan)


class GStudy:
    """The generalizability study of the items times their `weights`, whose sum is in steps of `unit`."""

    def __init__(self, like: Crossed, weights: Floats, unit: float, near: Floats) -> None:
        own, n_items = like.sample, len(weights)
        sample = replace(own, values=own.values * weights, centre=own.centre * weights / own.scale)
        self.fit = fit_components(like, sample, near * np.outer(weights, weights))
        if not self.fit.converged:
            raise FitError(
                "The variance components have no restricted maximum likelihood that could be found for these "
                "answers. This happens when the data are very few. Add data, or analyse them at two levels."
            )
        assert isinstance(self.fit.point.evaluation, RestrictedEvaluation)
        common, unique = self.fit.parameters.reshape(2, 3) * unit**2
        self.components = Components(common * n_items**2, common * n_items**2, unique * n_items, n_items)
        names = ["person", "time", "item", "person_by_time", "person_by_item", "time_by_item", "residual"]
        of_items = self.fit.point.evaluation.item_variance * unit**2
        self.variances = dict(zip(names, [*common[:WITHIN], of_items, common[WITHIN], *unique], strict=True))

    def distribution(self, seed: int) -> SamplingDistribution:
        point = self.fit.point
        statistic = omega(point.covariances, np.ones(self.components.n_items))
        anova = replace(point.problem.likelihood.anova(statistic.values[3:]), lost=np.zeros(3))
        # Under compound symmetry, as under the saturated model, misfit does not change the curvature.
        (found,) = influences(point, [statistic], anova.design_effect, may_misfit=False)
        return sampling_distribution(statistic.values, found, anova, seed)

    def occasions_needed(self, target: float) -> int | None:
        return fewest(partial(random_occasions, self.components.variances(self.components.n_items)), target)

    def decisions(self, days: Ints) -> dict[str, Floats]:
        """Cranford's coefficients for each number of `days`, with half, as many and up to three times as many items."""
        lengths = np.unique(np.ceil(self.components.n_items * np.array([0.5, 1, 1.5, 2, 3])).astype(int))
        n_days, n_items = (each.ravel() for each in np.meshgrid(days, lengths, indexing="ij"))
        formulas, variances = cranford_formulas(n_days), self.components.variances(n_items)
        return {"days": n_days, "items": n_items} | {name: formulas[name](variances) for name in ("RkF", "RkR", "Rc")}
