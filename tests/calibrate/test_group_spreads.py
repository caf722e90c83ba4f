"""The groups of a split have their own SDs: against simulated truth and a dense likelihood."""

import json

import numpy as np
import pandas as pd
import pytest
from calibration_tools import column
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp
from scipy.stats import norm

import scalegauge as sg
from scalegauge.irt.planning import Projection

SPLIT = {"items": "q*", "split": {"q5": "group"}}
SDS = np.array([1, 1.5])


def answered(thetas, group, rng, n_items=6):
    """The hardest of the first six items is 0.8 harder in group 1."""
    locations = np.resize(np.linspace(-1.5, 1.5, 6), n_items) + np.outer(group == 1, 0.8 * (np.arange(n_items) == 5))
    right = rng.random(locations.shape) < expit(thetas.reshape(len(group), -1) - locations)
    return pd.DataFrame(right * 1).add_prefix("q").assign(group=group)


def sample(n, icc=0.0):
    rng, group, school = np.random.default_rng(1), np.arange(n) % 2, np.arange(n) // 10
    standard = np.sqrt(1 - icc) * rng.normal(size=n) + np.sqrt(icc) * rng.normal(size=n)[school]
    thetas = 0.5 * group + SDS[group] * standard
    return answered(thetas, group, rng).assign(school=school, theta=thetas)


def ratio(result, name="sd_ratio"):
    return column(result, "regression", name)[0]


def test_the_true_difference_and_the_groups_sds_reach_every_verb(tmp_path):
    frame, saved = sample(100_000), tmp_path / "c.json"
    result = sg.calibrate(frame, **SPLIT, save=saved)
    assert np.diff(column(result, "items"))[-1] == pytest.approx(0.8, abs=0.05)  # one SD for both gives 0.58
    assert ratio(result) == pytest.approx(1.5, abs=0.04)
    assert "their own latent SDs" in result.methods
    reliability = np.corrcoef(frame["theta"], column(result, "persons"))[0, 1] ** 2
    assert column(result, "headline")[0] == pytest.approx(reliability, abs=0.006)
    assert Projection.of(result.calibration).sd == pytest.approx(frame["theta"].std(), abs=0.015)
    assert json.loads(saved.read_text())["population"]["spread_terms"] == ["group=1"]

    rng, group = np.random.default_rng(2), np.arange(20_000) % 2
    later = answered(SDS[1 - group] * rng.normal(size=len(group)), group, rng)
    draws = sg.score(later, calibration=saved, plausible_values=1).tables["persons"]["pv1"]
    assert_allclose(draws.groupby(group).std(), SDS[::-1], atol=0.05)
    later = later.mask(np.outer((group == 0) & (later.index > 4_000), later.columns != "group"))
    estimates = sg.estimate(later, calibration=saved).tables["estimates"].set_index("name")["estimate"]
    assert estimates["sd"] == pytest.approx(np.sqrt(np.mean(SDS**2)), abs=0.05)


@pytest.mark.parametrize("cluster", [None, "school"])
def test_the_estimates_and_errors_are_those_of_a_dense_likelihood(cluster):
    frame = sample(300, icc=0.3)
    result = sg.calibrate(frame, **SPLIT, cluster=cluster)
    answers, group, nodes = frame.filter(like="q").to_numpy(), frame["group"].to_numpy(), np.linspace(-6, 6, 31)
    masses, tables = norm.logpdf(nodes) + np.log(0.4), result.tables

    def loglik(values):
        locations, (gap, log_sd, log_ratio, angle) = np.array([values[:6], values[[0, 1, 2, 3, 4, 6]]]), values[7:]
        standard = np.add.outer(np.sin(angle) * nodes, np.cos(angle) * nodes) if cluster else nodes[None]
        thetas = np.array([gap * half + np.exp(log_sd + log_ratio * half) * standard for half in (-0.5, 0.5)])
        norms = np.logaddexp(0, thetas[..., None] - locations[:, None, None]).sum(axis=-1)
        given = logsumexp(answers.sum(axis=1)[:, None, None] * thetas[group] - norms[group] + masses, axis=2)
        total = logsumexp(given.reshape(30, 10, -1).sum(axis=1) + masses, axis=1) if cluster else given
        return total.sum() - (answers * locations[group]).sum()

    def penalised(values):
        return loglik(values) - values[9] ** 2 / (4 * 0.7**2)

    summary = tables["summary"].set_index("name")["value"]
    angle = np.arcsin(np.sqrt(summary.get("variance_between", 0) / summary["variance"]))
    population = [ratio(result, "estimate"), np.log(summary["variance"]) / 2, np.log(ratio(result)), angle]
    found, steps = np.append(column(result, "items"), population), 1e-3 * np.eye(11)
    assert summary["loglik"] == pytest.approx(loglik(found), abs=1e-3)
    assert_allclose([(penalised(found + each) - penalised(found - each)) / 2e-3 for each in steps], 0, atol=5e-3)
    if not cluster:
        bends = [
            [sum(i * j * penalised(found + i * a + j * b) for i in (-1, 1) for j in (-1, 1)) for a in steps[:10]]
            for b in steps[:10]
        ]
        errors = np.sqrt(np.diag(np.linalg.inv(np.array(bends) / -4e-6)))
        assert_allclose(column(result, "items", "se"), errors[:7], rtol=2e-3)
        assert ratio(result, "sd_ratio_se") == pytest.approx(ratio(result) * errors[9], rel=2e-3)


def test_subscales_keep_their_correlation_and_each_groups_sd():
    rng, group = np.random.default_rng(3), np.arange(10_000) % 2
    thetas = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], len(group)) * np.array([1, 2])[group, None]
    frame = answered(thetas.repeat(6, axis=1), group, rng, 12)
    tables = sg.calibrate(frame, **SPLIT, subscales={"a": "q0:q5", "b": "q6:q11"}, plausible_values=1).tables
    assert tables["correlations"]["estimate"][0] == pytest.approx(0.6, abs=0.03)
    draws = tables["persons"][["a_pv1", "b_pv1"]]
    assert_allclose(draws.groupby(group).std(), [[1, 1], [2, 2]], rtol=0.06)


def test_under_a_halo_the_draws_have_each_groups_sd():
    rng, person = np.random.default_rng(4), np.arange(9_000) // 3
    thetas = (rng.normal(size=3_000)[person] * SDS[person % 2]) + 0.6 * rng.normal(size=len(person))
    frame = answered(thetas, person % 2, rng).assign(person=person, rater=np.arange(9_000) % 3)
    result = sg.calibrate(frame, **SPLIT, person="person", facets="rater", plausible_values=1)
    assert result.calibration.halo
    assert_allclose(result.tables["persons"]["pv1"].groupby(np.arange(3_000) % 2).std(), SDS, atol=0.08)


def test_it_matters_not_which_group_is_first_even_if_one_is_tiny():
    frame = sample(400)
    frame.loc[:7, "group"] = 2
    first, second = (sg.calibrate(each, **SPLIT) for each in (frame, frame.assign(group=2 - frame["group"])))
    assert_allclose(column(first, "persons"), column(second, "persons"), atol=1e-4)
    assert column(first, "regression", "sd_ratio")[1] * column(second, "regression", "sd_ratio")[1] == pytest.approx(
        1, abs=1e-3
    )
