"""A trait of any shape, with self-report: against the model written out on fine grids, and against simulated truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, brentq
from scipy.special import softmax
from scipy.stats import gamma, norm, t

import scalegauge as sg
from scalegauge.simulate.job_centres import true_values
from scalegauge.simulate.questionnaire import draw_scores
from scalegauge.survey import scales
from scalegauge.survey.correction import visits_to_halve
from scalegauge.survey.shape import outline

ITEMS = [f"physical_{k}" for k in range(1, 10)]
MODEL = {"person": "centre", "facets": "mode", "reference": {"mode": "visit"}, "covariates": "responded"}


def floor(rng, n):
    return np.where(rng.random(n) < 0.25, -3.5, rng.normal(0.5, 0.7, n))


class Textbook:
    """The numbers are: mean, regression, log SD; level, slope, excess; a second component's three; its leaning."""

    def __init__(self, study, saved, cut_score):
        steps = [
            np.cumsum([0, *own[:top]]) for own, top in zip(saved.parameters.steps, saved.parameters.tops, strict=True)
        ]

        def chances(theta):
            return [softmax(np.multiply.outer(theta, np.arange(len(own))) - own, axis=-1) for own in steps]

        def total(theta):
            return sum(each @ np.arange(each.shape[-1]) for each in chances(theta))

        self.cut = brentq(lambda theta: total(theta) - cut_score, -5, 5)
        self.nodes = self.cut + 0.025 + 0.05 * np.arange(-190, 130)
        self.totals, self.likelihoods = total(self.nodes), {}
        for (mode, rows), effect in zip(study.groupby("mode"), saved.parameters.effects, strict=True):
            self.likelihoods[mode] = own = np.ones((study["centre"].max(), len(self.nodes)))
            for name, lowest, table in zip(ITEMS, saved.coding.lowest, chances(self.nodes - effect), strict=True):
                given = rows.dropna(subset=name)
                own[given["centre"] - 1] *= table.T[(given[name] - lowest).astype(int)]
        self.responded = study.drop_duplicates("centre")["responded"].to_numpy()
        self.terms = np.array([[0], [1]]) - saved.coding.centres

    def joint(self, numbers):
        mean, regression, log_sd, level, slope, excess, apart, wider, odds, leaning = numbers
        share, means = 1 / (1 + np.exp(-odds - leaning * self.terms)), mean + regression * self.terms
        prior = (1 - share) * norm.pdf(self.nodes, means, np.hypot(np.exp(log_sd), 0.2))
        prior += share * norm.pdf(self.nodes, means + apart, np.hypot(np.exp(log_sd + wider), 0.2))
        kernel = norm.pdf(self.nodes[:, None], level + (1 + slope) * self.nodes, np.hypot(np.exp(excess), 0.1))
        return prior[self.responded] * self.likelihoods["visit"] * (self.likelihoods["web"] @ kernel) * 0.05**2

    def logliks(self, numbers):
        return np.log(self.joint(numbers).sum(axis=1))

    def means(self, numbers, values):
        joint = self.joint(numbers)
        return joint @ values / joint.sum(axis=1)


