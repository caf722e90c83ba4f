"""Halo, against a double integral that is written out here, and against simulated truth."""

import numpy as np
import pytest
from calibration_tools import RATED, column, expectation, jackknifed, log_likelihoods, says, summary, with_halo
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import chi2, norm

import scalegauge as sg
from scalegauge.irt import measurement

FRAME, ITEMS, NODES = with_halo(0.8), ["c0", "c1", "c2", "c3"], np.linspace(-7, 7, 71)
MARKS = np.eye(5)[FRAME["rater"].astype(int)].reshape(-1, 2, 5)


@pytest.fixture(scope="module")
def result():
    return sg.calibrate(FRAME, **RATED)


@pytest.fixture
def plain(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(measurement, "fit_halo", lambda *_: None)
        return sg.calibrate(FRAME, measure="eap", **RATED)


def effects_covariance(result):
    own = np.isin(result.calibration.covered, result.calibration.parameters.places.effects)
    return result.calibration.covariance[np.ix_(own, own)]


def joint(likelihoods, variances):
    """(persons, nodes): the density of the trait and the answers."""
    smoothed = likelihoods @ norm.pdf(NODES[:, None], NODES, np.sqrt(variances[1]))
    return smoothed.reshape(-1, 2, len(NODES)).prod(axis=1) * norm.pdf(NODES, 0, np.sqrt(variances[0]))


def information(result, thetas):
    """(persons, 2): that of each rating."""
    locations = np.repeat(thetas, 2) - FRAME["rater"].map(result.tables["facets"].set_index("level")["estimate"])
    return sum(expectation(result, item, locations)[1] for item in ITEMS).reshape(-1, 2)


def test_the_variances_the_posteriors_and_the_reliability_are_those_of_the_double_integral(result, plain, tmp_path):
    likelihoods = np.exp(log_likelihoods(result, FRAME, ITEMS, NODES).sum(axis=1))
    variances = summary(result)[["variance_persons", "variance_halo"]].to_numpy(float)
    best = minimize(lambda logs: -np.log(joint(likelihoods, np.exp(logs)).sum(axis=1)).sum(), [0, -1])
    assert_allclose(variances, np.exp(best.x), rtol=2e-3)
    means, squares = np.array([NODES, NODES**2]) @ softmax(np.log(joint(likelihoods, variances) + 1e-300), axis=1).T
    explained = means.var(ddof=1) / (means.var(ddof=1) + np.mean(squares - means**2))
    expected = explained * np.corrcoef(column(result, "persons"), means)[0, 1] ** 2
    marks, known = MARKS.mean(axis=1), information(result, column(result, "persons"))
    from_raters = np.trace(np.cov(marks.T, ddof=0) @ effects_covariance(plain))
    from_raters *= 2 + 2 * np.median(variances[1] * (known**2).sum(axis=1) / known.sum(axis=1))
    expected *= 1 - from_raters / column(result, "persons").var(ddof=1)
    assert column(result, "headline") == pytest.approx(expected, abs=1e-4)
    result.save(tmp_path / "rated.json")
    scored = sg.score(FRAME, calibration=tmp_path / "rated.json")
    assert_allclose(
        scored.tables["persons"][["estimate", "se"]], result.tables["persons"][["estimate", "se"]], atol=1e-4
    )
    persons = sg.calibrate(FRAME, measure="eap", plausible_values=100, **RATED).tables["persons"]
    assert_allclose(persons[["estimate", "se"]], np.c_[means, np.sqrt(squares - means**2)], atol=1e-3)
    z = (persons.filter(like="pv").to_numpy().T - means) / persons["se"].to_numpy()
    assert_allclose([z.mean(), z.std()], [0, 1], atol=0.02)
    assert says(result, "There is a halo: each rater")


def test_the_estimates_stay_and_the_errors_grow_by_the_impressions(result, plain):
    assert_allclose(column(result, "facets"), column(plain, "facets"))
    assert_allclose(column(result, "steps"), column(plain, "steps"))
    known, halo = information(result, column(result, "persons")), summary(result)["variance_halo"]
    errors = 1 / known.sum(axis=1) + halo * (known**2).sum(axis=1) / known.sum(axis=1) ** 2
    assert_allclose(column(result, "persons", "se") ** 2, errors, rtol=1e-3)
    known, marks = information(plain, column(plain, "persons")), MARKS
    loads = known[..., None] * (
        marks - (known[..., None] * marks).sum(axis=1, keepdims=True) / known.sum(axis=1)[:, None, None]
    )
    inverse, loads = effects_covariance(plain), loads.reshape(-1, 5)
    covariance = inverse + halo * inverse @ loads.T @ loads @ inverse
    assert_allclose(column(result, "facets", "se") ** 2, covariance.diagonal(), rtol=1e-3)
    effects = column(result, "facets")
    assert column(result, "facet_summary", "chi_square") == pytest.approx(
        effects @ np.linalg.pinv(covariance, 1e-8) @ effects, rel=1e-3
    )


def test_the_reliabilitys_error_is_that_of_the_persons_influences():
    frame = FRAME.assign(psu=FRAME["person"] % 8)
    error = column(sg.calibrate(frame, psu="psu", **RATED), "headline", "se")
    assert error == pytest.approx(jackknifed(frame, "headline", **RATED), rel=0.05)


def test_the_truth_is_recovered_and_no_halo_is_made_up():
    frame = with_halo(0.8, 3000)
    result, truth = sg.calibrate(frame, **RATED), frame["true_measure"][::2].to_numpy()
    errors = (column(result, "persons") - truth) / column(result, "persons", "se")
    assert column(result, "headline") == pytest.approx(
        np.corrcoef(column(result, "persons"), truth)[0, 1] ** 2, abs=0.02
    )
    assert np.mean(abs(errors) < 1.96) == pytest.approx(0.95, abs=0.02)
    assert sg.calibrate(with_halo(0, 3000), **RATED).calibration.halo is None


def test_the_halo_is_the_raters_although_the_criteria_are_a_facet_too():
    long = FRAME.melt(["person", "rater"], ITEMS, "criterion", "score")
    result = sg.calibrate(long, person="person", items="score", facets=["criterion", "rater"])
    shared = sg.calibrate(FRAME, model="rsm", **RATED)
    assert result.calibration.halo.facets == (1,)
    assert summary(result)["variance_halo"] == pytest.approx(summary(shared)["variance_halo"], rel=1e-3)
    assert_allclose(column(result, "facets", "se")[4:], column(shared, "facets", "se"), rtol=1e-3)


def test_bias_is_tested_over_whole_persons():
    tables = [sg.calibrate(FRAME, bias="rater", **RATED, **design).tables["bias"] for design in ({}, {"psu": "person"})]
    assert_allclose(*(table[["se", "p"]] for table in tables))


@pytest.mark.parametrize(("n_raters", "n_named"), [(24, 24), (60, 12)])
def test_the_wright_map_names_the_raters(n_raters, n_named):
    result = sg.calibrate(sg.simulate.raters(300, n_raters, n_items=2), **RATED)
    names = [own.get_text() for own in result.plots()["wright_map"].axes[1].get_yticklabels()]
    ordered = [f"rater {own}" for own in result.tables["facets"].sort_values("estimate", ascending=False)["level"]]
    assert [own for own in names if "more" not in own] == ordered[: n_named // 2] + ordered[-n_named // 2 :]


@pytest.mark.parametrize("halo_sd", [0, 0.6])
def test_the_reliability_allows_for_the_errors_of_many_raters(halo_sd):
    frame = sg.simulate.raters(2000, 330, halo_sd=halo_sd)
    result = sg.calibrate(frame, **RATED)
    truth = np.corrcoef(column(result, "persons"), frame["true_measure"][::2])[0, 1] ** 2
    assert column(result, "headline") == pytest.approx(truth, abs=0.008 + halo_sd / 50)


def test_a_comparison_discounts_the_raters_gain_by_the_halo(result, plain, tmp_path):
    without = sg.calibrate(FRAME.drop(columns="rater"), person="person", items="c*")
    result.save(tmp_path / "rated.json")
    found = sg.compare([without, tmp_path / "rated.json"])
    test, models = found.tables["tests"].iloc[0], found.tables["models"]
    factors = np.linalg.eigvals(np.linalg.pinv(effects_covariance(plain), 1e-8) @ effects_covariance(result)).real
    total, squares = factors.sum(), factors @ factors
    assert test["design_effect"] == pytest.approx(total / 4, rel=1e-3)
    assert test["p"] == pytest.approx(chi2.sf(test["chi_square"] * total / squares, total**2 / squares), rel=1e-2)
    assert_allclose(models["aic_adj"] - models["aic"], [0, 2 * (total - 4)], atol=0.01)
    assert "design_effect" not in sg.compare([without, plain]).tables["tests"]


@pytest.mark.parametrize("options", [{}, {"cluster": "school"}])
def test_a_comparison_agrees_with_the_test_that_raters_differ(options):
    frame = FRAME.assign(school=FRAME["person"] // 10)
    rated = sg.calibrate(frame, **RATED, **options)
    without = sg.calibrate(frame.drop(columns="rater"), person="person", items="c*", **options)
    test = sg.compare([without, rated]).tables["tests"].iloc[0]
    assert test["design_effect"] > 1.5
    wald = column(sg.calibrate(frame, **RATED), "facet_summary", "chi_square")
    assert test["chi_square"] / test["design_effect"] == pytest.approx(wald, rel=0.2)
