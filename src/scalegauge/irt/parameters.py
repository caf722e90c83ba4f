"""The parameters of an item response model, and their places in one flat vector.

Every model works through the boundaries z_h = slope * (theta - facet effects) - step_h, for h = 1, 2, ...
Its family says what they are the log odds of.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask

Model = Literal["pcm", "rsm", "gpcm", "grm"]
PARTS = (
    "steps",
    "slopes",
    "effects",
    "mean",
    "regression",
    "group_means",
    "log_sd",
    "spreads",
    "group_spreads",
    "nesting",
)


@dataclass(frozen=True, kw_only=True)
class Family:
    """How an answer depends on theta. `families/adjacent.py` documents the functions."""

    model: Model
    has_slopes: bool
    is_exponential: bool  # the observed information on theta is the expected one
    weights: Callable[..., Floats]
    curves: Callable[..., tuple[Floats, Floats]]
    statistic: Callable[[Ints], Ints]
    ceiling: Callable[..., Ints]
    terms_met: Callable[..., Mask]
    constants: Callable[..., tuple[Floats, Floats, Floats]]
    curvature: Callable[..., tuple[Floats, Floats]]
    information: Callable[..., Floats]
    rates: Callable[[Floats], Floats]
    equation: Callable[..., tuple[Floats, ...]]
    thresholds: Callable[..., Floats]
    sharpness: Callable[..., float]
    moving_steps: Callable[..., Mask]
    start: Callable[..., tuple[Floats, float]]


@dataclass(frozen=True)
class Places:
    """Indices into the flat vector. Those from `mean` on are the latent distribution's."""

    steps: Ints  # (items, boundaries)
    slopes: Ints
    effects: Ints
    mean: int
    regression: Ints
    group_means: Ints
    log_sd: int
    spreads: Ints
    group_spreads: Ints
    nesting: Ints
    size: int


@dataclass(frozen=True)
class Parameters:
    """Theta has the mean `mean + centred covariates @ regression` and the standard deviation `sd`.

    Attributes:
        possible: (items, boundaries + 1): the categories that can occur. Items are padded to the longest.
        steps: (items, boundaries), on the scale of z: a step in logits of theta is this over the slope.
        effects: The levels of all facets, one after the other.
        spreads: The regression of the log of the SD on the covariates that are `spread_terms`.
        group_means, group_spreads: What each group of persons adds to the mean, and to the log of the SD.
        nesting: The parameters of a nested latent distribution.
    """

    family: Family
    possible: Mask
    steps: Floats
    slopes: Floats
    effects: Floats = field(default_factory=lambda: np.empty(0))
    mean: float = 0.0
    regression: Floats = field(default_factory=lambda: np.empty(0))
    sd: float = 1.0
    spreads: Floats = field(default_factory=lambda: np.empty(0))
    group_means: Floats = field(default_factory=lambda: np.empty(0))
    group_spreads: Floats = field(default_factory=lambda: np.empty(0))
    nesting: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def model(self) -> Model:
        return self.family.model

    @property
    def has_slopes(self) -> bool:
        return self.family.has_slopes

    @property
    def log_sd(self) -> float:
        return float(np.log(self.sd))

    @cached_property
    def tops(self) -> Ints:
        """(items,): each item's highest score."""
        return self.steps.shape[1] - self.possible[:, ::-1].argmax(axis=1)

    @property
    def has_step(self) -> Mask:
        """(items, boundaries): false for the padding."""
        return np.arange(self.steps.shape[1]) < self.tops[:, None]

    @property
    def location_weights(self) -> Floats:
        """(items, boundaries): an item's location, times its slope, is the weighted sum of its steps."""
        return self.has_step / self.tops[:, None]

    @cached_property
    def offsets(self) -> Floats:
        """(categories, items): the sum of the steps up to each category; infinite for one that cannot occur."""
        sums = np.vstack([np.zeros(len(self.steps)), np.cumsum(self.steps.T, axis=0)])
        return np.where(self.possible.T, sums, np.inf)

    @cached_property
    def sharpness(self) -> float:
        return self.family.sharpness(self)

    @cached_property
    def places(self) -> Places:
        found, size = {}, 0
        for name in PARTS:
            part = np.asarray(getattr(self, name))
            found[name] = size + np.arange(part.size).reshape(part.shape) if part.ndim else size
            size += part.size
        return Places(**found, size=size)  # type: ignore[arg-type]

    def vector(self) -> Floats:
        return np.concatenate([getattr(self, name) for name in PARTS], axis=None)

    def with_vector(self, vector: Floats) -> "Parameters":
        parts = {name: vector[getattr(self.places, name)] for name in PARTS}
        moved = replace(self, sd=float(np.exp(parts.pop("log_sd"))), **parts)
        vars(moved).update(places=self.places, tops=self.tops)
        return moved

    def with_items_of(self, other: "Parameters", sources: Ints) -> "Parameters":
        """`sources` (items,) holds each item's place in `other`, or -1 for one that keeps its values."""
        items, width = np.flatnonzero(sources >= 0), min(self.steps.shape[1], other.steps.shape[1])
        possible, steps, slopes = self.possible & (sources < 0)[:, None], self.steps.copy(), self.slopes.copy()
        possible[items, : width + 1] = other.possible[sources[items], : width + 1]
        steps[items, :width], slopes[items] = other.steps[sources[items], :width], other.slopes[sources[items]]
        return replace(self, possible=possible, steps=steps, slopes=slopes)

    def of_items(self, items: Ints) -> "Parameters":
        width = self.tops[items].max()
        possible, steps = self.possible[items, : width + 1], self.steps[items, :width]
        return replace(self, possible=possible, steps=steps, slopes=self.slopes[items])

    def with_groups(self, n_groups: int) -> "Parameters":
        return replace(self, group_means=np.zeros(n_groups), group_spreads=np.zeros(n_groups))

    def places_in(self, wider: "Parameters") -> Ints:
        """(flat vector,): where each parameter lies in a model that has more at the end of some parts."""
        own = (np.ravel(getattr(wider.places, name))[: np.size(getattr(self, name))] for name in PARTS)
        return np.concatenate(list(own))
