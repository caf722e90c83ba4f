"""The models. Each only fills a parameter table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from scalegauge.arrays import Ints
from scalegauge.composite.parameters import FIXED, LOADING, PATH, RESIDUAL, VARIANCE, Structure, Table, cells

Construct = Literal["individual", "within", "shared", "shared-configural"]
Pair = tuple[int, int, int]  # the level and the two items of a residual covariance
Groups = tuple[tuple[int, ...], ...]  # the items of each subscale


def free_covariances(levels: Sequence[int], n_items: int) -> Table:
    return cells(RESIDUAL, np.array(levels, int)[:, None], *np.triu_indices(n_items))


def residual_variances(levels: Sequence[int], n_items: int) -> Table:
    return cells(RESIDUAL, np.array(levels, int)[:, None], np.arange(n_items), np.arange(n_items))


def factor(
    number: int,
    levels: Sequence[int],
    items: ArrayLike,
    fixed: ArrayLike | None = None,
    ratios: ArrayLike | None = None,
) -> list[Table]:
    """A factor with the same loadings at its levels. They may be `fixed`, and its variances may keep `ratios`."""
    value, label = (1.0, items) if fixed is None else (fixed, FIXED)
    return [
        cells(LOADING, np.array(levels)[:, None], items, number, value, label),
        cells(VARIANCE, levels, 0, number) if ratios is None else cells(VARIANCE, levels, 0, number, ratios, 0),
    ]


@lru_cache(maxsize=4)
def saturated(n_levels: int, n_items: int) -> Structure:
    return Structure(n_levels, n_items, [free_covariances(range(n_levels), n_items)])


def independent(n_levels: int, n_items: int, bounded: bool) -> Structure:
    """Uncorrelated items: the baseline of the CFI."""
    return Structure(n_levels, n_items, [residual_variances(range(n_levels), n_items)], bounded)


def compound_symmetry(n_levels: int, n_items: int) -> Structure:
    """The parameters are each level's common variance, then, if there are several items, each level's unique one."""
    levels, items = np.arange(n_levels)[:, None], np.arange(n_items)
    unique = [cells(RESIDUAL, levels, items, items, label=levels)] * (n_items > 1)
    return Structure(n_levels, n_items, [*factor(0, range(n_levels), items, fixed=1.0), *unique])


@dataclass(frozen=True)
class Model:
    """What the user assumes of the items.

    Attributes:
        equal_loadings: Loadings that are equal in the items' own units, on the scale of the fit; None to estimate them.
        free_loadings: The outermost level has loadings of its own (Geldhof, Preacher and Zyphur, 2014).
    """

    n_levels: int
    n_items: int
    construct: Construct = "individual"
    nuisance_icc: float = 0.0
    bounded: bool = True
    correlated: tuple[Pair, ...] = ()
    equal_loadings: tuple[float, ...] | None = None
    free_loadings: bool = False

    @property
    def true_levels(self) -> list[int]:
        """The levels at which the construct has a true score."""
        every = list(range(self.n_levels))
        return {"individual": every, "within": every[-1:]}.get(self.construct, every[:1])

    @property
    def factor_levels(self) -> list[int]:
        """The others are saturated."""
        return [0, 1] if self.construct == "shared-configural" else self.true_levels


def is_identified(n_items: int, pairs: Sequence[tuple[int, ...]]) -> bool:
    """With residual covariances for `pairs`, one factor's loadings follow from the products that the others give."""
    is_other = 1 - np.eye(n_items)
    for pair in pairs:
        is_other[pair] = is_other[pair[::-1]] = 0
    return bool(np.linalg.matrix_rank(is_other + np.diag(is_other.sum(axis=1))) == n_items)


def _residuals(model: Model) -> list[Table]:
    return [
        free_covariances([level for level in range(model.n_levels) if level not in model.factor_levels], model.n_items),
        residual_variances(model.factor_levels, model.n_items),
        cells(RESIDUAL, *np.array(model.correlated, int).reshape(-1, 3).T),
    ]


def correlated_factors(model: Model, groups: Groups, markers: Sequence[int], orders: Ints) -> Structure:
    """Each factor takes the scale of its marker item, which still holds where two factors coincide.

    At each level, a factor has a path from those before it in `orders` (levels, factors).
    """
    levels, parts = np.array(model.true_levels)[:, None], _residuals(model)
    for number, (items, marker) in enumerate(zip(groups, markers, strict=True)):
        parts += factor(number, model.true_levels, [item for item in items if item != marker])
        parts.append(cells(LOADING, levels, marker, number, label=FIXED))
    later, earlier = (orders[levels, own] for own in np.tril_indices(len(groups), -1))
    parts.append(cells(PATH, levels, later, earlier))
    return Structure(model.n_levels, model.n_items, parts, model.bounded)


def with_outer_loadings(structure: Structure) -> Structure:
    """The model of correlated factors in which the outermost level has loadings of its own."""
    parts = []
    for own in structure.parts:
        is_freed = (own.matrix == LOADING) & (own.level == 0) & (own.label != FIXED)
        parts.append(own._replace(label=own.label + is_freed * (own.label.max(initial=0) + 1)))
    return Structure(structure.n_levels, structure.n_items, parts, structure.bounded)


def bifactor(model: Model, groups: Groups) -> Structure:
    """A general factor, and an uncorrelated one for each group. Two items load equally on theirs."""
    parts = _residuals(model)
    for number, items in enumerate((range(model.n_items), *groups)):
        parts += factor(number, model.true_levels, items, fixed=1.0 if len(items) == 2 else None)
    return Structure(model.n_levels, model.n_items, parts, model.bounded)


@lru_cache(maxsize=16)
def structure_of(model: Model) -> Structure:
    """The model of methods/sum-scores.md."""
    items, levels, parts = np.arange(model.n_items), model.true_levels, _residuals(model)
    for number, own in enumerate([levels[:1], levels[1:]] if model.free_loadings else [levels]):
        parts += factor(number, own, items, model.equal_loadings)
    if model.construct != "shared-configural":
        return Structure(model.n_levels, model.n_items, parts, model.bounded)
    shares = np.array([model.nuisance_icc, 1 - model.nuisance_icc])
    parts += factor(1, model.factor_levels, items, ratios=shares / shares.max())
    return Structure(model.n_levels, model.n_items, parts, model.bounded, nuisance=[1])
