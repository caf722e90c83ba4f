"""A calibration as plain values, in which every parameter is named. docs/calibrate.md describes the format."""

from typing import Any

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.calibration import Calibration, Coding, Facet
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.parameters import Parameters
from scalegauge.version import __version__

FORMAT, VERSION = "scalegauge calibration", 2  # what format 1 lacks is read with a default


def _names(coding: Coding, parameters: Parameters) -> list[list[Any]]:
    """For each place in the flat vector."""
    return [
        *(["step", item, step + 1] for item in coding.items for step in range(parameters.steps.shape[1])),
        *(["slope", item] for item in coding.items),
        *(["effect", *pair] for pair in coding.effect_names),
        ["mean"],
        *(["regression", term] for term in coding.terms),
        ["log_sd"],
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
                "reversed_from": coding.reversed.get(name),
                "lowest": coding.lowest[item],
                "possible": parameters.possible[item, : top + 1].tolist(),
                "steps": parameters.steps[item, :top].tolist(),
                "step_errors": errors[places.steps[item, :top]],
                "slope": parameters.slopes[item],
                "slope_error": errors[places.slopes[item]],
            }
            for item, (name, top) in enumerate(zip(coding.items, parameters.tops, strict=True))
        ],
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
            "regression": parameters.regression.tolist(),
            "errors": errors[places.mean :].tolist(),
        },
        "subscales": dict(calibration.subscales),
        "rescale": calibration.rescale,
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
    return Coding(
        items=names,
        lowest=_numbers([item["lowest"] for item in items], len(items), "the lowest answers"),
        reversed={item["name"]: float(item["reversed_from"]) for item in items if item["reversed_from"] is not None},
        key={item: list(map(str, right)) for item, right in reading.get("key", {}).items()},
        recode={old: str(new) for old, new in reading.get("recode", {}).items()},
        levels=list(reading["levels"]),
        missing_codes=list(reading["missing_codes"]),
        person=None if reading["person"] is None else str(reading["person"]),
        long=list(map(str, reading["long"])),
        facets=tuple(Facet(*each) for each in facets),
        covariates={name: levels and list(levels) for name, levels in population["covariates"].items()},
        terms=tuple(map(str, population["terms"])),
        centres=_numbers(population["centres"], len(population["terms"]), "the centres"),
    )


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
    family, effects = FAMILIES[document["model"]], of_facets("effects")
    parameters = Parameters(family, possible, steps, of_items("slope"), effects, mean, regression, sd)
    population_errors = _numbers(population["errors"], len(coding.terms) + 2, "the population's errors")
    place_of = {tuple(name): place for place, name in enumerate(_names(coding, parameters))}
    covered = np.array([place_of[tuple(name)] for name in document["covariance"]["parameters"]], int)
    covariance = np.zeros((len(covered), len(covered)))
    for place, row in zip(range(len(covered)), document["covariance"]["lower_triangle"], strict=True):
        covariance[place, : place + 1] = covariance[: place + 1, place] = _numbers(row, place + 1, "a covariance row")
    subscales = {name: tuple(own) for name, own in document["subscales"].items()}
    _require(all(own and set(own) <= set(coding.items) for own in subscales.values()), "a subscale has unknown items")
    return Calibration(
        coding=coding,
        parameters=parameters,
        errors=np.concatenate([step_errors.ravel(), of_items("slope_error"), of_facets("errors"), population_errors]),
        covered=covered,
        covariance=covariance,
        subscales=subscales,
        rescale=document["rescale"] and tuple(_numbers(document["rescale"], 2, "the reporting scale").tolist()),
    )
