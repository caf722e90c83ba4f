"""All subscales together: each one's measures, the correlations of their traits, and joint plausible values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.correlations import Correlation, correlations
from scalegauge.irt.design import Specification
from scalegauge.irt.flat_sums import error_inflation
from scalegauge.irt.latent.independent import evaluate
from scalegauge.irt.measurement import Measurement
from scalegauge.irt.traits import Trait, fit_alone, joint_draws


@dataclass(frozen=True)
class Subscales:
    """`traits` holds those that anybody answered. One with no calibration of its own is measured on the whole one."""

    calibration: Calibration
    whole: Measurement
    traits: Mapping[str, Trait]
    pairs: Mapping[tuple[str, str], Correlation] = field(default_factory=dict)

    @classmethod
    def under(cls, calibration: Calibration, whole: Measurement) -> "Subscales":
        """Of new answers."""
        traits = {name: _under(calibration, whole, name) for name in calibration.subscales}
        return cls(calibration, whole, {name: own for name, own in traits.items() if own})

    @classmethod
    def fitted(
        cls, calibration: Calibration, whole: Measurement, wanted: Specification, confidence: float
    ) -> "Subscales":
        """Their `calibration` is the given one, with the traits added."""
        assert whole.fit
        responses, sampling, traits, own = whole.fit.sample.responses, whole.fit.covariance.sampling, {}, {}
        for name in calibration.subscales:
            items = calibration.subscale_items(name)
            answers, persons = responses.of_items(items)
            if alone := fit_alone(answers, whole.fit.parameters.of_items(items), wanted, items):
                (fit, specification), coding = alone, calibration.coding.of_items(items)
                layout = sampling and replace(sampling, psu=sampling.psu[persons])
                fit = replace(fit, covariance=fit.covariance.over(layout, fit.evaluation))
                inflation = error_inflation(fit, coding, specification, whole.kind)
                measurement = Measurement(fit.evaluation, whole.kind, fit, whole.halo, error_inflation=inflation)
                traits[name], fit = Trait(measurement, persons), measurement.allowing_for_halo(fit)
                own[name] = Calibration.of(
                    fit, coding, halo=measurement.halo, rescale=calibration.rescale, error_inflation=inflation
                )
            elif trait := _under(calibration, whole, name):
                traits[name] = trait
        weights = np.ones(responses.n_persons) if responses.weights is None else responses.weights
        pairs = correlations(traits, calibration.subscales, weights, sampling, confidence)
        estimates = {pair: each.estimate for pair, each in pairs.items()}
        return cls(replace(calibration, traits=own, correlations=estimates), whole, traits, pairs)

    @property
    def matrix(self) -> Floats:
        """The correlations of the traits that have calibrations of their own; NaN where unknown."""
        names, known = list(self.calibration.traits), self.calibration.correlations
        return np.array([[1 if a == b else known.get((a, b), known.get((b, a), np.nan)) for a in names] for b in names])

    def draws(self, number: int, rng: np.random.Generator) -> dict[str, Floats]:
        """(persons, number) for each trait. They are drawn apart if some correlation is unknown."""
        is_met = [name in self.traits for name in self.calibration.traits]
        if not (names := [name for name in self.calibration.traits if name in self.traits]):
            return {}
        matrix, predictors = self.matrix[np.ix_(is_met, is_met)], self.whole.evaluation.sample.responses.predictors
        matrix = np.eye(len(names)) if np.isnan(matrix).any() else matrix
        found = joint_draws([self.traits[name] for name in names], matrix, predictors, number, rng)
        return dict(zip(names, np.moveaxis(found, 2, 0), strict=True))


def _under(calibration: Calibration, whole: Measurement, name: str) -> Trait | None:
    items = calibration.subscale_items(name)
    answers, persons = whole.evaluation.sample.responses.of_items(items)
    if not len(persons):
        return None
    if own := calibration.traits.get(name):
        return Trait(Measurement.of_new(own, answers, whole.kind), persons)
    parameters = replace(whole.evaluation.parameters.of_items(items), nesting=np.empty(0))
    return Trait(Measurement(evaluate(parameters, answers), whole.kind, None, calibration.halo), persons)
