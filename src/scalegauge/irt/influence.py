"""How a statistic of the persons' measures moves with the parameters, and so with each person who helped to fit them.

Each derivative is a weighted sum, over the nodes, of the derivatives of the patterns' log-likelihoods.
"""

from dataclasses import replace
from math import factorial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.inference.sandwich import Sampling
from scalegauge.irt.covariance import sandwich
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
        first, second, third = (powers @ _differencing(order) / spacing**order for order in (1, 2, 3))
        chunks = evaluation.sample.chunks
        logs = np.vstack(
            [np.take_along_axis(own.log_likelihoods(curves), self.nodes[own.patterns], 1) for own in chunks]
        )
        information = np.maximum(-np.einsum("ps,ps->p", second, logs), 0.3 / measures.se**2)[:, None]
        self.of_measure = first / information
        skew = np.einsum("ps,ps->p", third, logs)[:, None]
        self.of_error = (second + skew * self.of_measure) * (measures.se[:, None] ** 2 / information)

    def through(self, by_measure: Floats, by_error: Floats) -> Floats:
        """(flat vector,), from the derivatives (patterns,) by the measures and by their error variances."""
        values, curves = (
            by_measure[:, None] * self.of_measure + by_error[:, None] * self.of_error,
            self.evaluation.curves,
        )
        mixes = []
        for chunk in self.evaluation.sample.chunks:
            nodes = self.nodes[chunk.patterns]
            window = slice(nodes.min(), nodes.max() + 1)
            mix = np.zeros((len(nodes), window.stop - window.start))
            np.put_along_axis(mix, nodes - window.start, values[chunk.patterns], 1)
            mixes.append(Posteriors(chunk, window, curves.within(window), mix))
        return self.evaluation.gradient_of(mixes, with_prior=False)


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
