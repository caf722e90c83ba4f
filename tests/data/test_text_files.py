import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_answers import ITEMS, likert

from scalegauge import InputError
from scalegauge.data import limits, load, wide_answers

CLEAN = likert().assign(
    q2=lambda f: f.q2 + 0.25,
    q3=lambda f: f.q3.mask(f.index % 9 == 4),
    q4=lambda f: f.q4.mask(f.index % 7 == 3),
    name=lambda f: "École " + f.school.astype(str),
)[["name", *ITEMS]]
CSV = CLEAN.to_csv(index=False)
HEAD, BODY = CSV.split("\n", 1)
GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",")
QUALTRICS = "School,I like it,I enjoy it,I want more,It is fun\n" + ",".join(['"{""ImportId"":""QID1""}"'] * 5) + "\n"

SAME_DATA = {
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CSV.replace("\n", "\r").encode(),
    "doubled line ends": CSV.replace("\n", "\r\r\n").encode(),
    "byte order mark": CSV.encode("utf-8-sig"),
    "unicode text": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "semicolons and decimal commas": GERMAN.encode("cp1252"),
    "title with commas": ("Befragung, Frühjahr, 2024\n\n" + GERMAN).encode(),
    "title that matches the pattern": ("Questionnaire,,,,\n,,,,\n" + CSV).encode(),
    "export details": ("Exported,today\nBy,someone\n" + CSV).encode(),
    "separator line": ("sep=;\n" + GERMAN).encode(),
    "group names above": (",scale A,,scale B,\n" + CSV).encode(),
    "qualtrics": f"{HEAD}\n{QUALTRICS}{BODY}".encode(),
    "units": f"{HEAD}\n,points,points,points,points\n{BODY}".encode(),
    "header in capitals": f"{HEAD.upper().replace(',', ' ,')}\n{BODY}".encode(),
    "space for blank": CLEAN.to_csv(index=False, na_rep=" ").encode(),
    "NA for blank": CLEAN.to_csv(index=False, na_rep="NA").encode(),
    "SPSS's blank": CLEAN.to_csv(index=False, na_rep="#NULL!").encode(),
    "all quoted": CLEAN.to_csv(index=False, quoting=1).encode(),
    "space after commas": CSV.replace(",", ", ").encode(),
    "closing separators": CSV.replace("\n", ",\n").encode(),
    "closing separators in the data only": (HEAD + "\n" + BODY.replace("\n", ",\n")).encode(),
    "last blanks left off": CSV.replace(",\n", "\n").replace(",\n", "\n").encode(),
    "empty rows": CSV.replace("\nÉcole 3,", "\n,,,,\n  \n\nÉcole 3,").encode() + b",,,,\n\n",
    "header repeated": CSV.replace("\nÉcole 3,", f"\n{HEAD}\nÉcole 3,", 1).encode(),
    "totals": (CSV + ",,,,\nTotal,361,380,300,310\nSource: made up for a test,,,,\n").encode(),
    "row names": (HEAD + "\n" + CLEAN.to_csv(header=False)).encode(),
    "index column": CLEAN.to_csv().encode(),
    "spaces": CLEAN.to_csv(index=False, sep=" ", na_rep="NA").encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=(), name="data.csv", **file):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name, wanted, **file)

    return read


@pytest.mark.parametrize("kind", SAME_DATA)
@pytest.mark.parametrize("items", [ITEMS, ["q*"]])
def test_the_same_data_saved_in_another_way(read, kind, items):
    table = read(SAME_DATA[kind], [items, "name"])
    np.testing.assert_array_equal(wide_answers(table, items=items).values, CLEAN[ITEMS])
    groups = table.groups("name")
    assert list(groups.labels[groups.codes]) == list(CLEAN.name)


def test_a_plain_file_needs_no_note_and_an_export_says_what_was_assumed(read):
    assert read(CSV, [ITEMS]).notes == ()
    notes = " ".join(read(("Titel\n" + GERMAN).encode("cp1252"), [ITEMS]).notes)
    assert all(flag in notes for flag in ("--encoding", "--separator", "--decimal", "--header-row"))


