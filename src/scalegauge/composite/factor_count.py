"""How many factors do the data need, at each level?

A factor is added while the others clearly fail, and it is more than a trifle or than one pair of items. The tests allow
for the level's sampling error, for categories and gaps, and for the heavy tails of the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import WITHIN
from scalegauge.composite.dimensions import MeanSquares, Scree, effective_df
from scalegauge.composite.exploratory import FactorProblem, FactorSolution, Misfit
from scalegauge.composite.fitting import Point
from scalegauge.composite.layouts import Anova
from scalegauge.numerics.inverses import inverse

SCREENING = 0.05  # the level at which one factor's misfit starts the search
LEVEL = 0.01  # of each test for a further factor
LEAST_GAIN = 0.0003  # in reliability, from a factor that parallel analysis does not find. Many such add up
PAIR_SHARE = 0.75  # a pair of items that removes this much of the misfit that a factor would, is all of that factor
MOST_MINOR = 16  # factors and pairs beyond those of the parallel analysis
TAIL_ROWS = 2000


class FactorTests:
    """Tests of the saturated fit's covariances, one level at a time."""

    def __init__(self, saturated: Point, anova: Anova, squares: MeanSquares, weights: Floats) -> None:
        likelihood = saturated.problem.likelihood
        self.sample, self.matrices, self.weights = likelihood.sample, squares.matrices, weights
        self.noise, self.df = squares.noise, np.maximum(effective_df(anova, self.sample.coverage), 1)
        # Cutting a response into categories is much like adding an error to it.
        blur = np.diag(self.sample.coverage.diagonal() / likelihood.coverage.diagonal() - 1)
        self.blur = blur * (np.arange(len(self.df)) == len(self.df) - 1)[:, None, None]

    def heavy_tails(self, metric: Floats) -> float:
        """By how much the products of two items' residuals vary more than normal ones would."""
        is_whole = self.sample.n_missing <= np.median(self.sample.n_missing)
        rows = np.flatnonzero(is_whole)
        residuals = self.sample.values[rows[:: len(rows) // TAIL_ROWS + 1]] @ metric
        residuals /= np.sqrt(np.mean(residuals**2, axis=0)) + 1e-150
        fourth, second = (own.T @ own / len(own) for own in (residuals**2, residuals))
        apart = ~np.eye(len(metric), dtype=bool)
        return max(float(fourth[apart].sum() / (1 + 2 * second[apart] ** 2).sum()), 1.0)

    def p(self, level: int, chi_square: float, df: int, metric: Floats) -> float:
        """The noise is itself estimated, which matters in small clusters."""
        share = np.vdot(metric, self.noise[level]) / len(metric)
        chi_square /= 1 + self.df[level] / self.df[WITHIN] * share**2
        if df < 1 or chdtrc(df, max(chi_square, 0)) > 0.1:  # a perfect fit may round to below zero
            return 1.0
        return float(chdtrc(df, chi_square / self.heavy_tails(metric)))

    def rejects(self, level: int, implied: Floats, n_parameters: int, significance: float) -> bool:
        """Whether a model's matrix, with that many parameters of the level's own, misses the data's."""
        metric = inverse(implied + self.noise[level] + self.blur[level] + 1e-8 * np.eye(len(implied)))
        left, df = metric @ (self.matrices[level] - implied), len(metric) * (len(metric) + 1) // 2 - n_parameters
        return self.p(level, self.df[level] * np.vdot(left, left.T) / 2, df, metric) < significance

    def trial(self, level: int, problem: FactorProblem) -> "Trial":
        return Trial(self, level, problem.solved(self.matrices[level]))

    def needed(self, level: int, pairs: tuple[tuple[int, int], ...], scree: Scree) -> FactorProblem:
        first = FactorProblem(max(scree.n_components - 1, 1), self.noise[level], self.df[level], pairs)
        found, n_items = self.trial(level, first), self.sample.n_items
        for _ in range(1 + MOST_MINOR):
            n_factors = found.problem.n_factors + 1
            is_major = n_factors <= scree.n_components
            if n_factors > n_items / 2 or found.p >= LEVEL:
                break
            paired = None if is_major else found.with_pair()
            if paired and paired.stands_apart:
                paired = None
            elif not is_major and n_factors > n_items / 3:
                break
            more = self.trial(level, replace(found.problem, n_factors=n_factors))
            if not is_major and more.reliability < found.reliability + LEAST_GAIN:
                break
            by_factor = found.misfit.chi_square - more.misfit.chi_square
            is_pair = paired and found.misfit.chi_square - paired.misfit.chi_square >= PAIR_SHARE * by_factor
            found = paired if paired and is_pair else more
        return replace(found.problem, pairs=pairs)


@dataclass(frozen=True)
class Trial:
    """Some factors of one level."""

    tests: FactorTests
    level: int
    solution: FactorSolution

    @property
    def problem(self) -> FactorProblem:
        return self.solution.problem

    @cached_property
    def misfit(self) -> Misfit:
        return self.solution.misfit(self.tests.blur[self.level])

    @cached_property
    def p(self) -> float:
        return self.tests.p(self.level, self.misfit.chi_square, self.misfit.df, self.misfit.metric)

    @property
    def reliability(self) -> float:
        """Of the sum at this level, with its sampling error."""
        weights, observed = self.tests.weights, self.tests.matrices[self.level] + self.problem.noise
        error = self.solution.residuals + self.problem.noise
        return float(1 - weights @ error @ weights / max(weights @ observed @ weights, 1e-150))

    def with_pair(self) -> "Trial | None":
        """With a covariance for the two items that clearly share more than the factors explain, if any do."""
        signs = np.sign(self.tests.weights)
        first, second = np.triu_indices(len(signs), 1)
        shared = (self.misfit.by_pair * np.outer(signs, signs))[first, second]
        if self.misfit.df < 1:
            return None
        pairs = [(int(first[at]), int(second[at])) for at in np.argsort(-shared, kind="stable")[:2] if shared[at] > 0]
        trials = [
            self.tests.trial(self.level, replace(self.problem, pairs=(*self.problem.pairs, pair)))
            for pair in pairs
            if pair not in self.problem.pairs
        ]
        # Among four items, the other two fit just as well. Of such pairs the closer one is the likelier cause.
        best = min(
            trials, key=lambda own: (round(own.misfit.chi_square * (own.misfit.df > 1)), -own.closeness), default=None
        )
        removed = self.misfit.chi_square - best.misfit.chi_square if best else 0.0
        return best if self.tests.p(self.level, removed, 1, self.misfit.metric) < LEVEL / len(first) else None

    @property
    def stands_apart(self) -> bool:
        """The last pair's items share more with each other alone than with the rest, as a subscale's would."""
        return bool(abs(self.solution.parameters[-1]) > self.closeness / 2)

    @property
    def closeness(self) -> float:
        """The correlation of the last pair."""
        return abs(float(self.solution.standardised[self.problem.pairs[-1]]))
