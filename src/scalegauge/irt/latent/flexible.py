"""Persons whose theta has any shape, and who may answer about themselves. The items are held as they are.

`Parameters.nesting` holds the three numbers of self-report, if there is a mode; three for each further component of
the mixture; then the predictors' leanings toward the second component. A person's likelihood depends on all of them
through a few *roles*: the mean, the log SD, and each number before the leanings.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.information import of_population
from scalegauge.irt.kernel import Chunk, Curves, chunks_of
from scalegauge.irt.latent.independent import grid_for
from scalegauge.irt.latent.mixture import Mixture
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.latent.self_report import Kernel, SelfReport
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.irt.responses import Responses
from scalegauge.numerics.matrices import Matrix, dense, stacked
from scalegauge.numerics.quadrature import Grid

EVERY_ANSWER = -1  # in the place of a mode
BATCH = 2_000  # persons
MOST_KEPT = 25  # batches whose posteriors are held on to; past this they are recomputed


def linked(responses: Responses, mode: int) -> Mask:
    """(answers,): those that rest on a standing of their own."""
    return responses.under(mode) | (mode == EVERY_ANSWER)


@dataclass(frozen=True)
class Form:
    """`mode` is the place of self-report among the effects, and `centre` the theta at which its level is told."""

    n_components: int = 1
    mode: int | None = None
    centre: float = 0.0

    @property
    def n_linking(self) -> int:
        return 3 * (self.mode is not None)

    @property
    def n_shared(self) -> int:
        """The numbers before the leanings."""
        return self.n_linking + 3 * (self.n_components - 1)

    def link(self, parameters: Parameters) -> SelfReport:
        level, slope, excess = parameters.nesting[:3]
        return SelfReport(level, slope, excess, self.centre)

    def mixture(self, parameters: Parameters, predictors: Predictors) -> Mixture:
        others, leanings = np.split(parameters.nesting[self.n_linking :], [self.n_shared - self.n_linking])
        leaning = predictors.terms(0) @ np.append(0, leanings) if len(others) else 0.0
        return Mixture.of(Normal.of(parameters, predictors), others.reshape(-1, 3), leaning)

    def role_places(self, parameters: Parameters) -> Ints:
        """For each role, the place in the flat vector that moves it for everyone."""
        places = parameters.places
        return np.array([places.mean, places.log_sd, *places.nesting[: self.n_shared]])

    def terms(self, predictors: Predictors) -> list[tuple[int, Matrix]]:
        """The latent distribution's parameters in order, in runs: the role, and the terms (persons, parameters)."""
        ones, of_mean = np.ones((len(predictors.groups), 1)), predictors.terms(0)
        runs = [(0, of_mean), (1, predictors.terms(1)), *((2 + place, ones) for place in range(self.n_shared))]
        return runs + [(4 + self.n_linking, of_mean[:, 1:])] * (self.n_components > 1)


@dataclass(frozen=True)
class Batch:
    """Consecutive `rows`. For theta, then for any reported standing, `answers` says who has some, and what they are."""

    rows: slice
    predictors: Predictors
    answers: tuple[tuple[Ints, Chunk] | None, ...]

    @classmethod
    def of(cls, patterns: Responses, parameters: Parameters, mode: int | None) -> list["Batch"]:
        found = []
        for start in range(0, patterns.n_persons, BATCH):
            rows = slice(start, min(start + BATCH, patterns.n_persons))
            own = patterns.between(rows)
            if mode is None:
                parts: list[tuple[Responses, Ints]] = [(own, np.arange(own.n_persons))]
            else:
                parts = [own.where(~linked(own, mode)), own.where(linked(own, mode))]
            answers = ((who, chunks_of(part, parameters)[0]) if len(who) else None for part, who in parts)
            found.append(cls(rows, own.predictors, tuple(answers)))
        return found

    def log_likelihoods(self, curves: list[Curves]) -> list[Floats]:
        found: list[Floats] = [np.zeros((len(self.predictors.groups), len(each.nodes))) for each in curves]
        for logs, own, answers in zip(found, curves, self.answers, strict=False):
            if answers:
                logs[answers[0]] = answers[1].log_likelihoods(own)
        return found

    def by_items(self, curves: list[Curves], mixes: list[Floats], summing: Matrix) -> Floats:
        """The log-likelihoods' derivatives by the items and effects, summed over each grid with the weights `mixes`,
        and then over the persons with `summing` (persons, k).
        """
        found = np.zeros((summing.shape[1], curves[0].parameters.places.mean))
        for own, mix, answers in zip(curves, mixes, self.answers, strict=False):
            if answers:
                found += dense(summing[answers[0]].T @ answers[1].derivatives(own, mix[answers[0]], found.shape[1]))
        return found


