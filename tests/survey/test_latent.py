"""Latent outcomes: against a textbook computation, numerical derivatives, and simulated truth."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import softmax

import scalegauge as sg
from scalegauge.irt.source import Source
from scalegauge.simulate.job_centres import true_values
from scalegauge.survey import links, population

ITEMS = [f"physical_{k}" for k in (1, 2, 3, 4)] + [f"programmatic_{k}" for k in (1, 2)]
MODEL = {"person": "centre", "items": ITEMS, "facets": "mode", "reference": {"mode": "visit"}}
STUDY = sg.simulate.job_centres(500, 120, seed=3)


def calibrated(frame=STUDY, **options):
    return sg.calibrate(frame, **MODEL | {"covariates": ["urban", "responded"]} | options)


@pytest.fixture(scope="module")
def calibration():
    return calibrated(subscales={"physical": ITEMS[:4]})


def rows(frame, calibration, table="estimates", key="group", **options):
    return sg.estimate(frame, calibration=calibration, **options).tables[table].set_index(["name", key])


def moved(result, **changes):
    return replace(result, calibration=replace(result.calibration, **changes))


def textbook(calibration, cut_score):
    """Each centre's posterior on a very fine grid, from the partial credit model written out."""
    saved = calibration.calibration
    parameters, nodes = saved.parameters, np.arange(-7, 7, 0.004)
    effects = dict(zip(saved.coding.facets[0].levels, parameters.effects, strict=True))

    def chances(item, theta):
        steps = parameters.steps[item, : parameters.tops[item]]
        return softmax(np.multiply.outer(theta, np.arange(len(steps) + 1)) - np.cumsum([0, *steps]), axis=-1)

    def total(theta):
        return sum(chances(item, theta) @ np.arange(top + 1) for item, top in enumerate(parameters.tops))

    cut = brentq(lambda theta: total(theta) - cut_score, -5, 5)
    nodes = nodes + cut + 0.002
    centres = STUDY.drop_duplicates("centre")
    means = (centres[["urban", "responded"]].to_numpy() - saved.coding.centres) @ parameters.regression
    posterior = np.exp(-((nodes - means[:, None]) ** 2) / (2 * parameters.sd**2))
    for mode, answers in STUDY.groupby("mode"):
        for item, name in enumerate(ITEMS):
            given = answers.dropna(subset=name)
            scores = (given[name] - saved.coding.lowest[item]).astype(int)
            posterior[given["centre"] - 1] *= chances(item, nodes - effects[mode]).T[scores]
    posterior /= posterior.sum(axis=1, keepdims=True)
    return nodes, posterior, total(nodes), nodes >= cut


def test_estimates_and_level_chances_are_the_textbook_integrals(calibration, monkeypatch):
    monkeypatch.setattr(links, "link_for", lambda *given: None)  # self-report keeps its calibrated effect
    monkeypatch.setattr(links, "FEWEST_LINKING", 1000)
    nodes, posterior, totals, above = textbook(calibration, 7)
    result = sg.estimate(STUDY, calibration=calibration, cut_scores=7, labels=["low", "high"])
    found = result.tables["estimates"].set_index("name")["estimate"]
    density = posterior.mean(axis=0)
    expected = [
        density @ nodes,
        np.sqrt(density @ nodes**2 - (density @ nodes) ** 2),
        density @ totals,
        density @ above,
    ]
    assert list(found[["mean", "sd", "expected_score", "share=high"]]) == pytest.approx(expected, abs=5e-4)
    high = posterior @ above
    np.testing.assert_allclose(result.tables["units"]["probability=high"], high, atol=5e-4)
    accuracy = np.maximum(high, 1 - high)[result.tables["units"]["has_answers"]].mean()
    assert result.tables["summary"].set_index("name")["value"]["accuracy"] == pytest.approx(accuracy, abs=5e-4)
    assert pickle.loads(pickle.dumps(result)).curves["population"]()["density"].max() > 0.3


