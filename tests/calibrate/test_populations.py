"""Persons who are not one normal population, and new data that are not like the calibration's."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import column, says
from scipy.special import expit

import scalegauge as sg


def answered(thetas, locations, rng, slopes=1.0, **keys):
    right = rng.random((len(thetas), len(locations))) < expit(slopes * (thetas[:, None] - locations))
    return pd.DataFrame(right * 1.0).add_prefix("q").assign(**keys)


@pytest.mark.parametrize("sds", [(1.4, 1.4), (1.1, 1.7)])
def test_unequal_sds_at_a_floor_are_no_difference_in_the_mean(sds):
    rng, group = np.random.default_rng(1), np.arange(20_000) % 2
    frame = answered(np.take(sds, group) * rng.normal(size=len(group)), np.linspace(1, 3, 12), rng, group=group)
    result = sg.calibrate(frame, items="q*", covariates="group")
    assert column(result, "regression")[0] == pytest.approx(0, abs=0.06)  # one SD for both gives 0.37
    assert ("sd_ratio" in result.tables["regression"]) == (sds[0] != sds[1])
    [test] = sg.compare([sg.calibrate(frame, items="q*"), result]).tables["tests"].itertuples()
    assert test.df == 1 + (sds[0] != sds[1])


@pytest.mark.parametrize("gap", [0, 1])
def test_forms_of_unlike_groups_are_named_and_the_advice_is_right(gap):
    rng, grade = np.random.default_rng(2), np.arange(6000) % 2
    frame = answered(gap * grade + rng.normal(size=len(grade)), np.linspace(-1, 2, 30), rng, grade=grade)
    frame.iloc[grade == 1, :12] = frame.iloc[grade == 0, 18:30] = np.nan
    assert bool(says(sg.calibrate(frame, items="q*"), "Unlike persons got different items")) == bool(gap)
    advised = sg.calibrate(frame, items="q*", covariates="grade")
    assert column(advised, "regression")[0] == pytest.approx(gap, abs=0.08) and not says(advised, "Unlike persons")


def test_items_that_weak_persons_omit_are_no_forms():
    rng = np.random.default_rng(3)
    frame = answered(thetas := rng.normal(size=3000), np.linspace(-1, 1, 20), rng)
    omitted = rng.random(frame.shape) < expit(np.linspace(-3, 0, 20) - thetas[:, None])
    assert not says(sg.calibrate(frame.mask(omitted), items="q*"), "Unlike persons")


@pytest.mark.parametrize("class_sd", [0, 0.8])
def test_teachers_who_mark_their_own_classes(class_sd):
    rng, teacher = np.random.default_rng(4), np.arange(1200) // 30
    thetas, again = class_sd * rng.normal(size=40)[teacher] + rng.normal(size=1200), np.arange(0, 1200, 3)
    marks = (
        answered(thetas[own], np.linspace(-1, 1, 20), rng, pupil=own, rater=rater, room=teacher[own])
        for own, rater in ((np.arange(1200), teacher), (again, 99))
    )
    frame, options = pd.concat(marks), {"items": "q*", "person": "pupil", "facets": "rater"}
    assert bool(says(sg.calibrate(frame, **options), "met unlike persons")) == bool(class_sd)
    assert column(sg.calibrate(frame, **options, cluster="room"), "facets").std() < 0.2


def change(result):
    return result.tables["estimates"].set_index("name").loc["change"]


@pytest.mark.parametrize(("steepest", "sd"), [(2.5, 1), (0.8, 1.4)])
def test_a_short_form_shows_no_false_change_whether_its_items_or_the_persons_spread_more(steepest, sd):
    rng, locations = np.random.default_rng(5), np.linspace(0, 2, 12)
    before, after = (
        answered(own * rng.normal(size=6000), locations, rng, np.linspace(0.8, steepest, 12)) for own in (1, sd)
    )
    result = sg.estimate(after.iloc[:, 7:], calibration=sg.calibrate(before, items="q*"))
    assert change(result)["lower"] < 0 < change(result)["upper"] and says(result, "between the two readings")
    assert not result.tables["drift"]["flagged"].any()


def test_a_short_form_with_known_slopes_shows_the_true_change():
    rng, locations, slopes = np.random.default_rng(5), np.linspace(0, 2, 12), np.linspace(0.8, 2.5, 12)
    before, after = (
        answered(mean + sd * rng.normal(size=10_000), locations, rng, slopes) for mean, sd in ((0, 1), (-0.3, 1.4))
    )
    result = sg.estimate(after.iloc[:, 6:], calibration=sg.calibrate(before, items="q*", model="gpcm"))
    assert change(result)["estimate"] == pytest.approx(-0.3, abs=0.1)


def test_a_routed_test_needs_no_covariate():
    rng = np.random.default_rng(6)
    frame = answered(rng.normal(size=3000), np.repeat([0, -1, 1], 8), rng)
    is_high = frame.iloc[:, :8].sum(axis=1).to_numpy() > 4
    frame.iloc[is_high, 8:16] = frame.iloc[~is_high, 16:] = np.nan
    assert not says(sg.calibrate(frame, items="q*"), "Unlike persons")


@pytest.mark.parametrize("drift", [0, 0.7])
def test_steep_items_do_not_drift_because_the_persons_gain(drift):
    rng, locations, slopes = np.random.default_rng(6), np.linspace(-1, 1.5, 15), np.resize([0.6, 1.2, 2], 15)
    saved = sg.calibrate(answered(rng.normal(size=6000), locations, rng, slopes), items="q*")
    later = answered(1 + rng.normal(size=6000), locations + drift * (np.arange(15) == 7), rng, slopes)
    table = sg.estimate(later, calibration=saved).tables["drift"]
    assert table.query("flagged")["item"].tolist() == ["q7"] * bool(drift)
