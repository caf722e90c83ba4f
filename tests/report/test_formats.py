"""Each format is read back by a parser that knows nothing of ours."""

import json
import re
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import docx
import lxml.html
import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_results import AWKWARD, CONTROL, plain, with_curves
from markdown_it import MarkdownIt
from rich.cells import cell_len

from scalegauge import InputError, Result
from scalegauge.contents import Section
from scalegauge.report.blocks import Bullets, Table
from scalegauge.report.cells import Column, cell, columns_of, panels, printable, shortened
from scalegauge.report.document import blocks_of
from scalegauge.report.html import notebook_view
from scalegauge.report.markdown import markdown
from scalegauge.report.terminal import to_text

NAMES = (*AWKWARD, CONTROL)
SPELT_OUT = (*AWKWARD, r"red\x1b[31m\x00\x07\u202e")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def web_texts(html):
    return [node.text_content() for node in lxml.html.fromstring(html).xpath("//h1|//h2|//h3|//p|//li|//td|//th")]


def texts_of(path):
    """The report's paragraphs and cells, as a reader sees them."""
    if path.suffix == ".docx":
        return ["".join(p.xpath(".//w:t/text()")) for p in docx.Document(path).element.xpath("//w:p")]
    if path.suffix == ".xlsx":
        sheets = pd.read_excel(path, None, header=None, engine="calamine").values()
        return [printable(value) for sheet in sheets for value in sheet.to_numpy().ravel() if pd.notna(value)]
    text = path.read_text("utf-8")
    return web_texts(MARKDOWN.render(text) if path.suffix == ".md" else text)


@pytest.mark.parametrize("ending", ["html", "docx", "xlsx", "md"])
def test_a_report_opens_with_the_findings_and_keeps_awkward_text(tmp_path, ending):
    plain(NAMES).report(path := tmp_path / f"report.{ending}")
    texts = texts_of(path)
    assert texts[:11] == [f"Analysis of {NAMES[0]}", "Findings", *(f"{name} is reliable." for name in SPELT_OUT)]
    assert all(texts.count(name) >= 2 for name in AWKWARD)  # as a cell, and as a column's heading
    assert "Omega was estimated by maximum likelihood." in texts
    assert plain().references[0] in texts
    assert f"Wording of {SPELT_OUT[-1]}" in texts
    assert not any("someone" in text for text in texts)


@given(st.text(st.sampled_from("\\`*_[]()<>|$&#~!-+=.1a: "), min_size=1, max_size=12).map(str.strip).filter(bool))
@settings(derandomize=True, max_examples=300, deadline=None)
def test_any_text_survives_markdown(text):
    assert web_texts(MARKDOWN.render(markdown([Bullets((text,))], ""))) == [text]


def test_symbols_are_typeset_but_not_inside_a_users_name():
    sentence = "Lai's omega_b = .18 for 'omega_b', chi-square(3) = 1.6, p = .659."
    assert (
        markdown([Bullets((sentence,))], "") == "- Lai's ω<sub>b</sub> = .18 for ‘omega_b’, χ²(3) = 1.6, *p* = .659.\n"
    )


def test_the_page_runs_nothing_and_fetches_nothing(tmp_path):
    with_curves(NAMES, only=["variance_by_level"]).report(tmp_path / "report.html")
    page = lxml.html.parse(tmp_path / "report.html")
    assert not page.xpath("//script|//link|//iframe")
    assert [address[:19] for address in page.xpath("//@src|//@href")] == ["data:image/svg+xml;"]


def test_the_notebook_view_is_a_fragment_that_computes_no_curve():
    result = plain(NAMES, curves={"information": pytest.fail})
    assert result._repr_html_() == notebook_view(result)
    assert "<script" not in notebook_view(result) and "<html" not in notebook_view(result)
    assert f"{NAMES[0]} is reliable." in web_texts(notebook_view(result))


def test_word_tables_are_in_apa_style(tmp_path):
    with_curves(NAMES, only=["coefficients"]).report(tmp_path / "report.docx")
    document = docx.Document(tmp_path / "report.docx")
    header, first = ([each.text for each in row.cells] for row in document.tables[0].rows[:2])
    assert header == ["Item", "Loading", "n", "p", "Estimate", "SE", "95% CI"]
    assert first[1:] == ["−0.500", "1,200", "< .001", "−0.500", "0.020", "[−0.540, −0.460]"]
    assert not document.element.xpath("//w:tblBorders/w:left|//w:tblBorders/w:insideV|//w:tblBorders/w:insideH")
    assert "Psychometrika, 47" in [run.text for each in document.paragraphs for run in each.runs if run.italic]
    assert len(document.inline_shapes) == 1