@pytest.mark.parametrize("model", ["pcm", "gpcm", "grm"])
@pytest.mark.parametrize("visits", [0, 60])
def test_the_calibration_error_is_the_delta_method(model, visits):
    """Give the calibration an error in one direction, and compare with moving it that way."""
    fitted = calibrated(model=model, subscales={"physical": ITEMS[:4]})
    saved, places = fitted.calibration, fitted.calibration.parameters.places
    new = sg.simulate.job_centres(150, visits, seed=4)  # without visits, the non-respondents rest on the calibration
    direction = np.random.default_rng(0).normal(0, 0.3, len(saved.covered))
    errors = np.zeros(places.size)
    errors[saved.covered] = 1
    errors[places.steps[0]] = 0  # as if anchored, so that the error is taken as it stands

    fitted = moved(fitted, traits={}, source=Source())

    def everything(step=0.0, size=0.0):
        vector = saved.parameters.vector()
        vector[saved.covered] += step * direction
        changes = {
            "parameters": saved.parameters.with_vector(vector),
            "covariance": size * np.outer(direction, direction),
        }
        options = {"cut_scores": [4, 8], "by": "urban", "quantiles": 0.3}
        tables = sg.estimate(new, calibration=moved(fitted, errors=errors, **changes), **options).tables
        names = ["estimates", "differences", "subscales", "correction", *["self_report"] * bool(visits)]
        return pd.concat([tables[name] for name in names])

    slopes = (everything(1e-3)["estimate"] - everything(-1e-3)["estimate"]) / 2e-3
    added = everything(size=1)["se"] ** 2 - everything()["se"] ** 2
    np.testing.assert_allclose(np.sqrt(added), slopes.abs(), atol=2e-3)


def test_the_sampling_error_is_the_jackknife_of_the_whole_fit(calibration, monkeypatch):
    monkeypatch.setattr(population.Fitted, "own_priors", np.zeros(1))  # what a prior leaves open is no sampling error
    exact = moved(calibration, covariance=0 * calibration.calibration.covariance, subscales={}, source=Source())
    frame = sg.simulate.job_centres(400, 200, seed=5)
    frame = frame.assign(block=frame["centre"] % 20, w=1 + frame["centre"] % 3)
    options = {"weights": "w", "psu": "block", "by": "urban", "cuts": 0.5, "rake": {"urban": {0: 0.3, 1: 0.7}}}
    left_out = [rows(frame[frame["block"] != block], exact, **options)["estimate"] for block in range(20)]
    np.testing.assert_allclose(rows(frame, exact, **options)["se"], np.sqrt(19 * np.var(left_out, axis=0)), rtol=0.06)


def test_the_origin_changes_no_standard_error(calibration):
    other = calibrated(origin="items")
    np.testing.assert_allclose(*(rows(STUDY, each, cut_scores=6)["se"] for each in (calibration, other)), rtol=2e-3)


def test_a_new_population_and_its_subgroups_are_not_shrunk(calibration):
    new = sg.simulate.job_centres(6000, 0, response_rate=1, urban_gap=2, seed=6)
    new = new.assign(place=new["urban"], urban=0)
    found = rows(new, calibration := moved(calibration, subscales={}, source=Source()), by="place")
    gap = found.loc[("mean", "place=1"), "estimate"] - found.loc[("mean", "place=0"), "estimate"]
    posteriors = sg.estimate(new, calibration=calibration).tables["units"]["posterior_mean"]
    assert gap == pytest.approx(2, abs=0.15)
    assert np.diff(posteriors.groupby(new["place"]).mean())[0] < 1.7


def floored(n_persons, tail=1.0):
    """Half the persons answer nothing rightly. `tail` stretches the trait among them."""
    rng, hardness = np.random.default_rng(0), np.linspace(1.8, 4.2, 12)
    groups = {"g": rng.integers(2, size=n_persons), "h": rng.integers(3, size=n_persons)}
    traits = rng.normal(2 * groups["g"] + 0.3 * groups["h"] - 1.8, 2.2)
    traits += (tail - 1) * np.minimum(traits + 1, 0)
    right = traits[:, None] + rng.logistic(size=(n_persons, 12)) > hardness
    return pd.DataFrame(1 * right).add_prefix("q").assign(**groups), traits - hardness.mean()


def test_the_whole_is_the_weighted_mean_of_each_columns_subgroups():
    frame = floored(1500, 0.3)[0].assign(w=lambda own: 1 + own.index % 3)
    found = rows(frame, sg.calibrate(frame, items="q*"), by=["g", "h"], weights="w", cut_scores=4)["estimate"]
    for column in "gh":
        shares = frame.groupby(column)["w"].sum().rename(f"{column}={{}}".format) / frame["w"].sum()
        for name in ("mean", "expected_score", "share=4 or more"):
            assert found[name][shares.index] @ shares == pytest.approx(found[name, "all"], abs=1e-8)


