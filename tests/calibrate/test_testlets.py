"""Items that share a passage are found by default, and their cost in reliability is told."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from calibration_tools import says
from scipy.special import expit

import scalegauge as sg
from scalegauge.irt.diagnostics import testlets


def passages(n_passages, length, sd, slopes=1.0, n=3000, missing=0.0):
    rng, lengths = np.random.default_rng(4), np.resize(length, n_passages)
    trait, shared = rng.normal(size=(n, 1)), sd * (lengths > 1) * rng.normal(size=(n, n_passages))
    logits = slopes * (trait + shared.repeat(lengths, 1) - rng.uniform(-1, 1, lengths.sum()))
    frame = pd.DataFrame((rng.random(logits.shape) < expit(logits)) * 1.0).add_prefix("q")
    return frame.mask(rng.random(frame.shape) < missing), trait[:, 0]


def told(result):
    return next((finding for finding in result.findings if "share more than the trait" in finding), "")


@pytest.mark.parametrize(("model", "missing"), [("pcm", 0), ("pcm", 0.2), ("gpcm", 0)])
def test_passages_are_named_with_the_true_reliability(model, missing):
    frame, trait = passages(6, 5, 1.2, missing=missing)
    result = sg.calibrate(frame, items="q*", model=model)
    truth = np.corrcoef(result.tables["persons"]["estimate"], trait)[0, 1] ** 2
    assert result.tables["headline"]["estimate"][0] > truth + 0.08
    assert float(re.search(r"about (\.\d+)", told(result))[1]) == pytest.approx(truth, abs=0.03)
    assert shlex.split(told(result).split("--testlets")[1].rstrip(".")) == [
        f"testlet{at + 1}=" + ",".join(f"q{5 * at + own}" for own in range(5)) for at in range(6)
    ]


@pytest.mark.parametrize(
    ("lengths", "sd", "missing"),
    [
        ([5] * 6, 1.2, 0),
        ([10] * 3, 0.7, 0),  # no single pair stands out
        ([5] * 4, 0.7, 0),
        ([10, 6, 6], 1, 0),
        ([14, 4, 4], 1, 0),
        ([6, 6, *[1] * 12], 1.3, 0),  # the others seem to share something too
        ([6] * 5, 1, 0.15),
    ],
)
def test_the_advice_gives_the_true_reliability_and_ends_the_finding(lengths, sd, missing):
    frame, trait = passages(len(lengths), lengths, sd, missing=missing)
    finding = told(sg.calibrate(frame, items="q*"))
    named = dict(own.split("=") for own in shlex.split(finding.split("--testlets")[1].rstrip(".")))
    parts = np.split(frame.columns.to_numpy(), np.cumsum(lengths))
    assert list(named.values()) == [",".join(own) for own in parts if len(own) > 1]
    result = sg.calibrate(frame, items="q*", testlets={name: own.split(",") for name, own in named.items()})
    truth = np.corrcoef(result.tables["persons"]["estimate"], trait)[0, 1] ** 2
    assert result.tables["headline"]["estimate"][0] == pytest.approx(truth, abs=0.02)
    assert not told(result)


@pytest.mark.parametrize("is_long", [False, True])
def test_a_blank_in_a_testlet_is_prorated_by_the_calibrations_means(tmp_path, is_long):
    frame = passages(4, 4, 1, n=400)[0].assign(q0=lambda own: own["q0"] * own["q1"] * own["q2"])  # a hard item
    sg.calibrate(frame, items="q*", testlets={"a": "q0:q3"}).save(tmp_path / "fit.json")
    rows = [[np.nan, 1, 1, 0], [0, 1, 1, np.nan], [np.nan, np.nan, 1, 1], [np.nan, np.nan, np.nan, 1]]
    new, options = pd.DataFrame(rows).add_prefix("q").assign(q4=0, id=range(4)), {}
    means, given = frame.mean()[:4], new.iloc[:3, :4]
    guesses = np.clip(np.add.outer((given - means).mean(axis=1).to_numpy(), means.to_numpy()), 0, 1)
    if is_long:
        new, options = new.melt("id").dropna(), {"long": ["variable", "value"]}
    found = sg.score(new, calibration=tmp_path / "fit.json", person="id", **options)
    scores = found.tables["persons"].sort_values("person")["raw_score"]
    assert scores.tolist() == [*given.where(given.notna(), guesses).sum(axis=1).round(), 0]
    assert says(found, "Prorated 3 sets of answers")
    assert says(found, "Left out 1 set of answers")


@pytest.mark.parametrize("slopes", [1.0, np.resize([1.0] * 7 + [3.0] * 3, 20)])
def test_independent_items_are_not_accused_whatever_their_slopes(slopes):
    assert not told(sg.calibrate(passages(4, 5, 0, slopes)[0], items="q*"))


def test_a_large_set_is_a_trait_and_no_testlet():
    assert not told(sg.calibrate(passages(2, 8, 1.5)[0], items="q*"))


def test_many_persons_are_sampled(monkeypatch):
    monkeypatch.setattr(testlets, "MOST_PERSONS", 1500)
    assert "testlet4=q12,q13,q14,q15" in told(sg.calibrate(passages(4, 4, 1.8)[0], items="q*"))


def test_new_scores_and_plans_keep_the_error_of_a_flat_sum(tmp_path):
    frame, trait = passages(7, [6, *[1] * 6], 1.6)
    result = sg.calibrate(frame, items="q*", testlets={"a": "q0:q5"}, save=(saved := tmp_path / "fit.json"))
    truth = np.corrcoef(result.tables["persons"]["estimate"], trait)[0, 1] ** 2
    assert result.tables["coefficients"].set_index("name")["estimate"]["eap"] > truth + 0.07
    found = [own.tables["headline"]["estimate"][0] for own in (result, sg.score(frame, calibration=saved))]
    planned = sg.plan(saved, n_items=[7]).tables["designs"]["reliability"][0]
    np.testing.assert_allclose([*found, planned], truth, atol=0.025)


def test_a_subscale_keeps_the_error_of_its_flat_sum(tmp_path):
    frame, trait = passages(13, [6, *[1] * 12], 1.6)
    named = {"testlets": {"a": "q0:q5"}, "subscales": {"A": ["a", *frame.columns[6:12]], "B": "q12:q17"}}
    result = sg.calibrate(frame, items="q*", **named, save=(saved := tmp_path / "fit.json"))
    truth = [np.corrcoef(result.tables["persons"][f"{name}_estimate"], trait)[0, 1] ** 2 for name in "AB"]
    for own in (result, sg.score(frame, calibration=saved)):
        quoted = own.tables["subscales"].query("name == 'squared_correlation'")["estimate"]
        np.testing.assert_allclose(quoted, truth, atol=0.025)


@pytest.mark.parametrize("measure", ["wle", "eap"])
def test_the_persons_errors_allow_for_a_flat_sum(measure, tmp_path):
    frame, trait = passages(13, [12, *[1] * 12], 1.2)
    options = {"items": "q*", "testlets": {"a": "q0:q11"}, "measure": measure, "save": tmp_path / "fit.json"}
    result = sg.calibrate(frame, **options)
    persons = result.tables["persons"]
    (variance, covariance), (_, of_trait) = np.cov(persons["estimate"], trait)
    # Unbiased measures scatter about the trait, and the trait about posterior means.
    error = (
        variance - covariance**2 / of_trait if measure == "wle" else variance**2 * of_trait / covariance**2 - variance
    )
    assert result.calibration.error_inflation > 1.8
    assert np.sqrt(np.mean(persons["se"] ** 2)) == pytest.approx(np.sqrt(error), rel=0.15)
    scored = sg.score(frame[:5], calibration=options["save"], measure=measure).tables["persons"]
    np.testing.assert_allclose(scored["se"], persons["se"][:5], rtol=1e-3)
    if measure == "wle":
        table = result.tables["score_table"].set_index("raw_score")
        np.testing.assert_allclose(table["se"][persons["raw_score"]], persons["se"], rtol=1e-3)


@pytest.mark.parametrize("model", ["pcm", "grm"])
def test_the_first_look_at_complete_answers_gives_the_correlations_of_any_list(model, monkeypatch):
    calls, screened = [], testlets._screened
    monkeypatch.setattr(testlets, "_screened", lambda *given: calls.append(given) or screened(*given))
    sg.calibrate(sg.simulate.questionnaire(1500, 12, seed=4), items="q*", model=model)
    [(residuals, most)] = calls
    found, listed = (
        screened(residuals, most),
        testlets._apart_from_slopes(testlets.answer_residuals(residuals, most), 12),
    )
    np.testing.assert_allclose(found.r, listed.r, atol=1e-10)
    np.testing.assert_array_equal(found.n, listed.n)