def test_flags_override(read):
    text = "a|b\nx|y\nимя|n\nЯна|1.234\nИра|2.500\n"
    table = read(text.encode("cp1251"), ["n"], encoding="cp1251", separator="|", decimal=",", header_row=3)
    assert table.frame.to_dict("list") == {"имя": ["Яна", "Ира"], "n": [1234, 2500]}
    assert table.notes == ()


def test_the_wording_of_qualtrics_questions_becomes_their_labels(read):
    assert read(SAME_DATA["qualtrics"], [ITEMS]).labels["q2"] == "I enjoy it"


def test_a_first_row_of_worded_answers_is_not_taken_for_labels(read):
    assert len(read("id,a,b\np1,Never,Often\np2,Often,Always\np3,Always,Never\n", ["a", "b"])) == 3


@pytest.mark.parametrize(
    "ids", [["007", "7", "010"], ["1.1", "1.10", "2.5"], ["12E3", "12000", "5"], ["9" * 18, "9" * 17 + "8", "1"]]
)
def test_identifiers_stay_as_written(read, ids):
    groups = read("id,q\n" + "".join(f"{each},1\n" for each in ids), ["id"]).groups("id")
    assert list(groups.labels[groups.codes]) == ids


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('w,x\n"1,234.5",1\n20,1\n', [1234.5, 20]),
        ('w,x\n"1,234",0.5\n"2,000",1\n', [1234, 2000]),
        ("w;x\n1.234,5;1\n1\u00a0000;1\n", [1234.5, 1000]),
        ("w;x\n1.234;0,5\n2.000;1\n", [1234, 2000]),
        ("w;x\n1,234;1\n2,000;1\n", [1.234, 2]),
        ('w,x\n"1,5",1\n"−2,25",1\n', [1.5, -2.25]),
        ("w,x\n1.234,1\n2e-1,1\n", [1.234, 0.2]),
    ],
)
def test_spellings_of_numbers(read, text, expected):
    assert list(read(text, ["w"]).numbers("w")) == expected


def test_a_comma_that_could_mean_either_is_not_guessed(read):
    with pytest.raises(InputError, match="--decimal"):
        read('w,x\n"1,234",1\n"2,000",1\n', ["w"]).numbers("w")


def test_one_row_and_one_column(read):
    assert wide_answers(read("q1,q2\n1,\n", ["q1", "q2", "q3"]), items="q*").values.shape == (1, 2)
    np.testing.assert_array_equal(read("my score\n1\n\n3\n", ["my score"]).numbers("my score"), [1, np.nan, 3])


def test_one_column_with_decimal_commas(read):
    assert list(read("q1\n1,5\n2,25\n", ["q1"]).numbers("q1")) == [1.5, 2.25]


def test_a_last_row_with_nothing_but_an_id_is_a_person(read):
    assert len(read("id,q1,q2\n" + "Jo Li,1,2\n" * 3 + "Anna Maria de Jong,,\n", ["q*"])) == 4


def test_an_empty_row_among_nothing_but_answers_is_a_person(read):
    assert len(read("q1,q2\n1,2\n,\n2,1\n", [["q1", "q2"]])) == 3
    assert list(read("q1,w\n1,2\n,\n2,1\n", ["q1", "w"]).row_numbers) == [1, 3]


def test_names_that_hold_separators_quotes_and_line_breaks(read):
    table = read('Age, in years;"a ""b""\nc";Q1[SQ1]\n1;2;3\n4;5;6\n', ["Q1[SQ1]"])
    assert table.select(["Age, in years", 'a "b" c', "Q1[*"]) == ["Age, in years", 'a "b"\nc', "Q1[SQ1]"]


def test_columns_that_share_a_name_are_refused_only_when_they_differ_and_are_used(read):
    table = read("id,q1,q2,q2,id\n1,1,2,3,1\n2,2,3,4,2\n", ["q1", "id"])
    assert table.select(["id", "q1"]) == ["id", "q1"]
    for pattern in ("q2", "q*"):
        with pytest.raises(InputError, match="2 columns are named 'q2'"):
            table.select(pattern)


