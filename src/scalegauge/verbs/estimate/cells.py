"""--cells and --propensity to checked non-response cells, and what their weights did."""

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Mask
from scalegauge.contents import Section
from scalegauge.data import Table, covariate_matrix
from scalegauge.errors import InputError
from scalegauge.sampling.groupings import grouping
from scalegauge.sampling.options import WeightOptions
from scalegauge.survey.design import Domains
from scalegauge.survey.nonresponse import IMPLIED, PLAIN, WEIGHTED, Comparison, ResponseCells, describe_cells
from scalegauge.survey.outcomes import ObservedAnalysis
from scalegauge.survey.propensity import propensity_classes, response_propensities
from scalegauge.verbs.estimate.tables import figure
from scalegauge.verbs.part import Part
from scalegauge.words import count, listing

THIN_CELL = 5  # respondents


def read_cells(table: Table, options: WeightOptions, weights: Floats, responded: Mask) -> ResponseCells | None:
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
    cells = ResponseCells(", ".join(columns), names, Domains(cell, len(names)), description, cautions, propensities)
    respondents, missing = cells.domains.sums(responded), cells.domains.sums(~responded)
    fix = "Merge it with a similar cell, or name fewer --cells." if options.cells else "Give fewer --classes."
    if len(empty := np.flatnonzero(respondents == 0)):
        raise InputError(
            f"Nobody responded in the {'cell' if len(empty) == 1 else 'cells'} "
            f"{listing(cells.names[cell] for cell in empty)}, so nobody can stand for the "
            f"{count(int(missing[empty].sum()), 'non-respondent')} there.\n{fix}"
        )
    if len(thin := np.flatnonzero((respondents < THIN_CELL) & (missing > 0))):
        cautions.append(
            f"Fewer than {THIN_CELL} respondents stand for the non-respondents in "
            f"{listing((cells.names[cell] for cell in thin), most=4)}, so the standard errors may be too small. {fix}"
        )
    return cells


def nonresponse(analysis: ObservedAnalysis) -> Part:
    if (read := analysis.cells) is None:
        return Part()
    weights, means = analysis.design.weights, analysis.comparison
    cells = describe_cells(weights, analysis.outcome.responded & (weights > 0), read.domains)
    columns = {
        "cell": read.names,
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
    names = ["respondents_mean", "nonrespondents_mean", "weighted_mean", "difference"]
    se, mse, name = np.sqrt(means.variances), means.mean_squared_errors, analysis.outcome.name
    columns = {"name": names, "estimate": means.means, "se": se, "variance": means.variances, "mse": mse}
    before, after = (figure(each, se[WEIGHTED]) for each in means.means[[PLAIN, WEIGHTED]])
    caption = "The mean without and with the cells' weights (the non-respondents' mean is the one the cells imply)"
    moved = (
        f"Weighting for non-response moved the mean of '{name}' from {before} to {after}, and "
        f"{'helped' if mse[WEIGHTED] < mse[PLAIN] else 'did not help'}: root mean squared error "
        f"{se[WEIGHTED]:.3g} with the weights, {np.sqrt(mse[PLAIN]):.3g} without."
    )
    idle = f"Everybody responded to '{name}', so the non-response cells change nothing."
    linearised = (
        "Little and Vartivarian's formulas pool the variances of the cells, which would understate the error here. "
        "The variances are linearised instead."
    )
    return Part(
        sections=[Section("nonresponse", caption, pd.DataFrame(columns).dropna(subset="estimate", ignore_index=True))],
        findings=[idle if np.isnan(means.means[IMPLIED]) else moved],
        cautions=[linearised] * bool(analysis.design.is_simple and not means.pooled),
    )
