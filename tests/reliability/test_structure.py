"""Parallel analysis, residuals and tests of the loadings, against their definitions."""

import numpy as np
import pytest
from result_tools import by_name, exactly, exactly_nested, one_factor, prose, short, short_p, slopes, summary
from scipy import optimize, stats

import scalegauge as sg
from scalegauge.composite import classical, dimensions
from scalegauge.composite.exploratory import PULL, FactorProblem
from scalegauge.composite.layouts import Clusters
from scalegauge.composite.rotation import rotated

LOADINGS = np.array([0.5, 0.6, 0.7, 0.8, 0.6])
WITHIN = one_factor(LOADINGS, 1 - LOADINGS**2)


def eigenvalues(covariances, floor=0):
    scale = np.sqrt(np.maximum(covariances.diagonal(0, -2, -1), floor))
    return np.linalg.eigvalsh(covariances / scale[..., None] / scale[..., None, :])[..., ::-1]


@pytest.fixture
def many_simulations(monkeypatch):
    monkeypatch.setattr(dimensions, "SIMULATIONS", 4000)
    dimensions._unit_covariances.cache_clear()
    yield
    dimensions._unit_covariances.cache_clear()


def test_parallel_analysis_has_the_percentiles_of_simulated_clusters(many_simulations):
    between, rng = one_factor(0.3 * LOADINGS, np.linspace(0.01, 0.4, 5)), np.random.default_rng(1)
    table = sg.reliability(exactly_nested(between, WITHIN, 12, 3), items="y*", cluster="school").tables[
        "parallel_analysis"
    ]
    assert table["component"].tolist() == [1, 2, 3, 4, 5] * 2
    noise = rng.normal(size=(4000, 12, 3, 5))
    rows = noise @ np.linalg.cholesky(WITHIN).T + rng.normal(size=(4000, 12, 1, 5)) * np.sqrt(between.diagonal())
    means = rows.mean(axis=2) - rows.mean(axis=(1, 2))[:, None]
    null, inner = ((own - own.mean(axis=2, keepdims=True)).reshape(4000, -1, 5) for own in (noise, rows))
    floor = np.sqrt(2 / 11 + 2 / 24) / 3
    nulls = eigenvalues(means.mT @ means / 11 - inner.mT @ inner / 24 / 3, floor), eigenvalues(null.mT @ null)
    np.testing.assert_allclose(table["threshold"], np.quantile(nulls, 0.95, axis=1).ravel(), atol=0.02, rtol=0.03)
    np.testing.assert_allclose(table["observed"], [*eigenvalues(between, floor), *eigenvalues(WITHIN)], atol=1e-3)


def test_components_count_until_the_first_that_falls_short():
    null = np.tile(np.diag([2, 1.3, 1]), (dimensions.SIMULATIONS, 1, 1))
    assert dimensions.Scree(np.array([3, 1.2, 1.1]), lambda: null).n_components == 1


@pytest.mark.parametrize("n_items", [2, 4, 12])
def test_the_count_of_components_is_that_of_the_thresholds_however_it_is_found(n_items):
    rng, counts = np.random.default_rng(n_items), set()
    for _ in range(100):
        loadings, df = rng.normal(size=(n_items, 2)) * rng.uniform(0, 1.5, 2) ** 2, rng.integers(20, 500)
        scree = dimensions.within_scree(loadings @ loadings.T + np.eye(n_items), df, 1)
        counts.add(scree.n_components)
        assert scree.n_components == np.append(scree.observed > scree.threshold, False).argmin()
    assert {0, 1} <= counts


def with_pair(covariance, shared):
    return covariance + shared * np.isin(np.arange(covariance.size), [1, len(covariance)]).reshape(covariance.shape)


@pytest.mark.parametrize(("shared", "verdict"), [(0.1, "well"), (0.17, "roughly"), (0.3, "poorly")])
def test_residuals_and_the_verdict_on_fit(shared, verdict):
    covariance = with_pair(WITHIN, shared)
    result = sg.reliability(exactly(covariance), items="y*", checks=True)
    items, line = result.tables["items"], result.tables["fit"].iloc[0]
    left = (covariance - one_factor(items["loading"], items["residual"].to_numpy()))[np.triu_indices(5, 1)]
    np.testing.assert_allclose(
        result.tables["residuals"]["residual_correlation"], left[np.argsort(-abs(left))[:5]], atol=1e-5
    )
    assert line["srmr"] == summary(result)["srmr"] == pytest.approx(np.sqrt(left @ left / 15), abs=1e-5)
    assert [line["p"], line["robust_p"]] == pytest.approx(
        stats.chi2.sf([line["chi_square"], line["robust_chi_square"]], 5)
    )
    figures = f"robust chi-square(5) = {line['robust_chi_square']:.1f}, {short_p(line['robust_p'])}"
    assert (
        f"fits {verdict}: {figures}, CFI {short(line['robust_cfi'], 3)}, RMSEA {short(line['robust_rmsea'], 3)}."
        in prose(result)
    )
    assert "The number of components was 1." in result.methods


