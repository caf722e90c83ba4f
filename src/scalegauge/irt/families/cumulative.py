"""The graded response model: z_h is the log odds of h or more. `adjacent.py` documents the functions.

Each boundary of a cell is a term, A = log(1 + exp z), and an answer meets the two that lie beside it.
"""

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.categories import at_least
from scalegauge.irt.parameters import Family, Parameters
from scalegauge.irt.sheets import Sheet

NEVER = 1e4  # a step this high is never taken


def _logistic(z: Floats) -> Floats:
    """In place. SciPy's takes four times as long."""
    np.exp(np.negative(z, out=z).clip(-300, 300, out=z), out=z)
    z += 1
    return np.reciprocal(z, out=z)


def _boundaries(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    steps = np.where(parameters.has_step, parameters.steps, NEVER)
    return parameters.slopes[item] * location - steps.T.take(item, axis=1)


def weights(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    reached = _logistic(_boundaries(parameters, item, location))
    found = np.empty((len(reached) + 1, *reached.shape[1:]))
    found[0], found[1:] = 1, reached
    found[:-1] -= reached
    return np.maximum(found, 0, out=found)


def curves(parameters: Parameters, item: Ints, location: Floats) -> tuple[Floats, Floats]:
    z = _boundaries(parameters, item, location)
    return _logistic(z.copy()), np.maximum(z, 0) + np.log1p(np.exp(-np.minimum(np.abs(z), 300)))


def statistic(score: Ints) -> Ints:
    return np.minimum(score, 1)


def ceiling(parameters: Parameters, item: Ints, score: Ints) -> Ints:
    return np.minimum(score, 1) + (score < parameters.tops.take(item))


def terms_met(parameters: Parameters, item: Ints, score: Ints) -> Mask:
    beside = [(score == boundary) | (score == boundary + 1) for boundary in range(parameters.steps.shape[1])]
    return np.array(beside) & parameters.has_step.T.take(item, axis=1)


def constants(parameters: Parameters, item: Ints, at_zero: Floats) -> tuple[Floats, Floats, Floats]:
    """The values are NaN where thresholds are out of order."""
    below, above = (np.eye(at_zero.shape[1] + 1, at_zero.shape[1], offset) for offset in (-1, 0))
    widths = np.full(parameters.possible.shape, np.inf)
    inner = parameters.possible[:, 1:-1] & parameters.has_step[:, 1:]
    widths[:, 1:-1] = np.where(inner, np.diff(parameters.steps, axis=1), np.inf)
    shares = -np.expm1(-np.where(widths > 0, widths, np.nan))[item]
    odds = 1 / shares - 1
    return at_zero @ below.T + np.log(shares), below + odds[:, :, None] * (below - above), odds * (1 + odds)


def curvature(exposure: Floats, reached: Floats, bends: Floats, by_node: bool) -> tuple[Floats, Floats]:
    spreads, boundary = exposure * reached * (1 - reached), np.arange(reached.shape[1])
    widening = np.diff(np.eye(len(boundary)), axis=0)
    by_steps = (widening.T * bends[:, None, 1:-1]) @ widening
    by_steps[:, boundary, boundary] += spreads.sum(axis=2)
    return by_steps, spreads


def information(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    """The sum of P (1 - S - S')^2 over the categories, between the boundaries S and S', is a third of 1 - sum(P^3)."""
    chances = weights(parameters, item, location)
    cubes = np.einsum("k...,k...,k...->...", chances, chances, chances)
    return np.maximum(1 - cubes, 1e-16) * (parameters.slopes[item] ** 2 / 3)


def _bias(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    """The sum of P'P''/P that Warm's correction needs, before the cube of the slope."""
    chances = weights(parameters, item, location)
    above = np.cumsum(chances[::-1], axis=0)[::-1] - chances
    below = 1 - above - chances
    return (chances * (below - above) * ((below - above) ** 2 - below * (1 - below) - above * (1 - above))).sum(axis=0)


def rates(chances: Floats) -> Floats:
    reached = at_least(chances)
    return reached * (1 - reached)


def equation(
    parameters: Parameters, responses: Sheet, thetas: Floats, shifts: Floats, warm: bool
) -> tuple[Floats, ...]:
    """Without `warm`, the observed information stands in for the expected one, which costs more."""
    item, slopes, location = responses.item, parameters.slopes, responses.locations(thetas, shifts)
    steps = np.full((len(slopes), parameters.steps.shape[1] + 2), NEVER)
    steps[:, 1:-1] = np.where(parameters.has_step, parameters.steps, NEVER)
    below, scaled = item * steps.shape[1] + responses.score, slopes.take(item) * location
    low, high = (_logistic(scaled - own.take(below)) for own in (steps, steps.ravel()[1:]))
    # The logistic's derivatives are S - S^2 and S - 3 S^2 + 2 S^3.
    squares = low * low, high * high
    first, second, third = low + high, squares[0] + squares[1], squares[0] * low + squares[1] * high
    expected, slope = responses.sums(first, slopes), responses.sums(first - second, slopes**2) + 1e-100
    if not warm:
        return expected, slope, slope, responses.sums(first - 3 * second + 2 * third, slopes**3)
    fisher = responses.sums(information(parameters, item, location)) + 1e-100
    return expected, slope, fisher, responses.sums(_bias(parameters, item, location), slopes**3)


def thresholds(parameters: Parameters, item: Ints, boundary: Ints) -> Floats:
    return parameters.steps[item, boundary] / parameters.slopes[item]


def sharpness(parameters: Parameters) -> float:
    return float(np.abs(parameters.slopes).max())


def moving_steps(parameters: Parameters) -> Mask:
    """A category that never occurs has no width: the thresholds beside it move as one."""
    return parameters.has_step


def start(shares: Floats, often: Floats, covariance: float, variance: float) -> tuple[Floats, float]:
    """As if it were a probit model, whose residual has a variance of 1.7 squared in logits."""
    correlation = np.clip(1.12 * covariance / variance, 0.05, 0.8)  # categories attenuate it
    below = np.cumsum(shares, axis=1)[:, :-1]
    steps = np.log(below / np.maximum(1 - below, 1e-12)) / np.sqrt(1 - correlation)
    return steps, float(1.7 * np.sqrt(correlation / (1 - correlation)))


GRADED = Family(
    model="grm",
    has_slopes=True,
    is_exponential=False,
    weights=weights,
    curves=curves,
    statistic=statistic,
    ceiling=ceiling,
    terms_met=terms_met,
    constants=constants,
    curvature=curvature,
    information=information,
    rates=rates,
    equation=equation,
    thresholds=thresholds,
    sharpness=sharpness,
    moving_steps=moving_steps,
    start=start,
)
