"""Persons' measures under a model, with their fit and reliability."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.intervals import Estimate
from scalegauge.irt.fit_statistics import Residuals
from scalegauge.irt.latent.independent import evaluate
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.likelihood import Evaluation
from scalegauge.irt.reliability import reliabilities
from scalegauge.irt.scoring import Measures, likelihood_measures

Measure = Literal["ml", "wle", "eap"]


@dataclass(frozen=True)
class Measurement:
    """Measures are by pattern, except for `of_persons`."""

    evaluation: Evaluation
    kind: Measure

    @cached_property
    def ml(self) -> Measures:
        found, patterns = self.evaluation, self.evaluation.sample.patterns.responses
        # The search starts from the posterior means without the prior's pull.
        prior = Normal.of(found.parameters, patterns.predictors)
        kept = np.maximum(1 - found.variances / prior.sds**2, 0.25)
        return likelihood_measures(found.parameters, patterns, prior.means + (found.means - prior.means) / kept)

    @cached_property
    def chosen(self) -> Measures:
        found, ml = self.evaluation, self.ml
        if self.kind == "wle":
            return likelihood_measures(found.parameters, found.sample.patterns.responses, ml.estimate, warm=True)
        return Measures(found.means, np.sqrt(found.variances), ml.extreme) if self.kind == "eap" else ml

    @cached_property
    def of_persons(self) -> Measures:
        return self.chosen.take(self.evaluation.sample.patterns.of_person)

    @cached_property
    def residuals(self) -> Residuals:
        sample = self.evaluation.sample
        return Residuals(self.evaluation.parameters, sample.responses, sample.patterns, self.ml)

    def unadjusted(self) -> Floats:
        """The measures with every facet effect at 0."""
        parameters, patterns = self.evaluation.parameters, self.evaluation.sample.patterns.responses
        at_face_value = replace(parameters, effects=0 * parameters.effects)
        if self.kind == "eap":
            return Measurement(evaluate(at_face_value, patterns), "eap").of_persons.estimate
        return likelihood_measures(at_face_value, patterns, self.ml.estimate, self.kind == "wle").estimate

    def reliabilities(self, confidence: float, fitted: float) -> list[Estimate]:
        return reliabilities(self.ml, self.evaluation, confidence, fitted, self.chosen if self.kind == "wle" else None)

    def of_items(self, items: Ints) -> tuple["Measurement | None", Ints]:
        """On these items only, and the persons who answered any of them."""
        responses = self.evaluation.sample.responses
        own, persons = responses.where(np.isin(responses.cells.item, items)[responses.cell])
        return Measurement(evaluate(self.evaluation.parameters, own), self.kind) if len(persons) else None, persons
