"""A diary's sentences say what its tables hold, and its secondary tables follow from the components."""

import numpy as np
import pandas as pd
import pytest
from result_tools import by_name, prose, short, short_p, summary

import scalegauge as sg

DIARY = sg.simulate.diary(90, 12, person=0.5, occasion=0.3, autocorrelation=0.5, missed=0.2)
KEYS = {"items": "y*", "cluster": "person", "time": "day"}


@pytest.fixture(scope="module")
def result():
    return sg.reliability(DIARY, **KEYS)


def test_the_counts_and_each_occasions_mean(result):
    sizes, sums = DIARY.groupby("person").size(), DIARY.filter(regex="^y").sum(axis=1).groupby(DIARY["day"])
    harmonic, found = 1 / (1 / sizes).mean(), summary(result)
    assert (
        f"{len(DIARY):,} observations of 90 persons (harmonic mean {harmonic:.1f} each) and 12 occasions"
        in result.methods
    )
    assert found[["n_clusters", "n_occasions", "n_repeated_keys"]].tolist() == [90, 12, 0]
    present = pd.crosstab(DIARY["person"], DIARY["day"]).div(sizes, axis=0).to_numpy()
    assert found["q"] == pytest.approx(present.var(axis=0, ddof=1).sum())
    np.testing.assert_allclose(result.tables["occasions"][["n", "mean"]].T, [sums.size(), sums.mean()])
    assert not any(words in prose(result) for words in ("There are only", "no omega", "no own omega", "unweighted"))


def test_the_sentences_quote_the_tables(result):
    found, tests, text = by_name(result), by_name(result, "tests")["p"], prose(result)
    estimate, (rho, _, lower, upper) = found["estimate"], found.loc["autocorrelation"].iloc[:4]
    omegas, own = result.tables["occasions"]["estimate"], result.tables["clusters"]["omega_w"]
    person, occasion, within = result.tables["variances"]["share"]
    for sentence in (
        f"correlate {short(rho)} from one occasion to the next (95% interval {short(lower)} to {short(upper)})",
        f"takes omega_b from {short(estimate['omega_b'])} to {short(estimate['omega_b_ar'])}",
        f"means differ beyond chance ({short_p(tests['occasion_variance'])})",
        f"from {short(omegas.min())} to {short(omegas.max())}, no more than by chance ({short_p(tests.iloc[1])})",
        f"own changes have a reliability from {short(own.quantile(0.1))} to {short(own.quantile(0.9))}",
        f"RkR = {short(estimate['RkR'])} for person means and Rc = {short(estimate['Rc'])} for change",
        f"lies {person:.0%} between persons, {occasion:.0%} between occasions and {within:.0%} within persons",
        "coefficients, which assume no autocorrelation, were",
        "estimated by restricted maximum likelihood.",
    ):
        assert sentence in text


def rkr(result, days, items):
    person, time, _, change, leaning, _, error = result.tables["variance_components"]["variance"]
    return 1 / (1 + (time + change + error / items) / days / (person + leaning / items))


def test_the_decision_study_and_its_curve(result):
    table, components = result.tables["decision_study"], result.tables["variance_components"]
    assert table["items"].unique().tolist() == [2, 4, 6, 8, 12]
    assert table["days"].unique().tolist() == sorted(
        {1, 2, 3, 5, 7, 10, 14, 21, 30, 60, round(summary(result)["harmonic_n"])}
    )
    np.testing.assert_allclose(table["RkR"], rkr(result, table["days"], table["items"]))
    np.testing.assert_allclose(components["share"], components["variance"] / components["variance"].sum())
    assert result.curves["decision_study"]()["days"].agg(["min", "max"]).tolist() == [1, 30]


def test_a_short_diary_without_autocorrelation_says_how_many_occasions_it_needs():
    frame = sg.simulate.diary(25, 4, person=0.4, occasion=0, residual_occasion=0, missed=0, seed=2)
    frame = pd.concat([frame, frame.head(1).assign(person=99, day=5), frame.tail(2) + np.isin(frame.columns, "y1")])
    result = sg.reliability(frame, target=0.9, **KEYS)
    needed = next(days for days in range(1, 999) if rkr(result, days, 4) >= 0.9)
    for sentence in (
        f"RkR reaches .90 with {needed} occasions",
        f"gives person means {short(by_name(result)['estimate']['omega_b_ar'])}, not clearly less",
        "means do not clearly differ",
        "1 occasion has no omega",
        "1 person has no own omega_w",
        "There are only 26 persons",
        "2 rows repeat",
    ):
        assert sentence in prose(result)
    assert "further column" not in prose(result) and "only 5 occasions" not in prose(result)
    assert summary(result)["n_repeated_keys"] == 2


def test_three_levels_say_how_many_inner_clusters_would_do():
    frame = sg.simulate.diary(80, 3, 4, nested=True, person=0.8, occasion=0.8, residual_person=0.02, missed=0.2)
    result = sg.reliability(frame, items="y*", cluster=["person", "day"], target=0.88)
    true, total = (result.tables["variances"][name] for name in ("true", "total"))
    sizes = frame.groupby(["person", "day"]).size()
    size = 1 / (1 / sizes).mean()
    needed = np.ceil((total[1] + total[2] / size) / (true[0] / 0.88 - total[0]))
    assert f"About {needed:.0f} of 'day' in each 'person' would give .88" in prose(result)
    assert summary(result)[["n_middle_clusters", "harmonic_n_middle"]].tolist() == pytest.approx([len(sizes), size])
    assert len(result.findings) == 5 and not any("centred within 'person'" in own for own in result.findings[:4])
