"""The shape of the trait's distribution: normal, with a further component for as long as the answers call for one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.errors import FitError
from scalegauge.survey.design import ratio_or_zero
from scalegauge.survey.evidence import Evidence
from scalegauge.survey.latent import LatentEstimates
from scalegauge.survey.levels import density_weights
from scalegauge.survey.population import Distribution, Fitted, PopulationModel
from scalegauge.survey.subgroups import Block, Columns

MOST_COMPONENTS = 3
MOST_PROFILES = 8_000  # with twice as many, the shape is chosen on a part of the units, and then fitted to all
WORTH_TRYING = 6.0  # a score test's chi-square, on 2 degrees of freedom
WORTH_KEEPING = 9.0  # the likelihood ratio's, for 3 more numbers
# A component splits into two with about its own mean and SD. The minor one lies `APART` SDs toward the longer tail.
MINOR_SHARE, APART, NARROWER = 0.3, 1.4, 0.75


def best_shape(normal: Fitted, most: int = MOST_COMPONENTS) -> Fitted:
    if (step := normal.model.n_answering // MOST_PROFILES) > 1:
        with suppress(FitError):
            found = best_shape(normal.model.thinned(step).fit(normal.distribution), most).distribution
            return normal.model.fit(found) if found.form.n_components > 1 else normal
    fitted = normal
    while fitted.distribution.form.n_components < most:
        misfits = _misfits(fitted)
        worst = int(misfits[:, 0].argmax())
        if misfits[worst, 0] < WORTH_TRYING:
            break
        try:
            wider = fitted.model.fit(_split(fitted.model, fitted.distribution, worst, np.sign(misfits[worst, 1])))
        except FitError:
            break
        if 2 * (wider.fit.loglik - fitted.fit.loglik) < WORTH_KEEPING:
            break
        fitted = wider
    return fitted


def _misfits(fitted: Fitted) -> Floats:
    """(components, 2): the score test of each one's skewness and kurtosis, and the score for its skewness."""
    scores, moments = fitted.fit.evaluation.shape_scores()
    roots, found = np.sqrt(fitted.model.sample.patterns.weights), []
    for one, first, second, third, fourth in moments:
        skewness, kurtosis = third - 3 * first, fourth - 6 * second + 3 * one
        gain = explained(np.vstack([scores, skewness, kurtosis]) * roots, roots) - explained(scores * roots, roots)
        found.append([gain, roots**2 @ skewness])
    return np.array(found)


def explained(scores: Floats, ones: Floats) -> float:
    """A score test's chi-square: the sum of squares of `ones` that `scores` (parameters, persons) explain."""
    gradient = scores @ ones
    return float(gradient @ np.linalg.lstsq(scores @ scores.T, gradient, rcond=1e-14)[0])


def _split(model: PopulationModel, given: Distribution, component: int, side: float) -> Distribution:
    form, parameters = given.form, given.parameters
    link, others, leanings = np.split(parameters.nesting, [form.n_linking, form.n_shared])
    coordinates = np.vstack([np.zeros(3), others.reshape(-1, 3)])
    gap = side * APART * parameters.sd * np.exp(coordinates[component, 1])
    minor = coordinates[component] + [(1 - MINOR_SHARE) * gap, np.log(NARROWER), np.log(MINOR_SHARE)]
    coordinates[component] += [-MINOR_SHARE * gap, np.log(NARROWER), np.log(1 - MINOR_SHARE)]
    first, others = coordinates[0], (np.vstack([coordinates[1:], minor]) - coordinates[0]).ravel()
    leanings = leanings if form.n_components > 1 else np.zeros(model.predictors.terms(0).shape[1] - 1)
    start = replace(
        parameters,
        mean=parameters.mean + first[0],
        sd=parameters.sd * np.exp(first[1]),
        nesting=np.concatenate([link, others, leanings]),
    )
    centres = np.concatenate([[start.log_sd], given.centres[1 : 1 + form.n_linking], others])
    return Distribution(replace(form, n_components=form.n_components + 1), start, centres, given.link_root)


def components(fitted: Fitted, weights: Floats) -> Floats:
    """(3, components), lowest first: each one's share of the units with these `weights`, its mean and its SD."""
    mixture = fitted.distribution.form.mixture(fitted.fit.parameters, fitted.model.predictors)
    masses = np.exp(mixture.log_shares) * np.bincount(fitted.model.profile, weights / weights.sum())
    shares = masses.sum(axis=1)
    means, sds = np.swapaxes([[each.means, each.sds] for each in mixture.components], 0, 1)
    centres = np.vecdot(masses, means) / shares
    spreads = np.sqrt(np.vecdot(masses, sds**2 + (means - centres[:, None]) ** 2) / shares)
    return np.array([shares, centres, spreads])[:, centres.argsort()]


def outline(nodes: Floats, density: Floats) -> tuple[float, float, float]:
    """The skewness, the excess kurtosis, and the share below the deepest trough: 0 if there is no clear one."""
    mass = density / density.sum()
    standard = (nodes - mass @ nodes) / np.sqrt(mass @ nodes**2 - (mass @ nodes) ** 2)
    rim = np.minimum(np.maximum.accumulate(mass), np.maximum.accumulate(mass[::-1])[::-1])
    depths = np.where((mass < rim / 2) & (rim > mass.max() / 20), rim - mass, 0)
    return float(mass @ standard**3), float(mass @ standard**4 - 3), float(mass[: depths.argmax()].sum())


def densities(blocks: Sequence[Block], found: Sequence[LatentEstimates], evidence: Evidence, most: int) -> Columns:
    """For plotting: those of the subgroups with answers, in each block with fewer than `most`."""
    nodes, reached = found[0].nodes, np.cumsum(found[0].densities[0]) / found[0].densities[0].sum()
    low, high = nodes[np.searchsorted(reached, [1e-4, 1 - 1e-4])]
    traits = np.linspace(low, high, 161)
    measures, rates = evidence.instrument.reported(evidence.items, traits)
    drawn = {
        name: ratio_or_zero(density_weights(own.nodes, traits) @ density * (own.nodes[1] - own.nodes[0]), rates)
        for block, own in zip(blocks, found, strict=False)
        for name, density, n in zip(block.grouping.names, own.densities, block.respondents, strict=True)
        if n and len(block.respondents) < most
    }
    values = np.maximum(np.concatenate(list(drawn.values())), 0)
    groups = np.repeat(list(drawn), len(traits))
    return {"group": groups, "measure": np.tile(measures.values, len(drawn)), "density": values}
