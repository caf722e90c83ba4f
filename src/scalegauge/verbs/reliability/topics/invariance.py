"""--invariance: does the scale work alike in the groups, which items do not, and how do the groups differ?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.composite.invariance.analysis import STEPS, Invariance, Step
from scalegauge.composite.invariance.items import ItemTest
from scalegauge.composite.invariance.models import KINDS, LOADINGS, RESIDUALS
from scalegauge.contents import Section
from scalegauge.data.cells import written
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.groups import invariance_of
from scalegauge.verbs.reliability.topics.checks import reported
from scalegauge.words import count, decimal, listing, p_value

BRIEF = ("model", "robust_chi_square", "df", "cfi", "rmsea", "srmr", "difference_p", "cfi_change", "rmsea_change")


def invariance(case: Case) -> Part:
    if not (groups := case.scale.compared):
        return Part()
    found, name, labels = invariance_of(case), case.scale.compared_name, [written(own) for own in groups.labels]
    tests, means = found.search[1], _means(case, found, labels)
    faults = [own for own in tests if own.is_at_fault and own.kind != RESIDUALS]
    verdict = f"Across the {count(len(labels), 'group')} of '{name}', {_verdict(found.steps)}."
    is_scalar = found.steps["metric"].holds and found.steps["scalar"].holds
    named, compared = [_fault(case, own, labels) for own in faults], _compared(case, means, faults, is_scalar)
    opening, none = (
        ("Small differences remain", "") if is_scalar else ("They differ", " The data cannot tell in which items.")
    )
    differ, all_differ = (f" {opening} in {listing(named, most, quote=False)}." if named else none for most in (3, 30))
    n_blank = int(np.count_nonzero(groups.codes < 0))
    blank = f"The test of invariance leaves out {count(n_blank, 'row')} in which '{name}' is blank."
    caption = f"Latent means, in standard deviations of the first group, with {case.coverage} intervals"
    caption += "; doubtful, since too many items differ" * (not all(own.is_freed for own in faults))
    return Part(
        sections=[
            Section("invariance", "Measurement invariance, with robust tests and indices", _steps(found), brief=BRIEF),
            Section("invariance_items", "Tests of each item's equality", _items(case, tests, labels), "detail"),
            Section("latent_means", caption, means.rename(columns={"group": "subgroup"} if case.request.by else {})),
        ],
        findings=[verdict + differ + _doubt(case, found), compared],
        cautions=[blank] * bool(n_blank),
        methods=list(_methods(case)),
        results=[verdict + all_differ, compared],
    )


def _steps(found: Invariance) -> pd.DataFrame:
    lines = []
    for name, step in found.steps.items():
        line: dict[str, Any] = {"model": name, "loglik": step.loglik} | step.test.columns()
        line |= {"cfi": step.cfi, "rmsea": step.rmsea, "srmr": step.srmr}
        if test := step.difference:
            line |= {"difference_chi_square": test.statistic(test.is_robust), "difference_df": test.df}
            line |= {
                "difference_p": test.p(test.is_robust),
                "score_p": step.score_p,
                "cfi_change": step.cfi_change,
                "rmsea_change": step.rmsea_change,
            }
        lines.append(line)
    return pd.DataFrame(lines).astype({"difference_df": "Int64"})


def _items(case: Case, tests: list[ItemTest], labels: list[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {"parameter": KINDS[own.kind], "item": case.scale.items[own.item]}
        | {name: getattr(own, name) for name in ("chi_square", "df", "p", "holm_p")}
        | {"difference": np.ptp(own.by_group), "highest": labels[own.by_group.argmax()]}
        | {"lowest": labels[own.by_group.argmin()], "at_fault": own.is_at_fault, "freed": own.is_freed}
        for own in sorted(tests, key=lambda own: (own.kind, own.item))
    )


def _means(case: Case, found: Invariance, labels: list[str]) -> pd.DataFrame:
    analysis, partial, frames = case.analysis, found.search[0], []
    traits = {"total": analysis.weights} | (analysis.subscales.weights if analysis.subscales else {})
    for trait, weights in traits.items():
        columns: dict[str, Any] = {"trait": trait, "group": labels, "n": [len(rows) for rows in found.likelihood.rows]}
        columns |= found.latent_means(partial, weights, case.request.intervals.confidence)
        if partial is not found.fits[2]:
            columns["if_all_equal"] = found.latent_means(found.fits[2], weights, 0.95)["estimate"]
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True).drop(columns=[] if analysis.subscales else "trait")


def _verdict(steps: dict[str, Step]) -> str:
    failed = next((at for at, name in enumerate(STEPS) if not steps[name].holds), None)
    step = steps[STEPS[failed or -1]]
    assert step.difference
    evidence = (
        f"difference in {reported(step.difference)}, score test {p_value(step.score_p)}, change in CFI "
        f"{decimal(step.cfi_change, 3)} and in RMSEA {decimal(step.rmsea_change, 3)}"
    )
    if failed is None:
        return f"metric, scalar and strict invariance hold (the last: {evidence})"
    held = f"{listing(STEPS[1:failed], quote=False)} invariance hold{'s' * (failed == 2)}, but " * (failed > 1)
    return f"{held}{STEPS[failed]} invariance does not{' hold' * (failed == 1)} ({evidence})"


def _fault(case: Case, test: ItemTest, labels: list[str]) -> str:
    high, low = labels[test.by_group.argmax()], labels[test.by_group.argmin()]
    size = f"{np.ptp(test.by_group):.2f}{' SD' * (test.kind != LOADINGS)} higher in '{high}' than in '{low}'"
    return f"the {KINDS[test.kind]} of '{case.scale.items[test.item]}' ({size})"


def _doubt(case: Case, found: Invariance) -> str:
    first = found.steps["configural"]
    if (first.cfi >= 0.9 and not first.rmsea > 0.1) or first.test.p(first.test.is_robust) >= 0.05:
        return ""
    return (
        f" But even the configural model fits poorly (CFI {decimal(first.cfi, 3)}, RMSEA "
        f"{decimal(first.rmsea, 3)}): first mend it with "
        f"{'other ' * bool(case.request.subscales)}--subscales or --correlated."
    )


def _compared(case: Case, means: pd.DataFrame, faults: list[ItemTest], is_scalar: bool) -> str:
    total = means[means["trait"] == "total"] if "trait" in means else means
    first, others = total["group"].iloc[0], total.iloc[1:].sort_values("estimate")
    is_settled = all(own.is_freed for own in faults) and (is_scalar or bool(faults))
    if faults and not (is_settled or is_scalar):
        return (
            "Too many items differ to tell which are at fault, so the groups' latent means cannot be compared "
            "with confidence."
        )
    if others["estimate"].isna().any():
        return f"The trait has no variance in '{first}', so the latent means have no unit to be given in."
    ends = [
        f"{own.estimate:+.2f} in '{own.group}' ({case.coverage} interval {own.lower:.2f} to {own.upper:.2f})"
        for own in others.iloc[[0, -1][: len(others)]].itertuples()
    ]
    values = f"is {ends[0]}" if len(ends) == 1 else f"runs from {ends[0]} to {ends[1]}"
    opening = "With the differing items freed, the" if faults else "The"
    doubt = ""
    if not is_settled:
        opening = "With the most different items freed, the" if "if_all_equal" in means else "The"
        doubt = " That rests on taking items as equal of which some are not, so a small difference means little."
    return f"{opening} latent mean {values}, in standard deviations from that of '{first}'.{doubt}"


def _methods(case: Case) -> Iterator[str]:
    model = "correlated-factor" if case.analysis.subscales else "one-factor"
    robust = f"robust to non-normality{f' and to the nesting in {case.units[0]}s' if case.units else ''}"
    yield (
        f"Invariance was tested in multiple-group {model} models with equal loadings, then intercepts, then residual "
        f"variances, by maximum likelihood and scaled difference tests (Satorra & Bentler, 2001) that were {robust}."
    )
    yield (
        "A step was rejected if that test and a robust score test were significant at .05, and the robust CFI fell by "
        "more than .010 or the RMSEA rose by more than .015 (Chen, 2007) or an item differed by 0.2 on a standardised "
        "scale."
    )
    yield (
        "Items whose loading or intercept differed by at least 0.1 standard deviations, with p < .01 in a score test "
        "corrected after Holm (1979), were freed one at a time, as long as most of a factor's items stayed equal. "
        "If none did in a rejected step, a difference of 0.2 with p < .05 sufficed."
    )
