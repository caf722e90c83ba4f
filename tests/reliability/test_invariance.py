"""The reference values come from tests/reference/invariance/make.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scalegauge as sg
from scalegauge.composite.checks import RatioTest
from scalegauge.composite.invariance.analysis import Invariance, Step, difference
from scalegauge.composite.invariance.items import item_tests
from scalegauge.composite.invariance.likelihood import Groups, mean_and_covariance
from scalegauge.composite.invariance.models import GroupModel
from scalegauge.composite.sample import Sample

FOLDER = Path(__file__).parents[1] / "reference" / "invariance"
LAVAAN = json.loads((FOLDER / "lavaan.json").read_text())
DATA = pd.read_csv(FOLDER / "groups.csv")
CASES = {
    "complete": {"items": "y1:y4"},
    "gaps": {"items": "g1:g4"},
    "clusters": {"items": "y1:y4", "cluster": "school"},
    "weights": {"items": "y1:y4", "weights": "weight"},
    "correlated": {"items": "y1:y7", "correlated": "y5,y7"},
    "subscales": {"subscales": {"f": "g1:g4", "h": "g5:g7"}, "cluster": "school"},
}
LOADINGS = np.array([0.8, 0.7, 0.6, 0.7, 0.5, 0.8])


def two_groups(n=2000, loadings=0.0, intercepts=0.0, errors=1.0, seed=0):
    """The second group's trait is 0.5 higher, and its items are changed as given."""
    rng, second = np.random.default_rng(seed), np.arange(n)[:, None] % 2
    common = rng.normal(0.5 * second) * (LOADINGS + second * np.array(loadings))
    unique = rng.normal(size=(n, 6)) * np.sqrt(1 - LOADINGS**2) * np.where(second, errors, 1)
    frame = pd.DataFrame(common + unique + second * np.array(intercepts)).add_prefix("y")
    return frame.assign(group=np.where(second[:, 0], "b", "a"))


def analysed(frame, **options):
    return sg.reliability(frame, **{"items": "y*", "invariance": "group"} | options)


def at_fault(result):
    return result.tables["invariance_items"].query("at_fault")[["parameter", "item"]].to_numpy().tolist()


@pytest.mark.parametrize("case", CASES)
def test_fit_tests_and_latent_means_are_lavaans(case):
    tables, reference = sg.reliability(DATA, invariance="group", unbounded=True, **CASES[case]).tables, LAVAAN[case]
    found, expected = tables["invariance"].set_index("model"), pd.DataFrame(reference["fit"]).T
    assert found.index.tolist() == expected.index.tolist()
    exact = found[["loglik", "chi_square", "df", "scaling", "srmr"]]
    np.testing.assert_allclose(exact, expected[["logl", "chisq", "df", "chisq.scaling.factor", "srmr"]], atol=1e-4)
    # With gaps, the two programs approximate the indices of complete data a little differently.
    close = 5e-4 if case in ("gaps", "subscales") else 1e-5
    indices, before = expected[["cfi.robust", "rmsea.robust"]].to_numpy(), [0, 1, 2, 0]
    np.testing.assert_allclose(found[["cfi", "rmsea"]], indices, atol=close)
    np.testing.assert_allclose(found[["cfi_change", "rmsea_change"]][1:], indices[1:] - indices[before], atol=close)
    df = expected["df"].to_numpy()[1:] - expected["df"].to_numpy()[before]
    np.testing.assert_allclose(found["difference_chi_square"][1:], reference["difference"], rtol=1e-4)
    assert found["difference_df"][1:].tolist() == df.tolist()
    np.testing.assert_allclose(found["difference_p"][1:], stats.chi2.sf(reference["difference"], df), rtol=1e-3)
    means = tables["latent_means"].dropna(subset="se")
    means = means[means["trait"] != "total"] if "trait" in means else means
    np.testing.assert_allclose(means[["estimate", "se"]].T, list(reference["means"].values()), atol=1e-4)
    units = DATA.groupby("group")["school"].agg("nunique" if "cluster" in CASES[case] else "size").to_numpy()
    t = stats.t(np.resize(np.minimum(units[1:], units[0]) - 1, len(means)))
    limits = [means["estimate"] + side * t.ppf(0.975) * means["se"] for side in (-1, 1)]
    np.testing.assert_allclose(means[["lower", "upper"]].T, limits)
    np.testing.assert_allclose(means["p"], 2 * t.sf(np.abs(means["estimate"] / means["se"])))


