"""Is an item harder for one group of persons (DIF), or at one level of a facet (bias), than the model expects?

Each pair of an item and a level becomes a level of one more facet, held at 0, and gets a score test. A real
interaction makes the other items lean the opposite way, so the clearest significant pair is set free, the model is
fitted again, and the rest are tested again.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import stdtr

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.sandwich import Sampling
from scalegauge.inference.significance import SIGNIFICANCE, holm
from scalegauge.irt.design import EXTREME_ADJUSTMENT, LOG_SD_UNIT, Design, Specification
from scalegauge.irt.diagnostics.directions import newton_steps
from scalegauge.irt.estimator import Fit, NoMaximum, maximum_likelihood
from scalegauge.irt.latent.independent import Independent
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.predictors import Predictors
from scalegauge.irt.responses import Cells, Responses
from scalegauge.numerics.groups import renumbered

FEWEST_ANSWERS = 10  # in a pair, and to its item outside the pair
MOST_FREED = 10
SIZE_LIMITS = (0.43, 0.64)  # in log odds: 1 and 1.5 on the ETS delta scale
FAINT = 1e-3  # a prior's precision, which settles what the answers at hand leave open


@dataclass(frozen=True)
class Interactions:
    """A row for each pair that could be tested. `estimate` is how much harder the item is there than elsewhere.

    Attributes:
        freed: The estimate is that of maximum likelihood, and z is as it was when the pair was set free. The other
            estimates are one Newton step from 0.
        size: 0 for negligible, 1 for moderate and 2 for large.
        n_untested: The pairs with too few answers, or that the design cannot tell from the other parameters.
    """

    item: Ints
    level: Ints
    n: Ints
    estimate: Floats
    se: Floats
    z: Floats
    p: Floats
    size: Ints
    freed: Mask
    n_untested: int


def facet_bias(fit: Fit, wanted: Specification, facet: int, reference: int, sampling: Sampling | None) -> Interactions:
    """Levels count from 0 within the facet. Of two levels, only the one that is not `reference` is listed."""
    responses = fit.sample.responses
    levels = responses.cells.effects[:, facet]
    pairs = _Pairs(fit, responses, (levels - levels.min())[responses.cell])
    return _tested(pairs, pairs.testable(wanted, reference), sampling)


def dif(fit: Fit, wanted: Specification, groups: Ints, sampling: Sampling | None) -> Interactions:
    """`groups` (persons,) count from 0, and may differ in mean and SD. Persons with -1 are left out."""
    responses, persons = fit.sample.responses, np.flatnonzero(groups >= 0)
    if len(persons) < len(groups):
        responses, groups = responses.of_persons(persons), groups[persons]
        sampling = sampling and replace(sampling, psu=sampling.psu[persons])
    responses = replace(responses, predictors=Predictors.of(responses.predictors.covariates, groups))
    pairs = _Pairs(fit, responses, groups[responses.person])
    places, others = pairs.like.places, np.delete(np.arange(groups.max() + 1), np.bincount(groups).argmax())
    pairs.design = pairs.design.freeing(places.group_means[others], prior_sd=FAINT**-0.5)
    pairs.design = pairs.design.freeing(places.group_spreads[others], LOG_SD_UNIT, prior_sd=1)
    return _tested(pairs, pairs.testable(wanted, 0), sampling)


class _Pairs:
    """The model with an effect for each pair of an item and a level."""

    def __init__(self, fit: Fit, responses: Responses, level: Ints) -> None:
        self.n_levels, cells = int(level.max()) + 1, responses.cells
        before = fit.parameters.with_vector(fit.restart.offset)
        cell, used = renumbered(level.astype(np.int64) * len(cells.item) + responses.cell)
        of_cell, source = np.divmod(used, len(cells.item))
        pairs, pair = np.unique(cells.item[source] * self.n_levels + of_cell, return_inverse=True)
        self.item, self.level = np.divmod(pairs, self.n_levels)
        levels = np.column_stack([cells.effects[source], len(before.effects) + pair])
        order = np.argsort(responses.person.astype(np.int64) * len(used) + cell, kind="stable")
        own_cells = Cells(cells.item[source], np.arange(len(used)), levels)
        responses = replace(responses, cell=cell[order], score=responses.score[order], cells=own_cells)
        self.like = replace(before, effects=np.pad(before.effects, (0, len(pairs))))
        self.like = self.like.with_groups(responses.predictors.n_groups)
        self.latent = Independent(Sample(responses, self.like))
        self.places = self.like.places.effects[len(before.effects) :]
        self.n = np.bincount(pair[responses.cell])
        totals, most = np.bincount(pair[responses.cell], responses.score), self.n * before.tops[self.item]
        self._extremes = (totals == 0).astype(int) - (totals == most)
        design = fit.restart.carried(before.places_in(self.like), self.like)
        is_met = np.isin(np.arange(len(design.tilt)), self.latent.sample.cell_places)
        self.design = replace(design, tilt=design.tilt * is_met, ridge=design.ridge + FAINT)

    def freeing(self, design: Design, pair: int) -> Design:
        tilt = design.tilt.copy()
        tilt[self.places[pair]] = -EXTREME_ADJUSTMENT * self._extremes[pair]
        return replace(design, tilt=tilt).freeing(self.places[[pair]])

    def testable(self, wanted: Specification, reference: int) -> tuple[Ints, int]:
        """The pairs with enough answers, and the number of those that were wanted."""
        elsewhere = np.bincount(self.item, self.n)[self.item] - self.n
        is_anchored = wanted.fixed_items[self.item]
        listed = (self.level != reference) | (self.n_levels > 2) | is_anchored
        enough = (self.n >= FEWEST_ANSWERS) & ((elsewhere >= FEWEST_ANSWERS) | is_anchored)
        return np.flatnonzero(listed & enough), int(listed.sum())


def _tested(pairs: _Pairs, testable: tuple[Ints, int], sampling: Sampling | None) -> Interactions:
    (own, n_wanted), fit = testable, maximum_likelihood(pairs.latent, pairs.like, pairs.design)
    directions = sparse.eye_array(pairs.like.places.size, format="csr")[pairs.places[own]]
    freed, z = np.zeros(len(own), bool), np.zeros(len(own))
    level, n_items = pairs.level[own], np.bincount(pairs.level)
    while True:
        steps = newton_steps(fit, directions, sampling)
        z = np.where(freed, z, steps.change / steps.se)
        p = 2 * stdtr(sampling.degrees_of_freedom if sampling else np.inf, -np.abs(z))
        # Most of a level's items must stay tied, or there is nothing left to compare the free ones with.
        has_room = 2 * (np.bincount(level, freed, len(n_items)) + 1) < n_items
        waiting = np.flatnonzero((holm(p) < SIGNIFICANCE) & ~freed & has_room[level])
        if not len(waiting) or freed.sum() == MOST_FREED:
            break
        clearest = waiting[np.abs(z[waiting]).argmax()]
        try:
            fit = maximum_likelihood(pairs.latent, pairs.like, pairs.freeing(fit.restart, own[clearest]))
        except NoMaximum:
            break
        freed[clearest] = True
    estimate, known = directions @ fit.parameters.vector() + steps.change, ~np.isnan(z)
    own, freed, (estimate, se, z, p) = own[known], freed[known], np.array([estimate, steps.se, z, p])[:, known]
    item = pairs.item[own]
    size = np.searchsorted(SIZE_LIMITS, np.abs(estimate * fit.parameters.slopes[item]))
    return Interactions(item, pairs.level[own], pairs.n[own], estimate, se, z, p, size, freed, n_wanted - len(own))
