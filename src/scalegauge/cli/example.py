"""`scalegauge example NAME`: simulate a study, show its commands, and run them."""

import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pandas as pd

from scalegauge.cli.flags import Outputs
from scalegauge.cli.outputs import check_outputs, deliver, show
from scalegauge.errors import InputError
from scalegauge.files import checked_folder, whole_file
from scalegauge.report.terminal import Heading, lines, paragraph
from scalegauge.results import Result
from scalegauge.simulate.example import Example
from scalegauge.words import command_line


def _write(frame: pd.DataFrame, data: Path, others: list[Path]) -> None:
    content = frame.convert_dtypes().to_csv(index=False, lineterminator="\n").encode()
    if data.is_file() and data.stat().st_size == len(content) and data.read_bytes() == content:
        return  # the example has run here before, so the other files are its own too
    for path in (data, *others):
        if path.exists():
            raise InputError(f"'{path}' exists, and is not this example's file. Move it, or add --folder FOLDER.")
    with suppress(OSError):  # the write below says what is wrong
        checked_folder(data.parent).mkdir(exist_ok=True)
    with whole_file(data) as draft:
        draft.write_bytes(content)


def run_example(name: str, folder: str, outputs: Outputs, run: Callable[[list[str]], tuple[Result, Outputs]]) -> None:
    """`run` carries out one command line. The outputs are those of the last command."""
    example: Example = import_module(f"scalegauge.simulate.{name.replace('-', '_')}").EXAMPLE
    data = Path(folder, f"{name}.csv").expanduser()
    templates = [shlex.split(command.removeprefix("scalegauge ")) for command in example.commands]
    commands = [[word.format(data=data, stem=data.with_suffix("")) for word in words] for words in templates]
    saved = [word.format(stem=data.with_suffix("")) for words in templates for word in words if "{stem}" in word]
    check_outputs(outputs, [str(data), *saved])
    frame = example.simulate()
    _write(frame, data, [Path(path) for path in saved])

    def say(texts: list[str]) -> None:
        if outputs.json:
            print("\n".join(texts), file=sys.stderr)
        else:
            show([*texts, ""])

    say([*paragraph(example.description), *paragraph(f"The data are simulated: {len(frame):,} rows in '{data}'.")])
    for words in commands:
        say([Heading("$ " + command_line(["scalegauge", *words]))])
        result, _ = run(words)
        if words is not commands[-1] and not outputs.json:
            say(lines(result, outputs.details))
    truth = [example.beside_truth(frame, result)] if example.beside_truth else []
    cautions = ("The data are simulated.", *result.cautions)
    deliver(replace(result, sections=(*result.sections, *truth), cautions=cautions), outputs)
