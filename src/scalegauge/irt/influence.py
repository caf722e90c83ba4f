"""How a statistic of the persons' measures moves with the parameters, and so with each person who helped to fit them.

Each derivative is a weighted sum, over the nodes, of the derivatives of the patterns' log-likelihoods.
"""

from functools import cache

import numpy as np
from numpy.polynomial.polynomial import polyder

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.sandwich import Sampling
from scalegauge.irt.covariance import sandwich
from scalegauge.irt.design import EXTREME_ADJUSTMENT
from scalegauge.irt.estimator import Fit
from scalegauge.irt.latent.independent import IndependentEvaluation
from scalegauge.irt.likelihood import Posteriors
from scalegauge.irt.runs import marks
from scalegauge.irt.scoring import Measures
from scalegauge.numerics.quadrature import powers_of

STENCIL = np.arange(-3, 4)  # the nodes about a measure through which a polynomial stands in for the log-likelihood


def through_persons(evaluation: IndependentEvaluation, measures: Measures, rates: Floats) -> Floats:
    """(flat vector,), from the derivatives (4, patterns) by the ML `measures`, by their error variances, and by the
    posterior means of theta and of its square.
    """
    (by_measure, by_error, by_mean, by_square), (means, variances, third, fourth) = rates, evaluation.moments
    nodes, parameters, mixes = evaluation.nodes, evaluation.parameters, []
    # A measure and its error variance follow the log-likelihood's first and second derivatives.
    information, spacing = np.maximum(measures.bends[0], 0.3 / measures.se**2), nodes[1] - nodes[0]
    by_second = by_error * measures.se**2 / information
    by_first = (by_measure - by_second * measures.bends[1]) / information
    centres, powers = _stencils((measures.estimate - nodes[0]) / spacing, len(nodes))
    near = _differencing(1) @ (powers * (by_first / spacing)) + _differencing(2) @ (powers * (by_second / spacing**2))
    factors = np.array([-by_mean * means - by_square * (means**2 + variances), by_mean, by_square])
    for part in evaluation.posteriors():
        span, held = part.chunk.patterns, part.window
        stencil = centres[span] + STENCIL[:, None]
        window = slice(min(stencil[0].min(), held.start), max(stencil[-1].max() + 1, held.stop))
        mix = np.zeros_like(part.weights, shape=(len(part.weights), window.stop - window.start))
        inner = mix[:, held.start - window.start : held.stop - window.start]
        np.matmul(factors[:, span].T, powers_of(nodes[held], 2), out=inner)
        inner *= part.weights
        places = np.array(mix.strides) // mix.itemsize
        places = np.arange(len(mix)) * places[0] + (stencil - window.start) * places[1]
        np.add.at(mix.ravel("K"), places.ravel(), near[:, span].ravel())  # flat places are several times as fast
        mixes.append(Posteriors(part.chunk, window, evaluation.curves.within(window), mix))
    # The prior acts through the posteriors alone: by the covariances of theta and of its square.
    shared = third + 2 * means * variances
    of_square = fourth - variances**2 + 2 * means * (third + shared)
    moved = by_mean * variances + by_square * shared, by_mean * shared + by_square * of_square
    gradient = evaluation.gradient_of(mixes, moved)
    if parameters.has_slopes:  # an extreme total moves inward by a multiple of the mean slope
        ends = evaluation.sample.patterns.responses.of_persons(extreme := np.flatnonzero(measures.extreme))
        moves = ends.each(EXTREME_ADJUSTMENT * (by_first * measures.extreme)[extreme] / ends.lengths)
        np.subtract.at(gradient, parameters.places.slopes[ends.item], moves * np.sign(parameters.slopes[ends.item]))
    return gradient


def _stencils(places: Floats, n_nodes: int) -> tuple[Ints, Floats]:
    """The node nearest to each place, and the powers (stencil, places) of its distance."""
    places = places.clip(1, n_nodes - 2)
    centres = places.round().astype(int).clip(STENCIL[-1], n_nodes - 1 - STENCIL[-1])
    return centres, powers_of(places - centres, len(STENCIL) - 1)


@cache
def _differencing(order: int) -> Floats:
    """(stencil, powers): from values at the nodes, the coefficients of a derivative of the polynomial through them."""
    coefficients = np.linalg.inv(np.vander(STENCIL, increasing=True))
    return np.pad(polyder(coefficients, order), ((0, order), (0, 0))).T


def through_estimates(fit: Fit, gradients: Floats) -> Floats:
    """(persons, k): each one's unweighted influence on the k functions with these `gradients` (flat vector, k)."""
    design = fit.design
    return fit.evaluation.scores(design.matrix @ (fit.covariance.inverse @ (design.transposed @ gradients)))


def standard_errors(influences: Floats, weights: Floats | None, sampling: Sampling | None) -> Floats:
    """(k,), from the persons' unweighted `influences` (persons, k)."""
    if sampling is not None:
        return np.sqrt(sandwich(influences, weights, sampling, np.zeros((influences.shape[1],) * 2)).diagonal())
    terms = influences if weights is None else influences * weights[:, None]
    return np.sqrt(np.einsum("pk,pk->k", terms, terms) * len(terms) / max(len(terms) - 1, 1))


def variance_from_effects(fit: Fit) -> float:
    """Among the persons' measures: what the errors of their facet levels' estimates add to it."""
    patterns, places, cells = fit.sample.patterns, fit.parameters.places, fit.sample.cells
    own, n_facets, roots = patterns.responses, cells.levels.shape[1], np.sqrt(patterns.weights / patterns.weights.sum())
    starts = np.arange(len(cells.item) + 1) * n_facets
    by_cell = marks(places.effects[cells.effects].ravel(), starts, places.size) @ fit.design.matrix
    loads = own.table(own.each(roots / own.lengths)) @ by_cell
    products, means = (loads.T @ loads).tocoo(), roots @ loads
    inverse = fit.covariance.inverse
    return float(products.data @ inverse[products.row, products.col] - means @ inverse @ means)
