"""Summaries of the items' curves: sums of steps, their order, and expected scores."""

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt import categories
from scalegauge.irt.estimator import Fit
from scalegauge.irt.parameters import Parameters
from scalegauge.numerics.blocks import even_blocks

MOST_EXACT = 1_000  # locations, past which the expected score is interpolated between this many


def step_sums(fit: Fit, item: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Weighted sums (k, boundaries) of the steps of `item` (k,), in logits of theta, and their standard errors."""
    places, slopes = fit.parameters.places, fit.parameters.slopes[item]
    values = (weights * fit.parameters.steps[item]).sum(axis=1) / slopes
    rates = np.column_stack([weights, -values]) / slopes[:, None]
    columns, starts = np.column_stack([places.steps[item], places.slopes[item]]), np.arange(len(item) + 1)
    jacobian = sparse.csr_array((rates.ravel(), columns.ravel(), starts * rates.shape[1]), (len(item), places.size))
    return values, fit.covariance.errors(jacobian)


def disordered(parameters: Parameters) -> Mask:
    """(items, boundaries): the steps that lie below the one before, so that a category is never the likeliest."""
    steps = np.where(parameters.possible[:, 1:] & parameters.possible[:, :-1], parameters.steps, np.nan)
    return np.diff(steps, axis=1, prepend=-np.inf) < 0


def mean_expected_score(parameters: Parameters, locations: Floats) -> Floats:
    """The expected score from 0, averaged over the items, at each value of theta less the facet effects."""
    if len(locations) > MOST_EXACT:
        grid = np.linspace(locations.min(), locations.max(), MOST_EXACT)
        return np.interp(locations, grid, mean_expected_score(parameters, grid))
    scores, blocks = np.arange(parameters.possible.shape[1]), even_blocks(len(locations), parameters.possible.size)
    by_block = (categories.probabilities(*categories.crossed(parameters, locations[block])) for block in blocks)
    return np.concatenate([scores @ chances.mean(axis=1) for chances in by_block])
