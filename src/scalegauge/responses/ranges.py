"""Each item's range: the answers that it got, the ends of its answer scale, and the rating scale that it shares."""

from collections.abc import Mapping, Sequence

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.errors import InputError
from scalegauge.irt.answer_scales import shared_scales
from scalegauge.irt.regrouping import Regrouping
from scalegauge.responses.answered import Answered
from scalegauge.words import listing

Scales = Mapping[str, Sequence[float]]  # item -> the lowest and the highest answer of its scale, after any reversal


def answer_scales(answers: Answered, chosen: Floats) -> Scales:
    """As the key, the levels or the labels state them; otherwise from the items that plainly share one."""
    scored, items = answers.scored, answers.items
    turning = np.array([scored.reversed.get(item, np.nan) for item in items])
    is_turned = ~np.isnan(turning)

    def mirrored(ends: Floats) -> Floats:
        return np.where(is_turned[:, None], turning[:, None] - ends[:, ::-1], ends)

    def count(item: int, answer: float) -> int:
        return int(np.count_nonzero(answers.columns[item] == (turning[item] - answer if is_turned[item] else answer)))

    stated = np.array([scored.stated_ends.get(item, (np.nan, np.nan)) for item in items], float)
    as_given = mirrored(chosen)
    for ends in set(scored.stated_ends.values()):
        own = (stated == ends).all(axis=1)
        low, high = as_given[own & (chosen[:, 0] < chosen[:, 1])].T
        if low.max(initial=-np.inf) > high.min(initial=np.inf):  # --levels lists several scales, one after the other
            stated[own] = np.nan
    found = np.where(np.isnan(stated), shared_scales(as_given, count), stated)
    # A reversed item was turned on a scale, which is therefore its own.
    found = np.column_stack([np.minimum(found, mirrored(found))[:, 0], np.maximum(found, mirrored(found))[:, 1]])
    return dict(zip(items, found.tolist(), strict=True))


def scales_of(items: Sequence[str], scales: Scales, regrouping: Regrouping) -> Floats:
    """(items, 2), for the model's items."""
    sums = {name: np.sum(list(members.values()), axis=0) for name, members in regrouping.testlets.items()}
    return np.array([sums.get(item, scales.get(item)) for item in map(regrouping.unsplit, items)])


def usable_items(items: Sequence[str], chosen: Floats, anchors: Ints, notes: list[str]) -> list[int]:
    """The items that vary, or are anchored and answered."""
    low, high = chosen.T
    usable = (low < high) | ((anchors >= 0) & (low == high))
    for unusable, why in ((np.isnan(low), "nobody answered"), (~usable & (low == high), "everybody answered alike")):
        if unusable.any():
            notes.append(f"Left out {listing(np.array(items)[unusable], most=20)}, which {why}.")
    if not usable.any():
        raise InputError(
            " ".join(["No item has answers that differ.", *notes, "Check the columns that the options name."])
        )
    return np.flatnonzero(usable).tolist()


def rating_scales(
    items: Sequence[str],
    named: Sequence[Mask],
    testlets: Sequence[Mask],
    chosen: Floats,
    ends: Floats,
    notes: list[str],
) -> Ints:
    """Each item's rating scale: 0, or one of those `named`, or a testlet's own. Widens the ranges in place."""
    names, scales = np.array(items), np.zeros(len(items), int)
    for number, own in enumerate(testlets, 1 + len(named)):
        scales[own] = number
    if (twice := np.sum([np.zeros(len(items)), *named], axis=0) > 1).any():
        raise InputError(f"{listing(names[twice])} is in two of --rating-scales. Put each item in one.")
    for number, own in enumerate(named, 1):
        scales[own] = number
    for scale in np.unique(scales):
        own = scales == scale
        low, high = chosen[own, 0].min(), chosen[own, 1].max()
        if (binary := own & (np.ptp(ends, axis=1) == 1)).any() and high - low > 2:
            raise InputError(
                f"{listing(names[binary])} take two values, but share a rating scale from {low:g} to {high:g}.\n"
                "Give the items that share a scale with --rating-scales, or use --model pcm. If all have this scale, "
                "list its answers with --levels."
            )
        if (short := own & ((ends[:, 0] > low) | (ends[:, 1] < high))).any():
            notes.append(
                f"The answers to {listing(names[short])} do not span their rating scale, {low:g} to {high:g}. If they "
                "have another scale, say so with --rating-scales."
            )
        chosen[own], ends[own] = (low, high), (ends[own, 0].min(), ends[own, 1].max())
    return scales
