"""Tables and phrases for estimates with intervals, which several verbs report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scalegauge.contents import Section
from scalegauge.inference.intervals import Estimate
from scalegauge.words import coverage

NUMBERS = ("estimate", "se", "lower", "upper")


def estimate_columns(estimates: Sequence[Estimate]) -> dict[str, Any]:
    numbers = {name: np.array([getattr(each, name) for each in estimates], float) for name in NUMBERS}
    return {"name": [each.name for each in estimates]} | numbers


def coefficients_section(estimates: Sequence[Estimate], confidence: float, meanings: Mapping[str, str]) -> Section:
    columns = estimate_columns(estimates) | {"describes": [meanings[each.name] for each in estimates]}
    return Section("coefficients", f"Coefficients, with {coverage(confidence)} intervals", columns)
