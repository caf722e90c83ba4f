"""Levels of a latent outcome: their cut points, and how well units can be placed at them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints
from scalegauge.data.cells import written
from scalegauge.errors import InputError
from scalegauge.results import Section
from scalegauge.survey.evidence import Instrument, Linearised
from scalegauge.survey.units import Classification
from scalegauge.verbs.estimate.request import Request
from scalegauge.verbs.estimate.tables import SHARE
from scalegauge.words import listing

FURTHEST_CUT = 20  # logits


@dataclass(frozen=True)
class Levels:
    """The levels as they were asked for, on the whole instrument."""

    instrument: Instrument
    labels: list[str]
    measures: Floats
    scores: Floats

    @property
    def names(self) -> list[str]:
        """In the table of estimates."""
        return [SHARE + label for label in self.labels]

    def cuts(self, items: Ints) -> Linearised:
        """The cut points in logits, for a scale of these items."""
        parameters = self.instrument.parameters
        if not len(self.scores):
            return Linearised(self.measures, np.zeros((len(self.measures), parameters.places.size)))
        most = self.instrument.calibration.max_total
        found = self.instrument.measures_of(items, self.scores * most(items) / most())
        if found is None:
            raise InputError(
                "The expected total does not rise through each of --cut-scores exactly once, so they mark no levels "
                "of the trait.\nReverse the items with negative slopes and calibrate again, or give --cuts in logits."
            )
        return found

    def frame(self, scale: str, items: Ints) -> pd.DataFrame:
        """Where each level above the lowest begins."""
        measures = self.cuts(items).values
        columns = {"scale": scale, "level": self.labels[1:], "from_measure": measures}
        if rescale := self.instrument.calibration.rescale:
            columns["from_scaled"] = rescale[0] + rescale[1] * measures
        scores = self.instrument.expected(items, measures)[0].values
        return pd.DataFrame(columns | {"from_score": scores, "max_score": self.instrument.calibration.max_total(items)})


def read_levels(instrument: Instrument, request: Request, cut_scores: list[float]) -> Levels:
    if request.cuts and cut_scores:
        raise InputError("Give the cut points once: --cuts in logits, or --cut-scores as expected totals.")
    labels = request.level_labels(cut_scores or request.cuts, "cut_scores" if cut_scores else "cuts")
    most = instrument.calibration.max_total()
    if outside := [written(score) for score in cut_scores if not 0 < score < most]:
        raise InputError(
            f"--cut-scores holds {listing(outside, quote=False)}, but totals run from 0 to {most}, with each item "
            "scored from 0. Give cut points between those ends."
        )
    if far := [written(cut) for cut in request.cuts if abs(cut - instrument.parameters.mean) > FURTHEST_CUT]:
        rescale = instrument.calibration.rescale
        convert = f" From the reporting scale, subtract {rescale[0]:g} and divide by {rescale[1]:g}." if rescale else ""
        raise InputError(
            f"--cuts is in logits, and {listing(far, quote=False)} is far off that scale. "
            f"For raw scores, use --cut-scores.{convert}"
        )
    return Levels(instrument, labels, np.array(request.cuts, float), np.array(cut_scores, float))


def classification_section(found: Classification, labels: list[str]) -> Section:
    frame = pd.DataFrame({"level": labels, "share_placed": found.placed})
    frame[[f"really={label}" for label in labels]] = found.really
    caption = "Units with answers, placed at their most probable level: the share of them that is really at each"
    return Section("classification", caption, frame[found.placed > 0].reset_index(drop=True), "detail")
