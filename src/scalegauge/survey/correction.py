"""The correction for social desirability (SDR) and survey non-response (SNR): its steps, and what it rests on."""

from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.irt.calibration import Coding
from scalegauge.irt.responses import Responses
from scalegauge.survey.estimates import Estimate
from scalegauge.survey.evidence import Evidence, Linearised
from scalegauge.survey.latent import LatentEstimator


@dataclass(frozen=True)
class Step:
    """An estimate over some `units`, with some facet effects left in, and `as_reported` all of self-report's bias."""

    name: str
    units: Mask
    left_in: Linearised | None = None
    as_reported: bool = False


def evident_mode(coding: Coding, responses: Responses) -> int | None:
    """The other level of the one two-level facet with a reference, if units were seen at both, or only at that."""
    found = []
    for facet, places in zip(coding.facets, coding.effect_places, strict=True):
        if len(facet.levels) == 2 and facet.reference is not None:
            other = int(places[1 - facet.levels.index(facet.reference)])
            answers = responses.sums(responses.under(other))
            found += [other] * bool(
                ((answers > 0) & (answers < responses.lengths)).any() or (answers == responses.lengths).all()
            )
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
        Step("naive", reporting, effect(met), True),
        Step("adjusted for SDR", reporting, effect(met - alone)),
        Step("adjusted for SNR", everyone, effect(alone), True),
        Step("adjusted for both", everyone),
    ]


def self_report(estimator: LatentEstimator, mode: int, n_linking: int) -> list[Estimate]:
    """In logits: the inflation at the calibration's mean, its change for each logit of the trait, and its SD."""
    parameters = estimator.fit.parameters
    link, places = estimator.population.form.link(parameters), parameters.places
    gradients = np.zeros((3, places.size))
    gradients[range(3), places.nesting[:3]] = 1, 1, np.exp(2 * link.excess) / link.scatter
    gradients[0, places.effects[mode]] = -1
    values = {"inflation": link.level - parameters.effects[mode], "slope": link.slope, "scatter": link.scatter}
    size = np.array([float(n_linking)])
    df = np.minimum(size - 2, estimator.design.degrees_of_freedom)
    return [
        Estimate(name, "sd" if name == "scatter" else "mean", np.array([value]), estimator.spread(own[None]), df, size)
        for (name, value), own in zip(values.items(), gradients, strict=True)
    ]


def visits_to_halve(variance: float, pulls: Floats, n_units: int) -> int | None:
    """The `pulls` of n visits give a variance c (1/n - 1/N), from which c is found; the rest stays as it is."""
    visits = len(pulls)
    if visits >= n_units or not pulls.any():
        return None
    each = visits * float(pulls @ pulls) / (1 - visits / n_units) ** 2
    reciprocal = 1 / visits - 0.75 * variance / each
    return round(1 / reciprocal) if reciprocal * n_units > 1 else None
