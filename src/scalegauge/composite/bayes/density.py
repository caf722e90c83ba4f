"""The log posterior and its gradient, in coordinates that the maximum likelihood fit makes nearly normal."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.bayes.settings import Priors
from scalegauge.composite.bayes.transforms import (
    CorrelationPattern,
    Correlations,
    Direction,
    Means,
    PositiveVariances,
    VarianceScale,
)
from scalegauge.composite.fitting import Point, Problem
from scalegauge.composite.likelihoods import Evaluation
from scalegauge.composite.parameters import LOADING, VARIANCE
from scalegauge.composite.sample import well_conditioned
from scalegauge.errors import FitError
from scalegauge.numerics.newton import maximise

LEAST_CURVATURE = 0.2  # no coordinate's posterior is much wider than 2
NUDGE = 1e-6  # for differences of gradients


class Density:
    """The coordinates are those of the means, the variances, the correlations, and each factor's direction.

    Every factor has loadings with a mean square of 1, so that its variances carry its size.

    Attributes:
        variances, residuals, pairs, directions: The parameters that are variances; that are the residual ones (levels,
            items); that are residual covariances; and that are each factor's estimated loadings.
    """

    def __init__(self, fit: Point, priors: Priors) -> None:
        self.likelihood, self.structure, self.centre, self.priors = (
            fit.problem.likelihood,
            fit.structure,
            fit.mean,
            priors,
        )
        structure, table, own, n_items = fit.structure, fit.structure.table, fit.own.copy(), len(fit.mean)
        self.variances, self.pairs = np.flatnonzero(structure.is_variance), table.label[structure.is_covariance]
        self.residuals = (
            structure.unpack(np.arange(structure.size, dtype=float)).residuals.diagonal(0, 1, 2).astype(int)
        )
        self.pair_places: Any = tuple(own[structure.is_covariance] for own in (table.level, table.row, table.column))
        self.pattern = CorrelationPattern(structure.unpack(np.ones(structure.size)).residuals != 0, priors.correlation)
        self.directions = [
            np.flatnonzero(structure.among(structure.lines_of(LOADING, at))) for at in structure.unscaled
        ]
        prior_scales = np.zeros(structure.size)
        prior_scales[self.residuals] = priors.residual[:, None]
        is_largest = (table.matrix == VARIANCE) & (table.value == 1)  # of variances that keep a ratio
        prior_scales[table.label[is_largest]] = priors.factor[table.level[is_largest]]
        for loadings, variances in zip(self.directions, structure.constraints > 0, strict=True):
            size = np.mean(own[loadings] ** 2)
            own[loadings], own[variances] = own[loadings] / np.sqrt(size) if size else 1, own[variances] * size
        own[self.variances] = np.maximum(own[self.variances], 0)
        correlations = np.array([_correlations(matrix) for matrix in fit.at.residuals])
        noise, width, n_units = self._variance_scale(own, correlations)
        self.scale = VarianceScale(noise[self.variances], width[self.variances], prior_scales[self.variances])
        self.shares = 1 / n_units[self.residuals].max(axis=1)  # of each level, in the covariance of the observed means
        signal = np.abs(own) / noise
        turning = structure.constraints @ (n_units * signal**2 / (1 + signal))  # the information on the loadings' angle
        self.slacks = np.clip(0.5 * (turning + 1) ** -0.25, 0.03, 0.25).tolist()
        pieces = [
            np.zeros(n_items),
            self.scale.coordinates(own[self.variances]),
            self.pattern.coordinates(correlations),
            *(own[loadings] / np.sqrt(n_items) for loadings in self.directions),
        ]
        self.start = np.concatenate(pieces)
        ends = np.cumsum([len(piece) for piece in pieces]).tolist()
        self.places = list(map(slice, [0, *ends], ends))

    def deviation_products(self, own: Floats) -> Floats:
        """For the free pairs of items: what turns a correlation into a covariance."""
        level, row, column = self.pair_places
        return np.sqrt(own[..., self.residuals[level, row]] * own[..., self.residuals[level, column]])

    def _variance_scale(self, own: Floats, correlations: Floats) -> Floats:
        """(3, parameters): each variance's noise and width, and the number of independent units that inform it.

        A mean square s of n units adds -n log(s) / 2 to the likelihood's determinant part. The first two derivatives
        of that part therefore give n and s, whatever the layout of the data.
        """
        problem, places, start = (
            Problem(self.likelihood, self.structure),
            self.variances,
            own + 1e-6 * self.structure.is_variance,
        )
        start[self.pairs] = self.deviation_products(start) * correlations[self.pair_places]

        def slopes(parameters: Floats) -> Floats:
            point = Point(problem, np.append(self.centre, parameters))
            return -self.structure.pull_back(point.at, point.evaluation.determinant_gradient)

        first, step = slopes(start)[places], 1e-7
        second = (first - [slopes(start + step * (np.arange(len(own)) == place))[place] for place in places]) / step
        mean_squares = first / np.maximum(second, 1e-6 * first)
        n_units = np.maximum(2 * first * mean_squares, 1)
        width = np.sqrt(2 / n_units)
        # Where the fit presses against zero, the posterior is narrower than the standard error says.
        pressure = -Point(problem, np.append(self.centre, start)).gradient[len(self.centre) + places]
        width /= 1 + np.maximum(pressure, 0) * mean_squares * width * (own[places] == 0)
        found = np.ones((3, len(own)))
        found[:, places] = np.maximum(mean_squares - own[places], 0.02 * mean_squares), width, n_units
        return found

    def mode(self) -> "Position":
        with np.errstate(all="ignore"):
            mode = maximise(partial(Position, self), self.start, tolerance=1e-3, max_iterations=40).point
            if np.isfinite(mode.value) and np.isfinite(mode.hessian).all():
                return mode
        raise FitError("The posterior cannot be evaluated near the fit: the items all but determine each other.")


def _correlations(covariance: Floats) -> Floats:
    """Those of a fit, made admissible."""
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 1e-10))
    correlations = np.clip(covariance / np.outer(deviations, deviations), -1, 1)
    np.fill_diagonal(correlations, 1)
    correlations = well_conditioned(correlations, 0.02)
    return correlations / np.sqrt(np.outer(correlations.diagonal(), correlations.diagonal()))


class Levels:
    """The levels' `matrices` and their `log_prior`, at one vector of coordinates or at a stack of them."""

    def __init__(self, density: Density, coordinates: Floats) -> None:
        self.density = density
        variances, correlations, *directions = (coordinates[..., place] for place in density.places[1:])
        self.variances = PositiveVariances(variances, density.scale)
        self.correlations = Correlations(correlations, density.pattern) if correlations.size else None
        self.directions = list(map(Direction, directions, density.slacks))
        self.own = np.empty((*coordinates.shape[:-1], density.structure.size))
        self.own[..., density.variances], self.log_prior = self.variances.value, self.variances.log_density
        for places, direction in zip(density.directions, self.directions, strict=True):
            self.own[..., places], self.log_prior = direction.value, self.log_prior + direction.log_density
        if self.correlations:
            correlations = self.correlations.value[..., *density.pair_places]
            self.own[..., density.pairs] = density.deviation_products(self.own) * correlations
            self.log_prior = self.log_prior + self.correlations.log_density
        self.at = density.structure.unpack(self.own)
        self.matrices = density.structure.implied(self.at)

    def back(self, of_means: Floats, by_matrices: Floats) -> Floats:
        """The gradient by all coordinates, from that by the means' coordinates and that by the matrices."""
        density = self.density
        by_own = density.structure.pull_back(self.at, by_matrices)
        others = [self._through_pairs(self.correlations, by_own)] if self.correlations else []
        others += [each.back(by_own[..., own]) for each, own in zip(self.directions, density.directions, strict=True)]
        return np.concatenate([of_means, self.variances.back(by_own[..., density.variances]), *others], axis=-1)

    def _through_pairs(self, correlations: Correlations, by_own: Floats) -> Floats:
        """The gradient by the correlations' coordinates. What passes through the variances is added to theirs."""
        density, by_correlations = self.density, np.zeros_like(self.matrices)
        by_correlations[..., *density.pair_places] = by_own[..., density.pairs] * density.deviation_products(self.own)
        terms = by_correlations * correlations.value
        by_own[..., density.residuals] += (terms + terms.mT).sum(axis=-1) / (2 * self.own[..., density.residuals])
        return correlations.back(by_correlations)


