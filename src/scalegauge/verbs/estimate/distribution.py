"""The topics on the trait's distribution: its shape, its change since the calibration, and each unit's place."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.contents import Section
from scalegauge.survey.shape import outline
from scalegauge.survey.trend import DRIFTED
from scalegauge.survey.units import classify
from scalegauge.verbs.calibrate.model import model_named
from scalegauge.verbs.estimate import tables
from scalegauge.verbs.estimate.latent import LatentAnalysis
from scalegauge.verbs.part import Part
from scalegauge.words import count, listing

MOST_DRAWN = 6  # subgroups whose distributions are plotted
CLEAR_SKEWNESS = 0.3


def shape(analysis: LatentAnalysis) -> Part:
    whole, n_parts, names = analysis.whole, analysis.whole.components.shape[1], ["share", "mean", "sd"]
    frame = tables.by_scale(analysis.scales, lambda own: pd.DataFrame(own.components.T, columns=names))
    skewness, kurtosis, below = outline(whole.found[0].nodes, whole.found[0].densities[0])
    if below:
        share, end = (1 - below, "top") if below > 0.5 else (below, "bottom")
        words = f"{share:.0%} of the units form a group of their own at the {end}"
    elif abs(skewness) > CLEAR_SKEWNESS:
        words = f"it has a long {'lower' if skewness < 0 else 'upper'} tail (skewness {skewness:.1f})"
    else:
        words = f"its tails are {'heavier' if kurtosis > 0 else 'lighter'} (excess kurtosis {kurtosis:z.1f})"
    is_open = n_parts > 1 or whole.evidence.shows_shape
    form = "a normal distribution" if n_parts == 1 else f"a mixture of {n_parts} normal distributions"
    chosen = ", chosen from mixtures of up to three by likelihood ratio" * is_open
    return Part(
        sections=[Section("shape", "The normal components of the trait's distribution, in logits", frame, "detail")],
        findings=[f"The fitted distribution of the trait is not normal: {words}."] * (n_parts > 1),
        remarks=["The answers show no departure from a normal distribution of the trait."] * (n_parts == 1 and is_open),
        methods=[f"The trait was modelled by {form}{chosen}."],
        summary={"skewness": skewness},
        curves={"population": partial(pd.DataFrame, whole.densities(MOST_DRAWN))},
    )


def slopes(analysis: LatentAnalysis) -> Part:
    cautions, found, models = [], {}, []
    for name, own in analysis.scales.items():
        if own.refit:
            names, items = np.array(own.evidence.instrument.calibration.coding.items), own.evidence.items
            found[name] = {"item": names[items], "slope": own.refit.slopes[items]}
            models.append(model_named(own.refit.model))
        elif own.slopes_differ:
            cautions.append(
                f"The slopes of {name} differ from the calibration's, but could not be refitted, so shares may be off. "
                "Look for reversed or misfitting items with calibrate --model gpcm."
            )
    if not found:
        return Part(cautions=cautions)
    named = listing(dict.fromkeys(models), quote=False, last="or")
    where = f" ({listing(found, quote=False)})" * bool(analysis.subscales)
    sentence = (
        f"A score test showed that the items' slopes differed from the calibration's{where}, so the items were "
        f"refitted with the trait's distribution, under a {named}. A unit's measure remained the one at which the "
        "calibration expects the same total."
    )
    section = Section("slopes", "The slopes of the refitted items", tables.by_scale(found, pd.DataFrame), "detail")
    return Part(sections=[section], cautions=cautions, methods=[sentence])


def trend(analysis: LatentAnalysis) -> Part:
    if (drift := analysis.whole.drift) is None:
        return Part()
    items = np.array(analysis.calibration.coding.items, object)[drift.items]
    columns = {"item": items, "estimate": drift.estimate, "se": drift.se, "p_holm": drift.p_holm}
    order = [place for place in np.argsort(-np.abs(drift.estimate)) if drift.flagged[place]]
    drifted = listing((f"'{items[place]}' ({drift.estimate[place]:+.2f})" for place in order), most=6, quote=False)
    change = tables.with_interval(analysis.whole.blocks[0]["change"], analysis.confidence, " logits")
    quote = f"The mean differs from that of the calibration's own population by {change}."
    independent = "The change takes these units and the calibration's as two independent samples."
    if not len(items):
        return Part(
            quotes=[quote],
            cautions=[independent, "The change rests on one item, and holds only if that item works as it did."],
            methods=["The interval of the change included both samples' errors."],
        )
    named = f"These became harder (+) or easier (-), in logits: {drifted}."
    beyond = ", beyond what their slopes explain" * bool(
        np.any((np.abs(drift.estimate) >= DRIFTED) & drift.is_of_slope)
    )
    form = analysis.whole.short_form
    short = (
        "This short form shows another SD than the calibration. Its items may be the cause as well as the population, "
        "so the change lies between the two readings, and its interval covers both."
    )
    caption = "How much harder each item is than in the calibration, against the others, in logits"
    return Part(
        sections=[Section("drift", caption, columns | {"flagged": drift.flagged}, "detail")],
        quotes=[
            f"{quote} The link error from {count(len(items), 'item')} is {drift.link_error:.3f}. "
            + (named if drifted else f"None clearly drifted by {DRIFTED} logits or more{beyond}.")
        ],
        cautions=[independent, *[short] * (abs(form.shift) + abs(form.stretch - 1) > 0.05)],
        methods=["The interval of the change included both samples' errors and the link error from the items' drift."],
        summary={"link_error": drift.link_error},
    )


def units(analysis: LatentAnalysis) -> Part:
    whole, setting, request = analysis.whole, analysis.setting, analysis.request
    means, sds = whole.posterior_moments
    columns: dict[str, Any] = {"person": analysis.units.persons.labels, "has_answers": whole.evidence.answered}
    columns |= {"final_weight": setting.weighting.final, "posterior_mean": means, "posterior_sd": sds}
    if labels := whole.labels:
        columns["level"] = np.array(labels, object)[whole.chances.argmax(axis=1)]
        columns |= {f"probability={label}": each for label, each in zip(labels, whole.chances.T, strict=True)}
    if request.plausible_values:
        draws = whole.plausible_values(request.plausible_values, request.seed)
        columns |= {f"pv{number}": each for number, each in enumerate(draws, 1)}
    return Part(sections=[Section("units", "Each unit's posterior, in logits", columns, "rows")])


def levels(analysis: LatentAnalysis) -> Part:
    whole, setting, cuts = analysis.whole, analysis.setting, {}
    if not (labels := whole.labels):
        return Part()
    for name, scale in analysis.scales.items():
        evidence, measures = scale.evidence, scale.cuts.values
        own: dict[str, Any] = {"level": scale.labels[1:], "from_measure": measures}
        own |= {"from_scaled": setting.rescale[0] + setting.rescale[1] * measures} if setting.rescale else {}
        scores = evidence.instrument.expected(evidence.items, measures)[0].values
        cuts[name] = own | {"from_score": scores, "max_score": evidence.max_total}
    placed = classify(whole.chances, setting.weighting.final * setting.counted * whole.evidence.answered)
    frame = pd.DataFrame({"level": labels, "share_placed": placed.placed})
    frame[[f"really={label}" for label in labels]] = placed.really
    caption = "Units with answers, placed at their most probable level: the share of them that is really at each"
    where = "Where each level begins, in logits and as an expected score"
    return Part(
        sections=[
            Section("levels", where, tables.by_scale(cuts, pd.DataFrame), "detail"),
            Section("classification", caption, frame[placed.placed > 0].reset_index(drop=True), "detail"),
        ],
        remarks=[
            f"Placed at their most probable level, {placed.accuracy:.0%} of the units with answers are placed rightly."
        ],
        summary={"accuracy": placed.accuracy, "consistency": placed.consistency},
        curves={"cut_points": partial(pd.DataFrame, {"measure": whole.cuts.values, "label": labels[1:]})},
    )
