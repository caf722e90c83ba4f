"""Marginal maximum likelihood, for every family and every latent distribution.

Newton's method climbs on the midpoints of a grid, and takes its last steps on the nodes. The grid is refined until the
two maxima agree.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from scalegauge import progress
from scalegauge.arrays import Floats
from scalegauge.errors import FitError
from scalegauge.irt.covariance import Covariance
from scalegauge.irt.design import Design
from scalegauge.irt.information import GUESS
from scalegauge.irt.likelihood import Evaluation, Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.numerics.constrained import constrained_inverse, constrained_solver
from scalegauge.numerics.matrices import Matrix, dense, with_diagonal
from scalegauge.numerics.newton import KeptCurvature, Optimum, Solver, maximise, positive_definite
from scalegauge.numerics.quadrature import Grid

TOLERANCE = 1e-6  # of the Newton decrement: within a thousandth of a standard error
CHEAP_TOLERANCE = 1e-10  # without the items, where a step costs little
ROUGH_TOLERANCE = 0.05
NEAR, SHORT_STEP = 1e-3, 0.05  # a decrement and a step that are small enough to foretell the maximum
QUADRATURE_ERROR = 0.004  # in the log-likelihood
LEAST_SD, SMALL_SD, MOST_SD = 0.01, 0.12, 25.0
MOST_SLOPE = 20.0
MOST_NODES = 5_000
CHEAP = 3_000_000  # patterns x parameters x nodes, below which the information is worth computing to more digits
FOR_STEPS, FOR_ERRORS = (0.1, 1e-3), (5e-4, 1e-6)  # the information's accuracy, and that where it is cheap
NUDGE = 1e-6
Record = dict[str, float | int | bool]


class Latent(Protocol):
    """A latent distribution, bound to a sample."""

    @property
    def sample(self) -> Sample: ...

    def grids(self, parameters: Parameters, reach: float, fineness: float) -> tuple[Grid, ...]:
        """One for each latent variable, over `reach` SDs each way. A `fineness` below 1 shrinks their spacing."""

    def at(self, parameters: Parameters, *nodes: Floats) -> Evaluation:
        """The E-step on the nodes of those grids."""


class NoMaximum(FitError):
    """`parameters` are where the search ended, so that the caller can name what ran away."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("The likelihood has no maximum that could be found.")
        self.parameters = parameters


@dataclass(frozen=True)
class Fit:
    """A converged fit.

    Attributes:
        information: The observed information of the flat vector, as far as the evaluation has it in closed form.
        covariance: The inverse information of the free parameters, or a sandwich in its place.
        restart: The design for a search that starts where this one ended.
        is_flat: The persons do not differ: their SD is held at its floor.
    """

    latent: Latent
    evaluation: Any
    design: Design
    information: Matrix
    covariance: Covariance
    restart: Design
    is_flat: bool
    record: Record
    free: Floats

    @property
    def parameters(self) -> Parameters:
        return self.evaluation.parameters

    @property
    def sample(self) -> Sample:
        return self.latent.sample

    @property
    def loglik(self) -> float:
        """Near zero it is quadratic in the SD, so its value at an SD of zero follows from the slope at the floor."""
        slope = self.evaluation.gradient[self.parameters.places.log_sd] if self.is_flat else 0
        return self.evaluation.value - slope / 2


def maximum_likelihood(
    latent: Latent,
    like: Parameters,
    design: Design,
    with_items: bool = True,
    start: Floats | None = None,
    guide: Matrix | None = None,
    quick: Latent | None = None,
) -> Fit:
    """Maximise over any design, from its offset or a `start`. One that holds the items needs no information on them.

    A `guide` is an estimate of the information, which gives the steps for as long as they shrink fast. The first
    climb may be made with a `quick` form of the latent distribution, which has fewer digits.
    """
    with progress.steps("Fitting") as advance:
        search = _Search(latent, like, design, with_items, TOLERANCE if with_items else CHEAP_TOLERANCE, guide)
        point, record = search.run(np.zeros(len(design.ridge)) if start is None else start, advance, quick)
        information = next(point.informations(*FOR_ERRORS))
        advance()
        inverse = constrained_inverse(point.reduced(information), design.constraints)
    parameters = point.evaluation.parameters
    if inverse is None:
        raise NoMaximum(parameters)
    ended = replace(parameters, sd=2 * SMALL_SD) if search.is_flat else parameters  # the climb from the floor is slow
    restart, design = replace(design, offset=ended.vector()), search.design
    covariance = Covariance(design, inverse)
    return Fit(latent, point.evaluation, design, information, covariance, restart, search.is_flat, record, point.free)


