"""`reliability --ordinal` as users meet it: invariances, awkward answers, refusals and output."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scalegauge as sg

ITEMS = ["y1", "y2", "y3", "y4"]
COLUMNS = ["estimate", "se", "lower", "upper"]
MIXED = [(0.7, 0.3), (0.2, 0.5, 0.3), (0.5, 0.25, 0.15, 0.1), (0.1, 0.2, 0.3, 0.2, 0.2)]


@pytest.fixture
def frame():
    return sg.simulate.ordered(60, (1, 12), shares=MIXED, icc=0.25, residual_between=0.05)


def analyse(data, **options):
    return sg.reliability(data, **{"items": ITEMS, "ordinal": True} | options)


def numbers(data, **options):
    return analyse(data, **options).tables["coefficients"].set_index("name")[COLUMNS]


def says(result, text):
    return any(text in note for note in result.notes)


@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.integers(0, 1000), st.permutations(ITEMS), st.sampled_from([None, "school"]))
def test_order_labels_origin_and_direction_do_not_matter(seed, items, cluster):
    frame = sg.simulate.ordered(40, (1, 12), shares=MIXED, icc=0.3, missing=0.1, seed=seed)
    other = frame.sample(frac=1, random_state=seed).assign(school="s" + (-frame["school"]).astype(str))
    other[ITEMS] = 5 - other[ITEMS]
    np.testing.assert_allclose(numbers(other, items=items, cluster=cluster), numbers(frame, cluster=cluster), atol=3e-4)


def test_a_weight_of_two_is_a_doubled_row(frame):
    weighted = numbers(frame.assign(w=1e5 * (1 + (frame["y3"] > 1))), weights="w")
    doubled = numbers(pd.concat([frame, frame[frame["y3"] > 1]]))
    np.testing.assert_allclose(weighted["estimate"], doubled["estimate"], atol=1e-5)
    assert abs(weighted.loc["omega", "estimate"] - numbers(frame).loc["omega", "estimate"]) > 1e-3


def test_a_cluster_weight_of_two_is_a_doubled_cluster(frame):
    twice = frame["school"] <= 20
    weighted = numbers(frame.assign(w=1.0 + twice), weights="w", cluster="school")
    doubled = numbers(pd.concat([frame, frame[twice].assign(school=-frame["school"])]), cluster="school")
    differences = (weighted - doubled)["estimate"].drop("omega_b_adj")  # which depends on the number of clusters
    np.testing.assert_allclose(differences, 0, atol=1e-3)


def test_unused_categories_keep_the_scores_of_the_others(frame):
    spread = analyse(frame.assign(y2=2 * frame["y2"]), cluster="school")
    weighted = numbers(frame, cluster="school", item_weights=[1, 2, 1, 1])
    np.testing.assert_allclose(spread.tables["coefficients"]["estimate"][:3], weighted["estimate"][:3], atol=1e-6)
    assert spread.tables["thresholds"].query("item == 'y2'")["category"].tolist() == [4, 6]
    assert says(spread, "Nobody chose some category between the lowest and the highest answer to 'y2'")


def test_an_item_left_out_is_an_item_of_no_weight(frame):
    without = analyse(frame, cluster="school").tables["items"].loc[0, ["omega_2l_without", "omega_b_without"]]
    faint = numbers(frame, cluster="school", item_weights=[1e-9, 1, 1, 1])["estimate"]
    np.testing.assert_allclose(without.astype(float), faint[:2], atol=1e-6)


@pytest.mark.parametrize("cluster", [None, "school"])
def test_the_linear_model_stands_beside_and_the_scores_are_the_same(frame, cluster):
    ordinal, linear = analyse(frame, cluster=cluster), analyse(frame, cluster=cluster, ordinal=False)
    of_models = linear.tables["coefficients"].query("not name.str.endswith('_anova')").reset_index(drop=True)
    pd.testing.assert_frame_equal(ordinal.tables["linear_coefficients"], of_models)
    pd.testing.assert_frame_equal(ordinal.tables["scores"], linear.tables["scores"])
    beside = ordinal.tables["coefficients"].set_index("name")["linear"].drop("omega_latent", errors="ignore")
    beside = beside.drop("omega_b_adj", errors="ignore")  # the adjusted one is in linear_coefficients
    assert beside.equals(linear.tables["coefficients"].set_index("name")["estimate"][beside.index])


def test_a_missing_answer_is_scored_much_as_the_linear_model_scores_it():
    frame = sg.simulate.ordered(2000, 1, missing=0.1)
    ordinal, linear = (analyse(frame, ordinal=each).tables["scores"]["score"] for each in (True, False))
    np.testing.assert_allclose(ordinal, linear, atol=0.3)


def test_two_binary_items_have_the_omega_of_their_phi_coefficient():
    frame = pd.DataFrame(np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [60, 10, 10, 20], axis=0), columns=ITEMS[:2])
    result, phi = analyse(frame, items=ITEMS[:2]), frame.corr().iloc[0, 1]
    assert result.tables["coefficients"]["estimate"][0] == pytest.approx(2 * phi / (1 + phi), abs=1e-6)
    assert says(result, "equal loadings")


def test_an_item_without_error_has_a_loading_of_one():
    frame = sg.simulate.ordered(300, 1, loadings=(0, 0, 0))
    frame["y1"] = frame["y2"] + frame["y3"] + frame["y1"] // 2  # too close to both for any one factor
    result = analyse(frame, items=ITEMS[:3])
    assert result.tables["items"]["loading"][0] == pytest.approx(1)
    assert result.tables["coefficients"].set_index("name").loc["H", "estimate"] == pytest.approx(1)
    assert says(result, "'y1' is at its bound of zero")


def test_empty_cells_and_rare_answers_are_named(frame):
    frame["y1"] = (frame.index.isin(frame.index[frame["y2"] == 3][:4])).astype(int)
    result = analyse(frame)
    assert says(result, "'y1' with 'y2'") and says(result, "Fewer than 10 answers to 'y1'")
    assert result.tables["polychorics"]["polychoric"].abs().max() < 0.95


def test_a_second_factor_is_pointed_out():
    first, second = (sg.simulate.ordered(400, 1, seed=seed) for seed in (1, 2))
    assert says(analyse(first.assign(y5=second["y1"], y6=second["y2"]), items="y*"), "allows for 2 factors")
    assert not says(analyse(first), "poorly")


def test_a_nuisance_trait_takes_its_share_of_the_cluster_means():
    frame = sg.simulate.ordered(300, 8, icc=0.3)
    table = analyse(frame, cluster="school", construct="shared-configural", nuisance_icc=0.1).tables["nuisance_icc"]
    shared = numbers(frame, cluster="school", construct="shared").loc["omega_b", "estimate"]
    assert table["estimate"][0] == pytest.approx(shared, abs=0.005)
    assert table["estimate"].is_monotonic_decreasing and table["estimate"].iloc[-1] < 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "school", "time": "day"}, "does not go with --time"),
        ({"cluster": ["school", "day"]}, "only two levels"),
        ({"unbounded": True}, "--unbounded"),
        ({"bayes": True}, "--bayes"),
        ({"items": ["y1", "y2", "slider"]}, "'slider' has 101 different answers(.|\n)*leave out --ordinal"),
        ({"items": [*ITEMS, "copy"]}, "'y2' and 'copy' determine each other"),
        ({"items": [*ITEMS, "half"]}, "whole numbers"),
    ],
)
def test_refusals_name_the_fix(frame, options, message):
    slider = np.random.default_rng(1).permutation(frame.index % 101)
    frame = frame.assign(day=frame.index % 2, slider=slider, copy=frame["y2"], half=frame["y3"] / 2)
    with pytest.raises(sg.InputError, match=message):
        analyse(frame, **options)


def test_too_many_items_are_refused():
    frame = sg.simulate.ordered(30, 8, loadings=[0.7] * 101)
    with pytest.raises(sg.InputError, match=r"101 items .* limit is 100\. Leave out --ordinal"):
        analyse(frame, items="y*", cluster="school")


def test_groups_and_scales_stack(frame):
    frame["half"] = frame["school"] % 2
    result = analyse(frame, items=None, scales={"a": ITEMS, "b": ITEMS[1:]}, by="half", cluster="school")
    stacked = result.tables["coefficients"].query("scale == 'b' and group == 'half=1'")
    alone = numbers(frame[frame["half"] == 1], items=ITEMS[1:], cluster="school")
    np.testing.assert_allclose(stacked[COLUMNS], alone)


def test_the_result_travels_and_prints(frame):
    result = pickle.loads(pickle.dumps(analyse(frame, cluster="school")))
    assert json.loads(result.to_json())["tables"]["coefficients"][0]["name"] == "omega_2l"
    assert max(map(len, repr(result).splitlines())) <= 100
    assert all(len(curve()) for curve in result.curves.values())
    assert "probit" in result.methods and len(result.references) == 4


def test_correlations_that_no_distribution_has_leave_the_one_factor_result():
    rows = [[1, 2, 2, 1, 11], [2, 2, 2, 8, 4], [3, 1, 2, 2, 1], [3, 2, 2, 2, 4], [3, 2, 1, 4, 2]]
    rows += [[3, 2, 2, 2, 3], [4, 2, 1, 5, 8], [5, 1, 1, 11, 3], [5, 2, 2, 8, 8], [5, 2, 2, 9, 6]]
    tiny = pd.DataFrame(rows, columns=["school", *ITEMS])
    headline = sg.reliability(tiny, items=ITEMS, cluster="school", ordinal=True, missing_codes="none").tables[
        "headline"
    ]
    assert headline["name"].tolist() == ["omega_2l", "omega_b", "omega_w"]
    assert headline["estimate"].between(0, 1).all()