def test_a_floor_and_uneven_self_report_give_the_textbook_estimates_errors_and_degrees_of_freedom(monkeypatch):
    study = sg.simulate.job_centres(500, 90, shape=floor, inflation_sd=0.5, seed=2)
    fitted = sg.calibrate(study, items=ITEMS, **MODEL)
    saved, fits, best = fitted.calibration, [], scales.best_shape
    exact = replace(fitted, calibration=replace(saved, covariance=0 * saved.covariance))
    monkeypatch.setattr(scales, "best_shape", lambda normal: fits.append(best(normal)) or fits[-1])
    result = sg.estimate(study, calibration=exact, census=True, cut_scores=11, labels=["low", "high"], quantiles=0.6)
    found, parameters = result.tables["estimates"].set_index("name"), fits[0].fit.parameters
    book, numbers = Textbook(study, saved, 11), parameters.vector()[parameters.places.mean :]

    def scores(at):
        return np.array([book.logliks(at + step) - book.logliks(at - step) for step in 1e-4 * np.eye(10)]).T / 2e-4

    precisions = np.array([0, 0, 1, 0.01, 4, 1, 1 / 9, 1, 1 / 4, book.responded.var() * 4])
    centres = np.array([0, 0, fits[0].distribution.centres[0], 0, 0, np.log(0.2), *fits[0].distribution.centres[4:], 0])
    by_unit = scores(numbers)
    np.testing.assert_allclose(by_unit.sum(axis=0), precisions * (numbers - centres), atol=0.03)
    inverse = np.linalg.inv(np.diag(precisions) - approx_fprime(numbers, lambda at: scores(at).sum(axis=0), 1e-4))
    by_unit /= np.sqrt(1 - np.minimum(np.vecdot(by_unit @ inverse, by_unit), 0.3))[:, None]

    def variance(gradient):
        loadings = inverse @ gradient
        return ((by_unit @ loadings) ** 2).sum(), precisions[3:] @ loadings[3:] ** 2, by_unit @ loadings

    def parts(values):
        means = book.means(numbers, values)
        left = (book.means(numbers, values**2) - means**2).sum() / 500**2
        sampling, priors, pulls = variance(approx_fprime(numbers, lambda at: book.means(at, values).mean(), 1e-6))
        return means.mean(), np.sqrt(sampling + priors + left), sampling, pulls

    mean, high = parts(book.nodes), parts(1.0 * (book.nodes > book.cut))
    score, square = parts(book.totals), parts((book.nodes - mean[0]) ** 2)
    sd = np.sqrt(square[0]), square[1] / 2 / np.sqrt(square[0])
    for name, expected in {"mean": mean, "sd": sd, "expected_score": score, "share=high": high}.items():
        assert found.loc[name, "estimate"] == pytest.approx(expected[0], abs=5e-4), name
        assert found.loc[name, "se"] == pytest.approx(expected[1], rel=0.004), name
    carriers = 3 * (score[3] ** 2).sum() ** 2 / (score[3] ** 4).sum()
    assert found.loc["share=high", "df"] == pytest.approx((carriers - 1) * (high[1] ** 2 / high[2]) ** 2, rel=0.01)

    mass = (book.joint(numbers) / book.joint(numbers).sum(axis=1, keepdims=True)).mean(axis=0)
    quantile = np.interp(0.6, mass.cumsum(), book.nodes + 0.025)
    below = parts(1.0 * (book.nodes < quantile))[1] / np.interp(quantile, book.nodes, mass / 0.05)
    assert found.loc["quantile=0.6", "estimate"] == pytest.approx(quantile, abs=1e-3)
    assert found.loc["quantile=0.6", "se"] == pytest.approx(below, rel=0.02)
    np.testing.assert_allclose(
        result.tables["units"]["probability=high"], book.means(numbers, book.nodes > book.cut), atol=1e-3
    )
    np.testing.assert_allclose(result.tables["units"]["posterior_mean"], book.means(numbers, book.nodes), atol=1e-3)

    report, scatter = result.tables["self_report"].set_index("name"), np.hypot(np.exp(numbers[5]), 0.1)
    errors = np.sqrt([sum(variance(np.eye(10)[place])[:2]) for place in (3, 4, 5)]) * [1, 1, scatter - 0.01 / scatter]
    both = study.dropna(subset=ITEMS[0]).groupby("centre").size().eq(2).sum()
    np.testing.assert_allclose(report["estimate"], [numbers[3] - saved.parameters.effects[1], numbers[4], scatter])
    np.testing.assert_allclose(report["se"], errors, rtol=0.004)
    assert report.loc["slope", "upper"] == pytest.approx(
        numbers[4] + t.ppf(0.975, both - 2) * report.loc["slope", "se"]
    )

    visited, summary = study.query("mode == 'visit'")["centre"] - 1, result.tables["summary"].set_index("name")["value"]
    each = 90 * (score[3][visited] ** 2).sum() / (1 - 90 / 500) ** 2
    assert each * (1 / 90 - 1 / summary["visits_to_halve"]) == pytest.approx(0.75 * score[1] ** 2, rel=0.01)
    shape = result.tables["shape"]
    share = (1 / (1 + np.exp(-numbers[8] - numbers[9] * book.terms[book.responded]))).mean()
    assert list(shape["share"]) == pytest.approx([share, 1 - share])
    assert shape["share"] @ shape["mean"] == pytest.approx(mean[0], abs=0.01)
    assert shape["share"] @ (shape["sd"] ** 2 + (shape["mean"] - mean[0]) ** 2) == pytest.approx(square[0], rel=0.01)
    assert summary["skewness"] == pytest.approx(mass @ (book.nodes - mean[0]) ** 3 / sd[0] ** 3, abs=1e-3)


