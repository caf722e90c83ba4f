"""Limits, degrees of freedom and pooling of population estimates, by hand."""

import numpy as np
import pandas as pd
import pytest
from result_tools import by_name, prose, summary
from scipy import optimize, stats

import scalegauge as sg
from scalegauge.survey.nonresponse import Comparison, mean_comparison
from scalegauge.survey.propensity import propensity_classes, response_propensities
from scalegauge.survey.raking import Margin, combined, rake
from scalegauge.survey.units import classify

RNG = np.random.default_rng(1)
FRAME = pd.DataFrame({"g": np.repeat(list("abc"), [8, 30, 22]), "w": RNG.uniform(1, 5, 60), "psu": np.arange(60) % 10})
FRAME["y"] = (
    100 + RNG.normal(size=60) * FRAME["g"].map({"a": 9, "b": 3, "c": 2}) + FRAME["g"].map({"a": 0, "b": 8, "c": 6})
)


def estimated(frame=FRAME, **options):
    return sg.estimate(frame, **{"outcome": "y"} | options)


def test_differences_have_welchs_degrees_of_freedom():
    tables = estimated(by="g", confidence=0.9).tables
    means, pairs = (
        tables["estimates"].query("name == 'mean'").set_index("group"),
        tables["differences"].query("name == 'mean'"),
    )
    first, second = (means.loc[pairs[side]].reset_index() for side in ("group", "versus"))
    assert means["df"].tolist() == [59, 7, 29, 21]
    se, value = np.hypot(first["se"], second["se"]), first["estimate"] - second["estimate"]
    df = se**4 / (first["se"] ** 4 / first["df"] + second["se"] ** 4 / second["df"])
    expected = [value, se, *stats.t.interval(0.9, df, value, se), df, 2 * stats.t.sf(abs(value / se), df)]
    np.testing.assert_allclose(pairs[["estimate", "se", "lower", "upper", "df", "p"]].T, expected)
    np.testing.assert_allclose(np.sort(pairs["p_holm"]), np.maximum.accumulate(np.sort(pairs["p"]) * [3, 2, 1]))
    assert estimated(by="g", psu="psu").tables["differences"]["df"].max() == 9


def test_an_sd_has_limits_on_the_log_scale_and_a_total_its_design_effect():
    result = estimated(weights="w")
    found, w = by_name(result, "estimates"), FRAME["w"]
    sd = found.loc["sd"]
    assert np.log([sd["lower"], sd["upper"]]) == pytest.approx(
        stats.t.interval(0.95, 59, np.log(sd["estimate"]), sd["se"] / sd["estimate"])
    )
    assert found["design_effect"]["total"] == pytest.approx(
        found["se"]["total"] ** 2 / (w.sum() ** 2 * sd["estimate"] ** 2 / 60)
    )
    assert np.isnan(sd["design_effect"])
    assert summary(result)[["effective_n", "sum_of_weights"]].tolist() == pytest.approx(
        [w.sum() ** 2 / (w @ w), w.sum()]
    )


def test_shares_of_0_and_1_have_wilsons_limits_at_the_effective_size():
    found = by_name(estimated(weights="w", cuts=0, labels=["low", "high"]), "estimates")
    n, t = FRAME["w"].sum() ** 2 / (FRAME["w"] ** 2).sum(), stats.t.ppf(0.975, 59)
    limit = optimize.brentq(lambda p: p - t * np.sqrt(p * (1 - p) / n), 1e-6, 1)
    np.testing.assert_allclose(found.loc[["share=low", "share=high"], ["lower", "upper"]], [[0, limit], [1 - limit, 1]])


def test_two_units_have_one_degree_of_freedom_and_one_has_no_error():
    result = estimated(pd.DataFrame({"y": [1.0, 4]}))
    assert by_name(result, "estimates")["upper"]["mean"] == pytest.approx(2.5 + 1.5 * stats.t.ppf(0.975, 1))
    for values in ([1.0], [1.0, np.nan, np.nan]):
        with pytest.raises(sg.InputError, match="at least 2"):
            estimated(pd.DataFrame({"y": values, "other": 1}))


