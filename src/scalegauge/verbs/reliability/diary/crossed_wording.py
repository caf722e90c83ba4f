"""What a diary's analysis says in words."""

from collections.abc import Iterator, Mapping

import numpy as np

from scalegauge.composite.diary.analysis import Diary
from scalegauge.composite.diary.coefficients import random_occasions
from scalegauge.composite.diary.designs import OCCASION, PERSON
from scalegauge.composite.diary.occasion_test import OccasionTest
from scalegauge.composite.diary.varying import FEWEST_AT_OCCASION
from scalegauge.inference.intervals import Estimate
from scalegauge.verbs.reliability.diary import wording
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.verbs.reliability.wording import estimate_cautions, finding, quoted
from scalegauge.words import count, decimal, listing, p_value

FEW_OCCASIONS = 5

Found = Mapping[str, Estimate]
Tests = Mapping[str, OccasionTest | None]


def _of_means(analysis: Diary, found: Found) -> Estimate:
    """The coefficient to quote for person means."""
    return found["omega_b_ar" if analysis.autocorrelation_matters else "omega_b"]


def _is_clear(test: OccasionTest, request: Request) -> bool:
    return test.p < 1 - request.confidence


def findings(analysis: Diary, found: Found, tests: Tests, request: Request) -> Iterator[str]:
    means = f"Person means, over about {count(round(analysis.design.harmonic_size), 'occasion')},"
    yield finding(found["omega_2l"], request, "Raw sum scores", "use the scores as they are")
    yield finding(_of_means(analysis, found), request, means, "compare persons, or predict from their means")
    yield finding(found["omega_w"], request, "Scores centred on the person's mean", "study change within persons")
    if analysis.autocorrelation:
        yield _autocorrelation(analysis, found)
    yield _shares(analysis, tests["occasion_variance"], request)
    yield _generalizability(analysis, found, request)
    if varying := [*_over_time(analysis, tests["reliability_changes"], request), *_over_persons(analysis)]:
        yield " ".join(varying)


def _autocorrelation(analysis: Diary, found: Found) -> str:
    rho, plain, adjusted = (found[name] for name in ("autocorrelation", "omega_b", "omega_b_ar"))
    opening = (
        f"The within factor correlates {decimal(rho.estimate)} from one occasion to the next "
        f"({decimal(rho.lower)} to {decimal(rho.upper)})."
    )
    if analysis.autocorrelation_matters:
        return (
            f"{opening} A run of good or bad days then passes for a lasting difference between persons, so omega_b "
            f"({decimal(plain.estimate)}), RkR and the decision study are too hopeful. Quote omega_b_ar."
        )
    if rho.upper < 0:
        return (
            f"{opening} Ups and downs then cancel, so omega_b is cautious (omega_b_ar = {decimal(adjusted.estimate)})."
        )
    reason = "Allowing for it changes little" if rho.lower > 0 else "That is no clear autocorrelation"
    return f"{opening} {reason} (omega_b_ar = {decimal(adjusted.estimate)}), so omega_b stands."


def _shares(analysis: Diary, test: OccasionTest | None, request: Request) -> str:
    person, occasion, within = (wording.percent(share.estimate) for share in analysis.shares)
    text = f"Of the score's variance, {person} lies between persons and {occasion} between occasions; {within} is left."
    if test is None:
        return text
    verdict = (
        "The occasions differ beyond chance" if _is_clear(test, request) else "There is no clear occasion variance"
    )
    return f"{text} {verdict} ({p_value(test.p)})."


def _generalizability(analysis: Diary, found: Found, request: Request) -> str:
    components, numbers = analysis.g_components, np.arange(1.0, 1001)
    reached = random_occasions(components.variances(components.n_items), numbers) >= request.target
    needed = (
        f"With {count(int(reached.argmax()) + 1, 'occasion')}, RkR"
        if reached.any()
        else "No practical number of occasions"
    )
    return (
        f"Generalizability theory gives RkR = {decimal(found['RkR'].estimate)} for person means and Rc = "
        f"{decimal(found['Rc'].estimate)} for change. It counts a person's lasting leaning toward single items as true "
        "score, where omega counts it as error, so RkF and RkR tend to exceed omega_b. Rc assumes equally good "
        f"items, and leaves out the change that all persons share. {needed} would reach {decimal(request.target)}."
    )


