"""Is an item harder for one group of persons (DIF), or at one level of a facet (bias), than the model expects?

Each pair of an item and a level becomes a level of one more facet, held at 0, and gets a score test. A real
interaction makes the other items lean the opposite way, so the clearest significant pair is set free, the model is
fitted again, and the rest are tested again.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtr

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.sandwich import Sampling
from scalegauge.inference.significance import holm
from scalegauge.irt.design import EXTREME_ADJUSTMENT, Design, Specification
from scalegauge.irt.diagnostics.directions import newton_steps
from scalegauge.irt.diagnostics.simulated import restarted
from scalegauge.irt.estimator import Fit, NoMaximum, fit_design
from scalegauge.irt.identification import confounded
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Cells, Responses
from scalegauge.numerics.groups import renumbered

SIGNIFICANCE = 0.05
FEWEST_ANSWERS = 10  # in a pair, and to its item outside the pair
MOST_FREED = 10


@dataclass(frozen=True)
class Interactions:
    """A row for each pair that could be tested. `estimate` is how much harder the item is there than elsewhere.

    Attributes:
        freed: The estimate is that of maximum likelihood, and z is as it was when the pair was set free. The other
            estimates are one Newton step from 0.
        n_untested: The pairs with too few answers, or that the design cannot tell from the other parameters.
    """

    item: Ints
    level: Ints
    n: Ints
    estimate: Floats
    se: Floats
    z: Floats
    p: Floats
    freed: Mask
    n_untested: int


def facet_bias(fit: Fit, wanted: Specification, facet: int, reference: int, sampling: Sampling | None) -> Interactions:
    """Levels count from 0 within the facet. Of two levels, only the one that is not `reference` is listed."""
    responses = fit.sample.responses
    levels = responses.cells.levels[responses.cells.context, facet]
    pairs = _Pairs(fit, responses, (levels - levels.min())[responses.cell])
    return _tested(pairs, pairs.testable(wanted, reference), sampling, None)


def dif(fit: Fit, wanted: Specification, groups: Ints, sampling: Sampling | None) -> Interactions:
    """`groups` (persons,) count from 0, and may differ in mean and SD. Persons with -1 are left out."""
    responses, persons = fit.sample.responses, np.flatnonzero(groups >= 0)
    if len(persons) < len(groups):
        responses, groups = responses.of_persons(persons), groups[persons]
        sampling = sampling and replace(sampling, psu=sampling.psu[persons])
    pairs = _Pairs(fit, _with_group_means(fit, wanted, responses, groups), groups[responses.person])
    return _tested(pairs, pairs.testable(wanted, 0), sampling, groups)


def _with_group_means(fit: Fit, wanted: Specification, responses: Responses, groups: Ints) -> Responses:
    """With a covariate for each group whose mean the model cannot shift already."""
    cells, n_terms = responses.cells, len(fit.parameters.regression)
    met = np.flatnonzero(np.bincount(responses.cell))
    wanted = replace(
        wanted,
        fixed_effects=wanted.fixed_effects
        | ~np.isin(range(len(wanted.fixed_effects)), cells.levels[cells.context[met]]),
    )
    dummies = (groups[:, None] == np.arange(1, groups.max() + 1)).astype(float)
    while True:
        widened = replace(responses, covariates=np.hstack([responses.covariates, dummies - dummies.mean(axis=0)]))
        terms = confounded(widened, wanted)[2]
        if not len(terms) or terms[-1] < n_terms:
            return widened
        dummies = np.delete(dummies, terms[-1] - n_terms, axis=1)


class _Pairs:
    """The model with an effect for each pair of an item and a level, and with any covariates that were added."""

    def __init__(self, fit: Fit, responses: Responses, level: Ints) -> None:
        before, design = restarted(fit)
        self.n_levels, cells = int(level.max()) + 1, responses.cells
        cell, used = renumbered(level.astype(np.int64) * len(cells.item) + responses.cell)
        of_cell, source = np.divmod(used, len(cells.item))
        pairs, pair = np.unique(cells.item[source] * self.n_levels + of_cell, return_inverse=True)
        self.item, self.level = np.divmod(pairs, self.n_levels)
        levels = np.column_stack([cells.levels[cells.context[source]], len(before.effects) + pair])
        order = np.argsort(responses.person.astype(np.int64) * len(used) + cell, kind="stable")
        own_cells = Cells(cells.item[source], np.arange(len(used)), levels)
        responses = replace(responses, cell=cell[order], score=responses.score[order], cells=own_cells)
        self.like = replace(
            before,
            effects=np.pad(before.effects, (0, len(pairs))),
            regression=np.pad(before.regression, (0, responses.covariates.shape[1] - len(before.regression))),
        )
        self.sample, self.places = Sample(responses, self.like), self.like.places.effects[len(before.effects) :]
        self.n = np.bincount(pair[responses.cell])
        totals, most = np.bincount(pair[responses.cell], responses.score), self.n * before.tops[self.item]
        self._extremes = (totals == 0).astype(int) - (totals == most)
        self.design = self._carried_over(before, design)

    def _carried_over(self, before: Parameters, design: Design) -> Design:
        """The same design in the longer vector, less what no answer that is left depends on."""
        places = self.like.places
        added = places.regression[len(before.regression) :]
        moved = self._unit_rows(np.setdiff1d(np.arange(places.size), [*self.places, *added])).T
        is_met = np.arange(places.size) >= places.mean
        is_met[self.sample.cell_places] = True
        matrix = sparse.csr_array(moved @ design.matrix)
        kept = np.flatnonzero(is_met @ abs(matrix))
        constraints = design.constraints[:, kept]
        carried = Design(matrix[:, kept], self.like.vector(), constraints[constraints.any(axis=1)], moved @ design.tilt)
        return self.freeing(carried, added)

    def _unit_rows(self, places: Ints) -> sparse.csr_array:
        return sparse.eye_array(self.like.places.size, format="csr")[places]

    def freeing(self, design: Design, places: Ints) -> Design:
        """The new columns go first, since the estimator looks for the SD in the last."""
        tilt = design.tilt.copy()
        is_new = np.isin(self.places, places)
        tilt[self.places[is_new]] = -EXTREME_ADJUSTMENT * self._extremes[is_new]
        matrix = sparse.hstack([self._unit_rows(places).T, design.matrix], "csr")
        return Design(matrix, design.offset, np.pad(design.constraints, ((0, 0), (len(places), 0))), tilt)

    def directions(self, pairs: Ints) -> sparse.csr_array:
        return self._unit_rows(self.places[pairs])

    def testable(self, wanted: Specification, reference: int) -> tuple[Ints, int]:
        """The pairs with enough answers, and the number of those that were wanted."""
        elsewhere = np.bincount(self.item, self.n)[self.item] - self.n
        is_anchored = wanted.fixed_items[self.item]
        listed = (self.level != reference) | (self.n_levels > 2) | is_anchored
        enough = (self.n >= FEWEST_ANSWERS) & ((elsewhere >= FEWEST_ANSWERS) | is_anchored)
        return np.flatnonzero(listed & enough), int(listed.sum())


def _tested(pairs: _Pairs, testable: tuple[Ints, int], sampling: Sampling | None, groups: Ints | None) -> Interactions:
    (own, n_wanted), fit = testable, fit_design(pairs.sample, pairs.like, pairs.design)
    directions, freed, z = pairs.directions(own), np.zeros(len(own), bool), np.zeros(len(own))
    level, n_items = pairs.level[own], np.bincount(pairs.level)
    while True:
        steps = newton_steps(fit, directions, sampling, groups)
        z = np.where(freed, z, steps.change / steps.se)
        p = 2 * (ndtr(-np.abs(z)) if sampling is None else stdtr(sampling.degrees_of_freedom, -np.abs(z)))
        # Most of a level's items must stay tied, or there is nothing left to compare the free ones with.
        has_room = 2 * (np.bincount(level, freed, len(n_items)) + 1) < n_items
        waiting = np.flatnonzero((holm(p) < SIGNIFICANCE) & ~freed & has_room[level])
        if not len(waiting) or freed.sum() == MOST_FREED:
            break
        clearest = waiting[np.abs(z[waiting]).argmax()]
        like, design = restarted(fit)
        try:
            fit = fit_design(pairs.sample, like, pairs.freeing(design, pairs.places[own[[clearest]]]))
        except NoMaximum:
            break
        freed[clearest] = True
    estimate, known = directions @ fit.parameters.vector() + steps.change, ~np.isnan(z)
    own, freed, (estimate, se, z, p) = own[known], freed[known], np.array([estimate, steps.se, z, p])[:, known]
    return Interactions(pairs.item[own], pairs.level[own], pairs.n[own], estimate, se, z, p, freed, n_wanted - len(own))
