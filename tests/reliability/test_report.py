"""What the notes and the methods say of a sum score, at the edges where they start to say it."""

import numpy as np
import pandas as pd
import pytest
from result_tools import by_name, exactly, exactly_nested, one_factor, prose, short, short_p, summary

import scalegauge as sg
from scalegauge.verbs.reliability.merging import concerning

LOADINGS = np.array([0.5, 0.6, 0.7, 0.8])
WITHIN = one_factor(LOADINGS, 1 - LOADINGS**2)
ROWS, SCHOOLS = exactly(WITHIN, 200), exactly_nested(one_factor(LOADINGS / 2, 0.05), WITHIN, 30, 6)


def analysed(frame, **options):
    return sg.reliability(frame, **{"items": "y*"} | options)


@pytest.mark.parametrize("cluster", [None, "school"])
def test_sound_data_get_no_caution_and_plain_methods(cluster):
    result = analysed(SCHOOLS if cluster else ROWS, cluster=cluster)
    for words in ("bound", "only", "missing", "dominates", "weights", "weighted sum of", "complete rows", "No score"):
        assert words not in " ".join([*result.cautions, result.methods])
    assert ("following Lai" in result.methods, "cluster-robust" in result.methods) == (bool(cluster),) * 2
    assert "full-information maximum likelihood, and variances were kept at or above zero" in result.methods
    assert result.title == "Reliability" + " at two levels" * bool(cluster)
    assert result.tables["items"]["n"].tolist() == [summary(result)["n_rows"]] * 4


@pytest.mark.parametrize(
    ("frame", "options", "words", "is_said"),
    [
        (SCHOOLS[6:], {"cluster": "school"}, "There are only 29 clusters", True),
        (ROWS * [1, 2, 3, 8.2], {}, "'y3' has 4 times the standard deviation", True),
        (ROWS * [1, 2, 3, 7.8], {}, "dominates", False),
        (ROWS.mask(ROWS.iloc[0, 0] == ROWS), {}, "1 answer (0.1%) is missing", True),
        (ROWS.assign(y0=ROWS["y0"].shift(8)), {}, "8 answers (1.0%) are missing", True),
        (
            ROWS.assign(w=2),
            {"weights": "w", "missing": "listwise"},
            "by maximum likelihood, from the complete rows, with sampling",
            True,
        ),
        (ROWS, {"item_weights": [1, 1, 1, 2]}, "For the weighted sum of 4 items", True),
        (ROWS, {"average": True}, "Scores were the means of the items.", True),
        (ROWS, {"interval": "delta"}, "came from the delta method, with the robust", True),
        (
            SCHOOLS,
            {"cluster": "school", "interval": "bootstrap", "replicates": 100},
            "100 bootstrap samples of clusters.",
            True,
        ),
        (
            SCHOOLS,
            {"cluster": "school", "construct": "shared-configural", "nuisance_icc": 0.1},
            "whose ICC was set to .10",
            True,
        ),
        (SCHOOLS, {"cluster": "school"}, "one-way analysis of variance", False),
        (ROWS.assign(g=[None] * 3 + [1] * 97 + [2] * 100), {"by": "g"}, "Left out 3 rows in which 'g' is blank", True),
        (
            exactly(np.array([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]])),
            {},
            "'y0' is at its bound of zero, as if",
            True,
        ),
        (
            exactly_nested(0 * WITHIN + 0.1 * np.eye(4) - 0.01, WITHIN),
            {"cluster": "school"},
            "variance between clusters is at its bound",
            True,
        ),
        (
            exactly_nested(one_factor(LOADINGS / 2, -0.01), WITHIN),
            {"cluster": "school"},
            "This is usual, and does no harm",
            True,
        ),
        (
            exactly_nested(one_factor(LOADINGS / 2, -0.01), WITHIN),
            {"cluster": "school", "correlated": "y0,y1"},
            "of 'y0' and 'y1' was set to zero",
            True,
        ),
    ],
)
def test_what_is_said(frame, options, words, is_said):
    assert (words in prose(analysed(frame, **options))) == is_said


def test_the_sentences_quote_the_coefficients():
    result = analysed(ROWS, confidence=0.8)
    (estimate, _, lower, upper), found = by_name(result).loc["omega"].iloc[:4], by_name(result)["estimate"]
    assert (
        f"reliability {short(estimate)} (omega, 80% interval {short(lower)} to {short(upper)})." in result.findings[0]
    )
    assert f"Alpha is {short(found['alpha'])}, and H {short(found['H'])}." in prose(result)
    delta = by_name(analysed(ROWS, confidence=0.8, interval="delta"))
    np.testing.assert_allclose(
        delta[["lower", "upper"]].T,
        delta["estimate"].to_numpy() + np.outer([-1.281552, 1.281552], delta["se"]),
        rtol=1e-6,
    )


