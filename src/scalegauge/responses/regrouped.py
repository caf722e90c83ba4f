"""--testlets and --split: from a file's items to the model's, alike for a calibration and for new answers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Groups, Table, limits
from scalegauge.data.cells import folded, written
from scalegauge.data.groups import crossed_codes
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.irt.regrouping import Regrouping, Variant
from scalegauge.options import as_list
from scalegauge.responses.answered import Answered
from scalegauge.responses.units import Persons
from scalegauge.words import count, listing

MOST_GROUPS = 100
Column = tuple[Floats, Ints | None]  # an item's answers and, in long input, their rows


def asked_for(
    table: Table,
    answers: Answered,
    known: NameIndex,
    scales: Mapping[str, Sequence[float]],
    testlets: Mapping[str, Sequence[str]],
    split: Mapping[str, str],
    anchored: Collection[str],
) -> Regrouping:
    """`known` holds the file's items, and `scales` their ends. `anchored` splits' columns need not vary."""
    members = {str(name): known.select(as_list(patterns)) for name, patterns in testlets.items()}
    taken = [item for own in members.values() for item in own]
    if twice := [item for place, item in enumerate(taken) if item in taken[:place]]:
        raise InputError(f"{listing(twice)} is in two of --testlets. Put each item in one.")
    others = [item for item in known.names if item not in taken]
    for name, own in members.items():
        if len(own) < 2 or name in others:
            fault = "has the name of another item. Rename it" if name in others else "needs two items or more. Add one"
            raise InputError(f"The testlet '{name}' {fault}.")
        if silent := [item for item in own if np.isnan(scales[item][0])]:
            raise InputError(f"Nobody answered {listing(silent)}, so '{name}' has no sum. Take it out of --testlets.")
        width = int(sum(np.ptp(scales[item]) for item in own)) + 1
        limits.at_most(limits.CATEGORIES, width, f"categories in the testlet '{name}'", "Divide it in two.")
    whole, variants = NameIndex([*others, *members], "item or testlet"), dict[str, list[Variant]]()
    for pattern, column in split.items():
        name, levels = table.name(column), table.groups(column).labels
        if len(levels) < (1 if folded(name) in map(folded, anchored) else 2):
            raise InputError(f"'{name}' does not vary, so it cannot split '{pattern}'. Name another column in --split.")
        limits.at_most(MOST_GROUPS, len(levels), f"groups in '{name}'", "For --split, recode it into a few groups.")
        for item in whole.select([pattern]):
            if item in variants:
                raise InputError(f"--split names '{item}' twice. Give it one column.")
            variants[item] = [Variant(item, name, written(level)) for level in levels]
    return Regrouping(
        {name: {item: scales[item] for item in own} for name, own in members.items()},
        [variant for own in variants.values() for variant in own],
        {item: float(np.nanmean(answers.columns[answers.items.index(item)], dtype=float)) for item in taken},
    )


def standing_for(patterns: Sequence[str], items: Sequence[str], known: NameIndex, regrouping: Regrouping) -> Mask:
    """(items,): the model's items that patterns name, as testlets or through the file's items."""
    chosen = NameIndex([*known.names, *(name for name in regrouping.testlets if name not in known.names)], known.what)
    # A pattern means the file's items; a testlet goes by its name, or by all of its members.
    names = {name for each in patterns for name in known.matching(each) or chosen.select([each])}
    for name, members in regrouping.testlets.items():
        if name not in names and 0 < len(names.intersection(members)) < len(members):
            raise InputError(
                f"{listing(patterns)} takes in only a part of the testlet '{name}'. Name all of it, or none."
            )
    return regrouping.made_of(items, names)


def regrouped(
    answers: Answered, regrouping: Regrouping, table: Table, persons: Persons, facets: Sequence[str], notes: list[str]
) -> Answered:
    """A testlet takes the place of its first member, and a split item's variants take its place."""
    if not (regrouping.testlets or regrouping.variants):
        return answers
    rows: Sequence[Ints | None] = answers.rows or [None] * len(answers.items)
    found: dict[str, Column] = dict(zip(answers.items, zip(answers.columns, rows, strict=True), strict=True))
    rating = crossed_codes([Groups(persons.of_row, persons.labels), *map(table.groups, facets)])
    for name, members in regrouping.testlets.items():
        if absent := [item for item in members if item not in found]:
            if len(absent) < len(members):
                notes.append(f"Left out the testlet '{name}', since the data lack {listing(absent)}.")
            found = _replaced(found, list(members), {})
        else:
            total = _summed(name, regrouping, [found[item] for item in members], rating, notes)
            found = _replaced(found, list(members), {name: total})
    for item, column in regrouping.splits.items():
        if item in found:
            variants = [variant for variant in regrouping.variants if variant.item == item]
            groups = _group_of_rows(variants, table, persons, column in facets)
            found = _replaced(found, [item], _split(found[item], variants, groups, notes))
    columns, in_rows = [own for own, _ in found.values()], [own for _, own in found.values() if own is not None]
    return replace(answers, items=tuple(found), columns=columns, rows=answers.rows and in_rows)


