"""Run the analysis that the options call for on each scale and group, and stack the results in one set of tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Mask
from scalegauge.data import Table, against_the_rest, limits, wide_answers
from scalegauge.data.answers import AnswerOptions
from scalegauge.data.cells import written
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError, ScalegaugeError
from scalegauge.numerics.parallel import parallel_map
from scalegauge.results import Result, RowScores, Section
from scalegauge.verbs.reliability import linear
from scalegauge.verbs.reliability.model import check_pairs
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale, Source, prepare
from scalegauge.words import count, listing

MOST_GROUPS = 2_000


@dataclass(frozen=True)
class _Part:
    """One scale in one group. `keys` are the columns that tell its lines from the other parts'."""

    keys: Mapping[str, str]
    scale: Scale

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
    notes, known = list(answers.notes), NameIndex(answers.items, "item")
    groups = _groups(answers.table, request.by, notes)
    parts = []
    for name, patterns in scales.items():
        items, values = answers.items, answers.values
        if len(scales) > 1:
            items = tuple(known.select(patterns))
            values = values[:, [answers.items.index(item) for item in items]]
            notes += against_the_rest(items, values, list(answers.reversed))
        for group, chosen in groups.items():
            keys = {column: key for column, key in (("scale", name), ("group", group)) if key}
            source = Source(items, values, answers.table, table, answers.position, chosen())
            with _about(", ".join(keys.values())):
                parts.append(_Part(keys, prepare(source, request)))
    check_pairs(request.correlated, [part.scale.source.items for part in parts])
    if parts[0].keys:
        result = _stack(parts, parallel_map(partial(_analyse, request), parts, "Scales and groups"))
    else:
        result = _analyse(request, parts[0])
    return replace(result, cautions=(*notes, *result.cautions))


def _groups(table: Table, columns: Sequence[str], notes: list[str]) -> dict[str, Callable[[], Mask]]:
    """Each group's label, and a way to get its rows."""
    if not columns:
        return {"": lambda: np.ones(len(table), bool)}
    names, groups = [table.name(column) for column in columns], table.groups(*columns)
    limits.at_most(MOST_GROUPS, len(groups.labels), f"groups of {listing(names)}", "Check the columns of --by.")
    if blank := np.count_nonzero(groups.codes < 0):
        notes.append(f"Left out {count(int(blank), 'row')} in which {listing(names, last='or')} is blank.")
    if not len(groups.labels):
        raise InputError(f"{listing(names, last='or')} is blank in every row. Check the columns of --by.")
    return {
        f"{'/'.join(names)}={written(label)}": partial(np.equal, groups.codes, code)
        for code, label in enumerate(groups.labels)
    }


@contextmanager
def _about(name: str) -> Iterator[None]:
    """Say in an error which scale and group it is about."""
    try:
        yield
    except ScalegaugeError as error:
        raise type(error)(f"{name}: {error}" if name else str(error)) from None


def _analyse(request: Request, part: _Part) -> Result:
    with _about(part.name):
        result = _analysis_for(request)(part.scale, request)
    provenance = {**part.scale.record, **result.provenance}
    return replace(result, cautions=part.scale.notes + result.cautions, provenance=provenance)


def _stack(parts: Sequence[_Part], results: Sequence[Result]) -> Result:
    named = list(zip(parts, results, strict=True))
    keys = tuple(parts[0].keys)
    by_name: dict[str, list[Section]] = {}
    for part, result in named:
        for section in result.sections:
            frame = pd.concat([pd.DataFrame(dict(part.keys), index=section.frame.index), section.frame], axis=1)
            by_name.setdefault(section.name, []).append(replace(section, frame=frame))
    sections = {
        name: replace(
            own[0],
            frame=pd.concat([section.frame for section in own], ignore_index=True),
            role="detail" if own[0].role == "main" and name not in ("coefficients", "fit") else own[0].role,
            brief=own[0].brief and keys + own[0].brief,
        )
        for name, own in by_name.items()
    }
    sections["scores"], row_scores = _side_by_side(named)
    return Result(
        title=results[0].title,
        sections=tuple(sections.values()),
        findings=tuple(f"{part.name}: {result.findings[0]}" for part, result in named)
        + tuple(f"{part.name}: {text}" for part, result in named for text in result.findings[1:] if len(named) <= 4),
        cautions=tuple(f"{part.name}: {text}" for part, result in named for text in result.cautions),
        methods="\n\n".join(f"{part.name}: {result.methods}" for part, result in named),
        references=tuple(sorted({reference for result in results for reference in result.references})),
        provenance={"analyses": [{**part.keys, **result.provenance} for part, result in named]},
        row_scores=row_scores,
        draws=tuple(replace(each, name=part.name) for part, result in named for each in result.draws),
    )


def _side_by_side(named: Sequence[tuple[_Part, Result]]) -> tuple[Section, RowScores]:
    """One line for each row of the data: groups fill their own lines, and scales their own columns."""
    source = named[0][0].scale.source
    columns: dict[str, Floats] = {}
    for part, result in named:
        assert result.row_scores is not None
        frame = result.tables["scores"]
        for column in result.row_scores.columns:
            name = "_".join([*([part.keys["scale"]] if "scale" in part.keys else []), column])
            if name not in columns:
                columns[name] = np.full(len(source.values), np.nan)
            columns[name][part.scale.rows] = frame[column]
    frame = pd.DataFrame({"row": source.table.row_numbers} | columns)
    scores = Section("scores", "Scores of each row", frame, "rows")
    return scores, RowScores(source.original, "scores", tuple(columns), source.position)
