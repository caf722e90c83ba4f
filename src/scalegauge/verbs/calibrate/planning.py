"""`plan` from a calibration: how many items, and how many raters, reach a target."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from scalegauge.composite.planning import MOST_ITEMS
from scalegauge.contents import Section
from scalegauge.errors import InputError
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.planning import Projection, least
from scalegauge.results import Result
from scalegauge.verbs.calibrate.model import model_named
from scalegauge.verbs.designs import items_advice
from scalegauge.version import __version__
from scalegauge.words import count, decimal

RATERS, MOST_RATERS = (1, 2, 3, 4, 6), 100


def of_calibration(
    calibration: Calibration, inputs: tuple[Path, ...], target: float, n_items: Sequence[int], n_raters: Sequence[int]
) -> Result:
    coding, projection = calibration.coding, Projection.of(calibration)
    if coding.terms and coding.term_covariance is None:
        raise InputError(
            "This calibration does not hold the spread of its covariates. Save it again, and plan from that."
        )
    raters = sorted({*(n_raters or RATERS)}) if coding.facets else [1]
    designs = [(each, items, projection.reliability(items, each)) for each in raters for items in n_items]
    needed = [least(partial(projection.reliability, n_ratings=each), target, MOST_ITEMS) for each in raters]
    grid = pd.DataFrame(designs, columns=["n_raters", "n_items", "reliability"])
    shown = grid if coding.facets else grid.drop(columns="n_raters")
    sections = [Section("designs", "Reliability of each design", shown, "detail" if coding.facets else "main")]
    if coding.facets:
        reached = [items and projection.reliability(items, each) for each, items in zip(raters, needed, strict=True)]
        columns = {"n_raters": raters, "n_items": pd.array(needed, "Int64"), "reliability": np.array(reached, float)}
        sections.insert(0, Section("smallest", f"The fewest items that reach {decimal(target)}", columns))
    names = {"name": [count(each, "rater") for each in grid["n_raters"]]} if coding.facets else {}
    curve = names | {"items": grid["n_items"], "reliability": grid["reliability"]}
    persons = "standard normal" if calibration.is_published else "normally distributed as in the calibration"
    return Result(
        title="Planning",
        sections=tuple(sections),
        findings=tuple(_findings(projection, target, raters[0] if coding.facets else None, needed[0])),
        cautions=("These are projections without intervals. They take any added item to be like the present ones.",),
        methods=(
            f"The squared correlation of maximum likelihood measures with the latent trait was projected with "
            f"scalegauge {__version__} from the distribution of the total score under a "
            f"{model_named(calibration.parameters.model)}, for persons who are {persons}"
            f"{' and raters of average severity' * bool(coding.facets)}"
            f"{f', each with a halo of SD {projection.halo:.2f} logits' * bool(projection.halo)}."
        ),
        curves={"reliability_by_items": partial(pd.DataFrame, curve)},
        inputs=inputs,
    )


def _findings(projection: Projection, target: float, raters: int | None, needed: int | None) -> Iterator[str]:
    n_items, goal = len(projection.parameters.slopes), decimal(target)
    design = count(n_items, "item") + (f" and {count(raters, 'rater')} for each person" if raters else "")
    yield f"With {design}, the measures have reliability {decimal(projection.reliability(n_items, raters or 1))}."
    if raters:
        enough = least(partial(projection.reliability, n_items), target, MOST_RATERS)
        yield (
            f"With these items, it takes {count(enough, 'rater')} for each person to reach {goal}."
            if enough
            else f"With these items, not even {MOST_RATERS} raters would give {goal}."
        )
    advice = items_advice(needed, target)
    yield f"With {count(raters, 'rater')}, {advice[0].lower()}{advice[1:]}" if raters else advice
