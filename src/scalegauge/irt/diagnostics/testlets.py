"""The search for sets of items that share more than the trait, such as a passage."""

import math
from collections.abc import Iterable
from operator import add

import numpy as np
from scipy.special import chdtrc, log_ndtr, ndtr

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.significance import SIGNIFICANCE
from scalegauge.irt.categories import crossed, probabilities
from scalegauge.irt.diagnostics.residuals import (
    FEWEST_SHARED,
    Block,
    Correlations,
    answer_residuals,
    correlated,
    spread_persons,
)
from scalegauge.irt.fit_statistics import Residuals
from scalegauge.numerics.groups import renumbered

# A first look takes so many persons for a pair of items, or so many answers if that is more.
SCREENED_PERSONS, SCREENED_ANSWERS = 400, 10_000
SCREENING, MOST_PERSONS, MOST_ITEMS = 0.01, 20_000, 500
HEAVY_TAILS = 1.25  # residuals grow and shrink together along the trait, so their correlations vary more by chance
LEAST_Q3 = 0.03  # a set's, above the mean. Binary items whose passages cost a tenth of the reliability give .06
LEAST_LOG, LEAST_Z = 0.03, 3  # of a set's correlations over one factor's, and by how many errors it must exceed that
CLEAR_Q3, CLEAR_Z = 0.15, 6  # a pair counts for no more, lest it be cut out of the passage that holds it


def _deviates(found: Correlations) -> tuple[Floats, Floats]:
    """(items, items): how far each correlation lies above their mean, in standard errors; and one over those."""
    known = ~np.isnan(found.r)
    precisions = np.sqrt(found.n / HEAVY_TAILS) * known
    return np.where(known, found.r - found.r[known].sum() / max(known.sum(), 1), 0) * precisions, precisions


def _may_depend(found: Correlations) -> bool:
    """Whether a few pairs stand out, or many, or the neighbours in the file."""
    z, precisions = _deviates(found)
    if not (n_pairs := np.count_nonzero(precisions) / 2):
        return False
    neighbours = z.trace(1) / math.sqrt(np.count_nonzero(precisions.diagonal(1)) or 1)
    p = ndtr(-z.max()) * n_pairs, chdtrc(n_pairs, np.sum(z**2) / 2), ndtr(-neighbours)
    return bool(np.min(p) < SCREENING)


def _dependent_sets(found: Correlations) -> list[list[int]]:
    """The branches of an average-linkage tree that stand out most, each by more than any set of its size would."""
    from scipy.cluster.hierarchy import linkage

    z, precisions = _deviates(found)
    z, n_items = np.minimum(z, np.maximum(CLEAR_Q3 * precisions, CLEAR_Z)), len(z)
    branches = [([item], 0.0, list[list[int]]()) for item in range(n_items)]  # items, evidence and best sets
    for one, other in linkage(z.max() - z[np.triu_indices(n_items, 1)], "average")[:, :2].astype(int):
        items, evidence, sets = map(add, branches[one], branches[other])
        total, known = z[np.ix_(items, items)].sum(), precisions[np.ix_(items, items)]
        if total > LEAST_Q3 * known.sum():
            chance = np.log(SIGNIFICANCE / 2) - math.log(math.comb(n_items, len(items)))
            if (own := chance - log_ndtr(-total / np.sqrt(2 * np.count_nonzero(known)))) > evidence:
                evidence, sets = own, [sorted(items)]
        branches.append((items, evidence, sets))
    return branches[-1][2]


def _confirmed(answers: Correlations, sets: list[list[int]]) -> list[list[int]]:
    """Those whose `answers` correlate more than one factor explains, which makes each log a sum of two items' levels.

    The measure takes up part of what a passage shares, so that the other items' residuals seem to share the opposite.
    """
    r, sets = np.fmax(answers.r, 1e-3), sorted(sets, key=len, reverse=True)
    members = np.array([np.isin(np.arange(len(r)), own) for own in sets]).T
    weights = answers.n * (r / (1.001 - r**2)) ** 2 * ~np.isnan(answers.r)
    pulls = weights * np.log(r)
    within, pulled = (own @ members * members for own in (weights, pulls))
    levels = np.linalg.solve(weights + np.diag(weights.sum(axis=1) + 1e-6), np.c_[within, pulls.sum(axis=1)])
    information = np.diag(within.sum(axis=0) / 2 + 1e-6) - within.T @ levels[:, :-1]
    scores, kept = pulled.sum(axis=0) / 2 - within.T @ levels[:, -1], list(range(len(sets)))
    while kept:
        covariance = np.linalg.inv(information[np.ix_(kept, kept)])
        margins = (covariance @ scores[kept] - LEAST_LOG) / np.sqrt(np.abs(covariance.diagonal()))
        if margins.min() > LEAST_Z:
            break
        del kept[margins.round(1).argmin()]  # of two sets that cannot be told apart, the larger
    return sorted(sets[own] for own in kept)


def _apart_from_slopes(blocks: Iterable[Block], n_items: int) -> Correlations:
    """Q3 with the measure partialled out, since the residuals of two steep items both rise with it."""
    found = []
    for block in blocks:
        item, measures = block.answers.item, block.answers.each(block.measures - block.measures.mean())
        slopes = np.bincount(item, measures * block.errors) / (np.bincount(item, measures**2) + 1)
        found.append(block._replace(errors=block.errors - slopes[item] * measures))
    return correlated(found, n_items)


def _screened(residuals: Residuals, most: int) -> Correlations:
    """The same of `most` persons. Where all answered each item once, that is a matter of one small matrix."""
    parameters, responses, patterns = residuals.parameters, residuals.responses, residuals.patterns
    persons, n_items = spread_persons(residuals, most), len(parameters.slopes)
    if responses.share_answered != 1 or patterns.responses.matrix is None or len(persons) < FEWEST_SHARED:
        return _apart_from_slopes(answer_residuals(residuals, most), n_items)
    place, used = renumbered(patterns.of_person[persons])
    thetas = residuals.measures.estimate[used]
    expected = np.tensordot(np.arange(parameters.possible.shape[1]), probabilities(*crossed(parameters, thetas)), 1)
    errors = responses.score.reshape(-1, n_items)[persons].T - expected[:, place]
    measures = thetas[place] - thetas[place].mean()
    errors -= np.outer(errors @ measures / (measures @ measures + 1), measures) + errors.mean(axis=1, keepdims=True)
    products = errors @ errors.T
    lengths = np.sqrt(np.where(products.diagonal() < 1e-12, np.nan, products.diagonal()))
    np.fill_diagonal(products, np.nan)
    return Correlations(np.full(products.shape, float(len(persons))), products / np.outer(lengths, lengths))


def testlets(residuals: Residuals) -> list[Ints]:
    """The sets of items whose residuals correlate. A lone one with over a third of them is a trait of its own."""
    answered, n_items = residuals.responses.lengths.mean(), len(residuals.parameters.slopes)
    together = min(answered / n_items, 1)  # a passage's items are given together
    if n_items > MOST_ITEMS:
        return []
    if not _may_depend(_screened(residuals, int(max(SCREENED_PERSONS / together, SCREENED_ANSWERS / answered)))):
        return []
    most = int(MOST_PERSONS / together)
    if sets := _dependent_sets(_apart_from_slopes(answer_residuals(residuals, most), n_items)):
        everyone = answer_residuals(residuals, most, extreme=True)
        sets = _confirmed(correlated((own._replace(errors=1.0 * own.answers.score) for own in everyone), n_items), sets)
    return [np.array(own) for own in sets if len(sets) > 1 or len(own) <= (n_items + 1) / 3]
