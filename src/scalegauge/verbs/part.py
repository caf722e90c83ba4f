"""One topic's share of a result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from scalegauge.results import Section


@dataclass(frozen=True, kw_only=True)
class Part:
    """`methods` are sentences of the methods paragraph."""

    sections: Sequence[Section] = ()
    findings: Sequence[str] = ()
    cautions: Sequence[str] = ()
    methods: Sequence[str] = ()


def joined(parts: Sequence[Part]) -> dict[str, Any]:
    """As fields of a `Result`. Sections of one name become one table, in the place of the first."""
    sections: dict[str, Section] = {}
    for section in (section for part in parts for section in part.sections):
        if earlier := sections.get(section.name):
            section = replace(section, columns=pd.concat([earlier.frame, section.frame], ignore_index=True))
        sections[section.name] = section
    return {
        "sections": tuple(sections.values()),
        "findings": tuple(each for part in parts for each in part.findings),
        "cautions": tuple(each for part in parts for each in part.cautions),
        "methods": " ".join(each for part in parts for each in part.methods),
    }
