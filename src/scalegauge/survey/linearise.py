"""Taylor linearisation through the weighting and through a fitted model.

A unit's influence on an estimate is the estimate's derivative in the number of times that the unit counts. The design
variance of the total influence is the estimate's variance. For k subgroups the influences form

    own + basis @ loadings          (units x k)

where `own` has one entry a row, and the basis has a column for each fitted quantity: a model's parameter, a raking
factor, a cell's response rate. The sum is dense, so it is never formed, and thousands of subgroups cost little more
than one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats
from scalegauge.numerics.matrices import Matrix, compact, dense
from scalegauge.survey.design import Design, Domains, ratio_or_zero
from scalegauge.survey.estimates import Spread
from scalegauge.survey.weighting import Weighting

FEW_ROWS = 500  # up to here, squaring the rows themselves is cheaper than going through their cross-products


@dataclass(frozen=True)
class Influence:
    """Each unit's influence on k estimates."""

    own: Matrix  # units x k
    loadings: Floats  # the basis's columns x k


@dataclass(frozen=True)
class _Squares:
    """One sum of squares in a variance: that of `of_own(own) + of_basis @ loadings`."""

    of_own: Callable[[Matrix], Matrix]
    of_basis: Matrix
    sign: float = 1.0

    @cached_property
    def _gram(self) -> Matrix:
        return self.of_basis.T @ self.of_basis

    def __call__(self, influence: Influence) -> Spread:
        own, loadings = self.of_own(influence.own), influence.loadings
        if not len(loadings):
            return Spread.of(own) * self.sign
        if own.shape[0] <= FEW_ROWS:
            return Spread.of(own + self.of_basis @ loadings) * self.sign
        shared = 2 * (self.of_basis.T @ own) + self._gram @ loadings
        return (Spread.of(own) + Spread.of(loadings, shared)) * self.sign


class Linearisation:
    """The variances of estimates under one design and one weighting.

    `scores` (units x parameters, weighted) are those of a model that the estimates depend on.
    """

    def __init__(self, design: Design, weighting: Weighting, scores: sparse.sparray | None = None) -> None:
        units = len(weighting.final)
        scores = sparse.csr_array((units, 0)) if scores is None else scores
        self._weights = _WeightDerivatives(weighting)
        self._gathered_scores = self._weights.gather @ scores

        def after_scores(columns: sparse.sparray) -> Matrix:
            return compact(sparse.hstack([scores, columns], format="csr"))

        basis = after_scores(self._weights.if_responding + self._weights.if_sampled)
        self._design, self._basis = design, basis
        if design.replicates:
            self._squares = [_Squares(design.replicates.shifts, design.replicates.shifts(basis))]
        else:
            added, taken = design.roots()
            self._squares = [_Squares(added.dot, added @ basis), _Squares(taken.dot, taken @ basis, -1)]
        # The finite population correction removes sampling error only. Who responds, and what they answer, is still
        # left to chance in a census.
        self._finite = []
        if (fractions := design.fractions).any():
            chance = _nonresponse_root(design, weighting)
            if chance.count_nonzero():
                self._finite.append(_Squares(chance.dot, chance @ after_scores(self._weights.if_responding)))
            if scores.shape[1]:
                model = after_scores(sparse.csr_array(self._weights.if_sampled.shape))
                self._finite.append(_Squares(lambda own: 0 * own, model * np.sqrt(fractions)[:, None]))

    def influence(self, own: Matrix, loadings: Floats | None = None) -> Influence:
        """Add the weighting's part to the influence `own + scores @ loadings`, which took the weights as fixed."""
        loadings = np.zeros((0, own.shape[1])) if loadings is None else loadings
        sums = dense(self._weights.gather @ own) + self._gathered_scores @ loadings
        return Influence(own, np.vstack([loadings, self._weights.mix @ sums]))

    def spread(self, influence: Influence, domains: Domains | None = None) -> Spread:
        """The estimates' covariance. `domains` are the subgroups that they are of."""
        spread = sum((squares(influence) for squares in self._squares[1:]), self._squares[0](influence))
        if self._design.lonely in ("adjust", "average") and self._design.layout.lonely.any():
            spread = self._with_lonely_psus(spread, influence, domains)
        return sum((squares(influence) for squares in self._finite), spread)

    def _with_lonely_psus(self, spread: Spread, influence: Influence, domains: Domains | None) -> Spread:
        """Only the strata that a subgroup reaches count. Through fitted weights or a model it reaches them all."""
        layout, loadings = self._design.layout, influence.loadings
        if domains is None or len(loadings):
            reached = np.ones((len(layout.sizes), 1))
        else:
            reached = self._design.psus_reached(domains).T.sign().tocsr()
        if self._design.lonely == "average":
            return spread.scaled(np.sqrt(ratio_or_zero(reached.sum(axis=0), ~layout.lonely @ reached)))
        lonely = np.flatnonzero(layout.lonely)
        of_lonely = Domains(layout.stratum[layout.psu], len(layout.sizes)).columns(np.ones(len(layout.psu))).T[lonely]
        totals = dense(of_lonely @ influence.own) + of_lonely @ self._basis @ loadings
        mean = ratio_or_zero(influence.own.sum(axis=0) + self._basis.sum(axis=0) @ loadings, layout.sizes @ reached)
        deviations = (totals - mean) * dense(reached[lonely]) * np.sqrt(1 - layout.fraction[lonely, None])
        return spread + Spread.of(deviations)

    def finite_spread(self, influence: Influence) -> Spread | None:
        """The part of an observed outcome's `spread` that replicates cannot see, if the population is finite."""
        return self._finite[0](influence) if self._finite else None