def test_the_items_of_a_shared_and_a_nuisance_factor():
    shared = np.array([0.4, 0.2, 0.3, 0.1])
    between = one_factor(shared, 0.05) + np.outer(LOADINGS, LOADINGS) / 4
    result = analysed(
        exactly_nested(between, WITHIN) * [1, 3, 1, 1, 1],
        cluster="school",
        construct="shared-configural",
        nuisance_icc=0.2,
    )
    items, units = result.tables["items"], np.array([1, 3, 1, 1])
    expected = {
        "loading_between": shared,
        "nuisance_loading_between": LOADINGS / 2,
        "nuisance_loading_within": LOADINGS,
        "sd": np.sqrt(1 + between.diagonal()),
    }
    np.testing.assert_allclose(items[list(expected)].T, units * list(expected.values()), atol=2e-3)
    np.testing.assert_allclose(items["standardised_between"], shared / np.sqrt(between.diagonal()), atol=2e-3)
    np.testing.assert_allclose(items["icc"], between.diagonal() / (1 + between.diagonal()), atol=1e-4)


def test_a_single_item_quotes_both_iccs_and_the_analysis_of_variance():
    result = analysed(SCHOOLS, items="y0", cluster="school")
    found, values = by_name(result), summary(result)
    one, two = (
        "{} (95% interval {} to {})".format(*map(short, found.loc[name, ["estimate", "lower", "upper"]]))
        for name in ("icc1", result.tables["headline"]["name"][0])
    )
    assert (
        f"ICC(1) was {one}, and the reliability of the cluster means, an adjusted ICC(2), was {two}." in result.methods
    )
    assert f"{short_p(values['anova_p'])}; the median rwg(j) was {short(values['rwg_median'])}" in result.methods
    assert "sem" not in values


def test_the_typical_cluster_is_named_where_it_differs_from_the_harmonic_one():
    frame = sg.simulate.schools(41, (3, 25), icc=0.1, seed=1)
    result, sizes = analysed(frame, cluster="school"), frame.groupby("school").size()
    typical = result.tables["clusters"].set_index("n")["reliability"][[sizes.median()]].iloc[0]
    assert (
        f"typical cluster has {sizes.median():.0f} rows, and a mean of so many has reliability {short(typical)}."
        in prose(result)
    )
    assert f"whose harmonic mean size is {1 / (1 / sizes).mean():.1f}." in prose(result)


def two_traits(correlation, sizes=(4, 4)):
    pattern = 0.7 * np.eye(len(sizes)).repeat(sizes, axis=0)
    true = pattern @ (correlation + (1 - correlation) * np.eye(len(sizes))) @ pattern.T
    return true + 0.51 * np.eye(sum(sizes))


def test_the_sentences_on_several_factors():
    result = analysed(exactly(two_traits(0.3), 2000) * [1, 1, 1, 1, 1, 1, 1, 2])
    found, table = by_name(result)["estimate"], result.tables["factor_correlations"]
    assert table.iloc[0].tolist() == ["all", 1, 2, pytest.approx(0.3, abs=1e-3)]
    np.testing.assert_allclose(
        result.tables["loadings"].filter(like="loading_"), 0.7 * np.eye(2).repeat(4, axis=0), atol=1e-3
    )
    for sentence in (
        f"(SRMR {short(summary(result)['srmr'])}), and gives {short(found['omega'])} in the"
        f" place of {short(found['omega_total'])}.",
        f"accounts for {short(found['omega_hierarchical'])} (omega_hierarchical)",
        "The items needed 2 factors.",
        "rotated by quartimin",
    ):
        assert sentence in prose(result)
    assert "number of components" not in result.methods


def test_a_bifactor_model_splits_each_subscale_as_its_truth_does():
    result = analysed(
        exactly(two_traits(0.4, (2, 3, 4))), items=None, subscales={"a": "y0:y1", "b": "y2:y4", "c": "y5:y8"}
    )
    table = result.tables["subscales"]
    assert table["n_items"].tolist() == [2, 3, 4]
    np.testing.assert_allclose(table["specific"], 0.6 * table["estimate"], atol=1e-3)
    np.testing.assert_allclose(
        result.tables["bifactor"].filter(like="loading_"), [0.7 * np.sqrt([0.4, 0.6])] * 9, atol=2e-3
    )
    assert f"Omega of the subscales was {short(table['estimate'][0])} (a), " in result.methods
    assert "Each tells more about its own trait" in prose(result) and "based on the bifactor model" in result.methods


def test_many_groups_are_quoted_by_their_range():
    frame = pd.concat([exactly(one_factor([0.4 + 0.03 * g] * 3, 0.5), 30).assign(g=g) for g in range(13)])
    omegas = [short(1 / (1 + 0.5 / 3 / (0.4 + 0.03 * g) ** 2)) for g in range(13)]
    many, few = (analysed(own, by="g") for own in (frame, frame.query("g < 6")))
    assert f"runs from {omegas[0]} (g=0) to {omegas[12]} (g=12)." in many.findings[0]
    assert "Each of the 13 analyses" in many.methods and "Each of the" not in few.methods
    assert f"{omegas[4]} (g=4) and {omegas[5]} (g=5)." in few.findings[0]


