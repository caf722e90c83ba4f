"""Subscales as traits, against a two-dimensional integral that is written out here, and against simulated truth."""

import json

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, column, jackknifed, log_likelihoods, says, summary, with_halo
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from scipy.stats import norm, t

import scalegauge as sg

SCORES = np.linspace(-6, 6, 61)
PARTS = {"a": "a*", "b": "b*"}
OPTIONS = {"items": ["a*", "b*"], "subscales": PARTS}


def answers(n, r, names="ab", n_items=4, seed=1):
    rng, group = np.random.default_rng(seed), np.arange(n) % 2
    matrix = np.full((len(names),) * 2, r) + (1 - r) * np.eye(len(names))
    thetas = 1.4 * rng.multivariate_normal(np.zeros(len(names)), matrix, n)
    columns = {}
    for name, theta in zip(names, thetas.T, strict=True):
        seen = theta[:, None] - np.linspace(-0.5, 1, n_items)
        odds = softmax(np.arange(3) * seen[..., None] - np.cumsum([0, -0.7, 0.7]), axis=-1)
        scores = 1 + (rng.random((n, n_items, 1)) > odds.cumsum(axis=-1)[..., :-1]).sum(axis=-1)
        columns |= {f"{name}{item}": own for item, own in enumerate(scores.T)}
    return pd.DataFrame(columns).assign(person=np.arange(n), group=group)


def likelihoods(frame, name):
    """(persons, standard scores), under the subscale's own calibration; and that."""
    alone, items = sg.calibrate(frame, items=f"{name}*"), list(frame.filter(regex=rf"^{name}\d"))
    return np.exp(log_likelihoods(alone, frame, items, np.sqrt(summary(alone)["variance"]) * SCORES).sum(axis=1)), alone


def prior(r):
    return norm.pdf(SCORES[:, None]) * norm.pdf(SCORES, r * SCORES[:, None], np.sqrt(1 - r**2))


@pytest.mark.parametrize("r", [0.8, -0.4])
def test_the_correlation_and_the_plausible_values_are_those_of_the_double_integral(r):
    frame = answers(400, r)
    frame.loc[:39, "b0":"b3"] = np.nan
    result = sg.calibrate(frame, plausible_values=100, **OPTIONS)
    (first, a), (second, b) = likelihoods(frame, "a"), likelihoods(frame, "b")
    best = minimize_scalar(lambda r: -np.log((first @ prior(r) * second).sum(axis=1)).sum(), bounds=(-0.95, 0.95))
    row, persons = result.tables["correlations"].iloc[0], result.tables["persons"]
    assert row[["level", "first", "second", "n"]].tolist() == ["all", "a", "b", 360]
    assert row["estimate"] == pytest.approx(best.x, abs=2e-4)
    assert row["observed"] == pytest.approx(persons["a_estimate"].corr(persons["b_estimate"]))
    sds = np.sqrt([summary(a)["variance"], summary(b)["variance"]])
    errors = [summary(a)["variance_se"], summary(b)["variance_se"]] / (2 * sds)
    assert_allclose(result.tables["traits"][["sd", "sd_se"]], np.c_[sds, errors], rtol=1e-3)
    assert_allclose(
        result.tables["subscales"].iloc[:4][["estimate", "se"]], a.tables["coefficients"][["estimate", "se"]], rtol=1e-3
    )
    assert_allclose(result.tables["trait_steps"]["estimate"], np.r_[column(a, "steps"), column(b, "steps")], atol=1e-4)
    posteriors = first[:, :, None] * prior(best.x) * second[:, None]
    posteriors /= posteriors.sum(axis=(1, 2), keepdims=True)
    means = [posteriors.sum(axis=axis) @ SCORES for axis in (2, 1)]
    draws = [
        persons.filter(like=f"{name}_pv").to_numpy().T / sd - own
        for name, sd, own in zip("ab", sds, means, strict=True)
    ]
    variance = np.mean(posteriors.sum(axis=1) @ SCORES**2 - means[1] ** 2)
    covariance = np.mean(posteriors @ SCORES @ SCORES - means[0] * means[1])
    assert_allclose([np.mean(draws[1] ** 2), np.mean(draws[0] * draws[1])], [variance, covariance], atol=0.008)
    assert abs(np.mean(draws[0] * means[0])) < 0.006


