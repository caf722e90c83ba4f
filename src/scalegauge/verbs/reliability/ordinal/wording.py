"""What an ordinal analysis says in words: findings, cautions and the methods paragraph."""

from collections.abc import Iterator, Sequence

import numpy as np

from scalegauge.composite.constructs import WITHIN
from scalegauge.composite.ordinal.analysis import OrdinalAnalysis
from scalegauge.inference.intervals import Estimate
from scalegauge.verbs.reliability import wording as shared
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.version import __version__
from scalegauge.words import count, decimal, listing

NEGLIGIBLE = 0.02  # a difference between the two models' coefficients
FEW_ANSWERS = 10  # outside an item's commonest category


def findings(analysis: OrdinalAnalysis, linear: Sequence[Estimate], scale: Scale, request: Request) -> Iterator[str]:
    found, components = {estimate.name: estimate for estimate in analysis.coefficients}, analysis.components
    if analysis.is_nested:
        yield from shared.nested_findings(found, scale.cluster_names[0], analysis.size, request, components)
    else:
        yield shared.sum_finding(found["omega"], request, components)
        yield (
            f"Report omega for the sum of the categories. H ({decimal(found['H'].estimate)}) and omega_latent "
            f"({decimal(found['omega_latent'].estimate)}, often called ordinal omega) describe the continuous "
            "responses behind the categories, which nobody observes."
        )
    beside = [each for each in linear if each.name in analysis.omega_formulas]
    if beside:
        values = listing((f"{each.name} = {decimal(each.estimate)}" for each in beside), quote=False)
        agrees = all(abs(each.estimate - found[each.name].estimate) < NEGLIGIBLE for each in beside)
        verdict = f"That is within {decimal(NEGLIGIBLE)}, so the choice of model hardly matters here." * agrees
        yield f"The linear model, which treats the answers as continuous, gives {values}. {verdict}".strip()


def cautions(analysis: OrdinalAnalysis, linear: Sequence[Estimate], scale: Scale) -> Iterator[str]:
    yield from shared.data_cautions(scale)
    yield from _category_cautions(analysis, scale)
    yield from shared.bound_cautions(analysis.fit.point, scale)
    yield from shared.dropped_covariances(analysis.dropped_covariances, scale)
    if analysis.srmr[WITHIN] > shared.POOR_SRMR and analysis.misfit_exceeds_chance:
        residuals = np.abs(np.triu(analysis.residuals[WITHIN], 1))
        worst = np.unravel_index(np.nanargmax(residuals), residuals.shape)
        yield (
            f"One factor reproduces the polychoric correlations poorly (SRMR {decimal(analysis.srmr[WITHIN])}), worst "
            f"for {listing(scale.items[item] for item in worst)}, so omega may be off. Consider --scales or "
            "--correlated."
        )
    yield from shared.estimate_cautions(analysis.coefficients)
    if not linear:
        yield "The linear model has no fit for these answers, so its column is empty. Leave out --ordinal to see why."


def _category_cautions(analysis: OrdinalAnalysis, scale: Scale) -> Iterator[str]:
    likelihood = analysis.likelihood
    categories, names = likelihood.crosstabs.categories, np.array(scale.items, object)
    if len(skipping := names[(categories.steps > 1).any(axis=1)]):
        yield (
            f"Nobody chose some category between the lowest and the highest answer to {listing(skipping)}. It has no "
            "threshold, and the other categories keep their scores."
        )
    if len(rare := names[categories.n_answers - categories.counts.max(axis=1) < FEW_ANSWERS]):
        yield (
            f"Fewer than {FEW_ANSWERS} answers to {listing(rare)} lie outside the commonest category. That says "
            "little about an item's correlations, so the coefficients are rough and their intervals may be too narrow."
        )
    is_ordered = likelihood.estimates.as_matrices(likelihood.estimates.polychorics.is_ordered, 0.0)[WITHIN]
    if len(pairs := np.argwhere(np.triu(is_ordered))):
        shown = listing((f"'{names[first]}' with '{names[second]}'" for first, second in pairs), most=3, quote=False)
        yield (
            f"Empty cells would put {count(len(pairs), 'polychoric correlation')} at 1 or -1 ({shown}). A weak penalty "
            "keeps such estimates inside that range."
        )


def methods(analysis: OrdinalAnalysis, scale: Scale, request: Request) -> str:
    n_rows, n_items = scale.values.shape
    opening = (
        f"The reliability of the {'weighted ' if request.item_weights else ''}sum of {n_items} ordered-category items "
        f"was estimated with scalegauge {__version__} from {n_rows:,} observations"
    )
    if analysis.is_nested:
        nuisance = "" if request.nuisance_icc is None else f", whose ICC was set to {decimal(request.nuisance_icc)}"
        sentences = [
            f"{opening} in {len(scale.clusters[0].labels):,} clusters (harmonic mean size {analysis.size:.1f}).",
            "The coefficients of Lai (2021) were computed for the observed sum, as Green and Yang (2009) do at one "
            f"level, under the probit form of {shared.MODELS[request.construct]}{nuisance}.",
        ]
    else:
        sentences = [
            f"{opening}.",
            "Omega for the observed sum (Green & Yang, 2009), with the model-implied total variance, and coefficient H "
            "(Hancock & Mueller, 2001) are based on a one-factor probit model.",
        ]
    sentences.append(
        "The model was fitted by diagonally weighted least squares to the polychoric correlations (Olsson, 1979)"
        f"{' within a row and between different rows of a cluster' if analysis.is_nested else ''}"
        f"{', from the complete rows' if request.listwise else ''}"
        f"{', with sampling weights' if request.weights else ''}"
        ", and variances were kept at or above zero."
    )
    if analysis.likelihood.completion:
        sentences.append(
            "Missing answers were taken to be missing at random: the cross-tables were completed by an EM algorithm, "
            f"with the counts expected given all answers of the same {'cluster' if analysis.is_nested else 'row'}, and "
            "the intervals allow for the missing information."
        )
    if analysis.model.correlated:
        sentences.append(shared.correlated_pairs(analysis.model, scale))
    sentences.append(shared.interval_method(request, "clusters" if analysis.is_nested else "rows"))
    return " ".join([*sentences, shared.results_sentence(shared.by_score(analysis.coefficients), request)])
