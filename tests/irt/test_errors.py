"""Standard errors, against a partial credit model that is written out here and differentiated numerically."""

import numpy as np
import pytest
from calibration_tools import column, summary
from numpy.testing import assert_allclose
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm, t

import scalegauge as sg

NODES = np.linspace(-5, 5, 21)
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


def corrected(deviations, weights, model):
    """The small-sample policy: each term over 1 less its leverage, and a fading floor at the model's variance."""
    leverage = weights / weights.sum()
    variances = ((deviations / (1 - leverage[:, None])) ** 2).sum(axis=0)
    return np.sqrt(variances + min(40 * leverage @ leverage, 1) * np.maximum(model - variances, 0))


@pytest.mark.parametrize("design", [{}, {"psu": "psu"}, {"psu": "psu", "strata": "stratum"}])
def test_design_based_errors_are_the_weighted_sandwich(design):
    frame = sg.simulate.questionnaire(240, 3, categories=3)
    frame = frame.assign(w=np.exp(frame["true_measure"] / 2), psu=frame["person"] % 24, stratum=frame["person"] % 4)
    result = sg.calibrate(frame, items="q*", weights="w", **design)

    def logliks(vector):
        return logsumexp(conditional(vector[:-1], frame, np.sqrt(vector[-1]) * NODES) + LOG_MASS, axis=1)

    weights = (frame["w"] / frame["w"].mean()).to_numpy()
    by_person, inverse = influences(logliks, np.append(column(result, "steps"), summary(result)["variance"]), weights)
    psu = frame["psu" if design else "person"].factorize(sort=True)[0]
    totals = np.array([np.bincount(psu, each) for each in by_person.T]).T
    strata = [totals[np.unique(psu[frame["stratum"] == each])] for each in range(4)] if len(design) > 1 else [totals]
    deviations = np.vstack([(own - own.mean(axis=0)) / np.sqrt(1 - 1 / len(own)) for own in strata])
    sizes = np.bincount(psu, weights).reshape(-1, len(strata)).T.ravel()
    errors = corrected(deviations * np.sqrt(1 - 1 / len(sizes)), sizes, inverse.diagonal())
    assert_allclose([*column(result, "steps", "se"), summary(result)["variance_se"]], errors, rtol=2e-3)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_the_errors_of_a_two_level_fit_are_the_cluster_sandwich(options):
    frame = sg.simulate.classrooms(60, (3, 9), n_items=3, categories=3, between=0.5)
    weights = np.exp(frame["true_measure"] / 3 * len(options))
    frame = frame.assign(w=weights / weights.mean())
    of_schools = frame.groupby("school")["w"].agg(lambda own: own @ own / own.sum()).to_numpy()
    result, school = sg.calibrate(frame, items="q*", cluster="school", **options), frame["school"].factorize()[0]
    found, icc = summary(result), result.tables["coefficients"].set_index("name").loc["icc_latent"]

    def logliks(vector):
        between, within = np.exp(vector[-2]) * np.array([np.sin(vector[-1]), np.cos(vector[-1])])
        given = logsumexp(
            conditional(vector[:-2], frame, np.add.outer(between * NODES, within * NODES)) + LOG_MASS, axis=2
        )
        return logsumexp(
            (np.eye(60)[school].T * frame["w"].to_numpy() / of_schools[:, None]) @ given + LOG_MASS, axis=1
        )

    def reported(vector):
        share = np.sin(vector[-1]) ** 2
        return np.array([*vector[:-2], *np.exp(2 * vector[-2]) * np.array([share, 1 - share]), share])

    at = np.array([*column(result, "steps"), np.log(found["variance"]) / 2, np.arcsin(np.sqrt(icc["estimate"]))])
    by_school, inverse = influences(logliks, at, of_schools)
    assert of_schools @ logliks(at) == pytest.approx(found["loglik"], abs=0.01)
    assert_allclose(by_school.sum(axis=0), 0, atol=1e-3)
    assert_allclose([found["variance_between"], found["variance_within"]], reported(at)[-3:-1])
    sizes = np.bincount(school, frame["w"])
    errors, terms = corrected(by_school, sizes, inverse.diagonal()), by_school / (1 - sizes / sizes.sum())[:, None]
    terms = terms * errors / np.linalg.norm(terms, axis=0) @ jacobian(reported, at).T
    ours = [*column(result, "steps", "se"), found["variance_between_se"], found["variance_within_se"], icc["se"]]
    assert_allclose(ours, np.linalg.norm(terms, axis=0), rtol=3e-3)
    ends = at[-1] + t.ppf([0.025, 0.975], 59) * errors[-1]
    assert_allclose(icc[["lower", "upper"]].astype(float), np.sin(ends) ** 2, rtol=3e-3)


def test_unequal_weights_within_clusters_make_no_variance_between_them():
    frame = sg.simulate.classrooms(150, (10, 10), n_items=8, between=0.0, seed=1)
    frame["w"] = np.exp(np.random.default_rng(1).normal(0, 0.8, len(frame)))
    found = sg.calibrate(frame, items="q*", cluster="school", weights="w").tables["coefficients"].set_index("name")
    assert found.loc["icc_latent", "estimate"] < 0.04 and found.loc["icc_latent", "lower"] < 1e-3