def test_many_small_subgroups_do_not_widen_the_whole():
    frame = floored(300)[0].assign(school=np.arange(300) // 10)
    fitted = sg.calibrate(frame, items="q*")
    pd.testing.assert_frame_equal(rows(frame, fitted, by="school").query("group == 'all'"), rows(frame, fitted))


@pytest.mark.parametrize("tail", [0.5, 1.5])
def test_intervals_cover_when_the_tail_below_a_floor_is_not_the_fitted_one(tail):
    frame, traits = floored(4000, tail)
    fitted = sg.calibrate(frame, items="q*", origin="items")
    found = rows(frame, fitted, quantiles=0.1).xs("all", level="group")
    for name, true in {"mean": traits.mean(), "sd": traits.std(), "quantile=0.1": np.quantile(traits, 0.1)}.items():
        assert found.loc[name, "lower"] < true < found.loc[name, "upper"]
    totals = frame.filter(like="q").sum(axis=1)
    assert found.loc["expected_score", "se"] == pytest.approx(totals.sem(), rel=0.05)


def test_a_calibration_on_persons_who_were_alike_does_not_narrow_a_new_population(calibration):
    flat = moved(calibration, parameters=replace(calibration.calibration.parameters, sd=0.01), subscales={})
    np.testing.assert_allclose(rows(STUDY, flat)["estimate"], rows(STUDY, calibration)["estimate"], atol=0.01)


def test_the_correction_undoes_each_bias():
    study = sg.simulate.job_centres(6000, 1500, seed=7)
    steps = rows(study, calibrated(study, items="physical_1:programmatic_10"), "correction", "step")["estimate"]
    flattered = study.assign(true_measure=study["true_measure"] + 0.6)
    cases = [flattered.query("responded == 1"), study.query("responded == 1"), flattered, study]
    expected = [true_values(each)["expected_score"] for each in cases]
    assert list(steps["expected_score"].index) == ["naive", "adjusted for SDR", "adjusted for SNR", "adjusted for both"]
    assert list(steps["expected_score"]) == pytest.approx(expected, abs=0.5)


def test_self_reports_alone_show_their_bias_before_it_is_removed(calibration):
    web = STUDY.query("mode == 'web'")
    steps = rows(web, calibration, "correction", "step")["estimate"]["expected_score"]
    assert list(steps.index) == ["naive", "adjusted for SDR", "adjusted for SNR", "adjusted for both"]
    assert steps["naive"] == pytest.approx((web[ITEMS].mean() - calibration.calibration.coding.lowest).sum(), abs=0.02)
    assert steps["adjusted for SDR"] < steps["naive"] - 1


def test_plausible_values_pooled_by_rubin_agree_with_a_census(calibration):
    result = sg.estimate(STUDY, calibration=moved(calibration, subscales={}), census=True, plausible_values=120)
    draws, mean = result.tables["units"].filter(regex=r"^pv\d"), result.tables["estimates"].iloc[0]
    assert draws.mean().mean() == pytest.approx(mean["estimate"], abs=0.3 * mean["se"])
    assert draws.mean().std() == pytest.approx(mean["se"], rel=0.2)
    assert draws.std().mean() == pytest.approx(result.tables["estimates"]["estimate"][1], rel=0.03)


def test_a_saved_calibration_rescaled_weights_and_row_order_change_nothing(calibration, tmp_path):
    calibration.save(tmp_path / "saved.json")
    frame = STUDY.assign(w=1 + STUDY["centre"] % 4)
    changed = frame.assign(w=frame["w"] * 1e6).sample(frac=1, random_state=0)
    options = {"weights": "w", "by": "urban", "cut_scores": 6}
    pd.testing.assert_frame_equal(
        rows(frame, calibration, **options), rows(changed, tmp_path / "saved.json", **options)
    )


def test_cells_predict_the_units_without_answers_as_a_covariate_does():
    fitted = calibrated(covariates="responded")
    saved = fitted.calibration
    flat = moved(fitted, parameters=replace(saved.parameters, regression=np.zeros(1)))
    found = rows(STUDY.assign(cell=STUDY["responded"], responded=1), flat, cells="cell")["estimate"]
    np.testing.assert_allclose(found, rows(STUDY, fitted)["estimate"], atol=2e-3)


@pytest.mark.parametrize("where", ["region=1", "urban!=0"])
def test_a_subpopulation_is_that_subgroup_with_the_design_kept_whole(calibration, where):
    frame = STUDY.assign(region=STUDY["centre"] // 7 % 3, school=STUDY["centre"] // 7, w=1 + STUDY["centre"] % 4)
    options = {"weights": "w", "psu": "school", "cut_scores": 6, "rake": {"region": {0: 0.2, 1: 0.3, 2: 0.5}}}
    column = where.rstrip("!=01")
    result = sg.estimate(frame, calibration=calibration, where=where, **options)
    grouped = sg.estimate(frame, calibration=calibration, by=column, **options)
    for name in ("estimates", "subscales"):
        expected = grouped.tables[name].query(f"group == '{column}=1'").assign(group="all").reset_index(drop=True)
        pd.testing.assert_frame_equal(result.tables[name], expected, rtol=1e-4)
    summary = result.tables["summary"].set_index("name")["value"]
    assert summary["n_persons"] == frame.loc[frame[column] == 1, "centre"].nunique()
    assert summary["n_psus"] == frame["school"].nunique()


def test_units_outside_a_subpopulation_need_no_place_in_the_design(calibration):
    frame = STUDY.assign(school=(STUDY["centre"] // 7).where(STUDY["centre"] > 20), real=1 * (STUDY["centre"] > 20))
    found = rows(frame, calibration, psu="school", where="real=1")
    pd.testing.assert_frame_equal(found, rows(frame.query("real == 1"), calibration, psu="school"))


def test_a_condition_on_rows_keeps_those_answers_of_each_unit(calibration):
    web = STUDY.query("mode == 'web'")
    pd.testing.assert_frame_equal(rows(STUDY, calibration, where="mode=web"), rows(web, calibration))


def test_without_a_mode_the_correction_has_only_its_step_for_nonresponse():
    result = sg.estimate(STUDY, calibration=calibrated(facets=None, reference=None))
    steps = result.tables["correction"].query("name == 'mean'")
    assert list(steps["step"]) == ["naive", "adjusted for SNR"]
    assert list(steps["estimate"]) == pytest.approx([0, result.tables["estimates"]["estimate"][0]], abs=1e-3)


def test_uncorrected_nonresponse_is_pointed_out():
    cautions = sg.estimate(STUDY, calibration=calibrated(covariates=None)).cautions
    assert any("not corrected for non-response" in note for note in cautions)


def test_scores_go_back_to_every_row(calibration, tmp_path):
    sg.estimate(STUDY, calibration=calibration, cuts=0, plausible_values=2).save_scores(tmp_path / "units.csv")
    saved = pd.read_csv(tmp_path / "units.csv")
    assert saved["centre"].tolist() == STUDY["centre"].tolist()
    assert (saved.groupby("centre")["pv2"].nunique() == 1).all()
    assert saved["pv1"].corr(saved["true_measure"]) > 0.35


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (STUDY, {"cut_scores": 40}, "totals run from 0 to 12"),
        (STUDY, {"cuts": 30}, "use --cut-scores"),
        (STUDY, {"cuts": 0, "cut_scores": 5}, "once"),
        (STUDY, {"by": "mode"}, "'mode' differs between the rows of centre"),
        (STUDY, {"self_report": {"mode": "visit"}}, "--reference"),
        (STUDY.drop(columns="responded"), {}, "'responded', which the data lack"),
        (STUDY.query("mode == 'web'"), {"cells": "responded"}, "Nobody responded in the cell 'responded=0'"),
        (STUDY.assign(**dict.fromkeys(ITEMS[::2], 4), **dict.fromkeys(ITEMS[1::2], 1)), {}, "highest possible"),
    ],
)
def test_refusals(calibration, frame, options, words):
    with pytest.raises(sg.ScalegaugeError, match=words):
        sg.estimate(frame, calibration=calibration, **options)


def test_a_subscales_levels_are_named_for_its_own_scores():
    calibration = calibrated(subscales={"physical": ITEMS[:4], "programmatic": ITEMS[4:]})
    result = sg.estimate(STUDY, calibration=calibration, cut_scores=[5, 9])  # of 12; the subscales' tops are 8 and 4
    names = ["under 3.33", "3.33 to under 6", "6 or more", "under 1.67", "1.67 to under 3", "3 or more"]
    shares = result.tables["subscales"].query("name.str.startswith('share')")
    assert list(shares["name"]) == [f"share={name}" for name in names]
    assert list(result.tables["levels"]["level"]) == ["5 to under 9", "9 or more", *names[1:3], *names[4:]]
    assert f"highest level is {shares['estimate'].iloc[2]:.1%} at '6 or more' on 'physical'" in result.findings[1]
    panels = [axes.get_xlabel() for axes in result.plots()["subscale_shares"].axes]
    assert panels == ["Share: level 1", "Share: level 2", "Share: level 3"]
    named = sg.estimate(STUDY, calibration=calibration, cut_scores=[5, 9], labels=["a", "b", "c"])
    assert list(named.tables["subscales"]["estimate"]) == list(result.tables["subscales"]["estimate"])
    assert "the share 'c' is" in named.findings[1]


def test_subgroups_that_correct_for_nonresponse_are_said_to():
    result = sg.estimate(STUDY, calibration=calibrated(covariates=None), by="urban")
    assert any("that have the same urban" in note for note in result.cautions)
    assert not any("not corrected" in note for note in result.cautions)
