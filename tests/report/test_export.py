"""Tables and scores as files, and what is left when writing fails."""

import csv
import errno
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time, timedelta

import lxml.etree
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_results import AWKWARD, plain, with_curves
from python_calamine import CalamineWorkbook

from scalegauge import InputError, Result
from scalegauge.contents import RowScores, Section
from scalegauge.data import Table, load
from scalegauge.report import export
from scalegauge.report.excel import write_sheet

ROWS = pd.DataFrame(
    {
        "id": ["007", "=1+1", "Größe", None],
        "q1": [1.0, 99.0, np.nan, 2.0],
        "SE": [5, 6, 7, 8],
        "1st try (%)": [0.25, -0.5, 1e-9, 3.0],
        "day": pd.to_datetime(["2024-03-01", "2024-03-02", None, "2024-03-04"]),
    }
)


def scored(title="Scores", rows=ROWS):
    source = Table(rows, labels={"q1": "I like it"}, value_labels={"q1": {1.0: "No", 2.0: "Yes"}})
    persons = pd.DataFrame({"estimate": [0.5, -1.25], "se": [0.1, 0.2], "raw": [3, 1], "extreme": [True, False]})
    return Result(
        title=title,
        sections=(Section("persons", "Persons", persons, "rows"),),
        row_scores=RowScores(source, "persons", tuple(persons), np.array([1, 0, -1, 1])),
    )


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("ending", ["csv", "xlsx", "sav"])
def test_scores_stand_beside_the_users_rows_in_their_order(tmp_path, ending):
    scored().save_scores(path := tmp_path / f"scores.{ending}")
    frame = {
        "csv": lambda: pd.read_csv(path, dtype={"id": str}, parse_dates=["day"]),
        "xlsx": lambda: pd.read_excel(path, engine="calamine", dtype={"id": str}),
        "sav": lambda: pyreadstat.read_sav(path)[0],
    }[ending]()
    assert list(frame)[5:] == ["estimate", "se_2", "raw", "extreme"]
    np.testing.assert_array_equal(frame["estimate"], [-1.25, 0.5, np.nan, -1.25])
    np.testing.assert_array_equal(frame["extreme"].astype(float), [0, 1, np.nan, 0])
    np.testing.assert_array_equal(frame.iloc[:, 1:4], ROWS.iloc[:, 1:4])
    assert frame["id"][:3].tolist() == ["007", "'=1+1" if ending == "csv" else "=1+1", "Größe"]
    assert frame["day"].tolist() == ROWS["day"].tolist()


def test_spss_keeps_labels_and_names_that_it_cannot_hold(tmp_path):
    scored().save_scores(tmp_path / "scores.sav")
    meta = pyreadstat.read_sav(tmp_path / "scores.sav")[1]
    assert meta.column_names_to_labels["q1"] == "I like it"
    assert meta.column_names_to_labels["v_1st_try_"] == "1st try (%)"
    assert meta.variable_value_labels == {"q1": {1.0: "No", 2.0: "Yes"}}


def test_spss_user_missing_codes_come_back_as_they_were(tmp_path):
    declared = {"q1": [{"lo": 97.0, "hi": 99.0}, {"lo": -9.0, "hi": -9.0}]}
    pyreadstat.write_sav(ROWS[["q1"]], tmp_path / "in.sav", missing_ranges={"q1": [declared["q1"][0], -9]})
    result = scored()
    result = replace(result, row_scores=replace(result.row_scores, source=load(tmp_path / "in.sav", ["q1"])))
    result.save_scores(tmp_path / "out.sav")
    frame, meta = pyreadstat.read_sav(tmp_path / "out.sav", user_missing=True)
    assert frame["q1"][1] == 99 and meta.missing_ranges == declared


def test_a_studys_scores_share_one_file_only_if_they_share_their_rows(tmp_path):
    study = Result(title="Study", sections=(), parts=(scored("Joy"), scored("Self-worth")))
    study.save_scores(tmp_path / "scores.csv")
    assert {"joy_estimate", "self_worth_estimate"} < set(pd.read_csv(tmp_path / "scores.csv"))
    with pytest.raises(InputError, match="different rows"):
        replace(study, parts=(scored(), scored(rows=ROWS[::-1]))).save_scores(tmp_path / "other.csv")
    with pytest.raises(InputError, match="no score"):
        plain().save_scores(tmp_path / "other.csv")


def test_no_csv_cell_starts_a_formula_and_numbers_are_untouched(tmp_path):
    result = plain((*AWKWARD, "+cmd|x", "-2+3", "@SUM(1)", "\t=2", "-9", 'say "a,b"\nagain'))
    result.save_tables(tmp_path)
    with (tmp_path / "items.csv").open(encoding="utf-8-sig", newline="") as file:
        names = [row["item"] for row in csv.DictReader(file)]
    assert [name[1:] for name in names if name[0] == "'"] == ["=1+1", "+cmd|x", "-2+3", "@SUM(1)", "\t=2"]
    assert [name.removeprefix("'") for name in names] == result.tables["items"]["item"].tolist()
    assert "'=1+1" in pd.read_csv(tmp_path / "by_item.csv")
    saved = pd.read_csv(tmp_path / "items.csv", dtype=str)
    assert [float(text) for text in saved["loading"]] == result.tables["items"]["loading"].tolist()
    assert pd.read_csv(tmp_path / "summary.csv")["value"][1] == -12345.678


