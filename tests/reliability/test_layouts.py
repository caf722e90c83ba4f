"""Each layout's analysis of variance, against the textbook's for balanced data and by hand for other data."""

import numpy as np
import pytest
from result_tools import exactly, exactly_nested, one_factor
from scipy import stats

import scalegauge as sg
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.dimensions import MeanSquares
from scalegauge.composite.exploratory import FactorProblem
from scalegauge.composite.factor_count import FactorTests
from scalegauge.composite.layouts import Clusters, Layout
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model
from scalegauge.composite.sample import Sample
from scalegauge.composite.three_levels import Crossing, Nesting
from scalegauge.composite.uncertainty import Intervals

TOTAL = np.array([0.5, 0.3, 2.0])


def test_balanced_crossed_data():
    anova = Crossing(*np.nonzero(np.ones((12, 5)))).anova(TOTAL)
    np.testing.assert_allclose(anova.df, [11, 4, 44])
    np.testing.assert_allclose(anova.mixes, [[1, 0, 1 / 5], [0, 1, 1 / 12], [0, 0, 1]], atol=1e-12)
    np.testing.assert_allclose(anova.leverage, [[1 / 12, 0, 1 / 12]] * 12 + [[0, 1 / 5, 0]] * 5)
    of_mean = np.array([(0.5 + 2 / 5) / 12, (0.3 + 2 / 12) / 5, 0])
    np.testing.assert_allclose(anova.lost, of_mean / of_mean.sum() / [12, 5, 1])


def test_balanced_nested_data():
    layout = Nesting(np.arange(72) // 12, np.arange(72) // 4)
    anova, contrasts = layout.anova(TOTAL), layout.contrasts(1.0)
    mixes = [[1, 1 / 3, 1 / 12], [0, 1, 1 / 4], [0, 0, 1]]
    np.testing.assert_allclose(np.column_stack([anova.df, anova.mixes]), np.column_stack([[5, 12, 54], mixes]))
    np.testing.assert_allclose(anova.leverage, np.full((6, 3), 1 / 6))
    order = np.argsort(contrasts.df)
    np.testing.assert_allclose(
        np.column_stack([contrasts.df, contrasts.mixes])[order], np.column_stack([[6, 12, 54], mixes])
    )


def test_unequal_clusters_count_by_their_precision_and_weights_by_kishs_effect():
    sizes, weights = np.array([1, 2, 4, 9]), np.array([0.4, 0.8, 1.2, 1.6])
    anova = Clusters(np.arange(4).repeat(sizes), 5 * weights.repeat(sizes)).anova(np.array([0.5, 2]))
    precisions, kish = 1 / (0.5 + 2 / sizes), weights @ weights / 4
    shares = weights * precisions**2 / (weights @ precisions**2)
    np.testing.assert_allclose(
        anova.df, [(weights @ precisions) ** 2 / (weights @ precisions**2) / kish - 1, 12 / kish]
    )
    np.testing.assert_allclose(anova.leverage.T, [shares, weights * (sizes - 1) / (weights @ (sizes - 1))])
    assert (anova.mixes[0, 1], anova.lost[0], anova.design_effect) == pytest.approx(
        (shares @ (1 / sizes), shares @ shares, kish)
    )
    assert Layout(4, weights).anova(np.ones(1)).df == pytest.approx([4 / kish - 1])


def test_centred_means_of_unequal_families_keep_their_share_of_the_error():
    layout = Nesting(np.repeat([0, 1, 2], [3, 7, 4]), np.repeat(np.arange(6), [1, 2, 1, 2, 4, 4]))
    kept = np.array([1 / 2, 1 / 2, 2 / 3, 2 / 3, 2 / 3, 0])
    assert layout.scores[3].total == pytest.approx((0, 1, kept @ (1 / np.array([1, 2, 1, 2, 4, 4])) / 3))


def test_gaps_take_degrees_of_freedom_and_add_noise_to_the_means():
    frame = sg.simulate.schools(30, 6, icc=0.4, residual_between=0.2, missing=0.2).dropna(thresh=2)
    sample = Sample.of(frame.filter(like="y").to_numpy())
    analysis = Analysis(
        TwoLevel(sample, Clusters(frame["school"].to_numpy() - 1)), Model(2, 4), np.ones(4), Intervals()
    )
    saturated, anova, seen = analysis.saturated.point, analysis.anova, frame.filter(like="y").notna().to_numpy(float)
    squares, both = MeanSquares.of(saturated, anova), seen.T @ seen / len(seen)
    df = [anova.df[0], (len(frame) - 30) * stats.hmean(both, axis=None)]
    np.testing.assert_allclose([squares.df, FactorTests(saturated, anova, squares, np.ones(4)).df], [df, df])
    noise = anova.mixes[0, 1] * saturated.matrices[1] * both / np.outer(seen.mean(axis=0), seen.mean(axis=0))
    np.testing.assert_allclose(squares.noise, [noise, 0 * noise], atol=1e-12)


def test_residuals_at_their_bound_between_clusters_do_not_inflate_their_sum():
    residuals = np.array([0.06, 0.05, 0.04, 0.05, -0.04, -0.03])
    covariance = one_factor(np.ones(6), residuals)
    found = FactorProblem(1, np.diag(2 - covariance.diagonal()), 1e6).solved(covariance).residuals
    assert found.min() == 0 and found.trace() == pytest.approx(residuals.sum(), abs=1e-3)


def test_strong_weights_shape_the_items_as_copies_would():
    frame = exactly(one_factor([0.8] * 3, 0.5), 100).assign(w=lambda own: 1 + 9 * (own["y0"] > 0.8))
    result, copies = (
        sg.reliability(frame, items="y*", weights="w"),
        frame.loc[frame.index.repeat(frame["w"])].iloc[:, :3],
    )
    expected = [copies.mean(), copies.std(ddof=0), stats.skew(copies), stats.kurtosis(copies)]
    np.testing.assert_allclose(result.tables["items"][["mean", "sd", "skewness", "kurtosis"]].T, expected, atol=1e-6)


def test_each_rows_answers_are_counted_and_half_of_an_odd_number_is_rounded_up():
    frame = exactly(one_factor([0.8] * 5, 0.5), 100)
    frame.iloc[0, :2] = frame.iloc[1, :3] = np.nan
    result = sg.reliability(frame, items="y*", item_weights=[1, 1, 1, -2, -3], average=True)
    scores = result.tables["scores"]
    assert scores["answered"][:3].tolist() == [3, 2, 5] and scores["score"][:3].isna().tolist() == [False, True, False]
    np.testing.assert_allclose(scores["score"][2:], frame[2:] @ np.array([1, 1, 1, -2, -3]) / 5)
    assert "A score required at least 3 answers." in result.methods


@pytest.mark.parametrize(("between", "is_adjusted"), [(0.05, True), (2, False)])
def test_the_means_of_few_clusters_are_adjusted_like_r_squared(between, is_adjusted):
    frame = exactly_nested(between * np.eye(1), np.eye(1), 20, 30)
    headline, plain = (
        sg.reliability(frame, items="y0", cluster="school").tables["headline"].iloc[0],
        between / (between + 1 / 30),
    )
    assert headline["estimate"] == pytest.approx(1 - (1 - plain) * (17 / 20 if is_adjusted else 1), abs=4e-3)
