"""Are the persons one normal population, as marginal likelihood takes them to be? Score tests, from the posteriors."""

import numpy as np
from scipy.special import chdtrc

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.significance import chi_square_p
from scalegauge.irt.estimator import Fit
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.runs import marks

CLEAR = 0.005  # a p
LEAST_MOVE = 0.5  # of a regression coefficient, in its standard errors
LEAST_GAP, LEAST_SPREAD = 0.12, 0.25  # in SDs of the trait
MOST_MET = 0.8  # an item that more of the persons answered cannot have had a population of its own


def _scores(fit: Fit) -> tuple[Floats, Floats]:
    """(2, persons): the log-likelihood's derivatives by each person's prior mean and log SD; and the weights."""
    responses, pattern = fit.sample.responses, fit.sample.patterns.of_person
    means, variances = fit.evaluation.means[pattern], fit.evaluation.variances[pattern]
    scores = Normal.of(fit.parameters, responses.predictors).rates(means, means**2 + variances, 1)
    return scores, np.ones(len(means)) if responses.weights is None else responses.weights


def spreads_matter(fit: Fit, terms: Ints) -> bool:
    """Whether the groups of these `terms` differ so in SD that one SD would bias their means, as it does at a floor."""
    (by_mean, by_spread), weights = _scores(fit)
    covariates = np.column_stack([weights**0, fit.sample.responses.predictors.covariates])
    scores = np.hstack([by_mean[:, None] * covariates, by_spread[:, None] * covariates[:, [0, *terms + 1]]])
    gradient, weighted = weights @ scores, scores * weights[:, None]
    inverse, meat = np.linalg.pinv(scores.T @ weighted, hermitian=True), weighted.T @ weighted
    # Every pair of groups counts, since the first may be tiny.
    by_group = inverse[: covariates.shape[1]] * (np.arange(covariates.shape[1]) > 0)[:, None]
    pairs = by_group[[0, *terms + 1], None] - by_group
    moves = (pairs @ gradient) ** 2 > LEAST_MOVE**2 * np.vecdot(pairs @ meat, pairs)
    chi_square = gradient @ np.linalg.pinv(meat, hermitian=True) @ gradient
    return bool(moves.any() and chi_square_p(chi_square, len(terms)) < CLEAR)


def items_apart(fit: Fit, counts: Floats) -> Floats:
    """(items,): how far above their predicted mean lie the `counts` persons who answered each; 0 unless clearly."""
    responses, sd = fit.sample.responses, fit.parameters.sd
    if counts.min() > MOST_MET * max(responses.n_persons, counts.max()):
        return 0 * counts
    (by_mean, _), weights = _scores(fit)
    met = marks(responses.item.copy(), responses.starts, len(counts))
    met.sum_duplicates()
    met.data[:] = 1
    sums, sizes, squares = (met.T @ np.transpose([weights * by_mean, weights, (weights * by_mean) ** 2])).T + 1e-100
    chi_squares, gaps = sums**2 / (squares * np.maximum(1 - sizes / weights.sum(), 1 - MOST_MET)), sums / sizes * sd**2
    gaps *= (np.abs(gaps) > LEAST_GAP * sd) * (chdtrc(1, chi_squares) * len(counts) < CLEAR)
    if not gaps.min() < 0 < gaps.max():  # items that weak persons omit or do not reach lie on one side
        return 0 * counts
    # Routing by the answers to the common items biases nothing.
    common = responses.sums(responses.score * (sizes > MOST_MET * weights.sum())[responses.item])
    is_above = responses.sums(responses.item == gaps.argmax()) > 0
    return gaps * (np.ptp(common) == 0 or np.quantile(common[is_above], 0.02) < np.quantile(common[~is_above], 0.98))


def levels_apart(fit: Fit, counts: Floats, halo_sd: float) -> list[bool]:
    """For each facet: whether its levels met unlike persons. The item with the highest of the `counts` tells."""
    responses, sd = fit.sample.responses, fit.parameters.sd
    if not len(fit.parameters.effects):
        return []
    (by_mean, _), weights = _scores(fit)
    answers = np.flatnonzero((responses.cells.item == counts.argmax()).take(responses.cell))
    person = responses.starts.searchsorted(answers, "right") - 1
    variances = fit.evaluation.variances[fit.sample.patterns.of_person[person]]
    known, share = np.maximum(1 / variances - 1 / sd**2, 1e-6), 1 / np.bincount(person)[person]
    # The information on a person's mean, on the effect of one of the person's levels, and between the two.
    of_mean, of_effect = known * variances / sd**2, share * known * (1 - share * known * variances)
    verdicts = []
    for levels in responses.cells.effects[responses.cell[answers]].T:
        terms = (weights * by_mean)[person], *(weights[person] ** 2 * [of_mean, share * of_mean, of_effect])
        sums, own, both, other = (np.bincount(levels, each) + 1e-100 for each in terms)
        left = np.maximum(own - both**2 / other, 0.1 * own) * (1 + halo_sd**2 * np.mean(share * known) / 2)
        chi_square, df = float(np.sum(sums**2 / left)), int(np.count_nonzero(own > 1e-50))
        verdicts.append(
            chi_square_p(chi_square, df) < CLEAR and chi_square - df > left.sum() * (LEAST_SPREAD * sd) ** 2
        )
    return verdicts
