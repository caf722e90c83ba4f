"""Maximum likelihood for any structure under any likelihood. The parameters are the means, then the structure's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg.lapack import dposv

from scalegauge.arrays import Floats
from scalegauge.composite.likelihood import Evaluation, Likelihood, Scoring
from scalegauge.composite.metric import project_outer_levels
from scalegauge.composite.structure import Factor, Structure
from scalegauge.numerics.newton import Optimum, Solver, maximise

TOLERANCE = 1e-8  # of the Newton decrement: the estimates are within 1e-4 standard errors of the maximum
MOST_DIFFERENCED = 500  # parameters for which a Hessian by differences is cheaper than many more scoring steps


@dataclass(frozen=True)
class Problem:
    """With `semidefinite`, the saturated outer levels are kept positive semi-definite."""

    likelihood: Likelihood
    structure: Structure
    semidefinite: bool = False

    @cached_property
    def lower(self) -> Floats:
        return np.concatenate([np.full(self.structure.n_items, -np.inf), self.structure.lower])

    def project(self, parameters: Floats) -> Floats:
        """Remove any negative variance from the saturated outer levels."""
        structure, own = self.structure, parameters[self.structure.n_items :]
        projected = structure.pack(project_outer_levels(structure.matrices(own)))
        return np.concatenate([parameters[: structure.n_items], np.where(structure.modelled, own, projected)])


class Point:
    """The likelihood at one parameter vector."""

    def __init__(self, problem: Problem, parameters: Floats, use_hessian: bool = False) -> None:
        self.problem, self.parameters, self.use_hessian = problem, parameters, use_hessian
        self.structure = problem.structure
        self.mean, self.own = parameters[: self.structure.n_items], parameters[self.structure.n_items :]
        self.matrices = self.structure.matrices(self.own)
        self._evaluation = problem.likelihood(self.mean, self.matrices)
        self.value = -np.inf if self._evaluation is None else self._evaluation.value

    @property
    def evaluation(self) -> Evaluation:
        assert self._evaluation is not None
        return self._evaluation

    @cached_property
    def gradient(self) -> Floats:
        by_structure = self.structure.pull_back(self.own, self.evaluation.gradient)
        return np.concatenate([self.evaluation.mean_gradient, by_structure])

    @cached_property
    def _scoring(self) -> Scoring:
        return self.evaluation.metric.scoring(self.structure, self.own, self.problem.semidefinite)

    def solve(self, gradient: Floats, room: Floats | None = None) -> Floats:
        """The scoring step for `gradient`."""
        n_items = len(self.mean)
        mean_step = dposv(self.evaluation.metric.mean_information, gradient[:n_items])[1]
        return np.concatenate([mean_step, self._scoring(gradient[n_items:], room)])

    @property
    def is_diverging(self) -> bool:
        """The items are standardised, so a large parameter, like a singular covariance, is on its way to no maximum."""
        return self.evaluation.metric.is_degenerate or bool(np.abs(self.own).max() > 100)

    def curvatures(self) -> Iterable[Floats | Solver]:
        if self.is_diverging:
            return
        if self.use_hessian:
            yield self.information()[0]
        else:
            yield partial(self.solve, room=self.structure.lower - self.own)

    def information_times(self, directions: Floats) -> tuple[Floats, Floats]:
        """The observed and the expected information times each row of `directions`, by differences of gradients."""
        observed, expected, n_items = np.empty_like(directions), np.empty_like(directions), len(self.mean)
        evaluation = self.evaluation
        # Near a singular matrix the difference must shrink, but not so far that rounding takes over.
        reach = 1e-6 * np.sqrt(max(abs(np.linalg.eigvalsh(self.matrices[-1])[0]), 1e-8))
        for index, direction in enumerate(directions):
            length = reach / max(np.abs(direction).max(), 1e-300)
            moved = Point(self.problem, self.parameters + length * direction)
            if not np.isfinite(moved.value):
                observed[index] = expected[index] = np.nan
                continue
            observed[index] = (self.gradient - moved.gradient) / length
            change = moved.evaluation.determinant_gradient - evaluation.determinant_gradient
            expected[index, :n_items] = evaluation.metric.mean_information @ direction[:n_items]
            expected[index, n_items:] = self.structure.pull_back(self.own, change) / length
        for gauge in self.structure.gauges:
            held = (
                np.outer(directions[:, n_items:] @ gauge, gauge) * evaluation.metric.mean_information.diagonal().min()
            )
            observed[:, n_items:] += held
            expected[:, n_items:] += held
        return observed, expected

    def information(self) -> tuple[Floats, Floats]:
        """The observed and the expected information, as matrices."""
        observed, expected = self.information_times(np.eye(len(self.parameters)))
        return (observed + observed.T) / 2, (expected + expected.T) / 2

    def scores(self, directions: Floats) -> Floats:
        """(units, k): each independent unit's derivative along the k rows of `directions`."""
        n_items = len(self.mean)
        changes = np.array([self.structure.push_forward(self.own, each) for each in directions[:, n_items:]])
        return self.evaluation.scores(directions[:, :n_items], changes)


