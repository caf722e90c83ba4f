"""The true score of a total over several factors, named or not, and the pair of items that may inflate it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import Score, ratio
from scalegauge.composite.covariances import Covariances, omega
from scalegauge.composite.dimensions import Scree
from scalegauge.composite.exploratory import Factored, FactorProblem
from scalegauge.composite.factor_count import LEVEL, FactorTests
from scalegauge.composite.fitting import Point
from scalegauge.composite.models import Model
from scalegauge.composite.rotation import hierarchical, observed_patterns, rotated
from scalegauge.composite.targets import Composite

# By how much reliability must be off before one factor gives way to several, to other misfit, and named ones give way.
FOR_FACTORS, FOR_MISFIT, FOR_NAMED = 0.005, 0.01, 0.02
FOR_INNER = 0.003  # and an outer level's own factors to those of the rows
MOST_INFLATION = 5  # factors of three items or more give 1 to 4, and one of two items up to hundreds


@dataclass(frozen=True, eq=False)
class Unrestricted:
    """A source of covariances: those of a saturated fit, with factors of its own at each level of `problems`."""

    problems: Mapping[int, FactorProblem]
    bounded: bool

    def __call__(self, saturated: Point) -> Covariances:
        return self.factored(saturated)[1]

    def factored(self, saturated: Point) -> tuple[Factored, Covariances]:
        """The covariances that are fitted, and those of the answers."""
        if self not in saturated.derived:
            solutions = {level: own.solved(saturated.matrices[level]) for level, own in self.problems.items()}
            latent = Factored(saturated.implied(), solutions, self.bounded)
            saturated.derived[self] = latent, saturated.problem.likelihood.observed(latent)
        return saturated.derived[self]

    def with_pair(self, pair: tuple[int, int]) -> "Unrestricted":
        problems = {level: replace(own, pairs=(*own.pairs, pair)) for level, own in self.problems.items()}
        return Unrestricted(problems, self.bounded)


def score_reliabilities(covariances: Covariances, weights: Floats, scores: Sequence[Score]) -> Floats:
    return np.array([score.reliability(covariances.variances(weights)) for score in scores])


@dataclass(frozen=True)
class Exploration:
    """As many factors at each level as the data need. `screes` are the levels' parallel analyses."""

    saturated: Point
    model: Model
    tests: FactorTests
    screes: Sequence[Scree]

    def _pairs(self, level: int) -> tuple[tuple[int, int], ...]:
        return tuple((first, second) for own, first, second in self.model.correlated if own == level)

    def misfitting(self, fitted: Point, significance: float) -> list[int]:
        """The levels at which a model fails."""
        levels, n_free = self.model.true_levels, fitted.structure.n_free_by_level
        return [at for at in levels if self.tests.rejects(at, fitted.matrices[at], n_free[at], significance)]

    @cached_property
    def _shown(self) -> Unrestricted:
        """The factors that each level shows by itself."""
        problems = {
            level: self.tests.needed(level, self._pairs(level), self.screes[level]) for level in self.model.true_levels
        }
        return Unrestricted(problems, self.model.bounded)

    @cached_property
    def source(self) -> Unrestricted:
        """Few clusters hide factors that the rows show. An outer level takes those, if they leave it less error."""
        problems, inner = dict(self._shown.problems), self.latent.solutions[self.model.true_levels[-1]].loadings
        for level, own in self._shown.problems.items():
            if level != self.model.true_levels[-1] and not self.screes[level].n_components:
                problems[level] = replace(own, given=inner)  # a free factor would take noise for true score
            elif own.n_factors < inner.shape[1]:
                before, after = (self.tests.trial(level, replace(own, given=each)) for each in (None, inner))
                problems[level] = after.problem if after.reliability > before.reliability + FOR_INNER else own
        is_same = all(own.given is None for own in problems.values())
        return self._shown if is_same else Unrestricted(problems, self.model.bounded)

    @property
    def counts(self) -> dict[int, int]:
        return {level: own.n_factors for level, own in self._shown.problems.items()}

    def replaces(self, assumed: Covariances, scores: Sequence[Score], is_named: bool) -> bool:
        """Whether these factors are quoted in the place of one, or of the named ones."""
        is_several = max(self.counts.values()) > 1
        if not is_several and (is_named or len(self.counts) == 1):
            return False
        own, other = (
            score_reliabilities(each, self.tests.weights, scores) for each in (self.source(self.saturated), assumed)
        )
        if not np.isfinite(own).all():  # too few rows for the free covariances to be those of any scores
            return False
        if not is_named and any(min(own, self.screes[level].n_components) > 1 for level, own in self.counts.items()):
            return True
        return bool(
            (np.abs(own - other) >= (FOR_NAMED if is_named else FOR_FACTORS if is_several else FOR_MISFIT)).any()
        )

    def for_parts(self, parts: Floats) -> Unrestricted | None:
        """The most factors that determine the error of the sums with the weights `parts`, if any do.

        A factor of two items from different parts fixes their shared variance, but not how they divide it.
        """
        problems, level = self.source.problems, self.model.true_levels[-1]
        found = problems[level].n_factors
        for n_factors in range(found, min(len(parts), found) - 1, -1):
            own = replace(problems[level], n_factors=n_factors)
            source = self.source if n_factors == found else Unrestricted({**problems, level: own}, self.model.bounded)
            if source.factored(self.saturated)[0].solutions[level].inflation(parts).max() < MOST_INFLATION:
                return source
        return None

    def replaces_in_parts(
        self, source: Unrestricted, named: Covariances, scores: Sequence[Score], parts: Floats
    ) -> bool:
        """As `replaces`, for those sums. Cross-loadings move them more than they do the total."""
        own, other = (score_reliabilities(each, parts, scores) for each in (source(self.saturated), named))
        is_sound = max(self.counts.values()) >= len(parts) and np.isfinite(own).all()
        return bool(is_sound and (np.abs(own - other) >= FOR_MISFIT).any())

    @property
    def latent(self) -> Factored:
        return self._shown.factored(self.saturated)[0]

    @cached_property
    def _rotations(self) -> dict[int, tuple[Floats, Floats]]:
        """For each level, the principal axes and their rotation, without minor factors that lack items of their own."""
        found = {}
        for level, solution in self.latent.solutions.items():
            for n_factors in range(solution.problem.n_factors, 0, -1):
                if n_factors < solution.problem.n_factors:
                    solution = replace(solution.problem, n_factors=n_factors).solved(self.saturated.matrices[level])
                pattern = rotated(solution.loadings, solution.scale)
                found[level] = solution.loadings, pattern * np.copysign(1, self.tests.weights @ pattern)
                if n_factors <= max(self.screes[level].n_components, 2) or not pattern.size:
                    break
                if np.bincount(np.abs(pattern).argmax(axis=1), minlength=n_factors).min() >= 3:
                    break
        return found

    @property
    def patterns(self) -> dict[int, Floats]:
        """For each level, (items, factors), each factor with the sign that the sum gives it."""
        return {level: pattern for level, (_, pattern) in self._rotations.items()}

    def correlations(self, level: int) -> Floats:
        """(factors, factors)"""
        axes = np.linalg.lstsq(*self._rotations[level][::-1])[0]
        return axes @ axes.T

    @property
    def implied(self) -> Floats:
        solutions = self.latent.solutions
        return np.array([solutions[at].implied if at in solutions else own for at, own in enumerate(self.latent.total)])

    @property
    def total(self) -> Composite:
        return Composite(omega, self.tests.weights, self.source)

    @property
    def _finest(self) -> Floats:
        """The level that shows most factors says which items go together. Few clusters would hide some."""
        return max(reversed(self.patterns.values()), key=np.size)

    @property
    def main_factors(self) -> Ints:
        """(items,): the factor on which each loads most."""
        return np.abs(self._finest).argmax(axis=1) if self._finest.size else np.zeros(self.model.n_items, int)

    @property
    def hierarchical(self) -> Composite:
        patterns = observed_patterns(*self.source.factored(self.saturated), dict.fromkeys(self.patterns, self._finest))
        return replace(self.total, kind=partial(hierarchical, patterns=patterns))

    @property
    def lone_pair(self) -> tuple[int, int] | None:
        """The items of the only factor that has just two. It may as well be their wording."""
        main = self.main_factors
        items = np.flatnonzero(np.bincount(main)[main] == 2).tolist()
        return (items[0], items[1]) if len(items) == 2 else None

    def closest_pair(self, has_several: bool) -> tuple[int, int] | None:
        """The two items whose covariance, were it error, would take most from a level's reliability."""
        losses = {}
        for level, problem in self._shown.problems.items():
            trial = self.tests.trial(level, problem if has_several else replace(problem, n_factors=1))
            if trial.p < LEVEL and (paired := trial.with_pair()):
                losses[trial.reliability - paired.reliability] = paired.problem.pairs[-1]
        return losses[max(losses)] if max(losses, default=0) > 0.002 else None


def standardised(patterns: Mapping[int, Floats], implied: Floats) -> dict[int, Floats]:
    """Loadings on items of variance 1 at their level."""
    deviations = np.sqrt(np.maximum(implied.diagonal(0, 1, 2), 0))
    return {level: ratio(own, deviations[level][:, None]) for level, own in patterns.items()}