def _over_time(analysis: Diary, test: OccasionTest | None, request: Request) -> Iterator[str]:
    if test:
        low, high = np.nanquantile(analysis.by_occasion[0].estimate, [0, 1])
        verdict = "which is more than chance" if _is_clear(test, request) else "with no clear change"
        yield (f"At single occasions omega runs from {decimal(low)} to {decimal(high)}, {verdict} ({p_value(test.p)}).")


def _over_persons(analysis: Diary) -> Iterator[str]:
    omegas = analysis.by_person.estimate
    if np.isfinite(omegas).any():
        low, high = np.nanquantile(omegas, [0.1, 0.9])
        yield (
            f"Persons' own omega_w, shrunk toward the average, lies between {decimal(low)} and {decimal(high)} for "
            "eight in ten."
        )


def cautions(analysis: Diary, scale: Scale, request: Request) -> Iterator[str]:
    design, keys = analysis.crossing, listing([*scale.cluster_names, *scale.time_names])
    if repeats := design.n_repeats:
        advice = " If a further column tells them apart, add it to --time." * (repeats > 0.1 * design.n_rows)
        yield (
            f"{count(repeats, 'row')} {'repeats' if repeats == 1 else 'repeat'} the {keys} of another row. All rows "
            f"count, as separate reports at that occasion.{advice}"
        )
    if design.shape[OCCASION] < FEW_OCCASIONS:
        yield f"There are only {design.shape[OCCASION]} occasions, so the variance between them is rough."
    if analysis.why_no_autocorrelation:
        yield (
            f"The autocorrelation was not estimated: {analysis.why_no_autocorrelation}. If there is any, omega_b is "
            "too high."
        )
    if blank := np.count_nonzero(np.isnan(analysis.by_occasion[0].estimate)):
        yield (
            f"Omega at single occasions is not given for {count(int(blank), 'occasion')} with fewer than "
            f"{FEWEST_AT_OCCASION} persons, or without differences between them."
        )
    if blank := np.count_nonzero(np.isnan(analysis.by_person.estimate)):
        who = count(int(blank), "person has", "persons have")
        yield f"{who} no omega_w of their own: they answered once, or always alike."
    if not request.bounded:
        yield "--unbounded applies to the factor model. The generalizability components stay at or above zero."
    yield from estimate_cautions([] if request.bayes else [*analysis.g_coefficients, *analysis.autocorrelated[:1]])


def methods(analysis: Diary, found: Found, tests: Tests, request: Request) -> str:
    design = analysis.design
    data = (
        f"of {design.shape[PERSON]:,} persons at {design.shape[OCCASION]:,} occasions (harmonic mean "
        f"{design.harmonic_size:.1f} a person)"
    )
    scores = {
        "the raw score": found["omega_2l"],
        "the person mean": _of_means(analysis, found),
        "the person-centred score": found["omega_w"],
    }
    model = "for persons, occasions and the remainder (a cross-classified model)"
    sentences = wording.methods(analysis, request, data, model, scores)
    if analysis.autocorrelation_matters:
        sentences.append(
            "The coefficient of the person mean allows for a first-order autoregression of the within factor "
            f"({quoted(found['autocorrelation'], request.confidence)}); without it, omega_b was "
            f"{decimal(found['omega_b'].estimate)}."
        )
    test = tests["occasion_variance"]
    sentences.append(
        f"Occasions held {wording.percent(analysis.shares[OCCASION].estimate)} of the score's variance"
        f"{f' ({p_value(test.p)} in a test that treats persons as the independent units)' if test else ''}."
    )
    cranford = [f"{each.name} = {decimal(each.estimate)}" for each in analysis.g_coefficients]
    sentences.append(
        "Generalizability coefficients (Cranford et al., 2006), from variance components estimated by restricted "
        f"maximum likelihood, were {listing(cranford, quote=False)}."
    )
    return " ".join(sentences)
