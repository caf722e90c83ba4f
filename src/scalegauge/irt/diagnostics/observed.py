"""Observed mean scores to set beside the items' curves, with the error that the model allows them.

Answers are grouped by what the person's other answers predict. A measure that the answer itself helped to make would
bend the points away from the curve of an item that fits.
"""

import numpy as np
from scipy.special import ndtri

from scalegauge.arrays import Floats, Ints
from scalegauge.irt import categories
from scalegauge.irt.diagnostics.prediction import Predictions

N_BINS, FEWEST_IN_BIN = 7, 5
N_POINTS = 801


def observed_scores(predictions: Predictions) -> tuple[Ints, dict[str, Floats]]:
    """Bins of answers: their items; their sizes, scores and errors, and where the curve has their expected score."""
    evaluation, parameters = predictions.evaluation, predictions.evaluation.parameters
    parts = (
        np.broadcast_arrays(own.cell, own.score, own.given * weights, *rest)
        for own, weights, *rest in predictions.answers()
    )
    cell, score, weights, mean, variance = (np.concatenate(each, axis=None) for each in zip(*parts, strict=True))
    item, n_items = evaluation.sample.cells.item[cell], len(parameters.slopes)
    reach = np.abs(evaluation.sample.cells.shifts(parameters.effects)).max()
    grid = np.linspace(evaluation.nodes[0] - reach, evaluation.nodes[-1] + reach, N_POINTS)
    curves = categories.moments(*categories.crossed(parameters, grid)).expected

    # The curves are laid end to end, each rising, so that one interpolation inverts them all.
    signs, starts = np.sign(parameters.slopes), 2 * parameters.possible.shape[1] * np.arange(n_items)

    def located(item: Ints, scores: Floats) -> Floats:
        rising = (signs[:, None] * curves + starts[:, None]).ravel()
        return np.interp(signs[item] * scores + starts[item], rising, np.tile(grid, n_items))

    locations, shares = located(item, mean), weights / max(weights.sum(), 1e-100)
    spread = np.sqrt(shares @ (locations - shares @ locations) ** 2)
    # An edge at an observed value would let rounding divide equal predictions by their answers.
    edges = shares @ locations + max(spread, 0.01) * ndtri(np.arange(1, N_BINS) / N_BINS)
    key = item * N_BINS + np.searchsorted(edges, locations)
    sums = np.array([np.bincount(key, weights * each, n_items * N_BINS) for each in (1, score, mean, variance)])
    filled = np.flatnonzero(sums[0] >= FEWEST_IN_BIN)
    (n, *totals), own = sums[:, filled], evaluation.sample.responses.weights
    observed, expected, scatter = totals / n
    se = np.sqrt(scatter / n * (1 if own is None else np.mean(own**2)))  # with Kish's effect of unequal weights
    found = {"n": n, "observed": observed, "expected": expected, "se": se}
    return filled // N_BINS, found | {"measure": located(filled // N_BINS, expected)}
