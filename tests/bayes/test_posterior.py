"""The sampler: against an exact posterior, at variances of zero, when it fails, and on the way to ArviZ."""

import json
import pickle
from contextlib import contextmanager
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import scalegauge as sg
from scalegauge import progress
from scalegauge.cli import main
from scalegauge.composite.bayes import posterior
from scalegauge.composite.bayes.chains import Tuning
from scalegauge.composite.bayes.diagnostics import Diagnostics, Mixing
from scalegauge.composite.bayes.guide import Whitened
from scalegauge.errors import FitError, InputError

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz")
SHORT = {"bayes": True, "chains": 2, "draws": 600}


@pytest.fixture(scope="module")
def arviz():
    return pytest.importorskip("arviz")


@pytest.fixture(scope="module")
def pair():
    return sg.simulate.schools(5, 5, loadings=[0.8, 0.8], icc=0)[["y1", "y2"]] * [1, 1.2]


@pytest.fixture(scope="module")
def flat():
    """Schools that do not differ at all, in odd units."""
    frame = sg.simulate.schools(60, loadings=[0.8, 0.9, 0.7], icc=0, residual_between=0)
    frame[["y1", "y2", "y3"]] = 50 + frame[["y1", "y2", "y3"]] * [10, 12, 8]
    counted = []

    @contextmanager
    def display(description, total):
        counted.append([total, 0])
        yield lambda entry=counted[-1]: entry.__setitem__(1, entry[1] + 1)

    with progress.shown_by(display):
        result = sg.reliability(frame, items="y*", cluster="school", priors={"residual_between": 0.001}, **SHORT)
    return frame, result, counted


def exact_quantiles_of_omega(answers, shares):
    """For two items, from a grid over the three standard deviations. The means are integrated out exactly."""
    n_rows, deviations = len(answers), answers.std(axis=0)
    grid = (np.arange(90) + 0.5) / 45
    factor, first, second = (each.ravel() for each in np.meshgrid(grid, grid, grid))
    loadings = 1 / deviations / np.sqrt(np.mean(1 / deviations**2))
    a, b = (factor * loadings[0]) ** 2 + first**2, (factor * loadings[1]) ** 2 + second**2
    c, r = factor**2 * loadings.prod(), np.corrcoef(answers.T)[0, 1]
    log_density = (
        -(n_rows - 1) / 2 * np.log(a * b - c**2)
        - n_rows / 2 * (a + b - 2 * r * c) / (a * b - c**2)
        - np.log((a / n_rows + 4) * (b / n_rows + 4) - (c / n_rows) ** 2) / 2
        + stats.t.logpdf([factor, first, second], 3).sum(axis=0)
    )
    true = (factor * (loadings @ deviations)) ** 2
    omega = true / (true + (first * deviations[0]) ** 2 + (second * deviations[1]) ** 2)
    return np.quantile(omega, shares, weights=np.exp(log_density - log_density.max()), method="inverted_cdf")


@pytest.mark.parametrize("guide", ["usual", "poor", "none"])
def test_the_chains_draw_from_the_exact_posterior_whatever_guides_them(pair, monkeypatch, guide):
    monkeypatch.setattr(posterior, "widened", lambda density, coordinates, *_: coordinates)
    monkeypatch.setattr(posterior, "TUNINGS", [Tuning(100, 0.85, 2, guided=guide != "none")])
    if guide == "poor":  # it pulls the residual variances up, and slows the chains
        monkeypatch.setattr(Diagnostics, "faults", lambda _: [])
        usual = Whitened.guide
        tilt = np.array([0, 0, 0.35, 0.35, 0])
        monkeypatch.setattr(Whitened, "guide", lambda own, z: tuple(map(np.add, usual(own, z), (z @ tilt, tilt))))
    result = sg.reliability(pair, items="y*", bayes=True, chains=4, draws=400)
    shares = np.array([0.1, 0.5, 0.9])
    below = result.draws[0].variables["omega"].reshape(-1, 1) < exact_quantiles_of_omega(pair.to_numpy(), shares)
    assert (np.abs(below.mean(axis=0) - shares) < 3 * np.sqrt(shares * (1 - shares) / 800)).all()


