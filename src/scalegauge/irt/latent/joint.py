"""Persons whose theta has any shape, with the items free as well."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.information import complete_information, missing_information
from scalegauge.irt.latent.flexible import Batch, Flexible, FlexibleEvaluation, Form, by_parameters
from scalegauge.irt.latent.independent import toward_em
from scalegauge.irt.likelihood import Evaluation, Posteriors, Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.numerics.matrices import Matrix, dense

FINER = 1e-3  # than the usual accuracy of the information: items and shape nearly trade off, so most of it cancels


@dataclass(frozen=True)
class Joint(Flexible):
    """Its form has no mode, and its batches are the sample's chunks."""

    @classmethod
    def of(cls, sample: Sample, form: Form) -> "Joint":
        batches = [
            Batch(each.patterns, each.responses.predictors, ((np.arange(each.responses.n_persons), each),))
            for each in sample.chunks
        ]
        return cls(sample, batches, form)

    def at(self, parameters: Parameters, *nodes: Floats) -> "JointEvaluation":
        return JointEvaluation(FlexibleEvaluation(self, parameters, nodes))


class JointEvaluation(Evaluation):
    """`held` supplies the posteriors, and the derivatives by the latent distribution's parameters."""

    def __init__(self, held: FlexibleEvaluation) -> None:
        super().__init__(held.sample, held.parameters, held.nodes)
        self.held, self.value = held, self.value + held.value

    def posteriors(self) -> Iterator[Posteriors]:
        for chunk, (_, posterior) in zip(self.sample.chunks, self.held.posteriors(), strict=True):
            self._latest = posterior
            yield Posteriors(chunk, slice(None), self.curves, posterior.weights)

    def shape_scores(self) -> tuple[Floats, Floats]:
        return self.held.shape_scores()

    @cached_property
    def population_scores(self) -> Matrix:
        return self.held.population_scores

    def _by_population(self, part: Posteriors, mix: Floats) -> Matrix:
        mixture, joint = self._latest.mixture, self._latest.joint * (mix / part.weights)
        rates = mixture.roles(0) @ mixture.derivatives(mixture.moments(self.nodes, joint))[0]
        return by_parameters(self.held.form.terms(part.chunk.responses.predictors), rates)

    def information(self, accuracy: float, with_items: bool) -> Iterator[Matrix]:
        own = np.s_[self.parameters.places.mean :]
        missing = dense(missing_information(self, FINER * accuracy, self._by_population))
        complete = dense(complete_information(self) + next(self.held.information(accuracy, False)))
        complete[own, own] += missing[own, own]  # which the held information has subtracted already
        return toward_em(complete, missing)

    def draws(self, number: int, rng: np.random.Generator) -> Floats:
        raise NotImplementedError("Plausible values are drawn with the items held.")
