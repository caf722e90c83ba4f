"""Subscales as traits of their own: each is fitted on its own items, with the same facets and covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.design import Specification, extreme_levels
from scalegauge.irt.estimator import Fit, NoMaximum
from scalegauge.irt.identification import confounded
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.measurement import Measurement
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.irt.responses import Responses
from scalegauge.irt.starts import fit_afresh

FEWEST_PERSONS = 10
N_PROPOSALS = 30


@dataclass(frozen=True)
class Trait:
    """`persons` are those who answered any of its items."""

    measurement: Measurement
    persons: Ints

    def spread(self, values: Floats, n_persons: int, blank: float = np.nan) -> Floats:
        """Values of these persons, among all."""
        found = np.full((n_persons, *values.shape[1:]), blank, float)
        found[self.persons] = values
        return found


def fit_alone(
    responses: Responses, given: Parameters, whole: Specification, items: Ints
) -> tuple[Fit, Specification] | None:
    """`responses` and `given` are of these `items` only. None if their answers do not determine a trait.

    A facet keeps its effects if these answers leave some level without a finite estimate.
    """
    sample, fixed_items = Sample(responses, given), whole.fixed_items[items]
    extremes = extreme_levels(responses.cells, sample.category_counts, given)
    is_lost = (extremes != whole.extremes) | ~np.isin(np.arange(len(extremes)), responses.cells.effects)
    held = whole.fixed_effects.copy()
    edges = [*responses.cells.levels.min(axis=0), len(held)]
    for places in map(slice, edges[:-1], edges[1:]):
        held[places] |= is_lost[places].any()
    centred = [levels for levels in whole.centred if not held[levels].any()]
    wanted = Specification(
        whole.scale_of_item[items], fixed_items, held, centred, extremes * ~held, whole.origin_at_items
    )
    is_short = responses.lengths.max() < 2 + given.has_slopes and not fixed_items.any()
    has_terms = len(held) or len(given.regression)
    if is_short or responses.n_persons < FEWEST_PERSONS or (has_terms and any(map(len, confounded(responses, wanted)))):
        return None
    try:
        return fit_afresh(sample, replace(given, nesting=np.empty(0)), wanted), wanted
    except NoMaximum:
        return None


def joint_draws(
    traits: Sequence[Trait], correlations: Floats, predictors: Predictors, number: int, rng: np.random.Generator
) -> Floats:
    """(persons, number, traits): plausible values, given the answers to all traits.

    A Metropolis sampler proposes from the posterior that normal likelihoods would give.
    """
    n_persons = len(predictors.covariates)
    margins = [_Margin(trait, predictors) for trait in traits]
    values, vectors = np.linalg.eigh(correlations)  # pairwise correlations need not go together
    root = vectors * np.sqrt(np.maximum(values, 0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    precisions, pulls = (np.column_stack(own) for own in zip(*(margin.normal for margin in margins), strict=True))
    covariances = np.linalg.inv(np.eye(len(traits)) + root.T * precisions[:, None] @ root)
    centres, factors = root @ covariances @ (pulls @ root)[..., None], root @ np.linalg.cholesky(covariances)
    draws, logs = np.zeros((n_persons, len(traits), number)), np.full((n_persons, number), -np.inf)
    for _ in range(N_PROPOSALS):
        proposed = centres + factors @ rng.standard_normal(draws.shape)
        gains = sum(margin.excess(proposed[:, place]) for place, margin in enumerate(margins))
        accepted = np.log(rng.random(logs.shape)) < gains - logs
        draws, logs = np.where(accepted[:, None], proposed, draws), np.where(accepted, gains, logs)
    return np.stack([own.prior.means[:, None] + own.sd * draws[:, place] for place, own in enumerate(margins)], axis=2)


class _Margin:
    """One trait's likelihood, as a function of its standard score."""

    def __init__(self, trait: Trait, predictors: Predictors) -> None:
        self.trait, self.prior = trait, Normal.of(trait.measurement.population.evaluation.parameters, predictors)
        self.nodes, unit, weights = trait.measurement.population.standard_posteriors()
        self.sd = unit * self.prior.sds[:, None]
        means = np.einsum("pq,pq->p", weights, self.nodes)
        variances = np.clip(np.einsum("pq,pq->p", weights, self.nodes**2) - means**2, 1e-6, 1)
        self.normal = tuple(
            trait.spread(own, len(self.prior.means), 0) for own in (1 / variances - 1, means / variances)
        )
        self._excess = np.log(weights + 1e-17) + (self.nodes - means[:, None]) ** 2 / (2 * variances[:, None])
        self._excess[weights < 1e-14] = -40

    def excess(self, scores: Floats) -> Floats:
        """(persons, draws): the log of the likelihood over its normal stand-in."""
        spacing, last = self.nodes[:, 1:2] - self.nodes[:, :1], self._excess.shape[1] - 1
        places = np.clip((scores[self.trait.persons] - self.nodes[:, :1]) / spacing, 0, last - 1e-9)
        below, above = (np.take_along_axis(self._excess, places.astype(int) + step, 1) for step in (0, 1))
        return self.trait.spread(below + places % 1 * (above - below), len(scores), 0)
