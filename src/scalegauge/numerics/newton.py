"""The one optimiser: Newton's method with lower bounds.

Each step maximises the quadratic model g'd - d'Hd/2 over the steps that respect the bounds, and is halved until the
objective rises. It stops on the rise that the model still promises, which does not depend on the parameters' units.
Where H only approximates the Hessian, Anderson's extrapolation from the last few steps restores fast convergence.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy.linalg.lapack import dposv

from scalegauge import progress
from scalegauge.arrays import Floats

# Solves H d = g without forming H, and minds any bounds itself; None if H is not positive definite.
Solver = Callable[[Floats], Floats | None]


# Within 0.003 standard errors of the maximum. An ill-conditioned objective may be too noisy to show a smaller rise.
NEGLIGIBLE = 1e-5


class Point(Protocol):
    """An objective at one parameter vector. Only `value` is read during a line search, so the rest may be lazy."""

    @property
    def value(self) -> float:
        """The objective; minus infinity where it is not defined."""

    @property
    def gradient(self) -> Floats: ...

    def curvatures(self) -> Iterable[Floats | Solver]:
        """Minus the Hessian, then safer stand-ins for it. The first that is positive definite gives the step."""


P = TypeVar("P", bound=Point)


@dataclass(frozen=True)
class Optimum(Generic[P]):
    """Where the search ended."""

    parameters: Floats
    point: P
    converged: bool
    iterations: int
    decrement: float
    step: Floats | None  # if it converged, the one that it no longer took
    history: Sequence[tuple[Floats, Floats]]

    def onward(self) -> Floats:
        """Where a search that converged would have looked next."""
        assert self.step is not None
        return extrapolate(self.parameters, self.step, self.history) if self.history else self.parameters + self.step

    def record(self) -> dict[str, float | int | bool]:
        """The optimiser's record, for the provenance."""
        return {"converged": self.converged, "iterations": self.iterations, "newton_decrement": self.decrement}


def maximise(
    objective: Callable[[Floats], P],
    start: Floats,
    lower: Floats | None = None,
    *,
    tolerance: float = 1e-9,
    accuracy: float = 0.0,
    max_iterations: int = 200,
    max_step: float = np.inf,
    shortest: float = 1e-12,
    memory: int = 0,
    project: Callable[[Floats], Floats] = lambda parameters: parameters,
    advance: progress.Advance = lambda: None,
    foreseen: Callable[[P, Floats], P] | None = None,
) -> Optimum[P]:
    """Maximise from `start`, until the Newton decrement g'd is below `tolerance`. The caller checks `converged`.

    It also ends when no parameter would move by `accuracy`, which with many data comes first.
    The search gives up when only a `shortest` share of a step would rise. `memory` is the number of past steps to
    extrapolate from, and `project` returns an extrapolated point to a feasible set that bounds do not describe.
    When the steps shrink so fast that the next point must meet the tolerance, `foreseen` makes it from the last one.
    """
    lower = np.full(len(start), -np.inf) if lower is None else lower
    parameters = np.maximum(start, lower)
    point = objective(parameters)
    iteration, decrement, converged, step = 0, np.inf, False, None
    history: deque[tuple[Floats, Floats]] = deque(maxlen=memory)
    while np.isfinite(point.value) and np.isfinite(point.gradient).all():
        step = _step(point, lower - parameters)
        if step is None:
            break
        before, decrement = decrement, float(point.gradient @ step)
        converged = abs(decrement) < tolerance or bool(abs(decrement) < 1e-3 and np.abs(step).max() < accuracy)
        if converged or iteration == max_iterations:
            break
        # A rise this small is lost in the rounding of the value, so a step is not held to showing it.
        rounding = 1e-13 * (abs(point.value) + 1)
        found = None
        if history:
            guess = project(np.maximum(extrapolate(parameters, step, history), lower))
            slope = point.gradient @ (guess - parameters)
            shrinkage = abs(decrement / before)
            is_last = decrement < NEGLIGIBLE and decrement * shrinkage < tolerance
            is_last |= decrement < 1e-3 and np.abs(step).max() * shrinkage**0.5 < accuracy / 2
            if foreseen and is_last and decrement / 2 < slope < 2 * decrement:
                return Optimum(guess, foreseen(point, guess), True, iteration + 1, decrement, None, ())
            is_plausible = slope > 0 and np.abs(guess - parameters).max() <= max_step
            if is_plausible and (trial := objective(guess)).value >= point.value + 0.05 * abs(decrement) - rounding:
                found = guess, trial
            else:
                history.clear()
        history.append((parameters, step))
        length = min(1.0, max_step / np.abs(step).max())
        while found is None and length > shortest:
            guess = np.maximum(parameters + length * step, lower)
            if (trial := objective(guess)).value >= point.value + 1e-4 * length * abs(decrement) - rounding:
                found = guess, trial
            length /= 2
        if found is None or (length < 1e-3 and abs(decrement) < NEGLIGIBLE):
            converged = abs(decrement) < max(1e3 * rounding, NEGLIGIBLE)
            break
        (parameters, point), iteration = found, iteration + 1
        advance()
    return Optimum(parameters, point, converged, iteration, decrement, step, history)


