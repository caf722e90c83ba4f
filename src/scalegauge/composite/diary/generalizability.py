"""Variance components by restricted maximum likelihood, on the same likelihoods as the factor model.

The model of generalizability theory is the three-level model whose matrices each have one covariance and one
variance, and whose item means are random as well.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from scalegauge.arrays import Floats
from scalegauge.composite.diary.crossed import Crossed, CrossedEvaluation
from scalegauge.composite.diary.designs import WITHIN
from scalegauge.composite.diary.nested import Nested, NestedEvaluation
from scalegauge.composite.fitting import Fit, fit_from
from scalegauge.composite.likelihood import LOG_TWO_PI
from scalegauge.composite.structure import Factor, Structure

LEVELS = (0, 1, 2)


class CompoundSymmetry(Structure):
    """The parameters are each level's common variance, then each level's variance that is unique to an item."""

    def __init__(self, n_items: int) -> None:
        # The two factors only reserve the parameters and their bounds: the second stands for the identity matrix.
        factors = [Factor(LEVELS, np.ones(n_items), is_true_score=is_true) for is_true in (True, False)]
        super().__init__(np.zeros((3, n_items, n_items), bool), factors)
        self._shapes = np.concatenate(
            [np.eye(3)[:, :, None, None] * shape for shape in (np.ones((n_items, n_items)), np.eye(n_items))]
        )

    def _add_factors(self, matrices: Floats, parameters: Floats, true_only: bool) -> Floats:
        kept = slice(3 if true_only else None)
        return matrices + np.tensordot(parameters[kept], self._shapes[kept], 1)

    def pull_back(self, parameters: Floats, gradient: Floats, true_only: bool = False) -> Floats:
        return np.tensordot(self._shapes, gradient, 3) * np.repeat([1, not true_only], 3)

    def jacobian(self, parameters: Floats, basis: Floats | None = None) -> Floats:
        return self._shapes if basis is None else basis.T @ self._shapes @ basis

    def nearest(self, matrices: Floats) -> Floats:
        """A start: the matrices' mean covariances and what is left of their mean variances."""
        traces, n_items = matrices.trace(axis1=1, axis2=2), self.n_items
        common = (matrices.sum(axis=(1, 2)) - traces) / (n_items * (n_items - 1))
        return np.maximum(np.concatenate([common, traces / n_items - np.maximum(common, 0)]), 1e-4 * traces[WITHIN])


@dataclass(frozen=True)
class Restricted:
    """A likelihood with the item means integrated out: normal around a grand mean that has a flat prior.

    It ignores the mean that it is called with. `centre` (items,) is what was subtracted from the answers.
    """

    likelihood: Crossed | Nested
    centre: Floats

    def __call__(self, mean: Floats, matrices: Floats) -> "RestrictedEvaluation | None":
        at_zero = self.likelihood(0 * mean, matrices)
        return None if at_zero is None else RestrictedEvaluation(at_zero, self.centre)


class RestrictedEvaluation:
    """The variance of the item means, `item_variance`, is at its best value for these matrices."""

    def __init__(self, at_zero: CrossedEvaluation | NestedEvaluation, centre: Floats) -> None:
        self.at_zero, self.metric, self.mean_gradient = at_zero, at_zero.metric, np.zeros(len(centre))
        sampling = np.linalg.inv(self.metric.mean_information)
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
        return self.at_zero.at(self.mean).scores(means, matrices)


def _excess_variance(differences: Floats, errors: Floats) -> float:
    """The variance that independent normal `differences` have beyond their `errors`, by Fisher scoring."""
    variance = 0.0
    for _ in range(100 if len(errors) else 0):
        weights = (errors + variance) ** -2.0
        last, variance = variance, max(float(weights @ (differences**2 - errors) / weights.sum()), 0.0)
        if abs(variance - last) <= 1e-12 * variance:
            break
    return variance


def fit_components(likelihood: Crossed | Nested, centre: Floats, near: Floats) -> Fit:
    """REML, from a start `near` the matrices. A single item has one variance at each level; several have two."""
    if len(centre) == 1:
        structure = Structure(np.zeros((3, 1, 1), bool), [Factor(LEVELS, np.ones(1))])
        start = np.maximum(near.ravel(), 1e-4 * near.max())
    else:
        structure = CompoundSymmetry(len(centre))
        start = structure.nearest(near)
    return fit_from(Restricted(likelihood, centre), structure, np.concatenate([np.zeros(len(centre)), start]))