def analysed(study, **options):
    domains = {name: f"{name}_*" for name in ("physical", "programmatic")}
    fitted = sg.calibrate(study, items="physical_1:programmatic_10", subscales=domains, **MODEL)
    levels = ["not accessible", "partly accessible", "fully accessible"]
    return sg.estimate(study, calibration=fitted, census=True, cut_scores=[24, 42], labels=levels, **options)


def test_every_fault_at_once_is_found_and_corrected():
    faults = {"shape": floor, "inflation": [0.2, 0.6, 1.0], "inflation_slope": -0.3, "inflation_sd": 0.6}
    study = sg.simulate.job_centres(6000, 1500, **faults, correlation=0.8, seed=1)
    result = analysed(study)
    headline = result.tables["headline"].set_index(["scale", "name"])
    for scale, domain in {"all items": "", "physical": "physical", "programmatic": "programmatic"}.items():
        shares = {name: value for name, value in true_values(study, domain=domain).items() if "share" in name}
        own = headline.loc[scale].loc[list(shares)]
        assert (own["estimate"] - list(shares.values())).abs().le(3 * own["se"]).all()
        assert own["se"].max() < 0.012
    report = result.tables["self_report"].set_index(["scale", "name"])["estimate"]
    assert report["programmatic", "inflation"] - report["physical", "inflation"] == pytest.approx(0.8, abs=0.15)
    assert [report["physical", "slope"], report["physical", "scatter"]] == pytest.approx([-0.3, 0.6], abs=0.08)
    text = " ".join(result.findings)
    assert next(iter(result.tables)) == "headline"
    assert len(result.findings) == 5
    for words in ("By subscale", "own at the bottom", "Weaker units inflate more", "varies between", "would halve"):
        assert words in text
    assert "--" not in result.methods
    assert result.findings[0] in result.methods
    assert "subscale_shares" in result.plots()


def test_the_textbook_study_has_no_fault_to_report():
    result = analysed(sg.simulate.job_centres(1500, 100, seed=1))
    assert result.tables["shape"]["scale"].is_unique
    assert not any(words in " ".join(result.notes) for words in ("not normal", "inflate more", "varies between"))


def test_the_visits_alone_are_the_estimates_without_any_self_report():
    study = sg.simulate.job_centres(600, 120, seed=4)
    fitted, options = sg.calibrate(study, items=ITEMS, **MODEL), {"census": True, "cut_scores": 9}
    blank = study.copy()
    blank.loc[blank["mode"] == "web", ITEMS] = np.nan
    expected = sg.estimate(blank, calibration=fitted, **options).tables["estimates"].query("name != 'change'")
    found = sg.estimate(study, calibration=fitted, **options).tables["visits_alone"]
    pd.testing.assert_frame_equal(found.drop(columns="scale"), expected.drop(columns="group"))


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (lambda rng, n: rng.gamma(2, 0.8, n) - 1.6, "long upper tail"),
        (lambda rng, n: -floor(rng, n), "own at the top"),
        (lambda rng, n: rng.normal(0, 1, n) * rng.choice([0.5, 2], n, p=[0.8, 0.2]), "tails are heavier"),
    ],
)
def test_the_shape_is_followed_without_a_mode(shape, words):
    study = sg.simulate.job_centres(5000, 0, response_rate=1, inflation=0, shape=shape, seed=3)
    fitted = sg.calibrate(study, items="physical_1:programmatic_10")
    result = sg.estimate(study, calibration=fitted, cut_scores=[20, 36], labels=list("abc"), plausible_values=2)
    truth, found = true_values(study, [20, 36], "abc"), result.tables["estimates"].set_index("name")["estimate"]
    assert [found[f"share={k}"] - truth[f"share={k}"] for k in "abc"] == pytest.approx([0, 0, 0], abs=0.015)
    assert words in " ".join(result.findings)
    drawn = np.digitize(result.tables["units"]["pv1"], result.tables["levels"]["from_measure"])
    assert list(np.bincount(drawn) / 5000) == pytest.approx([found[f"share={k}"] for k in "abc"], abs=0.02)


def test_later_self_reports_without_visits_are_corrected_as_the_calibration_found(tmp_path):
    faults = {"response_rate": 1, "inflation_slope": -0.3, "inflation_sd": 0.4}
    model = MODEL | {"items": "physical_1:programmatic_10", "covariates": None, "subscales": {"physical": "physical_*"}}
    first, later = sg.simulate.job_centres(3000, 250, **faults), sg.simulate.job_centres(3000, 0, **faults, seed=2)
    fitted = sg.calibrate(first, save=tmp_path / "first.json", **model)
    then, now = (sg.estimate(each, calibration=tmp_path / "first.json").tables for each in (first, later))
    for table in ("estimates", "subscales"):
        before, after = (each[table].set_index("name").loc["sd"] for each in (then, now))
        assert abs(after["estimate"] - later["true_measure"].std()) < 2 * after["se"] < 0.16
        assert after["se"] == pytest.approx(before["se"], rel=0.25)
    assert fitted.calibration.parameters.sd < 0.85


