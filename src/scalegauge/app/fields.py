"""The verbs' options as the fields of a form: which there are, what they are called, and when they apply.

An option that takes text is offered only if it is listed here, so that none which names a path or an address is.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args, get_origin

import scalegauge
from scalegauge.cli.flags import unwrapped_help
from scalegauge.options import FileOptions, Option, options_of
from scalegauge.verbs.estimate.request import LATENT_ONLY, OBSERVED_ONLY

Widget = Literal["picker", "groups", "choice", "switch", "lines", "text"]
Source = Literal["columns", "items", "answers", "levels", "conditions", "sheets"]

# For each verb, the parts of its form. What is in none of them comes last, under "More options".
_ANSWERS = ("levels", "missing_codes", "key", "recode", "long", "wide", "where")
PARTS: dict[str, dict[str, tuple[str, ...]]] = {
    "reliability": {
        "": ("items", "reverse", "cluster", "time", "construct", "nuisance_icc"),
        "Answers and rows": (*_ANSWERS, "person", "weights"),
        "Subscales and groups": ("subscales", "scales", "by", "invariance"),
    },
    "calibrate": {
        "": (
            "items",
            "reverse",
            "long",
            "person",
            "facets",
            "reference",
            "covariates",
            "dif",
            "model",
            "rating_scales",
        ),
        "Answers and rows": (*_ANSWERS, "weights"),
        "Subscales and remedies": ("subscales", "testlets", "split"),
    },
    "score": {"": ("person", "measure"), "Answers and rows": ("items", *_ANSWERS)},
    "estimate": {
        "": ("outcome", "cuts", "cut_scores", "labels", "by", "weights", "strata", "psu", "census", "cells"),
        "Answers and rows": _ANSWERS,
    },
}
_PICKED_FROM: dict[Source, tuple[str, ...]] = {
    "columns": (
        *("items", "long", "cluster", "time", "person", "by", "weights", "facets", "covariates", "categorical", "dif"),
        *("bias", "invariance", "outcome", "strata", "psu", "fpc", "cells", "propensity", "replicate_weights"),
        *("jackknife_zones", "scales"),
    ),
    "items": ("reverse", "subscales", "testlets", "rating_scales", "anchored"),
    "answers": ("levels", "missing_codes"),
    "levels": ("reference", "self_report"),
    "conditions": ("where",),
    "sheets": ("sheet",),
}
_TEXTS = ("labels", "key", "wide", "separator", "decimal", "encoding")
_LINES = ("correlated", "rake", "recode", "split")
_ROLES = {  # options whose columns each have a role of their own
    "time": ("Day, wave or time stamp", "Prompt within the day"),
    "long": ("Column of item names", "Column of answers"),
    "jackknife_zones": ("Zone", "Replicate code"),
}
_LABELS = {"long": "Long layout", "wide": "Wide diary", "where": "Rows to use", "key": "Answer key"}
_HELP = {  # where the command's own speaks of syntax that the page does not need
    "items": "Pick columns, or type a pattern such as q* or a range such as q1:q9.",
    "time": "For diaries. The persons go in Cluster.",
    "levels": "For worded answers: pick them all, the lowest first.",
    "where": "Pick what to keep or leave out, or type a limit such as age>=18.",
    "reference": "The level that is set to 0. Otherwise a facet's levels sum to 0.",
    "scales": "Several scales in one table, in the place of Items.",
    "subscales": "Groups of the items.",
    "testlets": "Each group of items is summed into one.",
    "rating_scales": "Groups of items that each share a rating scale.",
    "self_report": "The mode whose bias the step-by-step correction shows.",
}
# A field applies only while another has this value, or with True any value.
_NEEDS: dict[str, dict[str, tuple[str, str | bool]]] = {
    "reliability": {
        "person": ("long", True),
        "nuisance_icc": ("construct", "shared-configural"),
        "replicates": ("interval", "bootstrap"),
        **dict.fromkeys(("priors", "draws", "chains"), ("bayes", True)),
    },
    "calibrate": {
        **dict.fromkeys(("reference", "bias"), ("facets", True)),
        "rating_scales": ("model", "rsm"),
        "categorical": ("covariates", True),
        "anchored": ("anchor", True),
    },
    "estimate": {
        **dict.fromkeys(("outcome", *OBSERVED_ONLY), ("of", "outcome")),
        **dict.fromkeys(LATENT_ONLY, ("of", "calibration")),
        "classes": ("propensity", True),
    },
}


@dataclass(frozen=True)
class Field:
    """One option on the page. Its `form` is a verb, or 'file' for the fields that say how to read the file."""

    form: str
    option: Option
    widget: Widget
    source: Source | None
    help: str

    @property
    def name(self) -> str:
        return self.option.name

    @property
    def id(self) -> str:
        return f"{self.form}_{self.name}"

    @property
    def label(self) -> str:
        words = _LABELS.get(self.name, self.name.replace("_", " ").capitalize())
        return re.sub(r"\b(icc|psu|fpc|dif)\b", lambda short: short[0].upper(), words, flags=re.IGNORECASE)

    @property
    def roles(self) -> dict[str, str]:
        """The ids of its pickers, with their labels if there are several."""
        roles = _ROLES.get(self.name, ("",))
        return {self.id + f"_{number}" * (number > 1): role for number, role in enumerate(roles, 1)}

    def group_ids(self, row: int) -> tuple[str, str]:
        """Of a group's name, and of its items."""
        return f"{self.id}_name_{row}", f"{self.id}_items_{row}"

    @property
    def choices(self) -> list[str]:
        return [str(choice) for choice in get_args(self.option.kind)]

    @property
    def needs(self) -> tuple[str, str | bool] | None:
        other, value = _NEEDS.get(self.form, {}).get(self.name, (None, True))
        return None if other is None else (f"{self.form}_{other}", value)


def _widget(option: Option, source: Source | None) -> Widget | None:
    if option.positional or option.name == "jobs":
        return None
    if source:
        return "groups" if get_origin(option.kind) is list else "picker"
    if option.kind is bool:
        return "switch"
    if get_origin(option.kind) is Literal:
        return "choice"
    if option.kind in (int, float) or option.name in (*_TEXTS, *_LINES):
        return "lines" if option.shape == "pairs" or option.name in _LINES else "text"
    return None


@cache
def fields_of(form: str) -> tuple[Field, ...]:
    function = getattr(scalegauge, "reliability" if form == "file" else form)
    helps = dict(re.findall(r"^    (\w+): (.+)", unwrapped_help(function), re.MULTILINE)) | _HELP
    fields = []
    for name, option in options_of(function).items():
        source = next((source for source, names in _PICKED_FROM.items() if name in names), None)
        is_about_file = name in FileOptions.__annotations__ and name != "where"
        if (widget := _widget(option, source)) and is_about_file == (form == "file"):
            fields.append(Field(form, option, widget, source, helps.get(name, "")))
    return tuple(fields)


def parts_of(verb: str) -> dict[str, list[Field]]:
    """The verb's fields under their headings, each once."""
    left = {field.name: field for field in fields_of(verb)}
    parts = {title: [left.pop(name) for name in names if name in left] for title, names in PARTS[verb].items()}
    return parts | {"More options": list(left.values())}
