"""The columns that place and weight each row: its clusters, its occasion and its sampling weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.data import Groups, Table
from scalegauge.data.occasions import occasions_of
from scalegauge.errors import InputError
from scalegauge.numerics.groups import renumbered
from scalegauge.verbs.reliability.request import Request


@dataclass(frozen=True)
class Keys:
    """Of some rows. A blank has the code -1."""

    rows: Ints  # their places among all rows of answers
    row_numbers: Ints  # as the user counts them
    clusters: tuple[Groups, ...]  # the outer first; an inner one is coded within its outer one
    cluster_names: tuple[str, ...]
    time: Groups | None
    time_names: tuple[str, ...]
    times: list[Floats] | str  # where each row lies in each column of the occasion, or why that is not known
    weights: Floats | None
    compared: Groups | None  # for --invariance
    compared_name: str
    time_notes: tuple[str, ...]  # how the occasions were read

    @classmethod
    def of(cls, table: Table, request: Request, items: Sequence[str]) -> "Keys":
        clusters, times = (tuple(map(table.name, columns)) for columns in (request.cluster, request.time))
        _refuse_double_duty(items, [*clusters, *times, *([table.name(request.weights)] if request.weights else [])])
        occasions = occasions_of(table, times, table.groups(*clusters).codes) if times else None
        return cls(
            rows=np.arange(len(table)),
            row_numbers=table.row_numbers,
            clusters=tuple(table.groups(*clusters[: depth + 1]) for depth in range(len(clusters))),
            cluster_names=clusters,
            time=occasions.groups if occasions else None,
            time_names=times,
            times=occasions.times if occasions else [],
            weights=table.weights(request.weights) if request.weights else None,
            compared=table.groups(request.invariance) if request.invariance else None,
            compared_name=table.name(request.invariance) if request.invariance else "",
            time_notes=occasions.notes if occasions else (),
        )

    def take(self, rows: Ints) -> "Keys":
        """These rows only, and only the groups that they are in."""
        return replace(
            self,
            rows=self.rows[rows],
            row_numbers=self.row_numbers[rows],
            clusters=tuple(_among(groups, rows) for groups in self.clusters),
            time=self.time and _among(self.time, rows),
            compared=self.compared and _among(self.compared, rows),
            times=self.times if isinstance(self.times, str) else [own[rows] for own in self.times],
            weights=None if self.weights is None else self.weights[rows],
        )


def _among(groups: Groups, rows: Ints) -> Groups:
    codes, present = renumbered(groups.codes[rows] + 1)
    return Groups(codes - (present[0] == 0), groups.labels[present[present > 0] - 1])


def _refuse_double_duty(items: Sequence[str], keys: Sequence[str]) -> None:
    for place, key in enumerate(keys):
        if key in items:
            raise InputError(
                f"Column '{key}' identifies or weights the rows, and is among the items too. Narrow --items."
            )
        if key in keys[:place]:
            raise InputError(f"Column '{key}' is named twice among --cluster, --time and --weights. Name it once.")
