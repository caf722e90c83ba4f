"""The normal likelihood of several groups of rows, whose means are modelled too.

Each row gets a last item that is always 1. The rows' second moments are then [[covariance + mean mean', mean],
[mean', 1]], and their likelihood around zero is the usual one but for a constant. So a model of means is a parameter
table like any other, in which the groups take the place of the levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.layouts import Layout
from scalegauge.composite.likelihoods import LOG_TWO_PI, Evaluation, Likelihood, Scoring
from scalegauge.composite.likelihoods.information import add_block, dense_step
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.parameters import Matrices, Structure
from scalegauge.composite.sample import Sample


def second_moments(mean: Floats, covariance: Floats) -> Floats:
    return np.pad(covariance, (0, 1)) + np.outer(*[np.append(mean, 1)] * 2)


def mean_and_covariance(moments: Floats) -> tuple[Floats, Floats]:
    mean = moments[..., :-1, -1]
    return mean, moments[..., :-1, :-1] - mean[..., :, None] * mean[..., None, :]


class Groups(Likelihood):
    """`rows` are those of each group. The sampling `weights` keep their ratios across the groups."""

    def __init__(self, sample: Sample, rows: Sequence[Ints], weights: Floats | None) -> None:
        self.sample, self.rows = sample, rows
        self.weights = (
            np.ones(len(sample.values)) if weights is None else weights / weights[np.concatenate(rows)].mean()
        )
        values, missing = (
            np.pad(sample.values, [(0, 0), (0, 1)], constant_values=1),
            np.pad(sample.missing, [(0, 0), (0, 1)]),
        )
        self.groups = [self._of(Sample(values[own], missing[own], sample.centre, sample.scale), own) for own in rows]
        self.sizes = np.array([self.weights[own].sum() for own in rows])
        used = np.concatenate(rows)
        self.log_jacobian = -float(self.weights[used] @ ~sample.missing[used] @ np.log(sample.scale))

    def _of(self, sample: Sample, rows: Ints) -> OneLevel:
        plain = OneLevel(sample, Layout(len(rows)))
        return plain if (self.weights[rows] == 1).all() else plain.reweighted(self.weights[rows])

    def alone(self, group: int) -> OneLevel:
        """The usual likelihood of one group."""
        sample, rows = self.sample, self.rows[group]
        return self._of(Sample(sample.values[rows], sample.missing[rows], sample.centre, sample.scale), rows)

    def __call__(self, mean: Floats, matrices: Floats) -> "_Evaluation | None":
        zero = np.zeros(matrices.shape[1])
        found = [own for group, matrix in zip(self.groups, matrices, strict=True) if (own := group(zero, matrix[None]))]
        return _Evaluation(self, matrices, found) if len(found) == len(matrices) else None


class _Evaluation:
    def __init__(self, data: Groups, matrices: Floats, groups: Sequence[Evaluation]) -> None:
        self.data, self.matrices, self.mean_gradient = data, matrices, np.empty(0)
        self.value = sum(own.value for own in groups) + data.sizes.sum() * (1 + LOG_TWO_PI) / 2
        self.gradient = np.concatenate([own.gradient for own in groups])
        self.determinant_gradient = np.concatenate([own.determinant_gradient for own in groups])

    @cached_property
    def information(self) -> "_Information":
        coverage = [group.sample.coverage.mean() for group in self.data.groups]
        return _Information(np.linalg.inv(np.linalg.cholesky(self.matrices)).swapaxes(1, 2), self.data.sizes * coverage)

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        raise NotImplementedError("The units are those of invariance.sandwich.")


@dataclass(frozen=True)
class _Information:
    """That of as many complete rows as `sizes` says. Each group's basis whitens its matrix."""

    bases: Floats
    sizes: Floats
    is_exact = False
    of_means = np.empty((0, 0))

    @property
    def is_degenerate(self) -> bool:
        return bool(np.abs(self.bases).max() > 3e4)

    def scoring(self, structure: Structure, at: Matrices, semidefinite: bool = False) -> Scoring:
        information = np.zeros((structure.size, structure.size))
        for group, (basis, size) in enumerate(zip(self.bases, self.sizes, strict=True)):
            labels, left, right = structure.derivatives(at, group, basis)
            mixed = left @ right.T
            add_block(information, labels, labels, size * ((left @ left.T) * (right @ right.T) + mixed * mixed.T))
        return partial(dense_step, information, structure.constraints)
