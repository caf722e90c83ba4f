"""Simulated answers to a questionnaire, under any of the four item response models."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from scalegauge.arrays import Floats, Ints
from scalegauge.contents import Section
from scalegauge.errors import InputError
from scalegauge.results import Result
from scalegauge.simulate.example import Example


def questionnaire(
    n_persons: int = 800,
    n_items: int = 12,
    *,
    categories: int | Sequence[int] = 4,
    steps: Sequence[Sequence[float]] | None = None,
    slopes: float | Sequence[float] = 1.0,
    graded: bool = False,
    sd: float = 1.2,
    group_gap: float = 0.0,
    dif: Mapping[str, float] | None = None,
    missing: float = 0.0,
    seed: int | Sequence[int] = 1,
) -> pd.DataFrame:
    """Simulate answers `q1`, `q2`, ... in categories 1, 2, ..., with columns `person`, `group` and `true_measure`.

    `attrs["truth"]` holds each item's `steps` and `slopes`, and the `variance`. They do not depend on the seed. The
    default steps follow the rating scale model, and so the partial credit model too.

    Args:
        n_persons: The number of rows.
        n_items: The number of items, whose locations run evenly from -1.2 to 1.2 logits.
        categories: The number of categories: one for all items, or one for each.
        steps: Each item's steps in logits, in place of `n_items` and `categories`.
        slopes: One for all items, or one for each, as in the generalized partial credit model.
        graded: The steps are the thresholds of the graded response model.
        sd: The standard deviation of the persons within each group.
        group_gap: The mean of group 'b' less that of group 'a'. Each has half of the persons.
        dif: For some items, by name: how much harder they are in group 'b'.
        missing: The share of answers that is missing, completely at random.
        seed: The seed of the random numbers.
    """
    by_item = named_steps("q", n_items, categories, steps, 1.2)
    own_slopes = dict(zip(by_item, one_each(slopes, len(by_item), "slopes"), strict=True))
    if n_persons < 1 or sd < 0 or not 0 <= missing < 1 or not set(dif or ()) <= set(by_item):
        raise InputError("Give n_persons from 1, sd from 0, missing from 0 to below 1, and dif for items that exist.")
    rng, second = np.random.default_rng(seed), np.arange(n_persons) % 2
    measures = group_gap * (second - 0.5) + sd * rng.standard_normal(n_persons)
    columns = {"person": np.arange(1, n_persons + 1), "group": np.array(["a", "b"])[second]}
    for item, own in by_item.items():
        answers = 1 + draw_scores(rng, measures - (dif or {}).get(item, 0) * second, own, own_slopes[item], graded)
        columns[item] = np.where(rng.random(n_persons) < missing, np.nan, answers) if missing else answers
    frame = pd.DataFrame(columns | {"true_measure": measures.round(4)})
    frame.attrs["truth"] = {"steps": by_item, "slopes": own_slopes, "variance": sd**2}
    return frame


def one_each(values: float | Sequence[float], n_items: int, name: str) -> list[float]:
    if np.ndim(values) and np.shape(values) != (n_items,):
        raise InputError(f"{name} is one number, or one for each of the {n_items} items.")
    return list(map(float, np.broadcast_to(values, n_items)))


def named_steps(
    prefix: str, n_items: int, categories: int | Sequence[int], steps: Sequence[Sequence[float]] | None, reach: float
) -> dict[str, list[float]]:
    """The steps that were given, or evenly spaced ones about locations from -`reach` to `reach`."""
    if steps is None:
        numbers = [max(int(each) - 1, 0) for each in one_each(categories, max(n_items, 0), "categories")]
        steps = [
            (location + 3 * (np.arange(number) - (number - 1) / 2) / max(number, 1)).tolist()
            for location, number in zip(np.linspace(-reach, reach, len(numbers)), numbers, strict=True)
        ]
    if not len(steps) or not all(len(own) for own in steps):
        raise InputError("Give at least one item, and each item at least two categories.")
    return {f"{prefix}{number}": list(map(float, own)) for number, own in enumerate(steps, 1)}


def draw_scores(
    rng: np.random.Generator,
    locations: Floats,
    steps: Sequence[float] | Floats,
    slope: float = 1.0,
    graded: bool = False,
) -> Ints:
    """Scores from 0 on one item. Written from the models' definitions: it shares no code with the estimator."""
    if graded:
        return (rng.random(len(locations)) < expit(slope * (locations - np.array(steps)[:, None]))).sum(axis=0)
    return (rng.random(len(locations)) > partial_credit(locations, steps, slope).cumsum(axis=0)[:-1]).sum(axis=0)


def partial_credit(locations: Floats, steps: Sequence[float] | Floats, slope: float = 1.0) -> Floats:
    """(categories, locations): the chance of each score."""
    logits = slope * (locations - np.array(steps)[:, None])
    return softmax(np.vstack([np.zeros(len(locations)), logits.cumsum(axis=0)]), axis=0)


def _beside_truth(study: pd.DataFrame, result: Result) -> Section:
    frame = result.tables["items"][["item", "estimate", "se"]]
    frame.insert(1, "truth", [np.mean(study.attrs["truth"]["steps"][item]) for item in frame["item"]])
    return Section("truth", "The items' true locations, beside the estimates", frame)


EXAMPLE = Example(
    "800 people answer 12 items on a scale from 1 to 4, and skip a few.",
    lambda: questionnaire(missing=0.02),
    ("calibrate {data} --person person --items 'q*' --save {stem}.json",),
    _beside_truth,
)
