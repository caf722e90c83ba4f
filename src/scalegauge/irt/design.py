"""Which parameters are estimated: a sparse linear map from the free ones to the flat vector, and sums held at zero.

The PCM, the RSM, facets, anchors and the choice of origin differ only here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Cells
from scalegauge.numerics.matrices import Matrix

EXTREME_ADJUSTMENT = 0.3  # score points by which a lowest or highest possible total moves inward
LOG_SD_UNIT = 0.35  # the search's longest step must not take an SD far from what the grid suits
GROUP_LOG_SD_PRIOR = 0.7  # the SD of a weak prior, which keeps the SD of a tiny group from zero and infinity


@dataclass(frozen=True)
class Specification:
    """What the user decided.

    Attributes:
        scale_of_item: (items,): in the RSM, the rating scale that each item shares.
        fixed_items, fixed_effects: Those that keep the values they start with: anchors and reference levels.
        centred: For each facet that sums to zero, the places of its levels among the effects.
        extremes: (effects,): 1 for a level that has only lowest answers, -1 for only highest, otherwise 0.
    """

    scale_of_item: Ints
    fixed_items: Mask
    fixed_effects: Mask
    centred: Sequence[Ints]
    extremes: Ints
    origin_at_items: bool = False

    @property
    def frees_mean(self) -> bool:
        return self.origin_at_items or bool(self.fixed_items.any())


def extreme_levels(cells: Cells, by_cell: Floats, parameters: Parameters) -> Ints:
    """(effects,): 1 for a level with only lowest answers, -1 for only highest. `by_cell` counts the categories."""
    total, sums = by_cell @ np.arange(by_cell.shape[1]), np.zeros((len(parameters.effects), 2))
    room = by_cell.sum(axis=1) * parameters.tops[cells.item] - total
    np.add.at(sums, cells.effects, np.column_stack([total, room])[:, None])
    return (sums[:, 0] == 0).astype(int) - (sums[:, 1] == 0)


@dataclass(frozen=True)
class Design:
    """flat vector = matrix @ free + offset, with constraints @ free = 0.

    Attributes:
        tilt: (flat vector,): a linear term added to the log-likelihood, which keeps extreme levels finite.
        ridge: (free,): the precisions of normal priors about 0.
    """

    matrix: sparse.csr_array
    offset: Floats
    constraints: Floats
    tilt: Floats
    ridge: Floats

    @classmethod
    def held(cls, parameters: Parameters) -> "Design":
        """Nothing is free."""
        vector = parameters.vector()
        return cls(sparse.csr_array((len(vector), 0)), vector, np.empty((0, 0)), 0 * vector, np.empty(0))

    @property
    def n_free(self) -> int:
        return self.matrix.shape[1] - len(self.constraints)

    @cached_property
    def transposed(self) -> sparse.csr_array:
        return self.matrix.T.tocsr()

    def vector(self, free: Floats) -> Floats:
        return self.matrix @ free + self.offset

    def moving(self, places: Ints) -> Ints:
        """The free parameters that move any of these places."""
        return np.flatnonzero(self.transposed @ np.bincount(places, minlength=len(self.offset)))

    def along(self, directions: Matrix, ridge: Floats | float = 0.0) -> "Design":
        """With a free parameter for each column of `directions` (flat vector, k)."""
        matrix, added = sparse.csr_array(directions), directions.shape[1]
        matrix = sparse.hstack([self.matrix, matrix], "csr") if len(self.ridge) else matrix
        constraints, ridge = np.pad(self.constraints, ((0, 0), (0, added))), np.broadcast_to(ridge, added)
        return replace(self, matrix=matrix, constraints=constraints, ridge=np.append(self.ridge, ridge))

    def freeing(self, places: Ints, unit: float = 1.0, prior_sd: float = np.inf) -> "Design":
        """With these places free as well. `unit` is the longest step that the search takes in them."""
        entries = np.full(len(places), unit), (places, np.arange(len(places)))
        return self.along(sparse.csr_array(entries, (len(self.offset), len(places))), (unit / prior_sd) ** 2)

    def freeing_spreads(self, places: Ints, terms: Floats) -> "Design":
        """With the log SD's regression on those of the `terms` (persons, places) that vary.

        They are contrasts with a first group. The prior is on each group, so that it matters not which is first.
        """
        if not (varies := (ranges := np.ptp(terms, axis=0)) > 1e-9).any():
            return self
        directions = np.zeros((len(self.offset), varies.sum()))
        directions[places[varies]] = np.linalg.cholesky(np.eye(varies.sum()) + 1) / ranges[varies, None]
        return self.along(LOG_SD_UNIT * directions, (LOG_SD_UNIT / GROUP_LOG_SD_PRIOR) ** 2)

    def holding(self, place: int) -> "Design":
        kept = np.setdiff1d(np.arange(len(self.ridge)), self.moving(np.array([place])))
        return replace(self, matrix=self.matrix[:, kept], constraints=self.constraints[:, kept], ridge=self.ridge[kept])

    def carried(self, places: Ints, wider: Parameters) -> "Design":
        """The same design in a wider model, which has this one's parameters at `places`."""
        moved = sparse.eye_array(wider.places.size, format="csr")[:, places]
        return replace(self, matrix=moved @ self.matrix, offset=wider.vector(), tilt=moved @ self.tilt)


