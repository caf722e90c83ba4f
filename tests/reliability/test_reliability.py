import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scalegauge as sg
from scalegauge.cli import main

ITEMS = ["y1", "y2", "y3", "y4"]
NESTED = {"items": ITEMS, "cluster": "school"}
LIMITS = ["estimate", "lower", "upper"]


def coefficients(frame, **options):
    return sg.reliability(frame, **options).tables["coefficients"].set_index("name")


@pytest.fixture
def schools():
    return sg.simulate.schools(60, (1, 12), icc=0.25, residual_between=0.08, seed=4)


def test_the_estimates_recover_the_simulated_truth():
    frame = sg.simulate.schools(6000, (2, 12), icc=0.2, residual_between=0.05, skew=1, seed=11)
    found = coefficients(frame, **NESTED)
    for name, truth in frame.attrs["truth"].items():
        assert abs(found["estimate"][name] - truth) < 3 * found["se"][name] < 0.03, name


def test_intervals_cover_with_thirty_small_clusters():
    covered = []
    for seed in range(120):
        frame = sg.simulate.schools(30, (3, 7), icc=0.1, residual_between=0, seed=[1, seed])
        found = coefficients(frame, **NESTED).filter(regex="(omega|alpha)_(2l|b|w)$", axis=0)
        truth = pd.Series(frame.attrs["truth"])[found.index]
        covered.append((found["lower"] <= truth) & (truth <= found["upper"]))
        assert 0 <= found["lower"]["omega_b"] < found["upper"]["omega_b"] <= 1
    assert pd.DataFrame(covered).mean().min() >= 0.9
    assert pd.DataFrame(covered).to_numpy().mean() <= 0.99


@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-6, 1, 1e6]), missing=st.sampled_from([0, 0.15]))
def test_order_labels_and_units_change_nothing(seed, unit, missing):
    frame = sg.simulate.schools(40, (1, 10), icc=0.3, missing=missing, seed=seed)
    other = frame.sample(frac=1, random_state=seed)
    other[ITEMS] = (other[ITEMS] + 7) * unit
    other["school"] = "s" + (1000 - other["school"]).astype(str)
    changed = coefficients(other, items=ITEMS[::-1], cluster="school")
    np.testing.assert_allclose(changed[LIMITS], coefficients(frame, **NESTED)[LIMITS], atol=1e-4)


def test_reversing_undoes_a_mirrored_item(schools):
    mirrored = coefficients(schools.assign(y2=5 - schools["y2"]), reverse="y2", **NESTED)
    np.testing.assert_allclose(mirrored[LIMITS], coefficients(schools, **NESTED)[LIMITS], atol=1e-6)


def test_an_item_weight_is_a_change_of_that_items_unit(schools):
    weighted = coefficients(schools, item_weights=[1, 3, 1, 0.5], **NESTED)
    rescaled = coefficients(schools.assign(y2=3 * schools["y2"], y4=schools["y4"] / 2), **NESTED)
    np.testing.assert_allclose(weighted[LIMITS], rescaled[LIMITS], atol=1e-6)


@pytest.mark.parametrize("cluster", [None, "school"])
def test_a_weight_of_two_is_a_doubled_row_or_cluster(schools, cluster):
    twice = schools["school"] % 3 == 0
    doubled = pd.concat([schools, schools[twice].assign(school=lambda rows: rows["school"] + 1000)])
    weighted = coefficients(schools.assign(w=50 + 50 * twice), items=ITEMS, cluster=cluster, weights="w")
    differences = weighted["estimate"] - coefficients(doubled, items=ITEMS, cluster=cluster)["estimate"]
    differences = differences[~differences.index.str.endswith("_adj")]  # which depends on the number of clusters
    totals = differences.filter(like="omega_total")  # whose weak penalty counts for less when doubled
    np.testing.assert_allclose(totals, 0, atol=5e-4)
    others = differences.drop(["icc1_anova", "icc2_anova", *totals.index], errors="ignore")
    np.testing.assert_allclose(others, 0, atol=1e-5)


def test_weights_that_carry_no_information_leave_the_estimates_unbiased():
    frame = sg.simulate.schools(5000, 4, icc=0.1, seed=12)
    frame["w"] = np.random.default_rng(1).lognormal(0, 0.7, len(frame))
    found = coefficients(frame, weights="w", **NESTED)
    assert abs(found["estimate"]["icc_latent"] - 0.1) < 3 * found["se"]["icc_latent"] < 0.04


