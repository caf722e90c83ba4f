"""The items, their steps and categories, and the conversion of raw scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.diagnostics.curves import disordered, step_sums
from scalegauge.irt.diagnostics.links import subsets
from scalegauge.irt.fit_statistics import ACCEPTABLE
from scalegauge.results import Section
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.calibrate.facets import unlinked
from scalegauge.verbs.calibrate.persons import fit_columns
from scalegauge.verbs.part import Part
from scalegauge.words import count, listing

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
        **fit_columns(analysis.residuals.of_units(sample.cells.item, len(counts))),
        "subset": 1 + subsets(sample.patterns.responses, sample.cells.item, len(counts)),
    }
    brief = (
        "item",
        "n",
        "max_score",
        "estimate",
        "se",
        *["slope"] * parameters.has_slopes,
        "infit",
        "outfit",
        "misfit",
    )
    return Part(
        sections=[Section("items", "Items: location in logits, and fit", columns, brief=brief)],
        findings=list(_findings(analysis, columns)),
        cautions=list(_cautions(analysis, columns)),
    )


def _findings(analysis: Analysis, items: dict[str, Any]) -> Iterator[str]:
    name, location, band = items["item"], items["estimate"], "{} to {}".format(*ACCEPTABLE)
    noisy = np.fmax(items["infit"], items["outfit"]) > ACCEPTABLE[1]
    kinds = ((noisy, "noisier"), (items["misfit"] & ~noisy, "more predictable"))
    if found := [f"answers to {listing(name[own])} are {how}" for own, how in kinds if own.any()]:
        yield (
            f"Infit or outfit lies outside {band} for {items['misfit'].sum():,} of {count(len(name), 'item')}: "
            f"{', and '.join(found)} than the model expects."
        )
    elif not np.isnan(items["infit"]).all():
        yield f"Every item's infit and outfit lie within {band}."
    if len(name) > 1:
        gap = np.median(location) + analysis.calibration.mean_effects.sum() - analysis.parameters.mean
        aim = f" They are {'hard' if gap > 0 else 'easy'} for these persons: the middle one lies {abs(gap):.1f} logits "
        aim = f"{aim}{'above' if gap > 0 else 'below'} the mean person." * int(abs(gap) > OFF_TARGET)
        yield (
            f"The items run from '{name[location.argmin()]}', on which high scores come most easily "
            f"({location.min():z.2f} logits), to '{name[location.argmax()]}' ({location.max():z.2f}).{aim}"
        )


def _cautions(analysis: Analysis, items: dict[str, Any]) -> Iterator[str]:
    name, subset = items["item"], items["subset"]
    if subset.max() > 1 and len(np.unique(subset[analysis.wanted.fixed_items])) < subset.max():
        yield unlinked("items", name, subset)
    if len(backward := name[items["slope"] < 0]):
        yield f"The slope of {listing(backward)} is negative: higher answers go with lower measures. See --reverse."
    if (unknown := np.isnan(items["infit"])).any():
        yield f"There is no fit for {listing(name[unknown])}, which only persons with extreme scores answered."


def _steps(analysis: Analysis, item: Ints, boundary: Ints, less: Floats | float = 0) -> Floats:
    """(2, k): steps less a weighted sum of their item's, and the errors. NaN for one up to an unused category."""
    found = step_sums(analysis.fit, item, np.eye(analysis.parameters.steps.shape[1])[boundary] - less)
    return np.where(analysis.parameters.possible[item, boundary + 1], found, np.nan)


def steps(analysis: Analysis) -> Part:
    parameters, (item, boundary) = analysis.parameters, np.nonzero(analysis.parameters.has_step)
    names, is_disordered = np.array(analysis.coding.items)[item], disordered(parameters)[item, boundary]
    columns = {
        "item": names,
        "category": analysis.coding.codes(item, boundary + 1),
        **analysis.calibration.scaled(*_steps(analysis, item, boundary)),
        "thurstonian": parameters.family.thresholds(parameters, item, boundary),
        "disordered": is_disordered,
    }
    caption = "Steps: where a category becomes likelier than the one below"
    if parameters.model == "grm":
        caption = "Thresholds: where a category or a higher one becomes the likelier"
    caution = (
        f"The steps of {listing(dict.fromkeys(names[is_disordered]))} are disordered: some category is never the "
        "likeliest answer. That shows a rarely used category, and is no misfit. The Thurstonian thresholds are always "
        "in order."
    )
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
