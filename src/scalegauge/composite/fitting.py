"""Maximum likelihood for any structure under any likelihood. The parameters are any means, then the structure's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from scalegauge.arrays import Floats, Mask
from scalegauge.composite.covariances import Covariances, Implied
from scalegauge.composite.likelihoods import Changes, Evaluation, Likelihood, Scoring
from scalegauge.composite.likelihoods.information import project_outer_levels
from scalegauge.composite.parameters import FIXED, LOADING, RESIDUAL, VARIANCE, Structure, Table, cells
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.inverses import eigh
from scalegauge.numerics.newton import Optimum, Solver, maximise

TOLERANCE = 1e-8  # of the Newton decrement: the estimates are within 1e-4 standard errors of the maximum
SETTLED_RISE, SETTLED_STEP = 0.1, 0.003  # a decrement and a step after which the information hardly changes
MOST_DIFFERENCED = 500  # parameters for which a Hessian by differences is cheaper than many more scoring steps
MOST_ITEMS_DIFFERENCED = 100  # since each difference costs their cube


@dataclass(frozen=True)
class Problem:
    """With `semidefinite`, the saturated outer levels are kept positive semi-definite."""

    likelihood: Likelihood
    structure: Structure
    semidefinite: bool = False

    def lower(self, parameters: Floats) -> Floats:
        return np.append(np.full(len(parameters) - self.structure.size, -np.inf), self.structure.lower)

    def project(self, parameters: Floats) -> Floats:
        """Remove any negative variance from the saturated outer levels."""
        structure, (mean, own) = self.structure, np.split(parameters, [-self.structure.size])
        projected = structure.pack(project_outer_levels(structure.implied(structure.unpack(own))))
        return np.append(mean, np.where(structure.modelled, own, projected))


class Point:
    """The likelihood at one parameter vector. `at` holds the model's matrices, and `matrices` the implied ones.

    The points of a search may share the list `settled`, to keep the information once the steps are short.
    """

    def __init__(
        self, problem: Problem, parameters: Floats, use_hessian: bool = False, settled: list[Scoring] | None = None
    ) -> None:
        self.problem, self.parameters, self.use_hessian, self.settled = problem, parameters, use_hessian, settled
        self.structure = structure = problem.structure
        self.mean, self.own = parameters[: -structure.size], parameters[-structure.size :]
        self.at = structure.unpack(self.own)
        self.matrices = structure.implied(self.at)
        self.derived: dict[object, Any] = {}  # what others have computed from this point
        self._last: Point | None = None

    def foreseen(self, maximum: Floats) -> "Point":
        """The point at a `maximum` so near that this one's evaluation serves for it: a pass over the rows less."""
        point = Point(self.problem, maximum)
        point._last = self
        return point

    @property
    def evaluated(self) -> "Point":
        """This point, or the one from which it was foreseen."""
        return self._last or self

    @cached_property
    def _evaluation(self) -> Evaluation | None:
        """Only when it is asked for: the coefficients of a draw or of a refit have no use for it."""
        return self.problem.likelihood(self.mean, self.matrices)

    @property
    def value(self) -> float:
        if last := self._last:
            return last.value + float(last.gradient @ (self.parameters - last.parameters)) / 2
        return -np.inf if self._evaluation is None else self._evaluation.value

    @property
    def evaluation(self) -> Evaluation:
        assert self._evaluation is not None
        return self._evaluation

    def implied(self, factors: Mask | None = None) -> Implied:
        return Implied(self.structure, self.at, self.matrices, factors)

    @cached_property
    def covariances(self) -> Covariances:
        """Of the standardised answers."""
        return self.problem.likelihood.observed(self.implied())

    @cached_property
    def gradient(self) -> Floats:
        return np.concatenate(
            [self.evaluation.mean_gradient, self.structure.pull_back(self.at, self.evaluation.gradient)]
        )

    @cached_property
    def _scoring(self) -> Scoring:
        information = self.evaluation.information
        own = information.scoring(self.structure, self.at, self.problem.semidefinite)
        return partial(_with_means, information.of_means, own) if len(self.mean) else own

    def solve(self, gradient: Floats, room: Floats | None = None) -> Floats:
        """The scoring step for `gradient`, or for each of its rows."""
        return self._scoring(gradient, room)

    def solve_roughly(self, gradient: Floats) -> Floats:
        """The same, with the information that the search kept if it did."""
        return (self.settled[0] if self.settled else self._scoring)(gradient, None)

    @property
    def is_diverging(self) -> bool:
        """The items are standardised, so a large parameter, like a singular covariance, is on its way to no maximum."""
        return self.evaluation.information.is_degenerate or bool(np.abs(self.own).max() > 100)

    def curvatures(self) -> Iterable[Floats | Solver]:
        if self.settled or not self.is_diverging:
            yield self.information()[0] if self.use_hessian else self._step

    def _step(self, gradient: Floats) -> Floats:
        step = (self.settled[0] if self.settled else self._scoring)(gradient, self.structure.lower - self.own)
        if self.settled == [] and gradient @ step < SETTLED_RISE and np.abs(step).max() < SETTLED_STEP:
            self.settled.append(self._scoring)
        return step

    def _lengths(self, directions: Floats) -> Floats:
        """Of the differences. Near a singular matrix they must shrink, but not so far that rounding takes over."""
        reach = 1e-6 * np.sqrt(max(abs(eigh(self.matrices[-1])[0][0]), 1e-8))
        return reach / np.maximum(np.abs(directions).max(axis=-1, keepdims=True), 1e-300)

    def information_times(self, directions: Floats) -> tuple[Floats, Floats]:
        """The observed and the expected information times each row of `directions`, by differences of gradients."""
        structure, evaluation, n_means = self.structure, self.evaluation, len(self.mean)
        lengths = self._lengths(directions)
        moved = self.parameters + lengths * directions
        means, at = moved[:, :n_means], structure.unpack(moved[:, n_means:])
        by_mean, by_matrices = self.problem.likelihood.gradients_near(evaluation, means, structure.implied(at))
        observed = (self.gradient - np.concatenate([by_mean, structure.pull_back(at, by_matrices[0])], 1)) / lengths
        change = structure.pull_back(self.at, by_matrices[1] - evaluation.determinant_gradient) / lengths
        expected = np.hstack([directions[:, :n_means] @ evaluation.information.of_means[:n_means, :n_means], change])
        constraints = structure.constraints
        held = directions[:, n_means:] @ constraints.T @ constraints * np.abs(evaluation.determinant_gradient[0]).max()
        observed[:, n_means:] += held
        expected[:, n_means:] += held
        return observed, expected

    def information(self) -> tuple[Floats, Floats]:
        """The observed and the expected information, as matrices."""
        unit = np.eye(len(self.parameters))
        parts = (self.information_times(unit[block]) for block in even_blocks(len(unit), self.matrices.size))
        observed, expected = map(np.concatenate, zip(*parts, strict=True))
        return (observed + observed.T) / 2, (expected + expected.T) / 2

    def scores(self, directions: Floats) -> Floats:
        """(units, k): each independent unit's derivative along the k rows of `directions`."""
        return self.evaluation.scores(*self._changes(directions))

    def _changes(self, directions: Floats) -> Changes:
        return directions[:, : len(self.mean)], self.structure.push_forward(self.at, directions[:, len(self.mean) :])

    def probe(self, direction: Floats, scored: Floats) -> tuple[Floats, Floats] | None:
        """The observed information times `direction`, and the scores along `scored`, from one nearby point."""
        length = self._lengths(direction)
        moved = Point(self.problem, self.parameters + length * direction)
        if not (found := self.problem.likelihood.scored(moved.mean, moved.matrices, self._changes(scored))):
            return None
        moved._evaluation, scores = found
        return (self.gradient - moved.gradient) / length, scores