def test_zeros_and_ones_are_a_share():
    result = estimated(FRAME.assign(y=1 * (FRAME["y"] > 108)))
    (line,), share = result.tables["estimates"].itertuples(), (FRAME["y"] > 108).mean()
    logits = stats.t.interval(0.95, 59, stats.logistic.ppf(share), 1 / np.sqrt(59 * share * (1 - share)))
    assert (line.lower, line.upper) == pytest.approx(stats.logistic.cdf(logits))
    assert f"is {share:.1%} (95% interval {line.lower:.1%} to {line.upper:.1%})" in result.findings[0]


def test_plausible_values_have_rubins_degrees_of_freedom():
    frame = FRAME.assign(**{f"pv{k}": FRAME["y"] + 0.7 * k + np.sin(k * FRAME.index) for k in (1, 2, 3)})
    result, values = estimated(frame, outcome="pv*", pool=True), frame.filter(like="pv")
    line, within, between = result.tables["estimates"].iloc[0], values.var().mean() / 60, 4 / 3 * values.mean().var()
    df = (within + between) ** 2 / (between**2 / 2 + within**2 / 59)
    assert line[["df", "design_effect"]].tolist() == pytest.approx([df, 1 + between / within])
    assert "from 3 plausible values" in result.methods and "plausible" not in estimated().methods


def test_comparisons_of_plausible_values_are_pooled_by_rubins_rules():
    means, variances = np.array([1, 2, 3, 2]), np.array([0.1, 0.4, 0.2, 0.3])
    found = mean_comparison([Comparison(np.array([k, 1.0]), k * means, k * variances, k > 1) for k in (1, 2, 6)])
    assert [*found.cell_means, *found.means, found.pooled] == [3, 1, 3, 6, 9, 6, False]
    assert found.variances == pytest.approx(3 * variances + 4 / 3 * 7 * means**2)


@pytest.mark.parametrize(
    ("options", "df"),
    [
        ({"replication": "jk1"}, 9),
        ({"replication": "jk2"}, 10),
        ({"replication": "jk2-full"}, 5),
        ({"replication": "brr"}, 9),
    ],
)
def test_supplied_replicates_have_their_methods_scale_and_degrees_of_freedom(options, df):
    replicates = {f"r{k + 1}": FRAME["w"] * (FRAME["psu"] != k) / 0.9 for k in range(10)}
    result = estimated(FRAME.assign(**replicates), weights="w", replicate_weights="r*", **options)
    shifts = [
        np.average(FRAME["y"], weights=own) - np.average(FRAME["y"], weights=FRAME["w"]) for own in replicates.values()
    ]
    scale = {"jk1": 0.9, "jk2": 1, "jk2-full": 0.5, "brr": 0.1}[options["replication"]]
    assert result.tables["estimates"]["se"][0] == pytest.approx(np.sqrt(scale) * np.linalg.norm(shifts))
    assert summary(result)[["df", "n_replicates"]].tolist() == [df, 10]


