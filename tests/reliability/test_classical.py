"""The classical statistics against their textbook definitions, and the options that shape the scores."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scalegauge as sg

ITEMS = ["y1", "y2", "y3", "y4", "y5"]
SCHOOLS = sg.simulate.schools(40, (2, 12), loadings=[0.7, 0.8, 0.6, 0.9, 0.7], icc=0.25, seed=3)
LIKERT = SCHOOLS.assign(**(SCHOOLS[ITEMS] * 1.1 + 3.6).round().clip(1, 5))
SUMS = LIKERT[ITEMS].sum(axis=1)
DIARY = sg.simulate.diary(60, 3, occasion=0.3, missed=0.15, seed=2)


def summary(result):
    return result.tables["summary"].set_index("name")["value"].astype(float)


def coefficients(result):
    return result.tables["coefficients"].set_index("name")


def test_items_and_sum_are_described_as_the_textbook_does():
    frame = LIKERT.assign(y5=LIKERT["y5"].clip(2, 5))  # nobody gives the lowest answer, which is still the floor
    result, answers = sg.reliability(frame, items=ITEMS, confidence=0.9), frame[ITEMS]
    items, found, sums = result.tables["items"], summary(result), answers.sum(axis=1)
    np.testing.assert_allclose(items["item_rest"], [answers[item].corr(sums - answers[item]) for item in ITEMS])
    np.testing.assert_allclose(items["skewness"], stats.skew(answers))
    np.testing.assert_allclose(items["kurtosis"], stats.kurtosis(answers))
    np.testing.assert_allclose(items[["floor", "ceiling"]].T, [(answers == 1).mean(), (answers == 5).mean()])
    sem = sums.std(ddof=0) * np.sqrt(1 - result.tables["headline"]["estimate"][0])
    expected = {
        "mean": sums.mean(),
        "sd": sums.std(ddof=0),
        "skewness": stats.skew(sums),
        "floor": 0,
        "ceiling": (sums == 25).mean(),
        "mean_inter_item_r": answers.corr().to_numpy()[np.triu_indices(5, 1)].mean(),
        "sem": sem,
        "reliable_change": 1.644854 * np.sqrt(2) * sem,
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)


def test_the_shape_of_items_with_gaps_and_weights():
    frame = LIKERT.assign(y2=LIKERT["y2"].where(LIKERT.index % 4 > 0), w=1 + (LIKERT["y1"] > 3))
    items = sg.reliability(frame, items=ITEMS, weights="w").tables["items"]
    doubled = frame.loc[frame.index.repeat(frame["w"]), "y2"].dropna()
    expected = [stats.skew(doubled), stats.kurtosis(doubled), (doubled == 5).mean()]
    np.testing.assert_allclose(items.loc[1, ["skewness", "kurtosis", "ceiling"]].astype(float), expected)


def test_a_reliable_change_counts_only_the_error_within_persons():
    result = sg.reliability(DIARY, items="y*", cluster="person", time="day")
    error = result.tables["variances"].set_index("level")["unique"][["occasion", "within"]].sum()
    assert summary(result)["reliable_change"] == pytest.approx(1.96 * np.sqrt(2 * error), rel=0.02)


def test_aggregation_follows_the_analysis_of_variance():
    result = sg.reliability(LIKERT, items=ITEMS, cluster="school", construct="shared")
    found, iccs, by_school = summary(result), coefficients(result), LIKERT.groupby("school")[ITEMS]
    f, p = stats.f_oneway(*(own for _, own in SUMS.groupby(LIKERT["school"])))
    df, size = (39, len(LIKERT) - 40), len(LIKERT) / 40
    np.testing.assert_allclose(found[["anova_f", "anova_df_between", "anova_df_within", "anova_p"]], [f, *df, p])
    ratios = f / np.array([1, *stats.f.ppf([0.975, 0.025], *df)])
    limits = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(iccs.loc["icc1_anova", limits].astype(float), (ratios - 1) / (ratios + size - 1))
    np.testing.assert_allclose(iccs.loc["icc2_anova", limits].astype(float), 1 - 1 / ratios)
    n_rows, icc = len(LIKERT), iccs["estimate"]["icc1_anova"]
    swiger = 2 * (n_rows - 1) * (1 - icc) ** 2 * (1 + (size - 1) * icc) ** 2 / (size**2 * df[0] * df[1])
    assert iccs["se"]["icc1_anova"] == pytest.approx(np.sqrt(swiger))
    assert iccs["se"]["icc2_anova"] == pytest.approx(np.sqrt(swiger) * size / (1 + (size - 1) * icc) ** 2)
    share = (by_school.var().mean(axis=1) / 2).clip(upper=1)
    rwg = 5 * (1 - share) / (5 * (1 - share) + share)
    deviation = (LIKERT[ITEMS] - by_school.transform("mean")).abs().groupby(LIKERT["school"]).mean().mean(axis=1)
    np.testing.assert_allclose(result.tables["clusters"][["rwg", "average_deviation"]].T, [rwg, deviation], atol=1e-12)
    expected = [rwg.median(), rwg.mean(), deviation.median()]
    np.testing.assert_allclose(found[["rwg_median", "rwg_mean", "average_deviation_median"]], expected)
    assert f"F(39, {df[1]}) = {f:.2f}" in result.methods
    assert any(work.startswith("Bliese") for work in result.references)


def test_agreement_takes_the_items_that_two_members_answered():
    frame = LIKERT.copy()
    first = frame.index[frame["school"] == frame["school"].iloc[0]]
    frame.loc[first[1:], "y1"] = np.nan
    frame.loc[len(frame)] = frame.iloc[-1].to_dict() | {"school": 999}
    clusters = sg.reliability(frame, items=ITEMS, cluster="school").tables["clusters"]
    share = min(frame.loc[first, ITEMS[1:]].var().mean() / 2, 1)
    assert clusters["rwg"].iloc[0] == pytest.approx(4 * (1 - share) / (4 * (1 - share) + share))
    assert clusters.iloc[-1][["rwg", "average_deviation"]].isna().all()


def test_continuous_answers_have_a_continuous_null():
    clusters = sg.reliability(SCHOOLS, items="y1", cluster="school").tables["clusters"]
    expected = 1 - SCHOOLS.groupby("school")["y1"].var() / (np.ptp(SCHOOLS["y1"]) ** 2 / 12)
    np.testing.assert_allclose(clusters["rwg"], expected.clip(lower=0))


def test_tiny_clusters_are_named_with_the_typical_size():
    frame = sg.simulate.schools(60, 24, icc=0.08, seed=4)
    even = sg.reliability(frame, items="y*", cluster="school")
    assert "typical" not in " ".join(even.notes)
    is_cut = frame["school"].isin(frame["school"].unique()[:4]) & frame.duplicated("school")
    result = sg.reliability(frame[~is_cut], items="y*", cluster="school")
    between, within = result.tables["variances"].to_dict("records")
    of_means, quoted = between["total"] + within["total"] / summary(result)["harmonic_n"], result.tables["headline"]
    missed = (quoted["estimate"][1] * of_means - between["true"]) / (1 - quoted["estimate"][1])
    typical = (between["true"] + missed) / (between["total"] + missed + within["total"] / 24)
    assert summary(result)[["median_n", "reliability_at_median_n"]].tolist() == pytest.approx([24, typical])
    said = f"pulled down by 4 clusters with 1 row: the other means have {f'{typical:.2f}'[1:]}."
    assert any(said in finding for finding in result.findings)


def agreement_icc(pair):
    n_persons, grand = len(pair), pair.mean()
    persons, occasions = 2 * pair.mean(axis=1).var(ddof=1), n_persons * pair.mean(axis=0).var(ddof=1)
    error = ((pair - pair.mean(axis=0) - pair.mean(axis=1)[:, None] + grand) ** 2).sum() / (n_persons - 1)
    return (persons - error) / (persons + error + 2 * (occasions - error) / n_persons)


def test_retest_is_pearsons_and_mcgraw_and_wongs_with_jackknife_errors():
    result = sg.reliability(DIARY, items="y*", cluster="person", time="day")
    retest = result.tables["retest"]
    low, high = (f"{own:.2f}"[1:] for own in sorted(retest["estimate"][[0, 2]]))
    assert f"successive occasions correlated {low} to {high}." in result.methods
    sums = DIARY.assign(sum=DIARY.filter(regex="^y").sum(axis=1)).pivot(index="person", columns="day", values="sum")
    assert len(retest) == 3
    for line in retest.to_dict("records"):
        pair = sums[[line["first"], line["second"]]].dropna().to_numpy()
        assert (line["n"], line["change"]) == pytest.approx((len(pair), np.diff(pair).mean()))
        for name, prefix, statistic in (
            ("estimate", "", lambda own: np.corrcoef(own.T)[0, 1]),
            ("icc", "icc_", agreement_icc),
        ):
            assert line[name] == pytest.approx(statistic(pair))
            without = np.arctanh([statistic(np.delete(pair, person, axis=0)) for person in range(len(pair))])
            half = stats.t.ppf(0.975, len(pair) - 2) * np.sqrt((len(pair) - 1) * without.var())
            distances = np.arctanh([line[f"{prefix}lower"], line[f"{prefix}upper"]]) - np.arctanh(line[name])
            np.testing.assert_allclose(distances, [-half, half], rtol=0.06)


def test_many_occasions_have_no_retest_table():
    assert "retest" not in sg.reliability(sg.simulate.diary(20, 11), items="y1", cluster="person", time="day").tables


def test_a_single_item_has_the_balanced_maximum_likelihood_icc():
    frame = sg.simulate.schools(50, 6, icc=0.3, seed=8)
    result = sg.reliability(frame, items="y2", cluster="school")
    within = frame.groupby("school")["y2"].var().mean()
    between = frame.groupby("school")["y2"].mean().var(ddof=0) - within / 6
    expected = [between / (between + within), between / (between + within / 6)]
    np.testing.assert_allclose(coefficients(result)["estimate"][["icc1", "icc2"]], expected, rtol=1e-5)
    headline = result.tables["headline"].iloc[0]
    assert (headline["score"], headline["name"]) == ("cluster_mean", "icc2_adj")
    exact = coefficients(result).loc["icc2_anova"]
    assert (headline["lower"], headline["upper"]) == pytest.approx((exact["lower"], exact["upper"]), abs=0.04)
    np.testing.assert_allclose(result.tables["clusters"]["reliability"], headline["estimate"])
    assert 1 - headline["estimate"] == pytest.approx((1 - exact["estimate"]) / (1 + 2 / 49), rel=1e-5)


def test_an_items_icc_in_a_diary_is_its_own():
    options = {"cluster": "person", "time": "day"}
    frame = sg.simulate.diary(60, 8, occasion=0.3, seed=2)
    frame["y1"] += np.random.default_rng(0).normal(0, 2, 61)[pd.factorize(frame["person"])[0]]
    alone = coefficients(sg.reliability(frame, items="y1", **options))["estimate"]["icc1"]
    assert sg.reliability(frame, items="y*", **options).tables["items"]["icc"][0] == pytest.approx(alone, abs=0.003)


def test_too_few_answers_give_no_score():
    frame = LIKERT.copy()
    frame.loc[0, ITEMS[2:]] = frame.loc[1, ITEMS[3:]] = frame.loc[2, "y5"] = np.nan
    for fewest, blank in ((None, [0]), (1, []), (4, [0, 1]), (5, [0, 1, 2])):
        result = sg.reliability(frame, items=ITEMS, cluster="school", min_answered=fewest)
        scores = result.tables["scores"]
        assert np.flatnonzero(scores["score"].isna()).tolist() == blank
        assert (f"No score is saved for {len(blank)} row" in " ".join(result.notes)) == bool(blank)
        np.testing.assert_allclose(result.tables["clusters"]["mean"], scores.groupby("cluster")["score"].mean())


def test_averages_are_on_the_items_scale():
    frame = LIKERT.assign(y6=3)
    sums, means = (sg.reliability(frame, items="y*", average=each) for each in (False, True))
    np.testing.assert_allclose(means.tables["scores"]["score"], frame.filter(regex="^y").mean(axis=1))
    scaled = ["mean", "sd", "sem", "reliable_change"]
    np.testing.assert_allclose(summary(means)[scaled] * 6, summary(sums)[scaled])
    assert summary(means)["ceiling"] == summary(sums)["ceiling"] == pytest.approx((SUMS == 25).mean())


def test_key_and_recode_score_the_answers():
    right = (LIKERT[ITEMS] > 3).astype(int)
    expected = coefficients(sg.reliability(right, items=ITEMS))
    chosen = pd.DataFrame(np.where(right, list("ABCAB"), "D"), columns=ITEMS)
    keyed = sg.reliability(chosen, items=ITEMS, key=list("ABCAB"))
    recoded = sg.reliability(LIKERT, items=ITEMS, recode={1: 0, 2: 0, 3: 0, 4: 1, 5: 1})
    for result, words in ((keyed, "5 items were scored 1 if right"), (recoded, "recoded: 1 as 0, 2 as 0,")):
        pd.testing.assert_frame_equal(coefficients(result), expected)
        assert words in result.methods


def test_each_scale_is_turned_on_its_own_answers():
    wide = (SCHOOLS[ITEMS[:3]] * 2 + 4).round().clip(1, 7).add_prefix("w")
    frame = LIKERT.assign(y1=6 - LIKERT["y1"]).join(wide)
    result = sg.reliability(frame, scales={"narrow": "y*", "wide": "w*"}, reverse="y1")
    np.testing.assert_allclose(result.tables["scores"]["narrow_score"], SUMS)


def test_the_person_of_a_diary_is_its_cluster():
    by_person, by_cluster = (
        sg.reliability(DIARY, items="y*", time="day", **{key: "person"}) for key in ("person", "cluster")
    )
    pd.testing.assert_frame_equal(coefficients(by_person), coefficients(by_cluster))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"person": "school"}, "--person school has no use here"),
        ({"min_answered": 0}, "from 1 up"),
        ({"min_answered": 6}, "only 5 items"),
        ({"items": "y1"}, "at least 2 items"),
        ({"items": "y1", "cluster": "school", "ordinal": True}, "no factor model"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(sg.InputError, match=words):
        sg.reliability(LIKERT, **{"items": ITEMS} | options)


def test_blank_weights_are_named():
    frame = LIKERT.assign(w=[np.nan, 0] + [1] * (len(LIKERT) - 2))
    assert "Left out 2 rows whose weight is 0 or blank." in sg.reliability(frame, items=ITEMS, weights="w").notes


def test_only_a_coefficient_below_zero_is_said_to_be():
    frame = sg.simulate.schools(30, seed=1)
    opposed = frame.assign(y1=-frame["y1"], y2=-frame["y2"])
    sound, turned = (" ".join(sg.reliability(each, items="y*").notes) for each in (frame, opposed))
    assert "below zero" not in sound
    assert "alpha came out below zero" in turned


@pytest.mark.parametrize("confidence", [0, 1, 1.5, 95])
def test_a_confidence_outside_0_to_1_is_refused(confidence):
    with pytest.raises(sg.InputError, match="--confidence lies between 0 and 1"):
        sg.reliability(sg.simulate.schools(10), items="y*", confidence=confidence)


def test_item_rest_correlations_do_not_depend_on_the_unit():
    frame = sg.simulate.schools(30, seed=1).filter(like="y") / 1000
    expected = [frame[item].corr(frame.drop(columns=item).sum(axis=1)) for item in frame]
    assert sg.reliability(frame, items="y*").tables["items"]["item_rest"].tolist() == pytest.approx(expected)
