"""The graded response model: z_h is the log odds of h or more. `adjacent.py` documents the functions.

Each boundary of a cell is a term, A = log(1 + exp z), and an answer meets the two that lie beside it.
"""

import numpy as np
from scipy.special import expit

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.categories import at_least
from scalegauge.irt.parameters import Family, Parameters
from scalegauge.irt.responses import Responses

NEVER = 1e4  # a step this high is never taken


def _boundaries(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    steps = np.where(parameters.has_step, parameters.steps, NEVER)
    return parameters.slopes[item] * location - steps.T.take(item, axis=1)


def _padded(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    """P(X >= h) from 0 to one past the highest category."""
    reached = expit(_boundaries(parameters, item, location))
    return np.concatenate([np.ones_like(reached[:1]), reached, np.zeros_like(reached[:1])])


def weights(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    reached = _padded(parameters, item, location)
    return np.maximum(reached[:-1] - reached[1:], 0)


def curves(parameters: Parameters, item: Ints, location: Floats) -> tuple[Floats, Floats]:
    z = _boundaries(parameters, item, location)
    return expit(z), np.logaddexp(0, z)


def statistic(score: Ints) -> Ints:
    return np.minimum(score, 1)


def ceiling(parameters: Parameters, item: Ints, score: Ints) -> Floats:
    return (np.minimum(score, 1) + (score < parameters.tops.take(item))) * parameters.slopes.take(item)


def terms_met(parameters: Parameters, item: Ints, score: Ints) -> Floats:
    width = parameters.steps.shape[1]
    table = (np.eye(width + 1, width) + np.eye(width + 1, width, -1)) * parameters.has_step[:, None]
    return table.reshape(-1, width).take(item * (width + 1) + score, axis=0)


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


def information(parameters: Parameters, item: Ints, location: Floats) -> tuple[Floats, Floats]:
    reached, slopes = _padded(parameters, item, location), parameters.slopes[item]
    chances, scores, spreads = reached[:-1] - reached[1:], 1 - reached[:-1] - reached[1:], reached * (1 - reached)
    bends = scores**2 - spreads[:-1] - spreads[1:]
    return slopes**2 * (chances * scores**2).sum(axis=0), slopes**3 * (chances * scores * bends).sum(axis=0)


def rates(chances: Floats) -> Floats:
    reached = at_least(chances)
    return reached * (1 - reached)


def equation(
    parameters: Parameters, responses: Responses, thetas: Floats, shifts: Floats, warm: bool
) -> tuple[Floats, ...]:
    """Without `warm`, the observed information stands in for the expected one, which costs more."""
    item, slopes, location = responses.item, parameters.slopes.take(responses.item), responses.locations(thetas, shifts)
    steps = np.pad(np.where(parameters.has_step, parameters.steps, NEVER), ((0, 0), (1, 1)), constant_values=NEVER)
    below = item * steps.shape[1] + responses.score
    reached = expit(slopes * location - steps.take([below, below + 1]))
    expected = responses.sums(slopes * reached.sum(axis=0))
    slope = responses.sums(slopes**2 * (reached * (1 - reached)).sum(axis=0)) + 1e-100
    fisher, bias = map(responses.sums, information(parameters, item, location)) if warm else (slope, 0 * slope)
    return expected, slope, fisher + 1e-100, bias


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
