"""The secondary tables and the sentences of a latent outcome, and the tests that choose its shape."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from calibration_tools import NODES, expectation, log_likelihoods
from result_tools import by_name, prose, slopes, summary
from scipy import stats

import scalegauge as sg
from scalegauge.simulate.questionnaire import draw_scores
from scalegauge.survey import scales, shape
from scalegauge.survey.evidence import Instrument

ITEMS = [f"q{k}" for k in range(6)]


def answers(traits, seed=1, drift=0.0):
    rng, drift = np.random.default_rng(seed), np.broadcast_to(drift, 6)
    return pd.DataFrame(
        {item: 1 + draw_scores(rng, traits, np.array([-1.2, 0.6]) + k / 5 + drift[k]) for k, item in enumerate(ITEMS)}
    )


def normal(n):
    return stats.norm.ppf((np.arange(n) + 0.5) / n)


FRAME = answers(normal(600)).assign(g=np.arange(600) % 2)


@pytest.fixture(scope="module")
def fitted():
    return sg.calibrate(FRAME, items=ITEMS, rescale=[500, 100])


@pytest.fixture(scope="module")
def result(fitted):
    return sg.estimate(FRAME, calibration=fitted, cut_scores=[4, 8], labels=list("abc"), by="g")


def test_each_units_posterior_and_level(fitted, result):
    posterior = np.exp(log_likelihoods(fitted, FRAME, ITEMS).sum(axis=1)) * stats.norm.pdf(
        NODES, 0, fitted.calibration.parameters.sd
    )
    posterior /= posterior.sum(axis=1, keepdims=True)
    units, means = result.tables["units"], posterior @ NODES
    np.testing.assert_allclose(
        units[["posterior_mean", "posterior_sd"]].T, [means, np.sqrt(posterior @ NODES**2 - means**2)], atol=2e-3
    )
    chances = units.filter(like="probability=").to_numpy()
    assert units["level"].tolist() == np.array(list("abc"))[chances.argmax(axis=1)].tolist()
    assert f"{chances.max(axis=1).mean():.0%} of the units with answers are placed rightly" in prose(result)
    np.testing.assert_allclose(
        result.tables["classification"]["share_placed"], units["level"].value_counts(normalize=True).sort_index()
    )
    curve = result.curves["population"]()
    assert curve["group"].unique().tolist() == ["all", "g=0", "g=1"]
    curve = curve.query("group == 'all'")
    np.testing.assert_allclose(
        curve["density"], np.interp(curve["measure"], NODES, posterior.mean(axis=0) / 0.1), atol=2e-3
    )
    assert curve["density"].sum() * np.diff(curve["measure"])[0] == pytest.approx(1, abs=2e-3)


def test_the_levels_and_the_reporting_scale(fitted, result):
    levels, found = result.tables["levels"], result.tables["estimates"].query("group == 'all'").set_index("name")
    assert levels[["level", "max_score"]].to_numpy().tolist() == [["b", 12], ["c", 12]]
    np.testing.assert_allclose(
        [sum(expectation(fitted, item, levels["from_measure"])[0] for item in ITEMS), levels["from_score"]],
        [[4, 8]] * 2,
    )
    np.testing.assert_allclose(levels["from_scaled"], 500 + 100 * levels["from_measure"])
    columns = ["estimate", "se", "lower", "upper"]
    np.testing.assert_allclose(
        found.loc[["scaled_mean", "scaled_sd"], columns],
        100 * found.loc[["mean", "sd"], columns] + np.outer([500, 0], [1, 0, 1, 1]),
    )
    score = found.loc["expected_score"]
    assert (
        f"is {score['estimate']:.2f} out of 12 (95% interval {score['lower']:.2f} to {score['upper']:.2f})"
        in result.findings[0]
    )
    for words in (
        "show no departure",
        "Of 600 units, 600 had answers",
        "calibrated on 600 units",
        "Each subgroup of g had",
    ):
        assert words in prose(result)
    assert not any(
        words in prose(result) for words in ("no answers from", "anchored", "halo", "split item", "regressed")
    )
    assert (result.provenance["rows_used"], result.provenance["rows_left_out"]) == (600, 0)


def test_units_without_answers_are_counted(fitted):
    frame = FRAME.assign(w=1 + FRAME["g"], **FRAME[ITEMS].where(FRAME.index.to_series() % 6 > 0))
    result = sg.estimate(frame, calibration=fitted, weights="w")
    assert "no answers from 100 of 600 units" in prose(result)
    assert summary(result)[["n_respondents", "response_rate"]].tolist() == pytest.approx([500, 8 / 9])
    assert result.tables["estimates"]["n"][0] == 500


@pytest.mark.parametrize("model", ["pcm", "gpcm"])
def test_drawn_errors_of_a_calibration_have_its_covariance_and_leave_the_items_location(model):
    saved = sg.calibrate(FRAME, items=ITEMS, model=model).calibration
    instrument, places = Instrument(saved), saved.parameters.places
    draws = instrument.errors(20_000, np.random.default_rng(1))
    np.testing.assert_allclose(
        draws.var(axis=0), instrument.covariance(np.eye(places.size)).variances, rtol=0.04, atol=1e-12
    )
    if model == "pcm":
        np.testing.assert_allclose(draws[:, places.steps].sum(axis=(1, 2)), 0, atol=1e-9)
    else:
        np.testing.assert_allclose(draws[:, places.slopes] @ saved.parameters.slopes, 0, atol=1e-9)


def test_an_error_that_only_stretches_the_scale_counts_for_nothing():
    frame = FRAME.assign(x=normal(600) + np.sin(FRAME.index * 7))
    saved = sg.calibrate(frame, items=ITEMS, model="gpcm", covariates="x").calibration
    own = replace(saved.parameters, mean=0.4)

    def stretched(at):
        return replace(
            own, slopes=own.slopes / at, mean=own.mean * at[0], regression=own.regression * at, sd=own.sd * at[0]
        ).vector()

    (direction,) = slopes(stretched, np.ones(1))
    only = replace(saved, parameters=own, covariance=np.outer(direction, direction), covered=np.arange(len(direction)))
    np.testing.assert_allclose(Instrument(only).covariance(np.eye(len(direction))).variances, 0, atol=1e-9)


def test_the_score_test_of_the_shape_is_that_of_the_dense_likelihood(monkeypatch):
    frame, seen = answers(2.5 - stats.gamma.ppf(stats.norm.cdf(normal(800)), 2.5)), []
    fitted = sg.calibrate(frame, items=ITEMS)
    monkeypatch.setattr(scales, "best_shape", lambda fit: seen.append(fit) or fit)
    sg.estimate(frame, calibration=fitted)
    parameters = seen[0].fit.parameters
    z = (NODES - parameters.mean) / parameters.sd
    posterior = np.exp(log_likelihoods(fitted, frame, ITEMS).sum(axis=1) - z**2 / 2)
    scores = posterior / posterior.sum(axis=1, keepdims=True) @ np.polynomial.hermite_e.hermevander(z, 4)[:, 1:]
    explained = [own.sum(axis=0) @ np.linalg.solve(own.T @ own, own.sum(axis=0)) for own in (scores, scores[:, :2])]
    np.testing.assert_allclose(shape._misfits(seen[0]), [[explained[0] - explained[1], scores[:, 2].sum()]], rtol=0.01)

    best = shape.best_shape(seen[0])
    gain = 2 * (best.fit.loglik - seen[0].fit.loglik)
    for name, limit in (("WORTH_TRYING", explained[0] - explained[1]), ("WORTH_KEEPING", gain)):
        for factor, n_components in ((0.97, 2), (1.03, 1)):
            with monkeypatch.context() as patch:
                patch.setattr(shape, name, factor * limit)
                assert shape.best_shape(seen[0]).distribution.form.n_components == n_components


def test_a_group_of_its_own_is_counted_from_the_nearer_end(fitted):
    traits = np.append(0.5 * normal(1400) - 1.5, 0.5 * normal(600) + 2)
    for side, end in ((1, "top"), (-1, "bottom")):
        result = sg.estimate(answers(side * traits + 0.2), calibration=fitted)
        text = next(own for own in result.findings if "not normal" in own)
        assert f"own at the {end}" in text and abs(int(text.split("%")[0][-2:]) - 30) <= 2
        np.testing.assert_allclose(result.tables["shape"]["share"][::side], [0.7, 0.3], atol=0.04)


@pytest.mark.parametrize("model", ["pcm", "gpcm"])
def test_a_split_population_is_a_finding(model):
    frame = answers(np.append(0.5 * normal(700) - 1.5, 0.5 * normal(300) + 2))
    result = sg.estimate(frame, calibration=sg.calibrate(frame, items=ITEMS, model=model))
    assert "not normal: 30% of the units form a group of their own at the top." in " ".join(result.findings)
    assert "not normal" not in result.methods


@pytest.mark.parametrize("n_items", [1, 2])
def test_one_item_shows_neither_drift_nor_shape(fitted, n_items):
    result = sg.estimate(FRAME[ITEMS[:n_items]][::2], calibration=fitted)
    said = [words in prose(result) for words in ("link error", "drifted", "no departure", "likelihood ratio")]
    assert [*said, "drift" in result.tables, "rests on one item" not in prose(result)] == [n_items > 1] * 6
    assert "The mean differs from that of the calibration's own population" in result.findings[1]


def test_the_link_error_is_the_spread_of_the_drift_beyond_its_errors(fitted):
    result = sg.estimate(answers(normal(900) + 0.3, 2, [0, -0.5, 0, 0.9, 0, -0.4]), calibration=fitted)
    table, link = result.tables["drift"], summary(result)["link_error"]
    excess = np.average(table["estimate"] ** 2 - table["se"] ** 2, weights=table["se"] ** -2) * 6 / 5
    assert link == pytest.approx(np.sqrt(excess / 6), rel=0.01)
    assert (
        f"The link error from 6 items is {link:.3f}. "
        f"These became harder (+) or easier (-), in logits: 'q3' ({table['estimate'][3]:+.2f})" in prose(result)
    )
    assert by_name(result, "headline").index.tolist() == ["expected_score", "change"]


def test_the_sentences_on_self_report_quote_the_tables():
    study = sg.simulate.job_centres(500, 150, inflation_slope=0.5, inflation_sd=0.7, seed=2)
    domains = {name: f"{name}_*" for name in ("physical", "programmatic")}
    model = {"person": "centre", "facets": "mode", "reference": {"mode": "visit"}, "covariates": "responded"}
    fitted = sg.calibrate(study, items="physical_1:programmatic_10", subscales=domains, **model)
    result = sg.estimate(study, calibration=fitted, census=True, cut_scores=[24, 42], labels=list("abc"))
    tables, text = result.tables, prose(result)
    steps = tables["correction"].query("name == 'expected_score'")["estimate"]
    assert (
        "would give {:.2f}. Removing their bias gives {:.2f}, "
        "counting the other units gives {:.2f}, and both together {:.2f}.".format(*steps)
        in text
    )
    report = tables["self_report"].set_index(["scale", "name"])["estimate"]
    assert f"higher by mode 'web' than by mode 'visit': {report['physical', 'inflation']:.2f} on 'physical'" in text
    assert "Stronger units inflate more" in text and "the 150 units with mode 'visit' alone" in text
    needed = summary(result).get("visits_to_halve")
    assert (f"About {round(needed - 150, -1)} more such units" if needed else "No number of further") in text
    shares = tables["subscales"].set_index(["name", "subscale"]).loc[["share=c", "share=a"]].xs("physical", level=1)
    (top, lower, upper), bottom = shares.iloc[0][["estimate", "lower", "upper"]], shares["estimate"].iloc[1]
    assert f"the share 'c' is {top:.1%} on 'physical' (95% interval {lower:.1%} to {upper:.1%})" in text
    assert f"; the share 'a' is {bottom:.1%} on 'physical' (" in text and "share 'b' is" not in text
    levels = tables["levels"]
    np.testing.assert_allclose(
        levels["from_score"] / levels["max_score"], np.tile([24, 42], 3) / levels["max_score"][0]
    )
    assert "sd" not in tables["correction"]["name"].tolist() and "subscale_differences" not in tables


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (FRAME, {"plausible_values": -1}, "from 0 to 200"),
        (FRAME, {"cut_scores": 0}, "totals run from 0 to 12"),
        (FRAME, {"cut_scores": 12}, "totals run from 0 to 12"),
        (FRAME, {"cuts": -21}, "subtract 500 and divide by 100"),
        (FRAME.assign(w=1 * (FRAME.index == 300)), {"weights": "w"}, "Only 1 unit with weight"),
        (FRAME.assign(**dict.fromkeys(ITEMS, 1)), {}, "lowest possible"),
        (FRAME, {"self_report": {"mode": "web"}}, "needs a calibration with that facet"),
    ],
)
def test_refusals(fitted, frame, options, words):
    with pytest.raises(sg.ScalegaugeError, match=words):
        sg.estimate(frame, calibration=fitted, **options)


def test_a_finite_populations_variance_lies_between_a_samples_and_a_censuss(fitted):
    frame = FRAME.assign(share=0.3)
    sample, part, census = (
        sg.estimate(frame, calibration=fitted, cuts=0.5, **own).tables["estimates"]["se"] ** 2
        for own in ({}, {"fpc": "share"}, {"census": True})
    )
    np.testing.assert_allclose(part, 0.7 * sample + 0.3 * census)


def test_blank_absent_and_borrowed_covariates_are_said():
    frame = FRAME.assign(x=1.0 * (normal(600) + np.sin(FRAME.index * 7) > 0))
    fitted = sg.calibrate(frame, items=ITEMS, covariates="x")
    silent = frame.assign(**frame[ITEMS].where(frame["x"] == 1))
    for own, words in (
        (frame.assign(x=frame["x"].shift(3)), "A covariate is blank for 3 units"),
        (FRAME, "The data lack 'x'"),
        (silent, "All the units with answers are alike on 'x'"),
    ):
        assert words in prose(sg.estimate(own, calibration=fitted))
    assert "alike on" not in prose(sg.estimate(frame, calibration=fitted))


def test_subgroups_have_their_own_degrees_of_freedom_and_none_if_all_are_extreme(fitted):
    frame = FRAME.assign(
        g=np.where((FRAME[ITEMS] == 1).all(axis=1), "floor", np.where(FRAME.index % 100 == 50, "few", "rest"))
    )
    means = (
        sg.estimate(frame, calibration=fitted, by="g").tables["estimates"].query("name == 'mean'").set_index("group")
    )
    assert means["df"]["g=floor"] == 0 and np.isnan(means["se"]["g=floor"])
    assert 1 <= means["df"]["g=few"] <= 5 and means["n"]["g=few"] == 6
