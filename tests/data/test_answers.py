import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_answers import ITEMS, WORDS, likert

from scalegauge import InputError
from scalegauge.data import against_the_rest, load, long_answers, outcome_values, stack_occasions, wide_answers

CLEAN = likert()


def answers(frame, **options):
    return wide_answers(load(frame), **{"items": "q*", **options})


def with_code(frame, code, item="q2"):
    return frame.assign(**{item: frame[item].mask(frame.index % 20 == 3, code)})


def test_names_patterns_and_ranges():
    table = load(CLEAN)
    assert table.select(["q3", "Q1:q2", "q*"]) == ["q3", "q1", "q2", "q4"]
    assert table.select("q1,q4") == ["q1", "q4"]
    for wrong, message in [("shcool", "Did you mean 'school'"), ("z*", "No column matches"), ("q1:q9", "'q9'")]:
        with pytest.raises(InputError, match=message):
            table.select(wrong)


@pytest.mark.parametrize("kind", [int, "float32", "Int64", "category"])
def test_many_columns_of_mixed_types_are_read_in_the_order_named(kind):
    cells = np.random.default_rng(0).integers(1, 6, (40, 12))
    frame = pd.DataFrame(cells).add_prefix("q").astype({"q3": kind, "q7": "int8"})
    frame.attrs["source"] = "kept"
    found = answers(frame, items=list(frame)[::-1], missing_codes=[5], recode={1: 2})
    np.testing.assert_array_equal(found.values, np.where(cells == 5, np.nan, cells.clip(2))[:, ::-1])
    assert frame.attrs == {"source": "kept"}


def test_a_pattern_that_takes_in_a_key_leaves_it_out():
    found = answers(CLEAN, items="*", keys=["school"])
    assert found.items == tuple(ITEMS)
    assert "'school'" in found.notes[0]
    with pytest.raises(InputError, match="both as an item"):
        answers(CLEAN, items=["q*", "school"], keys=["school"])


def test_worded_answers():
    worded = CLEAN[ITEMS].map(lambda answer: WORDS[answer - 1])
    worded.loc[0, "q1"] = f" {worded.q1[0].upper()}\u00a0"
    np.testing.assert_array_equal(answers(worded, levels=WORDS).values, CLEAN[ITEMS])
    with pytest.raises(InputError, match=r"(?s)'q1'.*--levels"):
        answers(worded)
    unsure = with_code(worded, "Don't know")
    with pytest.raises(InputError, match=r"(?s)'Don't know' in 6 rows.*--missing-codes"):
        answers(unsure, levels=WORDS)
    assert np.isnan(answers(unsure, levels=WORDS, missing_codes="don't know").values).sum() == 6


def test_none_is_an_answer_and_not_a_blank():
    frame = pd.DataFrame({"q1": ["None", "Some", "All"]})
    assert answers(frame, levels=["None", "Some", "All"]).values.ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize("code", [99, 98, 77, 999, 9999, 9, 8, -9, -1, -99, -77])
def test_an_undeclared_missing_code_is_refused_with_the_fix(code):
    coded = with_code(CLEAN, code)
    with pytest.raises(InputError, match=rf"(?s)'q2' holds {code} in 6 rows.* 1 to 5.*--missing-codes {code}\."):
        answers(coded)
    np.testing.assert_array_equal(answers(coded, missing_codes=[str(code)]).values, with_code(CLEAN, np.nan)[ITEMS])
    assert (answers(coded, missing_codes="none").values == code).sum() == 6


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (range(2), [9]),
        (range(2), [7, 8, 9]),
        (range(4), [7, 9]),
        (range(1, 8), [9]),
        (range(1, 8), [-9, 98, 99]),
        (range(11), [77, 88]),
        (range(101), [999]),
        (range(101), [-9]),
        (range(-3, 4), [-99]),
        (range(1, 6), [-2, -1]),
    ],
)
def test_codes_in_every_item_are_all_named(scale, codes):
    frame = pd.DataFrame(np.random.default_rng(1).choice([*scale, *codes], (2000, 4)), columns=ITEMS)
    with pytest.raises(InputError, match=rf"--missing-codes {' '.join(map(str, codes))}\."):
        answers(frame)


