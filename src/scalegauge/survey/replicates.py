"""Replicate weights, held as the factors by which each replicate multiplies the full sample's weights."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import hadamard

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.sandwich import Sampling
from scalegauge.numerics.groups import group_sums

MOST_BLOCKS = 1000  # that are looked at for a subgroup's degrees of freedom; more would not move its interval


@dataclass(frozen=True)
class Replicates:
    """The variance of an estimate is the sum of `scale` times its squared shift in each replicate."""

    factors: Floats  # replicates x blocks; a block holds the units that share their factors
    block: Ints  # for each unit
    scale: Floats  # for each replicate
    degrees_of_freedom: int
    from_psus: bool = False  # built from the design's own strata and PSUs

    def domain_freedom(self, codes: Ints, n_domains: int) -> Floats:
        """For each subgroup, the number of independent contrasts among its units that the replicates make."""
        n_blocks, freedom = self.factors.shape[1], np.zeros(n_domains)
        domain, block = np.divmod(np.unique(codes.astype(np.int64) * n_blocks + self.block), n_blocks)
        for place, own in enumerate(np.split(block, np.searchsorted(domain, range(1, n_domains + 1)))[:-1]):
            if len(own) > 1:
                spaced = own[np.linspace(0, len(own) - 1, min(len(own), MOST_BLOCKS)).round().astype(int)]
                freedom[place] = _rank(np.sqrt(self.scale)[:, None] * (self.factors[:, spaced] - 1))
        return np.minimum(freedom, self.degrees_of_freedom)

    def shifts(self, influence: sparse.sparray | Floats) -> Floats:
        """How far each replicate moves the totals of `influence` (units x k), times the root of its scale."""
        totals = group_sums(self.block, influence, self.factors.shape[1])
        return np.sqrt(self.scale)[:, None] * (self.factors @ totals - totals.sum(axis=0))


def _rank(swings: Floats) -> int:
    """Rounding, and adjustments that are redone in each replicate, add faint contrasts, which do not count."""
    centred = swings - swings.mean(axis=1, keepdims=True)
    gram = centred @ centred.T if len(centred) < centred.shape[1] else centred.T @ centred
    return int((np.linalg.eigvalsh(gram) > 0.25 * (swings**2).sum(axis=0).mean() + 1e-12).sum())


def standard_scale(method: str, replicates: int, fay: float) -> float:
    """The multiplier that a method gives to each of its replicates."""
    return {
        "jk1": (replicates - 1) / replicates,
        "jk2": 1.0,
        "jk2-full": 0.5,
        "brr": 1 / replicates,
        "fay": 1 / (replicates * (1 - fay) ** 2),
        "sdr": 4 / replicates,
        "bootstrap": 1 / (replicates - 1),
    }[method]


def jackknife(layout: Sampling) -> Replicates:
    """Leave out one PSU at a time, and let the rest of its stratum stand in for it."""
    dropped = np.flatnonzero(layout.sizes[layout.stratum] > 1)
    stratum = layout.stratum[dropped]
    size = layout.sizes[stratum]
    factors = np.where(stratum[:, None] == layout.stratum, (size / (size - 1))[:, None], 1.0)
    factors[np.arange(len(dropped)), dropped] = 0
    scale = (1 - layout.fraction[stratum]) * (size - 1) / size
    return Replicates(factors, layout.psu, scale, layout.degrees_of_freedom, from_psus=True)


def balanced_halves(layout: Sampling, fay: float) -> Replicates:
    """Balanced repeated replication over strata of two PSUs. Fay's variant keeps the share `fay` of the other half."""
    strata = len(layout.sizes)
    signs = hadamard(1 << strata.bit_length())[:, 1 : strata + 1]
    side = np.full(len(layout.stratum), -1)
    side[np.unique(layout.stratum, return_index=True)[1]] = 1
    factors = 1 + (1 - fay) * signs[:, layout.stratum] * side
    scale = np.full(len(signs), standard_scale("fay", len(signs), fay))
    return Replicates(factors, layout.psu, scale, strata, from_psus=True)


def paired_jackknife(zone: Ints, doubled: Ints, full: bool) -> Replicates:
    """In one zone at a time, double the units coded 1 and drop those coded 0. The full scheme also does the reverse."""
    zones = int(zone.max()) + 1
    swing = np.kron(np.eye(zones), [-1.0, 1.0])
    factors = 1 + (np.vstack([swing, -swing]) if full else swing)
    return Replicates(factors, 2 * zone + doubled, np.full(len(factors), 0.5 if full else 1.0), zones)
