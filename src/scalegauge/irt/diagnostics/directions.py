"""What would happen if the model were freed in one more direction: Rao's score test, and one Newton step.

With u the score and I the information, a direction d has the efficient score u_d - I_dn inv(I_nn) u_n and the
information I_dd - I_dn inv(I_nn) I_nd, where n are the parameters that the fit estimated. So the test allows for
the error in the items, the facets and the persons' distribution.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.sandwich import Sampling
from scalegauge.irt.design import location_weights
from scalegauge.irt.estimator import Fit
from scalegauge.irt.likelihood import Evaluation, Sample
from scalegauge.numerics.blocks import even_blocks

LEAST_OWN_SHARE = 0.004  # of a direction's information; with less, the other parameters can stand in for it
NUDGE = 1e-5


@dataclass(frozen=True)
class Steps:
    """For each direction, the change that one Newton step would make, and its standard error. NaN if not identified."""

    change: Floats
    se: Floats


@dataclass(frozen=True)
class _Nuisance:
    """The free parameters and, after them, the log SD of each group but one."""

    inverse: Floats
    gradient: Floats
    spreads: Floats  # (groups - 1, flat vector): their rows of the information
    members: Floats  # (persons, groups - 1)


def newton_steps(
    fit: Fit, directions: sparse.csr_array, sampling: Sampling | None = None, groups: Ints | None = None
) -> Steps:
    """`directions` (k, flat vector) are freed one at a time. With `groups` (persons,), their SDs may differ too.

    A direction that the fit has estimated already gets the change that the groups' SDs would make.
    """
    matrix, gradient = fit.design.matrix, fit.evaluation.gradient + fit.design.tilt
    nuisance = _nuisance(fit, gradient @ matrix, groups)
    scores = None if sampling is None else fit.evaluation.person_scores()
    change, variance = np.empty((2, directions.shape[0]))
    for block in even_blocks(len(change), max(len(gradient), 0 if scores is None else scores.shape[0]) // 16):
        own = directions[block]
        rows = sparse.csr_array(own @ fit.information)
        estimated = (own @ matrix).toarray()
        is_free = estimated.any(axis=1)
        crossed = np.hstack([(rows @ matrix).toarray(), own @ nuisance.spreads.T])
        crossed[is_free] = -np.pad(estimated[is_free], ((0, 0), (0, len(nuisance.spreads))))
        projected = crossed @ nuisance.inverse
        whole, explained = rows.multiply(own).sum(axis=1), (projected * crossed).sum(axis=1)
        left = np.where(whole - explained > LEAST_OWN_SHARE * np.abs(whole), whole - explained, np.nan)
        scale, own = np.where(is_free, 1, 1 / left), sparse.diags_array(1.0 - is_free) @ own
        change[block] = (own @ gradient - projected @ nuisance.gradient) * scale
        variance[block] = np.where(is_free, explained, scale)
        if sampling is not None and scores is not None:
            by_free, by_spread = np.split(projected, [matrix.shape[1]], axis=1)
            influence = scores @ (own.toarray() - by_free @ matrix.T).T
            influence -= scores[:, [fit.parameters.places.log_sd]].toarray() * (nuisance.members @ by_spread.T)
            weights = fit.sample.responses.weights
            deviations = sampling.deviations(influence if weights is None else influence * weights[:, None])
            variance[block] = (deviations**2).sum(axis=0) * scale**2
    return Steps(change, np.sqrt(np.where(variance > 0, variance, np.nan)))


def _nuisance(fit: Fit, gradient: Floats, groups: Ints | None) -> _Nuisance:
    responses, parameters, inverse = fit.sample.responses, fit.parameters, fit.inverse.free
    if groups is None or fit.is_flat:
        return _Nuisance(inverse, gradient, np.empty((0, parameters.places.size)), np.empty((responses.n_persons, 0)))
    members = groups[:, None] == np.delete(np.arange(groups.max() + 1), np.bincount(groups).argmax())
    spreads, scores = np.empty((members.shape[1], parameters.places.size)), np.empty(members.shape[1])
    for place, own in enumerate(members.T):
        sample = Sample(responses.of_persons(np.flatnonzero(own)), parameters)
        at, beyond = (
            Evaluation(sample, replace(parameters, sd=parameters.sd * np.exp(nudge)), fit.evaluation.nodes).gradient
            for nudge in (0, NUDGE)
        )
        spreads[place], scores[place] = (at - beyond) / NUDGE, at[parameters.places.log_sd]
    crossed = spreads @ fit.design.matrix
    projected = crossed @ inverse
    values, vectors = np.linalg.eigh(np.diag(spreads[:, parameters.places.log_sd]) - projected @ crossed.T)
    known = values > 2  # a log SD whose standard error is above 0.7 is beyond one Newton step
    own_inverse = vectors[:, known] / values[known] @ vectors[:, known].T
    shared = -own_inverse @ projected
    whole = np.block([[inverse - projected.T @ shared, shared.T], [shared, own_inverse]])
    return _Nuisance(whole, np.concatenate([gradient, scores]), spreads, members.astype(float))


def displacements(fit: Fit, items: Ints, effects: Ints, sampling: Sampling | None) -> Steps:
    """How far the data would move each anchored item, then each anchored level, if it alone were let go."""
    parameters, places = fit.parameters, fit.parameters.places
    item, boundary = np.nonzero(location_weights(parameters)[items])
    rows = np.concatenate([item, len(items) + np.arange(len(effects))])
    columns = np.concatenate([places.steps[items[item], boundary], places.effects[effects]])
    rates = np.concatenate([parameters.slopes[items[item]], np.ones(len(effects))])
    shape = (len(items) + len(effects), places.size)
    return newton_steps(fit, sparse.csr_array((rates, (rows, columns)), shape), sampling)
