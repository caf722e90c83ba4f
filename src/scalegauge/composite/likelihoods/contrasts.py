"""Independent normal contrasts: their information, which stands in for that of three levels, and their likelihood."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.layouts import Contrasts
from scalegauge.composite.likelihoods import Likelihood, Scoring
from scalegauge.composite.likelihoods.information import add_block, dense_step, semidefinite_part
from scalegauge.composite.parameters import Matrices, Structure

SWEEPS = 3


@dataclass(frozen=True)
class ContrastInformation:
    """It is close to exact for a balanced design. A structure is saturated at all levels or at none."""

    contrasts: Contrasts
    matrices: Floats
    of_means: Floats
    is_degenerate: bool
    is_exact: bool

    @cached_property
    def _precisions(self) -> Floats:
        values, vectors = np.linalg.eigh(np.einsum("cl,lab->cab", self.contrasts.mixes, self.matrices))
        return vectors / np.maximum(np.abs(values), 1e-12)[:, None, :] @ vectors.swapaxes(1, 2)

    def scoring(self, structure: Structure, at: Matrices, semidefinite: bool = False) -> Scoring:
        if structure.saturated:
            return partial(self._saturated_step, structure, semidefinite)
        unit, information = np.eye(structure.n_items), np.zeros((structure.size, structure.size))
        by_level = [structure.derivatives(at, level, unit) for level in range(structure.n_levels)]
        for df, mix, precision in zip(self.contrasts.df, self.contrasts.mixes, self._precisions, strict=True):
            mixed = [
                (labels, left, right * share)
                for (labels, left, right), share in zip(by_level, mix, strict=True)
                if share
            ]
            labels, left, right = map(np.concatenate, zip(*mixed, strict=True))
            turned = precision @ right.T
            across = left @ turned
            add_block(
                information, labels, labels, df * ((left @ precision @ left.T) * (right @ turned) + across * across.T)
            )
        return partial(dense_step, information, structure.constraints)

    @cached_property
    def _bases(self) -> list[tuple[Floats, Floats]]:
        """For each level: a basis in which its information is all but the identity, and the inverse of that basis."""
        found = []
        for weights in self.contrasts.df * self.contrasts.mixes.T**2 / 2:
            root = np.linalg.cholesky(np.tensordot(weights / weights.sum(), self._precisions, 1))
            whitened = np.linalg.solve(root, np.linalg.solve(root, self._precisions).swapaxes(1, 2))
            axes = np.linalg.eigh(np.tensordot(weights, whitened @ whitened, 1))[1]
            scale = (weights @ np.einsum("ak,cab,bk->ck", axes, whitened, axes) ** 2) ** 0.25
            basis = root @ axes * scale
            found.append((basis, np.linalg.inv(basis)))
        return found

    def _saturated_step(
        self, structure: Structure, semidefinite: bool, gradient: Floats, room: Floats | None
    ) -> Floats:
        """A few sweeps over the levels, each solved for given the others, and within its cone if `semidefinite`."""
        gradients = np.moveaxis(structure.residual_gradient(gradient), -3, 0)
        df, mixes, changes = self.contrasts.df, self.contrasts.mixes, np.zeros(gradients.shape)
        precisions = self._precisions[:, None] if gradient.ndim > 1 else self._precisions
        for level in [*range(len(changes))][::-1] * SWEEPS:
            basis, inverse = self._bases[level]
            moved = precisions @ np.einsum("cl,l...->c...", mixes, changes) @ precisions
            left = gradients[level] - np.einsum("c,c...->...", df * mixes[:, level] / 2, moved)
            target = basis.T @ (self.matrices[level] + changes[level]) @ basis + inverse @ left @ inverse.T
            target = semidefinite_part(target) if semidefinite and level < len(changes) - 1 else target
            changes[level] = inverse.T @ target @ inverse - self.matrices[level]
        return structure.pack(np.moveaxis(changes, 0, -3))


class Wishart(Likelihood):
    """Of contrasts whose covariances are just what `matrices` imply: a stand-in for data, at no cost for each row."""

    def __init__(self, contrasts: Contrasts, matrices: Floats) -> None:
        self.contrasts, self.squares = contrasts, np.einsum("cl,lab->cab", contrasts.mixes, matrices)

    def __call__(self, mean: Floats, matrices: Floats) -> "_Evaluation | None":
        try:
            return _Evaluation(self, matrices)
        except np.linalg.LinAlgError:
            return None


class _Evaluation:
    mean_gradient = np.empty(0)

    def __init__(self, data: Wishart, matrices: Floats) -> None:
        df, mixes = data.contrasts.df, data.contrasts.mixes
        covariances = np.einsum("cl,lab->cab", mixes, matrices)
        log_roots, precisions = np.log(np.linalg.cholesky(covariances).diagonal(0, 1, 2)), np.linalg.inv(covariances)
        self.value = -float(df @ (log_roots.sum(axis=1) + (precisions * data.squares).sum(axis=(1, 2)) / 2))
        self.determinant_gradient = np.einsum("lc,cab->lab", df * mixes.T / -2, precisions)
        fitted = np.einsum("lc,cab->lab", df * mixes.T / 2, precisions @ data.squares @ precisions)
        self.gradient = self.determinant_gradient + fitted
        self.information = ContrastInformation(data.contrasts, matrices, np.empty((0, 0)), False, True)

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        raise NotImplementedError
