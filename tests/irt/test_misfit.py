"""Misfit by prediction from the other answers: against plain integration, on sound data, and on planted faults."""

import numpy as np
import pytest
from calibration_tools import NODES, RATED, column, log_chances, log_likelihoods, says, summary, with_halo
from numpy.testing import assert_allclose
from scipy.special import softmax

import scalegauge as sg
from scalegauge.irt.diagnostics.prediction import Misfit

CRITERIA, SCORES = ["c1", "c2", "c3"], np.arange(3)


def slope_and_z(rows):
    centred = rows["mean"] - np.average(rows["mean"], weights=rows["w"])
    excess, spread = (rows["w"] * centred * (rows["answer"] - rows["mean"])).sum(), (rows["w"] * centred**2).sum()
    return 1 + excess / spread, excess / np.sqrt((rows["w"] * rows["variance"] * centred**2).sum())


@pytest.mark.parametrize(("options", "per_person"), [(RATED, 2), (RATED | {"weights": "w"}, 3), ({"items": "c*"}, 1)])
def test_noise_and_discrimination_are_those_of_the_predictions_from_the_other_answers(options, per_person):
    frame = sg.simulate.raters(150, 4, per_person, n_items=3, categories=3)
    weights = 1.0 + frame["person"] % 3 * ("weights" in options)
    frame = frame.assign(w=weights / weights.mean())
    result, person = sg.calibrate(frame, **options), frame["person"].factorize()[0]
    logs, odds = log_likelihoods(result, frame, CRITERIA), np.exp(log_chances(result, frame, CRITERIA))
    whole = (np.eye(150)[person].T @ logs.sum(axis=1))[person] - NODES**2 / 2 / summary(result)["variance"]
    predicted, kish = np.einsum("rikq,riq->rik", odds, softmax(whole[:, None] - logs, axis=2)), np.mean(frame["w"] ** 2)
    long = frame.melt(["rater", "w"], CRITERIA, "item", "answer").assign(mean=(predicted @ SCORES).T.ravel())
    long = long.assign(answer=long["answer"] - 1, variance=(predicted @ SCORES**2).T.ravel() - long["mean"] ** 2)
    long = long.eval("squares = w * (answer - mean)**2").eval("expected = w * variance")
    for table, key in (("items", "item"), ("facets", "rater"))[: 1 + ("facets" in options)]:
        sums, found = long.groupby(key)[["squares", "expected"]].sum(), result.tables[table]
        assert_allclose(found["noise"], sums["squares"] / sums["expected"], rtol=1e-3)
        root, z = np.cbrt(found["infit"]) - 1, found["infit_z"]
        q = (3 * z - np.sign(z) * np.sqrt(9 * z**2 - 36 * root)) / 2 * np.sqrt(kish)
        assert_allclose(found["noise_z"], (np.cbrt(found["noise"]) - 1) * 3 / q + q / 3, atol=1e-6)
    slopes = np.array([slope_and_z(rows) for _, rows in long.groupby("item")]) / [1, np.sqrt(kish)]
    assert_allclose(result.tables["items"][["discrimination", "discrimination_z"]], slopes, atol=2e-3)
    if "facets" in options:
        others, means = softmax(whole - logs.sum(axis=1), axis=1), SCORES @ odds
        typical = means.sum(axis=1) @ softmax(-(NODES**2) / 2 / summary(result)["variance"])
        mean = (others * means.sum(axis=1)).sum(axis=1)
        variance = (others * ((SCORES**2 @ odds - means**2).sum(axis=1) + means.sum(axis=1) ** 2)).sum(axis=1) - mean**2
        totals = frame.assign(answer=frame[CRITERIA].sum(axis=1) - 3 - typical, mean=mean - typical, variance=variance)
        scatter = max(frame["w"] @ (totals["answer"] - totals["mean"]) ** 2 / (frame["w"] @ variance), 1)
        slopes = np.array([slope_and_z(rows) for _, rows in totals.groupby("rater")]) / [1, np.sqrt(kish * scatter)]
        assert_allclose(result.tables["facets"][["discrimination", "discrimination_z"]], slopes, atol=2e-3)


