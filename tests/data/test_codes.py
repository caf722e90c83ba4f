"""Codes that are no answer, items that are coded unlike the rest, and columns that are no item."""

import shlex

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from simulated_answers import ITEMS, WORDS, likert

import scalegauge as sg
from scalegauge import InputError
from scalegauge.data import covariate_matrix, load, long_answers, wide_answers

CLEAN = likert(400, 6).drop(columns="school")
LABELS = dict(enumerate(WORDS, 1))


def answers(data, **options):
    table = load(data, [options.setdefault("items", "q*")], options.get("missing_codes"))
    return wide_answers(table, **options)


def sometimes(share=0.04, seed=0):
    return np.random.default_rng(seed).random(CLEAN.shape) < share


def advice(error, option):
    """The words that an error says to add to `option`."""
    return shlex.split(str(error.value).split(f"add {option} ")[1].split(". ")[0])


@pytest.mark.parametrize("codes", [[0], [6], [6, 7], [0, 6]])
@pytest.mark.parametrize("turned", [[], ["q2", "q5"]])
def test_codes_next_to_the_scale_are_refused_and_the_advice_gives_the_clean_answers(codes, turned):
    clean = CLEAN.assign(**{item: 6 - CLEAN[item] for item in turned})
    coded = clean.mask(sometimes(0.06), np.random.default_rng(1).choice(codes, CLEAN.shape))
    with pytest.raises(InputError, match="near the middle") as error:
        answers(coded, reverse=turned)
    found = answers(coded, reverse=turned, missing_codes=advice(error, "--missing-codes"))
    np.testing.assert_array_equal(found.values, CLEAN.mask(sometimes(0.06)))


def test_such_a_code_is_found_in_one_item_in_long_form_and_when_it_is_rare_in_a_large_file():
    large = likert(60_000, 6).drop(columns="school")
    for frame in (
        CLEAN.assign(q3=CLEAN.q3.mask(CLEAN.index % 10 == 0, 6)),
        large.mask(large.index.to_numpy()[:, None] % 1999 == range(6), 0),
    ):
        with pytest.raises(InputError, match="near the middle"):
            answers(frame)
    long = CLEAN.mask(sometimes(), 0).melt(ignore_index=False).reset_index(names="id")
    with pytest.raises(InputError, match="near the middle"):
        long_answers(load(long), long=["variable", "value"], keys=["id"])


@pytest.mark.parametrize("rows", [30, 100, 1000])
def test_a_real_but_rare_end_passes_even_among_people_who_like_extremes(rows):
    for seed in range(25):
        random = np.random.default_rng(seed)
        latent = (
            random.normal(size=(rows, 1)) * [1, 1, -1, 1, 0.4] + random.normal(size=(rows, 5))
        ) * random.lognormal(0, 0.3, (rows, 1))
        frame = pd.DataFrame(np.digitize(latent, [-3.2, -1.5, -0.5, 0.5, 1.5])).add_prefix("q")
        np.testing.assert_array_equal(answers(frame).values, frame)


def test_a_code_that_is_an_answer_to_other_items_is_declared_for_its_own():
    frame = CLEAN.assign(q1=CLEAN.q1.mask(CLEAN.index % 9 == 0, 99), **{"q7": np.arange(400) * 7 % 101})
    assert np.isnan(answers(frame, missing_codes=["q1=99", "none"]).values).sum(axis=0).tolist() == [45, *[0] * 6]


@pytest.mark.parametrize("typed", ["98 99", "98, 99", "98,99", "98 and 99"])
def test_codes_typed_in_one_string(typed):
    coded = CLEAN.mask(sometimes(), 98).mask(sometimes(seed=1), 99)
    np.testing.assert_array_equal(answers(coded, missing_codes=typed).values, coded.mask(coded > 5))


def test_a_declared_code_that_no_cell_holds_is_named():
    notes = load(CLEAN.mask(sometimes(), 99), ["q*"], [99, -9, "NA"]).notes
    assert notes == ("No cell that the analysis uses holds '-9', which --missing-codes declares.",)


AGES = np.arange(400) % 60 + 5


def covariate(values, codes):
    return covariate_matrix(load(CLEAN.assign(x=values), ["q*", "x"], codes), "x").values[:, 0]


@pytest.mark.parametrize("code", [999, 99, -9, "Refused"])
def test_declared_codes_reach_covariates(code):
    coded = pd.Series(AGES).astype(object if isinstance(code, str) else int).mask(CLEAN.index % 11 == 0, code)
    np.testing.assert_array_equal(covariate(coded, [code]), np.where(CLEAN.index % 11 == 0, np.nan, AGES))


