"""What the user asked for, and the subgroups and levels that it defines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from scalegauge.data import Codes, Table, limits
from scalegauge.data.cells import written
from scalegauge.errors import InputError
from scalegauge.options import FileOptions
from scalegauge.sampling.groupings import MOST_LEVELS, grouping
from scalegauge.sampling.options import DesignOptions, WeightOptions
from scalegauge.survey.design import Domains
from scalegauge.survey.subgroups import Grouping
from scalegauge.words import count, flag, listing

LATENT_ONLY = ("cut_scores", "person", "long", "self_report", "plausible_values")
OBSERVED_ONLY = ("shares", "pool")


@dataclass(frozen=True)
class Request:
    outcome: list[str]
    calibration: Any
    design: DesignOptions
    weighting: WeightOptions
    by: list[str]
    cross: bool
    cuts: list[float]
    labels: list[str]
    quantiles: list[float]
    shares: bool
    pool: bool
    cut_scores: list[float]
    person: str | None
    long: list[str]
    self_report: Mapping[str, str]
    plausible_values: int
    seed: int
    missing_codes: Codes
    confidence: float
    file: FileOptions

    def __post_init__(self) -> None:
        if bool(self.outcome) == (self.calibration is not None):
            raise InputError(
                "Say what to estimate: either --outcome, for a column of the data, or --calibration, for the trait "
                "behind the items. Give one of the two."
            )
        needed, misplaced = ("--calibration", LATENT_ONLY) if self.outcome else ("--outcome", OBSERVED_ONLY)
        for name in filter(vars(self).get, misplaced):
            hint = " For cut points on the outcome's own scale, use --cuts." * (name == "cut_scores")
            raise InputError(f"{flag(name)} works only with {needed}. Leave it out.{hint}")
        limits.at_most(MOST_LEVELS, len(self.quantiles), "quantiles", "Give fewer.")
        if not all(0 < each < 1 for each in self.quantiles) or len(set(self.quantiles)) < len(self.quantiles):
            given = listing(map(written, self.quantiles), quote=False)
            raise InputError(f"--quantiles takes different shares between 0 and 1, such as 0.25 0.5; it is {given}.")

    @property
    def columns(self) -> list[str]:
        """The columns, or patterns, that describe a unit."""
        return [*self.design.columns, *self.weighting.columns, *self.by]

    def groupings(self, table: Table, most: int) -> list[Grouping]:
        """Everyone, then the subgroups of each --by column."""
        names = table.select(self.by)
        if self.cross and len(names) < 2:
            raise InputError("--cross combines the columns of --by, so it needs two or more of them.")
        found = [grouping(table, columns) for columns in ([names] if self.cross else [[name] for name in names])]
        fix = f"Is one of {listing(names)} an id or a measurement? Group its values, or leave it out of --by."
        limits.at_most(most, sum(each.domains.count for each in found), "subgroups", fix)
        found = [Grouping("", ("all",), Domains.whole(len(table))), *found]
        return found if table.selected is None else [each.within(table.selected) for each in found]

    def level_labels(self, cuts: Sequence[float], option: str) -> list[str]:
        """The names of the levels between `cuts`, which the keyword `option` gave."""
        limits.at_most(MOST_LEVELS - 1, len(cuts), "cut points", "Give fewer.")
        if not np.isfinite(cuts).all() or (np.diff(cuts) <= 0).any():
            raise InputError(
                f"{flag(option)} is {listing(map(written, cuts), quote=False)}. Give finite numbers that rise from "
                "one to the next."
            )
        labels = [written(label) for label in self.labels]
        if labels and not cuts:
            raise InputError("--labels names the levels between cut points, but there are none. Add --cuts.")
        if labels and (len(labels) != len(cuts) + 1 or len(set(labels)) < len(labels)):
            raise InputError(
                f"With {count(len(cuts), 'cut point')} there are {len(cuts) + 1} levels, but --labels gives "
                f"{listing(labels)}. Give {len(cuts) + 1} different names, lowest first."
            )
        if labels or not cuts:
            return labels
        ends = [written(cut) for cut in cuts]
        return [f"under {ends[0]}", *(f"{low} to under {high}" for low, high in pairwise(ends)), f"{ends[-1]} or more"]
