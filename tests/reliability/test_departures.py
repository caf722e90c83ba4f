"""Data that the textbook model does not describe, against simulated truth."""

import numpy as np
import pandas as pd
import pytest
from result_tools import prose, summary
from scipy.signal import lfilter

import scalegauge as sg


def answers(trait, rng, n_items=4, **keys):
    return (
        pd.DataFrame(0.7 * trait[:, None] + 0.8 * rng.normal(size=(len(trait), n_items))).add_prefix("y").assign(**keys)
    )


def carried(rng, shape, rho):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(shape[0], shape[1] + 30)))[:, 30:]


def of_means(frame, levels, **options):
    """The result, its quoted line, and the means' true reliability."""
    result = sg.reliability(frame, items="y*", **options)
    means = frame.filter(like="y").sum(axis=1).groupby(frame["person"]).mean()
    return (
        result,
        result.tables["headline"].set_index("score").loc["cluster_mean"],
        np.corrcoef(means, levels)[0, 1] ** 2,
    )


@pytest.mark.parametrize(("ratio", "name"), [(1, "omega_b"), (1.5, "omega_b_het")])
def test_persons_with_few_rows_who_vary_more(ratio, name):
    rng = np.random.default_rng(1)
    sizes, levels = rng.choice([2, 3, 5, 10, 21, 28], 4000), 0.7 * rng.normal(size=4000)
    person = np.repeat(np.arange(4000), sizes)
    states = np.where(sizes <= 5, ratio, 1)[person] * rng.normal(size=len(person))
    frame = answers(levels[person] + states, rng, person=person)
    result, quoted, truth = of_means(frame, levels, cluster="person")
    assert quoted["name"] == name and quoted["estimate"] == pytest.approx(truth, abs=0.025)
    assert quoted["lower"] < truth < quoted["upper"]
    assert ("vary more within" in prose(result)) == (ratio > 1)
    designs = sg.plan(result).tables["designs"].query("n_items == 4")
    assert np.isclose(designs["omega_b"], quoted["estimate"]).any()
    parts = sg.reliability(frame, subscales={"a": "y0:y1", "b": "y2:y3"}, cluster="person").tables["scales"]
    means = (frame["y0"] + frame["y1"]).groupby(person).mean()
    assert parts["omega_b"][0] == pytest.approx(np.corrcoef(means, levels)[0, 1] ** 2, abs=0.03)
    assert {"omega_b", name} <= set(result.tables["coefficients"]["name"])


def prompts(rho, n=600):
    rng, (person, day, _) = np.random.default_rng(2), np.indices((n, 10, 4)).reshape(3, -1)
    levels = 0.6 * rng.normal(size=n)
    states = 0.7 * carried(rng, (n, 10), rho)[person, day] + 0.7 * rng.normal(size=len(day))
    return answers(levels[person] + states, rng, person=person, wave=day), levels


def test_several_rows_at_one_occasion_tell_less_than_as_many_apart():
    result, quoted, truth = of_means(*prompts(0), cluster="person", time="wave")
    assert quoted["estimate"] == pytest.approx(truth, abs=0.025)
    assert result.tables["coefficients"].set_index("name")["estimate"]["omega_b"] > truth + 0.07
    assert result.tables["clusters"]["reliability"].mean() == pytest.approx(truth, abs=0.025)
    assert "at one occasion resemble each other" in prose(result)


@pytest.mark.parametrize("rho", [0, 0.5])
def test_nested_days_that_carry_over_are_sent_to_time(rho):
    frame = prompts(rho, 100)[0]
    frame[frame.columns[:4]] += 0.2 * frame[["wave"]].to_numpy()  # a common trend is no carry-over
    result = sg.reliability(frame, items="y*", cluster=["person", "wave"])
    assert ("--cluster person --time wave PROMPT" in prose(result)) == (rho > 0)


