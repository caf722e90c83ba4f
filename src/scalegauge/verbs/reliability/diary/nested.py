"""What is particular to three nested levels: prompts in days in persons, or pupils in classes in schools."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.composite.diary.analysis import ThreeLevels
from scalegauge.composite.diary.coefficients import score_reliability
from scalegauge.composite.diary.designs import MIDDLE, OUTER, Nesting
from scalegauge.inference.intervals import Estimate
from scalegauge.results import Result, Section
from scalegauge.verbs.reliability import tables as shared
from scalegauge.verbs.reliability.diary import tables, wording
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.verbs.reliability.wording import finding
from scalegauge.words import count, decimal


def describe(
    analysis: ThreeLevels, omegas: Sequence[Estimate], totals: Floats, scale: Scale, request: Request
) -> Result:
    design, (outer, inner) = analysis.design, scale.cluster_names
    assert isinstance(design, Nesting)
    meanings = {
        "omega_3l": "raw score",
        "omega_b": f"{outer} mean",
        "omega_middle": f"{inner} mean",
        "omega_middle_centred": f"{inner} mean, centred on its {outer}",
        "omega_w": f"score centred on its {inner} mean",
    }
    found = {each.name: each for each in omegas}
    scores = _scores(design, scale, totals)
    clusters = pd.DataFrame(tables.cluster_columns(analysis, scale, totals))
    data = f"in {design.shape[MIDDLE]:,} clusters ({inner}) in {design.shape[OUTER]:,} larger ones ({outer})"
    quoted = {f"the {meaning}": found[name] for name, meaning in meanings.items()}
    return Result(
        title="Reliability at three levels",
        sections=(
            shared.coefficients(
                omegas, request.confidence, meanings | {"icc_latent": f"share of the trait at {outer}"}
            ),
            tables.summary(analysis, "n_middle_clusters", {"harmonic_n_middle": analysis.base.size}),
            scores,
            Section("clusters", f"The mean score of each {outer}, and its own reliability", clusters, "rows"),
            _middle_clusters(analysis, scale, totals),
        ),
        findings=tuple(_findings(analysis, design, found, scale, request)),
        methods=" ".join(wording.methods(analysis, request, data, "at all three levels", quoted)),
    )


def _scores(design: Nesting, scale: Scale, totals: Floats) -> Section:
    outer, middle = design.codes
    means = shared.cluster_means(scale, totals, MIDDLE)
    # Each middle unit counts once in its outer unit's centre, so that the centred means sum to zero.
    centres = np.bincount(design.parent, means) / design.n_children
    columns = {
        "score": totals,
        "cluster_mean": shared.cluster_means(scale, totals)[outer],
        "middle_mean": means[middle],
        "middle_centred": means[middle] - centres[outer],
        "centred": totals - means[middle],
    }
    return scale.scores(columns)


def _middle_clusters(analysis: ThreeLevels, scale: Scale, totals: Floats) -> Section:
    sizes = analysis.design.sizes[MIDDLE]
    columns = {
        "cluster": scale.clusters[MIDDLE].labels,
        "n": sizes,
        "mean": shared.cluster_means(scale, totals, MIDDLE),
        "reliability": score_reliability(analysis.variances, (1, 1, 0), (1, 1, 1 / sizes)),
    }
    caption = f"The mean score of each {scale.cluster_names[MIDDLE]}, and its own reliability"
    return Section("middle_clusters", caption, pd.DataFrame(columns), "rows")


def _findings(
    analysis: ThreeLevels, design: Nesting, found: dict[str, Estimate], scale: Scale, request: Request
) -> Iterator[str]:
    outer, inner = scale.cluster_names
    sizes = [count(round(size), "row") for size in (design.harmonic_size, analysis.base.size)]
    sentences = {
        "omega_3l": ("Raw sum scores", "use the scores as they are"),
        "omega_b": (f"The means of each {outer}, over about {sizes[OUTER]},", "compare these means"),
        "omega_middle": (f"The means of each {inner}, over about {sizes[MIDDLE]},", "compare them across the sample"),
        "omega_middle_centred": (f"The same means, centred on their {outer},", f"compare them within each {outer}"),
        "omega_w": (f"Scores centred on their {inner} mean", f"study differences within each {inner}"),
    }
    for name, (subject, use) in sentences.items():
        advice = _advice(analysis, request.target, inner, outer) if name == "omega_b" else ""
        yield finding(found[name], request, subject, use) + advice * (found[name].estimate < request.target)
    shares = [wording.percent(share.estimate) for share in analysis.shares]
    yield (
        f"Of the score's variance, {shares[0]} lies at the level of '{outer}', {shares[1]} at that of '{inner}', and "
        f"{shares[2]} within '{inner}'."
    )


def _advice(analysis: ThreeLevels, target: float, inner: str, outer: str) -> str:
    """How many middle units of the present size would bring the outer means to `target`."""
    numbers = np.arange(1, 1001)
    reached = score_reliability(analysis.variances, (1, 0, 0), (1, 1 / numbers, 1 / (numbers * analysis.base.size)))
    if not (reached >= target).any():
        return f" With these items, no practical number of '{inner}' in each {outer} would give {decimal(target)}."
    return f" About {numbers[np.argmax(reached >= target)]} of '{inner}' in each {outer} would give {decimal(target)}."
