"""Tables, curves and advice on designs that have not been run. `plan` and `reliability` share them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import cluster_mean, lai_formulas, raw_score
from scalegauge.composite.planning import Components, items_needed, size_needed
from scalegauge.words import count, decimal

SCORES = {
    "omega": "the sum score",
    "omega_2l": "the raw score",
    "omega_b": "the cluster mean",
    "omega_w": "the centred score",
}
ICCS = (0.05, 0.1, 0.2, 0.4, 0.6)


def fewest_items(components: Components, name: str, target: float, size: float = 1) -> float:
    """The fewest items at which the coefficient `name` reaches `target`; NaN if none do."""
    every = np.ones(len(components.true))
    true, error = {"omega_b": ([1, 0], [1, 1 / size]), "omega_w": ([0, 1], [0, 1])}.get(name, (every, every))
    return items_needed(components, np.array(true), np.array(error), target)


def items_advice(components: Components, name: str, target: float) -> str:
    needed = fewest_items(components, name, target)
    if not needed < 1000:
        return f"No number of items like these would give {decimal(target)}."
    return f"It takes {count(int(needed), 'item')} like these to reach {decimal(target)}."


def size_advice(components: Components, target: float) -> str:
    needed = size_needed(components.variances(components.n_items), target)
    if not needed < 1e5:
        return f"With these items, no cluster size would give {decimal(target)}."
    return f"It takes about {needed:,.0f} in each to reach {decimal(target)}."


def reliabilities(
    components: Components, names: Sequence[str], n_items: Ints, size: Floats | float
) -> dict[str, Floats]:
    formulas = lai_formulas("omega", size) | {"omega": raw_score}
    return {name: formulas[name](components.variances(n_items)) for name in names}


def at_icc(components: Components, names: Sequence[str], icc: float) -> Components:
    return components.with_icc(icc, ("omega_b" in names, "omega_w" in names))


def curves(components: Components, names: Sequence[str], size: float) -> dict[str, Callable[[], pd.DataFrame]]:
    """Reliability against the number of items and, for cluster means, against cluster size and ICC."""
    found: dict[str, Callable[[], pd.DataFrame]] = {"reliability_by_items": partial(_by_items, components, names, size)}
    if "omega_b" in names:
        found["reliability_by_size"] = partial(_by_size, components, names, size)
        now = cluster_mean(components.variances(components.n_items), size)
        found["design_point"] = partial(pd.DataFrame, {"size": [size], "reliability": [float(now)]})
    return found


def _by_items(components: Components, names: Sequence[str], size: float) -> pd.DataFrame:
    n_items = np.arange(1, max(3 * components.n_items, 12) + 1)
    frame = pd.DataFrame({"items": n_items} | reliabilities(components, names, n_items, size))
    return frame.melt("items", var_name="name", value_name="reliability")


def _by_size(components: Components, names: Sequence[str], size: float) -> pd.DataFrame:
    sizes = np.unique(np.geomspace(1, max(100, 2 * size), 80).round())
    others = [icc for icc in ICCS if abs(icc - components.icc) > 0.2 * icc]
    lines = [(components.icc, components), *((icc, at_icc(components, names, icc)) for icc in others)]
    frames = [
        pd.DataFrame(
            {
                "size": sizes,
                "icc": icc,
                "reliability": cluster_mean(own.variances(own.n_items), sizes),
                "current": own is components,
            }
        )
        for icc, own in lines
    ]
    return pd.concat(frames, ignore_index=True).sort_values(["icc", "size"], ignore_index=True)
