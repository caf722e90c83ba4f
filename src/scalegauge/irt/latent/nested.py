"""A member's theta is a part that it shares with the others of its unit, plus a part of its own.

Given the shared part the members are independent, and a pattern's likelihood is its likelihood on the grid of theta,
smoothed by the distribution of the own part.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.kernel import Chunk
from scalegauge.irt.likelihood import Evaluation, Posteriors

Kernels = list[tuple[Ints | slice, Floats]]  # some patterns, and their kernel (nodes, shared nodes)


class Membership:
    """`counts` (units, patterns) says how often each unit has a pattern, and `weights` are the units' own."""

    def __init__(self, counts: sparse.csr_array, weights: Floats) -> None:
        self.counts, self.weights = counts, weights
        weighted = sparse.csr_array(counts.T * (weights + 1e-100))
        self.shares = sparse.csr_array(weighted / weighted.sum(axis=1)[:, None])  # of each pattern, by unit


class NestedEvaluation(Evaluation):
    """A pattern's posterior is that of its members' theta, given all the answers of their units.

    Attributes:
        shared: (units, shared nodes): the posteriors of the shared part.
        marginals: (units,): their log-likelihoods, less the constants of their answers.
    """

    def integrate(
        self, members: Membership, logs: list[Floats], kernels: Kernels, prior: Floats, factors: Floats | float = 0
    ) -> None:
        """The E-step, from each chunk's log-likelihoods, the `kernels` and the log `prior`.

        `factors` (patterns, shared nodes) are added to the smoothed log-likelihoods.
        """
        self.members, self.kernels, heights = members, kernels, np.vstack(logs)
        peaks = heights.max(axis=1, keepdims=True)
        self.heights = np.exp(np.maximum(heights - peaks, -300))
        self.smoothed = np.empty((len(heights), len(prior)))
        for patterns, kernel in kernels:
            self.smoothed[patterns] = np.maximum(self.heights[patterns] @ kernel, 1e-150)
        joint = members.counts @ (np.log(self.smoothed) + peaks + factors) + prior
        peaks = joint.max(axis=1, keepdims=True)
        self.shared = np.exp(np.maximum(joint - peaks, -300))
        totals = self.shared.sum(axis=1, keepdims=True)
        self.shared /= totals
        self.marginals = (peaks + np.log(totals))[:, 0]
        self.value += float(members.weights @ self.marginals)

    def mixes(self, by_unit: Floats) -> Iterator[tuple[Chunk, Floats]]:
        """(patterns, nodes): the posteriors of theta given the shared part, summed over it with these weights."""
        ratios, mix = self.members.shares @ by_unit / self.smoothed, np.empty_like(self.heights)
        for patterns, kernel in self.kernels:
            mix[patterns] = self.heights[patterns] * (ratios[patterns] @ kernel.T)
        return ((chunk, mix[chunk.patterns]) for chunk in self.sample.chunks)

    @cached_property
    def _posteriors(self) -> list[Posteriors]:
        return [Posteriors(chunk, slice(None), self.curves, weights) for chunk, weights in self.mixes(self.shared)]

    def posteriors(self) -> Iterator[Posteriors]:
        return iter(self._posteriors)
