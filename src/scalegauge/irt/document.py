"""A calibration as plain values, in which every parameter is named. docs/reference.md describes the format."""

from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.calibration import Calibration, Coding, Facet
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.halo import Halo
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.regrouping import Regrouping, Variant
from scalegauge.irt.source import Source
from scalegauge.version import __version__

FORMAT, VERSION = "scalegauge calibration", 2  # what format 1 lacks is read with a default
MOST_UNCHOSEN = 100


def _names(coding: Coding, parameters: Parameters) -> list[list[Any]]:
    """For each place in the flat vector."""
    return [
        *(["step", item, step + 1] for item in coding.items for step in range(parameters.steps.shape[1])),
        *(["slope", item] for item in coding.items),
        *(["effect", *pair] for pair in coding.effect_names),
        ["mean"],
        *(["regression", term] for term in coding.terms),
        ["log_sd"],
        *(["spread", coding.terms[term]] for term in coding.spread_terms),
    ]


def to_document(calibration: Calibration) -> dict[str, Any]:
    coding, parameters, errors = calibration.coding, calibration.parameters, calibration.errors
    places, names = parameters.places, _names(coding, parameters)
    return {
        "format": FORMAT,
        "format_version": VERSION,
        "written_by": __version__,
        "model": parameters.model,
        "reading": {
            key: getattr(coding, key) for key in ("person", "long", "levels", "missing_codes", "key", "recode")
        },
        "items": [
            {
                "name": name,
                "reversed_from": coding.turning(name),
                "lowest": coding.lowest[item],
                "unchosen": coding.margins[:, item].tolist(),
                "possible": parameters.possible[item, : top + 1].tolist(),
                "steps": parameters.steps[item, :top].tolist(),
                "step_errors": errors[places.steps[item, :top]],
                "slope": parameters.slopes[item],
                "slope_error": errors[places.slopes[item]],
            }
            for item, (name, top) in enumerate(zip(coding.items, parameters.tops, strict=True))
        ],
        "testlets": {
            name: [
                {
                    "name": item,
                    "reversed_from": coding.reversed.get(item),
                    "ends": ends,
                    "mean": coding.regrouping.means[item],
                }
                for item, ends in own.items()
            ]
            for name, own in coding.regrouping.testlets.items()
        },
        "split": [variant._asdict() for variant in coding.regrouping.variants],
        "facets": [
            {
                "name": facet.name,
                "reference": facet.reference,
                "levels": facet.levels,
                "effects": parameters.effects[own],
                "errors": errors[places.effects[own]],
            }
            for facet, own in zip(coding.facets, coding.effect_places, strict=True)
        ],
        "population": {
            "mean": parameters.mean,
            "sd": parameters.sd,
            "covariates": dict(coding.covariates),
            "terms": coding.terms,
            "centres": coding.centres.tolist(),
            "term_covariance": None if coding.term_covariance is None else coding.term_covariance.tolist(),
            "regression": parameters.regression.tolist(),
            "spread_terms": [coding.terms[term] for term in coding.spread_terms],
            "spreads": parameters.spreads.tolist(),
            "errors": errors[places.mean :].tolist(),
        },
        "subscales": dict(calibration.subscales),
        "traits": {name: to_document(own) for name, own in calibration.traits.items()},
        "correlations": [[*pair, estimate] for pair, estimate in calibration.correlations.items()],
        "halo": calibration.halo and asdict(calibration.halo),
        "error_inflation": calibration.error_inflation,
        "rescale": calibration.rescale,
        "source": asdict(calibration.source),
        "covariance": {
            "parameters": [names[place] for place in calibration.covered],
            "lower_triangle": [row[: place + 1].tolist() for place, row in enumerate(calibration.covariance)],
        },
    }


def _numbers(values: Any, length: int, what: str) -> Floats:
    found = np.array(values, float)
    if found.shape != (length,) or not np.isfinite(found).all():
        raise ValueError(f"{what} should be {length} numbers")
    return found


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _coding(document: dict[str, Any]) -> Coding:
    items, population, reading = document["items"], document["population"], document["reading"]
    names = tuple(item["name"] for item in items)
    _require(names and len(set(names)) == len(names) and set(map(type, names)) == {str}, "the items' names are wrong")
    facets = ((str(each["name"]), tuple(map(str, each["levels"])), each["reference"]) for each in document["facets"])
    testlets, spread = document.get("testlets", {}), population.get("term_covariance")
    regrouping = Regrouping(
        {
            name: {str(each["name"]): _numbers(each["ends"], 2, f"the ends in '{name}'").tolist() for each in members}
            for name, members in testlets.items()
        },
        [Variant(*(str(each[key]) for key in Variant._fields)) for each in document.get("split", [])],
        {str(each["name"]): _numbers([each["mean"]], 1, "a 'mean'").item() for each in chain(*testlets.values())},
    )
    turned = [each for each in chain(items, *testlets.values()) if each["reversed_from"] is not None]
    unchosen = {item["name"]: _numbers(item.get("unchosen", (0, 0)), 2, "'unchosen'").astype(int) for item in items}
    _require(all(0 <= min(own) <= max(own) <= MOST_UNCHOSEN for own in unchosen.values()), "'unchosen' is impossible")
    n_terms = len(population["terms"])
    return Coding(
        items=names,
        lowest=_numbers([item["lowest"] for item in items], len(items), "the lowest answers"),
        reversed={regrouping.unsplit(each["name"]): float(each["reversed_from"]) for each in turned},
        unchosen={item: own.tolist() for item, own in unchosen.items() if own.any()},
        regrouping=regrouping,
        key={item: list(map(str, right)) for item, right in reading.get("key", {}).items()},
        recode={old: str(new) for old, new in reading.get("recode", {}).items()},
        levels=list(reading["levels"]),
        missing_codes=list(reading["missing_codes"]),
        person=None if reading["person"] is None else str(reading["person"]),
        long=list(map(str, reading["long"])),
        facets=tuple(Facet(*each) for each in facets),
        covariates={name: levels and list(levels) for name, levels in population["covariates"].items()},
        terms=tuple(map(str, population["terms"])),
        spread_terms=tuple(map(population["terms"].index, population.get("spread_terms", []))),
        centres=_numbers(population["centres"], n_terms, "the centres"),
        term_covariance=_numbers(np.ravel(spread), n_terms**2, "'term_covariance'").reshape(n_terms, -1)
        if spread
        else None,
    )