@pytest.mark.parametrize(
    "scale",
    [
        range(101),
        range(100),
        range(1, 10),
        range(1, 10, 2),
        range(11),
        range(1, 8),
        range(-3, 4),
        range(-9, 10),
        range(-4, 5),
        [-1, 1],
        [-2, -1, 1, 2],
        [-1, 0, 1],
        [0, 33, 66, 99],
        range(-50, 51),
        range(0, 101, 25),
    ],
)
@pytest.mark.parametrize("rows", [15, 40, 500])
def test_real_scales_are_not_taken_for_missing_codes_or_identifiers(scale, rows):
    for seed in range(10):
        frame = pd.DataFrame(np.random.default_rng(seed).choice(scale, (rows, 4)), columns=ITEMS)
        np.testing.assert_array_equal(answers(frame).values, frame)


def test_a_total_among_the_items_is_refused_and_a_mistyped_answer_is_named():
    frame = likert(items=8)
    with pytest.raises(InputError, match="'qsum' is among the items, but looks like a total"):
        answers(frame.assign(qsum=frame.filter(like="q").sum(axis=1)))
    assert "'q2' (1 to 44)" in answers(with_code(frame + 0.5 * np.eye(*frame.shape), 44)).notes[0]


def test_an_outcome_is_checked_for_missing_codes_too():
    with pytest.raises(InputError, match="Column 'q2' holds -9"):
        outcome_values(load(with_code(CLEAN, -9)), "q2")


@pytest.mark.parametrize("ids", [np.arange(120), np.random.default_rng(0).permutation(120) + 1001, np.arange(120) // 4])
def test_an_identifier_among_the_items_is_refused(ids):
    with pytest.raises(InputError, match="'qid' is among the items, but looks like an identifier"):
        answers(CLEAN.assign(qid=ids))


@pytest.mark.parametrize(
    ("value", "message"), [(1.5, "'q2'.* 1.5 in 6 rows"), (12345, "101 categories"), (np.inf, "inf")]
)
def test_categories_are_few_and_whole(value, message):
    with pytest.raises(InputError, match=message):
        answers(with_code(CLEAN.astype(float), value), whole_numbers=True, missing_codes="none")


def test_an_item_is_turned_on_its_scale_and_not_on_its_own_range():
    frame = CLEAN.assign(q1=CLEAN.q1.clip(2, 5), q2=CLEAN.q2.clip(1, 3), q5=CLEAN.q1 % 2, q6=CLEAN.index % 50)
    found = answers(frame, reverse=["q1", "q2", "q5"])
    assert found.reversed == {"q1": 6, "q2": 6, "q5": 1}
    np.testing.assert_array_equal(found.values[:, 0], 6 - frame.q1)
    assert "'q1' and 'q2' on the scale from 1 to 5" in found.notes[1]
    assert answers(CLEAN, reverse="q1", levels=range(1, 8)).reversed == {"q1": 8}
    with pytest.raises(InputError, match="--reverse"):
        answers(CLEAN, reverse="school")


def test_new_data_are_turned_as_the_calibration_was():
    assert answers(pd.DataFrame({"q1": [2]}), turning={"q1": 6, "q2": 6}).values.tolist() == [[4]]


@pytest.mark.parametrize(("items", "turned"), [(4, [2]), (6, [1, 3, 5]), (150, [7, 80])])
def test_items_that_run_against_the_rest_are_named(items, turned):
    frame = likert(400, items).drop(columns="school")
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3)
    assert answers(frame).notes == ()
    frame.iloc[:, turned] = 6 - frame.iloc[:, turned]
    names = list(frame.columns[turned])
    assert answers(frame).notes[0].endswith(f"--reverse {' '.join(names)}.")
    assert len(answers(frame, reverse=names).notes) == 1
    long = frame.melt(ignore_index=False).reset_index(names="id")
    assert " ".join(names) in long_answers(load(long), long=["variable", "value"], keys=["id"]).notes[0]


def test_an_item_reversed_by_mistake_is_named():
    assert answers(CLEAN, reverse="q3").notes[1].endswith("leave out --reverse.")


def test_unrelated_items_are_seldom_said_to_run_against_the_rest():
    noise = np.random.default_rng(0).normal(size=(200, 100, 6))
    assert sum(bool(against_the_rest(list("abcdef"), values)) for values in noise) <= 10


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.floats(0, 0.4))
def test_long_form_in_any_order_equals_wide_form(seed, missing):
    random = np.random.default_rng(seed)
    wide = likert(40, seed=seed).assign(id=np.arange(40))
    wide[ITEMS] = wide[ITEMS].mask(random.random((40, 4)) < missing)
    long = wide.melt(["school", "id"]).sample(frac=1, random_state=seed).assign(seconds=random.random(160))
    expected = answers(wide, reverse="q2").values
    found = answers(long, long=["variable", "value"], keys=["school"], reverse="q2")
    np.testing.assert_array_equal(found.values, expected)
    np.testing.assert_array_equal(found.position, long.id)
    entries = long_answers(load(long), long=["variable", "value"], reverse="q2")
    np.testing.assert_array_equal(entries.value, expected[long.id.to_numpy()[entries.row], entries.item])
    assert len(entries.value) == np.isfinite(expected).sum()


