"""Several scales: their table, their correlations and their report. The references come from invariance/make.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from result_tools import exactly, exactly_nested
from scipy import stats

import scalegauge as sg
from scalegauge.composite.coefficients import SUM
from scalegauge.composite.correlations import Sums, factor_groups
from scalegauge.composite.estimation import fit_saturated
from scalegauge.composite.layouts import Layout
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.models import Model
from scalegauge.composite.sample import Sample
from scalegauge.composite.subscales import fit_correlated
from scalegauge.verbs.reliability.merging import merged, ranged

FOLDER = Path(__file__).parents[1] / "reference" / "invariance"
LAVAAN = json.loads((FOLDER / "correlations.json").read_text())
DATA = pd.read_csv(FOLDER / "groups.csv")
TWO = {"f": "y1:y4", "h": "y5:y7"}
SUMS = pd.DataFrame({"f": DATA.loc[:, "y1":"y4"].sum(axis=1), "h": DATA.loc[:, "y5":"y7"].sum(axis=1)})
CASES = {
    "gaps": ({"f": "g1:g4", "h": "g5:g7"}, {}),
    "weights": (TWO, {"weights": "weight"}),
    "levels": (TWO, {"cluster": "school", "unbounded": True}),
}


def five_scales(n=400, seed=0):
    rng = np.random.default_rng(seed)
    traits = 0.6 * rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, 5))
    answers = traits.repeat(4, axis=1) + rng.normal(size=(n, 20))
    frame = pd.DataFrame(answers, columns=[f"{scale}{item}" for scale in "abcde" for item in range(4)])
    return frame.mask(rng.random(frame.shape) < 0.02), {scale: f"{scale}*" for scale in "abcde"}


@pytest.mark.parametrize("case", CASES)
def test_the_correlations_of_named_factors_are_lavaans(case):
    found = sg.reliability(DATA, subscales=CASES[case][0], **CASES[case][1]).tables["correlations"]
    assert found["level"].tolist() == (["within", "between"] if case == "levels" else ["all"])
    np.testing.assert_allclose(found["estimate"], LAVAAN[case]["est.std"], atol=1e-4)
    # Ours are corrected for the number of units.
    np.testing.assert_allclose(found["se"] / LAVAAN[case]["se"], 1.03, atol=0.1 if case == "levels" else 0.035)


def cross_loaded():
    """Cross-loadings that cancel in the sums, whose true scores then correlate .3."""
    loadings = np.kron(np.eye(2), np.linspace(0.5, 0.8, 5)[:, None])
    loadings[[4, 9, 0, 5], [1, 0, 1, 0]] = 0.3, 0.3, -0.3, -0.3
    return loadings @ [[1, 0.3], [0.3, 1]] @ loadings.T


@pytest.mark.parametrize(("option", "column"), [("scales", "estimate"), ("subscales", "disattenuated")])
def test_cross_loadings_do_not_inflate_the_correlation_that_is_free_of_error(option, column):
    frame = exactly_nested(0.3 * cross_loaded() + 0.02 * np.eye(10), cross_loaded() + 0.5 * np.eye(10))
    result = sg.reliability(frame, **{option: {"a": "y0:y4", "b": "y5:y9"}}, cluster="school")
    found = result.tables["correlations"]
    np.testing.assert_allclose(found[column], 0.3, atol=0.015)
    assert any(f"({found[column][0]:.2f} free of error)".replace("0.", ".") in note for note in result.notes)
    assert (found["estimate"] > 0.4).all() == (option == "subscales")


def test_wording_that_two_subscales_share_is_not_given_to_one_of_them():
    traits, wording = np.kron([[1, 0.5], [0.5, 1]], np.full((4, 4), 0.42)), np.kron(np.ones((2, 2)), 0.2 * np.eye(4))
    rows = np.random.default_rng(5).multivariate_normal(np.zeros(8), traits + wording + 0.38 * np.eye(8), 3000)
    result = sg.reliability(pd.DataFrame(rows).add_prefix("y"), subscales={"a": "y0:y3", "b": "y4:y7"})
    table, truth = result.tables["subscales"], 16 * 0.42 / (16 * 0.42 + 4 * 0.58)
    np.testing.assert_allclose(table["estimate"], truth, atol=0.02)
    assert (table["upper"] - table["lower"] < 0.04).all()


def test_cross_loadings_bias_neither_a_subscales_omega_nor_its_added_value():
    true, first = cross_loaded(), np.arange(10) < 5
    total = true + 0.5 * np.eye(10)
    result = sg.reliability(exactly(total, 3000), subscales={"a": "y0:y4", "b": "y5:y9"})
    found = result.tables["subscales"].iloc[0]
    assert found["estimate"] == pytest.approx((first @ true @ first) / (first @ total @ first), abs=1e-3)
    assert found["from_total"] == pytest.approx(true[first].sum() ** 2 / (first @ true @ first) / total.sum(), abs=1e-3)
    assert result.tables["correlations"]["disattenuated"][0] == pytest.approx(0.3, abs=1e-3)
    assert "own omegas were based on unrestricted factors" in result.methods


@pytest.mark.parametrize("options", [{}, {"ordinal": True}, {"ordinal": True, "cluster": "school"}])
def test_a_disattenuated_correlation_is_spearmans(options):
    frame = DATA.filter(regex="^y").rank(pct=True).pow(3).mul(3).round().assign(school=DATA["school"])
    tables = sg.reliability(frame, subscales=TWO, **options).tables
    found, omegas = tables["correlations"].iloc[0], tables["scales"].filter(regex="^omega(_w)?$")[:2].to_numpy()
    assert found["disattenuated"] == pytest.approx(found["observed"] / np.sqrt(omegas.prod()), abs=0.01)
    width = found["observed_upper"] - found["observed_lower"]
    assert 1 < (found["disattenuated_upper"] - found["disattenuated_lower"]) / width < 1.2 / np.sqrt(omegas.prod())


def test_a_scale_without_true_variance_between_clusters_has_no_correlation_there():
    between = np.diag([0.05] * 10) + np.kron(np.diag([0.2, -0.008]), np.ones((5, 5)))
    frame = exactly_nested(between, cross_loaded() + 0.5 * np.eye(10))
    frame.loc[::50, "y0"] = np.nan
    found = sg.reliability(frame, scales={"a": "y0:y4", "b": "y5:y9"}, cluster="school").tables["correlations"]
    assert found[["observed", "estimate", "se"]].isna().to_numpy().tolist() == [[False] * 3, [False, True, True]]


def test_each_row_moves_a_disattenuated_correlation_as_its_influence_says_also_where_scales_overlap():
    likelihood = OneLevel(Sample.of(exactly(cross_loaded() + 0.5 * np.eye(10), 300).to_numpy()), Layout(300))
    weights, groups = np.array([[1.0] * 7 + [0] * 3, [0] * 5 + [1] * 5]), (tuple(range(5)), tuple(range(5, 10)))

    def sums(counts):
        saturated = fit_saturated(likelihood.reweighted(counts), 1e-12).point
        return Sums(saturated, weights, SUM, True, fit_correlated(saturated, Model(1, 10), groups, 1e-12).point)

    (found,) = sums(np.ones(300)).influences(1)
    slopes = [
        np.subtract(*(sums(1 + step * np.eye(300)[row]).correlations[0, 1] for step in (0.05, -0.05))) / 0.1
        for row in range(6)
    ]
    np.testing.assert_allclose(found.by_unit[:6, 0], slopes, atol=0.02 * found.by_unit.std())


def test_the_observed_correlation_is_pearsons_with_the_jackknifes_interval():
    tables = sg.reliability(DATA, subscales=TWO, confidence=0.9).tables
    line, sums = tables["correlations"].iloc[0], SUMS.to_numpy()
    assert line["observed"] == pytest.approx(SUMS.corr().iloc[0, 1])
    without = np.arctanh([np.corrcoef(np.delete(sums, row, axis=0).T)[0, 1] for row in range(len(sums))])
    shares = (without - without.mean()) ** 2 / (len(sums) * without.var())
    t = stats.t.ppf(0.95, 2 / (len(sums) * shares.var()))  # with the degrees of freedom of that variance
    half = t * np.sqrt((len(sums) - 1) * without.var())
    distances = np.arctanh(line[["observed_lower", "observed_upper"]].astype(float)) - np.arctanh(line["observed"])
    np.testing.assert_allclose(distances, [-half, half], rtol=0.03)
    kept = np.sqrt(tables["subscales"]["estimate"].prod())
    limits = np.arctanh(line[["lower", "estimate", "upper"]].astype(float) * kept)
    half = t * line["se"] * kept / (1 - (line["estimate"] * kept) ** 2)
    np.testing.assert_allclose(np.diff(limits), half, rtol=0.03)
    assert np.diff(limits)[0] == pytest.approx(np.diff(limits)[1])


def test_observed_correlations_at_two_levels_are_those_of_the_means_and_of_the_centred_scores():
    frame = DATA.groupby("school").head(4)
    sums, means = SUMS.loc[frame.index], SUMS.loc[frame.index].groupby(frame["school"]).transform("mean")
    found = sg.reliability(frame, scales=TWO, cluster="school").tables["correlations"]
    np.testing.assert_allclose(
        found["observed"], [(sums - means).corr().iloc[0, 1], means.corr().iloc[0, 1]], atol=1e-4
    )


@pytest.mark.parametrize("option", ["scales", "subscales"])
@pytest.mark.parametrize("average", [False, True])
def test_each_scale_has_a_row(option, average):
    tables = sg.reliability(DATA, **{option: TWO}, average=average).tables
    found, sums = tables["scales"].set_index("scale"), SUMS.assign(total=SUMS.sum(axis=1))
    assert found.index.tolist() == ["f", "h", "total"][: 2 + (option == "subscales")]
    scores = (sums / ([4, 3, 7] if average else 1))[found.index]
    np.testing.assert_allclose(found[["mean", "sd"]].T, [scores.mean(), scores.std(ddof=0)])
    assert found.loc["h", ["n_items", "n"]].tolist() == [3, len(DATA)]
    assert found["alpha"]["h"] == pytest.approx(1.5 * (1 - DATA.loc[:, "y5":"y7"].var().sum() / SUMS["h"].var()))
    quoted = [*(tables["subscales"]["estimate"] if option == "subscales" else []), *tables["headline"]["estimate"]]
    np.testing.assert_allclose(found["omega"], quoted)


def test_a_row_of_two_levels_has_each_scores_omega_and_the_icc():
    tables = sg.reliability(DATA, scales=TWO, cluster="school").tables
    first, own = tables["scales"].iloc[0], tables["coefficients"].query("scale == 'f'").set_index("name")["estimate"]
    np.testing.assert_allclose(
        first[["omega_2l", "omega_b", "omega_w"]].astype(float), tables["headline"]["estimate"][:3]
    )
    assert (first["icc"], first["alpha_2l"]) == pytest.approx((own["icc1"], own["alpha_2l"]))


def test_a_scale_with_several_factors_is_freed_of_its_own_error_only():
    rng = np.random.default_rng(3)
    first, second, other = rng.normal(size=(3, 20_000, 1))
    traits = np.hstack([first] * 4 + [0.2 * first + second] * 4 + [0.4 * (first + second) + other] * 3)
    frame = pd.DataFrame(traits + rng.normal(size=traits.shape)).add_prefix("y")
    found = sg.reliability(frame, scales={"broad": "y0:y7", "other": "y8:y10"}).tables["correlations"].iloc[0]
    assert found["estimate"] == pytest.approx(np.corrcoef(traits[:, :8].sum(axis=1), traits[:, -1])[0, 1], abs=0.01)


def test_scales_may_overlap():
    found = sg.reliability(DATA, scales=TWO | {"all": "y1:y7"}).tables["correlations"]
    np.testing.assert_allclose(found["observed"][1:], SUMS.corrwith(SUMS.sum(axis=1)))
    assert found["estimate"].between(0.5, 1).all()
    own = np.arange
    assert factor_groups([[own(4)], [own(5)], [own(5, 7), own(7, 8)]], 8) == ((0, 1, 2, 3, 4), (5, 6, 7))


def test_scales_that_nobody_answered_together_keep_their_own_results():
    frame = DATA.assign(**{item: DATA[item].where(DATA.index % 2 == (item > "y4")) for item in DATA.filter(regex="^y")})
    result = sg.reliability(frame, scales=TWO)
    assert len(result.tables["scales"]) == 2
    assert "correlations" not in result.tables
    assert any("no correlations" in note and "together in 0 rows" in note for note in result.notes)


def test_each_group_has_its_own_correlations():
    found = sg.reliability(DATA, scales=TWO, by="group").tables["correlations"]
    assert found["group"].tolist() == ["group=1", "group=2", "group=3"]
    np.testing.assert_allclose(found["observed"], [own.corr().iloc[0, 1] for _, own in SUMS.groupby(DATA["group"])])


def test_five_scales_give_one_table_one_paragraph_and_each_note_once():
    frame, scales = five_scales()
    result = sg.reliability(frame, scales=scales)
    main = [section.name for section in result.sections if section.role == "main"]
    assert main == ["headline", "scales", "correlations"]
    assert [len(result.tables[name]) for name in main] == [5, 5, 10]
    assert list(result.plots()) == ["coefficients", "parallel_analysis", "reliability_by_items"]
    assert sum("are missing" in note for note in result.notes) == 1
    assert result.methods.count("scalegauge") == result.methods.count("There were") == 1
    for line in result.tables["headline"].itertuples():
        value = f"{line.estimate:.2f}"[1:]
        assert f"{value} ({line.scale})" in result.findings[0]
        assert f"For {line.scale} (the sum of 4 items), omega was {value}" in result.methods


def test_an_item_to_reverse_leads_the_findings_of_several_scales():
    frame, scales = five_scales()
    result = sg.reliability(frame.assign(d1=-frame["d1"]), scales=scales)
    assert result.findings[0].startswith("d: 'd1' runs against")
    assert len(result.tables["correlations"]) == 10


def test_groups_of_a_diary_keep_every_plot():
    frame = sg.simulate.diary(50, 5).assign(half=lambda rows: pd.factorize(rows["person"])[0] % 2)
    alone, by_half = (sg.reliability(frame, items="y*", cluster="person", time="day", by=by) for by in (None, "half"))
    assert list(by_half.plots()) == list(alone.plots())


def test_notes_that_differ_in_numbers_give_ranges():
    said = [("Left out 1 row (0.5%) of 'q 1'.", "a"), ("Left out 1,200 rows (12.0%) of 'q 1'.", "b")]
    said += [("Left out 9 rows (3.1%) of 'q 1'.", "c"), ("Left out 3 rows (1.0%) of 'q 2'.", "c")]
    expected = ["Left out 1–1,200 rows (0.5–12.0%) of 'q 1'.", "c: Left out 3 rows (1.0%) of 'q 2'."]
    said += [("It runs from .57 to .91.", "a"), ("It runs from .69 to .91.", "b")]
    expected.append("a: It runs from .57 to .91. b: It runs from .69 to .91.")
    assert merged([*ranged(said).values()], 3) == expected


def test_each_subscale_gets_its_own_scores():
    frame = DATA.assign(y8=2.0)
    frame.loc[0, ["y5", "y6"]] = np.nan
    options = {"subscales": {"f": "y1:y4", "h": ["y5", "y6", "y7", "y8"]}, "item_weights": [1] * 4 + [-1] * 4}
    tables = sg.reliability(frame, **options, average=True).tables
    means = pd.DataFrame({"f_score": SUMS["f"] / 4, "h_score": (SUMS["h"] + 2) / 4})
    np.testing.assert_allclose(tables["scores"][list(means)][1:], means[1:])
    np.testing.assert_allclose(tables["scores"]["score"][1:], (means["f_score"] - means["h_score"])[1:])
    assert tables["scores"].loc[0, ["score", *means]].isna().tolist() == [False, False, True]
    assert tables["scales"]["mean"][1] == pytest.approx(means["h_score"].mean(), abs=0.01)


def test_ordinal_scales_are_described_by_their_own_answers():
    frame = DATA.filter(regex="^y").rank(pct=True).pow(3).mul(3).round()
    linear, ordinal = (sg.reliability(frame, subscales=TWO, ordinal=each).tables for each in (False, True))
    for name, columns in (
        ("scales", ["mean", "sd", "alpha"]),
        ("correlations", ["observed"]),
        ("items", ["item_rest"]),
    ):
        pd.testing.assert_frame_equal(ordinal[name][columns], linear[name][columns])


def test_single_items_have_observed_correlations():
    frame = DATA.groupby("school").head(4)
    result = sg.reliability(frame, scales={"f": "y1:y4", "one": "y5"}, cluster="school")
    means = frame.assign(f=SUMS["f"]).groupby("school")[["f", "y5"]].mean()
    assert result.tables["correlations"]["observed"][1] == pytest.approx(means.corr().iloc[0, 1], abs=1e-4)
    assert "estimate" not in result.tables["correlations"]
    assert result.tables["scales"]["alpha_2l"].isna().tolist() == [False, True]
    assert any("a single item cannot show its error" in note for note in result.notes)
