"""--testlets and --split against files that were regrouped by hand, and against simulated truth."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, column, expectation, says
from numpy.testing import assert_allclose
from scipy.special import expit

import scalegauge as sg

ANSWERS = sg.simulate.questionnaire(500, 6, categories=3, missing=0.03, group_gap=0.6).drop(columns="true_measure")
Q2, Q4 = ANSWERS["q2"].astype(float), ANSWERS["q4"].astype(float)
GAP = Q4.mean() - Q2.mean()
PAIR = Q2.fillna((Q4 - GAP).clip(1, 3)) + Q4.fillna((Q2 + GAP).clip(1, 3))
SUMMED = ANSWERS.assign(q2=PAIR.round()).drop(columns="q4")
LONG = {"long": ["item", "answer"], "person": "person"}
BOTH = {"testlets": {"pair": ["q2", "q4"]}, "split": {"q1": "group", "pair": "group"}, "reverse": ["q1", "q4"]}
TURNED = ANSWERS.assign(q1=4 - ANSWERS["q1"], q4=4 - ANSWERS["q4"])


def melted(frame, keys=("person", "group")):
    return frame.melt(list(keys), var_name="item", value_name="answer").sample(frac=1, random_state=1)


@pytest.mark.parametrize("model", ["pcm", "grm"])
def test_a_testlet_is_the_sum_of_its_items(model):
    found = sg.calibrate(ANSWERS, items="q*", testlets={"pair": ["q2", "q4"]}, model=model)
    assert found.tables["items"]["item"].tolist() == ["q1", "pair", "q3", "q5", "q6"]
    expected = sg.calibrate(SUMMED, items="q*", model=model)
    for name in ("estimate", "se", "category"):
        assert_allclose(column(found, "steps", name), column(expected, "steps", name))
    assert says(found, f"{(ANSWERS['q2'].isna() ^ ANSWERS['q4'].isna()).sum()} sets of answers", "'pair'")
    assert "pair (q2 + q4)" in found.methods


def test_a_testlet_has_a_rating_scale_of_its_own():
    found = sg.calibrate(ANSWERS, items="q*", testlets={"pair": ["q2", "q4"]}, model="rsm")
    expected = sg.calibrate(SUMMED, items="q*", rating_scales={"pair": ["q2"]}, model="rsm")
    pd.testing.assert_frame_equal(found.tables["rating_scales"], expected.tables["rating_scales"])


def test_a_testlet_is_summed_within_each_rating():
    ratings = sg.simulate.raters(80, 4, n_items=3)
    by_hand = sg.calibrate(ratings.assign(c1=ratings["c1"] + ratings["c2"]).drop(columns="c2"), **RATED)
    long = melted(ratings[["person", "rater", "c1", "c2", "c3"]], ["person", "rater"])
    found = sg.calibrate(long, facets="rater", testlets={"pair": "c1:c2"}, **LONG)
    assert_allclose(column(found, "facets"), column(by_hand, "facets"), atol=1e-6)
    with pytest.raises(sg.InputError, match="twice"):
        sg.calibrate(long, testlets={"pair": "c1:c2"}, **LONG)


def test_a_split_item_is_one_item_for_each_group_whether_or_not_the_column_is_a_covariate():
    found = sg.calibrate(ANSWERS, items="q*", split={"q6": "group"})
    expected = sg.calibrate(ANSWERS, items="q*", split={"q6": "group"}, covariates="group")
    assert found.tables["items"]["item"].tolist()[-2:] == ["q6 (group=a)", "q6 (group=b)"]
    for table in ("steps", "persons", "regression"):
        assert_allclose(column(found, table), column(expected, table), atol=1e-8)


def test_a_split_finds_the_true_difference_although_the_groups_differ():
    rng, group = np.random.default_rng(2), np.arange(20_000) % 2
    locations = np.linspace(-1, 1, 6) + np.outer(group, [0, 0, 0.8, 0, 0, 0])
    right = rng.random(locations.shape) < expit((rng.normal(size=len(group)) + group)[:, None] - locations)
    frame = pd.DataFrame(right * 1).add_prefix("q").assign(group=group)
    found = column(sg.calibrate(frame, items="q*", split={"q2": "group"}), "items")
    assert found[3] - found[2] == pytest.approx(0.8, abs=0.08)


def test_a_group_in_which_nobody_answered_changes_nothing():
    silent = pd.concat([pd.DataFrame({"group": ["0"]}), ANSWERS])
    found, expected = (sg.calibrate(each, items="q*", split={"q6": "group"}) for each in (silent, ANSWERS))
    assert_allclose(column(found, "steps"), column(expected, "steps"))


def test_the_information_counts_a_split_item_once():
    result = sg.calibrate(ANSWERS, items="q*", split={"q6": "group"}, checks=True)
    by_item = result.tables["item_information"].query("item != 'q6 (group=b)'").groupby("measure")["information"]
    assert_allclose(column(result, "test_information", "information"), by_item.sum())


def test_each_group_has_its_own_conversion_table():
    result = sg.calibrate(ANSWERS.dropna(), items="q*", split={"q6": "group"})
    table, persons = result.tables["score_table"], result.tables["persons"]
    assert table.groupby("group")["raw_score"].agg(list).to_dict() == {f"group={g}": [*range(13)] for g in "ab"}
    keys = zip("group=" + ANSWERS.dropna()["group"].astype(str), persons["raw_score"], strict=True)
    looked_up = table.set_index(["group", "raw_score"]).loc[list(keys), ["estimate", "se"]]
    assert_allclose(looked_up, persons[["estimate", "se"]], atol=1e-4)


@pytest.mark.parametrize("is_long", [False, True])
def test_the_saved_calibration_regroups_new_answers(is_long, tmp_path):
    subscales = {"one": ["q1", "q2", "q4"], "two": ["pair", "q5"]}
    result = sg.calibrate(TURNED, items="q*", person="person", subscales=subscales, save=tmp_path / "c.json", **BOTH)
    assert result.calibration.subscales["two"] == ("pair (group=a)", "pair (group=b)", "q5")
    plain = sg.calibrate(ANSWERS, items="q*", **BOTH | {"reverse": None})
    assert_allclose(column(result, "steps"), column(plain, "steps"), atol=1e-8)
    new = TURNED.rename(columns={"q2": "Q2"}).replace({"group": {"a": "A"}})
    scored = sg.score(melted(new) if is_long else new, calibration=tmp_path / "c.json", **(LONG if is_long else {}))
    shared = ["estimate", "se", "raw_score", "max_score", "one_estimate"]
    assert_allclose(scored.tables["persons"][shared], result.tables["persons"][shared], atol=1e-4)


def test_an_expected_total_counts_a_split_item_once():
    result = sg.calibrate(ANSWERS, items="q*", split={"q6": "group"})
    levels = sg.estimate(ANSWERS, calibration=result, cut_scores=7).tables["levels"].iloc[0]
    items = ["q1", "q2", "q3", "q4", "q5", "q6 (group=a)"]
    assert levels["max_score"] == 12
    assert sum(expectation(result, item, [levels["from_measure"]])[0] for item in items) == pytest.approx(7)


def test_an_item_may_be_split_by_a_facet():
    ratings = sg.simulate.raters(120, 2, n_items=3)
    result = sg.calibrate(ratings, split={"c1": "rater"}, **RATED)
    assert result.tables["items"]["n"].tolist() == [120, 120, 240, 240]
    assert "regression" not in result.tables


@pytest.mark.parametrize("which", [0, 1])
def test_anchored_splits_take_data_of_one_group(which):
    first = sg.calibrate(ANSWERS, items="q*", split={"q1": "group"})
    level = sorted(ANSWERS["group"].unique())[which]
    own = ANSWERS[ANSWERS["group"] == level]
    second = sg.calibrate(own, items="q*", anchor=first)
    assert second.tables["items"]["item"].tolist() == [f"q1 (group={level})", "q2", "q3", "q4", "q5", "q6"]
    assert_allclose(column(second, "persons"), column(sg.score(own, calibration=first), "persons"), atol=1e-5)
    assert "regressed" not in second.methods
    assert_allclose(column(sg.score(own, calibration=second), "persons"), column(second, "persons"), atol=1e-5)


def test_anchoring_takes_over_the_regrouping():
    first = sg.calibrate(TURNED, items="q*", recode={"q5:3": 2}, **BOTH)
    second = sg.calibrate(TURNED, items="q*", reverse=BOTH["reverse"], anchor=first)
    assert_allclose(column(second, "steps"), column(first, "steps"))
    assert_allclose(column(second, "persons"), column(first, "persons"), atol=1e-4)
    assert says(second, "--recode, --testlets and --split")
    with pytest.raises(sg.InputError, match="made of 'q2' and 'q4'"):
        sg.calibrate(TURNED, items="q*", anchor=first, **BOTH | {"testlets": {"pair": ["q3", "q4"]}})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="group"), "no such column"),
        (lambda frame: frame.replace({"group": {"a": "c"}}), "no steps of 'q1' for group 'c'"),
        (lambda frame: frame.assign(q2=0, q4=1), "'q2' holds 0"),
    ],
)
def test_new_answers_that_cannot_be_regrouped_are_refused(change, message):
    with pytest.raises(sg.InputError, match=message):
        sg.score(change(TURNED), calibration=sg.calibrate(TURNED, items="q*", **BOTH))


def test_what_regrouping_leaves_out_is_said():
    result = sg.calibrate(TURNED, items="q*", **BOTH)
    scored = sg.score(
        TURNED.drop(columns="q2").assign(group=TURNED["group"].mask(TURNED.index < 3)), calibration=result
    )
    assert says(scored, "testlet 'pair'", "lack 'q2'")
    assert says(scored, f"{TURNED['q1'][:3].count()} answers to 'q1' for which 'group' is blank")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"testlets": {"a": ["q1", "q2"], "b": ["q2", "q3"]}}, "'q2' is in two"),
        ({"testlets": {"a": ["q1"]}}, "two items or more"),
        ({"testlets": {"q3": ["q1", "q2"]}}, "name of another item"),
        ({"testlets": {"a": ["q1", "q2"]}, "subscales": {"s": ["q2", "q3"]}}, "part of the testlet"),
        ({"testlets": {"a": ["q1", "q2"]}, "split": {"q1": "group"}}, "no item or testlet 'q1'"),
        ({"split": {"q1": "q2"}}, "another role"),
        ({"split": {"q1": "person"}}, "limit is 100"),
        ({"split": {"q*": "group"}}, "not identified"),
    ],
)
def test_impossible_regroupings_are_refused(options, message):
    with pytest.raises(sg.InputError, match=message):
        sg.calibrate(ANSWERS, items="q*", **options)


def test_a_further_split_is_tested_as_its_file_regrouped_by_hand_is():
    one, two = (sg.calibrate(ANSWERS, items="q*", split=dict.fromkeys(own, "group")) for own in (["q1"], ["q1", "q2"]))
    first = ANSWERS["group"] == ANSWERS["group"].iloc[0]
    apart = ANSWERS.assign(q2=ANSWERS["q2"].where(first), q2b=ANSWERS["q2"].mask(first))
    by_hand = sg.calibrate(apart, items="q*", split={"q1": "group"})
    chi_square = 2 * (by_hand.provenance["fit"]["loglik"] - one.provenance["fit"]["loglik"])
    found = sg.compare([one, two])
    assert_allclose(found.tables["tests"][["chi_square", "df", "p"]], [[chi_square, 2, np.exp(-chi_square / 2)]], 1e-4)
    assert not says(found, "means and SDs")


@pytest.mark.parametrize(("model", "df"), [("pcm", 4), ("rsm", 3), ("gpcm", 5)])
def test_the_first_split_frees_the_groups_too_and_other_splits_are_not_nested(model, df):
    first = ANSWERS["group"] == ANSWERS["group"].iloc[0]
    rare = ANSWERS.assign(q1=ANSWERS["q1"].mask(first & (ANSWERS["q1"] == 3), 2))  # it still counts a step
    splits = {}, {"q1": "group"}, {"q2": "group", "q3": "group"}
    found = sg.compare([sg.calibrate(rare, items="q*", model=model, split=own) for own in splits], names=list("abc"))
    assert found.tables["tests"][["smaller", "larger", "df"]].to_numpy().tolist() == [
        ["a", "b", df],
        ["a", "c", 2 * df - 2],
    ]
    assert says(found, "'group'", "means and SDs")
