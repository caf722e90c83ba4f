"""The command: flags, exit statuses, outputs and examples."""

import io
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Literal, Unpack, get_args

import pytest
from made_up_results import AWKWARD, plain

import scalegauge as sg
from scalegauge import progress
from scalegauge.cli import main
from scalegauge.cli import progress as bars
from scalegauge.cli.commands import ExampleName
from scalegauge.options import Data, FileOptions, Names, Numbers, options_of
from scalegauge.verbs.wrapper import verb
from scalegauge.words import flag

SCHOOLS = "reliability schools.csv --items enjoy like more boring --reverse boring --cluster school"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stand_in(monkeypatch):
    """Put a verb in the place of `calibrate` that does `work`, and keeps its options."""

    def install(work=lambda: None):
        @verb
        def calibrate(
            data: Data,
            *,
            items: Names = None,
            cuts: Numbers = None,
            person: str | None = None,
            model: Literal["pcm", "rsm"] = "pcm",
            reference: Mapping[str, str] | None = None,
            scales: Mapping[str, Sequence[str]] | None = None,
            priors: Mapping[str, float] | None = None,
            robust: bool = True,
            save: str | None = None,
            **file: Unpack[FileOptions],
        ) -> sg.Result:
            """Stand in.

            Args:
                model: The model.
            """
            work()
            return plain(AWKWARD, provenance={})

        monkeypatch.setitem(vars(sg), "calibrate", calibrate)

    return install


def raising(error):
    def work():
        raise error

    return work


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (
            "- --items a b,c [1] None --person none",
            {"data": "-", "items": ["a", "b,c", "[1]", "None"], "person": "none"},
        ),
        ("f --cuts -9 99 --cuts=-.5", {"cuts": [-9, 99, -0.5]}),
        ("f --items None", {"items": ["None"]}),
        ("f --reference mode=visit form=a=b", {"reference": {"mode": "visit", "form": "a=b"}}),
        ("f --scales joy=a,b --priors mean=2", {"scales": {"joy": ["a", "b"]}, "priors": {"mean": 2}}),
        ("--no-robust f --header-row 3", {"data": "f", "robust": False, "header_row": 3, "model": "pcm"}),
    ],
)
def test_flags_become_the_verbs_options(stand_in, capsys, words, options):
    stand_in()
    assert main(["calibrate", *words.split(), "--json"]) == 0
    used = json.loads(capsys.readouterr().out)["provenance"]["options"]
    assert {name: used[name] for name in options} == options


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("calibrat f", "Did you mean 'calibrate'?"),
        ("calibrate f --itms a", "--items"),
        ("estimate f --items a", "Unknown option: --items.\n"),
        ("calibrate --items a b f", "before the flags"),
        ("calibrate f --model x", "pcm"),
        ("calibrate f --header-row x", "--header-row"),
        ("calibrate f --person a --person b", "--person"),
        ("calibrate f --reference mode", "NAME=VALUE"),
        ("calibrate f --reference a=1 a=2", "twice"),
        ("calibrate f --priors mean=wide", "NAME=NUMBER"),
        ("calibrate f --report out.pdf", ".docx"),
        ("calibrate f --scores out.html", ".sav"),
        ("calibrate f --report nowhere/out.html", "does not exist"),
        ("calibrate data.xlsx --report ./data.xlsx", "is an input"),
        ("calibrate f --tables data.xlsx", "is a file"),
        ("calibrate f --report a.xlsx --scores a.xlsx", "named twice"),
        ("calibrate f --save a.md --report a.md", "named twice"),
    ],
)
def test_a_bad_command_is_refused_before_the_analysis(stand_in, capsys, tmp_path, words, said):
    stand_in(pytest.fail)
    (tmp_path / "data.xlsx").write_text("mine")
    assert main(words.split()) == 2
    out, error = capsys.readouterr()
    assert said in error and not out


@pytest.mark.parametrize(
    ("error", "status"),
    [(sg.InputError("x"), 2), (sg.FitError("x"), 3), (MemoryError(), 2), (KeyboardInterrupt(), 130)],
)
def test_exit_statuses(stand_in, capsys, error, status):
    stand_in(raising(error))
    assert main(["calibrate", "f", "--json"]) == status
    out, said = capsys.readouterr()
    assert said and not out


def test_an_error_is_never_wrapped_or_styled(stand_in, capsys):
    stand_in(raising(sg.InputError("[bold] " + "long name " * 30 + "\x1b[2J\nFix it.")))
    main(["calibrate", "f"])
    assert capsys.readouterr().err == "Error: [bold] " + "long name " * 30 + "\\x1b[2J\nFix it.\n"


