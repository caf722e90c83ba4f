"""From the prepared answers and the options to a fit, with the refusals that only the whole design can show."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Groups, Table, limits
from scalegauge.data.answers import item_index
from scalegauge.data.cells import written
from scalegauge.data.groups import crossed
from scalegauge.errors import FitError, InputError
from scalegauge.inference.sandwich import Sampling, sampling
from scalegauge.irt.calibration import Calibration, Coding
from scalegauge.irt.comparison import ModelRecord, design_effects, record_of
from scalegauge.irt.design import Specification, extreme_levels
from scalegauge.irt.diagnostics.prediction import Misfit
from scalegauge.irt.diagnostics.residuals import can_correlate
from scalegauge.irt.diagnostics.simulated import Replicates, replicates
from scalegauge.irt.estimator import Fit, NoMaximum
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.fit_statistics import Residuals
from scalegauge.irt.flat_sums import error_inflation
from scalegauge.irt.identification import confounded
from scalegauge.irt.information import MOST_DENSE
from scalegauge.irt.latent.clusters import fit_clusters
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.measurement import Measurement
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.starts import fit_afresh
from scalegauge.irt.subscales import Subscales
from scalegauge.numerics.groups import group_sums
from scalegauge.options import as_list
from scalegauge.responses.regrouped import standing_for
from scalegauge.responses.units import Units
from scalegauge.verbs.calibrate.anchors import with_anchors
from scalegauge.verbs.calibrate.persons import Measured
from scalegauge.verbs.calibrate.prepare import Prepared, prepare
from scalegauge.verbs.calibrate.request import Request
from scalegauge.verbs.calibrate.terms import unequal_groups
from scalegauge.words import count, listing

FEWEST_PERSONS = 5
MOST_PARAMETERS = 20_000
MOST_SUBSCALES = 100
MOST_STEPS_MET = 4_000  # by one person: the information is dense among them
MOST_CELL_CATEGORIES = 3_000_000
MOST_DESIGN_SCORES = 200_000_000  # persons x parameters, for design-based errors


@dataclass(frozen=True)
class Analysis(Measured):
    """All that the topics are made from.

    Attributes:
        one_level: The fit that takes the persons as independent. Without clusters it is `fit` itself.
        by_cell, counts: The unweighted numbers of answers (cells, categories) and (items, categories).
    """

    request: Request
    wanted: Specification
    anchored_effects: Mask
    fit: Fit
    one_level: Fit
    by_cell: Floats
    counts: Floats

    @property
    def parameters(self) -> Parameters:
        return self.fit.parameters

    @property
    def residuals(self) -> Residuals:
        return self.measurement.residuals

    @cached_property
    def item_fit(self) -> Misfit:
        return self.measurement.predictions.of_items()

    @cached_property
    def level_fit(self) -> list[Misfit]:
        return list(map(self.measurement.predictions.of_levels, range(len(self.coding.facets))))

    @property
    def sampling(self) -> Sampling | None:
        """For score tests. Under a halo, only whole persons are independent."""
        layout = self.fit.covariance.sampling
        return layout or (sampling(self.units.responses.n_persons) if self.calibration.halo else None)

    @cached_property
    def record(self) -> ModelRecord:
        request = self.request
        cluster, designed = request.cluster and self.units.table.name(request.cluster), bool(request.design)
        found = record_of(self.fit, self.coding, self.wanted, self.counts, self.anchored_effects, cluster, designed)
        halo, effects = self.calibration.halo, self.parameters.places.effects
        # The sandwich over clusters holds the halo too, but mixed with what the likelihood allows for already.
        covariance = halo.covariance(self.one_level) if halo and cluster else self.fit.covariance
        facets = {name: effects[own] for name, own in zip(found.facets, self.coding.effect_places, strict=True)}
        return replace(found, design_effects=design_effects(covariance, facets))

    @cached_property
    def simulated(self) -> Replicates | None:
        number, with_component = self.request.simulate_limits, self.request.checks and can_correlate(self.parameters)
        return replicates(self.one_level, number, with_component, self.request.seed) if number else None


def analyse(table: Table, request: Request, unequal: Sequence[str] = ()) -> Analysis:
    prepared = prepare(table, request, unequal)
    units, coding = prepared.units, prepared.coding
    responses, n_items = units.responses, len(coding.items)
    _require_enough(prepared, request)
    by_cell = responses.category_counts(int(prepared.tops.max()) + 1)
    counts = responses.cells.item_sums(by_cell, n_items)
    possible = group_sums(prepared.scales, counts, prepared.scales.max() + 1)[prepared.scales] > 0
    anchored = np.zeros(len(coding.effect_names), bool)
    given = Parameters(FAMILIES[request.model], possible, 0 * counts[:, 1:], np.ones(n_items), 1.0 * anchored)
    given = replace(given, regression=np.zeros(len(coding.terms)), spreads=np.zeros(len(coding.spread_terms)))
    if request.anchor:
        given, anchored = with_anchors(given, coding, prepared.anchors, request)
    wanted = _specification(prepared, extreme_levels(responses.cells, by_cell, given) * ~anchored, anchored, request)
    _refuse_confounding(prepared, wanted)
    subscales, layout = _subscales(coding, table, request), _sampling(units, request, given.places.size)
    try:
        sample = Sample(responses, given, by_cell if responses.weights is None else None)
        fit = one_level = fit_afresh(sample, given, wanted)
        if not unequal and (unequal := unequal_groups(fit, coding, units.covariates[units.answered])):
            with suppress(FitError):
                return analyse(table, request, unequal)
        if units.clusters:
            fit = _two_levels(one_level, units.clusters, table.name(str(request.cluster)))
        fit = replace(fit, covariance=fit.covariance.over(layout, fit.evaluation))
        one_level = replace(one_level, covariance=replace(one_level.covariance, sampling=layout))
        inflation = error_inflation(one_level, coding, wanted, request.measure)
        measurement = Measurement(fit.evaluation, request.measure, one_level, error_inflation=inflation)
        fit, rescale = measurement.allowing_for_halo(fit), tuple(map(float, request.rescale))
        rest = {"subscales": subscales, "rescale": rescale or (request.anchor and request.anchor.rescale)}
        whole = Calibration.of(fit, coding, halo=measurement.halo, error_inflation=inflation, **rest)
        parts = Subscales.fitted(whole, measurement, wanted, request.confidence)
    except NoMaximum as failure:
        raise _explain(failure.parameters, coding, request) from None
    persons = parts, units, request.plausible_values, request.confidence, request.seed, True
    return Analysis(*persons, request, wanted, anchored, fit, one_level, by_cell, counts)


def _two_levels(one_level: Fit, clusters: Groups, name: str) -> Fit:
    if len(clusters.labels) < limits.FEWEST_CLUSTERS:
        raise InputError(
            f"Column '{name}' has only {count(len(clusters.labels), 'cluster')}, and variance between clusters needs "
            f"at least {limits.FEWEST_CLUSTERS}.\nFor a few fixed groups, use --covariates in the place of --cluster."
        )
    if len(clusters.labels) == len(clusters.codes):
        raise InputError(
            f"Every cluster in '{name}' has a single person. Name a column that persons share, or leave --cluster out."
        )
    limits.at_most(MOST_DENSE, one_level.parameters.places.size + 1, "parameters for --cluster", "Leave --cluster out.")
    if one_level.is_flat:
        raise FitError("The persons do not differ, so there is no variance to divide. Leave --cluster out.")
    return fit_clusters(one_level, clusters.codes)


def _require_enough(prepared: Prepared, request: Request) -> None:
    responses, coding = prepared.units.responses, prepared.coding
    n_parameters = int(prepared.tops.sum()) + len(coding.effect_names)
    limits.at_most(MOST_PARAMETERS, n_parameters, "steps and facet levels", "Check what --items and --facets name.")
    if prepared.tops.sum() > MOST_STEPS_MET:
        met = responses.item_sums(prepared.tops)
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


def _specification(prepared: Prepared, extremes: Ints, anchored: Mask, request: Request) -> Specification:
    fixed, centred = anchored.copy(), []
    for facet, places in zip(prepared.coding.facets, prepared.coding.effect_places, strict=True):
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
    return Specification(prepared.scales, prepared.anchors >= 0, fixed, centred, extremes, request.origin == "items")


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
    if not request.subscales:
        return {}
    named = coding.regrouping.sources(coding.items) if request.long else table.select(request.items)
    limits.at_most(MOST_SUBSCALES, len(request.subscales), "subscales", "Name fewer in --subscales.")
    found, known = {}, item_index(table, named, request.long)
    for name, patterns in request.subscales.items():
        chosen = standing_for(as_list(patterns), coding.items, known, coding.regrouping)
        found[str(name)] = tuple(compress(coding.items, chosen))
        if not found[str(name)]:
            raise InputError(f"No item of the subscale '{name}' could be calibrated. Leave it out of --subscales.")
    return found


def _sampling(units: Units, request: Request, n_parameters: int) -> Sampling | None:
    if not (request.design or units.clusters):
        return None
    size = units.responses.n_persons * n_parameters
    limits.at_most(MOST_DESIGN_SCORES, size, "persons x parameters for design-based errors", "Calibrate a subsample.")
    named = {column: units.groups(column) for column in (request.strata, request.psu) if column}
    for column, groups in named.items():
        if blank := int((groups.codes < 0).sum()):
            raise InputError(f"'{column}' is blank for {count(blank, 'person')} who answered. Fill it in.")
        if units.clusters and len(crossed([units.clusters, groups]).labels) > len(units.clusters.labels):
            raise InputError(
                f"Some '{request.cluster}' lies in more than one '{column}', but a design must sample a cluster's "
                "members together, as they share its effect.\nGive each cluster its own id, or leave --cluster out."
            )
    strata, psu = named.get(str(request.strata)), named.get(str(request.psu), units.clusters)
    layout = sampling(units.responses.n_persons, strata.codes if strata else None, psu.codes if psu else None)
    if layout.lonely.any():
        where = f"Stratum {listing(map(written, strata.labels[layout.lonely]))}" if strata else "The sample"
        raise InputError(
            f"{where} has answers from one PSU only, which cannot show its variance.\nMerge it with a similar "
            "stratum, or leave out --strata and --psu."
        )
    return layout


def _explain(parameters: Parameters, coding: Coding, request: Request) -> FitError:
    if (np.abs(parameters.nesting) > 1.3).any():
        return FitError(
            f"The persons within each '{request.cluster}' do not differ beyond chance, so there is only one level.\n"
            f"Give '{request.cluster}' as --person, and leave --cluster out."
        )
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