def _with_means(of_means: Floats, scoring: Scoring, gradient: Floats, room: Floats | None) -> Floats:
    mean_step = dposv(of_means, gradient[..., : len(of_means)].T)[1].T
    return np.concatenate([mean_step, scoring(gradient[..., len(of_means) :], room)], axis=-1)


Fit = Optimum[Point]


def climb(problem: Problem, start: Floats, tolerance: float = TOLERANCE) -> Fit:
    """Fisher scoring from `start`; where that is slow, Newton's method. The caller checks `converged`."""
    scoring = partial(
        maximise,
        partial(Point, problem, settled=None if problem.semidefinite else []),
        lower=problem.lower(start),
        tolerance=tolerance,
        accuracy=problem.likelihood.accuracy,
        memory=6,
        foreseen=None if problem.semidefinite else Point.foreseen,
    )
    if problem.semidefinite:
        scoring, start = partial(scoring, project=problem.project), problem.project(start)
    if len(start) > MOST_DIFFERENCED or problem.structure.n_items > MOST_ITEMS_DIFFERENCED:
        return scoring(start, max_iterations=1000, shortest=1e-4)
    fit = scoring(start, max_iterations=100 if problem.semidefinite else 30, shortest=1e-2)
    if fit.converged or not np.isfinite(fit.point.value) or fit.point.is_diverging:
        return fit
    free, start = _as_roots(fit.point) if problem.semidefinite else (problem, fit.parameters)
    newton = partial(Point, free, use_hessian=True)
    found = maximise(
        newton, start, free.lower(start), tolerance=tolerance, max_iterations=80, max_step=2, shortest=1e-6
    )
    if problem.semidefinite:
        point = Point(problem, _from_roots(found.point, problem.structure))
        found = replace(found, parameters=point.parameters, point=point)
    return replace(found, iterations=fit.iterations + found.iterations)


