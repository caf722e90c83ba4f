"""What is particular to persons crossed with occasions."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.contents import Section
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.words import count, decimal, listing, p_value

FEW_OCCASIONS = 5
SLIGHT = 0.01  # a share of the score's variance
MUCH_SHARED = 0.1  # of the reliability of centred scores
PLANNED_DAYS = (1, 2, 3, 5, 7, 10, 14, 21, 30, 60)


def autocorrelation(case: Case) -> Part:
    if not (diary := case.analysis.diary):
        return Part()
    if not diary.autocorrelated:
        why = f"The autocorrelation was not estimated: {diary.why_no_autocorrelation}."
        return Part(cautions=[f"{why} If there is any, the reliability of the person means is too high."])
    (adjusted, rho), plain = diary.autocorrelated, case.analysis.coefficients[diary.name]
    opening = f"Ups and downs correlate {decimal(rho.estimate)} from one occasion to the next ({case.interval(rho)})."
    result = f"The first-order autocorrelation of the within factor was {decimal(rho.estimate)} ({case.interval(rho)})"
    if not diary.autocorrelation_matters:
        remark = f"{opening} Allowing for that gives person means {decimal(adjusted.estimate)}, not clearly less."
        return Part(remarks=[remark], results=[f"{result}."])
    fall = f"from {decimal(plain.estimate)} to {decimal(adjusted.estimate)}"
    finding = (
        f"{opening} A run of good days passes for a lasting difference between persons, so the quoted reliability of "
        f"their means allows for it. That takes {plain.name} {fall}."
    )
    result += f". Allowing for it took the coefficient of the person mean {fall}."
    return Part(findings=[finding], results=[result])


def occasions(case: Case) -> Part:
    if not (diary := case.analysis.diary) or not case.scale.time:
        return Part()
    (omegas, changes), sizes, level = diary.by_occasion, diary.layout.counts[1], 1 - case.request.intervals.confidence
    tests = {"occasion_variance": diary.occasion_test(case.sums), "reliability_changes": changes}
    lines = pd.DataFrame(
        [{"name": name} | asdict(test) for name, test in tests.items() if test],
        columns=["name", "chi_square", "df", "p"],
    )
    frame = pd.DataFrame(
        {"occasion": case.scale.time.labels, "n": sizes, "mean": diary.layout.means(case.sums, 1)} | asdict(omegas)
    )
    sentences = []
    if test := tests["occasion_variance"]:
        slightly = "slightly, but " * (case.analysis.shares[1].estimate < SLIGHT)
        verdict = f"differ {slightly}beyond chance" if test.p < level else "do not clearly differ"
        sentences.append(f"The occasions' means {verdict} ({p_value(test.p)}).")
    if changes:
        low, high = map(decimal, np.nanquantile(omegas.estimate, [0, 1]))
        verdict = "more" if changes.p < level else "no more"
        sentences.append(
            f"Single occasions' omegas run from {low} to {high}, {verdict} than by chance ({p_value(changes.p)})."
        )
    if np.isfinite(diary.by_person.estimate).any():
        low, high = map(decimal, np.nanquantile(diary.by_person.estimate, [0.1, 0.9]))
        sentences.append(f"Eight in ten persons' own changes have a reliability from {low} to {high}.")
    return Part(
        sections=[
            Section("tests", "Tests of differences between occasions", lines, "detail"),
            Section(
                "occasions", "Omega among the persons at each occasion", frame, "detail" if len(sizes) <= 60 else "rows"
            ),
        ],
        remarks=[" ".join(sentences)] * (bool(sentences) and not case.opposed),
        cautions=list(_cautions(case)),
        summary={"n_repeated_keys": diary.layout.n_rows - diary.layout.cells.nnz},
        curves={"reliability_over_time": partial(pd.DataFrame.dropna, frame)}
        if np.isfinite(omegas.estimate).any()
        else {},
    )


def _cautions(case: Case) -> Iterator[str]:
    diary, keys = case.analysis.diary, listing([*case.scale.cluster_names, *case.scale.time_names])
    assert diary
    if repeats := diary.layout.n_rows - diary.layout.cells.nnz:
        advice = " If a further column tells them apart, add it to --time." * (repeats > 0.1 * diary.layout.n_rows)
        yield (
            f"{count(repeats, 'row repeats', 'rows repeat')} the {keys} of another row. All rows count, as "
            f"separate reports at that occasion.{advice}"
        )
    if diary.layout.shape[1] < FEW_OCCASIONS:
        yield f"There are only {diary.layout.shape[1]} occasions, so the variance between them is rough."
    if blank := int(np.isnan(diary.by_occasion[0].estimate).sum()):
        yield f"{count(blank, 'occasion has', 'occasions have')} no omega. That takes 10 persons who differ."
    if blank := int(np.isnan(diary.by_person.estimate).sum()):
        yield f"{count(blank, 'person has', 'persons have')} no own omega_w. They answered once, or always alike."
    if case.request.weights:
        yield "The tests between occasions, and the omegas of single occasions and persons, are unweighted."


def generalizability(case: Case) -> Part:
    if not (diary := case.analysis.diary):
        return Part()
    study, found, size, target = (
        diary.g_study,
        case.analysis.coefficients,
        diary.layout.harmonic_size,
        case.request.target,
    )
    variances, needed = np.array(list(study.variances.values())), study.occasions_needed(target)
    components = {"name": list(study.variances), "variance": variances, "share": variances / variances.sum()}
    decisions = study.decisions(np.unique([*PLANNED_DAYS, round(size)]))
    along = pd.DataFrame(study.decisions(np.unique(np.geomspace(1, max(30, 1.5 * size), 60).round().astype(int))))
    enough = count(needed, "occasion") if needed else "no practical number of occasions"
    outlook = f"RkR reaches {decimal(target)} with {enough}"
    if diary.autocorrelation_matters:
        outlook = "It and the decision study also ignore the autocorrelation"
    remark = (
        f"Generalizability theory gives RkR = {decimal(found['RkR'].estimate)} for person means and Rc = "
        f"{decimal(found['Rc'].estimate)} for change. Unlike omega, RkR counts a person's lasting leaning toward "
        f"single items as true score. {outlook}."
    )
    centred = case.analysis.headline.get("centred")
    is_shared = centred and centred.estimate - found["Rc"].estimate >= MUCH_SHARED and not case.opposed
    shared = (
        "Much of the change is common to all persons, and the centred scores count that as true score. How persons "
        f"differ in their change has reliability {decimal(found['Rc'].estimate)} (Rc, {case.interval(found['Rc'])})."
    )
    intervals = ", and had Monte Carlo intervals" * (case.request.intervals.method == "bootstrap")
    method = (
        "Generalizability coefficients (Cranford et al., 2006; Shrout & Lane, 2012) came from non-negative variance "
        f"components, estimated by restricted maximum likelihood{intervals}."
    )
    values = listing((f"{name} = {decimal(found[name].estimate)}" for name in diary.cranford), quote=False)
    ignoring = ", which assume no autocorrelation," * diary.autocorrelation_matters
    return Part(
        sections=[
            Section(
                "variance_components", "Generalizability study: REML variances of a single answer", components, "detail"
            ),
            Section("decision_study", "Decision study: other numbers of occasions and items", decisions, "detail"),
        ],
        findings=[shared] * bool(is_shared and case.analysis.shares[1].estimate > SLIGHT),
        remarks=[remark] * (not case.opposed),
        methods=[method],
        results=[f"The generalizability coefficients{ignoring} were {values}."],
        curves={
            "decision_study": partial(pd.melt, along, ["days", "items"], var_name="name", value_name="reliability")
        },
        provenance={"generalizability": study.fit.record()},
    )
