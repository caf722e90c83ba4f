"""Estimates to tidy tables and sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scalegauge.arrays import Floats, Mask
from scalegauge.inference.significance import holm
from scalegauge.results import Role, Section
from scalegauge.survey.design import Design
from scalegauge.survey.estimates import MOST_COMPARED, Estimate
from scalegauge.verbs.estimate.groupings import Grouping
from scalegauge.words import count, coverage, listing

SHARE = "share="
BRIEF = ("name", "group", "estimate", "se", "lower", "upper", "n")


@dataclass(frozen=True)
class Block:
    """Every statistic in the subgroups of one grouping."""

    grouping: Grouping
    estimates: Sequence[Estimate]
    respondents: Floats  # a subgroup without any is left out

    def names(self, chosen: Mask) -> list[str]:
        return [self.grouping.names[index] for index in np.flatnonzero(chosen)]


def _stacked(parts: Sequence[Mapping[str, NDArray[Any]]]) -> pd.DataFrame:
    return pd.DataFrame({column: np.concatenate([part[column] for part in parts]) for column in parts[0]})


def estimates_frame(blocks: Sequence[Block], confidence: float) -> pd.DataFrame:
    """A row for each statistic in each subgroup, subgroup by subgroup."""
    parts = []
    for block in blocks:
        each, shown = block.estimates, block.respondents > 0
        lower, upper = zip(*(one.interval(confidence) for one in each), strict=True)
        by_statistic = {
            "name": [np.full(len(shown), one.name, object) for one in each],
            "group": [np.array(block.grouping.names, object)] * len(each),
            "estimate": [one.value for one in each],
            "se": [one.se for one in each],
            "lower": lower,
            "upper": upper,
            "n": [block.respondents.astype(int)] * len(each),
            "df": [one.freedom for one in each],
            "design_effect": [one.design_effect for one in each],
        }
        parts.append({column: np.array(values).T[shown].ravel() for column, values in by_statistic.items()})
    return _stacked(parts)


def differences_frame(blocks: Sequence[Block], confidence: float, freedom: float) -> pd.DataFrame:
    """Each pair of subgroups within a grouping."""
    parts = []
    for block in blocks:
        names = np.array(block.grouping.names, object)
        for each in block.estimates if 1 < len(names) <= MOST_COMPARED else ():
            pairs = each.differences(confidence, freedom)
            shown = (block.respondents[pairs.first] > 0) & (block.respondents[pairs.second] > 0)
            columns = {
                "name": np.full(len(shown), each.name, object),
                "group": names[pairs.first],
                "versus": names[pairs.second],
                "estimate": pairs.value,
                "se": pairs.se,
                "lower": pairs.lower,
                "upper": pairs.upper,
                "df": pairs.freedom,
                "p": pairs.p,
                "p_holm": holm(pairs.p),
            }
            parts.append({column: values[shown] for column, values in columns.items()})
    return _stacked(parts) if parts else pd.DataFrame()


def role(frame: pd.DataFrame) -> Role:
    """A long table would bury the rest."""
    return "main" if len(frame) <= 20 else "detail"


def differences_sections(blocks: Sequence[Block], confidence: float, freedom: float) -> list[Section]:
    frame = differences_frame(blocks, confidence, freedom)
    if frame.empty:
        return []
    brief = ("name", "group", "versus", "estimate", "lower", "upper", "p_holm")
    caption = "Differences between subgroups (p_holm allows for the pairs compared on each statistic)"
    return [Section("differences", caption, frame, role(frame), brief)]


def design_counts(design: Design) -> dict[str, int]:
    """The design's lines of the summary."""
    layout, counts = design.layout, {}
    if len(layout.sizes) > 1:
        counts["n_strata"] = len(layout.sizes)
    if len(layout.stratum) < len(layout.psu):
        counts["n_psus"] = len(layout.stratum)
    if design.replicates:
        counts["n_replicates"] = len(design.replicates.scale)
    return counts | {"df": design.degrees_of_freedom}


