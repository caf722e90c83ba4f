"""Blank covariates: each takes the value that the person's other covariates predict.

In a linear regression this leaves the coefficients consistent (regression calibration). The mean in its place would
bias those of correlated covariates.
"""

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.numerics.blocks import even_blocks

RIDGE = 1e-6  # of each variance, for terms that are collinear
TOLERANCE, MOST_ITERATIONS = 1e-4, 100  # the tolerance is in SDs


def moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The means and the covariance of `values` (persons, terms) with NaN for blanks, by EM for the normal model."""
    shares, seen = weights / weights.sum(), ~np.isnan(values)
    means = shares @ np.where(seen, values, 0) / np.maximum(shares @ seen, 1e-300)
    deviations = np.where(seen, values - means, 0)
    covariance = (deviations.T * shares) @ deviations
    for _ in range(0 if seen.all() else MOST_ITERATIONS):
        deviations, unknown = _conditional(values - means, covariance, shares)
        step, before = shares @ deviations, covariance
        means, covariance = means + step, (deviations.T * shares) @ deviations + unknown - np.outer(step, step)
        sds = np.sqrt(np.diag(covariance))
        if (np.abs(step) <= TOLERANCE * sds).all() and (
            abs(covariance - before) <= TOLERANCE * np.outer(sds, sds)
        ).all():
            break
    return means, covariance


def filled(centred: Floats, covariance: Floats | None) -> Floats:
    """Without a `covariance`, blanks take the mean."""
    if not np.isnan(centred).any():
        return centred
    return np.nan_to_num(centred) if covariance is None else _conditional(centred, covariance, 0 * centred[:, 0])[0]


def _conditional(centred: Floats, covariance: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The values with the blanks' conditional means, and the weighted sum of their conditional covariances."""
    blank, found, variances = np.isnan(centred), np.nan_to_num(centred), np.diag(covariance)
    precision = np.linalg.inv(covariance + np.diag(np.where(variances > 0, RIDGE * variances, 1)))
    pulls, n_blank, unknown = found @ precision, blank.sum(axis=1), np.zeros_like(covariance)
    for size in np.unique(n_blank[n_blank > 0]).tolist():
        persons = np.flatnonzero(n_blank == size)
        for block in even_blocks(len(persons), size**2):
            rows, terms = persons[block, None], np.nonzero(blank[persons[block]])[1].reshape(-1, size)
            pairs = terms[:, :, None], terms[:, None, :]
            left = np.linalg.inv(precision[pairs])
            found[rows, terms] = -np.einsum("pij,pj->pi", left, pulls[rows, terms])
            np.add.at(unknown, pairs, left * shares[rows, None])
    return found, unknown * (variances > 0)
