"""What a calibration makes of the units' answers, and how uncertain it is itself."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.comparison import answers_digest
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses
from scalegauge.numerics.groups import group_sums
from scalegauge.survey.estimates import Spread


@dataclass(frozen=True)
class Linearised:
    """Values that depend on the calibration, such as cut scores turned into measures."""

    values: Floats
    gradients: Floats  # values x the calibration's parameters


@dataclass(frozen=True)
class Instrument:
    """A calibration's parameters and their error.

    Unless items were anchored, the calibration took its origin (and, with slopes, its unit) from its own persons. A
    population's error must be told against the items, so the error is re-expressed with their location held fixed.
    """

    calibration: Calibration

    @property
    def parameters(self) -> Parameters:
        return self.calibration.parameters

    @property
    def is_anchored(self) -> bool:
        return not self.calibration.errors[self.parameters.places.steps].any(axis=1).all()

    @cached_property
    def _lone_errors(self) -> Floats:
        """The errors of the parameters that are too many for the saved covariance. They count as independent."""
        errors = self.calibration.errors.copy()
        errors[self.calibration.covered] = 0
        return errors

    @cached_property
    def _shift(self) -> Floats:
        """How the parameters change when the whole scale moves up by one."""
        direction = np.zeros(self.parameters.places.size)
        direction[self.parameters.places.steps] = self.parameters.slopes[:, None]
        direction[self.parameters.places.mean] = 1
        return direction

    @cached_property
    def _frame(self) -> tuple[Floats, Floats]:
        """The changes that leave the model as it is, and how much of each a change in the parameters holds."""
        parameters, places = self.parameters, self.parameters.places
        stretch, location, unit = np.zeros((3, places.size))
        stretch[places.slopes], stretch[places.effects] = -parameters.slopes, parameters.effects
        stretch[places.mean : places.log_sd + 1] = [parameters.mean, *parameters.regression, 1]
        location[places.steps] = parameters.location_weights * parameters.slopes[:, None]
        unit[places.slopes] = parameters.slopes
        kept = 0 if self.is_anchored else 1 + parameters.has_slopes
        changes, held = np.array([self._shift, stretch])[:kept], np.array([location, unit])[:kept]
        return changes, held / np.vecdot(held, changes)[:, None]

    def covariance(self, gradients: Floats) -> Spread:
        """The covariance that the calibration gives to estimates with these gradients (estimates x parameters)."""
        changes, held = self._frame
        gradients = gradients - gradients @ changes.T @ held
        covered = gradients[:, self.calibration.covered].T
        return Spread.of(covered, self.calibration.covariance @ covered) + Spread.of((gradients * self._lone_errors).T)

    def errors(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws x parameters, from the normal distribution of their error."""
        errors = rng.standard_normal((count, len(self._lone_errors))) * self._lone_errors
        errors[:, self.calibration.covered] = normal_draws(self.calibration.covariance, count, rng)
        changes, held = self._frame
        return errors - errors @ held.T @ changes

    def expected(self, items: Ints, traits: Floats) -> tuple[Linearised, Floats]:
        """The expected total of `items` at each value of the trait, and its slope there."""
        totals, gradients = self.calibration.expected_total(items, traits)
        return Linearised(totals, gradients), -gradients @ self._shift

    def reported(self, items: Ints, traits: Floats) -> tuple[Linearised, Floats]:
        """Each value of the trait in the calibration's logits, and their slope there."""
        return Linearised(traits, np.zeros((len(traits), self.parameters.places.size))), np.ones(len(traits))

    def measures_of(self, items: Ints, scores: Floats) -> Linearised | None:
        """The measures at which the expected total equals `scores`. None unless there is exactly one for each."""
        reach = 40 if (self.parameters.slopes[items] > 0).all() else 6
        probes = self.parameters.mean + np.linspace(-reach, reach, 321)
        totals = self.expected(items, probes)[0].values
        reached = np.diff((totals >= scores[:, None]).astype(int))
        if (np.abs(reached).sum(axis=1) != 1).any() or (reached < 0).any():
            return None
        low, high = probes[reached.argmax(axis=1)], probes[reached.argmax(axis=1) + 1]
        measures = (low + high) / 2
        for _ in range(5):
            found, slopes = self.expected(items, measures)
            measures = np.clip(measures + (scores - found.values) / slopes, low, high)
        return Linearised(measures, -found.gradients / slopes[:, None])


