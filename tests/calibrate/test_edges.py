"""Calibrations at the edges: damaged files, large models, and variances far from 1."""

import json
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, column, jackknifed, with_halo
from result_tools import by_name, prose, short, summary

import scalegauge as sg
from scalegauge.irt import calibration
from scalegauge.irt.diagnostics.simulated import Replicates

ANSWERS = sg.simulate.questionnaire(300, 4, categories=3, group_gap=0.5)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    frame, path = with_halo(0.8).assign(g=lambda own: own["person"] % 2), tmp_path_factory.mktemp("edges") / "c.json"
    sg.calibrate(frame, split={"c0": "g"}, rescale=[50, 10], save=path, **RATED)
    return frame.head(4), path.read_text()


@pytest.mark.parametrize(
    ("place", "damaged", "sound"),
    [
        (["items", 3, "name"], "c1", "c2"),
        (["items", 3, "name"], 7, "c2"),
        (["items", 3, "unchosen"], [-1, 0], [0, 0]),
        (["items", 3, "unchosen"], [0, 101], [0, 100]),
        (["items", 3, "possible"], [False, True, True, True], [True, False, True, True]),
        (["items", 3, "possible"], [True, True, True, False], [True, True, False, True]),
        (["items", 3, "steps"], [0, 1, 1000], [2, 1, 3]),
        (["items", 3, "steps"], [0, 1, None], [0, 1, 1]),
        (["items", 3, "slope"], 100, 1),
        (["population", "sd"], 0.001, 0.0015),
        (["population", "sd"], 100, 9),
        (["population", "mean"], -1000, -3),
        (["population", "spreads"], [-10], [-1]),
        (["halo", "sd"], 0, 0.5),
        (["halo", "sd"], 100, 2),
        (["halo", "share"], 10, 1),
        (["halo", "share"], -0.1, 0.5),
        (["halo", "facets"], [1], [0]),
        (["halo", "facets"], [], [0]),
        (["format_version"], 0, 2),
    ],
)
def test_an_impossible_value_is_refused_and_a_possible_one_is_read(saved, tmp_path, place, damaged, sound):
    (frame, text), path = saved, tmp_path / "changed.json"

    def scored(value):
        document = json.loads(text)
        reduce(getitem, place[:-1], document)[place[-1]] = value
        path.write_text(json.dumps(document))
        return sg.score(frame, calibration=path)

    with pytest.raises(sg.InputError, match="damaged"):
        scored(damaged)
    assert np.isfinite(column(scored(sound), "persons")).all()


def test_the_largest_group_of_parameters_is_left_out_of_the_saved_covariance(monkeypatch):
    monkeypatch.setattr(calibration, "MOST_COVERED", 10)
    for n_raters, n_items, kept in ((9, 2, "steps"), (4, 5, "effects")):
        own = sg.calibrate(sg.simulate.raters(150, n_raters, n_items=n_items, categories=3), **RATED).calibration
        places = own.parameters.places
        assert own.covered.tolist() == [*getattr(places, kept).ravel(), places.log_sd]
        np.testing.assert_allclose(own.covariance.diagonal(), own.errors[own.covered] ** 2)


def test_the_errors_of_two_large_variances_follow_from_those_of_their_sum_and_share():
    frame = sg.simulate.classrooms(45, 6, n_items=4, categories=3, between=2, within=3)
    result = sg.calibrate(frame, items="q*", cluster="school")
    found, icc = summary(result), by_name(result).loc["icc_latent"]
    total, share = found["variance"], icc["estimate"]
    # With between = share * total, the covariance of share and total drops out of this mix.
    mixed = (1 - share) * found["variance_between_se"] ** 2 + share * found["variance_within_se"] ** 2
    assert mixed == pytest.approx(share * (1 - share) * found["variance_se"] ** 2 + (total * icc["se"]) ** 2)


def test_the_error_of_a_reliability_that_many_raters_lower():
    frame = sg.simulate.raters(120, 24, n_items=3, categories=3).assign(psu=lambda own: own["person"] % 6)
    result = sg.calibrate(frame, psu="psu", **RATED)
    assert column(result, "headline", "se") == pytest.approx(jackknifed(frame, "headline", **RATED), rel=0.1)


def test_a_statistic_that_some_simulations_lack_has_limits_from_the_others():
    draws = np.append(np.arange(1.0, 20), np.nan)[:, None, None] * [[1], [np.nan]]
    np.testing.assert_allclose(Replicates(draws, np.empty(0)).limits(0.9)[..., 0], [[1, np.nan], [19, np.nan]])


