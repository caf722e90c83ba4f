"""The fields as controls. Users' text goes in as children of tags, which escape it."""

import json
from collections.abc import Sequence
from typing import Any

from htmltools import Tag, TagChild
from shiny import ui
from shiny.ui import tags

from scalegauge.app.entries import Entries
from scalegauge.app.fields import Field, parts_of
from scalegauge.options import as_list
from scalegauge.words import flag

# What is typed counts without Enter, and a pattern that was removed is not offered again.
_PICKER = {"create": True, "createOnBlur": True, "persist": False, "delimiter": "\n", "plugins": ["remove_button"]}
_ESTIMATED = {"outcome": "A column of the data", "calibration": "The trait behind the items, on a calibration"}


def folded(summary: str, children: Sequence[TagChild], is_open: bool = False) -> Tag:
    return tags.details(tags.summary(summary), *children, open=is_open)


def verb_form(entries: Entries) -> list[TagChild]:
    """With what was entered before, as far as it fits the file. A part that holds an entry is unfolded."""
    verb, parts = entries.form, list[TagChild]()
    if verb == "estimate":
        buttons = ui.input_radio_buttons("estimate_of", "Estimate", _ESTIMATED, selected=entries.read("estimate_of"))
        parts.append(_flagged("--calibration", "Estimate", buttons))
    for title, fields in parts_of(verb).items():
        controls = [control(field, entries) for field in fields]
        is_used = any(_entry(field, entries) for field in fields)
        if verb == "calibrate" and title == "More options":
            is_anchored = bool(entries.read("calibrate_anchor"))
            anchor = ui.input_checkbox("calibrate_anchor", "Anchor on a calibration", is_anchored, width="100%")
            controls.insert(0, _flagged("--anchor", "Anchor on a calibration", anchor))
            is_used |= is_anchored
        parts += [folded(title, controls, is_used)] if title else controls
    return parts


def _flagged(name: str, label: str, *children: TagChild, **attributes: Any) -> Tag:
    """The page's script turns the flag, wherever a message names it, into a link to this field."""
    return tags.div(*children, class_="field", data_flag=name, data_label=label, **attributes)


def _entry(field: Field, entries: Entries) -> Any:
    if field.widget == "groups":
        return any(items for _, items in entries.group_rows(field))
    values = [entries.read(own) for own in field.roles]
    return any(value and str(value) != str(field.option.default) for value in values)


def control(field: Field, entries: Entries) -> Tag:
    option, entered = field.option, entries.read(field.id)
    default = "" if option.default in (None, ()) else str(option.default)
    inputs: list[TagChild]
    match field.widget:
        case "picker":
            inputs = [tags.b(field.label)] * (len(field.roles) > 1)
            for own, role in field.roles.items():
                inputs.append(_picker(field, entries, own, role or field.label, as_list(entries.read(own))))
        case "groups":
            rows = entries.group_rows(field) or [("", [])] * 2
            groups = [group_row(field, entries, row, *each) for row, each in enumerate(rows, 1)]
            more = tags.button("Add another", type="button", class_="btn btn-sm btn-default", data_add=field.id)
            inputs = [tags.b(field.label), tags.div(*groups, id=field.id), more]
        case "choice":
            choices, several = field.choices if default else ["", *field.choices], option.shape == "several"
            inputs = [ui.input_select(field.id, field.label, choices, selected=entered or default, multiple=several)]
        case "switch":
            inputs = [ui.input_checkbox(field.id, field.label, bool(option.default if entered is None else entered))]
        case "lines":
            inputs = [ui.input_text_area(field.id, field.label, entered or "", placeholder="One on each line", rows=2)]
        case "text":
            when: Any = "blur" if field.form == "file" else "change"  # each change reads the file again
            inputs = [ui.input_text(field.id, field.label, entered or "", placeholder=default, update_on=when)]
    shown = _flagged(flag(field.name), field.label, *inputs, tags.small(field.help), data_field=field.id)
    if field.needs is None:
        return shown
    other, value = field.needs
    test = f"[].concat(input.{other} || []).length" if value is True else f"input.{other} === {json.dumps(value)}"
    return ui.panel_conditional(test, shown)


def group_row(field: Field, entries: Entries, row: int, name: str = "", items: Sequence[str] = ()) -> Tag:
    name_id, items_id = field.group_ids(row)
    picker = _picker(field, entries, items_id, f"Items {row}", items)
    return tags.div(ui.input_text(name_id, f"Name {row}", name), picker, class_="group")


def _picker(field: Field, entries: Entries, name: str, label: str, picked: Sequence[str]) -> Tag:
    offered, kept = entries.offered(field), entries.still_fitting(field, picked)
    most = 1 if field.option.shape == "one" or len(field.roles) > 1 else None
    choices, settings = list(dict.fromkeys([*kept, *offered])), {**_PICKER, "maxItems": most}
    return ui.input_selectize(name, label, choices, selected=kept, multiple=True, options=settings)  # type: ignore[arg-type]
