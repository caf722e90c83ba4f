"""The table of items."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.composite.classical import item_rest, shape
from scalegauge.composite.items import descriptives, parameters_by_level, shares_by_level
from scalegauge.contents import LazyColumns, Section
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case


def _columns(case: Case) -> dict[str, Any]:
    analysis, point = case.analysis, case.analysis.point
    columns: dict[str, Any] = {"item": list(case.scale.items)}
    columns |= descriptives(analysis.saturated.point, analysis.model.bounded)
    columns |= {"categories": case.ordinal.crosstabs.categories.n_categories} if case.ordinal else {}
    columns |= shape(analysis.sample, analysis.layout.row_weights, case.scale.ends)
    columns["item_rest"] = item_rest(case.plain.saturated.point.covariances.total.sum(axis=0), analysis.weights)
    units = analysis.likelihood.units(point.matrices)
    columns |= dict(parameters_by_level(point, analysis.weights, units, case.levels, standardised=not case.ordinal))
    return columns | {f"{name}_without": values for name, values in analysis.without_each_item().items()}


def items(case: Case) -> Part:
    analysis, is_linear = case.analysis, not case.ordinal
    levels = ("_within",) if analysis.two_level else ("", "_within", "_between")
    parameters = (kind + level for level in levels for kind in ("loading", "residual"))
    first = ("omega" if analysis.fit else "alpha") + analysis.scores[0].suffix
    brief = ("item", "mean", "icc", "item_rest", *parameters, f"{first}_without")
    latent = ", with loadings on latent responses of variance 1" * (not is_linear)
    single = ", with the loadings of a single factor" * (analysis.targets[0] is not analysis.one_factor[0])
    is_adjusted = any(map(analysis.is_adjusted, analysis.headline))
    caption = f"Items{latent or single}, and the {'unadjusted' if is_adjusted else 'quoted'} coefficients without each"
    by_level = partial(
        _variance_by_level, case.scale.items, case.levels, analysis.saturated.point.covariances.total, analysis.weights
    )
    return Part(
        sections=[Section("items", caption, LazyColumns(partial(_columns, case)), brief=brief)],
        curves={"variance_by_level": by_level} if case.units else {},
    )


def _variance_by_level(
    items: tuple[str, ...], levels: tuple[str, ...], matrices: Floats, weights: Floats
) -> pd.DataFrame:
    names, shares = [*items, "Sum score"], shares_by_level(matrices, weights)
    return pd.DataFrame({"item": names * len(levels), "level": np.repeat(levels, len(names)), "share": shares.ravel()})
