"""What a diary adds, against the same quantities worked out person by person."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from result_tools import slopes
from scipy import optimize, stats

from scalegauge.composite.coefficients import Variances
from scalegauge.composite.diary import varying
from scalegauge.composite.diary.autocorrelation import Autocorrelation, NotEstimable, Series
from scalegauge.composite.diary.occasion_test import occasion_test
from scalegauge.composite.sample import Sample
from scalegauge.composite.three_levels import Crossing
from scalegauge.composite.uncertainty import SamplingDistribution

LOADINGS, WEIGHTS, RESIDUALS = (
    np.array([0.9, 0.6, 0.7, 0.8]),
    np.array([1, 0.5, 0.8, 1.2]),
    np.array([0.3, 0.6, 0.4, 0.5]),
)


def study(n_persons=24, n_days=14, gaps=0.08, spread=0.0, signal=1.0):
    rng = np.random.default_rng(4)
    lags = np.abs(np.subtract.outer(np.arange(n_days), np.arange(n_days)))
    factor = rng.normal(size=(n_persons, n_days)) @ np.linalg.cholesky(0.45**lags).T
    factor *= signal * np.exp(spread * rng.normal(size=(n_persons, 1)))
    person, day = np.nonzero(rng.random(factor.shape) < np.linspace(0.55, 1, n_persons)[:, None])
    values = np.outer(factor[person, day], LOADINGS) + rng.normal(size=(len(day), 4)) * np.sqrt(RESIDUALS)
    missing = rng.random(values.shape) < gaps
    return person, day, Sample(values * ~missing, missing, np.zeros(4), np.ones(4))


PERSON, DAY, SAMPLE = study()
LAYOUT = Crossing(PERSON, DAY, 1.0 + PERSON % 3, [DAY * 1.0])
SIZES, OF_PERSONS = np.bincount(PERSON), LAYOUT.unit_weights


def correlations(person, rho):
    return rho ** np.abs(np.subtract.outer(DAY[person == PERSON], DAY[person == PERSON]))


def mean_correlation(rho):
    """Of two rows of a person, as centring feels it."""
    excess = [correlations(own, rho).sum() / size - 1 for own, size in enumerate(SIZES)]
    return OF_PERSONS @ excess / (OF_PERSONS @ (SIZES - 1))


@pytest.fixture(scope="module")
def autocorrelation():
    return Autocorrelation.of(Series(LAYOUT), SAMPLE.values, SAMPLE.missing, WEIGHTS, LOADINGS)


def test_the_autocorrelation_and_its_limits_follow_from_products_of_two_items(autocorrelation):
    near, every, signals = np.zeros((2, 24)), np.zeros((2, 24)), WEIGHTS * LOADINGS
    for person in range(24):
        rows, seen = SAMPLE.values[person == PERSON] * WEIGHTS, ~SAMPLE.missing[person == PERSON]
        centring = [np.diag(own * 1.0) - np.outer(own, own) / own.sum() for own in seen.T]
        for a, b in permutations(range(4), 2):
            both = seen[:, a] & seen[:, b]
            steps = np.diff(rows, axis=0)[(np.diff(DAY[person == PERSON]) == 1) & both[1:] & both[:-1]]
            product, signal = centring[a] @ centring[b], signals[a] * signals[b]
            near[:, person] += steps[:, a] @ steps[:, b] / 2, len(steps) * signal
            every[:, person] += rows[:, a] @ product @ rows[:, b], product.trace() * signal
    weights = OF_PERSONS * np.vstack([np.ones(24), 1 - np.eye(24)])
    variances = np.array([weights @ own[0] / (weights @ own[1]) for own in (near, every)])
    ratio = variances[0, 0] / variances[1, 0]
    se = ratio * np.linalg.norm([1, -1] @ (variances / variances[:, :1]))  # the jackknife of each, linearised

    def at(deviate):
        return optimize.brentq(lambda rho: (1 - rho) / (1 - mean_correlation(rho)) - ratio + deviate * se, -0.5, 0.9)

    found, t = autocorrelation.estimate(0.9), stats.t.ppf(0.95, 23)
    assert (autocorrelation.ratio, autocorrelation.ratio_se, autocorrelation.df) == pytest.approx((ratio, se, 23))
    expected = [at(0), (at(1) - at(-1)) / 2, at(-t), at(t)]
    assert [found.estimate, found.se, found.lower, found.upper] == pytest.approx(expected, abs=5e-4)


def test_a_mean_keeps_what_correlated_rows_leave_of_the_within_factor(autocorrelation):
    leverage, fitted = SIZES / SIZES.sum(), np.array([1.0, 0.1, 0.8, 1.3, 0.2, 1.5])

    def by_person(at):
        person, _, factor, between, occasion, within, rho = at
        whole = factor / (1 - mean_correlation(rho))
        of_mean = whole * np.array([correlations(own, rho).mean() for own in range(24)])
        mistaken = leverage @ (of_mean - factor / SIZES)
        total = between - mistaken + LAYOUT.surviving_share() * occasion + of_mean + (within - factor) / SIZES
        return np.array([np.full(24, person - mistaken), total])

    def pooled(at):
        return np.average(by_person(at), 1, OF_PERSONS)

    at = np.append(fitted, autocorrelation.rho)
    np.testing.assert_allclose(
        autocorrelation.own_means(Variances.unstack(fitted), LAYOUT, leverage).stack(), by_person(at)
    )
    errors = np.linspace(0.02, 0.07, 6)
    draws = Variances.unstack(fitted[:, None] + errors[:, None] * np.random.default_rng(1).normal(size=(6, 20_000)))
    plain = SamplingDistribution(Variances.unstack(fitted), np.diag(errors**2), draws, Variances.unstack(fitted))
    found = autocorrelation.of_means(plain, LAYOUT, leverage, 1)
    moves = slopes(lambda own: pooled(at + own * [*errors, autocorrelation.se]), np.zeros(7), step=1).T
    np.testing.assert_allclose(found.estimate.stack(), pooled(at), atol=1e-3)
    np.testing.assert_allclose(found.vcov, moves @ moves.T, rtol=0.02, atol=2e-5)
    np.testing.assert_allclose(np.median(found.draws.stack(), axis=1), pooled(at), atol=5e-3)
    np.testing.assert_allclose(
        stats.iqr(found.draws.stack(), 1, scale="normal"), np.linalg.norm(moves, axis=1), rtol=0.1
    )


@pytest.mark.parametrize(("options", "why"), [({"n_persons": 4}, "fewer than 5"), ({"signal": 0}, "no clear common")])
def test_too_little_gives_no_autocorrelation(options, why):
    person, day, sample = study(**options)
    with pytest.raises(NotEstimable, match=why):
        Autocorrelation.of(Series(Crossing(person, day, None, [day])), sample.values, sample.missing, WEIGHTS, LOADINGS)


def test_time_counts_in_the_usual_step_and_a_half_step_more_is_still_next():
    times = np.tile(4 * np.cumsum([0, *[1] * 9, 1.5, 1.75, 3]), 2)
    series = Series(Crossing(np.arange(26) // 13, np.arange(26) % 13, None, [times]))
    assert series.gaps.tolist() == [1, 1.5, 1.75, 3, np.inf]
    assert series.neighbours.tolist() == [*range(10), *range(13, 23)]


def split_rows(sample, group):
    """Each row's regression on the loadings, with the expectations of its two sums of squares."""
    answers = pd.DataFrame(np.where(sample.missing, np.nan, sample.values) * WEIGHTS).groupby(group)
    counts = answers.transform("count")
    centred = ((answers.obj - answers.transform("mean")) * np.sqrt(counts / (counts - 1))).to_numpy()
    loadings, errors = WEIGHTS * LOADINGS, WEIGHTS**2 * RESIDUALS
    left = (np.eye(4) - np.outer(loadings, loadings) / (loadings @ loadings)) @ np.diag(errors)
    lines = []
    for row, code in zip(centred, group, strict=True):
        if (seen := ~np.isnan(row)).sum() > 1:
            along = np.outer(loadings[seen], loadings[seen]) / (loadings[seen] @ loadings[seen])
            signal, noise = row[seen] @ along @ row[seen], along.diagonal() @ errors[seen]
            rest = errors[seen].sum() - noise
            lines.append((code, signal, row[seen] @ row[seen] - signal, noise, rest, loadings[seen] @ loadings[seen]))
    rows = pd.DataFrame(lines, columns=["group", "signal", "misfit", "noise", "rest", "factor"])
    # In these units the factor's variance over the error's is the odds of omega.
    rows["factor"] *= errors.sum() / loadings.sum() ** 2
    return rows.assign(df=rows["rest"] * left.trace() / (left @ left).trace(), n=1)