def rough_maximum(latent: Latent, like: Parameters, design: Design) -> tuple[Floats, Matrix]:
    """The free parameters to within their own errors, and about the information there."""
    search = _Search(latent, like, design, True, ROUGH_TOLERANCE)
    point = search.run(np.zeros(len(design.ridge)), lambda: None)[0]
    if search.is_flat:
        raise NoMaximum(point.evaluation.parameters)
    return point.free, next(point.informations(*FOR_STEPS))


class _Point:
    def __init__(self, search: "_Search", free: Floats) -> None:
        self.search, self.design, self.free = search, search.design, free
        vector = self.design.vector(free)
        self.evaluation = search.at(search.like.with_vector(vector), *search.nodes)
        self.value = self.evaluation.value + float(self.design.tilt @ vector - self.design.ridge @ free**2 / 2)

    @cached_property
    def gradient(self) -> Floats:
        return self.design.transposed @ (self.evaluation.gradient + self.design.tilt) - self.design.ridge * self.free

    def curvatures(self) -> Iterable[Solver]:
        return self.search.solvers(self)

    def informations(self, accuracy: float, if_cheap: float) -> Iterator[Matrix]:
        """Of the flat vector: the observed information, then any safer stand-ins."""
        evaluation, places = self.evaluation, self.search.like.places
        is_cheap = len(evaluation.sample.patterns.weights) * places.size * len(evaluation.nodes) < CHEAP
        return evaluation.information(if_cheap if is_cheap else accuracy, self.search.with_items)

    def reduced(self, information: Matrix) -> Matrix:
        """That of the free parameters. What has no closed form comes from differences of the gradient."""
        found = self.design.transposed @ (self.design.transposed @ information).T
        found, differenced = with_diagonal(found, self.design.ridge), self.evaluation.differenced
        for column in self.design.moving(differenced) if len(differenced) else ():
            moved = _Point(self.search, self.free + NUDGE * (np.arange(len(self.free)) == column))
            found = dense(found)
            found[column] = found[:, column] = (self.gradient - moved.gradient) / NUDGE
        return found


