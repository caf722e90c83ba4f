"""From a scale and the options to the engine's layout, likelihood and model."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scalegauge.composite.analysis import Analysis
from scalegauge.composite.layouts import Clusters, Layout
from scalegauge.composite.likelihoods import Likelihood
from scalegauge.composite.likelihoods.least_squares import Pairwise
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.model_fits import SingularWithin
from scalegauge.composite.models import Model, is_identified
from scalegauge.composite.sample import Sample
from scalegauge.composite.single_item import SingleItem
from scalegauge.data.direction import opposed_items
from scalegauge.data.names import NameIndex
from scalegauge.errors import FitError, InputError, refuse_any
from scalegauge.verbs.reliability import sufficiency
from scalegauge.verbs.reliability.case import Case, Opposed
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.words import count, listing


def fitted_case(scale: Scale, request: Request, reversed_items: Sequence[str] = ()) -> Case:
    case = _case(scale, request)
    all_agree = case.analysis.saturated.point.matrices.sum(axis=0).min() > 0
    return replace(case, reversed=reversed_items, opposed=None if all_agree else _opposed(scale, request))


def _opposed(scale: Scale, request: Request) -> Opposed | None:
    """Items of opposite weights are meant to differ, so each sign's items are looked at on their own."""
    if request.construct == "shared-configural":  # where a nuisance factor may well pull opposed items together
        return None
    for is_own in (scale.item_weights > 0, scale.item_weights < 0):
        own = np.flatnonzero(is_own)
        against = own[opposed_items(scale.values if is_own.all() else scale.values[:, own])]
        if len(against):
            is_turned, items = np.isin(np.arange(len(is_own)), against), np.array(scale.items)
            turned = replace(scale, values=np.where(is_turned, -scale.values, scale.values))
            try:
                headline = _case(turned, _quick(request)).analysis.headline
            except FitError:
                headline = {}
            return Opposed((items[against].tolist(), items[is_own & ~is_turned].tolist()), headline)
    return None


def _quick(request: Request) -> Request:
    """For an analysis that is only set beside the one that was asked for."""
    intervals = replace(request.intervals, method="delta" if request.intervals.method == "delta" else "monte-carlo")
    return replace(request, intervals=intervals, bayes=None)


def _case(scale: Scale, request: Request) -> Case:
    sufficiency.check_rows(scale, request)
    likelihood = normal_likelihood(scale)
    if not request.ordinal or isinstance(likelihood, Pairwise):
        return Case(_analysis(likelihood, scale, request), scale, request)
    from scalegauge.composite.ordinal.crosstabs import Categories, Crosstabs  # which others need not load
    from scalegauge.composite.ordinal.dwls import DWLS

    categories, layout = Categories.of(scale.values), likelihood.layout
    sufficiency.check_categories(categories.n_categories, scale)
    try:  # answers that no sum score can be made of are refused here
        analysis = _analysis(likelihood, scale, _quick(request))
        linear = analysis if analysis.point_estimates else None
    except FitError:
        linear = None
    crosstabs = Crosstabs(categories, layout.codes[0] if layout.codes else None, scale.weights)
    dwls = DWLS(likelihood.sample, layout, crosstabs)
    return Case(_analysis(dwls, scale, request), scale, request, dwls, linear)


def normal_likelihood(scale: Scale) -> Likelihood:
    sample, codes = Sample.of(scale.values), [groups.codes for groups in scale.clusters]
    sufficiency.check_pairs(sample.pair_counts, scale)
    if not codes:
        layout = Layout(len(scale.values), scale.weights)
        return Pairwise(sample, layout) if layout.n_rows < sample.n_items + 2 else OneLevel(sample, layout)
    if len(codes) == 1 and not scale.time:
        return TwoLevel(sample, Clusters(codes[0], scale.weights))
    from scalegauge.composite import three_levels  # which others need not load
    from scalegauge.composite.likelihoods.crossed import Crossed
    from scalegauge.composite.likelihoods.nested import Nested

    if not scale.time:
        return Nested(sample, three_levels.Nesting(codes[0], codes[1], scale.weights))
    crossing = three_levels.Crossing(codes[0], scale.time.codes, scale.weights, scale.times)
    sufficiency.check_occasions(crossing.cells.nnz, crossing.n_alone, scale)
    return Crossed(sample, crossing)


def _analysis(likelihood: Likelihood, scale: Scale, request: Request) -> Analysis:
    try:
        if len(scale.items) == 1 and not request.subscales:
            return SingleItem(likelihood, None, scale.item_weights, request.intervals)
        model = None if isinstance(likelihood, Pairwise) else model_of(scale, request, len(likelihood.layout.levels))
        sampler, groups = request.bayes if model else None, _groups(scale, request)
        return Analysis(likelihood, model, scale.item_weights, request.intervals, sampler, groups=groups)
    except SingularWithin as singular:
        if isinstance(likelihood, OneLevel) and np.sum(likelihood.sample.n_missing == 0) < len(scale.items) + 2:
            return _analysis(Pairwise(likelihood.sample, likelihood.layout), scale, request)
        raise sufficiency.explained(singular, scale) from None


def _groups(scale: Scale, request: Request) -> dict[str, tuple[int, ...]]:
    """The places of each subscale's items."""
    groups = {
        name: tuple(at for at, item in enumerate(scale.items) if item in own) for name, own in request.subscales.items()
    }
    counts = np.bincount(np.array([at for own in groups.values() for at in own], int), minlength=len(scale.items))
    items, short = np.array(scale.items), [name for name, own in groups.items() if len(own) < 2]
    faults = {
        f"Each item belongs to one of --subscales, but none has {listing(items[counts == 0])}. Add to a subscale, or "
        "leave out of --items.": groups and (counts == 0).any(),
        f"Each item belongs to one of --subscales, but several have {listing(items[counts > 1])}. Choose one.": (
            counts > 1
        ).any(),
        f"A subscale needs at least 2 items that vary, and there are fewer in {listing(short)}. Merge parts.": short,
    }
    refuse_any(faults)
    return groups


def model_of(scale: Scale, request: Request, n_levels: int) -> Model:
    n_items, pairs = len(scale.items), _pairs_among(request.correlated, scale.items)
    if request.construct == "shared-configural" and n_items < 3:
        raise InputError("--construct shared-configural needs at least 3 items. With 2, use --construct shared.")
    if pairs and not is_identified(n_items, pairs):
        raise InputError(
            f"With {count(len(pairs), 'pair')} in --correlated, these {n_items} items leave too few covariances to "
            "determine the loadings. Name fewer pairs."
        )
    model = Model(n_levels, n_items, request.construct, request.nuisance_icc or 0.0, request.bounded)
    return replace(model, correlated=tuple((level, i, j) for level in model.factor_levels for i, j in pairs))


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


def check_correlated(pairs: Sequence[str | Sequence[str]], scales: Sequence[Sequence[str]]) -> None:
    """Refuse a pair that belongs to none of the scales."""
    for pair in pairs:
        known = NameIndex(list(dict.fromkeys(item for items in scales for item in items)), "item")
        names = [known.one(name) for name in _split(pair)]
        if not any(_pairs_among([pair], items) for items in scales):
            raise InputError(f"Items {listing(names)} in --correlated are not in the same scale. Leave that pair out.")
