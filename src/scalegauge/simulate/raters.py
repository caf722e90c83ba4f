"""Simulated ratings: each person is rated on several criteria by a few of many raters."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from scalegauge.arrays import Ints
from scalegauge.contents import Section
from scalegauge.errors import InputError
from scalegauge.results import Result
from scalegauge.simulate.example import Example
from scalegauge.simulate.questionnaire import draw_scores, named_steps, one_each


def raters(
    n_persons: int = 400,
    n_raters: int = 10,
    per_person: int = 2,
    *,
    n_items: int = 5,
    categories: int | Sequence[int] = 5,
    steps: Sequence[Sequence[float]] | None = None,
    slopes: float | Sequence[float] = 1.0,
    graded: bool = False,
    sd: float = 1.2,
    severity_sd: float = 0.5,
    severities: Sequence[float] | None = None,
    bias: Mapping[tuple[str, str], float] | None = None,
    halo_sd: float = 0.0,
    missing: float = 0.0,
    seed: int | Sequence[int] = 1,
) -> pd.DataFrame:
    """Simulate a row for each `person` and `rater`, with ratings `c1`, `c2`, ... from 1 up, and the `true_measure`.

    `attrs["truth"]` holds the raters' `severities`, each criterion's `steps` and `slopes`, and the `variance`.

    Args:
        n_persons: The number of persons who are rated.
        n_raters: The number of raters: 'r1', 'r2', ...
        per_person: How many raters, drawn at random, rate each person.
        n_items: The number of criteria, whose locations run evenly from -0.6 to 0.6 logits.
        categories: The number of categories: one for all criteria, or one for each.
        steps: Each criterion's steps in logits, in place of `n_items` and `categories`.
        slopes: One for all criteria, or one for each, as in the generalized partial credit model.
        graded: The steps are the thresholds of the graded response model.
        sd: The standard deviation of the persons.
        severity_sd: That of the raters' severities, which are drawn and then centred.
        severities: Each rater's severity, in place of `n_raters` and `severity_sd`.
        bias: For some pairs of a criterion and a rater, such as ('c1', 'r3'): how much harsher the rater is on it.
        halo_sd: The SD of a rater's impression of a person, which colours all the criteria.
        missing: The share of ratings that is missing, completely at random.
        seed: The seed of the random numbers.
    """
    by_item = named_steps("c", n_items, categories, steps, 0.6)
    own_slopes = dict(zip(by_item, one_each(slopes, len(by_item), "slopes"), strict=True))
    n_raters = n_raters if severities is None else len(severities)
    if n_persons < 1 or not 1 <= per_person <= n_raters or min(sd, severity_sd, halo_sd) < 0 or not 0 <= missing < 1:
        raise InputError("Give n_persons from 1, per_person from 1 to n_raters, SDs from 0, and missing below 1.")
    rng, names = np.random.default_rng(seed), np.array([f"r{number + 1}" for number in range(n_raters)], object)
    if not all(item in by_item and rater in names for item, rater in bias or ()):
        raise InputError("The keys of bias are pairs of a criterion and a rater that exist, such as ('c1', 'r3').")
    drawn = severity_sd * rng.standard_normal(n_raters)
    effects = drawn - drawn.mean() if severities is None else np.array(severities, float)
    person, rater = np.arange(n_persons).repeat(per_person), _panels(rng, n_persons, n_raters, per_person).ravel()
    measures = (sd * rng.standard_normal(n_persons))[person]
    seen = measures + rng.normal(0, halo_sd, len(person)) if halo_sd else measures
    columns = {"person": person + 1, "rater": names[rater]}
    for item, own in by_item.items():
        harsher = effects + [(bias or {}).get((item, name), 0) for name in names]
        ratings = 1 + draw_scores(rng, seen - harsher[rater], own, own_slopes[item], graded)
        columns[item] = np.where(rng.random(len(person)) < missing, np.nan, ratings) if missing else ratings
    frame = pd.DataFrame(columns | {"true_measure": measures.round(4)})
    by_rater = dict(zip(names, effects.tolist(), strict=True))
    frame.attrs["truth"] = {"severities": by_rater, "steps": by_item, "slopes": own_slopes, "variance": sd**2}
    return frame


def _panels(rng: np.random.Generator, n_persons: int, n_raters: int, size: int) -> Ints:
    """(persons, size): distinct raters, by Floyd's algorithm, which needs no table of persons by raters."""
    panels = np.empty((n_persons, size), int)
    for place, last in enumerate(range(n_raters - size, n_raters)):
        drawn = rng.integers(last + 1, size=n_persons)
        panels[:, place] = np.where((panels[:, :place] == drawn[:, None]).any(axis=1), last, drawn)
    return np.sort(panels, axis=1)


def _beside_truth(study: pd.DataFrame, result: Result) -> Section:
    frame = result.tables["facets"][["level", "estimate", "se"]]
    frame.insert(1, "truth", frame["level"].map(study.attrs["truth"]["severities"]))
    return Section("truth", "The raters' true severities, beside the estimates", frame)


EXAMPLE = Example(
    "400 essays are each rated on five criteria by two of ten raters. The raters differ in severity, and rater r3 is "
    "also one logit harsher on criterion c2 alone.",
    lambda: raters(bias={("c2", "r3"): 1.0}),
    ("calibrate {data} --person person --items 'c*' --facets rater --bias rater",),
    _beside_truth,
)
