"""What the user chooses of the priors and the sampler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.parameters import Structure
from scalegauge.errors import InputError
from scalegauge.words import did_you_mean

DF = 3  # of the half-t prior of every standard deviation
DEFAULT_PRIORS = {"mean": 2.0, "factor": 1.0, "residual": 1.0, "correlation": 1.0}
PRIOR_RANGE = (0.001, 100)
CHAINS = (2, 64)
TOTAL_DRAWS = (1_000, 200_000)
FEWEST_DRAWS = 100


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
class Sampler:
    """`priors` holds only what the user changed."""

    draws: int = 1000
    chains: int = 4
    priors: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not CHAINS[0] <= self.chains <= CHAINS[1]:
            raise InputError(f"--chains runs from {CHAINS[0]}, which R-hat needs, to {CHAINS[1]}; it is {self.chains}.")
        fewest, most = max(-(-TOTAL_DRAWS[0] // self.chains), FEWEST_DRAWS), TOTAL_DRAWS[1] // self.chains
        if not fewest <= self.draws <= most:
            raise InputError(
                f"With {self.chains} chains, --draws runs from {fewest} to {most:,}; it is {self.draws:,}."
            )
        for name, value in self.priors.items():
            if not isinstance(value, Real) or not PRIOR_RANGE[0] <= value <= PRIOR_RANGE[1]:
                raise InputError(
                    f"--priors {name} is a number from {PRIOR_RANGE[0]} to {PRIOR_RANGE[1]}, not {value!r}."
                )
        if self.priors.get("correlation", 1) < 1:
            raise InputError("--priors correlation is at least 1, which is uniform. Larger values favour zero.")

    def priors_for(self, structure: Structure, levels: Sequence[str]) -> Priors:
        """What is given for one level goes before what is given for all."""
        by_level = [f"{kind}_{level}" for kind in ("factor", "residual") for level in levels if len(levels) > 1]
        idle = {f"factor_{levels[level]}": f"no factor at the level '{levels[level]}'" for level in structure.saturated}
        idle |= {} if structure.is_covariance.any() else {"correlation": "no free correlations"}
        for name in self.priors:
            if name not in (known := [*DEFAULT_PRIORS, *by_level]):
                raise InputError(f"This model has no prior '{name}' for --priors. {did_you_mean(str(name), known)}")
            if name in idle:
                raise InputError(f"This model has {idle[name]}, so --priors {name} would change nothing. Leave it out.")
        scales = DEFAULT_PRIORS | {name: float(value) for name, value in self.priors.items()}
        factor, residual = (
            np.array([scales.get(f"{kind}_{level}", scales[kind]) for level in levels])
            for kind in ("factor", "residual")
        )
        return Priors(scales["mean"], factor, residual, scales["correlation"])
