"""Curves and advice on designs that have not been run. `plan` and `reliability` share them."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.composite.coefficients import Score
from scalegauge.composite.planning import Components
from scalegauge.words import count, decimal


def advice(components: Components, score: Score, target: float) -> str:
    """What would bring the score to `target`: larger clusters for their means, and otherwise more items."""
    if score.name != "cluster_mean":
        return items_advice(components.items_needed(score, target), target)
    size = components.size_needed(components.n_items, target)
    if size < 1e5:
        return f"It takes about {size:,.0f} in each to reach {decimal(target)}."
    return f"With these items, no cluster size would give {decimal(target)}."


def items_advice(needed: int | None, target: float) -> str:
    if needed:
        return f"It takes {count(needed, 'item')} like these to reach {decimal(target)}."
    return f"No number of items like these would give {decimal(target)}."


def curves(components: Components, scores: Mapping[str, Score], size: float) -> dict[str, Callable[[], pd.DataFrame]]:
    """The named scores' reliability against the number of items and, for cluster means, against their size and ICC."""
    found: dict[str, Callable[[], pd.DataFrame]] = {"reliability_by_items": partial(_by_items, components, scores)}
    if any(score.name == "cluster_mean" for score in scores.values()):
        found["reliability_by_size"] = partial(_by_size, components, scores, size)
        found["design_point"] = partial(_design_point, components, size)
    return found


def _design_point(components: Components, size: float) -> pd.DataFrame:
    return pd.DataFrame({"size": [size], "reliability": [float(components.of_means(components.n_items, size))]})


def _by_items(components: Components, scores: Mapping[str, Score]) -> pd.DataFrame:
    n_items = np.arange(1, max(3 * components.n_items, 12) + 1)
    columns = {name: score.reliability(components.variances(n_items)) for name, score in scores.items()}
    return pd.DataFrame({"items": n_items} | columns).melt("items", var_name="name", value_name="reliability")


def _by_size(components: Components, scores: Mapping[str, Score], size: float) -> pd.DataFrame:
    return pd.DataFrame(components.by_size(list(scores.values()), size))
