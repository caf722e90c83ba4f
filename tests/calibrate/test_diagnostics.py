"""The diagnostics, against plain computations from the printed tables and against planted faults."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, chances, column, expectation, says, summary
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax

import scalegauge as sg
from scalegauge.irt.diagnostics import levels
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.parameters import Parameters

RATINGS = sg.simulate.raters(300, 6, 3, n_items=4, categories=[2, 3, 4, 5], missing=0.05)
CRITERIA = ["c1", "c2", "c3", "c4"]


@pytest.fixture(scope="module")
def rated():
    return sg.calibrate(RATINGS, checks=True, **RATED)


@pytest.fixture(scope="module")
def answers(rated):
    """A row for each answer, with what the model expects of it."""
    long = RATINGS.melt(["person", "rater"], CRITERIA, "item", "answer").dropna()
    long = long.merge(rated.tables["persons"][["person", "estimate", "extreme"]])
    location = long["estimate"] - long["rater"].map(rated.tables["facets"].set_index("level")["estimate"])
    for item, rows in long.groupby("item"):
        long.loc[rows.index, ["expected", "variance"]] = np.transpose(expectation(rated, item, location[rows.index]))
        own = chances(rated, item, location[rows.index])
        deviations = np.arange(own.shape[1]) - long.loc[rows.index, ["expected"]].to_numpy()
        long.loc[rows.index, "fourth"] = (own * deviations**4).sum(axis=1)
    residual = long["answer"] - 1 - long["expected"]
    return long.assign(residual=residual, square=residual**2, z=residual / np.sqrt(long["variance"]))


def test_the_levels_counts_averages_and_fit(rated, answers):
    table, inner = rated.tables["facets"], answers[answers["extreme"] == ""]
    assert_allclose(table[["n", "observed_average"]], answers.groupby("rater")["answer"].agg(["size", "mean"]))
    nodes, effects = np.linspace(-9, 9, 181), table.set_index("level")["estimate"]
    logs = np.tile(-(nodes**2) / 2 / summary(rated)["variance"], (answers["person"].max() + 1, 1))
    for (item, rater), rows in answers.groupby(["item", "rater"]):
        logs[rows["person"]] += np.log(chances(rated, item, nodes - effects[rater])).T[rows["answer"].astype(int) - 1]
    mass = softmax(logs[answers["person"].unique()], axis=1).mean(axis=0)
    fair = np.mean(
        [[expectation(rated, item, nodes - each)[0] @ mass for each in effects] for item in CRITERIA], axis=0
    )
    assert_allclose(table["fair_average"], fair + 1, atol=1e-4)
    by_rater = inner.groupby("rater")
    assert_allclose(table["infit"], by_rater["square"].sum() / by_rater["variance"].sum(), rtol=1e-6)
    assert_allclose(table["outfit"], (inner["z"] ** 2).groupby(inner["rater"]).mean(), rtol=1e-6)


@pytest.mark.parametrize(("table", "key"), [("items", "item"), ("facets", "rater"), ("persons", "person")])
def test_mean_squares_and_their_z_values_are_wright_and_masters(rated, answers, table, key):
    inner = answers[answers["extreme"] == ""].eval("standard = z**2").eval("noise = fourth - variance**2")
    sums = inner.eval("kurtosis = fourth / variance**2").assign(n=1).groupby(key).sum(numeric_only=True)
    found = rated.tables[table].dropna(subset="infit")
    for name, mean_square, q in (
        ("infit", sums["square"] / sums["variance"], np.sqrt(sums["noise"]) / sums["variance"]),
        ("outfit", sums["standard"] / sums["n"], np.sqrt(sums["kurtosis"] / sums["n"] ** 2 - 1 / sums["n"])),
    ):
        assert_allclose(found[name], mean_square, rtol=1e-5)
        assert_allclose(found[f"{name}_z"], (np.cbrt(mean_square) - 1) * 3 / q + q / 3, atol=1e-4)


def test_a_facets_summary_does_not_depend_on_its_coding_or_the_route(rated, monkeypatch):
    own, table = rated.tables["facet_summary"].iloc[0], rated.tables["facets"]
    error = (table["se"] ** 2).sum() / 5
    assert own["reliability"] == pytest.approx(1 - error / table["estimate"].var())
    assert own["strata"] == pytest.approx((4 * np.sqrt(table["estimate"].var() / error - 1) + 1) / 3)
    monkeypatch.setattr(levels, "MOST_INVERTED", 2)
    for options in ({}, {"reference": {"rater": "r2"}}, {"origin": "items"}):
        other = sg.calibrate(RATINGS, **RATED, **options).tables["facet_summary"].iloc[0]
        assert_allclose(other[1:-1].astype(float), own[1:-1].astype(float), rtol=1e-3)


def test_the_equality_test_is_near_the_likelihood_ratio():
    frame = sg.simulate.raters(400, 6, severity_sd=0.15)
    with_raters, without = sg.calibrate(frame, **RATED), sg.calibrate(frame, person="person", items="c*")
    ratio = 2 * (summary(with_raters)["loglik"] - summary(without)["loglik"])
    assert column(with_raters, "facet_summary", "chi_square") == pytest.approx(ratio, rel=0.02)


def test_agreement_counts_every_pair(rated, answers):
    pairs = answers.merge(answers, on=["person", "item"]).query("rater_x != rater_y")
    same, table = pairs["answer_x"] == pairs["answer_y"], rated.tables["agreement"]
    assert_allclose(table[["n_pairs", "observed"]], same.groupby(pairs["rater_x"]).agg(["size", "mean"]))
    assert table["expected"].mean() == pytest.approx(same.mean(), abs=0.02)


def test_residual_correlations_and_their_first_component(rated, answers):
    sums = answers[answers["extreme"] == ""].groupby(["person", "item"])[["residual", "variance"]].sum().unstack()
    q3 = sums["residual"].corr()
    for row in rated.tables["residual_correlations"].itertuples():
        assert row.q3 == pytest.approx(q3.loc[row.item, row.other_item], abs=1e-6)
    largest = np.linalg.eigvalsh((sums["residual"] / np.sqrt(sums["variance"])).corr())[-1]
    assert (column(rated, "residual_component", "loading") ** 2).sum() == pytest.approx(largest, abs=1e-6)
    assert says(rated, "no sign of a second dimension")


def test_the_most_unexpected_answers(rated, answers):
    inner, table = answers[answers["extreme"] == ""], rated.tables["unexpected"]
    worst = inner[inner["z"].abs() >= 3].sort_values("z", key=abs, ascending=False)
    assert len(table) == len(worst) > 5
    assert_allclose(table["z"], worst["z"], atol=1e-5)
    first = worst.iloc[0]
    assert table.iloc[0].tolist()[:4] == [first["person"], first["item"], f"rater={first['rater']}", first["answer"]]


def test_information_is_the_variance_of_the_score(rated):
    table = rated.tables["test_information"]
    by_item = [expectation(rated, item, table["measure"])[1] for item in CRITERIA]
    assert_allclose(column(rated, "item_information", "information"), np.ravel(by_item), atol=1e-9)
    assert_allclose(table["se"], np.sum(by_item, axis=0) ** -0.5)


def test_a_second_dimension_and_a_copied_item_are_found():
    first, second = (sg.simulate.questionnaire(600, 5, seed=seed).filter(regex=r"q\d") for seed in (1, 2))
    assert says(
        sg.calibrate(first.join(second.add_prefix("z")), items=["q*", "z*"], checks=True), "a second dimension sets"
    )
    frame = sg.simulate.questionnaire(600, 10)
    copied = sg.calibrate(frame.assign(q5=frame["q5"].mask(frame.index < 300, frame["q6"])), items="q*", checks=True)
    assert copied.tables["residual_correlations"].query("flagged")[["item", "other_item"]].to_numpy().tolist() == [
        ["q5", "q6"]
    ]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(-8, 8), min_size=1, max_size=12))
def test_a_thurstonian_threshold_is_where_the_chance_is_one_half(steps):
    top = len(steps)
    parameters = Parameters(FAMILIES["pcm"], np.ones((1, top + 1), bool), np.array([steps]), np.ones(1))
    for boundary, measure in enumerate(parameters.family.thresholds(parameters, np.zeros(top, int), np.arange(top))):
        weights = np.exp(np.cumsum([0, *(measure - np.array(steps))]))
        assert weights[boundary + 1 :].sum() / weights.sum() == pytest.approx(0.5, abs=1e-6)


def test_disordered_steps_are_named():
    result = sg.calibrate(sg.simulate.questionnaire(800, steps=[[-1, 1], [0.8, -0.8], [-1, 0.5], [0]]), items="q*")
    steps = result.tables["steps"]
    assert steps.query("disordered")[["item", "category"]].to_numpy().tolist() == [["q2", 3]]
    assert chances(result, "q2", steps["thurstonian"][3:4])[0, 2] == pytest.approx(0.5)
    assert says(result, "'q2' are disordered")


def test_simulated_limits_centre_below_one_and_catch_what_the_fixed_band_misses():
    frame = sg.simulate.questionnaire(800, 5, slopes=[1, 1, 0.55, 1, 1])
    result = sg.calibrate(frame, items="q*", simulate_limits=40)
    limits = result.tables["fit_limits"]
    assert (limits["infit_upper"] < 1).all()
    assert limits["infit"][2] > limits["infit_upper"][2]
    assert not result.tables["items"]["misfit"].any()


def test_simulated_limits_do_not_depend_on_the_number_of_jobs():
    frame = sg.simulate.questionnaire(100, 3, categories=2)
    one, two = (sg.calibrate(frame, items="q*", simulate_limits=40, jobs=jobs).tables["fit_limits"] for jobs in (1, 2))
    pd.testing.assert_frame_equal(one, two)


@pytest.mark.parametrize("model", ["pcm", "rsm", "gpcm", "grm"])
def test_dif_finds_the_item_and_not_the_groups_gap(model):
    slopes = {"slopes": np.linspace(0.8, 1.6, 7)} if model in ("gpcm", "grm") else {}
    frame = sg.simulate.questionnaire(2000, 7, group_gap=1, sd=1, dif={"q3": 0.7}, graded=model == "grm", **slopes)
    table = sg.calibrate(frame, items="q*", model=model, dif="group").tables["dif"]
    assert table.query("flagged")[["item", "group"]].to_numpy().tolist() == [["q3", "group=b"]]
    assert abs(table["estimate"][2] - 0.7) < 3 * table["se"][2]


def test_bias_equals_the_fit_with_a_facet_for_that_pair():
    frame = sg.simulate.raters(400, 5, bias={("c2", "r3"): 1.0})
    table = sg.calibrate(frame, bias="rater", **RATED).tables["bias"].set_index(["item", "level"])
    long = frame.melt(["person", "rater"], [f"c{number}" for number in range(1, 6)], "item", "answer")
    long = long.assign(
        real=long.eval("item == 'c2' and rater == 'r3'"), idle=long.eval("item == 'c4' and rater == 'r1'")
    )
    options = {"person": "person", "long": ["item", "answer"]}
    small = sg.calibrate(long, facets=["rater", "real"], **options)
    large = sg.calibrate(long, facets=["rater", "real", "idle"], **options)
    assert table.query("flagged").index.tolist() == [("c2", "r3")]
    found = 2 * small.tables["facets"][["estimate", "se"]].iloc[-1]
    assert_allclose(table.loc[("c2", "r3"), ["estimate", "se"]].astype(float), found, atol=1e-3)
    gain = 2 * (summary(large)["loglik"] - summary(small)["loglik"])
    assert abs(table.loc[("c4", "r1"), "z"]) == pytest.approx(np.sqrt(gain), abs=0.03)


def test_dif_is_the_same_however_the_groups_means_entered_and_leaves_out_blanks():
    frame = sg.simulate.questionnaire(600, 5, group_gap=0.7)
    alone = sg.calibrate(frame, items="q*", dif="group").tables["dif"]
    padded = pd.concat([frame, frame.head(50).assign(group=None)])
    for data, options in ((frame, {"covariates": "group"}), (frame, {"facets": "group"}), (padded, {})):
        other = sg.calibrate(data, items="q*", dif="group", **options)
        assert_allclose(other.tables["dif"][["estimate", "se"]], alone[["estimate", "se"]], atol=1e-3)
    assert says(other, "leave out 50 persons")


def test_design_based_dif_counts_copies_in_one_psu_once():
    frame = sg.simulate.questionnaire(1500, 5, group_gap=0.7)
    once = sg.calibrate(frame, items="q*", dif="group").tables["dif"]
    thrice = sg.calibrate(pd.concat([frame] * 3), items="q*", dif="group", psu="person").tables["dif"]
    assert_allclose(thrice["se"], once["se"], rtol=0.07)


def test_groups_with_different_spreads_show_no_dif():
    halves = [
        sg.simulate.questionnaire(4000, 6, sd=sd, seed=seed).assign(group=seed) for seed, sd in ((1, 1), (2, 1.5))
    ]
    assert not sg.calibrate(pd.concat(halves), items="q*", dif="group").tables["dif"]["flagged"].any()


def test_an_item_that_one_group_never_met_is_not_tested():
    frame = sg.simulate.questionnaire(300, 5)
    result = sg.calibrate(frame.assign(q1=frame["q1"].where(frame["group"] == "b")), items="q*", dif="group")
    assert result.tables["dif"]["item"].tolist() == ["q2", "q3", "q4", "q5"]
    assert says(result, "No test was made for 1 pair")


def test_a_facets_test_has_one_degree_of_freedom_less_than_it_has_levels(rated):
    own = rated.tables["facet_summary"].iloc[0]
    assert own["df"] == len(rated.tables["facets"]) - 1 == own["n_levels"] - 1