def extrapolate(parameters: Floats, step: Floats, history: Iterable[tuple[Floats, Floats]]) -> Floats:
    """The blend of recent points at which, were the steps linear in the parameters, the step would be least."""
    past = np.array(history)
    moves, changes = parameters - past[:, 0], step - past[:, 1]
    products = changes @ changes.T
    products.flat[:: len(products) + 1] *= 1 + 1e-10
    _, blend, failed = dposv(products, changes @ step)
    return parameters + step if failed else parameters + step - blend @ (moves + changes)


def _step(point: Point, room: Floats) -> Floats | None:
    last = None
    for curvature in point.curvatures():
        if callable(curvature):
            step = curvature(point.gradient)
        else:
            step, last = bounded_step(curvature, point.gradient, room), curvature
        if step is not None and np.isfinite(step).all():
            return step
    if last is None or not np.isfinite(last).all():
        return None
    return bounded_step(positive_definite(last), point.gradient, room)


def bounded_step(information: Floats, gradient: Floats, room: Floats | None) -> Floats | None:
    """Walk toward the model's maximum, and fix each parameter at its bound (`room`, at most 0) on meeting it.

    Without bounds there may be several gradients, as rows.
    """
    if room is None:
        _, move, failed = dposv(information, gradient.T)
        return None if failed else np.asarray(move.T)
    step = np.zeros(len(gradient))
    free = (room < 0) | (gradient > 0)
    while len(index := free.nonzero()[0]):
        block = information if len(index) == len(free) else information[index[:, None], index]
        _, move, failed = dposv(block, (gradient - information @ step)[index])
        if failed:
            return None
        left = room[index] - step[index]
        crossing = (move < left).nonzero()[0]
        if not len(crossing):
            step[index] += move
            break
        shares = left[crossing] / move[crossing]
        step[index] += shares.min() * move
        met = index[crossing[shares.argmin()]]
        step[met], free[met] = room[met], False
        step = np.maximum(step, room)
    return step


def positive_definite(information: Floats) -> Floats:
    """The same matrix with its flat and wrongly curved directions given some curvature."""
    diagonal = np.abs(np.diag(information))
    scale = np.sqrt(np.maximum(diagonal, 1e-12 * diagonal.max() + 1e-100))
    scales = np.outer(scale, scale)
    values, vectors = np.linalg.eigh(information / scales)
    return (vectors * np.maximum(np.abs(values), 1e-8)) @ vectors.T * scales


class KeptCurvature:
    """A costly curvature that changes slowly. The last one is kept for as long as its steps shrink fast."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance, self._promised = tolerance, np.inf
        self._solver: Solver | None = None

    def solvers(self, gradient: Floats, fresh: Iterable[Solver]) -> Iterator[Solver]:
        """For `Point.curvatures`. `fresh` is read only if the kept one does not serve."""
        for solver in chain([self._solver] if self._solver else [], fresh):
            if (step := solver(gradient)) is not None:
                promised = float(gradient @ step)
                if solver is not self._solver or promised < max(0.15 * self._promised, self._tolerance):
                    self._solver, self._promised = solver, promised
                    yield lambda _, step=step: step  # type: ignore[misc]