def test_excel_holds_numbers_at_full_precision_and_no_formula(tmp_path):
    result = plain(NAMES)
    result.report(tmp_path / "report.xlsx")
    items = pd.read_excel(tmp_path / "report.xlsx", "1 Items", header=2, engine="calamine")
    np.testing.assert_allclose(items["Loading"], result.tables["items"]["loading"], rtol=1e-14)
    with zipfile.ZipFile(tmp_path / "report.xlsx") as book:
        assert not any(re.search(b"<f[ >]", book.read(name)) for name in book.namelist() if "worksheets" in name)


def test_latex_escapes_every_special_character(tmp_path):
    with_curves(NAMES, only=["coefficients"]).report(tmp_path / "my paper.tex")
    text = (tmp_path / "my paper.tex").read_text("utf-8")
    assert r"\item \$x\_\{\$ is reliable." in text and r"\item {[}bold{]} is" in text and r"\input" not in text
    assert (tmp_path / re.search(r"includegraphics\[.*\]\{(.+)\}", text)[1]).read_bytes().startswith(b"%PDF")
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "my paper.tex"], cwd=tmp_path, check=True, capture_output=True)


def test_a_study_is_one_report_numbered_throughout(tmp_path):
    study = Result(title="Study", sections=(), findings=("Both work.",), parts=(plain(("a", "b")), plain(("c", "d"))))
    study.report(tmp_path / "study.md")
    texts = texts_of(tmp_path / "study.md")
    assert [text.split(".")[0] for text in texts if text.startswith("Table ")] == [f"Table {n}" for n in range(1, 9)]
    assert texts.index("Both work.") < texts.index("a is reliable.") < texts.index("c is reliable.")
    assert texts.count(plain().references[0]) == 1
    assert [part["notes"][0] for part in json.loads(study.to_json())["parts"]] == ["a is reliable.", "c is reliable."]
    assert "c is reliable." in repr(study)


def test_an_unknown_ending_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.html, \.docx, \.xlsx, \.md or \.tex"):
        plain().report(tmp_path / "report.pdf")


def test_the_terminal_fits_100_columns_and_loses_no_column():
    names = [f"満足 item_number_{number}" for number in range(60)]
    result = plain((*NAMES, *names, "very " * 40))
    for details in (False, True):
        text = to_text(result, details)
        assert max(map(cell_len, text.split("\n"))) <= 100
        assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", text)
        assert all(name in text for name in SPELT_OUT)
    assert "40 more rows" in repr(result) and "more rows" not in text
    assert all(text.count(name) >= 2 for name in names)
    assert repr(result).index("is reliable") < repr(result).index("loading") < repr(result).index("Twelve rows")


def test_a_wide_table_is_split_for_paper_with_its_row_names_repeated():
    frame = pd.DataFrame(np.arange(60).reshape(2, 30) + 0.5).add_prefix("C")
    result = plain(sections=(Section("wide", "Wide", pd.concat([pd.DataFrame({"item": ["a", "b"]}), frame], axis=1)),))
    parts = [columns for block in blocks_of(result) if isinstance(block, Table) for _, columns in block.parts()]
    assert [part[0].name for part in parts] == ["Item"] * len(parts) and len(parts) > 1
    assert [column.name for part in parts for column in part[1:]] == list(frame)


@pytest.mark.parametrize(
    ("name", "values", "printed"),
    [
        ("estimate", [0.12345, -0.0001, np.nan], ("0.123", "0.000", "–")),
        ("estimate", [3_687_177.53, 662.287, 0.25], ("3,687,178", "662.29", "0.250")),
        ("variance", [1.234e-7, 0.0], ("1.23e-07", "0")),
        ("variance", [2.5e15, np.inf], ("2.50e+15", "∞")),
        ("p", [0.0004, 0.0312, 1.0], ("< .001", ".031", "1.000")),
        ("se", [0.25, 0.0002, 0.0], ("0.250", "< 0.001", "0.000")),
        ("n", [12_000.0, np.nan], ("12,000", "–")),
        ("cluster", [2019.0, 7.0], ("2019", "7")),
        ("flagged", [True, False], ("yes", "no")),
    ],
)
def test_numbers_read_well(name, values, printed):
    assert columns_of(pd.DataFrame({name: values}))[0].cells == printed