def test_listwise_is_the_analysis_of_the_complete_rows():
    frame = sg.simulate.schools(50, missing=0.1)
    listwise = sg.reliability(frame, missing="listwise", **NESTED)
    np.testing.assert_allclose(
        listwise.tables["coefficients"]["estimate"], coefficients(frame.dropna(), **NESTED)["estimate"]
    )
    assert listwise.provenance["rows_left_out"] == len(frame) - len(frame.dropna())


def test_balanced_iccs_and_alpha_are_those_of_the_analysis_of_variance():
    frame = sg.simulate.schools(80, 6, icc=0.4, residual_between=0.2)
    total = frame[ITEMS].sum(axis=1)
    between, within = total.groupby(frame["school"]).mean().var(ddof=0), total.groupby(frame["school"]).var().mean()
    result = sg.reliability(frame, **NESTED)
    found = result.tables["coefficients"].set_index("name")["estimate"]
    assert found["icc2"] == pytest.approx(1 - within / 6 / between, abs=1e-5)
    assert found["icc1"] == pytest.approx((between - within / 6) / (between + 5 * within / 6), abs=1e-5)
    assert result.tables["clusters"]["reliability"].tolist() == pytest.approx([found["omega_b"]] * 80)
    without = result.tables["items"].set_index("item")["alpha_b_without"]["y3"]
    assert without == pytest.approx(
        coefficients(frame, items=["y1", "y2", "y4"], cluster="school")["estimate"]["alpha_b"], abs=1e-5
    )


def test_the_three_scores_follow_the_rows(schools):
    frame = schools.sample(frac=1, random_state=1).reset_index(drop=True)
    frame.loc[3, ITEMS] = np.nan
    scores = sg.reliability(frame, **NESTED).tables["scores"].set_index("row")
    total = frame[ITEMS].sum(axis=1, min_count=4)
    means = total.groupby(frame["school"]).transform("mean").drop(3)
    assert 4 not in scores.index
    np.testing.assert_allclose(
        scores[["score", "cluster_mean", "centred"]].T, [total.drop(3), means, total.drop(3) - means], atol=1e-12
    )


def test_a_missing_answer_is_scored_as_its_regression_on_the_others(schools):
    frame = schools.copy()
    frame.loc[0, "y1"] = np.nan
    design = np.column_stack([np.ones(len(frame)), frame[ITEMS[1:]]])
    predicted = design[0] @ np.linalg.lstsq(design[1:], frame["y1"][1:])[0]
    score = sg.reliability(frame, items=ITEMS).tables["scores"].iloc[0]
    assert (score["score"], score["answered"]) == (pytest.approx(predicted + frame.loc[0, ITEMS].sum(), abs=1e-4), 3)


@pytest.mark.parametrize("construct", ["individual", "shared", "within"])
def test_data_without_between_variance_stay_within_bounds(schools, construct):
    frame = schools.copy()
    frame[ITEMS] -= frame.groupby("school")[ITEMS].transform("mean")
    result = sg.reliability(frame, construct=construct, **NESTED)
    found = result.tables["coefficients"].set_index("name")
    assert "semi-definite" in " ".join(result.notes)
    assert (found["lower"] >= -1e-9).all()
    if construct != "within":
        assert found["estimate"]["omega_b"] == pytest.approx(0, abs=1e-6)


def test_a_bound_is_noted_and_unbounded_passes_it():
    frame = sg.simulate.schools(100, 10, residual_between=0, seed=2)
    bounded, free = (sg.reliability(frame, unbounded=each, **NESTED) for each in (False, True))
    assert free.tables["items"]["residual_between"].min() < 0 == bounded.tables["items"]["residual_between"].min()
    assert "bound of zero" in " ".join(bounded.notes)
    assert "negative" in " ".join(free.notes)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"construct": "within"}, ["omega_w", "alpha_w"]),
        ({"construct": "shared"}, ["omega_b", "alpha_b", "icc1", "icc2", "icc1_anova", "icc2_anova"]),
        (
            {"construct": "shared-configural", "nuisance_icc": 0.04},
            ["omega_b", "omega_b_adj", "icc1", "icc2", "icc1_anova", "icc2_anova"],
        ),
    ],
)
def test_each_construct_reports_only_its_own_coefficients(schools, options, names):
    assert coefficients(schools, **NESTED, **options).index.tolist() == names


def test_the_shared_share_falls_as_the_nuisance_icc_rises(schools):
    table = sg.reliability(schools, construct="shared-configural", nuisance_icc=0.04, **NESTED).tables["nuisance_icc"]
    assert 0.04 in table["nuisance_icc"].tolist()
    assert table["estimate"].is_monotonic_decreasing


