"""Several analyses as one: their tables and curves stacked, and what they have to say said once."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints
from scalegauge.contents import Columns, Section
from scalegauge.errors import ScalegaugeError
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.keys import Keys
from scalegauge.verbs.reliability.merging import MOST_NAMED, alike, concerning, merged, ranged, template
from scalegauge.words import decimal, listing

MOST_LISTED = 6
LEADING = ("headline", "scales", "correlations", "invariance", "latent_means", "fit")  # the others are details
_COEFFICIENT = re.compile(r"(?<!\d)\.\d|interval")


@dataclass(frozen=True)
class Outcome:
    """Of one scale in one group, whose scores belong to `rows`. They may be of a sum that the others do not share.

    Attributes:
        factors: The items of each of the scale's factors.
        nouns: What each score is called.
    """

    names: Mapping[str, str]
    part: Part
    rows: Ints
    is_comparable: bool = True
    error: ScalegaugeError | None = None
    factors: Sequence[Sequence[str]] = ()
    nouns: Mapping[str, str] = field(default_factory=dict)
    carried_over: float = 0.0

    @property
    def name(self) -> str:
        return " in ".join(self.names.values())


def score_columns(part: Part) -> dict[str, Floats]:
    """The columns of the `scores` table that do not just identify its rows."""
    tables = [section.columns for section in part.sections if section.name == "scores"]
    return {name: columns[name] for columns in tables for name in columns if name not in ("row", "cluster")}


def stacked(outcomes: Sequence[Outcome], joint: Sequence[Outcome], every: Keys) -> Part:
    """`joint` holds what concerns all the scales of a group."""
    done = [outcome for outcome in outcomes if not outcome.error]
    if not done and (error := outcomes[0].error):
        raise type(error)(f"{outcomes[0].name}: {error}")
    sections = {
        name: _side_by_side(done, every) if name == "scores" else _table(name, some)
        for some in (outcomes, joint)
        for name in dict.fromkeys(section.name for outcome in some for section in outcome.part.sections)
    }
    said = [
        {**own.names, "note": text}
        for own in (*outcomes, *joint)
        for kind in ("quotes", "findings", "remarks", "cautions")
        for text in getattr(own.part, kind)
    ]
    # An analysis that quotes nothing has items to reverse, which matters most.
    kinds = (
        [own for own in done if not own.part.quotes],
        [own for own in outcomes if own.error],
        [own for own in done if own.part.quotes],
    )
    urgent, failed, others = (merged(alike(_said(some, "findings")), len(outcomes)) for some in kinds)
    notes = [*_said(done, "remarks"), *_said(done, "cautions")]
    methods = [
        text if len(names) == len(done) else concerning(names, text) for text, names in alike(_said(done, "methods"))
    ]
    return Part(
        sections=[
            *(sections.pop(name) for name in LEADING if name in sections),
            *sections.values(),
            Section("notes", "All that each analysis has to say", pd.DataFrame(said), "rows"),
        ],
        quotes=[*urgent[:2], " ".join(_quotes(done))],
        findings=[*urgent[2:], *failed, *others],
        remarks=merged(alike(_said(joint, "remarks")), len(joint)),
        cautions=[
            *merged(alike([*_said(joint, "findings"), *_said(joint, "cautions")]), len(joint)),
            *merged([*ranged(notes).values()], len(done)),
        ],
        methods=[*methods, *(text for text, _ in alike(_said(joint, "methods")))],
        results=list(_results(done)),
        curves={
            name: partial(_curve, [(own.names, own.part.curves[name]) for own in done if name in own.part.curves])
            for name in dict.fromkeys(name for own in done for name in own.part.curves)
        },
        provenance={"analyses": [{**own.names, **own.part.provenance} for own in done]},
        draws=[replace(each, name=own.name) for own in done for each in own.part.draws],
    )


def _curve(curves: Sequence[tuple[Mapping[str, str], Callable[[], pd.DataFrame]]]) -> pd.DataFrame:
    return pd.DataFrame(stacked_columns([names for names, _ in curves], [curve() for _, curve in curves]))


def _quotes(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """A sentence for each score."""
    by_score: dict[str, list[tuple[float, str]]] = {}
    for own in outcomes:
        headline = next(section.columns for section in own.part.sections if section.name == "headline")
        for score, estimate in zip(headline["score"], headline["estimate"], strict=True):
            if np.isfinite(estimate):
                by_score.setdefault(own.nouns[score], []).append((estimate, f"{decimal(estimate)} ({own.name})"))
    for noun, lines in by_score.items():
        values = f"is {listing((text for _, text in lines), quote=False)}"
        if len(lines) > MOST_LISTED:
            values = f"runs from {min(lines)[1]} to {max(lines)[1]}"
        yield f"The reliability of the {noun} {values}."


def _results(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """What holds for all, but for its counts, is said once. Each coefficient is given."""
    counts = ranged(
        [(text, own.name) for own in outcomes for text in own.part.results if not _COEFFICIENT.search(text)]
    )
    shared = {key: text for key, (text, names) in counts.items() if len(names) == len(outcomes)}
    yield from shared.values()
    if len(outcomes) > MOST_NAMED:
        yield f"Each of the {len(outcomes):,} analyses was made on its own; the tables give their results."
        return
    for own in outcomes:
        if text := " ".join(text for text in own.part.results if template(text) not in shared):
            yield concerning([own.name], text)


def _said(outcomes: Sequence[Outcome], kind: str) -> list[tuple[str, str]]:
    """The findings run by importance: each analysis's first, then each one's second, and so on."""
    said = [(place, text, own.name) for own in outcomes for place, text in enumerate(getattr(own.part, kind))]
    return [line[1:] for line in (sorted(said, key=lambda line: line[0]) if kind in ("findings", "remarks") else said)]


def _table(name: str, outcomes: Sequence[Outcome]) -> Section:
    """An analysis that failed has blank lines of coefficients."""
    own = [next((section for section in outcome.part.sections if section.name == name), None) for outcome in outcomes]
    first, keys = next(filter(None, own)), tuple(outcomes[0].names)
    blank = {
        key: first.columns[key]
        for key in ("score", "name")
        if name in ("headline", "coefficients") and key in first.columns
    }
    columns = stacked_columns(
        [outcome.names for outcome in outcomes], [section.columns if section else blank for section in own]
    )
    role = "detail" if first.role == "main" and name not in LEADING else first.role
    return replace(first, columns=columns, role=role, brief=first.brief and keys + first.brief)


def stacked_columns(names: Sequence[Mapping[str, str]], tables: Sequence[Columns]) -> dict[str, Any]:
    """The tables one below the other, each with its `names` as further columns."""
    lengths = [max((len(table[column]) for column in table), default=0) for table in tables]
    columns = {key: np.repeat([own[key] for own in names], lengths) for key in names[0]}
    for column in dict.fromkeys(column for table in tables for column in table):
        pieces = [
            np.asarray(table[column]) if column in table else np.full(length, np.nan)
            for table, length in zip(tables, lengths, strict=True)
            if length
        ]
        columns[column] = np.concatenate(
            pieces or [np.empty(0)], dtype=object if any(own.dtype.kind in "OU" for own in pieces) else None
        )
    return columns


def _side_by_side(outcomes: Sequence[Outcome], every: Keys) -> Section:
    """One line for each row of the data: groups fill their own lines, and scales their own columns."""
    columns: dict[str, Floats] = {}
    for outcome in outcomes:
        for column, values in score_columns(outcome.part).items():
            name = f"{outcome.names['scale']}_{column}" if "scale" in outcome.names else column
            if name not in columns:
                columns[name] = np.full(len(every.rows), np.nan)
            if column == "answered" or outcome.is_comparable:
                columns[name][outcome.rows] = values
    return Section("scores", "Scores of each row", {"row": every.row_numbers} | columns, "rows")