def test_a_code_among_a_covariates_values_is_a_value_and_one_at_their_end_must_be_settled():
    np.testing.assert_array_equal(covariate(AGES, [7, 9]), AGES)
    np.testing.assert_array_equal(covariate(AGES % 2, [0]), AGES % 2)
    education = AGES % 8 + 1
    with pytest.raises(InputError, match=r"(?s)'x' holds 8 .* x=8 .* x=none"):
        covariate(education, [8])
    np.testing.assert_array_equal(covariate(education, [8, "x=none"]), education)
    np.testing.assert_array_equal(covariate(education, [8, "x=8"]), np.where(education == 8, np.nan, education))


def test_every_numeric_column_is_screened_and_ids_keep_their_values():
    frame = CLEAN.assign(
        age=np.where(CLEAN.index % 11 == 0, 999, AGES), id=CLEAN.index, sex=np.resize([1, 2, 1, 2, 999], 400)
    )
    for analyse in (
        lambda: sg.calibrate(frame, items="q*", covariates="ag*"),
        lambda: sg.estimate(frame.assign(q1=frame.q1.mask(frame.id % 3 == 0)), outcome="q1", propensity="age"),
        lambda: sg.estimate(frame, outcome="q1", weights="age"),
    ):
        with pytest.raises(InputError, match="Column 'age' holds 999"):
            analyse()
    table = load(frame, ["q*", "id", "sex"], [99, 999])
    assert table.groups("sex").labels.tolist() == [1, 2]
    assert table.groups("id").labels.tolist() == list(range(400))


def saved(tmp_path, frame, labels):
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=dict.fromkeys(frame, LABELS) | labels)
    return tmp_path / "a.sav"


@pytest.mark.parametrize(
    ("codes", "labelled"),
    [([1, 4, 5, 2, 3], True), ([11, 12, 13, 14, 15], True), ([1, 2, 3, 6, 7], False), ([1, 2, 3, 4, 8], False)],
)
def test_an_item_coded_unlike_the_rest_is_refused_and_the_advice_mends_it(tmp_path, codes, labelled):
    frame = CLEAN.assign(q3=np.array(codes)[CLEAN.q3 - 1])
    data = saved(tmp_path, frame, {"q3": dict(zip(codes, WORDS, strict=True))}) if labelled else frame
    with pytest.raises(InputError, match="Item 'q3' has") as error:
        answers(data)
    recode = dict(word.split("=") for word in advice(error, "--recode"))
    np.testing.assert_array_equal(answers(data, recode=recode, reverse="q3").values, CLEAN.assign(q3=6 - CLEAN.q3))


def test_an_item_that_the_file_has_reversed_already_passes(tmp_path):
    path = saved(tmp_path, CLEAN, {"q3": dict(enumerate(WORDS[::-1], 1))})
    np.testing.assert_array_equal(answers(path).values, CLEAN)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("q_mean", CLEAN.mean(axis=1).round(2)),
        ("q_mean", CLEAN.mean(axis=1).round()),
        ("q7", CLEAN.mean(axis=1).round()),
        ("q7", CLEAN.assign(q2=6 - CLEAN.q2).mean(axis=1)),
        ("q_part", CLEAN[["q1", "q2", "q3"]].mean(axis=1).round(1)),
        ("q_complete", np.where(CLEAN.index % 9, 2, 0)),
        ("q1_complete", 2),
        ("q_group", CLEAN.index % 3 + 1),
    ],
)
def test_a_column_that_a_pattern_catches_is_refused(name, values):
    with pytest.raises(InputError, match=f"'{name}' is among the items, but looks like"):
        answers(CLEAN.assign(**{name: values}))


def test_an_item_with_an_odd_name_passes_if_it_behaves_like_one_or_is_named():
    assert answers(CLEAN.rename(columns={"q6": "q_last"})).items[-1] == "q_last"
    assert answers(CLEAN.assign(q_group=CLEAN.index % 3 + 1), items=["q*", "q_group"]).items[-1] == "q_group"


@pytest.mark.parametrize(
    "spell",
    [
        lambda answer: f"{answer} - {WORDS[answer - 1]}",
        lambda answer: f"{WORDS[answer - 1]} ({answer})",
        lambda answer: {1: "1 = Never", 5: "5 = Always"}.get(answer, answer),
        lambda answer: {1: "1 Never", 5: "Always\n5"}.get(answer, str(answer)),
        lambda answer: f'"{answer}"',
    ],
)
def test_answers_that_carry_their_number(spell):
    np.testing.assert_array_equal(answers(CLEAN.map(spell), reverse="q2").values, CLEAN.assign(q2=6 - CLEAN.q2))


