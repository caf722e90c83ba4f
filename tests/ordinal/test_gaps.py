"""Missing answers under --ordinal: the expected counts, the estimates and their standard errors."""

import numpy as np
import pandas as pd
import pytest
from ordinal_tools import dwls
from scipy.special import expit

import scalegauge as sg
from scalegauge.composite.ordinal import completion
from scalegauge.composite.ordinal.crosstabs import Categories, Crosstabs
from scalegauge.composite.ordinal.expected import blocks_with_gaps, terms
from scalegauge.composite.ordinal.posterior import LatentModel, Posterior
from scalegauge.numerics import blocks


def skipping(frame, driver=None):
    """The chance of skipping each item but the first rises with `driver`: from 5% to 82% with the first answer."""
    others, chance = frame.columns[2:], expit(1.5 * (frame["y1"] if driver is None else driver).to_numpy() - 4.5)
    skips = np.random.default_rng(1).random((len(frame), len(others))) < chance[:, None]
    return frame.assign(**frame[others].mask(skips))


def analyse(frame, **options):
    return sg.reliability(frame, items="y*", ordinal=True, **options)


def coefficients(frame, **options):
    return analyse(frame, **options).tables["coefficients"].set_index("name")


def test_expected_counts_equal_those_of_simulated_clusters_with_the_same_answers():
    first = np.array([[1, np.nan, np.nan], [np.nan, 0, np.nan], [0, np.nan, 2]])
    answers = np.vstack([first, np.repeat([[0], [1], [2]], 3, axis=1)])
    crosstabs = Crosstabs(Categories.of(answers), np.repeat([0, 1], 3), np.array([1, 2, 1.5, 1, 1, 1]))
    cuts, correlations = (
        np.array([[0, 0.9], [0.2, 1], [-0.8, 0.1]]),
        np.array([0.2, 0.55])[:, None, None] + np.zeros((3, 3)),
    )
    correlations += np.array([0.2, 0.45])[:, None, None] * np.eye(3)
    model, (block,), sites = LatentModel.near(cuts, correlations), blocks_with_gaps(crosstabs), np.zeros((2, 3, 3))
    for _ in range(10):
        sites = Posterior(model, sites, block.sizes).better_sites(block.ranks)
    times = np.array([1.0, 0])
    pieces = terms(crosstabs, block, Posterior(model, sites, block.sizes))
    found = crosstabs.counts(times) + sum(piece.counts(crosstabs, times) for piece in pieces)

    covariance = np.kron(np.ones((3, 3)), correlations[0]) + np.kron(np.eye(3), correlations[1] - correlations[0])
    latent = np.random.default_rng(0).multivariate_normal(np.zeros(9), covariance, 1_000_000).reshape(-1, 3, 3)
    drawn = sum(latent > cut for cut in cuts.T)
    marks = np.eye(3)[drawn[((drawn == first) | np.isnan(first)).all(axis=(1, 2))]]
    cells = np.einsum("nria,nsjb->rsijab", marks, marks)[:, :, crosstabs.first, crosstabs.second] / len(marks)
    weights = crosstabs.row_weights[:3]
    between = crosstabs.pair_weights[0] * (np.outer(weights, weights) - np.diag(weights**2))
    for tables, pairs in zip(found, (between, np.diag(weights)), strict=True):
        np.testing.assert_allclose(tables / pairs.sum(), np.tensordot(pairs, cells) / pairs.sum(), atol=0.006)


@pytest.mark.parametrize("design", [(12_000, 1), (1500, 8)])
def test_gaps_that_follow_another_answer_leave_the_estimates_as_they_were(design):
    """Pairwise tables lower each omega here by .03 or more."""
    frame = sg.simulate.ordered(*design, icc=0.2, residual_between=0.05)
    options, truth = {"cluster": "school"} if design[1] > 1 else {}, pd.Series(frame.attrs["truth"])
    whole, found = (analyse(each, **options).tables for each in (frame, skipping(frame)))
    estimates = found["coefficients"].set_index("name").loc[truth.index]
    assert ((estimates["estimate"] - truth).abs() < 3 * estimates["se"]).all()
    np.testing.assert_allclose(found["coefficients"]["estimate"], whole["coefficients"]["estimate"], atol=0.01)
    np.testing.assert_allclose(found["items"]["mean"], whole["items"]["mean"], atol=0.02)


def test_gaps_may_follow_the_answers_of_other_rows_in_the_cluster():
    frame = sg.simulate.ordered(1500, 6, icc=0.4, residual_between=0.1)
    gappy = skipping(frame, 0.5 + frame.groupby("school")["y1"].transform("mean"))
    whole, found = (coefficients(each, cluster="school")["estimate"] for each in (frame, gappy))
    np.testing.assert_allclose(found, whole, atol=0.012)


def test_gaps_do_not_draw_the_correlations_toward_a_few_factors():
    """Six pairs of items, with nothing in common across pairs."""
    pairs = [sg.simulate.ordered(3000, 1, loadings=(0.9, 0.9), seed=seed).iloc[:, 1:] for seed in range(6)]
    answers = np.hstack(pairs)
    gappy = np.where(np.random.default_rng(0).random(answers.shape) < 0.25, np.nan, answers)
    whole, found = (dwls(each).correlations[0] for each in (answers, gappy))
    assert np.diag(found - whole, 1)[::2].mean() == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("design", [(600, 1), (100, 6)])
def test_standard_errors_count_the_missing_information(design):
    """Were the completed tables taken for data, omega's would be about 0.6 of the bootstrap's."""
    frame, options = skipping(sg.simulate.ordered(*design, icc=0.3)), {"cluster": "school"} if design[1] > 1 else {}
    default, resampled = (
        coefficients(frame, interval=each, replicates=100, **options) for each in ("delta", "bootstrap")
    )
    np.testing.assert_allclose(default["se"], resampled["se"], rtol=0.2)


def test_the_size_of_the_blocks_does_not_matter(monkeypatch):
    frame = sg.simulate.ordered(20, (1, 9), icc=0.3, missing=0.2)
    whole = coefficients(frame, cluster="school")
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 300)
    pd.testing.assert_frame_equal(coefficients(frame, cluster="school"), whole, atol=1e-5)


def test_the_methods_say_how_gaps_were_handled():
    frame = sg.simulate.ordered(200, 1, missing=0.1)
    assert "missing at random" in analyse(frame).methods
    assert "missing at random" not in (listwise := analyse(frame, missing="listwise").methods)
    assert "from the complete rows" in listwise


def test_estimates_that_have_not_settled_are_not_reported(monkeypatch):
    monkeypatch.setattr(completion, "MOST_STEPS", 2)
    with pytest.raises(sg.FitError, match="did not settle"):
        analyse(skipping(sg.simulate.ordered(300, 1)))
