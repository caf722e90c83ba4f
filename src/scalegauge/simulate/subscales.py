"""A simulated questionnaire whose total has several correlated parts."""

from string import ascii_lowercase

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import SUM, Variances, lai_scores, reliabilities
from scalegauge.errors import refuse_any
from scalegauge.simulate.example import Example
from scalegauge.simulate.schools import coefficients_beside_truth

RESIDUAL_BETWEEN = 0.02


def subscales(
    n: int = 600,
    size: int | None = None,
    *,
    n_subscales: int = 3,
    n_items: int = 4,
    correlation: float = 0.3,
    correlation_between: float = 0.6,
    icc: float = 0.2,
    missing: float = 0.0,
    seed: int = 1,
) -> pd.DataFrame:
    """Simulate answers `a1`, `a2`, ..., `b1`, ... The true coefficients are in `attrs["truth"]`, and each subscale's
    items in `attrs["subscales"]`.

    Args:
        n: The number of persons or, with `size`, of schools.
        size: The pupils in each school. It adds a column `school`.
        n_subscales: The number of factors.
        n_items: The items of each. Their standardised loadings run from .55 to .80.
        correlation: Of any two factors, within any schools.
        correlation_between: The same between schools.
        icc: The share of each factor's variance that lies between schools.
        missing: The share of answers that is missing, completely at random.
        seed: The seed of the random numbers.
    """
    shares = (correlation, correlation_between, icc, missing)
    refuse_any(
        {
            "The correlations, icc and missing are at least 0 and below 1.": not all(0 <= own < 1 for own in shares),
            f"n_subscales runs from 1 to 26; it is {n_subscales}.": not 1 <= n_subscales <= len(ascii_lowercase),
        }
    )
    rng, pattern = np.random.default_rng(seed), np.kron(np.eye(n_subscales), np.linspace(0.55, 0.8, n_items)[:, None])
    variances, correlations = (
        ([icc / (1 - icc), 1], [correlation_between, correlation]) if size else ([1], [correlation])
    )
    true = np.array([pattern @ (own + (1 - own) * np.eye(n_subscales)) @ pattern.T for own in correlations])
    true *= np.reshape(variances, (-1, 1, 1))
    total = true + RESIDUAL_BETWEEN * np.eye(len(pattern))
    np.fill_diagonal(total[-1], 1)

    def level(covariance: Floats, n_units: int) -> Floats:
        return rng.standard_normal((n_units, len(pattern))) @ np.linalg.cholesky(covariance).T

    answers = level(total[-1], n * (size or 1)) + (level(total[0], n).repeat(size, axis=0) if size else 0)
    answers[rng.random(answers.shape) < missing] = np.nan
    parts = {name: [f"{name}{item + 1}" for item in range(n_items)] for name in ascii_lowercase[:n_subscales]}
    frame = pd.DataFrame(answers, columns=[item for own in parts.values() for item in own])
    if size:
        frame.insert(0, "school", np.arange(1, n + 1).repeat(size))
    scores, of_sum = lai_scores(size) if size else [SUM], total.sum(axis=(1, 2))
    general = np.multiply(variances, correlations) * pattern.sum() ** 2
    frame.attrs["subscales"], frame.attrs["truth"] = parts, {}
    for prefix, own in (("omega_total", true.sum(axis=(1, 2))), ("omega_hierarchical", general)):
        formulas = reliabilities(prefix, scores)
        frame.attrs["truth"] |= {name: float(each(Variances(own, of_sum))) for name, each in formulas.items()}
    return frame


def _example_data() -> pd.DataFrame:
    frame = subscales(missing=0.01)
    frame.columns = pd.Index([f"{name}{item}" for name in ("worry", "tension", "avoid") for item in range(1, 5)])
    frame[:] = (5 + 1.5 * frame).round(1).clip(0, 10)
    return frame


EXAMPLE = Example(
    "Simulated ratings of twelve statements about test anxiety, in three subscales, by 600 students.",
    _example_data,
    (
        "reliability {data} --items worry1:avoid4",
        "reliability {data} --subscales worry=worry1:worry4 tension=tension1:tension4 avoid=avoid1:avoid4",
    ),
    coefficients_beside_truth,
)
