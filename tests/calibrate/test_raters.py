"""Fair averages, weighted kappa, centrality, category fit and the bands of the expected scores."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, chances, column, expectation, summary
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm, t

import scalegauge as sg
from scalegauge.irt.diagnostics.raters import Centrality, centrality


def ratings(n=200, stretch=(1, 1, 1, 1), floor=0.0, sd=1.0, seed=1):
    """Every rater sees everybody. `stretch` widens a rater's thresholds, which crowds the middle categories."""
    rng = np.random.default_rng(seed)
    person, rater = np.divmod(np.arange(n * len(stretch)), len(stretch))
    location, frame = (
        rng.normal(0, sd, n)[person] - 0.2 * rater - floor,
        pd.DataFrame({"person": person, "rater": rater}),
    )
    for item in range(3):
        steps = np.outer(np.array(stretch)[rater], [-1.5, -0.5, 0.5, 1.5]) + 0.3 * item - 0.6
        weights = softmax(np.pad(np.cumsum(location[:, None] - steps, axis=1), ((0, 0), (1, 0))), axis=1)
        frame[f"c{item}"] = 1 + (rng.random((len(person), 1)) > weights.cumsum(axis=1)).sum(axis=1)
    return frame


def test_under_a_floor_fair_averages_are_near_the_observed_ones():
    """In a complete design nobody had easier persons, so there is nothing to correct."""
    facets = sg.calibrate(ratings(400, floor=4, sd=2.5), **RATED).tables["facets"]
    assert_allclose(facets["fair_average"], facets["observed_average"], atol=1e-3)


def test_a_fair_average_is_of_all_persons_and_not_of_those_who_were_rated():
    frame = ratings(400)
    totals = frame.filter(like="c").sum(axis=1).groupby(frame["person"]).transform("sum") - frame.filter(like="c").sum(
        axis=1
    )
    found = sg.calibrate(frame[(frame["rater"] != 0) | (totals > totals.median())], **RATED).tables["facets"].iloc[0]
    whole = frame.query("rater == 0").filter(like="c").to_numpy().mean()
    assert found["observed_average"] > whole + 0.4
    assert found["fair_average"] == pytest.approx(whole, abs=0.06)


def test_weighted_kappa_is_that_of_psych_and_items_earn_none():
    """psych::cohen.kappa(cbind(first, second))$weighted.kappa"""
    first, second = (list(map(int, own)) for own in ("11223344231423321432", "12233443132434221443"))
    frame = pd.DataFrame({"person": [*range(20)] * 2, "rater": [1] * 20 + [2] * 20, "c1": first + second})
    for each in (frame, frame.assign(c2=frame["c1"] + 1)):
        assert_allclose(column(sg.calibrate(each, checks=True, **RATED), "agreement", "weighted_kappa"), 0.75)


def test_weighted_kappa_pools_all_pairs_of_a_level():
    frame = ratings(60).sample(frac=0.7, random_state=1)
    pair = frame[frame["person"] == frame.query("rater == 2")["person"].iloc[0]].sort_values(
        "rater", key=lambda own: own != 2
    )
    frame.loc[pair.index[:2], "c3"] = [2, 3]  # an item with a single pair
    long = frame.melt(["person", "rater"]).dropna()
    pairs = long.query("rater == 2").merge(long.query("rater != 2"), on=["person", "variable"])
    by_chance = sum(
        np.square(np.subtract.outer(*own[["value_x", "value_y"]].to_numpy().T)).sum() / len(own)
        for _, own in pairs.groupby("variable")
    )
    expected = 1 - np.square(pairs["value_x"] - pairs["value_y"]).sum() / by_chance
    assert column(sg.calibrate(frame, checks=True, **RATED), "agreement", "weighted_kappa")[2] == pytest.approx(
        expected
    )


def test_central_and_extreme_raters_are_named_and_no_others():
    result = sg.calibrate(ratings(stretch=(1, 3, 1, 1, -0.6, 1)), checks=True, **RATED)
    assert result.tables["centrality"]["tendency"].tolist() == ["", "central", "", "", "extreme", ""]
    assert any("'1' vary too little" in each and "'4' vary too much" in each for each in result.findings)


