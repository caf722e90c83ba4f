"""The choices of a multiple-choice item: who takes each, and whether the key is the one that the able take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.significance import SIGNIFICANCE, holm

LEAST_CORRELATION = 0.1  # of a distractor that is taken for the right answer
N_BANDS, FEWEST_IN_BAND = 5, 10
MOST_DRAWN = 6  # distractors of an item


@dataclass(frozen=True)
class Choices:
    """One item's answers. `choice` (answers,) are places among the `labels`, of which `is_key` marks the right ones.

    Attributes:
        rest: (answers,): the person's share of the points on their other items; NaN if they have none.
    """

    item: str
    labels: Sequence[str]
    is_key: Mask
    choice: Ints
    person: Ints
    rest: Floats

    @property
    def counts(self) -> Ints:
        return np.bincount(self.choice, minlength=len(self.labels))

    def means(self, of_persons: Floats) -> Floats:
        """(labels,): among those who chose each."""
        counts = self.counts
        return np.bincount(self.choice, of_persons[self.person], len(counts)) / np.where(counts > 0, counts, np.nan)

    def point_biserials(self) -> tuple[Floats, Floats]:
        """(labels,): each choice's correlation with the rest score, and the p value against a positive one."""
        known = ~np.isnan(self.rest)
        choice, rest, n = self.choice[known], self.rest[known], int(known.sum())
        rest, counts = rest - rest.sum() / max(n, 1), np.bincount(choice, minlength=len(self.labels))
        spread = np.sqrt(rest @ rest * counts * (1 - counts / max(n, 1)))
        r = np.bincount(choice, rest, len(counts)) / np.where(spread > 1e-9, spread, np.nan)
        return r, stdtr(n - 2, -r * np.sqrt(max(n - 2, 0) / np.maximum(1 - r**2, 1e-12)))

    def traces(self, measures: Floats) -> dict[str, Any]:
        """In bands of the rest score: the mean measure, and the shares of the key and of the commonest choices."""
        known, n_labels = ~np.isnan(self.rest), len(self.labels)
        n_bands = int(np.clip(known.sum() // FEWEST_IN_BAND, 1, N_BANDS))
        edges = np.quantile(self.rest[known], np.arange(1, n_bands) / n_bands) if known.any() else np.empty(0)
        band = np.unique(np.searchsorted(edges, self.rest[known]), return_inverse=True)[1]
        sizes = np.bincount(band)
        counts = np.bincount(band * n_labels + self.choice[known], minlength=len(sizes) * n_labels)
        locations = np.bincount(band, measures[self.person[known]]) / sizes
        drawn = np.sort(np.lexsort((-self.counts, ~self.is_key))[: MOST_DRAWN + 1])
        choice, band = np.repeat(drawn, len(sizes)), np.tile(np.arange(len(sizes)), len(drawn))
        columns = {"item": self.item, "choice": np.array(self.labels)[choice], "key": self.is_key[choice]}
        return columns | {"measure": locations[band], "share": counts[band * n_labels + choice] / sizes[band]}


def choice_table(items: Sequence[Choices], measures: Floats) -> dict[str, Any]:
    """A row for each choice of each item."""
    sizes, is_key = [len(own.labels) for own in items], np.concatenate([own.is_key for own in items])
    r, p = np.hstack([own.point_biserials() for own in items])
    return {
        "item": np.repeat([own.item for own in items], sizes),
        "choice": [label for own in items for label in own.labels],
        "key": is_key,
        "n": np.concatenate([own.counts for own in items]),
        "share": np.concatenate([own.counts / len(own.choice) for own in items]),
        "mean_measure": np.concatenate([own.means(measures) for own in items]),
        "point_biserial": r,
        "likely_key": likely_keys(np.repeat(range(len(items)), sizes), is_key, r, p),
    }


def likely_keys(item: Ints, is_key: Mask, r: Floats, p: Floats) -> Mask:
    """(choices of all items,): an item's best choice, if it is a distractor that clearly rises with the rest score."""
    tested, best = ~is_key & ~np.isnan(r), np.full(item.max() + 1, -np.inf)
    np.fmax.at(best, item, r)
    rises = np.zeros(len(r), bool)
    rises[tested] = holm(p[tested]) < SIGNIFICANCE
    return rises & (r == best[item]) & (r >= LEAST_CORRELATION)
