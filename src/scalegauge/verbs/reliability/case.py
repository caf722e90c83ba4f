"""What every topic is given: one scale's analysis in one group, and the words for its levels and scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.checks import Fits
from scalegauge.composite.classical import OneWay, agreement
from scalegauge.inference.intervals import Estimate
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Rule, Scale
from scalegauge.words import coverage, decimal, listing

if TYPE_CHECKING:
    from scalegauge.composite.ordinal.dwls import DWLS

PLACES = {
    "all": "",
    "between": " between clusters",
    "person": " between persons",
    "occasion": " between occasions",
    "outer": " between outer clusters",
    "middle": " between inner clusters",
}


@dataclass(frozen=True)
class Opposed:
    """Two sets of items that run against each other, and the quoted coefficients once the first is reversed."""

    sets: tuple[list[str], list[str]]
    headline: Mapping[str, Estimate]


@dataclass(frozen=True)
class Case:
    """Under an `ordinal` likelihood, `linear_analysis` is that of the linear model, if it has a fit."""

    analysis: Analysis
    scale: Scale
    request: Request
    ordinal: "DWLS | None" = None
    linear_analysis: Analysis | None = None
    reversed: Sequence[str] = ()
    opposed: Opposed | None = None

    @property
    def levels(self) -> tuple[str, ...]:
        return self.analysis.layout.levels

    @cached_property
    def units(self) -> tuple[str, ...]:
        """What the clusters are called, the outer first."""
        by_number = (), ("cluster",), ("outer cluster", "inner cluster")
        return ("person",) if self.scale.time else by_number[len(self.scale.clusters)]

    @cached_property
    def places(self) -> list[str]:
        return [PLACES[level] if level in PLACES else f" within {self.units[-1]}s" for level in self.levels]

    @cached_property
    def suffixes(self) -> list[str]:
        """Of the levels' lines in the summary."""
        return [""] if len(self.levels) == 1 else [f"_{level}" for level in ("between", *self.levels[1:])]

    @cached_property
    def nouns(self) -> dict[str, str]:
        """What each score is called."""
        if not self.units:
            return {"sum": "sum score"}
        return {
            "sum": "raw score",
            "cluster_mean": f"{self.units[0]} mean",
            "middle_mean": "inner cluster mean",
            "middle_centred": "centred inner cluster mean",
            "centred": f"score centred in its {self.units[1]}" if self.units[1:] else f"{self.units[0]}-centred score",
        }

    @property
    def plain(self) -> Analysis:
        """The analysis that has the answers' own covariances, which the ordinal one only implies."""
        return self.linear_analysis or self.analysis

    @property
    def linear(self) -> Mapping[str, float]:
        return self.linear_analysis.point_estimates if self.linear_analysis else {}

    @cached_property
    def rule(self) -> Rule:
        return self.scale.rule(self.request)

    @cached_property
    def sums(self) -> Floats:
        return self.rule.offset + self.analysis.sums(self.scale.values, self.rule.weights)

    @cached_property
    def scores(self) -> Floats:
        """As they are saved."""
        return self.scores_by(self.rule)

    def scores_by(self, rule: Rule) -> Floats:
        sample, is_own = self.analysis.sample, rule.weights != 0
        sums = self.sums if rule is self.rule else rule.offset + self.analysis.sums(self.scale.values, rule.weights)
        n_missing = sample.n_missing if is_own.all() else sample.missing[:, is_own].sum(axis=1)
        return np.where(n_missing > is_own.sum() - rule.fewest, np.nan, sums / rule.divisor)

    @cached_property
    def one_way(self) -> OneWay | None:
        """For two levels."""
        return OneWay.of(self.scores, self.scale.clusters[0].codes) if len(self.levels) == 2 else None

    @cached_property
    def agreement(self) -> dict[str, Floats]:
        """Within each of the innermost clusters."""
        return agreement(self.analysis.sample, self.scale.clusters[-1].codes, self.scale.ends)

    @cached_property
    def fits(self) -> Fits:
        return Fits(self.analysis)

    @property
    def coverage(self) -> str:
        return coverage(self.request.intervals.confidence)

    def each_score(self, values: Iterable[float | str]) -> str:
        """'.82 for the raw score, .40 for the cluster mean and ...', or the one value of a single level."""
        texts = [own if isinstance(own, str) else decimal(own) for own in values]
        nouns = [f" for the {self.nouns[score.name]}" * bool(self.units) for score in self.analysis.scores]
        return listing((text + noun for text, noun in zip(texts, nouns, strict=True)), quote=False)

    def quoted(self, headline: Mapping[str, Estimate]) -> str:
        return self.each_score(f"{decimal(own.estimate)} ({self.interval(own)})" for own in headline.values())

    def interval(self, estimate: Estimate) -> str:
        """'95% interval .05 to .31'."""
        return f"{self.coverage} interval {decimal(estimate.lower)} to {decimal(estimate.upper)}"
