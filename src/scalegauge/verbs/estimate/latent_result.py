"""The result for a latent outcome: its main topics, put together with the others."""

from functools import partial
from pathlib import Path

import numpy as np

from scalegauge.contents import RowScores, Section
from scalegauge.irt.latent.flexible import EVERY_ANSWER
from scalegauge.options import Data
from scalegauge.results import Result
from scalegauge.survey.estimates import SHARE
from scalegauge.verbs.calibrate.model import model_named
from scalegauge.verbs.estimate import raking, tables
from scalegauge.verbs.estimate.correction import correction, visits
from scalegauge.verbs.estimate.distribution import levels, shape, slopes, trend, units
from scalegauge.verbs.estimate.latent import LatentAnalysis
from scalegauge.verbs.estimate.request import Request
from scalegauge.verbs.part import Part, joined
from scalegauge.version import __version__
from scalegauge.words import count, coverage, listing

WHY_BLANK = "one unit or PSU holds all the answers, or they all lie at one extreme"


def latent_result(data: Data, request: Request) -> Result:
    analysis = LatentAnalysis(data, request)
    setting, table, persons = analysis.setting, analysis.units.table, analysis.units.persons
    errors = "They include the measurement error and, by the delta method, the error of the calibration."
    df, each_unit = setting.design.degrees_of_freedom, units(analysis)
    parts = [
        _estimates(analysis),
        _calibration(analysis),
        _population(analysis),
        slopes(analysis),
        shape(analysis),
        trend(analysis),
        _subscales(analysis),
        correction(analysis),
        visits(analysis),
        tables.differences(analysis.whole.blocks, "expected_score", request.confidence, df),
        raking.adjustments(setting.weighting),
        analysis.of_design,
        Part(methods=[errors], provenance={"seed": request.seed, "optimiser": analysis.whole.overall.fit.record}),
        levels(analysis),
        each_unit,
    ]
    used = int(np.append(setting.counted, False)[persons.of_row].sum())
    scores = RowScores(table, "units", tuple(each_unit.sections[0].columns)[1:], persons.of_row)
    parts.append(Part(results=Part.joined(parts).quotes))
    return Result(title="Population estimates on a calibration", **joined(parts, scores, used, *analysis.paths))


def _estimates(analysis: LatentAnalysis) -> Part:
    blocks, confidence = analysis.whole.blocks, analysis.confidence
    frame, score = tables.estimates_frame(blocks, confidence), blocks[0]["expected_score"]
    scales = tables.by_scale(analysis.scales, lambda scale: tables.estimates_frame(scale.blocks[:1], confidence))
    headline = tables.headline(scales if analysis.subscales else frame, "measure", [score.name, "change"], confidence)
    caption = f"Estimates with {coverage(confidence)} intervals (the mean, the SD and any quantiles in logits)"
    total = tables.with_interval(score, confidence, f" out of {analysis.calibration.max_total()}")
    rest = tables.distribution_sentences(blocks[0], confidence, " logits")
    return Part(
        sections=[headline, Section("estimates", caption, frame, brief=tables.BRIEF)],
        quotes=[" ".join([f"The population's expected score is {total}.", *rest])],
        cautions=tables.group_cautions([*blocks, *analysis.whole.steps[:1]], analysis.setting.counted, WHY_BLANK),
        curves={"level_shares": partial(tables.level_shares, frame)} if analysis.whole.labels else {},
    )


def _calibration(analysis: LatentAnalysis) -> Part:
    calibration, coding, source = analysis.calibration, analysis.coding, analysis.calibration.source
    facets = [f"{facet.name} at {facet.reference or 'its average level'}" for facet in coding.facets]
    named = {
        "file": isinstance(analysis.request.calibration, str | Path) and analysis.paths[0].name,
        "data": source.data,
        "persons": source.n_persons,
        "model": f"{model_named(calibration.parameters.model)} of {count(len(coding.items), 'item')}",
        "facets": listing(facets, quote=False),
        "covariates": listing(coding.covariates, quote=False),
        "design": listing(source.design.values(), quote=False),
    }
    cautions = [
        f"The estimates hold at the average level of '{facet.name}'. If one level is the trusted one, calibrate with "
        "--reference."
        for facet in coding.facets
        if facet.reference is None and len(facet.levels) <= 3
    ]
    if analysis.whole.evidence.instrument.is_anchored:
        cautions.append("The calibration's anchored values count as exact: the intervals leave out their error.")
    has_halo = analysis.whole.link is not None and analysis.whole.link.mode == EVERY_ANSWER
    shown = {name: str(value) for name, value in named.items() if value}
    return Part(
        sections=[Section("calibration", "The calibration", {"name": list(shown), "value": list(shown.values())})],
        cautions=cautions,
        methods=[
            f"With scalegauge {__version__}, population values were estimated by averaging over each unit's posterior "
            f"distribution (Mislevy, 1991) under a {named['model']}"
            f"{f', calibrated on {source.n_persons:,} units' * bool(source.n_persons)}"
            f"{', with ' * bool(facets)}{named['facets']}.",
            "The raters' impressions (halo) were taken out of the trait's spread." * has_halo,
            "Scores counted the first group's version of each split item." * bool(coding.regrouping.splits),
        ],
        provenance={"calibration": shown},
    )


