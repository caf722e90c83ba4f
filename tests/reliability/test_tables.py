"""The secondary tables, by hand and under a change of the items' unit."""

import numpy as np
import pandas as pd
import pytest

import scalegauge as sg

ITEMS = ["y1", "y2", "y3", "y4"]
SCHOOLS = sg.simulate.schools(50, (2, 10), icc=0.3, residual_between=0.1, missing=0.03, seed=5)
DIARY = sg.simulate.diary(40, 6, occasion=0.4, residual_occasion=0.05, autocorrelation=0.3, missing=0.02)
PROMPTS = sg.simulate.diary(30, 4, 4, nested=True, occasion=0.6, residual_occasion=0.1, missed=0.3)
LAYOUTS = {
    "one level": (SCHOOLS, {"checks": True}),
    "two levels": (SCHOOLS, {"cluster": "school", "checks": True}),
    "nuisance": (SCHOOLS, {"cluster": "school", "construct": "shared-configural", "nuisance_icc": 0.05}),
    "diary": (DIARY, {"cluster": "person", "time": "day"}),
    "three levels": (PROMPTS, {"cluster": ["person", "day"]}),
}
# The columns in the items' unit, and in its square. All others have none.
LINEAR = r"(?!rwg)(.+_)?(mean|sd|score|centred|sem|change)|average_deviation.*|(nuisance_)?loading.*|expected_between"
SQUARED = r"residual(?!_correlation).*|true|common|unique|total|reml|variance"


def by_name(table, column="value"):
    return table.set_index("name")[column]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_table_follows_the_items_unit(layout):
    frame, options = LAYOUTS[layout]
    own, scaled = (
        sg.reliability(frame.assign(**frame[ITEMS] * unit), items=ITEMS, **options).tables for unit in (1, 7)
    )
    for name, table in own.items():
        if name == "summary":
            table, other = (by_name(each[name]).astype(float).to_frame().T for each in (own, scaled))
            other[table.filter(like="loglik").columns] += frame[ITEMS].count().sum() * np.log(7)
        else:
            other = scaled[name]
        powers = table.columns.str.fullmatch(LINEAR) + 2 * table.columns.str.fullmatch(SQUARED)
        for column, power in zip(table, powers, strict=True):
            if table[column].dtype.kind == "f":
                np.testing.assert_allclose(
                    other[column] / 7.0**power, table[column], rtol=1e-3, atol=1e-5, err_msg=f"{name}: {column}"
                )


def test_cluster_means_take_the_sampling_weights():
    frame = SCHOOLS.dropna().assign(w=lambda rows: 1.0 + rows["y1"].rank() % 3)
    tables = sg.reliability(frame, items=ITEMS, cluster="school", weights="w").tables
    total = frame[ITEMS].sum(axis=1)
    means = (total * frame["w"]).groupby(frame["school"]).sum() / frame.groupby("school")["w"].sum()
    np.testing.assert_allclose(tables["clusters"]["mean"], means)
    np.testing.assert_allclose(tables["scores"]["centred"], total - frame["school"].map(means))


@pytest.mark.parametrize("cluster", [None, "school"])
def test_the_variances_are_those_of_the_loadings_and_residuals(cluster):
    tables = sg.reliability(SCHOOLS, items=ITEMS, cluster=cluster, item_weights=[1, 2, 3, 1]).tables
    items, variances, weights = tables["items"], tables["variances"].set_index("level"), np.array([1, 2, 3, 1])
    for level, line in variances.iterrows():
        loadings, residuals, standardised = (
            items[name + f"_{level}" * bool(cluster)] for name in ("loading", "residual", "standardised")
        )
        true, unique = (weights @ loadings) ** 2, weights**2 @ residuals
        assert line[["true", "common", "unique", "total"]].tolist() == pytest.approx(
            [true, true, unique, true + unique]
        )
        assert line["share"] == pytest.approx(line["total"] / variances["total"].sum())
        np.testing.assert_allclose(standardised, loadings / np.sqrt(loadings**2 + residuals))


def test_each_cluster_has_the_reliability_of_its_own_size():
    tables = sg.reliability(PROMPTS, items=ITEMS, cluster=["person", "day"]).tables
    true, total = (tables["variances"][column].to_numpy() for column in ("true", "total"))
    days = PROMPTS.assign(total=PROMPTS[ITEMS].sum(axis=1)).groupby(["person", "day"])["total"]
    sizes = days.size()
    expected = pd.DataFrame({"n": sizes, "mean": days.mean()})
    expected["reliability"] = true[:2].sum() / (total[:2].sum() + total[2] / sizes)
    np.testing.assert_allclose(tables["middle_clusters"][list(expected)], expected)
    rows, squares = sizes.groupby("person").sum(), (sizes**2).groupby("person").sum()
    of_means = total[0] + total[1] * squares / rows**2 + total[2] / rows
    summary, quoted = tables["summary"].set_index("name")["value"], tables["headline"]["estimate"][1]
    missed = (quoted * (total @ [1, summary["q"], 1 / summary["harmonic_n"]]) - true[0]) / (1 - quoted)
    of_persons = (true[0] + missed) / (of_means + missed)
    np.testing.assert_allclose(tables["clusters"]["reliability"], of_persons)