def test_an_invariant_scale_is_found_so():
    result = analysed(two_groups())
    assert "metric, scalar and strict invariance hold" in result.findings[1]
    assert not at_fault(result)
    assert "partial" not in result.tables["invariance"]["model"].tolist()
    second = result.tables["latent_means"].iloc[1]
    assert second["lower"] < 0.5 < second["upper"]
    assert f"{second['estimate']:+.2f} in 'b'" in result.findings[2]
    assert {"Chen", "Satorra", "Holm"} <= {work.partition(",")[0] for work in result.references}


def test_the_latent_sd_and_the_unit_are_the_first_groups():
    frame = two_groups(20_000, loadings=LOADINGS / 2)
    second = analysed(frame).tables["latent_means"].iloc[1]
    assert (second["estimate"], second["latent_sd"]) == pytest.approx((0.75, 1.5), abs=0.05)


@pytest.mark.parametrize(
    ("change", "kind", "size", "verdict"),
    [
        ({"loadings": [-0.4, 0, 0, 0, 0, 0]}, "loading", 0.4 / np.sqrt(0.76), "metric invariance does not hold"),
        ({"intercepts": [0.4, 0, 0, 0, 0, 0]}, "intercept", 0.4, "metric invariance holds, but scalar invariance does"),
        ({"errors": [1.5, 1, 1, 1, 1, 1]}, "residual", 0.45 / 1.225, "metric and scalar invariance hold, but strict"),
    ],
)
def test_the_item_at_fault_is_named_and_leaves_the_latent_mean_alone(change, kind, size, verdict):
    result = analysed(two_groups(10_000, **change))
    assert at_fault(result) == [[kind, "y0"]]
    line, second = result.tables["invariance_items"].query("at_fault").iloc[0], result.tables["latent_means"].iloc[1]
    assert line["difference"] == pytest.approx(size, abs=0.035)
    assert line["highest"] == ("a" if kind == "loading" else "b")
    assert verdict in result.findings[1]
    assert (f"the {kind} of 'y0'" in result.findings[1]) == (kind != "residual")
    assert second["lower"] < 0.5 < second["upper"]
    if kind == "intercept":
        assert second["if_all_equal"] > second["upper"]


@pytest.mark.parametrize(("kind", "cell"), [(0, (1, 1, 0)), (1, (1, 1, 1)), (2, (0, 1, 1))])
def test_score_tests_are_those_of_the_dense_likelihood(kind, cell):
    """`cell` is the matrix, the row and the column that are freed in the later groups."""
    sample = Sample.of(DATA[["y1", "y2", "y3", "y4"]].to_numpy())
    rows = [np.flatnonzero(DATA["group"] == own) for own in (1, 2, 3)]
    model = GroupModel(np.ones((4, 1), bool))
    fit = Invariance(Groups(sample, rows, None), model, None).fits[kind + 1]
    structure, start = fit.point.structure, np.append(fit.point.own, [0, 0])

    def moments(parameters):
        at = structure.unpack(parameters[:-2])
        at[cell[0]][1:, cell[1], cell[2]] += parameters[-2:]
        return mean_and_covariance(structure.implied(at))

    def by_row(parameters):
        groups = zip(rows, *moments(parameters), strict=True)
        return np.concatenate([stats.multivariate_normal.logpdf(sample.values[own], *at) for own, *at in groups])

    def slopes(function):
        return np.array([(function(start + own) - function(start - own)) / 2e-5 for own in 1e-5 * np.eye(len(start))])

    precisions, sizes, scores = np.linalg.inv(moments(start)[1]), list(map(len, rows)), slopes(by_row).T
    means, turned = slopes(lambda own: moments(own)[0]), precisions @ slopes(lambda own: moments(own)[1])
    information = np.einsum("g,iga,gab,jgb->ij", sizes, means, precisions, means)
    information += np.einsum("g,igab,jgba->ij", sizes, turned, turned) / 2
    bread = np.linalg.inv(information)[:, -2:]
    steps, weights = scores @ bread, np.linalg.inv(bread[-2:])
    expected = steps.sum(axis=0) @ weights @ steps.sum(axis=0) / (np.vdot(steps @ weights, steps) / 2)
    tests = item_tests(fit, model, kind, np.arange(4))
    assert (tests[1].chi_square, tests[1].df) == pytest.approx((expected, 2), rel=1e-4)
    assert tests[1].p == pytest.approx(stats.chi2.sf(expected, 2), rel=1e-2)
    assert min(own.holm_p for own in tests) == pytest.approx(min(4 * min(own.p for own in tests), 1))