def _population(analysis: LatentAnalysis) -> Part:
    setting, answered, found = analysis.setting, analysis.whole.evidence.answered, analysis.units
    counted, answering, cells = int(setting.counted.sum()), int((setting.counted & answered).sum()), analysis.cells
    covariates = list(analysis.coding.covariates) if setting.known.covariates.any() else []
    terms = [*covariates, *([f"non-response cell ({cells.description})"] if cells else [])]
    predictors = listing(dict.fromkeys([*terms, *(each.variable for each in analysis.whole.shared)]), quote=False)
    cautions, by = list(found.notes), listing((each.variable for each in setting.groupings[1:]), quote=False)
    if answering < counted:
        assumed = f"They are assumed to resemble the units with answers that have the same {predictors}."
        advice = (
            "Nothing tells them from the others, so the estimates are not corrected for non-response. "
            "Calibrate with --covariates, or add --cells or --propensity."
        )
        silent = f"There are no answers from {counted - answering:,} of {counted:,} units."
        cautions.append(f"{silent} {assumed if predictors else advice}")
    if nameless := int((found.persons.of_row < 0).sum()):
        cautions.append(f"'{found.persons.column}' is blank in {count(nameless, 'row')}, which count as no unit.")
    return Part(
        cautions=[*cautions, *analysis.cautions, *(cells.cautions if cells else ())],
        methods=[
            f"Of {counted:,} units, {answering:,} had answers.",
            f"The trait was regressed on {listing(terms, quote=False)}." * bool(terms),
            f"Each subgroup of {by} had its own mean and variance." * bool(by),
        ],
        summary={
            "n_rows": len(found.table),
            "n_persons": counted,
            "n_respondents": answering,
            "response_rate": np.average(answered, weights=setting.design.weights * setting.counted),
            "max_score": analysis.calibration.max_total(),
        },
    )


def _subscales(analysis: LatentAnalysis) -> Part:
    scales, confidence, counted = analysis.subscales, analysis.confidence, analysis.setting.counted
    known = tables.group_cautions(analysis.whole.blocks, counted, WHY_BLANK)
    cautions = [
        f"The subscale '{name}' is left out: too few units answered it, or all at one extreme."
        for name in analysis.calibration.subscales
        if name not in analysis.subscales
    ]
    for name, scale in scales.items():
        own = tables.group_cautions(scale.blocks, counted, WHY_BLANK)
        cautions += [f"On the subscale '{name}': {each}" for each in own if each not in known]
    if not scales:
        return Part(cautions=cautions)
    df, labels = analysis.setting.design.degrees_of_freedom, analysis.whole.labels
    frame = tables.by_scale(scales, lambda scale: tables.estimates_frame(scale.blocks, confidence), "subscale")
    frame = frame.sort_values("group", key=lambda group: group != "all", kind="stable", ignore_index=True)
    pairs = tables.by_scale(scales, lambda scale: tables.differences_frame(scale.blocks, confidence, df), "subscale")
    sections = [Section("subscales", "Estimates for each subscale", frame, "detail")]
    sections += [Section("subscale_differences", "Differences on each subscale", pairs, "detail")] * (len(pairs) > 0)
    shares = partial(tables.level_shares, frame[frame["group"] == "all"], "subscale")
    return Part(
        sections=sections,
        quotes=[_subscale_quote(analysis)],
        cautions=cautions,
        methods=["Each subscale was a trait of its own, measured by its own items."],
        curves={"subscale_shares": shares} if labels else {},
    )


def _subscale_quote(analysis: LatentAnalysis) -> str:
    """The shares at the highest and the lowest level, or else the expected scores."""
    labels, clauses = analysis.whole.labels, list[str]()
    are_shared = all(scale.labels == labels for scale in analysis.subscales.values())
    for place, end in [(-1, "highest"), (0, "lowest")][: max(len(labels) - 1, 1)]:
        values: list[str] = []
        for name, scale in analysis.subscales.items():
            label = scale.labels[place] if labels else ""
            unit = f" at '{label}'" * (not are_shared) if labels else f" of {scale.evidence.max_total}"
            found = scale.blocks[0][SHARE + label if labels else "expected_score"]
            is_first = not values and not clauses
            values.append(tables.with_interval(found, analysis.confidence, f"{unit} on '{name}'", is_first))
        share = f"share '{label}'" if are_shared else f"share at the {end} level"
        clauses.append(f"the {share if labels else 'expected score'} is {listing(values, most=5, quote=False)}")
    return f"By subscale, {'; '.join(clauses)}."
