"""One topic's share of a result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from scalegauge.contents import Draws, RowScores, Section, summary_section

MOST_FINDINGS = 5


class Part(NamedTuple):
    """Attributes:

    quotes, findings, remarks: What the numbers mean: the headline, what else matters, and what is good to know.
    methods, results: Sentences of the methods paragraph: those without the data's own numbers, and those with them.
    summary: Lines of the table `summary`. Those of `later_summary` are computed when that table is first read.
    """

    sections: Sequence[Section] = ()
    quotes: Sequence[str] = ()
    findings: Sequence[str] = ()
    remarks: Sequence[str] = ()
    cautions: Sequence[str] = ()
    methods: Sequence[str] = ()
    results: Sequence[str] = ()
    draws: Sequence[Draws] = ()
    summary: Mapping[str, float] = {}
    later_summary: Sequence[Callable[[], Mapping[str, float]]] = ()
    curves: Mapping[str, Callable[[], pd.DataFrame]] = {}
    provenance: Mapping[str, Any] = {}

    @classmethod
    def joined(cls, parts: Iterable["Part"]) -> "Part":
        by_field: Any = zip(cls(), *filter(any, parts), strict=True)
        return cls._make(
            reduce(or_, filter(None, own), {}) if isinstance(own[0], dict) else tuple(chain(*filter(None, own)))
            for own in by_field
        )


def joined(parts: Sequence[Part], scores: RowScores, n_used: int, *inputs: Path) -> dict[str, Any]:
    """As the fields of a `Result`, made from `n_used` rows of the data and from the other `inputs`.

    Sections of one name become one table, in the place of the first. A sentence is said once, and an empty one never.
    """
    whole, table, sections = Part.joined(parts), scores.source, dict[str, Section]()
    every = [*whole.sections, *[summary_section(whole.summary)] * bool(whole.summary)]
    for section in sorted(every, key=lambda own: (own.name != "headline") + (own.name == "summary")):
        if earlier := sections.get(section.name):
            section = replace(section, columns=pd.concat([earlier.frame, section.frame], ignore_index=True))
        sections[section.name] = section
    findings = _said(*whole.quotes, *whole.findings, *whole.remarks)
    return {
        "sections": tuple(sections.values()),
        "findings": findings[:MOST_FINDINGS],
        "cautions": _said(*findings[MOST_FINDINGS:], *whole.cautions),
        "methods": " ".join(_said(*whole.methods, *whole.results)),
        "provenance": {"rows_used": n_used, "rows_left_out": len(table) - n_used, **whole.provenance},
        "curves": whole.curves,
        "labels": table.labels,
        "row_scores": scores,
        "inputs": (*table.paths, *inputs),
    }


def _said(*sentences: str) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(sentences)))
