"""Which parameters are estimated: a sparse linear map from the free ones to the flat vector, and sums held at zero.

The PCM, the RSM, facets, anchors and the choice of origin differ only here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.parameters import Parameters

EXTREME_ADJUSTMENT = 0.3  # score points by which a lowest or highest possible total moves inward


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


@dataclass(frozen=True)
class Design:
    """flat vector = matrix @ free + offset, with constraints @ free = 0.

    Attributes:
        tilt: (flat vector,): a linear term added to the log-likelihood, which keeps extreme levels finite.
    """

    matrix: sparse.csr_array
    offset: Floats
    constraints: Floats
    tilt: Floats

    @property
    def n_free(self) -> int:
        return self.matrix.shape[1] - len(self.constraints)

    @cached_property
    def transposed(self) -> sparse.csr_array:
        return self.matrix.T.tocsr()

    def vector(self, free: Floats) -> Floats:
        return self.matrix @ free + self.offset


def location_weights(parameters: Parameters) -> Floats:
    """(items, boundaries): an item's location, times its slope, is the weighted sum of its steps."""
    within = np.arange(parameters.steps.shape[1]) < parameters.tops[:, None]
    return within / parameters.tops[:, None]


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
    units[places.log_sd] = 0.35  # a longest step, of 1, must not take the SD far from what the grid suits
    matrix = sparse.csr_array((units[rows], (rows, column)), (places.size, column.max(initial=-1) + 1))

    sums = np.zeros((len(wanted.centred) + wanted.origin_at_items, places.size))
    for total, levels in zip(sums, wanted.centred, strict=False):
        total[places.effects[levels]] = 1
    if wanted.origin_at_items:
        sums[-1, places.steps] = location_weights(start)
    tilt = np.zeros(places.size)
    tilt[places.effects] = -EXTREME_ADJUSTMENT * wanted.extremes
    constraints = sums @ matrix
    if len(sums):
        vector -= matrix @ np.linalg.lstsq(constraints, sums @ vector)[0]
    return Design(matrix, vector, constraints, tilt)


def _step_columns(start: Parameters, items: Ints) -> tuple[Ints, Ints]:
    """A free step for each category that occurs. One that never does has no step, or in the GRM no width."""
    occurs = start.possible[items, 1:]
    column: Ints = np.cumsum(occurs).reshape(occurs.shape) - occurs
    used = np.arange(occurs.shape[1]) < start.tops[items, None] if start.is_graded else occurs
    return start.places.steps[items][used], column[used]


def _rating_scale_columns(start: Parameters, wanted: Specification, items: Ints) -> tuple[Ints, Ints]:
    """A location for each item, and for each scale its steps after the first. An anchored item fixes its scale."""
    steps, rows, columns = start.places.steps, [np.empty(0, int)], [np.empty(0, int)]
    within = np.arange(steps.shape[1]) < start.tops[items, None]
    rows.append(steps[items][within])
    columns.append(np.nonzero(within)[0])
    n_columns = len(items)
    for scale in np.setdiff1d(wanted.scale_of_item[items], wanted.scale_of_item[wanted.fixed_items]):
        own = np.flatnonzero(wanted.scale_of_item == scale)
        for boundary in np.flatnonzero(start.possible[own[0], 1:])[1:]:
            rows.append(steps[own, boundary])
            columns.append(np.full(len(own), n_columns))
            n_columns += 1
    return np.concatenate(rows), np.concatenate(columns)
