"""Identifiers to integer codes: persons, clusters, raters, strata, occasions."""

import datetime
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import dates
from scalegauge.data.cells import BLANKS, exact_zeros, folded, number, sound_text, written
from scalegauge.errors import InputError
from scalegauge.numerics.groups import combined_codes, first_rows, renumbered
from scalegauge.words import listing

_NATURAL_LABELS = 20_000  # among more labels, only a number at the end is ordered as a number


@dataclass(frozen=True)
class Groups:
    """Which group each row belongs to."""

    codes: Ints  # for each row, its place in `labels`, or -1 for a blank
    labels: NDArray[Any]  # as the user wrote them: numbers and dates in their order, text as in 'p2' < 'p10'
    merged: tuple[str, ...] = ()  # an example of spellings that were taken for one
    blanked: tuple[str, ...] = ()  # words such as 'NA' that were taken for blanks

    def places_among(self, levels: Sequence[str]) -> Ints:
        """(labels,): each one's place among saved `levels`, or -1. An exact spelling wins over case and spacing."""
        known = {key(level): place for key in (folded, str) for place, level in enumerate(levels)}
        return np.array([known.get(own, known.get(folded(own), -1)) for own in map(written, self.labels)], int)


def groups_of(column: pd.Series, value_labels: Mapping[Any, str] | None = None) -> Groups:
    """The groups of one column. Codes give way to their labels if each has a label of its own."""
    try:
        groups = _groups(column)
    except UnicodeEncodeError:
        groups = _groups(column.astype(object).map(lambda cell: sound_text(written(cell)), na_action="ignore"))
    if value_labels and len(groups.labels) <= len(value_labels):
        worded = [value_labels.get(code, "").strip() for code in groups.labels.tolist()]
        if all(worded) and len(set(worded)) == len(worded):
            return replace(groups, labels=np.array(worded, object))
    return groups


def _groups(column: pd.Series) -> Groups:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _categories(column)
    if column.dtype == np.int64 and (values := column.to_numpy()).min(initial=0) >= 0:
        return Groups(*renumbered(values))
    if column.dtype.kind in "biufmM":
        codes, distinct = pd.factorize(column, sort=True)
        return Groups(codes, _plain_labels(distinct))
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise InputError(f"Column '{column.name}' holds lists or the like. Give each row one value.") from None
    if not isinstance(distinct.dtype, pd.StringDtype):
        distinct = distinct.astype(object)
        if (plain := distinct.infer_objects()).dtype.kind in "biufmM":
            return _regrouped(codes, _groups(pd.Series(plain)))
        distinct = pd.Index([written(cell) for cell in distinct], object)
    return _regrouped(codes, _text_groups(_arrow_text(distinct)))


