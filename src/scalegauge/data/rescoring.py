"""--key and --recode: each item's own scoring."""

from collections.abc import Mapping, Sequence
from typing import Any

from scalegauge.data.cells import Key, answer_key, written
from scalegauge.data.names import NameIndex
from scalegauge.data.scoring import Scoring
from scalegauge.errors import InputError
from scalegauge.options import Names, as_list
from scalegauge.words import count, listing

NO_KEY = "-"


def keys_of(items: Sequence[str], key: Names | Mapping[str, Any]) -> dict[str, list[str]]:
    """Each keyed item's right answers. They come in the items' order or, from a calibration, by item."""
    if isinstance(key, Mapping):
        index = NameIndex(items)
        return {item: [*map(written, as_list(own))] for name, own in key.items() for item in index.matching(name)}
    given = [written(each) for each in as_list(key)]
    if len(given) == 1 and len(items) > 1:  # 'CEAB' or 'C,E,A,B'
        given = parts if len(parts := given[0].replace(",", " ").split()) > 1 else list(given[0])
    if given and len(given) != len(items):
        raise InputError(
            f"--key has {count(len(given), 'answer')} for {count(len(items), 'item')}, {listing(items, most=4)}.\n"
            f"Give one for each item, in their order: A,C where two are right, and {NO_KEY} where it is scored already."
        )
    return {item: own.split(",") for item, own in zip(items, given, strict=False) if own != NO_KEY}


def item_scorings(
    scoring: Scoring,
    items: Sequence[str],
    recode: Mapping[Any, Any] | None,
    keys: Mapping[str, Sequence[str]],
    strict: bool,
) -> list[Scoring]:
    """Unless `strict`, a recoding may name items that these data lack."""
    if not recode and not keys:
        return [scoring] * len(items)
    index, shared, own = NameIndex(items, "item"), dict[Key, object](), dict[str, dict[Key, object]]()
    for old, new in (recode or {}).items():
        pattern, _, code = written(old).rpartition(":")
        if named := index.matching(pattern) if pattern else []:
            for item in named:
                own.setdefault(item, {})[answer_key(code)] = new
        elif pattern and strict and isinstance(answer_key(code), float):
            index.select([pattern])
        else:
            shared[answer_key(old)] = new
    return [scoring.of_item(shared | own.get(item, {}), keys.get(item, ())) for item in items]
