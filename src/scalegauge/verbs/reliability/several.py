"""Run the analysis that the options call for on each scale and group, and stack the results in one set of tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints
from scalegauge.data import Table, against_the_rest, limits, wide_answers
from scalegauge.data.answers import AnswerOptions, item_index
from scalegauge.data.cells import written
from scalegauge.errors import InputError, ScalegaugeError
from scalegauge.numerics.parallel import parallel_map
from scalegauge.results import Result, RowScores, Section
from scalegauge.verbs.reliability import linear
from scalegauge.verbs.reliability.keys import Keys
from scalegauge.verbs.reliability.model import check_pairs
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale, prepare
from scalegauge.words import count, listing, reversal_sentence

MOST_GROUPS = 2_000


@dataclass(frozen=True)
class _Part:
    """One scale in one group. `keys` are the columns that tell its lines from the other parts'."""

    keys: Mapping[str, str]
    scale: Scale
    lacking: Sequence[str]  # items that other groups answered, and this one did not
    reversed: Sequence[str]

    @property
    def name(self) -> str:
        return ", ".join(self.keys.values())


def _analysis_for(request: Request) -> Callable[[Scale, Request], Result]:
    # The other analyses are imported only when they are asked for, which keeps start-up short.
    if request.ordinal:
        from scalegauge.verbs.reliability import ordinal

        return ordinal.analyse
    if request.time or len(request.cluster) == 2:
        from scalegauge.verbs.reliability import diary

        return diary.analyse
    return linear.analyse


def analyse_scales(
    table: Table, scales: Mapping[str, Sequence[str]], request: Request, **reading: Unpack[AnswerOptions]
) -> Result:
    reading["items"] = list(dict.fromkeys(item for own in scales.values() for item in own))
    reading["whole_numbers"], reading["check_direction"] = request.ordinal, len(scales) == 1
    answers = wide_answers(table, **reading)
    notes = list(answers.notes)
    every = Keys.of(answers.table, request, answers.items)
    notes += every.time_notes
    groups = {
        name: every.take(rows) for name, rows in _groups(answers.table, request.by, every.cluster_names, notes)
    } or {"": every}
    parts, item_lists = [], []
    for name, patterns in scales.items():
        items, values = answers.items, answers.values
        if len(scales) > 1:
            items = tuple(item_index(table, answers.items, reading.get("long")).select(patterns))
            values = values[:, [answers.items.index(item) for item in items]]
            notes += against_the_rest(items, values, list(answers.reversed))
        item_lists.append(items)
        answered = set(np.array(items)[~np.isnan(values).all(axis=0)].tolist()) if request.by else set()
        turned = [item for item in answers.reversed if item in items]
        for group, own in groups.items():
            keys = {column: key for column, key in (("scale", name), ("group", group)) if key}
            with _about(keys):
                scale = prepare(items, values[own.rows] if group else values, own, request)
            parts.append(_Part(keys, scale, [item for item in scale.unanswered if item in answered], turned))
    check_pairs(request.correlated, item_lists)
    if parts[0].keys:
        result, rows = (
            _stack(parts, parallel_map(partial(_analyse, request), parts, "Scales and groups"), every),
            every.rows,
        )
    else:
        result, rows = _analyse(request, parts[0]), parts[0].scale.rows
    line = np.full(len(every.rows) + 1, -1)
    line[rows] = np.arange(len(rows))
    row_scores = RowScores(table, "scores", tuple(_scores(result)), line[answers.position])
    return replace(result, cautions=(*notes, *result.cautions), row_scores=row_scores)


def _groups(table: Table, columns: Sequence[str], clusters: Sequence[str], notes: list[str]) -> list[tuple[str, Ints]]:
    """Each group's label and rows."""
    if not columns:
        return []
    names, groups = [table.name(column) for column in columns], table.groups(*columns)
    if len(names) == 1 and names[0] in clusters:
        raise InputError(
            f"Column '{names[0]}' is both --by and --cluster, which leaves one cluster in each group. Leave out one."
        )
    limits.at_most(MOST_GROUPS, len(groups.labels), f"groups of {listing(names)}", "Check the columns of --by.")
    if not len(groups.labels):
        raise InputError(f"{listing(names, last='or')} is blank in every row. Check the columns of --by.")
    blank, *rows = np.split(np.argsort(groups.codes, kind="stable"), np.cumsum(np.bincount(groups.codes + 1))[:-1])
    if len(blank):
        notes.append(f"Left out {count(len(blank), 'row')} in which {listing(names, last='or')} is blank.")
    return [(f"{'/'.join(names)}={written(label)}", own) for label, own in zip(groups.labels, rows, strict=True)]