def _nonresponse_root(design: Design, weighting: Weighting) -> sparse.csr_array:
    """(terms, units): the squared terms sum to the variance that the finite population correction must not remove.

    Whole PSUs may refuse, and then single units in the others.
    """
    psus, fractions = Domains(design.layout.psu, len(design.layout.stratum)), design.fractions
    sampled, responding = psus.sums(weighting.base > 0), psus.sums(weighting.final > 0)
    of_psu = np.count_nonzero(responding) / np.count_nonzero(sampled) if sampled.max() > 1 else 1
    of_units = sparse.diags_array(np.sqrt(fractions * np.maximum(of_psu - weighting.response_chances, 0)))
    of_psus = [psus.columns(np.sqrt(fractions * (1 - of_psu))).T] if of_psu < 1 else []
    return sparse.vstack([of_units, *of_psus], format="csr")


class _WeightDerivatives:
    """The weighting adds `(if_responding + if_sampled) @ mix @ gather @ u` to an influence u at fixed weights."""

    def __init__(self, weighting: Weighting) -> None:
        plan, base, final = weighting.plan, weighting.base, weighting.final
        nothing = sparse.csr_array((len(base), 0))
        responding, sampled, gathered = [nothing], [nothing], [nothing]

        def add(if_responding: Matrix, if_sampled: Matrix | None, gather: Matrix) -> None:
            responding.append(sparse.csr_array(if_responding))
            sampled.append(sparse.csr_array(gather.shape if if_sampled is None else if_sampled))
            gathered.append(sparse.csr_array(gather))

        free, used = ~weighting.capped, final > 0
        if known := plan.constraints:
            levels = known.levels[known.combination]
            add(-levels * final[:, None], None, levels * free[:, None])
            counted = base * (plan.replace_nonrespondents or plan.responded) * (known.total is None)
            add(np.zeros((len(base), 1)), ratio_or_zero(counted, counted.sum())[:, None], np.ones((len(base), 1)))
            add(-(used / used.sum())[:, None], None, weighting.capped[:, None] * 1.0)
        if cells := plan.cells:
            add(-_shares(cells, base * plan.responded), _shares(cells, base), cells.columns(free))
        self.if_responding = sparse.hstack(responding, format="csr")
        self.if_sampled = sparse.hstack(sampled, format="csr")
        self.gather = sparse.hstack(gathered, format="csr").T.tocsr()
        self.mix = self._after_raking(len(known.shares)) if known else sparse.eye_array(self.gather.shape[0])

    def _after_raking(self, margins: int) -> sparse.sparray:
        """Regress on the margins. The cap and the cells then act on the residuals, and the total on the whole."""
        crossed = (self.gather @ self.if_responding[:, :margins]).toarray()
        inverse = np.linalg.pinv(-crossed[:margins], rtol=1e-11, hermitian=True)
        residual = crossed[margins:] @ inverse
        residual[0] = 0
        blocks = [[sparse.csr_array(inverse), None], [sparse.csr_array(residual), sparse.eye_array(len(residual))]]
        return sparse.block_array(blocks, format="csr")


def _shares(cells: Domains, weights: Floats) -> sparse.sparray:
    return cells.columns(ratio_or_zero(weights, cells.spread(cells.sums(weights))))
