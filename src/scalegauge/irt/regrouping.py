"""How a model's items come from a file's: testlets are summed, and then items are split by group."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from scalegauge.arrays import Ints, Mask


class Variant(NamedTuple):
    """A split item in one group."""

    item: str
    column: str
    level: str

    @property
    def name(self) -> str:
        return f"{self.item} ({self.column}={self.level})"


@dataclass(frozen=True)
class Regrouping:
    """`testlets` holds each member's lowest and highest answer, and `means` its mean, after any reversal."""

    testlets: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict)
    variants: Sequence[Variant] = ()
    means: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def _named(self) -> dict[str, Variant]:
        return {variant.name: variant for variant in self.variants}

    @cached_property
    def splits(self) -> dict[str, str]:
        """Split item -> its column."""
        return {variant.item: variant.column for variant in self.variants}

    def unsplit(self, item: str) -> str:
        return self._named[item].item if item in self._named else item

    def sources(self, items: Iterable[str]) -> list[str]:
        """The file's items that these are made of."""
        return list(
            dict.fromkeys(part for item in map(self.unsplit, items) for part in self.testlets.get(item, [item]))
        )

    def made_of(self, items: Sequence[str], chosen: Iterable[str]) -> Mask:
        """(items,): those that are among the `chosen` names, or are made of nothing else."""
        names = set(chosen)
        return np.array([self.unsplit(item) in names or names.issuperset(self.sources([item])) for item in items])

    def counted(self, items: Sequence[str]) -> Mask:
        """(items,): those that make up one whole test. A split item counts once, as its first group has it."""
        first = {self.unsplit(item): item for item in reversed(items)}
        return np.array([first[self.unsplit(item)] == item for item in items])

    def forms(self, items: Sequence[str]) -> Iterable[tuple[str, Ints]]:
        """Each group, or each combination of groups, with the places of the items that it answers."""
        by_column: dict[str, dict[str, None]] = {}
        for variant in self.variants:
            by_column.setdefault(variant.column, {})[variant.level] = None
        for levels in product(*by_column.values()):
            group = dict(zip(by_column, levels, strict=True))
            others = {variant.name for variant in self.variants if group[variant.column] != variant.level}
            yield ", ".join(map("=".join, group.items())), np.flatnonzero([item not in others for item in items])
