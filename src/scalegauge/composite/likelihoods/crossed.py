"""The exact normal likelihood of persons crossed with occasions. The matrices are person, occasion, within.

The larger factor's members ("units") are integrated out one by one, which leaves a two-level covariance V0. The
smaller factor's members ("slots"), with indicators Z and matrix B, then have estimated means with covariance

    inv(Z' inv(V0) Z) + I (x) B,

the only large matrix that is inverted. B itself is never inverted, so it may be singular.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import WITHIN
from scalegauge.composite.estimation import ROUGH, fit_saturated
from scalegauge.composite.layouts import Clusters
from scalegauge.composite.likelihoods import LOG_TWO_PI
from scalegauge.composite.likelihoods.contrasts import ContrastInformation
from scalegauge.composite.likelihoods.information import joint_basis, project_outer_levels
from scalegauge.composite.likelihoods.partial_units import PartialTerms, partial_blocks
from scalegauge.composite.likelihoods.three_level import ThreeLevelLikelihood
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.likelihoods.whole_units import WholeTerms, WholeUnits
from scalegauge.composite.sample import Sample
from scalegauge.composite.three_levels import OCCASION, PERSON, Crossing
from scalegauge.data import limits
from scalegauge.errors import InputError
from scalegauge.numerics.groups import group_sums, renumbered

MOST_SLOT_MEANS = 3_000  # the slots times the items: the order of the matrix that is inverted
MOST_GAP_WORK = 10_000_000_000  # multiplications in one pass over the units with missing answers


class Crossed(ThreeLevelLikelihood):
    """Weighted persons are the units, however few they are."""

    layout: Crossing

    def __init__(self, sample: Sample, layout: Crossing) -> None:
        super().__init__(sample, layout)
        few_persons = layout.shape[PERSON] < layout.shape[OCCASION] and layout.sampling_weights is None
        self.unit_level, self.slot_level = (OCCASION, PERSON) if few_persons else (PERSON, OCCASION)
        unit, slot, n_slots = (
            layout.codes[self.unit_level],
            layout.codes[self.slot_level],
            layout.shape[self.slot_level],
        )
        what = f"{'persons (and more occasions still)' if few_persons else 'occasions'} with {sample.n_items} items"
        limits.at_most(MOST_SLOT_MEANS // sample.n_items, n_slots, what, "Give --time coarser occasions, or omit it.")
        self.largest, weights = layout.counts[self.unit_level].max(), layout.row_weights
        self.n_answers = weights @ (sample.n_items - sample.n_missing)
        whole = (np.bincount(unit, sample.n_missing) == 0)[unit]
        self.whole = WholeUnits(sample.values[whole], unit[whole], slot[whole], weights[whole], n_slots)
        self.blocks = [] if whole.all() else list(partial_blocks(sample, np.flatnonzero(~whole), unit, slot, weights))
        self.unanswered = np.flatnonzero(group_sums(slot, ~sample.missing, n_slots) == 0)
        work = sum(len(block.units) * sample.n_items * len(block.places) ** 2 for block in self.blocks) / MOST_GAP_WORK
        if work > 1:
            raise InputError(
                f"With this many persons, occasions and items, missing answers take {work:.1f} times the work that "
                "is the limit. Add --missing listwise, or give --time coarser occasions."
            )

    def resampled(self, rng: np.random.Generator) -> "Crossed":
        """Persons are drawn with replacement, and the occasions get new normal effects in the place of their own."""
        sample, layout, (person, occasion) = self.sample, self.layout, self.layout.codes
        effects, root = self._occasions
        counts = np.bincount(
            rng.integers(layout.shape[PERSON], size=layout.shape[PERSON]), minlength=layout.shape[PERSON]
        )
        rows = np.arange(len(person)).repeat(counts[person])
        copies = np.arange(len(rows)) - np.searchsorted(rows, rows)
        shifts = rng.standard_normal(effects.shape) @ root - effects
        values = (sample.values[rows] + shifts[occasion[rows]]) * ~sample.missing[rows]
        weights = None if layout.sampling_weights is None else layout.sampling_weights[rows]
        drawn = Crossing((counts.cumsum() - counts)[person[rows]] + copies, renumbered(occasion[rows])[0], weights)
        return Crossed(replace(sample, values=values, missing=sample.missing[rows]), drawn)

    @cached_property
    def _occasions(self) -> tuple[Floats, Floats]:
        """Their effects under the saturated model, and a root of their covariance."""
        point = fit_saturated(self, ROUGH, fit_saturated(self.two_level, ROUGH).point).point
        assert isinstance(point.evaluation, CrossedEvaluation)
        values, vectors = np.linalg.eigh(point.matrices[OCCASION])
        return point.evaluation.effects[OCCASION], (vectors * np.sqrt(np.maximum(values, 0))).T

    @cached_property
    def by_occasion(self) -> Clusters:
        return Clusters(self.layout.codes[OCCASION], self.layout.sampling_weights)

    def __call__(self, mean: Floats, matrices: Floats) -> "CrossedEvaluation | None":
        found = joint_basis(matrices[self.unit_level], matrices[WITHIN])
        if found is None or not 1 + self.largest * found[0][0] > 1e-6:
            return None
        try:
            return CrossedEvaluation(_Covariance(self, matrices, *found), mean)
        except np.linalg.LinAlgError:
            return None


def _inverse(blocks: Floats) -> tuple[Floats, float]:
    """The inverse and the log-determinant of a matrix (slots, items, slots, items), which is overwritten."""
    root, failed = dpotrf(blocks.reshape(len(blocks) * blocks.shape[1], -1).T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError
    log_determinant = 2 * np.log(root.diagonal()).sum()
    upper = dpotri(root, overwrite_c=True)[0]
    inverse = np.add(upper, upper.T, order="C")
    inverse.flat[:: len(inverse) + 1] = upper.diagonal()
    return inverse.reshape(blocks.shape), log_determinant


class _Covariance:
    """All that does not depend on the mean."""

    def __init__(self, data: Crossed, matrices: Floats, eigenvalues: Floats, basis: Floats) -> None:
        self.data, self.matrices, self.basis, self.slot_matrix = data, matrices, basis, matrices[data.slot_level]
        self.whole = WholeTerms(data.whole, eigenvalues, basis, matrices[WITHIN])
        self.partial: list[PartialTerms] = []
        pulls = self.whole.slot_pulls
        if data.blocks:
            precision, pulls = self.whole.slot_precision(), pulls.copy()
            own = matrices[data.unit_level], matrices[WITHIN]
            self.partial = [PartialTerms(block, *own, precision, pulls) for block in data.blocks]
            # An item that nobody answered in a slot has a mean there of all but infinite variance.
            precision.reshape(pulls.size, -1)[data.unanswered, data.unanswered] = 1e-14
            covariance, of_precision = _inverse(precision)
        else:
            covariance, of_precision = self.whole.slot_covariance()
        self.slot_means = (covariance.reshape(pulls.size, -1) @ pulls.ravel()).reshape(pulls.shape)
        np.einsum("tatb->tab", covariance)[...] += self.slot_matrix
        self.marginal, of_covariance = _inverse(covariance)  # Z' inv(V) Z
        self.terms: list[WholeTerms | PartialTerms] = [self.whole, *self.partial]
        self.log_determinant = of_precision + of_covariance + sum(terms.log_determinant for terms in self.terms)

    @cached_property
    def determinant_gradient(self) -> Floats:
        by_unit_and_row = self.whole.precisions(self.slot_matrix, self.marginal)
        if self.partial:
            matrix, shape = self.slot_matrix, self.marginal.shape
            posterior = -matrix @ (self.marginal.reshape(-1, len(matrix)) @ matrix).reshape(*shape[:2], -1)
            np.einsum("tatb->tab", posterior.reshape(shape))[...] += matrix
            for terms in self.partial:
                by_unit_and_row += terms.precisions(posterior.reshape(self.slot_means.size, -1))
        return self.in_order(by_unit_and_row, np.einsum("tatb->ab", self.marginal)) / -2

    def in_order(self, by_unit_and_row: Floats, by_slot: Floats) -> Floats:
        ordered = np.empty_like(self.matrices)
        ordered[self.data.unit_level], ordered[WITHIN] = by_unit_and_row
        ordered[self.data.slot_level] = by_slot
        return ordered


class CrossedEvaluation:
    def __init__(self, covariance: _Covariance, mean: Floats) -> None:
        self.covariance, self.mean, self.data = covariance, mean, covariance.data
        deviations = covariance.slot_means - mean
        self.pulls = (covariance.marginal.reshape(deviations.size, -1) @ deviations.ravel()).reshape(deviations.shape)
        self.slot_effects = self.pulls @ covariance.slot_matrix
        forms, fitted = zip(*(terms.fitted(mean + self.slot_effects) for terms in covariance.terms), strict=True)
        self._fitted = covariance.in_order(sum(fitted[1:], fitted[0]), self.pulls.T @ self.pulls)
        form = sum(forms) + np.vdot(self.pulls, self.slot_effects)
        self.value = -float(self.data.n_answers * LOG_TWO_PI + covariance.log_determinant + form) / 2
        self.mean_gradient = self.pulls.sum(axis=0)

    def at(self, mean: Floats) -> "CrossedEvaluation":
        """The same matrices with another mean, which costs little."""
        return CrossedEvaluation(self.covariance, mean)

    @property
    def determinant_gradient(self) -> Floats:
        return self.covariance.determinant_gradient

    @property
    def gradient(self) -> Floats:
        return self.determinant_gradient + self._fitted / 2

    @cached_property
    def information(self) -> ContrastInformation:
        covariance = self.covariance
        return self.data.information(covariance.matrices, covariance.basis, covariance.marginal.sum(axis=0).sum(axis=1))

    @cached_property
    def effects(self) -> list[Floats]:
        """The posterior means of the persons' and of the occasions' effects, each (members, items)."""
        of_units = np.empty((self.data.layout.shape[self.data.unit_level], len(self.mean)))
        for terms in self.covariance.terms:
            of_units[terms.data.units] = terms.effects(self.mean + self.slot_effects)
        return [of_units, self.slot_effects] if self.data.unit_level == PERSON else [self.slot_effects, of_units]

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        """(persons + occasions, k). No units are strictly independent here, but these nearly are.

        Given the occasions' effects, the persons carry the derivatives by the mean and by their own and the within
        matrix. Given the persons' effects, the occasions carry that by theirs.
        """
        is_occasion = (np.arange(3) == OCCASION)[:, None, None]
        by_person = self._scores_of(PERSON, means, matrices * ~is_occasion)
        return np.concatenate([by_person, self._scores_of(OCCASION, 0 * means, matrices * is_occasion)])

    def _scores_of(self, level: int, means: Floats, matrices: Floats) -> Floats:
        sample, layout, levels = self.data.sample, self.data.layout, [level, WITHIN]
        values = (sample.values - self.effects[1 - level][layout.codes[1 - level]]) * ~sample.missing
        given = TwoLevel(replace(sample, values=values), self.data.by_occasion if level else layout.clusters)
        evaluation = given(self.mean, project_outer_levels(self.covariance.matrices[levels]))
        assert evaluation is not None
        scores = evaluation.scores(means, matrices[:, levels])
        # What the uncertainty of the other effects adds is small, and is shared out by size.
        rest = means @ self.mean_gradient + np.tensordot(matrices, self.gradient, 3) - scores.sum(axis=0)
        return scores + np.outer(layout.counts[level] / layout.n_rows, rest)