def test_centrality_and_its_test_from_the_printed_tables():
    frame = ratings(40)
    result, thetas = sg.calibrate(frame, **RATED), np.linspace(-1, 1, 80).reshape(40, 2)
    responses = result.curves["observed_scores"].args[0].measurement.evaluation.sample.responses
    found, own = centrality(result.calibration.parameters, responses, thetas, 0), frame.query("rater == 1")
    observed, expected = np.zeros((2, 40))
    for item in ("c0", "c1", "c2"):
        mean, variance = np.reshape(expectation(result, item, thetas.ravel() - column(result, "facets")[1]), (2, 40, 2))
        observed += (own[item].to_numpy() - 1 - mean.mean()) ** 2
        expected += (variance + (mean - mean.mean()) ** 2).mean(axis=1)
    p = 2 * t.sf(abs((observed - expected).sum()) / np.linalg.norm(observed - expected), 40)
    assert_allclose([found.observed[1], found.expected[1]], np.sqrt([observed.mean() / 3, expected.mean() / 3]))
    assert found.p[1] == pytest.approx(p)


def test_a_tendency_is_both_large_and_significant():
    found = Centrality(np.array([0.79, 0.81, 1.24, 1.26, 0.5]), np.ones(5), np.array([0, 0, 0, 0, 0.06]))
    assert found.kinds.tolist() == ["central", "", "", "extreme", ""]


def test_category_fit_from_the_printed_tables():
    frame = sg.simulate.questionnaire(300, 4, categories=3)
    result = sg.calibrate(frame, items="q*", checks=True)
    persons, scores = result.tables["persons"], np.arange(3)
    own, (mean, variance) = chances(result, "q2", persons["estimate"]), expectation(result, "q2", persons["estimate"])
    given, inner = frame[["q2"]].to_numpy() - 1 == scores, (persons["extreme"] == "").to_numpy()
    squares = ((scores - mean[:, None]) ** 2)[inner]
    fits = [
        (each * given[inner]).sum(0) / (each * own[inner]).sum(0) for each in (squares, squares / variance[inner, None])
    ]
    table = result.tables["categories"].query("item == 'q2'")
    assert_allclose(table[["infit", "outfit"]].T, fits, rtol=1e-5)
    assert_allclose(table["expected_measure"], persons["estimate"].to_numpy() @ own / own.sum(axis=0), rtol=1e-5)


def test_person_separation_follows_from_the_quoted_reliability():
    result = sg.calibrate(sg.simulate.questionnaire(200, 6), items="q*")
    reliability = column(result, "headline")[0]
    separation = np.sqrt(reliability / (1 - reliability))
    assert summary(result)["person_separation"] == pytest.approx(separation)
    assert summary(result)["person_strata"] == pytest.approx((4 * separation + 1) / 3)


@pytest.mark.parametrize("model", ["pcm", "gpcm"])
def test_on_a_short_test_the_observed_scores_lie_about_the_curve_as_their_band_says(model):
    result = sg.calibrate(sg.simulate.questionnaire(20_000, 6, categories=3, missing=0.1), items="q*", model=model)
    points, curves = result.curves["observed_scores"](), result.curves["expected_scores"]()
    centre, se = (points["lower"] + points["upper"]) / 2, (points["upper"] - points["lower"]) / 2 / norm.ppf(0.975)
    assert 0.6 < np.sqrt(np.mean(((points["observed"] - centre) / se) ** 2)) < 1.25
    own, curve = points["item"] == "q3", curves.query("item == 'q3'")
    assert_allclose(np.interp(points["measure"][own], curve["measure"], curve["expected"]), centre[own], atol=3e-3)


def test_the_observed_scores_are_in_seven_bins_that_hold_every_answer():
    frame = ratings(300)
    frame["c0"] = (frame["c0"] - 2 * (frame["rater"] == 3)).clip(1)
    result = sg.calibrate(frame, **RATED)
    points = result.curves["observed_scores"]().query("item == 'c1'")
    assert points["n"].sum() == len(frame)
    assert_allclose(points["n"], len(frame) / 7, rtol=0.3)
    assert np.average(points["observed"], weights=points["n"]) == pytest.approx(frame["c1"].mean())
    expected = 1 + expectation(result, "c1", points["measure"])[0]
    assert_allclose((points["lower"] + points["upper"]) / 2, expected, atol=1e-3)
