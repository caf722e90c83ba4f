"""The options of calibrate, by invariances and against simulated truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, column, expectation, says, summary
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import scalegauge as sg

ANSWERS = sg.simulate.questionnaire(400, 6, missing=0.05, group_gap=0.6)
ITEMS = [f"q{number}" for number in range(1, 7)]
RATINGS = sg.simulate.raters(200, 5, n_items=3, categories=4)


@pytest.fixture(scope="module")
def plain():
    return sg.calibrate(ANSWERS, items="q*", person="person")


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.permutations(ITEMS), st.integers(0, 99), st.sampled_from(["pcm", "rsm", "gpcm", "grm"]))
def test_the_order_of_rows_and_items_and_the_form_do_not_matter(items, seed, model):
    wide = sg.calibrate(ANSWERS, items="q*", person="person", model=model)
    shuffled = ANSWERS.sample(frac=1, random_state=seed)
    long = shuffled.melt("person", items, "item", "answer")
    for other in (
        sg.calibrate(shuffled, items=items, person="person", model=model),
        sg.calibrate(long, long=["item", "answer"], person="person", model=model),
    ):
        steps = other.tables["steps"].sort_values(["item", "category"])
        assert_allclose(steps[["estimate", "se"]], wide.tables["steps"][["estimate", "se"]], atol=5e-4)
        assert_allclose(column(other, "persons"), column(wide, "persons"), atol=5e-4)
        assert other.provenance["fit"]["answers"] == wide.provenance["fit"]["answers"]


def test_reversal_undoes_a_turned_item_and_tables_keep_the_files_codes(plain):
    turned = sg.calibrate(ANSWERS.assign(q2=5 - ANSWERS["q2"]), items="q*", reverse="q2")
    assert_allclose(column(turned, "steps"), column(plain, "steps"), atol=1e-8)
    assert turned.tables["steps"].query("item == 'q2'")["category"].tolist() == [3, 2, 1]


def test_the_origin_at_the_items_only_shifts_the_scale(plain):
    moved, shift = sg.calibrate(ANSWERS, items="q*", origin="items"), column(plain, "items").mean()
    assert_allclose(column(moved, "steps"), column(plain, "steps") - shift, atol=2e-4)
    assert_allclose(column(moved, "persons"), column(plain, "persons") - shift, atol=2e-4)
    assert summary(moved)["mean"] == pytest.approx(-shift, abs=2e-4)
    assert summary(moved)["n_parameters"] == summary(plain)["n_parameters"]


def test_rescaling_is_linear():
    result = sg.calibrate(ANSWERS, items="q*", rescale=[500, 100])
    for table in ("persons", "items", "steps", "score_table"):
        assert_allclose(column(result, table, "scaled"), 500 + 100 * column(result, table))
        assert_allclose(column(result, table, "scaled_se"), 100 * column(result, table, "se"))


def test_rating_scales_share_their_thresholds():
    frame = sg.simulate.questionnaire(3000, 6, categories=[3, 3, 3, 5, 5, 5])
    result = sg.calibrate(frame, items="q*", model="rsm", rating_scales={"long": ["q4:q6"]})
    shared = result.tables["rating_scales"]
    assert shared["scale"].tolist() == ["other items"] * 2 + ["long"] * 4
    assert (np.abs(shared["estimate"] - [-0.75, 0.75, -1.125, -0.375, 0.375, 1.125]) < 3 * shared["se"]).all()
    last = result.tables["steps"].query("item == 'q6'")["estimate"] - column(result, "items")[-1]
    assert_allclose(last, shared["estimate"][2:], atol=1e-9)
    assert summary(result)["n_parameters"] == 6 + 1 + 3 + 1


def test_a_subscale_measure_solves_the_score_equation_of_its_items():
    result = sg.calibrate(ANSWERS, items="q*", subscales={"first": ["q1:q3"], "all": ["q*"]})
    persons, total = result.tables["persons"], ANSWERS[ITEMS[:3]].sum(axis=1, skipna=False) - 3
    inner = total.between(1, 8)
    alone = sg.calibrate(ANSWERS, items="q1:q3")
    expected, variance = np.sum([expectation(alone, item, persons["first_estimate"][inner]) for item in ITEMS[:3]], 0)
    assert_allclose(expected, total[inner], atol=1e-5)
    assert_allclose(persons["first_se"][inner], variance**-0.5, atol=1e-5)
    whole = result.tables["subscales"].query("subscale == 'all'")["estimate"]
    assert_allclose(whole, column(result, "coefficients"), atol=1e-4)


def test_a_weight_of_two_is_a_doubled_row_and_the_weights_scale_does_not_matter():
    frame = ANSWERS.assign(weight=1 + ANSWERS["person"] % 2)
    weighted, scaled = (
        sg.calibrate(frame.assign(weight=frame["weight"] * k), items="q*", weights="weight") for k in (1, 77)
    )
    doubled = sg.calibrate(frame.loc[frame.index.repeat(frame["weight"])], items="q*")
    assert_allclose(column(weighted, "steps"), column(doubled, "steps"), atol=2e-4)
    assert_allclose(column(weighted, "steps", "se"), column(scaled, "steps", "se"), rtol=1e-6)
    assert (column(weighted, "steps", "se") > column(doubled, "steps", "se")).all()


@pytest.mark.parametrize("model", ["pcm", "rsm", "gpcm", "grm"])
def test_anchors_keep_the_scale_and_recover_a_shifted_population(model):
    frame = sg.simulate.questionnaire(3000, 6, group_gap=0.8, sd=1)
    first = sg.calibrate(frame.query("group == 'a'"), items="q1:q4", model=model)
    second = sg.calibrate(frame.query("group == 'b'"), items="q2:q6", model=model, anchor=first)
    assert_allclose(column(second, "steps")[:9], column(first, "steps")[3:], atol=1e-12)
    assert not column(second, "steps", "se")[:9].any()
    assert summary(second)["mean"] == pytest.approx(0.8, abs=0.12)
    assert column(second, "items")[-1] == pytest.approx(1.2 + 0.4, abs=0.2)
    assert not second.tables["displacement"]["flagged"].any()


def test_displacement_is_the_move_of_an_anchor_that_is_let_go():
    frame = sg.simulate.questionnaire(2000, 6, categories=2, dif={"q3": 0.8})
    first, later = sg.calibrate(frame.query("group == 'a'"), items="q*"), frame.query("group == 'b'")
    held = sg.calibrate(later, items="q*", anchor=first)
    freed = sg.calibrate(later, items="q*", anchor=first, anchored=["q1", "q2", "q4", "q5", "q6"])
    moved = column(freed, "items")[2] - column(first, "items")[2]
    assert column(held, "displacement", "displacement")[2] == pytest.approx(moved, rel=0.06)
    assert held.tables["displacement"].query("flagged")["level"].tolist() == ["q3"]
    assert says(held, "would move 'q3'")


def test_anchored_raters_keep_their_values_and_a_new_one_is_measured():
    first = sg.calibrate(RATINGS.query("rater != 'r5'"), **RATED)
    second, whole = sg.calibrate(RATINGS, anchor=first, anchored="rater", **RATED), sg.calibrate(RATINGS, **RATED)
    assert_allclose(column(second, "facets")[:4], column(first, "facets"))
    assert column(second, "facets")[4] == pytest.approx(column(whole, "facets")[4] * 5 / 4, abs=0.1)
    assert len(second.tables["displacement"]) == 4


def test_a_facets_origin_under_anchors_is_never_set_silently():
    first = sg.calibrate(RATINGS, **RATED)
    items = first.tables["items"]["item"].tolist()
    assert says(sg.calibrate(RATINGS, anchor=first, anchored=items, **RATED), "No level of 'rater' is anchored")
    assert not says(sg.calibrate(RATINGS, anchor=first, **RATED), "No level of")
    with pytest.raises(sg.InputError, match="anchors already set that facet's origin"):
        sg.calibrate(RATINGS, anchor=first, reference={"rater": "r1"}, **RATED)


def test_weighted_likelihood_measures_get_their_own_reliability():
    result = sg.calibrate(ANSWERS, items="q*", measure="wle")
    persons, found = result.tables["persons"], result.tables["coefficients"].set_index("name")["estimate"]
    assert found["marginal_wle"] == pytest.approx(1 - (persons["se"] ** 2).mean() / persons["estimate"].var())


def test_too_many_steps_in_one_persons_items_are_refused():
    answers = np.random.default_rng(0).integers(0, 4, (60, 1400))
    with pytest.raises(sg.InputError, match="4,200 steps in one person's items"):
        sg.calibrate(pd.DataFrame(answers).add_prefix("q"), items="q*")


def test_a_constant_facet_fits_as_a_covariate_does_but_erases_the_gap():
    facet = sg.calibrate(ANSWERS, items="q*", facets="group", reference={"group": "a"})
    covariate = sg.calibrate(ANSWERS, items="q*", covariates="group")
    assert summary(facet)["loglik"] == pytest.approx(summary(covariate)["loglik"], abs=0.005)
    assert column(facet, "facets")[1] == pytest.approx(-column(covariate, "regression")[0], abs=1e-3)
    persons = facet.tables["persons"]
    assert_allclose(
        persons["unadjusted"] - persons["estimate"], -column(facet, "facets")[np.arange(400) % 2], atol=1e-5
    )
    assert says(facet, "'group' never varies", "--covariates group")


@pytest.mark.parametrize(
    "frame",
    [
        RATINGS,
        sg.simulate.raters(30, 60, n_items=3),
        RATINGS[(RATINGS["person"] <= 60) | ~RATINGS["person"].duplicated()],
    ],
)
def test_facets_without_person_are_refused_where_a_column_ties_rows_together(frame):
    with pytest.raises(sg.InputError, match='Add --person "text no"'):
        sg.calibrate(frame.rename(columns={"person": "text no"}), items="c*", facets="rater")


def test_ages_and_schools_are_not_taken_for_persons():
    rng = np.random.default_rng(0)
    for n_raters in (2, 40):
        others = {
            "age": rng.integers(18, 90, 400),
            "school": np.arange(400) // 10,
            "code": rng.integers(2000, size=400),
        }
        frame = ANSWERS.assign(rater=rng.integers(n_raters, size=400), **others)
        assert summary(sg.calibrate(frame, items="q*", facets="rater"))["n_persons"] == 400


def test_an_extreme_rater_is_flagged_and_leaves_the_others_alone():
    extra = RATINGS.head(6).assign(rater="never", c1=1, c2=1, c3=1)
    result = sg.calibrate(pd.concat([RATINGS, extra]), **RATED)
    levels = result.tables["facets"].set_index("level")
    assert levels["extreme"].to_dict() == {"never": "lowest", "r1": "", "r2": "", "r3": "", "r4": "", "r5": ""}
    assert_allclose(levels["estimate"][1:], column(sg.calibrate(RATINGS, **RATED), "facets"), atol=0.02)
    assert says(result, "Only the lowest", "'never'")


RANDOM = pd.DataFrame(np.random.default_rng(0).permuted(np.tile([0, 0, 1, 1], (80, 1)), axis=1), columns=ITEMS[:4])
FORMS = pd.concat([ANSWERS[ITEMS[:3]][:200], ANSWERS[ITEMS[3:]][200:]])
PANELS = RATINGS.assign(rater=RATINGS["rater"] + np.where(RATINGS["person"] > 100, "-late", ""))
NOISE = np.random.default_rng(0).integers(1, 5, 400)


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (ANSWERS.assign(q2=ANSWERS["q2"].replace(2, 1)), {}, ["Nobody chose category 2 of 'q2'"]),
        (
            ANSWERS.assign(q2=ANSWERS["q2"].mask(ANSWERS["q2"].eq(2) & (ANSWERS.index > 20), 1)),
            {},
            ["Fewer", "2 of 'q2'"],
        ),
        (ANSWERS.assign(q4=NOISE), {}, ["'q4' say little about the trait"]),
        (ANSWERS.assign(q4=5 - ANSWERS["q4"]), {"model": "gpcm"}, ["slope of 'q4' is negative"]),
        (ANSWERS.assign(q4=5 - ANSWERS["q4"]), {}, ["1 misfits: answers to 'q4' run against the other items"]),
        (RANDOM, {}, ["held at its floor"]),
        (RANDOM, {}, ["is undefined"]),
        (RANDOM, {"checks": True, "simulate_limits": 40}, ["do not tell the persons apart"]),
        (sg.simulate.questionnaire(2000, 4, dif={"q1": 1, "q2": 1}), {"dif": "group"}, ["Most items differ"]),
        (RANDOM.assign(group=np.arange(80) % 2), {"dif": "group"}, ["none of 4 comparisons"]),
        (FORMS, {}, ["2 subsets", "(1) 'q1', 'q2' and 'q3'; (2) 'q4'"]),
        (PANELS, RATED, ["2 subsets", "'r1-late'", "common distribution"]),
        (pd.concat([RATINGS, RATINGS.head(2)]), RATED, ["Repeated ratings: 6 answers"]),
        (sg.simulate.questionnaire(400, steps=[[2.5, 3]] * 5), {}, ["The usual formula, marginal, gives only"]),
    ],
)
def test_trouble_gets_a_note(frame, options, words):
    assert says(sg.calibrate(frame, **{"items": "q*"} | options), *words)


def test_the_regression_is_tested_with_the_designs_degrees_of_freedom():
    frame = ANSWERS.assign(psu=ANSWERS["person"] % 7)
    for options, distribution in (({}, stats.norm), ({"psu": "psu"}, stats.t(6))):
        row = sg.calibrate(frame, items="q*", covariates="group", **options).tables["regression"].iloc[0]
        assert row["p"] == pytest.approx(2 * distribution.sf(abs(row["estimate"] / row["se"])), rel=1e-6, abs=0)


def test_clean_data_get_none_of_those_notes():
    result = sg.calibrate(RATINGS, **RATED)
    assert all("possible answers throughout" in note for note in result.cautions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"facets": ["group", "copy"]}, "not identified.*'group'.*'copy'"),
        ({"facets": "group", "reference": {"group": "c"}}, "'c'"),
        ({"reference": {"group": "a"}}, "--facets"),
        ({"rating_scales": {"a": ["q1"]}}, "--model rsm"),
        ({"model": "rsm", "rating_scales": {"a": ["q1:q3"], "b": ["q3:q6"]}}, "'q3' is in two"),
        ({"rescale": [500]}, "two numbers"),
        ({"anchored": "q1"}, "needs --anchor"),
        ({"subscales": {"a": ["z*"]}}, "z"),
        ({"bias": "group"}, "--dif"),
        ({"facets": "group", "bias": "grup"}, "'group'"),
        ({"dif": "one"}, "'one' does not vary"),
        ({"dif": "true_measure"}, "limit is 100"),
        ({"dif": "q1"}, "another role"),
        ({"simulate_limits": 3}, "from 40"),
        ({"cluster": "copy", "psu": "person"}, "'copy' lies in more than one 'person'"),
        ({"person": "blank", "weights": "one"}, "'blank' is blank in every row"),
        ({"items": "q1"}, "needs 2"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sg.InputError, match=message):
        sg.calibrate(ANSWERS.assign(copy=ANSWERS["group"], one=1, blank=None), **{"items": "q*"} | options)


def test_a_result_pickles_with_its_curves_and_cites_what_it_names(plain):
    again = pickle.loads(pickle.dumps(plain))
    curves = again.curves["category_curves"]()
    assert_allclose(curves.groupby(["item", "measure"])["probability"].sum(), 1)
    observed = again.curves["observed_scores"]().query("item == 'q3'")
    expected, variance = expectation(plain, "q3", observed["measure"])
    assert (np.abs(observed["observed"] - 1 - expected) < 3.5 * np.sqrt(variance / observed["n"])).all()
    assert again.curves["person_distribution"]()["count"].sum() == 400
    assert [each.split(",")[0] for each in plain.references] == ["Bock", "Holm", "Louis", "Masters", "Wright"]