@dataclass
class _Search:
    """Climbs on one set of grids until the parameters outgrow it, then on the next."""

    latent: Latent
    like: Parameters
    design: Design
    with_items: bool
    tolerance: float
    guide: Matrix | None = None

    def __post_init__(self) -> None:
        design, self._accuracy = self.design, (GUESS, FOR_STEPS[1])
        self._whole, self._sd = design, design.moving(np.array([self.like.places.log_sd]))
        # A prior on the log of the SD keeps it from zero.
        self._try_below = SMALL_SD if len(self._sd) and not design.ridge[self._sd].any() else 0
        self.is_flat, self._kept, self._outgrown = False, KeptCurvature(self.tolerance), False

    def run(self, free: Floats, advance: progress.Advance, quick: Latent | None = None) -> tuple[_Point, Record]:
        self._advance, iterations, reach, fineness = advance, 0, 6.0, 1.0
        parameters = self.like.with_vector(self.design.vector(free))
        for _ in range(60):
            if self._is_flattening(parameters):
                parameters = self._hold_sd(free, True)
            if parameters.sd > MOST_SD or np.abs(parameters.slopes).max() > MOST_SLOPE:
                break
            self._settings, self._checked = (reach, fineness), free
            self.grids, self._outgrown = self.latent.grids(parameters, reach, fineness), False
            if not all((grid.high - grid.low) / grid.spacing < MOST_NODES for grid in self.grids):
                break
            first, quick = quick or self.latent, None
            found = near = self._climb(first, free, [grid.midpoints for grid in self.grids], NEAR)
            if near.converged:
                free, iterations = near.parameters, iterations + near.iterations
                if np.abs((onward := near.onward()) - free).max(initial=0) < SHORT_STEP:
                    free, iterations = onward, iterations + 1
                found = self._climb(self.latent, free, [grid.nodes for grid in self.grids], 0)
            free, evaluation, iterations = found.parameters, found.point.evaluation, iterations + found.iterations
            parameters = evaluation.parameters
            if self._outgrown or (first is not self.latent and not near.converged):
                continue
            if not found.converged:
                break
            if self.is_flat and self._try_below > LEAST_SD and evaluation.gradient[parameters.places.log_sd] > 0:
                parameters, self._try_below = self._hold_sd(free, False), LEAST_SD
                continue
            error = abs(found.point.value + found.decrement / 2 - near.point.value - near.decrement / 2)
            if error < QUADRATURE_ERROR + self.tolerance:
                record = {"iterations": iterations, "nodes": len(self.nodes[0]), "quadrature_error": error}
                return found.point, found.record() | record
            fineness, reach = fineness * 0.75, reach * 1.2
        raise NoMaximum(parameters)

    def _climb(self, latent: Latent, free: Floats, nodes: list[Floats], tolerance: float) -> Optimum[_Point]:
        self.at, self.nodes, at, tolerance = latent.at, nodes, partial(_Point, self), max(tolerance, self.tolerance)
        return maximise(at, free, tolerance=tolerance, max_step=1.0, shortest=1e-6, memory=3, advance=self._advance)

    def _is_flattening(self, parameters: Parameters) -> bool:
        return parameters.sd < self._try_below and not self.is_flat

    def _hold_sd(self, free: Floats, holds: bool) -> Parameters:
        """Fix the SD at its floor; or free it again, if the likelihood rises there. `free` is set to match.

        Newton's steps in the log of the SD would take long to reach a maximum at zero.
        """
        is_held, offset = holds * np.isin(np.arange(len(free)), self._sd), self._whole.offset.copy()
        offset[self.like.places.log_sd], free[self._sd] = np.log(LEAST_SD if holds else SMALL_SD), 0
        matrix = sparse.csr_array(self._whole.matrix * ~is_held)
        self.design = replace(self._whole, matrix=matrix, offset=offset, ridge=self._whole.ridge + is_held)
        self.is_flat, self._kept = holds, KeptCurvature(self.tolerance)
        return self.like.with_vector(self.design.vector(free))

    def _has_outgrown(self, point: _Point) -> bool:
        parameters = point.evaluation.parameters
        if np.abs(parameters.slopes).max() > MOST_SLOPE or self._is_flattening(parameters):
            return True
        if np.abs(point.free - self._checked).max() < 0.3:
            return False
        self._checked, needed = point.free, self.latent.grids(parameters, *self._settings)
        return not all(old.serves_for(new) for old, new in zip(self.grids, needed, strict=True))

    def solvers(self, point: _Point) -> Iterable[Solver]:
        self._outgrown = self._has_outgrown(point)
        fresh = (constrained_solver(each, self.design.constraints) for each in self._curvatures(point))
        return () if self._outgrown else self._kept.solvers(point.gradient, fresh)

    def _curvatures(self, point: _Point) -> Iterator[Matrix]:
        """Newton's; where the likelihood is not concave, ever safer ones."""
        guide, self.guide = self.guide, None
        if guide is not None:
            yield point.reduced(guide)
        accuracy, self._accuracy = self._accuracy, FOR_STEPS
        for information in point.informations(*accuracy):
            yield (last := point.reduced(information))
        if isinstance(last, np.ndarray) and np.isfinite(last).all():
            yield positive_definite(last)
        for added in (0.01, 1, 100):
            yield with_diagonal(last, added * (np.abs(last.diagonal()) + 1e-6))