def test_the_design_is_counted_and_described():
    frame = FRAME.assign(stratum=FRAME["psu"] // 2)
    result = estimated(frame, strata="stratum", psu="psu", replication="fay", fay=0.3)
    assert summary(result)[["n_strata", "n_psus", "n_replicates", "df"]].tolist() == [5, 10, 8, 5]
    assert "8 Fay's balanced half-sample replicates (factor 0.3)" in result.methods
    assert "over 10 primary sampling units in 5 strata." in estimated(frame, strata="stratum", psu="psu").methods
    assert not {"n_strata", "n_psus", "n_replicates"} & set(summary(estimated()).index)
    assert summary(estimated(frame.assign(half=frame["psu"] % 2), strata="half"))["n_strata"] == 2


def test_raking_in_a_census_leaves_the_error_of_the_cells_that_it_amounts_to():
    frame = FRAME.assign(y=FRAME["y"].where(FRAME.index % np.where(FRAME["g"] == "b", 2, 5) > 0))
    shares = frame["g"].value_counts(normalize=True)
    raked, by_cells = (
        estimated(frame, census=True, rake={"g": shares.to_dict()}),
        estimated(frame, census=True, cells="g"),
    )
    assert raked.tables["estimates"]["se"][0] == pytest.approx(by_cells.tables["estimates"]["se"][0])
    table, cells = raked.tables["margins"].set_index("level"), by_cells.tables["cells"]
    before = frame.dropna()["g"].value_counts(normalize=True)
    np.testing.assert_allclose(
        table[["before", "after", "target"]].T, [own[table.index] for own in (before, shares, shares)]
    )
    counts = frame.groupby("g")["y"].agg(["size", "count"])
    np.testing.assert_allclose(
        cells[["n", "respondents", "response_rate"]], counts.assign(rate=counts["count"] / counts["size"])
    )
    blank, n = frame["y"].isna().sum(), frame["y"].count()
    assert (
        f"blank in {blank} rows (response rate {n / 60:.1%})" in prose(raked)
        and f"for {n} of 60 units" in raked.methods
    )
    assert (raked.provenance["rows_used"], raked.provenance["rows_left_out"], summary(raked)["n_respondents"]) == (
        n,
        blank,
        n,
    )


def test_capped_weights_are_the_closest_that_meet_the_margins():
    start, codes = FRAME["w"].to_numpy()[:12] ** 2, np.arange(12) % 3
    found = rake(start, np.ones(12), combined(12, [Margin("x", list("abc"), codes, np.array([0.2, 0.35, 0.45]))]), 0.13)
    for code, share in enumerate([0.2, 0.35, 0.45]):
        own = start[codes == code]
        factor = optimize.brentq(lambda at: np.minimum(at * own, 0.13).sum() - share, 0, 9)  # noqa: B023
        np.testing.assert_allclose(found[codes == code], np.minimum(factor * own, 0.13), atol=1e-8)
    result = estimated(weights="w", trim=1.3)
    final = result.tables["weights"]["final_weight"]
    assert (
        f"at 1.3 times their mean, which {np.isclose(final, final.max()).sum()} reached, with their sum"
        in result.methods
    )


def test_propensities_give_blanks_their_own_rate_and_classes_keep_ties_together():
    x = np.repeat([0, 1, np.nan], 40)[:, None]
    responded = np.arange(120) % 40 < np.repeat([10, 30, 36], 40)
    np.testing.assert_allclose(response_propensities(x, responded)[::40], [0.25, 0.75, 0.9], atol=1e-4)
    assert propensity_classes(np.array([0.9, 0.1, 0.2, 0.2, 0.2, 0.2, 0.5, 0.6, 0.7]), 3).codes.tolist() == [
        2,
        0,
        1,
        1,
        1,
        1,
        1,
        2,
        2,
    ]


@pytest.mark.parametrize(("n", "classes"), [(200, 5), (700, 7), (2400, 20)])
def test_there_is_a_propensity_class_for_each_fifty_respondents(n, classes):
    frame = pd.DataFrame({"x": np.arange(n), "y": np.where(np.arange(n) % 2, np.arange(n) % 7, np.nan)})
    assert estimated(frame, propensity="x").tables["cells"]["cell"].tolist() == [
        f"class {k + 1}" for k in range(classes)
    ]


def test_classification_by_hand():
    found = classify(np.array([[0.8, 0.2, 0], [0.6, 0.4, 0], [0.1, 0.2, 0.7]]), np.array([1, 3, 4.0]))
    np.testing.assert_allclose(
        [found.placed, *found.really], [[0.5, 0, 0.5], [0.65, 0.35, 0], [0, 0, 0], [0.1, 0.2, 0.7]]
    )
    assert (found.accuracy, found.consistency) == pytest.approx((0.675, (0.68 + 3 * 0.52 + 4 * 0.54) / 8))


@pytest.mark.parametrize(("unit", "places"), [(1, 2), (-100, 0), (1e-3, 5)])
def test_sentences_give_two_digits_of_the_error_and_the_higher_group_first(unit, places):
    result = estimated(FRAME.query("g != 'a'").assign(y=lambda own: unit * own["y"]), by="g", quantiles=[0.25, 0.5])
    mean, pair = result.tables["estimates"].iloc[0], result.tables["differences"].iloc[0]
    assert (
        f"is {mean['estimate']:,.{places}f} (95% interval {mean['lower']:,.{places}f} to {mean['upper']:,.{places}f})."
        in result.findings[0]
    )
    low, high = sorted(np.sign(pair["estimate"]) * pair[["lower", "upper"]])
    groups = "'g=b' than for 'g=c'" if unit > 0 else "'g=c' than for 'g=b'"
    assert (
        f"is {abs(pair['estimate']):.{places}f} higher for {groups} "
        f"(95% interval {low:.{places}f} to {high:.{places}f})" in prose(result)
    )
    assert "The 25% quantile is" in result.findings[0] and "and the median is" in result.findings[0]


def test_several_subgroups_and_levels_are_named():
    result, means = estimated(by="g", cuts=[100, 105, 110]), FRAME.groupby("g")["y"].mean()
    assert f"runs from {means['a']:.1f} in 'g=a' to {means['b']:.2f} in 'g=b'" in prose(result)
    names = ["mean", "share=under 100", "share=100 to under 105", "share=105 to under 110", "share=110 or more"]
    assert result.tables["headline"]["name"].tolist() == names
    assert estimated(FRAME.assign(y=FRAME["y"].shift(7))).provenance["rows_left_out"] == 7
    assert result.findings[0].count("95% interval") == 2 and not result.cautions


def test_the_finding_on_nonresponse_quotes_its_table():
    result = estimated(FRAME.assign(y=FRAME["y"].where((FRAME["g"] != "a") | (FRAME.index < 4))), cells="g")
    table = by_name(result, "nonresponse")
    np.testing.assert_allclose(table["se"] ** 2, table["variance"])
    errors = np.sqrt(table["mse"][["weighted_mean", "respondents_mean"]])
    assert "error {:.3g} with the weights, {:.3g} without".format(*errors) in prose(result)
    assert "Fewer than 5 respondents stand for the non-respondents in 'g=a'," in prose(result)
    assert "Fewer than" not in prose(estimated(FRAME.drop(range(5)), cells="g"))


WITH_REPLICATES = FRAME.assign(
    r1=FRAME["w"] * (FRAME["psu"] % 2 + 0.5), r2=FRAME["w"] * (1.5 - FRAME["psu"] % 2), code=FRAME.index // 10 % 2
)
SUPPLIED = {"weights": "w", "replicate_weights": "r*", "replication": "brr"}


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({}, {"cells": "g", "propensity": "w"}, "two ways"),
        ({}, {"classes": 3}, "--classes"),
        ({}, {"classes": 1, "propensity": "w"}, "--classes"),
        ({}, {"trim": 1}, "above 1"),
        ({}, {"census": True, "fpc": "w"}, "has no place"),
        ({}, SUPPLIED | {"jackknife_zones": ["psu", "code"]}, "replicates once"),
        ({}, SUPPLIED | {"census": True}, "cannot be applied"),
        ({}, {"replication": "fay", "census": True}, "cannot be applied"),
        ({}, {"fay": 0.5}, "belongs to"),
        ({}, {"replication": "fay", "fay": 1}, "not including, 1"),
        ({}, {"replicate_scale": 1}, "belongs to"),
        ({}, {"replication": "sdr"}, "reads its replicates"),
        ({}, {"jackknife_zones": "psu"}, "two columns"),
        ({"code": 1}, {"jackknife_zones": ["psu", "code"]}, "0 in some rows"),
        ({}, SUPPLIED | {"replicate_weights": "r1"}, "fewer than two"),
        ({}, SUPPLIED | {"replicate_scale": [1, 1, 1]}, "one positive number"),
        ({}, SUPPLIED | {"replicate_scale": [1, -1]}, "one positive number"),
        ({}, SUPPLIED | {"replicate_scale": [0, 0]}, "one positive number"),
        ({}, SUPPLIED | {"replication": "jkn"}, "each replicate's multiplier"),
        ({"r1": FRAME["w"].shift(2)}, SUPPLIED, "in 2 rows"),
        ({"w": FRAME["w"] * (FRAME.index > 2), "r1": 0.5}, SUPPLIED, "in 3 rows"),
        ({"w": FRAME["w"] / 1.55}, SUPPLIED, "1.55 times"),
        ({"w": FRAME["w"] / 0.65}, SUPPLIED, "0.65 times"),
        ({"n": FRAME.index // 2}, {"fpc": "n"}, "negative in 2 rows"),
        ({}, {"strata": "psu", "psu": "psu", "lonely_psu": "average"}, "Every stratum"),
        (
            {"s": FRAME["psu"] > 0},
            {"strata": "s", "psu": "psu", "lonely_psu": "adjust", "replication": "jkn"},
            "in the stratum",
        ),
        ({}, {"cross": True, "by": "g"}, "two or more"),
        ({}, {"labels": ["a", "b"]}, "there are none"),
        ({}, {"cuts": [1, 1]}, "rise"),
        ({}, {"cuts": 1, "labels": ["a", "a"]}, "there are 2 levels.*Give 2 different"),
        ({}, {"quantiles": 1}, "between 0 and 1"),
        ({}, {"quantiles": [0.5, 0.5]}, "different shares"),
        ({"g": FRAME["g"].shift(3)}, {"rake": {"g": {"a": 0.2, "b": 0.4, "c": 0.4}}}, "blank for 3 units"),
        ({}, {"rake": {"g": {"a": 0, "b": 0.6, "c": 0.4}}}, "positive number"),
        ({}, {"rake": {"g": {"a": 0.22, "b": 0.4, "c": 0.4}}}, "add up to 1.02"),
        ({}, {"rake": {"g": {"a": 200, "b": 400, "c": 400}, "code": {0: 500, 1: 507}}}, "add up differently"),
    ],
)
def test_what_makes_no_design_is_refused(columns, options, words):
    with pytest.raises(sg.InputError, match=words):
        estimated(WITH_REPLICATES.assign(**columns), **options)


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({}, SUPPLIED | {"psu": "psu"}, "The replicates carry the design"),
        ({"w": FRAME["w"] * (FRAME.index > 2)}, {"weights": "w"}, "leaves 3 units out"),
        (
            {"w": FRAME["w"].shift(3) / 9, "psu": FRAME["psu"].shift(2)},
            {"weights": "w", "psu": "psu"},
            "Left out 2 rows",
        ),
        ({"g": FRAME["g"].shift(6)}, {"cells": "g"}, "A blank in 'g' counts"),
        ({"g": FRAME["g"].shift(6)}, {"by": "g"}, "'g' is blank for 6 units"),
        ({"y": FRAME["y"].shift(2)}, {"weights": "w"}, "Totals cover the respondents only"),
        ({"y": FRAME["y"].shift(20)}, {"propensity": "w", "classes": 2}, "2 classes"),
        ({}, {"rake": {"g": {"a": 0.21, "b": 0.4, "c": 0.4}}}, "raked to the margins of g"),
    ],
)
def test_what_is_assumed_or_left_out_is_said(columns, options, words):
    assert words in prose(estimated(WITH_REPLICATES.assign(**columns), **options))


def test_a_census_without_nonresponse_is_certain_even_of_one_unit_or_a_share_of_zero():
    frame = FRAME.assign(g=FRAME["g"].where(FRAME.index > 0, "alone"))
    table = estimated(frame, census=True, by="g", cuts=0).tables["estimates"].query("name != 'sd'")
    np.testing.assert_allclose(table[["lower", "upper"]].T, [table["estimate"]] * 2)
