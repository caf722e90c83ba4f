from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from scalegauge.inference.intervals import limits_above_zero, mean_square_draws, percentiles
from scalegauge.inference.significance import holm
from scalegauge.numerics import constrained
from scalegauge.numerics.newton import maximise


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), approximate=st.booleans())
def test_the_optimiser_solves_non_negative_least_squares(seed, approximate):
    rng = np.random.default_rng(seed)
    design, outcome = rng.normal(size=(12, 6)) + 0.5, rng.normal(size=12)
    curvature = np.diag((design**2).sum(axis=0)) if approximate else design.T @ design

    def objective(parameters):
        residuals = outcome - design @ parameters
        return SimpleNamespace(
            value=-residuals @ residuals / 2, gradient=residuals @ design, curvatures=lambda: [curvature]
        )

    found = maximise(objective, np.ones(6), np.zeros(6), tolerance=1e-12, memory=6 * approximate)
    assert found.converged
    np.testing.assert_allclose(found.parameters, optimize.nnls(design, outcome)[0], atol=1e-4)


def test_an_objective_without_a_maximum_does_not_converge():
    rising = lambda x: SimpleNamespace(value=x[0], gradient=np.ones(1), curvatures=lambda: [np.eye(1)])  # noqa: E731
    assert not maximise(rising, np.zeros(1), max_iterations=20).converged


def test_draws_of_a_mean_square_give_the_exact_chi_square_interval():
    draws = mean_square_draws(np.array([3.0]), np.array([[2 * 3.0**2 / 20]]), np.array([np.inf]), 1)[0]
    lower, _, upper = percentiles(draws, 0.95)
    assert (lower, upper) == pytest.approx(3 * 20 / stats.chi2.ppf([0.975, 0.025], 20), rel=0.02)


@pytest.mark.parametrize("truth", [0.3, 1.0, 2.5, 5.0])
def test_limits_above_zero_keep_their_coverage(truth):
    error, covered = 0.1, []
    for deviate in stats.norm.ppf((np.arange(1000) + 0.5) / 1000):
        limits = -np.expm1(-error * (truth + deviate + np.array([-1.96, 0, 1.96])))
        lower, upper = limits_above_zero(*limits, 0.95)
        assert upper > 0
        covered.append(lower <= -np.expm1(-error * truth) <= upper)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.003)


def test_holm():
    # p.adjust(c(.01, NA, .04, .03), "holm") in R
    np.testing.assert_allclose(holm(np.array([0.01, np.nan, 0.04, 0.03])), [0.03, np.nan, 0.06, 0.06])


@pytest.mark.parametrize("closeness", [1.0, 1e-7])
def test_a_large_inverse_keeps_its_digits_even_when_ill_conditioned(monkeypatch, closeness):
    monkeypatch.setattr(constrained, "MOST_DOUBLE", 10)
    rows = np.random.default_rng(1).normal(size=(200, 40))
    rows[:, 0] = rows[:, 1] + np.sqrt(closeness) * rows[:, 0]
    found = constrained.constrained_inverse(rows.T @ rows, np.empty((0, 40)))
    assert found.diagonal() == pytest.approx(np.linalg.inv(rows.T @ rows).diagonal(), rel=1e-5)
