"""Where one factor does not do: which items go together, and the misfit that moves the quoted coefficient."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.composite.dimensions import srmr
from scalegauge.composite.factor_count import LEVEL
from scalegauge.composite.totals import standardised
from scalegauge.contents import Section
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.words import command_line, count, decimal, listing

POOR_SRMR = 0.08


def loadings_section(case: Case, patterns: Mapping[int, Floats], names: list[str], caption: str) -> Section:
    """`factor` is the one on which an item loads most."""
    frames = [
        pd.DataFrame(
            {
                "level": case.levels[level],
                "item": case.scale.items,
                "factor": np.take(names, np.abs(own).argmax(axis=1)),
            }
            | {f"loading_{name}": column for name, column in zip(names, own.T, strict=False)}
        )
        for level, own in [*patterns.items()][::-1]
        if own.size
    ]
    return Section("loadings", caption, pd.concat(frames, ignore_index=True), "detail")


def unrestricted(case: Case) -> Part:
    analysis = case.analysis
    if not (found := analysis.unrestricted):
        return Part()
    counts = listing(
        (count(own, "factor") + case.places[at] for at, own in reversed(found.counts.items())), quote=False
    )
    patterns, is_several = standardised(found.patterns, found.implied), max(found.counts.values()) > 1
    correlations = [
        (case.levels[level], first + 1, second + 1, own[first, second])
        for level, own in reversed([(level, found.correlations(level)) for level in patterns])
        for first, second in np.transpose(np.triu_indices(len(own), 1))
    ]
    names = [str(at + 1) for at in range(max(own.shape[1] for own in patterns.values()))]
    frame = pd.DataFrame(correlations, columns=["level", "first", "second", "estimate"])
    sections = (
        [loadings_section(case, patterns, names, "Standardised loadings of the rotated factors")] if names else []
    )
    sections += [Section("factor_correlations", "Correlations of the rotated factors", frame, "detail")] * len(
        names[1:2]
    )
    prefix = "omega_total" if analysis.subscales else "omega"
    assumed = np.array([analysis.frequentist[prefix + own.suffix].estimate for own in analysis.scores])
    why = f" (SRMR {listing(poor, quote=False)})" if (poor := poor_srmrs(case)) else ""
    opening = ("One factor does not do{}, and gives", "The subscales as named do not do{}, and give")[
        bool(analysis.subscales)
    ]
    opening = opening if is_several else "One factor for all levels{} gives"
    needs = f"allows for {counts}" if is_several else "fits each level's factor by itself"
    finding = (
        f"{opening.format(why)} {_largest_change(case, assumed)}. What is quoted {needs}.{_together(case, patterns)}"
    )
    methods = [
        "Omega total was based on unrestricted factors, fitted by least squares to the estimated "
        f"{'correlations' if case.ordinal else 'covariances'}{' at each level' * bool(case.units)}. Factors were added "
        "while a residual-based test (Browne, 1984) rejected fewer.",
        "They were rotated by quartimin, and omega hierarchical was that of a second-order factor (Schmid & Leiman, "
        "1957).",
    ]
    return Part(
        sections=sections,
        findings=[finding] * (not case.opposed),
        summary={f"n_factors{case.suffixes[level]}": own for level, own in found.counts.items()},
        methods=methods[: 1 + (is_several and not analysis.subscales)],
        results=[f"The items needed {counts}{', each fitted by itself' * (not is_several)}."],
    )


def _largest_change(case: Case, others: Floats) -> str:
    """'.87 in the place of .93 for the cluster mean'."""
    quoted = case.analysis.reliabilities(case.analysis.covariances)
    at = int(np.nan_to_num(np.abs(others - quoted)).argmax())
    places = 2 + (decimal(others[at]) == decimal(quoted[at]))
    noun = f" for the {case.nouns[case.analysis.scores[at].name]}" * bool(case.units)
    noun += ", before any adjustment" * case.analysis.is_adjusted(case.analysis.scores[at].name)
    return f"{decimal(others[at], places)} in the place of {decimal(quoted[at], places)}{noun}"


def _together(case: Case, patterns: Mapping[int, Floats]) -> str:
    level = max(patterns, key=lambda at: (patterns[at].shape[1], at))
    if (n_shown := patterns[level].shape[1]) < 2:
        return ""
    main = np.abs(np.nan_to_num(patterns[level])).argmax(axis=1)
    sets = "; ".join(listing(np.array(case.scale.items)[main == own], most=5) for own in np.unique(main))
    is_all = case.analysis.unrestricted and case.analysis.unrestricted.counts[level] == n_shown
    return f" {'These' if is_all else 'Minor factors aside, these'} go together{case.places[level]}: {sets}."


def general(case: Case) -> Part:
    found = [case.analysis.coefficients.get(f"omega_hierarchical{own.suffix}") for own in case.analysis.scores]
    if not all(found) or case.opposed:
        return Part()
    values = case.each_score([own.estimate for own in found if own])
    return Part(
        remarks=[f"What all the items have in common accounts for {values} (omega_hierarchical)."],
        results=[f"Omega hierarchical was {values}."],
    )


def misfit(case: Case) -> Part:
    if case.opposed or not case.analysis.fit:
        return Part()
    if not (found := case.analysis.inflating_pair):
        return Part(findings=list(_other_misfit(case)))
    pair, change = [case.scale.items[at] for at in found[0]], _largest_change(case, found[1])
    given = [own if isinstance(own, str) else ",".join(own) for own in case.request.correlated]
    finding = (
        f"{listing(pair)} share more than the other items explain. If that is only their wording, it is error, and "
        f"reliability is {change}: use --correlated {command_line([*given, ','.join(pair)])}."
    )
    result = f"With the residual covariance of {listing(pair, quote=False)} counted as error, omega was {change}."
    return Part(findings=[finding], results=[result])


def poor_srmrs(case: Case) -> list[str]:
    """Of the assumed model, where chance does not explain them."""
    analysis, found = case.analysis, case.analysis.exploration
    values = srmr(analysis.saturated.point.matrices, analysis.assumed.matrices)
    levels = found.misfitting(analysis.assumed, LEVEL) if found else []
    return [f"{decimal(values[at])}{case.places[at]}" for at in levels if values[at] > POOR_SRMR]


def _other_misfit(case: Case) -> Iterator[str]:
    analysis = case.analysis
    if case.request.construct == "shared-configural" and (own := analysis.screes[-1].n_components) > 1:
        yield f"Parallel analysis finds {own} components within clusters, and this construct assumes one."
    if analysis.exploration and not analysis.unrestricted and (poor := poor_srmrs(case)):
        subject = "The subscales reproduce" if analysis.subscales else "One factor reproduces"
        yield (
            f"{subject} the items' correlations poorly (SRMR {listing(poor, quote=False)}), but freer loadings hardly "
            "move the reliability."
        )


def direction(case: Case) -> Part:
    """The data show that two sets of items oppose each other, but not which is worded negatively."""
    if not (opposed := case.opposed):
        return Part()
    (first, second), items = opposed.sets, case.scale.items
    options = [[item for item in items if (item in own) != (item in case.reversed)] for own in opposed.sets]
    fixes = [f"with --reverse {command_line(own)}" if own else "without --reverse" for own in options]
    now = decimal(next(iter(case.analysis.headline.values())).estimate)
    turned = f" With either set reversed it is {case.quoted(opposed.headline)}." if opposed.headline else ""
    findings = [
        f"{listing(first)} run{'s' * (len(first) == 1)} against {listing(second)}, so they cancel in the sum, whose "
        f"reliability is {now}.{turned}",
        "Only the wording tells which set to reverse. A high score would mean high answers to "
        f"{listing(second, most=3)} {fixes[0]}, and high answers to {listing(first, most=3)} {fixes[1]}.",
    ]
    return Part(findings=findings)