@pytest.mark.parametrize(
    ("content", "file", "message"),
    [
        ("", {}, "empty"),
        ("\n \n", {}, "empty"),
        ("q1,q2\n", {}, "no rows"),
        ("q1,q2\n1,2\n1,2,3\n", {}, "Row 3 .* 3 cells"),
        ('q1,q2\n1,"2\n3,4\n5,6\n', {}, "quotation mark"),
        ('q1,q2\n"1,2\n3,4\n5,6\n', {}, "quotation mark"),
        ("q1,q2\n1,2\n".encode("utf-16-le"), {}, "--encoding"),
        (bytes(range(256)), {}, "--encoding"),
        (CSV, {"encoding": "ascii"}, "--encoding"),
        (CSV, {"encoding": "klingon"}, "--encoding"),
        (CSV, {"separator": "::"}, "--separator"),
        (CSV, {"decimal": "x"}, "--decimal"),
        (CSV, {"header_row": -1}, "--header-row"),
        (CSV, {"header_row": 999}, "--header-row"),
    ],
)
def test_refusals(read, content, file, message):
    with pytest.raises(InputError, match=message):
        read(content, ["q1"], **file)


def test_paths_that_hold_no_data(read, tmp_path):
    read(CSV)
    for path, message in [("dada.csv", "Did you mean 'data.csv'"), (".", "directory"), ("x.pkl", "not read")]:
        with pytest.raises(InputError, match=message):
            load(tmp_path / path)


def test_standard_input_and_gzip(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode("utf-16"))))
    for table in (load("-", [ITEMS]), read(gzip.compress(CSV.encode()), name="data.csv.gz")):
        pd.testing.assert_frame_equal(table.frame, CLEAN, check_dtype=False)


def test_a_file_past_the_limit_is_refused_even_when_it_is_packed(read, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1500)
    for name, content in [("a.csv", CSV), ("a.csv.gz", gzip.compress(CSV.encode()))]:
        with pytest.raises(InputError, match="limit is 1,500"):
            read(content, name=name)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*',,;;\t"\n\n\r 0123.-é\0', "q1", "q2", "NA", "Total", "1/2/2024"]), max_size=40))
def test_any_text_is_read_or_refused_clearly(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("".join(pieces).encode())
    try:
        table = load(path, ["q*"])
        assert all(len(table.groups(name).codes) == len(table) for name in table.frame)
        assert len(wide_answers(table, items="q*").values) == len(table)
    except InputError as error:
        assert str(error).endswith((".", "?"))


def test_a_file_of_too_many_cells_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr("scalegauge.data.limits.CELLS", 1000)
    path = tmp_path / "large.csv"
    path.write_text("a,b,c\n" + "1,2,3\n" * 400)
    with pytest.raises(InputError, match="1,200 cells in the file"):
        load(path)


@pytest.mark.parametrize(
    "text", ["w;x\n24.377;1\n8.200;1\n", "w\tx\n24.377\t1\n950\t1\n", "w,x\n$24.377,1\n$8.200,1\n"]
)
def test_a_point_that_could_mean_either_is_not_guessed(read, text):
    with pytest.raises(InputError, match=r"(?s)24\.377.*--decimal comma"):
        read(text, ["w"])
    assert [read(text, ["w"], decimal=mark).numbers("w")[0] for mark in ("comma", "point")] == [24377, 24.377]
    assert read(text, ["x"]).frame["w"][0].endswith("24.377")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$30,000", "-$1,250", "$900"], [30000, -1250, 900]),
        (["30.000 €", "1.250 €", "900 €"], [30000, 1250, 900]),
        (["£1,234.50", None, "£7"], [1234.5, np.nan, 7]),
        (["1,234.5", "20", None], [1234.5, 20, np.nan]),
        (["12,5%", "100 %", "7%"], [12.5, 100, 7]),
    ],
)
def test_amounts(cells, expected):
    np.testing.assert_array_equal(load({"w": cells, "x": 1}, ["w"]).numbers("w"), expected)


def test_amounts_in_two_currencies_are_refused():
    with pytest.raises(InputError, match="should hold numbers"):
        load({"w": ["$5", "£5"]}, ["w"]).numbers("w")


def test_an_outcome_with_commas_is_never_taken_for_categories(read):
    with pytest.raises(InputError, match="--decimal point for the second"):
        read('w,x\n"65,442",1\n"64,995",1\n', ["w"])
    with pytest.raises(InputError, match="--decimal point for the second"):
        load({"w": ["65,442", "64,995"]}, ["w"])
