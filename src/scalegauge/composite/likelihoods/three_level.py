"""What the crossed and the nested likelihood share."""

from functools import cached_property

from scalegauge.arrays import Floats
from scalegauge.composite.likelihoods import Likelihood
from scalegauge.composite.likelihoods.contrasts import ContrastInformation
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.sample import Sample
from scalegauge.composite.three_levels import ThreeLevels
from scalegauge.data import limits

MOST_ITEMS = 50
MOST_MATRIX_CELLS = 30_000_000  # the rows or clusters that need a matrix of their own, times the square of the items


class ThreeLevelLikelihood(Likelihood):
    layout: ThreeLevels

    def __init__(self, sample: Sample, layout: ThreeLevels) -> None:
        self.sample, self.layout, n_items = sample, layout, sample.n_items
        limits.at_most(MOST_ITEMS, n_items, "items in an analysis at three levels", "Analyse subscales with --scales.")
        answered = float(sample.coverage.diagonal().mean())
        # With enough units and few gaps, these give standard errors within a few per cent of the exact ones.
        self.contrasts, self.is_close = layout.contrasts(answered), layout.shape[0] >= 60 and answered >= 0.96

    @cached_property
    def two_level(self) -> TwoLevel:
        return TwoLevel(self.sample, self.layout.clusters)

    def information(self, matrices: Floats, basis: Floats, of_means: Floats) -> ContrastInformation:
        is_degenerate = self.layout.is_degenerate(matrices, basis)
        return ContrastInformation(self.contrasts, matrices, of_means, is_degenerate, self.is_close)
