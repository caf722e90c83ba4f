"""A latent analysis as a result, with its tables and curves."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.options import Data
from scalegauge.results import Result, RowScores, Section, summary_section
from scalegauge.survey.latent import MEAN, SD, LatentEstimates
from scalegauge.survey.levels import density_weights
from scalegauge.survey.units import Classification, classify
from scalegauge.verbs.calibrate.saved import open_calibration
from scalegauge.verbs.estimate import latent_wording, raking, tables
from scalegauge.verbs.estimate.latent import LatentAnalysis
from scalegauge.verbs.estimate.levels import classification_section
from scalegauge.verbs.estimate.request import LatentOptions, Request
from scalegauge.verbs.estimate.tables import Block
from scalegauge.words import coverage

MOST_DRAWN = 6  # subgroups whose distributions are plotted


def latent_result(data: Data, source: Any, request: Request, options: LatentOptions) -> Result:
    calibration, paths = open_calibration(source)
    analysis = LatentAnalysis(data, calibration, request, options)
    units, final = analysis.sampled.units, analysis.weighting.final * analysis.counted
    estimates = _frame(analysis.whole.blocks, request.confidence)
    placed = classify(analysis.chances, final * analysis.evidence.answered) if analysis.levels.labels else None
    caption = f"Estimates with {coverage(request.confidence)} intervals (mean and sd in logits)"
    each_unit, used = _units_section(analysis), int(np.append(final > 0, False)[units.persons.of_row].sum())
    sections = [
        Section("estimates", caption, estimates, brief=tables.BRIEF),
        *tables.differences_sections(
            analysis.whole.blocks, request.confidence, analysis.read.design.degrees_of_freedom
        ),
        *_correction_sections(analysis),
        *_subscale_sections(analysis),
        *_level_sections(analysis, placed),
        *([raking.margins_section(analysis.margins, analysis.weighting)] if analysis.margins else []),
        _summary(analysis, placed),
        each_unit,
    ]
    rows = {"rows_used": used, "rows_left_out": len(units.table) - used}
    return Result(
        title="Population estimates on a calibration",
        sections=tuple(sections),
        findings=tuple(latent_wording.findings(analysis, placed)),
        cautions=tuple(latent_wording.cautions(analysis)),
        methods=latent_wording.methods(analysis),
        provenance=rows | {"seed": options.seed, "optimiser": analysis.whole.everyone.fit.record},
        curves=_curves(analysis, estimates),
        labels=units.table.labels,
        row_scores=RowScores(units.table, each_unit.name, tuple(each_unit.frame.columns[1:]), units.persons.of_row),
        inputs=(*units.table.paths, *paths),
    )


def _frame(blocks: Sequence[Block], confidence: float) -> pd.DataFrame:
    return tables.estimates_frame(blocks, confidence).drop(columns="design_effect")


def _correction_sections(analysis: LatentAnalysis) -> list[Section]:
    if not analysis.steps:
        return []
    frame = _frame(analysis.steps, analysis.request.confidence).rename(columns={"group": "step"})
    frame = frame[~frame["name"].isin(["sd", "scaled_sd"])]
    order = np.argsort(pd.factorize(frame["name"])[0], kind="stable")
    caption = "The correction, step by step (SDR: social desirability; SNR: survey non-response)"
    return [Section("correction", caption, frame.iloc[order].reset_index(drop=True), brief=tuple(frame.columns[:6]))]


def _subscale_sections(analysis: LatentAnalysis) -> list[Section]:
    confidence, freedom = analysis.request.confidence, analysis.read.design.degrees_of_freedom
    scales = {name: scale.blocks for name, scale in analysis.subscales.items() if scale}
    if not scales:
        return []

    def stacked(frame_of: Callable[[list[Block]], pd.DataFrame]) -> pd.DataFrame:
        frames = {name: frame_of(blocks) for name, blocks in scales.items()}
        return pd.concat(frames, names=["subscale"]).reset_index(level=0).reset_index(drop=True)

    estimates = stacked(partial(_frame, confidence=confidence))
    estimates = estimates.sort_values("group", key=lambda group: group != "all", kind="stable", ignore_index=True)
    differences = stacked(partial(tables.differences_frame, confidence=confidence, freedom=freedom))
    brief = ("subscale", "name", "group", "estimate", "lower", "upper")
    sections = [Section("subscales", "Estimates for each subscale", estimates, tables.role(estimates), brief)]
    if len(differences):
        sections.append(
            Section("subscale_differences", "Differences between subgroups on each subscale", differences, "detail")
        )
    return sections


def _level_sections(analysis: LatentAnalysis, placed: Classification | None) -> list[Section]:
    if placed is None:
        return []
    scales = [("all items", analysis.whole), *analysis.subscales.items()]
    frame = pd.concat([analysis.levels.frame(name, scale.items) for name, scale in scales if scale], ignore_index=True)
    where = Section("levels", "Where each level begins, in logits and as an expected score", frame, "detail")
    return [where, classification_section(placed, analysis.levels.labels)]


def _summary(analysis: LatentAnalysis, placed: Classification | None) -> Section:
    (counted, answering), design = analysis.counts, analysis.read.design
    values = {
        "n_rows": len(analysis.sampled.units.table),
        "n_persons": counted,
        "n_respondents": answering,
        "response_rate": np.average(analysis.evidence.answered, weights=design.weights * analysis.counted),
        "max_score": analysis.sampled.calibration.max_total(),
        **({"accuracy": placed.accuracy, "consistency": placed.consistency} if placed else {}),
        **tables.design_counts(design),
    }
    return summary_section(values)


def _units_section(analysis: LatentAnalysis) -> Section:
    population, labels = analysis.whole.everyone.population, analysis.levels.labels
    means, variances = (each[population.model.profile] for each in population.moments)
    columns: dict[str, Any] = {
        "person": analysis.sampled.units.persons.labels,
        "has_answers": analysis.evidence.answered,
        "final_weight": analysis.weighting.final,
        "posterior_mean": means,
        "posterior_sd": np.sqrt(variances),
    }
    if labels:
        columns["level"] = np.array(labels, object)[analysis.chances.argmax(axis=1)]
        columns |= {f"probability={label}": each for label, each in zip(labels, analysis.chances.T, strict=True)}
    if analysis.options.plausible_values:
        columns |= {f"pv{number}": each for number, each in enumerate(analysis.plausible_values(), 1)}
    return Section("units", "Each unit's posterior, in logits", pd.DataFrame(columns), "rows")


def _curves(analysis: LatentAnalysis, estimates: pd.DataFrame) -> dict[str, Callable[[], pd.DataFrame]]:
    whole, labels = analysis.whole, analysis.levels.labels
    drawn = [
        (name, found.nodes, found.densities[index])
        for block, found in zip(whole.blocks[:2], whole.found, strict=False)
        for index, name in enumerate(block.grouping.names)
        if block.respondents[index] and len(block.respondents) < MOST_DRAWN
    ]
    curves: dict[str, Callable[[], pd.DataFrame]] = {"population": partial(_densities, drawn, _span(whole.found[0]))}
    if labels:
        cuts = {"measure": analysis.levels.cuts(whole.items).values, "label": labels[1:]}
        curves |= {"cut_points": partial(pd.DataFrame, cuts), "level_shares": partial(tables.level_shares, estimates)}
    return curves


def _span(found: LatentEstimates) -> Floats:
    return found.estimates[MEAN].value[0] + found.estimates[SD].value[0] * np.linspace(-4, 4, 161)


def _densities(drawn: Sequence[tuple[str, Floats, Floats]], measures: Floats) -> pd.DataFrame:
    frames = []
    for name, nodes, density in drawn:
        between = density_weights(nodes, measures) @ density * (nodes[1] - nodes[0])
        frames.append(pd.DataFrame({"group": name, "measure": measures, "density": np.maximum(between, 0)}))
    return pd.concat(frames, ignore_index=True)
