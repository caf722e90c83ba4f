"""The coefficients: the one to quote for each score, and all the others."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.composite import few_clusters, unequal_scatter
from scalegauge.composite.coefficients import Score
from scalegauge.composite.planning import fewest
from scalegauge.contents import Section
from scalegauge.inference.intervals import Estimate
from scalegauge.verbs import designs
from scalegauge.verbs.estimates import coefficients_section, estimate_columns
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.words import count, decimal, listing

# For each score: what findings call it, and when to report it.
USES = {
    "sum": ("Raw sum scores", "use the scores as they are"),
    "cluster_mean": ("Means by '{0}'", "compare these means, or predict from them"),
    "middle_mean": ("Means by '{1}'", "compare these means across the sample"),
    "middle_centred": ("Means by '{1}', centred within '{0}',", "compare these means within each '{0}'"),
    "centred": ("Scores centred within '{1}'", "study differences within each '{1}'"),
}
# For each kind of coefficient: what the methods call it, and what the table adds to the score's name.
KINDS = {
    "omega_unrestricted": ("omega total", ", with the factors that the data need"),
    "omega_total": ("omega total", ", with several factors"),
    "omega_hierarchical": ("omega hierarchical", ", counting only the general factor"),
    "omega": ("omega", ""),
    "alpha": ("alpha", ", if all items are equally good"),
}
MEANINGS = {
    "omega_tau": "sum score, fitted with equal loadings",
    "H": "best weighted sum",
    "omega_latent": "sum of the latent responses, which is not observed",
    "icc_latent": "share of the trait between {0}s",
    "icc1": "share of the score between {0}s",
    "icc2": "{0} mean of harmonic size, only sampling error",
    "icc2_ar": "the same, allowing for autocorrelation",
    "icc1_anova": "ICC(1) by unweighted one-way ANOVA",
    "icc2_anova": "ICC(2) by the same, at the arithmetic mean size",
    "omega_b_latent": "latent {0} mean, which is not observed",
    "autocorrelation": "within factor, one occasion apart",
    "RkF": "person mean, same occasions for all",
    "R1F": "one occasion, the same for all",
    "R1R": "one occasion, drawn for each person",
    "RkR": "person mean, occasions drawn for each",
    "Rc": "change within a person",
}


def headline(case: Case) -> Part:
    analysis, scale, quoted = case.analysis, case.scale, case.analysis.headline
    columns = {"score": list(quoted)} | estimate_columns(list(quoted.values()))
    caption = f"Reliability of each score, with {case.coverage} intervals"
    sentences = {score.name: _quote(case, score, quoted[score.name]) for score in analysis.scores}
    sentences = {} if case.opposed else sentences
    kind = next(words[0] for prefix, words in KINDS.items() if next(iter(quoted.values())).name.startswith(prefix))
    sum_of = f"the {'weighted ' * bool(case.request.item_weights)}sum of {count(len(scale.items), 'item')}"
    return Part(
        sections=[Section("headline", caption, columns)],
        quotes=[text for name, text in sentences.items() if name != "middle_centred"],
        remarks=[text for name, text in sentences.items() if name == "middle_centred"],
        results=[f"For {sum_of}, {kind} was {case.quoted(quoted)}."],
    )


def _quote(case: Case, score: Score, estimate: Estimate) -> str:
    value = f"reliability {decimal(estimate.estimate)} ({estimate.name}, {case.interval(estimate)})"
    if not case.scale.clusters:
        return f"The sum score has {value}.{_advice(case, score, estimate)}"
    subject, use = (text.format(case.scale.cluster_names[0], case.scale.cluster_names[-1]) for text in USES[score.name])
    return f"{subject} have {value}. Report it if you {use}.{_advice(case, score, estimate)}"


def _advice(case: Case, score: Score, estimate: Estimate) -> str:
    """How large a design would reach the target."""
    analysis, target = case.analysis, case.request.target
    if not analysis.fit or estimate.estimate >= target or case.scale.time or score.suffix not in ("", "_b"):
        return ""
    if not analysis.two_level:
        return f" {designs.advice(analysis.components, score, target)}"
    (outer, inner), size = case.scale.cluster_names, analysis.two_level.layout.harmonic_size
    needed = fewest(
        lambda n: Score("", "", score.true, (1, 1 / n, 1 / (n * size))).reliability(analysis.variances), target
    )
    number = f"About {needed}" if needed else "No practical number"
    return f" {number} of '{inner}' in each '{outer}' would give {decimal(target)}."


def in_order(case: Case, found: Mapping[str, Estimate]) -> Section:
    """The table of coefficients, with what each describes."""
    meanings: dict[str, str] = {}
    for prefix, (_, how) in KINDS.items():
        how = ", if there is one factor" if prefix == "omega" and any("omega_total" in name for name in found) else how
        meanings |= {prefix + score.suffix: case.nouns[score.name] + how for score in case.analysis.scores}
        meanings[f"{prefix}_b_ar"] = f"person mean{how}, allowing for autocorrelation"
    meanings |= {name: meaning.format(*case.units, "") for name, meaning in MEANINGS.items() if name in found}
    ends = {"": "", few_clusters.SUFFIX: ", adjusted for few clusters"}
    ends |= {end + unequal_scatter.SUFFIX: f"{how}, with each one's own variance" for end, how in ends.items()}
    given = filter(found.__contains__, meanings)
    shown = {name + end: meanings[name] + ends[end] for name in given for end in ends if name + end in found}
    return coefficients_section([found[name] for name in shown], case.request.intervals.confidence, shown)


def adjustment(case: Case) -> Part:
    quoted = case.analysis.of_like_clusters
    if not quoted or not quoted.name.endswith(few_clusters.SUFFIX) or case.opposed:
        return Part()
    plain, units = case.analysis.coefficients[quoted.name.removesuffix(few_clusters.SUFFIX)], f"{case.units[0]}s"
    remark = (
        f"With {len(case.analysis.layout.counts[0])} {units}, {plain.name} ({decimal(plain.estimate)}) tends to be too "
        f"low. The quoted {case.analysis.headline['cluster_mean'].name} is adjusted for that, and alpha is not."
    )
    result = (
        f"The coefficient of the {case.nouns['cluster_mean']} was corrected for its second-order bias in a small "
        f"number of {units}, which raised it from {decimal(plain.estimate)}."
    )
    return Part(remarks=[remark], results=[result])


def scatter(case: Case) -> Part:
    plain, quoted = case.analysis.of_like_clusters, case.analysis.headline.get("cluster_mean")
    if not plain or not quoted or quoted is plain or case.opposed:
        return Part()
    why, diary = f"The {case.units[0]}s with few rows vary more within than the others", case.analysis.diary
    if diary and diary.layout.cells.nnz < 0.9 * diary.layout.n_rows:
        why = "A person's rows at one occasion resemble each other"
    finding = (
        f"{why}, so the means have more error than the model assumes. The quoted {quoted.name} allows for that; "
        f"{plain.name} ({decimal(plain.estimate)}) does not."
    )
    result = (
        f"The coefficient of the {case.nouns['cluster_mean']} took each {case.units[0]}'s own variance within, which "
        f"lowered it from {decimal(plain.estimate)}."
    )
    return Part(findings=[finding], results=[result])


def table(case: Case) -> Part:
    analysis, found = case.analysis, case.analysis.coefficients
    by_anova = case.one_way.iccs(case.request.intervals.confidence) if case.one_way and "icc1" in found else []
    section = in_order(case, found | {each.name: each for each in by_anova})
    *numbers, describes = section.columns.items()
    caption = section.caption
    if case.ordinal:
        numbers.append(("linear", [case.linear.get(name, np.nan) for name in section.columns["name"]]))
    if analysis.posteriors:
        caption += " of the posterior" + ", where it covers them" * (len(analysis.posteriors.estimates) < len(found))
    return Part(
        sections=[Section(section.name, caption, dict([*numbers, describes]))],
        remarks=list(
            _contrasts({name: decimal(own.estimate) for name, own in found.items() if np.isfinite(own.estimate)})
            if analysis.targets[0] is analysis.one_factor[0] and not case.opposed
            else ()
        ),
        cautions=list(_impossible(found)),
    )


def _contrasts(values: Mapping[str, str]) -> Iterator[str]:
    """The coefficients that are shown, but are not the ones to report."""
    if "omega_tau" in values:
        yield (
            f"Alpha is {values['alpha']}, and H {values['H']}. Alpha and omega_tau assume that all items are equally "
            "good, and H is what the best weighted sum would reach."
        )
    if "omega_latent" in values:
        yield (
            f"H is {values['H']}, and omega_latent, often called ordinal omega, {values['omega_latent']}. They "
            "describe the continuous responses behind the categories, which nobody observes."
        )
    if "omega_b_latent" in values:
        yield (
            f"Geldhof's latent between omega is {values['omega_b_latent']}. It describes means of infinitely many "
            "rows, which nobody observes, so do not report it as the reliability of your means."
        )


def _impossible(found: Mapping[str, Estimate]) -> Iterator[str]:
    for name, own in found.items():
        if np.isnan(own.estimate):
            yield f"{name} is undefined: the variance of which it is a share is estimated at zero."
    if negative := [name for name, own in found.items() if own.estimate < -1e-6 and name != "autocorrelation"]:
        yield (
            f"{listing(negative, quote=False)} came out below zero. Read that as no reliability: it happens by chance "
            "when there is little true variance, or when items run in opposite directions."
        )


def nuisance(case: Case) -> Part:
    if case.request.nuisance_icc is None:
        return Part()
    tried = case.analysis.at_nuisance_iccs()
    found = {icc: estimate for icc, estimate in tried.items() if estimate}
    caption = "Reliability of the cluster mean for other values of the nuisance ICC"
    if failed := [icc for icc in tried if icc not in found]:
        caption += f" (no fit exists at {listing(failed, quote=False)})"
    columns = {"nuisance_icc": list(found)} | estimate_columns(list(found.values()))
    finding = (
        f"This assumes a nuisance ICC of {decimal(case.request.nuisance_icc)}, which the data cannot confirm. The "
        "table nuisance_icc shows how much the result depends on it."
    )
    curves = {"nuisance_icc": partial(pd.DataFrame, columns)}
    return Part(sections=[Section("nuisance_icc", caption, columns)], findings=[finding], curves=curves)