def test_the_command_repeats_python(pair, arviz, tmp_path, capsys):
    pair.to_csv(data := tmp_path / "pair.csv", index=False)
    result = sg.reliability(data, items="y*", **SHORT)
    flags = f"--items y1 y2 --bayes --chains 2 --draws 600 --priors factor=1 --json --save-draws {tmp_path / 'd.nc'}"
    assert main(["reliability", str(data), *flags.split()]) == 0
    printed = json.loads(capsys.readouterr().out)["tables"]["coefficients"]
    assert printed == result.tables["coefficients"].to_dict("records")
    saved = arviz.from_netcdf(tmp_path / "d.nc")
    np.testing.assert_array_equal(saved.posterior["omega"], result.draws[0].variables["omega"])
    assert saved.sample_stats["diverging"].dtype == bool


def test_variances_at_zero_cause_no_divergence_and_need_no_second_run(flat):
    record = flat[1].provenance["sampler"]
    assert (record["divergences"], record["tuning"][0]["acceptance"]) == (0, 0.85)
    table = flat[1].tables["coefficients"].set_index("name")
    assert 0 < table.loc["omega_b", "lower"] < 0.01
    assert table.loc["omega_w", "lower"] < flat[0].attrs["truth"]["omega_w"] < table.loc["omega_w", "upper"]


def test_a_prior_far_narrower_than_the_likelihood_comes_back_as_the_posterior(flat):
    frame, result, _ = flat
    deviations = np.sqrt(result.draws[0].variables["residual_between"]) / frame.iloc[:, 1:].std(ddof=0).to_numpy()
    assert np.median(deviations) == pytest.approx(0.001 * stats.t.ppf(0.75, 3), rel=0.1)
    assert "0.001 at the level 'between'" in result.methods


def test_exported_parameters_give_the_exported_coefficients(flat, arviz):
    frame, result, _ = flat
    drawn = pickle.loads(pickle.dumps(result)).to_arviz().posterior
    true = drawn["loading_within"].sum("item") ** 2
    total = true + drawn["residual_within"].sum("item")
    np.testing.assert_allclose(drawn["omega_w"], true / total)
    np.testing.assert_allclose(drawn["alpha_w"], 1.5 * (true - (drawn["loading_within"] ** 2).sum("item")) / total)
    np.testing.assert_allclose(drawn["item_mean"].mean(("chain", "draw")), frame.iloc[:, 1:].mean(), atol=0.1)
    assert (drawn["loading_within"] > 0).all()
    row = result.tables["coefficients"].set_index("name").loc["omega_w"]
    np.testing.assert_allclose(
        row[["lower", "estimate", "upper"]].to_list(), drawn["omega_w"].quantile([0.025, 0.5, 0.975]), atol=5e-4
    )
    summary = arviz.summary(result.to_arviz(), var_names=["omega_w"], round_to=5)
    table = result.tables["posterior"].set_index("name")
    assert float(summary["r_hat"].iloc[0]) == pytest.approx(table.loc["omega_w", "r_hat"], abs=1e-4)


def test_a_diary_has_a_posterior_for_omega_and_for_cranfords_coefficients():
    frame = sg.simulate.diary(150, 5, loadings=[0.4] * 3, occasion=0.3, missed=0)
    result = sg.reliability(frame, items="y*", cluster="person", time="day", **SHORT)
    table = result.tables["coefficients"].merge(result.tables["posterior"]).set_index("name")
    assert {"omega_2l", "omega_b", "omega_w", "RkF", "R1F", "R1R", "RkR", "Rc"} <= set(table.index)
    assert (abs(table["estimate"] - table["ml_estimate"]) < table["se"]).all()
    assert table.loc["omega_b", "lower"] < frame.attrs["truth"]["omega_b"] < table.loc["omega_b", "upper"]
    assert "Apart from omega_b_ar and autocorrelation" in " ".join([*result.findings, *result.cautions])


def by_name(result, table):
    return result.tables[table].set_index("name")


def test_heavy_tails_widen_the_posterior_to_the_robust_error_unless_the_prior_decides(monkeypatch):
    frame, options = (
        sg.simulate.schools(150, 10, skew=3, icc=0.3, residual_between=0, seed=3),
        {"items": "y*", "cluster": "school"},
    )
    robust, wide = (by_name(sg.reliability(frame, **options, **more), "headline") for more in ({}, SHORT))
    np.testing.assert_allclose(wide["upper"] - wide["lower"], robust["upper"] - robust["lower"], rtol=0.15)
    strong = options | SHORT | {"priors": {"residual_between": 0.001}}
    held = sg.reliability(frame, **strong).draws[0].variables["residual_between"]
    monkeypatch.setattr(posterior, "widened", lambda density, coordinates, *_: coordinates)
    assert (
        by_name(sg.reliability(frame, **options, **SHORT), "headline").loc["omega_w", "se"] < 0.6 * wide["se"].iloc[2]
    )
    assert np.median(held) == pytest.approx(
        np.median(sg.reliability(frame, **strong).draws[0].variables["residual_between"]), rel=0.05
    )


