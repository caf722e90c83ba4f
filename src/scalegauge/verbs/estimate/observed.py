"""The analysis of an observed outcome."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.arrays import Mask
from scalegauge.data import Table, load
from scalegauge.errors import InputError
from scalegauge.options import Data
from scalegauge.results import Result, RowScores, Section, summary_section
from scalegauge.survey.design import Design, Domains
from scalegauge.survey.estimates import Estimate, Spread, pooled
from scalegauge.survey.nonresponse import Comparison, compare_means, describe_cells, mean_comparison
from scalegauge.survey.observed import effective_size, estimate_observed
from scalegauge.survey.weighting import Adjustments, Weighting, adjust
from scalegauge.verbs.estimate import nonresponse, raking, tables
from scalegauge.verbs.estimate.cells import ReadCells, read_cells
from scalegauge.verbs.estimate.design import read_design, without_unplaced_rows
from scalegauge.verbs.estimate.groupings import Grouping
from scalegauge.verbs.estimate.outcome import Outcome, read_outcome
from scalegauge.verbs.estimate.raking import Margin
from scalegauge.verbs.estimate.request import ObservedOptions, Request
from scalegauge.verbs.estimate.tables import Block
from scalegauge.version import __version__
from scalegauge.words import count, coverage

MOST_SUBGROUPS = 100_000


def observed_result(data: Data, request: Request, options: ObservedOptions) -> Result:
    table = load(data, [options.outcome, *request.columns], request.missing_codes, subpopulation=True, **request.file)
    table = without_unplaced_rows(table, request.design)
    outcome, read = read_outcome(table, request, options), read_design(table, request.design)
    design, inside = read.design, np.ones(len(table), bool) if table.selected is None else table.selected
    if not (outcome.responded & ~inside).any():  # the others were not asked, so they are no non-respondents
        design = replace(design, weights=design.weights * inside)
    sampled = design.weights > 0
    responded = outcome.responded & sampled
    if (n_values := int((responded & inside).sum())) < 2:
        raise InputError(
            f"The outcome '{outcome.name}' has {count(n_values, 'value')} in rows with weight, and an "
            "estimate with a standard error needs at least 2. Check --outcome and --missing-codes."
        )
    groupings = request.groupings(table, MOST_SUBGROUPS)
    cells = read_cells(table, request.weighting, design.weights, responded)
    margins = raking.read_margins(table, request.weighting, responded)
    raking.check_size(groupings, cells, margins)
    weighting = adjust(design.weights, _plan(request, outcome, cells, margins))
    totals = request.design.counts_population or any(each.is_counts for each in margins)
    blocks = _blocks(outcome, groupings, design, weighting, totals)
    comparison = _comparison(outcome, cells, design) if inside[sampled].all() else None
    if comparison and comparison.pooled and not weighting.plan.constraints:
        blocks[0] = _with_variance(blocks[0], comparison.weighted_variance)
    described = describe_cells(design.weights, responded, cells.cells.domains) if cells else None
    estimates, freedom = tables.estimates_frame(blocks, request.confidence), design.degrees_of_freedom
    caption = f"Estimates for '{outcome.name}', with {coverage(request.confidence)} intervals"
    sections = [Section("estimates", caption, estimates, brief=(*tables.BRIEF, "design_effect"))]
    sections += tables.differences_sections(blocks, request.confidence, freedom)
    if cells and described:
        sections.append(nonresponse.cells_section(cells, described, comparison.cell_means if comparison else None))
    sections += [nonresponse.comparison_section(comparison)] if comparison else []
    sections += [raking.margins_section(margins, weighting)] if margins else []
    sections += [_summary(design, weighting, inside, described.kish_l if described else None)]
    saved = _weights_section(table, weighting, cells)
    return Result(
        title=f"Population estimates for '{outcome.name}'",
        sections=(*sections, saved),
        findings=(
            *_findings(outcome, blocks, request.confidence, freedom),
            *([nonresponse.comparison_finding(comparison)] if comparison else []),
        ),
        cautions=(
            *table.notes,
            *read.cautions,
            *_response_cautions(outcome, weighting, inside, cells, margins, totals),
            *(nonresponse.comparison_cautions(comparison, design) if comparison else []),
            *raking.trimming_cautions(weighting),
            *tables.group_cautions(blocks, sampled & inside),
        ),
        methods=_methods(outcome, weighting, inside, cells, margins, comparison, read.methods),
        provenance={"rows_used": n_values, "rows_left_out": len(table) - n_values},
        curves={"level_shares": partial(tables.level_shares, estimates)} if outcome.labels else {},
        labels=table.labels,
        row_scores=_row_scores(table, saved),
        inputs=table.paths,
    )


def _plan(request: Request, outcome: Outcome, cells: ReadCells | None, margins: Sequence[Margin]) -> Adjustments:
    plan = Adjustments(outcome.responded, margins=raking.combined(margins), trim=request.weighting.trim)
    if cells:
        return replace(plan, cells=cells.cells.domains, cell_names=cells.cells.names)
    if request.design.census and not margins:
        # All of a census's error is in who responded. One cell makes that count.
        return replace(plan, cells=Domains.whole(len(outcome.responded)), cell_names=("all",))
    return plan


def _blocks(
    outcome: Outcome, groupings: Sequence[Grouping], design: Design, weighting: Weighting, totals: bool
) -> list[Block]:
    domains = [each.domains for each in groupings]
    versions = [
        estimate_observed(outcome.statistics(version, totals), domains, design, weighting)
        for version in range(outcome.versions)
    ]
    return [
        Block(grouping, [pooled(one) for one in zip(*each, strict=True)], grouping.domains.sums(weighting.final > 0))
        for grouping, *each in zip(groupings, *versions, strict=True)
    ]


def _comparison(outcome: Outcome, cells: ReadCells | None, design: Design) -> Comparison | None:
    if not cells or not outcome.numbers:
        return None
    each = [compare_means(values, outcome.responded, cells.cells.domains, design) for values in outcome.numbers]
    return mean_comparison(each)


def _with_variance(everyone: Block, variance: float) -> Block:
    mean, *others = everyone.estimates
    return replace(everyone, estimates=[replace(mean, spread=Spread.independent(np.array([variance]))), *others])


def _response_rate(weighting: Weighting, inside: Mask) -> float:
    return float(np.average(weighting.plan.responded, weights=weighting.base * inside))


def _summary(design: Design, weighting: Weighting, inside: Mask, kish_l: float | None) -> Section:
    final = weighting.final[inside]
    values = {
        "n_rows": len(final),
        "n_respondents": int((final > 0).sum()),
        "response_rate": _response_rate(weighting, inside),
        "kish_l": kish_l,
        "effective_n": effective_size(final, Domains.whole(len(final)))[0],
        "sum_of_weights": final.sum(),
        **tables.design_counts(design),
    }
    return summary_section({name: value for name, value in values.items() if value is not None})


def _weights_section(table: Table, weighting: Weighting, cells: ReadCells | None) -> Section:
    frame = pd.DataFrame({"row": table.row_numbers, "design_weight": weighting.base})
    if cells:
        codes, names = cells.cells.domains.codes, pd.Index(cells.cells.names, dtype=object)
        frame["response_cell"] = names.append(pd.Index([None])).to_numpy()[codes]
        if cells.propensities is not None:
            frame["response_propensity"] = cells.propensities
    frame["final_weight"] = weighting.final
    return Section("weights", "Each row's weight (0 for a non-respondent)", frame, "rows")


def _row_scores(table: Table, saved: Section) -> RowScores:
    return RowScores(table, saved.name, tuple(saved.frame.columns[2:]), np.arange(len(table)))


def _findings(outcome: Outcome, blocks: Sequence[Block], confidence: float, freedom: float) -> list[str]:
    overall: Sequence[Estimate] = blocks[0].estimates
    findings = []
    if outcome.numbers:
        mean = tables.with_interval(overall[0], confidence)
        findings.append(f"The population's mean of '{outcome.name}' is {mean}.")
    findings += tables.shares_finding(overall, confidence)
    return findings + (tables.contrast_findings(blocks[1:], "mean", confidence, freedom) if outcome.numbers else [])


def _response_cautions(
    outcome: Outcome,
    weighting: Weighting,
    inside: Mask,
    cells: ReadCells | None,
    margins: Sequence[Margin],
    totals: bool,
) -> list[str]:
    blank = int(((weighting.base > 0) & inside & ~outcome.responded).sum())
    if not blank:
        return list(cells.cautions) if cells else []
    missing = (
        f"'{outcome.name}' is blank in {count(blank, 'row')} (response rate {_response_rate(weighting, inside):.1%})."
    )
    if cells or margins:
        alike = "in their cell" if cells else "with the same values of the raking variables"
        assumed = f"{missing} The weights assume that those units resemble the respondents {alike}."
        return [assumed, *(cells.cautions if cells else ())]
    short = " Totals cover the respondents only." if totals and not weighting.plan.cells else ""
    return [
        f"{missing} The estimates hold for the whole population only if those units resemble the respondents.{short} "
        "To adjust for them, add --cells, --propensity or --rake."
    ]


def _methods(
    outcome: Outcome,
    weighting: Weighting,
    inside: Mask,
    cells: ReadCells | None,
    margins: Sequence[Margin],
    comparison: Comparison | None,
    design: str,
) -> str:
    text = (
        f"Estimates were made with scalegauge {__version__}. "
        f"The outcome was observed for {(weighting.final[inside] > 0).sum():,} of "
        f"{(weighting.base[inside] > 0).sum():,} units (response rate {_response_rate(weighting, inside):.1%}). "
    )
    if cells:
        text += f"Respondents were weighted for non-response within {cells.description} (Little & Vartivarian, 2005). "
    text += raking.methods(margins, weighting) + design
    if comparison and comparison.pooled and not weighting.plan.constraints:
        text += " That of the overall mean came from Little and Vartivarian's formula."
    if weighting.plan.cells or weighting.plan.constraints:
        text += " They reflect the adjustments to the weights."
    if outcome.versions > 1:
        text += f" Estimates from {outcome.versions} plausible values were pooled by Rubin's (1987) rules."
    return text
