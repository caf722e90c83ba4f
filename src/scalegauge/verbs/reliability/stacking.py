"""Several analyses as one: their tables stacked, and what they have to say said once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints
from scalegauge.errors import ScalegaugeError
from scalegauge.results import Columns, Section
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.keys import Keys
from scalegauge.words import decimal, listing

MOST_NAMED = 12


@dataclass(frozen=True)
class Outcome:
    """Of one scale in one group, whose scores belong to `rows`. They may be of a sum that the others do not share."""

    names: Mapping[str, str]
    part: Part
    rows: Ints
    is_comparable: bool = True
    error: ScalegaugeError | None = None

    @property
    def name(self) -> str:
        return ", ".join(self.names.values())


def score_columns(part: Part) -> dict[str, Floats]:
    """The columns of the `scores` table that do not just identify its rows."""
    tables = [section.columns for section in part.sections if section.name == "scores"]
    return {name: columns[name] for columns in tables for name in columns if name not in ("row", "cluster")}


def stacked(outcomes: Sequence[Outcome], every: Keys) -> Part:
    done = [outcome for outcome in outcomes if not outcome.error]
    if not done and (error := outcomes[0].error):
        raise type(error)(f"{outcomes[0].name}: {error}")
    names = dict.fromkeys(section.name for outcome in done for section in outcome.part.sections)
    sections = {name: _side_by_side(done, every) if name == "scores" else _table(name, outcomes) for name in names}
    said = [
        {**own.names, "note": text}
        for own in outcomes
        for kind in ("quotes", "findings", "remarks", "cautions")
        for text in getattr(own.part, kind)
    ]
    results = [f"{own.name}: {' '.join(own.part.results)}" for own in done] if len(done) <= MOST_NAMED else []
    return Part(
        sections=[
            *sections.values(),
            Section("notes", "All that each analysis has to say", pd.DataFrame(said), "rows"),
        ],
        quotes=list(_quotes(sections["headline"].frame, [*done[0].names])),
        findings=_merged(outcomes, "findings"),
        cautions=[*_merged(done, "remarks"), *_merged(done, "cautions")],
        methods=_merged(done, "methods"),
        results=results or [f"Each of the {len(done):,} analyses was made on its own; the tables give their results."],
        provenance={"analyses": [{**own.names, **own.part.provenance} for own in done]},
        draws=[replace(each, name=own.name) for own in done for each in own.part.draws],
    )


def _quotes(headline: pd.DataFrame, keys: list[str]) -> Iterator[str]:
    """One sentence for all scores."""
    sentences = []
    for score, lines in headline.dropna(subset="estimate").groupby("score", sort=False):
        named = [
            f"{decimal(line['estimate'])} ({', '.join(line[keys])})"
            for _, line in lines.sort_values("estimate").iloc[[0, -1]].iterrows()
        ]
        values = f"is {named[0]}" if len(lines) == 1 else f"runs from {named[0]} to {named[1]}"
        sentences.append(
            f"For {str(score).replace('_', ' ').replace('centred', 'centred score')}s, reliability {values}."
        )
    yield " ".join(sentences)


def _merged(outcomes: Sequence[Outcome], kind: str) -> list[str]:
    """Texts that differ only in their first sentence, or in its numbers, become one."""
    alike: dict[str, tuple[str, dict[str, list[str]]]] = {}
    for outcome in outcomes:
        for text in getattr(outcome.part, kind):
            first, _, rest = text.partition(". ")
            firsts = alike.setdefault(rest or re.sub(r"[\d.,]+|s\b", "", first), (rest, {}))[1]
            firsts.setdefault(first + "." * bool(rest), []).append(outcome.name)
    merged = []
    for rest, firsts in alike.values():
        openings = [
            first if len(names) == len(outcomes) else f"{listing(names, quote=False)}: {first}"
            for first, names in firsts.items()
        ]
        more = f"And {len(openings) - MOST_NAMED:,} more, in the table notes." * (len(openings) > MOST_NAMED)
        merged.append(" ".join(filter(None, [*openings[:MOST_NAMED], more, rest])))
    return merged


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
    role = "detail" if first.role == "main" and name not in ("headline", "fit") else first.role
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
