"""`run`: the analyses of a study file, in one result."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import scalegauge
from scalegauge.contents import Section
from scalegauge.errors import ScalegaugeError
from scalegauge.files import FilePath
from scalegauge.numerics.parallel import parallel_map, workers
from scalegauge.results import Result
from scalegauge.verbs.run.study_file import FORMAT, Analysis, Earlier, Study, read_study
from scalegauge.verbs.wrapper import verb


@verb
def run(study: FilePath, *, jobs: int = 1, scheduler: str | None = None) -> Result:
    """Run the scales and analyses of a study file into one report.

    Args:
        study: The study file, in TOML. Its keys are the verbs' own options.
    """
    checked = read_study(Path(study).expanduser())
    with workers(jobs, scheduler):
        parts = _results(checked)
    # Only now, and on this machine, so that a study that fails leaves nothing behind.
    for analysis, part in zip(checked.analyses, parts, strict=True):
        for method, target in analysis.saves.items():
            getattr(part, method)(target)
    return Result(
        title=checked.title,
        sections=(_contents(checked),),
        findings=tuple(f"{part.title}: {part.findings[0]}" for part in parts if part.findings),
        provenance={"format": FORMAT},
        inputs=checked.inputs,
        parts=parts,
    )


def _results(study: Study) -> tuple[Result, ...]:
    """In rounds: each runs, side by side, the analyses whose earlier ones are done."""
    done: dict[str, Result] = {}
    while waiting := [each for each in study.analyses if each.name not in done]:
        ready = [each for each in waiting if all(needed.name in done for needed in each.values(Earlier))]
        tasks = [(each, {needed.name: done[needed.name] for needed in each.values(Earlier)}) for each in ready]
        done |= {part.title: part for part in parallel_map(_analyse, tasks, "Analyses")}
    return tuple(replace(done[each.name], inputs=study.inputs) for each in study.analyses)


def _analyse(task: tuple[Analysis, Mapping[str, Result]]) -> Result:
    analysis, earlier = task
    options = {key: _filled_in(value, earlier) for key, value in analysis.options.items()}
    try:
        result: Result = getattr(scalegauge, analysis.verb)(**options)
    except ScalegaugeError as error:
        raise type(error)(f"In '{analysis.name}': {error}") from None
    return replace(result, title=analysis.name)


def _filled_in(value: Any, earlier: Mapping[str, Result]) -> Any:
    if isinstance(value, list):
        return [_filled_in(each, earlier) for each in value]
    return earlier[value.name] if isinstance(value, Earlier) else value


def _contents(study: Study) -> Section:
    rows = [
        (each.name, each.verb, ", ".join(source.name for source in (*each.values(Path), *each.values(Earlier))))
        for each in study.analyses
    ]
    return Section("analyses", "The study's analyses", pd.DataFrame(rows, columns=["analysis", "verb", "inputs"]))
