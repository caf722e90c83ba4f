"""A latent outcome: the input to an analysis of each scale."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from scalegauge import progress
from scalegauge.data import limits
from scalegauge.data.cells import written
from scalegauge.errors import FitError, InputError
from scalegauge.irt.calibration import Calibration
from scalegauge.options import Data
from scalegauge.survey.evidence import Evidence
from scalegauge.survey.scales import Scale, Setting
from scalegauge.survey.weighting import Adjustments, adjust
from scalegauge.verbs.estimate.cells import read_cells
from scalegauge.verbs.estimate.design import described_design
from scalegauge.verbs.estimate.raking import read_margins
from scalegauge.verbs.estimate.request import Request
from scalegauge.verbs.estimate.sampled import Sampled
from scalegauge.words import count, listing

MOST_SUBGROUPS = 1_000  # and as many cells
FURTHEST_CUT = 20  # logits


class LatentAnalysis(Sampled):
    """The checked input. `whole` is the scale of all the items."""

    def __init__(self, data: Data, request: Request) -> None:
        super().__init__(data, request)
        _check_cuts(self.calibration, request)
        table, evidence, self.confidence = self.table, self.evidence, request.confidence
        design, self.of_design = described_design(table, self.options)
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
        known = self.predictors(base > 0)
        if self.cells:
            limits.at_most(MOST_SUBGROUPS, self.cells.domains.count, "cells", "Name fewer --cells.")
            known = replace(known, cells=[*known.cells, self.cells.domains])
        margins = read_margins(table, request.weighting, base > 0)
        self.setting = Setting(
            design=design,
            weighting=adjust(base, Adjustments(np.ones(len(base), bool), margins=margins, trim=request.weighting.trim)),
            known=known,
            groupings=groupings,
            kinds=self.kinds(),
            mode=self.mode(base),
            baseline=evidence.baseline(base > 0, inside),
            quantiles=request.quantiles,
            rescale=self.calibration.rescale,
        )
        self.whole = self._scale(evidence)

    def _scale(self, evidence: Evidence) -> Scale:
        """With its cut points in logits. A cut score keeps its fraction of the highest score."""
        request, most = self.request, self.calibration.max_total()
        if not len(scores := np.array(request.cut_scores) * evidence.max_total / most):
            cuts = evidence.instrument.reported(evidence.items, np.array(request.cuts, float))[0]
            return Scale(evidence, self.setting, cuts, request.level_labels(request.cuts, "cuts"))
        if (found := evidence.instrument.measures_of(evidence.items, scores)) is None:
            raise InputError(
                "The expected total does not rise through each of --cut-scores exactly once, so they mark no levels "
                "of the trait.\nReverse the items with negative slopes and calibrate again, or give --cuts in logits."
            )
        rounded = scores.round(2) if len(set(scores.round(2))) == len(scores) else scores
        named = request.cut_scores if evidence.max_total == most else rounded.tolist()
        return Scale(evidence, self.setting, found, request.level_labels(named, "cut_scores"))

    @cached_property
    def subscales(self) -> dict[str, Scale]:
        """Those with enough answers that differ."""
        found = {}
        with progress.steps("Subscales", len(self.calibration.subscales)) as advance:
            for name in self.calibration.subscales:
                if (evidence := self.whole.evidence.of_subscale(name)).bounds(self.setting.counted):
                    found[name] = self._scale(evidence)
                    found[name].blocks  # noqa: B018
                advance()
        return found

    @property
    def scales(self) -> dict[str, Scale]:
        return {"all items": self.whole, **self.subscales}


def _check_cuts(calibration: Calibration, request: Request) -> None:
    scores, most, rescale = request.cut_scores, calibration.max_total(), calibration.rescale
    if request.cuts and scores:
        raise InputError("Give the cut points once: --cuts in logits, or --cut-scores as expected totals.")
    request.level_labels(scores or request.cuts, "cut_scores" if scores else "cuts")
    if outside := [written(score) for score in scores if not 0 < score < most]:
        raise InputError(
            f"--cut-scores holds {listing(outside, quote=False)}, but totals run from 0 to {most}, with each item "
            "scored from 0. Give cut points between those ends."
        )
    if far := [written(cut) for cut in request.cuts if abs(cut - calibration.parameters.mean) > FURTHEST_CUT]:
        convert = f" From the reporting scale, subtract {rescale[0]:g} and divide by {rescale[1]:g}." if rescale else ""
        raise InputError(
            f"--cuts is in logits, and {listing(far, quote=False)} is far off that scale. "
            f"For raw scores, use --cut-scores.{convert}"
        )
