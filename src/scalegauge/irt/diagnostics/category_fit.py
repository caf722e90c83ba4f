"""Infit and outfit of single categories, and the mean measure that the model expects of those who choose them."""

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt import categories
from scalegauge.irt.fit_statistics import Residuals
from scalegauge.numerics.groups import group_sums


def category_fit(residuals: Residuals) -> dict[str, Floats]:
    """(items, categories), at the ML measures. The mean squares leave out extreme persons.

    Each is the squared residuals of the answers in the category, over what the model expects them to add up to.
    """
    parameters, responses = residuals.parameters, residuals.responses
    measures, shifts = residuals.measures.take(residuals.patterns.of_person), responses.cells.shifts(parameters.effects)
    (n_items, n_categories), sums = parameters.possible.shape, np.zeros((6, *parameters.possible.shape))
    scores = np.arange(n_categories)
    for span, part in responses.in_blocks():
        locations = part.locations(measures.estimate[span], shifts)
        chances, given = categories.probabilities(parameters, part.item, locations).T, part.score[:, None] == scores
        squares = (scores - (chances @ scores)[:, None]) ** 2 * (measures.extreme[span] == 0)[part.person, None]
        standardised = squares / np.maximum((chances * squares).sum(axis=1, keepdims=True), 1e-12)
        above = chances * locations[:, None], given * squares, given * standardised
        for total, terms in zip(sums, (*above, chances, chances * squares, chances * standardised), strict=True):
            total += group_sums(part.item, terms, n_items)
    expected, infit, outfit = sums[:3] / np.where(sums[3:] > 0, sums[3:], np.nan)
    infit, outfit = np.where(sums[1] > 0, [infit, outfit], np.nan)
    return {"expected_measure": expected, "infit": infit, "outfit": outfit}
