"""What would happen if the model were freed in one more direction: Rao's score test, and one Newton step.

With u the score and I the information, a direction d has the efficient score u_d - I_dn inv(I_nn) u_n and the
information I_dd - I_dn inv(I_nn) I_nd, where n are the parameters that the fit estimated. So the test allows for
the error in the items, the facets and the persons' distribution.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.sandwich import Sampling
from scalegauge.inference.significance import SIGNIFICANCE, holm
from scalegauge.irt.covariance import sandwich
from scalegauge.irt.estimator import Fit
from scalegauge.numerics.blocks import even_blocks

LEAST_OWN_SHARE = 0.004  # of a direction's information; with less, the other parameters can stand in for it
DRIFTED = 0.5  # logits


@dataclass(frozen=True)
class Steps:
    """For each direction, the change that one Newton step would make, and its standard error. NaN if not identified."""

    change: Floats
    se: Floats


def newton_steps(fit: Fit, directions: sparse.csr_array, sampling: Sampling | None, freed: Mask | None = None) -> Steps:
    """`directions` (k, flat vector) are freed one at a time. A `freed` row is a contrast that the fit has estimated."""
    matrix, inverse, gradient = fit.design.matrix, fit.covariance.inverse, fit.evaluation.gradient + fit.design.tilt
    n_scores = max(fit.sample.responses.n_persons, fit.sample.category_counts.size) if sampling else 0
    change, variance = np.empty((2, directions.shape[0]))
    for block in even_blocks(len(change), max(len(gradient), n_scores) // 16):
        own = directions[block]
        rows, estimated = sparse.csr_array(own @ fit.information), (own @ matrix).toarray()
        is_free = np.zeros(len(estimated), bool) if freed is None else freed[block]
        crossed = np.where(is_free[:, None], -estimated, (rows @ matrix).toarray())
        projected = crossed @ inverse
        whole, explained = rows.multiply(own).sum(axis=1), (projected * crossed).sum(axis=1)
        left = np.where(whole - explained > LEAST_OWN_SHARE * np.abs(whole), whole - explained, np.nan)
        # Each estimate is its row of `efficient` times the scores.
        efficient = (own.toarray() * ~is_free[:, None] - projected @ matrix.T) / np.where(is_free, 1, left)[:, None]
        change[block], variance[block] = efficient @ gradient * ~is_free, np.where(is_free, explained, 1 / left)
        if sampling is not None:
            model, weights = np.diag(variance[block]), fit.sample.responses.weights
            variance[block] = sandwich(fit.evaluation.scores(efficient.T), weights, sampling, model).diagonal()
    return Steps(change, np.sqrt(np.where(variance > 0, variance, np.nan)))


def apart_from(fit: Fit, directions: sparse.csr_array, *nuisances: sparse.csr_array) -> sparse.csr_array:
    """Each direction less what its own row of each nuisance explains, so that its test allows for them."""
    matrix, every = fit.design.matrix, [*nuisances, directions]
    products = np.empty((directions.shape[0], len(every), len(every)))
    for block in even_blocks(len(products), matrix.shape[1] // 4):
        rows = [sparse.csr_array(own[block] @ fit.information) for own in every]
        whole = np.array([[row.multiply(own[block]).sum(axis=1) for own in every] for row in rows]).T
        crossed = np.stack([(row @ matrix).toarray() for row in rows], axis=1)
        products[block] = whole - crossed @ fit.covariance.inverse @ crossed.swapaxes(1, 2)
    shares = np.linalg.pinv(products[:, :-1, :-1], 1e-4, hermitian=True) @ products[:, :-1, -1:]
    return sparse.csr_array(directions - sum(own.multiply(shares[:, place]) for place, own in enumerate(nuisances)))


def displacements(fit: Fit, items: Ints, effects: Ints, sampling: Sampling | None) -> dict[str, Any]:
    """How far the data would move each anchored item, then each anchored level, if it alone were let go."""
    parameters, places = fit.parameters, fit.parameters.places
    item, boundary = np.nonzero(parameters.has_step[items])
    rows = np.concatenate([item, len(items) + np.arange(len(effects))])
    columns = np.concatenate([places.steps[items[item], boundary], places.effects[effects]])
    rates = np.concatenate([parameters.slopes[items[item]], np.ones(len(effects))])
    shape = (len(items) + len(effects), places.size)
    found = newton_steps(fit, sparse.csr_array((rates, (rows, columns)), shape), sampling)
    p_holm = holm(fit.covariance.p_values(z := found.change / found.se))
    flagged = (np.abs(found.change) >= DRIFTED) & (p_holm < SIGNIFICANCE)
    return {"displacement": found.change, "se": found.se, "z": z, "p_holm": p_holm, "flagged": flagged}
