"""The topics on self-report: the correction, who inflates, and what the visits say alone."""

import numpy as np
import pandas as pd

from scalegauge.contents import Section
from scalegauge.survey.links import FEWEST_LINKING
from scalegauge.verbs.estimate import tables
from scalegauge.verbs.estimate.latent import LatentAnalysis
from scalegauge.verbs.part import Part
from scalegauge.words import count, listing

CLEAR_SCATTER = 0.25  # logits, for the interval's lower limit


def correction(analysis: LatentAnalysis) -> Part:
    if not (steps := analysis.whole.steps):
        return Part()
    frame = tables.estimates_frame(steps, analysis.confidence).rename(columns={"group": "step"})
    frame = frame[~frame["name"].isin(["sd", "scaled_sd"])]
    frame = frame.iloc[np.argsort(pd.factorize(frame["name"])[0], kind="stable")].reset_index(drop=True)
    caption = "The correction, step by step (SDR: social desirability; SNR: survey non-response)"
    scores = [step["expected_score"] for step in steps]
    naive, *partly, both = (tables.figure(each.value[0], scores[-1].se[0]) for each in scores)
    own = Section("correction", caption, frame, brief=tuple(frame.columns[:6]))
    if not partly:
        return Part(sections=[own], findings=[f"The units with answers alone would give {naive}, and all give {both}."])
    inflation = _inflation(analysis)
    steps_taken = (
        f"The answers with {_modes(analysis)[0]} alone would give {naive}. Removing their bias gives {partly[0]}, "
        f"counting the other units gives {partly[1]}, and both together {both}."
    )
    return Part.joined([Part(sections=[own], findings=[" ".join([steps_taken, *inflation.results])]), inflation])


def _modes(analysis: LatentAnalysis) -> tuple[str, str]:
    """Self-report, and the trusted mode."""
    coding = analysis.calibration.coding
    facet, level = coding.effect_names[analysis.setting.mode or 0]
    return f"{facet} '{level}'", f"{facet} '{next(each.reference for each in coding.facets if each.name == facet)}'"


def _of_each_scale(analysis: LatentAnalysis, name: str, caption: str) -> Section:
    blocks = {scale: [block] for scale, own in analysis.scales.items() if (block := getattr(own, name))}
    frame = tables.by_scale(blocks, lambda own: tables.estimates_frame(own, analysis.confidence))
    return Section(name, caption, frame.drop(columns="group"), "detail")


def _inflation(analysis: LatentAnalysis) -> Part:
    whole, confidence, (own, trusted) = analysis.whole, analysis.confidence, _modes(analysis)
    if whole.self_report is None:
        few = f"Under {FEWEST_LINKING} units here were seen in both modes, so the bias of {own} is the calibration's."
        return Part(cautions=[few])
    inflation, slope, scatter = whole.self_report.estimates
    found = {name: scale.self_report for name, scale in analysis.subscales.items() if scale.self_report}
    levels = [f"{block['inflation'].value[0]:z.2f} on '{name}'" for name, block in found.items()]
    sentences = [
        f"An average unit stands {tables.with_interval(inflation, confidence, ' logits')} higher by {own} than by "
        f"{trusted}{': ' * bool(levels)}{listing(levels, most=5, quote=False)}."
    ]
    if np.prod(slope.interval(confidence)) > 0:
        sentences.append(
            f"{'Weaker' if slope.value[0] < 0 else 'Stronger'} units inflate more: the gap changes by "
            f"{tables.with_interval(slope, confidence, named=False)} for each logit of the trait."
        )
    if scatter.interval(confidence)[0][0] > CLEAR_SCATTER:
        sd = tables.with_interval(scatter, confidence, " logits", named=False)
        sentences.append(f"The gap varies between like units, with an SD of {sd}.")
    caption = f"How much higher units stand by {own}, in logits: on average, for each logit of the trait, and its SD"
    return Part(
        sections=[_of_each_scale(analysis, "self_report", caption)],
        methods=[
            f"Answers by {own} rested on a linear function of the trait plus a normal part of each unit's own, "
            f"estimated from the {count(whole.n_linking, 'unit')} seen in both modes."
        ],
        results=sentences,
    )


def visits(analysis: LatentAnalysis) -> Part:
    if (alone := analysis.whole.visits_alone) is None:
        return Part()
    confidence, trusted, n_visits = analysis.confidence, _modes(analysis)[1], int(alone.respondents[0])
    needed = analysis.whole.visits_to_halve
    more = f"About {round(needed - n_visits, -1) or 10:,} more" if needed else "No number of further"
    caption = f"Estimates from the answers with {trusted} alone, which need no model of self-report"
    finding = (
        f"As a check, the {count(n_visits, 'unit')} with {trusted} alone give an expected score of "
        f"{tables.with_interval(alone['expected_score'], confidence)}. {more} such units would halve the main "
        "estimate's interval."
    )
    return Part(
        sections=[_of_each_scale(analysis, "visits_alone", caption)],
        findings=[finding],
        summary={"n_visits": n_visits, **({"visits_to_halve": needed} if needed else {})},
    )
