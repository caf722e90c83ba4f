"""What the residuals show: items that depend on each other, a second dimension, and surprising answers."""

from collections.abc import Iterator
from dataclasses import dataclass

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

FEWEST_SHARED = 20  # persons, for the correlation of two items
MOST_CORRELATED = 2_000  # items
DEPENDENT = 0.2  # above the mean Q3


def can_correlate(parameters: Parameters) -> bool:
    return 3 <= len(parameters.slopes) <= MOST_CORRELATED


def _blocks(residuals: Residuals) -> Iterator[tuple[slice, Responses, Mask, Floats, Floats]]:
    """Blocks of persons, and for each answer: whether its person is not extreme, its residual and its variance."""
    parameters, measures = residuals.parameters, residuals.measures.take(residuals.patterns.of_person)
    for span, part in residuals.responses.in_blocks():
        found = answer_moments(parameters, part, measures.estimate[span], part.cells.shifts(parameters.effects))
        yield (
            span,
            part,
            (measures.extreme[span] == 0).repeat(part.lengths),
            part.score - found.expected,
            found.variance,
        )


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
    """Yen's Q3, or that of the standardised residuals. A person's several answers to one item are added up."""
    n_items = len(residuals.parameters.slopes)
    sums = np.zeros((4, n_items, n_items))
    for _, part, counts, errors, variances in _blocks(residuals):
        pairs, pair = np.unique((part.person.astype(np.int64) * n_items + part.item)[counts], return_inverse=True)
        values = np.bincount(pair, errors[counts]).astype(float)
        if standardised:
            values /= np.sqrt(np.bincount(pair, variances[counts]))
        shape, is_dense = (part.n_persons, n_items), len(pairs) > DENSE_SHARE * part.n_persons * n_items
        tables = (sparse.csr_array((values**power, np.divmod(pairs, n_items)), shape) for power in range(3))
        ones, first, second = (table.toarray() if is_dense else table for table in tables)
        for total, product in zip(sums, (ones.T @ ones, first.T @ ones, second.T @ ones, first.T @ first), strict=True):
            if is_dense:
                total += product
            else:
                entries = product.tocoo()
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
    starts, found = residuals.responses.starts, []
    for span, part, counts, errors, variances in _blocks(residuals):
        z = errors / np.sqrt(variances)
        large = np.flatnonzero(counts & (np.abs(z) >= least))
        large = large[np.argsort(-np.abs(z[large]), kind="stable")[:number]]
        found.append(np.array([starts[span.start] + large, part.score[large] - errors[large], z[large]]))
    every = np.hstack(found)
    answer, expected, z = every[:, np.argsort(-np.abs(every[2]), kind="stable")[:number]]
    places: Ints = answer.astype(int)
    return Unexpected(np.searchsorted(starts, places, "right") - 1, places, expected, z)
