"""With --checks: how well a facet's levels agree, and whether any keeps to the middle of the scale or to its ends."""

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.contents import Section
from scalegauge.irt.diagnostics.raters import NOTABLE_RATIO, agreement, centrality, weighted_kappa
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.calibrate.facets import each_facet
from scalegauge.verbs.part import Part
from scalegauge.words import count, decimal, listing

N_DRAWS = 5
HABITS = {"central": "vary too little", "extreme": "vary too much"}


def _draws(analysis: Analysis, number: int) -> Floats:
    """From the model in which ratings are independent."""
    return analysis.fit.evaluation.draws(number, np.random.default_rng(analysis.seed))


@each_facet
def agreements(analysis: Analysis, number: int) -> Part:
    facet, responses = analysis.coding.facets[number], analysis.fit.sample.responses
    pairs, observed, expected = agreement(analysis.parameters, responses, _draws(analysis, 1)[:, 0], number)
    if not (met := pairs > 0).any():
        return Part(remarks=[f"No two levels of '{facet.name}' rated one person on one item: there is no agreement."])
    kappa = pd.Series(weighted_kappa(responses, number)[met])
    names = {"facet": facet.name, "level": np.array(facet.levels)[met], "n_pairs": pairs[met].astype(int)}
    shares = {"observed": observed[met] / pairs[met], "expected": expected[met] / pairs[met]}
    caption = "Agreement with other levels on the same person and item: exact, and as quadratically weighted kappa"
    return Part(
        sections=[Section("agreement", caption, names | shares | {"weighted_kappa": kappa}, "detail")],
        remarks=[
            f"Two levels of '{facet.name}' give the very same answer in {observed.sum() / pairs.sum():.1%} of "
            f"{count(int(pairs.sum()) // 2, 'pair')}. Independent ratings would agree in "
            f"{expected.sum() / pairs.sum():.1%}."
            + (f" The median weighted kappa is {decimal(kappa.median())}." if kappa.count() else "")
        ],
        methods=["Agreement was measured by kappa with quadratic weights, with chance agreement taken item by item."],
    )


@each_facet
def centralities(analysis: Analysis, number: int) -> Part:
    found = centrality(analysis.parameters, analysis.fit.sample.responses, _draws(analysis, N_DRAWS), number)
    facet, kinds = analysis.coding.facets[number], found.kinds
    columns = {"facet": facet.name, "level": facet.levels, "observed_sd": found.observed, "expected_sd": found.expected}
    columns |= {"sd_ratio": found.ratio, "p": found.p, "tendency": kinds}
    caption = "Centrality: the spread of each level's answers, beside what the model expects"
    habits = [
        f"those under {listing(np.array(facet.levels)[kinds == kind])} {text} ({kind} tendency)"
        for kind, text in HABITS.items()
        if (kinds == kind).any()
    ]
    method = (
        "Central or extreme tendency was inferred where the SD of a level's ratings differed from the model's "
        f"expectation by a factor above {NOTABLE_RATIO}, significantly after correction for multiple tests "
        "(Holm, 1979)."
    )
    findings = [f"Of the ratings by '{facet.name}', {'; '.join(habits)}."] * bool(habits)
    return Part(sections=[Section("centrality", caption, columns, "detail")], findings=findings, methods=[method])
