"""From a scale and the options to the engine's layout, likelihood and model."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scalegauge.composite.analysis import Analysis, SingularWithin
from scalegauge.composite.layouts import Clusters, Layout
from scalegauge.composite.likelihoods import Likelihood
from scalegauge.composite.likelihoods.least_squares import Pairwise
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model, is_identified
from scalegauge.composite.sample import Sample
from scalegauge.composite.single_item import SingleItem
from scalegauge.data.names import NameIndex
from scalegauge.errors import FitError, InputError
from scalegauge.inference.intervals import Estimate
from scalegauge.verbs.reliability import sufficiency
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.words import count, listing


def fitted_case(scale: Scale, request: Request) -> Case:
    sufficiency.check_rows(scale, request)
    likelihood = normal_likelihood(scale)
    if not request.ordinal or isinstance(likelihood, Pairwise):
        return Case(_analysis(likelihood, scale, request), scale, request)
    from scalegauge.composite.ordinal.crosstabs import Categories, Crosstabs  # which others need not load
    from scalegauge.composite.ordinal.dwls import DWLS

    categories, layout = Categories.of(scale.values), likelihood.layout
    sufficiency.check_categories(categories.n_categories, scale)
    quick = replace(request.intervals, method="delta" if request.intervals.method == "delta" else "monte-carlo")
    try:  # answers that no sum score can be made of are refused here
        linear: dict[str, Estimate] = _analysis(likelihood, scale, replace(request, intervals=quick)).coefficients
    except FitError:
        linear = {}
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
        if len(scale.items) == 1:
            return SingleItem(likelihood, None, scale.item_weights, request.intervals)
        model = None if isinstance(likelihood, Pairwise) else _model(scale, request, len(likelihood.layout.levels))
        return Analysis(likelihood, model, scale.item_weights, request.intervals, request.bayes if model else None)
    except SingularWithin as singular:
        if isinstance(likelihood, OneLevel) and np.sum(likelihood.sample.n_missing == 0) < len(scale.items) + 2:
            return _analysis(Pairwise(likelihood.sample, likelihood.layout), scale, request)
        raise sufficiency.explained(singular, scale) from None


def _model(scale: Scale, request: Request, n_levels: int) -> Model:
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