@pytest.mark.parametrize("model", ["pcm", "gpcm"])
def test_a_persons_noise_allows_for_their_own_measure(model):
    frame = sg.simulate.questionnaire(200, 6, slopes=np.linspace(0.7, 1.4, 6))
    result = sg.calibrate(frame, items="q*", model=model)
    persons, slopes, steps = result.tables["persons"], column(result, "items", "slope"), column(result, "steps")
    logits = slopes[:, None] * (persons["estimate"].to_numpy()[:, None, None] - steps.reshape(6, 3))
    odds = softmax(np.pad(logits.cumsum(axis=2), ((0, 0), (0, 0), (1, 0))), axis=2)
    means, inner = odds @ np.arange(4), persons["extreme"] == ""
    second, third, fourth = ((odds * (np.arange(4) - means[..., None]) ** power).sum(axis=2) for power in (2, 3, 4))
    expected = second.sum(axis=1) - second**2 @ slopes**2 / (second @ slopes**2)
    ratio = ((frame.filter(regex=r"q\d").to_numpy() - 1 - means) ** 2).sum(axis=1) / expected
    q = np.sqrt((fourth - second**2).sum(axis=1) - (third @ slopes) ** 2 / (second @ slopes**2)) / expected
    z = (np.cbrt(ratio) - 1) * 3 / q + q / 3
    assert_allclose(persons[["noise", "noise_z"]][inner], np.c_[ratio, z][inner], atol=1e-4)
    assert (persons["misfit"] == inner & (abs(z) > 1.96) & (abs(ratio - 1) > 0.4)).all()
    assert 0 < persons["misfit"].mean() < 0.08


@pytest.mark.parametrize(
    ("noise", "slope", "se", "kind"),
    [
        (1.39, 1, 0.01, ""),
        (1.41, 1, 0.01, "noisy"),
        (0.61, 1, 0.01, ""),
        (0.59, 1, 0.01, "predictable"),
        (1, 1.41, 0.01, "predictable"),
        (1.5, 0.59, 0.01, "weak"),
        (1, 0.5, 0.175, "weak"),  # z = 2.86, and the limit for ten tests is 2.81
        (1, 0.5, 0.18, ""),
        (1, -0.16, 0.1, "weak"),
        (1, -0.17, 0.1, "reversed"),
    ],
)
def test_a_misfit_needs_both_size_and_significance(noise, slope, se, kind):
    errors = np.full(5, se)
    assert Misfit(np.r_[noise, 1, 1, 1, 1], errors, np.r_[slope, 1, 1, 1, 1], errors).kinds.tolist() == [
        kind,
        *[""] * 4,
    ]


@pytest.mark.parametrize("model", ["pcm", "gpcm", "grm"])
def test_a_short_scale_with_a_floor_is_not_accused(model):
    frame = sg.simulate.questionnaire(4000, steps=[[1.5, 2.5, 3.5]] * 4, sd=1.5, graded=model == "grm")
    items = sg.calibrate(frame, items="q*", model=model).tables["items"]
    assert (items["infit_z"] < -2).all() or model != "pcm"
    assert_allclose(items[["noise", "discrimination"]], 1, atol=0.08)
    assert not items["misfit"].any()


def test_an_idle_rater_is_found_under_double_marking_and_the_others_are_left_alone():
    frame = sg.simulate.raters(1000, 10, n_items=1, steps=[[-3, -1, 1, 3]], sd=2)
    assert says(sg.calibrate(frame, **RATED), "No item or level of 'rater' clearly misfits")
    idle = frame["c1"].mask((frame["rater"] == "r1") & (frame.index % 10 > 0), 3)
    result = sg.calibrate(frame.assign(c1=idle), **RATED)
    assert result.tables["facets"].query("misfit")["level"].tolist() == ["r1"]
    assert "1 misfits: ratings under 'r1' hardly follow" in result.findings[1]


def test_a_rater_who_mixes_up_the_persons_is_found_and_a_halo_accuses_nobody():
    frame = with_halo(0.8, 600)
    assert not sg.calibrate(frame, **RATED).tables["facets"]["misfit"].any()
    own, items = frame["rater"] == "2", ["c0", "c1", "c2", "c3"]
    frame.loc[own, items] = frame.loc[own, items].to_numpy()[::-1]
    assert sg.calibrate(frame, **RATED).tables["facets"].query("misfit")["level"].tolist() == ["2"]


def test_disordered_steps_point_to_the_coding_where_there_is_misfit():
    frame = sg.simulate.questionnaire(1000, steps=[[-1, 0, 1]] * 5 + [[-0.3, 0, 0.3]], sd=1.5)
    result = sg.calibrate(frame.assign(q6=frame["q6"].map({1: 4, 2: 3, 3: 2, 4: 1})), items="q*")
    assert says(result, "'q6' run against")
    assert says(result, "disordered", "Check the coding of 'q6'")
    assert len(result.findings) <= 5
