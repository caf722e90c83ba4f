"""How a statistic of the persons' measures moves with the parameters, and so with each person who helped to fit them.

Each derivative is a weighted sum, over the nodes, of the derivatives of the patterns' log-likelihoods.
"""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import factorial

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats
from scalegauge.inference.sandwich import Sampling
from scalegauge.irt.covariance import sandwich
from scalegauge.irt.design import EXTREME_ADJUSTMENT
from scalegauge.irt.estimator import Fit
from scalegauge.irt.latent.independent import IndependentEvaluation
from scalegauge.irt.likelihood import Posteriors
from scalegauge.irt.scoring import Measures

STENCIL = np.arange(-3, 4)  # the nodes about a measure through which a polynomial stands in for the log-likelihood


def through_posteriors(evaluation: IndependentEvaluation, by_mean: Floats, by_square: Floats) -> Floats:
    """(flat vector,), from the derivatives (patterns,) by the posterior means of theta and of its square."""
    means, mixes = evaluation.means, []
    factors = np.array([-by_mean * means - by_square * (means**2 + evaluation.variances), by_mean, by_square])
    for part in evaluation.posteriors():
        powers = np.vander(part.curves.nodes, 3, increasing=True)
        mix = np.matmul(factors[:, part.chunk.patterns].T, powers.T, out=np.empty_like(part.weights))
        mixes.append(replace(part, weights=np.multiply(mix, part.weights, out=mix)))
    return evaluation.gradient_of(mixes, with_prior=True)


def through_measures(
    evaluation: IndependentEvaluation, measures: Measures, by_measure: Floats, by_error: Floats
) -> Floats:
    """The same, from the derivatives by measures that maximise the likelihood, and by their error variances."""
    nodes, parameters, mixes = evaluation.nodes, evaluation.parameters, []
    spacing, by_first = nodes[1] - nodes[0], np.empty(len(by_measure))
    places = np.clip((measures.estimate - nodes[0]) / spacing, 1, len(nodes) - 2)
    centres = np.clip(places.round().astype(int), STENCIL[-1], len(nodes) - 1 - STENCIL[-1])
    for chunk in evaluation.sample.chunks:
        own, errors = centres[span := chunk.patterns], measures.se[chunk.patterns] ** 2
        window, powers = slice(own.min() + STENCIL[0], own.max() + STENCIL[-1] + 1), np.ones((len(STENCIL), len(own)))
        for lower, power in pairwise(powers):
            np.multiply(lower, places[span] - own, out=power)
        first, second, third = (_differencing(order) / spacing**order @ powers for order in (1, 2, 3))
        logs = chunk.log_likelihoods(curves := evaluation.curves.within(window))
        by_pattern, by_node = np.array(logs.strides) // logs.itemsize
        stencil = np.arange(len(own)) * by_pattern + (own - window.start) * by_node + STENCIL[:, None] * by_node
        near = (mix := logs.ravel("K")).take(stencil)
        # The measure and its error variance follow the log-likelihood's first and second derivatives.
        information = np.maximum(-np.einsum("sp,sp->p", second, near), 0.3 / errors)
        by_second = by_error[span] * errors / information
        by_first[span] = (by_measure[span] + by_second * np.einsum("sp,sp->p", third, near)) / information
        mix[:], mix[stencil] = 0, by_first[span] * first + by_second * second
        mixes.append(Posteriors(chunk, window, curves, logs))
    gradient = evaluation.gradient_of(mixes, with_prior=False)
    if parameters.has_slopes:  # an extreme total moves inward by a multiple of the mean slope
        ends = evaluation.sample.patterns.responses.of_persons(extreme := np.flatnonzero(measures.extreme))
        moves = ends.each(EXTREME_ADJUSTMENT * (by_first * measures.extreme)[extreme] / ends.lengths)
        np.subtract.at(gradient, parameters.places.slopes[ends.item], moves * np.sign(parameters.slopes[ends.item]))
    return gradient


@cache
def _differencing(order: int) -> Floats:
    """(stencil, powers): from values at the nodes, the coefficients of a derivative of the polynomial through them."""
    coefficients = np.linalg.inv(np.vander(STENCIL, increasing=True))
    factors = [factorial(power) // factorial(power - order) for power in range(order, len(STENCIL))]
    return np.pad(coefficients[order:] * np.c_[factors], ((0, order), (0, 0))).T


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
    own, n_facets, shares = patterns.responses, cells.levels.shape[1], patterns.weights / patterns.weights.sum()
    met = (1 / own.lengths).repeat(own.lengths), own.cell, own.starts
    marks = (
        np.ones(cells.effects.size),
        places.effects[cells.effects].ravel(),
        np.arange(len(cells.item) + 1) * n_facets,
    )
    by_cell = sparse.csr_array(marks, (len(cells.item), places.size)) @ fit.design.matrix
    loads = sparse.csr_array(met, (own.n_persons, len(cells.item))) @ by_cell
    products, means, inverse = (
        (loads.T @ loads.multiply(shares[:, None])).tocoo(),
        shares @ loads,
        fit.covariance.inverse,
    )
    return float(products.data @ inverse[products.row, products.col] - means @ inverse @ means)
