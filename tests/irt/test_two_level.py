from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from calibration_tools import column, summary
from irt_dense import marginal_logliks, small_problem
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm

import scalegauge as sg
from scalegauge.irt.latent.clusters import Clusters

NODES, UNIT_NODES = np.linspace(-8, 8, 65), np.linspace(-6, 6, 37)


def cluster_weights(responses, cluster):
    """Those under which the members' own weights sum to their effective number."""
    return np.bincount(cluster, responses.weights**2) / np.bincount(cluster, responses.weights)


def brute_force(parameters, responses, cluster, between, within):
    """Each cluster's log-likelihood and the posterior mean of its effect, by a double sum on other grids."""
    effects, thetas = between * np.linspace(-6, 6, 41), np.linspace(-9, 9, 91)
    given = [
        marginal_logliks(replace(parameters, mean=parameters.mean + each, sd=within), responses, thetas)
        for each in effects
    ]
    within_weights = responses.weights / cluster_weights(responses, cluster)[cluster]
    joint = (
        np.array([np.bincount(cluster, each * within_weights) for each in given]).T
        + norm.logpdf(np.linspace(-6, 6, 41))
        + np.log(0.3)
    )
    return logsumexp(joint, axis=1), softmax(joint, axis=1) @ effects


@pytest.mark.parametrize(
    ("model", "layout"), [("pcm", "dense"), ("pcm", "facets"), ("gpcm", "facets"), ("grm", "dense")]
)
def test_value_scores_and_information_against_brute_force(model, layout):
    rng, parameters, responses = small_problem(model, layout)
    parameters, cluster = replace(parameters, nesting=np.array([0.6])), np.repeat(np.arange(6), [1, 2, 4, 5, 6, 7])
    latent, places = Clusters(responses, parameters, cluster), parameters.places
    direction, weights = rng.normal(size=places.size), cluster_weights(responses, cluster)
    direction[places.slopes] *= parameters.has_slopes
    direction[places.steps[0, 0]] = direction[places.steps[0, 1]] * (model == "grm")

    def at(step):
        moved = parameters.with_vector(parameters.vector() + step * direction)
        angle = moved.nesting[0]
        dense = brute_force(moved, responses, cluster, moved.sd * np.sin(angle), moved.sd * np.cos(angle))
        return latent.at(moved, NODES, UNIT_NODES), *dense

    (ours, logliks, effects), above, below = at(0), at(1e-5), at(-1e-5)
    assert ours.value == pytest.approx(weights @ logliks, abs=1e-5)
    np.testing.assert_allclose(ours.between * ours.units[0], effects, atol=1e-5)
    scores = np.bincount(cluster, responses.weights * ours.scores(direction[:, None])[:, 0])
    np.testing.assert_allclose(scores, weights * (above[1] - below[1]) / 2e-5, atol=1e-4)
    direction[places.mean :] = 0
    curvature = direction @ (at(-1e-5)[0].gradient - at(1e-5)[0].gradient) / 2e-5
    assert direction @ next(ours.information(0, True)) @ direction == pytest.approx(curvature, rel=1e-4)


def test_both_variances_and_the_reliabilities_are_recovered_from_matrix_sampled_forms():
    frame = sg.simulate.classrooms(400, (5, 25), n_items=12, forms=3, between=0.3, within=1.0, seed=2)
    tables = sg.calibrate(frame, items="q*", cluster="school").tables
    summary, found = tables["summary"].set_index("name")["value"], tables["coefficients"].set_index("name")["estimate"]
    for level, truth in (("between", 0.3), ("within", 1.0)):
        assert abs(summary[f"variance_{level}"] - truth) < 3 * summary[f"variance_{level}_se"] < 0.12
    effects, persons = frame.groupby("school")["true_school"].first().to_numpy(), tables["persons"]
    assert found["marginal_cluster"] == pytest.approx(
        np.corrcoef(tables["clusters"]["estimate"], effects)[0, 1] ** 2, abs=0.05
    )
    own = frame["true_measure"] - frame["true_school"]
    assert found["marginal_within"] == pytest.approx(np.corrcoef(persons["within_estimate"], own)[0, 1] ** 2, abs=0.02)
    assert np.std((tables["clusters"]["estimate"] - effects) / tables["clusters"]["se"]) == pytest.approx(1, abs=0.1)


