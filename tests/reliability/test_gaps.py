"""What makes missing answers cheap: stacks of inverses, the steps' information, and the bootstrap's refits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import scalegauge as sg
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.bootstrap import refitted
from scalegauge.composite.fitting import fit_from
from scalegauge.composite.layouts import Clusters, Layout
from scalegauge.composite.likelihoods import crossed
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model
from scalegauge.composite.sample import Sample
from scalegauge.composite.uncertainty import Intervals
from scalegauge.numerics.inverses import signed_inverses, small_inverses


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 15), st.sampled_from([1, 70]), st.floats(0, 1))
def test_inverses_of_stacks_equal_numpys(size, n_matrices, negative):
    roots = np.random.default_rng(size).uniform(-1, 1, (n_matrices, size, size)) / size
    matrices, signs = roots @ roots.mT, np.where(np.arange(size) < round(negative * size), -1.0, 1.0)
    whole = matrices + np.diag(signs)
    swept = small_inverses(whole.transpose(1, 2, 0).copy())
    for inverses, logs in (signed_inverses(matrices, signs), (swept[0].transpose(2, 0, 1), swept[1])):
        np.testing.assert_allclose(inverses, np.linalg.inv(whole), atol=1e-10)
        np.testing.assert_allclose(logs, np.linalg.slogdet(whole)[1], atol=1e-10)


def test_a_negative_sign_that_is_outweighed_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        signed_inverses(np.diag([1.5, 0.2])[None], np.array([-1.0, 1.0]))


@pytest.mark.parametrize("least", [-0.02, 0, 0.3])
def test_long_scales_with_many_gaps_have_the_dense_likelihood(least):
    """Past 12 items, and past 12 gaps in a row, LAPACK takes over."""
    rng, cluster = np.random.default_rng(1), np.arange(12) // 3
    gaps = rng.random((12, 20)) < rng.uniform(0, 0.9, (12, 1))
    sample = Sample(rng.normal(size=gaps.shape) * ~gaps, gaps, np.zeros(20), np.ones(20))
    root, change = rng.normal(size=(2, 2, 20, 20))
    matrices = root[:, :, :4] @ root[:, :, :4].mT / 4 + np.array([least, 1])[:, None, None] * np.eye(20)
    change, seen = change + change.mT, ~gaps.ravel()

    def dense(step, rows=cluster >= 0):
        between, within = matrices + step * change
        covariance = np.kron(cluster[:, None] == cluster, between) + np.kron(np.eye(12), within)
        own = seen & rows.repeat(20)
        return multivariate_normal.logpdf(sample.values.ravel()[own], cov=covariance[own][:, own])

    found = TwoLevel(sample, Clusters(cluster))(np.zeros(20), matrices)
    slopes = [(dense(1e-6, cluster == own) - dense(-1e-6, cluster == own)) / 2e-6 for own in range(4)]
    assert gaps.sum(axis=1).max() > 12
    assert found.value == pytest.approx(dense(0), abs=1e-9)
    assert np.vdot(found.gradient, change) == pytest.approx(sum(slopes), rel=1e-6)
    assert found.scores(np.zeros((1, 20)), change[None])[:, 0] == pytest.approx(slopes, rel=1e-6)


def analysis_with_gaps(n_levels):
    frame = sg.simulate.schools(150, 10, loadings=np.linspace(0.6, 0.9, 6), icc=0.2, missing=0.15)
    sample = Sample.of(frame.iloc[:, 1:].to_numpy())
    likelihood = OneLevel(sample, Layout(1500)) if n_levels == 1 else TwoLevel(sample, Clusters(np.arange(1500) // 10))
    return Analysis(likelihood, Model(n_levels, 6), np.ones(6), Intervals())


@pytest.mark.parametrize("n_levels", [1, 2])
def test_scoring_with_the_rows_mean_precision_is_all_but_newtons_method(n_levels):
    point = analysis_with_gaps(n_levels).saturated.point
    ratios = np.linalg.eigvals([point.solve(line) for line in point.information()[1]]).real
    assert 0.9 < ratios.min() < ratios.max() < 1.25


@pytest.mark.parametrize("n_levels", [1, 2])
def test_a_bootstrap_refit_is_the_resamples_maximum(n_levels):
    analysis, shortfalls = analysis_with_gaps(n_levels), []
    for seed in range(5):
        resample = analysis.likelihood.resampled(np.random.default_rng(seed))
        for point in (analysis.point, analysis.saturated.point):
            exact = fit_from(resample, point.structure, point.parameters).point
            shortfalls.append(exact.value - refitted(resample, point).value)
            assert exact.value - resample(point.mean, point.matrices).value > 2
    assert -1e-8 < min(shortfalls) < max(shortfalls) < 0.01


def test_too_much_work_on_missing_answers_is_refused_with_its_size(monkeypatch):
    frame = sg.simulate.diary(20, 5, missed=0)
    frame.loc[frame["day"] == 1, "y1"] = np.nan
    monkeypatch.setattr(crossed, "MOST_GAP_WORK", 6000)  # against 20 * (5**2 * 4**2 + 500 * 1**2)
    with pytest.raises(sg.InputError, match=r"take 3\.0 times the work"):
        sg.reliability(frame, items="y*", cluster="person", time="day")
