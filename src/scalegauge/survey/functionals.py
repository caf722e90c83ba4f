"""Each statistic of the trait as the mean of a function, given the subgroups' mass on evenly spaced nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.survey.design import ratio_or_zero
from scalegauge.survey.estimates import QUANTILE, SHARE, Kind
from scalegauge.survey.evidence import Evidence, Linearised
from scalegauge.survey.levels import density_weights, level_weights, weights_below

MEAN, SD, EXPECTED = range(3)
FINER = 10  # than the nodes, for finding quantiles
REACHED = 0.3  # the items' reach ends where a unit's expected total is this near to its lowest or highest
TAIL_SD = 0.5  # of a tail's true length beyond that, as a multiple of its fitted length


@dataclass(frozen=True)
class Wanted:
    """The statistics besides the mean, the SD and the expected score.

    They are of the trait, or `as_reported` of the standing behind self-reports; in either case less any `shift`.
    """

    cuts: Linearised
    labels: Sequence[str] = ()
    quantiles: Sequence[float] = ()
    shift: Linearised | None = None
    as_reported: bool = False


@dataclass(frozen=True)
class Functional:
    """A statistic moves by `unit` (subgroups,) times as much as the mean of `values`, (nodes,) or (subgroups, nodes).

    `direct` (subgroups, the calibration's parameters) is how that mean moves when the posteriors stay as they are.
    """

    name: str
    kind: Kind
    value: Floats
    values: Floats
    direct: Floats
    unit: Floats
    is_chance: bool = False


def functionals(evidence: Evidence, wanted: Wanted, traits: Floats, mass: Floats) -> list[Functional]:
    (scores, slopes), ones = evidence.instrument.expected(evidence.items, traits), np.ones(len(mass))
    shifted = np.zeros((len(mass), scores.gradients.shape[1])) + (wanted.shift.gradients if wanted.shift else 0)
    measures, rates = evidence.instrument.reported(evidence.items, traits)
    means = mass @ measures.values
    deviations = measures.values - means[:, None]
    sds = np.sqrt(np.vecdot(mass, deviations**2))

    def moved(weights: Floats, function: Linearised, slopes: Floats) -> Floats:
        return weights @ function.gradients - (weights @ slopes)[:, None] * shifted

    of_squares = moved(2 * mass * deviations, measures, rates)
    found = [
        Functional("mean", "mean", means, measures.values, moved(mass, measures, rates), ones),
        Functional("sd", "sd", sds, deviations**2, of_squares, ratio_or_zero(0.5, sds)),
        Functional("expected_score", "mean", mass @ scores.values, scores.values, moved(mass, scores, slopes), ones),
    ]
    if wanted.labels:
        cuts = wanted.cuts
        below = (density_weights(traits, cuts.values) @ mass.T)[:, :, None] * (cuts.gradients[:, None] + shifted)
        levels = zip(wanted.labels, level_weights(traits, cuts.values), np.diff(below, 1, 0, 0, 0), strict=True)
        found += [
            Functional(SHARE + name, "share", mass @ own, own, direct, ones, True) for name, own, direct in levels
        ]
    for chance, places in zip(wanted.quantiles, _quantiles(traits, mass, wanted.quantiles), strict=True):
        density = np.vecdot(density_weights(traits, places), mass)
        at, rates = evidence.instrument.reported(evidence.items, places)
        above, unit = 1 - weights_below(traits, places), ratio_or_zero(rates, density)
        name, direct = f"{QUANTILE}{chance:g}", ratio_or_zero(at.gradients - rates[:, None] * shifted, unit[:, None])
        found.append(Functional(name, "mean", at.values, above, direct, unit, True))
    return found


def tail_errors(evidence: Evidence, functions: Sequence[Functional], traits: Floats, mass: Floats) -> Floats:
    """(statistics, 2, subgroups): how far each moves if the lower or the upper tail is stretched by `TAIL_SD`.

    Units beyond the items' reach all answer alike, so the answers tell how many they are, but not how far out.
    """
    totals = np.maximum.accumulate(evidence.instrument.expected(evidence.items, traits)[0].values)
    margin = REACHED * len(evidence.items) / evidence.responses.lengths.mean()
    low, high = np.interp([margin, evidence.max_total - margin], totals, traits)
    moves = TAIL_SD * np.array([np.minimum(traits - low, 0), np.maximum(traits - high, 0)])
    errors = np.array([moves @ (mass * np.gradient(each.values, traits, axis=-1)).T * each.unit for each in functions])
    errors[EXPECTED] = 0  # the answers fix it, whatever the tails are
    return errors


def _quantiles(traits: Floats, mass: Floats, chances: Sequence[float]) -> Floats:
    """(chances, subgroups)"""
    if not chances:
        return np.empty((0, len(mass)))
    probes = np.linspace(traits[0], traits[-1], FINER * len(traits))
    below = np.maximum.accumulate(mass @ weights_below(traits, probes).T, axis=1)
    return np.array([np.interp(chances, own, probes) for own in below]).T
