"""Observed outcomes against R's survey package, on the simulated sample in reference/survey."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scalegauge as sg

FOLDER = Path(__file__).parents[1] / "reference" / "survey"
SAMPLE = pd.read_csv(FOLDER / "sample.csv")
R = json.loads((FOLDER / "values.json").read_text())

FULL = {"weights": "w", "strata": "stratum", "psu": "psu"}
SUPPLIED = {"weights": "w", "replicate_weights": "fay*"}
ZONES = {"weights": "w", "jackknife_zones": ["stratum", "half"]}
AGES = {1: 1000, 2: 1500, 3: 2500}
DESIGNS = {
    "weights": {"weights": "w"},
    "full": FULL,
    "finite": FULL | {"fpc": "psus"},
    "fpc_alone": {"strata": "stratum", "psu": "psu", "fpc": "psus"},
    **{how: FULL | {"psu": "lone", "lonely_psu": how} for how in ("adjust", "average", "certainty")},
    "jk1": {"weights": "w", "psu": "school", "replication": "jk1"},
    "jkn": FULL | {"fpc": "psus", "replication": "jkn"},
    **{method: SUPPLIED | {"replication": method} for method in ("fay", "sdr", "bootstrap")},
    "scaled": SUPPLIED | {"replicate_scale": [k / 10 for k in range(1, 9)]},
    "jk2": ZONES | {"replication": "jk2"},
    "jk2_full": ZONES,
    "poststratified": FULL | {"rake": {"age": AGES}},
    "raked": FULL | {"replication": "jkn", "rake": {"sex": ["f:2600", "m:2400"], "age": AGES}},
    "cells": FULL | {"replication": "jkn", "outcome": "partial", "cells": "age"},
}


def rows(**options):
    return sg.estimate(SAMPLE, **{"outcome": "y"} | options).tables["estimates"].set_index(["name", "group"])


def pair(row):
    return [row["estimate"], row["se"]]


@pytest.mark.parametrize("design", DESIGNS)
def test_means_totals_shares_subgroups_and_differences(design):
    options = {"outcome": "y", "by": "sex", "cuts": 60, "labels": ["low", "high"]} | DESIGNS[design]
    tables = sg.estimate(SAMPLE, **options).tables
    found = {f"{row['name']}/{row['group']}": pair(row) for _, row in tables["estimates"].iterrows()}
    found["difference"] = pair(tables["differences"].set_index("name").loc["mean"])
    for key, expected in R["designs"][design].items():
        assert found[key] == pytest.approx(expected, rel=1e-7), key


@pytest.mark.parametrize("method", ["brr", "fay"])
def test_built_half_samples_are_balanced(method):
    total = rows(**FULL | {"psu": "half", "replication": method}).loc["total", "all"]
    assert pair(total) == pytest.approx(R["brr_total"])


@pytest.mark.parametrize("design", ["weights", "finite", "fay", "poststratified"])
def test_quantiles_and_woodruffs_intervals(design):
    found = rows(quantiles=[0.25, 0.5, 0.8], by="sex", **DESIGNS[design]).filter(like="quantile", axis=0)
    for group, expected in R["quantiles"][design].items():
        np.testing.assert_allclose(found.xs(group, level="group")[["estimate", "lower", "upper", "se"]], expected)


def test_quantiles_of_plausible_values_are_pooled_by_rubins_rules():
    each = pd.DataFrame([rows(outcome=f"pv{k}", quantiles=0.5, **FULL).loc["quantile=0.5", "all"] for k in (1, 2, 3)])
    found = rows(outcome="pv*", pool=True, quantiles=0.5, **FULL).loc["quantile=0.5", "all"]
    stacked = SAMPLE.melt("w", ["pv1", "pv2", "pv3"]).dropna()

    def quantile(chance):
        return np.quantile(stacked["value"], chance, weights=stacked["w"], method="inverted_cdf")

    below = rows(outcome="pv*", pool=True, cuts=quantile(0.5) + 1e-9, labels=["a", "b"], **FULL).loc["share=a", "all"]
    limits = quantile(below["estimate"] + stats.t.ppf([0.025, 0.975], below["df"]) * below["se"])
    assert list(found[["estimate", "lower", "upper"]]) == pytest.approx([each["estimate"].mean(), *limits])


def test_blank_outcomes_are_a_subgroup_of_the_design():
    assert pair(rows(outcome="partial", **FULL).loc["mean", "all"]) == pytest.approx(R["blanks"])


def test_sd_design_effect_and_limits():
    found = rows(cuts=60, labels=["low", "high"], **FULL)
    assert pair(found.loc["sd", "all"]) == pytest.approx(R["sd"])
    assert found.loc[("mean", "all"), "design_effect"] == pytest.approx(R["design_effect"])
    assert list(found.loc[("mean", "all"), ["lower", "upper"]]) == pytest.approx(R["mean_limits"])
    assert list(found.loc[("share=high", "all"), ["lower", "upper"]]) == pytest.approx(R["share_limits"])


def test_plausible_values_are_pooled():
    assert pair(rows(outcome="pv*", pool=True, **FULL).loc["mean", "all"]) == pytest.approx(R["pooled"])


def test_response_propensities():
    weights = sg.estimate(SAMPLE, outcome="partial", propensity=["age", "sex", "w"]).tables["weights"]
    assert list(weights["response_propensity"][:5]) == pytest.approx(R["propensities"], abs=1e-5)


REGIONS = SAMPLE.assign(
    region=(SAMPLE.stratum.isin([1, 3]) | (SAMPLE.school == 41)).map({True: "north", False: "south"})
)


@pytest.mark.parametrize("how", R["north"])
def test_a_lonely_psu_counts_only_among_the_strata_that_a_subgroup_reaches(how):
    found = sg.estimate(REGIONS, outcome="y", by="region", **DESIGNS[how]).tables["estimates"]
    north = found.query("group == 'region=north' and name in ('mean', 'total')")
    assert list(north["se"]) == pytest.approx(R["north"][how], rel=1e-7)


@pytest.mark.parametrize("design", [ZONES, DESIGNS["jk2"], DESIGNS["fay"]])
def test_a_subgroups_degrees_of_freedom_come_from_its_replicates(design):
    found = sg.estimate(REGIONS, outcome="y", by=["region", "school"], **design).tables["estimates"]
    means = found.query("name == 'mean'").set_index("group")
    assert means.loc["region=north", "df"] == R["north_df"]
    assert means.loc["school=11", "df"] == 0
    assert means.loc["school=11", ["se", "lower", "upper"]].isna().all()


def test_adjustments_within_the_replicates_add_no_degrees_of_freedom():
    noisy = REGIONS.copy()
    columns = list(noisy.filter(like="fay"))
    noisy[columns] *= np.random.default_rng(0).uniform(0.95, 1.05, (len(noisy), len(columns)))
    found = sg.estimate(noisy, outcome="y", by="region", **DESIGNS["fay"]).tables["estimates"]
    assert found.query("name == 'mean' and group == 'region=north'")["df"].item() == R["north_df"]


@pytest.mark.parametrize("design", ["full", "jkn", "fay", "raked", "cells"])
def test_where_makes_a_subpopulation_of_the_whole_design(design):
    found = rows(where="sex=m", **DESIGNS[design])
    for name in ("mean", "total"):
        assert pair(found.loc[name, "all"]) == pytest.approx(R["designs"][design][f"{name}/sex=m"], rel=1e-7)


def test_those_outside_the_subpopulation_who_were_not_asked_are_no_nonrespondents():
    men = SAMPLE.assign(y=SAMPLE.y.where(SAMPLE.sex == "m"))
    result = sg.estimate(men, outcome="y", where="sex=m", cells="age", **FULL)
    total = result.tables["estimates"].query("name == 'total'").iloc[0]
    assert pair(total) == pytest.approx(R["designs"]["full"]["total/sex=m"], rel=1e-7)


def test_rows_with_blank_weights_are_outside_a_subsample():
    men = SAMPLE.assign(w=SAMPLE.w.where(SAMPLE.sex == "m"))
    unplaced = pd.concat([men, men.head(3).assign(w=np.nan, psu=np.nan)])
    for frame in (men, unplaced):
        mean = sg.estimate(frame, outcome="y", **FULL).tables["estimates"].iloc[0]
        assert pair(mean) == pytest.approx(R["designs"]["full"]["mean/sex=m"], rel=1e-7)


@pytest.mark.parametrize("extra", [{"fay": 1}, {"fay0": SAMPLE.w}, {"fay_flag": "y"}])
def test_a_pattern_takes_only_the_series_of_replicates(extra):
    total = sg.estimate(SAMPLE.assign(**extra), outcome="y", **DESIGNS["sdr"]).tables["estimates"].iloc[2]
    assert pair(total) == pytest.approx(R["designs"]["sdr"]["total/all"], rel=1e-7)


@pytest.mark.parametrize(
    ("extra", "message"), [({"fay9": 1}, "'fay9' adds up"), ({"fayh1": 2, "fayh2": 2}, "fay1:fay8")]
)
def test_columns_that_cannot_be_told_from_the_replicates_are_refused(extra, message):
    with pytest.raises(sg.InputError, match=message):
        sg.estimate(SAMPLE.assign(**extra), outcome="y", **DESIGNS["sdr"])
