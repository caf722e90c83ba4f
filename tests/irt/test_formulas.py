"""Priors, thresholds and errors of the item response engine that no simulation would pin."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from calibration_tools import NODES, RATED, column, expectation, jackknifed, log_chances, log_likelihoods, with_halo
from result_tools import by_name, summary
from scipy import optimize, special, stats

import scalegauge as sg
from scalegauge.irt import planning
from scalegauge.irt.answer_scales import shared_scales
from scalegauge.irt.diagnostics.links import identifies_persons
from scalegauge.irt.diagnostics.prediction import Misfit
from scalegauge.irt.diagnostics.residuals import Correlations
from scalegauge.irt.diagnostics.simulated import Replicates

ANSWERS, ITEMS = sg.simulate.questionnaire(400, 4, categories=3, sd=1.5, group_gap=0.6), ["q1", "q2", "q3", "q4"]


@pytest.fixture(scope="module")
def plain():
    return sg.calibrate(ANSWERS, items="q*")


def test_a_small_new_group_has_the_distribution_that_its_priors_and_answers_give():
    fitted = sg.calibrate(
        ANSWERS.assign(x=ANSWERS["true_measure"] + 3 * np.sin(ANSWERS.index)), items="q*", covariates="x"
    )
    new = ANSWERS.query("true_measure > 1.5").head(12).assign(x=np.arange(12.0))
    saved, nodes = fitted.calibration, 2 * NODES
    logs, x, sd = (
        log_likelihoods(fitted, new, ITEMS, nodes).sum(axis=1),
        np.arange(12) - saved.coding.centres,
        saved.parameters.sd,
    )

    def joint(at):
        return logs + stats.norm.logpdf(nodes, (at[0] + at[1] * x)[:, None], np.exp(at[2]))

    centre, widths = np.array([0, *saved.parameters.regression, np.log(sd)]), [3 * sd, 0.5 * sd / x.std(), 0.5]
    best = optimize.minimize(
        lambda at: np.sum(((at - centre) / widths) ** 2) / 2 - special.logsumexp(joint(at), axis=1).sum(), centre
    )
    mass = special.softmax(joint(best.x), axis=1).mean(axis=0)
    expected = [mass @ nodes, np.sqrt(mass @ nodes**2 - (mass @ nodes) ** 2)]
    assert sd > 1
    assert summary(sg.score(new, calibration=fitted))[["trait_mean", "trait_sd"]].tolist() == pytest.approx(
        expected, abs=1e-3
    )


def test_the_usual_reliabilities_and_their_jackknife_errors_on_a_saved_calibration(plain):
    result = sg.score(ANSWERS, calibration=plain)
    persons, found = result.tables["persons"], by_name(result)
    for name, own in (("marginal", persons), ("marginal_nonextreme", persons.query("extreme == ''"))):
        measures, errors, n = own["estimate"].to_numpy(), own["se"].to_numpy() ** 2, len(own)
        share = errors.mean() / measures.var(ddof=1)
        without = [np.log(np.delete(errors, at).mean() / np.delete(measures, at).var()) for at in range(n)]
        assert found["estimate"][name] == pytest.approx(1 - share)
        assert found["se"][name] == pytest.approx(share * np.sqrt((n - 1) * np.var(without)), rel=0.01)
        half = stats.t.ppf(0.975, n - 1) * found["se"][name] / share
        assert found.loc[name, ["lower", "upper"]].tolist() == pytest.approx(1 - share * np.exp([half, -half]))


def test_persons_who_do_not_differ_have_the_interval_of_a_variance_and_the_likelihood_of_independence():
    frame = pd.DataFrame(np.random.default_rng(0).permuted(np.tile([0, 0, 1, 1], (50, 1)), axis=1), columns=ITEMS)
    frame.iloc[:6] = np.repeat([[0, 0, 0, 1], [1, 1, 1, 0]], 3, axis=0)
    result = sg.calibrate(frame, items="q*", measure="eap")
    assert result.tables["headline"]["upper"][0] == pytest.approx(1 - np.exp(-stats.t.ppf(0.975, 49) * 0.2), abs=1e-3)
    assert summary(result)["loglik"] == pytest.approx(-50 * stats.bernoulli.entropy(frame.mean()).sum(), abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_small_sd_is_at_the_maximum_whichever_side_of_the_floor_it_lies(seed):
    frame = sg.simulate.questionnaire(3000, 4, categories=3, sd=0.1, seed=seed)
    result = sg.calibrate(frame, items="q*")
    counts, standard = frame.value_counts(ITEMS).reset_index(), np.linspace(-5, 5, 11)

    def loglik(sd):
        logs = log_likelihoods(result, counts, ITEMS, sd * standard).sum(axis=1)
        return counts["count"] @ special.logsumexp(logs + special.log_softmax(-(standard**2) / 2), axis=1)

    assert summary(result)["loglik"] > max(map(loglik, [0, 0.05, 0.08, 0.11, 0.15])) - 1e-3


@pytest.mark.parametrize("model", ["pcm", "gpcm"])
def test_an_extreme_score_moves_three_tenths_of_a_mean_slope_inward(model):
    result = sg.calibrate(ANSWERS, items="q*", model=model)
    slopes, steps = column(result, "items", "slope"), column(result, "steps").reshape(4, 2)
    measures = result.tables["persons"].groupby("extreme", observed=True)["estimate"].first()
    for end, total in (("lowest", 0.3 * slopes.mean()), ("highest", 2 * slopes.sum() - 0.3 * slopes.mean())):
        logits = np.pad(np.cumsum(slopes[:, None] * (measures[end] - steps), axis=1), ((0, 0), (1, 0)))
        assert slopes @ special.softmax(logits, axis=1) @ np.arange(3) == pytest.approx(total, abs=1e-4)


def test_the_bins_of_observed_scores_are_those_of_the_predictions_from_the_other_answers():
    frame = ANSWERS.assign(w=(1 + ANSWERS.index % 3) / np.mean(1 + ANSWERS.index % 3))
    result = sg.calibrate(frame, items="q*", weights="w")
    logs, odds = log_likelihoods(result, frame, ITEMS), np.exp(log_chances(result, frame, ITEMS))
    others = special.softmax(
        logs.sum(axis=1, keepdims=True) - logs - NODES**2 / 2 / summary(result)["variance"], axis=2
    )
    mean, square = np.moveaxis(np.einsum("rikq,riq->rik", odds, others) @ np.vander(np.arange(3), 3)[:, 1::-1], 2, 0)
    located = np.transpose(
        [np.interp(own, expectation(result, item, NODES)[0], NODES) for item, own in zip(ITEMS, mean.T, strict=True)]
    )
    weights = frame["w"].to_numpy().repeat(4)
    centre, spread = (
        np.average(located.ravel(), weights=weights),
        np.sqrt(np.cov(located.ravel(), aweights=weights, bias=True)),
    )
    bins = np.searchsorted(stats.norm.ppf(np.arange(1, 7) / 7, centre, spread), located[:, 1])
    terms = pd.DataFrame(
        {"n": 1, "observed": frame["q2"], "mean": 1 + mean[:, 1], "variance": (square - mean**2)[:, 1]}
    )
    sums = terms.mul(frame["w"], axis=0).groupby(bins).sum()
    means, found = sums.div(sums["n"], axis=0), result.curves["observed_scores"]().query("item == 'q2'")
    half = 1.959964 * np.sqrt(means["variance"] / sums["n"] * np.mean(frame["w"] ** 2))
    expected = [
        sums["n"].round(),
        means["observed"],
        (means["mean"] - half).clip(1),
        (means["mean"] + half).clip(upper=3),
    ]
    np.testing.assert_allclose(found[["n", "observed", "lower", "upper"]].T, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("q3", "n", "is_flagged"), [(0.31, 5000, True), (0.29, 5000, False), (0.45, 45, True), (0.45, 43, False)]
)
def test_a_dependent_pair_lies_far_and_clearly_above_the_mean(q3, n, is_flagged):
    """Three tests need z = 2.128."""
    found = Correlations(np.full((3, 3), n), np.array([[np.nan, 0, q3], [0, np.nan, 0], [q3, 0, np.nan]]))
    assert [own[0] for own in found.pairs()] == [0, 2, is_flagged]
    assert is_flagged == (q3 > 0.3 and (np.arctanh(q3) - np.arctanh(q3 / 3)) * np.sqrt(n - 3) > 2.128)


def test_a_misfit_is_judged_against_the_median_where_all_are_shifted():
    errors, ones = np.full(5, 0.01), np.ones(5)
    assert Misfit(np.array([2.15, 2.05, 1.5, 1.5, 1.5]), errors, ones, errors).kinds.tolist() == ["noisy", *[""] * 4]
    assert Misfit(ones, errors, np.array([0.29, 0.31, 0.5, 0.5, 0.5]), errors).kinds.tolist() == ["weak", *[""] * 4]


def test_simulated_limits_are_order_statistics():
    draws = np.arange(1.0, 40)[:, None, None] * np.ones((2, 1))
    assert Replicates(draws, np.empty(0)).limits(0.9)[:, 0, 0] == pytest.approx([2, 38])


@pytest.mark.parametrize(
    ("n_pairs", "n_single", "expected"), [(4, 0, False), (5, 0, True), (5, 2, False), (15, 10, True), (12, 10, False)]
)
def test_a_column_identifies_persons_if_its_ties_are_even_or_beyond_chance(n_pairs, n_single, expected):
    codes = np.append(np.arange(n_pairs).repeat(2), n_pairs + np.arange(n_single))
    assert identifies_persons(np.append(codes, [-1, 0]), np.append(np.arange(len(codes)) % 2, [0, -1])) == expected


def test_a_quarter_of_the_answered_items_make_a_scale():
    def widened(n_narrow):
        ends = np.array([(0, 4), *[(1, 4)] * n_narrow, *[(np.nan, np.nan)] * 3])
        return shared_scales(ends, lambda item, answer: 500)[1, 0] == 0

    assert widened(3) and not widened(4)


def test_a_projection_under_a_halo_is_the_sum_over_both_ratings(plain):
    projection = replace(planning.Projection.of(plain.calibration), mean=0.7, halo=0.9)
    standard, fine = np.linspace(-5, 5, 41), np.linspace(-12, 12, 481)
    totals = np.ones((len(fine), 1))
    for own in np.exp(log_chances(plain, ANSWERS[:1], ITEMS, fine))[0]:
        totals = np.array([np.convolve(*pair) for pair in zip(totals, own.T, strict=True)])
    rating = special.softmax(-(((fine - 0.7 - projection.sd * standard[:, None]) / 0.9) ** 2) / 2, axis=1) @ totals
    joint = np.array([np.convolve(own, own) for own in rating]) * special.softmax(-(standard**2) / 2)[:, None]
    measures = np.interp(np.clip(np.arange(17), 0.3, 15.7), 2 * totals @ np.arange(9), fine)
    covariance = np.cov([standard.repeat(17), np.tile(measures, 41)], aweights=joint.ravel())
    assert projection.reliability(4, 2) == pytest.approx(covariance[0, 1] ** 2 / covariance.diagonal().prod(), abs=1e-4)


@pytest.mark.parametrize("n_ratings", [1, 2, 3, 4, 6])
def test_the_stand_in_for_long_tests_holds_under_a_strong_halo(plain, n_ratings, monkeypatch):
    projection = replace(planning.Projection.of(plain.calibration), mean=0.7, halo=0.9)
    exact = projection.reliability(100, n_ratings)
    monkeypatch.setattr(planning, "MOST_SCORES", 0)
    assert projection.reliability(100, n_ratings) == pytest.approx(exact, abs=1e-3)


def test_a_projection_counts_what_the_covariates_explain_and_the_facets_mean():
    frame = sg.simulate.raters(300, 3, n_items=3, severities=[0, 1, 2]).assign(x=lambda own: own["true_measure"] > 0)
    options = ({}, {"covariates": "x", "reference": {"rater": "r1"}})
    centred, moved = (sg.calibrate(frame, **RATED, **own) for own in options)
    first, second = (planning.Projection.of(own.calibration) for own in (centred, moved))
    explained = column(moved, "regression")[0] ** 2 * frame["x"].var(ddof=0)
    assert second.sd**2 == pytest.approx(summary(moved)["variance"] + explained)
    assert second.reliability(6, 2) == pytest.approx(first.reliability(6, 2), abs=0.01)
    assert second.mean == pytest.approx(-column(moved, "facets").mean())


def test_the_error_of_a_correlation_under_a_halo_is_near_that_of_the_persons_influences():
    thetas = np.random.default_rng(5).multivariate_normal([0, 0], [[1, 0.2], [0.2, 1]], 200).repeat(4, axis=1)
    frame = with_halo(0.9, 200, 8, thetas=thetas).assign(psu=lambda own: own["person"] % 5)
    options = RATED | {"subscales": {"a": "c0:c3", "b": "c4:c7"}}
    found = column(sg.calibrate(frame, psu="psu", **options), "correlations", "se")
    assert found == pytest.approx(jackknifed(frame, "correlations", **options), rel=0.05)


def test_graded_measures_solve_the_score_equation_to_the_cube_of_the_last_step():
    frame = sg.simulate.questionnaire(500, 5, graded=True, slopes=np.linspace(0.8, 2.5, 5))
    result = sg.calibrate(frame, items="q*", model="grm")
    inner = result.tables["persons"]["extreme"] == ""
    measures, scores = column(result, "persons")[inner], frame.filter(regex=r"q\d").to_numpy(int)[inner]
    steps = np.pad(column(result, "steps").reshape(5, 3), ((0, 0), (1, 1)), constant_values=(-99, 99))
    slopes = column(result, "items", "slope")
    below, above = (special.expit(slopes * (measures[:, None] - steps[np.arange(5), scores - own])) for own in (1, 0))
    information = (below * (1 - below) + above * (1 - above)) @ slopes**2
    np.testing.assert_allclose((1 - below - above) @ slopes / information, 0, atol=5e-6)


def test_a_new_groups_reliability_is_that_under_its_own_distribution(plain):
    new = sg.simulate.questionnaire(1500, 4, categories=3, sd=0.7, seed=2)
    scored, anchored = sg.score(new, calibration=plain), sg.calibrate(new, items="q*", anchor=plain)
    np.testing.assert_allclose(column(scored, "coefficients"), column(anchored, "coefficients"), atol=3e-3)