def test_without_variance_between_clusters_it_is_the_one_level_fit():
    frame = sg.simulate.classrooms(40, 10, between=0.0)
    frame["school"] = frame.filter(like="q").sum(axis=1).rank(method="first") % 40  # more alike than chance
    two, one = (sg.calibrate(frame, items="q*", **{role: "school"}) for role in ("cluster", "psu"))
    assert "estimated at zero" in " ".join(two.notes)
    np.testing.assert_allclose(
        two.tables["steps"][["estimate", "se"]], one.tables["steps"][["estimate", "se"]], atol=1e-3
    )


def test_weights_undo_a_selection_of_schools_and_of_pupils():
    frame, rng = sg.simulate.classrooms(700, 40, between=0.4, seed=3), np.random.default_rng(0)
    of_school, of_pupil = (
        expit(2 * frame["true_school"]),
        0.4 + 0.4 * expit(frame["true_measure"] - frame["true_school"]),
    )
    kept = (rng.random(701)[frame["school"]] < of_school) & (rng.random(len(frame)) < of_pupil)
    sample = frame.assign(w=1 / of_school / of_pupil)[kept]
    whole, weighted, plain = (
        sg.calibrate(data, items="q*", cluster="school", weights=weights)
        for data, weights in ((frame, None), (sample, "w"), (sample, None))
    )
    assert (np.abs(column(weighted, "steps") - column(whole, "steps")) < 3 * column(weighted, "steps", "se")).all()
    assert (np.abs(column(plain, "steps") - column(whole, "steps")) > 3 * column(weighted, "steps", "se")).any()
    for name in ("variance_between", "variance_within"):
        assert abs(summary(weighted)[name] - summary(whole)[name]) < 2.5 * summary(weighted)[f"{name}_se"]


def test_plausible_values_keep_the_posteriors_and_the_variance_between_clusters():
    frame = sg.simulate.classrooms(150, 6, n_items=3, between=0.8)
    result = sg.calibrate(frame, items="q*", cluster="school", plausible_values=100, measure="eap")
    persons, found = result.tables["persons"], summary(result)
    draws = persons.filter(regex=r"^pv\d").to_numpy()
    z = (draws - persons[["estimate"]].to_numpy()) / persons[["se"]].to_numpy()
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.02)
    within = draws.reshape(150, 6, 100).var(axis=1, ddof=1).mean()
    expected = found["variance_within"], found["variance_between"]
    assert (within, draws.var() - within) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("table", "options"), [("dif", {"dif": "kind"}), ("bias", {"facets": "kind", "bias": "kind"})])
def test_items_that_differ_from_school_to_school_are_no_sign_of_dif_between_kinds_of_school(table, options):
    rng, school, found = np.random.default_rng(0), np.arange(3000) // 50, []
    for _ in range(4):
        thetas = rng.normal(0, 0.5, 60)[school] + rng.normal(size=3000)
        answers = rng.random((3000, 12)) < expit(thetas[:, None] + rng.normal(0, 0.5, (60, 12))[school])
        frame = pd.DataFrame(1 * answers).add_prefix("q").assign(school=school, kind=school % 2, w=1 + school % 3)
        found.append(sg.calibrate(frame, items="q*", cluster="school", weights="w", **options).tables[table]["z"])
    assert 0.75 < np.std(found) < 1.2  # taken as independent, the pupils would give about 2


def test_a_saved_two_level_calibration_scores_as_it_did(tmp_path):
    frame = sg.simulate.classrooms(30, 8)
    result = sg.calibrate(frame, items="q*", cluster="school", save=tmp_path / "saved.json")
    scored = sg.score(frame, calibration=tmp_path / "saved.json")
    np.testing.assert_allclose(scored.tables["persons"]["estimate"], result.tables["persons"]["estimate"], atol=1e-5)


@pytest.mark.parametrize(
    ("school", "words"), [(np.arange(240) % 3, "only 3 clusters"), (np.arange(240), "single person")]
)
def test_refusals(school, words):
    with pytest.raises(sg.InputError, match=words):
        sg.calibrate(sg.simulate.classrooms(30, 8).assign(school=school), items="q*", cluster="school")
