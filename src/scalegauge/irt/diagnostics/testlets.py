"""Sets of items that share more than the trait, such as a passage, and how much error that hides."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, ndtr

from scalegauge.arrays import Ints
from scalegauge.irt.diagnostics.residuals import Correlations, answer_residuals, correlated
from scalegauge.irt.fit_statistics import Residuals
from scalegauge.irt.measurement import Measurement

# A first look takes so many persons for a pair of items, or so many answers if that is more.
SCREENED_PERSONS, SCREENED_ANSWERS = 400, 10_000
SCREENING, MOST_PERSONS, MOST_ITEMS = 0.01, 20_000, 500
HEAVY_TAILS = 1.25  # residuals grow and shrink together along the trait, so their correlations vary more by chance
LEAST_Q3 = 0.1  # above the mean. The usual .2 misses passages of binary items that cost a tenth of the reliability


def _may_depend(found: Correlations) -> bool:
    """Whether a few pairs stand out, or many."""
    if not (known := ~np.isnan(found.r)).any():
        return False
    z = (found.r[known] - found.r[known].mean()) * np.sqrt(found.n[known] / HEAVY_TAILS)
    return bool(min(ndtr(-z.max()) * len(z) / 2, chdtrc(len(z) / 2, z @ z / 2)) < SCREENING)


def _apart_from_slopes(residuals: Residuals, most: float) -> Correlations:
    """Q3 with the measure partialled out, since the residuals of two steep items both rise with it."""
    n_items, found = len(residuals.parameters.slopes), []
    for block in answer_residuals(residuals, int(most)):
        item, measures = block.answers.item, block.answers.each(block.measures - block.measures.mean())
        slopes = np.bincount(item, measures * block.errors) / (np.bincount(item, measures**2) + 1)
        found.append(block._replace(errors=block.errors - slopes[item] * measures))
    return correlated(found, n_items)


def testlets(residuals: Residuals) -> list[Ints]:
    """The sets of items that high residual correlations join. One with over a third of them is a trait of its own."""
    answered, n_items = residuals.responses.lengths.mean(), len(residuals.parameters.slopes)
    together = min(answered / n_items, 1)  # a passage's items are given together
    if n_items > MOST_ITEMS:
        return []
    if not _may_depend(_apart_from_slopes(residuals, max(SCREENED_PERSONS / together, SCREENED_ANSWERS / answered))):
        return []
    first, second, flagged = _apart_from_slopes(residuals, MOST_PERSONS / together).pairs(LEAST_Q3)
    sets = np.arange(n_items)
    for one, other in zip(first[flagged], second[flagged], strict=True):
        if sets[one] != sets[other]:
            sets[sets == max(sets[one], sets[other])] = min(sets[one], sets[other])
    return [np.flatnonzero(sets == own) for own, size in enumerate(np.bincount(sets)) if 1 < size <= (n_items + 1) / 3]


def _error_variance(residuals: Residuals, sets: Ints) -> float:
    """That of the persons' totals, as a multiple of the model's, if only whole `sets` of items are independent.

    The measure takes up part of each error. A set with the share s of a total's information and the variance V is left
    with V (1 - 2s) + s^2 times the total's variance, as in Feldt's coefficient for parts of unequal length.
    """
    n_sets, sums = sets.max() + 1, np.zeros(2)
    for _, part, _, errors, variances in answer_residuals(residuals, MOST_PERSONS):
        slopes = residuals.parameters.slopes[part.item]
        pairs, pair = np.unique(part.person.astype(np.int64) * n_sets + sets[part.item], return_inverse=True)
        left, own = np.bincount(pair, slopes * errors), np.bincount(pair, slopes**2 * variances)
        share = own / np.bincount(pairs // n_sets, own)[pairs // n_sets]
        sums += np.array([left**2, own * (1 - share)]) @ (1 / np.maximum(1 - 2 * share, 0.1))
    return float(sums[0] / sums[1]) if sums[1] > 0 else np.nan


def kept_share(measurement: Measurement, found: Sequence[Ints]) -> float:
    """The share of the reliability that is left, if what the items of each testlet have in common is error."""
    residuals, error = measurement.residuals, measurement.shares["eap"].value
    sets = np.arange(len(residuals.parameters.slopes))
    apart = _error_variance(residuals, sets)
    for items in found:
        sets[items] = items[0]
    return max(1 - error * _error_variance(residuals, sets) / apart, 0) / (1 - error)
