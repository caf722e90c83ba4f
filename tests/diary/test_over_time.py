"""Autocorrelation, the test between occasions, and reliability that varies."""

import itertools

import numpy as np
import pytest

import scalegauge as sg
from scalegauge.composite.diary.occasion_test import occasion_test
from scalegauge.composite.diary.series import Series
from scalegauge.composite.diary.varying import _Population
from scalegauge.composite.three_levels import Crossing

ITEMS = ["y1", "y2", "y3", "y4"]


def tables_of(frame):
    return sg.reliability(frame, items=ITEMS, cluster="person", time="day").tables


@pytest.mark.parametrize("rho", [-0.6, 0, 0.7])
def test_the_added_variance_is_the_sum_over_pairs_at_their_true_distance(rho):
    rng = np.random.default_rng(1)
    person, step = rng.permutation(np.argwhere(rng.random((6, 12)) < 0.6)).T
    series = Series(Crossing(person, step, times=[10.0 + step // 4, 2.0 * (step % 4)]))
    distances = [np.abs(np.subtract.outer(step[person == own], step[person == own])) for own in range(6)]
    expected = [(np.sum(float(rho) ** each) - len(each)) / each.size for each in distances]
    assert series.added_variance(rho) == pytest.approx(expected)
    assert series.added_variance(np.array([0.1, rho]))[1] == pytest.approx(expected)
    assert (step[series.rows][series.neighbours] % 4 != 3).all()


DAYS = np.arange(40)


@pytest.mark.parametrize(
    ("rho", "drift"),
    [
        (0, 0.8 ** np.abs(DAYS - DAYS[:, None])),
        (0.3, 0.9 ** np.abs(DAYS - DAYS[:, None])),
        (0.3, np.outer(DAYS, DAYS) / 500),
        (0.3, np.outer(DAYS - 19.5, DAYS - 19.5) / 200),
    ],
    ids=["AR(1) with noise", "slow drift", "trends from the first day", "trends about the middle"],
)
def test_drift_does_not_pass_for_lasting_differences(rho, drift):
    frame = sg.simulate.diary(2500, 40, person=1, occasion=0, autocorrelation=rho, missed=0.3, true_scores=True)
    added = np.random.default_rng(2).multivariate_normal(0 * DAYS, drift, 2500, method="eigh")
    frame[ITEMS] += np.outer(added[frame["person"] - 1, frame["day"] - 1], [0.3, 0.33, 0.36, 0.39])
    means = frame.assign(score=frame[ITEMS].sum(axis=1)).groupby("person").mean()
    truth = means["score"].corr(means["true_person"]) ** 2
    quoted = tables_of(frame)["headline"].set_index("score").loc["cluster_mean"]
    assert quoted["estimate"] == pytest.approx(truth, abs=0.05)
    assert quoted["lower"] < truth < quoted["upper"]


def test_autocorrelated_residuals_are_not_taken_for_the_factors():
    frame = sg.simulate.diary(1500, 8, missed=0)
    noise = np.random.default_rng(1).normal(0, 0.25, (1500, 8, 4)).cumsum(axis=1)
    frame[ITEMS] += noise.reshape(-1, 4)
    assert tables_of(frame)["coefficients"].set_index("name")["estimate"]["autocorrelation"] == pytest.approx(
        0, abs=0.06
    )


@pytest.mark.parametrize("shape", [(10, 4), (8, 12)])
def test_the_chi_square_has_the_moments_of_all_sign_changes(shape):
    values = np.random.default_rng(2).exponential(size=shape) + 2 * (np.arange(shape[1]) % 2)
    test = occasion_test(values.ravel(), *np.nonzero(np.ones(shape)))
    signs = np.array(list(itertools.product([1, -1], repeat=shape[0])))
    statistics = ((signs @ (values - values.mean(axis=1, keepdims=True))) ** 2).sum(axis=1)
    deviates = (statistics - statistics.mean()) / statistics.std()
    assert np.sqrt(8 / test.df) == pytest.approx((deviates**3).mean())
    assert (test.chi_square - test.df) / np.sqrt(2 * test.df) == pytest.approx(deviates[0])


def test_a_day_of_careless_answers_is_found():
    frame = sg.simulate.diary(600, 6, occasion=0, residual_occasion=0)
    assert (tables_of(frame)["tests"]["p"] > 0.05).all()
    careless = frame["day"] == 4
    frame.loc[careless, "y2"] += np.random.default_rng(1).normal(0, 1.2, careless.sum())
    tables = tables_of(frame)
    assert tables["tests"].set_index("name")["p"]["reliability_changes"] < 0.001
    each = sg.reliability(frame, items=ITEMS, by="day").tables["coefficients"].query("name == 'omega'")
    for column in ("estimate", "lower", "upper"):
        assert tables["occasions"][column].tolist() == pytest.approx(each[column].tolist(), abs=0.015)


def test_persons_own_reliabilities_follow_their_truth_and_are_shrunk_by_their_rows():
    frame = sg.simulate.diary(300, 30, occasion=0, true_scores=True)
    frame = frame[(frame["person"] > 150) | (frame["day"] <= 4)].copy()
    variances = np.exp(np.random.default_rng(1).normal(0, 0.9, 301))
    frame[ITEMS] += (frame["true_within"] * (np.sqrt(variances[frame["person"]]) - 1) / 4).to_numpy()[:, None]
    frame.loc[frame["person"] == 300, ITEMS] = 0.0
    persons = tables_of(frame)["clusters"].set_index("cluster")
    assert np.isnan(persons["omega_w"][300])
    persons = persons.dropna().assign(truth=lambda own: 1 - 1 / (1 + 1.38**2 * variances[own.index]))
    short, long = persons.loc[:150], persons.loc[151:]
    variances = frame.assign(total=frame[ITEMS].sum(axis=1)).groupby("person").var().loc[long.index]
    own_alpha = 4 / 3 * (1 - variances[ITEMS].sum(axis=1) / variances["total"])
    errors = [((each - long["truth"]) ** 2).mean() for each in (long["omega_w"], own_alpha, long["truth"].mean())]
    assert errors[0] < 0.8 * min(errors[1:])
    assert short["omega_w"].std() < 0.75 * long["omega_w"].std()
    assert 0.9 < persons["truth"].between(persons["omega_w_lower"], persons["omega_w_upper"]).mean() < 0.99


def test_the_populations_derivatives_equal_differences():
    rng = np.random.default_rng(3)
    squares, freedom, at = rng.uniform(0.5, 3, (3, 20)), rng.uniform(2, 15, (2, 20)), np.array([0.2, 0.7])
    counts = rng.integers(1, 4, 20)
    point = _Population(squares, freedom, counts, at)
    singly = _Population(squares.repeat(counts, 1), freedom.repeat(counts, 1), np.ones(counts.sum()), at)
    assert point.value == pytest.approx(singly.value)
    up, down = (
        [_Population(squares, freedom, counts, at + step) for step in side * 1e-5 * np.eye(2)] for side in (1, -1)
    )
    for place, (high, low) in enumerate(zip(up, down, strict=True)):
        assert point.gradient[place] == pytest.approx((high.value - low.value) / 2e-5, rel=1e-6)
        assert next(point.curvatures())[place] == pytest.approx((low.gradient - high.gradient) / 2e-5, rel=1e-5)
