"""The correction, step by step: for social desirability (SDR), for survey non-response (SNR), and for both."""

from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.irt.calibration import Coding
from scalegauge.irt.responses import Responses
from scalegauge.survey.evidence import Evidence, Linearised


@dataclass(frozen=True)
class Step:
    """An estimate over some `units`, with some facet effects left in."""

    name: str
    units: Mask
    left_in: Linearised | None = None


def evident_mode(coding: Coding, responses: Responses) -> int | None:
    """The other level of the one two-level facet that has a reference, and some unit seen at both."""
    found = []
    for facet, places in zip(coding.facets, coding.effect_places, strict=True):
        if len(facet.levels) == 2 and facet.reference is not None:
            other = int(places[1 - facet.levels.index(facet.reference)])
            answers = responses.sums(responses.under(other))
            found += [other] * bool(((answers > 0) & (answers < responses.lengths)).any())
    return found[0] if len(found) == 1 else None


def correction_steps(evidence: Evidence, mode: int | None, counted: Mask, predicted: bool) -> list[Step]:
    """`mode` is self-report's place among the effects. `predicted`: something tells the units without answers apart."""
    everyone, responses, parameters = np.ones(len(counted), bool), evidence.responses, evidence.instrument.parameters
    if mode is None:
        is_idle = not predicted or evidence.answered[counted].all()
        return [] if is_idle else [Step("naive", evidence.answered), Step("adjusted for SNR", everyone)]
    own, reporting = responses.under(mode), ~everyone
    reporting[evidence.unit[responses.person[own]]] = True
    if not reporting[counted].any():
        return []

    def effect(shares: Floats) -> Linearised:
        gradient = np.zeros((1, parameters.places.size))
        gradient[0, parameters.places.effects] = shares
        return Linearised(np.array([shares @ parameters.effects]), gradient)

    met = np.bincount(responses.cells.effects[responses.cell[own]].ravel(), None, len(parameters.effects)) / own.sum()
    alone = 1.0 * (np.arange(len(met)) == mode)
    return [
        Step("naive", reporting, effect(met)),
        Step("adjusted for SDR", reporting, effect(met - alone)),
        Step("adjusted for SNR", everyone, effect(alone)),
        Step("adjusted for both", everyone),
    ]
