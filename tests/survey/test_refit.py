"""Items whose slopes are not the calibration's: against simulated truth, a calibration with slopes, and differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from scipy.stats import norm

import scalegauge as sg
from scalegauge.survey import refit

SLOPES, LOCATIONS = np.linspace(0.6, 2, 12), np.linspace(1.2, -1.2, 12)[:, None]
GRADED = np.linspace(1.3, 2.7, 6), np.add.outer(0.15 * np.arange(6), [0.2, 1.1, 1.7])
NORMAL = norm.ppf((np.arange(4000) + 0.5) / 4000)
PROBES = np.linspace(-20, 20, 8001)


def answers(traits, slopes=SLOPES, thresholds=LOCATIONS, seed=0):
    noisy = traits[:, None] + np.random.default_rng(seed).logistic(size=(len(traits), len(slopes))) / slopes
    return pd.DataFrame((noisy[..., None] > thresholds).sum(axis=2)).add_prefix("q")


def totals(traits, slopes=SLOPES, thresholds=LOCATIONS):
    return expit(slopes[:, None] * (traits[:, None, None] - thresholds)).sum(axis=(1, 2))


def measures(fitted, scores):
    saved = fitted.calibration
    return np.interp(scores, saved.expected_total(np.arange(len(saved.coding.items)), PROBES)[0], PROBES)


def estimates(frame, fitted, **options):
    return sg.estimate(frame, calibration=fitted, **options).tables["estimates"].set_index("name")


def floor(n):
    return np.where(np.arange(n) % 5 == 0, -4, np.random.default_rng(1).normal(0.4, 0.9, n))


@pytest.mark.parametrize(
    ("items", "cuts", "model"), [((SLOPES, LOCATIONS), [6, 9], "generalized partial"), (GRADED, [1.5, 7], "graded")]
)
def test_unequal_slopes_bias_nothing_and_pass_for_no_shape(items, cuts, model):
    traits = np.tile(NORMAL, 5)
    frame, true = answers(traits, *items), totals(traits, *items)
    fitted = sg.calibrate(frame, items="q*")
    options = {"cut_scores": cuts, "labels": list("abc"), "quantiles": 0.9, "plausible_values": 1}
    result, logits = sg.estimate(frame, calibration=fitted, **options), measures(fitted, true)
    found, units = result.tables["estimates"].set_index("name")["estimate"], result.tables["units"]
    shares = np.bincount(np.digitize(true, cuts)) / len(true)
    assert list(found[["share=a", "share=b", "share=c"]]) == pytest.approx(shares, abs=0.005)
    assert list(units.filter(like="probability").mean()) == pytest.approx(shares, abs=0.005)
    expected = [logits.mean(), logits.std(), np.quantile(logits, 0.9)]
    assert list(found[["mean", "sd", "quantile=0.9"]]) == pytest.approx(expected, abs=0.025)
    assert [units["pv1"].mean(), units["pv1"].std(), units["pv1"].quantile(0.9)] == pytest.approx(expected, abs=0.035)
    assert units["posterior_mean"].mean() == pytest.approx(found["mean"])
    slopes = result.tables["slopes"]["slope"]
    assert list(slopes / slopes.mean()) == pytest.approx(items[0] / items[0].mean(), abs=0.06)
    assert len(result.tables["shape"]) == 1
    assert f"refitted with the trait's distribution, under a {model}" in result.methods
    drawn = result.curves["population"]()
    assert np.trapezoid(drawn["density"], drawn["measure"]) == pytest.approx(1, abs=0.001)
    assert np.trapezoid(drawn["density"] * drawn["measure"], drawn["measure"]) == pytest.approx(
        found["mean"], abs=0.002
    )


@pytest.fixture(scope="module")
def study():
    frame = answers(NORMAL)
    return frame, sg.calibrate(frame, items="q*")


def test_the_errors_are_those_of_a_calibration_with_slopes(study):
    frame, fitted = study
    exact = replace(fitted, calibration=replace(fitted.calibration, covariance=0 * fitted.calibration.covariance))
    found = estimates(frame, exact, cut_scores=9, labels=["low", "high"], quantiles=0.9)
    sloped = sg.calibrate(frame, items="q*", model="gpcm").calibration

    def statistics(vector):
        true = expit(NORMAL[:, None] * vector[12:] - vector[:12]).sum(axis=1)
        logits, share = measures(fitted, true), norm.sf(np.interp(9, true, NORMAL))
        return np.array([logits.mean(), logits.std(), true.mean(), share, np.interp(norm.ppf(0.9), NORMAL, logits)])

    vector, names = sloped.parameters.vector()[:24], ["mean", "sd", "expected_score", "share=high", "quantile=0.9"]
    jacobian = approx_fprime(vector, statistics, 1e-4)
    # The posteriors average to nearly, not exactly, the fitted normal.
    assert (abs(found.loc[names, "estimate"] - statistics(vector)) < 0.1 * found.loc[names, "se"]).all()
    np.testing.assert_allclose(
        found.loc[names, "se"], np.sqrt(np.diag(jacobian @ sloped.covariance @ jacobian.T)), 0.03
    )


def test_a_cut_in_logits_marks_the_total_that_the_calibration_expects_there(study):
    frame, fitted = study
    by_logit = estimates(frame, fitted, cuts=measures(fitted, [9]), labels=["low", "high"])
    pd.testing.assert_frame_equal(by_logit, estimates(frame, fitted, cut_scores=9, labels=["low", "high"]), atol=1e-5)


def test_a_later_population_keeps_the_scale_and_unasked_items_widen_the_interval(study, monkeypatch):
    later, fitted = answers(NORMAL + 0.5, seed=1), study[1]
    found, true = estimates(later, fitted, cut_scores=9).iloc[[0, 4]], totals(NORMAL + 0.5)
    assert (abs(found["estimate"] - [measures(fitted, true).mean(), np.mean(true >= 9)]) < 2 * found["se"]).all()
    asked = later.drop(columns=["q1", "q4", "q7", "q10"])
    wide = estimates(asked, fitted, cut_scores=9).iloc[4]
    monkeypatch.setattr(refit, "_of_unanswered", lambda *_: 0)
    assert wide["lower"] < np.mean(true >= 9) < wide["upper"]
    assert wide["se"] > 1.3 * estimates(asked, fitted, cut_scores=9).iloc[4]["se"]


def test_copies_in_a_cluster_add_nothing_to_what_is_known_of_the_slopes(study):
    frame, fitted = study[0][::4], study[1]
    copies = pd.concat([frame] * 3).reset_index(names="school")
    once, thrice = (
        estimates(frame, fitted, cut_scores=[6, 9]),
        estimates(copies, fitted, cut_scores=[6, 9], psu="school"),
    )
    np.testing.assert_allclose(thrice["se"], once["se"], rtol=0.06)


def test_a_floor_does_not_pass_for_unequal_slopes():
    frame = answers(floor(5000), np.full(12, 1.2))
    result = sg.estimate(frame, calibration=sg.calibrate(frame, items="q*"))
    assert ("slopes" in result.tables, len(result.tables["shape"]), "refitted" in result.methods) == (False, 2, False)


def test_slopes_that_were_found_under_a_normal_trait_are_refitted_under_a_floor():
    traits, slopes = floor(40_000), SLOPES[[0, 11, 5, 2, 8, 3, 10, 1, 6, 9, 4, 7]]
    frame = answers(traits, slopes)
    found = estimates(frame, sg.calibrate(frame, items="q*", model="gpcm"), cut_scores=6)["estimate"]
    assert found["share=6 or more"] == pytest.approx(np.mean(totals(traits, slopes) >= 6), abs=0.004)


def test_a_refit_that_fails_is_told(study, monkeypatch):
    monkeypatch.setattr("scalegauge.irt.estimator.MOST_SLOPE", 1.2)
    result = sg.estimate(study[0], calibration=study[1])
    assert "could not be refitted" in " ".join(result.cautions)
    assert "slopes" not in result.tables


def test_the_joint_likelihood_has_the_derivatives_of_its_value(monkeypatch):
    frame, fits, best = answers(floor(1500), *GRADED).assign(x=np.arange(1500) % 2), [], refit.best_shape
    monkeypatch.setattr(refit, "best_shape", lambda *given: fits.append(best(*given)) or fits[-1])
    monkeypatch.setattr(refit, "WORTH_REFITTING", 1)
    monkeypatch.setattr("scalegauge.survey.shape.WORTH_TRYING", 0)
    monkeypatch.setattr("scalegauge.survey.shape.WORTH_KEEPING", -100)
    sg.estimate(frame, calibration=sg.calibrate(frame, items="q*", covariates="x"))
    fit = fits[0].fit
    assert fits[0].distribution.form.n_components == 2

    def at(vector):
        return fit.latent.at(fit.parameters.with_vector(vector), fit.evaluation.nodes)

    vector = fit.parameters.vector() * 1.02
    np.testing.assert_allclose(at(vector).gradient, approx_fprime(vector, lambda own: at(own).value, 1e-7), atol=2e-3)
    hessian = approx_fprime(vector, lambda own: at(own).gradient, 1e-6)
    np.testing.assert_allclose(next(at(vector).information(1e-6, True)), -hessian, atol=0.02)
