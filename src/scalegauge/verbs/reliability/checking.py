"""The tables and findings of --checks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from scalegauge.composite.analysis import Analysis, Target
from scalegauge.composite.checks import RatioTest, Scored, loading_contrasts, residual_correlations, srmr
from scalegauge.composite.constructs import independent
from scalegauge.composite.fitting import Fit
from scalegauge.inference.significance import holm
from scalegauge.results import Section
from scalegauge.verbs.estimates import estimate_columns
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.verbs.reliability.tables import level_loadings, level_names
from scalegauge.words import decimal, listing, p_value

LARGEST_RESIDUALS = 5


def model_checks(analysis: Analysis, scale: Scale) -> tuple[list[Section], list[str]]:
    model = analysis.model
    fits = {"factor model": analysis.fit}
    shares_loadings = analysis.is_nested and model.construct == "individual"
    if shares_loadings and model.n_items > 2 and (free := analysis.attempt(model.free_loadings())).converged:
        fits["free loadings"] = free
    saturated = Scored.of(analysis.saturated.point)
    scored = {name: Scored.of(fit.point) for name, fit in fits.items()}
    uncorrelated = analysis.fitted(independent(model.n_levels, model.n_items, model.bounded))
    fit = _fit_table(analysis, scored, saturated, Scored.of(uncorrelated.point))
    sections = [fit, _largest_residuals(analysis, scale)]
    findings = [_fit_finding(RatioTest.of(scored["factor model"], saturated), fit.frame.iloc[0])]
    if "free loadings" in fits:
        test = RatioTest.of(scored["factor model"], scored["free loadings"])
        loadings = _loadings(analysis, scale, fits["free loadings"])
        sections += [_test_table(test), loadings, _free_coefficients(analysis, fits["free loadings"])]
        findings.append(_loadings_finding(test, loadings.frame))
    elif shares_loadings:
        findings.append("Equal loadings across levels cannot be tested: these data do not determine free loadings.")
    return sections, findings


def _test_columns(test: RatioTest) -> dict[str, float]:
    return {
        "chi_square": test.chi_square,
        "df": test.df,
        "p": test.p(False),
        "scaling": test.scaling,
        "robust_chi_square": test.statistic(True),
        "robust_p": test.p(True),
    }


def _fit_table(analysis: Analysis, models: Mapping[str, Scored], saturated: Scored, baseline: Scored) -> Section:
    n_rows, lines = len(analysis.sample.values), []
    srmr_names = ["srmr_between", "srmr_within"] if analysis.is_nested else ["srmr"]
    for_indices = RatioTest.as_if_complete if analysis.sample.missing.any() and not analysis.is_nested else RatioTest.of
    for name, model in models.items():
        test, robust = RatioTest.of(model, saturated), for_indices(model, saturated)
        misfit = srmr(residual_correlations(saturated.point.matrices, model.point.matrices))
        indices = {
            "cfi": test.cfi(RatioTest.of(baseline, saturated), False),
            "rmsea": test.rmsea(n_rows, False),
            "robust_cfi": robust.cfi(for_indices(baseline, saturated), True),
            "robust_rmsea": robust.rmsea(n_rows, True),
        }
        lines.append({"model": name, **_test_columns(test), **indices, **dict(zip(srmr_names, misfit, strict=True))})
    brief = ("model", "robust_chi_square", "df", "robust_p", "robust_cfi", "robust_rmsea", *srmr_names[::-1])
    return Section("fit", "Fit against the saturated model", pd.DataFrame(lines), brief=brief)


def _largest_residuals(analysis: Analysis, scale: Scale) -> Section:
    point = analysis.fit.point
    residuals = residual_correlations(analysis.saturated.point.matrices, point.matrices)
    first, second = np.triu_indices(len(scale.items), 1)
    lines = [
        (name, scale.items[first[pair]], scale.items[second[pair]], own[pair])
        for level, name in reversed(list(enumerate(level_names(analysis.is_nested))))
        if level not in point.structure.saturated
        for own in [residuals[level, first, second]]
        for pair in np.argsort(-np.abs(own), kind="stable")[:LARGEST_RESIDUALS]
        if np.isfinite(own[pair])
    ]
    frame = pd.DataFrame(lines, columns=["level", "item", "other_item", "residual_correlation"])
    return Section("residuals", "The largest differences between observed and implied correlations", frame)


def _test_table(test: RatioTest) -> Section:
    return Section("equal_loadings", "Test of equal loadings across levels", pd.DataFrame([_test_columns(test)]))


def _loadings(analysis: Analysis, scale: Scale, free: Fit) -> Section:
    between, within = level_loadings(free.point, analysis.weights).values()
    contrasts, unit = loading_contrasts(free.point, between, within), analysis.sample.scale
    frame = pd.DataFrame(
        {
            "item": list(scale.items),
            "loading_within": within * unit,
            "loading_between": between * unit,
            "expected_between": contrasts.expected * unit,
            "z": contrasts.z,
            "p": contrasts.p,
            "holm_p": holm(contrasts.p),
        }
    )
    return Section(
        "free_loadings", "Free loadings, and the between loading that the other items lead one to expect", frame
    )


def _free_coefficients(analysis: Analysis, free: Fit) -> Section:
    formulas = {name: each for name, each in analysis.omega_formulas.items() if name != "icc_latent"}
    frame = pd.DataFrame(estimate_columns(analysis.estimates([Target(free, analysis.weights, formulas)])))
    caption = "Coefficients with free loadings (omega_w and omega_b_latent are Geldhof's)"
    return Section("free_coefficients", caption, frame)


def _reported(test: RatioTest) -> str:
    robust = bool(np.isfinite(test.scaling))
    kind = "robust chi-square" if robust else "uncorrected chi-square"
    return f"{kind}({test.df}) = {test.statistic(robust):.1f}, {p_value(test.p(robust))}"


def _fit_finding(test: RatioTest, line: pd.Series) -> str:
    if not test.df:
        return "The factor model has as many parameters as there are covariances, so its fit cannot be tested."
    robust = line[["robust_cfi", "robust_rmsea"]].notna().all()
    cfi, rmsea = line[["robust_cfi", "robust_rmsea"] if robust else ["cfi", "rmsea"]]
    verdict = (
        "fits well"
        if cfi >= 0.95 and rmsea <= 0.06
        else "fits roughly"
        if cfi >= 0.9 and rmsea <= 0.1
        else "fits poorly"
    )
    why = "" if robust else " The robust correction is undefined for these data, which happens with few clusters."
    return (
        f"By the usual rules of thumb the factor model {verdict}: {_reported(test)}, CFI {decimal(cfi, 3)}, "
        f"RMSEA {decimal(rmsea, 3)}.{why}"
    )


def _loadings_finding(test: RatioTest, loadings: pd.DataFrame) -> str:
    if test.p(bool(np.isfinite(test.scaling))) >= 0.05:
        return f"Equal loadings across levels are not rejected: {_reported(test)}."
    culprits = loadings.sort_values("p").query("holm_p < 0.05")["item"].tolist()
    which = f"Most out of line: {listing(culprits)}." if culprits else "No single item stands out."
    return (
        f"The loadings differ between the levels ({_reported(test)}), so the scale may not mean the same at both. "
        f"{which} The coefficients with free loadings show how much it matters."
    )