def test_numbers_that_are_part_of_the_words_are_not_scores():
    with pytest.raises(InputError, match="--levels"):
        answers(CLEAN.map(lambda answer: ["1 month", "2 weeks", "3 days", "4 hours", "5 years"][answer - 1]))


def test_words_at_the_ends_only_words_in_quotes_and_words_beside_a_code():
    ends = CLEAN.replace({1: "Never", 5: "Always"})
    with pytest.raises(InputError, match="list them all with the numbers"):
        answers(ends)
    np.testing.assert_array_equal(answers(ends, levels=["Never", 2, 3, 4, "Always"]).values, CLEAN)
    np.testing.assert_array_equal(
        answers(CLEAN.map(lambda answer: f"“{WORDS[answer - 1]}”"), levels=WORDS).values, CLEAN
    )
    for code in (99, "99", "99.0", "99 - Refused"):
        found = answers(CLEAN.replace(LABELS).mask(sometimes(), code), levels=WORDS, missing_codes=99)
        np.testing.assert_array_equal(found.values, CLEAN.mask(sometimes()))


def test_the_smallest_number_of_a_sas_file_is_zero():
    tiny = (CLEAN - 1).astype(float).replace(0, 16.0**-65)
    np.testing.assert_array_equal(answers(tiny, whole_numbers=True).values, CLEAN - 1)
    assert load(tiny).groups("q1").labels.tolist() == [0, 1, 2, 3, 4]
    assert (load(tiny).weights("q1") == 0).sum() == (CLEAN.q1 == 1).sum()