def _arrow_text(texts: pd.Index) -> pa.Array:
    array = pa.array(texts.array if texts.dtype != object else texts.to_numpy(), pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _regrouped(codes: Ints, of_distinct: Groups) -> Groups:
    return replace(of_distinct, codes=np.append(of_distinct.codes, -1)[codes])


def _categories(column: pd.Series) -> Groups:
    """Categories keep the order that the user gave them; the alphabetical order that pandas gives is not one."""
    used = column.cat.remove_unused_categories().cat
    groups = _groups(pd.Series(used.categories))
    if used.ordered or not used.categories.is_monotonic_increasing:
        order = pd.unique(groups.codes[groups.codes >= 0])
        groups = replace(groups, codes=np.append(np.argsort(order), -1)[groups.codes], labels=groups.labels[order])
    return _regrouped(used.codes.to_numpy(), groups)


def _plain_labels(distinct: pd.Index) -> NDArray[Any]:
    if distinct.dtype.kind in "mM":
        return np.asarray(distinct.astype(str), object)
    values = np.asarray(distinct)
    values = exact_zeros(values) if values.dtype.kind == "f" else values
    if values.dtype.kind == "f" and (np.abs(values) < 2**63).all() and (values == np.rint(values)).all():
        return values.astype(np.int64)
    return values


def _text_groups(spellings: pa.Array) -> Groups:
    """Group distinct spellings. Spacing, Unicode form and ordinary changes of case and a full stop do not count."""
    tidy = spellings
    if _any_match(tidy, r"[^ -~]|^ | $|  |\.0+$"):
        tidy = pc.replace_substring_regex(_normalised(tidy, "NFC"), r"[\s\p{Z}\x00]+", " ")
        tidy = pc.replace_substring_regex(pc.utf8_trim(tidy, " \ufeff\u200b"), r"^(\d+)\.0+$", r"\1")
    keys = _keys(tidy)
    blank = _blanks(tidy)
    rows = np.flatnonzero(~blank)
    group = keys.take(rows).dictionary_encode().indices.to_numpy()
    first = first_rows(group)
    labels = tidy.take(rows[first])
    place = _places(labels)
    codes = np.full(len(tidy), -1)
    codes[rows] = place[group]
    merged = spellings.take(rows[group == np.bincount(group).argmax()]).to_pylist() if len(first) < len(rows) else []
    blanked = [word for word in tidy.filter(blank).to_pylist() if word]
    return Groups(codes, labels.take(first_rows(place)).to_numpy(False), tuple(merged), tuple(blanked))


def _normalised(texts: pa.Array, form: Literal["NFC", "NFKC"]) -> pa.Array:
    # Arrow's own function leaves accents apart in its older releases.
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    return pa.array([unicodedata.normalize(form, text) for text in texts.to_pylist()], texts.type)


def _keys(tidy: pa.Array) -> pa.Array:
    """Without case, unless case tells ids apart, as in aB3 and Ab3, or in raters a to z and A to Z."""
    plain = pc.ascii_rtrim(_normalised(tidy, "NFKC"), ".")
    lower = pc.utf8_lower(plain)
    distinct = pc.count_distinct(lower).as_py()
    if distinct == len(tidy):
        return lower
    ordinary = pc.or_(pc.equal(plain, lower), pc.equal(plain, pc.utf8_upper(plain)))
    ordinary = pc.or_(ordinary, pc.equal(plain, pc.utf8_title(plain)))
    mixed = plain.filter(pc.invert(ordinary)).unique()
    coded = pc.count_distinct(pc.utf8_lower(mixed)).as_py() < len(mixed)
    alphabet = distinct == 26 and pc.max(pc.utf8_length(plain)).as_py() == 1
    return plain if coded or alphabet else lower


def _blanks(tidy: pa.Array) -> Mask:
    """NA is a blank, except among other codes of two capitals, where it is Namibia or North America."""
    blank = pc.is_in(pc.utf8_lower(tidy), pa.array(list(BLANKS), tidy.type)).to_numpy(False)
    if blank.any() and _any_match(tidy.filter(~blank), "^[A-Z]{2}$"):
        blank &= pc.not_equal(tidy, "NA").to_numpy(False)
    return blank


def _places(labels: pa.Array) -> Ints:
    """Each label's place in the natural order. Two spellings of one date share a place."""
    if dates.readings(labels[:3].to_pylist()) and (found := dates.readings(labels.to_pylist())):
        return np.unique(min(found, key=np.ptp), return_inverse=True)[1]
    lower = pc.utf8_lower(labels)
    stem = pc.ascii_rtrim(lower, "0123456789")
    digits = pc.subtract(pc.binary_length(lower), pc.binary_length(stem))
    if len(labels) <= _NATURAL_LABELS and _any_match(stem, r"\d"):
        stem = pc.replace_substring_regex(stem, r"(\d+)", "0" * 19 + r"\1")
        stem = pc.replace_substring_regex(stem, r"0*(\d{20,})", r"\1")
    keys = pa.table({"stem": stem, "digits": digits, "label": lower, "case": labels})
    return np.argsort(pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]).to_numpy())


def _any_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def times_of(column: pd.Series, groups: Groups) -> Floats | None:
    """Where each group lies in time: numbers as they are, dates in days. None if the labels carry no order."""
    if column.dtype.kind == "M":
        return dates.days(pd.DatetimeIndex(column.dropna().unique()).sort_values())
    if column.dtype.kind == "m":
        return np.sort(column.dropna().unique() / datetime.timedelta(days=1))
    if column.dtype.kind in "biuf":
        return np.unique(column.dropna().to_numpy(float))
    labels = [written(label) for label in groups.labels]
    if None not in (values := [number(label) for label in labels]):
        return np.array(values, float)
    if found := dates.readings(labels):
        if len(found) > 1:
            raise InputError(
                f"The dates in '{column.name}', such as {listing(labels[:2])}, can be read day first or month first, "
                "and their order matters here. Write them as year-month-day (2024-03-01), or number the occasions."
            )
        return found[0]
    parts = [re.fullmatch(r"(\D*)(\d+)(\D*)", label.casefold()) for label in labels]
    if all(parts) and len({part.group(1, 3) for part in parts if part}) == 1:  # 'day 1', 'day 2'
        return np.array([part[2] for part in parts if part], float)
    ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    return np.arange(len(labels), dtype=float) if ordered else None


def crossed_codes(parts: Sequence[Groups]) -> Ints:
    """For each row, its combination of groups, or -1 if any of them is blank."""
    rows = np.flatnonzero(np.logical_and.reduce([part.codes >= 0 for part in parts]))
    codes = np.full(len(parts[0].codes), -1)
    codes[rows] = combined_codes([part.codes[rows] for part in parts], len(rows))
    return codes


def crossed(parts: Sequence[Groups]) -> Groups:
    """The combinations that occur, labelled '3/b'."""
    codes = crossed_codes(parts)
    first = first_rows(codes)
    texts = [np.array([written(label) for label in part.labels], object)[part.codes[first]] for part in parts]
    labels = texts[0]
    for text in texts[1:]:
        labels = labels + "/" + text
    return Groups(codes, labels)
