"""What the residuals show: items that depend on each other, a second dimension, and surprising answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.special import ndtr

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.significance import SIGNIFICANCE, holm
from scalegauge.irt.categories import answer_moments
from scalegauge.irt.fit_statistics import Residuals
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses
from scalegauge.irt.runs import DENSE_SHARE
from scalegauge.numerics.blocks import blocks

FEWEST_SHARED = 20  # persons, for the correlation of two items
MOST_CORRELATED = 2_000  # items
DEPENDENT = 0.2  # above the mean Q3


def can_correlate(parameters: Parameters) -> bool:
    return 3 <= len(parameters.slopes) <= MOST_CORRELATED


class Block(NamedTuple):
    """Some persons' answers, with each one's residual and variance."""

    persons: Ints
    answers: Responses
    measures: Floats
    errors: Floats
    variances: Floats


def spread_persons(residuals: Residuals, most: int | None = None, extreme: bool = False) -> Ints:
    """Up to `most` from all over the data. Those with an `extreme` score are left out by default."""
    persons = np.flatnonzero(((residuals.measures.extreme == 0) | extreme)[residuals.patterns.of_person])
    return persons[np.linspace(0, len(persons) - 1, most, dtype=int)] if most and len(persons) > most else persons


def answer_residuals(residuals: Residuals, most: int | None = None, extreme: bool = False) -> Iterator[Block]:
    """Of the `spread_persons`."""
    parameters, responses, pattern = residuals.parameters, residuals.responses, residuals.patterns.of_person
    persons = spread_persons(residuals, most, extreme)
    for block in blocks(4 * responses.lengths[persons]):
        part, measures = responses.of_persons(own := persons[block]), residuals.measures.estimate[pattern[own]]
        found = answer_moments(parameters, part, measures, part.cells.shifts(parameters.effects))
        yield Block(own, part, measures, part.score - found.expected, found.variance)


@dataclass(frozen=True)
class Correlations:
    """(items, items), over the `n` persons who answered both. NaN on the diagonal, and where they are too few."""

    n: Floats
    r: Floats

    def pairs(self) -> tuple[Ints, Ints, Mask]:
        """The pairs of items, the highest correlation first, and which of them clearly depend on each other."""
        first, second = np.nonzero(np.triu(~np.isnan(self.r)))
        q3, n = self.r[first, second], self.n[first, second]
        fisher, centre = (np.arctanh(np.clip(each, -0.9999, 0.9999)) for each in (q3, q3.mean()))
        flagged = (q3 - q3.mean() > DEPENDENT) & (holm(ndtr((centre - fisher) * np.sqrt(n - 3))) < SIGNIFICANCE)
        order = np.lexsort((-q3, ~flagged))
        return first[order], second[order], flagged[order]


def correlations(residuals: Residuals, standardised: bool = False) -> Correlations:
    """Yen's Q3, or that of the standardised residuals."""
    return correlated(answer_residuals(residuals), len(residuals.parameters.slopes), standardised)


def correlated(found: Iterable[Block], n_items: int, standardised: bool = False) -> Correlations:
    """A person's several answers to one item are added up."""
    sums = np.zeros((4, n_items, n_items))
    for _, part, _, errors, variances in found:
        pair, shape = part.person.astype(np.int64) * n_items + part.item, (part.n_persons, n_items)
        if standardised:
            pairs = np.unique(pair, return_inverse=True)[1]
            errors = errors / np.sqrt(np.bincount(pairs, variances))[pairs]
        if len(pair) > DENSE_SHARE * part.n_persons * n_items:
            first = np.asarray(np.bincount(pair, errors, part.n_persons * n_items), float).reshape(shape)
            ones = np.zeros(shape)
            ones.reshape(-1)[pair] = 1
            ones = ones[:, :1] if ones.all() else ones  # without gaps, every pair has the same persons
            for total, own in zip(sums, (ones, first, first**2), strict=False):
                total += own.T @ ones
            sums[3] += first.T @ first
            continue
        table = sparse.csr_array((errors, np.divmod(pair, n_items)), shape)
        given = sparse.csr_array((np.ones(table.nnz), table.indices, table.indptr), shape)
        for total, own in zip(
            sums, (given.T @ given, table.T @ given, (table**2).T @ given, table.T @ table), strict=True
        ):
            entries = own.tocoo()
            total[entries.row, entries.col] += entries.data
    n = np.where((sums[0] >= FEWEST_SHARED) & ~np.eye(n_items, dtype=bool), sums[0], np.nan)
    spread = sums[2] - sums[1] ** 2 / n
    spread[spread < 1e-12] = np.nan
    return Correlations(sums[0], np.clip((sums[3] - sums[1] * sums[1].T / n) / np.sqrt(spread * spread.T), -1, 1))


@dataclass(frozen=True)
class Component:
    """The first principal component of the standardised residuals. `chance` is about what noise alone would give."""

    eigenvalue: float
    loadings: Floats
    chance: float


def first_component(residuals: Residuals) -> Component:
    """Pairs of items that too few persons share count as uncorrelated."""
    found = correlations(residuals, standardised=True)
    size, known = len(found.r), ~np.isnan(found.r)
    values, vectors = eigh(np.nan_to_num(found.r) + np.eye(size), subset_by_index=(size - 1, size - 1))
    loadings = vectors[:, 0] * np.sqrt(values[0])
    # Marchenko and Pastur's edge, for residuals that lose one dimension to the person's measure.
    noise = (1 / found.n[known]).sum() / size
    chance = (1 + np.sqrt(noise)) ** 2 * (1 + 1 / max(known.sum() / size, 1))
    return Component(float(values[0]), loadings * np.sign(loadings[np.abs(loadings).argmax()]), float(chance))


@dataclass(frozen=True)
class Unexpected:
    """Answers, by their places in the responses, the most surprising first."""

    person: Ints
    answer: Ints
    expected: Floats
    z: Floats


def most_unexpected(residuals: Residuals, number: int, least: float) -> Unexpected:
    """At most `number` of the answers whose standardised residual is at least `least` in size."""
    starts, found = residuals.responses.starts, [np.empty((3, 0))]
    for persons, part, _, errors, variances in answer_residuals(residuals):
        z = errors / np.sqrt(variances)
        large = np.flatnonzero(np.abs(z) >= least)
        large = large[np.argsort(-np.abs(z[large]), kind="stable")[:number]]
        place = large + (starts[persons] - part.starts[:-1])[part.person[large]]
        found.append(np.array([place, part.score[large] - errors[large], z[large]]))
    every = np.hstack(found)
    answer, expected, z = every[:, np.argsort(-np.abs(every[2]), kind="stable")[:number]]
    places: Ints = answer.astype(int)
    return Unexpected(np.searchsorted(starts, places, "right") - 1, places, expected, z)