def design_of(start: Parameters, wanted: Specification, covariate_sds: Floats) -> Design:
    """The free parameters are changes from `start`, whose steps must already have the model's pattern."""
    places, vector, free_items = start.places, start.vector(), np.flatnonzero(~wanted.fixed_items)
    columns = (
        _rating_scale_columns(start, wanted, free_items) if start.model == "rsm" else _step_columns(start, free_items)
    )
    alone = [
        places.slopes[free_items] if start.has_slopes else [],
        places.effects[~wanted.fixed_effects],
        [places.mean] * wanted.frees_mean,
        places.regression,
        [places.log_sd] * (not start.has_slopes or bool(wanted.fixed_items.any())),
    ]
    rows = np.concatenate(alone).astype(int)
    n_shared = columns[1].max(initial=-1) + 1
    rows, column = np.concatenate([columns[0], rows]), np.concatenate([columns[1], n_shared + np.arange(len(rows))])
    units = np.ones(places.size)
    units[places.regression] = 1 / covariate_sds  # so that the search does not depend on their units
    units[places.log_sd] = LOG_SD_UNIT
    matrix = sparse.csr_array((units[rows], (rows, column)), (places.size, column.max(initial=-1) + 1))

    sums = np.zeros((len(wanted.centred) + wanted.origin_at_items, places.size))
    for total, levels in zip(sums, wanted.centred, strict=False):
        total[places.effects[levels]] = 1
    if wanted.origin_at_items:
        sums[-1, places.steps] = start.location_weights
    tilt = np.zeros(places.size)
    tilt[places.effects] = -EXTREME_ADJUSTMENT * wanted.extremes
    constraints = sums @ matrix
    if len(sums):
        vector -= matrix @ np.linalg.lstsq(constraints, sums @ vector)[0]
    return Design(matrix, vector, constraints, tilt, np.zeros(matrix.shape[1]))


def _step_columns(start: Parameters, items: Ints) -> tuple[Ints, Ints]:
    """A free step for each category that occurs."""
    occurs = start.possible[items, 1:]
    column: Ints = np.cumsum(occurs).reshape(occurs.shape) - occurs
    used = start.family.moving_steps(start)[items]
    return start.places.steps[items][used], column[used]


def _rating_scale_columns(start: Parameters, wanted: Specification, items: Ints) -> tuple[Ints, Ints]:
    """A location for each item, and for each scale its steps after the first. An anchored item fixes its scale."""
    steps, within = start.places.steps, start.has_step[items]
    rows, columns, n_columns = [steps[items][within]], [np.nonzero(within)[0]], len(items)
    for scale in np.setdiff1d(wanted.scale_of_item[items], wanted.scale_of_item[wanted.fixed_items]):
        own = np.flatnonzero(wanted.scale_of_item == scale)
        for boundary in np.flatnonzero(start.possible[own[0], 1:])[1:]:
            rows.append(steps[own, boundary])
            columns.append(np.full(len(own), n_columns))
            n_columns += 1
    return np.concatenate(rows), np.concatenate(columns)
