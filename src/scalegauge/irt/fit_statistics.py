"""Infit and outfit (Wright and Masters, 1982), at the persons' ML measures and without the extreme ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt import categories
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.scoring import Measures
from scalegauge.irt.sheets import Interpolated, sheets_of, smoothed, sums_of
from scalegauge.numerics.groups import group_sums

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
    def of(cls, sums: Sequence[Floats]) -> "MeanSquares":
        """From the sums (6, units) of 1, W, C - W^2, C / W^2 - 1, (x - E)^2 and (x - E)^2 / W."""
        count, variance = np.where(sums[0] > 0, sums[:2], np.nan)
        infit_noise, outfit_noise, squares, standardised = sums[2:]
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
        by_cell: (6, cells): the sums of `MeanSquares.of`, which add up to those of items and of facet levels.
    """

    def __init__(self, parameters: Parameters, sample: Sample, measures: Measures) -> None:
        self.parameters, self.responses, self.patterns = parameters, sample.responses, sample.patterns
        self.measures = measures
        own, distinct, slopes = sample.patterns.responses, sample.distinct, parameters.slopes
        shifts, is_inner, gathered = own.cells.shifts(parameters.effects), (measures.extreme == 0) * 1.0, []
        self.by_cell, self._by_pattern = np.zeros((6, len(shifts))), np.empty((7, own.n_persons))
        for span, sheet in sheets_of(own, as_lists=not distinct.are_alike):
            smooth = smoothed(sheet, parameters, measures.estimate[span])
            found = categories.answer_moments(parameters, smooth, measures.estimate[span], shifts)
            squared = found.variance**2
            excess = found.fourth - squared
            terms = found.variance, excess, excess / squared
            self.by_cell[:4] += smooth.cell_sums(terms, sheet.each(self.patterns.sizes[span] * is_inner[span]))
            fitted = (squared, slopes**2), (found.third, slopes), *[(found.variance, slopes**2)] * parameters.has_slopes
            sums = sums_of(smooth, *((each, slopes**0) for each in terms), *fitted)
            self._by_pattern[1:, span] = *sums[:5], sums[-1 if parameters.has_slopes else 0]

            answers, at, counts, _ = distinct.of(span, sheet)
            expected, variance = (
                smooth.by_answer(each) if isinstance(smooth, Interpolated) else each[at]
                for each in (found.expected, found.variance)
            )
            squares = [(answers.score - expected) ** 2]
            squares.append(squares[0] / variance)
            self.by_cell[4:] += answers.cell_sums(squares, counts * answers.each(is_inner[span]))[1:]
            gathered.append([distinct.gathered(answers, each) for each in squares])
        self._by_pattern[0] = own.lengths
        self._by_pattern[:4] *= is_inner
        self._observed = distinct.by_person(np.hstack(gathered))

    def category_measures(self) -> Floats:
        """(cells, categories): the sum, over the answers, of theta less the effects."""
        sums = partial(self.responses.category_counts, self.parameters.possible.shape[1])
        shifts = self.responses.cells.shifts(self.parameters.effects)
        return sums(self.measures.estimate[self.patterns.of_person]) - shifts[:, None] * sums()

    @cached_property
    def persons(self) -> MeanSquares:
        return MeanSquares.of([*self._by_pattern[:4].take(self.patterns.of_person, axis=1), *self._observed])

    @property
    def person_misfit(self) -> dict[str, Floats | Mask]:
        """Infit, less what fitting the person's own measure takes from its mean and variance (Snijders, 2001)."""
        _, variance, noise, _, squares, skew, information = self._by_pattern.take(self.patterns.of_person, axis=1)
        expected = variance - squares / information
        expected[expected < 1e-6 * variance + 1e-12] = np.nan
        ratio = self._observed[0] / expected
        z = cube_root_z(ratio, np.maximum(_se(noise - skew**2 / information, expected), LEAST_SE))
        return {"noise": ratio, "noise_z": z, "misfit": is_outside(ratio) & (np.abs(z) > CLEAR)}

    def of_units(self, unit_of_cell: Ints, n_units: int) -> MeanSquares:
        """For items, facet levels or any other sets of cells."""
        return MeanSquares.of([group_sums(unit_of_cell, sums, n_units) for sums in self.by_cell])
