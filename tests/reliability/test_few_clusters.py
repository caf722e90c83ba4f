"""The quoted reliability of cluster means, when the clusters are few."""

import numpy as np
import pytest

import scalegauge as sg

FRAME = sg.simulate.schools(30, 8, icc=0.25, residual_between=0.1, seed=3)
OPTIONS = {"items": "y*", "cluster": "school"}


def means(result):
    return result.tables["headline"].set_index("score").loc["cluster_mean"]


def test_balanced_clusters_have_the_textbook_correction():
    result = sg.reliability(FRAME, **OPTIONS, unbounded=True)
    between, within = result.tables["variances"].to_dict("records")
    total = (between["total"] + within["total"] / 8) * 30 / 29 * (1 + 2 / 29)
    error = (between["unique"] + within["unique"] / 8) * 30 / 29 + within["true"] / 8
    plain = result.tables["coefficients"].set_index("name").loc["omega_b"]
    assert means(result)["name"] == "omega_b_adj"
    assert means(result)["estimate"] == pytest.approx(1 - error / total, abs=1e-4)
    assert means(result)[["lower", "upper"]].tolist() == plain[["lower", "upper"]].tolist()
    assert means(result)["se"] == pytest.approx(plain["se"] * error / total / (1 - plain["estimate"]), rel=1e-3)
    assert f"was {plain['estimate']:.2f} without that".replace("0.", ".") in result.methods


def test_it_removes_the_bias():
    frames = [sg.simulate.schools(24, 8, icc=0.2, seed=seed) for seed in range(150)]
    results = [sg.reliability(frame, items="y1", cluster="school") for frame in frames]
    large = sg.reliability(sg.simulate.schools(20_000, 8, icc=0.2), items="y1", cluster="school")
    quoted = np.array([means(result)["estimate"] for result in results]) - means(large)["estimate"]
    plain = np.mean([result.tables["coefficients"].set_index("name")["estimate"]["icc2"] for result in results])
    assert abs(quoted.mean()) < 2.5 * quoted.std() / np.sqrt(150) < means(large)["estimate"] - plain


def test_many_clusters_keep_the_coefficient_of_other_tools():
    result = sg.reliability(sg.simulate.schools(300, 8, icc=0.25), **OPTIONS)
    assert means(result)["name"] == "omega_b" and not result.tables["coefficients"]["name"].str.endswith("_adj").any()


def test_clusters_that_do_not_differ_are_not_flattered():
    frame = FRAME.filter(like="y")
    frame = frame - 0.8 * frame.groupby(FRAME["school"]).transform("mean")
    assert means(sg.reliability(frame.assign(school=FRAME["school"]), **OPTIONS))["estimate"] == pytest.approx(0)


@pytest.mark.parametrize("interval", [{"interval": "delta"}, {"interval": "bootstrap", "replicates": 100}])
def test_the_estimate_does_not_depend_on_the_interval(interval):
    assert means(sg.reliability(FRAME, **OPTIONS, **interval))["estimate"] == pytest.approx(
        means(sg.reliability(FRAME, **OPTIONS))["estimate"]
    )


def test_planning_and_each_cluster_follow_the_quoted_coefficient():
    result = sg.reliability(FRAME, **OPTIONS)
    quoted, designs = means(result)["estimate"], sg.plan(result).tables["designs"]
    assert designs.query("n_items == 4 and abs(size - 8) < 1e-9")["omega_b"].item() == pytest.approx(quoted)
    np.testing.assert_allclose(result.tables["clusters"]["reliability"], quoted)


def test_subscales_are_adjusted_as_scales_are():
    frame = sg.simulate.subscales(30, size=10, seed=1)
    named = sg.reliability(frame, subscales=frame.attrs["subscales"], cluster="school").tables["scales"]
    alone = sg.reliability(frame, scales=frame.attrs["subscales"], cluster="school").tables["scales"]
    np.testing.assert_allclose(named["omega_b"][:-1], alone["omega_b"], atol=0.012)
