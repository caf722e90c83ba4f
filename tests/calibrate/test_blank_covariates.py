"""Persons with blank covariates are measured, and the regression stays right."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import column, says, summary
from numpy.testing import assert_allclose
from scipy.special import expit

import scalegauge as sg
from scalegauge.irt import blanks


def study(n, seed=1):
    """x2 is blank where x1 is high, and the two correlate at .7."""
    rng = np.random.default_rng(seed)
    x = rng.multivariate_normal([3, -1], [[1, 1.4], [1.4, 4]], n)
    theta = (x - [3, -1]) @ [0.2, 0.4] + rng.normal(size=n) * 0.7
    frame = pd.DataFrame(1 * (rng.random((n, 12)) < expit(theta[:, None] - np.linspace(-1, 1, 12)))).add_prefix("q")
    return frame.assign(x1=x[:, 0], x2=np.where(rng.random(n) < expit(2 * (x[:, 0] - 3.5)), np.nan, x[:, 1]))


def test_the_moments_are_andersons_for_one_column_with_blanks():
    values, weights = study(300)[["x1", "x2"]].to_numpy(), np.arange(300) % 3 + 1
    x, y = values.repeat(weights, axis=0).T
    seen = ~np.isnan(y)
    slope, intercept = np.polyfit(x[seen], y[seen], 1)
    residual = np.var((y - slope * x)[seen])
    means, covariance = blanks.moments(values, weights * 1.0)
    assert_allclose(means, [x.mean(), intercept + slope * x.mean()], atol=2e-3)
    assert_allclose(covariance[1], [slope * x.var(), slope**2 * x.var() + residual], rtol=2e-3)


def test_blanks_take_their_conditional_means():
    covariance = np.array([[1, 0.5, 0.2], [0.5, 2, -0.4], [0.2, -0.4, 3]])
    found = blanks.filled(np.array([[2, np.nan, np.nan], [1, np.nan, -1], [np.nan] * 3, [1, 2, 3]]), covariance)
    middle = covariance[1, ::2] @ np.linalg.solve(covariance[::2, ::2], [1, -1])
    assert_allclose(found, [[2, 1, 0.4], [1, middle, -1], [0, 0, 0], [1, 2, 3]], atol=1e-5)


def test_everybody_is_measured_and_the_coefficients_are_recovered():
    frame = study(12_000)
    result = sg.calibrate(frame, items="q*", covariates="x*")
    assert summary(result)["n_persons"] == len(frame)
    assert_allclose(column(result, "regression"), [0.2, 0.4], atol=0.035)
    assert says(result, f"blank for {frame['x2'].isna().sum():,} persons")


def test_one_new_person_with_a_blank_gets_the_same_posterior(tmp_path):
    frame = study(400)
    result = sg.calibrate(frame, items="q*", covariates="x*", measure="eap", save=tmp_path / "c.json")
    row = frame["x2"].isna().argmax()
    scored = sg.score(frame.iloc[[row]], calibration=tmp_path / "c.json", measure="eap")
    assert column(scored, "persons") == pytest.approx(column(result, "persons")[row], abs=1e-4)


def test_a_covariate_without_values_is_refused():
    with pytest.raises(sg.InputError, match="x2"):
        sg.calibrate(study(100).assign(x2=np.nan), items="q*", covariates="x*")
