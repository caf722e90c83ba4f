"""The named parts of a total: their reliability, and whether each tells more than the total does."""

import pandas as pd

from scalegauge.composite.totals import standardised
from scalegauge.contents import Section
from scalegauge.verbs.estimates import estimate_columns
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.topics.factors import loadings_section
from scalegauge.words import count, decimal, listing


def subscales(case: Case) -> Part:
    analysis = case.analysis
    if not (named := analysis.subscales):
        return Part(
            cautions=["Without a factor model there are no results for the subscales."] * bool(case.request.subscales)
        )
    point, source = analysis.part_factors
    is_free = point is not named.point
    table = pd.concat(
        pd.DataFrame(
            {"subscale": name, "score": list(own), "n_items": len(named.groups[name])}
            | estimate_columns(list(own.values()))
            | named.added_value(name, analysis.scores, analysis.saturated.point.covariances.total, source(point).errors)
        ).drop(columns="name")
        for name, own in analysis.parts.items()
    ).reset_index(drop=True)
    table = table.astype({"specific": float, "from_total": float}).drop(columns=[] if named.bifactor else "specific")
    table["adds_value"] = table["estimate"] > table["from_total"]
    first = table[table["score"] == analysis.scores[0].name].set_index("subscale")
    values = listing((f"{decimal(own)} ({name})" for name, own in first["estimate"].items()), most=12, quote=False)
    spare = first.index[~first["adds_value"]]
    verdict = (
        f"The total predicts the true score of {listing(spare)} at least as well as the part's own sum does, which "
        "therefore adds nothing."
        if len(spare)
        else "Each tells more about its own trait than the total does."
    )
    sections = [
        Section(
            "subscales",
            f"Omega of each subscale, with {case.coverage} intervals, and what the total predicts of it",
            table,
        )
    ]
    if not analysis.unrestricted:
        patterns = standardised(named.patterns, named.point.matrices)
        sections.append(loadings_section(case, patterns, list(named.groups), "Standardised loadings of the subscales"))
    if named.bifactor:
        both = loadings_section(
            case, standardised(named.bifactor_patterns, named.bifactor.matrices), ["general", "specific"], ""
        )
        sections.append(
            Section(
                "bifactor", "Standardised loadings of the bifactor model", both.frame.drop(columns="factor"), "detail"
            )
        )
    how = ", allowing for factors beyond the named ones" * is_free
    general = "the bifactor model" if named.bifactor else "a second-order factor (Schmid & Leiman, 1957)"
    return Part(
        sections=sections,
        findings=[f"The subscales' {case.nouns[analysis.scores[0].name]}s have reliability {values}{how}. {verdict}"]
        * (not case.opposed),
        cautions=["These data determine no bifactor model, so omega_hierarchical is that of a second-order factor."]
        * (not named.bifactor),
        methods=[
            f"The {count(len(named.groups), 'subscale')} were modelled as correlated factors"
            f"{', with equal loadings at all levels' * (len(named.patterns) > 1)}, and omega hierarchical was based on "
            f"{general}. A subscale's added value was judged by its mean squared error (Haberman, 2008).",
            *["The subscales' own omegas were based on unrestricted factors, as the named ones misfit."] * is_free,
        ],
        results=[f"Omega of the subscales was {values}."],
    )
