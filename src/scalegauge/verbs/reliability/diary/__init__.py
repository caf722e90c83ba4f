"""The result for persons crossed with occasions (--time), or for three nested levels (two --cluster columns)."""

from dataclasses import replace
from functools import partial

from scalegauge import progress
from scalegauge.composite.analysis import Target
from scalegauge.composite.diary.analysis import Diary, ThreeLevels
from scalegauge.composite.diary.coefficients import cranford_formulas
from scalegauge.inference.intervals import Estimate
from scalegauge.results import Result
from scalegauge.verbs.reliability import tables as shared
from scalegauge.verbs.reliability.diary import crossed, nested, tables, wording
from scalegauge.verbs.reliability.diary.model import fit_analysis
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale


def analyse(scale: Scale, request: Request) -> Result:
    with progress.steps("Fitting three levels", 3) as advance:
        analysis = fit_analysis(scale, request)
        advance()
        estimates = analysis.omegas
        advance()
        if not request.bayes:
            return _describe(analysis, estimates, scale, request)
    from scalegauge.verbs.reliability.bayes import Bayes  # loads the sampler

    targets = analysis.targets
    if isinstance(analysis, Diary):
        formulas = cranford_formulas(analysis.design.harmonic_size)
        targets.append(Target(analysis.base.saturated, analysis.weights, formulas))
        estimates = [*estimates, *analysis.g_coefficients]
    posterior = Bayes(targets, estimates, tables.level_names(analysis), scale, request)
    return posterior.added_to(_describe(analysis, posterior.estimates, scale, request))


def _describe(analysis: ThreeLevels, omegas: list[Estimate], scale: Scale, request: Request) -> Result:
    """What both designs have, around what is the design's own."""
    base, sample = analysis.base, analysis.sample
    totals = shared.sum_scores(scale, base.saturated.point, sample.centre, sample.scale)
    if isinstance(analysis, Diary):
        own = crossed.describe(analysis, omegas, totals, scale, request)
    else:
        own = nested.describe(analysis, omegas, totals, scale, request)
    common = tables.variances(analysis, totals), tables.items(analysis, scale)
    by_level = scale.items, analysis.fit.point.matrices, analysis.weights, tables.level_names(analysis)
    return replace(
        own,
        sections=(own.sections[0], *common, *own.sections[1:]),
        cautions=(*own.cautions, *wording.cautions(analysis, omegas, scale, request)),
        provenance={"optimiser": {"factor": analysis.fit.record(), **own.provenance}},
        curves={"variance_by_level": partial(shared.variance_by_level, *by_level), **own.curves},
    )