def test_two_items_get_equal_loadings(schools):
    result = sg.reliability(schools, items=ITEMS[:2])
    found = result.tables["coefficients"].set_index("name")["estimate"]
    assert found["omega"] == pytest.approx(found["alpha"], abs=1e-5)
    assert "equal loadings" in " ".join(result.cautions)


def test_the_three_interval_methods_agree_in_a_large_sample():
    frame = sg.simulate.schools(400, (4, 10), icc=0.3, residual_between=0.1)
    default = coefficients(frame, **NESTED)
    for method in ("delta", "bootstrap"):
        other = coefficients(frame, interval=method, replicates=300, **NESTED)
        assert (other[LIMITS].sub(default[LIMITS]).abs().div(default["se"], axis=0) < 0.7).all().all()


def test_parallel_analysis_counts_the_factors_at_each_level():
    frame = sg.simulate.schools(200, 15, loadings=[0.7] * 8, icc=0.2)
    counts = lambda: sg.reliability(frame, items="y*", cluster="school").tables["summary"].set_index("name")["value"]  # noqa: E731
    assert counts()[["ncomp_within", "ncomp_between"]].tolist() == [1, 1]
    second = np.random.default_rng(1).normal(0, 0.3, 201)[frame["school"]]
    frame[frame.columns[1:]] += np.outer(second, [1, -1] * 4)
    assert counts()[["ncomp_within", "ncomp_between"]].tolist() == [1, 2]


def test_scores_of_groups_are_the_same_sum_or_blank():
    frame = sg.simulate.schools().round(1)
    items = [name for name in frame if name.startswith("y")]
    frame["region"] = np.arange(len(frame)) % 3
    frame.loc[frame["region"] == 1, items[0]] = 3
    frame.loc[frame["region"] == 2, items[0]] = np.nan
    result = sg.reliability(frame, items=items, by="region")
    expected = frame[items].sum(axis=1, skipna=False)
    np.testing.assert_allclose(result.tables["scores"]["score"], expected, atol=1e-9)
    assert any(note.startswith("region=2: Without") for note in result.notes)


def test_the_methods_name_reversed_items_and_correlated_pairs():
    frame = sg.simulate.schools(loadings=[0.8] * 5)
    methods = sg.reliability(frame.assign(y5=-frame["y5"]), items="y*", reverse="y5", correlated="y1,y2").methods
    assert "Answers to 'y5' were reversed" in methods
    assert "allowed for y1 with y2" in methods
    scales = {"first": "y3:y5", "second": ["y1", "y2", "y3"]}
    methods = sg.reliability(frame.assign(y5=-frame["y5"]), scales=scales, reverse="y5").methods
    assert ["reversed" in own for own in methods.split("For second ")] == [True, False]


@pytest.mark.parametrize("is_long", [False, True])
def test_a_scales_range_does_not_depend_on_the_other_scales(is_long):
    frame, options = sg.simulate.schools(loadings=[0.8] * 5), {}
    if is_long:
        frame = frame.filter(like="y").reset_index(names="pupil").melt("pupil")
        options = {"long": ["variable", "value"]}
    items = sg.reliability(frame, scales={"first": "y3:y5", "second": "y1:y3"}, **options).tables["items"]
    assert items["item"].tolist() == ["y3", "y4", "y5", "y1", "y2", "y3"]


def test_a_range_to_reverse_runs_in_the_files_order():
    frame = sg.simulate.schools(loadings=[0.8] * 5)
    frame[["y2", "y3"]] *= -1
    result = sg.reliability(frame, items=["y3:y5", "y1:y2"], reverse="y2:y3")
    assert "Answers to 'y2' and 'y3' were reversed" in result.methods


def test_scales_and_groups_stack_their_own_analyses(schools, tmp_path):
    frame = schools.assign(half=schools["school"] % 2)
    result = sg.reliability(frame, scales={"all": ITEMS, "short": ITEMS[:3]}, by="half", cluster="school")
    stacked = result.tables["coefficients"].query("scale == 'short' and group == 'half=1'")
    alone = coefficients(frame[frame["half"] == 1], items=ITEMS[:3], cluster="school")
    np.testing.assert_allclose(stacked[LIMITS], alone[LIMITS])
    pickle.loads(pickle.dumps(result)).save_scores(tmp_path / "scores.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv")["short_score"], frame[ITEMS[:3]].sum(axis=1))


