"""The model as a whole: what was fitted, its regression, and its summary."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.contents import Section
from scalegauge.irt.calibration import Facet
from scalegauge.irt.design import GROUP_LOG_SD_PRIOR
from scalegauge.irt.diagnostics.drawn import Drawn
from scalegauge.irt.diagnostics.levels import person_separation
from scalegauge.irt.estimator import LEAST_SD
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.calibrate.scoring import sentences
from scalegauge.verbs.part import Part
from scalegauge.version import __version__
from scalegauge.words import count, listing, p_value, reversal_sentence

MODELS = {
    "pcm": ("partial credit model", "Masters, 1982"),
    "rsm": ("rating scale model", "Andrich, 1978"),
    "gpcm": ("generalized partial credit model", "Muraki, 1992"),
    "grm": ("graded response model", "Samejima, 1969"),
}
MOST_NAMED_TERMS = 4
CURVES = ("category_curves", "expected_scores", "observed_scores", "information", "person_distribution", "thresholds")


def model_named(model: str) -> str:
    return "{} ({})".format(*MODELS[model])


def described(analysis: Analysis) -> Part:
    flat = (
        f"The persons differ no more than chance allows, so their SD is held at its floor of {LEAST_SD} logits. "
        "The items may not measure one thing, or some may need --reverse."
    )
    drawn = Drawn(analysis.calibration, analysis.measurement)
    return Part(
        cautions=[*analysis.units.notes, *[flat] * analysis.fit.is_flat],
        methods=[*_methods(analysis), *sentences(analysis)],
        summary=_summary(analysis),
        curves={name: partial(_curve, drawn, name) for name in CURVES},
        provenance={"optimiser": analysis.fit.record, "fit": asdict(analysis.record)},
    )


def _curve(drawn: Drawn, name: str) -> pd.DataFrame:
    return pd.DataFrame(getattr(drawn, name)())


def _methods(analysis: Analysis) -> Iterator[str]:
    coding, responses, wanted, request = analysis.coding, analysis.units.responses, analysis.wanted, analysis.request
    yield (
        f"A {model_named(request.model)} was fitted to {len(responses.cell):,} answers of {responses.n_persons:,} "
        f"persons to {count(len(coding.items), 'item')} with scalegauge {__version__}, by marginal maximum likelihood "
        f"(Bock & Aitkin, 1981) with a normal latent distribution and {analysis.fit.record['nodes']} quadrature "
        "nodes."
    )
    if coding.reversed:
        yield reversal_sentence(coding.reversed)
    if coding.facets:
        held = (int(analysis.anchored_effects[places].sum()) for places in coding.effect_places)
        named = map(_coded, coding.facets, held)
        yield f"Additive facets (Linacre, 1989) allowed for {listing(named, quote=False)}."
    if coding.covariates:
        yield f"The latent trait was regressed on {listing(coding.covariates, most=30, quote=False)}."
    if coding.spread_terms:
        yield (
            "Groups also had their own latent SDs, each with a weak normal prior on its "
            f"log (SD {GROUP_LOG_SD_PRIOR}); the overall latent SD is their geometric mean over the persons."
        )
    if wanted.fixed_items.any():
        yield (
            f"The scale was set by anchoring {count(int(wanted.fixed_items.sum()), 'item')} to an earlier calibration."
        )
    else:
        unit = ", and the latent SD was fixed at 1 in the logistic metric" * analysis.parameters.has_slopes
        yield f"The origin lies at the mean {'item location' if wanted.origin_at_items else 'person'}{unit}."
    if design := [*request.design, *["clusters"] * bool(request.cluster)]:
        yield f"Standard errors are design-based (Binder, 1983), and allow for the {listing(design, quote=False)}."
    else:
        yield "Standard errors come from the observed information (Louis, 1982)."


def _coded(facet: Facet, n_anchored: int) -> str:
    origin = "summing to zero" if facet.reference is None else f"with {facet.reference} at zero"
    origin = f"{n_anchored:,} of them anchored" if n_anchored else origin
    return f"{facet.name} ({count(len(facet.levels), 'level')}, {origin})"


def regression(analysis: Analysis) -> Part:
    if not (terms := analysis.coding.terms):
        return Part()
    slopes, errors = analysis.parameters.regression, analysis.calibration.errors[analysis.parameters.places.regression]
    p = analysis.fit.covariance.p_values(slopes / errors)
    columns = {"term": list(terms), "estimate": slopes, "se": errors, "z": slopes / errors, "p": p}
    if own := list(analysis.coding.spread_terms):
        ratios, log_errors = np.full((2, len(terms)), np.nan)
        ratios[own] = np.exp(analysis.parameters.spreads)
        log_errors[own] = analysis.calibration.errors[analysis.parameters.places.spreads]
        columns |= {"sd_ratio": ratios, "sd_ratio_se": ratios * log_errors}
    clearest = np.sort(np.argsort(p)[:MOST_NAMED_TERMS])
    named = [f"{slopes[term]:+z.2f} logits for '{terms[term]}' ({p_value(p[term])})" for term in clearest]
    others = f" The regression has {count(len(terms) - len(named), 'more term')}." * (len(terms) > len(named))
    others += " The groups have their own SDs too (sd_ratio)." * bool(own)
    return Part(
        sections=[Section("regression", "Regression of the persons' measures, in logits", columns)],
        remarks=[f"The persons' measures differ by {listing(named, quote=False)}.{others}"],
    )


def _summary(analysis: Analysis) -> dict[str, float]:
    parameters, record = analysis.parameters, analysis.record
    return {
        "n_persons": record.n_persons,
        "n_extreme": np.count_nonzero(analysis.measurement.of_persons.extreme),
        "n_items": len(parameters.slopes),
        "n_answers": len(analysis.units.responses.cell),
        "mean": parameters.mean,
        "variance": parameters.sd**2,
        "variance_se": 2 * parameters.sd**2 * analysis.calibration.errors[parameters.places.log_sd],
        **person_separation(analysis.headline.estimate),
        "loglik": record.loglik,
        "n_parameters": record.n_parameters,
    } | record.criteria()