def _halo(given: dict[str, Any] | None, n_facets: int) -> Halo | None:
    if given is None:
        return None
    halo = Halo(tuple(map(int, given["facets"])), float(given["sd"]), float(given["share"]))
    is_placed = halo.facets and set(halo.facets) <= set(range(n_facets))
    _require(is_placed and 0 < halo.sd < 100 and 0 <= halo.share < 10, "the halo is impossible")
    return halo


def from_document(document: dict[str, Any]) -> Calibration:
    """Raises a KeyError, TypeError, ValueError, IndexError or AttributeError if it is damaged."""
    _require(document["format_version"] in range(1, VERSION + 1), "its format version is not one that scalegauge wrote")
    _require(document["model"] in FAMILIES, f"its model '{document['model']}' is not known")
    coding, items, population = _coding(document), document["items"], document["population"]
    facets, width = document["facets"], max(len(item["steps"]) for item in items)
    possible, (steps, step_errors) = np.zeros((len(items), width + 1), bool), np.zeros((2, len(items), width))
    for place, item in enumerate(items):
        top = len(item["possible"]) - 1
        _require(top and item["possible"][0] and item["possible"][-1], f"the categories of '{item['name']}' are wrong")
        steps[place, :top] = _numbers(item["steps"], top, f"the steps of '{item['name']}'")
        step_errors[place, :top] = _numbers(item["step_errors"], top, f"the errors of '{item['name']}'")
        possible[place, : top + 1] = item["possible"]
        is_ordered = document["model"] != "grm" or (np.diff(steps[place, :top]) >= 0).all()
        _require(is_ordered, f"the steps of '{item['name']}' are out of order")

    def of_items(key: str) -> Any:
        return _numbers([item[key] for item in items], len(items), f"the items' {key}s")

    def of_facets(key: str) -> Any:
        own = (_numbers(facet[key], len(facet["levels"]), f"the {key} of '{facet['name']}'") for facet in facets)
        return np.concatenate([[], *own])

    mean, sd = _numbers([population["mean"], population["sd"]], 2, "the mean and SD")
    _require(1e-3 < sd < 100 and abs(mean) < 1e3, "the population's mean or SD is impossible")
    _require(0 < np.abs(of_items("slope")).max() < 100 and np.abs(steps).max() < 1e3, "a slope or a step is impossible")
    n_terms = sum(1 if levels is None else len(levels) - 1 for levels in coding.covariates.values())
    regression = _numbers(population["regression"], n_terms, "the regression")
    spreads = _numbers(population.get("spreads", []), len(coding.spread_terms), "the spreads")
    _require((np.abs(spreads) < 10).all(), "a group's SD is impossible")
    family, effects = FAMILIES[document["model"]], of_facets("effects")
    parameters = Parameters(family, possible, steps, of_items("slope"), effects, mean, regression, sd, spreads)
    population_errors = _numbers(population["errors"], len(coding.terms) + len(spreads) + 2, "the population's errors")
    place_of = {tuple(name): place for place, name in enumerate(_names(coding, parameters))}
    covered = np.array([place_of[tuple(name)] for name in document["covariance"]["parameters"]], int)
    covariance = np.zeros((len(covered), len(covered)))
    for place, row in zip(range(len(covered)), document["covariance"]["lower_triangle"], strict=True):
        covariance[place, : place + 1] = covariance[: place + 1, place] = _numbers(row, place + 1, "a covariance row")
    subscales = {name: tuple(own) for name, own in document["subscales"].items()}
    _require(all(own and set(own) <= set(coding.items) for own in subscales.values()), "a subscale has unknown items")
    traits = {name: from_document(own | {"traits": {}}) for name, own in document.get("traits", {}).items()}
    for name, own in traits.items():
        is_alike = own.coding.facets == coding.facets and own.coding.terms == coding.terms
        is_alike &= own.coding.spread_terms == coding.spread_terms
        is_alike &= own.coding.items == tuple(item for item in coding.items if item in subscales[name])
        tops = parameters.tops[np.isin(coding.items, subscales[name])]
        _require(is_alike and (own.parameters.tops == tops).all(), f"the trait '{name}' is not of its subscale")
    correlations = {(first, second): float(own) for first, second, own in document.get("correlations", [])}
    _require(all(abs(own) <= 1 for own in correlations.values()), "a correlation is impossible")
    _require(1 <= (inflation := float(document.get("error_inflation", 1))) < np.inf, "'error_inflation' is impossible")
    return Calibration(
        error_inflation=inflation,
        halo=_halo(document.get("halo"), len(facets)),
        traits=traits,
        correlations=correlations,
        coding=coding,
        parameters=parameters,
        errors=np.concatenate([step_errors.ravel(), of_items("slope_error"), of_facets("errors"), population_errors]),
        covered=covered,
        covariance=covariance,
        subscales=subscales,
        source=Source.read(document.get("source") or document.get("fit", {}), n_terms, len(effects)),
        rescale=document["rescale"] and tuple(_numbers(document["rescale"], 2, "the reporting scale").tolist()),
    )
