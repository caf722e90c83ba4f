"""`calibrate --subscales`: the traits' SDs and correlations, and whether they are one trait."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.contents import Section
from scalegauge.inference.significance import SIGNIFICANCE, holm
from scalegauge.irt.subscales import Subscales
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.part import Part
from scalegauge.words import coverage, decimal, listing, p_value

METHOD = (
    "Each subscale was also calibrated as a trait of its own. The traits' correlations were estimated pair by pair by "
    "maximum likelihood, given those calibrations, and each was tested against 1."
)


def traits(analysis: Analysis) -> Part:
    subscales, level = analysis.subscales, coverage(analysis.confidence)
    sections, cautions = list(_own_calibrations(subscales)), list(_cautions(subscales))
    if not subscales.pairs:
        return Part(sections=sections, cautions=cautions)
    rows = [{"level": "all", "first": a, "second": b} | asdict(each) for (a, b), each in subscales.pairs.items()]
    frame = pd.DataFrame(rows).assign(p_holm=lambda own: holm(own["p"].to_numpy()))
    caption = f"Correlations of the subscales' measures, and of their traits with {level} intervals"
    brief = ("first", "second", "observed", "estimate", "lower", "upper", "p_holm")
    sections.append(Section("correlations", caption, frame, "main", brief))
    summary, findings = {"p_one_trait": frame["p_holm"].min()}, [_finding(frame, level)]
    return Part(sections=sections, findings=findings, cautions=cautions, methods=[METHOD], summary=summary)


def _own_calibrations(subscales: Subscales) -> Iterator[Section]:
    """Sections of one name are joined."""
    for name, own in subscales.calibration.traits.items():
        parameters, coding, sd = own.parameters, own.coding, own.trait_sd
        se = sd * subscales.traits[name].measurement.log_sd_error()
        columns: dict[str, Any] = {"subscale": [name], "mean": parameters.mean, "sd": sd, "sd_se": se}
        yield Section("traits", "Each subscale's own trait, in logits", columns, "detail")
        item, step = np.nonzero(parameters.has_step & parameters.possible[:, 1:])
        columns = {"subscale": name, "item": np.array(coding.items)[item], "category": coding.codes(item, step + 1)}
        slopes = parameters.slopes[item]
        columns |= {"estimate": parameters.steps[item, step] / slopes, "slope": slopes}
        yield Section("trait_steps", "Steps on each subscale's own trait", columns, "detail")
        places, terms = parameters.places, [("covariate", term) for term in coding.terms]
        if names := [*coding.effect_names, *terms]:
            (facets, levels), at = zip(*names, strict=True), np.r_[places.effects, places.regression]
            columns = {"subscale": name, "facet": facets, "level": levels, "estimate": parameters.vector()[at]}
            caption = "Facet levels and covariates on each subscale's own trait"
            yield Section("trait_effects", caption, columns | {"se": own.errors[at]}, "detail")


def _finding(frame: pd.DataFrame, level: str) -> str:
    low, high, first = frame["estimate"].min(), frame["estimate"].max(), frame.iloc[0]
    span = f"from {decimal(low)} to {decimal(high)}"
    if len(frame) == 1:
        span = f"{decimal(low)} ({level} interval {decimal(first['lower'])} to {decimal(first['upper'])})"
    alike, test = frame[frame["p_holm"] >= SIGNIFICANCE], p_value(frame["p_holm"].min())
    if len(alike) == len(frame):
        return f"The subscales' traits correlate {span}, and cannot be told from one trait ({test})."
    pairs = listing((f"'{row.first}' from '{row.second}'" for row in alike.itertuples()), most=4, quote=False)
    but = f" The data cannot tell {pairs}." * bool(pairs)
    return f"The subscales measure more than one trait ({test}): their traits correlate {span}.{but}"


def _cautions(subscales: Subscales) -> Iterator[str]:
    calibration = subscales.calibration
    if short := [name for name in calibration.subscales if name not in calibration.traits]:
        yield (
            f"The answers to {listing(short)} do not determine a trait of its own, which takes two answers from a "
            "person, or three with slopes. Its measures come from the whole scale's calibration."
        )
    names = np.array(list(calibration.traits))
    if len(names) and len(unknown := np.argwhere(np.triu(np.isnan(subscales.matrix)))):
        yield (
            f"There is no correlation of {listing(map(' with '.join, names[unknown]))}: such subscales "
            "share items, have too few persons in common, or do not vary. Plausible values are then drawn apart."
        )
