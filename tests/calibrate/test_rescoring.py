"""--key and --recode give what scoring the file by hand gives, and the calibration remembers them."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import column, says
from numpy.testing import assert_allclose

import scalegauge as sg

KEY = list("CABDAC")
RIGHT = sg.simulate.questionnaire(500, 6, categories=2, missing=0.03).filter(like="q") - 1
RATED = sg.simulate.questionnaire(300, 5, categories=5).filter(like="q")


def chosen(right, key):
    """The key's letter where the answer is right, and any other where it is wrong."""
    rng, letters = np.random.default_rng(3), {}
    for item, letter in zip(right, key, strict=True):
        wrong = rng.choice(sorted(set("ABCD") - {letter}), len(right))
        letters[item] = pd.Series(np.where(right[item] == 1, letter, wrong)).mask(right[item].isna())
    return pd.DataFrame(letters)


CHOICES = chosen(RIGHT, KEY)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    sg.calibrate(CHOICES, items="q*", key=KEY, save=(path := tmp_path_factory.mktemp("keyed") / "c.json"))
    return path


def test_a_key_reaches_score_and_estimate(keyed):
    by_hand = sg.calibrate(RIGHT, items="q*")
    shuffled = CHOICES[CHOICES.columns[::-1]]
    assert_allclose(column(sg.score(shuffled, calibration=keyed), "persons"), column(by_hand, "persons"), atol=1e-4)
    found, expected = sg.estimate(shuffled, calibration=keyed), sg.estimate(RIGHT, calibration=by_hand)
    assert_allclose(column(found, "estimates"), column(expected, "estimates"), atol=1e-6)


def test_score_takes_another_key(keyed):
    usual, other = column(sg.score(CHOICES, calibration=keyed), "persons"), list("DDABCB")
    assert_allclose(column(sg.score(chosen(RIGHT, other), calibration=keyed, key=other), "persons"), usual)
    assert_allclose(column(sg.score(RIGHT, calibration=keyed, key=[1] * 6), "persons"), usual)


@pytest.mark.parametrize("frame", [RIGHT, RIGHT + 1])
def test_answers_of_another_kind_are_not_all_marked_wrong(frame, keyed):
    with pytest.raises(sg.InputError, match="right answer is 'C'"):
        sg.score(frame, calibration=keyed)


def test_anchoring_takes_over_the_key(keyed):
    assert says(sg.calibrate(CHOICES, items="q*", anchor=keyed), "calibration's --key applied")
    with pytest.raises(sg.InputError, match="calibration's --key applied"):
        sg.calibrate(RIGHT, items="q*", anchor=keyed)


def test_one_person_may_have_every_answer_wrong(keyed):
    wrong = pd.DataFrame([list("ABCABD")], columns=CHOICES.columns)
    assert sg.score(wrong, calibration=keyed).tables["persons"]["raw_score"].tolist() == [0]


def test_a_recoding_is_remembered_by_item_and_not_by_range(tmp_path):
    by_hand = RATED.replace({5: 4})
    by_hand[["q1", "q2"]] = by_hand[["q1", "q2"]].replace({1: 2})
    expected = sg.calibrate(by_hand, items="q*", reverse="q3")
    found = sg.calibrate(RATED, items="q*", recode={5: 4, "q1:q2:1": 2}, reverse="q3", save=tmp_path / "c.json")
    assert_allclose(column(found, "steps"), column(expected, "steps"))
    scored = sg.score(RATED[["q1", "q4", "q5", "q3", "q2"]], calibration=tmp_path / "c.json")
    assert_allclose(column(scored, "persons"), column(expected, "persons"), atol=1e-4)
    spelt = sg.score(RATED.replace({3: "mid"}), calibration=found, recode={"mid": 3})
    assert_allclose(column(spelt, "persons"), column(scored, "persons"))


def test_a_blank_weight_is_named():
    result = sg.calibrate(RATED.assign(w=[np.nan, 0] + [1] * 298), items="q*", weights="w")
    assert says(result, "2 rows whose weight is 0 or blank")


def test_the_methods_say_what_was_recoded():
    methods = sg.calibrate(RATED, items="q*", recode={5: 4, "q2:1": None}).methods
    assert "Answers were recoded: 5 as 4 and 1 as missing in q2." in methods


def test_anchoring_takes_over_the_key_for_long_input_too(keyed):
    long = CHOICES.filter(like="q").rename_axis("id").reset_index().melt("id")
    found = sg.calibrate(long, long=["variable", "value"], person="id", anchor=keyed).tables["persons"]
    expected = sg.calibrate(CHOICES, items="q*", anchor=keyed).tables["persons"]
    assert found["raw_score"].tolist() == expected["raw_score"].tolist()
