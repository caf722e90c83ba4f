"""The exact normal likelihood of persons crossed with occasions. The matrices are person, occasion, within.

The larger factor's members ("units") are integrated out one by one, which leaves a two-level covariance V0. The
smaller factor's members ("slots") have indicators Z and the matrix B = L D L', where D holds signs. Then

    D + L' Z' inv(V0) Z L

is the only large matrix that is inverted. Its rounding does not depend on the scale of L, so B may be singular.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import WITHIN
from scalegauge.composite.estimation import ROUGH, fit_saturated
from scalegauge.composite.layouts import Clusters
from scalegauge.composite.likelihoods import LOG_TWO_PI
from scalegauge.composite.likelihoods.contrasts import ContrastInformation
from scalegauge.composite.likelihoods.information import Root, joint_basis, project_outer_levels
from scalegauge.composite.likelihoods.partial_units import PartialTerms, PartialUnits
from scalegauge.composite.likelihoods.three_level import MOST_MATRIX_CELLS, ThreeLevelLikelihood
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.likelihoods.whole_units import WholeTerms, WholeUnits
from scalegauge.composite.sample import Sample
from scalegauge.composite.three_levels import OCCASION, PERSON, Crossing
from scalegauge.data import limits
from scalegauge.errors import InputError
from scalegauge.numerics.groups import renumbered
from scalegauge.numerics.inverses import signed_inverses

MOST_SLOT_MEANS = 8_000  # the slots times the items: the order of the matrix that is inverted
MOST_GAP_WORK = 1_000_000_000_000  # multiplications in one pass over the units with missing answers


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
        self.slot_sizes, whole = np.bincount(slot, weights), (np.bincount(unit, sample.n_missing) == 0)[unit]
        what = f"{layout.levels[self.unit_level]}s with missing answers, at this number of items and occasions"
        most = MOST_MATRIX_CELLS // max(sample.n_items**2, n_slots // 4)
        limits.at_most(most, len(np.unique(unit[sample.n_missing > 0])), what, "Add --missing listwise.")
        rows = slice(None) if whole.all() else np.flatnonzero(sample.n_missing == 0)
        self.whole = WholeUnits(sample.values[rows], unit[rows], slot[rows], weights[rows], whole[rows], n_slots)
        self.partial = (
            None if whole.all() else PartialUnits(sample, np.flatnonzero(~whole), unit, slot, weights, n_slots)
        )
        if self.partial and (work := self.partial.work / MOST_GAP_WORK) > 1:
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


def _turned(blocks: Floats, basis: Floats) -> Floats:
    """basis' M basis for each pair of slots, in a matrix (items, slots, items, slots)."""
    return basis.T @ (basis.T @ blocks.reshape(len(blocks), -1)).reshape(blocks.shape)


class _Covariance:
    """All that does not depend on the mean. `posterior` is the inverse of the large matrix."""

    def __init__(self, data: Crossed, matrices: Floats, eigenvalues: Floats, basis: Floats) -> None:
        self.data, self.matrices, self.basis, self.precision = data, matrices, basis, basis @ basis.T
        whole = WholeTerms(data.whole, eigenvalues, basis, matrices[WITHIN])
        self.terms: list[WholeTerms | PartialTerms] = [whole]
        half, self.unknown = whole.half_precision(), np.zeros_like(basis)
        if data.partial:
            partial = PartialTerms(data.partial, matrices[data.unit_level], matrices[WITHIN], self.precision)
            partial.add_half_precision(half)
            self.terms, self.unknown = [whole, partial], partial.unknown
        self.root, _, self.dual, signs = Root.of(matrices[data.slot_level], matrices[WITHIN])
        (n_items, n_slots), half = half.shape[:2], _turned(half, self.root)
        evidence = half + half.transpose(2, 3, 0, 1)
        del half
        (posterior,), (self.log_determinant,) = signed_inverses(
            evidence.reshape(1, n_items * n_slots, -1), signs.repeat(n_slots)
        )
        self.posterior, self.signed_dual = posterior.reshape(evidence.shape), self.dual * signs
        self.log_determinant += sum(terms.log_determinant for terms in self.terms)
        self.log_determinant -= 2 * data.slot_sizes.sum() * np.linalg.slogdet(basis)[1]
        traced = posterior.reshape(n_items, -1) @ evidence.reshape(n_items, -1).T
        self.by_slot = self.signed_dual @ traced @ self.dual.T  # the diagonal blocks of Z' inv(V) Z, summed
        # (items, slots, 1 + items): the slots' effects in units of L at a mean of zero, and their fall with the mean.
        totals = (sum(terms.slot_totals for terms in self.terms) @ self.root).T[:, :, None]
        self.solved = np.tensordot(self.posterior, np.concatenate([totals, evidence.sum(axis=3) @ self.dual.T], 2), 2)
        self.of_means = self.signed_dual @ self.solved[:, :, 1:].sum(axis=1)

    @cached_property
    def determinant_gradient(self) -> Floats:
        """That by W draws on the other two. With J as in the units' `uncertainty`, they give the sum of (W - E)J."""
        data, precision, posterior = self.data, self.precision, _turned(self.posterior, self.root.T)
        del self.posterior  # which is large, and a fit keeps its evaluation
        by_unit, joint, at_gaps = np.sum([terms.uncertainty(posterior) for terms in self.terms], axis=0)
        by_unit, joint = precision @ by_unit @ precision, joint + np.einsum("atbt,t->ab", posterior, data.slot_sizes)
        explained = by_unit @ self.matrices[data.unit_level] + self.by_slot @ self.matrices[data.slot_level]
        by_row = (
            data.slot_sizes.sum() * precision
            + joint
            - (precision @ (self.unknown + at_gaps) + 2 * explained) @ precision
        )
        gradient = self.in_order(np.array([by_unit, by_row]), self.by_slot)
        return (gradient + gradient.swapaxes(1, 2)) / -4

    def in_order(self, by_unit_and_row: Floats, by_slot: Floats) -> Floats:
        ordered = np.empty_like(self.matrices)
        ordered[self.data.unit_level], ordered[WITHIN] = by_unit_and_row
        ordered[self.data.slot_level] = by_slot
        return ordered


class CrossedEvaluation:
    def __init__(self, covariance: _Covariance, mean: Floats) -> None:
        self.covariance, self.mean, self.data = covariance, mean, covariance.data
        solved = (covariance.solved @ np.append(1, -mean)).T
        self.pulls, self.slot_effects = (
            solved @ covariance.signed_dual.T,
            solved @ (covariance.matrices[WITHIN] @ covariance.root).T,
        )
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
        return self.data.information(covariance.matrices, covariance.basis, covariance.of_means)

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
