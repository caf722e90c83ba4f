"""Observed outcomes: the input to an analysis of each, and its topics to a result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.contents import RowScores, Section, summary_section
from scalegauge.data import Table, limits, load
from scalegauge.errors import InputError
from scalegauge.options import Data
from scalegauge.results import Result
from scalegauge.sampling.design import without_unplaced_rows
from scalegauge.survey.design import Design, Domains
from scalegauge.survey.observed import effective_size
from scalegauge.survey.outcomes import ObservedAnalysis, Outcome
from scalegauge.survey.subgroups import Grouping
from scalegauge.verbs.estimate import raking, tables
from scalegauge.verbs.estimate.cells import nonresponse, read_cells
from scalegauge.verbs.estimate.design import described_design
from scalegauge.verbs.estimate.outcome import read_outcomes
from scalegauge.verbs.estimate.request import Request
from scalegauge.verbs.part import Part, joined
from scalegauge.version import __version__
from scalegauge.words import count, coverage, listing

MOST_SUBGROUPS = 100_000
MOST_PAIRS = 20_000_000  # of a subgroup and a cell or raking level, on which its variance depends


def observed_result(data: Data, request: Request) -> Result:
    table = load(data, [request.outcome, *request.columns], request.missing_codes, subpopulation=True, **request.file)
    table = without_unplaced_rows(table, request.design)
    outcomes, (design, of_design) = read_outcomes(table, request), described_design(table, request.design)
    groupings, used = request.groupings(table, MOST_SUBGROUPS), np.zeros(len(table), bool)
    parts = [Part(cautions=table.notes, methods=[f"Estimates were made with scalegauge {__version__}."])]
    is_relative = abs(design.weights[design.weights > 0].mean() - 1) < 0.02 and not design.fractions.any()
    if request.design.weights and is_relative and not request.weighting.rake:
        parts.append(Part(cautions=["The weights average 1, so totals count the sample, and not the population."]))
    weights: dict[str, object] = {"row": table.row_numbers}
    for outcome in outcomes:
        analysis, is_alone = _analysed(table, request, outcome, design, groupings), len(outcomes) == 1
        used |= outcome.responded & analysis.inside & (design.weights > 0)
        topics = [_estimates(analysis, is_alone), nonresponse(analysis), _response(analysis)]
        part = Part.joined([*topics, raking.adjustments(analysis.weighting), of_design, _errors(analysis)])
        parts.append(part if is_alone else _one_of_several(part, outcome.name))
        weights["design_weight"], suffix = analysis.weighting.base, f"_{outcome.name}" * (not is_alone)
        if cells := analysis.cells:
            weights[f"response_cell{suffix}"] = np.array([*cells.names, None], object)[cells.domains.codes]
            weights |= {} if cells.propensities is None else {f"response_propensity{suffix}": cells.propensities}
        weights[f"final_weight{suffix}"] = analysis.weighting.final
    section = Section("weights", "Each row's weight (0 for a non-respondent)", weights, "rows")
    parts.append(Part(sections=[section], results=Part.joined(parts).quotes))
    fields = joined(parts, RowScores(table, "weights", tuple(weights)[2:], np.arange(len(table))), int(used.sum()))
    return Result(title=f"Population estimates for {listing(each.name for each in outcomes)}", **fields)


def _analysed(
    table: Table, request: Request, outcome: Outcome, design: Design, groupings: Sequence[Grouping]
) -> ObservedAnalysis:
    inside = groupings[0].domains.codes == 0
    design = design.asked(inside, outcome.responded)
    responded = outcome.responded & (design.weights > 0)
    if (n_values := int((responded & inside).sum())) < 2:
        raise InputError(
            f"The outcome '{outcome.name}' has {count(n_values, 'value')} in rows with weight, and an "
            "estimate with a standard error needs at least 2. Check --outcome and --missing-codes."
        )
    cells = read_cells(table, request.weighting, design.weights, responded)
    margins = raking.read_margins(table, request.weighting, responded)
    fitted = (cells.domains.count if cells else 0) + sum(len(each.levels) for each in margins)
    pairs = fitted * max(each.domains.count for each in groupings)
    limits.at_most(MOST_PAIRS, pairs, "pairs of a subgroup and a cell or raking level", "Use fewer of either.")
    totals, trim = request.design.counts_population or any(each.is_counts for each in margins), request.weighting.trim
    given = (outcome, design, groupings, cells, margins, trim, totals)
    return ObservedAnalysis(*given, request.quantiles, request.confidence)


def _one_of_several(part: Part, outcome: str) -> Part:
    """Its tables get a column that names the outcome, and the plots of one outcome go."""
    sections = []
    for each in [*part.sections, summary_section(part.summary)]:
        frame = tables.by_scale({outcome: each.frame}, pd.DataFrame, "outcome")
        named = replace(each, columns=frame, brief=each.brief and ("outcome", *each.brief))
        sections.append(each if each.name == "headline" else named)
    return part._replace(sections=sections, summary={}, curves={})


def _estimates(analysis: ObservedAnalysis, is_alone: bool) -> Part:
    outcome, blocks, confidence = analysis.outcome, analysis.blocks, analysis.confidence
    frame, of = tables.estimates_frame(blocks, confidence), f" of '{outcome.name}'"
    quotes = [f"The population's mean{of} is {tables.with_interval(blocks[0].estimates[0], confidence)}."]
    quotes = [*(quotes if outcome.numbers else [f"The answers{of} are categories."] * (not is_alone))]
    caption = f"Estimates{f' for {outcome.name!r}' * is_alone}, with {coverage(confidence)} intervals"
    own = Part(
        sections=[
            tables.headline(frame, outcome.name, ["mean"], confidence),
            Section("estimates", caption, frame, brief=(*tables.BRIEF, "design_effect")),
        ],
        quotes=[" ".join([*quotes, *tables.distribution_sentences(blocks[0], confidence)])],
        cautions=tables.group_cautions(
            blocks, analysis.inside & (analysis.design.weights > 0), "one unit or PSU holds all the data"
        ),
        curves={"level_shares": partial(tables.level_shares, frame)} if outcome.labels else {},
    )
    df, compared = analysis.design.degrees_of_freedom, "mean" * bool(outcome.numbers)
    return Part.joined([own, tables.differences(blocks, compared, confidence, df, of * (not is_alone))])


def _response(analysis: ObservedAnalysis) -> Part:
    name, weighting, inside = analysis.outcome.name, analysis.weighting, analysis.inside
    final, sampled, rate = weighting.final[inside], weighting.base[inside] > 0, analysis.response_rate
    blank = int((sampled & ~analysis.outcome.responded[inside]).sum())
    if analysis.cells or analysis.margins:
        alike = "in their cell" if analysis.cells else "with the same values of the raking variables"
        assumed = f"The weights assume that those units resemble the respondents {alike}."
    else:
        short = " Totals cover the respondents only." * (analysis.totals and not weighting.plan.cells)
        assumed = (
            f"The estimates hold for the whole population only if those units resemble the respondents.{short} "
            "To adjust for them, add --cells, --propensity or --rake."
        )
    return Part(
        cautions=[f"'{name}' is blank in {count(blank, 'row')} (response rate {rate:.1%}). {assumed}"] * bool(blank),
        results=[
            f"'{name}' was observed for {(final > 0).sum():,} of {sampled.sum():,} units (response rate {rate:.1%})."
        ],
        summary={
            "n_rows": len(final),
            "n_respondents": int((final > 0).sum()),
            "response_rate": rate,
            "effective_n": effective_size(final, Domains.whole(len(final)))[0],
            "sum_of_weights": final.sum(),
        },
    )


def _errors(analysis: ObservedAnalysis) -> Part:
    plan, versions = analysis.weighting.plan, analysis.outcome.versions
    sentences = {
        "That of the overall mean came from Little and Vartivarian's formula.": analysis.is_pooled,
        "They reflect the adjustments to the weights.": plan.cells or plan.constraints,
        "Intervals of quantiles were found by Woodruff's (1952) method.": analysis.quantiles,
        f"Estimates from {versions} plausible values were pooled by Rubin's (1987) rules.": versions > 1,
    }
    return Part(methods=[sentence for sentence, holds in sentences.items() if holds])
