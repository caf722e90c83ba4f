"""`plan` from a calibration, against enumeration and against studies that were simulated at the planned size."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, chances, column
from numpy.testing import assert_allclose
from scipy.special import softmax

import scalegauge as sg
from scalegauge.irt import planning
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.planning import Projection
from scalegauge.words import decimal

ANSWERS = sg.simulate.questionnaire(4000, 6, categories=3, group_gap=1.5)


def rated(n, n_raters, n_items, halo, seed=1):
    rng = np.random.default_rng(seed)
    (person, rater), theta = np.divmod(np.arange(n * n_raters), n_raters), rng.normal(size=n)
    location, frame = (
        theta[person] + halo * rng.normal(size=len(person)),
        pd.DataFrame({"person": person, "rater": rater}),
    )
    for item in range(n_items):
        weights = softmax(np.pad(np.cumsum(location[:, None] - [-1, 0, 1], axis=1), ((0, 0), (1, 0))), axis=1)
        frame[f"c{item}"] = (rng.random((len(person), 1)) > weights.cumsum(axis=1)).sum(axis=1)
    return frame, theta


def test_the_projection_is_the_sum_over_all_patterns():
    result = sg.calibrate(ANSWERS, items="q1:q3")
    nodes, sd = np.linspace(-7, 7, 281), result.calibration.parameters.sd
    measures, mass = column(result, "score_table"), softmax(-(nodes**2) / 2)
    own = [chances(result, item, sd * nodes) for item in ("q1", "q2", "q3")]
    first, second = (
        sum(
            own[0][:, a] * own[1][:, b] * own[2][:, c] * measures[a + b + c] ** power
            for a, b, c in product(range(3), repeat=3)
        )
        for power in (1, 2)
    )
    expected = (mass @ (first * nodes)) ** 2 / (mass @ second - (mass @ first) ** 2)
    designs = sg.plan(result).tables["designs"].set_index("n_items")
    assert designs.loc[3, "reliability"] == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(
    "options", [{"covariates": "group"}, {"model": "gpcm"}, {"model": "grm"}, {"split": {"q1": "group"}}]
)
def test_the_present_design_has_the_true_squared_correlation(options, tmp_path):
    frame = ANSWERS.assign(q2=4 - ANSWERS["q2"]) if "model" in options else ANSWERS
    result = sg.calibrate(frame, items="q*", save=tmp_path / "c.json", **options)
    truth = np.corrcoef(column(result, "persons"), ANSWERS["true_measure"])[0, 1] ** 2
    assert column(sg.plan(tmp_path / "c.json", n_items=6), "designs", "reliability") == pytest.approx(
        [truth], abs=0.015
    )


def test_under_a_halo_more_raters_help_and_more_items_do_not():
    result = sg.calibrate(rated(1500, 2, 4, 0.8)[0], **RATED)
    found = sg.plan(result, target=0.8, n_raters=[1, 5], n_items=[2, 12])
    designs = found.tables["designs"].set_index(["n_raters", "n_items"])["reliability"]
    for design in ((1, 12), (5, 2)):
        frame, theta = rated(20_000, *design, 0.8, seed=2)
        means = frame.groupby("person").mean().filter(like="c").mean(axis=1)
        assert designs[design] == pytest.approx(
            np.corrcoef(np.log((means + 0.1) / (3.1 - means)), theta)[0, 1] ** 2, abs=0.03
        )
    smallest = found.tables["smallest"]
    assert smallest["n_items"].isna().tolist() == [True, False]
    around = Projection.of(result.calibration).reliability
    assert (
        around(smallest["n_items"][1] - 1, 5) < 0.8 <= around(smallest["n_items"][1], 5) == smallest["reliability"][1]
    )
    enough = next(number for number in range(1, 20) if around(4, number) >= 0.8)
    assert f"it takes {enough} raters" in found.findings[1]
    assert "no number of items" in found.findings[2]


def test_the_stand_in_for_long_tests_is_close(monkeypatch):
    projection = Projection(sg.calibrate(ANSWERS, items="q*").calibration.parameters, 0.5, 1.0, 0.5)
    exact = projection.reliability(100, 3)
    monkeypatch.setattr(planning, "MOST_SCORES", 0)
    assert_allclose(projection.reliability(100, 3), exact, atol=5e-4)


@pytest.mark.parametrize(("options", "message"), [({"n_raters": 2}, "--facets"), ({"size": 5}, "--cluster")])
def test_options_that_a_calibration_cannot_use_are_refused(options, message):
    with pytest.raises(sg.InputError, match=message):
        sg.plan(sg.calibrate(ANSWERS[:100], items="q*"), **options)


@pytest.mark.parametrize(
    ("n_items", "expected"), [(1, [1, 0, 0, 0, 0]), (2, [0, 0, 0, 1, 1]), (3, [1, 1, 1, 0, 0]), (11, [3, 2, 2, 2, 2])]
)
def test_added_items_are_spread_over_the_locations(n_items, expected):
    locations, slopes = np.array([0, 2, -2, 1, -1.0]), np.array([1, 0.2, 0.3, 2, 1])
    steps = (locations[:, None] + [-1, 1]) * slopes[:, None]
    parameters = Parameters(FAMILIES["gpcm"], np.ones((5, 3), bool), steps, slopes)
    assert Projection(parameters, 0, 1)._weights.tolist() == [4, 1, 1, 9, 4]
    assert Projection(parameters, 0, 1)._copies(n_items).tolist() == expected


def test_without_raters_the_findings_give_the_fewest_items():
    result = sg.calibrate(ANSWERS, items="q*")
    designs = sg.plan(result, n_items=range(1, 41)).tables["designs"].set_index("n_items")["reliability"]
    assert sg.plan(result, target=0.9).findings == (
        f"With 6 items, the measures have reliability {decimal(designs[6])}.",
        f"It takes {designs.ge(0.9).idxmax()} items like these to reach .90.",
    )
