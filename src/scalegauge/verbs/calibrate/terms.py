"""The model's terms beside the items: facets with their levels, and covariates with their blanks."""

from collections.abc import Collection
from typing import Any

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Table, covariate_matrix
from scalegauge.data.cells import written
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.irt import blanks
from scalegauge.irt.calibration import Coding, Facet, term_columns
from scalegauge.irt.diagnostics.populations import spreads_matter
from scalegauge.irt.estimator import Fit
from scalegauge.numerics.groups import renumbered
from scalegauge.responses.units import Persons
from scalegauge.verbs.calibrate.request import Request

MOST_SPREADS = 30


def facets_of(table: Table, request: Request, kept: Mask) -> tuple[tuple[Facet, ...], Ints]:
    """The facets with the levels that have answers, and each row's places among the effects."""
    names = [table.name(column) for column in request.facets]
    if request.reference and not names:
        raise InputError("--reference names a level of a facet. Name the facet's column with --facets too.")
    references = {NameIndex(names, "facet").one(name): level for name, level in request.reference.items()}
    facets, levels, first = [], np.zeros((len(table), len(names)), int), 0
    for own, name in zip(levels.T, names, strict=True):
        groups = table.groups(name)
        codes, present = renumbered(groups.codes[kept])
        labels, own[kept] = tuple(map(written, groups.labels[present])), first + codes
        reference = NameIndex(labels, f"{name} level").one(written(references[name])) if name in references else None
        facets.append(Facet(name, labels, reference))
        first += len(labels)
    return tuple(facets), levels


def covariates_of(
    table: Table, request: Request, splitting: Collection[str], persons: Persons, answered: Ints, weights: Floats | None
) -> tuple[Floats, dict[str, Any]]:
    """(persons, terms), centred and with blanks; and their fields of the coding.

    The groups of the `splitting` columns get their own means and SDs.
    """
    found = covariate_matrix(table, request.covariates, categorical=request.categorical)
    by_row, terms, coding = found.values, found.terms, dict(found.coding)
    if groups := [column for column in splitting if column not in (*coding, *map(table.name, request.facets))]:
        rows = np.isin(persons.of_row, answered)  # a group in which nobody answered has no mean
        found = covariate_matrix(table.take(rows), groups, categorical=groups)
        marks = np.full((len(table), len(found.terms)), np.nan)
        marks[rows] = found.values
        by_row, terms, coding = np.hstack([by_row, marks]), terms + found.terms, {**coding, **found.coding}
        coding = {name: own for name, own in coding.items() if name not in groups or len(own or ()) > 1}
    values = persons.own_covariates(by_row, terms)
    if not terms:
        return values, {"covariates": coding}
    centres, covariance = blanks.moments(
        values[answered], np.ones(len(answered)) if weights is None else weights[answered]
    )
    spread_terms = tuple(place for place, name in enumerate(term_columns(coding)) if name in splitting)
    described = {"covariates": coding, "terms": terms, "centres": centres, "term_covariance": covariance}
    return values - centres, described | {"spread_terms": spread_terms}


def unequal_groups(fit: Fit, coding: Coding, covariates: Floats) -> list[str]:
    """The covariates' columns of groups, if these need SDs of their own."""
    terms = [
        term
        for term, own in enumerate(covariates.T)
        if term not in coding.spread_terms and len(np.unique(own[~np.isnan(own)])) == 2
    ]
    matter = 0 < len(terms) <= MOST_SPREADS and not fit.is_flat and spreads_matter(fit, np.array(terms))
    return [term_columns(coding.covariates)[term] for term in terms] * matter