def test_with_several_factors_the_headline_and_alpha_owe_nothing_to_the_one_factor_posterior():
    rng = np.random.default_rng(1)
    factors = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 400)
    frame = pd.DataFrame(factors.repeat([4, 3], axis=1) * 0.7 + rng.normal(0, 0.7, (400, 7))).add_prefix("y")
    plain, sampled = (sg.reliability(frame, items="y*", **more) for more in ({}, SHORT))
    pd.testing.assert_frame_equal(sampled.tables["headline"], plain.tables["headline"])
    assert list(by_name(sampled, "headline").index) == ["omega_total"]
    assert list(by_name(sampled, "posterior").index) == ["omega", "H", "omega_tau"]
    assert "which allowed for several factors" in sampled.methods


@pytest.mark.parametrize(("memory", "length"), [(0.8, 501), (0, 400), (-0.4, 600)])
def test_the_diagnostics_are_those_of_arviz(arviz, memory, length):
    draws = lfilter([1], [1, -memory], np.random.default_rng(2).gamma(2, size=(3, length)) - 2).round(1)
    draws *= [[1], [1.1], [1]]
    sizes = [arviz.ess(draws, method="bulk"), arviz.ess(draws, method="tail", prob=(0.05, 0.95))]
    np.testing.assert_allclose(astuple(Mixing.of(draws)), [arviz.rhat(draws), *sizes, arviz.mcse(draws)], rtol=1e-6)


def test_every_draw_is_counted_as_progress(flat):
    assert [800, 800] in flat[2]


def test_several_analyses_share_one_file(flat, arviz, tmp_path):
    first = replace(flat[1].draws[0], name="a")
    both = replace(flat[1], draws=(first, replace(first, name="größe=2", items=("y3", "x", "y1"))))
    both.save_draws(tmp_path / "both.nc")
    saved = arviz.from_netcdf(tmp_path / "both.nc").posterior
    assert saved["omega_b"].dims == ("chain", "draw", "analysis")
    np.testing.assert_array_equal(
        saved["item_mean"].sel(analysis="größe=2", item="y1"), first.variables["item_mean"][:, :, 2]
    )


def test_draws_never_overwrite_an_input(flat, arviz, tmp_path):
    (source := tmp_path / "answers.nc").write_text("mine")
    with pytest.raises(InputError, match="is an input"):
        replace(flat[1], inputs=(source,)).save_draws(source)
    assert source.read_text() == "mine"


def test_a_failed_run_is_reported_as_failed_and_writes_nothing(pair, monkeypatch, tmp_path):
    pytest.importorskip("h5netcdf")
    monkeypatch.setattr(posterior, "TUNINGS", [Tuning(50, acceptance=0.001, thinning=1, guided=True)])
    with pytest.raises(FitError, match=r"The Bayesian run failed.* diverged"):
        sg.reliability(pair, items="y*", save_draws=tmp_path / "d.nc", **SHORT)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda draws: draws + np.array([[0], [0.5]]), "R-hat of omega"),
        (lambda draws: np.repeat(draws[:, :50], 20, axis=1), "effective draws"),
        (lambda draws: 0 * draws, "R-hat of omega is nan"),
    ],
)
def test_chains_that_disagree_crawl_or_stick_are_faults(spoil, fault):
    draws, calm = np.random.default_rng(1).standard_normal((2, 1000)), np.zeros((2, 1000))
    assert not Diagnostics.of({"omega": draws}, draws[:, :, None], calm).faults()
    assert fault in " ".join(Diagnostics.of({"omega": spoil(draws)}, draws[:, :, None], calm).faults())


def test_draws_that_pile_up_at_one_are_no_fault():
    draws = np.random.default_rng(1).standard_normal((2, 1000))
    assert not Diagnostics.of({"icc": np.minimum(draws, 1)}, draws[:, :, None], np.zeros((2, 1000))).faults()
