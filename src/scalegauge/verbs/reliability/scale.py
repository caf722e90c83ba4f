"""One scale's answers, ready for any of the analyses: which rows and items count, and why others do not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.data import limits
from scalegauge.errors import InputError
from scalegauge.verbs.reliability.keys import Keys
from scalegauge.verbs.reliability.request import Request
from scalegauge.words import count, listing

MOST_ITEMS = 600
NEED_ITEMS = ("within", "shared-configural")


@dataclass(frozen=True)
class Rule:
    """A score is (offset + the answers times their weights) / divisor, in the rows with `fewest` answers or more."""

    weights: Floats
    offset: float
    divisor: float
    fewest: int


@dataclass(frozen=True)
class Scale(Keys):
    """The rows and items that the analysis uses. Every row has an answer, a weight above 0 and its identifiers."""

    items: tuple[str, ...]
    values: Floats  # rows x items, NaN for no answer
    item_weights: Floats
    ends: Floats  # 2 x items: the lowest and the highest answer that could be given
    constants: Mapping[str, tuple[float, float]]  # each item with one answer throughout: that answer, and its weight
    unanswered: tuple[str, ...]  # the items that nobody answered
    n_left_out: int
    notes: tuple[str, ...]

    def rule(self, request: Request, subscale: str | None = None) -> Rule:
        """Of the total, or of a subscale, whose own score runs the way that its items do."""
        named = (*self.items, *self.constants)
        answers = [answer for answer, _ in self.constants.values()]
        weights = np.array([*self.item_weights, *(weight for _, weight in self.constants.values())])
        if subscale is not None:
            weights = weights * np.isin(named, request.subscales[subscale])
            weights = -weights if (weights <= 0).all() else weights
        own, of_constants = weights[: len(self.items)], weights[len(self.items) :]
        # With negative weights an average is the difference of two means, if their weights balance.
        divisor = max(weights[weights > 0].sum(), -weights[weights < 0].sum()) if request.average else 1.0
        n_items = int(np.count_nonzero(own))
        fewest = (request.min_answered if subscale is None else None) or (n_items + 1) // 2
        return Rule(own, float(of_constants @ answers), divisor, min(fewest, n_items))


def prepare(
    items: Sequence[str], values: Floats, ends: Mapping[str, tuple[float, float]], keys: Keys, request: Request
) -> Scale:
    """Leave out what cannot be used, with a note for each; refuse what leaves too little."""
    notes, kept = list[str](), np.ones(len(values), bool)
    limits.at_most(MOST_ITEMS, len(items), "items in one sum score", "Check what --items matches.")
    if request.item_weights and len(request.item_weights) != len(items):
        raise InputError(
            f"--item-weights has {count(len(request.item_weights), 'number')}, but there are "
            f"{count(len(items), 'item')}: {listing(items)}. Give one weight for each."
        )

    if len(items) == 1 and (request.ordinal or request.bayes or request.checks or request.construct in NEED_ITEMS):
        raise InputError(
            f"The single item '{items[0]}' has no factor model, which --ordinal, --bayes, --checks and --construct "
            "within or shared-configural need.\nLeave those out, or name more items."
        )
    if len(items) == 1 and not keys.clusters:
        raise InputError(
            f"A sum score needs at least 2 items, and there is only '{items[0]}'.\nName the scale's items with "
            "--items. For the ICC of a single item and the reliability of its means, add --cluster."
        )

    def leave_out(rows: Mask | np.bool_, why: str) -> None:
        if number := np.count_nonzero(rows & kept):
            notes.append(f"Left out {count(int(number), 'row')} {why}.")
            kept[rows] = False

    missing = np.isnan(values)
    leave_out(missing.all(axis=1), "with no answer")
    for groups, name in zip(keys.clusters, keys.cluster_names, strict=True):
        leave_out(groups.codes < 0, f"in which '{name}' is blank")
    if keys.time is not None:
        leave_out(keys.time.codes < 0, f"in which {listing(keys.time_names, last='or')} is blank")
    if keys.weights is not None:
        leave_out(keys.weights == 0, "whose weight is 0 or blank")

    usable = np.ones(len(items), bool)
    while True:  # leaving out rows can make an item constant, and the reverse can make a row empty
        usable = _varying_items(items, values, kept, usable, notes)
        before = np.count_nonzero(kept)
        if not usable.all():
            leave_out(missing[:, usable].all(axis=1), "with no other answer")
        if request.listwise:
            leave_out(missing[:, usable].any(axis=1), "with a missing answer (--missing listwise)")
        if np.count_nonzero(kept) == before:
            break

    rows = np.flatnonzero(kept)
    weights = np.array(request.item_weights, float) if request.item_weights else np.ones(len(items))
    constants = [np.fmax.reduce(own[kept]) for own in values.T[~usable]]
    values = values if usable.all() else values[:, usable]
    return Scale(
        **vars(keys if kept.all() else keys.take(rows)),
        items=tuple(item for item, is_usable in zip(items, usable, strict=True) if is_usable),
        values=values if kept.all() else values[rows],
        item_weights=weights[usable],
        ends=np.transpose([ends[items[item]] for item in np.flatnonzero(usable).tolist()]),
        constants={
            items[item]: (answer, weights[item])
            for item, answer in zip(np.flatnonzero(~usable).tolist(), constants, strict=True)
            if not np.isnan(answer)
        },
        unanswered=tuple(items[item] for item in np.flatnonzero(~usable)[np.isnan(constants)].tolist()),
        n_left_out=len(kept) - len(rows),
        notes=tuple(notes),
    )


def _varying_items(items: Sequence[str], values: Floats, kept: Mask, usable: Mask, notes: list[str]) -> Mask:
    if not kept.any():
        raise InputError(" ".join(["No row is left to analyse.", *notes, "Check the columns that the options name."]))
    values = values if kept.all() else values[kept]
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    for item in np.flatnonzero(usable & ~(low < high)).tolist():
        why = (
            "nobody answered it"
            if np.isnan(low[item])
            else f"every answer to it is {low[item]:g}, which the scores include"
        )
        notes.append(f"Left out item '{items[item]}': {why}.")
    usable = usable & (low < high)
    if usable.sum() < min(2, len(items)):
        cause = f"A sum score needs at least 2 items that vary, and there {'is 1' if usable.any() else 'are none'}."
        raise InputError(" ".join([cause, *notes]) + "\nCheck which items are named for the scale.")
    return usable