def test_each_occasions_omega_and_limits_are_those_of_its_f_ratio():
    person, day, sample = study(n_persons=17, gaps=0.04, spread=0.3)
    omegas, test = varying.by_occasion(varying.Split(sample, day, WEIGHTS, LOADINGS, RESIDUALS), person, 0.9)
    rows = split_rows(sample, day)
    sums, totals = rows.groupby("group").sum(), rows.groupby("group").transform("sum")
    n = sums["n"].where(sums["n"] >= 10)
    moves = rows["signal"] / totals["signal"] - rows["misfit"] / totals["misfit"]
    robust, normal = (moves**2).groupby(rows["group"]).sum() * (n / (n - 2)) ** 2, 2 * (1 + n / sums["df"]) / (n - 1)
    assert (robust > normal).any() and (robust < normal).any() and len(rows) == len(day)
    f = sums["signal"] / sums["noise"] / (sums["misfit"] / sums["rest"])
    for found, share in ((omegas.lower, 0.05), (omegas.estimate, 0.5), (omegas.upper, 0.95)):
        ratio = f * np.exp(stats.t.ppf(share, n - 1) * np.sqrt(np.maximum(robust, normal)))
        odds = ((ratio - 1) * sums["noise"] / sums["factor"]).clip(lower=0)
        np.testing.assert_allclose(found, odds / (1 + odds))
    used = rows[totals["n"] >= 10]
    whole = used.sum()
    odds = (whole["signal"] * whole["rest"] / whole["misfit"] - whole["noise"]) / whole["factor"]
    beyond = used["signal"] / (used["noise"] + odds * used["factor"]) - used["misfit"] / used["rest"]
    beyond = (beyond * used["df"].clip(upper=1) * np.mean(WEIGHTS**2 * RESIDUALS)).to_numpy()
    expected = occasion_test(beyond, person[used.index], day[used.index], 1 / (n[used["group"]].to_numpy() - 1))
    assert (test.chi_square, test.df, test.p) == pytest.approx((expected.chi_square, expected.df, expected.p))