def normal_draws(covariance: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draws x dimensions, about zero. The covariance may be singular, and its variances far apart."""
    scales = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    values, vectors = np.linalg.eigh(covariance / scales / scales[:, None])
    return (rng.standard_normal((count, len(values))) * np.sqrt(np.maximum(values, 0))) @ vectors.T * scales


@dataclass(frozen=True)
class Evidence:
    """The units' answers to some items. `unit` places each person of `responses` among the `n_units`."""

    instrument: Instrument
    items: Ints
    responses: Responses
    unit: Ints
    n_units: int

    @classmethod
    def of(cls, calibration: Calibration, responses: Responses, unit: Ints, n_units: int) -> "Evidence":
        return cls(Instrument(calibration), np.arange(len(calibration.coding.items)), responses, unit, n_units)

    def where(self, answers: Mask) -> "Evidence":
        chosen, persons = self.responses.where(answers)
        return replace(self, responses=chosen, unit=self.unit[persons])

    def on(self, parameters: Parameters) -> "Evidence":
        return replace(self, instrument=Instrument(replace(self.instrument.calibration, parameters=parameters)))

    def of_subscale(self, name: str) -> "Evidence":
        """On the subscale's own calibration, if it has one. A trait that is not the others' has steps of its own."""
        calibration = self.instrument.calibration
        items, own = calibration.subscale_items(name), calibration.traits.get(name)
        if own is None:
            return replace(self.where(np.isin(self.responses.item, items)), items=items)
        responses, persons = self.responses.of_items(items)
        return Evidence.of(own, responses, self.unit[persons], self.n_units)

    @property
    def max_total(self) -> int:
        return self.instrument.calibration.max_total(self.items)

    def baseline(self, sampled: Mask, inside: Mask) -> Floats | None:
        """The covariates' means in the calibration's population, unless the units at hand are that population."""
        calibration, responses = self.instrument.calibration, self.responses
        source, n_items = calibration.source, len(calibration.coding.items)
        for kept in (np.ones(self.n_units, bool), sampled, inside, sampled & inside):
            if kept[self.unit].sum() == source.n_persons:
                counts = responses.of_persons(np.flatnonzero(kept[self.unit])) if not kept.all() else responses
                by_cell = counts.category_counts(calibration.parameters.possible.shape[1])
                if answers_digest(calibration.coding, responses.cells.item_sums(by_cell, n_items)) == source.answers:
                    return None
        means = np.array(source.covariate_means or 0 * calibration.parameters.regression)
        return means if source.answers else None

    def bounds(self, counted: Mask) -> bool:
        """Whether two or more of these units answered, and not all at one extreme."""
        extreme = self.extreme[self.answered & counted] if len(self.unit) else np.empty(0)
        return len(extreme) > max(1, abs(extreme.sum()))

    @cached_property
    def answered(self) -> Mask:
        return np.bincount(self.unit, minlength=self.n_units) > 0

    @property
    def shows_shape(self) -> bool:
        """Whether anybody's total could take over three values. The shares of three only fix a mean and an SD."""
        return bool(self._highest_totals.max() > 2)

    @cached_property
    def _highest_totals(self) -> Floats:
        return self.responses.sums(self.instrument.parameters.tops[self.responses.item])

    @cached_property
    def extreme(self) -> Floats:
        """For each unit: -1 for the lowest possible score, 1 for the highest, otherwise 0."""
        scores = self.responses.raw_scores
        return group_sums(self.unit, (scores == self._highest_totals) - 1.0 * (scores == 0), self.n_units)
