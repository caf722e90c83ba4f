"""Models in which each pair of an item and a level can part from the rest: in location, or in slope."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.sandwich import Sampling
from scalegauge.irt.design import EXTREME_ADJUSTMENT, LOG_SD_UNIT, Design
from scalegauge.irt.diagnostics.directions import Steps, apart_from, newton_steps
from scalegauge.irt.estimator import Fit, maximum_likelihood
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.latent.independent import Independent
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Cells, Responses
from scalegauge.numerics.groups import first_rows, renumbered

FAINT = 1e-3  # a prior's precision, which settles what the answers at hand leave open
SPREAD_PRIOR_SD = 0.4  # of the log of a group's SD: a tiny group must not stretch the grid
SLOPE_PRIOR_SD = 0.5  # about the fitted slopes: it keeps those of small samples finite


class Pairs:
    """The answers, with a cell of their own at each `level` (answers,). `pair` is that of each new cell."""

    like: Parameters
    design: Design
    latent: Independent
    fit: Fit

    def __init__(self, fit: Fit, responses: Responses, level: Ints) -> None:
        self.n_levels, n_items, cells = int(level.max()) + 1, len(fit.parameters.slopes), responses.cells
        self.before = fit.parameters.with_vector(fit.restart.offset).with_groups(responses.predictors.n_groups)
        self.shared = fit.restart.carried(fit.parameters.places_in(self.before), self.before)
        cell, used = renumbered(level.astype(np.int64) * len(cells.item) + responses.cell)
        of_cell, self.source = np.divmod(used, len(cells.item))
        pairs, self.pair = np.unique(of_cell * n_items + cells.item[self.source], return_inverse=True)
        self.level, self.item = np.divmod(pairs, n_items)
        order = np.argsort(responses.person.astype(np.int64) * len(used) + cell, kind="stable")
        self.responses = replace(responses, cell=cell[order], score=responses.score[order])
        self.n = np.bincount(self.pair[cell])
        if responses.predictors.n_groups:
            places, sizes = self.before.places, np.bincount(responses.predictors.groups[:, 0])
            others = np.delete(np.arange(len(sizes)), sizes.argmax())
            self.shared = self.shared.freeing(places.group_means[others], prior_sd=FAINT**-0.5)
            self.shared = self.shared.freeing(places.group_spreads[others], LOG_SD_UNIT, SPREAD_PRIOR_SD)

    def _bind(self, cells: Cells, places: Ints) -> None:
        """`places` (this flat vector,) holds the parameter that each one repeats, or -1."""
        self.latent = Independent(Sample(replace(self.responses, cells=cells), self.like))
        repeats = sparse.eye_array(self.before.places.size + 1, format="csr")[places][:, :-1]
        tilt = repeats @ self.shared.tilt * np.isin(np.arange(len(places)), self.latent.sample.cell_places)
        self.design = Design(
            repeats @ self.shared.matrix, self.like.vector(), self.shared.constraints, tilt, self.shared.ridge + FAINT
        )
        self.fit = maximum_likelihood(self.latent, self.like, self.design)

    def _widened(self, fit: Fit, design: Design) -> Fit:
        """From where `fit` ended, with its priors still about their first centres."""
        start = np.pad(fit.free, (0, len(design.ridge) - len(fit.free)))
        return maximum_likelihood(self.latent, self.like, design, start=start)

    def steps(self, fit: Fit, pairs: Ints, freed: Mask, sampling: Sampling | None) -> Steps:
        """How much each pair differs from the item elsewhere: as fitted if `freed`, or else by one Newton step."""
        raise NotImplementedError

    def freed(self, fit: Fit, pair: int) -> tuple[Fit, Fit]:
        """The fits just before and after this pair's difference is set free."""
        raise NotImplementedError

    def in_log_odds(self, fit: Fit, pairs: Ints) -> Floats:
        """The size of a unit difference: the shift in cumulative log odds that moves the expected answer as much.

        That is the scale of the Mantel-Haenszel odds ratio, whatever the model.
        """
        evaluation, family = fit.evaluation, fit.parameters.family
        exposure, reached = evaluation.exposure.sum(axis=1), evaluation.curves.reached
        chances = -np.diff(reached, axis=1, prepend=1, append=0).swapaxes(0, 1)
        rates, spreads = exposure * family.rates(chances).sum(axis=0), exposure * (reached * (1 - reached)).sum(axis=1)
        moved = self._moved(rates, evaluation.curves.locations, evaluation.curves.slopes)
        return (np.bincount(self.pair, moved) / np.bincount(self.pair, spreads.sum(axis=1) + 1e-100))[pairs]

    def _moved(self, rates: Floats, locations: Floats, slopes: Floats) -> Floats:
        """(cells,): the change in the expected total, from its `rates` (cells, nodes) by all of a cell's z."""
        raise NotImplementedError


