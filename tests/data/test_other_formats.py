import datetime
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from simulated_answers import ITEMS, WORDS, likert

import scalegauge as sg
from scalegauge import InputError
from scalegauge.data import covariate_matrix, limits, load, wide_answers

CLEAN = likert().assign(q1=lambda f: f.q1.mask(f.index % 9 == 4))
LABELS = dict(enumerate(WORDS, 1))


def values(data, **options):
    return wide_answers(load(data, [ITEMS, "school"]), items=ITEMS, **options).values


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place, 1, [None if pd.isna(cell) else cell for cell in row])
    return path


def open_document(frame, path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in rows_of(frame))
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr(
            "content.xml", f'<office:spreadsheet><table:table table:name="a">{rows}</table:table></office:spreadsheet>'
        )


def rows_of(frame):
    return [list(frame), *frame.to_numpy().tolist()]


@pytest.mark.parametrize(
    ("ending", "write"),
    [
        ("sav", pyreadstat.write_sav),
        ("zsav", lambda frame, path: pyreadstat.write_sav(frame, path, compress=True)),
        ("por", pyreadstat.write_por),
        ("dta", pyreadstat.write_dta),
        ("dta", lambda frame, path: frame.to_stata(path, version=114, write_index=False)),
        ("xpt", pyreadstat.write_xport),
        ("parquet", pd.DataFrame.to_parquet),
        ("XLSX", lambda frame, path: workbook(path, data=rows_of(frame))),
        ("ods", open_document),
        ("csv", pyreadstat.write_sav),
        ("xls", lambda frame, path: frame.to_csv(path, sep="\t", index=False)),
    ],
)
def test_every_format_gives_the_same_answers_and_damage_is_reported(tmp_path, ending, write):
    path = tmp_path / f"data.{ending}"
    write(CLEAN, path)
    np.testing.assert_array_equal(values(path), CLEAN[ITEMS])
    assert load(path).groups("school").labels.tolist() == list(range(15))
    path.write_bytes(path.read_bytes()[:12])
    with pytest.raises(InputError):
        values(path)


def test_the_sheet_and_the_row_that_hold_the_columns_are_found(tmp_path):
    data = [["Survey"], [], *rows_of(CLEAN)]
    path = workbook(tmp_path / "a.xlsx", notes=[["q1", "I like it"]], spring=data, autumn=rows_of(CLEAN.head(9)))
    np.testing.assert_array_equal(values(path), CLEAN[ITEMS])
    assert "'autumn' could also be meant" in load(path, [ITEMS]).notes[0]
    assert len(load(path, [ITEMS], sheet="Autumn")) == 9
    with pytest.raises(InputError, match="Did you mean 'spring'"):
        load(path, sheet="sprung")


def test_a_workbook_keeps_text_ids_dates_and_stored_numbers(tmp_path):
    days = [datetime.date(2024, 2, 1), datetime.date(2024, 1, 2)]
    rows = [["id", "day", "stored", "typed"], ["007", days[0], 1.234, "0,5"], [7, days[1], 2.345, "1,5"]]
    table = load(workbook(tmp_path / "a.xlsx", data=rows), ["id", "stored", "typed"])
    assert sorted(table.groups("id").labels) == ["007", "7"]
    assert np.diff(table.times("day")) == [30]
    assert [*table.numbers("stored"), *table.numbers("typed")] == [1.234, 2.345, 0.5, 1.5]


def test_cells_merged_downward_stand_in_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["class", "q1"])
        sheet.write_column("B2", [1, 2, 3, 4])
        sheet.merge_range("A2:A3", "5a")
        sheet.merge_range("A4:A5", "5b")
    assert load(tmp_path / "a.xlsx").groups("class").codes.tolist() == [0, 0, 1, 1]


def test_spss_user_missing_codes_and_labels(tmp_path):
    coded = CLEAN.assign(q1=CLEAN.q1.fillna(-98), sex=np.resize([1, 2, 9], 120), note=np.resize(["a", "x"], 120))
    pyreadstat.write_sav(
        coded,
        tmp_path / "a.sav",
        column_labels={"q1": "I like it"},
        missing_ranges={"q1": [{"lo": -99, "hi": -90}], "sex": [9], "note": ["x"]},
        variable_value_labels={"sex": {1: "male", 2: "female", 9: "unknown"}},
    )
    table = load(tmp_path / "a.sav", [ITEMS])
    np.testing.assert_array_equal(values(table), CLEAN[ITEMS])
    assert table.labels == {"q1": "I like it"}
    assert "13 values in 'q1'" in table.notes[0]
    assert table.take(np.array([4])).original.frame.q1[4] == -98
    assert table.groups("sex").labels.tolist() == ["male", "female"]
    assert table.groups("note").codes[:2].tolist() == [0, -1]
    assert covariate_matrix(table, ["sex"]).terms == ("sex=female",)


