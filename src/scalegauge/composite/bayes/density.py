"""The log posterior and its gradient, in coordinates that the maximum likelihood fit makes nearly normal."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.bayes.layout import Layout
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
from scalegauge.errors import FitError
from scalegauge.numerics.newton import maximise

LEAST_CURVATURE = 0.2  # no coordinate's posterior is much wider than 2


class Density:
    """The coordinates are those of the means, the variances, the correlations, and each factor's direction."""

    def __init__(self, fit: Point, priors: Priors) -> None:
        self.likelihood, self.centre, self.priors = fit.problem.likelihood, fit.mean, priors
        self.layout = layout = Layout(fit)
        self.structure, n_items = layout.structure, len(fit.mean)
        self.pattern = CorrelationPattern(self.structure.free, priors.correlation)
        self.scale, n_units = _variance_scale(Problem(self.likelihood, self.structure), fit.mean, layout, priors)
        # Each level's share in the covariance of the observed means.
        self.shares = 1 / n_units[: layout.n_residuals].reshape(-1, n_items).max(axis=1)
        signal = layout.variances / self.scale.noise
        turning = n_units * signal**2 / (1 + signal)  # the information on the angle of a factor's loadings
        self.slacks = [
            float(np.clip(0.5 * (turning[own].sum() + 1) ** -0.25, 0.03, 0.25)) for own in layout.directions.values()
        ]
        pieces = [
            np.zeros(n_items),
            self.scale.coordinates(layout.variances),
            self.pattern.coordinates(layout.correlations),
            *(layout.loadings[number] / np.sqrt(n_items) for number in layout.directions),
        ]
        self.start = np.concatenate(pieces)
        ends = np.cumsum([len(piece) for piece in pieces]).tolist()
        self.places = list(map(slice, [0, *ends], ends))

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


def _variance_scale(problem: Problem, mean: Floats, layout: Layout, priors: Priors) -> tuple[VarianceScale, Floats]:
    """The scale of each variance, and the number of independent units that inform it.

    A mean square s of n units adds -n log(s) / 2 to the likelihood's determinant part. The first two derivatives of
    that part therefore give n and s, whatever the layout of the data.
    """
    loadings = {number: layout.loadings[number] for number in layout.directions}
    own = layout.parameters(layout.variances + 1e-6, loadings, layout.correlations)

    def slopes(parameters: Floats) -> Floats:
        by_matrices = Point(problem, np.concatenate([mean, parameters])).evaluation.determinant_gradient
        return -problem.structure.pull_back(parameters, by_matrices) @ layout.spreading

    first, step = slopes(own), 1e-7
    second = (first - [slopes(own + step * column)[index] for index, column in enumerate(layout.spreading.T)]) / step
    mean_squares = first / np.maximum(second, 1e-6 * first)
    n_units = np.maximum(2 * first * mean_squares, 1)
    width = np.sqrt(2 / n_units)
    # Where the fit presses against zero, the posterior is narrower than the standard error says.
    pressure = -Point(problem, np.concatenate([mean, own])).gradient[len(mean) :] @ layout.spreading
    width /= 1 + np.maximum(pressure, 0) * mean_squares * width * (layout.variances == 0)
    noise = np.maximum(mean_squares - layout.variances, 0.02 * mean_squares)
    return VarianceScale(noise, width, layout.prior_scales(priors)), n_units


class Position:
    """The model at one vector of coordinates. The likelihood is evaluated only when it is asked for."""

    def __init__(self, density: Density, coordinates: Floats) -> None:
        self.density, self.coordinates, layout = density, coordinates, density.layout
        means, variances, correlations, *directions = (coordinates[place] for place in density.places)
        self.variances = PositiveVariances(variances, density.scale)
        self.correlations = Correlations(correlations, density.pattern) if len(correlations) else None
        self.directions = dict(zip(layout.directions, map(Direction, directions, density.slacks), strict=True))
        self.own = layout.parameters(
            self.variances.value,
            {number: direction.value for number, direction in self.directions.items()},
            self.correlations.value if self.correlations else None,
        )
        self.matrices = density.structure.matrices(self.own)
        covariance = (density.shares @ self.matrices.reshape(len(density.shares), -1)).reshape(len(means), -1)
        self.means = Means(means, density.centre, covariance, density.priors.mean)

    def evaluate(self) -> tuple[float, Floats]:
        """The log density, up to a constant, and its gradient. Minus infinity where rounding leaves no model."""
        density, structure = self.density, self.density.structure
        maps = [self.means, self.variances, self.correlations, *self.directions.values()]
        prior = sum(each.log_density for each in maps if each is not None)
        evaluation = density.likelihood(self.means.value, self.matrices) if np.isfinite(prior) else None
        if evaluation is None or not np.isfinite(evaluation.value):
            return -np.inf, np.zeros(len(self.coordinates))
        of_means, by_covariance = self.means.back(evaluation.mean_gradient)
        by_own = structure.pull_back(self.own, evaluation.gradient + density.shares[:, None, None] * by_covariance)
        by_variances = by_own @ density.layout.spreading
        of_correlations: Floats = np.empty(0)
        if self.correlations:
            of_correlations = self._through_pairs(self.correlations, by_own, by_variances)
        of_directions = [each.back(by_own[structure.loading_places(key)]) for key, each in self.directions.items()]
        gradient = np.concatenate([of_means, self.variances.back(by_variances), of_correlations, *of_directions])
        return float(evaluation.value + prior), gradient

    def _through_pairs(self, correlations: Correlations, by_own: Floats, by_variances: Floats) -> Floats:
        """The gradient by the correlations' coordinates. What passes through the variances is added to theirs."""
        layout, variances = self.density.layout, self.variances.value
        by_correlations = np.zeros_like(self.matrices)
        by_correlations[layout.pair_places] = (
            by_own[layout.pairs] * layout.covariances(variances, correlations.value)[1]
        )
        terms = by_correlations * correlations.value
        residuals = slice(layout.n_residuals)
        by_variances[residuals] += (terms.sum(axis=1) + terms.sum(axis=2)).ravel() / (2 * variances[residuals])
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
