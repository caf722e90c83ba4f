"""Tables and phrases for estimates with intervals, which several verbs report."""

from collections.abc import Mapping, Sequence

from scalegauge.contents import Section
from scalegauge.inference.intervals import Estimate
from scalegauge.words import coverage


def estimate_columns(estimates: Sequence[Estimate]) -> dict[str, list[str | float]]:
    return {
        column: [getattr(each, column) for each in estimates] for column in ("name", "estimate", "se", "lower", "upper")
    }


def coefficients_section(estimates: Sequence[Estimate], confidence: float, meanings: Mapping[str, str]) -> Section:
    columns = estimate_columns(estimates) | {"describes": [meanings[each.name] for each in estimates]}
    return Section("coefficients", f"Coefficients, with {coverage(confidence)} intervals", columns)
