from dataclasses import replace

import numpy as np
import pytest
from irt_dense import marginal_logliks, small_problem
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import scalegauge as sg
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.two_level import TwoLevelEvaluation

NODES, UNIT_NODES = np.linspace(-8, 8, 65), np.linspace(-6, 6, 37)


def brute_force(parameters, responses, cluster, between, within):
    """Each cluster's log-likelihood and the posterior mean of its effect, by a double sum on other grids."""
    effects, thetas = between * np.linspace(-6, 6, 41), np.linspace(-9, 9, 91)
    given = [
        marginal_logliks(replace(parameters, mean=parameters.mean + each, sd=within), responses, thetas)
        for each in effects
    ]
    joint = (
        np.array([np.bincount(cluster, each) for each in given]).T + norm.logpdf(np.linspace(-6, 6, 41)) + np.log(0.3)
    )
    return logsumexp(joint, axis=1), softmax(joint, axis=1) @ effects


@pytest.mark.parametrize(
    ("model", "layout"), [("pcm", "dense"), ("pcm", "facets"), ("gpcm", "facets"), ("grm", "dense")]
)
def test_value_scores_and_information_against_brute_force(model, layout):
    rng, parameters, responses = small_problem(model, layout)
    responses, cluster = replace(responses, weights=None), np.repeat(np.arange(6), [1, 2, 4, 5, 6, 7])
    sample = Sample(responses, parameters, apart=cluster)
    of_pattern = np.empty(len(sample.patterns.weights), int)
    of_pattern[sample.patterns.of_person] = cluster
    direction, places = rng.normal(size=parameters.places.size + 1), parameters.places
    direction[places.slopes] *= parameters.has_slopes
    direction[places.steps[0, 0]] = direction[places.steps[0, 1]] * parameters.is_graded

    def at(step):
        moved = parameters.with_vector(parameters.vector() + step * direction[:-1])
        ours = TwoLevelEvaluation(sample, moved, NODES, of_pattern, 0.6 + step * direction[-1], UNIT_NODES)
        return ours, *brute_force(moved, responses, cluster, ours.between, ours.within)

    (ours, logliks, effects), above, below = at(0), at(1e-5), at(-1e-5)
    assert ours.value == pytest.approx(logliks.sum(), abs=1e-5)
    np.testing.assert_allclose(ours.between * ours.units[0], effects, atol=1e-5)
    np.testing.assert_allclose(ours.cluster_scores() @ direction, (above[1] - below[1]) / 2e-5, atol=1e-4)
    curvature = direction @ (below[0].whole_gradient - above[0].whole_gradient) / 2e-5
    assert direction @ ours.information() @ direction == pytest.approx(curvature, rel=1e-4)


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
    two, one = (sg.calibrate(frame, items="q*", cluster=cluster) for cluster in ("school", None))
    assert "estimated at zero" in " ".join(two.notes)
    np.testing.assert_allclose(
        two.tables["steps"][["estimate", "se"]], one.tables["steps"][["estimate", "se"]], atol=1e-3
    )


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