class Posterior:
    """Those of one batch.

    Attributes:
        joint: (components, persons, nodes), and `weights` its sum over the components.
        marginals: (persons,): the log-likelihoods, less the constants of the answers.
    """

    def __init__(self, mixture: Mixture, nodes: Floats, likelihoods: list[Floats], kernel: Kernel | None) -> None:
        self.mixture, self.nodes, self.kernel, logs = mixture, nodes, kernel, likelihoods[0]
        if kernel:
            peaks = likelihoods[1].max(axis=1, keepdims=True)
            self._heights = np.exp(np.maximum(likelihoods[1] - peaks, -100))
            self._smoothed = self._heights @ kernel.mass
            logs = logs + np.log(self._smoothed) + peaks
        self.joint = mixture.logs(nodes, logs)
        peaks = self.joint.max(axis=(0, 2))
        self.joint -= peaks[:, None]
        totals = np.exp(np.maximum(self.joint, -40, out=self.joint), out=self.joint).sum(axis=(0, 2))
        self.joint /= totals[:, None]
        self.weights, self.marginals = self.joint.sum(axis=0), peaks + np.log(totals)

    def on_grids(self, mix: Floats) -> list[Floats]:
        """The posterior times a function of theta: as it is, then over the nodes of any reported standing."""
        return [mix, self._heights * ((mix / self._smoothed) @ self.kernel.mass.T)] if self.kernel else [mix]

    def of_standing(self, values: Floats) -> Floats:
        """The posterior times a function of the reported standing, over the nodes of theta."""
        assert self.kernel
        return self.weights / self._smoothed * ((self._heights * values) @ self.kernel.mass)

    @cached_property
    def moments(self) -> list[Floats]:
        return self.mixture.moments(self.nodes, self.joint)

    @cached_property
    def _rates(self) -> Floats:
        """(the link's numbers, persons, nodes): the scores at each theta."""
        return self.kernel.rates(self._heights) / self._smoothed if self.kernel else np.empty((0, *self.weights.shape))

    @cached_property
    def _first(self) -> Floats:
        """By the link's numbers and the mixture's coordinates, before the odds are normalised."""
        return np.vstack([np.vecdot(self._rates, self.weights), self.mixture.derivatives(self.moments)[0]])

    @cached_property
    def scores(self) -> Floats:
        """(roles, persons)"""
        roles = self.mixture.roles(len(self._rates))
        return roles @ self._first - roles[:, len(self._rates) :] @ self.mixture.normaliser()[0]

    def information(self) -> Floats:
        """(roles, roles, persons): each one's observed information."""
        mixture, before, second = self.mixture, len(self._rates), self.mixture.derivatives(self.moments)[1]
        if self.kernel:
            of_link = self.kernel.bends(self._heights, self.weights / self._smoothed)
            moments = (mixture.moments(self.nodes, self.joint * rate) for rate in self._rates)
            crossed = np.array([mixture.derivatives(each)[0] for each in moments])
            second = np.vstack([np.hstack([of_link, crossed]), np.hstack([crossed.swapaxes(0, 1), second])])
        information, roles = self._first * self._first[:, None] - second, mixture.roles(before)
        information[before:, before:] += mixture.normaliser()[1]
        return roles @ np.tensordot(roles, information, 1)


