"""The table of choices, and the naming of miskeyed items."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import pearsonr

import scalegauge as sg
from scalegauge.irt.diagnostics.distractors import Choices, likely_keys

KEY = list("ABCDABCDAB")


def exam(n=400, seed=1):
    """With guessing, and a distractor next to the key that draws the abler of those who fail."""
    rng = np.random.default_rng(seed)
    theta, columns = rng.normal(size=n), {}
    for number, (key, location) in enumerate(zip(KEY, np.linspace(-1.5, 1.5, 10), strict=True), 1):
        near = np.where(rng.random(n) < expit(theta - 1), chr(65 + (ord(key) - 64) % 4), rng.choice(list("ABCD"), n))
        columns[f"q{number}"] = np.where(rng.random(n) < expit(1.3 * (theta - location)), key, near)
    return pd.DataFrame(columns).mask(rng.random((n, 10)) < 0.03)


@pytest.mark.parametrize("is_long", [False, True])
def test_the_table_is_what_a_spreadsheet_gives(is_long):
    frame = exam()
    long = frame.reset_index().melt("index", var_name="item").sample(frac=1, random_state=1)
    options = (
        {"data": long, "long": ["item", "value"], "person": "index"} if is_long else {"data": frame, "items": "q*"}
    )
    result = sg.calibrate(key=KEY, **options)
    rest = (frame == KEY).astype(float).mask(frame.isna()).drop(columns="q3").mean(axis=1)[frame["q3"].notna()]
    chosen, measures = frame["q3"].dropna(), result.tables["persons"]["estimate"][rest.index]
    expected = [
        [(own := chosen == each).sum(), own.mean(), measures[own].mean(), pearsonr(own, rest)[0]] for each in "ABCD"
    ]
    table = result.tables["distractors"].query("item == 'q3'")
    assert_allclose(table[["n", "share", "mean_measure", "point_biserial"]], expected)
    assert table["key"].tolist() == [False, False, True, False]
    assert not result.tables["distractors"]["likely_key"].any()
    assert_allclose(result.curves["distractor_curves"]().groupby(["item", "measure"])["share"].sum(), 1)


def test_miskeyed_items_are_named_with_their_likely_keys_and_not_called_reversed():
    result = sg.calibrate(exam(800), items="q*", key="ABDDAECDAB")
    table = result.tables["distractors"]
    assert table.query("likely_key")[["item", "choice"]].to_numpy().tolist() == [["q3", "C"], ["q6", "B"]]
    assert table.query("key")["choice"].tolist() == list("ABDDAECDAB")
    assert table.query("item == 'q6' and key")[["choice", "n"]].to_numpy().tolist() == [["E", 0]]
    assert any("2 items are likely miskeyed" in finding and "'q3' ('C'" in finding for finding in result.findings)
    assert "--reverse" not in " ".join([*result.findings, *result.notes])


def test_the_p_value_is_the_one_sided_test_of_a_correlation():
    rng = np.random.default_rng(1)
    choice, rest = rng.integers(2, size=12), rng.random(12)
    own = Choices("q", ["A", "B"], np.array([True, False]), choice, np.arange(12), rest)
    assert own.point_biserials()[1][1] == pytest.approx(pearsonr(choice, rest, alternative="greater").pvalue)


def test_a_likely_key_is_significant_large_and_the_best_choice():
    item, is_key = np.repeat(range(4), 2), np.tile([True, False], 4)
    r, p = np.array([-0.2, 0.1, 0.3, 0.2, -0.2, 0.09, -0.2, 0.3]), np.array([1, 0.012, 0, 0.03, 1, 0.03, 1, 0.03])
    assert np.flatnonzero(likely_keys(item, is_key, r, p)).tolist() == [1]
    assert np.flatnonzero(likely_keys(item, is_key, r, p * 0)).tolist() == [1, 7]


def test_of_two_right_answers_one_may_be_chosen_once_or_never():
    frame = exam()
    frame.loc[0, "q1"] = "E"
    table = sg.calibrate(frame, items="q*", key=["A,E", "B,F", *KEY[2:]]).tables["distractors"]
    assert table.query("key")["choice"].tolist() == ["A", "E", *KEY[1:]]


def test_the_curves_are_of_fifths_of_the_rest_score():
    rest, choice = np.arange(100.0), (np.arange(100) >= 50) * 1
    found = Choices("q", ["A", "B"], np.array([False, True]), choice, np.arange(100), rest).traces(2 * rest)
    assert_allclose(found["measure"][found["key"]], [19, 59, 99, 139, 179])
    assert_allclose(found["share"][found["key"]], [0, 0, 0.5, 1, 1])
