"""What the page looks like around its forms. Users' text goes in as children of tags, which escape it."""

from collections.abc import Sequence

from htmltools import HTML, Tag, TagList
from shiny import ui
from shiny.ui import tags

from scalegauge.app.entries import Entries
from scalegauge.app.fields import fields_of
from scalegauge.app.form import control, folded
from scalegauge.app.outline import Outline
from scalegauge.words import count

QUESTIONS = {
    "reliability": ("Reliability", "How reliable is my sum score?"),
    "calibrate": ("Calibrate", "How hard is each item, and where does each person stand?"),
    "score": ("Score", "Where do new people stand on a calibration?"),
    "estimate": ("Estimate", "What is the population's mean, or its share at each level?"),
}
DOWNLOADS = {
    "report.html": "Web page",
    "report.docx": "Word",
    "report.xlsx": "Excel",
    "scores.csv": "Scores (CSV)",
    "scores.xlsx": "Scores (Excel)",
    "scores.sav": "Scores (SPSS)",
}
_NEEDS_CALIBRATION = (
    "input.verb === 'score' || input.verb === 'estimate' && input.estimate_of === 'calibration'"
    " || input.verb === 'calibrate' && input.calibrate_anchor"
)


def download_id(name: str) -> str:
    return name.replace(".", "_")


def page() -> Tag:
    """The page before a file is chosen."""
    verbs = {verb: tags.span(tags.b(name), tags.small(question)) for verb, (name, question) in QUESTIONS.items()}
    nothing = Entries("file", lambda _: None, Outline())
    steps = tags.aside(
        tags.h2("1. Your data"),
        _upload("upload", "Choose a file"),
        tags.div(
            folded("If the file is read wrongly", [control(each, nothing) for each in fields_of("file")]), id="reading"
        ),
        tags.h2("2. Your question"),
        ui.input_radio_buttons("verb", None, verbs),
        ui.panel_conditional(
            f"{_NEEDS_CALIBRATION} || output.has_calibration === 'yes'",
            tags.h2("Calibration"),
            ui.output_ui("calibrations"),
            _upload("calibration", "Add a saved one", accept=[".json", ".csv"]),
        ),
        ui.output_text("has_calibration").add_class("d-none"),
        ui.output_ui("forms"),
    )
    stopped = "scalegauge has stopped, or the connection to it was lost. Start it again, and reload this page."
    status = tags.div(
        tags.span(id="step"),
        tags.progress(id="bar"),
        ui.input_action_button("cancel", "Cancel", class_="btn-sm"),
        id="status",
        role="status",
        hidden=True,
    )
    return ui.page_bootstrap(
        ui.head_content(
            tags.meta(name="viewport", content="width=device-width, initial-scale=1"),
            tags.link(rel="stylesheet", href="static/app.css"),
            tags.link(rel="icon", href="data:,"),
            tags.script(src="static/app.js"),
        ),
        tags.div(stopped, id="stopped", class_="alert alert-danger", role="alert", hidden=True),
        tags.header("scalegauge"),
        tags.div(
            steps,
            tags.main(ui.output_ui("preview"), ui.output_ui("age"), ui.output_ui("outcome", tabindex=-1)),
            class_="columns",
        ),
        status,
        title="scalegauge",
        lang="en",
    )


def _upload(name: str, button: str, accept: list[str] | None = None) -> Tag:
    return ui.input_file(name, None, button_label=button, placeholder="or drop it on the page", accept=accept)


def forms(by_verb: dict[str, TagList]) -> TagList:
    """Only the chosen verb's form is shown."""
    panels = [ui.panel_conditional(f"input.verb === '{verb}'", form, data_form=verb) for verb, form in by_verb.items()]
    button = ui.input_action_button("analyse", "Analyse", class_="btn-primary", width="100%")
    return TagList(tags.h2("3. Your columns"), *panels, tags.div(button, class_="analyse"))


def calibrations(described: dict[str, str], in_force: str | None) -> TagList:
    if not described:
        return TagList(tags.p("There is none yet. Calibrate first, or add a saved one."))
    choices = {name: tags.span(tags.b(name), tags.small(source)) for name, source in described.items()}
    choose = ui.input_radio_buttons("in_force", "In force", {**choices, "": "None"}, selected=in_force or "")
    download = ui.download_button("calibration_json", "Download", class_="btn-sm")
    remove = ui.input_action_button("remove_calibration", "Remove", class_="btn-sm")
    return TagList(choose, tags.div(download, remove, class_="bar") if in_force else None)


def welcome() -> Tag:
    return tags.div(
        tags.h1("What do your questionnaire scores mean, and how far can you trust them?"),
        tags.p("Drop in a CSV, Excel, SPSS, Stata, SAS, R or Parquet file, pick its columns, and download the report."),
        tags.p("Your data stay on this computer: the page sends nothing anywhere."),
        class_="welcome",
    )


def problem(message: str) -> Tag:
    return tags.div(message, class_="alert alert-danger problem", role="alert")


def out_of_date() -> Tag:
    text = "This result is old: something has changed since it was made. Press Analyse to renew it."
    return tags.div(text, class_="alert alert-warning old", role="status")


def preview(name: str, outline: Outline, unfolded: bool) -> Tag:
    """The first rows as they were read, with what was assumed."""
    shown = outline.columns[: len(outline.top[0])]
    header = tags.tr(*(tags.th(column, title=outline.labels.get(column)) for column in shown))
    rows = tags.tbody(*(tags.tr(*map(tags.td, row)) for row in outline.top))
    title = f"{name}: {count(outline.n_rows, 'row')} and {count(len(outline.columns), 'column')}"
    table = tags.div(tags.table(tags.thead(header), rows, class_="table table-sm"), class_="rows", tabindex=0)
    return folded(title, [table, tags.ul(*map(tags.li, outline.notes))], unfolded)


def result_view(html: str, command: str, downloads: Sequence[str]) -> TagList:
    """The report, under the buttons that save it and the command that repeats it."""
    buttons = [ui.download_button(download_id(name), DOWNLOADS[name], class_="btn-sm") for name in downloads]
    copy = tags.button("Copy", type="button", id="copy", class_="btn btn-sm btn-default")
    return TagList(
        tags.div(tags.b("Download"), *buttons, class_="bar"),
        tags.div(tags.b("Repeat"), tags.code(command, id="command"), copy, class_="bar command"),
        tags.div(HTML(html), class_="report"),
    )
