"""What is known of persons besides their answers, as the terms of the latent distribution's mean and log SD."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.numerics.groups import combined_codes
from scalegauge.numerics.matrices import Matrix, dense

MOST_DENSE_GROUPS = 30


@dataclass(frozen=True)
class Predictors:
    """`covariates` (persons, terms) are centred. `groups` (persons, factors) are places among the `n_groups`.

    The covariates at the places `spread_terms` act on the log SD as well as on the mean.
    """

    covariates: Floats
    groups: Ints
    n_groups: int = 0
    spread_terms: tuple[int, ...] = ()

    @classmethod
    def of(cls, covariates: Floats, *factors: Ints, spread_terms: tuple[int, ...] = ()) -> "Predictors":
        """Each factor (persons,) is coded from 0."""
        edges = np.cumsum([0, *(factor.max() + 1 for factor in factors)])
        groups = np.array(factors, int).reshape(len(factors), len(covariates)).T + edges[:-1]
        return cls(covariates, groups, int(edges[-1]), spread_terms)

    @property
    def of_spread(self) -> Floats:
        """(persons, spread terms)"""
        return self.covariates[:, list(self.spread_terms)]

    def __getitem__(self, persons: slice | Ints) -> "Predictors":
        return Predictors(self.covariates[persons], self.groups[persons], self.n_groups, self.spread_terms)

    def kinds(self) -> Ints:
        """(persons,): a code from 0 that those with the same predictors share."""
        values = (np.unique(column, return_inverse=True)[1] for column in self.covariates.T)
        return combined_codes([*self.groups.T, *values], len(self.groups))

    @cached_property
    def _terms(self) -> tuple[Matrix, Ints]:
        """(persons, parameters), and for each parameter whether it acts on the mean, 0, or on the log SD, 1."""
        ones, (n_persons, n_factors) = np.ones((len(self.groups), 1)), self.groups.shape
        role = np.repeat([0, 1], np.add([self.covariates.shape[1], len(self.spread_terms)], 1 + self.n_groups))
        if not self.n_groups:
            return np.vstack([ones.T, self.covariates.T, ones.T, self.of_spread.T]).T, role
        if self.n_groups <= MOST_DENSE_GROUPS:
            marks = np.eye(self.n_groups)[self.groups].sum(axis=1)
            return np.hstack([ones, self.covariates, marks, ones, self.of_spread, marks]), role
        entries = np.ones(self.groups.size), self.groups.ravel(), np.arange(n_persons + 1) * n_factors
        marks = sparse.csr_array(entries, (n_persons, self.n_groups))
        return sparse.hstack([ones, self.covariates, marks, ones, self.of_spread, marks], "csr"), role

    def by_parameters(self, rates: Floats) -> Matrix:
        """(persons, parameters), from the derivatives (2, persons) by each person's own mean and log SD."""
        terms, role = self._terms
        if isinstance(terms, np.ndarray):
            return (terms.T * rates[role]).T
        person = np.arange(terms.shape[0]).repeat(np.diff(terms.indptr))
        entries = terms.data * rates[role[terms.indices], person], terms.indices, terms.indptr
        return sparse.csr_array(entries, terms.shape)

    def terms(self, role: int) -> Matrix:
        """(persons, the parameters of the mean, 0, or of the log SD, 1)"""
        return self._terms[0][:, self._terms[1] == role]

    def information(self, curvatures: Floats) -> Floats:
        """(parameters, parameters), from the persons' own weighted information (2, 2, persons)."""
        return np.vstack([dense(self.terms(k).T @ self.by_parameters(own)) for k, own in enumerate(curvatures)])