@dataclass(frozen=True)
class Flexible:
    sample: Sample
    batches: list[Batch]
    form: Form

    def grids(self, parameters: Parameters, reach: float, fineness: float) -> tuple[Grid, ...]:
        return self.grids_for(self.sample.patterns.responses.predictors, parameters, reach, fineness)

    def grids_for(self, persons: Predictors, parameters: Parameters, reach: float, fineness: float) -> tuple[Grid, ...]:
        prior = self.form.mixture(parameters, persons).pooled
        grid = grid_for(parameters, self.sample.patterns.responses, prior, reach, fineness)
        return (grid, self.form.link(parameters).grid(grid)) if self.form.n_linking else (grid,)

    def at(self, parameters: Parameters, *nodes: Floats) -> Any:
        return FlexibleEvaluation(self, parameters, nodes)


class FlexibleEvaluation:
    """As an `Evaluation`, but with derivatives by the latent distribution's parameters only."""

    differenced = np.empty(0, int)

    def __init__(self, latent: Flexible, parameters: Parameters, grids: tuple[Floats, ...]) -> None:
        self.sample, self.batches, self.form = latent.sample, latent.batches, latent.form
        self.parameters, self.grids, self.nodes = parameters, grids, grids[0]
        self.curves = [Curves(parameters, self.sample.cells, nodes) for nodes in grids]
        self._kept: list[Posterior] = []

    def posterior(self, batch: Batch, parameters: Parameters, likelihoods: list[Floats]) -> Posterior:
        kernel = Kernel(self.form.link(parameters), *self.grids) if self.form.n_linking else None
        return Posterior(self.form.mixture(parameters, batch.predictors), self.nodes, likelihoods, kernel)

    def posteriors(self) -> Iterator[tuple[Batch, Posterior]]:
        for place, batch in enumerate(self.batches):
            if place < len(self._kept):
                yield batch, self._kept[place]
                continue
            found = self.posterior(batch, self.parameters, batch.log_likelihoods(self.curves))
            self._kept += [found] * (place < MOST_KEPT)
            yield batch, found

    @cached_property
    def value(self) -> float:
        return float(self.sample.patterns.weights @ np.concatenate([each.marginals for _, each in self.posteriors()]))

    @cached_property
    def population_scores(self) -> Matrix:
        """(patterns, the latent distribution's parameters)"""
        return stacked([by_parameters(self.form.terms(own.predictors), each.scores) for own, each in self.posteriors()])

    def shape_scores(self) -> tuple[Floats, Floats]:
        """The scores (roles, patterns), and the components' standardised moments (components, 5, patterns)."""
        scores, moments = zip(*((each.scores, each.moments) for _, each in self.posteriors()), strict=True)
        return np.hstack(scores), np.concatenate(moments, axis=-1)

    @cached_property
    def gradient(self) -> Floats:
        return np.append(np.zeros(self.parameters.places.mean), self.sample.patterns.weights @ self.population_scores)

    def information(self, accuracy: float, with_items: bool) -> Iterator[Matrix]:
        total = np.zeros(1)
        for batch, posterior in self.posteriors():
            terms = self.form.terms(batch.predictors)
            own = posterior.information() * self.sample.patterns.weights[batch.rows]
            total = total + np.vstack([dense(run.T @ by_parameters(terms, own[role])) for role, run in terms])
        yield of_population(total, self.parameters)


def by_parameters(terms: list[tuple[int, Matrix]], rates: Floats) -> Matrix:
    """(persons, the latent distribution's parameters), from derivatives (roles, persons)."""
    runs = [own * rates[role][:, None] for role, own in terms]
    if isinstance(runs[0], np.ndarray):
        return np.hstack(runs)
    return sparse.hstack([sparse.csr_array(run) for run in runs], "csr")
