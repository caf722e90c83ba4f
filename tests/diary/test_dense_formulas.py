"""What a diary adds, against the same quantities worked out person by person."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from result_tools import slopes
from scipy import optimize, stats

from scalegauge.composite.coefficients import Variances
from scalegauge.composite.diary import autocorrelation, varying
from scalegauge.composite.diary.autocorrelation import FAST, N_DRAWS, PRIOR, Autocorrelation, _posterior
from scalegauge.composite.diary.occasion_test import occasion_test
from scalegauge.composite.diary.series import NotEstimable, Series
from scalegauge.composite.diary.variogram import Variogram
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


def test_the_variogram_and_its_errors_follow_from_products_of_two_halves():
    person, day, sample = study(n_days=8, gaps=0)
    layout = Crossing(person, day, 1.0 + person % 3, [day * 1.0])
    found = Variogram.of(Series(layout), sample.values, sample.missing, WEIGHTS, LOADINGS)
    one, other = (sample.values[:, half] @ WEIGHTS[half] for half in ([1, 3], [0, 2]))
    sums, counts, expected = np.zeros((3, 24, 4))
    for s, t in combinations(range(len(day)), 2):
        if person[s] == person[t]:
            lag, weight = day[t] - day[s], layout.unit_weights[person[s]] / (person == person[s]).sum()
            cell = person[s], {1: 0, 2: 1, 3: 2, 4: 2}.get(lag, 3)
            sums[cell] += weight * (one[t] - one[s]) * (other[t] - other[s]) / 2
            counts[cell] += weight
            expected[cell] += weight * (1 - 0.45**lag)

    def relative(means):
        return means / np.average(means, weights=counts.sum(axis=0))

    means = sums.sum(axis=0) / counts.sum(axis=0)
    np.testing.assert_allclose(found.values, relative(means))
    np.testing.assert_allclose(found.expected(0.45**found.lags)[0], relative(expected.sum(axis=0) / counts.sum(axis=0)))
    jackknife = means - (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts)
    np.testing.assert_allclose(found.influences, jackknife @ slopes(relative, means), atol=1e-6)


def test_the_draws_are_those_of_the_posterior_on_a_full_grid():
    found = Variogram.of(Series(LAYOUT), SAMPLE.values, SAMPLE.missing, WEIGHTS, LOADINGS)
    slow, shares = np.linspace(0.3, 0.95, len(PRIOR)), np.linspace(0.005, 0.995, 100)[:, None, None]
    fast, drifts = (found.expected(own[:, None] ** found.lags)[0] for own in (FAST, slow))
    plain, mixed = (
        np.exp((found.whitened(found.values - own) ** 2).sum(axis=-1) / -2)
        for own in (fast, fast + shares[..., None] * (drifts[:, None] - fast))
    )
    mixed *= PRIOR[:, None] * ((FAST > -0.05) & (slow[:, None] > FAST)) / shares.size
    expected = np.array([mixed.sum(), (mixed * shares).sum(), (mixed * FAST).sum() + plain @ FAST])
    rho, _, share = _posterior(found, fast, drifts, slow, np.random.default_rng(1))
    assert [(share > 0).mean(), share.mean(), rho.mean()] == pytest.approx(
        expected / (plain.sum() + mixed.sum()), abs=0.005
    )


def test_a_mean_keeps_what_correlated_rows_leave_of_the_within_factor(monkeypatch):
    leverage, fitted, series = SIZES / SIZES.sum(), np.array([1.0, 0.1, 0.8, 1.3, 0.2, 1.5]), Series(LAYOUT)
    rhos = np.random.default_rng(1).normal(0.4, 0.04, N_DRAWS)
    monkeypatch.setattr(autocorrelation, "_posterior", lambda *_: (rhos, np.zeros(N_DRAWS, int), np.zeros(N_DRAWS)))
    variogram = Variogram.of(series, SAMPLE.values, SAMPLE.missing, WEIGHTS, LOADINGS)
    corrections = Autocorrelation.of(series, variogram, SIZES, leverage)

    def by_person(at):
        person, _, factor, between, occasion, within, rho = at
        whole = factor / (1 - mean_correlation(rho))
        of_mean = whole * np.array([correlations(own, rho).mean() for own in range(24)])
        mistaken = leverage @ (of_mean - factor / SIZES)
        total = between - mistaken + LAYOUT.surviving_share() * occasion + of_mean + (within - factor) / SIZES
        return np.array([np.full(24, person - mistaken), total])

    def pooled(at):
        return np.average(by_person(at), 1, OF_PERSONS)

    at, errors = np.append(fitted, np.median(rhos)), np.linspace(0.02, 0.07, 6)
    own = corrections.own_means(Variances.unstack(fitted), LAYOUT)
    np.testing.assert_allclose(own.stack(), by_person(at), atol=1e-3)
    draws = Variances.unstack(fitted[:, None] + errors[:, None] * np.random.default_rng(2).normal(size=(6, 20_000)))
    plain = SamplingDistribution(Variances.unstack(fitted), np.diag(errors**2), draws, Variances.unstack(fitted))
    found = corrections.of_means(plain, LAYOUT)
    moves = slopes(lambda own: pooled(at + own * [*errors, rhos.std()]), np.zeros(7), step=1).T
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
        Variogram.of(Series(Crossing(person, day, None, [day])), sample.values, sample.missing, WEIGHTS, LOADINGS)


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
