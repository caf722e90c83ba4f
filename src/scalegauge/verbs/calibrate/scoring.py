"""How answers became scores: the categories, the conversion of raw scores, and the sentences on any rescoring."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.contents import Columns, LazyColumns, Section
from scalegauge.irt.answer_scales import THIN
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.diagnostics.category_fit import category_fit
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.part import Part
from scalegauge.words import listing, scoring_sentences

MOST_SCORE_CELLS = 1_000_000  # raw scores x items; past this the items are a bank that nobody answers whole
MOST_FORMS = 1_000  # combinations of the groups of splits


def categories(analysis: Analysis) -> Part:
    coding, parameters, tops = analysis.coding, analysis.parameters, analysis.calibration.max_scores
    item, score = np.nonzero(np.arange(tops.max() + 1) <= tops[:, None])
    place = score - coding.margins[0, item]
    listed = partial(_listed, item, np.where((place < 0) | (place > parameters.tops[item]), -1, place))
    n = listed(analysis.counts, 0).astype(int)
    table: dict[str, Any] = {
        "item": np.array(coding.items)[item],
        "category": coding.codes(item, place),
        "score": score,
        "n": n,
        "share": n / analysis.counts.sum(axis=1)[item],
    }

    def named(rows: Mask) -> str:
        return listing(map("{} of '{}'".format, table["category"][rows], table["item"][rows]), quote=False)

    cautions = []
    if (never := listed(parameters.possible, 0) == 0).any():
        cautions.append(
            f"Nobody chose category {named(never)}. An unused category keeps its place in the scoring, with "
            "probability zero, and has no step of its own."
        )
    if parameters.model != "rsm" and (thin := (n < THIN) & ~never & ~analysis.wanted.fixed_items[item]).any():
        cautions.append(
            f"Fewer than {THIN} answers fall in category {named(thin)}, so the steps beside them are imprecise."
        )
    caption = "Categories, and the mean measure of those who chose them"
    columns = LazyColumns(partial(_with_measures, analysis, table, listed))
    return Part(sections=[Section("categories", caption, columns, "detail")], cautions=cautions)


def _listed(item: Ints, place: Ints, by_category: Any, otherwise: float = np.nan) -> Any:
    """A `place` of -1 is an end of the scale that nobody chose."""
    return np.where(place < 0, otherwise, by_category[item, place])


def _with_measures(analysis: Analysis, table: dict[str, Any], listed: Callable[[Floats], Floats]) -> Columns:
    sums = analysis.units.responses.cells.item_sums(analysis.residuals.category_measures(), len(analysis.counts))
    fits = category_fit(analysis.residuals) if analysis.request.checks else {}
    table = table | {
        "mean_measure": listed(sums) / np.where(table["n"] > 0, table["n"], np.nan),
        "thin": table["n"] < THIN,
    }
    return table | {name: listed(values) for name, values in fits.items()}


def conversion(analysis: Analysis) -> Part:
    """Only in the Rasch family does the raw score decide the measure."""
    calibration, coding = analysis.calibration, analysis.coding
    forms = list(islice(coding.regrouping.forms(coding.items), MOST_FORMS + 1))
    size = len(forms) * (calibration.max_total() + 1) * len(coding.items)
    if calibration.parameters.has_slopes or size > MOST_SCORE_CELLS or len(forms) > MOST_FORMS:
        return Part()
    caption = "From raw score to measure, for one answer to each item, scored from 0"
    caption += ", with the facets at 0" * bool(coding.facets)
    columns = LazyColumns(partial(_score_table, calibration, forms, analysis.request.measure == "wle"))
    return Part(sections=[Section("score_table", caption, columns, "detail")])


def _score_table(calibration: Calibration, forms: Sequence[tuple[str, Ints]], warm: bool) -> Columns:
    tables = {group: pd.DataFrame(calibration.score_table(items, warm)) for group, items in forms if len(items)}
    return tables[""] if "" in tables else pd.concat(tables, names=["group"]).reset_index(0).reset_index(drop=True)


def sentences(analysis: Analysis) -> Iterator[str]:
    coding, regrouping = analysis.coding, analysis.coding.regrouping
    yield from scoring_sentences(coding.key, coding.recode)
    if regrouping.testlets:
        sums = (f"{name} ({' + '.join(members)})" for name, members in regrouping.testlets.items())
        yield f"Dependent items were summed into testlets: {listing(sums, most=30, quote=False)}."
    if regrouping.splits:
        split = (f"{item} by {column}" for item, column in regrouping.splits.items())
        yield f"Items with differential functioning were calibrated by group: {listing(split, most=30, quote=False)}."
    if np.isnan(analysis.units.covariates[analysis.units.answered]).any():
        yield "Missing covariate values were replaced by their expectations given the person's other covariates."
