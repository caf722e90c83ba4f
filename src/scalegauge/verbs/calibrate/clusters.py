"""`calibrate --cluster`: the two levels' variances, measures and reliabilities."""

import numpy as np

from scalegauge.contents import Section
from scalegauge.irt.latent.clusters import level_reliabilities, variance_components
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.estimates import coefficients_section, estimate_columns
from scalegauge.verbs.part import Part
from scalegauge.words import coverage, decimal

MEANINGS = {
    "marginal_cluster": "cluster measures",
    "marginal_within": "persons' measures within their cluster",
    "icc_latent": "share of the trait between clusters",
}


def levels(analysis: Analysis) -> Part:
    if not (clusters := analysis.units.clusters):
        return Part()
    fit = (analysis.measurement.fitted_levels or (None, analysis.fit))[1]
    evaluation, confidence, name = fit.evaluation, analysis.confidence, analysis.record.cluster
    (between, within), errors, icc = variance_components(fit, confidence)
    of_clusters, of_members = level_reliabilities(fit, confidence)
    (means, variances), sd = evaluation.units, evaluation.between
    table = {
        "cluster": clusters.labels,
        "n": np.bincount(clusters.codes),
        **analysis.calibration.scaled(analysis.parameters.mean + sd * means, abs(sd) * np.sqrt(variances)),
        "reliability": np.maximum(1 - variances, 0),
    }
    summary = {"n_clusters": len(means), "variance_between": between, "variance_between_se": errors[0]}
    headline = {"score": ["cluster_mean", "centred"]} | estimate_columns([of_clusters, of_members])
    weighted = " Each cluster's weight was chosen so that its members' weights over it sum to their effective number."
    return Part(
        sections=[
            Section("headline", f"Reliability of each score, with {coverage(confidence)} intervals", headline),
            coefficients_section([of_clusters, of_members, icc], confidence, MEANINGS),
            Section("clusters", "Each cluster's measure: its posterior mean, net of any covariates", table, "rows"),
        ],
        summary=summary | {"variance_within": within, "variance_within_se": errors[1]},
        quotes=[
            f"Of the trait's variance, {icc.estimate:.0%} lies between the clusters of '{name}' (icc_latent = "
            f"{decimal(icc.estimate)}; variance {between:.2f} between and {within:.2f} within). "
            f"The clusters' measures have reliability {decimal(of_clusters.estimate)}. Persons' measures "
            f"relative to their own cluster have {decimal(of_members.estimate)}.",
        ],
        cautions=[f"The variance between the clusters of '{name}' is estimated at zero."] * (icc.estimate < 1e-4),
        methods=[
            f"Each person's trait was the sum of a normal effect of their cluster ({len(means):,} clusters, variance "
            f"{between:.3f}) and a normal part of their own (variance {within:.3f}), an "
            f"intraclass correlation of {decimal(icc.estimate)}.{weighted * bool(analysis.request.weights)}",
            f"Reliability was {decimal(of_clusters.estimate)} for the clusters' measures and "
            f"{decimal(of_members.estimate)} for the persons' measures within their cluster.",
        ],
    )