class Position:
    """The log posterior, up to a constant, at one vector of coordinates. It is evaluated only when it is asked for."""

    def __init__(self, density: Density, coordinates: Floats) -> None:
        self.density, self.coordinates, self.levels = density, coordinates, Levels(density, coordinates)
        covariance = np.einsum("l,lab->ab", density.shares, self.levels.matrices)
        self.means = Means(coordinates[density.places[0]], density.centre, covariance, density.priors.mean)
        self._prior = self.levels.log_prior + self.means.log_density

    @cached_property
    def _evaluation(self) -> Evaluation | None:
        """None where rounding leaves no model."""
        found = self.density.likelihood(self.means.value, self.levels.matrices) if np.isfinite(self._prior) else None
        return found if found and np.isfinite(found.value) else None

    @property
    def value(self) -> float:
        return float(self._evaluation.value + self._prior) if self._evaluation else -np.inf

    @cached_property
    def gradient(self) -> Floats:
        if not self._evaluation:
            return np.zeros(len(self.coordinates))
        of_means, by_covariance = self.means.back(self._evaluation.mean_gradient)
        return self.levels.back(
            of_means, self._evaluation.gradient + self.density.shares[:, None, None] * by_covariance
        )

    @cached_property
    def hessian(self) -> Floats:
        moved = self.coordinates + NUDGE * np.eye(len(self.coordinates))
        differences = ([Position(self.density, each).gradient for each in moved] - self.gradient) / NUDGE
        return (differences + differences.T) / 2

    def axes(self) -> tuple[Floats, Floats]:
        """The eigenvalues and vectors of minus the Hessian, with every direction given some curvature."""
        values, vectors = np.linalg.eigh(self.hessian)
        return np.maximum(np.abs(values), LEAST_CURVATURE), vectors

    def curvatures(self) -> Iterator[Floats]:
        values, vectors = self.axes()
        yield (vectors * values) @ vectors.T
