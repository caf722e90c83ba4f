"""Named subgroups, and every statistic in them as the columns of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scalegauge.arrays import Floats, Mask
from scalegauge.inference.significance import holm
from scalegauge.survey.design import Domains
from scalegauge.survey.estimates import MOST_COMPARED, Estimate

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Grouping:
    """Subgroups with names such as 'sex=2'."""

    variable: str
    names: tuple[str, ...]
    domains: Domains

    def within(self, kept: Mask) -> "Grouping":
        """With only the `kept` units, and only the subgroups that they are in."""
        used, codes = np.unique(np.append(self.domains.within(kept).codes, len(self.names)), return_inverse=True)
        return Grouping(
            self.variable, tuple(self.names[code] for code in used[:-1]), Domains(codes[:-1], len(used) - 1)
        )


@dataclass(frozen=True)
class Block:
    """Every statistic in the subgroups of one grouping."""

    grouping: Grouping
    estimates: Sequence[Estimate]
    respondents: Floats  # a subgroup without any is left out

    def __getitem__(self, name: str) -> Estimate:
        return next(each for each in self.estimates if each.name == name)

    def names(self, chosen: Mask) -> list[str]:
        return [self.grouping.names[index] for index in np.flatnonzero(chosen)]

    def rows(self, confidence: float) -> Columns:
        """One for each statistic in each subgroup, subgroup by subgroup."""
        each, shown = self.estimates, self.respondents > 0
        lower, upper = zip(*(one.interval(confidence) for one in each), strict=True)
        by_statistic = {
            "name": [np.full(len(shown), one.name, object) for one in each],
            "group": [np.array(self.grouping.names, object)] * len(each),
            "estimate": [one.value for one in each],
            "se": [one.se for one in each],
            "lower": lower,
            "upper": upper,
            "n": [self.respondents.astype(int)] * len(each),
            "df": [one.freedom for one in each],
        }
        if each[0].simple_variance is not None:
            by_statistic["design_effect"] = [one.design_effect for one in each]
        return {column: np.array(values).T[shown].ravel() for column, values in by_statistic.items()}

    def differences(self, confidence: float, most_df: float) -> Iterator[Columns]:
        """For each statistic, every pair of subgroups."""
        names = np.array(self.grouping.names, object)
        for each in self.estimates if 1 < len(names) <= MOST_COMPARED else ():
            first, second, found = each.differences(confidence, most_df)
            shown = (self.respondents[first] > 0) & (self.respondents[second] > 0)
            keys = {"name": np.full(len(shown), each.name, object), "group": names[first], "versus": names[second]}
            columns: Columns = {**keys, **found, "p_holm": holm(found["p"])}
            if each.name not in ("change", "scaled_change"):  # their differences are the mean's
                yield {column: values[shown] for column, values in columns.items()}
