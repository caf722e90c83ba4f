"""Maps from the sampler's unbounded coordinates to the pieces of a model.

Each map is built at one point. It holds the `value` there and the `log_density` of the coordinates under the prior,
Jacobian included and constants left out. `back` turns a gradient by the value into the gradient, by the coordinates,
of that function plus the log density. All but `Means` take several points at once, along a first axis.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from scalegauge.arrays import Floats, Mask
from scalegauge.composite.bayes.settings import DF


@dataclass(frozen=True)
class VarianceScale:
    """The scale on which each variance has a nearly normal likelihood.

    The data show a variance only as part of a mean square, beside the `noise` that other parts add to it. The
    logarithm of that mean square is nearly normal, with standard error `width`.
    """

    noise: Floats
    width: Floats
    prior: Floats  # the half-t scale of the standard deviation

    def coordinates(self, variances: Floats) -> Floats:
        """The inverse of `PositiveVariances`, with variances at zero moved a little inward."""
        softened = 2 * np.maximum(np.log1p(variances / self.noise) / self.width, 0.3)
        return (softened + np.log(-np.expm1(-softened))) / 2


class PositiveVariances:
    """variance = noise * (exp(width * softplus(u)) - 1).

    Far from zero, u is the log mean square in standard errors. Near zero it is the log standard deviation, whose
    tail is a gentle slope: there is neither a wall nor a funnel to diverge at.
    """

    def __init__(self, coordinates: Floats, scale: VarianceScale) -> None:
        doubled = 2 * coordinates
        softened = np.logaddexp(0, doubled)
        log_slope = doubled - softened
        exponent = scale.width * softened / 2
        self.value = scale.noise * np.expm1(exponent)
        self._scale, self._slope = scale, np.exp(log_slope)
        self._tail = DF * scale.prior**2 + self.value
        self.log_density = (exponent + log_slope - (np.log(self.value) + (DF + 1) * np.log(self._tail)) / 2).sum(
            axis=-1
        )

    def back(self, gradient: Floats) -> Floats:
        by_value = gradient - 0.5 / self.value - (DF + 1) / 2 / self._tail
        return ((by_value * (self.value + self._scale.noise) + 1) * self._scale.width - 2) * self._slope + 2


class Direction:
    """Loadings with a mean square of 1. The coordinates' own length is idle, and is held within `slack` of 1."""

    def __init__(self, coordinates: Floats, slack: float) -> None:
        self._length = np.sqrt(np.vecdot(coordinates, coordinates))[..., None]
        self._unit, self._size = coordinates / self._length, coordinates.shape[-1] ** 0.5
        self._strain = (self._length - 1) / slack**2
        self.value = self._unit * self._size
        self.log_density = (self._strain[..., 0] * slack) ** 2 / -2

    def back(self, gradient: Floats) -> Floats:
        gradient = gradient * (self._size / self._length)
        return gradient - self._unit * (np.vecdot(self._unit, gradient)[..., None] + self._strain)


class CorrelationPattern:
    """Which items correlate at each level: `free` (levels, items, items) falls into complete blocks."""

    def __init__(self, free: Mask, shape: float) -> None:
        self.below = np.tril(free, -1)
        # Under the LKJ prior, a partial correlation is symmetric beta, with a shape that falls from column to column.
        later = np.broadcast_to(self.below.sum(axis=1, keepdims=True), free.shape)
        self.exponents = 2 * shape + later[self.below] - 1

    def coordinates(self, correlations: Floats) -> Floats:
        """The inverse of `Correlations`."""
        root = np.linalg.cholesky(correlations)
        left = 1 - (np.cumsum(root**2, axis=2) - root**2)
        return np.arctanh(root[self.below] / np.sqrt(left[self.below]))


class Correlations:
    """(levels, items, items), from the inverse hyperbolic tangents of partial correlations."""

    def __init__(self, coordinates: Floats, pattern: CorrelationPattern) -> None:
        self._pattern, self._partial = pattern, np.tanh(coordinates)
        log_cosh = np.logaddexp(coordinates, -coordinates) - np.log(2)
        taken, partial = np.zeros((2, *coordinates.shape[:-1], *pattern.below.shape))
        taken[..., pattern.below], partial[..., pattern.below] = log_cosh, self._partial
        self._left = np.exp(taken - np.cumsum(taken, axis=-1))
        self._root = (partial + np.eye(partial.shape[-1])) * self._left
        self.value = self._root @ self._root.mT
        self.log_density = -log_cosh @ pattern.exponents

    def back(self, gradient: Floats) -> Floats:
        """`gradient` may hold each pair's derivative on either side of the diagonal."""
        below, by_root = self._pattern.below, (gradient + gradient.mT) @ self._root
        running = np.cumsum(by_root * self._root, axis=-1)
        later = (running[..., -1:] - running)[..., below] + self._pattern.exponents
        return (by_root * self._left)[..., below] * (1 - self._partial**2) - self._partial * later


class Means:
    """mean = centre + root(covariance) u, where `covariance` is about that of the observed means.

    With few clusters or occasions, the means are the less certain the larger the variances are. In u they are not.
    """

    def __init__(self, coordinates: Floats, centre: Floats, covariance: Floats, prior: float) -> None:
        self._root, failed = dpotrf(covariance, lower=1)
        self._coordinates = coordinates
        self.value = centre + self._root @ coordinates
        self._pull = self.value / prior**2
        self.log_density = -np.inf if failed else np.log(self._root.diagonal()).sum() - self._pull @ self.value / 2

    def back(self, gradient: Floats) -> tuple[Floats, Floats]:
        """The gradients by the coordinates and by `covariance`."""
        by_coordinates = (gradient - self._pull) @ self._root
        inverse = dtrtri(self._root, lower=1)[0]
        order = np.arange(len(gradient))
        products = by_coordinates[:, None] * self._coordinates
        middle = np.where(order[:, None] > order, products, products.T)
        middle.flat[:: len(order) + 1] += 1
        return by_coordinates, inverse.T @ middle @ inverse / 2