def test_long_rows_that_cannot_be_told_apart_are_refused():
    with pytest.raises(InputError, match="'q1' is answered more than once for school 0"):
        answers(CLEAN.melt("school"), long=["variable", "value"], keys=["school"])


def test_a_wide_diary_is_stacked():
    wide = pd.DataFrame(
        {
            "start_date": ["a", "b"],
            "joy_d10": [1, 2],
            "joy_d2": [3, 4],
            "joy_d1": [5, 6],
            "calm_d1": [7, 8],
            "calm_d02": [9, 0],
        }
    )
    stacked = stack_occasions(load(wide), "{item}_d{time}")
    frame = stacked.table.frame.sort_values([stacked.person, *stacked.time])
    assert stacked.items == ("joy", "calm")
    assert frame.time.tolist() == [1, 2, 10] * 2
    assert frame.start_date.tolist() == list("aaabbb")
    np.testing.assert_array_equal(frame[["joy", "calm"]].T, [[5, 3, 1, 6, 4, 2], [7, 9, np.nan, 8, 0, np.nan]])
    for template in ("{item}", "{item}-{time}"):
        with pytest.raises(InputError, match="--wide"):
            stack_occasions(load(wide), template)


def test_worded_occasions_keep_the_order_of_their_columns():
    stacked = stack_occasions(load({"pre_joy": [1], "post_joy": [2], "row": [9]}), "{wave}_{item}")
    assert stacked.table.groups("wave").labels.tolist() == ["pre", "post"]
    assert stacked.table.frame[stacked.person].tolist() == [1, 1]


def test_the_extremes_of_continuous_answers_are_not_called_a_scale():
    frame = pd.DataFrame({"q1": [0.8, 5.5, 9.0], "q2": [1.1, 4.0, 8.2]})
    found = answers(frame, reverse="q2")
    np.testing.assert_allclose(found.values[:, 1], [8.7, 5.8, 1.6])
    assert found.notes[0].startswith("Reversed 'q2' as 9.8 minus the answer, which mirrors the observed range of 0.8")


def test_half_points_that_reach_the_ends_have_a_scale():
    assert answers(CLEAN.replace(2, 2.5), reverse="q2").notes[0] == "Reversed 'q2' on the scale from 1 to 5."
