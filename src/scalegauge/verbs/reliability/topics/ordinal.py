"""What is particular to ordered categories, and the linear model's values beside them."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from scalegauge.contents import Columns, LazyColumns, Section
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.topics.coefficients import in_order
from scalegauge.words import count, decimal, listing

if TYPE_CHECKING:
    from scalegauge.composite.ordinal.dwls import DWLS

NEGLIGIBLE = 0.02  # a difference between the two models' coefficients
FEW_ANSWERS = 10  # outside an item's commonest category
MOST_SHOWN_PAIRS = 200


def categories(case: Case) -> Part:
    if not (likelihood := case.ordinal):
        return Part()
    items = np.array(case.scale.items, object)
    used, linear = likelihood.crosstabs.categories, LazyColumns(partial(_linear_coefficients, case))
    item, cut = np.nonzero(used.steps)
    thresholds = {
        "item": items[item],
        "category": used.scores[item, cut + 1].astype(int),
        "estimate": likelihood.margins.thresholds[item, cut],
    }
    first, second = np.triu_indices(len(items), 1)
    pairs = {"item": items[first], "other_item": items[second]}
    by_kind = (
        likelihood.correlations[::-1, first, second],
        likelihood.residuals(case.analysis.point.matrices)[::-1, first, second],
    )
    for suffix, polychorics, residuals in zip(("", "_between"), *by_kind, strict=False):
        pairs |= {f"polychoric{suffix}": polychorics, f"residual{suffix}": residuals}
    caption = (
        "Polychoric correlations, and what the model leaves of them"
        + ": within a row, and between two rows of one cluster" * bool(case.units)
    )
    completed = (
        "Missing answers were taken to be missing at random: the cross-tables were completed by an EM algorithm, with "
        f"the counts expected given all answers of the same {(*case.units, 'row')[0]}, and the intervals allow for the "
        "missing information."
    )
    return Part(
        sections=[
            Section(
                "thresholds", "The threshold below each category, as scored after any reversal", thresholds, "detail"
            ),
            Section("polychorics", caption, pairs, "rows" if len(first) > MOST_SHOWN_PAIRS else "detail"),
            Section(
                "linear_coefficients",
                f"Coefficients, with {case.coverage} intervals, of the linear model",
                linear,
                "detail",
            ),
        ],
        remarks=list(_beside_linear(case)),
        cautions=list(_cautions(likelihood, items)),
        methods=[completed] * bool(likelihood.completion),
    )


def _linear_coefficients(case: Case) -> Columns:
    return in_order(case, case.linear_analysis.coefficients if case.linear_analysis else {}).columns


def _beside_linear(case: Case) -> Iterator[str]:
    if not case.linear_analysis:
        yield "The linear model has no fit for these answers, so its column is empty. Leave out --ordinal to see why."
        return
    own, linear = (
        {name: each.point_estimates[name] for name in each.quoted_names.values()}
        for each in (case.analysis, case.linear_analysis)
    )
    values = listing((f"{name} = {decimal(value)}" for name, value in linear.items()), quote=False)
    agrees = all(abs(first - second) < NEGLIGIBLE for first, second in zip(own.values(), linear.values(), strict=True))
    verdict = f" That is within {decimal(NEGLIGIBLE)}, so the choice of model hardly matters here." * agrees
    yield f"The linear model, which treats the answers as continuous, gives {values}.{verdict}"


def _cautions(likelihood: "DWLS", items: np.ndarray) -> Iterator[str]:
    used, estimates = likelihood.crosstabs.categories, likelihood.estimates
    if len(skipping := items[(used.steps > 1).any(axis=1)]):
        yield (
            f"Nobody chose some category between the lowest and the highest answer to {listing(skipping)}. It has no "
            "threshold, and the other categories keep their scores."
        )
    if len(rare := items[used.n_answers - used.counts.max(axis=1) < FEW_ANSWERS]):
        yield (
            f"Fewer than {FEW_ANSWERS} answers to {listing(rare)} lie outside the commonest category. That says "
            "little about an item's correlations, so the coefficients are rough and their intervals may be too narrow."
        )
    if len(pairs := np.argwhere(np.triu(estimates.as_matrices(estimates.polychorics.is_ordered, 0.0)[-1]))):
        shown = listing((f"'{items[first]}' with '{items[second]}'" for first, second in pairs), most=3, quote=False)
        yield (
            f"Empty cells would put {count(len(pairs), 'polychoric correlation')} at 1 or -1 ({shown}). A weak penalty "
            "keeps such estimates inside that range."
        )
