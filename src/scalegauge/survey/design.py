"""A sampling design, and the subgroups that are estimated within it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.sandwich import Sampling
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.matrices import FEW_COLUMNS, Matrix
from scalegauge.survey.replicates import Replicates

Lonely = Literal["refuse", "adjust", "average", "certainty"]


@dataclass(frozen=True)
class Domains:
    """Subgroups that do not overlap. A unit outside them all has the code `count`."""

    codes: Ints
    count: int

    @classmethod
    def whole(cls, units: int) -> "Domains":
        return cls(np.zeros(units, np.intp), 1)

    def within(self, kept: Mask) -> "Domains":
        """The same subgroups, with only the `kept` units in them."""
        return Domains(np.where(kept, self.codes, self.count), self.count)

    def sums(self, values: Floats | Mask) -> Floats:
        return group_sums(self.codes, values, self.count + 1)[:-1]

    def means(self, values: Floats | Mask, weights: Floats) -> Floats:
        """Zero for a subgroup without weight."""
        return ratio_or_zero(self.sums(weights * values), self.sums(weights))

    def spread(self, values: Floats) -> Floats:
        """Each unit's own subgroup's value; zero outside them."""
        return np.append(values, 0)[self.codes]

    def columns(self, values: Floats | Mask) -> sparse.csr_array:
        """Units x subgroups, with each unit's value in its own subgroup's column."""
        inside = self.codes < self.count
        starts = np.concatenate([[0], np.cumsum(inside)])
        entries = (np.asarray(values[inside], float), self.codes[inside], starts)
        return sparse.csr_array(entries, shape=(len(inside), self.count))

    def fast_columns(self, values: Floats) -> Matrix:
        """`columns`, dense if they are few."""
        if self.count > FEW_COLUMNS // 2:
            return self.columns(values)
        return values[:, None] * np.eye(self.count + 1, self.count)[self.codes]


def ratio_or_zero(above: Floats | float, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below != 0)


@dataclass(frozen=True)
class Design:
    """How the units came to be in the file."""

    weights: Floats
    layout: Sampling
    lonely: Lonely = "refuse"
    replicates: Replicates | None = None

    @property
    def fractions(self) -> Floats:
        """For each unit, the share of its stratum that was sampled."""
        return self.layout.fraction[self.layout.stratum[self.layout.psu]]

    @property
    def is_simple(self) -> bool:
        """Whether this is a simple random sample from a large population."""
        layout = self.layout
        unclustered = len(layout.stratum) == len(layout.psu) and len(layout.sizes) == 1
        return unclustered and not self.replicates and not layout.fraction.any() and np.ptp(self.weights) == 0

    @property
    def degrees_of_freedom(self) -> int:
        return self.replicates.degrees_of_freedom if self.replicates else max(self.layout.degrees_of_freedom, 1)

    @property
    def counts(self) -> dict[str, int]:
        """Of the strata, PSUs and replicates that it has, and its degrees of freedom."""
        layout, counts = self.layout, {}
        if len(layout.sizes) > 1:
            counts["n_strata"] = len(layout.sizes)
        if len(layout.stratum) < len(layout.psu):
            counts["n_psus"] = len(layout.stratum)
        if self.replicates:
            counts["n_replicates"] = len(self.replicates.scale)
        return counts | {"df": self.degrees_of_freedom}

    def asked(self, inside: Mask, responded: Mask) -> "Design":
        """If nobody outside a subpopulation responded, they were not asked, and are no non-respondents."""
        return self if (responded & ~inside).any() else replace(self, weights=self.weights * inside)

    def of_items(self, units: Ints, weights: Floats) -> Sampling | None:
        """For the errors of items that are fitted to these `units`. None where the model's own errors hold."""
        layout = self.layout
        is_simple = len(layout.stratum) == len(layout.psu) and np.ptp(weights[units]) == 0
        return None if is_simple else replace(layout, psu=layout.psu[units], fraction=0 * layout.fraction)

    def psus_reached(self, domains: Domains) -> sparse.csr_array:
        """Subgroups x strata: how many PSUs hold members."""
        layout, inside = self.layout, domains.codes < domains.count
        cells = (domains.codes[inside], layout.psu[inside])
        met = sparse.csr_array((np.ones(len(cells[0])), cells), shape=(domains.count, len(layout.stratum)))
        return met.sign() @ Domains(layout.stratum, len(layout.sizes)).columns(np.ones(len(layout.stratum)))

    def domain_freedom(self, domains: Domains) -> Floats:
        """Each subgroup's degrees of freedom. Zero where the design cannot show its error."""
        if self.replicates and not self.replicates.from_psus:
            return self.replicates.domain_freedom(domains.codes, domains.count)
        reached = self.psus_reached(domains)
        psus = reached.sum(axis=1)
        reached.data = np.minimum(reached.data, self.layout.sizes[reached.indices] - 1)
        freedom = np.clip(reached.sum(axis=1), self.lonely != "average", self.degrees_of_freedom)
        return np.minimum(freedom, np.maximum(psus - 1, 0))

    def roots(self) -> tuple[sparse.sparray, sparse.sparray]:
        """P and N such that the linearised variance of the total of u is |Pu|^2 - |Nu|^2, lonely PSUs aside.

        This is `Sampling.covariance` without its centring, which would fill in the zeros of a subgroup's column.
        """
        layout = self.layout
        multipliers, stratum = np.where(layout.sizes > 1, layout.multipliers, 0), layout.stratum[layout.psu]
        psus = Domains(layout.psu, len(layout.stratum)).columns(np.sqrt(multipliers)[stratum])
        strata = Domains(stratum, len(layout.sizes)).columns(np.sqrt(multipliers / layout.sizes)[stratum])
        return psus.T.tocsr(), strata.T.tocsr()
