"""The Rasch family and the GPCM: z_h is the log odds of category h against h - 1.

`kernel.py` explains the statistic r, the terms A and their derivatives S. Here a cell has one term, its normaliser.
"""

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.categories import answer_moments, at_least, moments
from scalegauge.irt.parameters import Family, Parameters
from scalegauge.irt.sheets import Sheet, smoothed, sums_of


def weights(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    """Unnormalised probabilities."""
    return _scaled_weights(parameters, item, location)[0]


def _scaled_weights(parameters: Parameters, item: Ints, location: Floats) -> tuple[Floats, Floats | float]:
    """With the log of what they were divided by."""
    n_boundaries, offsets = parameters.steps.shape[1], parameters.offsets
    scaled = parameters.slopes.take(item) * location if parameters.has_slopes else location
    reach = n_boundaries * np.abs(location).max() * np.abs(parameters.slopes).max()
    if reach + np.abs(offsets[parameters.possible.T]).max() > 600:
        logits = np.multiply.outer(np.arange(n_boundaries + 1.0), scaled) - offsets.take(item, axis=1)
        largest = logits.max(axis=0)
        return np.exp(logits - largest), largest
    # Where nothing can overflow, one exponential and its powers serve all categories.
    odds, factors = np.exp(scaled), np.exp(-offsets)
    found, power = np.empty((n_boundaries + 1, *np.broadcast(item, scaled).shape)), odds
    found[0] = 1
    for category in range(1, n_boundaries + 1):
        np.multiply(power, factors[category].take(item), out=found[category])
        if category < n_boundaries:
            power = power * odds
    return found, 0.0


def curves(parameters: Parameters, item: Ints, location: Floats) -> tuple[Floats, Floats]:
    """S (boundaries, ...) and A (terms, ...)."""
    found, largest = _scaled_weights(parameters, item, location)
    total = found.sum(axis=0)
    return at_least(found) / total, (largest + np.log(total))[None]


def statistic(score: Ints) -> Ints:
    """What an answer adds to r, before its slope."""
    return score


def ceiling(parameters: Parameters, item: Ints, score: Ints) -> Ints:
    """What the derivative of an answer's terms by theta rises to, before its slope."""
    return parameters.tops.take(item)


def terms_met(parameters: Parameters, item: Ints, score: Ints) -> Mask:
    """(terms of a cell, ...)"""
    return np.ones((1, *score.shape), bool)


def constants(parameters: Parameters, item: Ints, at_zero: Floats) -> tuple[Floats, Floats, Floats]:
    """The part of a log-probability that is free of theta (cells, categories), from each z_h at theta = 0.

    Then its derivatives by z_h, and minus its second derivative by the category's width.
    """
    passed = np.tri(at_zero.shape[1] + 1, at_zero.shape[1], -1)
    return at_zero @ passed.T, np.broadcast_to(passed, (len(item), *passed.shape)), np.zeros(len(passed))


def curvature(exposure: Floats, reached: Floats, bends: Floats, by_node: bool) -> tuple[Floats, Floats]:
    """The information on the z_h (cells, boundaries, boundaries) and, if `by_node`, its rows' sums at each node."""
    boundary, exposed = np.arange(reached.shape[1]), exposure * reached
    higher = np.maximum.outer(boundary, boundary)
    by_steps = exposed.sum(axis=2)[:, higher] - exposed @ reached.swapaxes(1, 2)
    if by_node:
        counts = (higher == boundary[:, None, None]).sum(axis=2).T
        exposed = counts @ exposed - exposed * reached.sum(axis=1, keepdims=True)
    return by_steps, exposed


def information(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    """An answer's Fisher information on theta."""
    return parameters.slopes[item] ** 2 * moments(parameters, item, location).variance


def rates(chances: Floats) -> Floats:
    """(boundaries, ...): the derivative of the expected answer by each z_h."""
    return at_least(chances * np.subtract.outer(np.arange(len(chances)), at_least(chances).sum(axis=0)))


def equation(
    parameters: Parameters, responses: Sheet, thetas: Floats, shifts: Floats, warm: bool
) -> tuple[Floats, ...]:
    """For each person: what is set equal to r, its derivative, the information, and Warm's J.

    Without `warm`, the last two may be that derivative and its own.
    """
    sheet = smoothed(responses, parameters, thetas)
    found = answer_moments(parameters, sheet, thetas, shifts)
    parts = enumerate((found.expected, found.variance, found.third), 1)
    expected, variance, bias = sums_of(sheet, *((part, parameters.slopes**power) for power, part in parts))
    return expected, variance + 1e-100, variance + 1e-100, bias


def thresholds(parameters: Parameters, item: Ints, boundary: Ints) -> Floats:
    """Thurstone's: the measures at which the category above each boundary, or a higher one, has a chance of a half."""
    scores, offsets = np.arange(parameters.possible.shape[1], dtype=float)[:, None], parameters.offsets[:, item]
    sides = np.array([np.where(side, -offsets, -np.inf) for side in (scores <= boundary, scores > boundary)])
    at, low, high = parameters.steps[item, boundary], np.full(len(item), -np.inf), np.full(len(item), np.inf)
    # Newton's method on the log odds, whose slope is at least 1: so each value also brackets the root.
    for _ in range(100):
        logits = sides + scores * at
        largest = logits.max(axis=1)
        shares = np.exp(logits - largest[:, None])
        totals = shares.sum(axis=1)
        logs, means = largest + np.log(totals), scores[:, 0] @ shares / totals
        odds = logs[1] - logs[0]
        low, high = np.maximum(low, at - np.maximum(odds, 0)), np.minimum(high, at - np.minimum(odds, 0))
        step = at - odds / (means[1] - means[0])
        if np.abs(odds).max() < 1e-4:
            break
        at = np.where((np.abs(odds) < 1e-4) | ((step > low) & (step < high)), step, (low + high) / 2)
    return step / parameters.slopes[item]


def sharpness(parameters: Parameters) -> float:
    """How abruptly any item's likeliest answer changes: its slope, times the categories that it passes at once.

    Unused categories and disordered steps make such jumps, and probes for the information can miss them.
    """
    offsets, (item, upper) = parameters.offsets, np.nonzero(parameters.possible)
    # Each category with the one that occurs below it, and in the place of the lowest, the highest with the lowest.
    lower, upper = np.where(upper > 0, np.roll(upper, 1), 0), np.where(upper > 0, upper, parameters.tops[item])
    slopes = np.where(parameters.slopes == 0, 1, parameters.slopes)
    meeting = (offsets[upper, item] - offsets[lower, item]) / (upper - lower) / slopes[item]
    return float(2 * np.sqrt(information(parameters, item, meeting).max()))


def moving_steps(parameters: Parameters) -> Mask:
    """(items, boundaries): those that estimation moves. A category that never occurs has no step."""
    return parameters.possible[:, 1:]


def start(shares: Floats, often: Floats, covariance: float, variance: float) -> tuple[Floats, float]:
    """The steps and the SD that give about the observed `shares` (items, categories) and `covariance` of scores."""
    category = np.arange(shares.shape[1])
    nodes, found, sd = np.linspace(-3.5, 3.5, 15), shares.copy(), 1.0
    density = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    exponents, often = np.outer(category - category.mean(), nodes), often / often.sum()
    for _ in range(12):
        tilts = np.exp((sd * exponents).clip(-300, 300))
        scales = 1 / (found @ tilts)
        expected = often @ (found * category @ tilts * scales)
        found *= (shares / np.maximum(found * (scales * density @ tilts.T), 1e-300)) ** 1.3
        implied = density @ (expected - density @ expected) ** 2
        sd = min(max(sd * (covariance / max(float(implied), 1e-12)) ** 0.5, 0.2), 3, 2 * sd)
    last_seen = np.maximum.accumulate(np.where(shares > 0, category, 0), axis=1)
    return -np.diff(np.take_along_axis(np.log(np.maximum(found, 1e-300)), last_seen, axis=1), axis=1), sd


PARTIAL_CREDIT = Family(
    model="pcm",
    has_slopes=False,
    is_exponential=True,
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
