"""The rules that add a factor or a pair, each just on either side of its limit."""

from types import SimpleNamespace

import numpy as np
import pytest
from result_tools import exactly, exactly_nested, one_factor, prose, summary
from scipy import stats

import scalegauge as sg
from scalegauge.composite import factor_count, totals
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.dimensions import MeanSquares
from scalegauge.composite.exploratory import FactorProblem
from scalegauge.composite.layouts import Layout
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.models import Model
from scalegauge.composite.sample import Sample
from scalegauge.composite.uncertainty import Intervals


def first_trial(covariance, n):
    size = len(covariance)
    likelihood = OneLevel(Sample.of(exactly(covariance, n).to_numpy()), Layout(n))
    analysis = Analysis(likelihood, Model(1, size), np.ones(size), Intervals())
    point, anova = analysis.saturated.point, analysis.anova
    tests = factor_count.FactorTests(point, anova, MeanSquares.of(point, anova), np.ones(size))
    tests.heavy_tails = lambda metric: 1
    return tests.trial(0, FactorProblem(1, 0 * covariance, n - 1))


def with_pair(shared):
    covariance = one_factor([0.7] * 6, 0.51)
    covariance[1, 4] = covariance[4, 1] = 0.49 + shared
    return covariance


def with_contrast(sizes, size):
    contrast = size * np.repeat([1, -1], sizes)
    return one_factor([0.7] * sum(sizes), 0.51 - size**2) + np.outer(contrast, contrast)


def test_a_pair_must_be_significant_among_all_pairs():
    each_row = first_trial(with_pair(0.1), 1001).misfit.chi_square / 1000
    needed = stats.chi2.isf(0.01 / 15, 1) / each_row
    assert first_trial(with_pair(0.1), int(0.95 * needed)).with_pair() is None
    paired = first_trial(with_pair(0.1), int(1.05 * needed)).with_pair()
    assert paired.problem.pairs == ((1, 4),) and paired.closeness == pytest.approx(0.59)
    assert paired.reliability == pytest.approx(4.2**2 / with_pair(0.1).sum(), abs=1e-3)


@pytest.mark.parametrize(("shared", "is_apart"), [(0.47, False), (0.505, True)])
def test_a_pair_stands_apart_if_it_shares_more_alone_than_through_the_factor(shared, is_apart):
    assert first_trial(with_pair(shared), 5000).with_pair().stands_apart == is_apart


@pytest.mark.parametrize(
    ("sizes", "n_components", "expected"), [((3, 3), 1, 2), ((3, 2), 1, 1), ((3, 2), 2, 2), ((2, 1), 2, 1)]
)
def test_a_minor_factor_needs_three_items_and_a_major_one_two(sizes, n_components, expected):
    scree = SimpleNamespace(n_components=n_components)
    assert first_trial(with_contrast(sizes, 0.25), 5000).tests.needed(0, (), scree).n_factors == expected


def test_a_perfect_fit_that_rounds_to_below_zero_is_not_rejected():
    assert first_trial(with_contrast((3, 3), 0.18), 1001).tests.p(0, -1e-19, 8, np.eye(6)) == 1


def test_a_minor_factor_must_be_significant_and_gain_enough(monkeypatch):
    covariance, scree = with_contrast((3, 3), 0.18), SimpleNamespace(n_components=1)
    first = first_trial(covariance, 1001)
    needed = stats.chi2.isf(0.01, 9) / (first.misfit.chi_square / 1000)
    found = [first_trial(covariance, int(own * needed)).tests.needed(0, (), scree).n_factors for own in (0.97, 1.03)]
    assert found == [1, 2]
    first = first_trial(covariance, 50_000)
    gain = 4.2**2 / covariance.sum() - first.reliability
    for factor, expected in ((0.98, 2), (1.02, 1)):
        monkeypatch.setattr(factor_count, "LEAST_GAIN", factor * gain)
        assert first.tests.needed(0, (), scree).n_factors == expected


def test_many_small_facets_add_up():
    loadings = np.column_stack([np.linspace(0.45, 0.65, 24), np.kron(np.eye(8), np.full((3, 1), 0.3))])
    common = loadings @ loadings.T
    covariance = common + np.diag(1 - common.diagonal())
    result = sg.reliability(exactly(covariance, 3000), items="y*")
    assert result.tables["headline"]["estimate"].item() == pytest.approx(common.sum() / covariance.sum(), abs=1e-3)


def test_loadings_that_differ_between_levels_are_quoted_from_their_limit_on(monkeypatch):
    between, within = one_factor([0.6, 0.1, 0.5, 0.1], 0.02), one_factor([0.7] * 4, 0.5)
    frame, options = exactly_nested(between, within, 400), {"items": "y*", "cluster": "school"}
    result = sg.reliability(frame, **options)
    found = result.tables["coefficients"].set_index("name")["estimate"]
    assert found["omega_total_b"] == pytest.approx(1.3**2 / (between.sum() + within.sum() / 8), abs=2e-3)
    assert summary(result)[["n_factors_between", "n_factors_within"]].tolist() == [1, 1]
    assert "quartimin" not in result.methods and "factor_correlations" not in result.tables
    gap = max(abs(found[f"omega_total_{own}"] - found[f"omega_{own}"]) for own in ("2l", "b", "w"))
    for factor, is_quoted in ((0.99, True), (1.01, False)):
        monkeypatch.setattr(totals, "FOR_MISFIT", factor * gap)
        assert ("factor by itself" in prose(sg.reliability(frame, **options))) == is_quoted


def test_an_ordinal_nuisance_factor_is_common_variance_and_no_true_score():
    frame = sg.simulate.ordered(200, 8, icc=0.3)
    options = {"items": "y*", "cluster": "school", "ordinal": True}
    plain = sg.reliability(frame, **options).tables["variances"]
    split = sg.reliability(frame, construct="shared-configural", nuisance_icc=0.1, **options).tables["variances"]
    np.testing.assert_allclose(split["common"], plain["common"], rtol=0.03)
    assert split["true"][0] < 0.85 * split["common"][0]
