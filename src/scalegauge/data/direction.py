"""The direction of the items: turning those that are worded the other way, and naming those that seem to be."""

import shlex
from collections.abc import Collection, Sequence

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.data.cells import folded, written
from scalegauge.data.screening import ItemAnswers, means_no_answer
from scalegauge.words import listing

_ROWS = 1500  # with this many answers to an item, a correlation of -.1 shows
_CELLS = 1_000_000


def scale_ends(answers: ItemAnswers, place: int, missing: Collection[object]) -> tuple[float, float]:
    """The ends of an item's scale, which its own answers may not reach: from its labels, or the other items."""
    low, high = answers.low[place], answers.high[place]
    labels = answers.value_labels[place]
    labelled = {
        code for code, label in labels.items() if not (means_no_answer(label) or {code, folded(label)} & {*missing})
    }
    if labelled and all(isinstance(code, int | float) for code in labelled):
        # Labels far beyond the answers belong to missing codes.
        near = [float(code) for code in labelled if low - 3 <= code <= high + 3]
        if near and min(near) <= low and high <= max(near):
            return min(near), max(near)
    width = answers.high - answers.low
    # An item far narrower than the others, or a right-or-wrong one among ratings, has a scale of its own.
    alike = (answers.low <= low) & (answers.high >= high) & (width <= 2 * max(high - low, 1))
    if (low, high) == (0, 1):
        alike &= width <= 1
    return float(answers.low[alike].min(initial=low)), float(answers.high[alike].max(initial=high))


def turning_note(ends: dict[str, tuple[float, float]]) -> tuple[str, ...]:
    """Say on which scale each item was turned."""
    scales: dict[tuple[float, float], list[str]] = {}
    for item, scale in ends.items():
        scales.setdefault(scale, []).append(item)
    parts = [f"{listing(items)} on the scale from {written(a)} to {written(b)}" for (a, b), items in scales.items()]
    return (f"Reversed {'; '.join(parts)}.",) if parts else ()


def against_the_rest(items: Sequence[str], values: Floats, reversed_items: Sequence[str] = ()) -> tuple[str, ...]:
    """A note that names the items which fall as the others rise. `values` is rows x items, with NaN for blanks.

    Evenly spaced rows stand in for large data.
    """
    if len(items) < 2 or len(values) < 10:
        return ()
    answered = max(float(np.mean(~np.isnan(values[_spaced(len(values), 50)]))), 0.01)
    sample = values[_spaced(len(values), int(min(_ROWS / answered, _CELLS / len(items))))]
    against = [items[place] for place in _against(sample)]
    if not against:
        return ()
    mended = shlex.join([item for item in items if (item in against) != (item in reversed_items)])
    fix = f"use --reverse {mended}" if mended else "leave out --reverse"
    one = len(against) == 1
    return (
        f"{listing(against)} run{'s' * one} against the other items, and fall{'s' * one} as they rise. "
        f"If that is due to the wording, {fix}.",
    )


def entries_against_the_rest(
    items: Sequence[str], unit: Ints, item: Ints, value: Floats, reversed_items: Sequence[str]
) -> tuple[str, ...]:
    """The same note for a list of answers; `unit` says whose each is, or is -1."""
    units = int(unit.max(initial=-1)) + 1
    chosen = _spaced(units, _CELLS // len(items))
    row = np.full(units + 1, -1)
    row[chosen] = np.arange(len(chosen))
    kept = np.flatnonzero(row[unit] >= 0)
    values = np.full((len(chosen), len(items)), np.nan)
    values[row[unit[kept]], item[kept]] = value[kept]
    return against_the_rest(items, values, reversed_items)


def _spaced(size: int, most: int) -> Ints:
    # Rounding makes the steps uneven, so they do not fall in with a design that repeats.
    return np.arange(size) if size <= most else np.linspace(0, size - 1, most).astype(np.intp)


def _against(values: Floats) -> Ints:
    """The smaller side of the first principal component, where it clearly opposes the larger."""
    seen = ~np.isnan(values)
    counts = seen.sum(axis=0)
    scores = np.where(seen, values, 0.0)
    scores -= scores.sum(axis=0) / np.maximum(counts, 1)
    scores *= seen
    scores /= np.maximum(np.sqrt(np.einsum("ij,ij->j", scores, scores)), 1e-300)
    if scores.shape[1] <= 100:
        correlations = scores.T @ scores
        if correlations.min() > -1 / np.sqrt(len(scores)):
            return np.arange(0)
        signs = np.sign(np.linalg.eigh(correlations)[1][:, -1])
    else:
        signs = np.ones(scores.shape[1])
        for _ in range(4):
            signs = np.sign(scores.T @ (scores @ signs) - signs)
    signs *= np.sign(signs.sum()) or signs[0]
    minority = np.flatnonzero(signs < 0)
    rest = scores[:, signs > 0].sum(axis=1)
    spread = np.sqrt(rest**2 @ seen[:, minority] / np.maximum(counts[minority], 1))
    z = rest @ scores[:, minority] / np.maximum(spread, 1e-300)
    return minority[z < -3]
