"""One topic's share of a result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from scalegauge.contents import Draws, Section

MOST_FINDINGS = 5


@dataclass(frozen=True, kw_only=True)
class Part:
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
    summary: Mapping[str, float] = field(default_factory=dict)
    later_summary: Sequence[Callable[[], Mapping[str, float]]] = ()
    curves: Mapping[str, Callable[[], pd.DataFrame]] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Iterable["Part"]) -> "Part":
        joined = vars(cls())
        for part in parts:
            for name, own in vars(part).items():
                if own:
                    joined[name] = {**joined[name], **own} if isinstance(own, Mapping) else (*joined[name], *own)
        return cls(**joined)


def joined(parts: Sequence[Part]) -> dict[str, Any]:
    """As fields of a `Result`. Sections of one name become one table, in the place of the first."""
    sections: dict[str, Section] = {}
    whole = Part.joined(parts)
    for section in sorted(whole.sections, key=lambda own: (own.name != "headline") + (own.name == "summary")):
        if earlier := sections.get(section.name):
            section = replace(section, columns=pd.concat([earlier.frame, section.frame], ignore_index=True))
        sections[section.name] = section
    findings = (*whole.quotes, *whole.findings, *whole.remarks)
    return {
        "sections": tuple(sections.values()),
        "findings": findings[:MOST_FINDINGS],
        "cautions": (*findings[MOST_FINDINGS:], *whole.cautions),
        "methods": " ".join([*whole.methods, *whole.results]),
    }
