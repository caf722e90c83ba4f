"""The first fit of a model, from starting values that the counts of the categories give."""

from dataclasses import replace

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.design import Design, Specification, design_of
from scalegauge.irt.estimator import Fit, NoMaximum, maximum_likelihood, rough_maximum
from scalegauge.irt.latent.independent import Independent
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.numerics.matrices import Matrix

PILOT_PATTERNS, PILOT_ANSWERS = 5_000, 500  # the answers are for each parameter
LONGEST_STRIDE = 12
FEW_PATTERNS = 2_000  # up to which single precision saves nothing
MOST_SINGLE = 120_000  # of the squared weights: it then moves the log-likelihood by less than 0.001


def fit_afresh(sample: Sample, given: Parameters, wanted: Specification) -> Fit:
    """Of independent persons with a normal trait. `given` holds the fixed values; the rest is replaced."""
    start = _starting_values(given, wanted, sample)
    predictors = sample.responses.predictors
    design = design_of(start, wanted, predictors.covariates.std(axis=0))
    design = design.freeing_spreads(start.places.spreads, predictors.of_spread)
    weights, (free, guide) = sample.patterns.weights, _pilot(sample, start, design)
    quick = Independent(sample, np.float32) if len(weights) > FEW_PATTERNS and weights @ weights < MOST_SINGLE else None
    return maximum_likelihood(Independent(sample), start, design, True, free, guide, quick)


def _pilot(sample: Sample, start: Parameters, design: Design) -> tuple[Floats, Matrix] | tuple[None, None]:
    """Slopes take many steps to find. In a large sample, a part of it gives a start and a guide cheaply."""
    patterns = sample.patterns.responses
    per_parameter = len(patterns.cell) / max(design.n_free, 1)
    stride = int(min(patterns.n_persons / PILOT_PATTERNS, per_parameter / PILOT_ANSWERS, LONGEST_STRIDE))
    if not start.has_slopes or stride < 4:
        return None, None
    part = Sample(patterns.of_persons(np.arange(0, patterns.n_persons, stride)), start)
    design = replace(design, tilt=0 * design.tilt, ridge=design.ridge + 1)
    try:
        free, information = rough_maximum(Independent(part), start, design)
    except NoMaximum:
        return None, None
    return free, information * (sample.patterns.weights.sum() / part.patterns.weights.sum())


def _starting_values(given: Parameters, wanted: Specification, sample: Sample) -> Parameters:
    counts = (sample.cells.item_sums(sample.category_counts, len(given.slopes)) + 0.2) * given.possible
    shares = counts / counts.sum(axis=1, keepdims=True)
    variance, of_persons, of_facets, leniencies = _linear_model(shares, sample, len(given.effects))
    steps, total_sd = given.family.start(shares, counts.sum(axis=1), of_persons + of_facets, variance)
    unit = total_sd / np.sqrt(of_persons + of_facets)  # logits for a score point
    sd, effects = max(unit * np.sqrt(of_persons), 0.2), -unit * leniencies
    slopes = given.slopes
    if given.has_slopes:
        slopes, effects, sd = np.where(wanted.fixed_items, slopes, sd), effects / sd, 1.0
    for levels in map(np.unique, sample.cells.levels.T):
        if len(held := levels[wanted.fixed_effects[levels]]):
            shift = np.mean(given.effects[held] - effects[held])
            effects[levels] += shift
            effects[held], steps = given.effects[held], steps - shift * slopes[:, None]
    within = given.has_step
    locations = (steps * within).sum(axis=1) / given.tops
    fixed, mean = wanted.fixed_items, 0.0
    if fixed.any():
        anchored = (given.steps * within).sum(axis=1) / given.tops
        mean = float(np.mean((anchored - locations)[fixed]))
    elif wanted.origin_at_items:
        mean = -float(locations.mean())
    if given.model == "rsm":
        for scale in np.unique(wanted.scale_of_item):
            own = wanted.scale_of_item == scale
            shared = given.steps[own & fixed][0] if (own & fixed).any() else steps[own].mean(axis=0)
            steps[own] = locations[own, None] + shared - shared[within[own][0]].mean()
    moved = within if given.model == "rsm" else given.family.moving_steps(given)
    steps = np.where(fixed[:, None], given.steps, (steps + mean) * moved)
    return replace(given, steps=steps, slopes=slopes, effects=effects, mean=mean, sd=sd, spreads=0 * given.spreads)


def _linear_model(shares: Floats, sample: Sample, n_effects: int) -> tuple[float, float, float, Floats]:
    """The scores' variance about the items' means, the persons' and the facets' parts of it, and the leniencies."""
    patterns, category, n_answers = sample.patterns, np.arange(shares.shape[1]), sample.category_counts.sum(axis=1)
    answers, means = patterns.responses, shares @ category
    deviations: Floats = answers.raw_scores - answers.item_sums(means)
    leniencies, deviations = _leniencies(sample, means, deviations, n_effects) if n_effects else (means[:0], deviations)
    of_facets = float(n_answers @ sample.cells.shifts(leniencies) ** 2 / n_answers.sum())
    spread, pairs = patterns.weights @ deviations**2, patterns.weights @ (answers.lengths * (answers.lengths - 1.0))
    variance = float(np.average((shares @ category**2 - means**2)[sample.cells.item], weights=n_answers))
    of_persons = max(float(spread - n_answers.sum() * (variance - of_facets)) / max(float(pairs), 1), 1e-4)
    return variance, of_persons, of_facets, leniencies


def _leniencies(sample: Sample, means: Floats, deviations: Floats, n_effects: int) -> tuple[Floats, Floats]:
    """The levels' effects on the mean answer, by backfitting with shrunken persons; and the deviations less them."""
    answers, cells, counts = sample.patterns.responses, sample.cells, sample.category_counts
    n_answers, found = counts.sum(axis=1), np.zeros(n_effects)
    excess = counts @ np.arange(counts.shape[1]) - n_answers * means[cells.item]
    met = answers.table(np.ones(len(answers.cell)))
    for level in [*cells.effects.T] * 4:
        shifts = cells.shifts(found)
        by_cell = met.T @ ((deviations - met @ shifts) / (answers.lengths + 1.5) * sample.patterns.weights)
        left = np.bincount(level, excess - n_answers * shifts - by_cell, n_effects)
        found += left / (np.bincount(level, n_answers, n_effects) + 1)
    return found, deviations - met @ cells.shifts(found)
