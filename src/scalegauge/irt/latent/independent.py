"""Persons who are independent of each other, each with one theta."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt import categories
from scalegauge.irt.information import complete_information, missing_information, of_population, pooled_information
from scalegauge.irt.kernel import Chunk
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.likelihood import Evaluation, Posteriors, Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses
from scalegauge.numerics.matrices import Matrix
from scalegauge.numerics.quadrature import SPACING_PER_SD, Grid, draws_from, normalised

MOST_KEPT = 20_000_000  # posterior weights that an evaluation holds on to; past this they are recomputed


def most_information(parameters: Parameters, responses: Responses, low: float, high: float) -> float:
    """About the most that any person's answers say of theta, in the middle third of a range."""
    probes = np.linspace(2 * low + high, low + 2 * high, 21) / 3
    by_item, longest = categories.information(*categories.crossed(parameters, probes)), responses.longest
    return float(np.add.reduceat(by_item[longest.item], longest.starts[:-1]).max())


def grid_for(parameters: Parameters, responses: Responses, prior: Normal, reach: float, fineness: float) -> Grid:
    """Nodes over `reach` SDs each way, spaced by the narrowest posterior that these persons could have."""
    span, sd = prior.span(reach), prior.sds.min()
    narrowest = (most_information(parameters, responses, *span) + sd**-2) ** -0.5
    # The curves themselves must be resolved, and the prior so well that a step in its SD cannot exploit the grid.
    coarsest = 0.7 / np.abs(parameters.slopes).max(), 1.4 / parameters.sharpness, 0.6 * sd
    return Grid(*span, fineness * min(SPACING_PER_SD * narrowest, *coarsest), sd / 3)


@dataclass(frozen=True)
class Independent:
    sample: Sample
    precision: type[np.floating] = np.float64  # of the posteriors

    def grids(self, parameters: Parameters, reach: float, fineness: float) -> tuple[Grid, ...]:
        patterns = self.sample.patterns.responses
        return (grid_for(parameters, patterns, Normal.of(parameters, patterns.predictors), reach, fineness),)

    def at(self, parameters: Parameters, *nodes: Floats) -> "IndependentEvaluation":
        return IndependentEvaluation(self.sample, parameters, nodes[0], self.precision)


def evaluate(parameters: Parameters, responses: Responses) -> "IndependentEvaluation":
    """The posteriors of persons under given parameters."""
    latent = Independent(Sample(responses, parameters))
    return latent.at(parameters, latent.grids(parameters, 8.0, 0.8)[0].nodes)


def toward_em(complete: Matrix, missing: Matrix) -> Iterator[Matrix]:
    """The observed information, in the place of the `complete`; then with ever more of the `missing` put back."""
    complete -= missing
    return chain([complete], (complete + share * missing for share in (1e-4, 1e-3, 0.01, 0.1, 0.4, 1)))


class IndependentEvaluation(Evaluation):
    def __init__(self, sample: Sample, parameters: Parameters, nodes: Floats, precision: type = np.float64) -> None:
        super().__init__(sample, parameters, nodes)
        self._prior, self._precision = Normal.of(parameters, sample.patterns.responses.predictors), precision
        self._kept: list[Posteriors] = []
        room = MOST_KEPT
        for before, chunk in pairwise([sample.chunks[0], *sample.chunks]):
            low, high = before.span or (-np.inf, np.inf)
            chunk.span = chunk.span or (low, high + (high - low) / 3)  # the patterns rise
            posteriors, marginals = self._of_chunk(chunk)
            self.value += float(sample.patterns.weights[chunk.patterns] @ marginals)
            if (room := room - posteriors.weights.size) >= 0:
                self._kept.append(posteriors)

    def _of_chunk(self, chunk: Chunk) -> tuple[Posteriors, Floats]:
        """A posterior has one peak. So if it fades within the nodes about the chunk's last, the rest are not needed."""
        low, high = np.searchsorted(self.nodes, chunk.span).tolist()
        for start, stop in ((max(low - 2, 0), min(high + 3, len(self.nodes))), (0, len(self.nodes))):
            near = self.curves.within(slice(start, stop))
            logs, constants = self._prior[chunk.patterns].joint(near.nodes, (chunk, near))
            held, weights, log_totals = normalised(logs, self._precision)
            if (held.start or not start) and (start + held.stop < stop or stop == len(self.nodes)):
                break
        window = slice(start + held.start, start + held.stop)
        chunk.span = self.nodes[window.start], self.nodes[window.stop - 1]
        return Posteriors(chunk, window, near.within(held), weights), log_totals + constants

    def posteriors(self) -> Iterator[Posteriors]:
        yield from self._kept
        for chunk in self.sample.chunks[len(self._kept) :]:
            yield self._of_chunk(chunk)[0]

    def by_population(self, part: Posteriors, mix: Floats) -> Matrix:
        """(patterns, the latent distribution's parameters): the derivatives of the log prior, weighted by `mix`."""
        prior = self._prior[part.chunk.patterns]
        total, first, second = prior.moments(part.curves.nodes, mix, 2)
        return part.chunk.responses.predictors.by_parameters(np.array([first / prior.sds, second - total]))

    @cached_property
    def population_scores(self) -> Matrix:
        rates = self._prior.rates(self.means, self._totals[0][1], 1)
        return self.sample.patterns.responses.predictors.by_parameters(rates)

    def gradient_of(self, mixes: Sequence[Posteriors], for_prior: Sequence[Floats] = ()) -> Floats:
        """Of the sum of the log-likelihoods over patterns and nodes, with weights whose rows sum to zero.

        The log prior is summed too: with the same weights, or with others whose sums of theta and its square are given.
        """
        powers, exposure = self._summed(mixes)
        gradient = self._by_items(-self._expected(exposure), exposure, powers[0])
        rates = self.sample.patterns.responses.predictors.by_parameters(self._prior.rates(*(for_prior or powers[:2])))
        gradient[self.parameters.places.mean :] += np.ones(rates.shape[0]) @ rates
        return gradient

    def information(self, accuracy: float, with_items: bool) -> Iterator[Matrix]:
        patterns, (known, lost) = self.sample.patterns, self._prior.curvatures(*self.moments)
        own = patterns.responses.predictors.information((known if with_items else known - lost) * patterns.weights)
        if with_items:
            missing = pooled_information(self, accuracy)
            missing = missing_information(self, accuracy, self.by_population) if missing is None else missing
            yield from toward_em(complete_information(self) + of_population(own, self.parameters), missing)
        else:
            yield of_population(own, self.parameters)

    def draws(self, number: int, rng: np.random.Generator) -> Floats:
        pattern = self.sample.patterns.of_person
        parts = ((part.chunk.patterns, part.curves.nodes[0], part.weights) for part in self.posteriors())
        return draws_from(parts, self.nodes[1] - self.nodes[0], pattern, rng.random((len(pattern), number)))
