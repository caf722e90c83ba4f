"""The direction of the items: turning those that are worded the other way, and naming those that seem to be."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.data.missing_codes import means_no_answer
from scalegauge.data.scoring import Scoring
from scalegauge.data.screening import ItemAnswers, spaced, standardised
from scalegauge.words import command_line, listing

_ROWS = 1500  # with this many answers to an item, a correlation of -.1 shows
_GLANCE = 200  # rows
_CELLS = 1_000_000


class Ends(NamedTuple):
    """The lowest and the highest answer of a scale."""

    low: float
    high: float
    known: bool = True  # or they are merely the extremes of continuous answers

    def __str__(self) -> str:
        span = f"{self.low:.6g} to {self.high:.6g}"
        if self.known:
            return f"on the scale from {span}"
        return f"as {self.low + self.high:.6g} minus the answer, which mirrors the observed range of {span}"


def stated_ends(answers: ItemAnswers, place: int, scoring: Scoring) -> Ends | None:
    """The ends of an item's scale as the key, the levels or the file's labels give them."""
    low, high, labels = answers.low[place], answers.high[place], answers.value_labels[place]
    if scoring.right:
        return Ends(0, 1)
    if not labels and not scoring.levels:
        return None
    # Labels beyond a gap, past a labelled answer, belong to missing codes.
    labelled = [code for code in labels if isinstance(code, int | float) and not means_no_answer(labels[code])]
    for side, end in ((1, high), (-1, low)):
        while end in labelled and end + side in labelled:
            end += side
        labelled = [code for code in labelled if side * (code - end) <= (0 if end in labelled else 3)]
    for known in ([scoring.score(level, {}) for level in scoring.levels], labelled):
        scores = [score for score in known if score is not None and not np.isnan(score)]
        if scores and min(scores) <= low and high <= max(scores):
            return Ends(float(min(scores)), float(max(scores)))
    return None


def scale_ends(answers: ItemAnswers, low: float, high: float, scale: Sequence[str] | None) -> Ends:
    """The ends of a scale that an item's answers, from `low` to `high`, may not reach: from its peers."""
    peers = True if scale is None else np.isin(answers.items, scale)
    width = answers.high - answers.low
    # An item far narrower than the others, or a right-or-wrong one among ratings, has a scale of its own.
    alike = peers & (answers.low <= low) & (answers.high >= high) & (width <= 2 * max(high - low, 1))
    if (low, high) == (0, 1):
        alike &= width <= 1
    low, high = float(answers.low[alike].min()), float(answers.high[alike].max())
    return Ends(low, high, known=low.is_integer() and high.is_integer())


def turning_note(ends: Mapping[str, Ends]) -> tuple[str, ...]:
    """Say how each item was turned."""
    scales: dict[Ends, list[str]] = {}
    for item, scale in ends.items():
        scales.setdefault(scale, []).append(item)
    parts = [f"{listing(items)} {scale}" for scale, items in scales.items()]
    unknown = (
        " Continuous answers do not show where their scale ends. "
        "Other ends would shift the scores, and change no coefficient."
    )
    return (f"Reversed {'; '.join(parts)}." + unknown * (not all(scale.known for scale in scales)),) if parts else ()


def opposed_items(values: Floats) -> Ints:
    """The places of the items that fall as the others rise. Evenly spaced rows stand in for large data."""
    if values.shape[1] < 2 or len(values) < 10:
        return np.arange(0)
    if values.shape[1] <= 100 and len(values) > _ROWS:
        glance = values.T.take(spaced(len(values), _GLANCE), axis=1).T
        scores = standardised(glance, ~np.isnan(glance))
        if (scores.T @ scores).min() > 2 / np.sqrt(_GLANCE):  # they clearly all go together
            return np.arange(0)
    answered = max(float(np.mean(~np.isnan(values[spaced(len(values), 50)]))), 0.01)
    return _against(values.T.take(spaced(len(values), int(min(_ROWS / answered, _CELLS / values.shape[1]))), axis=1).T)


def against_the_rest(items: Sequence[str], values: Floats, reversed_items: Sequence[str] = ()) -> tuple[str, ...]:
    """A note that names the items which fall as the others rise. `values` is rows x items, with NaN for blanks."""
    against = [items[place] for place in opposed_items(values)]
    if not against:
        return ()
    mended = command_line([item for item in items if (item in against) != (item in reversed_items)])
    fix = f"use --reverse {mended}" if mended else "leave out --reverse"
    one = len(against) == 1
    return (
        f"{listing(against)} run{'s' * one} against the other items, and fall{'s' * one} as they rise. "
        "Only the wording tells which of the two sets to reverse. For a high score to mean high answers to "
        f"{listing([item for item in items if item not in against], most=3)}, {fix}.",
    )


def entries_against_the_rest(
    items: Sequence[str], unit: Ints, item: Ints, value: Floats, reversed_items: Sequence[str]
) -> tuple[str, ...]:
    """The same note for a list of answers; `unit` says whose each is, or is -1."""
    units = int(unit.max(initial=-1)) + 1
    chosen = spaced(units, _CELLS // len(items))
    row = np.full(units + 1, -1)
    row[chosen] = np.arange(len(chosen))
    kept = np.flatnonzero(row[unit] >= 0)
    values = np.full((len(chosen), len(items)), np.nan)
    values[row[unit[kept]], item[kept]] = value[kept]
    return against_the_rest(items, values, reversed_items)


def _against(values: Floats) -> Ints:
    """The smaller side of the first principal component, where it clearly opposes the larger."""
    seen = ~np.isnan(values)
    scores = standardised(values, seen)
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
    spread = np.sqrt(rest**2 @ seen[:, minority] / np.maximum(seen[:, minority].sum(axis=0), 1))
    z = rest @ scores[:, minority] / np.maximum(spread, 1e-30)
    return minority[z < -3]
