"""The facets' tables and sentences: each level, each facet as a whole, and how the design links them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Ints, Mask
from scalegauge.contents import Section
from scalegauge.irt.calibration import Facet
from scalegauge.irt.design import EXTREME_ADJUSTMENT
from scalegauge.irt.diagnostics.levels import facet_summary
from scalegauge.irt.diagnostics.links import subsets
from scalegauge.irt.fair_averages import population_averages
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.calibrate.persons import EXTREMES
from scalegauge.verbs.part import Part
from scalegauge.words import listing, p_value

MOST_PRINTED = 40  # levels
MOST_NAMED_SUBSETS = 6


def each_facet(topic: Callable[[Analysis, int], Part]) -> Callable[[Analysis], Part]:
    return lambda analysis: Part.joined(topic(analysis, number) for number in range(len(analysis.coding.facets)))


@each_facet
def facets(analysis: Analysis, number: int) -> Part:
    coding, levels = analysis.coding, _levels(analysis, number)
    own, places, n_levels = coding.facets[number], coding.effect_places[number], len(coding.effect_names)
    ordinary = places[analysis.wanted.extremes[places] == 0]
    whole = facet_summary(analysis.fit, analysis.calibration.errors, ordinary, analysis.anchored_effects)
    summary = {"facet": [own.name], **whole, "df": pd.array([whole["df"]], "Int64")}
    brief: tuple[str, ...] = ("facet", "level", "estimate", "se", "n", "observed_average", "fair_average")
    brief += ("noise", "discrimination", "misfit")
    captions = (
        "Facet levels, in logits: higher is harsher",
        "Each facet: how well its levels are told apart, and the test that they are equal",
    )
    return Part(
        sections=[
            Section("facets", captions[0], levels, "main" if n_levels <= MOST_PRINTED else "detail", brief),
            Section("facet_summary", captions[1], summary, "main" if n_levels > 2 * len(coding.facets) else "detail"),
        ],
        remarks=[_finding(own, levels, whole)],
        cautions=list(_cautions(analysis, number, levels)),
    )


def _levels(analysis: Analysis, number: int) -> dict[str, Any]:
    coding, parameters, by_cell = analysis.coding, analysis.parameters, analysis.by_cell
    facet, places, cells = coding.facets[number], coding.effect_places[number], analysis.units.responses.cells
    level, n_answers, effects = cells.effects[:, number] - places[0], by_cell.sum(axis=1), parameters.effects[places]
    totals = by_cell @ np.arange(by_cell.shape[1]) + n_answers * coding.lowest[cells.item]
    others = np.delete(analysis.calibration.mean_effects, number).sum()
    subset = subsets(analysis.one_level.sample.patterns.responses, level, len(places))
    return {
        "facet": np.full(len(places), facet.name, object),
        "level": np.array(facet.levels, object),
        "estimate": effects,
        "se": analysis.calibration.errors[parameters.places.effects[places]],
        "n": np.bincount(level, n_answers).astype(int),
        "observed_average": np.bincount(level, totals) / np.bincount(level, n_answers),
        "fair_average": population_averages(analysis.fit.evaluation, others + effects) + coding.lowest.mean(),
        **analysis.residuals.of_units(level, len(places)).columns,
        **analysis.level_fit[number].columns,
        "extreme": EXTREMES[1 - analysis.wanted.extremes[places]],
        "subset": subset + 1,
    }


def _finding(facet: Facet, levels: dict[str, Any], whole: dict[str, float]) -> str:
    ordinary = np.flatnonzero(levels["extreme"] == "")
    if len(ordinary) < 2:
        return f"'{facet.name}' has one level with answers that vary, so there is nothing to compare."
    ends = (ordinary[pick(levels["estimate"][ordinary])] for pick in (np.argmax, np.argmin))
    harsh, lenient = ({name: values[end] for name, values in levels.items()} for end in ends)
    gap = (
        f"'{lenient['level']}' gives {'higher' if len(ordinary) == 2 else 'the highest'} scores, "
        f"{harsh['estimate'] - lenient['estimate']:.2f} logits above "
        f"{'' if len(ordinary) == 2 else 'the harshest, '}'{harsh['level']}' "
        f"(fair averages {lenient['fair_average']:.2f} and {harsh['fair_average']:.2f})"
    )
    if np.isnan(whole["p"]):
        why = "they are anchored" if np.isnan(whole["df"]) else "there are too few sampling units"
        return f"Among the levels of '{facet.name}', {gap}. Their equality is not tested, since {why}."
    test = f"chi-square({whole['df']:,}) = {whole['chi_square']:,.1f}, {p_value(whole['p'])}"
    if whole["p"] >= 0.05:
        return f"The levels of '{facet.name}' differ no more than chance allows ({test}): {gap}."
    spread = f" Their true SD is {whole['true_sd']:.2f} logits." * (len(ordinary) > 4)
    return f"The levels of '{facet.name}' differ ({test}): {gap}.{spread} The persons' measures are adjusted for this."


def _cautions(analysis: Analysis, number: int, levels: dict[str, Any]) -> Iterator[str]:
    name, level, subset = analysis.coding.facets[number].name, levels["level"], levels["subset"]
    is_anchored = analysis.anchored_effects[analysis.coding.effect_places[number]]
    for caution in unlinked(f"levels of '{name}'", level, subset, is_anchored):
        yield _constant_within_persons(name) if subset.max() == len(level) else caution
    for end in ("lowest", "highest"):
        if len(own := level[levels["extreme"] == end]):
            yield (
                f"Only the {end} answers were given under {name} {listing(own)}. Such a level has no finite measure: "
                f"its total was moved {EXTREME_ADJUSTMENT} inward, and it does not count in the facet's mean or test."
            )
    if (unknown := np.isnan(levels["infit"])).any():
        yield f"There is no infit for {name} {listing(level[unknown])}, under which all persons have extreme scores."


def _constant_within_persons(name: str) -> str:
    return (
        f"'{name}' never varies within a person, so the data cannot tell distorted answers from persons who really "
        "differ. As a facet it is read as distortion and taken out of the measures, which puts all of its groups on "
        f"one mean. If the groups really differ, as respondents and non-respondents may, use --covariates {name} "
        "instead: the fit is the same, and the measures keep the difference."
    )


def unlinked(what: str, names: np.ndarray, subset: Ints, is_anchored: Mask) -> Iterator[str]:
    """`subset` counts from 1. An anchor in each links them."""
    if max(len(np.unique(subset[is_anchored])), 1) == subset.max():
        return
    shown = range(1, min(subset.max(), MOST_NAMED_SUBSETS) + 1)
    named = "; ".join(f"({number}) {listing(names[subset == number], most=4)}" for number in shown)
    yield (
        f"The {what} fall into {subset.max():,} subsets that share no person: {named}"
        f"{'; and more, in the column subset' * int(subset.max() > MOST_NAMED_SUBSETS)}. Only the common distribution "
        "of the persons links them, so comparisons across subsets hold only if persons were assigned to them at random."
    )
