"""Diaries and three nested levels from end to end: simulated truth, invariances and refusals."""

import pickle

import numpy as np
import pandas as pd
import pytest

import scalegauge as sg
from scalegauge.composite.three_levels import Crossing
from scalegauge.errors import FitError, InputError

ITEMS = ["y1", "y2", "y3", "y4"]
SMALL = sg.simulate.diary(60, 10, occasion=0.3, autocorrelation=0.4, missing=0.03)


def analysed(frame=SMALL, **options):
    return sg.reliability(frame, **{"items": ITEMS, "cluster": "person", "time": "day"} | options)


def coefficients(result):
    return result.tables["coefficients"].set_index("name").drop(columns="describes")


def notes(result):
    return " ".join(result.notes)


def squared_correlation(score, true):
    return np.corrcoef(score, true)[0, 1] ** 2


@pytest.fixture(scope="module")
def small():
    return analysed()


@pytest.mark.parametrize("rho", [0, 0.5])
def test_each_omega_is_the_squared_correlation_with_the_true_score(rho):
    frame = sg.simulate.diary(4000, 12, person=0.6, occasion=0.3, autocorrelation=rho, missed=0.4, true_scores=True)
    result = analysed(frame)
    found, scores = coefficients(result)["estimate"], result.tables["scores"]
    true = frame["true_person"] + frame["true_occasion"] + frame["true_within"]
    first = ~frame["person"].duplicated()
    of_means = squared_correlation(scores["cluster_mean"][first], frame["true_person"][first])
    centred = true - true.groupby(frame["person"]).transform("mean")
    assert found["omega_2l"] == pytest.approx(squared_correlation(scores["score"], true), abs=0.015)
    assert found["omega_w"] == pytest.approx(squared_correlation(scores["centred"], centred), abs=0.015)
    assert found["omega_b_ar"] == pytest.approx(of_means, abs=0.035)
    assert found["autocorrelation"] == pytest.approx(rho, abs=0.04)
    assert (found["omega_b"] > of_means + 0.05) == bool(rho)
    assert ("omega_b_ar" in result.findings[1]) == bool(rho)
    quoted = found["omega_b_ar" if rho else "omega_b"]
    assert 1 / (1 / result.tables["clusters"]["reliability"]).mean() == pytest.approx(quoted, abs=1e-3)


def test_each_nested_omega_is_the_squared_correlation_with_the_true_score():
    frame = sg.simulate.diary(3000, 3, 4, nested=True, person=0.8, occasion=0.6, missed=0.4, true_scores=True)
    result = analysed(frame, cluster=["person", "day"], time=None)
    both = pd.concat([frame, result.tables["scores"]], axis=1)
    both["true_day"] = both["true_person"] + both["true_occasion"]
    days, persons = both.drop_duplicates(["person", "day"]), both.drop_duplicates("person")
    pairs = {
        "omega_3l": (both["score"], both["true_day"] + both["true_within"]),
        "omega_b": (persons["cluster_mean"], persons["true_person"]),
        "omega_middle": (days["middle_mean"], days["true_day"]),
        "omega_middle_centred": (
            days["middle_centred"],
            days["true_day"] - days.groupby("person")["true_day"].transform("mean"),
        ),
        "omega_w": (
            both["centred"],
            both["true_within"] - both.groupby(["person", "day"])["true_within"].transform("mean"),
        ),
    }
    for name, pair in pairs.items():
        assert coefficients(result)["estimate"][name] == pytest.approx(squared_correlation(*pair), abs=0.035), name


def test_q_is_the_documented_mean_over_pairs_of_persons():
    present = pd.crosstab(SMALL["person"], SMALL["day"]).to_numpy()
    sizes = present.sum(axis=1)
    shared = (present @ present.T / np.outer(sizes, sizes))[~np.eye(len(sizes), dtype=bool)]
    design = Crossing(*np.nonzero(present))
    assert design.surviving_share() == pytest.approx((1 / sizes).mean() - shared.mean())
    assert Crossing(*np.nonzero(np.ones((6, 4)))).surviving_share() == pytest.approx(0)


def test_intervals_cover_in_a_quick_simulation():
    hits = []
    for seed in range(25):
        frame = sg.simulate.diary(80, 8, occasion=0.2, seed=seed)
        truth = pd.Series(frame.attrs["truth"])
        found = coefficients(analysed(frame)).loc[truth.index]
        hits.append(((truth - found["estimate"]) / found["se"], truth.between(found["lower"], found["upper"])))
    deviates, covered = (np.array(each, float) for each in zip(*hits, strict=True))
    assert covered.mean() > 0.88
    assert 0.7 < deviates.std() < 1.35


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.sample(frac=1, random_state=1),
        lambda frame: frame.assign(person="p" + (1000 - frame["person"]).astype(str)),
        lambda frame: frame.assign(day=pd.Timestamp("2024-02-20") + pd.to_timedelta(7 * frame["day"], "D")),
        lambda frame: frame.assign(day="day " + frame["day"].astype(str)),
        lambda frame: frame.assign(**{item: 1000 * frame[item] + 5 for item in ITEMS}),
    ],
    ids=["row order", "relabelled persons", "weekly dates", "worded days", "units"],
)
def test_what_should_not_matter_does_not(small, change):
    other = analysed(change(SMALL))
    pd.testing.assert_frame_equal(coefficients(other), coefficients(small), atol=2e-4)
    pd.testing.assert_frame_equal(other.tables["tests"], small.tables["tests"], rtol=1e-3)


