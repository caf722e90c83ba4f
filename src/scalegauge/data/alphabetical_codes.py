"""Codes that follow the alphabet and not the answers, as Stata's encode and SPSS's AUTORECODE give them."""

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.data.screening import ItemAnswers
from scalegauge.errors import InputError
from scalegauge.words import listing

MOST_ITEMS = 12
LEAST_GAIN = 1.3  # of the items' agreement. Swapping just the middle two of four answers gives 1.5
FEWEST_ROWS = 20


def refuse_alphabetical_codes(answers: ItemAnswers, if_unsure: bool) -> None:
    """'No', 'Sometimes', 'Yes' are alphabetical too, so the answers decide. Four words seldom are by chance."""
    words = [[labels[code] for code in sorted(labels)] for labels in answers.value_labels]
    if not (places := [place for place, own in enumerate(words) if len(own) > 2 and _is_alphabetical(own)]):
        return
    columns = answers.by_row(places[:MOST_ITEMS])
    if (np.isfinite(columns).sum(axis=0) > 1).sum() < FEWEST_ROWS:
        is_wrong, why = if_unsure and len(words[places[0]]) > 3, "which may not be the order of the answers"
    else:
        as_coded, _ = _agreement([own[:, None] for own in columns])
        chosen = (np.equal.outer(own, [*answers.value_labels[at]]) for own, at in zip(columns, places, strict=False))
        best, chance = _agreement([np.where(own.any(axis=1, keepdims=True), own, np.nan) for own in chosen])
        # Half of chance, since a needless question costs less than a wrong order.
        is_wrong, why = best > LEAST_GAIN * as_coded + chance / 2, "and the answers agree better in another order"
    if is_wrong:
        raise InputError(
            f"The codes of {listing([answers.items[place] for place in places])} follow the alphabet "
            f"({listing(words[places[0]], most=12)}), {why}.\n"
            "Give these words in --levels, from the lowest answer to the highest."
        )


def _is_alphabetical(words: list[str]) -> bool:
    is_numbered = all(any(map(str.isdigit, word)) for word in words)
    return not is_numbered and words in (sorted(words), sorted(words, key=str.casefold))


def _agreement(blocks: list[Floats]) -> tuple[float, float]:
    """The first eigenvalue less 1 under the best scoring of each block's columns, and about what chance gives."""
    bases = []
    for block in blocks:
        means = np.nansum(block, axis=0) / max((~np.isnan(block[:, 0])).sum(), 1)
        vectors, values, _ = np.linalg.svd(np.nan_to_num(block - means), full_matrices=False)
        bases.append(vectors[:, values > 1e-8])
    joined = np.hstack(bases)
    first = np.linalg.eigvalsh(joined.T @ joined).max(initial=1)
    return float(first - 1), float((1 + np.sqrt(joined.shape[1] / len(joined))) ** 2 - 1)
