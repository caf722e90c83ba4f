"""Does the model fit? Parallel analysis and the SRMR always, and the tests with --checks."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.composite.checks import RatioTest, loading_contrasts
from scalegauge.composite.dimensions import largest_residuals, srmr
from scalegauge.composite.fitting import Point
from scalegauge.contents import Columns, LazyColumns, Section
from scalegauge.verbs.estimates import estimate_columns
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.topics.factors import poor_srmrs
from scalegauge.words import decimal, listing, p_value


def dimensions(case: Case) -> Part:
    analysis, caption = case.analysis, "Eigenvalues, and the 95th percentile for uncorrelated items"
    section = Section("parallel_analysis", caption, LazyColumns(partial(_eigenvalues, case)), "detail")
    numbers = [scree.n_components for scree in analysis.screes]
    summary: dict[str, float] = {f"ncomp{suffix}": own for suffix, own in zip(case.suffixes, numbers, strict=True)}
    counts = [f"{number}{place}" for place, number in zip(case.places, numbers, strict=True)]
    null = " of a null that keeps the levels" * bool(case.units)
    return Part(
        sections=[section],
        summary=summary,
        later_summary=[partial(_srmr, case, analysis.point.matrices)] * bool(analysis.fit),
        methods=[f"Parallel analysis (Horn, 1965) used the 95th percentile{null}."],
        results=[f"The number of components was {listing(counts[::-1], quote=False)}."] * (not analysis.unrestricted),
        curves={"parallel_analysis": partial(getattr, section, "frame")},
    )


def _eigenvalues(case: Case) -> Columns:
    n_items, screes = len(case.scale.items), case.analysis.screes
    return {
        "level": [level for level in case.levels for _ in range(n_items)],
        "component": [*range(1, n_items + 1)] * len(screes),
        "observed": np.concatenate([scree.observed for scree in screes]),
        "threshold": np.concatenate([scree.threshold for scree in screes]),
    }


def _srmr(case: Case, implied: np.ndarray) -> dict[str, float]:
    values = srmr(case.analysis.saturated.point.matrices, implied)
    return {f"srmr{suffix}": value for suffix, value in zip(case.suffixes[::-1], values[::-1], strict=True)}


def fit(case: Case) -> Part:
    analysis, named, robust = case.analysis, case.analysis.subscales, case.request.checks
    if not (analysis.fit and (robust or (named and not case.ordinal))):
        return Part()
    fits, items, point = case.fits, case.scale.items, analysis.assumed
    models: dict[str, Point | None] = {"factor model": point}
    if named:
        models = {"one factor": analysis.point, "correlated factors": point, "bifactor": named.bifactor}
    models["free loadings"] = fits.free_loadings if robust else None
    lines = [
        {"model": name} | fits.measures(own, robust) | _srmr(case, own.matrices) for name, own in models.items() if own
    ]
    test, kind = fits.adjusted(fits.test(point, robust=robust), point), "robust_" * robust
    of_test = "adjusted_" if test.is_adjusted else kind
    shown = f"{of_test}chi_square", "df", f"{of_test}p", f"{kind}cfi", f"{kind}rmsea"
    brief = ("model", *shown, *_srmr(case, point.matrices))
    pairs = largest_residuals(case.analysis.saturated.point.matrices, point.matrices, case.analysis.model.factor_levels)
    residuals = pd.DataFrame(
        [(case.levels[level], items[first], items[second], value) for level, first, second, value in pairs],
        columns=["level", "item", "other_item", "residual_correlation"],
    )
    sections = [
        Section("fit", "Fit against the saturated model", pd.DataFrame(lines), brief=brief),
        Section("residuals", "The largest differences between observed and implied correlations", residuals),
    ]
    subject = "the model of correlated factors" if named else "the one-factor model"
    if not test.df:
        return Part(
            sections=sections,
            findings=[f"The fit of {subject} cannot be tested: it has as many parameters as there are covariances."],
        )
    verdict, figures = _verdict(test, fits.measures(point, robust))
    verdict += " on the whole, but not at every level" * bool(verdict != "poorly" and case.units and poor_srmrs(case))
    why = (
        " The robust correction is undefined for these data, which happens with few clusters."
        if robust
        else " Add --checks for robust tests."
    )
    finding = f"By the usual rules of thumb {subject} fits {verdict}: {figures}.{why * (not test.is_robust)}"
    methods = [
        "Chi-square was adjusted to its mean under a true model, for the sample's size (after Swain, 1975), its "
        "weights and the kurtosis of its residuals."
    ] * test.is_adjusted
    return Part(
        sections=sections, findings=[finding], methods=methods, results=[f"The fit of {subject} was {figures}."]
    )


def reported(test: RatioTest) -> str:
    kind = " ".join(["adjusted"] * test.is_adjusted + ["robust"] * test.is_robust) or "uncorrected"
    return f"{kind} chi-square({test.df}) = {test.statistic(test.is_robust):.1f}, {p_value(test.p(test.is_robust))}"


def _verdict(test: RatioTest, measures: Mapping[str, float]) -> tuple[str, str]:
    is_robust = bool(np.isfinite(measures["robust_cfi"] + measures["robust_rmsea"]))
    cfi, rmsea = (measures["robust_" * is_robust + name] for name in ("cfi", "rmsea"))
    verdict = "well" if cfi >= 0.95 and rmsea <= 0.06 else "roughly" if cfi >= 0.9 and rmsea <= 0.1 else "poorly"
    if verdict != "well" and test.p(test.is_robust) >= 0.05:  # in a small sample the indices are noisy
        verdict = "roughly, but within chance"
    return verdict, f"{reported(test)}, CFI {decimal(cfi, 3)}, RMSEA {decimal(rmsea, 3)}"


def equal_loadings(case: Case) -> Part:
    analysis = case.analysis
    if not (case.request.checks and analysis.fit and len(analysis.model.true_levels) > 1):
        return Part()
    if not (free := case.fits.free_loadings):
        return Part(findings=["Equal loadings across levels cannot be tested: these data do not determine free ones."])
    plain = case.fits.test(analysis.assumed, free)
    test, quoted = case.fits.adjusted(plain, analysis.assumed, free), analysis.one_factor[0]
    loadings = pd.DataFrame({"item": case.scale.items} | loading_contrasts(free, analysis.weights, analysis.anova))
    formulas = {name: each for name, each in quoted.formulas.items() if name != "icc_latent"}
    found = estimate_columns(analysis.estimates([replace(quoted, point=free, formulas=formulas)]))
    sections = [
        Section("equal_loadings", "Test of equal loadings across levels", pd.DataFrame([plain.columns_beside(test)])),
        Section(
            "free_loadings", "Free loadings, and the between loading that the other items lead one to expect", loadings
        ),
        Section("free_coefficients", "Coefficients with free loadings, among them Geldhof's", found),
    ]
    if test.p(test.is_robust) >= 0.05:
        return Part(sections=sections, remarks=[f"Equal loadings across levels are not rejected: {reported(test)}."])
    n_assumed = len(analysis.subscales.groups) if analysis.subscales else 1
    if analysis.unrestricted and analysis.unrestricted.counts[analysis.model.true_levels[-1]] > n_assumed:
        why = "The test of equal loadings across levels assumes too few factors, so its rejection says nothing."
        return Part(sections=sections, remarks=[f"{why} Name them all with --subscales to test their loadings."])
    culprits = loadings.sort_values("p").query("holm_p < 0.05")["item"].tolist()
    finding = (
        f"The loadings differ between the levels ({reported(test)}), so the scale may not mean the same at each. "
        f"{f'Most out of line: {listing(culprits)}.' if culprits else 'No single item stands out.'}"
    )
    return Part(sections=sections, findings=[finding])
