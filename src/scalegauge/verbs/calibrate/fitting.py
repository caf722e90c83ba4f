"""From the prepared answers and the options to a fit, with the refusals that only the whole design can show."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Table, limits
from scalegauge.data.answers import item_index
from scalegauge.data.cells import written
from scalegauge.errors import FitError, InputError
from scalegauge.inference.sandwich import Sampling, sampling
from scalegauge.irt.calibration import Calibration, Coding
from scalegauge.irt.design import Specification
from scalegauge.irt.estimator import Fit, NoMaximum, estimate
from scalegauge.irt.identification import confounded
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.options import as_list
from scalegauge.verbs.calibrate.anchors import with_anchors
from scalegauge.verbs.calibrate.multilevel import Clustered, fit_clustered
from scalegauge.verbs.calibrate.prepare import Prepared, prepare
from scalegauge.verbs.calibrate.request import Request
from scalegauge.verbs.calibrate.units import Units
from scalegauge.words import count, listing

FEWEST_PERSONS = 5
MOST_PARAMETERS = 20_000
MOST_STEPS_MET = 4_000  # by one person: the information is dense among them
MOST_CELL_CATEGORIES = 3_000_000
MOST_DESIGN_SCORES = 200_000_000  # persons x parameters, for design-based errors
MOST_COVERED = 2_000  # parameters whose covariance a calibration holds


@dataclass(frozen=True)
class Calibrated:
    """All that the tables are made from. `counts` (items, categories) and `by_cell` are unweighted."""

    units: Units
    calibration: Calibration
    wanted: Specification
    fit: Fit
    counts: Floats
    anchored_effects: Mask
    clustered: Clustered | None
    by_cell: Floats
    sampling: Sampling | None

    @property
    def coding(self) -> Coding:
        return self.calibration.coding

    @property
    def sandwich_freedom(self) -> int | None:
        """The degrees of freedom of a design-based or cluster-robust covariance."""
        if self.clustered and self.clustered.found.is_robust:
            return len(self.clustered.clusters.labels) - 1
        return None if self.sampling is None else self.sampling.degrees_of_freedom

    @property
    def n_parameters(self) -> int:
        """An SD that is held at its floor counts, and so does the variance between clusters."""
        return self.fit.design.n_free + self.fit.is_flat + bool(self.clustered)


def calibrated(table: Table, request: Request) -> Calibrated:
    prepared = prepare(table, request)
    units, coding = prepared.units, prepared.coding
    responses, n_categories = units.responses, int(prepared.tops.max()) + 1
    _require_enough(prepared, request)
    by_cell = responses.category_counts(n_categories, weighted=False)
    counts = np.zeros((len(coding.items), n_categories))
    np.add.at(counts, responses.cells.item, by_cell)
    given, anchored_effects = _given(prepared, counts, request)
    wanted = _specification(prepared, by_cell, anchored_effects, request)
    _refuse_confounding(prepared, wanted)
    subscales = _subscales(coding, table, request)
    layout = _sampling(units, request, given.places.size)
    try:
        fit = estimate(Sample(responses, given, by_cell if responses.weights is None else None), given, wanted, layout)
        clustered = fit_clustered(units, fit, request.cluster) if request.cluster else None
    except NoMaximum as failure:
        raise _explain(failure.parameters, coding) from None
    fit = clustered.found.fit if clustered else fit
    errors = fit.covariance.errors()
    covered = _covered(errors, fit.parameters, coding)
    picks = sparse.eye_array(len(errors), format="csr")[covered]
    inherited = request.anchor.rescale if request.anchor else None
    calibration = Calibration(
        coding=coding,
        parameters=fit.parameters,
        errors=errors,
        covered=covered,
        covariance=fit.covariance.of(picks),
        subscales=subscales,
        rescale=(float(request.rescale[0]), float(request.rescale[1])) if request.rescale else inherited,
    )
    return Calibrated(units, calibration, wanted, fit, counts, anchored_effects, clustered, by_cell, layout)


def _require_enough(prepared: Prepared, request: Request) -> None:
    responses, coding = prepared.units.responses, prepared.coding
    n_parameters = int(prepared.tops.sum()) + len(coding.effect_names)
    limits.at_most(MOST_PARAMETERS, n_parameters, "steps and facet levels", "Check what --items and --facets name.")
    if prepared.tops.sum() > MOST_STEPS_MET:
        met = sparse.csr_array((np.ones(len(responses.cell), bool), (responses.person, responses.item))) @ prepared.tops
        limits.at_most(MOST_STEPS_MET, int(met.max()), "steps in one person's items", "Calibrate each scale alone.")
    n_cells = len(responses.cells.item) * (int(prepared.tops.max()) + 1)
    limits.at_most(MOST_CELL_CATEGORIES, n_cells, "combinations of categories and facet levels", "Name fewer facets.")
    if responses.n_persons < FEWEST_PERSONS:
        raise InputError(
            f"Only {count(responses.n_persons, 'person')} answered, and a calibration needs at least "
            f"{FEWEST_PERSONS}.\nCheck --person. To measure a few persons on a saved calibration, use score."
        )
    least = 3 if request.model in ("gpcm", "grm") else 2
    if responses.lengths.max() < least and (prepared.anchors < 0).all():
        raise InputError(
            f"Nobody gave more than {count(int(responses.lengths.max()), 'answer')}, and --model {request.model} needs "
            f"{least} to tell how much persons differ.\nName more items, or say with --person which rows belong "
            "together."
        )


def _given(prepared: Prepared, counts: Floats, request: Request) -> tuple[Parameters, Mask]:
    """The parameters with the anchored values in place, and which effects those are."""
    coding, (n_items, n_categories) = prepared.coding, counts.shape
    by_scale = np.zeros((prepared.scales.max() + 1, n_categories))
    np.add.at(by_scale, prepared.scales, counts)
    possible, steps, slopes = by_scale[prepared.scales] > 0, np.zeros((n_items, n_categories - 1)), np.ones(n_items)
    effects, terms = np.zeros(len(coding.effect_names)), np.zeros(len(coding.terms))
    plain = Parameters(request.model, possible, steps, slopes, effects, 0.0, terms, 1.0)
    if request.anchor is None:
        return plain, np.zeros(len(effects), bool)
    return with_anchors(plain, coding, prepared.anchors, counts, request)


def _specification(prepared: Prepared, by_cell: Floats, anchored: Mask, request: Request) -> Specification:
    coding, cells = prepared.coding, prepared.units.responses.cells
    n_answers, total = by_cell.sum(axis=1), by_cell @ np.arange(by_cell.shape[1])
    sums = np.zeros((len(anchored), 2))
    np.add.at(
        sums,
        cells.levels[cells.context],
        np.column_stack([total, n_answers * prepared.tops[cells.item] - total])[:, None],
    )
    extremes = ((sums[:, 0] == 0).astype(int) - (sums[:, 1] == 0)) * ~anchored
    fixed, centred = anchored.copy(), []
    for facet, places in zip(coding.facets, coding.effect_places, strict=True):
        if anchored[places].any():
            continue
        if facet.reference is not None:
            place = places[facet.levels.index(facet.reference)]
            if extremes[place]:
                raise InputError(
                    f"{facet.name} '{facet.reference}' has only extreme answers, so it cannot be the --reference. "
                    "Choose another."
                )
            fixed[place] = True
        elif len(ordinary := places[extremes[places] == 0]):
            centred.append(ordinary)
        else:
            raise InputError(
                f"Every level of '{facet.name}' has only lowest or only highest answers, so their distances are not "
                "known. Leave it out of --facets."
            )
    return Specification(prepared.scales, prepared.anchors >= 0, fixed, centred, extremes, request.origin_at_items)


def _refuse_confounding(prepared: Prepared, wanted: Specification) -> None:
    coding = prepared.coding
    if not coding.facets and not coding.terms:
        return
    items, effects, terms = confounded(prepared.units.responses, wanted)
    parts = [f"item {listing(np.array(coding.items)[items], most=4)}"] if len(items) else []
    for facet, places in zip(coding.facets, coding.effect_places, strict=True):
        if len(own := np.flatnonzero(np.isin(places, effects))):
            parts.append(f"facet '{facet.name}' ({listing(np.array(facet.levels)[own], most=4)})")
    parts += [f"covariate '{coding.terms[term]}'" for term in terms]
    if len(parts) == 1 and len(terms):
        raise InputError(f"The {parts[0]} is the same for everybody who answered. Leave it out of --covariates.")
    if parts:
        raise InputError(
            f"The design is not identified: the data cannot tell {listing(parts, quote=False)} apart, since they "
            "always go together.\nLeave one of them out, or add ratings that cross them."
        )


def _subscales(coding: Coding, table: Table, request: Request) -> dict[str, tuple[str, ...]]:
    named = coding.items if request.long else table.select(request.items)
    found = {}
    for name, patterns in request.subscales.items():
        chosen = item_index(table, named, request.long).select(as_list(patterns))
        found[str(name)] = tuple(item for item in chosen if item in coding.items)
        if not found[str(name)]:
            raise InputError(f"No item of the subscale '{name}' could be calibrated. Leave it out of --subscales.")
    return found


def _sampling(units: Units, request: Request, n_parameters: int) -> Sampling | None:
    if not (request.weights or request.strata or request.psu):
        return None
    size = units.responses.n_persons * n_parameters
    limits.at_most(MOST_DESIGN_SCORES, size, "persons x parameters for design-based errors", "Calibrate a subsample.")

    def codes(column: str | None) -> Ints | None:
        if column is None:
            return None
        name = units.table.name(column)
        own = units.persons.own_codes(units.table.groups(column), name)[units.answered]
        if blank := int((own < 0).sum()):
            raise InputError(f"'{name}' is blank for {count(blank, 'person')} who answered. Fill it in.")
        return own

    layout = sampling(units.responses.n_persons, codes(request.strata), codes(request.psu))
    if layout.lonely.any():
        where = "The sample"
        if request.strata:
            labels = units.table.groups(request.strata).labels[np.flatnonzero(layout.lonely)]
            where = f"Stratum {listing(map(written, labels))}"
        raise InputError(
            f"{where} has answers from one PSU only, which cannot show its variance.\nMerge it with a similar "
            "stratum, or leave out --strata and --psu."
        )
    return layout


def _covered(errors: Floats, parameters: Parameters, coding: Coding) -> Ints:
    """The estimated parameters, less the largest groups of them until their covariance is small enough to keep."""
    places, kept = parameters.places, errors > 0
    groups = [np.append(places.steps, places.slopes), *(places.effects[own] for own in coding.effect_places)]
    for group in sorted(groups, key=lambda group: -kept[group].sum()):
        if kept.sum() > MOST_COVERED:
            kept[group] = False
    return np.flatnonzero(kept)


def _explain(parameters: Parameters, coding: Coding) -> FitError:
    slopes = np.abs(parameters.slopes)
    if slopes.max() > 6:
        return FitError(
            f"The slope of {listing(np.array(coding.items)[slopes > 0.6 * slopes.max()])} grows without limit: the "
            "other answers predict it perfectly.\nThere may be too few persons, or two near-duplicate items. Use "
            "--model pcm, or leave the item out."
        )
    if parameters.sd > 8:
        return FitError(
            "The spread of the persons grows without limit: their answers follow one order almost without exception.\n"
            "Check for duplicate items or rows, or add persons."
        )
    fix = "Use --model pcm, or add" if parameters.has_slopes else "Name fewer facets or covariates, or add"
    return FitError(
        f"These answers do not determine all of the model's parameters, so no fit can be trusted.\n{fix} persons or "
        "items."
    )
