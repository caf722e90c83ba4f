"""The mean answer that a facet level would give to all the persons, on all the items."""

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.diagnostics.curves import mean_expected_score
from scalegauge.irt.likelihood import Evaluation


def population_averages(evaluation: Evaluation, shifts: Floats) -> Floats:
    """The expected score from 0 under each sum of facet effects, averaged over the items and the persons' posteriors.

    That of the mean person would say little under a floor, where nearly all of the score comes from the upper tail.
    """
    mass, weights = np.zeros(len(evaluation.nodes)), evaluation.sample.patterns.weights
    for part in evaluation.posteriors():
        mass[part.window] += weights[part.chunk.patterns] @ part.weights
    held = mass > 1e-9 * mass.sum()
    locations = evaluation.nodes[held] - shifts[:, None]
    expected = mean_expected_score(evaluation.parameters, locations.ravel()).reshape(locations.shape)
    return np.average(expected, axis=1, weights=mass[held])
