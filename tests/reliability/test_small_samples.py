"""The tests of fit and of equal loadings, where a level has few units for its parameters."""

import numpy as np
import pandas as pd
import pytest
from result_tools import prose

import scalegauge as sg
from scalegauge.composite.checks import RatioTest
from scalegauge.composite.models import Model, saturated, structure_of
from scalegauge.composite.small_samples import by_chance


@pytest.mark.parametrize(("n_items", "n_rows"), [(3, 15), (8, 20), (12, 60)])
def test_the_means_are_those_of_simulated_normal_rows(n_items, n_rows):
    rows = np.random.default_rng(1).standard_normal((20_000, n_rows, n_items))
    rows -= rows.mean(axis=1, keepdims=True)
    covariances = rows.mT @ rows / n_rows
    ratios = n_rows * (covariances.trace(0, 1, 2) - np.linalg.slogdet(covariances)[1] - n_items)
    kurtosis = np.mean(np.vecdot(rows @ np.linalg.inv(covariances), rows) ** 2)
    expected = ratios.mean(), (kurtosis - n_items) / 2
    assert by_chance(saturated(1, n_items), np.array([n_rows - 1])) == pytest.approx(expected, rel=0.01)


def test_the_means_tend_to_the_number_of_parameters():
    structure = structure_of(Model(2, 6))
    assert by_chance(structure, np.array([1e6, 5e7])) == pytest.approx([19, 19], rel=1e-3)


@pytest.mark.parametrize(
    ("options", "counts"), [({}, [7, 12]), ({"free_loadings": True}, [12, 12]), ({"construct": "shared"}, [12, 21])]
)
def test_shared_loadings_count_within(options, counts):
    assert structure_of(Model(2, 6, **options)).n_free_by_level.tolist() == counts


@pytest.mark.parametrize(
    ("scaling", "rough", "statistic"),
    [(1.35, 1, 50 / 1.5), (0.8, 1, 50), (0.6, 1, 50 * 0.9**3 / 0.6), (1.35, 2, 25), (np.nan, 1, 50), (np.nan, 2, 25)],
)
def test_a_low_scaling_is_made_up_as_far_as_the_rough_one(scaling, rough, statistic):
    test = RatioTest(60, 40, scaling).adjusted(48, 0.9, rough)
    assert test.statistic(test.is_robust) == pytest.approx(statistic)


@pytest.mark.parametrize(("cut", "log_sd"), [(1, 0), (None, 0.8)])
def test_a_floor_or_weights_do_not_make_true_subscales_misfit(cut, log_sd):
    lines = []
    for seed in range(15):
        frame = sg.simulate.subscales(200, seed=seed)
        named, frame = frame.attrs["subscales"], frame.filter(regex=r"^[abc]\d")
        frame = frame if cut is None else np.ceil((frame - cut).clip(0, 3))
        frame["w"] = np.random.default_rng(seed).lognormal(0, log_sd, 200)
        lines.append(sg.reliability(frame, subscales=named, weights="w", missing_codes="none").tables["fit"].iloc[1])
    means = pd.DataFrame(lines)[["chi_square", "adjusted_chi_square"]].mean()
    assert means["chi_square"] > 1.4 * 51 and means["adjusted_chi_square"] == pytest.approx(51, rel=0.2)


def test_a_true_model_of_few_clusters_has_a_chi_square_near_its_degrees_of_freedom():
    frames = (sg.simulate.schools(20, 15, loadings=[0.7] * 8, residual_between=0.05, seed=seed) for seed in range(25))
    results = [sg.reliability(frame, items="y*", cluster="school", checks=True) for frame in frames]
    fits = pd.DataFrame([result.tables["fit"].iloc[0] for result in results])
    assert fits["robust_chi_square"].mean() > 1.2 * 47
    assert fits["adjusted_chi_square"].mean() == pytest.approx(47, rel=0.1)
    assert f"adjusted robust chi-square(47) = {fits['adjusted_chi_square'].iloc[0]:.1f}" in prose(results[0])
    assert "Swain" in results[0].methods


def test_a_large_sample_keeps_the_test_of_other_tools():
    result = sg.reliability(sg.simulate.schools(500, 8), items="y*", cluster="school", checks=True)
    line = result.tables["fit"].iloc[0]
    assert line["adjusted_p"] == line["robust_p"] and "Swain" not in result.methods


def test_several_factors_are_not_taken_for_unequal_loadings():
    frame = sg.simulate.subscales(100, 12, seed=1)
    unnamed = sg.reliability(frame, items="a1:c4", cluster="school", checks=True)
    assert unnamed.tables["equal_loadings"]["adjusted_p"][0] < 0.05
    assert "loadings differ" not in prose(unnamed) and "assumes too few factors" in prose(unnamed)
    named = sg.reliability(frame, subscales=frame.attrs["subscales"], cluster="school", checks=True)
    test, fits = named.tables["equal_loadings"].iloc[0], named.tables["fit"].set_index("model")["chi_square"]
    assert test["df"] == 9 and test["adjusted_p"] > 0.05
    assert test["chi_square"] == pytest.approx(fits["correlated factors"] - fits["free loadings"])


def test_an_item_out_of_line_is_found_within_its_subscale():
    frame = sg.simulate.subscales(100, 12, seed=1)
    frame["b2"] += frame.groupby("school")["b4"].transform("mean")
    result = sg.reliability(frame, subscales=frame.attrs["subscales"], cluster="school", checks=True)
    items = result.tables["free_loadings"].set_index("item")
    assert items["z"].idxmax() == "b2" and items.query("holm_p < 0.05").index.str.startswith("b").all()
