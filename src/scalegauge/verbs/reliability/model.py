"""From a scale and the options to the engine's likelihood and model, refusing what these cannot be fitted to."""

import re
from collections.abc import Sequence

import numpy as np

from scalegauge.composite.analysis import Analysis, SingularWithin
from scalegauge.composite.constructs import Model
from scalegauge.composite.one_level import OneLevel
from scalegauge.composite.sample import Sample
from scalegauge.composite.two_level import TwoLevel
from scalegauge.data import limits
from scalegauge.data.names import NameIndex
from scalegauge.errors import FitError, InputError
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.words import count, listing

MOST_CHECKED_ITEMS = 60
FEWEST_PAIRS = 3


def sample_of(scale: Scale) -> Sample:
    """The standardised answers, provided that every covariance can be estimated."""
    sample = Sample.of(scale.values)
    first, second = np.unravel_index(sample.pair_counts.argmin(), sample.pair_counts.shape)
    if (together := int(sample.pair_counts[first, second])) < FEWEST_PAIRS:
        raise InputError(
            f"Items '{scale.items[first]}' and '{scale.items[second]}' are answered together in "
            f"{count(together, 'row')}, so the variance of their sum is not known.\nLeave one of them out. If people "
            "were given different forms, use calibrate, which needs no sum score."
        )
    return sample


def fit_analysis(scale: Scale, request: Request) -> Analysis:
    """The one- or two-level analysis. With two cluster columns, the outer one is used."""
    n_items = len(scale.items)
    if request.checks:
        limits.at_most(MOST_CHECKED_ITEMS, n_items, "items for --checks", "Check each subscale with --scales.")
    sample = sample_of(scale)
    likelihood = (
        TwoLevel(sample, scale.clusters[0].codes, scale.weights) if scale.clusters else OneLevel(sample, scale.weights)
    )
    try:
        return Analysis(
            likelihood, model_of(scale, request, likelihood.n_levels), scale.item_weights, request.intervals
        )
    except SingularWithin as singular:
        raise explain_singular(singular, scale) from None


def explain_singular(singular: SingularWithin, scale: Scale) -> InputError | FitError:
    items = listing(item for item, is_involved in zip(scale.items, singular.involved, strict=True) if is_involved)
    where = " within clusters" if scale.clusters else ""
    if singular.is_exact and not np.isnan(scale.values).any():
        return InputError(
            f"Items {items} determine each other exactly{where}: one is a copy, a mirror image or a sum of others.\n"
            "Leave that one out of --items."
        )
    return FitError(
        f"The covariances of {items} cannot be estimated{where}: in the rows that answer them all, they determine "
        "each other. One may be a copy or a sum of others, or too few rows answer them together.\n"
        "Leave one of them out of --items."
    )


def model_of(scale: Scale, request: Request, n_levels: int) -> Model:
    n_items = len(scale.items)
    if request.construct == "shared-configural" and n_items < 3:
        raise InputError("--construct shared-configural needs at least 3 items. With 2, use --construct shared.")
    pairs = _pairs_among(request.correlated, scale.items)
    if pairs and not _is_identified(n_items, pairs):
        raise InputError(
            f"With {count(len(pairs), 'pair')} in --correlated, these {n_items} items leave too few covariances to "
            "determine the loadings. Name fewer pairs."
        )
    levels = {"within": [n_levels - 1], "shared": [0]}.get(request.construct, range(n_levels))
    correlated = [(level, first, second) for level in levels for first, second in pairs]
    return Model(n_levels, n_items, request.construct, request.nuisance_icc or 0.0, request.bounded, None, correlated)


def _split(pair: str | Sequence[str]) -> list[str]:
    names = [name.strip() for name in (re.split(r",|~~", pair) if isinstance(pair, str) else pair)]
    if len(names) != 2 or names[0].casefold() == names[1].casefold():
        raise InputError(f"--correlated takes pairs of two different items, written q1,q2; '{pair}' is not one.")
    return names


def _pairs_among(pairs: Sequence[str | Sequence[str]], items: Sequence[str]) -> list[tuple[int, ...]]:
    """The places of the pairs whose items are both among `items`."""
    known = NameIndex(items, "item")
    present = [names for names in map(_split, pairs) if all(known.matching(name) for name in names)]
    return sorted({tuple(sorted(items.index(known.one(name)) for name in names)) for names in present})


def check_pairs(pairs: Sequence[str | Sequence[str]], scales: Sequence[Sequence[str]]) -> None:
    """Refuse a pair that belongs to none of the scales."""
    for pair in pairs:
        known = NameIndex(list(dict.fromkeys(item for items in scales for item in items)), "item")
        names = [known.one(name) for name in _split(pair)]
        if not any(_pairs_among([pair], items) for items in scales):
            raise InputError(f"Items {listing(names)} in --correlated are not in the same scale. Leave that pair out.")


def _is_identified(n_items: int, pairs: Sequence[tuple[int, ...]]) -> bool:
    """The loadings follow from the products that the other pairs give, if those equations have full rank."""
    unit = np.eye(n_items)
    others = [unit[i] + unit[j] for i in range(n_items) for j in range(i + 1, n_items) if (i, j) not in pairs]
    return len(others) >= n_items and np.linalg.matrix_rank(others) == n_items
