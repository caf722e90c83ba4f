"""One topic's share of a result."""

from collections.abc import Sequence
from dataclasses import dataclass

from scalegauge.results import Section


@dataclass(frozen=True, kw_only=True)
class Part:
    """`methods` are sentences of the methods paragraph."""

    sections: Sequence[Section] = ()
    findings: Sequence[str] = ()
    cautions: Sequence[str] = ()
    methods: Sequence[str] = ()
