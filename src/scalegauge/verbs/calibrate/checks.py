"""The checks that take time, and so wait for --checks or --simulate-limits."""

import numpy as np
import pandas as pd

from scalegauge.contents import Section
from scalegauge.irt.diagnostics.drawn import Drawn
from scalegauge.irt.diagnostics.residuals import (
    DEPENDENT,
    FEWEST_SHARED,
    MOST_CORRELATED,
    can_correlate,
    correlations,
    first_component,
    most_unexpected,
)
from scalegauge.irt.diagnostics.simulated import mean_squares
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.part import Part
from scalegauge.words import count, coverage, decimal, listing

MOST_PAIRS, MOST_UNEXPECTED = 500, 100  # rows of their tables
SURPRISING = 3.0
SECOND_DIMENSION = 2.0  # an eigenvalue: the strength of two items


def dependence(analysis: Analysis) -> Part:
    if not can_correlate(analysis.parameters):
        return Part(cautions=[f"Residual correlations need from 3 to {MOST_CORRELATED:,} items, and are left out."])
    found, names = correlations(analysis.residuals), np.array(analysis.coding.items)
    if np.isnan(found.r).all():
        few = f"No two items share {FEWEST_SHARED} persons without extreme scores"
        return Part(cautions=[f"{few}, so there are no residual correlations."])
    first, second, flagged = found.pairs()
    q3, columns = found.r[first, second], {"item": names[first], "other_item": names[second]}
    columns |= {"n": found.n[first, second].astype(int), "q3": q3, "q3_adjusted": q3 - q3.mean(), "flagged": flagged}
    frame = pd.DataFrame({name: values[:MOST_PAIRS] for name, values in columns.items()})
    pairs = [f"'{row.item}' with '{row.other_item}' (Q3 = {decimal(row.q3)})" for row in frame[:4].itertuples()]
    finding = (
        f"Beyond the trait, {count(int(flagged.sum()), 'pair')} of items share something, which overstates the "
        f"reliability: {listing(pairs[: flagged.sum()], quote=False)}{', among others' * int(flagged.sum() > 4)}. "
        f"The mean Q3 is {decimal(q3.mean())}. To sum such items into one, use --testlets."
        if flagged.any()
        else f"No pair clearly exceeds the usual limit of Q3. The highest residual correlation is {pairs[0]}."
    )
    caption = f"Residual correlations (Q3), highest first; the mean of all {len(q3):,} is {decimal(q3.mean())}"
    component, second_finding = _component(analysis)
    return Part(
        sections=[Section("residual_correlations", caption, frame, "detail"), component],
        findings=[finding, second_finding],
        methods=[
            f"Local dependence was judged by Q3 (Yen, 1984), with a limit of {decimal(DEPENDENT)} above its mean "
            "(Christensen et al., 2017)."
        ],
    )


def _component(analysis: Analysis) -> tuple[Section, str]:
    found, names, simulated = first_component(analysis.residuals), np.array(analysis.coding.items), analysis.simulated
    chance = found.chance if simulated is None else float(np.quantile(simulated.eigenvalues, 0.95))
    basis = f"{'95% of simulations stay below' if simulated else 'noise alone gives about'} {chance:.2f}"
    order = np.argsort(-found.loadings)
    finding = f"The first residual component has eigenvalue {found.eigenvalue:.2f} ({basis})"
    if found.eigenvalue <= chance * (1.1 if simulated is None else 1):
        finding += ": no sign of a second dimension."
    else:
        large = np.abs(found.loadings[order]) >= np.abs(found.loadings).max() / 2
        high, low = names[order][large & (found.loadings[order] > 0)], names[order][large & (found.loadings[order] < 0)]
        strength = "a second dimension" if found.eigenvalue >= SECOND_DIMENSION else "a weak contrast"
        finding += f": {strength} sets {listing(high, most=4)} against {listing(low[::-1], most=4) or 'the rest'}."
    frame = pd.DataFrame({"item": names[order], "loading": found.loadings[order], "eigenvalue": found.eigenvalue})
    caption = "The first principal component of the standardised residuals"
    return Section("residual_component", caption, frame, "detail"), finding


def unexpected(analysis: Analysis) -> Part:
    found = most_unexpected(analysis.residuals, MOST_UNEXPECTED, SURPRISING)
    units, coding = analysis.units, analysis.coding
    cells, cell, score = units.responses.cells, units.responses.cell[found.answer], units.responses.score[found.answer]
    item, names = cells.item[cell], np.array([f"{facet}={level}" for facet, level in coding.effect_names], object)
    answer, direction = coding.codes(item, score), coding.codes(item, score + 1) - coding.codes(item, score)
    columns = {"person": units.persons.labels[units.answered[found.person]], "item": np.array(coding.items)[item]}
    if coding.facets:
        columns["level"] = np.array([", ".join(own) for own in names[cells.effects[cell]]], object)
    columns |= {"answer": answer, "expected": answer + direction * (found.expected - score), "z": direction * found.z}
    caption = (
        f"The most unexpected answers, as the file codes them: up to {MOST_UNEXPECTED}, with |z| from {SURPRISING:g}"
    )
    return Part(sections=[Section("unexpected", caption, pd.DataFrame(columns), "detail")])


def information(analysis: Analysis) -> Part:
    drawn = Drawn(analysis.calibration, analysis.measurement)
    grid = np.arange(np.floor(drawn.grid[0]), np.ceil(drawn.grid[-1]) + 0.1, 0.5)
    best = pd.DataFrame(drawn.information()).nlargest(1, "information").iloc[0]
    caption = "Test information, for one answer to each item with the facets at 0"
    return Part(
        sections=[
            Section("test_information", caption, drawn.information(grid), "detail"),
            Section("item_information", "Each item's information", drawn.item_information(grid), "rows"),
        ],
        remarks=[
            f"The items measure best near {best['measure']:z.1f} logits, with a standard error of {best['se']:.2f}."
        ],
    )


def fit_limits(analysis: Analysis) -> Part:
    if not (simulated := analysis.simulated):
        return Part()
    coding, observed, draws = analysis.coding, mean_squares(analysis.residuals), simulated.mean_squares
    lower, upper = simulated.limits(analysis.confidence)
    outside, by_chance = simulated.outside(observed, analysis.confidence)
    frame = pd.DataFrame([*(("item", item) for item in coding.items), *coding.effect_names], columns=["facet", "level"])
    for place, name in enumerate(("infit", "outfit")):
        frame[name], frame[f"{name}_lower"], frame[f"{name}_upper"] = observed[place], lower[place], upper[place]
    frame["outside"], worst = frame.index.isin(outside), frame["level"][outside]
    what, level = "items and facet levels" if coding.facets else "items", coverage(analysis.confidence)
    return Part(
        sections=[Section("fit_limits", f"Fit, beside the {level} limits of data simulated from the model", frame)],
        findings=[
            f"Of {len(frame):,} {what}, {len(outside):,} fit outside the simulated {level} limits, where chance would "
            f"put about {by_chance:.1f}{f': {listing(worst)}' if len(worst) else ''}."
        ],
        methods=[
            f"Limits for the fit statistics come from {len(draws):,} data sets simulated from the model and refitted."
        ],
    )