def test_a_model_without_degrees_of_freedom_has_no_test():
    result = sg.reliability(exactly(WITHIN[:3, :3]), items="y*", checks=True)
    assert "cannot be tested" in prose(result) and result.tables["fit"]["cfi"][0] == pytest.approx(1)


def test_each_items_loading_across_levels_has_the_wald_test_of_its_contrast():
    between = 0.5 * LOADINGS + [0, 0, 0.25, 0, 0]
    frame = exactly_nested(one_factor(between, 0.05), WITHIN, 300, 6).mul([1, 2, 1, 1, 1, 1])
    result = sg.reliability(frame, items="y*", cluster="school", checks=True)
    table, units = result.tables["free_loadings"], np.array([1, 2, 1, 1, 1])
    sd, others = np.sqrt(between**2 + 1.05), 1 - np.eye(5)
    expected = LOADINGS * (others @ (between / sd)) / (others @ (LOADINGS / sd))
    np.testing.assert_allclose(table.iloc[:, 1:4].T, units * [LOADINGS, between, expected], atol=1e-4)

    # Balanced clusters are a sample of means and a sample of scatters.
    answers = (frame.iloc[:, :5] / units).to_numpy().reshape(300, 6, 5)
    means = answers.mean(axis=1)
    inner = answers - means[:, None]

    def logliks(at):
        within = one_factor(at[:5], at[5:10])
        of_means = stats.multivariate_normal(cov=one_factor(at[10:15], at[15:]) + within / 6).logpdf(means)
        return (
            of_means
            - (
                5 * np.linalg.slogdet(within)[1]
                + np.einsum("cra,crb,ab->c", inner, inner, np.linalg.inv(within), optimize=True)
            )
            / 2
        )

    def contrasts(at):
        return at[10:15] / sd * (others @ (at[:5] / sd)) - at[:5] / sd * (others @ (at[10:15] / sd))

    def matrices(at):
        return np.array(
            [one_factor(at[:5], at[5:10]), one_factor(at[10:15], at[15:]) + one_factor(at[:5], at[5:10]) / 6]
        )

    at = np.concatenate([LOADINGS, 1 - LOADINGS**2, between, [0.05] * 5])
    turned = np.linalg.inv(matrices(at)) @ slopes(matrices, at)
    information = np.einsum("l,ilab,jlba->ij", [1500, 300], turned, turned) / 2
    solved = np.linalg.solve(information, slopes(contrasts, at))
    squares = (slopes(logliks, at).T @ solved * 300 / 299) ** 2
    shortfall = np.maximum((solved * slopes(contrasts, at)).sum(axis=0) - squares.sum(axis=0), 0)
    variance = squares.sum(axis=0) + 40 / 300 * shortfall
    df = 2 * variance**2 / (300 * squares.var(axis=0))
    np.testing.assert_allclose(table["z"], contrasts(at) / np.sqrt(variance), rtol=3e-3)  # the sandwich's own precision
    np.testing.assert_allclose(stats.t.isf(table["p"] / 2, df), abs(table["z"]), rtol=3e-3)
    assert (
        f"Most out of line: {' and '.join(map(repr, table.sort_values('p').query('holm_p < 0.05')['item'][:1]))}"
        in prose(result)
    )


def test_equal_loadings_are_not_rejected_where_they_hold():
    result = sg.reliability(
        exactly_nested(one_factor(LOADINGS / 2, 0.05), WITHIN), items="y*", cluster="school", checks=True
    )
    assert "not rejected: adjusted robust chi-square(4) = 0.0" in prose(result)
    assert "fits well: " in prose(result) and "of a null that keeps the levels" in result.methods
    assert "components was 1 within clusters and 1 between clusters" in result.methods
    assert f"latent between omega is {short(by_name(result)['estimate']['omega_b_latent'])}." in prose(result)
    shares = result.curves["variance_by_level"]().query("level == 'between'")["share"]
    between = np.append(LOADINGS**2 / 4 + 0.05, 1.6**2 + 0.25)
    np.testing.assert_allclose(shares, between / (between + np.append(np.ones(5), WITHIN.sum())), atol=1e-4)