def test_the_raters_halo_is_no_part_of_the_population():
    rng = np.random.default_rng(0)
    traits, person = rng.normal(size=5000), np.repeat(np.arange(5000), 2)
    standings = traits[person] + rng.normal(0, 0.8, 10_000)
    answers = {f"c{k}": draw_scores(rng, standings, np.array([-1.5, 0, 1.5]) + k / 5) for k in range(6)}
    frame = pd.DataFrame(answers).assign(person=person, rater=(person + np.arange(10_000) % 2) % 6)
    fitted = sg.calibrate(frame, items="c*", person="person", facets="rater")
    saved, sds = fitted.calibration, []
    for rows in (frame, frame.drop_duplicates("person")):
        sds.append(sg.estimate(rows, calibration=fitted).tables["estimates"].set_index("name")["estimate"]["sd"])
    assert sds[0] ** 2 == pytest.approx(saved.parameters.sd**2 - saved.halo.sd**2 / 2 - 0.01, abs=0.01)
    assert sds[0] / saved.parameters.sd == pytest.approx(1 / np.sqrt(1 + 0.8**2 / 2), abs=0.03)
    assert sds[1] == pytest.approx(saved.trait_sd, abs=0.03)  # with one rating, the link is the halo's own model


def test_many_profiles_choose_the_shape_on_a_part_and_fit_it_to_all(monkeypatch):
    study = sg.simulate.job_centres(2000, 0, response_rate=1, shape=floor)
    fitted = sg.calibrate(study, items=ITEMS, model="gpcm")
    expected = sg.estimate(study, calibration=fitted, cut_scores=9).tables["estimates"]
    monkeypatch.setattr("scalegauge.survey.shape.MOST_PROFILES", 300)
    found = sg.estimate(study, calibration=fitted, cut_scores=9).tables["estimates"]
    np.testing.assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], atol=0.004)


@pytest.mark.parametrize(("visits", "is_linked"), [(9, False), (10, True)])
def test_ten_units_in_both_modes_show_how_self_report_differs(visits, is_linked):
    study = sg.simulate.job_centres(200, visits, response_rate=1)
    result = sg.estimate(study, calibration=sg.calibrate(study, items=ITEMS, **MODEL | {"covariates": None}))
    assert ("self_report" in result.tables, "visits_alone" in result.tables) == (is_linked, is_linked)
    assert any("is the calibration's" in each for each in result.cautions) != is_linked


def test_the_outline_of_a_distribution():
    nodes = np.linspace(-12, 40, 5201)
    assert outline(nodes, gamma.pdf(nodes, 4)) == pytest.approx((1, 1.5, 0), abs=1e-4)
    assert outline(nodes, 0.3 * norm.pdf(nodes, -5) + 0.7 * norm.pdf(nodes, 3))[2] == pytest.approx(0.3, abs=1e-4)
    assert outline(nodes, norm.pdf(nodes, -1.3) + norm.pdf(nodes, 1.3))[2] == 0  # the trough is shallow
    assert outline(nodes, 0.04 * norm.pdf(nodes, -8) + norm.pdf(nodes))[2] == 0  # the second peak is faint


def test_the_visits_that_halve_an_interval():
    pulls = np.full(100, 0.01 * 0.9)  # 100 of 1,000 units, with an SD of 1
    assert visits_to_halve(1 / 100 - 1 / 1000, pulls, 1000) == round(1 / (0.009 / 4 + 0.001))
    assert visits_to_halve(0.0125, pulls, 1000) is None
    assert visits_to_halve(0.001, pulls, 100) is None


@pytest.mark.parametrize(("gap", "words"), [(0, "by a normal distribution, chosen"), (4, "by a mixture of 2 normal")])
def test_the_methods_name_the_shape_that_was_found(gap, words):
    rng = np.random.default_rng(1)
    theta = rng.normal(size=2000) + gap * rng.choice([-0.5, 0.5], 2000)
    frame = pd.DataFrame({f"q{k}": draw_scores(rng, theta, np.array([-2.0, 0, 2]) + k / 5) for k in range(10)})
    assert words in sg.estimate(frame, calibration=sg.calibrate(frame, items="q*")).methods
