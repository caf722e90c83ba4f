"""The scales of --scales in one model, for the correlations between them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scalegauge.composite.analysis import Analysis
from scalegauge.composite.correlations import factor_groups
from scalegauge.composite.model_fits import SingularWithin
from scalegauge.composite.subscales import fit_correlated
from scalegauge.composite.totals import FOR_MISFIT
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability import sufficiency
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.model import model_of, normal_likelihood
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.verbs.reliability.topics.scales import related

Factors = Sequence[Sequence[str]]


def factors_of(case: Case) -> Factors:
    """The items that go together on each of a scale's factors. Factors that nearly coincide would stall a joint fit."""
    analysis, items = case.analysis, np.array(case.scale.items)
    main = np.zeros(len(items), int)
    if found := analysis.unrestricted:
        gains = analysis.reliabilities(analysis.covariances) - analysis.reliabilities(analysis.point.covariances)
        main = found.main_factors if np.abs(gains).max() >= FOR_MISFIT else main
    return [items[main == factor].tolist() for factor in np.unique(main)]


def between_scales(every: Scale, factors: Mapping[str, Factors], carried_over: float, request: Request) -> Part:
    """`every` has the items of all the scales."""
    sufficiency.check_rows(every, replace(request, checks=False))
    try:
        analysis = Analysis(normal_likelihood(every), None, every.item_weights, request.intervals)
    except SingularWithin as singular:
        raise sufficiency.explained(singular, every) from None
    model = model_of(every, request, len(analysis.layout.levels))
    scores = [score for score in analysis.scores if set(np.flatnonzero(score.true)) <= set(model.true_levels)]
    places = {name: [np.flatnonzero(np.isin(every.items, items)) for items in own] for name, own in factors.items()}
    weights = {
        name: analysis.weights * np.isin(range(len(every.items)), np.concatenate(own)) for name, own in places.items()
    }
    case = Case(analysis, every, request)
    obstacles = {
        "a single item cannot show its error": min(map(np.count_nonzero, weights.values())) == 1,
        "they have too many items for so few rows": analysis.likelihood.is_least_squares,
        "this construct has no model of several scales": request.construct == "shared-configural",
    }
    if not (why := next((reason for reason, holds in obstacles.items() if holds), None)):
        fit = fit_correlated(analysis.saturated.point, model, factor_groups(list(places.values()), len(every.items)))
        if fit.converged:
            return related(case, weights, scores, fit.point, carried_over)
    caution = f"The scales' correlations are not freed of error: {why or 'their factor model has no best fit'}."
    return Part.joined([related(case, weights, scores, None), Part(cautions=[caution])])
