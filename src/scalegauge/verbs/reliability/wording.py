"""What a one- or two-level analysis says in words: findings, cautions and the methods paragraph."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scalegauge.composite.analysis import Analysis
from scalegauge.composite.checks import residual_correlations, srmr
from scalegauge.composite.constructs import WITHIN, Model
from scalegauge.composite.fitting import Point
from scalegauge.composite.planning import Components
from scalegauge.composite.sample import Sample
from scalegauge.inference.intervals import DRAWS, Estimate
from scalegauge.verbs import designs
from scalegauge.verbs.reliability import bayes_options
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import FEW_CLUSTERS, Scale
from scalegauge.version import __version__
from scalegauge.words import count, coverage, decimal, listing

POOR_SRMR = 0.08
DOMINANT = 4


MODELS = {
    "individual": "a one-factor model with equal loadings at both levels",
    "within": "a model with one factor within clusters and saturated between them",
    "shared": "a model with one factor between clusters and saturated within them",
    "shared-configural": "a model with a shared factor between clusters and a nuisance factor at both levels",
}


def quoted(estimate: Estimate, confidence: float) -> str:
    """'omega_b = .18, 95% interval .05 to .31'."""
    limits = f"{decimal(estimate.lower)} to {decimal(estimate.upper)}"
    return f"{estimate.name} = {decimal(estimate.estimate)}, {coverage(confidence)} interval {limits}"


def finding(estimate: Estimate, request: Request, subject: str, use: str) -> str:
    value = decimal(estimate.estimate)
    return f"{subject} have reliability {value} ({quoted(estimate, request.confidence)}). Report it if you {use}."


def findings(analysis: Analysis, scale: Scale, request: Request, components: Components) -> list[str]:
    found = {estimate.name: estimate for estimate in analysis.coefficients}
    if analysis.is_nested:
        return list(nested_findings(found, scale.cluster_names[0], analysis.size, request, components))
    return [
        sum_finding(found["omega"], request, components),
        f"Report omega for the plain sum. Alpha ({decimal(found['alpha'].estimate)}) and omega_tau assume that all "
        f"items are equally good. H ({decimal(found['H'].estimate)}) is what the best weighted sum would reach.",
    ]


def sum_finding(omega: Estimate, request: Request, components: Components) -> str:
    advice = f" {designs.items_advice(components, 'omega', request.target)}" if omega.estimate < request.target else ""
    return f"The sum score has reliability {decimal(omega.estimate)} ({quoted(omega, request.confidence)}).{advice}"


def nested_findings(
    found: dict[str, Estimate], cluster: str, size: float, request: Request, components: Components
) -> Iterator[str]:
    def sentence(name: str, subject: str, use: str) -> str:
        return finding(found[name], request, subject, use)

    if "omega_2l" in found:
        yield sentence("omega_2l", "Raw sum scores", "use the scores as they are, as an outcome or a predictor")
    if "omega_b" in found:
        subject = f"The means of each {cluster}, over about {count(round(size), 'row')},"
        advice = (
            f" {designs.size_advice(components, request.target)}" if found["omega_b"].estimate < request.target else ""
        )
        yield sentence("omega_b", subject, "compare these means, or predict from them") + advice
    if "omega_w" in found:
        yield sentence("omega_w", f"Scores centred on their {cluster} mean", f"study differences within each {cluster}")
    if "omega_b_latent" in found and np.isfinite(latent := found["omega_b_latent"].estimate):
        yield (
            f"Geldhof's latent between omega is {decimal(latent)}. It describes means of infinitely many rows, which "
            "nobody observes, so do not report it as the reliability of your means."
        )
    if request.nuisance_icc is not None:
        yield (
            f"This assumes a nuisance ICC of {decimal(request.nuisance_icc)}, which the data cannot confirm. "
            "The table nuisance_icc shows how much the result depends on it."
        )


def cautions(analysis: Analysis, scale: Scale, request: Request) -> Iterator[str]:
    yield from data_cautions(scale)
    yield from dominance_cautions(analysis, scale)
    yield from bound_cautions(analysis.fit.point, scale)
    if analysis.saturated.point.problem.semidefinite or analysis.fit.point.problem.semidefinite:
        yield (
            "The likelihood of the unconstrained between covariances has no maximum, which is usual with few clusters "
            "or little variance between them. They were kept positive semi-definite."
        )
    yield from dropped_covariances(analysis.dropped_covariances, scale)
    yield from dimension_cautions(analysis, request)
    yield from estimate_cautions(analysis.coefficients)


def estimate_cautions(estimates: Sequence[Estimate]) -> Iterator[str]:
    for estimate in estimates:
        if np.isnan(estimate.estimate):
            yield f"{estimate.name} is undefined: the variance of which it is a share is estimated at zero."
    if negative := [each.name for each in estimates if each.estimate < -1e-6]:
        yield (
            f"{listing(negative, quote=False)} came out below zero. Read that as no reliability: it happens by chance "
            "when there is little true variance, or when items run in opposite directions."
        )


def data_cautions(scale: Scale) -> Iterator[str]:
    """What any analysis of these rows should say of them."""
    if gaps := int(np.count_nonzero(np.isnan(scale.values))):
        yield (
            f"{count(gaps, 'answer')} ({gaps / scale.values.size:.1%}) {'is' if gaps == 1 else 'are'} missing. The fit "
            "uses all the others, and the coefficients describe a complete set of answers. In the saved scores, a "
            "missing answer counts as what the row's other answers predict."
        )
    if scale.clusters and (n_clusters := len(scale.clusters[0].labels)) < FEW_CLUSTERS:
        yield (
            f"There are only {n_clusters} clusters. The between coefficients are rough, and their intervals have been "
            f"validated only from {FEW_CLUSTERS} clusters up."
        )


def dominance_cautions(analysis: Analysis, scale: Scale) -> Iterator[str]:
    widest = int(analysis.weights.argmax())
    if (times := analysis.weights[widest] / np.median(np.delete(analysis.weights, widest))) > DOMINANT:
        yield (
            f"Item '{scale.items[widest]}' has {times:.0f} times the standard deviation of the typical other item, so "
            "it dominates the sum. If it is a total or no item at all, leave it out of --items; if it has another "
            "answer scale, even it out with --item-weights."
        )


def _places(n_levels: int) -> list[str]:
    return [" between clusters", " within clusters"] if n_levels == 2 else [""]


def bound_cautions(point: Point, scale: Scale, places: Sequence[str] = ()) -> Iterator[str]:
    structure = point.structure
    residuals = structure.entries(point.own).diagonal(0, 1, 2)
    places = places or _places(structure.n_levels)
    for level, place in enumerate(places):
        items = [item for item, variance in zip(scale.items, residuals[level], strict=True) if variance <= 0]
        if not items or level in structure.saturated:
            continue
        subject = f"The residual variance{place} of {listing(items, most=20)}"
        if not structure.bounded:
            yield f"{subject} is negative, which no real variance is. Leave out --unbounded to keep it at zero."
        elif level < len(places) - 1:
            yield f"{subject} is at its bound of zero. This is usual, and does no harm."
        else:
            yield (
                f"{subject} is at its bound of zero, as if the item had no error. That flatters omega"
                f"{'' if scale.clusters else ' and H'}; look for near-duplicate items, or too few rows."
            )
    true = structure.common(point.own, true_only=True).trace(axis1=1, axis2=2)
    for level in sorted({level for factor in structure.factors if factor.is_true_score for level in factor.levels}):
        if true[level] < 1e-8:
            state = "at its bound of zero" if true[level] > -1e-8 else "negative"
            yield f"The factor's variance{places[level]} is {state}: the data show no true differences{places[level]}."
    if structure.n_items == 2:
        yield "Two items cannot determine two loadings, so they were fitted with equal loadings."


def dropped_covariances(dropped: Sequence[tuple[int, int, int]], scale: Scale) -> Iterator[str]:
    for level, first, second in dropped:
        yield (
            f"The residual covariance{_places(1 + len(scale.clusters))[level]} of "
            f"'{scale.items[first]}' and '{scale.items[second]}' "
            "was set to zero: their residual variances leave no room for it."
        )


def dimension_cautions(analysis: Analysis, request: Request, first_level: int = 0) -> Iterator[str]:
    point = analysis.fit.point
    misfit = srmr(residual_correlations(analysis.saturated.point.matrices, point.matrices))
    for level, (place, scree) in enumerate(zip(_places(analysis.model.n_levels), analysis.screes, strict=True)):
        if level in point.structure.saturated or level < first_level:
            continue
        if scree.n_components > (2 if request.construct == "shared-configural" and not level else 1):
            yield (
                f"Parallel analysis finds {scree.n_components} components{place}, and omega assumes one. The items may "
                "form subscales: analyse those with --scales."
            )
        elif not scree.n_components:
            yield f"Parallel analysis finds no component{place} that stands out from chance."
    if misfit[WITHIN] > POOR_SRMR and not request.checks:
        yield (
            f"One factor reproduces the items' correlations poorly (SRMR {decimal(misfit[WITHIN])}), so omega may be "
            f"off. See where with --checks{', without --time' * bool(request.time)}."
        )


def interval_method(request: Request, units: str) -> str:
    """A sentence for the methods paragraph. `units` are the independent units: rows or clusters."""
    if request.bayes:
        return bayes_options.method(request)
    robust = "cluster-robust" if units == "clusters" else "robust"
    source = {
        "monte-carlo": f"{DRAWS:,} Monte Carlo draws of the variance components, from their {robust} covariance",
        "delta": f"the delta method, with the {robust} covariance",
        "bootstrap": f"the percentiles of {request.replicates:,} bootstrap samples of {units}",
    }
    return f"The {coverage(request.confidence)} intervals come from {source[request.interval]}."


def how_fitted(sample: Sample, request: Request) -> str:
    return (
        f"fitted{' to the complete rows' if request.listwise else ''} by "
        f"{'full-information ' if sample.missing.any() else ''}maximum likelihood"
        f"{', with sampling weights' if request.weights else ''}"
        f"{', and variances were kept at or above zero' if request.bounded else ''}"
    )


def by_score(estimates: Sequence[Estimate]) -> dict[str, Estimate]:
    """The omegas, under the descriptions of their scores."""
    return {designs.SCORES[each.name]: each for each in estimates if each.name in designs.SCORES}


def results_sentence(omegas: Mapping[str, Estimate], request: Request) -> str:
    results = [f"{score} ({quoted(estimate, request.confidence)})" for score, estimate in omegas.items()]
    return f"Reliability was estimated for {listing(results, quote=False)}."


def correlated_pairs(model: Model, scale: Scale) -> str:
    pairs = dict.fromkeys(f"{scale.items[first]} with {scale.items[second]}" for _, first, second in model.correlated)
    return f"Residual covariances were allowed for {listing(pairs, most=30, quote=False)}, and counted as error."


def methods(analysis: Analysis, scale: Scale, request: Request) -> str:
    n_rows, n_items = scale.values.shape
    score = f"the {'weighted ' if request.item_weights else ''}sum of {n_items} items"
    if analysis.is_nested:
        sentences = [
            f"The reliability of {score} was estimated following Lai (2021) with scalegauge {__version__}, from "
            f"{n_rows:,} observations in {len(scale.clusters[0].labels):,} clusters "
            f"(harmonic mean size {analysis.size:.1f}).",
            f"Omega is based on {MODELS[request.construct]}"
            + (
                ", and alpha on the saturated two-level model."
                if request.nuisance_icc is None
                else f", whose ICC was set to {decimal(request.nuisance_icc)}."
            ),
        ]
    else:
        sentences = [
            f"The reliability of {score} was estimated from {n_rows:,} observations with scalegauge {__version__}.",
            "Omega and coefficient H (Hancock & Mueller, 2001) are based on a one-factor model, and alpha on the "
            "items' covariances.",
        ]
    sentences.append(f"Models were {how_fitted(analysis.sample, request)}.")
    if analysis.model.correlated:
        sentences.append(correlated_pairs(analysis.model, scale))
    sentences.append(interval_method(request, "clusters" if analysis.is_nested else "rows"))
    counts = [
        f"{scree.n_components}{place}"
        for place, scree in zip(_places(analysis.model.n_levels), analysis.screes, strict=True)
    ]
    sentences.append(
        "The number of components in a parallel analysis (Horn, 1965) at the 95th percentile"
        f"{', against a null that keeps the clusters,' * analysis.is_nested} was {' and '.join(counts[::-1])}."
    )
    sentences.append(results_sentence(by_score(analysis.coefficients), request))
    if analysis.is_nested and request.construct == "individual":
        sentences.append("The latent between coefficient of Geldhof et al. (2014) is given only as a contrast.")
    return " ".join(sentences)
