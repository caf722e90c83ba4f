"""The checks that take time, and so wait for --checks or --simulate-limits."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from scalegauge.inference.significance import holm
from scalegauge.irt.diagnostics import residuals as of_residuals
from scalegauge.irt.diagnostics.levels import agreement
from scalegauge.irt.diagnostics.simulated import Replicates, mean_squares
from scalegauge.irt.posterior import plausible_values
from scalegauge.results import Section
from scalegauge.verbs.calibrate.curves import Drawn
from scalegauge.verbs.calibrate.fitting import Calibrated
from scalegauge.verbs.calibrate.persons import Measured
from scalegauge.verbs.part import Part
from scalegauge.words import count, coverage, decimal, listing

MOST_CORRELATED = 2_000  # items
MOST_PAIRS, MOST_UNEXPECTED = 500, 100  # rows of their tables
DEPENDENT = 0.2  # above the mean Q3
SURPRISING = 3.0
SECOND_DIMENSION = 2.0  # an eigenvalue: the strength of two items


def has_correlations(calibrated: Calibrated) -> bool:
    return 3 <= len(calibrated.coding.items) <= MOST_CORRELATED


def dependence(calibrated: Calibrated, measured: Measured, simulated: Replicates | None) -> list[Part]:
    if not has_correlations(calibrated):
        return [Part(cautions=[f"Residual correlations need from 3 to {MOST_CORRELATED:,} items, and are left out."])]
    found = of_residuals.correlations(measured.residuals)
    if np.isnan(found.r).all():
        few = f"No two items share {of_residuals.FEWEST_SHARED} persons without extreme scores"
        return [Part(cautions=[f"{few}, so there are no residual correlations."])]
    return [_q3(calibrated, found), _component(calibrated, measured, simulated)]


def _q3(calibrated: Calibrated, found: of_residuals.Correlations) -> Part:
    first, second = np.nonzero(np.triu(~np.isnan(found.r)))
    names, q3, n = np.array(calibrated.coding.items), found.r[first, second], found.n[first, second]
    fisher, centre = (np.arctanh(np.clip(each, -0.9999, 0.9999)) for each in (q3, q3.mean()))
    flagged = (q3 - q3.mean() > DEPENDENT) & (holm(ndtr((centre - fisher) * np.sqrt(n - 3))) < 0.05)
    shown = np.lexsort((-q3, ~flagged))[:MOST_PAIRS]
    frame = pd.DataFrame(
        {
            "item": names[first[shown]],
            "other_item": names[second[shown]],
            "n": n[shown].astype(int),
            "q3": q3[shown],
            "q3_adjusted": q3[shown] - q3.mean(),
            "flagged": flagged[shown],
        }
    )
    pairs = [f"'{row.item}' with '{row.other_item}' (Q3 = {decimal(row.q3)})" for row in frame[:4].itertuples()]
    finding = (
        f"Beyond the trait, {count(int(flagged.sum()), 'pair')} of items share something, which overstates the "
        f"reliability: {listing(pairs[: flagged.sum()], quote=False)}{', among others' * int(flagged.sum() > 4)}. "
        f"The mean Q3 is {decimal(q3.mean())}."
        if flagged.any()
        else f"No two items clearly depend on each other. The highest residual correlation is {pairs[0]}."
    )
    caption = f"Residual correlations (Q3), highest first; the mean of all {len(q3):,} is {decimal(q3.mean())}"
    return Part(
        sections=[Section("residual_correlations", caption, frame, "detail")],
        findings=[finding],
        methods=[
            f"Local dependence was judged by Q3 (Yen, 1984), with a limit of {decimal(DEPENDENT)} above its mean "
            "(Christensen et al., 2017)."
        ],
    )


def _component(calibrated: Calibrated, measured: Measured, simulated: Replicates | None) -> Part:
    found, names = of_residuals.first_component(measured.residuals), np.array(calibrated.coding.items)
    chance = found.chance if simulated is None else float(np.quantile(simulated.eigenvalues, 0.95))
    basis = (
        f"noise alone gives about {chance:.2f}" if simulated is None else f"95% of simulations stay below {chance:.2f}"
    )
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
    return Part(sections=[Section("residual_component", caption, frame, "detail")], findings=[finding])


def unexpected(calibrated: Calibrated, measured: Measured) -> Part:
    found = of_residuals.most_unexpected(measured.residuals, MOST_UNEXPECTED, SURPRISING)
    units, coding = calibrated.units, calibrated.coding
    cells, cell, score = units.responses.cells, units.responses.cell[found.answer], units.responses.score[found.answer]
    item, names = cells.item[cell], np.array([f"{facet}={level}" for facet, level in coding.effect_names], object)
    answer, direction = coding.codes(item, score), coding.codes(item, score + 1) - coding.codes(item, score)
    columns = {"person": units.persons.labels[units.answered[found.person]], "item": np.array(coding.items)[item]}
    if coding.facets:
        columns["level"] = np.array([", ".join(own) for own in names[cells.levels[cells.context[cell]]]], object)
    columns |= {"answer": answer, "expected": answer + direction * (found.expected - score), "z": direction * found.z}
    caption = (
        f"The most unexpected answers, as the file codes them: up to {MOST_UNEXPECTED}, with |z| from {SURPRISING:g}"
    )
    return Part(sections=[Section("unexpected", caption, pd.DataFrame(columns), "detail")])


def information(drawn: Drawn) -> Part:
    grid = np.arange(np.floor(drawn.grid[0]), np.ceil(drawn.grid[-1]) + 0.1, 0.5)
    fine = drawn.information()
    best = fine.iloc[fine["information"].argmax()]
    caption = "Test information, for one answer to each item with the facets at 0"
    return Part(
        sections=[
            Section("test_information", caption, drawn.information(grid), "detail"),
            Section("item_information", "Each item's information", drawn.item_information(grid), "rows"),
        ],
        findings=[
            f"The items measure best near {best['measure']:z.1f} logits, with a standard error of {best['se']:.2f}."
        ],
    )


def agreements(calibrated: Calibrated, seed: int) -> Part:
    fit, coding, frames, findings = calibrated.fit, calibrated.coding, [], []
    thetas = plausible_values(fit.evaluation, 1, seed)[:, 0] if coding.facets else np.empty(0)
    for number, (facet, places) in enumerate(zip(coding.facets, coding.effect_places, strict=True)):
        pairs, observed, expected = agreement(fit.parameters, fit.sample.responses, thetas, number)[:, places]
        if not (met := pairs > 0).any():
            findings.append(f"No two levels of '{facet.name}' rated one person on one item: there is no agreement.")
            continue
        names = {"facet": facet.name, "level": np.array(facet.levels)[met], "n_pairs": pairs[met].astype(int)}
        shares = {"observed": observed[met] / pairs[met], "expected": expected[met] / pairs[met]}
        frames.append(pd.DataFrame(names | shares))
        findings.append(
            f"Two levels of '{facet.name}' give the very same answer in {observed.sum() / pairs.sum():.1%} of "
            f"{count(int(pairs.sum()) // 2, 'pair')}. Independent ratings would agree in "
            f"{expected.sum() / pairs.sum():.1%}."
        )
    caption = "Exact agreement with other levels on the same person and item"
    sections = [Section("agreement", caption, pd.concat(frames, ignore_index=True), "detail")] if frames else []
    return Part(sections=sections, findings=findings)


def fit_limits(calibrated: Calibrated, measured: Measured, simulated: Replicates, confidence: float) -> Part:
    coding, observed, draws = calibrated.coding, mean_squares(measured.residuals), simulated.mean_squares
    known = ~np.isnan(draws).all(axis=0)
    lower, upper = np.full((2, *observed.shape), np.nan)
    tails = [(1 - confidence) / 2, (1 + confidence) / 2]
    lower[known], upper[known] = np.nanquantile(draws[:, known], tails, axis=0, method="weibull")
    outside = ((observed < lower) | (observed > upper)).any(axis=0)
    by_chance = ((draws < lower) | (draws > upper)).any(axis=1).sum(axis=1).mean()
    frame = pd.DataFrame([*(("item", item) for item in coding.items), *coding.effect_names], columns=["facet", "level"])
    for place, name in enumerate(("infit", "outfit")):
        frame[name], frame[f"{name}_lower"], frame[f"{name}_upper"] = observed[place], lower[place], upper[place]
    frame["outside"] = outside
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = np.nan_to_num(np.abs(2 * observed - lower - upper) / (upper - lower)).max(axis=0)
    worst = frame["level"].to_numpy()[np.argsort(-distance)[: outside.sum()]]
    what, level = "items and facet levels" if coding.facets else "items", coverage(confidence)
    return Part(
        sections=[Section("fit_limits", f"Fit, beside the {level} limits of data simulated from the model", frame)],
        findings=[
            f"Of {len(frame):,} {what}, {outside.sum():,} fit outside the simulated {level} limits, where chance would "
            f"put about {by_chance:.1f}{f': {listing(worst)}' if len(worst) else ''}."
        ],
        methods=[
            f"Limits for the fit statistics come from {len(draws):,} data sets simulated from the model and refitted."
        ],
    )
