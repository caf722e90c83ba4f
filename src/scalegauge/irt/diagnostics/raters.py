"""How each level of a facet uses the scale, and how well it agrees with the others."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.significance import SIGNIFICANCE, holm
from scalegauge.irt import categories
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses
from scalegauge.numerics.groups import group_means, group_sums, renumbered

NOTABLE_RATIO = 1.25  # of SDs, either way


@dataclass(frozen=True)
class Centrality:
    """(levels,): the SD of each level's answers about each item's mean, as observed and as the model expects it."""

    observed: Floats
    expected: Floats
    p: Floats

    @property
    def ratio(self) -> Floats:
        return self.observed / self.expected

    @property
    def kinds(self) -> np.ndarray:
        """A significant ratio that is also far from 1."""
        is_clear = holm(self.p) < SIGNIFICANCE
        found = [is_clear & (self.ratio < 1 / NOTABLE_RATIO), is_clear & (self.ratio > NOTABLE_RATIO)]
        return np.select(found, ["central", "extreme"], "")


def centrality(parameters: Parameters, responses: Responses, draws: Floats, facet: int) -> Centrality:
    """From plausible values `draws` (persons, k). The test takes each person's answers as one unit."""
    level = _levels(responses, facet)
    shifts, (mean, square) = responses.cells.shifts(parameters.effects), np.zeros((2, len(level)))
    for span, part in responses.in_blocks():
        answers = slice(*responses.starts[[span.start, span.stop]])
        for thetas in draws[span].T:
            found = categories.answer_moments(parameters, part, thetas, shifts)
            mean[answers] += found.expected / draws.shape[1]
            square[answers] += (found.variance + found.expected**2) / draws.shape[1]
    pair = renumbered(level * len(parameters.slopes) + responses.item)[0]
    centre = group_means(pair, mean)[pair]
    observed, expected = (responses.score - centre) ** 2, square - 2 * centre * mean + centre**2
    rating, keys = renumbered(responses.person.astype(np.int64) * (level.max() + 1) + level)
    own = keys % (level.max() + 1)
    excess, n = np.bincount(rating, observed - expected), np.bincount(own)
    # The scatter is taken about zero, as a score test does: few ratings that happen to be alike then prove little.
    t = np.bincount(own, excess) / np.sqrt(np.maximum(np.bincount(own, excess**2), 1e-100))
    sds = (np.sqrt(group_means(level, each)) for each in (observed, expected))
    return Centrality(next(sds), next(sds), 2 * stdtr(n, -np.abs(t)))


def _levels(responses: Responses, facet: int) -> Ints:
    """(answers,), counted from 0."""
    places = responses.cells.effects[:, facet]
    return (places - places.min())[responses.cell]


def _others(responses: Responses, facet: int, values: Floats) -> Floats:
    """(answers, k): sums of `values` over other levels' answers on the same person and item, other facets alike."""
    cells = responses.cells
    alike = np.column_stack([cells.item, np.delete(cells.effects, facet, axis=1)])
    occasion, person = np.unique(alike, axis=0, return_inverse=True)[1].ravel(), responses.person.astype(np.int64)
    shared, own = (renumbered(person * len(cells.item) + key)[0] for key in (occasion[responses.cell], responses.cell))
    return group_sums(shared, values, len(shared))[shared] - group_sums(own, values, len(own))[own]


def weighted_kappa(responses: Responses, facet: int) -> Floats:
    """(levels,): Cohen's kappa with quadratic weights, between each level and those that rated the same answers.

    Chance is taken item by item, so that differences between the items earn no agreement.
    """
    level, powers = _levels(responses, facet), np.vander(responses.score * 1.0, 3, increasing=True)
    others, n_items = _others(responses, facet, powers), int(responses.item.max()) + 1
    pair, keys = renumbered(level * n_items + responses.item)
    (n, x, xx), (y, yy) = (group_sums(pair, each, len(keys)).T for each in (powers * others[:, :1], others[:, 1:]))
    observed, by_chance = (
        xx + yy - 2 * np.bincount(pair, powers[:, 1] * others[:, 1]),
        xx + yy - 2 * x * y / np.fmax(n, 1),
    )
    observed, by_chance = (np.bincount(keys // n_items, each) for each in (observed, by_chance))
    return 1 - observed / np.where(by_chance > 1e-9, by_chance, np.nan)


def agreement(parameters: Parameters, responses: Responses, thetas: Floats, facet: int) -> Floats:
    """(3, levels): each one's pairs of ratings, and the observed and the expected number that agree exactly.

    With `thetas` drawn from the posteriors, the expectation is that of raters who err independently.
    """
    level, shifts = _levels(responses, facet), responses.cells.shifts(parameters.effects)
    found = np.zeros((3, level.max() + 1))
    for span, part in responses.in_blocks():
        chances = categories.probabilities(parameters, part.item, part.locations(thetas[span], shifts)).T
        given, own = part.score[:, None] == np.arange(chances.shape[1]), _levels(part, facet)
        for total, each in zip(found, (np.ones((len(own), 1)), given * 1.0, chances), strict=True):
            total += np.bincount(own, (each * _others(part, facet, each)).sum(axis=1), len(total))
    return found