def test_with_half_of_the_items_apart_no_means_are_quoted():
    result = analysed(two_groups(4000, intercepts=[0.5, 0.5, 0.5, 0, 0, 0]))
    assert result.tables["invariance_items"]["freed"].sum() == 2
    assert "cannot be compared" in result.findings[2]


@pytest.mark.parametrize(
    ("chi_square", "changes", "holds"),
    [
        (3.8, (-0.05, 0.05, 0.5), True),
        (3.9, (-0.0099, 0.0149, 0.19), True),
        (3.9, (-0.0101, 0, 0), False),
        (3.9, (0, 0.0151, 0), False),
        (3.9, (0, 0, 0.2), False),
        (3.9, (0, 0, 0.2, 0.049), False),
        (3.9, (0, 0, 0.2, 0.051), True),
    ],
)
def test_a_step_fails_when_its_loss_is_both_significant_and_large(chi_square, changes, holds):
    test = RatioTest(2 * chi_square, 1, 2.0)
    assert Step(0, test, 1, 0, 0, test, *changes).holds == holds


def test_a_negative_scaling_gives_way_to_a_positive_one():
    frame = two_groups(4000)
    rows = [np.flatnonzero(frame["group"] == own) for own in "ab"]
    found = Invariance(
        Groups(Sample.of(frame.filter(like="y").to_numpy()), rows, None), GroupModel(np.ones((6, 1), bool)), None
    )
    for general, restricted in zip(found.fits, found.fits[1:], strict=False):
        usual = difference(restricted, general).scaling
        restricted.effective, kept = np.inf, restricted.effective
        assert difference(restricted, general).scaling == pytest.approx(usual, rel=0.05)
        restricted.effective = kept


def test_order_units_and_direction_change_nothing():
    frame = two_groups(600, intercepts=[0, 0.6, 0, 0, 0, 0])
    other = frame.sample(frac=1, random_state=1).assign(
        y0=lambda rows: 1e4 * rows["y0"] + 3, y3=lambda rows: -rows["y3"]
    )
    own, changed = (
        analysed(frame).tables,
        analysed(other, items=["y5", "y3", "y1", "y0", "y2", "y4"], reverse="y3").tables,
    )
    for name in ("invariance", "latent_means"):
        tables = [each[name].drop(columns="loglik", errors="ignore") for each in (own, changed)]
        pd.testing.assert_frame_equal(*tables, atol=1e-3)


def test_three_items_have_a_saturated_configural_model():
    first, second = analysed(two_groups(), items="y0:y2").tables["invariance"].to_dict("records")[:2]
    assert (first["df"], first["chi_square"], first["cfi"]) == pytest.approx((0, 0, 1), abs=1e-6)
    assert second["difference_chi_square"] == pytest.approx(second["robust_chi_square"], rel=1e-3)


def test_clusters_that_span_the_groups_have_the_infinitesimal_jackknifes_error():
    frame = sg.simulate.schools(12, 30, icc=0.3, seed=1).assign(group=lambda rows: rows.index % 2)
    slopes = []
    for school in frame["school"].unique():
        weighted = (frame.assign(w=1 + step * (frame["school"] == school)) for step in (-0.1, 0.1))
        slopes += [
            *np.diff([analysed(own, weights="w").tables["latent_means"]["estimate"][1] for own in weighted]) / 0.2
        ]
    se = analysed(frame, cluster="school").tables["latent_means"]["se"][1]
    assert se == pytest.approx(np.linalg.norm(slopes) * np.sqrt(12 / 11), rel=2e-3)


def test_the_occasions_of_a_wide_diary_may_be_the_groups():
    frame = sg.simulate.diary(60, 3, missed=0, seed=1)
    wide = frame.pivot(index="person", columns="day", values=["y1", "y2", "y3"])
    wide = wide.set_axis([f"{item}_{day}" for item, day in wide.columns], axis=1)
    by_column = sg.reliability(wide, wide="{item}_{day}", invariance="day")
    by_row = analysed(frame, items="y1:y3", cluster="person", time="day", invariance="day")
    pd.testing.assert_frame_equal(by_column.tables["invariance"], by_row.tables["invariance"], atol=1e-4)


