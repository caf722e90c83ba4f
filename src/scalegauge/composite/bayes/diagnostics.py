"""Whether chains can be trusted: R-hat and effective sample sizes, against the limits of Vehtari et al. (2021)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.bayes.chains import library
from scalegauge.words import count

MOST_R_HAT = 1.01
FEWEST_EFFECTIVE = 400
# Among hundreds of parameters some pass 1.01 by chance, and none of them is reported with an interval.
MOST_PARAMETER_R_HAT = 1.05
MOST_DIVERGENT = 0.001


@dataclass(frozen=True)
class Mixing:
    """Of one coefficient. `monte_carlo_se` is that of the posterior mean."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    monte_carlo_se: float


@dataclass(frozen=True)
class Diagnostics:
    coefficients: Mapping[str, Mixing]
    parameter_r_hat: float  # the largest
    divergences: int
    n_draws: int

    @classmethod
    def of(cls, coefficients: Mapping[str, Floats], parameters: Floats, diverging: Floats) -> "Diagnostics":
        """Each array is (chains, draws), and `parameters` has a third axis."""
        arviz, xarray = library("arviz"), library("xarray")
        named = xarray.Dataset({name: (("chain", "draw"), draws) for name, draws in coefficients.items()})
        others = xarray.Dataset({"all": (("chain", "draw", "parameter"), parameters)})
        with np.errstate(all="ignore"):  # a chain that never moves has no variance
            columns = [
                arviz.rhat(named),
                arviz.ess(named, method="bulk"),
                arviz.ess(named, method="tail", prob=(0.05, 0.95)),
                arviz.mcse(named),
            ]
            largest = float(arviz.rhat(others)["all"].to_numpy().max())
        mixing = {name: Mixing(*(float(column[name]) for column in columns)) for name in coefficients}
        return cls(mixing, largest, int(diverging.sum()), diverging.size)

    @property
    def diverged(self) -> bool:
        return self.divergences > MOST_DIVERGENT * self.n_draws

    def faults(self) -> list[str]:
        """What makes this a failed run; nothing if it is sound. A diagnostic that is not a number is a fault."""
        names, found = list(self.coefficients), []
        r_hats = np.array([each.r_hat for each in self.coefficients.values()])
        sizes = np.array([(each.ess_bulk, each.ess_tail) for each in self.coefficients.values()]).min(axis=1)
        if self.diverged:
            found.append(f"{count(self.divergences, 'draw')} of {self.n_draws:,} diverged")
        if not r_hats.max() <= MOST_R_HAT:
            found.append(f"R-hat of {names[r_hats.argmax()]} is {r_hats.max():.3f} (the limit is {MOST_R_HAT})")
        if not self.parameter_r_hat <= MOST_PARAMETER_R_HAT:
            found.append(
                f"R-hat of an item's parameter is {self.parameter_r_hat:.3f} (the limit is {MOST_PARAMETER_R_HAT})"
            )
        if not sizes.min() >= FEWEST_EFFECTIVE:
            found.append(f"{names[sizes.argmin()]} has {sizes.min():.0f} effective draws (it needs {FEWEST_EFFECTIVE})")
        return found
