"""One item in clusters or in a diary. Its own error cannot be told, so its means count only sampling error."""

from functools import cached_property

from scalegauge.arrays import Floats
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.coefficients import level_share
from scalegauge.composite.covariances import omega
from scalegauge.composite.targets import Composite, Target


class SingleItem(Analysis):
    """It takes no model."""

    @cached_property
    def targets(self) -> list[Target]:
        formulas = {"icc1": level_share, "icc2": self.layout.scores[1].icc}
        return [Target(self.saturated.point, Composite(omega, self.weights), formulas)]

    @cached_property
    def diary(self) -> None:
        return None

    @property
    def quoted_names(self) -> dict[str, str]:
        return {"cluster_mean": "icc2"}

    def own_means(self, level: int) -> Floats:
        return self.layout.own_means(level).icc(self.variances)
