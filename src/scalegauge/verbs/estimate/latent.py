"""The analysis of a latent outcome."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from scalegauge import progress
from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import limits
from scalegauge.errors import FitError, InputError
from scalegauge.irt.calibration import Calibration
from scalegauge.options import Data
from scalegauge.survey.correction import correction_steps
from scalegauge.survey.evidence import Evidence
from scalegauge.survey.latent import MEAN, SD, LatentEstimates, LatentEstimator
from scalegauge.survey.population import PopulationModel
from scalegauge.survey.units import level_chances, plausible_values
from scalegauge.survey.weighting import Adjustments, adjust
from scalegauge.verbs.estimate import raking
from scalegauge.verbs.estimate.cells import read_cells
from scalegauge.verbs.estimate.design import read_design
from scalegauge.verbs.estimate.groupings import Grouping
from scalegauge.verbs.estimate.levels import read_levels
from scalegauge.verbs.estimate.request import LatentOptions, Request
from scalegauge.verbs.estimate.sampled import read_mode, read_predictors, read_sampled
from scalegauge.verbs.estimate.tables import Block
from scalegauge.words import count

MOST_SUBGROUPS = 1_000  # and as many cells
MOST_PLAUSIBLE_VALUES = 200


@dataclass(frozen=True)
class Scale:
    """The estimates from one set of items: for everyone, then for each grouping."""

    items: Ints
    blocks: list[Block]
    found: list[LatentEstimates]
    everyone: LatentEstimator


class LatentAnalysis:
    """The checked input, then each part of the analysis when it is first needed."""

    def __init__(self, data: Data, calibration: Calibration, request: Request, options: LatentOptions) -> None:
        if not 0 <= options.plausible_values <= MOST_PLAUSIBLE_VALUES:
            raise InputError(f"--plausible-values lies from 0 to {MOST_PLAUSIBLE_VALUES}, such as 10.")
        self.request, self.options = request, options
        self.sampled = sampled = read_sampled(data, calibration, request, options)
        self.levels = read_levels(sampled.instrument, request, options.cut_scores)
        self.read = read_design(sampled.table, request.design)
        base, table = self.read.design.weights, sampled.table
        self.evidence = self._usable(sampled.evidence)
        self.groupings = request.groupings(table, MOST_SUBGROUPS)
        self.cells = read_cells(table, request.weighting, base, self.evidence.answered & (base > 0))
        self.predictors, self.predictor_cautions = read_predictors(sampled, self.evidence, base)
        if self.cells:
            limits.at_most(MOST_SUBGROUPS, self.cells.cells.domains.count, "cells", "Name fewer --cells.")
            self.predictors = replace(self.predictors, cells=[*self.predictors.cells, self.cells.cells.domains])
        self.margins = raking.read_margins(table, request.weighting, base > 0)
        plan = Adjustments(np.ones(len(base), bool), margins=raking.combined(self.margins), trim=request.weighting.trim)
        self.weighting = adjust(base, plan)
        predicted = bool(self.cells or self.predictors.covariates.any())
        self.mode = read_mode(sampled, options.self_report, base)
        self._steps = correction_steps(self.evidence, self.mode, base > 0, predicted)

    def _usable(self, evidence: Evidence) -> Evidence:
        extreme = (
            evidence.extreme[evidence.answered & (self.read.design.weights > 0)] if len(evidence.unit) else np.empty(0)
        )
        if len(extreme) < 2:
            raise InputError(
                f"Only {count(len(extreme), 'unit')} with weight answered, and an estimate for a population needs at "
                "least 2. For one unit's measure, use score."
            )
        if abs(extreme.sum()) == len(extreme):
            raise FitError(
                f"Every unit has the {'highest' if extreme[0] > 0 else 'lowest'} possible score, so the items cannot "
                "tell where the population stands. Check the answers and --missing-codes."
            )
        return evidence

    @property
    def counted(self) -> Mask:
        return (self.weighting.final > 0) & (self.groupings[0].domains.codes == 0)

    @property
    def counts(self) -> tuple[int, int]:
        """The units that count, and those of them with answers."""
        counted = self.counted
        return int(counted.sum()), int((counted & self.evidence.answered).sum())

    @cached_property
    def whole(self) -> Scale:
        return self._scale(self.evidence, "Subgroups")

    @cached_property
    def subscales(self) -> dict[str, Scale | None]:
        """None for a subscale with too few answers that differ."""
        calibration, scales = self.sampled.calibration, dict[str, Scale | None]()
        for name in calibration.subscales:
            try:
                evidence = self._usable(self.evidence.of_items(calibration.subscale_items(name)))
            except (InputError, FitError):
                scales[name] = None
            else:
                scales[name] = self._scale(evidence, "Subgroups on a subscale")
        return scales

    def _scale(self, evidence: Evidence, description: str) -> Scale:
        cuts, estimators, found = self.levels.cuts(evidence.items), [], list[LatentEstimates]()
        with progress.steps(description, len(self.groupings)) as advance:
            for grouping in self.groupings:
                model = self._model(evidence, [grouping])
                estimators.append(LatentEstimator(model, self.read.design, self.weighting))
                found.append(estimators[-1].estimate(grouping.domains, cuts, self.levels.names))
                advance()
        return Scale(
            evidence.items, list(map(partial(self._block, evidence), self.groupings, found)), found, estimators[0]
        )

    def _model(self, evidence: Evidence, groupings: list[Grouping]) -> PopulationModel:
        known = replace(self.predictors, subgroups=[own for each in groupings for own in self.sampled.modelled(each)])
        return PopulationModel(evidence, known, self.weighting.final)

    def _block(self, evidence: Evidence, grouping: Grouping, found: LatentEstimates) -> Block:
        estimates = list(found.estimates)
        if rescale := self.sampled.calibration.rescale:
            estimates += [
                estimates[MEAN].rescaled("scaled_mean", *rescale),
                estimates[SD].rescaled("scaled_sd", 0, rescale[1]),
            ]
        return Block(grouping, estimates, grouping.domains.sums(evidence.answered & (self.weighting.final > 0)))

    @cached_property
    def steps(self) -> list[Block]:
        """The correction's steps, each as the one subgroup of a block."""
        cuts, blocks = self.levels.cuts(self.evidence.items), []
        for step in self._steps:
            domains, found = self.groupings[0].domains.within(step.units), self.whole.found[0]
            if step is not self._steps[-1]:
                found = self.whole.everyone.estimate(domains, cuts, self.levels.names, step.left_in)
            blocks.append(self._block(self.evidence, Grouping("", (step.name,), domains), found))
        return blocks

    @cached_property
    def chances(self) -> Floats:
        """Units x levels."""
        return level_chances(self.whole.everyone.population, self.levels.cuts(self.evidence.items).values)

    def plausible_values(self) -> Floats:
        model = self._model(self.evidence, self.groupings[1:] or self.groupings)
        return plausible_values(model, self.options.plausible_values, self.options.seed)
