"""Simulated test answers of pupils in schools, under the two-level partial credit model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scalegauge.errors import InputError
from scalegauge.simulate.questionnaire import draw_scores, named_steps


def classrooms(
    n_schools: int = 100,
    size: int | tuple[int, int] = (10, 30),
    *,
    n_items: int = 8,
    categories: int | Sequence[int] = 3,
    forms: int = 1,
    between: float = 0.25,
    within: float = 1.0,
    seed: int | Sequence[int] = 1,
) -> pd.DataFrame:
    """Simulate answers `q1`, `q2`, ... with the columns `school`, `true_school` and `true_measure`.

    Args:
        n_schools: The number of clusters.
        size: The pupils in a school, or the least and the most.
        n_items: The number of items.
        categories: The number of categories: one for all items, or one for each.
        forms: With 3 or more, the items fall into that many blocks, and each pupil answers two neighbouring ones.
        between: The variance of the schools' effects.
        within: The variance of the pupils within a school.
        seed: The seed of the random numbers.
    """
    if min(between, within) < 0 or min(n_schools, forms) < 1:
        raise InputError("Give between and within from 0, and n_schools and forms from 1.")
    rng, steps = np.random.default_rng(seed), named_steps("q", n_items, categories, None, 1.2)
    school = np.repeat(np.arange(n_schools), rng.integers(np.min(size), np.max(size) + 1, n_schools))
    effects = rng.normal(0, np.sqrt(between), n_schools)[school]
    measures, form = effects + rng.normal(0, np.sqrt(within), len(school)), rng.integers(forms, size=len(school))
    answers = {
        item: np.where((place - form) % forms < 2, draw_scores(rng, measures, own), np.nan)
        for place, (item, own) in enumerate(steps.items())
    }
    frame = pd.DataFrame({"school": school + 1} | answers | {"true_school": effects, "true_measure": measures})
    frame.attrs["truth"] = {"steps": steps, "variance_between": between, "variance_within": within}
    return frame