def test_a_group_that_cannot_be_analysed_gets_blanks_and_the_others_go_on(schools):
    frame = schools.assign(region=np.minimum(schools["school"] // 4, 1))
    result = sg.reliability(frame, by="region", **NESTED)
    headline = result.tables["headline"].set_index("group")
    alone = sg.reliability(frame[frame["region"] == 1], **NESTED).tables["headline"]
    assert headline.loc["region=0", "score"].tolist() == ["sum", "cluster_mean", "centred"]
    assert headline.loc["region=0", LIMITS].isna().all(axis=None)
    np.testing.assert_allclose(headline.loc["region=1", LIMITS], alone[LIMITS])
    assert result.findings[1].startswith("region=0: Could not be analysed: Column 'school' has only 3 clusters")
    assert result.tables["scores"]["score"].isna().tolist() == (frame["region"] == 0).tolist()
    with pytest.raises(sg.InputError, match="pair=0: Column 'school' has only 1 cluster"):
        sg.reliability(schools.assign(pair=schools["school"] // 2), by="pair", **NESTED)


def test_fewer_rows_than_items_give_alpha_and_its_jackknife_error():
    frame = sg.simulate.schools(20, 1, loadings=[0.4] * 25).drop(columns="school")

    def alpha(rows):
        return 25 / 24 * (1 - rows.var().sum() / rows.sum(axis=1).var())

    result, dropped = sg.reliability(frame, items="y*"), np.array([alpha(frame.drop(row)) for row in frame.index])
    (found,) = result.tables["coefficients"].itertuples()
    assert (found.name, found.estimate) == ("alpha", pytest.approx(alpha(frame)))
    assert found.se == pytest.approx(np.sqrt(19 * dropped.var()), rel=0.2)
    assert result.tables["items"]["alpha_without"][3] == pytest.approx(
        24 / 23 * (1 - frame.drop(columns="y4").var().sum() / frame.drop(columns="y4").sum(axis=1).var())
    )
    assert "omega is not" in result.findings[1]


def test_long_input_equals_wide(schools):
    long = schools.reset_index(names="pupil").melt(["school", "pupil"], var_name="item", value_name="answer")
    found = coefficients(long, long=["item", "answer"], cluster="school", person="pupil")
    np.testing.assert_allclose(found[LIMITS], coefficients(schools, **NESTED)[LIMITS], atol=1e-9)


def test_what_is_left_out_or_odd_is_named(schools):
    frame = schools.assign(flat=3.0, total=schools[ITEMS].sum(axis=1).round() * 10)
    frame.loc[:4, "school"] = np.nan
    result = sg.reliability(frame, items=[*ITEMS, "flat", "total"], cluster="school", missing_codes="none")
    notes = " ".join(result.cautions)
    assert all(words in notes for words in ("5 rows in which 'school' is blank", "item 'flat'", "'total' has"))


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"y4": lambda rows: rows["school"] % 7}, {}, "'y4' never varies within"),
        ({"y4": lambda rows: rows["y1"] + rows["y2"]}, {}, "'y1', 'y2' and 'y4' determine each other"),
        ({"school": lambda rows: rows["school"] % 3}, {}, "only 3 clusters"),
        ({"school": lambda rows: np.arange(len(rows))}, {}, "single row"),
        ({"y1": lambda rows: rows["y1"][::2], "y2": lambda rows: rows["y2"][1::2]}, {}, "answered together in 0 rows"),
        ({}, {"construct": "shared-configural"}, "--nuisance-icc"),
        ({}, {"construct": "shard"}, "'shared'"),
        ({}, {"item_weights": [1, 2]}, "one weight for each"),
        ({}, {"correlated": "y1,y9"}, "y9"),
        ({}, {"correlated": ["y1,y2", "y3,y4"]}, "Name fewer pairs"),
        ({}, {"clusters": "school"}, "Did you mean 'cluster'"),
    ],
)
def test_refusals_name_the_cause(schools, change, options, words):
    with pytest.raises(sg.InputError, match=words):
        sg.reliability(schools.assign(**change), **NESTED | options)


def test_the_command_gives_what_the_function_gives(schools, tmp_path, capsys):
    schools.to_csv(tmp_path / "schools.csv", index=False)
    assert not main(["reliability", str(tmp_path / "schools.csv"), "--items", "y*", "--cluster", "school", "--json"])
    printed = pd.DataFrame(json.loads(capsys.readouterr().out)["tables"]["coefficients"])
    np.testing.assert_allclose(printed[LIMITS], coefficients(schools, **NESTED)[LIMITS], atol=1e-9)
