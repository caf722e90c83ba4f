"""Reading and checking a study file. Everything that can be wrong without the data is found before any work."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Any

import scalegauge
from scalegauge.errors import InputError
from scalegauge.files import checked_target
from scalegauge.options import Option, as_list, options_of
from scalegauge.verbs.wrapper import checked_value
from scalegauge.words import did_you_mean, flag

FORMAT = 1
MOST_BYTES = 2**20
_SOURCES = ("data", "calibration", "anchor")  # with a verb's positional options: these name a file or an analysis
_FOR_THE_COMMAND = ("report", "tables", "scores", "json", "details", "scheduler")
_SHAPES = {"one": "one value", "several": "a value or a list of values", "pairs": "a table, such as {name = value}"}


@dataclass(frozen=True)
class Earlier:
    """Stands for the result of an earlier analysis."""

    name: str


@dataclass(frozen=True)
class Analysis:
    """One call of a verb."""

    name: str
    verb: str
    options: Mapping[str, Any]  # with full paths, and `Earlier` for a result
    saves: Mapping[str, Path]  # the result's method, such as 'save', and its target

    def values(self, kind: type) -> list[Any]:
        """The options' values of one type."""
        return [each for value in self.options.values() for each in as_list(value) if isinstance(each, kind)]


@dataclass(frozen=True)
class Study:
    """What a study file asks for."""

    title: str
    analyses: tuple[Analysis, ...]
    inputs: tuple[Path, ...]


def read_study(path: Path) -> Study:
    """The checked study. Its paths are taken from the file's own folder."""
    content = _content(path)
    defaults, entries = _keyed(content.get("defaults", {}), "[defaults]"), content.get("analysis")
    if not isinstance(entries, list) or not entries:
        raise InputError(f"'{path}' holds no analysis. Begin each one with the line [[analysis]].")
    analyses: list[Analysis] = []
    for number, entry in enumerate(entries, 1):
        own = _keyed(entry, f"Analysis {number}")
        name = str(own.pop("name", f"Analysis {number}"))
        try:
            analyses.append(_analysis(name, own, defaults, path.absolute().parent, analyses))
        except InputError as error:
            raise InputError(f"In '{name}': {error}") from None
    known = {"verb", *(key for each in analyses for key in options_of(getattr(scalegauge, each.verb)))}
    for key in defaults.keys() - known:
        raise InputError(f"No analysis of the study has the option '{key}' in [defaults]. {_hint(key, known)}")
    inputs = tuple(dict.fromkeys([path.absolute(), *(file for each in analyses for file in each.values(Path))]))
    targets = [checked_target(target, inputs).resolve() for each in analyses for target in each.saves.values()]
    for target in targets:
        if targets.count(target) > 1:
            raise InputError(f"Two analyses save to '{target.name}'. Give each a file of its own.")
    return Study(str(content.get("title", path.stem)), tuple(analyses), inputs)


def _content(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
        if len(raw) > MOST_BYTES:
            raise InputError(
                f"'{path}' is too large for a study file (over 1 MiB). Give the .toml file, and not the data."
            )
        content = tomllib.loads(raw.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the study file '{path}': {error.strerror}. Check its name.") from None
    except (UnicodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"'{path}' is not a study file in TOML and UTF-8: {error}.\n"
            "Text needs quotation marks, and a Windows path needs single ones: 'C:\\data\\a.csv'."
        ) from None
    version = content.get("format")
    if type(version) is not int or version < 1:
        raise InputError(f"'{path}' does not say which format it has. Make its first line: format = {FORMAT}")
    if version > FORMAT:
        raise InputError(f"'{path}' has format {version}, and this release reads up to {FORMAT}. Upgrade scalegauge.")
    for key in content.keys() - {"format", "title", "defaults", "analysis"}:
        raise InputError(
            f"'{path}' has '{key}' at its top, where only format and title belong. "
            "Put an option under [defaults], or under an [[analysis]]."
        )
    return content


def _keyed(table: object, where: str) -> dict[str, Any]:
    """Keys may be spelt as flags are, with hyphens."""
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table of keys and values, under a line in square brackets.")
    keyed = {key.replace("-", "_"): value for key, value in table.items()}
    if len(keyed) < len(table):
        raise InputError(f"{where} has a key twice, with a hyphen and with an underscore. Give it once.")
    return keyed


def _hint(key: str, known: Any) -> str:
    if key in _FOR_THE_COMMAND:
        return f"Give it to the command instead: scalegauge run STUDY {flag(key)} ..."
    return did_you_mean(key, sorted(known))


def _analysis(
    name: str, own: dict[str, Any], defaults: Mapping[str, Any], folder: Path, earlier: list[Analysis]
) -> Analysis:
    if any(each.name == name for each in earlier):
        raise InputError("Two analyses have this name. Give each its own.")
    verbs = [verb for verb in scalegauge.VERBS if verb != "run"]
    verb = own.pop("verb", defaults.get("verb"))
    if verb not in verbs:
        problem = "The key 'verb' is missing." if verb is None else f"There is no verb '{verb}'."
        raise InputError(f"{problem} {did_you_mean(str(verb or ''), verbs)}")
    known = options_of(getattr(scalegauge, verb))
    given = {key: value for key, value in defaults.items() if key in known} | own
    options: dict[str, Any] = {}
    saves = {}
    for key, value in given.items():
        # A study file may come from someone else, so it cannot send the data to another machine.
        if key not in known or key == "scheduler":
            raise InputError(f"A study's {verb} has no option '{key}'. {_hint(key, known)}")
        if value is False and known[key].kind is not bool:  # TOML has no null with which to take a default back
            continue
        _check_shape(known[key], value)
        if key.startswith("save"):
            saves[key] = _path(folder, value)
        elif key in _SOURCES or known[key].positional:
            sources = [_source(key, str(each), folder, earlier) for each in as_list(value)]
            options[key] = sources if known[key].shape == "several" else sources[0]
        else:
            options[key] = checked_value(known[key], value)
    if verb == "compare" and all(isinstance(each, Earlier) for each in options.get("models", [None])):
        options.setdefault("names", [each.name for each in options["models"]])
    for option in known.values():
        if option.default is Parameter.empty and option.name not in options:
            raise InputError(f"The key '{option.name}' is missing. Give it here, or under [defaults].")
    return Analysis(name, verb, options, saves)


def _check_shape(option: Option, value: object) -> None:
    several = option.shape == "several" and isinstance(value, list)
    plain = all(isinstance(each, str | int | float) for each in (as_list(value) if several else [value]))
    if not (isinstance(value, dict) if option.shape == "pairs" else plain):
        raise InputError(f"'{option.name}' takes {_SHAPES[option.shape]}, not {value!r}.")


def _path(folder: Path, name: object) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(str(name))))  # noqa: PTH111 (Path's raises on '~a')


def _source(key: str, name: str, folder: Path, earlier: list[Analysis]) -> Path | Earlier:
    """An earlier analysis, by its name or by the file that it saves; or else a file."""
    path = _path(folder, name)
    for each in earlier if key != "data" else ():
        if name == each.name or path == each.saves.get("save"):
            return Earlier(each.name)
    if os.path.isfile(path):  # noqa: PTH113 (Path's raises on a long name)
        return path
    names = [each.name for each in earlier if key != "data"]
    nor = f", nor an earlier analysis of that name. {did_you_mean(name, names)}" if names else "."
    raise InputError(f"There is no file '{path}'{nor} Paths start from the study file's folder.")