def _replaced(found: dict[str, Column], old: list[str], new: dict[str, Column]) -> dict[str, Column]:
    parts = (new if item in old else {item: own} for item, own in found.items())
    return {name: own for part in parts for name, own in part.items()}


def _summed(name: str, regrouping: Regrouping, members: Sequence[Column], rating: Ints, notes: list[str]) -> Column:
    """In long input, `rating` says which rows belong together."""
    values = np.full((len(members), len(rating) + 1), np.nan)  # the last place takes rows that are left out later
    for own, (answers, rows) in zip(values, members, strict=True):
        if rows is not None and np.bincount(rating[rows] + 1)[1:].max(initial=0) > 1:
            raise InputError(
                f"Some person answered an item of the testlet '{name}' twice, so its sums are ambiguous.\nName the "
                "column in which those rows differ in --facets, or remove the copies."
            )
        own[np.s_[:-1] if rows is None else rating[rows]] = answers
    values[:, -1] = np.nan
    total, n_blank = values.sum(axis=0), np.isnan(values).sum(axis=0)
    mended, ends = (n_blank > 0) & (2 * n_blank <= len(members)), regrouping.testlets[name]
    total[mended] = _prorated(values[:, mended].T, np.array([[*ends[item], regrouping.means[item]] for item in ends]))
    for verb, own, why in (
        ("Prorated", mended, "with an item blank"),
        ("Left out", np.isnan(total) & (n_blank < len(members)), "with most items blank"),
    ):
        if own.any():
            notes.append(f"{verb} {count(int(own.sum()), 'set')} of answers to the testlet '{name}' {why}.")
    if members[0][1] is None:
        return total[:-1], None
    rows = np.concatenate([rows for _, rows in members if rows is not None])
    rows = np.sort(rows[np.unique(rating[rows], return_index=True)[1]])
    rows = rows[~np.isnan(total[rating[rows]])]
    return total[rating[rows]], rows


def _prorated(values: Floats, members: Floats) -> Floats:
    """Rounded sums, in which a blank lies as far from its item's mean as the row's answers do from theirs."""
    lowest, highest, means = members.T
    above = np.nansum(values - means, axis=1) / np.maximum(~np.isnan(values) @ (highest - lowest), 1)
    guesses = np.clip(means + np.outer(above, highest - lowest), lowest, highest)
    return np.where(np.isnan(values), guesses, values).sum(axis=1).round()


def _group_of_rows(variants: Sequence[Variant], table: Table, persons: Persons, is_facet: bool) -> Ints:
    """(rows,): the place among the `variants`, or -1."""
    (item, column, _), levels = variants[0], [variant.level for variant in variants]
    if not table.columns.matching(column):
        raise InputError(
            f"The calibration splits '{item}' by '{column}', and the data have no such column.\nAdd it, with the "
            f"calibration's groups: {listing(levels)}. Or take the item out of the data."
        )
    groups, codes = table.groups(column), table.groups(column).codes
    if not is_facet:
        fix = "If it belongs to the answers and not to the person, name it in --facets too."
        codes = np.append(persons.own_codes(groups, column, fix), -1)[persons.of_row]
    places = groups.places_among(levels)
    if new := list(map(written, groups.labels[places < 0])):
        raise InputError(
            f"The calibration has no steps of '{item}' for {column} {listing(new)}, only for {listing(levels)}.\n"
            "Recode those rows, or take the item out of the data."
        )
    return np.append(places, -1)[codes]


def _split(whole: Column, variants: Sequence[Variant], group_of_row: Ints, notes: list[str]) -> dict[str, Column]:
    (values, rows), (item, column, _) = whole, variants[0]
    group = group_of_row if rows is None else group_of_row[rows]
    if n_blank := np.count_nonzero((group < 0) & ~np.isnan(values)):
        notes.append(f"Left out {count(int(n_blank), 'answer')} to '{item}' for which '{column}' is blank.")
    members = {variant.name: group == place for place, variant in enumerate(variants)}
    if rows is None:
        return {name: (np.where(own, values, np.nan), None) for name, own in members.items()}
    return {name: (values[own], rows[own]) for name, own in members.items()}
