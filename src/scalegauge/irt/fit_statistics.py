"""Infit and outfit (Wright and Masters, 1982), at the persons' ML measures and without the extreme ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt import categories
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses
from scalegauge.irt.scoring import Measures

ACCEPTABLE = (0.6, 1.4)
CLEAR = 1.96
LEAST_SE = 0.1  # some totals can be reached in one way only


@dataclass(frozen=True)
class MeanSquares:
    """NaN for a unit that only extreme persons met."""

    infit: Floats
    infit_se: Floats
    outfit: Floats
    outfit_se: Floats

    @classmethod
    def of(cls, sums: Floats) -> "MeanSquares":
        """From the sums (6, units) of 1, W, C - W^2, C / W^2 - 1, (x - E)^2 and (x - E)^2 / W."""
        count, variance, infit_noise, outfit_noise, squares, standardised = np.where(sums[0] > 0, sums, np.nan)
        return cls(squares / variance, _se(infit_noise, variance), standardised / count, _se(outfit_noise, count))

    @property
    def columns(self) -> dict[str, Floats]:
        return {
            "infit": self.infit,
            "infit_z": cube_root_z(self.infit, self.infit_se),
            "outfit": self.outfit,
            "outfit_z": cube_root_z(self.outfit, self.outfit_se),
        }


def _se(noise: Floats, size: Floats) -> Floats:
    return np.sqrt(np.maximum(noise, 1e-12 * size**2)) / size


def cube_root_z(mean_square: Floats, se: Floats) -> Floats:
    """Wilson and Hilferty's."""
    return (np.cbrt(mean_square) - 1) * 3 / se + se / 3


def is_outside(ratios: Floats) -> Mask:
    return (ratios < ACCEPTABLE[0]) | (ratios > ACCEPTABLE[1])


class Residuals:
    """What the model expects of each answer. Persons of one pattern share it, so it is computed once for each.

    Attributes:
        expected, variance: (the patterns' answers,). `shared` maps a person's answers to them.
        by_cell: (6, cells): the sums of `MeanSquares.of`, which add up to those of items and of facet levels.
        category_measures: (cells, categories): the sum, over the answers, of theta less the effects.
    """

    def __init__(self, parameters: Parameters, sample: Sample, measures: Measures) -> None:
        responses, patterns, distinct = sample.responses, sample.patterns, sample.distinct
        self.parameters, self.responses, self.patterns, self.measures = parameters, responses, patterns, measures
        own, n_cells = patterns.responses, len(responses.cells.item)
        n_categories, shifts = parameters.possible.shape[1], own.cells.shifts(parameters.effects)
        self.expected, self.variance = np.empty(len(own.cell)), np.empty(len(own.cell))
        self.by_cell, self._by_pattern = np.zeros((6, n_cells)), np.zeros((7, own.n_persons))
        self.category_measures, squares = np.zeros((n_cells, n_categories)), np.empty((2, len(distinct.score)))
        is_inner = measures.extreme == 0
        counted = np.bincount(patterns.of_person) * is_inner * 1.0
        for span, part in own.in_blocks():
            found = categories.answer_moments(parameters, part, measures.estimate[span], shifts)
            answers, fourth, squared = slice(*own.starts[[span.start, span.stop]]), found.fourth, found.variance**2
            self.expected[answers], self.variance[answers] = found.expected, found.variance
            terms = [np.ones(len(squared)), found.variance, fourth - squared, fourth / squared - 1]
            table = sparse.csc_array(
                (squared, part.cell, part.starts.astype(part.cell.dtype)), (n_cells, part.n_persons)
            )
            for table.data, of_cells in zip(terms, self.by_cell, strict=False):
                of_cells += table @ counted[span]
            fitted = [found.variance, squared, found.third]
            if parameters.has_slopes:
                slopes = parameters.slopes.take(part.item)
                fitted = [slopes**2 * found.variance, slopes**2 * squared, slopes * found.third]
            self._by_pattern[:, span] = [part.lengths, *map(part.sums, terms[1:] + fitted)]

            rows, at = distinct.of(span)
            cell, score, counts = distinct.cell[rows].astype(np.intp), distinct.score[rows], distinct.counts[rows]
            np.square(score - found.expected[at], out=squares[0, rows])
            np.divide(squares[0, rows], found.variance[at], out=squares[1, rows])
            inner = counts * is_inner[span].repeat(part.lengths)[at]
            self.by_cell[4:] += [np.bincount(cell, inner * each, n_cells) for each in squares[:, rows]]
            locations = counts * part.locations(measures.estimate[span], shifts)[at]
            by_category = np.bincount(cell * n_categories + score, locations, n_cells * n_categories)
            self.category_measures += by_category.reshape(n_cells, n_categories)
        self._by_pattern[:4] *= is_inner
        self._by_person = np.vstack(
            [self._by_pattern[:4].take(patterns.of_person, 1), *map(distinct.by_person, squares)]
        )

    def shared(self, persons: slice, part: Responses) -> Ints:
        """For the answers of `part`, which holds `persons`: their places among the patterns' answers."""
        first = self.patterns.responses.starts[self.patterns.of_person[persons]]
        return np.repeat(first - part.starts[:-1], part.lengths) + np.arange(len(part.cell))

    @cached_property
    def persons(self) -> MeanSquares:
        return MeanSquares.of(self._by_person)

    @property
    def person_misfit(self) -> dict[str, Floats | Mask]:
        """Infit, less what fitting the person's own measure takes from its mean and variance (Snijders, 2001)."""
        (information, squares, skew), (_, variance, noise, _, observed, _) = (
            self._by_pattern[4:].take(self.patterns.of_person, axis=1),
            self._by_person,
        )
        expected = variance - squares / information
        expected[expected < 1e-6 * variance + 1e-12] = np.nan
        ratio = observed / expected
        z = cube_root_z(ratio, np.maximum(_se(noise - skew**2 / information, expected), LEAST_SE))
        return {"noise": ratio, "noise_z": z, "misfit": is_outside(ratio) & (np.abs(z) > CLEAR)}

    def of_units(self, unit_of_cell: Ints, n_units: int) -> MeanSquares:
        """For items, facet levels or any other sets of cells."""
        return MeanSquares.of(np.array([np.bincount(unit_of_cell, sums, n_units) for sums in self.by_cell]))
