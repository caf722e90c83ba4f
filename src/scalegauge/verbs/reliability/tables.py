"""The tables of a one- or two-level analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.composite.analysis import Analysis, Target
from scalegauge.composite.checks import residual_correlations, srmr
from scalegauge.composite.coefficients import Variances, cluster_mean, ratio
from scalegauge.composite.constructs import BETWEEN, WITHIN
from scalegauge.composite.fitting import Point
from scalegauge.composite.gaps import expected_totals
from scalegauge.composite.planning import Components
from scalegauge.inference.intervals import Estimate
from scalegauge.results import Section, summary_section
from scalegauge.verbs.estimates import coefficients_section, estimate_columns
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.words import listing

NUISANCE_ICCS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)

MEANINGS = {
    "omega": "the sum score",
    "alpha": "the sum score, if all items are equally good",
    "omega_tau": "the sum score, fitted with equal loadings",
    "H": "the best weighted sum",
    "omega_2l": "raw score",
    "omega_b": "cluster mean",
    "omega_w": "score centred on its cluster's mean",
    "alpha_2l": "raw score",
    "alpha_b": "cluster mean",
    "alpha_w": "score centred on its cluster's mean",
    "icc_latent": "share of the trait between clusters",
    "icc1": "share of the score between clusters",
    "icc2": "cluster mean, counting only sampling error",
    "omega_b_latent": "contrast only: a mean that nobody observes",
}


def level_names(is_nested: bool) -> list[str]:
    return ["between", "within"] if is_nested else ["all"]


def _suffixes(analysis: Analysis) -> list[str]:
    return ["_between", "_within"] if analysis.is_nested else [""]


def coefficients(estimates: Sequence[Estimate], confidence: float, meanings: dict[str, str] = MEANINGS) -> Section:
    return coefficients_section(estimates, confidence, meanings)


def level_loadings(point: Point, weights: Floats, true_score: bool = True) -> dict[int, Floats]:
    """For each level with a factor: its loadings at unit variance, with the sign that the sum score gives them."""
    found = {}
    for factor, (loadings, variances) in zip(
        point.structure.factors, point.structure.factor_values(point.own), strict=True
    ):
        if factor.is_true_score == true_score:
            for level, variance in zip(factor.levels, variances, strict=True):
                deviation = np.sqrt(variance) if variance >= 0 else np.nan
                found[level] = np.copysign(deviation, weights @ loadings) * loadings + 0.0
    return found


def items(analysis: Analysis, scale: Scale) -> Section:
    sample, point, saturated = analysis.sample, analysis.fit.point, analysis.saturated.point
    variances = saturated.matrices.diagonal(0, 1, 2)
    columns = {
        "item": list(scale.items),
        "n": sample.pair_counts.diagonal().astype(int),
        "mean": sample.centre + sample.scale * saturated.mean,
        "sd": sample.scale * np.sqrt(variances.sum(axis=0)),
    }
    if analysis.is_nested:
        icc = variances[BETWEEN] / variances.sum(axis=0)
        columns["icc"] = np.maximum(icc, 0) if analysis.model.bounded else icc
    columns |= factor_columns(point, analysis.weights, sample.scale, level_names(analysis.is_nested), standardised=True)
    return items_section(columns, analysis.without_each_item(), "Items, and the coefficients without each")


def factor_columns(
    point: Point, weights: Floats, units: Floats, levels: Sequence[str], standardised: bool = False
) -> dict[str, Floats]:
    """The loadings and residual variances of each level, the innermost first, in the items' `units`."""
    residuals = point.structure.entries(point.own).diagonal(0, 1, 2) * units**2
    columns: dict[str, Floats] = {}
    for level, loadings in sorted(level_loadings(point, weights).items(), reverse=True):
        suffix = f"_{levels[level]}" * (len(levels) > 1)
        columns |= {f"loading{suffix}": loadings * units, f"residual{suffix}": residuals[level]}
        if standardised:
            columns[f"standardised{suffix}"] = ratio(loadings, np.sqrt(np.maximum(point.matrices[level].diagonal(), 0)))
    if nuisance := level_loadings(point, weights, true_score=False):
        columns |= {"nuisance_loading_within": nuisance[1] * units, "residual_within": residuals[WITHIN]}
    return columns


def items_section(columns: Mapping[str, Any], without: Mapping[str, Floats], caption: str) -> Section:
    """`without` holds each coefficient of the sum that leaves out the item."""
    dropped = {f"{name}_without": values for name, values in without.items()}
    brief = [name for name in columns if name.startswith(("item", "mean", "icc", "loading", "residual"))]
    return Section("items", caption, {**columns, **dropped}, brief=(*brief, next(iter(dropped))))


