"""--cells and --propensity to checked non-response cells, and what their weights did."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Mask
from scalegauge.contents import Section
from scalegauge.data import Table, covariate_matrix
from scalegauge.errors import InputError
from scalegauge.sampling.groupings import grouping
from scalegauge.sampling.options import WeightOptions
from scalegauge.survey.design import Domains
from scalegauge.survey.nonresponse import Comparison, describe_cells
from scalegauge.survey.outcomes import ObservedAnalysis
from scalegauge.survey.propensity import propensity_classes, response_propensities
from scalegauge.survey.subgroups import Grouping
from scalegauge.verbs.estimate.tables import figure
from scalegauge.verbs.part import Part
from scalegauge.words import count, listing

THIN_CELL = 5  # respondents


@dataclass(frozen=True)
class ReadCells:
    """Non-response cells, with what to say of them."""

    cells: Grouping
    description: str
    cautions: tuple[str, ...]
    propensities: Floats | None = None

    @property
    def columns(self) -> dict[str, Any]:
        """For the table of weights."""
        found = {"response_cell": np.array([*self.cells.names, None], object)[self.cells.domains.codes]}
        return found if self.propensities is None else found | {"response_propensity": self.propensities}


def read_cells(table: Table, options: WeightOptions, weights: Floats, responded: Mask) -> ReadCells | None:
    """The cells of --cells or --propensity, each with a respondent."""
    if not options.cells and not options.propensity:
        return None
    columns, sampled, propensities = table.select(options.cells or options.propensity), weights > 0, None
    blank = [column for column in columns if (table.groups(column).codes[sampled] < 0).any()]
    cautions = [f"A blank in {listing(blank)} counts as a value of its own in the non-response cells."] if blank else []
    if options.cells:
        found = grouping(table.take(sampled), columns, keep_blank=True)
        names, codes = found.names, found.domains.codes
        description = f"{count(len(names), 'cell')} of {listing(columns, quote=False)}"
    else:
        propensities = np.full(len(table), np.nan)
        predictors = covariate_matrix(table, columns).values[sampled]
        propensities[sampled] = response_propensities(predictors, responded[sampled])
        wanted = options.classes or int(np.clip((responded & sampled).sum() // 50, 5, 20))
        classes = propensity_classes(propensities[sampled], min(wanted, len(table)))
        names, codes = tuple(f"class {index + 1}" for index in range(classes.count)), classes.codes
        description = (
            f"{count(len(names), 'class', 'classes')} of the response propensity, from a logistic regression on "
            f"{listing(columns, quote=False)}"
        )
    cell = np.full(len(table), len(names))
    cell[sampled] = codes
    cells = Grouping(", ".join(columns), names, Domains(cell, len(names)))
    cautions += _check_respondents(cells, responded, options)
    return ReadCells(cells, description, tuple(cautions), propensities)


def _check_respondents(cells: Grouping, responded: Mask, options: WeightOptions) -> list[str]:
    respondents, missing = cells.domains.sums(responded), cells.domains.sums(~responded)
    fix = "Merge it with a similar cell, or name fewer --cells." if options.cells else "Give fewer --classes."
    if len(empty := np.flatnonzero(respondents == 0)):
        raise InputError(
            f"Nobody responded in the {'cell' if len(empty) == 1 else 'cells'} "
            f"{listing(cells.names[cell] for cell in empty)}, so nobody can stand for the "
            f"{count(int(missing[empty].sum()), 'non-respondent')} there.\n{fix}"
        )
    if len(thin := np.flatnonzero((respondents < THIN_CELL) & (missing > 0))):
        return [
            f"Fewer than {THIN_CELL} respondents stand for the non-respondents in "
            f"{listing((cells.names[cell] for cell in thin), most=4)}, so the standard errors may be too small. {fix}"
        ]
    return []


def nonresponse(analysis: ObservedAnalysis, read: ReadCells | None) -> Part:
    if read is None:
        return Part()
    weights, means = analysis.design.weights, analysis.comparison
    cells = describe_cells(weights, analysis.outcome.responded & (weights > 0), read.cells.domains)
    columns = {
        "cell": read.cells.names,
        "n": cells.sampled.astype(int),
        "respondents": cells.respondents.astype(int),
        "response_rate": cells.response_rates,
        "sample_share": cells.sample_shares,
        "respondent_share": cells.respondent_shares,
        "weight": cells.weights,
        **({"mean": means.cell_means} if means else {}),
    }
    brief = tuple(column for column in columns if not column.endswith("share"))
    own = Part(
        sections=[Section("cells", "Non-response cells", columns, brief=brief)],
        cautions=read.cautions,
        methods=[f"Respondents were weighted for non-response within {read.description} (Little & Vartivarian, 2005)."],
        summary={"kish_l": cells.kish_l},
    )
    return Part.joined([own, _comparison(means, analysis)]) if means else own


def _comparison(means: Comparison, analysis: ObservedAnalysis) -> Part:
    rows = [
        ("respondents_mean", means.unweighted, means.unweighted_variance, means.unweighted_mse),
        ("nonrespondents_mean", means.nonrespondents, np.nan, np.nan),
        ("weighted_mean", means.weighted, means.weighted_variance, means.weighted_variance),
        ("difference", means.weighted - means.unweighted, means.difference_variance, np.nan),
    ]
    frame = pd.DataFrame([row for row in rows if row[1] is not None], columns=["name", "estimate", "variance", "mse"])
    frame.insert(2, "se", np.sqrt(frame["variance"]))
    caption = "The mean without and with the cells' weights (the non-respondents' mean is the one the cells imply)"
    se, name = np.sqrt(means.weighted_variance), analysis.outcome.name
    moved = (
        f"Weighting for non-response moved the mean of '{name}' from {figure(means.unweighted, se)} to "
        f"{figure(means.weighted, se)}, and {'helped' if means.helped else 'did not help'}: root mean squared error "
        f"{se:.3g} with the weights, {np.sqrt(means.unweighted_mse):.3g} without."
    )
    idle = f"Everybody responded to '{name}', so the non-response cells change nothing."
    linearised = (
        "Little and Vartivarian's formulas pool the variances of the cells, which would understate the error here. "
        "The variances are linearised instead."
    )
    return Part(
        sections=[Section("nonresponse", caption, frame)],
        findings=[idle if means.nonrespondents is None else moved],
        cautions=[linearised] * bool(analysis.design.is_simple and not means.pooled),
    )
