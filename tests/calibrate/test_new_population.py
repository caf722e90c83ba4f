"""`score` compares like with like, and draws from the new persons' own distribution."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import column, summary
from numpy.testing import assert_allclose
from scipy.special import expit

import scalegauge as sg


def year(seed, mean=0.0, sd=1.0, slope=0.0, n=6000, easiness=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 10, n)
    theta = mean + slope * (x - 50) + sd * rng.normal(size=n)
    right = rng.random((n, 8)) < expit(theta[:, None] + easiness - np.linspace(-1, 1, 8))
    return pd.DataFrame(right * 1).add_prefix("q").assign(x=x, theta=theta)


@pytest.fixture(scope="module")
def first():
    return sg.calibrate(year(1, slope=0.02), items="q*", covariates="x")


def test_the_calibrations_own_persons_have_its_own_mean_under_a_floor():
    frame = year(1, sd=2, n=1500, easiness=-3)
    result = sg.calibrate(frame, items="q*")
    scored = sg.score(frame, calibration=result)
    assert summary(scored)["mean"] > 0.5
    assert_allclose(
        summary(scored)[["trait_mean", "trait_sd"]].astype(float), [0, summary(result)["variance"] ** 0.5], atol=2e-3
    )
    assert "their mean is 0.00 logits, against 0.00 logits" in " ".join(scored.findings)


@pytest.mark.parametrize("measure", ["ml", "eap"])
def test_plausible_values_follow_the_new_population(measure, first):
    frame = year(2, mean=0.8, sd=1.4, slope=-0.04)
    draws = sg.score(frame, calibration=first, plausible_values=5, measure=measure).tables["persons"].filter(like="pv")
    assert draws.to_numpy().mean() == pytest.approx(frame["theta"].mean(), abs=0.04)
    assert draws.to_numpy().std() == pytest.approx(frame["theta"].std(), abs=0.06)
    assert np.polyfit(frame["x"], draws.mean(axis=1), 1)[0] == pytest.approx(-0.04, abs=0.005)


def test_the_new_population_is_that_of_a_fully_anchored_calibration(first):
    frame = year(3, mean=-0.5, sd=0.7, n=3000).drop(columns="x")
    anchored = summary(sg.calibrate(frame, items="q*", anchor=first))
    found = summary(sg.score(frame, calibration=first, plausible_values=1))
    assert_allclose(
        found[["trait_mean", "trait_sd"]].astype(float), [anchored["mean"], anchored["variance"] ** 0.5], atol=2e-3
    )


def test_a_posterior_mean_does_not_depend_on_who_else_is_scored(first):
    frame = year(2, mean=2, n=200)
    among, alone = (sg.score(each, calibration=first, measure="eap") for each in (frame, frame[:1]))
    assert column(among, "persons")[0] == pytest.approx(column(alone, "persons")[0], abs=1e-5)


@pytest.mark.parametrize("answers", [[0] * 8, [1] * 8, [1, 0] * 4])
def test_persons_who_all_answer_alike_are_scored(answers, first):
    frame = pd.DataFrame([answers] * 300).add_prefix("q").assign(x=50)
    assert np.isfinite(column(sg.score(frame, calibration=first, plausible_values=1), "persons", "pv1")).all()


def test_the_finding_gives_the_range_and_the_mean_on_the_reporting_scale():
    scored = sg.score(year(2, 1, n=300), calibration=sg.calibrate(year(1, n=300), items="q*", rescale=[500, 100]))
    measures, mean = column(scored, "persons"), summary(scored)["trait_mean"]
    assert (
        f"The measures of 300 persons run from {measures.min():.2f} to {measures.max():.2f} logits. Allowing for "
        f"measurement error, their mean is {mean:.2f} logits ({500 + 100 * mean:.1f} points), against 0.00 logits "
        "(500 points) in the calibration."
    ) in scored.findings


def test_a_distribution_is_fitted_from_ten_persons(first):
    assert ["trait_mean" in summary(sg.score(year(2, n=n), calibration=first)) for n in (9, 10)] == [False, True]