def test_item_weights_equal_rescaled_items():
    weighted, rescaled = analysed(item_weights=[2, 1, 1, 1]), analysed(SMALL.assign(y1=2 * SMALL["y1"]))
    for name in ("coefficients", "variance_components", "variances", "occasions", "clusters"):
        pd.testing.assert_frame_equal(weighted.tables[name], rescaled.tables[name], atol=1e-4)


def test_two_columns_make_one_occasion(small):
    split = SMALL.assign(week=(SMALL["day"] - 1) // 5, weekday=(SMALL["day"] - 1) % 5)
    found = coefficients(analysed(split, time=["week", "weekday"]))
    apart = ["autocorrelation", "omega_b_ar"]  # the step from one week to the next is left out of these
    pd.testing.assert_frame_equal(found.drop(apart), coefficients(small).drop(apart))
    assert found["lower"]["autocorrelation"] < 0.4 < found["upper"]["autocorrelation"]


def test_repeated_keys_are_counted_after_empty_rows_go():
    empty = SMALL.head(5).assign(**dict.fromkeys(ITEMS, np.nan))
    result = analysed(pd.concat([SMALL, empty, SMALL.tail(3)]))
    assert "3 rows repeat the 'person' and 'day'" in notes(result)
    assert result.tables["summary"].set_index("name")["value"]["n_rows"] == len(SMALL) + 3


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (SMALL.assign(day=SMALL["day"].map(dict(enumerate("qwertyuiopa")))), "have no order"),
        (SMALL.assign(day=SMALL["day"].astype(str) + "/03/2024"), "day first or month first"),
        (SMALL[SMALL["day"] <= 2], "three or more occasions"),
        (SMALL.assign(day=SMALL["day"] // 4), "their order is not known"),
    ],
)
def test_an_autocorrelation_that_cannot_be_known_is_left_out_with_the_reason(frame, reason):
    result = analysed(frame)
    assert "omega_b_ar" not in coefficients(result).index
    assert reason in notes(result)


def test_a_result_pickles_with_its_curves(small):
    curves = pickle.loads(pickle.dumps(small)).curves
    assert list(curves["decision_study"]()) == ["days", "items", "name", "reliability"]
    assert curves["reliability_over_time"]()["occasion"].tolist() == list(range(1, 11))
    assert curves["variance_by_level"]().groupby("item")["share"].sum().tolist() == pytest.approx([1] * 5)


def test_groups_are_analysed_on_their_own():
    both = analysed(SMALL.assign(arm=SMALL["person"] % 2), by="arm").tables["coefficients"]
    alone = analysed(SMALL[SMALL["person"] % 2 == 1]).tables["coefficients"]
    assert both.loc[both["group"] == "arm=1", "estimate"].tolist() == pytest.approx(alone["estimate"].tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "stamp"}, "time stamps"),
        ({"time": "cohort"}, "never changes within"),
        ({"cluster": ["cohort", "person"]}, "four levels"),
        ({"cluster": ["person", "cohort"], "time": None}, "Name the larger unit first"),
        ({"construct": "shared"}, "--construct shared does not go with --time"),
        ({"weights": "stamp"}, "changes within a 'person'"),
    ],
)
def test_refusals(options, message):
    frame = SMALL.assign(stamp=np.arange(len(SMALL)) + 0.5, cohort=SMALL["person"] % 6)
    with pytest.raises(InputError, match=message):
        analysed(frame, **options)


def test_too_many_persons_and_occasions_are_refused():
    frame = sg.simulate.diary(2100, 6)
    with pytest.raises(InputError, match="the limit is 2,000"):
        analysed(frame.assign(day=frame["day"] + frame["person"]))


def test_an_item_that_describes_the_occasion_is_named():
    with pytest.raises(FitError, match="'y4' is fixed once 'person' and 'day' are known"):
        analysed(SMALL.assign(y4=np.sin(SMALL["day"])))


def test_a_response_style_is_recovered_as_a_shared_construct():
    loadings = [0.6, 0.5, 0.55, -0.5, -0.6, -0.45]
    frame = sg.simulate.diary(
        1500, 7, loadings=loadings, person=1, occasion=0, residual_person=0.03, response_style=0.1
    )
    result = sg.reliability(frame, items="y*", cluster="person", construct="shared-configural", nuisance_icc=0.5)
    assert coefficients(result)["estimate"]["omega_b"] == pytest.approx(frame.attrs["truth"]["omega_style"], abs=0.02)
