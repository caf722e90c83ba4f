"""The options of `reliability` that shape the analysis, and the one list of those that do not go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalegauge.composite.bayes.settings import Sampler
from scalegauge.composite.models import Construct
from scalegauge.composite.uncertainty import Intervals
from scalegauge.errors import InputError, refuse_any
from scalegauge.files import FilePath, check_draws_file
from scalegauge.options import Names, as_list
from scalegauge.words import flag, listing

REPLICATES = (100, 100_000)
FOUR_LEVELS = (
    "that would be four levels, and the models have three. If the inner column is part of the occasion, as a day is, "
    "move it to --time"
)
ONE_NUISANCE = "one nuisance ICC cannot say how several factors and their correlations divide between the levels"
CONTINUOUS = "its models take the answers as continuous, and calibrate --dif tests ordered categories"
ONE_GROUPING = "that construct is defined by one grouping of the rows, and says nothing of a third level"


@dataclass(frozen=True, kw_only=True)
class Request:
    cluster: Sequence[str]
    time: Sequence[str]
    construct: Construct
    nuisance_icc: float | None
    ordinal: bool
    checks: bool
    correlated: Sequence[str | Sequence[str]]
    subscales: Mapping[str, Sequence[str]]
    by: Sequence[str]
    invariance: str | None
    item_weights: Sequence[float]
    average: bool
    min_answered: int | None
    weights: str | None
    listwise: bool
    bounded: bool
    intervals: Intervals
    target: float
    bayes: Sampler | None

    def __post_init__(self) -> None:
        configural = self.construct == "shared-configural"
        faults = {
            "--cluster takes one column, or two for three nested levels.": len(self.cluster) > 2,
            "--time needs --cluster, the column that says whose diary a row belongs to.": (
                self.time and not self.cluster
            ),
            f"--construct {self.construct} is about clusters. Name their column with --cluster.": (
                self.construct != "individual" and not self.cluster
            ),
            "--construct shared-configural needs --nuisance-icc: the share of the individual trait's variance that "
            "lies between clusters. The data cannot tell it. Try 0.05; the result also shows other values.": (
                configural and self.nuisance_icc is None
            ),
            "--nuisance-icc belongs to --construct shared-configural. Add that, or leave it out.": (
                not configural and self.nuisance_icc is not None
            ),
            f"--nuisance-icc is at least 0 and below 1; it is {self.nuisance_icc}.": (
                not 0 <= (self.nuisance_icc or 0) < 1
            ),
            f"--min-answered is a number of answers, from 1 up; it is {self.min_answered}.": (
                self.min_answered is not None and self.min_answered < 1
            ),
            f"--replicates runs from {REPLICATES[0]} to {REPLICATES[1]:,}; it is {self.intervals.replicates:,}.": (
                not REPLICATES[0] <= self.intervals.replicates <= REPLICATES[1]
            ),
            "--item-weights are numbers other than 0. To give an item no weight, leave it out of --items.": (
                not all(0 < abs(weight) < np.inf for weight in self.item_weights)
            ),
            "--subscales needs at least two parts of the total. For one scale, use --items.": len(self.subscales) == 1,
        }
        refuse_any(faults)
        three_levels = "--time" if self.time else "two --cluster columns" * (len(self.cluster) == 2)
        clashes = [
            ("--time" * bool(self.time), "two --cluster columns" * (len(self.cluster) == 2), FOUR_LEVELS),
            (f"--construct {self.construct}" * (self.construct != "individual"), three_levels, ONE_GROUPING),
            ("--subscales" * bool(self.subscales), "--construct shared-configural" * configural, ONE_NUISANCE),
            ("--invariance" * bool(self.invariance), "--ordinal" * self.ordinal, CONTINUOUS),
            ("--ordinal" * self.ordinal, three_levels, "polychoric correlations tell only two levels apart"),
            (
                "--ordinal" * self.ordinal,
                "--unbounded" * (not self.bounded),
                "a negative variance gives no probabilities",
            ),
            *(
                ("--bayes" * bool(self.bayes), option, reason)
                for option, reason in (
                    ("--weights" * bool(self.weights), "a weighted likelihood gives no valid posterior"),
                    ("--unbounded" * (not self.bounded), "the priors keep every variance positive"),
                    ("--ordinal" * self.ordinal, "the ordinal model has no full likelihood to sample"),
                    ("--interval" * (self.intervals.method != "monte-carlo"), "the intervals are the posterior's"),
                )
            ),
        ]
        for first, second, reason in clashes:
            if first and second:
                raise InputError(f"{first} does not go with {second}: {reason}. Leave out one of the two.")

    def scales(self, items: Names, scales: Mapping[str, Sequence[str]] | None) -> dict[str, list[str]]:
        """Each scale's items, as the user named them. The one scale of --items has an empty name."""
        if not scales:
            return {"": as_list(items) or [item for own in self.subscales.values() for item in own]}
        if self.subscales:
            raise InputError("--subscales are the parts of one total, and --scales have no total. Use one of the two.")
        if as_list(items):
            raise InputError("--scales names each scale's items itself. Leave out --items.")
        if self.item_weights and len(scales) > 1:
            raise InputError("--item-weights is for one scale. Analyse the weighted scale on its own.")
        return {str(name): as_list(own) for name, own in scales.items()}


def clusters_of(cluster: list[str], person: list[str], is_diary: bool, is_long: bool) -> list[str]:
    """In a diary the persons are the clusters."""
    if is_diary and len(person) == 1 and not cluster:
        return person
    if not (is_long or set(person) <= set(cluster)):
        raise InputError(
            f"--person {' '.join(person)} has no use here: without --long, each row is one set of answers.\nIf persons "
            "have several rows, name their column with --cluster, after any larger unit. Otherwise leave --person out."
        )
    return cluster


def sampler_of(
    bayes: bool, priors: Mapping[str, float] | None, draws: int | None, chains: int | None, save_draws: FilePath | None
) -> Sampler | None:
    """None without --bayes."""
    options = {"priors": priors or None, "draws": draws, "chains": chains, "save_draws": save_draws}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if not bayes:
        if given:
            raise InputError(
                f"Without --bayes there is no use for {listing(map(flag, given), quote=False)}. Add --bayes."
            )
        return None
    if given.pop("save_draws", None) is not None:
        check_draws_file(str(save_draws))
    return Sampler(**given)
