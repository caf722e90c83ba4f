"""Observed outcomes through the verb: non-response, invariances, and what is refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import scalegauge as sg


def sample(seed=0, n=400, spread=(1, 1, 1)):
    rng = np.random.default_rng(seed)
    cell = np.arange(n) % 3
    y = cell + rng.normal(size=n) * np.array(spread)[cell]
    return pd.DataFrame(
        {
            "full": y,
            "y": np.where(rng.random(n) < np.array([0.35, 0.6, 0.9])[cell], y, np.nan),
            "cell": cell,
            "sex": rng.choice(["f", "m"], n),
            "w": rng.lognormal(2, 0.6, n),
            "stratum": np.arange(n) % 4,
            "psu": np.arange(n) // 40,
        }
    )


def table(frame, name="estimates", **options):
    return sg.estimate(frame, **{"outcome": "y"} | options).tables[name]


def test_little_and_vartivarian_by_hand():
    frame = sample()
    cells = frame.groupby("cell")["y"]
    n, r, means = len(frame), frame["y"].count(), cells.mean()
    p, a, b = cells.size() / n, cells.count() / r, (cells.size() - cells.count()) / (n - r)
    plain, weighted, implied = a @ means, p @ means, b @ means
    within, kish = ((cells.count() - 1) @ cells.var()) / (r - 3), a @ (p / a - 1) ** 2
    variance = (1 + kish) * within / r + p @ (means - weighted) ** 2 / n
    parts = b @ (means - implied) ** 2 / (n - r) + a @ (means - plain) ** 2 / r
    shift = (1 - r / n) ** 2 * (parts + within * ((b - a) ** 2 / cells.count()).sum())
    shift += (implied - plain) ** 2 * r * (n - r) / n**3

    result = sg.estimate(frame, outcome="y", cells="cell")
    found = result.tables["nonresponse"].set_index("name")
    assert list(found["estimate"]) == pytest.approx([plain, implied, weighted, weighted - plain])
    assert found.loc["difference", "variance"] == pytest.approx(shift)
    assert found.loc["respondents_mean", "mse"] == pytest.approx(frame["y"].var() / r + (weighted - plain) ** 2 - shift)
    assert result.tables["estimates"]["se"][0] == pytest.approx(variance**0.5)
    assert result.tables["summary"].set_index("name")["value"]["kish_l"] == pytest.approx(kish)
    assert list(result.tables["cells"]["weight"]) == pytest.approx(list(p / a))
    assert "and helped" in result.findings[-1]


def test_cells_that_do_not_predict_the_outcome_do_not_help():
    frame = sample(n=3000)
    frame["y"] -= frame.groupby("cell")["y"].transform("mean")
    assert "did not help" in sg.estimate(frame, outcome="y", cells="cell").findings[-1]


def test_unequal_cell_variances_are_not_pooled():
    frame = sample(n=6000, spread=(4, 1, 1))
    cells = frame.groupby("cell")["y"]
    separate = (cells.var() / cells.count()).sum() / 9 + cells.mean().var(ddof=0) / len(frame)
    result = sg.estimate(frame, outcome="y", cells="cell")
    assert result.tables["estimates"]["se"][0] == pytest.approx(separate**0.5, rel=0.005)
    assert any("linearised instead" in note for note in result.cautions)


@pytest.mark.parametrize("options", [{}, {"replication": "jk1"}])
def test_a_census_keeps_the_error_of_nonresponse(options):
    frame = sample(n=900)
    cells = frame.groupby("cell")["y"]
    stratified = ((1 - cells.count() / cells.size()) * cells.var(ddof=0) / cells.count()).sum() / 9
    assert table(frame, cells="cell", census=True, **options)["se"][0] == pytest.approx(stratified**0.5)
    assert table(frame, census=True, **options)["se"][0] > 0
    assert (table(frame, outcome="full", census=True, **options)["se"] == 0).all()


def test_saved_weights_meet_the_margins_and_the_cap(tmp_path):
    frame = sample()
    options = {"weights": "w", "cells": "cell", "rake": {"sex": {"f": 55, "m": 45}}, "trim": 2.5}
    result = sg.estimate(frame, outcome="y", **options)
    result.save_scores(tmp_path / "weights.csv")
    saved = pd.read_csv(tmp_path / "weights.csv")
    final = saved["final_weight"]
    assert final.sum() == pytest.approx(frame["w"].sum())
    assert final[saved["sex"] == "f"].sum() / final.sum() == pytest.approx(0.55)
    assert final.max() == pytest.approx(2.5 * final[final > 0].mean())
    assert ((final == 0) == saved["y"].isna()).all()
    assert (final * saved["y"]).sum() / final.sum() == pytest.approx(result.tables["estimates"]["estimate"][0])


def test_propensity_classes_of_a_category_are_its_cells():
    frame = sample().assign(kind=lambda each: each["cell"].map({0: "a", 1: "b", 2: "c"}))
    pd.testing.assert_frame_equal(table(frame, propensity="kind"), table(frame, cells="kind"))


def test_categories_give_shares_and_a_share_of_zero_is_not_certain():
    frame = pd.DataFrame({"y": ["yes"] * 30 + ["no"] * 10 + ["Refused", None], "g": [1] * 20 + [2] * 22})
    found = table(frame, by="g", missing_codes="refused").set_index(["name", "group"])
    assert found.loc[("share=yes", "all"), "estimate"] == 0.75
    none = found.loc[("share=no", "g=1")]
    assert none["estimate"] == none["lower"] == 0
    assert 0.15 < none["upper"] < 0.2


def test_subgroups_that_cannot_be_estimated_are_named():
    frame = sample().assign(g=lambda each: np.where(each["y"].isna(), "silent", "rest"))
    frame.loc[frame["y"].idxmax(), "g"], frame.loc[frame["y"].idxmin(), "g"] = "alone", None
    result = sg.estimate(frame, outcome="y", by="g")
    found = result.tables["estimates"].set_index("group")
    assert "g=silent" not in found.index
    assert found.loc["g=alone", "se"].isna().all()
    for words in ("'g=silent'", "'g=alone' are blank", "'g' is blank for 1 unit"):
        assert any(words in note for note in result.cautions)
    assert pickle.dumps(result)


def test_crossed_subgroups():
    frame = sample()
    found = table(frame, by=["sex", "cell"], cross=True).set_index(["name", "group"])["estimate"]
    assert found["mean", "sex=m, cell=2"] == pytest.approx(frame.query("sex == 'm' and cell == 2")["y"].mean())


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([1e-6, 1, 1e6]), st.sampled_from([1e-6, 1, 1e6]), st.booleans())
def test_row_order_and_units_do_not_matter(seed, weight_unit, outcome_unit, raked):
    frame = sample(seed)
    options = {"weights": "w", "strata": "stratum", "psu": "psu", "cells": "cell", "by": "sex", "trim": 3}
    options |= {"rake": {"sex": {"f": 0.4, "m": 0.6}}} if raked else {}
    changed = frame.sample(frac=1, random_state=seed)
    changed = changed.assign(w=changed["w"] * weight_unit, y=changed["y"] * outcome_unit, psu=-changed["psu"])
    before, after = (table(each, **options).query("name != 'total'") for each in (frame, changed))
    columns = ["estimate", "se", "lower", "upper"]
    np.testing.assert_allclose(after[columns], before[columns] * outcome_unit, rtol=1e-6)


def test_a_weight_of_two_is_a_doubled_row_in_its_psu():
    frame = sample().assign(w=lambda each: 1 + each["stratum"] % 2)
    doubled = frame.loc[frame.index.repeat(frame["w"])].assign(w=1)
    found = [table(each, weights="w", psu="psu", cells="cell").iloc[0] for each in (frame, doubled)]
    assert [found[0]["estimate"], found[0]["se"]] == pytest.approx([found[1]["estimate"], found[1]["se"]])


FRAME = sample().assign(
    one=lambda each: each["psu"].where(each["stratum"] > 0, 0),
    silent=lambda each: each["y"].isna(),
    few=5,
    slip=lambda each: each["full"].astype(str).where(each.index > 0, "oops"),
    r1=1.0,
    r2=1.0,
)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outcome": None}, "either --outcome"),
        ({"strata": "stratum", "psu": "one"}, "'stratum=0'(.|\n)*--lonely-psu adjust"),
        ({"psu": "few"}, "one PSU of 'few'"),
        ({"cells": "silent"}, "Nobody responded in the cell 'silent=True'"),
        ({"strata": "y"}, "stratum 'y' is blank"),
        ({"fpc": "few"}, "below the number of sampled PSUs"),
        ({"fpc": "w"}, "varies within"),
        ({"outcome": "slip"}, "'oops'"),
        ({"pool": True}, "--pool"),
        ({"quantiles": 50}, "between 0 and 1"),
        ({"outcome": "sex", "quantiles": 0.5}, "need numbers"),
        ({"outcome": ["y", "full"], "pool": True}, "all its plausible values or none"),
        ({"cuts": [2, 1]}, "rise"),
        ({"cuts": [1], "labels": ["a"]}, "2 different names"),
        ({"cut_scores": [1]}, "only with --calibration"),
        ({"rake": {"sex": {"f": 0.5}}}, "no margin for 'm'"),
        ({"rake": {"sex": {"f": 0.5, "m": 0.4, "x": 0.1}}}, "'sex=x'"),
        ({"rake": {"sex": {"f": 0.5, "m": 0.4}}}, "add up to 0.9"),
        ({"rake": {"sex": ["f", "m:1"]}}, "positive number"),
        ({"rake": {"sex": {"f": 600, "m": 400}, "cell": {0: 500, 1: 500, 2: 500}}}, "add up differently"),
        ({"rake": {"sex": {"f": 0.9, "m": 0.1}}, "trim": 1.2}, "raise --trim"),
        ({"trim": 0.95}, "multiple of the mean"),
        ({"replication": "brr", "strata": "stratum", "psu": "psu"}, "two PSUs"),
        ({"replication": "jk1", "strata": "stratum"}, "jkn"),
        ({"replicate_weights": "r*", "weights": "w"}, "Say how"),
        ({"replicate_weights": "r*", "weights": "w", "replication": "brr"}, "not replicates of it"),
        ({"jackknife_zones": ["psu", "cell"]}, "must be 0 in some rows"),
    ],
)
def test_refusals_name_the_culprit(options, words):
    with pytest.raises(sg.InputError, match=words):
        table(FRAME, **options)


def test_several_outcomes_are_each_as_it_would_be_alone(tmp_path):
    frame, options = sample(), {"weights": "w", "cells": "cell", "by": "sex", "quantiles": 0.5}
    result = sg.estimate(frame, outcome=["y", "full"], **options)
    for outcome in ("y", "full"):
        alone = sg.estimate(frame, outcome=outcome, **options).tables
        for name in ("estimates", "differences", "cells", "nonresponse", "summary"):
            own = result.tables[name].query("outcome == @outcome").drop(columns="outcome").reset_index(drop=True)
            pd.testing.assert_frame_equal(own, alone[name], check_dtype=False)
        np.testing.assert_allclose(
            result.tables["weights"][f"final_weight_{outcome}"], alone["weights"]["final_weight"]
        )
    assert list(result.tables["headline"]["score"]) == ["y", "y", "full", "full"]
    assert ["'y'" in result.findings[0], "'full'" in result.findings[1], "median" in result.findings[1]] == [True] * 3
    result.report(tmp_path / "both.html")
    with pytest.raises(sg.ScalegaugeError, match="add --pool"):
        sg.estimate(frame.assign(PV1MATH=frame["y"], PV2MATH=frame["y"]), outcome="PV*")


def test_a_median_among_ties_may_lie_in_the_category_below():
    found = table(pd.DataFrame({"y": np.repeat([1, 2, 3], [49, 31, 20])}), quantiles=0.5).iloc[-1]
    assert list(found[["name", "estimate", "lower", "upper"]]) == ["quantile=0.5", 2, 1, 2]


def quantile_difference(first, second, chance, **options):
    frame = {"y": np.append(first, second), "g": np.repeat([0, 1], [len(first), len(second)])}
    return sg.estimate(frame, outcome="y", by="g", quantiles=chance, **options).tables["differences"].iloc[-1]


@pytest.mark.parametrize("top", [[200, 0], [100, 100]])
@pytest.mark.parametrize(("gap", "lower"), [(5, -1), (30, 1)])
def test_tied_quantiles_differ_only_as_far_as_their_shares_do(gap, lower, top):
    first, second = (np.repeat([3, 4, 5, 6], [300, 300 + own, top[0] - own, top[1]]) for own in (gap, -gap))
    found = quantile_difference(first, second, 0.75)
    assert list(found[["estimate", "lower", "upper"]]) == [1, lower, 1]
    # Either share must move by the gap to reach 75%. Two equal errors share the critical value; errors of zero do not.
    z = gap / 800 / np.sqrt(0.75 * 0.25 / 800) * (1 if lower > 0 else np.sqrt(2))
    assert stats.t.isf(found["p"] / 2, found["df"]) == pytest.approx(z, rel=0.002)


def test_without_ties_the_difference_of_quantiles_has_the_textbook_interval():
    values = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    found, se = quantile_difference(values, 3 * values + 0.1, 0.5), np.sqrt(np.pi / 2 * (1 + 9) / 4000)
    assert list(found[["lower", "upper"]]) == pytest.approx([0.1 - 1.96 * se, 0.1 + 1.96 * se], abs=0.003)
    assert found["p"] == pytest.approx(2 * stats.norm.sf(0.1 / se), abs=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_the_limits_of_quantiles_differences_agree_with_their_p_values(seed):
    frame = sample(seed).assign(y=lambda own: (3 * own["full"]).round(seed), g=np.arange(400) % 9)
    found = sg.estimate(frame, outcome="y", by="g", weights="w", psu="psu", quantiles=[0.3, 0.8]).tables["differences"]
    assert ((found["lower"] > 0) | (found["upper"] < 0)).equals(found["p"] < 0.05)


def pooled_quantiles(versions, chance):
    frame = pd.DataFrame(np.transpose(versions)).add_prefix("pv").assign(g=lambda own: own.index // (len(own) // 2))
    tables = sg.estimate(frame, outcome="pv*", pool=True, by="g", quantiles=chance).tables
    return tables["estimates"].iloc[-1], tables["differences"].iloc[-1]


def test_plausible_values_with_ties_pool_the_shares_below_a_quantile():
    gaps = np.array([2, 5, 8])
    versions = [np.repeat([3, 4, 5] * 2, [300, 300 + gap, 200 - gap, 300, 300 - gap, 200 + gap]) for gap in gaps]
    own, found = pooled_quantiles(versions, 0.75)
    assert list(own[["estimate", "lower", "upper"]]) == [5, 4, 5]
    assert list(found[["estimate", "lower", "upper"]]) == [1, -1, 1]
    variance = 2 * 0.75 * 0.25 / 800 + 4 / 3 * np.var(2 * gaps / 800, ddof=1)  # of the shares' difference
    assert stats.t.isf(found["p"] / 2, found["df"]) == pytest.approx(10 / 800 / np.sqrt(variance), rel=0.005)


def test_without_ties_pooled_quantiles_follow_rubins_rules():
    values, shifts = stats.norm.ppf((np.arange(4000) + 0.5) / 4000), np.array([-0.02, -0.01, 0, 0.01, 0.02])
    own, found = pooled_quantiles([np.append(values, values + 1 + shift) for shift in shifts], 0.5)
    within, between = np.pi / 2 / 4000, 1.2 * shifts.var(ddof=1)
    assert list(own[["estimate", "se"]]) == pytest.approx([1, np.sqrt(within + between)], abs=5e-4)
    margin = stats.t.ppf(0.975, found["df"]) * np.sqrt(2 * within + between)
    assert list(found[["lower", "upper"]]) == pytest.approx([1 - margin, 1 + margin], abs=0.002)


def test_a_few_units_cannot_bound_a_difference_in_the_tail():
    found = quantile_difference([1, 2, 3, 4], [11, 12, 13, 14], 0.9)
    assert found[["lower", "upper"]].isna().all() and found["p"] > 0.05


def test_a_quantile_at_the_highest_value_may_lie_below_it():
    found = table(pd.DataFrame({"y": np.repeat([1, 2, 3], [43, 31, 26])}), quantiles=0.75).iloc[-1]
    assert list(found[["estimate", "lower", "upper"]]) == [3, 2, 3]


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ([5, 5, 5, 5], ["0 in 'g=0' to 3 in 'g=3'."]),
        ([1, 5, 5, 4], ["1 in 'g=1' to 2 in 'g=2', among the 2 subgroups with 5 or more respondents."]),
        ([1, 5, 2, 4], []),
    ],
)
def test_the_range_of_the_subgroups_leaves_out_the_small_ones(sizes, words):
    groups = np.repeat(range(4), sizes)
    findings = sg.estimate({"y": groups, "g": groups}, outcome="y", by="g").findings
    assert [own.removeprefix("The mean runs from ") for own in findings[1:]] == words


def test_a_sampling_fraction_is_a_population_size():
    frame = pd.DataFrame({"y": np.random.default_rng(1).normal(size=40), "size": 160, "fraction": 0.25})
    for column in ("size", "fraction"):
        mean = sg.estimate(frame, outcome="y", fpc=column).tables["estimates"].set_index("name").loc["mean"]
        assert mean["se"] == pytest.approx(np.sqrt(0.75 * frame["y"].var() / 40))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([1, 2, 2, 2, 3] * 100, "2 (95% interval 2 to 2)"),
        ([1, 2.5, 2.5, 2.5, 3] * 100, "2.5 (95% interval 2.5 to 2.5)"),
        ([10, 20, 21, 30] * 100, "20 (95% interval 20 to 21)"),
    ],
)
def test_a_median_has_no_needless_digits(values, words):
    assert f"The median is {words}." in sg.estimate({"y": values}, outcome="y", quantiles=0.5).findings[0]


def test_notes_on_the_design_fit_the_request():
    frame = pd.DataFrame({"y": np.arange(40.0), "stratum": np.arange(40) // 10, "psu": np.arange(40) % 2})
    frame["w"] = np.where(frame["y"] % 10 == 0, 0, 1 + 0.2 * (frame["y"] % 10 - 5))

    def notes(**options):
        return " ".join(sg.estimate(frame, outcome="y", **options).cautions)

    assert "only 2 PSUs" in notes(psu="psu") and "PSUs" not in notes(psu="psu", strata="stratum")
    assert "leaves 4 units" in notes(weights="w") and "leaves 1 unit " in notes(weights="w", where="stratum=2")
    assert "totals count the sample" in notes(weights="w") and "totals" not in notes(weights="y")


def test_an_unbounded_difference_of_quantiles_is_explained():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(1080, 1)) + 0.5 * rng.normal(size=(1080, 5))).add_prefix("pv")
    frame["g"] = np.arange(1080) < 60
    for chance in (0.5, 0.97):
        result = sg.estimate(frame, outcome="pv*", pool=True, by="g", quantiles=[chance])
        is_blank = result.tables["differences"]["upper"].isna().any()
        assert is_blank == any("unbounded" in note for note in result.cautions) == (chance > 0.5)


def test_a_finite_population_keeps_the_error_of_who_responded():
    """Respondents at random are a simple random sample of 400 from the 1,000."""
    values = np.random.default_rng(7).normal(size=800)
    frame = pd.DataFrame({"y": np.where(np.arange(800) % 2, values, np.nan), "size": 1000})
    se = sg.estimate(frame, outcome="y", fpc="size").tables["estimates"]["se"][0]
    assert se == pytest.approx(frame["y"].std() * np.sqrt((1 - 0.4) / 400), rel=0.005)


def test_a_finite_population_keeps_the_error_of_which_psus_refused():
    """Those that take part are a simple random sample of 40 from the 100."""
    rng, school = np.random.default_rng(8), np.arange(800) // 10
    values = np.where(school % 2, rng.normal(size=80)[school] + rng.normal(size=800), np.nan)
    frame = pd.DataFrame({"y": values, "school": school, "size": 100})
    se = sg.estimate(frame, outcome="y", psu="school", fpc="size").tables["estimates"]["se"][0]
    assert se == pytest.approx(frame.groupby("school")["y"].mean().std() * np.sqrt((1 - 0.4) / 40), rel=0.015)
