"""Saved calibrations, score and compare."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calibration_tools import RATED, column, expectation, says, summary
from numpy.testing import assert_allclose
from scipy.stats import chi2

import scalegauge as sg
from scalegauge.irt.document import from_document, to_document

KEPT = Path(__file__).parents[1] / "fixtures" / "calibration-format-1.json"
ANSWERS = sg.simulate.questionnaire(400, 6, categories=[2, 3, 4, 4, 4, 5], missing=0.05, group_gap=0.6)
RATINGS = sg.simulate.raters(150, 4, n_items=4, categories=[2, 4, 4, 3])
RATINGS = RATINGS.assign(c2=5 - RATINGS["c2"], school=np.array(["north", "south", "west"])[RATINGS["person"] % 3])
WHOLE = RATED | {"reverse": "c2", "covariates": "school", "subscales": {"a": ["c1", "c2"]}, "rescale": [50, 10]}


@pytest.fixture(scope="module")
def plain():
    return sg.calibrate(ANSWERS, items="q*")


@pytest.mark.parametrize(("model", "measure"), [("pcm", "ml"), ("rsm", "wle"), ("gpcm", "eap"), ("grm", "ml")])
def test_a_saved_calibration_gives_its_own_persons_their_measures(model, measure, tmp_path):
    scales = {"rating_scales": {"two": ["c1"], "three": ["c4"]}} if model == "rsm" else {}
    result = sg.calibrate(RATINGS, model=model, measure=measure, save=tmp_path / "c.json", **WHOLE, **scales)
    scored = sg.score(RATINGS.sample(frac=1, random_state=1), calibration=tmp_path / "c.json", measure=measure)
    pd.testing.assert_frame_equal(scored.tables["persons"], result.tables["persons"], atol=2e-3)


def test_any_subset_of_items_can_be_scored(plain):
    new = pd.DataFrame({"Q3": [2, 1, np.nan], "q6": [4, 1, np.nan], "note": ["a", "b", "c"]})
    result = sg.score(new, calibration=plain)
    persons = result.tables["persons"]
    total = sum(expectation(plain, item, persons["estimate"])[0] for item in ("q3", "q6"))
    assert_allclose(total, [4, 0.3], atol=1e-5)
    assert persons["extreme"].tolist() == ["", "lowest"]
    assert says(result, "lack 4 items")
    assert says(result, "Left out 1 person")
    assert "coefficients" not in result.tables


def test_the_first_format_still_opens():
    """The file stays as it is. The expected measure is solved from its own numbers."""
    document = json.loads(KEPT.read_text())
    new = pd.DataFrame({"person": [1], "rater": ["r2"], "c1": [2], "c2": [3], "c3": [3], "c4": [1]})
    person = sg.score(new, calibration=KEPT).tables["persons"].iloc[0]
    location, total = person["estimate"] - document["facets"][0]["effects"][1], 0
    for item in document["items"]:
        weights = np.exp(np.cumsum([0, *(location - np.array(item["steps"]))]))
        total += np.average(range(len(weights)), weights=weights)
    assert total == pytest.approx(1 + 1 + 2 + 0, abs=1e-5)
    assert person["scaled"] == pytest.approx(50 + 10 * person["estimate"])
    assert len(sg.compare([KEPT, KEPT]).tables["models"]) == 2


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("ml", [[0.67707, 0.47532, 0.14655], [-2.86395, 1.86089, -2.25522], [2.23059, 1.84640, 1.49519]]),
        ("wle", [[0.66412, 0.47496, 0.15474], [-2.44897, 1.5408, -1.93667], [1.79256, 1.50402, 1.12165]]),
        ("eap", [[0.54848, 0.4485, 0.02443], [-1.58381, 0.79038, -1.18387], [1.40459, 0.85159, 1.04961]]),
    ],
)
def test_the_first_format_gives_the_measures_of_the_release_that_wrote_it(measure, expected):
    """The expected values are those of scalegauge 0.1.0, with its search for the measures run to the end."""
    rows = [
        [1, "r2", "north", 2, 3, 3, 1],
        [1, "r1", "north", 1, 2, 4, 2],
        [2, "r3", "west", 1, 4, 1, 1],
        [3, "r4", "south", 2, 1, 4, None],
    ]
    new = pd.DataFrame(rows, columns=["person", "rater", "school", "c1", "c2", "c3", "c4"])
    persons = sg.score(new, calibration=KEPT, measure=measure).tables["persons"]
    assert_allclose(persons[["estimate", "se", "a_estimate"]], expected, atol=2e-5)


def test_nothing_of_the_first_format_is_lost():
    def holds(later, first):
        if isinstance(first, dict):
            return all(holds(later[key], value) for key, value in first.items())
        if isinstance(first, list):
            return len(later) == len(first) and all(map(holds, later, first))
        return later == first

    first = json.loads(KEPT.read_text())
    later = to_document(from_document(first))
    kept = {key: value for key, value in first.items() if key not in ("format_version", "written_by", "fit")}
    assert later["format_version"] == 2
    assert holds(json.loads(json.dumps(later, default=np.ndarray.tolist)), kept)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[]", "not a calibration"),
        (lambda text: text.replace('"format_version":1', '"format_version":3'), "Upgrade"),
        (lambda text: text.replace('"steps"', '"stops"'), "'steps' is missing"),
        (lambda text: text.replace('"steps":[', '"steps":[1,', 1), "steps of 'c1'"),
        (lambda text: text.replace('"effects":[', '"effects":[null,'), "effects of 'rater'"),
        (lambda text: text.replace('"model":"pcm"', '"model":"other"'), "not known"),
    ],
)
def test_damaged_and_newer_files_are_refused(damage, message, tmp_path):
    (tmp_path / "c.json").write_text(damage(KEPT.read_text()))
    with pytest.raises(sg.InputError, match=message):
        sg.score(RATINGS, calibration=tmp_path / "c.json")


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (RATINGS.drop(columns="rater"), {}, "no such column"),
        (RATINGS.replace("r1", "new"), {}, "does not know rater 'new'"),
        (RATINGS.assign(c4=RATINGS["c4"] + 1), {}, "'c4' holds 4"),
        (RATINGS.drop(columns="school"), {"measure": "eap"}, "need 'school'"),
        (ANSWERS, {}, "none of the calibration's items"),
    ],
)
def test_score_refuses_what_the_calibration_cannot_place(frame, options, message):
    with pytest.raises(sg.InputError, match=message):
        sg.score(frame, calibration=KEPT, **options)


def test_saving_never_overwrites_the_data(tmp_path):
    ANSWERS.to_csv(path := tmp_path / "answers.csv", index=False)
    with pytest.raises(sg.InputError):
        sg.calibrate(path, items="q*", save=path)
    assert len(pd.read_csv(path)) == len(ANSWERS)


def test_compare_reads_results_saved_files_and_json(plain, tmp_path):
    wider = sg.calibrate(ANSWERS, items="q*", covariates="group", save=tmp_path / "group.json")
    (tmp_path / "slopes.json").write_text(sg.calibrate(ANSWERS, items="q*", model="gpcm").to_json())
    result = sg.compare([plain, tmp_path / "group.json", tmp_path / "slopes.json"])
    tests, gain = result.tables["tests"], 2 * (summary(wider)["loglik"] - summary(plain)["loglik"])
    assert tests[["smaller", "larger", "df"]].to_numpy().tolist() == [["pcm", "group", 1], ["pcm", "slopes", 5]]
    assert_allclose(tests[["chi_square", "p"]].iloc[0], [gain, chi2.sf(gain, 1)])
    assert column(result, "models", "bic")[0] == pytest.approx(17 * np.log(400) - 2 * summary(plain)["loglik"])
    assert says(result, "both prefer 'group'")


def test_only_nested_models_are_tested():
    frame = sg.simulate.questionnaire(300, 6)
    choices = {
        "one": {"model": "rsm"},
        "halves": {"model": "rsm", "rating_scales": {"a": ["q1:q3"]}},
        "thirds": {"model": "rsm", "rating_scales": {"a": ["q1:q2"], "b": ["q3:q4"]}},
        "grm": {"model": "grm"},
    }
    result = sg.compare([sg.calibrate(frame, items="q*", **each) for each in choices.values()], names=list(choices))
    assert result.tables["tests"][["smaller", "larger", "df"]].to_numpy().tolist() == [
        ["one", "halves", 2],
        ["one", "thirds", 4],
    ]


def test_a_variance_between_clusters_is_tested_at_its_bound():
    frame = RATINGS.assign(school=RATINGS["person"] % 50)
    options = RATED | {"reverse": "c2"}
    one = sg.calibrate(frame, **options)
    two = sg.calibrate(frame, cluster="school", checks=True, **options)
    test = sg.compare([one, two]).tables["tests"].iloc[0]
    assert test["df"] == 1
    assert test["p"] == pytest.approx(chi2.sf(test["chi_square"], 1) / 2 if test["chi_square"] else 1)
    anchored = sg.calibrate(frame, cluster="school", anchor=two, **options)
    assert_allclose(column(anchored, "displacement", "displacement"), 0, atol=2e-3)


def test_compare_refuses_other_data_weights_and_other_results(plain):
    changed = ANSWERS.assign(q1=ANSWERS["q1"].mask(ANSWERS.index < 9))
    for other, message in (
        (sg.calibrate(ANSWERS[1:], items="q*"), "400 and 399"),
        (sg.calibrate(changed, items="q*"), "not fits of the same answers"),
        (sg.calibrate(ANSWERS, items="q*", weights="person"), "--weights"),
        (sg.score(ANSWERS, calibration=plain), "not a fit of calibrate"),
    ):
        with pytest.raises(sg.InputError, match=message):
            sg.compare([plain, other])
    with pytest.raises(sg.InputError, match="two or more"):
        sg.compare([plain])


def test_a_result_that_powershell_redirected_opens(plain, tmp_path):
    (tmp_path / "fit.json").write_text(plain.to_json(), "utf-16")
    assert (
        column(sg.compare([tmp_path / "fit.json", plain]), "models", "loglik").tolist()
        == [plain.provenance["fit"]["loglik"]] * 2
    )


@pytest.mark.parametrize("option", ["subscales", "testlets", "split", "reference", "recode", "rating_scales"])
def test_pairs_must_be_a_mapping(option):
    with pytest.raises(sg.InputError, match="takes NAME=VALUE"):
        sg.calibrate(ANSWERS, items="q*", **{option: ["q1", "q2"]})
