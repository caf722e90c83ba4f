"""Several factors, named or not: against lavaan and psych, differences, the bootstrap and simulated truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import scalegauge as sg
from scalegauge.composite.exploratory import FactorProblem
from scalegauge.composite.rotation import _general_variance, rotated
from scalegauge.report.plots import figures

FOLDER = Path(__file__).parents[1] / "reference" / "factors"
DATA, PEERS = pd.read_csv(FOLDER / "answers.csv"), json.loads((FOLDER / "peers.json").read_text())
PARTS = {name: f"{name}1:{name}4" for name in "abc"}
INDICES = {"chi_square": "chisq", "df": "df", "robust_chi_square": "chisq.scaled", "cfi": "cfi", "rmsea": "rmsea"}


def coefficients(result):
    return result.tables["coefficients"].set_index("name")


def says(result, words):
    return any(words in text for text in result.findings)


def exactly(covariance, n=500, seed=1):
    """Rows with just this covariance."""
    rows = np.random.default_rng(seed).standard_normal((n, len(covariance)))
    rows = np.linalg.qr(rows - rows.mean(axis=0))[0] * np.sqrt(n)
    return pd.DataFrame(rows @ np.linalg.cholesky(covariance).T).add_prefix("y")


def simple_structure(sizes, correlation, loading=0.7):
    pattern = np.eye(len(sizes)).repeat(sizes, axis=0) * loading
    true = pattern @ (correlation + (1 - correlation) * np.eye(len(sizes))) @ pattern.T
    return true, true + np.diag(1 - true.diagonal())


@pytest.mark.parametrize(("name", "prefix"), [("complete", ""), ("gaps", "g.")])
def test_subscales_agree_with_lavaan(name, prefix):
    result = sg.reliability(DATA, subscales={own: f"{prefix}{own}*" for own in "abc"}, checks=True)
    expected, tables, found = PEERS[name], result.tables, coefficients(result)
    assert tables["headline"]["name"].tolist() == ["omega_total"]
    for own in ("omega_total", "omega_hierarchical"):
        assert found["estimate"][own] == pytest.approx(expected[own], abs=2e-5)
    assert found["se"]["omega_total"] == pytest.approx(expected["se"], rel=0.015)
    for column, own in {"estimate": "parts", "from_total": "from_total", "specific": "specific"}.items():
        np.testing.assert_allclose(tables["subscales"][column], expected[own], atol=2e-4)
    assert tables["subscales"]["adds_value"].all()
    np.testing.assert_allclose(tables["loadings"].filter(like="loading_").sum(axis=1), expected["loadings"], atol=1e-4)
    np.testing.assert_allclose(tables["bifactor"]["loading_general"], expected["general"], atol=5e-4)
    for model, own in {"correlated factors": "correlated", "bifactor": "bifactor"}.items():
        line = tables["fit"].set_index("model").loc[model]
        assert {peer: line[ours] for ours, peer in INDICES.items()} == pytest.approx(
            {peer: expected[own][peer] for peer in INDICES.values()}, rel=2e-3
        )
        assert line["robust_cfi"] == pytest.approx(expected[own]["cfi.robust"], abs=5e-4)
        assert line["robust_rmsea"] == pytest.approx(expected[own]["rmsea.robust"], abs=5e-4)


def test_a_difference_score_agrees_with_lavaan_and_its_parts_keep_their_direction():
    result = sg.reliability(DATA, subscales=PARTS, item_weights=np.repeat([1, -1, 0.5], 4).tolist())
    assert coefficients(result)["estimate"]["omega_total"] == pytest.approx(PEERS["complete"]["difference"], abs=2e-5)
    np.testing.assert_allclose(result.tables["subscales"]["estimate"], PEERS["complete"]["parts"], atol=2e-5)
    np.testing.assert_allclose(result.tables["scores"]["score"], DATA.loc[:, "a1":"c4"] @ np.repeat([1, -1, 0.5], 4))
    assert not says(result, "against")


def test_subscales_at_two_levels_agree_with_lavaan():
    result = sg.reliability(DATA, subscales=PARTS, cluster="school", unbounded=True, checks=True)
    np.testing.assert_allclose(result.tables["headline"]["estimate"], PEERS["two_level"]["omega_total"], atol=1e-4)
    line, expected = result.tables["fit"].set_index("model").loc["correlated factors"], PEERS["two_level"]["correlated"]
    assert {peer: line[ours] for ours, peer in INDICES.items()} == pytest.approx(expected, rel=2e-3)


def test_unnamed_factors_agree_with_psych():
    result, expected = sg.reliability(DATA, items="a1:c4"), PEERS["unrestricted"]
    found, tables = coefficients(result)["estimate"], result.tables
    assert found["omega_total"] == pytest.approx(expected["omega_total"], abs=1e-4)
    assert found["omega_hierarchical"] == pytest.approx(expected["omega_hierarchical"], abs=3e-3)
    np.testing.assert_allclose(tables["loadings"].filter(like="loading_"), expected["loadings"], atol=2e-3)
    np.testing.assert_allclose(tables["factor_correlations"]["estimate"], expected["correlations"], atol=2e-3)
    assert tables["loadings"]["factor"].tolist() == np.repeat(["1", "2", "3"], 4).tolist()
    assert says(result, "allows for 3 factors. These go together: 'a1', 'a2', 'a3' and 'a4'; 'b1'")
    assert {"loadings", "coefficients"} <= set(figures(result))


def test_all_that_follows_the_quoted_coefficient_has_its_factors():
    true, total = simple_structure([4, 4, 4], 0.15)
    result = sg.reliability(exactly(total, 5000), items="y*")
    omega, tables = true.sum() / total.sum(), result.tables
    assert tables["headline"]["estimate"][0] == pytest.approx(omega, abs=1e-4)
    assert coefficients(result)["estimate"]["omega_hierarchical"] == pytest.approx(
        0.15 * 8.4**2 / total.sum(), abs=5e-3
    )
    np.testing.assert_allclose(tables["variances"][["true", "total"]], [[true.sum(), total.sum()]], rtol=2e-4)
    np.testing.assert_allclose(tables["items"]["omega_without"], true[1:, 1:].sum() / total[1:, 1:].sum(), atol=1e-4)
    doubled = sg.plan(result, n_items=[24]).tables["designs"].set_index("n_items")["omega_total"][24]
    assert doubled == pytest.approx(2 * omega / (1 + omega), abs=1e-4)
    assert "omega total was .83" in result.methods


@pytest.mark.parametrize(
    ("sizes", "correlation", "n", "expected"),
    [
        ([4, 4], 0.7, 300, 2),
        ([4, 4], 0.7, 40, 1),
        ([4, 4], 0.97, 20_000, 1),
        ([2, 2], 0.15, 300, 2),
        ([4] * 5, 0.7, 900, 5),
    ],
)
def test_factors_are_added_when_they_are_clear_and_matter(sizes, correlation, n, expected):
    true, total = simple_structure(sizes, correlation)
    tables = sg.reliability(exactly(total, n), items="y*").tables
    assert tables["summary"].set_index("name")["value"].get("n_factors", 1) == expected
    if expected > 1:
        assert tables["headline"]["estimate"][0] == pytest.approx(true.sum() / total.sum(), abs=0.5 / n)


def test_a_pair_is_no_factor_and_its_finding_gives_what_correlated_gives():
    true, total = simple_structure([6], 0, 0.6)
    total[2, 4] = total[4, 2] = 0.66
    result = sg.reliability(exactly(total), items="y*")
    assert result.tables["headline"]["name"][0] == "omega"
    assert says(result, "'y2' and 'y4' share more") and says(
        result, 'is .74 in the place of .78: use --correlated "y2,y4"'
    )
    advised = sg.reliability(exactly(total), items="y*", correlated="y2,y4")
    assert advised.tables["headline"]["estimate"][0] == pytest.approx(true.sum() / total.sum(), abs=1e-5)
    assert not says(advised, "share more")


def test_a_correlated_pair_is_error_among_several_factors():
    true, total = simple_structure([4, 4], 0.2, 0.6)
    total[0, 1] = total[1, 0] = 0.6
    frame = exactly(total, 5000)
    assert says(sg.reliability(frame, items="y*"), "'y0' and 'y1' share more")
    for options in ({"items": "y*"}, {"subscales": {"a": "y0:y3", "b": "y4:y7"}}):
        quoted = sg.reliability(frame, correlated="y0,y1", **options).tables["headline"]["estimate"][0]
        assert quoted == pytest.approx(true.sum() / total.sum(), abs=3e-4)


def test_wrong_subscales_give_way_to_the_factors_of_the_data():
    true, total = simple_structure([4, 4], 0.1)
    result = sg.reliability(
        exactly(total), subscales={"odd": ["y1", "y3", "y5", "y7"], "even": ["y0", "y2", "y4", "y6"]}
    )
    assert result.tables["headline"]["name"][0] == "omega_unrestricted"
    assert result.tables["headline"]["estimate"][0] == pytest.approx(true.sum() / total.sum(), abs=1e-3)
    assert says(result, "as named do not do")


def test_subscales_that_are_one_factor_add_nothing():
    true, total = simple_structure([9], 0)
    result = sg.reliability(exactly(total), subscales={"a": "y0:y2", "b": "y3:y5", "c": "y6:y8"})
    np.testing.assert_allclose(result.tables["subscales"]["from_total"], true.sum() / total.sum(), atol=1e-4)
    assert says(result, "'a', 'b' and 'c' at least as well")


def test_two_subscales_load_equally_on_their_general_factor():
    _, total = simple_structure([3, 5], 0.4)
    result = sg.reliability(exactly(total), subscales={"a": "y0:y2", "b": "y3:y7"})
    assert coefficients(result)["estimate"]["omega_hierarchical"] == pytest.approx(0.4 * 5.6**2 / total.sum(), abs=1e-5)
    assert "bifactor" not in result.tables


def test_loadings_that_differ_between_the_levels_are_allowed_for():
    frame, rng = (
        sg.simulate.schools(400, 10, loadings=[0.7] * 6, icc=0, residual_between=0.02),
        np.random.default_rng(1),
    )
    between = np.array([0.9, 0.1, 0.7, 0.0, 0.8, 0.2])
    frame.iloc[:, 1:] += np.outer(rng.standard_normal(400), between).repeat(10, axis=0)
    result = sg.reliability(frame, items="y*", cluster="school")
    truth, quoted = 2.7**2 / (2.7**2 + 0.12 + (4.2**2 + 2.7) / 10), result.tables["headline"].iloc[1]
    assert quoted["lower"] < truth < quoted["upper"] and quoted["name"] == "omega_total_b"
    assert coefficients(result)["upper"]["omega_b"] < truth and says(result, "fits each level's factor by itself")


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("keys", [{}, {"time": "day"}, {"cluster": ["school", "group"]}, {"ordinal": True}])
def test_every_layout_recovers_the_truth(keys, named):
    frame = sg.simulate.subscales(400, 8, n_subscales=2, missing=0.01, icc=0.3)
    frame = frame.assign(day=np.arange(3200) % 8, group=np.arange(3200) // 4)
    if "ordinal" in keys:
        frame.loc[:, "a1":"b4"] = (2 * frame.loc[:, "a1":"b4"]).round().clip(-6, 6)
    items = {"subscales": frame.attrs["subscales"]} if named else {"items": "a1:b4"}
    result = sg.reliability(frame, **items, **{"cluster": "school"} | keys)
    assert result.tables["headline"]["name"].str.startswith("omega_total").all()
    found, truth = coefficients(result).rename(lambda name: name.replace("3l", "2l")), pd.Series(frame.attrs["truth"])
    assert ((found["estimate"][truth.index] - truth).abs() < 3 * found["se"][truth.index] + 0.01).all()


def test_no_variance_between_clusters_gives_no_negative_reliability():
    frame = sg.simulate.subscales(1000, n_subscales=2).assign(school=np.arange(1000) // 10)
    frame.loc[:, "a1":"b4"] -= 0.2 * frame.groupby("school").transform("mean")
    quoted = sg.reliability(frame, items="a1:b4", cluster="school").tables["headline"].iloc[1]
    assert (quoted["name"], quoted["estimate"], quoted["lower"]) == ("omega_total_b", 0, 0) and 0 < quoted[
        "upper"
    ] < 0.2


@pytest.mark.parametrize("options", [{"items": "a1:c4"}, {"subscales": PARTS}])
def test_the_errors_are_those_of_the_bootstrap(options):
    default, resampled = (
        coefficients(sg.reliability(DATA, interval=each, replicates=200, **options))["se"][:2]
        for each in ("monte-carlo", "bootstrap")
    )
    np.testing.assert_allclose(default, resampled, rtol=0.12)


def test_the_slopes_of_the_residuals_are_their_differences():
    rng, total = np.random.default_rng(1), simple_structure([4, 5], 0.3)[1] * np.outer(*[np.linspace(1, 2, 9)] * 2)
    problem, (gradient, change) = FactorProblem(2, 0 * total, 1e9, ((0, 5),)), rng.standard_normal((2, 9, 9))
    gradient, change = gradient + gradient.T, 1e-4 * (change + change.T)
    moved = problem.solved(total + change).residuals - problem.solved(total - change).residuals
    assert np.vdot(problem.solved(total).pull_back(gradient), change) == pytest.approx(
        np.vdot(gradient, moved) / 2, rel=0.01
    )


@pytest.mark.parametrize("general", [(0.6, 0.6), (0.5, 0.7, 0.6, 0.4)])
def test_the_general_variance_and_its_slopes(general):
    sizes = np.arange(2, 2 + len(general))
    parts = (np.outer(general, general) + np.diag(1 - np.square(general))) * np.outer(sizes, sizes)
    change = np.random.default_rng(1).normal(0, 1e-3, parts.shape)
    value, above, below = (
        np.vdot(_general_variance(own), own) for own in (parts + at * (change + change.T) for at in (0, 1, -1))
    )
    assert value == pytest.approx((sizes @ general) ** 2, rel=5e-3)
    assert np.vdot(_general_variance(parts), change + change.T) == pytest.approx((above - below) / 2, rel=0.03)


def test_the_rotation_finds_a_simple_structure():
    pattern = np.eye(3).repeat(3, axis=0) * np.linspace(0.4, 0.9, 9)[:, None]
    axes = np.linalg.cholesky(0.4 + 0.6 * np.eye(3)) @ np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    np.testing.assert_allclose(np.abs(rotated(pattern @ axes, np.ones(9))), pattern, atol=1e-4)


def test_the_residual_test_is_chi_square_with_and_without_noise():
    rng, total = np.random.default_rng(1), simple_structure([4, 4], 0.3)[1]
    for noise in (0 * total, 0.5 * total[::-1, ::-1]):
        squares = (np.cov(rng.multivariate_normal(np.zeros(8), total + noise, 400).T) for _ in range(150))
        tests = [FactorProblem(2, noise, 399).solved(own - noise).misfit(0 * total) for own in squares]
        assert tests[0].df == 13
        assert np.mean([chi2.cdf(own.chi_square, 13) for own in tests]) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("reverse", "fixes"),
    [
        (None, ("with --reverse y3 y4", "with --reverse y1 y2")),
        (["y3", "y4"], ("without --reverse", "with --reverse y1 y2 y3 y4")),
    ],
)
def test_opposed_items_lead_the_findings_and_nothing_is_recommended(reverse, fixes):
    sound = sg.simulate.schools(60)
    frame = sound if reverse else sound.assign(y3=-sound["y3"], y4=-sound["y4"])
    result, right = sg.reliability(frame, items="y*", reverse=reverse), sg.reliability(sound, items="y*")
    value = f"{right.tables['headline']['estimate'][0]:.2f}".lstrip("0")
    assert result.findings[0].startswith("'y3' and 'y4' run against 'y1' and 'y2'")
    assert f"reversed it is {value} " in result.findings[0]
    assert f"'y1' and 'y2' {fixes[0]}, and high answers to 'y3' and 'y4' {fixes[1]}." in result.findings[1]
    assert len(result.findings) == 2 and "reliability_by_items" not in result.curves


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subscales": {"a": "a*"}}, "at least two parts"),
        ({"subscales": {"a": "a*", "b": "b1"}}, "fewer in 'b'"),
        ({"subscales": {"a": "a1:b1", "b": "b*"}}, "several have 'b1'"),
        ({"subscales": {"a": "a*", "b": "b*"}, "items": "a1:c1"}, "none has 'c1'"),
        ({"subscales": PARTS, "scales": PARTS}, "Use one of the two"),
        ({"items": "a*", "item_weights": [1, 0, 1, 1]}, "other than 0"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sg.InputError, match=message):
        sg.reliability(DATA, **options)


@pytest.mark.parametrize(("correlation", "name"), [(0.55, "omega_total"), (0.8, "omega")])
def test_two_items_are_a_factor_if_they_share_most_with_each_other(correlation, name):
    frame = exactly(simple_structure([2, 2], correlation, 0.6)[1], 2000)
    assert sg.reliability(frame, items="y*").tables["headline"]["name"][0] == name


def test_few_clusters_take_the_factors_that_their_rows_show():
    true, total = simple_structure([3] * 4, 0.3)
    within, means = exactly(total, 300), exactly(0.2 * true + total / 10 + 0.01 * np.eye(12), 30, seed=2)
    school = np.arange(300) // 10
    frame = within - within.groupby(school).transform("mean") + means.to_numpy()[school]
    tables = sg.reliability(frame.assign(school=school), items="y*", cluster="school").tables
    assert tables["summary"].set_index("name")["value"]["n_factors_between"] < 4
    truth = 0.2 * true.sum() / (0.2 * true.sum() + total.sum() / 10 + 0.12)
    assert tables["coefficients"].set_index("name")["estimate"]["omega_total_b"] == pytest.approx(truth, abs=0.012)


@pytest.mark.parametrize("sizes", [[5], [6], [4, 4]])
def test_the_advice_on_a_pair_gives_the_promised_coefficient(sizes):
    total = simple_structure(sizes, 0.3)[1]
    total[[0, 1], [1, 0]] += 0.25
    frame = exactly(total, 2000)
    (finding,) = (own for own in sg.reliability(frame, items="y*").notes if "--correlated" in own)
    followed = sg.reliability(frame, items="y*", correlated="y0,y1").tables["headline"]["estimate"][0]
    assert f"reliability is {f'{followed:.2f}'[1:]} in the place of" in finding