def test_a_code_labelled_as_no_answer_is_refused_until_declared(tmp_path):
    labels = {item: LABELS | {6: "Don't know"} for item in ITEMS}
    pyreadstat.write_dta(CLEAN.fillna(6).astype("int32"), tmp_path / "a.dta", variable_value_labels=labels)
    with pytest.raises(InputError, match=r"(?s)labels 'Don't know'.*--missing-codes 6"):
        values(tmp_path / "a.dta")
    for code in (6, "don’t know"):
        np.testing.assert_array_equal(values(tmp_path / "a.dta", missing_codes=[code]), CLEAN[ITEMS])
    np.testing.assert_array_equal(values(tmp_path / "a.dta", missing_codes=6, levels=WORDS[::-1]), 6 - CLEAN[ITEMS])


def test_value_labels_give_the_scale_for_reversing(tmp_path):
    pyreadstat.write_sav(CLEAN.clip(2, 5), tmp_path / "a.sav", variable_value_labels={"q2": LABELS | {99: "other"}})
    assert wide_answers(load(tmp_path / "a.sav"), items=ITEMS, reverse="q2").reversed == {"q2": 6}


def test_polars_and_arrow_tables():
    polars = pytest.importorskip("polars")
    arrow = pa.Table.from_pandas(CLEAN)
    for data in (arrow, polars.from_arrow(arrow), polars.from_arrow(arrow).lazy(), CLEAN.to_dict("list")):
        np.testing.assert_array_equal(values(data), CLEAN[ITEMS])
    ids = load(polars.DataFrame({"id": [2**60, 2**60 + 1, None], "q": [1, 2, 3]})).groups("id")
    assert ids.labels.tolist() == [2**60, 2**60 + 1]
    with pytest.raises(InputError, match="Give a path"):
        load(3)


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "category", "object", "string", "double[pyarrow]"])
def test_pandas_types_and_indexes_change_nothing_and_are_not_changed(dtype):
    frame = CLEAN.astype(dtype).set_index("school")
    before = frame.copy(deep=True)
    table = load(frame, [ITEMS, "school"])
    turned = wide_answers(table, items=ITEMS, reverse="q1").values
    np.testing.assert_array_equal(turned, CLEAN[ITEMS].assign(q1=6 - CLEAN.q1))
    np.testing.assert_array_equal(table.groups("school").codes, CLEAN.school)
    pd.testing.assert_frame_equal(frame, before)


def test_columns_named_by_numbers():
    assert wide_answers(load(CLEAN[ITEMS].to_numpy()), items=[0, "2:3"]).items == ("0", "2", "3")


def test_a_frame_that_still_holds_its_row_of_labels():
    frame = pd.concat([pd.DataFrame([["I like it", "b", "c", "d", "School"]], columns=CLEAN.columns), CLEAN])
    np.testing.assert_array_equal(values(frame), CLEAN[ITEMS])
    assert load(frame).labels["q1"] == "I like it"


def test_a_workbook_keeps_long_ids_and_the_flags_among_numbers(tmp_path):
    rows = [["id", "flag", "q"], [123456789012345, True, 1e-7], [123456789012346, 2, None]]
    table = load(workbook(tmp_path / "a.xlsx", data=rows))
    assert table.groups("id").labels.tolist() == [123456789012345, 123456789012346]
    assert table.numbers("flag").tolist() == [1, 2]
    np.testing.assert_array_equal(table.numbers("q"), [1e-7, np.nan])


@pytest.mark.parametrize("ending", ["xls", "sas7bdat"])
def test_formats_that_no_dependency_writes(tmp_path, ending):
    # CLEAN as CSV through `soffice --convert-to xls`, and as Stata through `readstat likert.dta likert.sas7bdat`.
    path = Path(__file__).parent / "files" / f"likert.{ending}"
    np.testing.assert_array_equal(values(path), CLEAN[ITEMS])
    (tmp_path / "misnamed.csv").write_bytes(path.read_bytes())
    assert load(tmp_path / "misnamed.csv").groups("school").labels.tolist() == list(range(15))
    (tmp_path / path.name).write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="cannot be read"):
        load(tmp_path / path.name)


