"""One item in clusters or in a diary. Its own error cannot be told, so its means count only sampling error."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.coefficients import Variances, level_share
from scalegauge.composite.covariances import omega
from scalegauge.composite.targets import Composite, Target

if TYPE_CHECKING:
    from scalegauge.composite.diary.analysis import Diary


class SingleItem(Analysis):
    """It takes no model."""

    @cached_property
    def targets(self) -> list[Target]:
        formulas = {"icc1": level_share, "icc2": self.layout.scores[1].icc}
        return [Target(self.saturated.point, Composite(omega, self.weights), formulas)]

    @cached_property
    def diary(self) -> "Diary | None":
        """All that varies within a person counts as the factor that may carry over."""
        if "occasion" not in self.layout.levels:
            return None
        from scalegauge.composite.diary.analysis import Diary  # which others need not load

        own, twice = self.distributions[0], [3, 4, 5] * 2
        estimate, draws = (Variances.unstack(each.stack()[twice]) for each in (own.estimate, own.draws))
        whole = replace(own, estimate=estimate, vcov=own.vcov[np.ix_(twice, twice)], draws=draws)
        return Diary(self.targets[0], whole, self.anova, self.unit, self.intervals)

    @property
    def quoted_names(self) -> dict[str, str]:
        return {"cluster_mean": "icc2"}

    def own_means(self, level: int) -> Floats:
        if self.diary and self.diary.autocorrelation_matters:
            return self.diary.own_means(self.diary.variances)
        return self.layout.own_means(level).icc(self.variances)
