"""What the model does not explain: misfit, testlets, halo, and persons who were not assigned at random."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from scalegauge.irt.diagnostics.populations import items_apart, levels_apart
from scalegauge.irt.diagnostics.prediction import Misfit
from scalegauge.irt.diagnostics.testlet_error import kept_share
from scalegauge.irt.diagnostics.testlets import testlets
from scalegauge.irt.fit_statistics import ACCEPTABLE
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.part import Part
from scalegauge.words import command_line, count, decimal, listing

LEAST_LOSS = 0.02  # of reliability
OF_ITEMS = {
    "reversed": "run against the other items",
    "weak": "say little about the trait",
    "noisy": "are erratic",
    "predictable": "follow the other answers more closely than the model allows",
}
OF_LEVELS = {
    "reversed": "run against the others",
    "weak": "hardly follow the differences between persons",
    "noisy": "are erratic",
    "predictable": "are more predictable than the model allows",
}
METHOD = (
    "Misfit was judged by predicting each answer from the person's other answers: the mean square of the errors, or "
    "the slope of the answers on their predictions, had to lie outside {} to {} and differ significantly from 1 after "
    "correction for multiple tests (Holm, 1979)."
).format(*ACCEPTABLE)


def misfit(analysis: Analysis) -> Part:
    names, items = analysis.coding.items, analysis.item_fit
    advice = "Check the key" if analysis.coding.key else "See --reverse"
    how = OF_ITEMS | {"reversed": f"{OF_ITEMS['reversed']} ({advice.lower()})"}
    findings = _finding(items, names, count(len(names), "item"), "answers to", how)
    if len(backward := np.array(names)[analysis.parameters.slopes < 0]):
        findings += [f"The slope of {listing(backward)} is negative: higher answers go with lower measures. {advice}."]
    for facet, own in zip(analysis.coding.facets, analysis.level_fit, strict=True):
        among = f"{count(len(facet.levels), 'level')} of '{facet.name}'"
        findings += _finding(own, facet.levels, among, "ratings under", OF_LEVELS)
    what = listing(["item", *(f"level of '{facet.name}'" for facet in analysis.coding.facets)], quote=False, last="or")
    is_sound = not findings and not np.isnan(items.noise).all()
    return Part(findings=[" ".join(findings)], remarks=[f"No {what} clearly misfits."] * is_sound, methods=[METHOD])


def _finding(fit: Misfit, names: Sequence[str], among: str, whose: str, how: Mapping[str, str]) -> list[str]:
    kinds = {text: np.array(names)[fit.kinds == kind] for kind, text in how.items()}
    found = [f"{whose} {listing(own)} {text}" for text, own in kinds.items() if len(own)]
    number = sum(map(len, kinds.values()))
    return [f"Of {among}, {number:,} misfit{'s' * (number == 1)}: {'; '.join(found)}."] * bool(found)


def dependence(analysis: Analysis) -> Part:
    measurement, names = analysis.measurement, np.array(analysis.coding.items)
    can_tell = measurement.is_determined and not analysis.request.subscales
    if not (can_tell and (found := testlets(analysis.residuals))):
        return Part()
    quoted = analysis.headline.estimate
    if not quoted - (lower := quoted * kept_share(measurement, found)) >= LEAST_LOSS:
        return Part()
    sets = "; ".join(listing(names[own], most=4) for own in found[:4]) + "; and others" * (len(found) > 4)
    options = [f"testlet{number}={','.join(names[own])}" for number, own in enumerate(found, 1)]
    is_regrouped = analysis.coding.regrouping.testlets or analysis.coding.regrouping.variants
    change = f"about {decimal(lower)} in the place of {decimal(quoted)}"
    finding = (
        f"These items share more than the trait explains: {sets}. If that is only a common passage or wording, it is "
        f"error, and reliability is {change}: use --testlets{'' if is_regrouped else ' ' + command_line(options)}."
    )
    return Part(findings=[finding], results=[f"With local dependence counted as error, reliability was {change}."])


def halo(analysis: Analysis) -> Part:
    if not (own := analysis.calibration.halo):
        return Part()
    facets, persons = [analysis.coding.facets[place].name for place in own.facets], own.share * analysis.parameters.sd
    finding = (
        f"There is a halo: each {' and '.join(facets)} sees a person in a way that colours all the items. These "
        f"impressions have an SD of {own.sd:.2f} logits, beside {persons:.2f} between persons. The reliability, the "
        "standard errors and the tests allow for it."
    )
    method = (
        f"A random effect of each person by {' by '.join(facets)} combination (halo; SD {own.sd:.2f} logits) was "
        "estimated with the item and facet parameters held, and entered the reliability, the standard errors of "
        "persons and facet levels, and the tests."
    )
    summary = {"variance_persons": persons**2, "variance_halo": own.sd**2}
    return Part(summary=summary, findings=[finding] * (own.sd > persons / 10), methods=[method])


def assignment(analysis: Analysis) -> Part:
    """The answers cannot tell a fixed design, which biases the fit, from a routed one, which does not."""
    if not analysis.measurement.is_determined:
        return Part()
    fit, counts, names = analysis.one_level, analysis.counts.sum(axis=1), np.array(analysis.coding.items)
    findings, routed = [], "If their own answers decided that,"
    if ((gaps := items_apart(fit, counts)) * ~analysis.wanted.fixed_items).any():
        sides = (("more", gaps > 0), ("less", gaps < 0))
        sets = "; ".join(f"{listing(names[own], most=3)} to the {side} able" for side, own in sides)
        findings.append(
            f"Unlike persons got different items: {sets}. {routed} as in an adaptive test, change nothing. Otherwise "
            "the measures understate their difference: add the column that decided it, such as the grade, to "
            "--covariates."
        )
    halo_sd = analysis.calibration.halo.sd if analysis.calibration.halo else 0.0
    is_free = not analysis.units.clusters and not analysis.anchored_effects.all()
    for facet in compress(analysis.coding.facets, levels_apart(fit, counts, halo_sd) if is_free else ()):
        findings.append(
            f"The levels of '{facet.name}' met unlike persons. {routed} as in second marking, change nothing. "
            "Otherwise part of the persons' differences is taken for the levels' effects: give the column that decided "
            "it, such as the class, to --cluster, or to --covariates if it has few values."
        )
    return Part(findings=findings)
