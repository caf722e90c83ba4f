"""The probabilities of an item's categories, and what follows from them.

Categories or boundaries are on the first axis. `item` broadcasts against `location`, which is theta less the facet
effects.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.parameters import Parameters

NEVER = 1e4  # a step this high is never taken


def boundaries(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    """z, far below zero beyond an item's highest category."""
    within = np.arange(parameters.steps.shape[1])[:, None] < parameters.tops
    return parameters.slopes[item] * location - np.where(within, parameters.steps.T, NEVER).take(item, axis=1)


def adjacent(parameters: Parameters, item: Ints, location: Floats) -> tuple[Floats, Floats | float]:
    """The unnormalised probabilities of the Rasch family and the GPCM, and the log of what they were divided by."""
    n_items, n_boundaries = parameters.steps.shape
    offsets = np.vstack([np.zeros(n_items), np.cumsum(parameters.steps.T, axis=0)])
    scaled = parameters.slopes[item] * location if parameters.has_slopes else location
    never = np.where(parameters.possible.T, offsets, np.inf)
    if n_boundaries * max(scaled.max(), -scaled.min()) + np.abs(offsets).max() > 600:
        logits = np.multiply.outer(np.arange(n_boundaries + 1.0), scaled) - never.take(item, axis=1)
        largest = logits.max(axis=0)
        return np.exp(logits - largest), largest
    # Where nothing can overflow, one exponential and its powers serve all categories.
    weights, odds, factors = np.empty((n_boundaries + 1, *scaled.shape)), np.exp(scaled), np.exp(-never)
    weights[0], power = 1, odds
    for category in range(1, n_boundaries + 1):
        np.multiply(power, factors[category].take(item), out=weights[category])
        if category < n_boundaries:
            power = power * odds
    return weights, 0.0


def probabilities(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    if not parameters.is_graded:
        weights = adjacent(parameters, item, location)[0]
        weights /= weights.sum(axis=0)
        return weights
    reached = _padded(expit(boundaries(parameters, item, location)))
    return np.maximum(reached[:-1] - reached[1:], 0)


def at_least(chances: Floats) -> Floats:
    """(boundaries, ...): P(X >= h), from the categories' probabilities."""
    reached = chances[1:].copy()
    for place in range(len(reached) - 2, -1, -1):
        reached[place] += reached[place + 1]
    return reached


def _padded(reached: Floats) -> Floats:
    return np.concatenate([np.ones_like(reached[:1]), reached, np.zeros_like(reached[:1])])


@dataclass(frozen=True)
class Moments:
    """Of an answer: its expectation, and its second, third and fourth central moment."""

    expected: Floats
    variance: Floats
    third: Floats
    fourth: Floats


def moments(parameters: Parameters, item: Ints, location: Floats) -> Moments:
    chances = probabilities(parameters, item, location)
    powers = np.arange(float(len(chances))) ** np.arange(1, 5)[:, None]
    mean, second, third, fourth = (powers @ chances.reshape(len(chances), -1)).reshape(4, *chances.shape[1:])
    square = mean * mean
    fourth -= mean * (4 * third - mean * (6 * second - 3 * square))
    third -= mean * (3 * second - 2 * square)
    second -= square
    # Below this the subtraction has no digits left.
    return Moments(mean, np.maximum(second, 1e-12, out=second), third, fourth)


def information(parameters: Parameters, item: Ints, location: Floats) -> tuple[Floats, Floats]:
    """An answer's Fisher information on theta, and the sum of P'P''/P that Warm's correction needs."""
    slopes = parameters.slopes[item]
    if not parameters.is_graded:
        found = moments(parameters, item, location)
        return slopes**2 * found.variance, slopes**3 * found.third
    reached = _padded(expit(boundaries(parameters, item, location)))
    chances, rates, spreads = reached[:-1] - reached[1:], 1 - reached[:-1] - reached[1:], reached * (1 - reached)
    bends = rates**2 - spreads[:-1] - spreads[1:]
    return slopes**2 * (chances * rates**2).sum(axis=0), slopes**3 * (chances * rates * bends).sum(axis=0)


def expectation_rates(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    """(boundaries, ...): the derivative of the expected answer by each z_h."""
    chances = probabilities(parameters, item, location)
    reached = at_least(chances)
    if parameters.is_graded:
        return reached * (1 - reached)
    return at_least(chances * np.subtract.outer(np.arange(len(chances)), reached.sum(axis=0)))


def expected_total(parameters: Parameters, items: Ints, thetas: Floats) -> tuple[Floats, Floats]:
    """The expected total of `items` at each theta, with the facets at zero, and its Jacobian (thetas, flat vector)."""
    grid, places = np.broadcast_to(thetas, (len(items), len(thetas))), parameters.places
    rates = expectation_rates(parameters, items[:, None], grid)
    jacobian = np.zeros((len(thetas), places.size))
    jacobian[:, places.steps[items]] = -rates.transpose(2, 1, 0)
    jacobian[:, places.slopes[items]] = (rates.sum(axis=0) * thetas).T
    return moments(parameters, items[:, None], grid).expected.sum(axis=0), jacobian