def _as_roots(point: Point) -> tuple[Problem, Floats]:
    """The same model with each saturated outer level as a sum of factors, which needs no constraint."""
    structure, items = point.structure, np.arange(point.structure.n_items)
    is_kept = (structure.table.matrix != RESIDUAL) | ~np.isin(structure.table.level, structure.saturated_outer)
    parts = [Table(*(column[is_kept] for column in structure.table))]
    start, n_factors = [point.mean, point.own[structure.among(is_kept)]], structure.n_factors
    for level in structure.saturated_outer:
        variances, axes = eigh(point.matrices[level])
        # One spare factor, just off zero, lets the rank grow.
        kept = slice(max(int((variances < 1e-9).sum()) - 1, 0), None)
        roots = axes[:, kept] * np.sqrt(np.maximum(variances[kept], 1e-6))
        factors = n_factors + np.arange(roots.shape[1])
        parts += [cells(LOADING, level, items[:, None], factors), cells(VARIANCE, level, 0, factors, label=FIXED)]
        start, n_factors = [*start, roots.ravel()], factors[-1] + 1
    rooted = Structure(structure.n_levels, structure.n_items, parts, structure.bounded)
    return Problem(point.problem.likelihood, rooted), np.concatenate(start)


def _from_roots(point: Point, structure: Structure) -> Floats:
    own, kept = (
        structure.pack(point.matrices),
        structure.among(~np.isin(structure.table.level, structure.saturated_outer)),
    )
    own[kept] = point.own[: kept.sum()]
    return np.append(point.mean, own)


def fit_from(likelihood: Likelihood, structure: Structure, start: Floats, tolerance: float = TOLERANCE) -> Fit:
    """Fit with the saturated levels unconstrained or, if that likelihood has no maximum, positive semi-definite.

    With three levels it seldom has one, as the occasions are few.
    """
    can_constrain = bool(structure.saturated_outer) and not likelihood.is_least_squares
    if not can_constrain or structure.n_levels < 3:
        fit = climb(Problem(likelihood, structure), start, tolerance)
        if fit.converged or not can_constrain:
            return fit
    return climb(Problem(likelihood, structure, semidefinite=True), start, tolerance)


def best_of(fits: Sequence[Fit]) -> Fit:
    """The highest of the converged fits; the earliest wins a tie."""
    best = fits[0]
    for fit in fits[1:]:
        if fit.converged and (not best.converged or fit.point.value > best.point.value + 1e-6):
            best = fit
    return best
