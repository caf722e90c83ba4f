"""`plan`: how many items, raters and members in each cluster would a study need?"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.composite import few_clusters, unequal_scatter
from scalegauge.composite.coefficients import SUM, Score, Size, lai_scores
from scalegauge.composite.planning import MOST_ITEMS, Components
from scalegauge.contents import Section
from scalegauge.errors import InputError, refuse_any
from scalegauge.files import FilePath
from scalegauge.irt.calibration import Calibration
from scalegauge.options import Numbers, as_list
from scalegauge.results import Result
from scalegauge.verbs import designs
from scalegauge.verbs.calibrate.planning import MOST_RATERS, of_calibration
from scalegauge.verbs.calibrate.saved import opened
from scalegauge.verbs.wrapper import verb
from scalegauge.version import __version__
from scalegauge.words import count, decimal, flag, listing

SIZES = (2, 5, 10, 20, 30, 50, 100)
MOST_VALUES = 50  # of each option, so that the grid stays a table
QUOTED = "omega(_total|_unrestricted)?(_2l|_b|_w)?"
FIX = (
    "Make it with: scalegauge reliability DATA --items ... --json > fit.json\n"
    "For an item response model, give the file that calibrate --save wrote."
)
SCORES = {"sum": "the sum score", "cluster_mean": "the cluster mean", "centred": "the centred score"}


@verb
def plan(
    fit: Result | FilePath | None = None,
    *,
    target: float = 0.7,
    n_items: int | Sequence[int] | None = None,
    n_raters: int | Sequence[int] | None = None,
    size: Numbers = None,
    icc: Numbers = None,
    omega: float | None = None,
    loadings: Numbers = None,
    residual_icc: float = 0.0,
) -> Result:
    """How reliable would other designs be, and which is the smallest that reaches a target?

    Start from a fit, or from assumed values: --omega with --n-items, or --loadings; and for clusters, --icc.

    Args:
        fit: A file that holds the --json output of reliability, or that calibrate --save wrote. In Python, also the
            result of either.
        target: The reliability to reach.
        n_items: The numbers of items to show. With --omega, the first is that of the scale that has this omega.
        n_raters: For a calibration with facets: the numbers of raters for each person to show.
        size: The cluster sizes to show. The first is the one planned.
        icc: The shares of the trait's variance that lie between clusters. Without a fit, the first is the one assumed.
        omega: Without a fit: the reliability of the raw sum score.
        loadings: Without a fit: the items' standardised loadings, with clusters ignored.
        residual_icc: Without a fit: the share of the items' residual variance that lies between clusters.
    """
    counts, sizes, iccs = as_list(n_items), as_list(size), as_list(icc)
    _require("n_items", counts, all(1 <= each <= MOST_ITEMS for each in counts), f"from 1 to {MOST_ITEMS:,}")
    _require("size", sizes, all(1 <= each < np.inf for each in sizes), "at least 1")
    _require("icc", iccs, all(0 <= each < 1 for each in iccs), "at least 0 and below 1")
    _require("residual_icc", [residual_icc], 0 <= residual_icc < 1, "at least 0 and below 1")
    if (fit is not None) + (omega is not None) + bool(as_list(loadings)) != 1 or (fit is not None and residual_icc):
        raise InputError(
            "Start from one of: a result of reliability or calibrate, --omega with --n-items, or --loadings."
        )
    raters = as_list(n_raters)
    _require("n_raters", raters, all(1 <= each <= MOST_RATERS for each in raters), f"from 1 to {MOST_RATERS}")
    saved, paths = (None, ()) if fit is None else opened(fit, FIX)
    has_facets = isinstance(saved, Calibration) and saved.coding.facets
    refuse_any({"--n-raters needs a calibration that was made with --facets.": raters and not has_facets})
    if isinstance(saved, Calibration):
        refuse_any({"--size and --icc need a result of reliability with --cluster. Leave them out.": sizes or iccs})
        return of_calibration(saved, paths, target, _lengths(int(saved.coding.counted.sum()), counts), raters)
    if saved is None:
        components = _assumed(omega, as_list(loadings), counts, (iccs[0], residual_icc) if iccs else None)
        names, planned = [f"omega{score.suffix}" for score in (lai_scores(1) if iccs else [SUM])], None
    else:
        components, names, planned = _fitted(saved)
    if len(components.true) == 1 and (sizes or iccs or residual_icc):
        raise InputError("--size, --icc and --residual-icc are about clusters. Give --icc, or a fit with --cluster.")
    planned = sizes[0] if sizes else planned or 10.0
    counts = _lengths(components.n_items, counts[omega is not None :])
    scores = _scores(names, planned)
    of_means = [name for name, score in scores.items() if score.name == "cluster_mean"]
    sizes = sorted({planned, *(sizes if len(sizes) > 1 else SIZES)})[: None if of_means else 1]
    grid = _grid(components, names, counts, sizes, iccs if fit else iccs[1:])
    sections = [Section("designs", "Reliability of each design", grid, "detail" if of_means else "main")]
    sections[:0] = [_smallest(components, counts, target, name) for name in of_means]
    return Result(
        title="Planning",
        sections=tuple(sections),
        findings=tuple(_findings(components, scores, planned, target)),
        cautions=(
            "These are projections without intervals. They take any added item to be like the average present one."
            + " They start from the fit's quoted coefficients." * (fit is not None),
        ),
        methods=(
            f"Reliability was projected with scalegauge {__version__} by the formulas of Lai (2021), from "
            f"{'assumed values' if fit is None else 'estimated variance components'} "
            f"for {count(components.n_items, 'item')}. "
            "The common variance of a sum grows with the square of the number of items, and its unique variance with "
            "that number."
        ),
        curves=designs.curves(components, scores, planned),
        inputs=paths,
    )


def _require(name: str, values: Sequence[float], holds: bool, allowed: str) -> None:
    if not holds:
        raise InputError(f"{flag(name)} must be {allowed}; it is {listing(values, quote=False)}.")
    if len(values) > MOST_VALUES:
        raise InputError(f"{flag(name)} has {len(values):,} values, and the limit is {MOST_VALUES}. Give fewer.")


def _lengths(present: int, asked: Sequence[int]) -> list[int]:
    return sorted({present, *(asked or (max(round(present * factor), 1) for factor in (0.5, 0.75, 1.5, 2, 3)))})


def _assumed(
    omega: float | None, loadings: Sequence[float], counts: Sequence[int], iccs: tuple[float, float] | None
) -> Components:
    if omega is None:
        _require("loadings", loadings[:MOST_VALUES], all(0 < each < 1 for each in loadings), "between 0 and 1")
        return Components.assumed(sum(loadings) ** 2, sum(1 - each**2 for each in loadings), len(loadings), iccs)
    _require("omega", [omega], 0 < omega < 1, "between 0 and 1")
    if not counts:
        raise InputError("--omega needs --n-items: the number of items of the scale that has this omega.")
    return Components.assumed(omega, 1 - omega, counts[0], iccs)


def _fitted(saved: Mapping[str, Any]) -> tuple[Components, list[str], float | None]:
    try:
        tables = {"headline": saved["tables"]["coefficients"], **saved["tables"]}  # the first release wrote no headline
        variances, summary, headline = (pd.DataFrame(tables[name]) for name in ("variances", "summary", "headline"))
        values = dict(zip(summary["name"], summary["value"], strict=True))
        true, common, unique = (variances[part].to_numpy(float) for part in ("true", "common", "unique"))
        components = Components(true, common, unique, int(values["n_items"]))
        names = headline["name"].astype(str).map(unequal_scatter.plain_name)
        quoted = {
            name: own for name, own in zip(names, headline["estimate"], strict=True) if re.fullmatch(QUOTED, name)
        }
    except (KeyError, TypeError, ValueError):
        quoted = {}
    if not quoted:
        raise InputError(f"plan needs the result of reliability, with its omega.\n{FIX}")
    faults = {
        "plan takes one scale in one group, and this result has several. Run reliability with --items and --where in "
        "the place of --scales and --by.": summary["name"].duplicated().any(),
        "plan takes one or two levels, and this result has three. For a diary, read its table decision_study. "
        "Otherwise run reliability with one --cluster column.": len(variances) > 2,
    }
    refuse_any(faults)
    for estimate in (own for name, own in quoted.items() if name.endswith("_b") and own is not None):
        present, score = components.variances(components.n_items), lai_scores(values["harmonic_n"])[1]
        missed = few_clusters.missed_variance(present, score, float(score.reliability(present)), estimate)
        components = components.with_more_true(missed)
    return components, list(quoted), values.get("harmonic_n")


def _scores(names: Sequence[str], size: Size) -> dict[str, Score]:
    """The score that each coefficient describes."""
    return {name: next(own for own in (*lai_scores(size), SUM) if name.endswith(own.suffix)) for name in names}


def _grid(
    components: Components, names: Sequence[str], counts: Sequence[int], sizes: Sequence[float], iccs: Sequence[float]
) -> pd.DataFrame:
    n_items, size = (axis.ravel() for axis in np.meshgrid(counts, sizes, indexing="ij"))
    scores, frames = _scores(names, size), []
    for own in (components, *(components.with_icc(icc, list(scores.values())) for icc in iccs)):
        design = {"icc": own.icc, "n_items": n_items, "size": size} if len(own.true) > 1 else {"n_items": n_items}
        frames.append(
            pd.DataFrame(design | {name: score.reliability(own.variances(n_items)) for name, score in scores.items()})
        )
    return pd.concat(frames, ignore_index=True)


def _smallest(components: Components, counts: Sequence[int], target: float, name: str) -> Section:
    n_items = np.array(sorted({*counts, *(components.cheapest(target) or ())[:1]}))
    sizes = components.size_needed(n_items, target)
    columns = {"n_items": n_items, "size": pd.array(sizes, "Int64"), "answers": pd.array(sizes * n_items, "Int64")}
    caption = f"The smallest cluster size at which the means reach {decimal(target)}"
    return Section("smallest", caption, columns | {name: components.of_means(n_items, sizes)})


def _findings(components: Components, scores: Mapping[str, Score], size: float, target: float) -> Iterator[str]:
    for score in scores.values():
        design = count(components.n_items, "item") + f" and {size:.3g} in each cluster" * (score.name == "cluster_mean")
        now = decimal(float(score.reliability(components.variances(components.n_items))))
        yield f"With {design}, {SCORES[score.name]} has reliability {now}. {designs.advice(components, score, target)}"
    if any(score.name == "cluster_mean" for score in scores.values()) and (cheapest := components.cheapest(target)):
        yield (
            f"The smallest design whose cluster means reach {decimal(target)}, by its number of answers, has "
            f"{cheapest[0]} items and {cheapest[1]:,} in each cluster."
        )
