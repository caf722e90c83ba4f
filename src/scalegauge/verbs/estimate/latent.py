"""A latent outcome: the input to an analysis of each scale."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from scalegauge import progress
from scalegauge.data import limits
from scalegauge.errors import FitError, InputError
from scalegauge.irt.calibration import Calibration
from scalegauge.options import Data
from scalegauge.survey.raking import combined
from scalegauge.survey.scales import Scale, Setting
from scalegauge.survey.weighting import Adjustments, adjust
from scalegauge.verbs.estimate.cells import read_cells
from scalegauge.verbs.estimate.design import described_design
from scalegauge.verbs.estimate.levels import check_cuts, read_levels
from scalegauge.verbs.estimate.raking import read_margins
from scalegauge.verbs.estimate.request import Request
from scalegauge.verbs.estimate.sampled import read_mode, read_predictors, read_sampled
from scalegauge.words import count

MOST_SUBGROUPS = 1_000  # and as many cells


class LatentAnalysis:
    """The checked input. `whole` is the scale of all the items."""

    def __init__(self, data: Data, calibration: Calibration, request: Request) -> None:
        self.calibration, self.request, self.confidence = calibration, request, request.confidence
        self.sampled = sampled = read_sampled(data, calibration, request)
        check_cuts(calibration, request)
        table, evidence = sampled.table, sampled.evidence
        design, self.of_design = described_design(table, sampled.design)
        groupings = request.groupings(table, MOST_SUBGROUPS)
        inside = groupings[0].domains.codes == 0
        design = design.asked(inside, evidence.answered)
        base = design.weights
        if (n_answering := int((evidence.answered & inside & (base > 0)).sum())) < 2:
            raise InputError(
                f"Only {count(n_answering, 'unit')} with weight answered, and an estimate for a population needs at "
                "least 2. For one unit's measure, use score."
            )
        if not evidence.bounds(inside & (base > 0)):
            raise FitError(
                f"Every unit has the {'highest' if evidence.extreme[inside] @ base[inside] > 0 else 'lowest'} possible "
                "score, so the items cannot tell where the population stands. Check the answers and --missing-codes."
            )
        self.cells = read_cells(table, request.weighting, base, evidence.answered & (base > 0))
        known, self.predictor_cautions = read_predictors(sampled, base)
        if self.cells:
            limits.at_most(MOST_SUBGROUPS, self.cells.cells.domains.count, "cells", "Name fewer --cells.")
            known = replace(known, cells=[*known.cells, self.cells.cells.domains])
        self.margins = read_margins(table, request.weighting, base > 0)
        plan = Adjustments(np.ones(len(base), bool), margins=combined(self.margins), trim=request.weighting.trim)
        self.setting = Setting(
            design=design,
            weighting=adjust(base, plan),
            known=known,
            groupings=groupings,
            kinds=sampled.kinds,
            mode=read_mode(sampled, request.self_report, base),
            baseline=evidence.baseline(base > 0, inside),
            quantiles=request.quantiles,
            rescale=calibration.rescale,
        )
        self.whole = Scale(evidence, self.setting, *read_levels(evidence, calibration, request))

    @cached_property
    def subscales(self) -> dict[str, Scale]:
        """Those with enough answers that differ."""
        found = {}
        with progress.steps("Subscales", len(self.calibration.subscales)) as advance:
            for name in self.calibration.subscales:
                if (evidence := self.whole.evidence.of_subscale(name)).bounds(self.setting.counted):
                    found[name] = Scale(evidence, self.setting, *read_levels(evidence, self.calibration, self.request))
                    found[name].blocks  # noqa: B018
                advance()
        return found

    @property
    def scales(self) -> list[tuple[str, Scale]]:
        return [("all items", self.whole), *self.subscales.items()]
