"""Essays in schools, marked by raters whose impressions colour all criteria."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, column, summary, with_halo
from irt_dense import conditional_logliks, small_problem
from scipy.special import logsumexp
from scipy.stats import norm

import scalegauge as sg
from scalegauge.irt.halo import Halo
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.levels_under_halo import RatedClusters
from scalegauge.irt.ratings import Ratings


def triple_sum(parameters, responses, cluster, halo):
    """Each cluster's log-likelihood: over its effect, each member's trait, and each rating's impression."""
    ratings, grid, angle = Ratings.of(responses, (0,)), np.linspace(-10, 10, 161), parameters.nesting[0]

    def smoothed(logs, means, sd):
        return logsumexp(logs[:, None] + norm.logpdf(grid, means[..., None], sd) + np.log(0.125), axis=-1)

    by_rating = smoothed(conditional_logliks(parameters, ratings.responses, grid), grid, halo)
    by_person, means = np.eye(len(cluster))[ratings.person].T @ by_rating, Normal.of(parameters, responses.predictors)
    given = smoothed(by_person, means.means[:, None] + grid, parameters.sd * np.cos(angle))
    return smoothed(np.eye(cluster.max() + 1)[cluster].T @ given, np.zeros(1), parameters.sd * np.sin(angle))[:, 0]


@pytest.mark.parametrize("model", ["pcm", "grm"])
def test_the_likelihood_and_its_scores_against_a_triple_sum(model):
    _, parameters, responses = small_problem(model, "ratings")
    parameters, cluster = replace(parameters, nesting=np.array([0.6, 0.2])), np.arange(25) // 5
    latent = RatedClusters(replace(responses, weights=None), parameters, cluster, Halo((0,), 0.5, 1))
    nodes, direction = [grid.nodes for grid in latent.grids(parameters, 7, 0.8)], 0 * parameters.vector()
    direction[[parameters.places.log_sd, *parameters.places.nesting]] = 0.5, -0.7, 1.3

    def dense(step):
        own = parameters.with_vector(parameters.vector() + step * direction)
        barrier = np.log(np.cos(own.nesting[0])) / 4
        return triple_sum(own, responses, cluster, 0.5 * np.exp(own.nesting[1])) + barrier / 5

    ours = latent.at(parameters, *nodes)
    assert ours.value == pytest.approx(dense(0).sum(), abs=1e-4)
    scores = np.bincount(cluster, ours.scores(direction[:, None])[:, 0])
    np.testing.assert_allclose(scores, (dense(1e-5) - dense(-1e-5)) / 2e-5, atol=1e-4)


def test_the_two_levels_and_the_plausible_values_leave_out_the_impressions():
    rng, school, essay = np.random.default_rng(0), np.arange(1500) // 10, np.arange(3000) // 2
    between, within = rng.normal(0, 0.4, 150), rng.normal(0, 0.7, 1500)
    rated = 1.5 * ((between[school] + within)[essay] + rng.normal(0, 0.8, 3000))
    marks = np.digitize(rated[:, None] + rng.logistic(size=(3000, 6)), [-2, 0, 2])
    frame = pd.DataFrame(marks).add_prefix("c").assign(essay=essay, rater=np.arange(3000) % 7, school=school[essay])
    options = {"person": "essay", "facets": "rater", "cluster": "school", "measure": "eap", "plausible_values": 10}
    result = sg.calibrate(frame, items="c*", **options)
    found, values, persons = result.tables["coefficients"].set_index("name"), summary(result), result.tables["persons"]
    truths = {
        "marginal_within": np.corrcoef(persons["within_estimate"], within)[0, 1] ** 2,
        "marginal_cluster": np.corrcoef(column(result, "clusters"), between)[0, 1] ** 2,
        "squared_correlation": np.corrcoef(persons["estimate"], between[school] + within)[0, 1] ** 2,
        "icc_latent": between.var() / (between.var() + within.var()),
    }
    for name, truth in truths.items():
        assert found["estimate"][name] == pytest.approx(truth, abs=0.05)
        assert found["lower"][name] < truth < found["upper"][name] < found["lower"][name] + 0.25
    parts = values[["variance_between", "variance_within"]].astype(float)
    assert parts.sum() == pytest.approx(values["variance_persons"])
    assert parts.iloc[0] / parts.sum() == pytest.approx(found["estimate"]["icc_latent"])
    unexplained = (persons["within_se"] ** 2).mean() / parts.iloc[1]
    assert unexplained == pytest.approx(1 - truths["marginal_within"], abs=0.05)
    assert persons["within_estimate"].var() / parts.iloc[1] == pytest.approx(1 - unexplained, abs=0.01)
    # A plausible value behaves as the trait does: in its variance, within schools, and beside another one.
    draws = persons.filter(regex="^pv")
    assert draws.var().mean() == pytest.approx(parts.sum(), rel=0.03)
    assert draws.groupby(school).var().mean(axis=None) == pytest.approx(parts.iloc[1], rel=0.03)
    with_trait = draws.corrwith(pd.Series(between[school] + within)).mean()
    assert draws.corr().to_numpy()[np.triu_indices(10, 1)].mean() == pytest.approx(with_trait, abs=0.03)


def refitted_errors(frame, read, step=0.1, **options):
    """Standard errors from moving each of the 8 equal schools' weights, and fitting everything again."""
    weights = [1 + side * step * (frame["school"] == own) for own in range(8) for side in (1, -1)]
    moved = np.array([read(sg.calibrate(frame.assign(w=w), weights="w", **RATED, **options)) for w in weights])
    return np.linalg.norm(moved[::2] - moved[1::2], axis=0) / (2 * step) * 8 / 7


def essays():
    """The schools differ so much in their spread that the model's variances are no floor."""
    rng, school = np.random.default_rng(2), np.arange(400) // 50
    thetas = np.array([-1.6, 0, 0.1, -0.1, 0, 0.1, 0, 1.5])[school] + rng.normal(size=400) * (0.5 + school % 2)
    return with_halo(0.8, 400, 6, thetas=thetas[:, None]).assign(school=school.repeat(2))


def test_the_errors_of_both_variances_are_those_of_refitting():
    def read(result, suffix=""):
        return summary(result)[[f"variance_between{suffix}", f"variance_within{suffix}"]].to_numpy(float)

    printed = read(sg.calibrate(essays(), cluster="school", **RATED), "_se")
    assert printed == pytest.approx(refitted_errors(essays(), read, cluster="school"), rel=0.03)


def test_the_error_of_a_subscales_sd_is_that_of_refitting():
    options = {"psu": "school", "subscales": {"first": ["c0", "c1", "c2"]}, "model": "gpcm"}
    printed = column(sg.calibrate(essays(), **RATED, **options), "traits", "sd_se")
    assert printed == pytest.approx(
        refitted_errors(essays(), lambda own: column(own, "traits", "sd"), **options), rel=0.02
    )
