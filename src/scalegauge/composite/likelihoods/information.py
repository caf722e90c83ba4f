"""The expected information of complete data at one or two levels, and Fisher scoring steps with it.

Take the basis T in which T'WT = I and T'BT = diag(eigenvalues). There, the information couples an entry (a, b) of one
level only with the same entry of the other. A saturated level is therefore eliminated entry by entry, and a matrix
is formed only for the few parameters of the factor model.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsygv

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.likelihoods import Scoring
from scalegauge.composite.parameters import Matrices, Structure
from scalegauge.numerics.inverses import eigh
from scalegauge.numerics.newton import bounded_step

FEW_ITEMS = 16  # up to here the derivatives are written out, which is quicker than using the weights' low rank


def joint_basis(between: Floats, within: Floats) -> tuple[Floats, Floats] | None:
    """(eigenvalues, T), with `eigenvalues` ascending; None unless `within` is positive definite."""
    eigenvalues, basis, failed = dsygv(between, within)
    # The items are standardised, so a basis this long means that `within` is singular but for rounding.
    return None if failed or not np.abs(basis).max() < 1e7 else (eigenvalues, basis)


class Root(NamedTuple):
    """For between = L diag(signs) L', with the negative signs first: inv(within) L, L itself, and inv(L)'."""

    root: Floats
    back: Floats
    dual: Floats
    signs: Floats

    @classmethod
    def of(cls, between: Floats, within: Floats) -> "Root":
        """A variance of zero is raised by far less than rounding, so that L has an inverse."""
        eigenvalues, basis, _ = dsygv(between, within)
        signs = np.where(eigenvalues < -1e-14, -1.0, 1.0)
        scales = np.sqrt(np.maximum(eigenvalues * signs, 1e-30))
        return cls(basis * scales, within @ basis * scales, basis / scales, signs)


def semidefinite_part(matrix: Floats) -> Floats:
    values, vectors = eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T


def project_outer_levels(matrices: Floats) -> Floats:
    """Remove the negative variance of the outer levels, measured against the innermost."""
    projected = matrices.copy()
    for level, matrix in enumerate(matrices[:-1]):
        if (found := joint_basis(matrix, matrices[-1])) is not None and found[0][0] < 0:
            back = matrices[-1] @ found[1]
            projected[level] = (back * np.maximum(found[0], 0)) @ back.T
    return projected


def dense_step(information: Floats, constraints: Floats, gradient: Floats, room: Floats | None) -> Floats:
    """A step within the bounds that leaves the sums in `constraints` as they are."""
    if len(constraints):
        information = information + constraints.T @ constraints * (information.trace() / len(information))
    step = bounded_step(information, gradient, room)
    if step is None:  # the expected information is at worst singular, so a ridge is enough
        ridge = 1e-8 * np.maximum(information.diagonal(), 1e-12 * information.max() + 1e-100)
        step = bounded_step(information + np.diag(ridge), gradient, room)
    return np.full(gradient.shape, np.nan) if step is None else step


def add_block(information: Floats, rows: Ints, columns: Ints, block: Floats) -> None:
    """Cells of a structure that share a parameter add up."""
    np.add.at(information.reshape(-1), (rows[:, None] * len(information) + columns).ravel(), block.ravel())


def _weighted_products(weights: Floats, own: Floats, other: Floats) -> Floats:
    """sum(weights * (uv' + vu') * (st' + ts')) for each (u, v) and (s, t). `own` stacks the u above the v."""
    n_own, n_other = len(own) // 2, len(other) // 2
    scale = np.sqrt(np.abs(weights.diagonal())) + 1e-150
    values, vectors = eigh(weights / (scale[:, None] * scale))
    kept = np.abs(values) > 1e-10 * np.abs(values).max()
    products = (own * (vectors[:, kept].T * scale)[:, None, :]) @ other.T
    upper, lower = products[:, :n_own], products[:, n_own:]
    paired = upper[:, :, :n_other] * lower[:, :, n_other:] + upper[:, :, n_other:] * lower[:, :, :n_other]
    return (2 * values[kept] @ paired.reshape(len(paired), -1)).reshape(n_own, n_other)


@dataclass(frozen=True)
class DiagonalInformation:
    """The information in the joint basis.

    Attributes:
        weights: (levels, levels, items, items): the information between the same entry of two levels.
    """

    basis: Floats
    within: Floats
    eigenvalues: Floats
    weights: Floats
    of_means: Floats
    is_exact: bool
    margin: float = 1.0  # the least variance of a cluster's mean, as a share of its sampling error

    @property
    def is_degenerate(self) -> bool:
        return self.margin < 1e-2 or np.abs(self.basis).max() > 3e4

    def scoring(self, structure: Structure, at: Matrices, semidefinite: bool = False) -> Scoring:
        steps = _Steps(self, structure, at, [level for level in structure.saturated if level or not semidefinite])
        return steps.semidefinite if semidefinite else steps.free


class _Steps:
    """Scoring steps with the `eliminated` levels solved for in closed form."""

    def __init__(
        self, information: DiagonalInformation, structure: Structure, at: Matrices, eliminated: list[int]
    ) -> None:
        self.information, self.structure, self.at = information, structure, at
        self.back = information.within @ information.basis  # the inverse of the basis, transposed
        self.sweeps = []
        weights = information.weights
        for level in eliminated:
            ratios = weights[level] / weights[level, level]
            self.sweeps.append((level, weights[level, level], ratios))
            weights = weights - ratios[:, None] * weights[level]
        self.weights = weights

    @cached_property
    def _matrix(self) -> Floats:
        """Of the modelled parameters. Each derivative has rank two, and the weights have a low rank too."""
        structure, basis = self.structure, self.information.basis
        if structure.n_items <= FEW_ITEMS:
            changes = basis.T @ structure.push_forward(self.at, np.eye(structure.size)[structure.modelled]) @ basis
            weighted = np.einsum("lmab,kmab->klab", self.weights, changes)
            return weighted.reshape(len(changes), -1) @ changes.reshape(len(changes), -1).T
        levels = [level for level in range(structure.n_levels) if level not in structure.saturated]
        parts = {level: structure.derivatives(self.at, level, basis) for level in levels}
        place = np.cumsum(structure.modelled) - 1
        information = np.zeros((place[-1] + 1, place[-1] + 1))
        for first, second in combinations_with_replacement(levels, 2):
            (rows, *own), (columns, *other) = parts[first], parts[second]
            block = _weighted_products(self.weights[first, second], np.concatenate(own), np.concatenate(other))
            add_block(information, place[rows], place[columns], block if first == second else 2 * block)
        return (information + information.T) / 2

    def free(self, gradient: Floats, room: Floats | None) -> Floats:
        if not self.structure.saturated:
            return dense_step(self._matrix, self.structure.constraints, gradient, room)
        return self._unpack(*self._solve(gradient, self._turned(gradient), room))

    def semidefinite(self, gradient: Floats, room: Floats | None) -> Floats:
        """Step B within the cone, given how W will follow; then step W given B."""
        turned = self._turned(gradient)
        coupling = self.information.weights[0]
        changes, _ = self._solve(gradient, turned, room)
        # With information of the form scale_a * scale_b, the nearest point of the cone is found by clipping.
        scale = self.weights[0, 0].diagonal() ** 0.25
        scales = scale[:, None] * scale
        now = np.diag(self.information.eigenvalues)
        moved = semidefinite_part(now * scales + (turned[0] - coupling[1] * changes[1]) / scales) / scales - now
        changes, modelled_step = self._solve(gradient, turned - coupling * moved, room)
        changes[0] = moved
        return self._unpack(changes, modelled_step)

    def _turned(self, gradient: Floats) -> Floats:
        matrices = self.structure.residual_gradient(gradient)
        return self.back.T @ matrices @ self.back

    def _solve(self, gradient: Floats, turned: Floats, room: Floats | None) -> tuple[Floats, Floats]:
        """The changes of all matrices in the joint basis, and the step of the modelled parameters."""
        alone = []
        for level, own, ratios in self.sweeps:
            alone.append(turned[..., level, :, :] / own)
            turned = turned - ratios * turned[..., level, None, :, :]
        step: Floats = np.empty(0)
        changes, modelled = np.zeros(turned.shape), self.structure.modelled
        if self.structure.n_factors:
            structure, basis = self.structure, self.information.basis
            reduced = (gradient + structure.pull_back(self.at, basis @ turned @ basis.T))[..., modelled]
            room = None if room is None else room[modelled]
            step = dense_step(self._matrix, structure.constraints[:, modelled], reduced, room)
            whole_step = np.zeros(gradient.shape)
            whole_step[..., modelled] = step
            changes = basis.T @ structure.push_forward(self.at, whole_step) @ basis
        for (level, _, ratios), change in zip(self.sweeps[::-1], alone[::-1], strict=True):
            changes[..., level, :, :] = change - (ratios * changes).sum(axis=-3)
        return changes, step

    def _unpack(self, changes: Floats, modelled_step: Floats) -> Floats:
        step = self.structure.pack(self.back @ changes @ self.back.T)
        step[..., self.structure.modelled] = modelled_step
        return step