def test_dif_among_three_groups_lists_each_against_the_others():
    frame = sg.simulate.questionnaire(900, 5, categories=3).assign(g=np.arange(900) % 3)
    frame.loc[frame["g"] == 0, "q2"] = (frame["q2"] - (frame.index % 2)).clip(lower=1)
    result = sg.calibrate(frame, items="q*", dif="g")
    table = result.tables["dif"]
    assert table["group"].tolist() == ["g=0", "g=1", "g=2"] * 5
    assert table.query("flagged")[["item", "group"]].to_numpy().tolist() == [["q2", "g=0"]]
    assert "against the other groups" in prose(result) and "logits harder" in prose(result)


def test_bias_under_two_levels_lists_the_one_that_is_not_the_reference():
    frame = sg.simulate.raters(300, 2, n_items=4, bias={("c2", "r2"): 1.0})
    tables = [
        sg.calibrate(frame, bias="rater", reference={"rater": own}, **RATED).tables["bias"] for own in ("r1", "r2")
    ]
    assert [set(own["level"]) for own in tables] == [{"r2"}, {"r1"}]
    assert tables[0]["estimate"][1] == pytest.approx(-tables[1]["estimate"][1], abs=5e-3)


def test_a_rater_with_only_extreme_answers_has_its_total_moved_inward():
    frame = sg.simulate.raters(200, 4, n_items=3, categories=3)
    result = sg.calibrate(pd.concat([frame, frame.head(20).assign(rater="top", c1=3, c2=3, c3=3)]), **RATED)
    levels, whole = result.tables["facets"].set_index("level"), result.tables["facet_summary"].iloc[0]
    assert levels["extreme"]["top"] == "highest" and whole[["n_levels", "df"]].tolist() == [4, 3]
    # The information of a rare event is about its expected count.
    assert levels["se"]["top"] == pytest.approx(0.3**-0.5, rel=0.06)
    assert "true SD" not in prose(result)


def test_the_conversion_table_of_weighted_measures_and_of_an_unused_bottom_category():
    frame = ANSWERS.query("q1 > 1")
    for measure in ("wle", "ml"):
        tables = sg.calibrate(frame, items="q*", measure=measure, levels=[1, 2, 3]).tables
        table, persons = tables["score_table"][["estimate", "se"]].to_numpy(), tables["persons"]
        np.testing.assert_allclose(table[persons["raw_score"]], persons[["estimate", "se"]], atol=1e-4)
        assert table[0, 0] == table[1, 0] and (np.diff(table[1:, 0]) > 0).all()


def test_the_finding_on_traits_gives_their_range_or_the_interval():
    first, second = (sg.simulate.questionnaire(400, 6, categories=3, sd=1.5, seed=seed) for seed in (1, 2))
    frame = first.assign(q7=second["q1"], q8=second["q2"], q9=second["q3"])
    parts = {"a": "q1:q3", "b": "q4:q6", "c": "q7:q9"}
    three, two = (sg.calibrate(frame, items="q*", subscales=own) for own in (parts, {"a": "q1:q3", "c": "q7:q9"}))
    table, row = three.tables["correlations"], two.tables["correlations"].iloc[0]
    assert (
        f"from {short(table['estimate'].min())} to {short(table['estimate'].max())}. The data cannot tell 'a' from 'b'."
        in prose(three)
    )
    assert (
        f"correlate {short(row['estimate'])} (95% interval {short(row['lower'])} to {short(row['upper'])})."
        in prose(two)
    )
    assert summary(three)["p_one_trait"] == pytest.approx(3 * table["p"].min(), abs=0)
    own = by_name(three, "subscales").loc["squared_correlation"].iloc[0]
    assert (
        f"{short(own['estimate'])} (95% interval {short(own['lower'])} to {short(own['upper'])}) for a" in three.methods
    )


def test_a_split_column_is_needed_by_name():
    fitted = sg.calibrate(ANSWERS, items="q*", split={"q2": "group"})
    with pytest.raises(sg.InputError, match=r"(?s)splits 'q2' by 'group'.*groups: 'a' and 'b'"):
        sg.score(ANSWERS.drop(columns="group"), calibration=fitted)
    with pytest.raises(sg.InputError, match="does not vary"):
        sg.calibrate(ANSWERS.assign(group="a"), items="q*", split={"q2": "group"})
    with pytest.raises(sg.InputError, match="Nobody answered 'q2'"):
        sg.calibrate(ANSWERS.assign(q2=np.nan), items="q*", testlets={"both": ["q1", "q2"]})


def test_an_item_that_is_answered_alone_leaves_the_verdict_on_the_others():
    alone = pd.DataFrame({"q5": np.arange(60) % 3 + 1})
    result = sg.calibrate(pd.concat([ANSWERS, alone]), items="q*")
    assert np.isnan(column(result, "items", "noise")).tolist() == [False] * 4 + [True]
    assert "No item clearly misfits." in prose(result)