def test_outputs_may_go_in_the_folder_that_tables_creates(stand_in, capsys, tmp_path):
    stand_in()
    assert main(["calibrate", "f", "--tables", "out", "--report", "out/a.md", "b.HTML"]) == 0
    assert "[bold] is reliable" in capsys.readouterr().out
    assert {"a.md", "b.HTML", "items.csv", "persons.csv"} < {path.name for path in tmp_path.rglob("*")}


@pytest.mark.parametrize(("watched", "patience", "shown"), [(True, 0, True), (True, 60, False), (False, 0, False)])
def test_progress_shows_only_for_long_work_on_a_terminal(stand_in, capsys, monkeypatch, watched, patience, shown):
    def work():
        with progress.steps("Refitting [bold]", 2) as advance:
            advance()
            advance()

    stand_in(work)
    screen = io.StringIO()
    screen.isatty = lambda: watched
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(bars, "PATIENCE", patience)
    assert main(["calibrate", "f", "--json"]) == 0
    assert ("Refitting [bold]" in screen.getvalue()) == shown
    assert json.loads(capsys.readouterr().out)["notes"]


@pytest.mark.parametrize("name", sg.VERBS)
def test_help_has_a_flag_and_a_text_for_every_option(capsys, name):
    function = getattr(sg, name)
    assert main([name, "--help"]) == 0
    out = capsys.readouterr().out
    for option in options_of(function).values():
        assert (option.name.upper() if option.positional else flag(option.name)) in out
        assert f"\n    {option.name}: " in function.__doc__


def test_the_overview_and_the_version(capsys):
    assert main([]) == main(["--version"]) == 0
    out = capsys.readouterr().out
    assert all(name in out for name in (*sg.VERBS, "example", "app", sg.__version__))


@pytest.mark.parametrize("name", get_args(ExampleName))
def test_each_example_runs(capsys, name):
    assert main(["example", name, "--json"]) == 0
    out, said = capsys.readouterr()
    assert "$ scalegauge " in said and "The data are simulated." in json.loads(out)["notes"]


@pytest.mark.parametrize("name", sg.simulate.__all__)
def test_a_simulator_is_not_hidden_by_its_module(name):
    assert getattr(import_module(f"scalegauge.simulate.{name}"), name) is getattr(sg.simulate, name)


def test_an_example_shows_a_command_that_repeats_it(capsys, tmp_path):
    assert main(["example", "schools"]) == main(["example", "schools"]) == 0
    shown = capsys.readouterr().out
    assert f"$ scalegauge {SCHOOLS}" in shown and "simulated truth" in shown
    assert main(SCHOOLS.split()) == 0
    assert capsys.readouterr().out.split("Summary")[0] in shown


def test_an_example_never_replaces_the_users_file(capsys, tmp_path):
    (tmp_path / "schools.csv").write_text("mine")
    assert main(["example", "schools"]) == 2
    assert "--folder" in capsys.readouterr().err and (tmp_path / "schools.csv").read_text() == "mine"
    assert main(["example", "schools", "--folder", "new"]) == 0


def test_a_run_from_standard_input_loads_nothing_slow_and_minds_no_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-X", "importtime", "-m", "scalegauge", "reliability", "-", "--items", "y*"]
    data = sg.simulate.schools().to_csv(index=False)
    done = subprocess.run(command, input=data, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert done.returncode == 141
    assert all(line.startswith("import time:") for line in done.stderr.splitlines())
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not loaded & {"matplotlib", "docx", "jinja2", "xlsxwriter", "scipy.stats", "scalegauge.irt", "rich.console"}


@pytest.mark.parametrize(
    ("words", "analyses", "said"),
    [
        ("compare a.csv b.csv", "", "no score"),
        ("plan --omega 7", "", "no score"),
        ("run study.toml", "{verb = 'plan', omega = 7}", "no score"),
        ("run study.toml", "{verb = 'calibrate', data = 'a.csv'}, {verb = 'calibrate', data = 'b.csv'}", "different"),
    ],
)
def test_scores_that_cannot_be_had_are_refused_first(capsys, tmp_path, words, analyses, said):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).touch()  # the analysis itself would refuse these, in other words
    (tmp_path / "study.toml").write_text(f"format = 1\nanalysis = [{analyses}]")
    assert main([*words.split(), "--scores", "out.csv"]) == 2
    assert said in capsys.readouterr().err


def test_a_name_that_is_not_unicode_is_spelt_out_in_json(stand_in, capsys):
    stand_in()
    assert main(["calibrate", "caf\udce9.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["provenance"]["options"]["data"] == "caf\\udce9.csv"