def level_shares(estimates: pd.DataFrame) -> pd.DataFrame:
    """The shares of the `estimates` table, for plotting."""
    rows = estimates[estimates["name"].str.startswith(SHARE)]
    rows = rows.assign(level=rows["name"].str.removeprefix(SHARE))
    return rows[["group", "level", "estimate", "lower", "upper"]].reset_index(drop=True)


def group_cautions(
    blocks: Sequence[Block], sampled: Mask, why_blank: str = "one unit or PSU holds all the data"
) -> list[str]:
    """What was left out of the subgroups, and which of them have no standard error."""
    cautions = []
    for block in blocks:
        variable, domains = block.grouping.variable, block.grouping.domains
        if variable and (outside := int((sampled & (domains.codes == domains.count)).sum())):
            cautions.append(f"'{variable}' is blank for {count(outside, 'unit')}, counted in 'all' but in no subgroup.")
        if empty := block.names(block.respondents == 0):
            cautions.append(f"There are no respondents, and so no estimates, in {listing(empty)}.")
        if single := block.names((block.respondents > 0) & (block.estimates[0].freedom == 0)):
            cautions.append(f"The standard errors of {listing(single)} are blank: {why_blank}.")
        if domains.count > MOST_COMPARED:
            cautions.append(f"'{variable}' has over {MOST_COMPARED} subgroups, so their differences are not listed.")
    return cautions


def figure(value: float, se: float) -> str:
    """A number with the decimals that its standard error supports."""
    size = se if se > 0 else abs(np.nan_to_num(value)) / 1000 or 1
    places = max(0, 1 - int(np.floor(np.log10(size))))
    return f"{round(value, places) + 0.0:,.{places}f}" if places < 10 and abs(value) < 1e15 else f"{value:.4g}"


def with_interval(each: Estimate, confidence: float, unit: str = "") -> str:
    """The first subgroup's estimate in words: '3.16 (95% interval 2.99 to 3.33)'."""
    numbers = [float(values[0]) for values in (each.value, *each.interval(confidence))]
    value, lower, upper = (f"{n:.1%}" if each.kind == "share" else figure(n, each.se[0]) for n in numbers)
    return value + unit + ("" if np.isnan(each.se[0]) else f" ({coverage(confidence)} interval {lower} to {upper})")


def shares_finding(estimates: Sequence[Estimate], confidence: float) -> list[str]:
    shares = [each for each in estimates if each.name.startswith(SHARE)]
    parts = [f"'{each.name.removeprefix(SHARE)}' {with_interval(each, confidence)}" for each in shares]
    return [f"The population's shares are {listing(parts, most=6, quote=False)}."] if parts else []


def contrast_findings(blocks: Sequence[Block], name: str, confidence: float, freedom: float) -> list[str]:
    """For each grouping, how the statistic `name` differs between its subgroups."""
    findings, words = [], name.replace("_", " ")
    for block in blocks:
        each, shown = next(each for each in block.estimates if each.name == name), block.respondents > 0
        names, values = block.names(shown), each.value[shown]
        if len(names) == len(shown) == 2 and not np.isnan(each.se).any():
            pair = each.differences(confidence, freedom)
            rising = pair.value[0] >= 0
            limits = (pair.value, pair.lower, pair.upper) if rising else (-pair.value, -pair.upper, -pair.lower)
            value, lower, upper = (figure(n[0], pair.se[0]) for n in limits)
            findings.append(
                f"The {words} is {value} higher for '{names[int(rising)]}' than for '{names[1 - int(rising)]}' "
                f"({coverage(confidence)} interval {lower} to {upper})."
            )
        elif len(names) > 1:
            ends = [
                f"{figure(values[end], each.se[shown][end])} in '{names[end]}'"
                for end in (values.argmin(), values.argmax())
            ]
            findings.append(f"The {words} runs from {ends[0]} to {ends[1]}.")
    return findings
