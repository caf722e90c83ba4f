"""The calibration file: versioned JSON, in which every parameter is named. docs/calibrate.md describes the format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import orjson

from scalegauge.arrays import Floats
from scalegauge.errors import InputError
from scalegauge.files import FilePath, whole_file
from scalegauge.irt.calibration import Calibration, Coding, Facet
from scalegauge.irt.parameters import Model, Parameters
from scalegauge.results import Result
from scalegauge.version import __version__

FORMAT, VERSION = "scalegauge calibration", 1
MOST_BYTES = 500 * 2**20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CalibrationResult(Result):
    """The result of `calibrate`, which `score` and `estimate` can apply to other data."""

    calibration: Calibration

    def save(self, path: FilePath) -> None:
        """Write the calibration as JSON. It holds the parameters, and no person's answers or measure."""
        document = _document(self.calibration) | {"fit": self.provenance["fit"]}
        text = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)
        with whole_file(path, self.inputs) as draft:
            draft.write_bytes(text)


def open_calibration(source: CalibrationResult | FilePath) -> tuple[Calibration, tuple[Path, ...]]:
    """The calibration, and the files that it came from."""
    if isinstance(source, CalibrationResult):
        return source.calibration, source.inputs
    fix = "Give a result of calibrate, or the file that its --save wrote."
    document, path = read_json(source, fix)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"'{source}' is not a calibration. {fix}")
    try:
        return _calibration(document), (path,)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        what = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"The calibration '{source}' is damaged: {what}. Save it again with calibrate --save."
        ) from None


def read_json(source: FilePath, fix: str) -> tuple[Any, Path]:
    """A file's content, unless it is a calibration in a later format."""
    try:
        path = Path(source).expanduser()
        with path.open("rb") as stream:
            document = orjson.loads(stream.read(MOST_BYTES).removeprefix(b"\xef\xbb\xbf"))
    except TypeError:
        raise InputError(f"A {type(source).__name__} is not a calibration. {fix}") from None
    except OSError as error:
        raise InputError(f"Cannot read the calibration '{source}': {error.strerror}. {fix}") from None
    except ValueError as error:
        raise InputError(f"The calibration '{source}' is damaged, or is not JSON ({error}). {fix}") from None
    version = document.get("format_version") if isinstance(document, dict) and document.get("format") == FORMAT else 0
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"The calibration '{source}' has format {version}, and this scalegauge reads up to "
            f"{VERSION}. Upgrade scalegauge."
        )
    return document, path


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


def _document(calibration: Calibration) -> dict[str, Any]:
    coding, parameters, errors = calibration.coding, calibration.parameters, calibration.errors
    places, names = parameters.places, _names(coding, parameters)
    return {
        "format": FORMAT,
        "format_version": VERSION,
        "written_by": __version__,
        "model": parameters.model,
        "reading": {key: getattr(coding, key) for key in ("person", "long", "levels", "missing_codes")},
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
    _require(
        names and len(set(names)) == len(names) and all(isinstance(name, str) for name in names),
        "the items' names are not distinct texts",
    )
    return Coding(
        items=names,
        lowest=_numbers([item["lowest"] for item in items], len(items), "the lowest answers"),
        reversed={item["name"]: float(item["reversed_from"]) for item in items if item["reversed_from"] is not None},
        levels=list(reading["levels"]),
        missing_codes=list(reading["missing_codes"]),
        person=None if reading["person"] is None else str(reading["person"]),
        long=list(map(str, reading["long"])),
        facets=tuple(
            Facet(str(facet["name"]), tuple(map(str, facet["levels"])), facet["reference"])
            for facet in document["facets"]
        ),
        covariates={
            name: None if levels is None else list(levels) for name, levels in population["covariates"].items()
        },
        terms=tuple(map(str, population["terms"])),
        centres=_numbers(population["centres"], len(population["terms"]), "the centres"),
    )


def _calibration(document: dict[str, Any]) -> Calibration:
    _require(document["format_version"] == VERSION, "its format version is not one that scalegauge wrote")
    _require(document["model"] in get_args(Model), f"its model '{document['model']}' is not known")
    coding, items, population = _coding(document), document["items"], document["population"]
    width = max(len(item["steps"]) for item in items)
    possible, (steps, step_errors) = np.zeros((len(items), width + 1), bool), np.zeros((2, len(items), width))
    for place, item in enumerate(items):
        top = len(item["possible"]) - 1
        _require(top and item["possible"][0] and item["possible"][-1], f"the categories of '{item['name']}' are wrong")
        steps[place, :top] = _numbers(item["steps"], top, f"the steps of '{item['name']}'")
        step_errors[place, :top] = _numbers(item["step_errors"], top, f"the errors of '{item['name']}'")
        possible[place, : top + 1] = item["possible"]
        _require(
            document["model"] != "grm" or (np.diff(steps[place, :top]) >= 0).all(),
            f"the steps of '{item['name']}' are out of order",
        )

    def of_items(key: str) -> Any:
        return _numbers([item[key] for item in items], len(items), f"the items' {key}s")

    def of_facets(key: str) -> Any:
        own = (
            _numbers(facet[key], len(facet["levels"]), f"the {key} of '{facet['name']}'")
            for facet in document["facets"]
        )
        return np.concatenate([[], *own])

    mean, sd = _numbers([population["mean"], population["sd"]], 2, "the mean and SD")
    _require(1e-3 < sd < 100 and abs(mean) < 1e3, "the population's mean or SD is impossible")
    _require(0 < np.abs(of_items("slope")).max() < 100 and np.abs(steps).max() < 1e3, "a slope or a step is impossible")
    n_terms = sum(1 if levels is None else len(levels) - 1 for levels in coding.covariates.values())
    regression = _numbers(population["regression"], n_terms, "the regression")
    parameters = Parameters(
        document["model"], possible, steps, of_items("slope"), of_facets("effects"), mean, regression, sd
    )
    population_errors = _numbers(population["errors"], len(coding.terms) + 2, "the population's errors")
    place_of = {tuple(name): place for place, name in enumerate(_names(coding, parameters))}
    covered = np.array([place_of[tuple(name)] for name in document["covariance"]["parameters"]], int)
    covariance = np.zeros((len(covered), len(covered)))
    for place, row in zip(range(len(covered)), document["covariance"]["lower_triangle"], strict=True):
        covariance[place, : place + 1] = covariance[: place + 1, place] = _numbers(
            row, place + 1, "a row of the covariance"
        )
    subscales = {name: tuple(own) for name, own in document["subscales"].items()}
    _require(all(own and set(own) <= set(coding.items) for own in subscales.values()), "a subscale has unknown items")
    return Calibration(
        coding=coding,
        parameters=parameters,
        errors=np.concatenate([step_errors.ravel(), of_items("slope_error"), of_facets("errors"), population_errors]),
        covered=covered,
        covariance=covariance,
        subscales=subscales,
        rescale=None
        if document["rescale"] is None
        else tuple(_numbers(document["rescale"], 2, "the reporting scale").tolist()),
    )
