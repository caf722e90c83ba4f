"""Scores hand back the user's columns as they were, and a folder holds one analysis."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook
from simulated_answers import ITEMS, likert

import scalegauge as sg
from scalegauge import InputError

CLEAN = likert()


def test_a_workbooks_cells_keep_their_types(tmp_path):
    mine = [
        datetime.date(2024, 3, 1),
        datetime.datetime(2024, 3, 1, 8, 30),
        datetime.time(13, 5),
        True,
        "007",
        "NA",
        "5",
    ]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet, formats = book.add_worksheet(), ["dd/mm/yy", "dd/mm/yy hh:mm", "hh:mm", *["General"] * 4]
        sheet.write_row(0, 0, [*"abcdefg", *CLEAN])
        for row, answers in enumerate(CLEAN.to_numpy(), 1):
            for place, cell in enumerate(mine):
                sheet.write(row, place, cell, book.add_format({"num_format": formats[place]}))
            sheet.write_row(row, len(mine), answers)
    sg.reliability(tmp_path / "a.xlsx", items=ITEMS).save_scores(tmp_path / "b.xlsx")
    back = CalamineWorkbook.from_path(tmp_path / "b.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [(type(cell), cell) for cell in back[120][:7]] == [(type(cell), cell) for cell in mine]


def test_an_spss_file_keeps_its_dates_formats_and_measurement_levels(tmp_path):
    march = (datetime.date(2024, 3, 1) - datetime.date(1582, 10, 14)).days * 86400.0
    frame = CLEAN.assign(month=march, quarter=march, born=np.resize([march, 99], 120), took=27 * 3600.0)
    settings = {
        "variable_format": {"month": "MOYR8", "quarter": "QYR8", "born": "EDATE10", "took": "TIME8", "q1": "F3.1"},
        "variable_measure": {"q1": "ordinal", "school": "nominal"},
        "missing_ranges": {"born": [99]},
    }
    pyreadstat.write_sav(frame, tmp_path / "a.sav", **settings)
    result = sg.reliability(tmp_path / "a.sav", items=ITEMS)
    result.save_scores(tmp_path / "b.sav")
    (before, old), (after, new) = (
        pyreadstat.read_sav(tmp_path / name, user_missing=True, disable_datetime_conversion=True)
        for name in ("a.sav", "b.sav")
    )
    pd.testing.assert_frame_equal(after[list(frame)], before)
    for kept in ("original_variable_types", "variable_measure", "missing_ranges"):
        assert getattr(old, kept).items() <= getattr(new, kept).items()
    result.save_scores(tmp_path / "b.csv")
    assert pd.read_csv(tmp_path / "b.csv").loc[:1, ["month", "born"]].to_numpy().tolist() == [
        ["2024-03-01"] * 2,
        ["2024-03-01", "99.0"],
    ]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "sav"])
def test_stata_dates_and_large_unsigned_ids(tmp_path, ending):
    forms = {"day": "%tdDD/NN/CCYY", "month": "%tm", "quarter": "%tq"}
    pyreadstat.write_dta(
        CLEAN.assign(day=23436.0, month=770.0, quarter=256.0), tmp_path / "a.dta", variable_format=forms
    )
    CLEAN.assign(id=pd.array([2**64 - 1 - row for row in range(119)] + [None], "UInt64")).to_parquet(
        tmp_path / "a.parquet"
    )
    read = {"csv": pd.read_csv, "xlsx": pd.read_excel, "sav": pd.read_spss}[ending]
    options = {"csv": {"dtype": str}, "xlsx": {"engine": "calamine", "dtype": str}, "sav": {}}[ending]
    back = {}
    for source in ("dta", "parquet"):
        sg.reliability(tmp_path / f"a.{source}", items=ITEMS).save_scores(tmp_path / f"b.{ending}")
        back |= read(tmp_path / f"b.{ending}", **options).iloc[1].astype(str).to_dict()
    assert [back[name][:10] for name in forms] == ["2024-03-01", "2024-03-01", "2024-01-01"]
    assert back["id"] == str(2**64 - 2)


def tables_in(folder):
    return {path.stem for path in folder.glob("*.csv")}


@pytest.fixture(scope="module")
def results():
    return sg.calibrate(CLEAN, items=ITEMS), sg.reliability(CLEAN, items=ITEMS)


def test_a_folder_holds_one_analysis_and_the_users_own_files(tmp_path, results):
    CLEAN.to_csv(tmp_path / "mine.csv")
    for result in results:
        result.save_tables(tmp_path)
        assert tables_in(tmp_path) == {*result.tables, "mine"}


@pytest.mark.parametrize("name", ["steps.csv", "items.csv"])
def test_a_table_that_the_user_has_edited_is_never_removed(tmp_path, results, name):
    results[0].save_tables(tmp_path)
    (tmp_path / name).write_text("my notes")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=name):
        results[1].save_tables(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_folder_without_a_list_takes_the_same_analysis_again_and_no_other(tmp_path, results):
    results[0].save_tables(tmp_path)
    (tmp_path / ".scalegauge").unlink()
    with pytest.raises(InputError, match="choose another folder"):
        results[1].save_tables(tmp_path)
    results[0].save_tables(tmp_path)
    assert tables_in(tmp_path) == set(results[0].tables)


def test_one_locked_file_leaves_the_folder_as_it_was(tmp_path, results, monkeypatch):
    results[0].save_tables(tmp_path)
    before, move = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.replace

    def locked(path, target):
        if "summary.csv" in (path.name, target.name):
            raise PermissionError(13, "The file is open in another program", str(path))
        return move(path, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(InputError, match=r"summary\.csv.*Nothing was written"):
        results[1].save_tables(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_write_protected_file_is_refused(tmp_path, results):
    (path := tmp_path / "a.csv").write_text("mine")
    path.chmod(0o444)
    with pytest.raises(InputError, match="write-protected"):
        results[1].save_scores(path)
    assert path.read_text() == "mine"