@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300, allow_subnormal=False))
@settings(derandomize=True, deadline=None)
def test_a_number_on_its_own_keeps_two_digits(value):
    assert float(cell(value).replace(",", "")) == pytest.approx(value, rel=0.05, abs=0)


def test_json_is_strict_and_exact():
    values = np.r_[np.random.default_rng(0).normal(size=45_000) * 1e-9, np.nan, np.inf]
    frame = pd.DataFrame({"person": pd.array([*range(45_001), None], "Int64"), "estimate": values, "id": CONTROL})
    result = replace(plain(), sections=(*plain().sections[:2], Section("persons", "Persons", frame, "rows")))
    parsed = json.loads(result.to_json(), parse_constant=pytest.fail)
    rows = parsed["tables"]["persons"]
    assert [row["estimate"] for row in rows] == [*values[:-2], None, None]
    assert [repr(rows[7]["person"]), rows[-1]["person"], rows[0]["id"]] == ["7", None, CONTROL]
    assert [row["value"] for row in parsed["tables"]["summary"]] == [1200, -12345.678, None]
    assert parsed["notes"] == list(result.notes) and parsed["provenance"] == result.provenance


@given(st.lists(st.text("ab ", max_size=8), max_size=12), st.integers(12, 30))
@settings(derandomize=True)
def test_shortened_names_fit_and_stay_apart(middles, longest):
    texts = [f"{'In the last week ' * 2}{middle}{' at school' * 3}" for middle in middles]
    short = shortened(texts, longest)
    assert len(set(short)) == len(set(texts)) == len(set(zip(short, texts, strict=True)))
    assert all(len(text) <= longest for text in short)


def test_shortened_names_show_where_they_differ():
    texts = [f"In the last two weeks I felt {mood} for most of the day" for mood in ("sad", "tense")]
    assert shortened([*texts, "short"], 21) == ["In the …sad for most…", "In the …tense for mo…", "short"]


@pytest.mark.parametrize("number", range(10, 30))
def test_no_column_is_left_alone_in_a_continued_table(number):
    columns = [Column(str(place), ("1",), numeric=place > 0) for place in range(number)]
    parts = panels(columns, lambda _: 10, 100)
    assert [each for part in parts for each in part[1:]] == columns[1:]
    assert len(parts) == -(-(number - 1) // 9)
    assert all(2 < len(part) <= 10 for part in parts)


def test_reports_from_four_threads_are_whole_and_leave_the_users_settings(tmp_path):
    result, before = with_curves(list("abcde")), dict(matplotlib.rcParams)
    paths = [tmp_path / f"{number}.html" for number in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(result.report, paths))
    assert len({path.read_text("utf-8") for path in paths}) == 1
    assert dict(matplotlib.rcParams) == before


@pytest.mark.manual
@pytest.mark.parametrize(("ending", "kind"), [("docx", "html:XHTML Writer File"), ("xlsx", "html")])
def test_libreoffice_opens_the_report(tmp_path, ending, kind):
    replace(plain(AWKWARD), curves=with_curves(AWKWARD).curves).report(path := tmp_path / f"report.{ending}")
    command = [
        "soffice",
        f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
        "--headless",
        "--convert-to",
        kind,
    ]
    subprocess.run([*command, path.name], cwd=tmp_path, check=True, capture_output=True, timeout=120)
    page = lxml.html.parse(tmp_path / "report.html")
    cells = [cell.text_content().strip() for cell in page.xpath("//td")]
    assert all(name.strip() in cells for name in AWKWARD)
    assert "Omega was estimated by maximum likelihood." in page.getroot().text_content()
    assert ending == "xlsx" or page.xpath("//img")


def test_the_limits_of_an_interval_share_their_decimals():
    lower, upper = columns_of(pd.DataFrame({"lower": [0.006], "upper": [0.3226]}))
    assert (lower.cells, upper.cells) == (("0.006",), ("0.323",))


def test_a_tiny_share_at_the_floor_gets_no_more_decimals():
    assert columns_of(pd.DataFrame({"floor": [0.000318, 0.0]}))[0].cells == ("0.000", "0.000")
