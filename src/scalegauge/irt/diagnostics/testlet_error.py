"""How much error is hidden where the items of a testlet are taken as independent."""

from collections.abc import Sequence

import numpy as np

from scalegauge.arrays import Ints
from scalegauge.irt.diagnostics.residuals import answer_residuals
from scalegauge.irt.diagnostics.testlets import MOST_PERSONS
from scalegauge.irt.fit_statistics import Residuals
from scalegauge.irt.measurement import Measurement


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
