"""The log posterior and its gradient, in coordinates that the maximum likelihood fit makes nearly normal."""

from collections.abc import Iterator
from functools import cached_property, partial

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
from scalegauge.composite.parameters import LOADING, VARIANCE
from scalegauge.composite.sample import well_conditioned
from scalegauge.errors import FitError
from scalegauge.numerics.newton import maximise

LEAST_CURVATURE = 0.2  # no coordinate's posterior is much wider than 2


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
        self.pair_places = tuple(column[structure.is_covariance] for column in (table.level, table.row, table.column))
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
        return np.sqrt(own[self.residuals[level, row]] * own[self.residuals[level, column]])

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

    def normal_approximation(self) -> tuple[Floats, Floats]:
        """The mode, and a root R of the covariance there: mode + R z is roughly a draw for standard normal z."""
        with np.errstate(all="ignore"):
            mode = maximise(partial(Position, self), self.start, tolerance=1e-3, max_iterations=40).point
            if not np.isfinite(mode.value) or not np.isfinite(mode.curvature).all():
                raise FitError(
                    "The posterior cannot be evaluated near the fit: the items all but determine each other."
                )
        values, vectors = np.linalg.eigh(mode.curvature)
        # The symmetric root keeps each axis close to one coordinate, so the sampler can still tune their scales.
        return mode.coordinates, (vectors / np.sqrt(values)) @ vectors.T


def _correlations(covariance: Floats) -> Floats:
    """Those of a fit, made admissible."""
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 1e-10))
    correlations = np.clip(covariance / np.outer(deviations, deviations), -1, 1)
    np.fill_diagonal(correlations, 1)
    correlations = well_conditioned(correlations, 0.02)
    return correlations / np.sqrt(np.outer(correlations.diagonal(), correlations.diagonal()))


class Position:
    """The model at one vector of coordinates. The likelihood is evaluated only when it is asked for."""

    def __init__(self, density: Density, coordinates: Floats) -> None:
        self.density, self.coordinates = density, coordinates
        means, variances, correlations, *directions = (coordinates[place] for place in density.places)
        self.variances = PositiveVariances(variances, density.scale)
        self.correlations = Correlations(correlations, density.pattern) if len(correlations) else None
        self.directions = list(map(Direction, directions, density.slacks))
        self.own = np.empty(density.structure.size)
        self.own[density.variances] = self.variances.value
        for places, direction in zip(density.directions, self.directions, strict=True):
            self.own[places] = direction.value
        if self.correlations:
            self.own[density.pairs] = (
                density.deviation_products(self.own) * self.correlations.value[density.pair_places]
            )
        self.at = density.structure.unpack(self.own)
        self.matrices = density.structure.implied(self.at)
        covariance = (density.shares @ self.matrices.reshape(len(density.shares), -1)).reshape(len(means), -1)
        self.means = Means(means, density.centre, covariance, density.priors.mean)

    def evaluate(self) -> tuple[float, Floats]:
        """The log density, up to a constant, and its gradient. Minus infinity where rounding leaves no model."""
        density, structure = self.density, self.density.structure
        maps = [self.means, self.variances, self.correlations, *self.directions]
        prior = sum(each.log_density for each in maps if each is not None)
        evaluation = density.likelihood(self.means.value, self.matrices) if np.isfinite(prior) else None
        if evaluation is None or not np.isfinite(evaluation.value):
            return -np.inf, np.zeros(len(self.coordinates))
        of_means, by_covariance = self.means.back(evaluation.mean_gradient)
        by_own = structure.pull_back(self.at, evaluation.gradient + density.shares[:, None, None] * by_covariance)
        of_correlations = self._through_pairs(self.correlations, by_own) if self.correlations else np.empty(0)
        of_directions = [
            each.back(by_own[places]) for each, places in zip(self.directions, density.directions, strict=True)
        ]
        gradient = np.concatenate(
            [of_means, self.variances.back(by_own[density.variances]), of_correlations, *of_directions]
        )
        return float(evaluation.value + prior), gradient

    def _through_pairs(self, correlations: Correlations, by_own: Floats) -> Floats:
        """The gradient by the correlations' coordinates. What passes through the variances is added to theirs."""
        density, by_correlations = self.density, np.zeros_like(self.matrices)
        by_correlations[density.pair_places] = by_own[density.pairs] * density.deviation_products(self.own)
        terms = by_correlations * correlations.value
        by_own[density.residuals] += (terms.sum(axis=1) + terms.sum(axis=2)) / (2 * self.own[density.residuals])
        return correlations.back(by_correlations)

    # What the optimiser needs in order to find the mode.

    @cached_property
    def _evaluated(self) -> tuple[float, Floats]:
        return self.evaluate()

    @property
    def value(self) -> float:
        return self._evaluated[0]

    @property
    def gradient(self) -> Floats:
        return self._evaluated[1]

    @cached_property
    def curvature(self) -> Floats:
        """Minus the Hessian, by differences, with every direction given some curvature."""
        step = 1e-6
        moved = [Position(self.density, self.coordinates + step * axis).gradient for axis in np.eye(len(self.gradient))]
        differences = (self.gradient - moved) / step
        values, vectors = np.linalg.eigh((differences + differences.T) / 2)
        return (vectors * np.maximum(np.abs(values), LEAST_CURVATURE)) @ vectors.T

    def curvatures(self) -> Iterator[Floats]:
        yield self.curvature
