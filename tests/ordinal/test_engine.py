"""The ordinal engine against slow, textbook versions of its parts."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ordinal_tools import dwls
from scipy import integrate, optimize, stats

from scalegauge.composite.analysis import Analysis
from scalegauge.composite.models import Model
from scalegauge.composite.ordinal.bivariate import CutNormal
from scalegauge.composite.uncertainty import Intervals, influences
from scalegauge.errors import FitError
from scalegauge.numerics import blocks
from scalegauge.simulate.ordered import ordered

SHARES = [(0.7, 0.3), (0.2, 0.5, 0.3), (0.5, 0.25, 0.15, 0.1), (0.1, 0.3, 0.6)]


def dwls_of(frame, nested=True, weights=None):
    frame = frame.dropna(how="all", subset=frame.columns[1:])
    cluster = np.unique(frame["school"], return_inverse=True)[1] if nested else None
    weights = None if weights is None else np.random.default_rng(weights).uniform(0.5, 2, len(frame))
    return dwls(frame.iloc[:, 1:], cluster, weights)


def both_below(first, second, correlation):
    def density(x):
        return np.exp(-(x**2) / 2) * stats.norm.cdf((second - correlation * x) / np.sqrt(1 - correlation**2))

    return integrate.quad(density, -10, first, epsabs=1e-12)[0] / np.sqrt(2 * np.pi)


thresholds = st.one_of(st.just(0.0), st.floats(-4, 4).map(lambda value: round(value, 6)))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(thresholds, thresholds, st.floats(-0.99, 0.99))
def test_bivariate_normal_equals_the_integral(first, second, correlation):
    found = CutNormal(np.array([[first]]), np.array([[second]]), np.array([correlation])).covariance().item()
    independent = stats.norm.cdf(first) * stats.norm.cdf(second)
    assert found + independent == pytest.approx(both_below(first, second, correlation), abs=1e-9)


@pytest.mark.parametrize("block_cells", [40, 2_000_000])
def test_tables_equal_a_count_over_all_pairs_of_rows(block_cells, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", block_cells)
    crosstabs = dwls_of(ordered(12, (1, 5), shares=SHARES, missing=0.2), weights=1).crosstabs
    ranks, weights, cluster = crosstabs.categories.ranks, crosstabs.row_weights, crosstabs.cluster
    pairs, by_cluster = np.arange(10), np.zeros((cluster.max() + 1, 2, 10, 5, 5))
    for row, own in enumerate(ranks):
        by_cluster[cluster[row], 1, pairs, own[crosstabs.first], own[crosstabs.second]] += weights[row]
    for row, other in permutations(range(len(ranks)), 2):
        if cluster[row] == cluster[other]:
            weight = weights[row] * weights[other] * crosstabs.pair_weights[cluster[row]]
            by_cluster[cluster[row], 0, pairs, ranks[row, crosstabs.first], ranks[other, crosstabs.second]] += weight
    by_cluster, rng = by_cluster[..., :-1, :-1], np.random.default_rng(0)
    times, values = rng.integers(3, size=len(by_cluster)), rng.normal(size=(3, 2, 10, 4, 4))
    np.testing.assert_allclose(crosstabs.counts(times), np.tensordot(times, by_cluster, 1), atol=1e-10)
    np.testing.assert_allclose(crosstabs.by_unit(values), np.einsum("ulpab,klpab->uk", by_cluster, values), atol=1e-10)


def test_polychoric_maximises_the_likelihood_of_a_table_with_empty_cells():
    frame = ordered(60, 1, shares=SHARES[1:3], loadings=(1.5, -1.5))
    table = stats.contingency.crosstab(frame["y1"], frame["y2"]).count
    assert (table == 0).any()
    rows, columns = (np.clip(stats.norm.ppf(np.cumsum([0, *table.sum(axis)]) / 60), -8, 8) for axis in (1, 0))

    def deviance(correlation):
        normal = stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]])
        corners = normal.cdf(np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=-1))
        return -table[table > 0] @ np.log(np.diff(np.diff(corners, axis=0), axis=1)[table > 0])

    best = optimize.minimize_scalar(deviance, bounds=(-0.95, 0.95), options={"xatol": 1e-7}).x
    assert dwls_of(frame, nested=False).correlations[0, 0, 1] == pytest.approx(best, abs=1e-5)


def test_an_empty_corner_gives_a_correlation_that_grows_with_the_evidence():
    def polychoric(copies):
        answers = np.repeat([[0.0, 0], [0, 1], [1, 1]], np.array([6, 2, 2]) * copies, axis=0)
        return dwls(answers).correlations[0, 0, 1]

    assert 0.3 < polychoric(1) < polychoric(10) < polychoric(100) < 0.999


def test_correlations_that_no_answers_can_have_give_no_result():
    likelihood = dwls_of(ordered(100, 8, icc=0.3))
    likelihood.targets[1][~np.eye(4, dtype=bool)] = -0.7
    with pytest.raises(FitError, match="no variance within clusters"):
        Analysis(likelihood, Model(2, 4, "shared"), np.ones(4), Intervals())


@pytest.mark.parametrize(
    ("construct", "nested"),
    [("individual", False), ("individual", True), ("within", True), ("shared", True), ("shared-configural", True)],
)
def test_influence_equals_the_effect_of_reweighting_the_units(construct, nested):
    """The influence takes the expected curvature for the observed, so the two agree only in large samples."""
    design = (4000, (2, 8)) if nested else (20_000, 1)
    frame = ordered(*design, shares=SHARES, icc=0.3, residual_between=0.15)
    likelihood = dwls_of(frame, nested, weights=2)
    model = Model(1 + nested, 4, construct, 0.05 * (construct == "shared-configural"))

    def analysis(times):
        return Analysis(likelihood.reweighted(times), model, np.array([1, 2, 1, 0.5]), Intervals())

    base = analysis(None)
    by_unit = influences(base.point, [base.targets[0].composite(base.point)], 1)[0].by_unit
    for column, effects in enumerate(by_unit.T):
        if effects.any():
            change = 0.02 * np.sign(effects)
            moved = (analysis(1 + change).variances.stack() - analysis(1 - change).variances.stack()) / 2
            assert moved[column] == pytest.approx(change @ effects, rel=0.02)
            np.testing.assert_allclose(moved, change @ by_unit, atol=0.03 * moved[column])


def test_a_cluster_has_the_same_share_of_the_pairs_of_rows_as_of_the_rows():
    crosstabs = dwls_of(ordered(12, (2, 9), shares=SHARES), weights=1).crosstabs
    rows = [crosstabs.row_weights[crosstabs.cluster == each] for each in range(12)]
    of_pairs = crosstabs.pair_weights * [2 * np.triu(np.outer(own, own), 1).sum() for own in rows]
    of_rows = np.array([own.sum() for own in rows])
    np.testing.assert_allclose(of_pairs / of_pairs.sum(), of_rows / of_rows.sum())