def test_blank_groups_are_left_out_with_a_note_and_scales_are_tested_apart():
    frame = two_groups(400).assign(group=lambda rows: rows["group"].where(rows.index >= 10))
    result = analysed(frame, items=None, scales={"first": "y0:y2", "second": "y3:y5"})
    assert "The test of invariance leaves out 10 rows in which 'group' is blank." in result.notes
    alone, stacked = analysed(frame[10:], items="y3:y5").tables["invariance"], result.tables["invariance"]
    np.testing.assert_allclose(stacked.query("scale == 'second'")["loglik"], alone["loglik"])


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"group": "a"}, {}, "has 1 value in these rows"),
        ({"group": np.arange(200)}, {}, "200 groups"),
        ({"group": np.arange(200) < 7}, {}, "has 7 rows, and 6 items need 8"),
        ({"y2": np.arange(200) * (np.arange(200) % 2)}, {}, "(?s)no two different answers to 'y2'.*group!=a"),
        ({"y2": lambda rows: rows["y2"].where(rows["group"] == "a", rows["y1"])}, {}, "group=b some items determine"),
        ({"school": np.arange(200) % 8}, {"cluster": "school"}, "only 4 of the clusters"),
        ({}, {"items": "y0:y1"}, "at least 3 items"),
        ({}, {"ordinal": True}, "does not go with --ordinal"),
        ({}, {"invariance": "grop"}, "Did you mean 'group'"),
    ],
)
def test_refusals(columns, options, words):
    with pytest.raises(sg.InputError, match=words):
        analysed(two_groups(200).assign(**columns), **options)


@pytest.mark.parametrize(("shared", "is_poor"), [(0.3, False), (0.65, True)])
def test_a_poor_configural_fit_is_said(shared, is_poor):
    frame, wording = two_groups(), np.random.default_rng(9).normal(0, shared, 2000)
    frame = frame.assign(y0=frame["y0"] + wording, y1=frame["y1"] + wording)
    result = analysed(frame)
    first = result.tables["invariance"].iloc[0]
    assert first["cfi"] > 0.9
    assert first["robust_p"] < 0.05
    assert 0.1 * is_poor < first["rmsea"] < 0.1 + 0.1 * is_poor
    assert ("configural model fits poorly" in " ".join(result.findings)) == is_poor
    assert "poorly" not in " ".join(analysed(frame, correlated="y0,y1").findings)


def test_the_best_item_of_one_group_may_have_no_loading_in_another():
    result = analysed(two_groups(4000, loadings=[-0.8, 0, 0, 0, 0, 0]))
    assert at_fault(result) == [["loading", "y0"]]
    assert result.tables["invariance"]["p"][0] > 0.05


@pytest.mark.parametrize("cluster", [None, "school"])
def test_the_score_test_is_the_difference_test_in_large_samples(cluster):
    frame = two_groups(8000, [0.05, 0, 0, 0, 0, 0], [0, 0.04, 0, 0, 0, 0], 1.02).assign(school=np.arange(8000) // 4)
    steps = analysed(frame, cluster=cluster).tables["invariance"][1:4]
    by_score = stats.chi2.isf(steps["score_p"], steps["difference_df"].astype(int))
    np.testing.assert_allclose(by_score, steps["difference_chi_square"], rtol=0.06)


def test_the_score_test_keeps_its_level_with_few_clusters():
    school, found = np.arange(160) // 10, []
    for seed in range(40):
        frame = two_groups(160, seed=seed).drop(columns="group")[["y0", "y1", "y2", "y3"]]
        frame = frame.iloc[np.argsort(np.arange(160) % 2, kind="stable")].reset_index(drop=True)
        frame += np.random.default_rng([1, seed]).normal(0, 0.3, (16, 4))[school]
        found += [
            *analysed(frame.assign(school=school, group=school // 8), cluster="school").tables["invariance"]["score_p"][
                1:4
            ]
        ]
    assert np.mean(np.less(found, 0.05)) < 0.09 and stats.kstest(found, "uniform").pvalue > 0.01


def test_a_rejected_step_frees_its_plain_culprit_even_with_few_clusters():
    frame = two_groups(300, intercepts=[0, 0, 1, 0, 0, 0])
    result = analysed(frame.assign(school=np.arange(300) % 10), cluster="school")
    item = result.tables["invariance_items"].query("freed").iloc[0]
    assert at_fault(result) == [["intercept", "y2"]] and item["holm_p"] > 0.01
    unshifted = analysed(two_groups(300)).tables["latent_means"]["estimate"][1]
    assert result.tables["latent_means"]["estimate"][1] == pytest.approx(unshifted, abs=0.03)
