"""The data, the model and the estimator: their counts, their sentences in the methods, and what is doubtful."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from scalegauge.inference.intervals import DRAWS
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.version import __version__
from scalegauge.words import count, decimal, listing

FEW_CLUSTERS = 30
DOMINANT = 4
MODELS = {
    "individual": "a one-factor model with equal loadings at all levels",
    "within": "a model with one factor within clusters and saturated between them",
    "shared": "a model with one factor between clusters and saturated within them",
    "shared-configural": "a model with a shared factor between clusters and a nuisance factor at both levels",
}


def data(case: Case) -> Part:
    layout, scale = case.analysis.layout, case.scale
    summary: dict[str, float] = {"n_rows": layout.n_rows, "n_items": len(scale.items)}
    sizes = f"There were {count(layout.n_rows, 'observation')}"
    if layout.codes:
        summary |= {"n_clusters": len(layout.counts[0]), "harmonic_n": layout.harmonic_size}
        sizes += f" {'of' if scale.time else 'in'} {count(len(layout.counts[0]), case.units[0])}"
        sizes += f" (harmonic mean {layout.harmonic_size:.1f} each)"
    if two_level := case.analysis.two_level:
        middle = len(layout.counts[1])
        summary |= {"n_occasions" if scale.time else "n_middle_clusters": middle, "q": float(layout.scores[1].total[1])}
        summary |= {} if scale.time else {"harmonic_n_middle": two_level.layout.harmonic_size}
        sizes += f" and {count(middle, 'occasion' if scale.time else 'inner cluster')}"
    return Part(summary=summary, results=[f"{sizes}."], cautions=list(_data_cautions(case)))


def _data_cautions(case: Case) -> Iterator[str]:
    scale, weights = case.scale, np.abs(case.analysis.weights)
    if gaps := int(case.analysis.sample.n_missing.sum()):
        yield (
            f"{count(gaps, 'answer')} ({gaps / scale.values.size:.1%}) {'is' if gaps == 1 else 'are'} missing. The fit "
            "uses all the others, and the coefficients describe a complete set of answers. In the saved scores, a "
            "missing answer counts as what the row's other answers predict."
        )
    if scale.clusters and (n_clusters := len(scale.clusters[0].labels)) < FEW_CLUSTERS:
        yield (
            f"There are only {n_clusters} {case.units[0]}s. The between coefficients are rough, and their intervals "
            f"have been validated only from {FEW_CLUSTERS} up."
        )
    if len(weights) > 1 and (times := weights.max() / median(sorted(weights)[:-1])) > DOMINANT:
        yield (
            f"Item '{scale.items[weights.argmax()]}' has {times:.0f} times the standard deviation of the typical other "
            "item, so it dominates the sum. If it is a total or no item at all, leave it out of --items; if it has "
            "another answer scale, even it out with --item-weights."
        )


def model(case: Case) -> Part:
    analysis, request = case.analysis, case.request
    following = ("", ", following Lai (2021)", ", extending the two-level definitions of Lai (2021)")[
        len(case.levels) - 1
    ]
    opening = f"Reliability was estimated with scalegauge {__version__}{following}."
    provenance = {
        "optimiser": {"saturated": analysis.saturated.record()}
        | ({"factor": analysis.fit.record()} if analysis.fit else {})
    }
    if not analysis.fit:
        finding = (
            f"{count(int(np.sum(analysis.sample.n_missing == 0)), 'complete row')} cannot determine a model of "
            f"{len(case.scale.items)} items. Alpha needs none, and is given; omega is not."
        )
        methods = [opening, "Alpha was computed from the items' pairwise covariances."]
        return Part(findings=[finding], methods=methods, provenance=provenance)
    name = MODELS[request.construct] if case.units else "a one-factor model"
    name += ", with persons crossed with occasions" * bool(case.scale.time)
    name += "" if request.nuisance_icc is None else f", whose ICC was set to {decimal(request.nuisance_icc)}"
    how = "diagonally weighted least squares to polychoric correlations (Olsson, 1979)"
    omega = "Omega" if analysis.targets[0] is analysis.one_factor[0] else "One-factor omega"
    summary, methods = {}, [opening]
    if not case.ordinal:
        how = f"{'full-information ' * (not request.listwise)}maximum likelihood"
        methods.append(f"{omega} was based on {name}, and alpha on the items' own covariances.")
        summary = {"loglik": analysis.loglik} | (
            {"loglik_two_level": analysis.two_level.loglik} if analysis.two_level else {}
        )
    else:
        methods.append(f"{omega} was that of the observed sum (Green & Yang, 2009), under the probit form of {name}.")
    methods.append(
        f"Models were fitted by {how}{', from the complete rows' * request.listwise}"
        f"{', with sampling weights' * bool(request.weights)}"
        f"{', and variances were kept at or above zero' * request.bounded}."
    )
    pairs = dict.fromkeys(f"{case.scale.items[i]} with {case.scale.items[j]}" for _, i, j in analysis.model.correlated)
    results = [f"Residual covariances were allowed for {listing(pairs, most=30, quote=False)}, and counted as error."]
    return Part(summary=summary, methods=methods, results=results * bool(pairs), provenance=provenance)


def intervals(case: Case) -> Part:
    how, robust = case.request.intervals, "cluster-robust" if case.units else "robust"
    source = {
        "monte-carlo": f"{DRAWS:,} quasi-Monte Carlo draws of the variance components, from their {robust} covariance",
        "delta": f"the delta method, with the {robust} covariance",
        "bootstrap": f"the expanded percentiles of {how.replicates:,} bootstrap samples of {(*case.units, 'row')[0]}s"
        + ", with new normal effects for the occasions" * bool(case.scale.time),
    }
    whose = " of the maximum likelihood estimates" * bool(case.request.bayes)
    return Part(methods=[f"The {case.coverage} confidence intervals{whose} came from {source[how.method]}."])


def bounds(case: Case) -> Part:
    return Part(cautions=list(_bound_cautions(case))) if case.analysis.fit else Part()


def _bound_cautions(case: Case) -> Iterator[str]:
    analysis, items, point = case.analysis, np.array(case.scale.items), case.analysis.assumed
    of_factors = point.implied().true.trace(0, 1, 2)
    for level in () if analysis.unrestricted else analysis.model.factor_levels:
        place, true = case.places[level], of_factors[level]
        if len(heywood := items[point.at.residuals[level].diagonal() <= 0]):
            subject = f"The residual variance{place} of {listing(heywood, most=20)}"
            if not analysis.model.bounded:
                yield f"{subject} is negative, which no real variance is. Leave out --unbounded to keep it at zero."
            elif level < len(case.levels) - 1:
                yield f"{subject} is at its bound of zero. This is usual, and does no harm."
            else:
                yield (
                    f"{subject} is at its bound of zero, as if the item had no error. That flatters omega; look for "
                    "near-duplicate items, or too few rows."
                )
        if true < 1e-8 and level in analysis.model.true_levels:
            yield f"The factor's variance{place} is {'at its bound of zero' if true > -1e-8 else 'negative'}."
    if len(items) == 2:
        yield "Two items cannot determine two loadings, so they were fitted with equal loadings (in SDs, if unlike)."
    if len(case.levels) == 2 and (analysis.saturated.point.problem.semidefinite or point.problem.semidefinite):
        yield (
            "The likelihood of the unconstrained between covariances has no maximum, which is usual with few clusters "
            "or little variance between them. They were kept positive semi-definite."
        )
    for level, first, second in analysis.dropped:
        yield (
            f"The residual covariance{case.places[level]} of {listing(items[[first, second]])} was set to zero: their "
            "residual variances leave no room for it."
        )
