"""Infit and outfit (Wright and Masters, 1982), at the persons' ML measures and without the extreme ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt import categories
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Patterns, Responses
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

    def __init__(self, parameters: Parameters, responses: Responses, patterns: Patterns, measures: Measures) -> None:
        self.parameters, self.responses, self.patterns, self.measures = parameters, responses, patterns, measures
        own, n_cells = patterns.responses, len(responses.cells.item)
        n_categories, shifts = parameters.possible.shape[1], own.cells.shifts(parameters.effects)
        self.expected, self.variance = np.empty(len(own.cell)), np.empty(len(own.cell))
        self.by_cell, by_pattern = np.zeros((6, n_cells)), np.zeros((4, own.n_persons))
        self._fitted = np.empty((3, own.n_persons))
        counted = np.bincount(patterns.of_person) * (measures.extreme == 0) * 1.0
        for span, part in own.in_blocks():
            found = categories.answer_moments(parameters, part, measures.estimate[span], shifts)
            answers, fourth, squared = slice(*own.starts[[span.start, span.stop]]), found.fourth, found.variance**2
            self.expected[answers], self.variance[answers] = found.expected, found.variance
            terms = np.ones(len(squared)), found.variance, fourth - squared, fourth / squared - 1
            self._add(part, terms, counted[span], by_pattern[:, span], self.by_cell[:4])
            fitted = [found.variance, squared, found.third]
            if parameters.has_slopes:
                slopes = parameters.slopes.take(part.item)
                fitted = [slopes**2 * found.variance, slopes**2 * squared, slopes * found.third]
            self._fitted[:, span] = [part.sums(each) for each in fitted]
        self._by_person = np.empty((6, responses.n_persons))
        self._by_person[:4] = by_pattern.take(patterns.of_person, axis=1)
        self.category_measures = np.zeros((n_cells, n_categories))
        for span, part in responses.in_blocks():
            pattern, shared = patterns.of_person[span], self.shared(span, part)
            squares = (part.score - self.expected.take(shared)) ** 2
            residuals = squares, squares / self.variance.take(shared)
            self._add(part, residuals, np.sign(counted[pattern]), self._by_person[4:, span], self.by_cell[4:])
            locations = part.locations(measures.estimate[pattern], shifts)
            by_category = np.bincount(part.cell * n_categories + part.score, locations, n_cells * n_categories)
            self.category_measures += by_category.reshape(n_cells, n_categories)

    @staticmethod
    def _add(part: Responses, terms: Sequence[Floats], times: Floats, by_person: Floats, by_cell: Floats) -> None:
        """Sum each term of the answers by person, and by cell with each person counted `times` times."""
        table = sparse.csc_array(
            (terms[0], part.cell, part.starts.astype(part.cell.dtype)), (by_cell.shape[1], len(times))
        )
        for term, of_persons, of_cells in zip(terms, by_person, by_cell, strict=True):
            table.data = term
            of_persons[:] = part.sums(term) * (times > 0)
            of_cells += table @ times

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
            self._fitted.take(self.patterns.of_person, axis=1),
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
