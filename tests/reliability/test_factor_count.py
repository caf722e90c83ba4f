"""The tests behind the number of factors, against their textbook values."""

import re

import numpy as np
import pytest
from scipy.stats import chi2

import scalegauge as sg
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.dimensions import MeanSquares
from scalegauge.composite.exploratory import FactorProblem
from scalegauge.composite.factor_count import FactorTests
from scalegauge.composite.layouts import Clusters, Layout
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model
from scalegauge.composite.sample import Sample
from scalegauge.composite.totals import Exploration
from scalegauge.composite.uncertainty import Intervals


def explored(values, cluster=None):
    sample, n_items = Sample.of(values), values.shape[1]
    likelihood = OneLevel(sample, Layout(len(values))) if cluster is None else TwoLevel(sample, Clusters(cluster))
    analysis = Analysis(likelihood, Model(len(likelihood.layout.levels), n_items), np.ones(n_items), Intervals())
    saturated = analysis.saturated.point
    tests = FactorTests(saturated, analysis.anova, MeanSquares.of(saturated, analysis.anova), analysis.weights)
    return analysis, Exploration(saturated, analysis.model, tests, analysis.screes)


def test_heavy_tails_are_the_kurtosis_of_a_scale_mixture():
    rng = np.random.default_rng(1)
    values = sg.simulate.subscales(1990, n_subscales=1, n_items=12).to_numpy() * rng.choice([1, 2], (1990, 1))
    tests = explored(values)[1].tests
    assert tests.heavy_tails(np.eye(12)) == pytest.approx(8.5 / 2.5**2, rel=0.05)
    assert tests.p(0, 40, 10, np.eye(12)) == pytest.approx(chi2.sf(40 / tests.heavy_tails(np.eye(12)), 10))


def test_the_residual_test_and_the_screen_are_near_the_likelihood_ratio(monkeypatch):
    analysis, found = explored(sg.simulate.subscales(3000, n_subscales=2, correlation=0.95).to_numpy())
    ratio, asked = 2 * (analysis.saturated.point.value - analysis.point.value), []
    misfit = found.tests.trial(0, FactorProblem(1, np.zeros((8, 8)), 2999)).misfit
    monkeypatch.setattr(found.tests, "p", lambda level, chi_square, df, metric: asked.append((chi_square, df)) or 1)
    assert not found.misfitting(analysis.point, 0.05)
    for statistic, df in ((misfit.chi_square, misfit.df), *asked):
        assert (statistic, df) == (pytest.approx(ratio, rel=0.04), 20)


def test_the_levels_share_the_degrees_of_freedom_and_dyads_allow_for_their_noise(monkeypatch):
    frame = sg.simulate.schools(300, 2, loadings=[0.7] * 5, icc=0.3)
    analysis, found = explored(frame.filter(like="y").to_numpy(), frame["school"].to_numpy() - 1)
    tests, asked = found.tests, []
    monkeypatch.setattr(tests, "heavy_tails", lambda metric: 1)
    metric = np.linalg.inv(tests.noise[0]) / 2
    assert tests.p(0, 30, 5, metric) == pytest.approx(chi2.sf(30 / (1 + 299 / 300 / 4), 5))
    monkeypatch.setattr(tests, "p", lambda level, chi_square, df, metric: asked.append(df) or 1)
    found.misfitting(analysis.point, 0.05)
    assert asked == [15 - 5 - 1, 15 - 10]


def test_coarse_categories_and_gaps_make_no_factors():
    frames = (
        sg.simulate.ordered(300, 1, shares=(0.7, 0.3), loadings=[1.2] * 8, missing=0.1, seed=at) for at in range(8)
    )
    results = [sg.reliability(frame, items="y*", ordinal=True) for frame in frames]
    assert {result.tables["headline"]["name"][0] for result in results} == {"omega"}


def test_poor_fit_between_clusters_is_a_finding():
    frame = sg.simulate.schools(600, 8, loadings=[0.8] * 8, icc=0.1, residual_between=0.01, residual_within=0.2)
    frame.iloc[:, 1:] += np.outer(np.random.default_rng(1).normal(0, 0.1, 600), [1, -1] * 4).repeat(8, axis=0)
    findings = " ".join(sg.reliability(frame, items="y*", cluster="school").findings)
    assert re.search(r"\(SRMR \.\d\d between clusters\)", findings)