@pytest.mark.parametrize("trouble", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("folder", ["new", "old"])
def test_a_folder_of_tables_is_written_whole_or_not_at_all(tmp_path, monkeypatch, trouble, folder):
    plain(("a", "b")).save_tables(tmp_path / "old")
    before, write = contents(tmp_path), export.write_csv

    def fail_on_the_last(frame, path):
        write(frame, path)
        if "person" in frame:
            raise trouble

    monkeypatch.setattr(export, "write_csv", fail_on_the_last)
    with pytest.raises(InputError if isinstance(trouble, OSError) else KeyboardInterrupt):
        plain().save_tables(tmp_path / folder)
    assert contents(tmp_path) == before


@contextmanager
def room_for(size):
    """The system refuses to write past `size` bytes of any file, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "name", ["report.html", "report.docx", "report.xlsx", "report.md", "report.tex", "a.csv", "a.xlsx", "a.sav"]
)
def test_a_full_disk_leaves_the_earlier_file(tmp_path, name):
    path = tmp_path / name
    write = with_curves(AWKWARD, only=["reliability_by_items"]).report if "report" in name else scored().save_scores
    write(path)
    size = path.stat().st_size
    path.write_text("earlier")
    before = contents(tmp_path)
    for room in (size // 2, size - 4 - 100 * name.endswith("x")):  # a packed file's size varies with the time
        with pytest.raises(InputError, match="Nothing was written"), room_for(room):
            write(path)
        assert contents(tmp_path) == before


def test_no_output_replaces_an_input(tmp_path):
    inputs = (tmp_path / "persons.csv", tmp_path / "data.xlsx")
    for path in inputs:
        path.write_text("mine")
    result, before = replace(scored(), inputs=inputs), contents(tmp_path)
    study = Result(title="Study", sections=(), parts=(result,))
    for write, target in [(result.save_tables, tmp_path), (result.save_scores, inputs[0]), (study.report, inputs[1])]:
        with pytest.raises(InputError, match="is an input"):
            write(target)
    assert contents(tmp_path) == before


def sheet_of(path):
    with zipfile.ZipFile(path) as book:
        sheet = lxml.etree.fromstring(book.read("xl/worksheets/sheet1.xml"))  # Excel is stricter than calamine
    assert not sheet.findall(".//{*}f") + sheet.findall(".//{*}hyperlink")
    rows = CalamineWorkbook.from_path(path).get_sheet_by_name("Scores", load_merged_cells=False).to_python()
    return [row[0] for row in rows[1:]]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (["a\x1b\r\n", "<r>&amp;</r>", "_x0041_", "😀"], None),
        (["=1+1", "{=A1}", "http://a.b", "007"], None),
        ([timedelta(hours=27 + hour) for hour in range(4)], None),
        ([1 / 3, 1e-300, -np.inf, np.nan], [1 / 3, 1e-300, "-inf", ""]),
        (pd.array([2**60 + 1, 7, None, -3]), [str(2**60 + 1), 7, "", -3]),
        (
            [date(1850, 1, 2), date(1900, 3, 1), date(2024, 2, 29), None],
            ["1850-01-02", date(1900, 3, 1), date(2024, 2, 29), ""],
        ),
        ([datetime(2024, 3, 1, 23, 59, second) for second in range(4)], None),
        (pd.Categorical([1.5, 2, None, 2]), [1.5, 2, "", 2]),
        (pd.period_range("2024-01", periods=4, freq="M"), ["2024-01", "2024-02", "2024-03", "2024-04"]),
        (pd.Series(["cut \ud83d", [1], None, "a"], dtype=object), ["cut \\ud83d", "[1]", "", "a"]),
    ],
)
@pytest.mark.parametrize("beside", [1.0, time(8, 30)], ids=["the quick writer", "the writer of clock times"])
def test_excel_keeps_every_kind_of_cell(tmp_path, column, cells, beside):
    result = scored(rows=pd.DataFrame({"mine": column, "q1": beside}))
    result.save_scores(tmp_path / "scores.xlsx")
    assert sheet_of(tmp_path / "scores.xlsx") == (cells or column)
    for ending in ("csv", "sav"):
        result.save_scores(tmp_path / f"scores.{ending}")
        np.testing.assert_array_equal(load(tmp_path / f"scores.{ending}").numbers("raw"), [1, 3, np.nan, 1])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(
        st.one_of(st.text(min_size=1), st.floats(-1e300, 1e300).map(lambda x: float(f"{x:.15g}")), st.booleans()),
        min_size=1,
    )
)
def test_any_mix_of_cells_comes_back_with_the_15_digits_that_excel_holds(tmp_path_factory, cells):
    write_sheet(pd.DataFrame({"a": pd.Series(cells, dtype=object)}), path := tmp_path_factory.mktemp("a") / "a.xlsx")
    assert sheet_of(path) == cells


def test_text_too_long_for_excel_is_refused_and_not_cut(tmp_path):
    with pytest.raises(InputError, match="'essay' holds text of 40,000"):
        scored(rows=pd.DataFrame({"essay": ["x" * 40_000] * 4})).save_scores(tmp_path / "scores.xlsx")
    assert not contents(tmp_path)


def test_spss_scores_leave_out_the_labels_that_fit_no_cell(tmp_path):
    labels = {"q1": {1: "No", "a": "Refused"}, "q1_day1": {1: "No"}}  # Stata's .a, and a column that --wide stacked
    result = scored()
    source = Table(pd.DataFrame({"q1": [1.0, 2, 1, 2], "id": 123_456_789_012}), value_labels=labels)
    replace(result, row_scores=replace(result.row_scores, source=source)).save_scores(tmp_path / "a.sav")
    meta = pyreadstat.read_sav(tmp_path / "a.sav")[1]
    assert meta.variable_value_labels == {"q1": {1: "No"}}
    assert meta.original_variable_types["id"] == "F13.0"
