"""What the page looks like. Users' text goes in as children of tags, which escape it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from htmltools import HTML, Tag, TagChild, TagList
from shiny import ui
from shiny.ui import tags

from scalegauge.app.fields import FIRST, Field, fields_of, file_fields
from scalegauge.data import Table
from scalegauge.data.cells import written
from scalegauge.report.html import notebook_view
from scalegauge.results import Result
from scalegauge.words import count

QUESTIONS = {
    "reliability": ("Reliability", "How reliable is my sum score?"),
    "calibrate": ("Calibrate", "How hard is each item, and where does each person stand?"),
    "estimate": ("Estimate", "What is the population's mean, or its share at each level?"),
}
DOWNLOADS = {
    "report.html": "Web page",
    "report.docx": "Word",
    "report.xlsx": "Excel",
    "scores.csv": "Scores (CSV)",
    "scores.xlsx": "Scores (Excel)",
    "scores.sav": "Scores (SPSS)",
    "calibration.json": "Calibration",
}
PREVIEW_ROWS, PREVIEW_COLUMNS = 8, 60


def download_id(name: str) -> str:
    return name.replace(".", "_")


def page() -> Tag:
    """The page before a file is chosen."""
    verbs = {verb: tags.span(tags.b(name), tags.small(question)) for verb, (name, question) in QUESTIONS.items()}
    steps = ui.sidebar(
        tags.h2("1. Your data"),
        ui.input_file("upload", None, button_label="Choose a file", placeholder="or drop it here", width="100%"),
        _folded("If the file is read wrongly", [_input("file", field, ()) for field in file_fields()]),
        tags.h2("2. Your question"),
        ui.input_radio_buttons("verb", None, verbs, width="100%"),
        ui.output_ui("forms"),
        width=400,
        open="always",
    )
    head = ui.head_content(
        tags.link(rel="stylesheet", href="static/app.css"),
        tags.link(rel="icon", href="data:,"),
        tags.script(src="static/app.js"),
    )
    return ui.page_sidebar(
        steps, head, ui.output_ui("preview"), ui.output_ui("outcome"), title="scalegauge", fillable=False, lang="en"
    )


def _folded(summary: str, children: Sequence[TagChild]) -> Tag:
    return tags.details(tags.summary(summary), *children)


def _input(group: str, field: Field, columns: Sequence[str]) -> Tag:
    option = field.option
    name = f"{group}_{option.name}"
    label = option.name.replace("_", " ").capitalize()
    for short in ("icc", "psu", "fpc", "dif"):
        label = " ".join(short.upper() if word.lower() == short else word for word in label.split())
    default = "" if option.default in (None, ()) else str(option.default)
    match field.widget:
        case "columns":
            # Patterns such as q* can be typed in as well.
            most = 1 if option.shape == "one" else None
            settings: dict[str, Any] = {"create": True, "maxItems": most, "plugins": ["remove_button"]}
            control = ui.input_selectize(name, label, list(columns), multiple=True, options=settings, width="100%")
        case "choice":
            choices = field.choices if default else ["", *field.choices]
            several = option.shape == "several"
            control = ui.input_select(name, label, choices, selected=default, multiple=several, width="100%")
        case "switch":
            control = ui.input_checkbox(name, label, bool(option.default), width="100%")
        case "lines":
            control = ui.input_text_area(name, label, placeholder="One on each line", rows=2, width="100%")
        case "text":
            control = ui.input_text(name, label, placeholder=default, width="100%")
    return tags.div(control, tags.small(field.help), class_="field")


def forms(table: Table) -> TagList:
    """Each verb's fields for these columns. Only the chosen verb's are shown."""
    panels = []
    for verb, first in FIRST.items():
        inputs = {field.option.name: _input(verb, field, table.columns.names) for field in fields_of(verb)}
        in_view = [inputs.pop(name) for name in first if name in inputs]
        often = [inputs.pop(name) for name in ("missing_codes", "levels", "long", "weights") if name in inputs]
        if verb == "estimate":
            note = "In the place of an outcome. Without a file, the last calibration made on this page is used."
            upload = ui.input_file("calibration", "Calibration", accept=".json", width="100%")
            in_view.insert(1, tags.div(upload, tags.small(note), class_="field"))
        panels.append(
            ui.panel_conditional(
                f"input.verb === '{verb}'", *in_view, _folded("More options", [*often, *inputs.values()])
            )
        )
    button = ui.input_task_button("analyse", "Analyse", label_busy="Analysing...", width="100%")
    return TagList(tags.h2("3. Your columns"), *panels, tags.div(button, class_="analyse"))


def welcome() -> Tag:
    return tags.div(
        tags.h1("What do your questionnaire scores mean, and how far can you trust them?"),
        tags.p("Drop in a CSV, Excel, SPSS, Stata, SAS or Parquet file, pick its columns, and download the report."),
        tags.p("Your data stay on this computer: the page sends nothing anywhere."),
        class_="welcome",
    )


def problem(message: str) -> Tag:
    hint = tags.small("A name that starts with -- is a field on the left. Some are under More options.")
    return tags.div(
        tags.span(message), hint if "--" in message else None, class_="alert alert-danger problem", role="alert"
    )


def preview(name: str, table: Table, unfolded: bool) -> Tag:
    """The first rows as they were read, with what was assumed."""
    top = table.frame.iloc[:PREVIEW_ROWS, :PREVIEW_COLUMNS]
    header = tags.tr(*(tags.th(column, title=table.labels.get(column)) for column in top.columns))
    rows = [
        tags.tr(*(tags.td("" if pd.isna(cell) is True else written(cell)[:40]) for cell in row))
        for row in top.astype(object).itertuples(index=False)
    ]
    return tags.details(
        tags.summary(f"{name}: {count(len(table), 'row')} and {count(table.frame.shape[1], 'column')}"),
        tags.div(tags.table(tags.thead(header), tags.tbody(*rows), class_="table table-sm"), class_="rows"),
        tags.ul(*map(tags.li, table.notes)),
        open=unfolded,
    )


def result_view(result: Result, command: str, downloads: Sequence[str]) -> TagList:
    """The report, under the buttons that save it and the command that repeats it."""
    buttons = [ui.download_button(download_id(name), DOWNLOADS[name], class_="btn-sm") for name in downloads]
    copy = tags.button("Copy", type="button", id="copy", class_="btn btn-sm btn-default")
    return TagList(
        tags.div(tags.b("Download"), *buttons, class_="bar"),
        tags.div(tags.b("Repeat"), tags.code(command, id="command"), copy, class_="bar command"),
        tags.div(HTML(notebook_view(result, plots=True)), class_="report"),
    )