def test_unrestricted_factors_minimise_the_penalised_residuals():
    covariance = with_pair(WITHIN, 0.2) + 0.04 * np.fliplr(np.eye(5)) * (1 - np.eye(5))
    noise, units = 0.3 * WITHIN, np.outer(*[np.linspace(1, 2, 5)] * 2)
    found = FactorProblem(1, noise * units, 10, ((0, 1),)).solved(covariance * units)
    start = np.append((1 / np.linalg.inv(covariance + noise).diagonal() - 0.3) / 1.3, 0)

    def left(at):
        residuals = covariance / 1.3 - with_pair(one_factor(at[:5], at[5:10]), at[10])
        return np.append(residuals, (at[5:] - start) * np.sqrt(PULL / 10 * np.array([1] * 5 + [2])))

    best = optimize.least_squares(left, np.append(LOADINGS, start), xtol=1e-12).x
    np.testing.assert_allclose(found.residuals, 1.3 * units * with_pair(np.diag(best[5:10]), best[10]), atol=1e-5)
    np.testing.assert_allclose(found.implied, units * (covariance - 1.3 * left(best)[:25].reshape(5, 5)), atol=1e-5)
    np.testing.assert_allclose(abs(found.loadings[:, 0]), best[:5] * np.sqrt(1.3 * units.diagonal()), atol=1e-5)


def test_the_rotation_minimises_quartimin():
    rng = np.random.default_rng(3)
    loadings = (np.eye(2).repeat(4, axis=0) + rng.uniform(0, 0.5, (8, 2))) @ [[0.6, 0.3], [0.6, -0.3]]

    def pattern(angles):
        return loadings @ np.linalg.inv([np.cos(angles), np.sin(angles)]).T

    best = optimize.minimize(lambda at: (pattern(at).prod(axis=1) ** 2).sum(), [0.4, -0.4], tol=1e-9).x
    scale = np.linspace(1, 3, 8)
    np.testing.assert_allclose(
        abs(rotated(loadings * scale[:, None], scale)), abs(pattern(best)) * scale[:, None], atol=1e-4
    )


def test_the_limits_of_a_weighted_retest_come_from_each_persons_influence():
    rng = np.random.default_rng(1)
    pair, weights = rng.normal(size=30) + rng.exponential(size=(2, 30)) + [[0], [0.6]], rng.dirichlet([4] * 30)
    found = classical.retest(*pair, 7 * weights, 0.9)

    def both(weights):
        (a, c), (_, b) = np.cov(pair, aweights=weights, bias=True)
        return c / np.sqrt(a * b), 2 * c / (a + b + np.average(pair[1] - pair[0], weights=weights) ** 2)

    moves = slopes(both, weights) * (weights / (1 - weights) ** 2)[:, None]
    se = np.linalg.norm(moves, axis=0) * [1, found["icc"] / both(weights)[1]]
    t = stats.t.ppf(0.95, 1 / (weights @ weights) - 2)
    for name, prefix, error, close in (("estimate", "", se[0], 1e-6), ("icc", "icc_", se[1], 0.01)):
        limits = np.arctanh([found[f"{prefix}lower"], found[name], found[f"{prefix}upper"]])
        np.testing.assert_allclose(np.diff(limits), t * error / (1 - found[name] ** 2), rtol=close)
    assert [len(classical.retest(*pair[:, :n], np.ones(n), 0.9)) > 1 for n in (3, 4)] == [False, True]


def test_tiny_clusters_have_a_quarter_of_the_median_size_or_less():
    layout = Clusters(np.repeat(np.arange(7), [1, 5, 6, 20, 20, 20, 30]))
    found = classical.without_tiny(layout, np.array([0.1, 0.2, 0.25, 0.5, 0.5, 0.5, 0.8]), 20)
    assert found == pytest.approx((2, 5, stats.hmean([0.25, 0.5, 0.5, 0.5, 0.8])))


def test_the_smallest_analysis_of_variance():
    found = classical.OneWay.of(np.array([1.0, 3, np.nan, 7]), np.array([0, 0, 1, 3]))
    assert (found.f, found.df_between, found.df_within) == pytest.approx((stats.f_oneway([1, 3], [7])[0], 1, 1))
    assert classical.OneWay.of(np.array([1.0, 1, 7]), np.array([0, 0, 1])) is None
    assert classical.OneWay.of(np.array([1.0, 2, 7]), np.arange(3)) is None
