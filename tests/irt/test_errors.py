"""Standard errors, against a partial credit model that is written out here and differentiated numerically."""

import numpy as np
import pytest
from calibration_tools import column, summary
from numpy.testing import assert_allclose
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm

import scalegauge as sg

NODES = np.linspace(-5, 5, 31)
LOG_MASS = norm.logpdf(NODES) + np.log(NODES[1] - NODES[0])
ITEMS = ["q1", "q2", "q3"]


def conditional(steps, frame, thetas):
    """(persons, *thetas.shape)"""
    logits = np.cumsum(np.subtract.outer(thetas, steps.reshape(len(ITEMS), -1)), axis=-1)
    logs = log_softmax(np.concatenate([0 * logits[..., :1], logits], axis=-1), axis=-1)
    return np.moveaxis(
        logs[..., np.arange(len(ITEMS)), (frame[ITEMS] - frame[ITEMS].min()).to_numpy(int)].sum(axis=-1), -1, 0
    )


def jacobian(function, at, step=1e-4):
    return np.array([function(at + each) - function(at - each) for each in step * np.eye(len(at))]).T / (2 * step)


def influences(logliks, at, weights):
    """Each unit's influence on the estimates, and the inverse of the information."""
    inverse = np.linalg.inv(-jacobian(lambda vector: weights @ jacobian(logliks, vector), at))
    return weights[:, None] * jacobian(logliks, at) @ inverse, inverse


@pytest.mark.parametrize("design", [{}, {"psu": "psu"}, {"psu": "psu", "strata": "stratum"}])
def test_design_based_errors_are_the_weighted_sandwich(design):
    frame = sg.simulate.questionnaire(240, 3, categories=3)
    frame = frame.assign(w=np.exp(frame["true_measure"] / 2), psu=frame["person"] % 24, stratum=frame["person"] % 4)
    result = sg.calibrate(frame, items="q*", weights="w", **design)

    def logliks(vector):
        return logsumexp(conditional(vector[:-1], frame, np.sqrt(vector[-1]) * NODES) + LOG_MASS, axis=1)

    weights = (frame["w"] / frame["w"].mean()).to_numpy()
    by_person, _ = influences(logliks, np.append(column(result, "steps"), summary(result)["variance"]), weights)
    psu = frame["psu" if design else "person"].factorize()[0]
    totals = np.array([np.bincount(psu, each) for each in by_person.T]).T
    strata = [totals[np.unique(psu[frame["stratum"] == each])] for each in range(4)] if len(design) > 1 else [totals]
    variances = sum(len(own) * own.var(axis=0, ddof=1) for own in strata)
    assert_allclose([*column(result, "steps", "se"), summary(result)["variance_se"]], np.sqrt(variances), rtol=2e-3)


def test_the_errors_of_a_two_level_fit_are_the_cluster_sandwich():
    frame = sg.simulate.classrooms(60, (3, 9), n_items=3, categories=3, between=0.5)
    result, school = sg.calibrate(frame, items="q*", cluster="school"), frame["school"].factorize()[0]
    found, icc = summary(result), result.tables["coefficients"].set_index("name").loc["icc_latent"]

    def logliks(vector):
        thetas = np.add.outer(np.sqrt(vector[-2]) * NODES, np.sqrt(vector[-1]) * NODES)
        given = logsumexp(conditional(vector[:-2], frame, thetas) + LOG_MASS, axis=2)
        return logsumexp(np.eye(60)[school].T @ given + LOG_MASS, axis=1)

    between, within = found["variance_between"], found["variance_within"]
    at = np.array([*column(result, "steps"), between, within])
    by_school, _ = influences(logliks, at, np.ones(60))
    assert logliks(at).sum() == pytest.approx(found["loglik"], abs=0.01)
    assert_allclose(by_school.sum(axis=0), 0, atol=1e-3)
    by_school = np.column_stack([by_school, by_school[:, -2:] @ [within, -between] / (between + within) ** 2])
    ours = [*column(result, "steps", "se"), found["variance_between_se"], found["variance_within_se"], icc["se"]]
    assert_allclose(ours, np.sqrt(60 * by_school.var(axis=0, ddof=1)), rtol=3e-3)