def test_a_user_missing_label_in_a_portable_file_is_no_end_of_the_scale(tmp_path):
    # pyreadstat writes neither labels nor user-missing codes, so both are put in: 6 is one, and Q2 labels it.
    pyreadstat.write_por(CLEAN[["q1", "q2"]].mask(sometimes()[:, :2], 6), tmp_path / "a.por")
    text = (tmp_path / "a.por").read_text().replace("\n", "")
    text = text.replace("2/Q25/8/2/5/8/2/F", "2/Q25/8/2/5/8/2/86/D1/2/Q23/1/3/nie5/5/immer6/2/wnF")
    text = text.replace("2/Q15/8/2/5/8/2/", "2/Q15/8/2/5/8/2/86/").ljust(len(text) // 80 * 80 + 160, "Z")
    (tmp_path / "a.por").write_text("".join(text[start : start + 80] + "\r\n" for start in range(0, len(text), 80)))
    assert load(tmp_path / "a.por").value_labels["Q2"][6] == "wn"
    assert answers(tmp_path / "a.por", reverse="q2").reversed == {"Q2": 6}


def test_a_key_scores_choices_and_keeps_them():
    frame = pd.DataFrame({"q1": ["a", "B", None, "c"], "q2": [1, 2, 3, 9], "q3": [0, 1, 2, 1]})
    found = answers(frame, key=["b,c", 3, "-"], missing_codes=9)
    np.testing.assert_array_equal(found.values.T, [[0, 1, np.nan, 1], [0, 0, 1, np.nan], [0, 1, 2, 1]])
    assert (found.choices["q2"].labels.tolist(), found.choices["q2"].codes.tolist()) == ([1, 2, 3], [0, 1, 2, -1])
    for key, message in [(None, "--key"), (["a", "b"], "2 answers for 3 items"), (["x", "y", "-"], "Nobody gave")]:
        with pytest.raises(InputError, match=message):
            answers(frame, key=key)


def test_recodings_apply_at_once_and_move_the_ends_of_the_scale():
    found = answers(CLEAN, recode={2: 1, 3: 2, 4: 3, 5: 3, "q1:1": "NA", 8: 1}, levels=range(1, 6), reverse="q2")
    expected = CLEAN.replace({2: 1, 3: 2, 4: 3, 5: 3})
    np.testing.assert_array_equal(found.values, expected.assign(q1=expected.q1.mask(CLEAN.q1 == 1), q2=4 - expected.q2))
    assert found.stated_ends["q3"] == (1, 3)
    assert "No answer is '8', which --recode names." in found.notes
    worded = answers(CLEAN.replace(LABELS), levels=WORDS, recode={WORDS[0]: WORDS[1], 5: 4})
    np.testing.assert_array_equal(worded.values, CLEAN.clip(2, 4))
    with pytest.raises(InputError, match="no item 'q9'"):
        answers(CLEAN, recode={"q9:1": 2})


@pytest.mark.parametrize("stray", [12, 44, 255, 32767, -(2**31)])
@pytest.mark.parametrize("items", [["q2"], ITEMS])
def test_any_value_far_from_the_items_scale_is_refused_and_the_fix_works(stray, items):
    clean, frame = likert(400).astype(float), likert(400).astype(float)
    for row, item in enumerate(items):
        clean.loc[row, item], frame.loc[row, item] = np.nan, stray
    with pytest.raises(sg.InputError, match=f"holds {stray} in 1 row.*\n.*--missing-codes {stray}"):
        sg.reliability(frame, items=ITEMS)
    found, expected = sg.reliability(frame, items=ITEMS, missing_codes=[stray]), sg.reliability(clean, items=ITEMS)
    assert found.tables["coefficients"].equals(expected.tables["coefficients"])


def test_counts_with_long_tails_and_an_item_on_another_scale_pass():
    random = np.random.default_rng(1)
    counts = random.poisson(random.gamma(0.5, 6, (300, 1)) * [1, 1, 1, 1])
    for frame in (pd.DataFrame(counts, columns=ITEMS), likert(400).assign(q4=lambda each: 10 * each.q4 - 10)):
        assert sg.reliability(frame, items=ITEMS).tables["items"]["mean"].tolist() == pytest.approx(
            frame[ITEMS].mean().tolist()
        )


def test_a_table_and_whole_numbers_as_r_hands_them_over():
    clean = likert(400).mask(np.eye(400, 5, dtype=bool))
    from_r = clean.fillna(-(2**31)).astype(np.int32)
    found, expected = (sg.reliability(each, items=ITEMS, seed=seed) for each, seed in [(from_r, 2.0), (clean, 2)])
    assert found.to_json() == expected.to_json()
    assert from_r.min().min() == -(2**31)


@pytest.mark.parametrize("is_long", [False, True])
def test_one_diarists_habit_is_no_missing_code_but_many_diarists_zeros_are(is_long):
    random, person = np.random.default_rng(1), np.repeat(np.arange(60), 30)
    level = np.r_[0, random.normal(size=59)][person, None] + 0.4 * random.normal(size=(1800, 1))
    clean = pd.DataFrame(np.clip(np.round(3 + level + 0.5 * random.normal(size=(1800, 4))), 1, 5), columns=ITEMS)

    def read(zeros):
        frame = clean.assign(q1=clean.q1.mask(zeros, 0), person=person, day=np.arange(1800) % 30)
        if is_long:
            return long_answers(load(frame.melt(["person", "day"])), long=["variable", "value"], keys=["person", "day"])
        return wide_answers(load(frame), items=ITEMS, keys=["person", "day"])

    assert read(person == 0).items == tuple(ITEMS)
    with pytest.raises(InputError, match="'q1' holds 0 in 30 rows"):
        read(np.arange(1800) % 60 == 0)


def encoded(path, words, frame=CLEAN):
    codes = {answer: sorted(words).index(word) + 1 for answer, word in enumerate(words, 1)}
    labels = {item: dict(enumerate(sorted(words), 1)) for item in frame}
    pyreadstat.write_dta(frame.map(codes.get).astype(float), path, variable_value_labels=labels)
    return path


@pytest.mark.parametrize("words", [WORDS, ["Agree", "Neutral", "Disagree"], ["None", "Some", "Quite a bit", "Very"]])
def test_codes_in_a_wrong_alphabetical_order_are_refused_until_levels_are_given(tmp_path, words):
    frame = (CLEAN - (len(words) == 3)).clip(1, len(words))
    path = encoded(tmp_path / "encoded.dta", words, frame)
    with pytest.raises(InputError, match=r"follow the alphabet(.|\n)*--levels"):
        answers(path)
    np.testing.assert_array_equal(answers(path, levels=words).values, frame)


def test_alphabetical_codes_are_refused_in_new_scores_and_in_a_single_item(tmp_path):
    path = encoded(tmp_path / "encoded.dta", WORDS)
    with pytest.raises(InputError, match="agree better"):
        sg.score(path, calibration=sg.calibrate(CLEAN, items="q*"))
    with pytest.raises(InputError, match="may not be the order"):
        answers(path, items="q1")


@pytest.mark.parametrize("rows", [15, 40, 400])
def test_labels_that_happen_to_be_alphabetical_pass(tmp_path, rows):
    frame = (CLEAN[:rows] - 1).clip(1, 3).assign(q1=lambda own: 4 - own["q1"])
    path = encoded(tmp_path / "sound.dta", ["No", "Sometimes", "Yes"], frame)
    np.testing.assert_array_equal(answers(path).values, frame)
