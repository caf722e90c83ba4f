"""Person measures: maximum likelihood, and Warm's weighted likelihood."""

from dataclasses import dataclass, field

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.irt import categories
from scalegauge.irt.design import EXTREME_ADJUSTMENT
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.irt.responses import Cells, Responses
from scalegauge.irt.sheets import Sheet, sheets_of, smoothed

# Of the last step. Halley's correction leaves an error of about its cube, and the plain step of about its square.
CORRECTED_TOLERANCE, PLAIN_TOLERANCE = 1e-2, 1e-7


@dataclass(frozen=True)
class Measures:
    """One of each for a person or a pattern. `extreme` is -1 for a lowest possible score, 1 for a highest, else 0.

    `bends` (2, persons) are minus the log-likelihood's second and third derivatives at an ML measure.
    """

    estimate: Floats
    se: Floats
    extreme: Ints
    bends: Floats = field(default_factory=lambda: np.empty((2, 0)))

    def take(self, places: Ints) -> "Measures":
        return Measures(self.estimate[places], self.se[places], self.extreme[places])


def inflated(variances: Floats, inflation: float, sd: float) -> Floats:
    """The error variances of unbiased measures, if their ratio to the trait's grows and the two keep their sum."""
    return variances * inflation * ((sd**2 + variances) / (sd**2 + inflation * variances))


def likelihood_measures(
    parameters: Parameters, responses: Responses, start: Floats | None = None, warm: bool = False
) -> Measures:
    """ML measures by Newton-Raphson, or with `warm` the WLE. The standard error is 1 / sqrt(information)."""
    estimates = np.zeros(responses.n_persons) if start is None else start.copy()
    found, extreme = np.empty((3, len(estimates))), np.empty(len(estimates), np.int8)
    shifts = responses.cells.shifts(parameters.effects)
    for persons, part in sheets_of(responses):
        target, adjusted, extreme[persons] = _targets(parameters, part)
        found[:, persons] = _solve(parameters, part, shifts, target if warm else adjusted, estimates[persons], warm)
        if not parameters.family.is_exponential:  # its search does without the expected information
            own = smoothed(part, parameters, estimates[persons])
            by_answer = categories.information(parameters, own.item, own.locations(estimates[persons], shifts))
            found[0, persons] = own.sums(by_answer) + 1e-100
    return Measures(estimates, 1 / np.sqrt(found[0]), extreme, found[1:])


def score_table(parameters: Parameters, items: Ints, warm: bool) -> Measures:
    """In the Rasch family, the measure of each raw score from 0, for one answer to each of the `items`."""
    tops, n_items = parameters.tops[items], len(items)
    raw = np.arange(tops.sum() + 1)
    scores = np.clip(raw[:, None] - (np.cumsum(tops) - tops), 0, tops).ravel()
    starts, cell = np.arange(len(raw) + 1) * n_items, np.tile(items, len(raw))
    alike = Predictors.of(np.empty((len(raw), 0)))
    everyone = Responses(starts, cell, scores, Cells.plain(len(parameters.tops)), alike)
    location = (parameters.steps * parameters.location_weights)[items].sum() / n_items
    return likelihood_measures(parameters, everyone, location + np.log((raw + 0.3) / (raw[::-1] + 0.3)), warm)


def _targets(parameters: Parameters, responses: Sheet) -> tuple[Floats, Floats, Ints]:
    """Each person's weighted raw score, the same with extremes moved inward, and which are extreme."""
    item, slopes = responses.item, parameters.slopes
    most = parameters.family.ceiling(parameters, item, responses.score)
    target = responses.sums(parameters.family.statistic(responses.score), slopes)
    middle = reach = responses.sums(most, slopes) / 2
    unit = np.ones(1)
    if parameters.has_slopes:
        reach, ones = responses.sums(most, np.abs(slopes)) / 2, np.ones(item.shape)
        unit = responses.sums(ones, np.abs(slopes)) / responses.sums(ones)
    extreme = (target > middle + reach - 1e-9).astype(np.int8) - (target < middle - reach + 1e-9)
    return target, target - extreme * EXTREME_ADJUSTMENT * unit, extreme


def _solve(
    parameters: Parameters, responses: Sheet, shifts: Floats, target: Floats, thetas: Floats, warm: bool
) -> Floats:
    """Move `thetas` in place to the roots, and return the information and the `bends` there.

    A step that leaves the bracket halves it. Without `warm`, the bias is the slope's derivative, for Halley's method.
    """
    found, active = np.empty((3, len(thetas))), np.arange(len(thetas))
    low, high = np.full(len(thetas), -np.inf), np.full(len(thetas), np.inf)
    for iteration in range(200):
        at = thetas[active]
        expected, slope, information, bias = parameters.family.equation(parameters, responses, at, shifts, warm)
        excess, longest = target - expected + warm * bias / (2 * information), 1.5 ** min(iteration + 1, 20)
        low, high = np.where(excess > 0, at, low), np.where(excess > 0, high, at)
        step, bend = (excess / slope).clip(-longest, longest), 0 if warm else bias / slope
        step /= 1 + (step * bend / 2).clip(-0.3, 1)
        halve = np.isfinite(high - low) & ((at + step < low) | (at + step > high) | (iteration % 8 == 7))
        step[halve] = (low[halve] + high[halve]) / 2 - at[halve]
        thetas[active] = at + step
        found[:, active] = np.array([information, slope, bias]) * np.exp((bend * step).clip(-1, 1))
        moving = np.flatnonzero(np.abs(step) > np.where(warm | halve, PLAIN_TOLERANCE, CORRECTED_TOLERANCE))
        if not len(moving):
            break
        if len(moving) < len(active):
            active, target, low, high = active[moving], target[moving], low[moving], high[moving]
            responses = responses.of_persons(moving)
    return found
