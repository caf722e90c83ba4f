"""How each independent unit moves a few smooth functions of a fit: the sandwich, without the information matrix."""

from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.fitting import Point
from scalegauge.numerics.inverses import eigh

# Observed information this far from the expected is an artefact of few clusters, and makes a poor bread.
PLAUSIBLE_CURVATURE = (0.4, 2.5)
NEAR_DUPLICATES = 1e-5  # below this eigenvalue of the items, differences of gradients are mostly rounding
LAST_STEP = 0.01  # of error in a variance: one more step leaves so little of it that it needs no check
MANY_UNITS, SOLVED = 1000, 0.01  # the second bounds the relative error of a standard error


@dataclass(frozen=True)
class Influence:
    """For k functions of the parameters.

    Attributes:
        by_unit: (units, k). Its cross-product is the cluster-robust covariance.
        model_vcov: (k, k), from the expected information.
        release: (k,): how far one scoring step would move them if no bound held. Zero when none does.
    """

    by_unit: Floats
    model_vcov: Floats
    release: Floats

    def __getitem__(self, functions: slice) -> "Influence":
        return Influence(self.by_unit[:, functions], self.model_vcov[functions, functions], self.release[functions])


def influence(point: Point, gradients: Floats, design_effect: float = 1.0, may_misfit: bool = True) -> Influence:
    """`gradients` are those of the functions at `point`, as `Covariances.gradients` gives them."""
    structure = point.structure
    by_own, by_thresholds = gradients[:, : structure.size], gradients[:, structure.size :]
    gradients = np.concatenate([np.zeros((len(by_own), len(point.mean))), by_own], 1)
    if point.problem.likelihood.is_least_squares:  # which has no covariance of its own to set beside the sandwich
        expected = point.solve(gradients)
        terms = point.evaluation.scores(by_thresholds, structure.push_forward(point.at, expected))
        return Influence(terms, terms.T @ terms, expected @ point.gradient)
    # Where answers are missing or the model may be wrong, only the observed information gives a valid sandwich.
    may_differ = (structure.n_factors and may_misfit) or not point.evaluation.information.is_exact
    may_differ = may_differ and eigh(point.matrices[-1])[0][0] > NEAR_DUPLICATES
    expected = (point.solve_roughly if may_differ else point.solve)(gradients)
    may_differ = may_differ and bool(np.isfinite(expected).all())
    if (by_unit := _scores_if_solved(point, gradients, expected) if may_differ else point.scores(expected)) is None:
        # An error variance is a small difference of two functions, so it is uncorrelated ones that are solved for.
        unit = whitening(gram := expected @ gradients.T, 1e-10)
        expected, observed = (gram @ unit.T @ own for own in _refine(point, unit @ gradients, unit @ expected))
        by_unit = point.scores(observed)
    vcov = _symmetric(expected @ gradients.T) * design_effect
    return Influence(by_unit, vcov, expected @ point.gradient)


def _scores_if_solved(point: Point, gradients: Floats, first: Floats) -> Floats | None:
    """With many units the `first` solutions are often right already. One pass over the rows tries them all at once."""
    if len(point.problem.likelihood.layout.unit_weights) < MANY_UNITS:
        return None
    mix = (unit := whitening(first @ gradients.T)).sum(axis=0)
    if not (found := point.probe(mix @ first, first)):
        return None
    residual = mix @ gradients - found[0]
    # What lies outside the solutions' span changes a variance only by its square.
    inside, whole = np.abs(unit @ first @ residual).max(initial=0), point.solve_roughly(residual) @ residual
    return found[1] if inside < SOLVED and whole <= 1e-3 * len(unit) else None


def _refine(point: Point, gradients: Floats, first: Floats) -> tuple[Floats, Floats]:
    """Solve with the expected and the observed information in a growing space, spanned by preconditioned residuals.

    The functions have variances of 1 by the `first` solutions.
    """
    space = by_observed = by_expected = np.empty((0, gradients.shape[1]))
    fresh, solutions = first, (first, first)
    for _ in range(25):
        if not len(fresh):
            break
        fresh = fresh / np.sqrt(np.vecdot(fresh, fresh))[:, None]
        products = point.information_times(fresh)
        if not np.isfinite(products).all():
            break
        space = np.concatenate([space, fresh])
        by_observed, by_expected = (
            np.concatenate([by_observed, products[0]]),
            np.concatenate([by_expected, products[1]]),
        )
        unit = whitening(space @ by_expected.T)
        curvatures, axes = eigh(_symmetric(unit @ space @ by_observed.T @ unit.T))
        targets = gradients @ space.T @ unit.T
        mix, by_bread = targets @ unit, by_expected
        solutions = (mix @ space, mix @ space)
        if PLAUSIBLE_CURVATURE[0] < curvatures.min(initial=1) and curvatures.max(initial=1) < PLAUSIBLE_CURVATURE[1]:
            mix, by_bread = targets @ (axes / curvatures) @ axes.T @ unit, by_observed
            solutions = (solutions[0], mix @ space)
        residuals = gradients - mix @ by_bread
        fresh = point.solve_roughly(residuals)
        # This is, near enough, the relative error that is left in a variance.
        left = np.vecdot(fresh, residuals)
        if by_bread is by_observed and left.max() <= LAST_STEP:
            return solutions[0], solutions[1] + fresh
        fresh = fresh[left > 3e-3]
    return solutions


def _symmetric(matrix: Floats) -> Floats:
    return (matrix + matrix.T) / 2


def whitening(gram: Floats, least: float = 1e-4) -> Floats:
    """Rows that combine the spanning vectors into orthonormal ones, leaving out those that repeat others.

    By default, the `least` eigenvalue that counts lies well above the error of the differences.
    """
    scale = np.sqrt(np.abs(gram.diagonal())) + 1e-150
    values, vectors = eigh(_symmetric(gram) / np.outer(scale, scale))
    kept = values > least
    return (vectors[:, kept] / np.sqrt(values[kept])).T / scale
