"""The sampler: against an exact posterior, at variances of zero, when it fails, and on the way to ArviZ."""

import json
import pickle
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import scalegauge as sg
from scalegauge import progress
from scalegauge.cli import main
from scalegauge.composite.bayes import posterior
from scalegauge.composite.bayes.chains import Tuning, library
from scalegauge.composite.bayes.diagnostics import Diagnostics
from scalegauge.errors import FitError, InputError

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz")
SHORT = {"bayes": True, "chains": 2, "draws": 600}


@pytest.fixture(scope="module", autouse=True)
def arviz():
    pytest.importorskip("nutpie")
    return library("arviz")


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


def test_the_command_gives_the_exact_posterior_and_repeats_python(pair, arviz, tmp_path, capsys):
    pair.to_csv(data := tmp_path / "pair.csv", index=False)
    result = sg.reliability(data, items="y*", **SHORT)
    shares = np.array([0.1, 0.5, 0.9])
    below = result.draws[0].variables["omega"].reshape(-1, 1) < exact_quantiles_of_omega(pair.to_numpy(), shares)
    assert (np.abs(below.mean(axis=0) - shares) < 3 * np.sqrt(shares * (1 - shares) / 500)).all()

    flags = f"--items y1 y2 --bayes --chains 2 --draws 600 --priors factor=1 --json --save-draws {tmp_path / 'd.nc'}"
    assert main(["reliability", str(data), *flags.split()]) == 0
    printed = json.loads(capsys.readouterr().out)["tables"]["coefficients"]
    assert printed == result.tables["coefficients"].to_dict("records")
    saved = arviz.from_netcdf(tmp_path / "d.nc")
    np.testing.assert_array_equal(saved.posterior["omega"], result.draws[0].variables["omega"])
    assert saved.sample_stats["diverging"].dtype == bool


def test_variances_at_zero_cause_no_divergence_and_need_no_second_run(flat):
    record = flat[1].provenance["sampler"]
    assert (record["divergences"], record["tuning"][0]["acceptance"]) == (0, 0.8)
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
    assert any(text.startswith("Apart from omega_b_ar and autocorrelation") for text in result.findings)


def test_every_draw_is_counted_as_progress(flat):
    assert [1600, 1600] in flat[2]


def test_several_analyses_share_one_file(flat, arviz, tmp_path):
    first = replace(flat[1].draws[0], name="a")
    both = replace(flat[1], draws=(first, replace(first, name="größe=2", items=("y3", "x", "y1"))))
    both.save_draws(tmp_path / "both.nc")
    saved = arviz.from_netcdf(tmp_path / "both.nc").posterior
    assert saved["omega_b"].dims == ("chain", "draw", "analysis")
    np.testing.assert_array_equal(
        saved["item_mean"].sel(analysis="größe=2", item="y1"), first.variables["item_mean"][:, :, 2]
    )


def test_draws_never_overwrite_an_input(flat, tmp_path):
    (source := tmp_path / "answers.nc").write_text("mine")
    with pytest.raises(InputError, match="is an input"):
        replace(flat[1], inputs=(source,)).save_draws(source)
    assert source.read_text() == "mine"


def test_a_failed_run_is_reported_as_failed_and_writes_nothing(pair, monkeypatch, tmp_path):
    monkeypatch.setattr(posterior, "TUNINGS", [Tuning(warmup=50, acceptance=0.02)])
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
