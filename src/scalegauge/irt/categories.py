"""The probabilities of an item's categories, and what follows from them.

Categories or boundaries are on the first axis. `item` broadcasts against `location`, which is theta less the facet
effects.
"""

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.sheets import Interpolated, Sheet


def probabilities(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    weights = parameters.family.weights(parameters, item, location)
    weights /= weights.sum(axis=0)
    return weights


def at_least(chances: Floats) -> Floats:
    """(boundaries, ...): P(X >= h), from the categories' probabilities."""
    reached = chances[1:].copy()
    for place in range(len(reached) - 2, -1, -1):
        reached[place] += reached[place + 1]
    return reached


def crossed(parameters: Parameters, thetas: Floats, items: Ints | None = None) -> tuple[Parameters, Ints, Floats]:
    """The arguments for each item at each theta, with the facets at zero."""
    items = np.arange(len(parameters.slopes)) if items is None else items
    return parameters, items[:, None], thetas[None]


class Moments:
    """Of an answer: its expectation and its central moments, from the categories' unnormalised probabilities."""

    def __init__(self, weights: Floats) -> None:
        powers = np.arange(float(len(weights))) ** np.arange(5)[:, None]
        sums = (powers @ weights.reshape(len(weights), -1)).reshape(5, *weights.shape[1:])
        sums[1:] *= np.reciprocal(sums[0], out=sums[0])
        self.expected, self.variance, self.third, self._fourth = sums[1:]
        self._square = np.square(self.expected, out=sums[0])
        self.variance -= self._square
        np.maximum(self.variance, 1e-12, out=self.variance)  # below this the subtraction has no digits left
        self.third -= (3 * self.variance + self._square) * self.expected

    @property
    def fourth(self) -> Floats:
        return self._fourth - ((6 * self.variance + self._square) * self.expected + 4 * self.third) * self.expected


def moments(parameters: Parameters, item: Ints, location: Floats) -> Moments:
    return Moments(parameters.family.weights(parameters, item, location))


def answer_moments(parameters: Parameters, responses: Sheet | Interpolated, thetas: Floats, shifts: Floats) -> Moments:
    """Of each answer, from the persons' `thetas` and the cells' `shifts`."""
    return moments(parameters, responses.item, responses.locations(thetas, shifts))


def information(parameters: Parameters, item: Ints, location: Floats) -> Floats:
    """An answer's Fisher information on theta."""
    return parameters.family.information(parameters, item, location)


def expected_total(parameters: Parameters, items: Ints, thetas: Floats) -> tuple[Floats, Floats]:
    """The expected total of `items` at each theta, with the facets at zero, and its Jacobian (thetas, flat vector)."""
    chances, places = probabilities(*crossed(parameters, thetas, items)), parameters.places
    rates, jacobian = parameters.family.rates(chances), np.zeros((len(thetas), places.size))
    jacobian[:, places.steps[items]] = -rates.transpose(2, 1, 0)
    jacobian[:, places.slopes[items]] = (rates.sum(axis=0) * thetas).T
    return np.arange(len(chances)) @ chances.sum(axis=1), jacobian
