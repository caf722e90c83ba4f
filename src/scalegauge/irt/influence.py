"""How a statistic of the persons' measures moves with the parameters, and so with each person who helped to fit them.

Each derivative is a weighted sum, over the nodes, of the derivatives of the patterns' log-likelihoods.
"""

from dataclasses import replace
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
        mix = (np.vander(part.curves.nodes, 3, increasing=True) @ factors[:, part.chunk.patterns]).T
        mixes.append(replace(part, weights=mix * part.weights))
    return evaluation.gradient_of(mixes, with_prior=True)


class MeasureRates:
    """The same for measures that maximise the likelihood."""

    def __init__(self, evaluation: IndependentEvaluation, measures: Measures) -> None:
        self.evaluation, nodes, curves = evaluation, evaluation.nodes, evaluation.curves
        spacing = nodes[1] - nodes[0]
        places = np.clip((measures.estimate - nodes[0]) / spacing, 1, len(nodes) - 2)
        centres = np.clip(places.round().astype(int), STENCIL[-1], len(nodes) - 1 - STENCIL[-1])
        self.nodes, powers = centres[:, None] + STENCIL, np.vander(places - centres, len(STENCIL), increasing=True)
        self.first, self.second, third = (powers @ _differencing(order) / spacing**order for order in (1, 2, 3))
        chunks = evaluation.sample.chunks
        logs = np.vstack(
            [np.take_along_axis(own.log_likelihoods(curves), self.nodes[own.patterns], 1) for own in chunks]
        )
        information = np.maximum(-np.einsum("ps,ps->p", self.second, logs), 0.3 / measures.se**2)
        # How the measure and its error variance follow the log-likelihood's first and second derivatives.
        self.rates = 1 / information, measures.se**2 / information
        self.skew, self.extreme = np.einsum("ps,ps->p", third, logs), measures.extreme

    def through(self, by_measure: Floats, by_error: Floats) -> Floats:
        """(flat vector,), from the derivatives (patterns,) by the measures and by their error variances."""
        by_second, curves = by_error * self.rates[1], self.evaluation.curves
        by_first = (by_measure + by_second * self.skew) * self.rates[0]
        values = by_first[:, None] * self.first + by_second[:, None] * self.second
        mixes = []
        for chunk in self.evaluation.sample.chunks:
            nodes = self.nodes[chunk.patterns]
            window = slice(nodes.min(), nodes.max() + 1)
            mix = np.zeros((len(nodes), window.stop - window.start))
            np.put_along_axis(mix, nodes - window.start, values[chunk.patterns], 1)
            mixes.append(Posteriors(chunk, window, curves.within(window), mix))
        gradient, parameters = self.evaluation.gradient_of(mixes, with_prior=False), curves.parameters
        if parameters.has_slopes:  # an extreme total moves inward by a multiple of the mean slope
            own = self.evaluation.sample.patterns.responses.of_persons(extreme := np.flatnonzero(self.extreme))
            moves = (EXTREME_ADJUSTMENT * (by_first * self.extreme)[extreme] / own.lengths).repeat(own.lengths)
            np.subtract.at(gradient, parameters.places.slopes[own.item], moves * np.sign(parameters.slopes[own.item]))
        return gradient


def _differencing(order: int) -> Floats:
    """(powers, stencil): from values at the nodes, the coefficients of a derivative of the polynomial through them."""
    coefficients = np.linalg.inv(np.vander(STENCIL, increasing=True))
    factors = [factorial(power) // factorial(power - order) for power in range(order, len(STENCIL))]
    return np.pad(coefficients[order:] * np.c_[factors], ((0, order), (0, 0)))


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
