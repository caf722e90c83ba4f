"""What the user chooses of the priors and the sampler."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from scalegauge.arrays import Floats

FREEDOM = 3  # of the half-t prior of every standard deviation


@dataclass(frozen=True)
class Priors:
    """Scales on the standardised items, so in units of each item's own standard deviation.

    Attributes:
        mean: Of the normal prior around the item's observed mean.
        factor, residual: (levels,): of the half-t priors of the standard deviations. A factor's is that of loadings
            with a mean square of 1, whose direction has a uniform prior.
        correlation: The shape of the LKJ prior of correlated residuals and of saturated levels.
    """

    mean: float
    factor: Floats
    residual: Floats
    correlation: float


@dataclass(frozen=True)
class Sampling:
    """`priors` holds only what the user changed."""

    draws: int = 1000
    chains: int = 4
    priors: Mapping[str, float] = field(default_factory=dict)