def test_the_items_of_invariance_are_sized_in_pooled_standard_deviations():
    loadings = np.array([0.8, 0.7, 0.6, 0.7, 0.5])
    first = exactly(one_factor(loadings, 0.5), 2000)
    second = exactly(one_factor(1.5 * loadings, 0.5), 2000, seed=2) + loadings / 2 + [0, 0.4, 0, 0, 0]
    third = exactly(one_factor(loadings, 0.5), 2000, seed=3) - loadings
    frame = pd.concat([first.assign(g="a"), second.assign(g="b"), third.assign(g="c")])
    result = analysed(frame, invariance="g", confidence=0.9)
    means, steps = result.tables["latent_means"], result.tables["invariance"].set_index("model")
    np.testing.assert_allclose(
        means[["estimate", "latent_sd", "n"]].T, [[0, 0.5, -1], [1, 1.5, 1], [2000] * 3], atol=1e-4
    )
    size, scalar = 0.4 / np.sqrt(0.5 + 0.49 * 4.25 / 3), steps.loc["scalar"]
    assert result.tables["invariance_items"].query("freed")["difference"].item() == pytest.approx(size, abs=1e-3)
    for sentence in (
        f"the intercept of 'y1' ({size:.2f} SD higher in 'b' than in",
        f"robust chi-square(8) = {scalar['difference_chi_square']:.1f}, p < .001",
        f"change in CFI {short(scalar['cfi_change'], 3)} and in RMSEA {short(scalar['rmsea_change'], 3)}",
        f"runs from -1.00 in 'c' (90% interval {means['lower'][2]:.2f} to {means['upper'][2]:.2f}) to +0.50 in 'b'",
    ):
        assert sentence in prose(result)


DIARY = sg.simulate.diary(6, 4, missed=0)


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (ROWS[:2], {}, "Only 2 rows have"),
        (ROWS.assign(y1=1.0, y2=1.0, y3=1.0), {}, "there is 1"),
        (ROWS.assign(w=0.0), {"weights": "w"}, "weight|No row"),
        (ROWS, {"weights": "y0"}, "among the items too"),
        (ROWS, {"target": 1}, "--target"),
        (ROWS, {"target": 0}, "--target"),
        (ROWS, {"replicates": 99}, "from 100 to 100,000"),
        (ROWS, {"correlated": "y0,Y0"}, "two different items"),
        (ROWS, {"correlated": "y0,y1,y2"}, "two different items"),
        (ROWS, {"scales": {"a": "y0:y1"}}, "Leave out --items"),
        (ROWS, {"items": None, "scales": {"a": "y0:y1", "b": "y2:y3"}, "correlated": "y1,y2"}, "not in the same scale"),
        (ROWS, {"items": None, "scales": {"a": "y0:y1", "b": "y2:y3"}, "item_weights": [1, 2]}, "for one scale"),
        (SCHOOLS.assign(a=1, b=2), {"cluster": ["school", "a"], "time": "b"}, "four levels"),
        (ROWS, {"subscales": {"a": "y0:y2", "b": "y2:y3"}}, "several have 'y2'\\."),
        (ROWS, {"construct": "within"}, "about clusters"),
        (SCHOOLS, {"time": "school"}, "needs --cluster"),
        (SCHOOLS, {"cluster": "school", "time": "school"}, "named twice"),
        (SCHOOLS, {"cluster": "school", "by": "school"}, "both --by and --cluster"),
        (SCHOOLS, {"cluster": "school", "nuisance_icc": 0.1}, "belongs to"),
        (SCHOOLS, {"cluster": "school", "construct": "shared-configural", "nuisance_icc": 1}, "below 1"),
        (
            SCHOOLS,
            {"items": "y0:y1", "cluster": "school", "construct": "shared-configural", "nuisance_icc": 0},
            "at least 3",
        ),
        (SCHOOLS.assign(a=1, b=2), {"cluster": ["a", "b", "school"]}, "one column, or two"),
        (
            SCHOOLS.assign(school=np.maximum(SCHOOLS.index, 4)),
            {"cluster": "school"},
            "only 4 rows beyond their first.*at least 5",
        ),
        (
            DIARY[DIARY["day"] <= 2].drop(index=[0]),
            {"cluster": "person", "time": "day"},
            "11 rows are too few.*takes 12",
        ),
    ],
)
def test_refusals(frame, options, words):
    with pytest.raises(sg.InputError, match=words):
        analysed(frame, **options)


@pytest.mark.parametrize(
    ("text", "expected"), [("Omega was .8.", "omega was .8."), ("ICC(1) was .1.", "ICC(1) was .1.")]
)
def test_a_sentence_about_some_groups_keeps_its_acronyms(text, expected):
    assert concerning(["a", "b"], text) == f"For a and b, {expected}"
