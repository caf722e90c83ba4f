"""One item that is coded unlike the rest, as survey tools do when an answer is deleted and typed again."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from scalegauge.data.cells import folded, written
from scalegauge.data.screening import ItemAnswers
from scalegauge.errors import InputError
from scalegauge.words import command_line, listing


def refuse_odd_coding(answers: ItemAnswers) -> None:
    recodings = _by_labels(answers)
    labelled = bool(recodings)
    if not (recodings := recodings or _by_values(answers)):
        return
    item, first = next(iter(recodings.items()))
    old, new = (listing(map(written, each), quote=False) for each in (first, first.values()))
    words = [f"{name}:{written(a)}={written(b)}" for name, own in recodings.items() for a, b in own.items()]
    also = f" So {'does' if len(recodings) == 2 else 'do'} {listing([*recodings][1:])}." * (len(recodings) > 1)
    other = f" If {old} mean{'s' * (len(first) == 1)} 'no answer', add --missing-codes {' '.join(map(written, first))}."
    raise InputError(
        f"Item '{item}' has {old} where the other items have {new}{', for the same labels' * labelled}.{also}\n"
        f"To score it like them, add --recode {command_line(words)}.{other * (not labelled)} "
        "If its codes are meant so, add --missing-codes none."
    )


def _by_labels(answers: ItemAnswers) -> dict[str, Mapping[float, float]]:
    """The same labels on other codes. A mirror image is an item that has been reversed already."""
    codings: dict[frozenset[str], dict[str, tuple[float, ...]]] = {}
    for item, labels in zip(answers.items, answers.value_labels, strict=True):
        if labels and len(code_of := {folded(label): code for code, label in labels.items()}) > 1:
            codings.setdefault(frozenset(code_of), {})[item] = tuple(code_of[label] for label in sorted(code_of))
    found: dict[str, Mapping[float, float]] = {}
    for alike in codings.values():
        uses = Counter(alike.values())
        usual = np.array(max(uses, key=lambda codes: (uses[codes], -np.ptp(codes))))
        for item, codes in alike.items():
            place = answers.items.index(item)
            given = (answers.low[place] <= np.array(codes)) & (np.array(codes) <= answers.high[place])
            own, common = np.array(codes)[given], usual[given]
            is_shifted = len(own) < 2 or (np.ptp(own - common) == 0 and uses[codes] > 1)
            if (own != common).any() and not is_shifted and np.ptp(own + common) > 0:
                found[item] = {a: b for a, b in sorted(zip(own.tolist(), common.tolist(), strict=True)) if a != b}
    return found


def _by_values(answers: ItemAnswers) -> dict[str, Mapping[float, float]]:
    """As many codes as the others have, but with a hole among them: 1, 2, 3, 6, 7 beside 1 to 5."""
    ends = list(zip(answers.low.tolist(), answers.high.tolist(), strict=True))
    (low, high), sharing = Counter(ends).most_common(1)[0]
    if sharing < max(2, len(ends) / 2) or not 2 <= high - low <= 10:
        return {}
    found: dict[str, Mapping[float, float]] = {}
    usual = np.arange(low, high + 1)
    for place in np.flatnonzero((answers.low < low) | (answers.high > high)).tolist():
        column = answers.columns[place]
        own, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(own) != len(usual) or (own % 1).any() or np.ptp(np.diff(own)) == 0:
            continue
        others = [each for each, its in zip(answers.columns, ends, strict=True) if its == (low, high)][:10]
        skipped = np.setdiff1d(usual, own)
        if counts[own != usual].sum() >= 8 and min(np.isin(each, skipped).sum() for each in others) >= 5:
            found[answers.items[place]] = {a: b for a, b in zip(own.tolist(), usual.tolist(), strict=True) if a != b}
    return found