def summary(analysis: Analysis) -> Section:
    values: dict[str, float | None] = {"n_rows": len(analysis.sample.values), "n_items": analysis.model.n_items}
    if analysis.is_nested:
        values |= {"n_clusters": len(analysis.likelihood.unit_weights), "harmonic_n": analysis.size}
    values["loglik"] = analysis.loglik
    misfit = srmr(residual_correlations(analysis.saturated.point.matrices, analysis.fit.point.matrices))
    for level, suffix in reversed(list(enumerate(_suffixes(analysis)))):
        values[f"ncomp{suffix}"] = analysis.screes[level].n_components
        values[f"srmr{suffix}"] = misfit[level]
    return summary_section(values)


def variances(components: Components, unit: float) -> Section:
    total = components.common + components.unique
    columns = {"true": components.true, "common": components.common, "unique": components.unique, "total": total}
    table = (
        {"level": level_names(len(total) == 2)}
        | {name: values * unit**2 for name, values in columns.items()}
        | {"share": total / total.sum()}
    )
    return Section("variances", "Variance of the sum score under the factor model", table, "detail")


def parallel_analysis(analysis: Analysis) -> Section:
    n_items, screes = analysis.model.n_items, analysis.screes
    table = {
        "level": [name for name in level_names(analysis.is_nested) for _ in range(n_items)],
        "component": np.tile(np.arange(1, n_items + 1), len(screes)),
        "observed": np.concatenate([scree.observed for scree in screes]),
        "threshold": np.concatenate([scree.threshold for scree in screes]),
    }
    return Section("parallel_analysis", "Eigenvalues, and the 95th percentile for uncorrelated items", table, "detail")


def sum_scores(scale: Scale, saturated: Point, centre: Floats, deviation: Floats) -> Floats:
    """Each row's composite. A missing answer counts as what the row's other answers predict."""
    covariance = saturated.matrices.sum(axis=0) * np.outer(deviation, deviation)
    return scale.offset + expected_totals(
        scale.values, centre + deviation * saturated.mean, covariance, scale.item_weights
    )


def cluster_means(scale: Scale, totals: Floats, depth: int = 0) -> Floats:
    """The mean score of each cluster, with the sampling weights if there are any."""
    codes, weights = scale.clusters[depth].codes, scale.weights
    return np.bincount(codes, totals if weights is None else totals * weights) / np.bincount(codes, weights)


def scores(scale: Scale, totals: Floats) -> Section:
    columns = {"score": totals}
    if scale.clusters:
        columns["cluster_mean"] = cluster_means(scale, totals)[scale.clusters[0].codes]
        columns["centred"] = totals - columns["cluster_mean"]
    return scale.scores(columns)


def clusters(scale: Scale, scores: Section, variances: Variances | None) -> Section:
    """`variances` is None for a construct whose cluster means have no reliability."""
    sizes = np.bincount(scale.clusters[0].codes)
    means = cluster_means(scale, scores.columns["score"])
    columns = {"cluster": scale.clusters[0].labels, "n": sizes, "mean": means}
    if variances is not None:
        columns["reliability"] = cluster_mean(variances, sizes)
    return Section("clusters", "Each cluster's mean score, and its reliability at its own size", columns, "rows")


def nuisance_range(analysis: Analysis) -> Section:
    iccs = sorted({*NUISANCE_ICCS, analysis.model.nuisance_icc})
    fits = {icc: analysis.nearby(replace(analysis.model, nuisance_icc=icc)) for icc in iccs}
    fits = {icc: fit for icc, fit in fits.items() if fit.converged}
    found = analysis.estimates([Target(fit, analysis.weights, analysis.omega_formulas) for fit in fits.values()])
    return nuisance_section(iccs, dict(zip(fits, found, strict=True)))


def nuisance_section(iccs: Sequence[float], found: Mapping[float, Estimate]) -> Section:
    caption = "Reliability of the cluster mean for other values of the nuisance ICC"
    if failed := [icc for icc in iccs if icc not in found]:
        caption += f" (no fit exists at {listing(failed, quote=False)})"
    frame = pd.DataFrame({"nuisance_icc": list(found)} | estimate_columns(list(found.values())))
    return Section("nuisance_icc", caption, frame)


def variance_by_level(
    items: Sequence[str], matrices: Floats, weights: Floats, levels: Sequence[str] = ("between", "within")
) -> pd.DataFrame:
    """Each item's and the sum score's shares of variance."""
    variances = np.maximum(np.column_stack([matrices.diagonal(0, 1, 2), weights @ matrices @ weights]), 0)
    names = [*items, "Sum score"]
    shares = (variances / variances.sum(axis=0)).ravel()
    return pd.DataFrame({"item": names * len(levels), "level": np.repeat(levels, len(names)), "share": shares})