def test_rows_that_are_coupled_by_centring_add_that_much_by_chance():
    values = np.random.default_rng(2).exponential(size=(12, 5)) + np.arange(5)
    plain, coupled = (occasion_test(values.ravel(), *np.nonzero(values), own) for own in (None, np.full(60, 0.1)))
    centred = values - values.mean(axis=1, keepdims=True)
    products = centred @ centred.T
    kept = 1 - 0.1 * products.trace() / (products.sum() - products.trace())
    assert coupled.chi_square - coupled.df == pytest.approx(kept * (plain.chi_square - plain.df))
    assert coupled.p == pytest.approx(stats.chi2.sf(coupled.chi_square, coupled.df))


@pytest.mark.parametrize(("spread", "signal"), [(0.6, 1), (0, 0.6)])
def test_each_persons_omega_is_the_posterior_of_an_f_ratio(spread, signal, monkeypatch):
    monkeypatch.setattr(varying, "BIN", 0.01)
    person, _, sample = study(n_persons=40, n_days=9, spread=spread, signal=signal)
    found = varying.by_person(varying.Split(sample, person, WEIGHTS, LOADINGS, RESIDUALS), 0.4, 0.8)
    sums = split_rows(sample, person).groupby("group").sum()
    n, slope = sums["n"].to_numpy(), (sums["factor"] / sums["noise"]).to_numpy()
    misfit = (sums["misfit"] / sums["rest"]).to_numpy()
    f = (sums["signal"] / sums["noise"]).to_numpy() / (misfit + 0.02 * np.average(misfit, weights=n - 1) / n)
    df = np.array([np.maximum((n - 1) * 0.84 / 1.16, 1), sums["df"] * (n - 1) / n])
    nodes = np.linspace(-5, 5, 401)

    def joint(mean, sd):
        inflation = 1 + slope * np.exp(mean + sd * nodes[:, None])
        return stats.f.pdf(f, *df, scale=inflation) * stats.norm.pdf(nodes)[:, None]

    mean, sd = optimize.minimize(lambda at: -np.log(joint(*at).sum(axis=0)).sum(), [1, 0.7]).x
    noise = (2 / df).sum(axis=0) * min(1 + np.exp(-mean) / np.average(slope, weights=n - 1), 3) ** 2
    precisions = 1 / (sd**2 + noise)
    sd = np.sqrt(max(sd**2, np.sqrt(2 / (precisions**2).sum())) + 1 / precisions.sum())
    posterior, omegas = joint(mean, sd) / joint(mean, sd).sum(axis=0), stats.logistic.cdf(mean + sd * nodes)
    limits = [np.interp([0.1, 0.9], own.cumsum() - own / 2, omegas) for own in posterior.T]
    np.testing.assert_allclose(found.estimate, omegas @ posterior, atol=2e-4)
    np.testing.assert_allclose(np.transpose([found.lower, found.upper]), limits, atol=2e-3)
