"""`calibrate --cluster`: the two-level fit, and what it adds to the result."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from scalegauge.arrays import Floats
from scalegauge.data import Groups, limits
from scalegauge.errors import FitError, InputError
from scalegauge.inference.intervals import Estimate, share_estimate
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.estimator import Fit
from scalegauge.irt.information import MOST_DENSE
from scalegauge.irt.reliability import posterior_reliability
from scalegauge.irt.two_level_fit import ROBUST_FROM, NoVarianceWithin, TwoLevelFit, fit_two_levels
from scalegauge.numerics.groups import renumbered
from scalegauge.results import Section, summary_section
from scalegauge.verbs.calibrate.persons import scaled
from scalegauge.verbs.calibrate.saved import CalibrationResult
from scalegauge.verbs.calibrate.units import Units
from scalegauge.verbs.estimates import coefficients_section
from scalegauge.words import count, decimal

MEANINGS = {
    "marginal_cluster": "cluster measures",
    "marginal_within": "persons' measures within their cluster",
    "icc_latent": "share of the trait between clusters",
}


@dataclass(frozen=True)
class Clustered:
    """`clusters.codes` has one for each person who answered."""

    name: str
    clusters: Groups
    found: TwoLevelFit


def fit_clustered(units: Units, one_level: Fit, column: str) -> Clustered:
    name, groups = units.table.name(column), units.table.groups(column)
    cluster, present = renumbered(units.persons.own_codes(groups, name)[units.answered])
    if len(present) < limits.FEWEST_CLUSTERS:
        raise InputError(
            f"Column '{name}' has only {count(len(present), 'cluster')}, and variance between clusters needs at least "
            f"{limits.FEWEST_CLUSTERS}.\nFor a few fixed groups, use --covariates in the place of --cluster."
        )
    if len(present) == len(cluster):
        raise InputError(
            f"Every cluster in '{name}' has a single person. Name a column that persons share, or leave --cluster out."
        )
    limits.at_most(MOST_DENSE, one_level.parameters.places.size, "parameters for --cluster", "Leave --cluster out.")
    if one_level.is_flat:
        raise FitError(
            "The persons do not differ, so there is no variance to divide between levels. Leave --cluster out."
        )
    try:
        return Clustered(name, Groups(cluster, groups.labels[present]), fit_two_levels(one_level, cluster))
    except NoVarianceWithin:
        raise FitError(
            f"The persons within each '{name}' do not differ beyond chance, so there is only one level.\n"
            f"Give '{name}' as --person, and leave --cluster out."
        ) from None


def with_clusters(result: CalibrationResult, clustered: Clustered, confidence: float) -> CalibrationResult:
    """The ordinary result of the two-level fit, with the levels' variances, measures and reliabilities added."""
    evaluation, sections = clustered.found.evaluation, {section.name: section for section in result.sections}
    pattern, sizes = evaluation.sample.patterns.of_person, np.bincount(clustered.clusters.codes)
    own_means, own_variances, _ = evaluation.own_parts
    effects, effect_variances = evaluation.between * evaluation.units[0], evaluation.between**2 * evaluation.units[1]
    found = [
        _reliability("marginal_cluster", effects, effect_variances, confidence),
        _reliability("marginal_within", own_means[pattern], own_variances[pattern], confidence),
        _icc(clustered.found, confidence),
    ]
    variances = _variances(clustered.found)
    added = {
        "coefficients": coefficients_section(found, confidence, MEANINGS).frame,
        "summary": summary_section({"n_clusters": len(sizes)} | variances).frame,
    }
    for name, frame in added.items():
        sections[name] = replace(sections[name], columns=pd.concat([sections[name].frame, frame], ignore_index=True))
    within = {"within_estimate": own_means[pattern], "within_se": np.sqrt(own_variances[pattern])}
    persons = sections["persons"].frame.assign(**within, cluster=clustered.clusters.labels[clustered.clusters.codes])
    sections["persons"] = replace(sections["persons"], columns=persons)
    sections["clusters"] = _clusters(result.calibration, clustered, effects, np.sqrt(effect_variances))
    assert result.row_scores is not None
    errors = "cluster-robust" if clustered.found.is_robust else "from the observed information"
    return replace(
        result,
        title=f"{result.title} at two levels",
        sections=tuple(sections.values()),
        findings=(*_findings(clustered.name, found, variances), *result.findings),
        cautions=(*result.cautions, *_cautions(clustered)),
        methods=(
            f"{result.methods} Each person's trait was the sum of a normal effect of their cluster ({len(sizes):,} "
            f"clusters, variance {variances['variance_between']:.3f}) and a normal part of their own (variance "
            f"{variances['variance_within']:.3f}). Standard errors in this two-level model are {errors}."
        ),
        row_scores=replace(result.row_scores, columns=(*result.row_scores.columns, *within)),
    )


def _reliability(name: str, means: Floats, variances: Floats, confidence: float) -> Estimate:
    return posterior_reliability(name, means, variances, np.ones((3, len(means))), confidence)


def _icc(found: TwoLevelFit, confidence: float) -> Estimate:
    """The limits are those of the angle, which is near normal even where the ICC is near zero."""
    angle, error = abs(found.evaluation.angle), np.sqrt(found.spread_covariance[1, 1])
    ends = np.clip(angle + ndtri((1 + confidence) / 2) * error * np.array([-1, 1]), 0, np.pi / 2)
    return share_estimate("icc_latent", np.sin(angle) ** 2, np.sin(2 * angle) * error, *np.sin(ends) ** 2)


def _variances(found: TwoLevelFit) -> dict[str, float]:
    between, within, values = found.evaluation.between, found.evaluation.within, dict[str, float]()
    for level, deviation, by_angle in (("between", between, within), ("within", within, -between)):
        rates = 2 * deviation * np.array([deviation, by_angle])
        values |= {
            f"variance_{level}": deviation**2,
            f"variance_{level}_se": np.sqrt(rates @ found.spread_covariance @ rates),
        }
    return values


def _clusters(calibration: Calibration, clustered: Clustered, effects: Floats, errors: Floats) -> Section:
    measures, reliabilities = calibration.parameters.mean + effects, 1 - clustered.found.evaluation.units[1]
    columns = {
        "cluster": clustered.clusters.labels,
        "n": np.bincount(clustered.clusters.codes),
        "estimate": measures,
        "se": errors,
    }
    frame = pd.DataFrame(
        columns | scaled(calibration, measures, errors) | {"reliability": np.maximum(reliabilities, 0)}
    )
    return Section("clusters", "Each cluster's measure: its posterior mean, net of any covariates", frame, "rows")


def _findings(name: str, found: list[Estimate], variances: dict[str, float]) -> list[str]:
    cluster, within, icc = found
    return [
        f"Of the trait's variance, {icc.estimate:.0%} lies between the clusters of '{name}' (icc_latent = "
        f"{decimal(icc.estimate)}; variance {variances['variance_between']:.2f} between and "
        f"{variances['variance_within']:.2f} within).",
        f"The measures of each {name} have reliability {decimal(cluster.estimate)}. Persons' measures relative to "
        f"their own {name} have {decimal(within.estimate)}.",
    ]


def _cautions(clustered: Clustered) -> list[str]:
    cautions = []
    if np.sin(clustered.found.evaluation.angle) ** 2 < 1e-4:
        cautions.append(f"The variance between the clusters of '{clustered.name}' is estimated at zero.")
    if not clustered.found.is_robust:
        cautions.append(
            f"With fewer than {ROBUST_FROM} clusters, the standard errors are the model's own and not cluster-robust."
        )
    return cautions
