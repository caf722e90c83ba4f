"""The ordinal coefficients against lavaan and semTools, and against simulated truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

import scalegauge as sg

FOLDER = Path(__file__).parents[1] / "reference" / "ordinal"
LAVAAN = json.loads((FOLDER / "lavaan.json").read_text())
NAMES = ["omega_2l", "omega_b", "omega_w"]


def coefficients(data, **options):
    return sg.reliability(data, **{"items": "y*", "ordinal": True} | options).tables["coefficients"].set_index("name")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("y", {"items": "y*"}),
        ("m", {"items": "m*"}),
        ("correlated", {"items": "y*", "correlated": ["y1,y2"]}),
    ],
)
def test_one_level_agrees_with_lavaan_and_semtools(name, options):
    tables, expected = sg.reliability(FOLDER / "answers.csv", ordinal=True, **options).tables, LAVAAN[name]
    found = tables["coefficients"].set_index("name")
    np.testing.assert_allclose(tables["thresholds"]["estimate"], expected["thresholds"], atol=1e-7)
    np.testing.assert_allclose(tables["polychorics"]["polychoric"], expected["polychorics"], atol=1e-5)
    np.testing.assert_allclose(tables["items"]["loading"], expected["same_weights"]["loadings"], atol=1e-5)
    # With a residual covariance, H allows for it, and the usual formula does not.
    for coefficient in ["omega", "omega_latent"] + ["H"] * (name != "correlated"):
        estimate, se = found.loc[coefficient, ["estimate", "se"]]
        assert estimate == pytest.approx(expected["same_weights"][coefficient], abs=1e-5)
        assert estimate == pytest.approx(expected["default"][coefficient], abs=se / 20)
    if name != "correlated":
        assert found.loc["H", "se"] == pytest.approx(expected["H_se"], rel=0.05)


@pytest.mark.parametrize("prefix", ["y", "m"])
def test_the_test_of_fit_is_lavaans_wlsmv_with_the_same_weights(prefix):
    tables, expected = (
        sg.reliability(FOLDER / "answers.csv", items=f"{prefix}*", ordinal=True, checks=True).tables,
        LAVAAN[prefix]["fit"],
    )
    found = tables["fit"].iloc[0]
    n_rows = tables["items"]["n"][0]
    assert found["chi_square"] * (n_rows - 1) / n_rows == pytest.approx(expected["chisq"], rel=1e-4)
    assert found["robust_chi_square"] == pytest.approx(expected["chisq.scaled"], rel=3e-3)
    assert found["df"] == expected["df"]
    assert found["robust_cfi"] == pytest.approx(expected["cfi.robust"], abs=1e-3)
    assert found["robust_rmsea"] == pytest.approx(expected["rmsea.robust"], abs=5e-3)


def test_the_scaled_test_of_fit_has_the_mean_and_variance_of_its_chi_square():
    frames = (sg.simulate.ordered(500, 1, loadings=[0.9] * 8, seed=seed) for seed in range(60))
    found = [sg.reliability(own, items="y*", ordinal=True, checks=True).tables["fit"].iloc[0] for own in frames]
    scaled, plain = (np.array([own[name] for own in found]) for name in ("robust_chi_square", "chi_square"))
    assert scaled.mean() == pytest.approx(20, abs=2.5 * np.sqrt(40 / 60)) and plain.mean() < 15
    assert scaled.var(ddof=1) == pytest.approx(40, rel=2.5 * np.sqrt(2.6 / 60))


def test_gaps_completely_at_random_give_much_what_lavaan_gets_pairwise():
    found, expected = coefficients(FOLDER / "answers.csv", items="g*"), LAVAAN["g"]
    for name, line in found.iterrows():
        assert line["estimate"] == pytest.approx(expected["default"][name], abs=line["se"] / 2)
    assert found.loc["H", "se"] == pytest.approx(expected["H_se"], rel=0.1)


def test_two_levels_agree_with_lavaan_within_the_difference_of_the_estimators():
    tables = sg.reliability(FOLDER / "answers.csv", items="y*", cluster="school", ordinal=True).tables
    expected = LAVAAN["two_level"]
    np.testing.assert_allclose(tables["items"]["loading_within"], expected["loading_within"], atol=0.015)
    differences = (tables["items"]["residual_between"] - expected["residual_between"]).abs()
    assert (differences < expected["residual_between_se"]).all()
    icc = tables["coefficients"].set_index("name").loc["icc_latent"]
    assert icc["estimate"] == pytest.approx(expected["icc_latent"], abs=icc["se"] / 2)


def test_the_simulators_truth_is_the_squared_correlation_with_the_true_score():
    loadings, cuts = np.array([0.6, 0.9, 1.2]), ndtri([0.6, 0.9])
    truth = sg.simulate.ordered(5, 4, shares=(0.6, 0.3, 0.1), loadings=loadings, icc=0.5, residual_between=0.2).attrs[
        "truth"
    ]
    rng, cuts = np.random.default_rng(1), np.outer(cuts, np.sqrt(2 * loadings**2 + 0.65))
    school = rng.normal(size=(60_000, 1, 1)) * loadings
    pupil = school + rng.normal(size=(60_000, 4, 1)) * loadings
    latent = pupil + np.sqrt(0.2) * rng.normal(size=school.shape) + np.sqrt(0.45) * rng.normal(size=pupil.shape)
    score = sum(latent > cut for cut in cuts).sum(axis=2)
    true = sum(ndtr((pupil - cut) / np.sqrt(0.65)) for cut in cuts).sum(axis=2)
    true_mean = sum(ndtr((school - cut) / np.sqrt(0.65 + loadings**2)) for cut in cuts).sum(axis=2)
    centred = [each - each.mean(axis=1, keepdims=True) for each in (score, true)]
    for name, pair in zip(NAMES, [(score, true), (score.mean(axis=1), true_mean), centred], strict=True):
        assert np.corrcoef(*map(np.ravel, pair))[0, 1] ** 2 == pytest.approx(truth[name], abs=0.005)


@pytest.mark.parametrize("construct", ["individual", "within", "shared"])
def test_4000_clusters_of_skewed_items_recover_the_truth(construct):
    frame = sg.simulate.ordered(4000, 8, icc=0.2, residual_between=0.05)
    found = coefficients(frame, cluster="school", construct=construct)["estimate"].drop("icc_latent", errors="ignore")
    assert list(found.index) == {"individual": NAMES, "within": ["omega_w"], "shared": ["omega_b"]}[construct]
    np.testing.assert_allclose(found, [frame.attrs["truth"][name] for name in found.index], atol=0.02)


def test_items_skewed_in_opposite_directions_mislead_only_the_linear_model():
    floor = (0.8, 0.12, 0.05, 0.03)
    frame = sg.simulate.ordered(10_000, 1, shares=[floor, floor[::-1]] * 2)
    omega, truth = coefficients(frame).loc["omega"], frame.attrs["truth"]["omega"]
    assert omega["estimate"] == pytest.approx(truth, abs=0.015)
    assert omega["linear"] < truth - 0.05


def test_intervals_cover_with_100_clusters():
    covered = []
    for seed in range(40):
        frame = sg.simulate.ordered(100, 8, icc=0.2, seed=seed)
        found, truth = coefficients(frame, cluster="school").loc[NAMES], pd.Series(frame.attrs["truth"])
        covered.append((found["lower"] <= truth) & (truth <= found["upper"]))
    assert 0.89 <= np.mean(covered) < 0.995


@pytest.mark.parametrize("options", [{}, {"cluster": "school"}])
def test_the_three_interval_methods_agree(options):
    default, delta, resampled = (
        coefficients(FOLDER / "answers.csv", interval=interval, replicates=200, **options)
        for interval in ("monte-carlo", "delta", "bootstrap")
    )
    np.testing.assert_allclose(resampled["estimate"], default["estimate"])
    np.testing.assert_allclose(resampled["se"], default["se"], rtol=0.15)
    for limit in ("lower", "upper"):
        assert ((delta[limit] - default[limit]).abs() < 0.6 * default["se"]).all()
