"""Who answered when: the counts of a three-level design, and its approximate analysis of variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.likelihood import Scoring
from scalegauge.composite.metric import dense_step
from scalegauge.composite.structure import Structure

OUTER, MIDDLE, WITHIN = range(3)
PERSON, OCCASION = OUTER, MIDDLE


def tally(rows: Ints, columns: Ints, shape: tuple[int, int], values: Floats | None = None) -> csr_array:
    """How often each pair of codes occurs, or the sum of its `values`."""
    return csr_array((np.ones(len(rows)) if values is None else values, (rows, columns)), shape=shape)


@dataclass(frozen=True)
class Contrasts:
    """Classes of nearly independent contrasts of the rows.

    Attributes:
        counts: (classes,): the degrees of freedom.
        mixes: (classes, levels): a contrast's covariance as a combination of the levels' matrices.
    """

    counts: Floats
    mixes: Floats

    def pooled(self) -> "Contrasts":
        """With the classes merged whose mixes differ by less than about half."""
        steps = np.round(2 * np.log(self.mixes + 1e-4)).astype(int) + 32
        _, kind = np.unique(steps @ [1, 64, 64**2], return_inverse=True)
        counts = np.bincount(kind, self.counts)
        mixes = np.stack([np.bincount(kind, self.counts * mix) for mix in self.mixes.T], axis=1)
        return Contrasts(counts[counts > 0].astype(float), mixes[counts > 0] / counts[counts > 0, None])


class Design:
    """Each row's outer unit (a person) and middle unit (an occasion), both coded from 0 with none empty."""

    def __init__(self, outer: Ints, middle: Ints) -> None:
        self.codes = outer, middle
        self.sizes = np.bincount(outer), np.bincount(middle)
        self.n_rows, self.shape = len(outer), (len(self.sizes[OUTER]), len(self.sizes[MIDDLE]))
        self.cells = tally(outer, middle, self.shape)

    @cached_property
    def harmonic_size(self) -> float:
        return float(1 / np.mean(1 / self.sizes[OUTER]))

    def surviving_share(self, level: int = OUTER) -> float:
        """q: the share of the other level's variance that remains in the differences between this level's means."""
        n_units = self.shape[level]
        own = self._squared_counts[level] @ self.sizes[level] ** -2.0
        totals = np.bincount(self.codes[1 - level], 1 / self.sizes[level][self.codes[level]])
        return max(float(own / n_units - (totals @ totals - own) / max(n_units * (n_units - 1), 1)), 0.0)

    @cached_property
    def _squared_counts(self) -> tuple[Floats, Floats]:
        squares = self.cells.power(2)
        return squares.sum(axis=1), squares.sum(axis=0)

    def unit_contrasts(self, level: int) -> Contrasts:
        """One class for each unit of the outer or the middle level."""
        raise NotImplementedError

    @property
    def within_freedom(self) -> int:
        raise NotImplementedError

    @cached_property
    def _narrowest(self) -> list[Floats]:
        """The mixes of the outer and the middle unit whose mean has the least sampling error."""
        mixes = [self.unit_contrasts(level).mixes for level in (OUTER, MIDDLE)]
        return [own[own[:, WITHIN].argmin()] for own in mixes]

    def is_degenerate(self, matrices: Floats, basis: Floats) -> bool:
        """W, which `basis` whitens, is all but singular; or negative variance all but cancels a mean's error."""
        margins = [
            np.linalg.eigvalsh(basis.T @ np.tensordot(mix / mix[WITHIN], matrices, 1) @ basis)[0]
            for mix in self._narrowest
        ]
        return bool(np.abs(basis).max() > 3e4 or min(margins) < 1e-2)

    def contrasts(self, answered: float) -> Contrasts:
        """All of them, for rows in which a share of the items is `answered`."""
        outer, middle = self.unit_contrasts(OUTER), self.unit_contrasts(MIDDLE)
        counts = np.concatenate([outer.counts, middle.counts, [max(self.within_freedom, 1) * answered**2]])
        mixes = np.concatenate([outer.mixes, middle.mixes]) / [1, 1, answered]
        return Contrasts(counts, np.concatenate([mixes, [[0, 0, 1]]])).pooled()


class Crossing(Design):
    """Persons share occasions."""

    @property
    def within_freedom(self) -> int:
        return self.n_rows - sum(self.shape) + 1

    @property
    def n_repeats(self) -> int:
        """The rows beyond the first of their person and occasion."""
        return self.n_rows - self.cells.nnz

    def unit_contrasts(self, level: int) -> Contrasts:
        sizes, other = self.sizes[level], 1 - level
        # The other level's effects act as noise only so far as they are neither shared nor estimated from other rows.
        confounded = self.surviving_share(level) / np.mean(1 / sizes) * self.shape[other] / self.n_rows
        mixes = np.ones((len(sizes), 3))
        mixes[:, other], mixes[:, WITHIN] = confounded / sizes, 1 / sizes
        return Contrasts(np.ones(len(sizes)), mixes)


class Nesting(Design):
    """Each middle unit lies in one outer unit."""

    @cached_property
    def parent(self) -> Ints:
        parent = np.empty(self.shape[MIDDLE], int)
        parent[self.codes[MIDDLE]] = self.codes[OUTER]
        return parent

    @cached_property
    def n_children(self) -> Ints:
        return np.bincount(self.parent)

    @property
    def within_freedom(self) -> int:
        return self.n_rows - self.shape[MIDDLE]

    def unit_contrasts(self, level: int) -> Contrasts:
        if level == OUTER:
            ones = np.ones(self.shape[OUTER])
            return Contrasts(ones, np.stack([ones, 1 / self.n_children, 1 / self.sizes[OUTER]], axis=1))
        ones = np.ones(self.shape[MIDDLE])
        mixes = np.stack([0 * ones, ones, 1 / self.sizes[MIDDLE]], axis=1)
        return Contrasts(1 - 1 / self.n_children[self.parent], mixes)


@dataclass(frozen=True)
class ContrastMetric:
    """The information that independent contrasts would give. It is close to exact for a balanced design."""

    contrasts: Contrasts
    matrices: Floats
    mean_information: Floats
    is_degenerate: bool
    is_exact: bool = False

    def scoring(self, structure: Structure, parameters: Floats, semidefinite: bool = False) -> Scoring:
        jacobian = structure.jacobian(parameters)
        information = np.zeros((len(jacobian), len(jacobian)))
        for count, mix in zip(self.contrasts.counts, self.contrasts.mixes, strict=True):
            values, vectors = np.linalg.eigh(np.tensordot(mix, self.matrices, 1))
            whitening = vectors / np.sqrt(np.maximum(np.abs(values), 1e-12))
            changes = whitening.T @ np.einsum("l,klab->kab", mix, jacobian) @ whitening
            flat = changes.reshape(len(changes), -1)
            information += count / 2 * (flat @ flat.T)
        return lambda gradient, room: dense_step(information, structure.gauges, gradient, room)
