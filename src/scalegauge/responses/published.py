"""Published item parameters: a file in the columns of the table `steps`, opened as a calibration."""

from pathlib import Path

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.data import Table, limits, load
from scalegauge.data.cells import folded, written
from scalegauge.errors import InputError
from scalegauge.files import FilePath
from scalegauge.irt.calibration import Calibration, Coding
from scalegauge.irt.estimator import MOST_SLOPE
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.parameters import Parameters
from scalegauge.words import listing

SUFFIXES = (".csv", ".tsv", ".xlsx")
COLUMNS = ("item", "category", "estimate")
FURTHEST_STEP = 40  # logits


def open_published(source: FilePath, model: str | None) -> tuple[Calibration, tuple[Path, ...]]:
    """`model` stands in for the column of that name. The persons are taken to be standard normal."""
    table = load(source, [], "none")
    try:
        return _calibration(table, model), table.paths
    except InputError as error:
        raise InputError(f"Cannot use the item parameters in '{source}'. {error}") from None


def _calibration(table: Table, model: str | None) -> Calibration:
    if absent := [name for name in COLUMNS if not table.columns.matching(name)]:
        raise InputError(
            f"They lack the column {listing(absent)}.\nGive a row for each step, with its item, the category that it "
            "leads up to, and its estimate in logits."
        )
    named, (categories, estimates) = table.groups("item"), map(table.numbers, COLUMNS[1:])
    if not len(table) or (named.codes < 0).any() or (categories != np.round(categories)).any():
        raise InputError("Each row needs an item, and a whole number as its category. Fill those in.")
    limits.at_most(limits.ITEMS, len(named.labels), "items", "Keep those that you need.")
    slopes, turned = (_optional(table, *each) for each in (("slope", 1), ("reversed", 0)))
    rows = {written(named.labels[code]): np.flatnonzero(named.codes == code) for code in dict.fromkeys(named.codes)}
    width = max(map(len, rows.values()))
    limits.at_most(limits.CATEGORIES, width + 1, "categories in an item", "Check the column 'item'.")
    family = FAMILIES[_model(table, model, slopes, width)]
    possible, steps = np.zeros((len(rows), width + 1), bool), np.zeros((len(rows), width))
    lowest, turning, slope_of = np.empty(len(rows)), dict[str, float](), slopes[[own[0] for own in rows.values()]]
    for place, (item, own) in enumerate(rows.items()):
        is_turned = bool(turned[own].any() or (len(own) > 1 and categories[own[1]] < categories[own[0]]))
        _check(item, categories[own] * (-1 if is_turned else 1), estimates[own], slopes[own], family.model)
        possible[place, : len(own) + 1] = [True, *~np.isnan(estimates[own])]
        steps[place, : len(own)] = _filled(estimates[own], family.model) * slope_of[place]
        lowest[place] = categories[own[-1]] if is_turned else categories[own[0]] - 1
        turning |= {item: 2 * lowest[place] + len(own)} if is_turned else {}
    parameters = Parameters(family, possible, steps, slope_of)
    return Calibration(
        coding=Coding(items=tuple(rows), lowest=lowest, reversed=turning),
        parameters=parameters,
        errors=np.zeros(parameters.places.size),
        covered=np.empty(0, int),
        covariance=np.empty((0, 0)),
    )


def _optional(table: Table, column: str, otherwise: float) -> Floats:
    values = table.numbers(column) if table.columns.matching(column) else np.full(len(table), np.nan)
    return np.where(np.isnan(values) & (column != "slope" or np.isnan(values).all()), otherwise, values)


def _model(table: Table, given: str | None, slopes: Floats, width: int) -> str:
    named = {folded(label) for label in table.groups("model").labels} if table.columns.matching("model") else set()
    has_slopes = bool((slopes != 1).any())
    if len(named) > 1 or not named <= FAMILIES.keys():
        raise InputError(f"The column 'model' must hold one of {listing(FAMILIES, last='or')}. Correct it.")
    if named:
        model = named.pop()
    elif given and FAMILIES[given].has_slopes == has_slopes:
        model = given
    elif has_slopes and width > 1:
        raise InputError("They have slopes, and could be of two models. Add a column 'model' that holds gpcm or grm.")
    else:
        model = "gpcm" if has_slopes else "pcm"
    if has_slopes != FAMILIES[model].has_slopes and (has_slopes or not table.columns.matching("slope")):
        raise InputError(f"The model {model} {'has no' if has_slopes else 'needs a'} column 'slope'. Correct the file.")
    return model


def _check(item: str, categories: Floats, estimates: Floats, slopes: Floats, model: str) -> None:
    known = estimates[~np.isnan(estimates)]
    faults = {
        "does not have one row for each category, in order": (np.diff(categories) != 1).any(),
        "has no estimate for its last step": np.isnan(estimates[-1]),
        "has a step that cannot be in logits": (np.abs(known) > FURTHEST_STEP).any(),
        f"needs one slope in all of its rows, not 0 and at most {MOST_SLOPE:g}": (
            np.ptp(slopes) != 0 or not 0 < abs(slopes[0]) <= MOST_SLOPE
        ),
        "has thresholds that are out of order": model == "grm" and (np.diff(known * slopes[0]) <= 0).any(),
    }
    if found := [fault for fault, holds in faults.items() if holds]:
        raise InputError(f"Item '{item}' {found[0]}. Correct its rows.")


def _filled(estimates: Floats, model: str) -> Floats:
    """A blank is an unused category: it has no step of its own or, in the GRM, no width."""
    known = np.flatnonzero(~np.isnan(estimates))
    return (
        estimates[known[np.searchsorted(known, range(len(estimates)))]] if model == "grm" else np.nan_to_num(estimates)
    )
