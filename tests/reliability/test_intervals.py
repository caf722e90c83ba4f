"""Standard errors and limits where they can be had by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scalegauge as sg
from scalegauge.inference.sandwich import small_sample_sandwich

CLUSTERS, SIZE = 20, 6


def icc2_of(deviations):
    """Every cluster's mean sum is 2 or -2, so the sandwich sees no noise between clusters, and its floor decides."""
    rng = np.random.default_rng(1)
    within = rng.normal(size=(CLUSTERS, SIZE))
    within = (within - within.mean(axis=1, keepdims=True)) / within.std(axis=1, ddof=1, keepdims=True)
    total = (np.resize([2.0, -2], (CLUSTERS, 1)) + within * deviations[:, None]).ravel()
    school = np.repeat(np.arange(CLUSTERS), SIZE)
    apart = rng.normal(size=CLUSTERS)[school] + rng.normal(size=len(school))
    frame = pd.DataFrame({"school": school, "y1": (total + apart) / 2, "y2": (total - apart) / 2})
    result = sg.reliability(frame, items="y*", cluster="school", missing_codes="none")
    return result.tables["coefficients"].set_index("name").loc["icc2"]


def test_balanced_clusters_get_the_f_interval():
    found = icc2_of(np.full(CLUSTERS, 1.5))
    f_ratio = SIZE * 4 * CLUSTERS / (CLUSTERS - 1) / 1.5**2
    # The between mean square is the unbiased one, and has the standard error of maximum likelihood.
    df = CLUSTERS**3 / (CLUSTERS - 1) ** 2, CLUSTERS * (SIZE - 1)
    expected = stats.f.ppf([0.975, 0.025], *df) / f_ratio
    assert [1 - found["lower"], 1 - found["upper"]] == pytest.approx(expected, rel=0.025)
    assert found["estimate"] == pytest.approx(1 - 1.5**2 / SIZE / 4, abs=1e-5)
    assert found["se"] == pytest.approx((1 - found["estimate"]) * np.sqrt(2 / CLUSTERS + 2 / df[1]), rel=1e-3)


def test_heavy_tails_within_clusters_widen_the_error_between_them():
    variances = np.resize([0.2, 0.2, 0.2, 0.2, 9], CLUSTERS)
    found, within = icc2_of(np.sqrt(variances)), variances.mean()
    robust, normal = variances.var() / within**2 / CLUSTERS, 2 / (CLUSTERS * (SIZE - 1))
    borrowed = (robust / normal) ** (0.75 * found["estimate"])
    relative = 2 / CLUSTERS * borrowed + robust * (CLUSTERS / (CLUSTERS - 1)) ** 2
    assert found["se"] == pytest.approx((1 - found["estimate"]) * np.sqrt(relative), rel=2e-3)


def test_the_leverage_correction_is_the_jackknife_of_a_weighted_mean():
    rng = np.random.default_rng(2)
    values, shares = rng.exponential(size=(12, 2)), rng.dirichlet(np.full(12, 3.0))
    by_unit = shares[:, None] * (values - shares @ values)
    moves = np.array([np.average(np.delete(values, unit, 0), 0, np.delete(shares, unit)) for unit in range(12)])
    moves -= shares @ values
    covariance, _ = small_sample_sandwich(by_unit, np.column_stack([shares, shares]), np.zeros((2, 2)))
    np.testing.assert_allclose(covariance, moves.T @ moves)


@pytest.mark.parametrize(("n_units", "raised"), [(20, 1), (40, 1), (160, 0.25)])
def test_the_floor_of_the_sandwich_fades_with_the_number_of_units(n_units, raised):
    by_unit, leverage = np.resize([1.0, -1], (n_units, 1)), np.full((n_units, 1), 1 / n_units)
    plain = n_units / (1 - 1 / n_units) ** 2
    covariance, df = small_sample_sandwich(by_unit, leverage, np.array([[3 * plain]]))
    assert covariance.item() == pytest.approx(plain + raised * 2 * plain)
    assert df.item() > 1e6


def test_the_degrees_of_freedom_are_satterthwaites():
    by_unit = np.random.default_rng(3).standard_t(6, (200, 1))
    by_unit -= by_unit.mean()
    _, df = small_sample_sandwich(by_unit, np.full((200, 1), 1 / 200), np.zeros((1, 1)))
    assert df.item() == pytest.approx(2 * 200 / (stats.kurtosis(by_unit[:, 0]) + 2))
