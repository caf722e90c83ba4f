"""Estimates to tidy tables and sentences."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from scalegauge.arrays import Mask
from scalegauge.contents import Role, Section
from scalegauge.survey.estimates import MOST_COMPARED, QUANTILE, SHARE, Estimate
from scalegauge.survey.subgroups import Block, Columns
from scalegauge.verbs.estimates import NUMBERS
from scalegauge.verbs.part import Part
from scalegauge.words import count, coverage, listing

BRIEF = ("name", "group", "estimate", "se", "lower", "upper", "n")
FEWEST_RANKED = 5  # respondents: smaller subgroups would hold the extremes by chance
T = TypeVar("T")


def _stacked(parts: Iterable[Columns]) -> pd.DataFrame:
    rows = list(parts)
    return pd.DataFrame({name: np.concatenate([part[name] for part in rows]) for name in (rows[0] if rows else ())})


def estimates_frame(blocks: Sequence[Block], confidence: float) -> pd.DataFrame:
    return _stacked(block.rows(confidence) for block in blocks)


def differences_frame(blocks: Sequence[Block], confidence: float, df: float) -> pd.DataFrame:
    return _stacked(rows for block in blocks for rows in block.differences(confidence, df))


def by_scale(scales: Mapping[str, T], frame_of: Callable[[T], pd.DataFrame], key: str = "scale") -> pd.DataFrame:
    frames = pd.concat({name: frame_of(each) for name, each in scales.items()}, names=[key])
    return frames.reset_index(level=0).reset_index(drop=True)


def headline(estimates: pd.DataFrame, score: str, quoted: Sequence[str], confidence: float) -> Section:
    """The rows for everyone that the findings quote: the shares, the quantiles, and those named."""
    names = estimates["name"]
    rows = estimates[(estimates["group"] == "all") & (names.isin(quoted) | names.str.startswith((SHARE, QUANTILE)))]
    rows = rows.assign(score=score).filter(["score", "scale", "name", *NUMBERS]).reset_index(drop=True)
    return Section("headline", f"The population, with {coverage(confidence)} intervals", rows)


def differences(blocks: Sequence[Block], name: str, confidence: float, df: float, of: str = "") -> Part:
    """All pairs of subgroups; and for each grouping, a finding on the statistic `name`."""
    frame, brief = differences_frame(blocks, confidence, df), ("name", "group", "versus", "estimate", "lower", "upper")
    role: Role = "main" if len(frame) <= 20 else "detail"  # a long table would bury the rest
    caption = "Differences between subgroups (Holm's p allows for the pairs compared on each statistic)"
    is_open = not frame.empty and (frame["se"].notna() & frame[["lower", "upper"]].isna().any(axis=1)).any()
    unbounded = "A blank limit of a difference is unbounded: too few of a subgroup's units lie beyond that quantile."
    return Part(
        cautions=[unbounded] * bool(is_open),
        sections=[Section("differences", caption, frame, role, (*brief, "p_holm"))] * (not frame.empty),
        findings=[_contrast(block, name, confidence, df, of) for block in blocks[1:] if name],
    )


def _contrast(block: Block, name: str, confidence: float, df: float, of: str) -> str:
    each, shown, words = block[name], block.respondents > 0, name.replace("_", " ") + of
    names = block.names(shown)
    if len(names) == len(shown) == 2 and not np.isnan(each.se).any():
        pair = {key: float(values[0]) for key, values in each.differences(confidence, df)[2].items()}
        rising = pair["estimate"] >= 0
        limits = sorted(pair[key] if rising else -pair[key] for key in ("lower", "estimate", "upper"))
        lower, value, upper = (figure(each, pair["se"]) for each in limits)
        return (
            f"The {words} is {value} higher for '{names[int(rising)]}' than for '{names[1 - int(rising)]}' "
            f"({coverage(confidence)} interval {lower} to {upper})."
        )
    ranked = np.flatnonzero(block.respondents >= FEWEST_RANKED)
    if len(ranked) < 2:
        return ""
    ends = ranked[[each.value[ranked].argmin(), each.value[ranked].argmax()]]
    low, high = (f"{figure(each.value[end], each.se[end])} in '{block.grouping.names[end]}'" for end in ends)
    among = f", among the {len(ranked):,} subgroups with {FEWEST_RANKED} or more respondents"
    return f"The {words} runs from {low} to {high}{among * (len(ranked) < len(names))}."


def level_shares(estimates: pd.DataFrame, key: str = "group") -> pd.DataFrame:
    """The shares of a table of estimates, for plotting."""
    rows = estimates[estimates["name"].str.startswith(SHARE)]
    rows = rows.assign(level=rows["name"].str.removeprefix(SHARE))
    return rows[[key, "level", "estimate", "lower", "upper"]].reset_index(drop=True)


def group_cautions(blocks: Sequence[Block], sampled: Mask, why_blank: str) -> list[str]:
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
    """A number with the decimals that its standard error supports. Without an error, it has no trailing zeros."""
    size = se if se > 0 else abs(np.nan_to_num(value)) / 1000 or 1
    places = max(0, 1 - int(np.floor(np.log10(size))))
    if places >= 10 or abs(value) >= 1e15:
        return f"{value:.4g}"
    text = f"{value:z,.{places}f}"
    return text if se > 0 or not places else text.rstrip("0").rstrip(".")


def with_interval(each: Estimate, confidence: float, unit: str = "", named: bool = True) -> str:
    """The first subgroup's estimate in words: '3.16 (95% interval 2.99 to 3.33)'."""
    numbers = [float(values[0]) for values in (each.value, *each.interval(confidence))]
    se = 0 if all(n.is_integer() for n in numbers) else each.se[0]  # as the quantiles of whole answers are
    value, lower, upper = (f"{n:.1%}" if each.kind == "share" else figure(n, se) for n in numbers)
    interval = f" ({f'{coverage(confidence)} interval ' * named}{lower} to {upper})"
    return value + unit + interval * (not np.isnan(each.se[0]))


def distribution_sentences(block: Block, confidence: float, unit: str = "") -> list[str]:
    """On the first subgroup's shares, and on its quantiles."""
    shares, quantiles = ([one for one in block.estimates if one.name.startswith(kind)] for kind in (SHARE, QUANTILE))
    levels = [
        f"'{one.name.removeprefix(SHARE)}' {with_interval(one, confidence, named=one is shares[0])}" for one in shares
    ]
    chances = [float(one.name.removeprefix(QUANTILE)) for one in quantiles]
    places = [
        f"the {'median' if chance == 0.5 else f'{coverage(chance)} quantile'} is {with_interval(one, confidence, unit)}"
        for chance, one in zip(chances, quantiles, strict=True)
    ]
    of_shares, of_places = (listing(own, most=6, quote=False) for own in (levels, places))
    return [f"The population's shares are {of_shares}."] * bool(levels) + [f"T{of_places[1:]}."] * bool(places)
