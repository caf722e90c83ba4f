import shlex
import signal

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from simulated_answers import ITEMS, WORDS, likert

import scalegauge as sg
from scalegauge.cli import main

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>"
PUPILS = likert(400)


def upload(page, path, frame=None):
    if frame is not None:
        frame.to_csv(path, index=False)
    page.set_input_files("#upload", path)
    page.locator("#preview summary", has_text=path.name).wait_for()
    page.locator("#analyse.shiny-bound-input").wait_for()


def unfold(page, title):
    page.locator("details:not([open]) > summary:visible", has_text=title).click()


def typed(page, field, text):
    """Without Enter."""
    page.locator(f"#{field}-selectized").press_sequentially(text)


def pick(page, field, *names):
    """From what the field offers."""
    for name in names:
        page.locator(f"#{field}-selectized").focus()
        page.locator(f".selectize-dropdown:visible .option[data-value='{name}']").click()
    page.locator(f"#{field}-selectized").blur()


def picks(page, field):
    return page.evaluate(f"document.getElementById('{field}').selectize.items")


def analyse(page, expected):
    page.locator("#analyse").click()
    page.locator("#outcome").get_by_text(expected).first.wait_for()


def download(page, name, folder):
    with page.expect_download() as started:
        page.locator(f"#{name.replace('.', '_')}[href*='session']").click()
    started.value.save_as(folder / started.value.suggested_filename)
    return folder / started.value.suggested_filename


def in_force(page, name):
    page.locator(f"#in_force input[value='{name}']:checked").wait_for()


def test_from_upload_to_downloaded_report(page, tmp_path, monkeypatch, capsys):
    frame = PUPILS.rename(columns={"q4": MARKUP})
    upload(page, data := tmp_path / "my pupils.csv", frame.assign(q1=frame.q1.mask(frame.index == 5, 99), note=MARKUP))
    typed(page, "reliability_items", "q*\n")
    pick(page, "reliability_items", MARKUP)
    pick(page, "reliability_cluster", "school")
    analyse(page, "holds 99")

    page.locator(".problem button", has_text="Missing codes").first.click()
    assert "--" not in page.locator(".problem").text_content()
    page.keyboard.type("98 99")
    analyse(page, "Findings")
    assert page.locator(".report img").count() > 0
    assert page.locator("img[src='x']").count() == 0
    assert MARKUP in page.locator("#outcome").text_content()

    expected = sg.reliability(data, items=["q*", MARKUP], cluster=["school"], missing_codes=["98", "99"])
    expected.report(tmp_path / "expected.html")
    assert download(page, "report.html", tmp_path).read_text() == (tmp_path / "expected.html").read_text()
    assert download(page, "report.docx", tmp_path).read_bytes().startswith(b"PK")

    page.locator("#copy").click()
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(page.evaluate("navigator.clipboard.readText()"))[1:]) == 0
    # The last paragraph says how to get the other tables, which differs between the command and Python.
    assert capsys.readouterr().out.rpartition("\n\n")[0] == repr(expected).rpartition("\n\n")[0] != ""


def test_typing_counts_without_enter_and_a_removed_pattern_stays_away(page, tmp_path):
    upload(page, tmp_path / "a.csv", PUPILS)
    typed(page, "reliability_items", "q1:q3\n")
    page.keyboard.press("Backspace")
    typed(page, "reliability_items", "q1\n'q2' q4")
    typed(page, "reliability_cluster", "school")
    analyse(page, "--items q1 q2 q4 --cluster school")


