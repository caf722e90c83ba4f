"""What the page does for one user: her file, her calibrations, her analysis and its downloads."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from htmltools import TagChild, TagList
from shiny import App, Inputs, Outputs, Session, reactive, render, req, ui

from scalegauge.app import form, page
from scalegauge.app.calibrations import Calibrations
from scalegauge.app.entries import Entries, repeat_command
from scalegauge.app.fields import PARTS, fields_of
from scalegauge.app.outline import Outline
from scalegauge.app.workspace import Reply, Workspace
from scalegauge.errors import InputError


@dataclass(frozen=True)
class Call:
    verb: str
    data: Path
    options: dict[str, Any]

    @property
    def command(self) -> str:
        named = {name: value.name if isinstance(value, Path) else value for name, value in self.options.items()}
        return repeat_command(self.verb, self.data.name, named)


@dataclass(frozen=True)
class Outcome:
    """What became of pressing Analyse. A form that could not be read has no `call`."""

    call: Call | None
    reply: Reply


class PageSession:
    """The state of one page. Each `_serve` method connects a part of it to the browser."""

    def __init__(self, inputs: Inputs, outputs: Outputs, session: Session) -> None:
        self.inputs, self.outputs, self.session = inputs, outputs, session
        self.workspace = Workspace(lambda step: session.send_custom_message("progress", step))
        session.on_ended(self.workspace.close)
        self.data: reactive.Value[Path | None] = reactive.Value(None)
        self.outline: reactive.Value[Outline | None] = reactive.Value(None)
        self.calibrations = reactive.Value(Calibrations())
        self.outcome: reactive.Value[Outcome | None] = reactive.Value(None)
        self.task = reactive.ExtendedTask(self._work)
        for serve in (self._serve_file, self._serve_forms, self._serve_calibrations, self._serve_analysis):
            serve()
        for name in page.DOWNLOADS:
            outputs(id=page.download_id(name))(self._download(name))

    def _read(self, name: str) -> Any:
        return self.inputs[name]() if self.inputs[name].is_set() else None

    def _entries(self, name: str) -> Entries:
        return Entries(name, self._read, self.outline() or Outline())

    async def _work(self, job: str, arguments: Reply, then: Callable[[Reply], object]) -> tuple[Any, Reply]:
        return then, await self.workspace.ask(job, **arguments)

    def _start(self, then: Callable[[Reply], object], job: str, **arguments: Any) -> None:
        """The newest work is the only one wanted."""
        self._stop()
        self.task.invoke(job, arguments, then)

    def _stop(self) -> None:
        self.task.cancel()
        if self.workspace.is_busy:
            self.workspace.abandon()

    def _serve_file(self) -> None:
        @reactive.effect
        @reactive.event(self.inputs.upload)
        def receive() -> None:
            self.outcome.set(None)
            try:
                self.data.set(self.workspace.receive(self.inputs.upload()))
            except InputError as error:
                self.outline.set(Outline(problem=str(error)))

        @reactive.effect
        def read() -> None:
            if (path := self.data()) is None:
                return
            self.outline.set(None)
            try:
                file = Entries("file", self._read, Outline()).options()
            except InputError as error:
                self.outline.set(Outline(problem=str(error)))
                return
            with reactive.isolate():
                self._start(lambda reply: self.outline.set(Outline(**reply)), "outline", path=path, file=file)

        @reactive.effect
        def finish() -> None:
            then, reply = self.task.result()
            with reactive.isolate():
                then(reply)

        @render.ui
        def preview() -> TagChild:
            outline, path = self.outline(), self.data()
            if outline and outline.problem:
                return page.problem(outline.problem)
            if path is None:
                return page.welcome()
            return page.preview(path.name, outline, unfolded=self.outcome() is None) if outline else None

    def _serve_forms(self) -> None:
        @render.ui
        def forms() -> TagChild:
            outline = self.outline()
            if outline is None or outline.problem:
                return None
            with reactive.isolate():
                return page.forms({verb: TagList(*form.verb_form(self._entries(verb))) for verb in PARTS})

        @reactive.effect
        async def offer() -> None:
            forms = [self._entries(name) for name in ("file", self.inputs.verb()) if name in ("file", *PARTS)]
            offered = {
                field.id: each.offered(field) for each in forms for field in fields_of(each.form) if field.source
            }
            await self.session.send_custom_message("offer", dict(offered))

        @reactive.effect
        @reactive.event(self.inputs.add_group)
        def add_group() -> None:
            for field in (field for verb in PARTS for field in fields_of(verb) if field.id == self.inputs.add_group()):
                entries = self._entries(field.form)
                ui.insert_ui(form.group_row(field, entries, len(entries.group_rows(field)) + 1), f"#{field.id}")

    def _serve_calibrations(self) -> None:
        @reactive.effect
        @reactive.event(self.inputs.calibration)
        def receive() -> None:
            try:
                path = self.workspace.receive(self.inputs.calibration())
            except InputError as error:
                self.outcome.set(Outcome(None, {"problem": str(error)}))
            else:
                self._put_in_force(path, "Added from your computer")

        @reactive.effect
        @reactive.event(self.inputs.in_force)
        def choose() -> None:
            if (self.inputs.in_force() or None) != self.calibrations().in_force:
                self.calibrations.set(self.calibrations().choosing(self.inputs.in_force()))

        @reactive.effect
        @reactive.event(self.inputs.remove_calibration)
        def remove() -> None:
            self.calibrations.set(self.calibrations().removing())

        @render.ui
        def calibrations() -> TagChild:
            held, in_force = self.calibrations().held, self.calibrations().in_force
            return page.calibrations({name: source for name, (_, source) in held.items()}, in_force)

        @self.outputs(suspend_when_hidden=False)
        @render.text
        def has_calibration() -> str:
            return "yes" if self.calibrations().held else "no"

        @render.download_button(filename=lambda: self.calibrations().in_force or "")
        def calibration_json() -> str:
            return str(req(self.calibrations().path))

    def _put_in_force(self, path: Path, source: str) -> None:
        self.calibrations.set(self.calibrations().adding(path, source))
        if not self._read("estimate_outcome"):
            ui.update_radio_buttons("estimate_of", selected="calibration")

    def _call(self) -> Call:
        """What the form asks for now."""
        verb, data = self.inputs.verb(), self.data()
        if verb not in list(PARTS) or data is None or self.outline() is None:
            raise InputError("The file has not been read yet. Choose one, or wait for its first rows to appear.")
        options = self._entries(verb).options() | self._entries("file").options()
        is_anchored = verb == "calibrate" and self._read("calibrate_anchor")
        if verb == "score" or is_anchored or (verb == "estimate" and self._read("estimate_of") == "calibration"):
            if (path := self.calibrations().path) is None:
                raise InputError("No calibration is in force. Choose one under Calibration, add one, or calibrate.")
            options["anchor" if is_anchored else "calibration"] = path
        elif verb == "estimate" and "outcome" not in options:
            raise InputError("Pick the column to estimate in --outcome, or choose the trait under --calibration.")
        return Call(verb, data, options)

    def _serve_analysis(self) -> None:
        @reactive.effect
        @reactive.event(self.inputs.analyse)
        def analyse() -> None:
            self.outcome.set(None)
            try:
                self._analyse(self._call())
            except InputError as error:
                self.outcome.set(Outcome(None, {"problem": str(error)}))
            if self.inputs.verb() == "calibrate" and not self._read("calibrate_anchor"):
                self.calibrations.set(self.calibrations().choosing(None))  # superseded, even if the new one fails

        @reactive.effect
        @reactive.event(self.inputs.cancel)
        def cancel() -> None:
            self._stop()
            ui.notification_show("Cancelled.", duration=4)

        @render.ui
        def outcome() -> TagChild:
            if (shown := self.outcome()) is None:
                return None
            if shown.call is None or "problem" in shown.reply:
                return page.problem(shown.reply["problem"])
            downloads = [name for name in page.DOWNLOADS if name.startswith("report") or shown.reply["has_scores"]]
            return page.result_view(shown.reply["html"], shown.call.command, downloads)

        @render.ui
        def age() -> TagChild:
            if (shown := self.outcome()) is None or "problem" in shown.reply:
                return None
            try:
                return None if self._call() == shown.call else page.out_of_date()
            except InputError:
                return page.out_of_date()

    def _analyse(self, call: Call) -> None:
        saved = self.workspace.place(self.calibrations().free_name()) if call.verb == "calibrate" else None

        def show(reply: Reply) -> None:
            self.outcome.set(Outcome(call, reply))
            if saved and "problem" not in reply:
                self._put_in_force(saved, f"Made from {call.data.name} at {datetime.now():%H:%M:%S}")

        self._start(show, "view", call=[call.verb, call.data, call.options], calibration=saved)

    def _download(self, name: str) -> Any:
        @render.download_button(filename=name)
        async def content() -> AsyncIterator[bytes]:
            if (shown := self.outcome()) is None or (call := shown.call) is None:
                return
            path = self.workspace.place(name)
            reply = await self.workspace.ask("save", call=[call.verb, call.data, call.options], path=path)
            if "problem" in reply:
                ui.notification_show(reply["problem"], type="error", duration=None)
                raise InputError(reply["problem"])  # so that the browser keeps no empty file
            yield path.read_bytes()
            path.unlink()

        return content


def shiny_app() -> App:
    def server(inputs: Inputs, outputs: Outputs, session: Session) -> None:
        PageSession(inputs, outputs, session)

    return App(page.page(), server, static_assets={"/static": Path(__file__).parent / "static"})