class Shifted(Pairs):
    """Each pair is a level of one more facet, held at 0."""

    def __init__(self, fit: Fit, responses: Responses, level: Ints) -> None:
        super().__init__(fit, responses, level)
        before, cells = self.before, responses.cells
        self.like = replace(before, effects=np.pad(before.effects, (0, len(self.n))))
        self.places, places = self.like.places.effects[len(before.effects) :], np.full(self.like.places.size, -1)
        places[before.places_in(self.like)] = np.arange(before.places.size)
        levels = np.column_stack([cells.effects[self.source], len(before.effects) + self.pair])
        self._bind(Cells(cells.item[self.source], np.arange(len(levels)), levels), places)
        totals = np.bincount(self.pair[self.responses.cell], self.responses.score)
        self._extremes = (totals == 0).astype(int) - (totals == self.n * before.tops[self.item])

    def steps(self, fit: Fit, pairs: Ints, freed: Mask, sampling: Sampling | None) -> Steps:
        directions = sparse.eye_array(self.like.places.size, format="csr")[self.places[pairs]]
        found = newton_steps(fit, directions, sampling, freed)
        return replace(found, change=found.change + directions @ fit.parameters.vector())

    def freed(self, fit: Fit, pair: int) -> tuple[Fit, Fit]:
        tilt = fit.design.tilt.copy()
        tilt[self.places[pair]] = -EXTREME_ADJUSTMENT * self._extremes[pair]
        return fit, self._widened(fit, replace(fit.design, tilt=tilt).freeing(self.places[[pair]]))

    def _moved(self, rates: Floats, locations: Floats, slopes: Floats) -> Floats:
        return rates.sum(axis=1) * np.abs(slopes)


class Copied(Pairs):
    """Each pair is a copy of its item, tied to the others. Its location is tested, in log odds.

    Every item has a slope here, also in the Rasch family. Otherwise one that is steep in all groups would seem easier
    for the stronger group.
    """

    def __init__(self, fit: Fit, responses: Responses, level: Ints) -> None:
        super().__init__(fit, responses, level)
        before, cells, old = self.before, responses.cells, self.before.places
        held = ~(abs(self.shared.matrix[old.slopes]).sum(axis=1) > 0)
        self.shared = self.shared.holding(old.log_sd).freeing(old.slopes[held], 0.5, SLOPE_PRIOR_SD)
        self.like = replace(before.of_items(self.item), family=before.family if before.has_slopes else FAMILIES["gpcm"])
        steps = old.steps[self.item, : self.like.steps.shape[1]]
        places = np.concatenate([steps, old.slopes[self.item], np.arange(old.slopes[-1] + 1, old.size)], axis=None)
        contexts, context = np.unique([self.level[self.pair], cells.context[self.source]], axis=1, return_inverse=True)
        self._bind(Cells(self.pair, context.ravel(), cells.levels[contexts[1]]), places)
        own = self.like.places
        moving, occurs = self.like.family.moving_steps(self.like), self.like.possible[:, 1:]
        ranks = np.cumsum(occurs, axis=1) - occurs - (occurs.sum(axis=1, keepdims=True) - 1) / 2
        starts = np.arange(len(moving) + 1) * moving.shape[1]
        self._shift, self._spread = (
            sparse.csr_array(((moving * each).ravel(), own.steps.ravel(), starts), (len(moving), own.size))
            for each in (1.0, ranks / 2)
        )
        # What is tested, what is allowed for, and how the first is read from the flat vector.
        self._tested, self._others = self._shift, list[sparse.csr_array]()
        self._reading = sparse.csr_array(self._shift / moving.sum(axis=1, keepdims=True))

    def steps(self, fit: Fit, pairs: Ints, freed: Mask, sampling: Sampling | None) -> Steps:
        tied = np.setdiff1d(np.arange(len(self.item)), pairs[freed])
        contrasts = self._reading[pairs] - self._reading[tied[first_rows(self.item[tied])[self.item[pairs]]]]
        directions = self._tested[pairs]
        directions = apart_from(fit, directions, *(own[pairs] for own in self._others)) if self._others else directions
        directions = sparse.csr_array(directions.multiply(~freed[:, None]) + contrasts.multiply(freed[:, None]))
        found = newton_steps(fit, directions, sampling, freed)
        return replace(found, change=found.change + contrasts @ fit.parameters.vector())

    def freed(self, fit: Fit, pair: int) -> tuple[Fit, Fit]:
        if self._others:
            fit = self._widened(
                fit, fit.design.along(sparse.vstack([own[[pair]] for own in self._others]).T, 30 * FAINT)
            )
        return fit, self._widened(fit, fit.design.along(self._tested[[pair]].T, 30 * FAINT))

    def _moved(self, rates: Floats, locations: Floats, slopes: Floats) -> Floats:
        return rates.sum(axis=1)


class Tilted(Copied):
    """The same model. A pair's slope is tested, allowing for its own location and its own spread of steps."""

    def __init__(self, copied: Copied) -> None:
        vars(self).update(vars(copied))
        self._tested = self._reading = sparse.eye_array(self.like.places.size, format="csr")[self.like.places.slopes]
        self._others = [self._shift, self._spread]

    def _moved(self, rates: Floats, locations: Floats, slopes: Floats) -> Floats:
        """The curves cross in the middle of the answers, and the gaps on both sides count."""
        totals, moments = (np.bincount(self.pair, own.sum(axis=1)) for own in (rates + 1e-100, rates * locations))
        return (rates * np.abs(locations - (moments / totals)[self.pair, None])).sum(axis=1)
