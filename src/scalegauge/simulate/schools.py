"""Simulated pupils in schools, under Lai's model of an individual construct."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import Variances, lai_scores, latent_icc, reliabilities
from scalegauge.contents import Section
from scalegauge.errors import InputError
from scalegauge.results import Result
from scalegauge.simulate.example import Example


def schools(
    n_schools: int = 200,
    size: int | tuple[int, int] = (8, 24),
    *,
    loadings: Sequence[float] = (0.8, 0.85, 0.9, 0.7),
    icc: float = 0.1,
    residual_within: float | Sequence[float] = 0.45,
    residual_between: float | Sequence[float] = 0.02,
    skew: float = 0.0,
    shares: Sequence[float] | None = None,
    missing: float = 0.0,
    seed: int | Sequence[int] = 1,
) -> pd.DataFrame:
    """Simulate answers `y1`, `y2`, ... with a column `school`. The true coefficients are in `attrs["truth"]`.

    Args:
        n_schools: The number of clusters.
        size: The pupils in a school, or the least and the most.
        loadings: One for each item, the same at both levels. The factor has variance 1 within schools.
        icc: The share of the factor's variance that lies between schools.
        residual_within: The items' residual variances within schools.
        residual_between: The items' residual variances between schools.
        skew: The skewness of the factor and of the residuals, at both levels.
        shares: Cut the answers into categories 1, 2, ... that hold about these shares. No truth is then given.
        missing: The share of answers that is missing, completely at random.
        seed: The seed of the random numbers.
    """
    if not (0 <= icc < 1 and 0 <= missing < 1):
        raise InputError(f"icc and missing are shares, at least 0 and below 1; they are {icc} and {missing}.")
    rng = np.random.default_rng(seed)
    sizes = rng.integers(np.min(size), np.max(size) + 1, n_schools)
    school = np.repeat(np.arange(n_schools), sizes)
    slopes = np.asarray(loadings, float)
    factor = np.array([icc / (1 - icc), 1.0])
    residuals = np.array([np.broadcast_to(each, slopes.shape) for each in (residual_between, residual_within)])

    def level(index: int, n_units: int) -> Floats:
        common = np.sqrt(factor[index]) * _standardised(rng, skew, (n_units, 1)) * slopes
        return common + np.sqrt(residuals[index]) * _standardised(rng, skew, (n_units, len(slopes)))

    answers = level(0, n_schools)[school] + level(1, len(school))
    if shares is not None:
        cuts = ndtri(np.cumsum(shares)[:-1] / np.sum(shares))
        answers = 1.0 + np.searchsorted(cuts, answers / np.sqrt(factor.sum() * slopes**2 + residuals.sum(axis=0)))
    answers[rng.random(answers.shape) < missing] = np.nan
    frame = pd.DataFrame(answers, columns=[f"y{item + 1}" for item in range(len(slopes))])
    frame.insert(0, "school", school + 1)
    if shares is None:
        true = factor * slopes.sum() ** 2
        answered = np.bincount(school[~np.isnan(answers).all(axis=1)])
        frame.attrs["truth"] = _truth(true, true + residuals.sum(axis=1), slopes, factor, answered[answered > 0])
    return frame


def _standardised(rng: np.random.Generator, skew: float, shape: tuple[int, int]) -> Floats:
    if not skew:
        return rng.standard_normal(shape)
    order = 4 / skew**2
    return np.sign(skew) * (rng.gamma(order, size=shape) - order) / np.sqrt(order)


def _truth(true: Floats, total: Floats, slopes: Floats, factor: Floats, sizes: Ints) -> dict[str, float]:
    size, n_items = 1 / np.mean(1 / sizes), len(slopes)
    omega = Variances(true, total)
    alpha = Variances((true - factor * (slopes**2).sum()) * n_items / max(n_items - 1, 1), total)
    truth = {name: float(formula(alpha)) for name, formula in reliabilities("alpha", lai_scores(size)).items()}
    truth |= {name: float(formula(omega)) for name, formula in reliabilities("omega", lai_scores(size)).items()}
    return truth | {"icc_latent": float(latent_icc(omega))}


def _example_data() -> pd.DataFrame:
    frame = schools(missing=0.02, seed=2).rename(columns={"y1": "enjoy", "y2": "like", "y3": "more", "y4": "boring"})
    frame["boring"] *= -1
    items = frame.columns[1:]
    frame[items] = (5 + frame[items]).round(1).clip(0, 10)
    return frame


def coefficients_beside_truth(frame: pd.DataFrame, result: Result) -> Section:
    """The estimates of the coefficients whose true values the simulator recorded."""
    table = result.tables["coefficients"][["name", "estimate", "lower", "upper"]]
    table.insert(1, "truth", table["name"].map(frame.attrs["truth"]))
    return Section("truth", "The estimates beside the simulated truth", table.dropna(subset="truth"))


EXAMPLE = Example(
    "Simulated ratings of four statements about maths, by pupils in 200 schools.",
    _example_data,
    ("reliability {data} --items enjoy like more boring --reverse boring --cluster school",),
    coefficients_beside_truth,
)