Fit = Optimum[Point]


def climb(problem: Problem, start: Floats, tolerance: float = TOLERANCE) -> Fit:
    """Fisher scoring from `start`; where that is slow, Newton's method. The caller checks `converged`."""
    scoring = partial(maximise, partial(Point, problem), lower=problem.lower, tolerance=tolerance, memory=6)
    if problem.semidefinite:
        scoring = partial(scoring, project=problem.project)
    if len(start) > MOST_DIFFERENCED:
        return scoring(start, max_iterations=1000, shortest=1e-4)
    fit = scoring(start, max_iterations=100 if problem.semidefinite else 30, shortest=1e-2)
    if fit.converged or not np.isfinite(fit.point.value) or fit.point.is_diverging:
        return fit
    newton = partial(maximise, tolerance=tolerance, max_iterations=80, max_step=2, shortest=1e-6)
    if problem.semidefinite:
        rooted, roots = _as_roots(fit.point)
        found = newton(partial(Point, rooted, use_hessian=True), roots, rooted.lower)
        parameters = _from_roots(found.point, problem.structure)
        found = replace(found, parameters=parameters, point=Point(problem, parameters))
    else:
        found = newton(partial(Point, problem, use_hessian=True), fit.parameters, problem.lower)
    return replace(found, iterations=fit.iterations + found.iterations)


def _as_roots(point: Point) -> tuple[Problem, Floats]:
    """The same model with each saturated outer level as a sum of factors, which needs no constraint."""
    structure, free = point.structure, point.structure.free.copy()
    factors, values = list(structure.factors), structure.factor_values(point.own)
    for level in structure.saturated_outer:
        free[level] = False
        variances, axes = np.linalg.eigh(point.matrices[level])
        # One spare factor, just off zero, lets the rank grow.
        for place in range(max(int((variances < 1e-9).sum()) - 1, 0), len(axes)):
            factors.append(Factor((level,), variances=(1.0,)))
            values.append((axes[:, place] * np.sqrt(max(variances[place], 1e-6)), np.ones(1)))
    rooted = Structure(free, factors, structure.bounded)
    roots = rooted.pack(structure.entries(point.own), values)
    return Problem(point.problem.likelihood, rooted), np.concatenate([point.mean, roots])


def _from_roots(point: Point, structure: Structure) -> Floats:
    entries = point.structure.entries(point.own)
    entries[structure.saturated] = point.matrices[structure.saturated]
    return np.concatenate([point.mean, structure.pack(entries, point.structure.factor_values(point.own))])


def fit_from(likelihood: Likelihood, structure: Structure, start: Floats, tolerance: float = TOLERANCE) -> Fit:
    """Fit with the saturated levels unconstrained or, if that likelihood has no maximum, positive semi-definite."""
    fit = climb(Problem(likelihood, structure), start, tolerance)
    if fit.converged or not structure.saturated_outer:
        return fit
    problem = Problem(likelihood, structure, semidefinite=True)
    return climb(problem, problem.project(start), tolerance)


class _Neighbour(Point):
    """A point that takes its steps with the information of another."""

    def __init__(self, problem: Problem, guide: Point, parameters: Floats) -> None:
        super().__init__(problem, parameters)
        self.guide = guide

    def curvatures(self) -> Iterable[Floats | Solver]:
        yield partial(self.guide.solve, room=self.structure.lower - self.own)


def fit_near(likelihood: Likelihood, fitted: Point, tolerance: float) -> Fit:
    """Fit the same model to similar data. The first fit's information usually serves, and saves most of the work."""
    problem = Problem(likelihood, fitted.structure)
    objective: Callable[[Floats], Point] = partial(_Neighbour, problem, fitted)
    fit = maximise(objective, fitted.parameters, problem.lower, tolerance=tolerance, max_iterations=8, shortest=0.2)
    return fit if fit.converged else fit_from(likelihood, fitted.structure, fitted.parameters, tolerance)


def best_of(fits: Sequence[Fit]) -> Fit:
    """The highest of the converged fits; the earliest wins a tie."""
    best = fits[0]
    for fit in fits[1:]:
        if fit.converged and (not best.converged or fit.point.value > best.point.value + 1e-6):
            best = fit
    return best
