"""Least squares around estimated covariances, such as the pairwise ones that serve fewer rows than items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.layouts import Layout
from scalegauge.composite.likelihoods import Likelihood, quadratic_forms
from scalegauge.composite.likelihoods.information import DiagonalInformation
from scalegauge.composite.sample import Sample, weighted_scatter


class LeastSquares(Likelihood):
    """`weights` (levels, levels, items, items) are the information, as `DiagonalInformation` has it."""

    is_least_squares = True
    targets: Floats
    weights: Floats

    def moments(self) -> Floats:
        return self.targets

    def __call__(self, mean: Floats, matrices: Floats) -> "_Evaluation":
        return _Evaluation(self, matrices)

    def weighted(self, matrices: Floats) -> Floats:
        return np.einsum("lmab,...mab->...lab", self.weights, matrices)

    def by_unit(self, changes: Floats, by_thresholds: Floats) -> Floats:
        """(units, k): each unit's effect on the slopes of the value along k `changes` (k, levels, items, items).

        To these are added functions of any thresholds, with derivatives `by_thresholds` (k, :).
        """
        raise NotImplementedError


@dataclass(frozen=True)
class _Evaluation:
    data: LeastSquares
    matrices: Floats
    mean_gradient = np.empty(0)

    @property
    def information(self) -> DiagonalInformation:
        unit = np.eye(self.matrices.shape[1])
        return DiagonalInformation(unit, unit, 0 * unit[0], self.data.weights, np.empty((0, 0)), True)

    @property
    def value(self) -> float:
        return -float(np.vdot(self.gradient, self.data.targets - self.matrices)) / 2

    @cached_property
    def gradient(self) -> Floats:
        return self.data.weighted(self.data.targets - self.matrices)

    @property
    def determinant_gradient(self) -> Floats:
        return self.data.weighted(self.matrices)

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        return self.data.by_unit(matrices, means)


class Pairwise(LeastSquares):
    """The independent units are the rows, which count `counts` times."""

    def __init__(self, sample: Sample, layout: Layout, counts: Floats | float = 1.0) -> None:
        self.sample, self.layout, self.row_weights = sample, layout, layout.row_weights * counts
        self.seen = 1.0 - sample.missing
        self.weights = np.maximum(weighted_scatter(self.seen, self.row_weights), 1e-9)[None, None]
        self.mean = self.row_weights @ sample.values / self.weights[0, 0].diagonal()
        self.deviations = (sample.values - self.mean) * self.seen
        self.targets = weighted_scatter(self.deviations, self.row_weights) / self.weights[0]

    def reweighted(self, counts: Floats) -> "Pairwise":
        return Pairwise(self.sample, self.layout, counts)

    def item_means(self, mean: Floats) -> Floats:
        return super().item_means(self.mean)

    def by_unit(self, changes: Floats, by_thresholds: Floats) -> Floats:
        products = quadratic_forms(self.deviations, changes[:, 0])
        return (products - quadratic_forms(self.seen, changes[:, 0] * self.targets)) * self.row_weights[:, None]
