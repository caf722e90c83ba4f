"""What is to be estimated of a fit, and its sampling distribution by the sandwich or by the bootstrap."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from scalegauge.arrays import Floats
from scalegauge.composite.bootstrap import bootstrap
from scalegauge.composite.coefficients import Formula
from scalegauge.composite.covariances import Covariances, Linear
from scalegauge.composite.fitting import Point
from scalegauge.composite.influence import Influence
from scalegauge.composite.layouts import Anova
from scalegauge.composite.uncertainty import (
    Intervals,
    SamplingDistribution,
    bootstrapped,
    influences,
    sampling_distribution,
)

Source = Callable[[Point], Covariances]


def of_answers(point: Point) -> Covariances:
    return point.covariances


@dataclass(frozen=True)
class Composite:
    """The variances of a weighted sum at any fit.

    Attributes:
        kind: What counts as true score among the covariances, such as `omega` or `alpha`.
        source: Which covariances of the fit those are.
    """

    kind: Callable[[Covariances, Floats], Linear]
    weights: Floats
    source: Source = of_answers

    def __call__(self, point: Point) -> Linear:
        return self.kind(self.source(point), self.weights)


@dataclass(frozen=True)
class Target:
    """Coefficients of one composite at one fit."""

    point: Point
    composite: Composite
    formulas: Mapping[str, Formula]


def distributions(targets: Sequence[Target], anova: Anova, how: Intervals) -> list[SamplingDistribution]:
    """One for each target."""
    statistics = [target.composite(target.point) for target in targets]
    found: dict[int, Influence] = {}
    for point in dict.fromkeys(target.point for target in targets):
        places = [place for place, target in enumerate(targets) if target.point is point]
        found |= dict(
            zip(places, influences(point, [statistics[at] for at in places], anova.design_effect), strict=True)
        )
    drawn = [sampling_distribution(own.values, found[place], anova, how.seed) for place, own in enumerate(statistics)]
    if how.method != "bootstrap":
        return drawn
    replicates = bootstrap([(target.point, target.composite) for target in targets], how.replicates, how.seed)
    return [bootstrapped(*own, anova) for own in zip(drawn, replicates, strict=True)]
