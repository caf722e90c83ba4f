"""What a latent analysis says in words."""

from scalegauge.survey.latent import EXPECTED
from scalegauge.survey.units import Classification
from scalegauge.verbs.calibrate.model import model_named
from scalegauge.verbs.estimate import raking, tables
from scalegauge.verbs.estimate.latent import LatentAnalysis
from scalegauge.version import __version__
from scalegauge.words import count, listing

WHY_BLANK = "one unit or PSU holds all the answers, or they all lie at one extreme"


def findings(analysis: LatentAnalysis, placed: Classification | None) -> list[str]:
    blocks, confidence = analysis.whole.blocks, analysis.request.confidence
    overall, most = blocks[0].estimates, analysis.sampled.calibration.max_total()
    findings = [
        f"The population's expected score is {tables.with_interval(overall[EXPECTED], confidence, f' out of {most}')}.",
        *tables.shares_finding(overall, confidence),
    ]
    if analysis.steps:
        se, names = overall[EXPECTED].se[0], analysis.sampled.calibration.coding.effect_names
        mode = analysis.mode is not None and "=".join(names[analysis.mode])
        naive, *partly, both = (tables.figure(step.estimates[EXPECTED].value[0], se) for step in analysis.steps)
        findings.append(
            f"The answers with {mode} alone would give {naive}. Removing their bias gives {partly[0]}, counting the "
            f"other units gives {partly[1]}, and both together {both}."
            if mode
            else f"The units with answers alone would give {naive}; counting the others gives {both}."
        )
    findings += tables.contrast_findings(
        blocks[1:], "expected_score", confidence, analysis.read.design.degrees_of_freedom
    )
    findings += _subscale_findings(analysis)
    if placed:
        findings.append(
            f"Placed at their most probable level, {placed.accuracy:.0%} of the units with answers are placed rightly."
        )
    return findings


def _subscale_findings(analysis: LatentAnalysis) -> list[str]:
    most, confidence = analysis.sampled.calibration.max_total, analysis.request.confidence
    scores = [
        tables.with_interval(scale.blocks[0].estimates[EXPECTED], confidence, f" of {most(scale.items)} on '{name}'")
        for name, scale in analysis.subscales.items()
        if scale
    ]
    return [f"By subscale, the expected score is {listing(scores, most=5, quote=False)}."] if scores else []


def cautions(analysis: LatentAnalysis) -> list[str]:
    units, coding = analysis.sampled.units, analysis.sampled.calibration.coding
    found = [*units.notes, *analysis.read.cautions, *_silent_cautions(analysis)]
    if nameless := int((units.persons.of_row < 0).sum()):
        found.append(f"'{units.persons.column}' is blank in {count(nameless, 'row')}, which count as no unit.")
    if averaged := [facet.name for facet in coding.facets if facet.reference is None and len(facet.levels) <= 3]:
        found.append(
            f"The estimates hold at the average level of {listing(averaged)}. If one level is the trusted one, "
            "calibrate with --reference."
        )
    if analysis.sampled.instrument.is_anchored:
        found.append("The calibration's anchored values count as exact: the intervals leave out their error.")
    found += [*analysis.predictor_cautions, *(analysis.cells.cautions if analysis.cells else ())]
    sampled = analysis.counted
    found += raking.trimming_cautions(analysis.weighting)
    grouped = tables.group_cautions(analysis.whole.blocks, sampled, WHY_BLANK)
    found += grouped + tables.group_cautions(analysis.steps[:1], sampled, WHY_BLANK)
    for name, scale in analysis.subscales.items():
        if scale is None:
            found.append(f"The subscale '{name}' is left out: too few units answered it, or all at one extreme.")
        else:
            own = [each for each in tables.group_cautions(scale.blocks, sampled, WHY_BLANK) if each not in grouped]
            found += [f"On the subscale '{name}': {each}" for each in own]
    return found


def _silent_cautions(analysis: LatentAnalysis) -> list[str]:
    counted, answering = analysis.counts
    if counted == answering:
        return []
    silent = f"There are no answers from {counted - answering:,} of {counted:,} units."
    if predictors := _predictor_names(analysis):
        return [f"{silent} They are assumed to resemble the units with answers that have the same {predictors}."]
    return [
        f"{silent} Nothing tells them from the others, so the estimates are not corrected for non-response. "
        "Calibrate with --covariates, or add --cells or --propensity."
    ]


def _predictor_names(analysis: LatentAnalysis) -> str:
    covariates = list(analysis.sampled.calibration.coding.covariates) if analysis.predictors.covariates.any() else []
    cells = [f"non-response cell ({analysis.cells.description})"] if analysis.cells else []
    return listing([*(f"'{name}'" for name in covariates), *cells], quote=False)


def methods(analysis: LatentAnalysis) -> str:
    (counted, answering), predictors = analysis.counts, _predictor_names(analysis)
    coding, model = analysis.sampled.calibration.coding, analysis.sampled.calibration.parameters.model
    references = [f"{facet.name} at {facet.reference or 'its average level'}" for facet in coding.facets]
    by = [grouping.variable for grouping in analysis.groupings[1:]]
    return "".join(
        [
            f"With scalegauge {__version__}, population values were estimated for {counted:,} units, "
            f"{answering:,} of them with answers, by averaging over each unit's posterior distribution (Mislevy, 1991) "
            f"under a {model_named(model)} of {count(len(coding.items), 'item')}",
            f", with {listing(references, quote=False)}" if references else "",
            ". The trait was modelled as normal",
            f" given {predictors}. " if predictors else ". ",
            f"Each subgroup of {listing(by, quote=False)} had its own mean and variance. " if by else "",
            raking.methods(analysis.margins, analysis.weighting),
            analysis.read.methods,
            " They include the measurement error and, by the delta method, the error of the calibration.",
        ]
    )
