"""Posteriors of theta under given parameters: the grid that they need, and draws from them."""

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt import categories
from scalegauge.irt.likelihood import Evaluation, Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses
from scalegauge.numerics.quadrature import SPACING_PER_SD, Grid


def grid_for(parameters: Parameters, responses: Responses, reach: float = 8.0, fineness: float = 0.8) -> Grid:
    """Nodes over `reach` population SDs each way, spaced by the narrowest posterior that these persons could have."""
    means = parameters.prior_means(responses.covariates)
    low, high = means.min() - reach * parameters.sd, means.max() + reach * parameters.sd
    probes = np.broadcast_to(np.linspace(2 * low + high, low + 2 * high, 21) / 3, (len(parameters.slopes), 21))
    by_item = categories.information(parameters, np.arange(len(probes))[:, None], probes)[0]
    longest = responses.of_persons(np.argsort(responses.lengths)[-20:])
    most = np.add.reduceat(by_item[longest.item], longest.starts[:-1]).max()
    narrowest = 1 / np.sqrt(most + 1 / parameters.sd**2)
    # The curves themselves must be resolved, and the prior so well that a step in its SD cannot exploit the grid.
    coarsest = 0.7 / np.abs(parameters.slopes).max(), 0.6 * parameters.sd
    return Grid(low, high, fineness * min(SPACING_PER_SD * narrowest, *coarsest))


def evaluate(parameters: Parameters, responses: Responses) -> Evaluation:
    """The posteriors of new persons under a calibration."""
    sample = Sample(responses, parameters)
    return Evaluation(sample, parameters, grid_for(parameters, sample.patterns.responses).nodes)


def unshrunk(evaluation: Evaluation) -> Floats:
    """(patterns,): the posterior means without the prior's pull, which is nearly the ML measure."""
    kept = np.maximum(1 - evaluation.variances / evaluation.parameters.sd**2, 0.25)
    return evaluation.means + evaluation.offsets * (1 / kept - 1)


def plausible_values(evaluation: Evaluation, number: int, seed: int) -> Floats:
    """(persons, number): draws from each person's posterior."""
    pattern, nodes, rng = evaluation.sample.patterns.of_person, evaluation.nodes, np.random.default_rng(seed)
    draws, spacing = rng.random((len(pattern), number)), nodes[1] - nodes[0]
    for chunk, posterior in evaluation.posteriors():
        persons = np.flatnonzero((pattern >= chunk.patterns.start) & (pattern < chunk.patterns.stop))
        # With each pattern's distribution function raised by its row number, one search serves them all.
        below = np.concatenate([[0], (np.cumsum(posterior, axis=1) + np.arange(len(posterior))[:, None]).ravel()])
        row = (pattern[persons] - chunk.patterns.start)[:, None]
        places = np.interp(draws[persons] + row, below, np.arange(len(below))) - row * len(nodes)
        draws[persons] = nodes[0] + spacing * (places - 0.5)
    # Spreading each node's weight over its interval adds variance, which is taken out again.
    means, variances = evaluation.means[pattern, None], evaluation.variances[pattern, None]
    return means + (draws - means) * np.sqrt(variances / (variances + spacing**2 / 12))
