"""The normal distribution of theta, with each person's own mean and SD."""

from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.kernel import Chunk, Curves
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.numerics.quadrature import powers_of


@dataclass(frozen=True)
class Normal:
    """`means` and `sds` are (persons,). Derivatives are by the mean, then by the log SD."""

    means: Floats
    sds: Floats

    @classmethod
    def of(cls, parameters: Parameters, predictors: Predictors) -> "Normal":
        means, sds = (np.full(len(predictors.groups), float(each)) for each in (parameters.mean, parameters.sd))
        if len(parameters.regression):
            means += predictors.covariates @ parameters.regression
            sds *= np.exp(predictors.of_spread @ parameters.spreads)
        for group in predictors.groups.T:
            means, sds = means + parameters.group_means[group], sds * np.exp(parameters.group_spreads[group])
        return cls(means, sds)

    def __getitem__(self, persons: slice) -> "Normal":
        return Normal(self.means[persons], self.sds[persons])

    def span(self, reach: float) -> tuple[float, float]:
        return (self.means - reach * self.sds).min(), (self.means + reach * self.sds).max()

    def joint(self, nodes: Floats, answers: tuple[Chunk, Curves] | None = None) -> tuple[Floats, Floats]:
        """The log of each node's mass, times any answers' likelihood, as (persons, nodes) plus (persons,)."""
        linear, square = self.means / self.sds**2, -0.5 / self.sds**2
        constants = np.log((nodes[1] - nodes[0]) / (np.sqrt(2 * np.pi) * self.sds)) - linear * self.means / 2
        if answers:
            return answers[0].log_likelihoods(answers[1], linear, square), constants
        return (np.outer(nodes, square) + linear).T * nodes, constants

    def moments(self, nodes: Floats, mix: Floats, degree: int) -> Floats:
        """(degree + 1, persons): the powers of the standardised theta, summed over the nodes with weights `mix`."""
        centre = (nodes[0] + nodes[-1]) / 2
        found = (powers_of(nodes - centre, degree).astype(mix.dtype) @ mix.T).astype(float, copy=False)
        for lowest in range(degree):  # the binomial theorem, by Horner's scheme
            found[lowest + 1 :] += (centre - self.means) * found[lowest:-1]
        for power in range(1, degree + 1):
            found[power:] /= self.sds
        return found

    def rates(self, first: Floats, second: Floats, total: float = 0) -> Floats:
        """(2, persons): the log density's derivatives, from weighted sums of theta and its square, and of 1."""
        gap = first - total * self.means
        return np.array([gap, second - self.means * (first + gap) - total * self.sds**2]) / self.sds**2

    def curvatures(self, means: Floats, variances: Floats, third: Floats, fourth: Floats) -> tuple[Floats, Floats]:
        """(2, 2, persons): the information if theta were known, and what its uncertainty costs.

        From the posteriors' means and central moments.
        """
        gap, precision = means - self.means, 1 / self.sds**2
        shared, of_square = third + 2 * gap * variances, fourth - variances**2 + 4 * gap * (third + gap * variances)
        complete = np.array([[np.ones_like(gap), 2 * gap], [2 * gap, 2 * (gap**2 + variances)]])
        return complete * precision, np.array([[variances, shared], [shared, of_square]]) * precision**2
