"""Draws, limits and p values, against the distributions that they stand for."""

import numpy as np
import pytest
from scipy import stats

from scalegauge.inference.intervals import limits_above_zero, mean_square_draws, percentiles, share_estimate
from scalegauge.inference.sandwich import sampling, small_sample_sandwich
from scalegauge.inference.significance import chi_square_p, holm

SHARES = [0.05, 0.25, 0.5, 0.75, 0.95]


def test_a_mean_square_is_drawn_as_an_inverse_chi_square():
    df, centre = np.array([12, 60]), np.array([3, 0.5])
    errors = centre * np.sqrt(2 / df)
    draws = mean_square_draws(centre, np.outer(errors, errors) * [[1, 0.6], [0.6, 1]], np.full(2, 1e9), 1)
    np.testing.assert_allclose(
        stats.chi2.sf(df * centre / np.quantile(draws, SHARES, axis=1), df).T, [SHARES] * 2, atol=0.008
    )
    assert stats.spearmanr(*draws)[0] == pytest.approx(6 / np.pi * np.arcsin(0.3), abs=0.015)


def test_an_error_that_is_itself_uncertain_gives_students_t():
    draws = mean_square_draws(np.array([1e4]), np.eye(1), np.array([5.0]), 1)[0] - 1e4
    np.testing.assert_allclose(
        np.quantile(draws, [0.025, 0.25, 0.975]), stats.t.ppf([0.025, 0.25, 0.975], 5), rtol=0.04
    )


def test_a_variance_near_zero_has_the_skew_of_four_degrees_of_freedom():
    draws = mean_square_draws(np.array([-0.2]), np.array([[4.5]]), np.array([1e9]), 1)[0]
    np.testing.assert_allclose(stats.chi2.sf(4 / (1 + (np.quantile(draws, SHARES) + 0.2) / 3), 4), SHARES, atol=0.01)


def test_percentiles_are_order_statistics_of_the_numbers():
    draws = np.random.default_rng(1).permutation([*range(1, 200), *[np.nan] * 30])
    assert percentiles(draws, 0.9) == (10, 100, 190)
    assert percentiles(np.array([3.0, 1, 2]), 0.99) == (1, 2, 3)
    assert np.isnan(percentiles(np.full(3, np.nan), 0.9)).all()


@pytest.mark.parametrize(
    ("confidence", "observed", "limits"),
    [
        (0.95, -2, (0, 0.62)),
        (0.95, -1, (0, 1.10)),
        (0.9, -0.5, (0, 1.18)),
        (0.95, 2, (0.35, 3.96)),
        (0.9, 1.5, (0.22, 3.14)),
    ],
)
def test_limits_near_zero_are_those_of_feldman_and_cousins_table(confidence, observed, limits):
    half = stats.norm.ppf((1 + confidence) / 2)
    plain = -np.expm1(-0.1 * (observed + np.array([-half, 0, half])))
    found = -np.log1p(-np.maximum(limits_above_zero(*plain, confidence), 0)) / 0.1
    np.testing.assert_allclose(found, limits, atol=0.011)


@pytest.mark.parametrize(
    ("given", "limits"),
    [
        ((0.4, -0.1, 1.2), (0, 1)),
        ((0.4, 0.5, 0.6), (0.4, 0.6)),
        ((-0.2, -0.5, -0.3), (-0.5, -0.2)),
        ((1.1, 0.9, 1.3), (0.9, 1.3)),
    ],
)
def test_limits_hold_the_estimate_and_leave_0_to_1_only_with_it(given, limits):
    found = share_estimate("omega", given[0], 0.1, *given[1:])
    assert (found.lower, found.upper) == limits


def test_one_unit_that_decides_a_variance_leaves_three_degrees_of_freedom_and_a_bounded_correction():
    by_unit, leverage = np.array([[2.0], [-2], [0]]), np.array([[0.9], [0.05], [0.05]])
    covariance, _ = small_sample_sandwich(by_unit, leverage, np.zeros((1, 1)))
    assert covariance.item() == pytest.approx((2 / 0.2) ** 2 + (2 / 0.95) ** 2)
    by_unit = np.append(-99.0, np.ones(99))[:, None]
    assert small_sample_sandwich(by_unit, np.full((100, 1), 0.01), np.zeros((1, 1)))[1] == [3]


def test_the_sandwich_ignores_a_shift_of_all_units_and_a_raised_variance_is_better_known():
    by_unit, leverage = np.random.default_rng(1).normal(size=(30, 1)), np.full((30, 1), 1 / 30)
    plain, df = small_sample_sandwich(by_unit + 5, leverage, np.zeros((1, 1)))
    assert plain.item() == pytest.approx(30 * by_unit.var() * (30 / 29) ** 2)
    assert small_sample_sandwich(by_unit, leverage, 3 * plain)[1] == pytest.approx(9 * df)


def test_a_total_has_the_textbook_variance_within_strata():
    strata, psu = np.array([0, 0, 0, 0, 2, 2, 3]), np.array([0, 0, 1, 2, 0, 1, 2])
    design = sampling(7, strata, psu, np.array([0.25, 0, 0, 0.5]))
    expected = 0.75 * 3 * np.var([3, 4, 8], ddof=1) + (5 - 9) ** 2 + 0.5 * (1 - 5) ** 2
    assert design.covariance(np.array([[1.0], [2], [4], [8], [5], [9], [1]])).item() == pytest.approx(expected)
    assert design.degrees_of_freedom == 3


def test_holms_p_values_and_the_mixtures_on_a_boundary():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.011, 0.7, 0.6])), [0.12, np.nan, 0.05, 0.05, 1, 1])
    assert chi_square_p(3, 1, on_boundary=True) == pytest.approx(stats.chi2.sf(3, 1) / 2)
    assert chi_square_p(3, 2, on_boundary=True) == pytest.approx(stats.chi2.sf(3, [1, 2]).mean())
    assert (chi_square_p(0, 1, on_boundary=True), chi_square_p(3, 2)) == pytest.approx((1, stats.chi2.sf(3, 2)))
