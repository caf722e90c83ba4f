"""Fit that does not accuse sound items or raters: each answer is predicted from the person's other answers.

Infit and outfit predict an answer from a measure that it helped to make, which pulls them below 1 on short tests.
Under the model, both statistics here are 1 at any length.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.special import ndtr

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.significance import SIGNIFICANCE, holm
from scalegauge.irt import categories
from scalegauge.irt.fit_statistics import Residuals, cube_root_z, is_outside
from scalegauge.irt.kernel import Chunk, Curves
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.likelihood import Evaluation
from scalegauge.irt.ratings import Ratings
from scalegauge.irt.runs import marks
from scalegauge.irt.sheets import Sheet
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import first_rows, group_sums
from scalegauge.numerics.quadrature import normalised, row_peaks

LEAST_CHANCE = 1e-10  # the posteriors are not known well enough to be divided by less
CLEARLY_NEGATIVE = 1.645  # standard errors


@dataclass(frozen=True)
class Misfit:
    """Of the items, or of one facet's levels. NaN where there are no other answers to predict from.

    Attributes:
        noise: The squared errors of prediction, over what the model expects.
        discrimination: The slope of the answers on their predictions: 0 if unrelated, and below 0 if reversed.
    """

    noise: Floats
    noise_se: Floats
    discrimination: Floats
    discrimination_se: Floats

    @property
    def columns(self) -> dict[str, Floats | Mask]:
        return {
            "noise": self.noise,
            "noise_z": cube_root_z(self.noise, self.noise_se),
            "discrimination": self.discrimination,
            "discrimination_z": (self.discrimination - 1) / self.discrimination_se,
            "misfit": self.kinds != "",
        }

    @cached_property
    def kinds(self) -> np.ndarray:
        """A misfit is both significant and outside the band. The gravest kind is named, or none."""
        usual_noise, usual_slope = _usual(self.noise), _usual(self.discrimination)
        noise, slope = self.noise / usual_noise, self.discrimination / usual_slope
        z = cube_root_z(noise, self.noise_se), (self.discrimination - usual_slope) / self.discrimination_se
        is_clear = holm(2 * ndtr(-np.abs(np.concatenate(z)))).reshape(2, -1) < SIGNIFICANCE
        by_noise, by_slope = is_clear & is_outside(np.array([noise, slope]))
        found = {
            "reversed": by_slope & (self.discrimination < -CLEARLY_NEGATIVE * self.discrimination_se),
            "weak": by_slope & (slope < 1),
            "noisy": by_noise & (noise > 1),
            "predictable": by_noise | by_slope,
        }
        return np.select(list(found.values()), list(found), "")


def _usual(values: Floats) -> Floats:
    """The nearest value from 1 to the median. One misfit shifts all the others, and so does a halo."""
    known = values[~np.isnan(values)]
    median = max(float(np.median(known)), 0.05) if len(known) else 1
    return np.clip(values, min(median, 1), max(median, 1))


def _terms(errors: Floats, means: Floats, variances: Floats) -> list[Floats]:
    """What is summed, besides the weights themselves, from the predictions' errors, means and variances."""
    weighted = variances * means
    return [means, means**2, variances, weighted, weighted * means, errors, errors * means, errors**2]


def _slopes(sums: Floats) -> tuple[Floats, Floats]:
    """From the units' sums of `_terms`: the slopes and their standard errors."""
    n, first, second, variance, variance_first, variance_second, error, product, _ = sums
    centre = first / np.where(n > 0, n, np.nan)
    spread = np.where(second - centre * first > 1e-6 * n, second - centre * first, np.nan)
    scatter = np.maximum(variance_second - 2 * centre * variance_first + centre**2 * variance, 1e-100)
    return 1 + (product - centre * error) / spread, np.sqrt(scatter) / spread


