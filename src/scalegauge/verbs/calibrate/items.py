"""The items and their steps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.contents import LazyColumns, Section
from scalegauge.irt.diagnostics.curves import disordered, step_sums
from scalegauge.irt.diagnostics.links import subsets
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.calibrate.facets import unlinked
from scalegauge.verbs.part import Part
from scalegauge.words import listing

OFF_TARGET = 1.0  # logits between the mean person and the mean item


def items(analysis: Analysis) -> Part:
    parameters, counts, sample = analysis.parameters, analysis.counts, analysis.one_level.sample
    columns: dict[str, Any] = {
        "item": np.array(analysis.coding.items),
        "n": counts.sum(axis=1).astype(int),
        "max_score": analysis.calibration.max_scores,
        "mean_score": counts @ np.arange(counts.shape[1]) / counts.sum(axis=1) + analysis.coding.margins[0],
        **analysis.calibration.scaled(*step_sums(analysis.fit, np.arange(len(counts)), parameters.location_weights)),
        "slope": parameters.slopes,
        "slope_se": analysis.calibration.errors[parameters.places.slopes],
        **analysis.residuals.of_units(sample.cells.item, len(counts)).columns,
        **analysis.item_fit.columns,
        "subset": 1 + subsets(sample.patterns.responses, sample.cells.item, len(counts)),
    }
    brief = ("item", "n", "estimate", "se", *["slope"] * parameters.has_slopes, "infit", "outfit")
    brief += ("noise", "discrimination", "misfit")
    return Part(
        sections=[Section("items", "Items: location in logits, and fit", columns, brief=brief)],
        remarks=[_range(analysis, columns["item"], columns["estimate"])] * (len(counts) > 1),
        cautions=list(_cautions(analysis, columns)),
    )


def _range(analysis: Analysis, name: np.ndarray, location: Floats) -> str:
    gap = np.median(location) + analysis.calibration.mean_effects.sum() - analysis.parameters.mean
    aim = f" They are {'hard' if gap > 0 else 'easy'} for these persons: the middle one lies {abs(gap):.1f} logits "
    aim = f"{aim}{'above' if gap > 0 else 'below'} the mean person." * int(abs(gap) > OFF_TARGET)
    return (
        f"The items run from '{name[location.argmin()]}', on which high scores come most easily "
        f"({location.min():z.2f} logits), to '{name[location.argmax()]}' ({location.max():z.2f}).{aim}"
    )


def _cautions(analysis: Analysis, items: dict[str, Any]) -> Iterator[str]:
    yield from unlinked("items", name := items["item"], items["subset"], analysis.wanted.fixed_items)
    if (unknown := np.isnan(items["infit"])).any():
        yield f"There is no infit for {listing(name[unknown])}, which only persons with extreme scores answered."


def _steps(analysis: Analysis, item: Ints, boundary: Ints, less: Floats | float = 0) -> Floats:
    """(2, k): steps less a weighted sum of their item's, and the errors. NaN for one up to an unused category."""
    found = step_sums(analysis.fit, item, np.eye(analysis.parameters.steps.shape[1])[boundary] - less)
    return np.where(analysis.parameters.possible[item, boundary + 1], found, np.nan)


def _step_columns(analysis: Analysis) -> dict[str, Any]:
    parameters, coding = analysis.parameters, analysis.coding
    item, boundary = np.nonzero(parameters.has_step)
    columns: dict[str, Any] = {
        "item": np.array(coding.items)[item],
        "category": coding.codes(item, boundary + 1),
        **analysis.calibration.scaled(*_steps(analysis, item, boundary)),
        "thurstonian": parameters.family.thresholds(parameters, item, boundary),
        "disordered": disordered(parameters)[item, boundary],
    }
    # With these the table holds all that it takes to score answers, as published parameters.
    if parameters.has_slopes:
        columns |= {"slope": parameters.slopes[item], "model": parameters.model}
    return columns | ({"reversed": is_turned[item]} if (is_turned := ~np.isnan(coding.turnings)).any() else {})


def steps(analysis: Analysis) -> Part:
    parameters, names = analysis.parameters, np.array(analysis.coding.items)
    is_disordered, columns = disordered(parameters).any(axis=1), LazyColumns(partial(_step_columns, analysis))
    caption = "Steps: where a category becomes likelier than the one below"
    if parameters.model == "grm":
        caption = "Thresholds: where a category or a higher one becomes the likelier"
    caution = (
        f"The steps of {listing(names[is_disordered])} are disordered: some category is never the "
        "likeliest answer. A rarely used category does that, and so do codes that are not in the trait's order. "
    )
    if len(misfits := np.sort(names[is_disordered & (analysis.item_fit.kinds != "")])):
        caution += f"Check the coding of {listing(misfits)} first, where there is misfit too."
    else:
        caution += "To merge or reorder categories, use --recode."
    return Part(sections=[Section("steps", caption, columns, "detail")], cautions=[caution] * int(is_disordered.any()))


def rating_scales(analysis: Analysis) -> Part:
    """In the RSM, the thresholds that the items of a scale share: their steps less their location."""
    if analysis.parameters.model != "rsm":
        return Part()
    names = [*map(str, analysis.request.rating_scales), *analysis.coding.regrouping.testlets]
    weights = analysis.parameters.location_weights
    scales, first = np.unique(analysis.wanted.scale_of_item, return_index=True)
    scale, boundary = np.nonzero(weights[first])
    estimates, errors = _steps(analysis, first[scale], boundary, weights[first[scale]])
    columns = {
        "scale": np.array(["other items" if names else "all items", *names])[scales[scale]],
        "category": (analysis.coding.lowest[first[scale]] + boundary + 1).astype(int),
    }
    caption = "Shared thresholds: add an item's location for its step up to a category"
    return Part(sections=[Section("rating_scales", caption, columns | {"estimate": estimates, "se": errors})])