def test_the_files_own_values_are_offered(page, tmp_path):
    worded = PUPILS.assign(**PUPILS[ITEMS].replace(dict(enumerate(WORDS, 1))), id=PUPILS.index // 2)
    upload(page, tmp_path / "a.csv", worded.assign(mode=np.resize(["web", "visit"], 400)))
    page.check("input[value=calibrate]")
    typed(page, "calibrate_items", "q*\n")
    pick(page, "calibrate_person", "id")
    pick(page, "calibrate_facets", "mode")
    pick(page, "calibrate_reference", "mode=visit")
    unfold(page, "Answers and rows")
    pick(page, "calibrate_levels", *WORDS)
    unfold(page, "Subscales")
    page.locator("[data-add=calibrate_subscales]").click()
    for row, name, items in [(1, "first", ITEMS[:2]), (3, "last", ITEMS[2:])]:
        page.fill(f"#calibrate_subscales_name_{row}", name)
        pick(page, f"calibrate_subscales_items_{row}", *items)
    analyse(page, '--reference mode=visit --subscales "first=q1,q2" "last=q3,q4" --levels')
    assert page.evaluate("Object.keys(document.getElementById('calibrate_reverse').selectize.options)") == ITEMS
    assert 201 in [table.locator("tr").count() for table in page.locator(".report table:visible").all()]


def test_a_change_marks_the_result_as_old_and_a_new_file_resets_how_to_read(page, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for name, frame in {"spring": PUPILS, "autumn": PUPILS.head(99).drop(columns="q4")}.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate([list(frame), *frame.to_numpy().tolist()]):
                sheet.write_row(row, 0, cells)
    upload(page, tmp_path / "a.xlsx")
    pick(page, "reliability_items", *ITEMS)
    analyse(page, "Findings")
    assert page.locator(".old").count() == 0
    unfold(page, "If the file is read wrongly")
    page.fill("#file_header_row", "1")
    pick(page, "file_sheet", "autumn")
    page.get_by_text("a.xlsx: 99 rows").wait_for()
    page.locator(".old").wait_for()
    page.locator("#reliability_items-selectized").wait_for()
    assert picks(page, "reliability_items") == ITEMS[:3]
    analyse(page, "--sheet autumn --header-row 1")
    page.locator(".old").wait_for(state="detached")
    pick(page, "reliability_cluster", "school")
    page.locator(".old").wait_for()

    (tmp_path / "b.csv").write_text("A title\n" + PUPILS.to_csv(index=False))
    upload(page, tmp_path / "b.csv")
    page.get_by_text("b.csv: 400 rows and 5 columns").wait_for()
    assert (page.input_value("#file_header_row"), picks(page, "file_sheet")) == ("", [])
    assert page.locator(".report").count() == 0


def drop(page, path):
    files = page.evaluate_handle(
        "([name, text]) => { const t = new DataTransfer(); t.items.add(new File([text], name)); return t; }",
        [path.name, path.read_text()],
    )
    page.dispatch_event("main", "drop", {"dataTransfer": files})


def test_the_calibration_in_force_is_named_chosen_and_removed(page, tmp_path):
    sg.calibrate(likert(300, seed=5), items=ITEMS, save=tmp_path / "saved.json")
    upload(page, tmp_path / "a.csv", PUPILS)
    drop(page, tmp_path / "saved.json")
    in_force(page, "saved.json")
    page.check("input[value=score]")
    analyse(page, "scalegauge score a.csv --calibration saved.json")

    upload(page, tmp_path / "b.csv", PUPILS)
    page.check("input[value=calibrate]")
    typed(page, "calibrate_items", "q1:q4")
    analyse(page, "scalegauge calibrate")
    in_force(page, "calibration.json")
    assert pd.read_csv(download(page, "scores.csv", tmp_path))[list(PUPILS)].equals(PUPILS)
    page.check("input[value=estimate]")
    analyse(page, "scalegauge estimate b.csv --calibration calibration.json")
    assert sg.score(PUPILS, calibration=download(page, "calibration.json", tmp_path)).tables["persons"].size

    page.check("input[value=outcome]")
    pick(page, "estimate_outcome", "q1")
    analyse(page, "--outcome q1")
    assert "--calibration" not in page.locator("#command").text_content()
    page.check("#estimate_of input[value=calibration]")
    assert not page.locator("#estimate_outcome-selectized").is_visible()

    page.check("input[value=calibrate]")
    typed(page, "calibrate_person", "nobody")
    analyse(page, "There is no column 'nobody'")
    in_force(page, "")
    page.check("input[value=estimate]")
    analyse(page, "No calibration is in force")
    page.check("#in_force input[value='saved.json']")
    analyse(page, "scalegauge estimate b.csv --calibration saved.json")
    page.locator("#remove_calibration").click()
    page.locator("#in_force input[value='saved.json']").wait_for(state="detached")
    page.locator(".old").wait_for()


def start_long_work(page, tmp_path):
    upload(page, tmp_path / "a.csv", PUPILS.assign(q1=PUPILS.q1.mask(PUPILS.index % 20 == 0)))
    typed(page, "reliability_items", "q*")
    typed(page, "reliability_cluster", "school")
    unfold(page, "More options")
    page.select_option("#reliability_interval", "bootstrap")
    page.fill("#reliability_replicates", "100000")
    page.locator("#analyse").click()
    page.locator("#step", has_text=" of ").wait_for()


@pytest.mark.parametrize("way", ["cancel", "reload", "new file"])
def test_long_work_shows_its_progress_and_can_be_left(page, tmp_path, way):
    start_long_work(page, tmp_path)
    if way == "cancel":
        page.locator("#cancel").click()
        page.locator("#status").wait_for(state="hidden")
    else:
        page.reload() if way == "reload" else None
        upload(page, tmp_path / "b.csv", PUPILS)
    if way == "reload":
        typed(page, "reliability_items", "q*")
    else:
        page.select_option("#reliability_interval", "delta")
    analyse(page, "Findings")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_server_stops_during_work_and_the_page_says_so(own_server, page, tmp_path, stop):
    psutil = pytest.importorskip("psutil")
    start_long_work(page, tmp_path)
    workers = psutil.Process(own_server.process.pid).children()
    own_server.process.send_signal(stop)
    assert own_server.process.wait(20) == 0
    assert workers
    assert not psutil.wait_procs(workers, 10)[1]
    page.get_by_text("scalegauge has stopped").wait_for()


def test_bayes(page, tmp_path):
    upload(page, tmp_path / "a.csv", sg.simulate.schools(40))
    typed(page, "reliability_items", "y*")
    unfold(page, "More options")
    page.check("#reliability_bayes")
    page.fill("#reliability_chains", "2")
    analyse(page, "--bayes --chains 2")


def test_a_refused_download_says_why(page, tmp_path):
    upload(page, tmp_path / "a.csv", PUPILS.assign(essay=PUPILS.index.map({30: "x" * 40_000})))
    typed(page, "reliability_items", "q*")
    analyse(page, "Findings")
    page.locator("#scores_xlsx[href*='session']").click()
    page.locator(".shiny-notification-error", has_text="Save it as .csv").wait_for()


@pytest.mark.parametrize("width", [390, 640, 1400])
def test_the_result_is_in_view_and_so_is_the_keyboards_focus(page, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 700})
    upload(page, tmp_path / "a.csv", PUPILS)
    page.locator("#upload").focus()
    for _ in range(14):
        page.keyboard.press("Tab")
        focused, button = page.locator(":focus").bounding_box(), page.locator("#analyse").bounding_box()
        assert 0 <= focused["y"] < 700
        assert focused == button or not button["y"] - focused["height"] < focused["y"] < button["y"] + button["height"]
    typed(page, "reliability_items", "q*")
    analyse(page, "Findings")
    page.wait_for_function("() => document.activeElement.id === 'outcome'")
    box = page.locator("#outcome").bounding_box()
    assert 0 <= box["y"] < 300
    assert box["width"] > 0.9 * min(width, 950)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