def test_the_label_of_a_user_missing_code_is_no_end_of_the_scale(tmp_path):
    declared = {"missing_ranges": {"q1": [8]}, "variable_value_labels": {"q1": {1: "nie", 5: "immer", 8: "weiß nicht"}}}
    pyreadstat.write_sav(CLEAN.fillna(8), tmp_path / "a.sav", **declared)
    np.testing.assert_array_equal(values(tmp_path / "a.sav", reverse="q1")[:, 0], 6 - CLEAN.q1)


def test_a_duration_of_more_than_a_day_is_not_a_time_of_day(tmp_path):
    frame = pd.DataFrame({"took": [60.0, 27 * 3600], "at": [60.0, 3600], "name": "é"})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_format={"took": "TIME8", "at": "TIME8"})
    assert load(tmp_path / "a.sav", encoding="utf_8").frame.iloc[1].tolist() == [27 * 3600, datetime.time(1), "é"]


def test_a_cell_far_from_the_table_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EMPTY_CELLS", 1000)
    path = workbook(tmp_path / "a.xlsx", data=[*rows_of(CLEAN), *[[]] * 4878, [None] * 98 + [1]])
    with pytest.raises(InputError, match="row 5,000 and column 100"):
        load(path)


@pytest.mark.parametrize("name", ["labelled.rds", "several.rda"])
def test_r_files_keep_their_labels_and_the_order_of_their_factors(tmp_path, name):
    path = Path(__file__).parent / "files" / name
    table = load(path, ["often", "ranked"])
    found = wide_answers(table, items=["count", "flag", "ranked", "digits", "often"], missing_codes="none").values.T
    np.testing.assert_array_equal(
        np.nan_to_num(found, nan=-1), [[1, -1, 3, 4], [1, -1, 0, 1], [1, 3, -1, 2], [10, 2, 2, -1], [1, 2, -1, -1]]
    )
    assert (table.labels, table.groups("often").labels.tolist()) == ({"often": "Wie oft"}, ["nie", "oft"])
    assert (table.frame["name"][2], np.diff(table.times("day")).tolist()) == ("é", [1, 1, 1])
    with pytest.raises(InputError, match="--levels"):
        wide_answers(table, items="sorted")
    (tmp_path / name).write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"[Cc]annot (be )?read"):
        load(tmp_path / name)


def test_the_data_frame_of_an_r_file_is_found_or_named():
    path = Path(__file__).parent / "files" / "several.rda"
    assert load(path, ["b"]).numbers("b").tolist() == load(path, sheet="m").numbers("b").tolist() == [4, 5, 6]


def test_polars_categories():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"id": ["b", "a", None]}, schema={"id": polars.Categorical})
    groups = load(frame.with_columns(enum=polars.col("id").cast(polars.Enum(["b", "a"])))).groups("id", "enum")
    assert groups.labels[groups.codes[:2]].tolist() == ["b/b", "a/a"]


@pytest.mark.parametrize(("ending", "write"), [("sav", pyreadstat.write_sav), ("parquet", pd.DataFrame.to_parquet)])
def test_of_a_wide_file_only_the_used_columns_are_read_until_scores_need_the_rest(tmp_path, monkeypatch, ending, write):
    wide = pd.concat([pd.DataFrame(np.ones((120, 40))).add_prefix("x"), CLEAN], axis=1)
    write(wide, path := tmp_path / f"a.{ending}")
    monkeypatch.setattr(limits, "READ_WHOLE", 1000)
    assert load(path, ["q1:q4"], where="school>0").frame.shape == (112, 15)
    with pytest.raises(InputError, match="Did you mean 'school'"):
        sg.reliability(path, items=ITEMS, cluster="shcool")
    result = sg.reliability(path, items=ITEMS)
    result.save_scores(tmp_path / "scores.csv")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "scores.csv")[list(wide)], wide)
    result = sg.reliability(path, items=ITEMS)
    os.utime(path, (0, 0))
    with pytest.raises(InputError, match="has changed"):
        result.save_scores(tmp_path / "scores.csv")