@pytest.mark.parametrize("options", [{}, {"covariates": "group"}])
def test_the_correlations_error_is_that_of_the_persons_influences(options):
    frame = answers(96, 0.6, seed=2)
    frame = frame.assign(group=frame["group"] * (frame["a0"] > 1), psu=frame["person"] // 12)
    row = sg.calibrate(frame, psu="psu", **OPTIONS, **options).tables["correlations"].iloc[0]
    assert row["se"] == pytest.approx(jackknifed(frame, "correlations", **OPTIONS, **options)[0], rel=0.02)
    if not options:
        alone = (sg.calibrate(frame, items=items, measure="eap") for items in PARTS.values())
        kept = np.sqrt(
            np.prod([1 - np.mean(column(own, "persons", "se") ** 2) / summary(own)["variance"] for own in alone])
        )
        centre, error = np.arctanh(kept * row["estimate"]), kept * row["se"] / (1 - (kept * row["estimate"]) ** 2)
        assert row["lower"] == pytest.approx(np.tanh(centre - t.ppf(0.975, 7) * error) / kept, abs=1e-3)
        assert row["p"] == pytest.approx(t.cdf((centre - np.arctanh(kept)) / error, 7), rel=1e-2)


@pytest.mark.parametrize("model", ["pcm", "rsm", "gpcm", "grm"])
def test_every_model_tells_two_traits_from_one(model):
    two, one = (sg.calibrate(answers(1500, r), model=model, **OPTIONS) for r in (0.7, 1))
    assert column(two, "correlations") == pytest.approx(0.7, abs=0.05)
    assert says(two, "more than one trait (p < .001)")
    assert summary(one)["p_one_trait"] > 0.05
    assert says(one, "cannot be told from one trait")


def test_ten_traits():
    names = "abcdefhijk"
    result = sg.calibrate(
        answers(600, 0.5, names),
        items=[f"{name}?" for name in names],
        subscales={name: f"{name}?" for name in names},
        plausible_values=2,
    )
    assert len(column(result, "correlations")) == 45
    assert column(result, "correlations").mean() == pytest.approx(0.5, abs=0.04)
    drawn = result.tables["persons"].filter(like="_pv1").corr().to_numpy()
    assert drawn[np.triu_indices(10, 1)].mean() == pytest.approx(0.5, abs=0.04)


def test_a_halo_does_not_pass_for_a_correlation():
    thetas = np.random.default_rng(5).multivariate_normal([0, 0], [[1, 0.2], [0.2, 1]], 1500).repeat(5, axis=1)
    frame = with_halo(1, 1500, 10, thetas=thetas)
    row = sg.calibrate(frame, subscales={"a": "c0:c4", "b": "c5:c9"}, **RATED).tables["correlations"].iloc[0]
    assert row["lower"] < 0.2 < row["upper"] < 0.35 < row["observed"]


def test_each_trait_has_its_own_facet_effects():
    frame = sg.simulate.raters(500, 2, n_items=6, severities=[0, 0], bias={(f"c{item}", "r2"): 1 for item in (1, 2, 3)})
    result = sg.calibrate(frame, subscales={"a": "c1:c3", "b": "c4:c6"}, reference={"rater": "r1"}, **RATED)
    assert_allclose(result.tables["trait_effects"]["estimate"], [0, 1, 0, 0], atol=0.15)


def test_a_saved_calibration_gives_the_same_subscale_measures(tmp_path):
    frame, path = answers(300, 0.6), tmp_path / "traits.json"
    result = sg.calibrate(frame, save=path, **OPTIONS)
    columns = ["a_estimate", "a_se", "b_estimate", "b_se"]
    scored = sg.score(frame, calibration=path, plausible_values=20).tables["persons"]
    assert_allclose(scored[columns], result.tables["persons"][columns], atol=1e-5)
    drawn = (scored.filter(like=f"{name}_pv").to_numpy().ravel() for name in "ab")
    assert np.corrcoef(*drawn)[0, 1] == pytest.approx(column(result, "correlations")[0], abs=0.03)
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"traits": {"a": document["traits"]["b"]}}))
    with pytest.raises(sg.InputError, match="the trait 'a' is not of its subscale"):
        sg.score(frame, calibration=path)


def test_subscales_that_overlap_or_are_too_short_keep_their_measures():
    subscales = {"a": "a*", "mixed": ["a0", "b0", "b1"], "single": "b3"}
    result = sg.calibrate(answers(300, 0.6), items=["a*", "b*"], subscales=subscales, plausible_values=1)
    assert says(result, "no correlation of 'a with mixed'")
    assert says(result, "'single' do not determine a trait")
    assert result.tables["persons"][["single_estimate", "mixed_pv1"]].notna().all(axis=None)