@pytest.mark.parametrize(("rho", "name"), [(0, "icc2"), (0.5, "icc2_ar")])
def test_a_single_item_allows_for_autocorrelation(rho, name):
    rng, (person, day) = np.random.default_rng(3), np.indices((1500, 20)).reshape(2, -1)
    levels = 0.7 * rng.normal(size=1500)
    frame = answers(levels[person] + carried(rng, (1500, 20), rho).ravel(), rng, 1, person=person, wave=day)
    result, quoted, truth = of_means(frame, levels, cluster="person", time="wave")
    assert quoted["name"] == name and quoted["estimate"] == pytest.approx(truth, abs=0.04)
    assert result.tables["clusters"]["reliability"].mean() == pytest.approx(quoted["estimate"], abs=0.005)


def test_two_items_on_different_ranges():
    rng = np.random.default_rng(4)
    frame = answers(rng.normal(size=20_000), rng, 2) * [1, 2.5]
    for weights in ([1, 1], [1, 0.4], [1, -1]):
        quoted = sg.reliability(frame, items="y*", item_weights=weights).tables["headline"]["estimate"][0]
        units = np.multiply(weights, [1, 2.5])
        assert quoted == pytest.approx(1 / (1 + 0.64 * units @ units / (0.7 * units.sum()) ** 2), abs=0.015)


def test_scores_with_planned_gaps_get_their_own_reliability():
    rng = np.random.default_rng(5)
    frame = answers(trait := rng.normal(size=4000), rng, 8)
    result = sg.reliability(frame.mask(rng.random(frame.shape).argsort() < 4), items="y*")
    truth = np.corrcoef(result.tables["scores"]["score"], trait)[0, 1] ** 2
    assert summary(result)["reliability_with_gaps"] == pytest.approx(truth, abs=0.015)
    assert result.tables["headline"]["estimate"][0] > truth + 0.08 and "With their gaps" in prose(result)
    only_whole = sg.reliability(frame.mask(rng.random(frame.shape) < 0.15), items="y*", min_answered=8)
    assert "With their gaps" not in prose(only_whole)


def test_factors_of_difficulty_are_sent_to_the_ordinal_model():
    rng = np.random.default_rng(6)
    frame = (answers(rng.normal(size=3000), rng, 12) > np.linspace(-1.3, 1.3, 12)) * 1
    assert "--ordinal tells whether" in prose(sg.reliability(frame, items="y*"))
    assert sg.reliability(frame, items="y*", ordinal=True).tables["headline"]["name"][0] == "omega"


def test_a_common_gain_is_told_from_differences_in_change():
    rng, (person, wave) = np.random.default_rng(7), np.indices((200, 2)).reshape(2, -1)
    frame = answers(rng.normal(size=200)[person] + wave, rng, 8, person=person, wave=wave)
    assert "common to all persons" in prose(sg.reliability(frame, items="y*", cluster="person", time="wave"))


@pytest.mark.parametrize(("option", "name"), [("scales", "estimate"), ("subscales", "disattenuated")])
def test_states_that_carry_over_do_not_make_traits_correlate(option, name):
    rng, (person, day) = np.random.default_rng(8), np.indices((1500, 12)).reshape(2, -1)
    first, other = (carried(rng, (1500, 12), 0.4).ravel() for _ in range(2))
    levels = 0.6 * rng.normal(size=(2, 1500))
    parts = (
        answers(own[person] + state, rng, 3)
        for own, state in zip(levels, (first, 0.8 * first + 0.6 * other), strict=True)
    )
    frame = pd.concat(parts, axis=1).set_axis([*"abcdef"], axis=1).assign(person=person, wave=day)
    result = sg.reliability(frame, cluster="person", time="wave", **{option: {"one": "a:c", "two": "d:f"}})
    between = result.tables["correlations"].set_index("level").loc["between"]
    assert between[name] == pytest.approx(np.corrcoef(levels)[0, 1], abs=0.07)  # .2 without the allowance
