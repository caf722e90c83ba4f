"""An end category that nobody chose keeps its place, and changes no estimate."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import column, says
from numpy.testing import assert_allclose

import scalegauge as sg
from scalegauge.irt.answer_scales import shared_scales

EVERYBODY = sg.simulate.questionnaire(1500, 6, categories=4).filter(like="q") - 1
SCREENED = EVERYBODY.query("q1 > 0 and q2 > 0 and q6 < 3").reset_index(drop=True)
LEVELS = [0, 1, 2, 3]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    sg.calibrate(SCREENED, items="q*", levels=LEVELS, save=(path := tmp_path_factory.mktemp("ends") / "c.json"))
    return path


@pytest.mark.parametrize(
    ("own", "n_at_end", "expected"),
    [
        ((1, 3), 500, (0, 3)),
        ((0, 2), 10, (0, 3)),
        ((0, 2), 11, (0, 2)),
        ((0, 1), 3, (0, 3)),
        ((0, 1), 200, (0, 1)),
        ((2, 3), 200, (2, 3)),
        ((1, 2), 200, (1, 2)),
        ((1, 4), 1, (1, 4)),
    ],
)
def test_which_items_plainly_share_a_scale(own, n_at_end, expected):
    found = shared_scales(np.array([own, (0, 3), (0, 3), (0, 3), (0, 9)], float), lambda item, answer: n_at_end)
    assert found.tolist() == [list(expected), [0, 3], [0, 3], [0, 3], [0, 9]]


@pytest.mark.parametrize("options", [{}, {"levels": LEVELS}, {"model": "grm"}, {"model": "rsm"}])
def test_raw_scores_are_the_totals(options):
    persons = sg.calibrate(SCREENED, items="q*", **options).tables["persons"]
    assert persons["raw_score"].tolist() == SCREENED.sum(axis=1).tolist()


def test_the_tables_count_from_the_bottom_of_the_scale_and_the_estimates_stay():
    result = sg.calibrate(SCREENED, items="q*", levels=LEVELS)
    shifted = sg.calibrate(SCREENED - SCREENED.min(), items="q*")
    assert_allclose(column(result, "steps"), column(shifted, "steps"))
    assert_allclose(result.tables["items"][["mean_score", "max_score"]], np.c_[SCREENED.mean(), [3] * 6])
    categories = result.tables["categories"]
    assert categories["n"].tolist() == [(SCREENED[item] == code).sum() for item in SCREENED for code in LEVELS]
    assert_allclose(categories["share"], categories["n"] / len(SCREENED))
    measures = [column(result, "persons")[SCREENED["q1"] == code].mean() for code in LEVELS[1:]]
    assert_allclose(categories["mean_measure"][:4], [np.nan, *measures])
    assert categories["thin"].tolist() == (categories["n"] < 10).tolist()
    assert categories["score"].tolist() == categories["category"].tolist() == LEVELS * 6
    assert says(result, "Nobody chose category 0 of 'q1', 0 of 'q2' and 3 of 'q6'")
    table, persons = result.tables["score_table"], result.tables["persons"]
    assert table["raw_score"].tolist() == list(range(19))
    assert set(persons["max_score"]) == {18}
    assert_allclose(table["estimate"][persons["raw_score"]], persons["estimate"], atol=1e-4)


def test_a_reversed_item_keeps_its_place_too():
    turned = SCREENED.assign(q1=3 - SCREENED["q1"], q6=3 - SCREENED["q6"])
    result = sg.calibrate(turned, items="q*", reverse=["q1", "q6"])
    assert result.tables["persons"]["raw_score"].tolist() == SCREENED.sum(axis=1).tolist()


def test_new_answers_in_such_a_category_get_the_measure_of_their_raw_score(saved):
    table = sg.calibrate(SCREENED, items="q*", levels=LEVELS).tables["score_table"]
    scored = sg.score(EVERYBODY, calibration=saved)
    assert scored.tables["persons"]["raw_score"].tolist() == EVERYBODY.sum(axis=1).tolist()
    assert_allclose(column(scored, "persons"), table["estimate"][EVERYBODY.sum(axis=1)], atol=1e-4)
    assert says(scored, f"{(EVERYBODY[['q1', 'q2']] == 0).sum().sum() + (EVERYBODY['q6'] == 3).sum():,} answers to")


def test_with_slopes_such_an_answer_counts_as_the_nearest():
    result = sg.calibrate(SCREENED, items="q*", levels=LEVELS, model="gpcm")
    nearest = EVERYBODY.clip(SCREENED.min(), SCREENED.max(), axis=1)
    found, expected = (sg.score(frame, calibration=result) for frame in (EVERYBODY, nearest))
    assert_allclose(column(found, "persons"), column(expected, "persons"))
    assert found.tables["persons"]["raw_score"].tolist() == EVERYBODY.sum(axis=1).tolist()


def test_cut_scores_and_the_expected_total_are_on_the_whole_scale(saved):
    shifted = SCREENED - SCREENED.min()
    found = sg.estimate(SCREENED, calibration=saved, cut_scores=10).tables["estimates"].set_index("name")["estimate"]
    expected = sg.estimate(shifted, calibration=sg.calibrate(shifted, items="q*"), cut_scores=8).tables["estimates"]
    assert found["expected_score"] == pytest.approx(SCREENED.sum(axis=1).mean(), abs=0.02)
    assert_allclose(found.filter(like="share"), expected.set_index("name")["estimate"].filter(like="share"), atol=1e-6)


def test_the_rating_scale_model_takes_an_item_that_few_endorse():
    few = EVERYBODY[:50].assign(q6=[1] * 4 + [0] * 46)
    result = sg.calibrate(few, items="q*", model="rsm")
    assert result.tables["items"]["max_score"].tolist() == [3] * 6
    assert not says(result, "do not span")


def test_levels_that_list_two_scales_leave_each_its_own():
    words = dict(enumerate(["never", "rarely", "often", "always"]))
    frame = pd.DataFrame({item: EVERYBODY[item].map(words) for item in ("q2", "q3", "q4")})
    frame["q1"] = np.where(EVERYBODY["q1"] > 1, "yes", "no")
    result = sg.calibrate(frame, items="q*", levels=["no", "yes", *words.values()])
    assert result.tables["items"]["max_score"].tolist() == [3, 3, 3, 1]


def test_anchors_cannot_hold_a_step_that_was_never_estimated(saved):
    with pytest.raises(sg.InputError, match="never saw"):
        sg.calibrate(EVERYBODY, items="q*", anchor=saved)


@pytest.mark.parametrize(
    ("own", "others", "is_shared"),
    [((5, 6), (5, 8), True), ((5, 6), (5, 9), False), ((5, 7), (5, 11), True), ((5, 7), (5, 12), False)],
)
def test_a_scale_is_at_most_three_times_an_items_range(own, others, is_shared):
    found = shared_scales(np.array([own, own, own, others], float), lambda item, answer: 1)
    assert tuple(found[0]) == (others if is_shared else own)


def test_a_reversed_item_thins_out_at_its_other_end():
    frame = EVERYBODY[:300].assign(q6=[2] * 4 + [1] * 96 + [0] * 200)
    for reverse in (None, "q6"):
        assert column(sg.calibrate(frame, items="q*", reverse=reverse), "items", "max_score")[-1] == 3
    frequent = sg.calibrate(frame.assign(q6=2 - frame["q6"]), items="q*")
    assert column(frequent, "items", "max_score")[-1] == 2


def test_only_the_items_that_do_not_vary_are_left_out():
    result = sg.calibrate(EVERYBODY[:200].assign(q1=2, q2=np.nan), items="q*")
    assert says(result, "Left out 'q1', which everybody answered alike")
    assert says(result, "Left out 'q2', which nobody answered")
