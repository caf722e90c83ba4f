"""A calibration's sentences say what its tables hold, and its secondary tables follow from the steps."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, chances, column, expectation, with_halo
from result_tools import by_name, prose, short, short_p, summary
from scipy import stats

import scalegauge as sg

ANSWERS = sg.simulate.questionnaire(500, 5, categories=3, missing=0.05, group_gap=0.5, dif={"q2": -0.8})
ITEMS = [f"q{number}" for number in range(1, 6)]
RATINGS = sg.simulate.raters(200, 5, n_items=3, categories=4)


def assert_says(result, *sentences):
    for sentence in sentences:
        assert sentence in prose(result)


@pytest.fixture(scope="module")
def plain():
    return sg.calibrate(ANSWERS, items="q*", covariates="group", dif="group", checks=True, confidence=0.9)


@pytest.fixture(scope="module")
def rated():
    return sg.calibrate(RATINGS, checks=True, **RATED)


def test_the_counts_and_the_criteria(plain):
    found, answers = summary(plain), ANSWERS[ITEMS]
    lowest, highest = ((answers.fillna(end) == end).all(axis=1).sum() for end in (1, 3))
    assert found[["n_items", "n_answers", "n_extreme"]].tolist() == [5, answers.count().sum(), lowest + highest]
    assert found[["aic", "bic"]].tolist() == pytest.approx(np.array([2, np.log(500)]) * 12 - 2 * found["loglik"])
    assert plain.tables["items"]["subset"].tolist() == [1] * 5
    assert (plain.provenance["rows_used"], plain.provenance["rows_left_out"]) == (500, 0)
    assert_says(plain, f"{lowest} persons gave the lowest and {highest} persons gave the highest", "moved 0.3 inward")


def test_the_sentences_quote_the_tables(plain):
    headline, items, term = plain.tables["headline"].iloc[0], column(plain, "items"), plain.tables["regression"].iloc[0]
    assert term["z"] == pytest.approx(term["estimate"] / term["se"])
    quoted = f"{short(headline['estimate'])} (90% interval {short(headline['lower'])} to {short(headline['upper'])})"
    best, pair = plain.curves["information"]().nsmallest(1, "se").iloc[0], plain.tables["residual_correlations"].iloc[0]
    assert_says(
        plain,
        f"have reliability {quoted}: that is their squared",
        f"with the latent trait, was {quoted}",
        f"standard error of {np.median(column(plain, 'persons', 'se')):.2f} logits",
        f"from 'q{items.argmin() + 1}', on which high scores come most easily ({items.min():.2f} logits), to 'q5'",
        f"differ by {term['estimate']:+.2f} logits for '{term['term']}' ({short_p(term['p'])}).",
        f"measure best near {best['measure']:z.1f} logits, with a standard error of {best['se']:.2f}",
        f"correlation is '{pair['item']}' with '{pair['other_item']}' (Q3 = {short(pair['q3'])})",
        "The origin lies at the mean person.",
    )
    for words in ("for these persons", "more term", "usual formula", "Most items differ", "halo", "clusters"):
        assert words not in prose(plain)


def test_the_table_of_dif(plain):
    table = plain.tables["dif"]
    np.testing.assert_allclose(table[["lower", "upper"]].T, stats.norm.interval(0.9, table["estimate"], table["se"]))
    np.testing.assert_allclose(table[["p", "slope_p"]], 2 * stats.norm.sf(table[["z", "slope_z"]].abs()))
    assert table["n"].tolist() == ANSWERS.query("group == 'b'")[ITEMS].count().tolist()
    assert table["refitted"].tolist() == table["flagged"].tolist() == [False, True, False, False, False]
    assert_says(
        plain,
        "against group=a at the same measure: 1 of 5 comparisons is significant",
        f"'q2' is {-table['estimate'][1]:.2f} logits easier for group=b ({table['size'][1]})",
        "--split ITEM=group",
    )


@pytest.mark.parametrize(("n", "is_tested"), [(9, False), (10, True)])
def test_dif_takes_ten_answers_on_either_side(n, is_tested):
    rank = ANSWERS["q1"].notna().groupby(ANSWERS["group"]).cumsum()
    for group in "ab":
        frame = ANSWERS.assign(q1=ANSWERS["q1"].mask((ANSWERS["group"] == group) & (rank > n)))
        assert ("q1" in sg.calibrate(frame, items="q*", dif="group").tables["dif"]["item"].tolist()) == is_tested


def test_the_residual_tables(plain):
    pairs, component = plain.tables["residual_correlations"], plain.tables["residual_component"]
    np.testing.assert_allclose(pairs["q3_adjusted"], pairs["q3"] - pairs["q3"].mean())
    assert pairs["q3"].is_monotonic_decreasing and component["loading"].is_monotonic_decreasing
    assert component["loading"].max() == component["loading"].abs().max()
    chance = (1 + np.sqrt(2 * (1 / pairs["n"]).sum() / 5)) ** 2 * 5 / 4
    assert_says(plain, f"eigenvalue {component['eigenvalue'][0]:.2f} (noise alone gives about {chance:.2f}): no sign")


def test_a_second_dimension_sets_its_items_against_the_others():
    first, second = (sg.simulate.questionnaire(300, 3, seed=seed, sd=2).filter(regex=r"q\d") for seed in (1, 2))
    result = sg.calibrate(first.join(second.add_prefix("z")), items=["q*", "z*"], checks=True)
    order, pairs = result.tables["residual_component"]["item"].tolist(), result.tables["residual_correlations"]
    assert pairs["flagged"].sum() == 6
    assert_says(
        result,
        "a second dimension sets '{}', '{}' and '{}' against '{}', '{}' and '{}'.".format(*order[:3], *order[:2:-1]),
        "6 pairs of items share something",
        f"(Q3 = {short(pairs['q3'][3])}), among others. The mean Q3 is {short(pairs['q3'].mean())}",
    )


def test_unexpected_answers_are_in_the_files_codes():
    frame = sg.simulate.questionnaire(600, 6, sd=1.5)
    result = sg.calibrate(frame.assign(q2=5 - frame["q2"]), items="q*", reverse="q2", checks=True, person="person")
    table = result.tables["unexpected"].merge(result.tables["persons"][["person", "estimate"]])
    for item, sign in (("q2", -1), ("q5", 1)):
        rows = table.query("item == @item")
        mean, variance = expectation(result, item, rows["estimate"])
        expected = 2.5 + sign * (mean - 1.5)
        assert len(rows)
        np.testing.assert_allclose(rows[["expected", "z"]].T, [expected, (rows["answer"] - expected) / variance**0.5])


def test_the_curves_follow_the_steps(plain):
    curves = {name: curve() for name, curve in plain.curves.items()}
    own, scores = (curves[name].query("item == 'q3'") for name in ("category_curves", "expected_scores"))
    picked = chances(plain, "q3", own["measure"])[np.arange(len(own)), own["category"] - 1]
    np.testing.assert_allclose(own["probability"], picked)
    np.testing.assert_allclose(scores["expected"], 1 + expectation(plain, "q3", scores["measure"])[0])
    steps, measures = plain.tables["steps"], column(plain, "persons")
    np.testing.assert_allclose(curves["thresholds"][["category", "measure"]], steps[["category", "thurstonian"]])
    assert own["measure"].min() <= min(np.quantile(measures, 0.05), steps["thurstonian"].min() - 1.5) + 1e-9
    assert own["measure"].max() >= max(np.quantile(measures, 0.95), steps["thurstonian"].max() + 1.5) - 1e-9
    points, bars = curves["observed_scores"], curves["person_distribution"]
    assert scores["measure"].agg(["min", "max"]).tolist() == pytest.approx(
        points["measure"].agg(["min", "max"]).to_numpy() + np.array([-1, 1])
    )
    np.testing.assert_allclose([bars["lower"].iloc[0], bars["upper"].iloc[-1]], [measures.min(), measures.max()])
    np.testing.assert_allclose(bars["upper"][:-1], bars["lower"][1:])
    assert set(np.diff(plain.tables["test_information"]["measure"])) == {0.5}


@pytest.mark.parametrize(("shift", "words"), [(1.6, "hard for these persons"), (-1.6, "easy for these persons")])
def test_items_far_from_the_persons_are_said_to_be(shift, words):
    frame = sg.simulate.questionnaire(300, steps=shift + np.linspace([-1, 0], [0, 1], 3))
    result = sg.calibrate(frame, items="q*", origin="items")
    gap = np.median(column(result, "items")) - summary(result)["mean"]
    assert_says(result, f"{words}: the middle one lies {abs(gap):.1f} logits {'above' if shift > 0 else 'below'}")


def test_the_sentences_on_a_facet(rated):
    levels, whole = rated.tables["facets"].sort_values("estimate"), rated.tables["facet_summary"].iloc[0]
    (lenient, *_, harsh), agreement = levels.to_dict("records"), rated.tables["agreement"]
    true_sd = np.sqrt(levels["estimate"].var() - (levels["se"] ** 2).sum() / 4)
    expected = [true_sd, true_sd / whole["rmse"], stats.chi2.sf(whole["chi_square"], 4)]
    np.testing.assert_allclose(whole[["true_sd", "separation", "p"]].astype(float), expected)
    observed, by_chance = (
        np.average(agreement[name], weights=agreement["n_pairs"]) for name in ("observed", "expected")
    )
    assert_says(
        rated,
        f"differ (chi-square(4) = {whole['chi_square']:.1f}, p < .001): '{lenient['level']}' gives the highest scores",
        f"{harsh['estimate'] - lenient['estimate']:.2f} logits above the harshest, '{harsh['level']}'",
        f"(fair averages {lenient['fair_average']:.2f} and {harsh['fair_average']:.2f})",
        f"Their true SD is {true_sd:.2f} logits",
        f"in {observed:.1%} of 600 pairs. Independent ratings would agree in {by_chance:.1%}",
        f"median weighted kappa is {short(agreement['weighted_kappa'].median())}",
        "rater (5 levels, summing to zero)",
    )
    assert levels["subset"].tolist() == [1] * 5


def test_fair_averages_put_the_other_facets_at_their_means():
    frame = RATINGS.assign(task=np.arange(400) % 2, c1=RATINGS["c1"] + (np.arange(400) % 2) * (RATINGS["c1"] < 4))
    options = RATED | {"facets": ["rater", "task"]}
    centred, moved = (sg.calibrate(frame, **options, reference=own) for own in ({}, {"rater": "r1", "task": 0}))
    for table in ("facets", "persons"):
        np.testing.assert_allclose(*(column(own, table, "fair_average") for own in (centred, moved)), atol=1e-3)
    means = [expectation(centred, item, column(centred, "persons"))[0] for item in ("c1", "c2", "c3")]
    np.testing.assert_allclose(column(centred, "persons", "fair_average"), 1 + np.mean(means, axis=0), atol=1e-4)
    assert_says(centred, "'1' gives higher scores")


def test_a_facets_test_under_a_design_is_korn_and_graubards():
    frame = sg.simulate.raters(200, 3, n_items=3, severities=[0, 0.05, -0.05])
    result = sg.calibrate(frame.assign(psu=frame["person"] % 8), psu="psu", **RATED)
    whole = result.tables["facet_summary"].iloc[0]
    assert whole["p"] == pytest.approx(stats.f.sf(whole["chi_square"] * 6 / 7 / 2, 2, 6))
    assert_says(result, "differ no more than chance allows", "allow for the primary sampling units.")
    assert_says(sg.calibrate(RATINGS.assign(psu=RATINGS["person"] % 4), psu="psu", **RATED), "too few sampling units")


def test_the_sentences_on_a_halo():
    result = sg.calibrate(with_halo(0.8), **RATED)
    halo, persons = np.sqrt(summary(result)[["variance_halo", "variance_persons"]].to_numpy(float))
    assert_says(result, f"an SD of {halo:.2f} logits, beside {persons:.2f} between persons", f"(halo; SD {halo:.2f}")
    assert by_name(result)["describes"].str.endswith("without the halo").tolist() == [False, True, True, True]


def test_each_clusters_measure_and_the_sentences_on_two_levels():
    frame = sg.simulate.classrooms(40, (3, 12), n_items=4, categories=3, between=0.6)
    result = sg.calibrate(frame, items="q*", cluster="school", origin="items", measure="eap")
    found, clusters, persons = summary(result), result.tables["clusters"], result.tables["persons"]
    between, within, estimates = found["variance_between"], found["variance_within"], by_name(result)["estimate"]
    assert clusters["n"].tolist() == frame.groupby("school").size().tolist()
    np.testing.assert_allclose(clusters["reliability"], 1 - clusters["se"] ** 2 / between)
    # At the maximum, each variance is the mean of its posterior squares.
    assert np.mean((clusters["estimate"] - found["mean"]) ** 2 + clusters["se"] ** 2) == pytest.approx(
        between, rel=1e-3
    )
    assert np.mean(persons["within_estimate"] ** 2 + persons["within_se"] ** 2) == pytest.approx(within, rel=1e-3)
    of_cluster = persons["cluster"].map(clusters.set_index("cluster")["estimate"])
    np.testing.assert_allclose(persons["estimate"], of_cluster + persons["within_estimate"], atol=1e-4)
    for name, own in (("cluster", clusters[["estimate", "se"]]), ("within", persons[["within_estimate", "within_se"]])):
        spread, error = own.iloc[:, 0].var(), np.mean(own.iloc[:, 1] ** 2)
        assert estimates[f"marginal_{name}"] == pytest.approx(spread / (spread + error), abs=1e-4)
    assert_says(
        result, f"{between / (between + within):.0%} lies between", f"{between:.2f} between and {within:.2f} within"
    )
    assert "estimated at zero" not in prose(result) and "Clusters were weighted" not in prose(result)


def test_the_finding_on_simulated_limits_counts_its_table():
    frame = sg.simulate.raters(150, 3, n_items=3, categories=3)
    result = sg.calibrate(frame.assign(c2=np.roll(frame["c2"], 7)), simulate_limits=40, confidence=0.8, **RATED)
    table = result.tables["fit_limits"]
    for name in ("infit", "outfit"):
        np.testing.assert_allclose(table[name], [*column(result, "items", name), *column(result, "facets", name)])
    is_inside = [table[name].between(table[f"{name}_lower"], table[f"{name}_upper"]) for name in ("infit", "outfit")]
    assert table["outside"].tolist() == (~np.all(is_inside, axis=0)).tolist()
    before, _, after = prose(result).partition(" limits, where chance would put about ")
    assert before.endswith(f"Of 6 items and facet levels, {table['outside'].sum()} fit outside the simulated 80%")
    assert 6 * 0.2 <= float(after[:3]) <= 6 * 0.4 and after[3:].startswith(": 'c2'")


def test_displacements_under_slopes_are_in_logits():
    frame = sg.simulate.questionnaire(3000, 5, categories=3, slopes=[1.6] * 5, dif={"q3": 0.6}, sd=1)
    options = {"items": "q*", "model": "gpcm"}
    result = sg.calibrate(
        frame.query("group == 'b'"), anchor=sg.calibrate(frame.query("group == 'a'"), **options), **options
    )
    table = result.tables["displacement"]
    assert table["displacement"][2] == pytest.approx(0.6, abs=0.15)
    np.testing.assert_allclose(table["z"], table["displacement"] / table["se"])
    assert table["p_holm"][2] == pytest.approx(10 * stats.norm.sf(table["z"][2]), abs=0, rel=1e-6)
    assert_says(result, f"persons' mean is {summary(result)['mean']:z.2f} (SE", "anchoring 5 items")


def test_shared_thresholds_have_their_categories_and_sum_to_zero():
    result = sg.calibrate(ANSWERS, items="q*", model="rsm")
    table, steps = result.tables["rating_scales"], result.tables["steps"]
    assert table[["scale", "category"]].to_numpy().tolist() == [["all items", 2], ["all items", 3]]
    assert table["estimate"].sum() == pytest.approx(0, abs=1e-9) and table["se"][0] == pytest.approx(table["se"][1])
    located = 2 * column(result, "items", "se") ** 2 + 2 * table["se"][0] ** 2
    np.testing.assert_allclose((steps["se"] ** 2).groupby(steps["item"]).sum(), located)


def test_a_location_under_a_slope_has_the_delta_methods_error():
    result = sg.calibrate(ANSWERS, items="q*", model="grm", subscales={"all": "q*"})
    saved = result.calibration
    own = np.searchsorted(saved.covered, [*saved.parameters.places.steps[4], saved.parameters.places.slopes[4]])
    location, slope = result.tables["items"].loc[4, ["estimate", "slope"]]
    rates = np.array([0.5, 0.5, -location]) / slope
    assert column(result, "items", "se")[4] ** 2 == pytest.approx(rates @ saved.covariance[np.ix_(own, own)] @ rates)
    columns = ["category", "estimate", "slope"]
    np.testing.assert_allclose(result.tables["trait_steps"][columns], result.tables["steps"][columns], atol=1e-3)
    assert_says(result, "and the latent SD was fixed at 1")


def test_compare_names_the_best_and_only_the_direct_steps():
    fits = [sg.calibrate(ANSWERS, items="q*", model=model) for model in ("rsm", "pcm", "gpcm")]
    result = sg.compare(fits)
    models, tests = result.tables["models"].set_index("model"), result.tables["tests"]
    assert len(tests) == 3 and len(result.findings) == 3 and not result.cautions
    assert all(f"'{models[name].idxmin()}'" in result.findings[0] for name in ("aic", "bic"))
    for row in tests.query("smaller == 'pcm' or larger == 'pcm'").itertuples():
        verdict = "better" if row.p < 0.05 else "no better, beyond chance,"
        assert_says(result, f"'{row.larger}' fits {verdict} than '{row.smaller}' (chi-square(4) = {row.chi_square:.1f}")
    assert sg.compare(fits[:1] * 2).tables["models"]["model"].tolist() == ["1: rsm", "2: rsm"]
    for models, names, words in ((fits[:1], None, "two or more"), (fits, ["a", "b", "a"], "3 different names")):
        with pytest.raises(sg.InputError, match=words):
            sg.compare(models, names=names)


def test_one_new_persons_measure_is_said_on_both_scales():
    fitted = sg.calibrate(ANSWERS, items="q*", rescale=[50, 10])
    result = sg.score(
        pd.concat([ANSWERS.head(1), ANSWERS.head(2).assign(**dict.fromkeys(ITEMS, np.nan))]), calibration=fitted
    )
    estimate, se = result.tables["persons"].loc[0, ["estimate", "se"]]
    assert_says(
        result, f"is {estimate:.2f} logits ({50 + 10 * estimate:.4g} points), with a standard error of {se:.2f}"
    )
    assert_says(result, "Left out 2 persons with no answer", "reported as 50 + 10 × logits")


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (ANSWERS.head(4), {}, "Only 4 persons answered"),
        (ANSWERS, {"items": "q1:q2", "model": "grm"}, "needs 3"),
        (ANSWERS.assign(p=ANSWERS["group"].shift(2)), {"psu": "p"}, "blank for 2 persons"),
        (ANSWERS.assign(p=1), {"psu": "p"}, "one PSU only"),
        (ANSWERS, {"rescale": [500, 0]}, "two numbers"),
        (ANSWERS, {"plausible_values": -1}, "from 0 to 200"),
        (ANSWERS, {"origin": "items", "model": "grm"}, "Rasch family"),
        (ANSWERS, {"facets": "group", "covariates": "group"}, "named twice"),
        (ANSWERS.assign(**dict.fromkeys(ITEMS, 2)), {}, "No item has answers that differ"),
        (ANSWERS.assign(q6=ANSWERS["q1"]), {"model": "gpcm"}, "slope of 'q1' and 'q6' grows without limit"),
        (
            ANSWERS.assign(q1=2 * ANSWERS["q1"] - 1, q2=1 + (ANSWERS["q2"] > 1)),
            {"model": "rsm"},
            "'q2' take two values",
        ),
    ],
)
def test_refusals(frame, options, words):
    with pytest.raises(sg.ScalegaugeError, match=words):
        sg.calibrate(frame, **{"items": "q*"} | options)
