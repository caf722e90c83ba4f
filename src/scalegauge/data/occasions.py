"""The columns of --time to occasions: which rows share one, and where each lies in time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import dates
from scalegauge.data.groups import Groups, crossed, times_of
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.numerics.groups import first_rows, group_means, renumbered
from scalegauge.words import listing


@dataclass(frozen=True)
class Occasions:
    groups: Groups
    times: list[Floats] | str  # for each unit of time, the largest first, where each row lies; or why that is not known
    notes: tuple[str, ...] = ()


def occasions_of(table: Table, names: Sequence[str], person: Ints) -> Occasions:
    """`person` holds each row's code, or -1."""
    times, notes, dated = [], [], []
    for name in names:
        groups = table.groups(name)
        try:
            places = times_of(table.frame[name], groups)
            dated.append(places is not None and dates.are_dates(table.frame[name], groups.labels[:1].tolist()))
            if places is not None and not dated[-1] and (spelt := dates.in_numbers(places, name)):
                places, dated[-1] = spelt.days, True
                notes.append(f"The numbers in '{name}' were read as {spelt.meaning}.")
        except InputError:
            why = f"the dates in '{name}' can be read day first or month first (write them as 2024-03-01)"
            if _are_stamps(groups.codes, person):
                raise InputError(f"The occasions are not known: {why}.") from None
            return Occasions(table.groups(*names), why)
        if places is None or not np.isfinite(places).all():
            why = f"the labels in '{name}' have no order (number the occasions, or give dates)"
            return Occasions(table.groups(*names), why)
        times.append(np.append(places, np.nan)[groups.codes])
    placed = np.isfinite(times).all(axis=0) & (person >= 0)
    if dated[-1] and (times[-1] % 1 > 0).any() and _are_stamps(table.groups(*names).codes, person):
        is_clock = np.ptp(times[-1][placed]) < 1 and len(times) > 1
        stamps = np.floor(times[-2]) + times[-1] % 1 if is_clock else times[-1]
        return _from_stamps(np.where(placed, stamps, np.nan), person, names, notes)
    if len(times) == 2 and _inner_comes_first(times, person, placed):
        names, times = names[::-1], times[::-1]
        notes.append(f"The order of the rows shows that '{names[1]}' counts within '{names[0]}', so it was taken so.")
    return Occasions(table.groups(*names), times, tuple(notes))


def _are_stamps(occasion: Ints, person: Ints) -> bool:
    """Whether most rows have an occasion that hardly anybody shares."""
    shared = np.bincount(occasion[occasion >= 0])
    return bool(len(shared) and np.median(shared[occasion[occasion >= 0]]) < max(2, (person.max() + 1) / 5))


def _inner_comes_first(times: Sequence[Floats], person: Ints, placed: Mask) -> bool:
    """Prompts change from row to row where days do not, and a study has more days than a day has prompts."""
    follows = (np.diff(person) == 0) & placed[1:] & placed[:-1]
    changes = [np.count_nonzero(np.diff(own)[follows]) for own in times]
    return bool(changes[0] > 1.5 * changes[1] and len(np.unique(times[0][placed])) < len(np.unique(times[1][placed])))


def _from_stamps(stamps: Floats, person: Ints, names: Sequence[str], notes: list[str]) -> Occasions:
    rows = np.flatnonzero(~np.isnan(stamps))
    rows = rows[np.lexsort((stamps[rows], person[rows]))]
    who, hours = renumbered(person[rows])[0], np.arange(24)
    # A day starts at the quietest hour, so that neither a late answer nor another time zone splits it.
    answers = np.bincount((stamps[rows] % 1 * 24).astype(int), minlength=24)
    around = sum(np.roll(answers, shift) / abs(shift - 0.5) for shift in range(-2, 4)) / len(rows)
    start = np.lexsort((abs(hours - 4), np.round(around, 2)))[0]
    day, clock = np.divmod(stamps[rows] - start / 24, 1)
    firsts = day[first_rows(who)]
    together = np.mean(firsts <= np.quantile(firsts, 0.1) + 1) > 0.75
    day -= (firsts.min() if together else firsts[who]) - 1
    prompt = _prompts(renumbered(who * (int(day.max()) + 1) + day.astype(int))[0], clock)
    times = [np.full(len(stamps), np.nan) for _ in range(1 + (prompt.max() > 1))]
    for own, values in zip(times, (day, prompt), strict=False):
        own[rows] = values
    notes.append(
        f"The time stamps in {listing(names)} gave the occasions. A day starts at {start:02d}:00, and days count from "
        + ("the first of the study." if together else "each person's first.")
        + f" Each day's answers were matched, in their order, to the nearest of {prompt.max()} usual times."
        * (len(times) > 1)
    )
    parts = [Groups(np.nan_to_num(own, nan=0).astype(int) - 1, np.arange(1, int(np.nanmax(own)) + 1)) for own in times]
    return Occasions(crossed(parts), times, tuple(notes))


def _prompts(person_day: Ints, clock: Floats) -> Ints:
    """Each answer's prompt, from 1. Counting the answers would misplace all those after a missed prompt."""
    sizes = np.bincount(person_day)
    if np.mean(sizes > 1) < 0.1:
        return np.ones(len(clock), int)
    n_prompts = int(np.quantile(sizes, 0.99, method="higher"))
    rank = np.arange(len(clock)) - first_rows(person_day)[person_day]
    usual = np.quantile(clock, (np.arange(n_prompts) + 0.5) / n_prompts)
    for _ in range(10):
        missed = np.searchsorted((usual[1:] + usual[:-1]) / 2, clock) - rank
        missed = np.clip(missed, 0, np.maximum(n_prompts - sizes[person_day], 0))
        missed = np.maximum.accumulate(missed + person_day * n_prompts) - person_day * n_prompts
        prompt = np.minimum(rank + missed, n_prompts - 1)
        usual = np.sort(group_means(prompt, clock))
    return prompt + 1