@dataclass(frozen=True)
class Predictions:
    """`evaluation` takes the persons as independent."""

    evaluation: Evaluation
    residuals: Residuals

    def of_items(self) -> Misfit:
        item, n_items = self.evaluation.sample.cells.item, len(self.evaluation.parameters.slopes)
        sums = group_sums(item, self._by_cell, n_items).T
        return self._misfit(item, sums, *_slopes(sums))

    def of_levels(self, facet: int) -> Misfit:
        """A level's discrimination is that of its ratings' totals, each predicted from the person's other ratings."""
        places = self.evaluation.sample.cells.effects[:, facet]
        level = places - places.min()
        by_rating = np.sum(list(self._ratings(facet)), axis=0)[:, places.min() : places.max() + 1]
        slopes, errors = _slopes(by_rating)
        scatter = max(by_rating[8].sum() / max(by_rating[3].sum(), 1e-100), 1)  # a halo adds to it
        sums = group_sums(level, self._by_cell, level.max() + 1).T
        return self._misfit(level, sums, slopes, errors * np.sqrt(scatter))

    def _misfit(self, unit_of_cell: Ints, sums: Floats, slopes: Floats, errors: Floats) -> Misfit:
        weights = self.evaluation.sample.responses.weights
        unevenness = 1 if weights is None else np.sqrt(np.mean(weights**2))  # Kish's
        noise = sums[8] / np.where(sums[0] > 0, sums[3], np.nan)
        noise_se = self.residuals.of_units(unit_of_cell, len(noise)).infit_se
        return Misfit(noise, unevenness * noise_se, slopes, unevenness * errors)

    @cached_property
    def _curves(self) -> tuple[Floats, Floats]:
        """At the nodes: the chances (cells, categories, nodes), and the moments 0 to 2 (cells, 3, nodes)."""
        curves, parameters = self.evaluation.curves, self.evaluation.parameters
        (n_cells, n_boundaries, n_nodes), item, locations = curves.reached.shape, curves.cells.item, curves.locations
        chances = np.empty((n_cells, n_boundaries + 1, n_nodes), np.float32)
        for block in even_blocks(n_cells, chances[0].size):
            chances[block] = categories.probabilities(parameters, item[block, None], locations[block]).swapaxes(0, 1)
        return chances, np.vander(np.arange(n_boundaries + 1), 3, increasing=True).T.astype(np.float32) @ chances

    def answers(self) -> Iterator[tuple[Sheet, Floats, Floats, Floats]]:
        """Blocks of distinct answers, with their weights, and the mean and variance of their predictions.

        Dividing a posterior by an answer's chance takes that answer out of it.
        """
        distinct, (chances, powers) = self.evaluation.sample.distinct, self._curves
        functions = powers[:, None] / np.maximum(chances, LEAST_CHANCE)[:, :, None]
        for part in self.evaluation.posteriors():
            chunk, window = part.chunk, part.window
            answers, at, _, weights = distinct.of(chunk.patterns, None if chunk.is_dense else chunk.responses)
            total, mean, square = chunk.picked(functions[..., window], part.weights.astype(np.float32), answers, at)
            mean /= total
            weights = weights * answers.each(1.0 * (chunk.responses.lengths > 1))
            square /= total
            square -= mean**2
            yield answers, weights, mean.astype(float), square.clip(1e-7, np.inf, out=square).astype(float)

    @cached_property
    def _by_cell(self) -> Floats:
        """(cells, sums)"""
        parts = (
            own.cell_sums(_terms(own.score - mean, mean, variance), weights)
            for own, weights, mean, variance in self.answers()
        )
        return reduce(np.add, parts).T

    def _ratings(self, facet: int) -> Iterator[Floats]:
        """For each block of ratings, the sums (sums, effects) of their weighted terms."""
        evaluation, (_, powers) = self.evaluation, self._curves
        parameters, nodes = evaluation.parameters, evaluation.nodes
        typical = normalised(Normal(np.array([parameters.mean]), np.array([parameters.sd])).joint(nodes)[0])
        means, variances = powers[:, 1], np.maximum(powers[:, 2] - powers[:, 1] ** 2, 1e-7)
        # Predictions count from what is typical of each cell, so that the items' order earns a rater nothing.
        baselines = means[:, typical[0]] @ typical[1][0]
        means = means - baselines[:, None].astype(np.float32)
        for _, ratings, chunk in evaluation.sample.ratings((facet,)):
            own, weights = ratings.responses, _without_each(ratings, chunk, evaluation.curves)
            expected, variance = chunk.runs.counts @ means, chunk.runs.counts @ variances
            mean = np.einsum("rq,rq->r", weights, expected).astype(float)
            variance += np.square(expected, out=expected)
            variance = np.einsum("rq,rq->r", weights, variance) - mean**2
            terms = _terms(own.raw_scores - chunk.runs.counts @ baselines - mean, mean, variance)
            counted = (np.bincount(ratings.person)[ratings.person] > 1) * (1.0 if own.weights is None else own.weights)
            level = ratings.levels(facet)
            yield np.array(
                [np.bincount(level, counted * each, len(parameters.effects)) for each in (np.ones(1), *terms)]
            )


def _without_each(ratings: Ratings, chunk: Chunk, curves: Curves) -> Floats:
    """(ratings, nodes): the posterior of each rating's person, given their other ratings."""
    firsts, nodes = first_rows(ratings.person), curves.nodes.astype(np.float32)
    scores, logs = chunk.weighted_scores(curves.parameters.slopes), chunk.summed(curves.penalties.astype(np.float32))
    prior = Normal.of(curves.parameters, ratings.responses.predictors)
    members = marks(np.arange(len(scores)), np.append(firsts, len(scores)), len(scores))
    logs -= (members @ logs).take(ratings.person, axis=0)  # minus the other ratings' terms
    factors = ratings.totals(scores) - scores + prior.means / prior.sds**2, -0.5 / prior.sds**2
    logs += np.array(factors, np.float32).T @ np.array([nodes, nodes**2])
    logs -= row_peaks(logs)[:, None]
    weights = np.exp(logs.clip(-40, 0, out=logs), out=logs)
    weights *= 1 / (weights @ np.ones_like(nodes))[:, None]
    return weights