@contextmanager
def _about(keys: Mapping[str, str]) -> Iterator[None]:
    """Say in an error which scale and group it is about."""
    try:
        yield
    except ScalegaugeError as error:
        fix = "\nTo go on without this group, merge it with another or blank its label." * ("group" in keys)
        raise type(error)(f"{', '.join(keys.values())}: {error}{fix}" if keys else str(error)) from None


def _analyse(request: Request, part: _Part) -> Result:
    with _about(part.keys):
        result = _analysis_for(request)(part.scale, request)
    provenance = {"rows_used": len(part.scale.rows), "rows_left_out": part.scale.n_left_out, **result.provenance}
    notes = list(part.scale.notes)
    if part.lacking:
        notes.append(
            f"Without {listing(part.lacking)} this group's results describe a shorter sum than the others', so its "
            "scores are left blank. To compare the groups, name only the items that all answered."
        )
    methods = f"{result.methods} {reversal_sentence(part.reversed)}" if part.reversed else result.methods
    return replace(result, cautions=(*notes, *result.cautions), methods=methods, provenance=provenance)


def _stack(parts: Sequence[_Part], results: Sequence[Result], every: Keys) -> Result:
    named = list(zip(parts, results, strict=True))
    by_name: dict[str, list[tuple[_Part, Section]]] = {}
    for part, result in named:
        for section in (section for section in result.sections if section.name != "scores"):
            by_name.setdefault(section.name, []).append((part, section))
    sections = {name: _stacked(own) for name, own in by_name.items()}
    sections["scores"] = _side_by_side(named, every)
    return Result(
        title=results[0].title,
        sections=tuple(sections.values()),
        findings=tuple(f"{part.name}: {result.findings[0]}" for part, result in named)
        + tuple(f"{part.name}: {text}" for part, result in named for text in result.findings[1:] if len(named) <= 4),
        cautions=tuple(f"{part.name}: {text}" for part, result in named for text in result.cautions),
        methods="\n\n".join(f"{part.name}: {result.methods}" for part, result in named),
        provenance={"analyses": [{**part.keys, **result.provenance} for part, result in named]},
        draws=tuple(replace(each, name=part.name) for part, result in named for each in result.draws),
    )


def _stacked(own: Sequence[tuple[_Part, Section]]) -> Section:
    keys, first, lengths = tuple(own[0][0].keys), own[0][1], [len(section.frame) for _, section in own]
    frame = pd.concat([section.frame for _, section in own], ignore_index=True)
    for key in reversed(keys):
        frame.insert(0, key, np.repeat([part.keys[key] for part, _ in own], lengths))
    role = "detail" if first.role == "main" and first.name not in ("coefficients", "fit") else first.role
    return replace(first, columns=frame, role=role, brief=first.brief and keys + first.brief)


def _scores(result: Result) -> dict[str, Floats]:
    """The columns of the `scores` table that do not just identify its rows."""
    columns = next(section.columns for section in result.sections if section.name == "scores")
    return {name: columns[name] for name in columns if name not in ("row", "cluster")}


def _side_by_side(named: Sequence[tuple[_Part, Result]], every: Keys) -> Section:
    """One line for each row of the data: groups fill their own lines, and scales their own columns."""
    columns: dict[str, Floats] = {}
    for part, result in named:
        for column, values in _scores(result).items():
            name = "_".join([*([part.keys["scale"]] if "scale" in part.keys else []), column])
            if name not in columns:
                columns[name] = np.full(len(every.rows), np.nan)
            if column == "answered" or not part.lacking:
                columns[name][part.scale.rows] = values
    return Section("scores", "Scores of each row", {"row": every.row_numbers} | columns, "rows")
