"""Rows that are no respondent, headers of two rows or none, and --where."""

import numpy as np
import pandas as pd
import pytest
from simulated_answers import ITEMS, WORDS, likert

import scalegauge as sg
from scalegauge import InputError
from scalegauge.data import load, wide_answers

CLEAN = likert()
SUMMARIES = {"sum": CLEAN.sum(), "mean": CLEAN.mean().round(2), "SD": CLEAN.std().round(3)}


@pytest.fixture
def read(tmp_path):
    def read(text, wanted=(), **file):
        (tmp_path / "a.csv").write_text(text)
        return load(tmp_path / "a.csv", wanted, **file)

    return read


@pytest.mark.parametrize("kinds", [["sum"], ["mean"], ["mean", "SD"], ["sum", "mean", "SD"]])
def test_rows_that_sum_up_the_others_are_left_out(kinds):
    table = load(pd.concat([CLEAN, pd.DataFrame([SUMMARIES[kind] for kind in kinds])]), [ITEMS])
    np.testing.assert_array_equal(table.frame, CLEAN)
    assert all(f"(their {kind})" in table.notes[0] for kind in kinds)


def test_a_sum_is_found_in_one_column_and_wherever_sorting_put_it():
    incomes = np.random.default_rng(0).lognormal(10, 1, 200).round()
    table = load({"income": np.insert(incomes, 0, incomes.sum())}, ["income"])
    np.testing.assert_array_equal(table.numbers("income"), incomes)


def test_respondents_are_not_taken_for_summaries():
    for seed in range(200):
        random = np.random.default_rng(seed)
        for values in (
            random.poisson(0.2, (10, 3)),
            random.normal(size=(12, 3)).round(1),
            random.lognormal(0, 2, (30, 1)),
        ):
            assert len(load(pd.DataFrame(values).add_prefix("q"), ["q*"])) == len(values)


WORDED = CLEAN.assign(**CLEAN[ITEMS].replace(dict(enumerate(WORDS, 1))), ticket=np.resize(["Season", "Single"], 120))
MATRIX = "Rate it,,,,Respondent ID,Ticket\nParking,Signs,Light,Seats,,Response\n" + WORDED.to_csv(
    index=False, header=False
)


@pytest.mark.parametrize("wanted", [[], ["Ticket"], ["Parking:Seats"], ["Parking:Seats", "Ticket"]])
def test_names_from_two_rows(read, tmp_path, wanted):
    for table in (read(MATRIX, wanted), load(pd.read_csv(tmp_path / "a.csv"), wanted)):
        assert len(table) == 120
        np.testing.assert_array_equal(wide_answers(table, items="Parking:Seats", levels=WORDS).values, CLEAN[ITEMS])


def test_names_that_repeat_under_several_headings_take_them_on(read):
    text = ",Before,,After,\nid,q1,q2,q1,q2\n" + CLEAN[["school", *ITEMS]].to_csv(index=False, header=False)
    table = read(text, ["After*"])
    assert table.columns.names == ["id", "Before - q1", "Before - q2", "After - q1", "After - q2"]
    np.testing.assert_array_equal(table.frame.iloc[:, 1:], CLEAN[ITEMS])


def test_a_second_row_of_labels_over_worded_answers(read):
    text = "a,b\nResponse,Response\n" + WORDED[["q1", "ticket"]].to_csv(index=False, header=False)
    assert len(read(text, ["b"])) == 120


@pytest.mark.parametrize("lined_up", [False, True])
@pytest.mark.parametrize("file", [{}, {"header_row": 0}])
def test_a_file_without_a_header(read, lined_up, file):
    frame = CLEAN[ITEMS] * 2.5
    text = frame.to_string(index=False, header=False) if lined_up else frame.to_csv(index=False, header=False)
    for items in ("*", "V1:V4"):
        np.testing.assert_array_equal(wide_answers(read(text, [items], **file), items=items).values, frame)


def test_columns_may_be_named_by_numbers(read):
    body = CLEAN[ITEMS].to_csv(index=False, header=False)
    for names, wanted in [("1,2,3,4", "*"), ("101,205,206,300", "*"), ("4,3,2,1", "4")]:
        assert len(read(f"{names}\n{body}", [wanted])) == 120
    with pytest.raises(InputError, match="--header-row 0"):
        read(f"1,2,4,5\n{body}", ["*"])


FILTERED = CLEAN.assign(kind=np.resize(["web", "Preview", "a, b", None], 120))


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("kind!=preview", "kind != 'Preview'"),
        ("KIND = web,preview", "kind in ('web', 'Preview')"),
        ("kind=a, b", "kind == 'a, b'"),
        ("kind!=", "kind == kind"),
        ("kind!=spam", "q1 == q1"),
        (["school>=3", "school<9", "q1==2,3.0"], "3 <= school < 9 and q1 in (2, 3)"),
        ({"school": [1, 2]}, "school in (1, 2)"),
    ],
)
def test_where(where, query):
    assert load(FILTERED, [ITEMS], where=where).row_numbers.tolist() == (FILTERED.query(query).index + 1).tolist()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("kind!=previw", "Did you mean 'Preview'"),
        ("knid=web", "Did you mean 'kind'"),
        ("kind", "COLUMN=A,B"),
        ("school>x", "no number"),
        (["school=1", "school=2"], "No row meets"),
    ],
)
def test_where_refusals(where, message):
    with pytest.raises(InputError, match=message):
        load(FILTERED, [ITEMS], where=where)


def test_scores_stand_beside_all_rows_and_are_blank_outside_the_filter(tmp_path):
    sg.reliability(FILTERED, items=ITEMS, where="kind=web").save_scores(tmp_path / "a.csv")
    back = pd.read_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(back["score"], CLEAN[ITEMS].sum(axis=1).where(FILTERED.kind == "web"))
