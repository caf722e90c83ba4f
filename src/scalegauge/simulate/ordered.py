"""Simulated answers in ordered categories, under the probit form of Lai's model of an individual construct."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import Variances, lai_scores, reliabilities
from scalegauge.errors import InputError
from scalegauge.simulate.schools import schools

_NODES = np.linspace(-8, 8, 801)
_MASS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


def ordered(
    n_schools: int = 200,
    size: int | tuple[int, int] = (8, 24),
    *,
    shares: Sequence[float] | Sequence[Sequence[float]] = (0.55, 0.25, 0.13, 0.07),
    loadings: Sequence[float] = (0.8, 0.85, 0.9, 0.7),
    icc: float = 0.1,
    residual_within: float | Sequence[float] = 0.45,
    residual_between: float | Sequence[float] = 0.02,
    missing: float = 0.0,
    seed: int | Sequence[int] = 1,
) -> pd.DataFrame:
    """Simulate answers `y1`, `y2`, ... in categories 1, 2, ..., with a column `school`.

    The true reliabilities of the sum of the categories are in `attrs["truth"]`. With `size=1` the rows are independent,
    and the truth is `omega`.

    Args:
        n_schools: The number of clusters.
        size: The pupils in a school, or the least and the most.
        shares: The population's share in each category: one list for all items, or one for each.
        loadings: One for each item, the same at both levels. The factor has variance 1 within schools.
        icc: The share of the factor's variance that lies between schools.
        residual_within: The latent responses' residual variances within schools.
        residual_between: Their residual variances between schools.
        missing: The share of answers that is missing, completely at random.
        seed: The seed of the random numbers.
    """
    by_item = [np.asarray(each, float) for each in (shares if np.ndim(shares[0]) else [shares] * len(loadings))]
    if len(by_item) != len(loadings) or not all(len(each) > 1 and (each > 0).all() for each in by_item):
        raise InputError("shares holds two or more positive numbers, or one such list for each of the loadings.")
    residual = {"residual_within": residual_within, "residual_between": residual_between}
    frame = schools(n_schools, size, loadings=loadings, icc=icc, missing=missing, seed=seed, **residual)  # type: ignore[arg-type]
    slopes, factor = np.asarray(loadings, float), icc / (1 - icc)
    between = factor * slopes**2 + residual_between
    deviations = np.sqrt(between + slopes**2 + residual_within)
    cuts = [ndtri(np.cumsum(each)[:-1] / each.sum()) for each in by_item]
    items = frame.columns[1:]
    for item, own, deviation in zip(items, cuts, deviations, strict=True):
        frame[item] = (1.0 + np.searchsorted(own * deviation, frame[item])) * np.where(frame[item].isna(), np.nan, 1)
    sizes = frame["school"][frame[items].notna().any(axis=1)].value_counts()
    common = np.outer(np.sqrt([factor, 1 + factor]), slopes / deviations)
    variances = _sum_variances(cuts, common, np.sqrt(between) / deviations)
    truth = {
        name: float(each(variances))
        for name, each in reliabilities("omega", lai_scores(1 / (1 / sizes).mean())).items()
    }
    frame.attrs["truth"] = {"omega": truth["omega_2l"]} if np.max(size) == 1 else truth
    return frame


def _sum_variances(cuts: Sequence[Floats], common: Floats, between: Floats) -> Variances:
    """By quadrature, which shares no step with the analysis that it is used to check.

    Args:
        common: (2, items): the latent responses' correlations with the school's factor, and with the pupil's whole one.
        between: (items,): their correlations with their own school-level parts.
    """
    given = np.array([_expected_scores(cuts, each) for each in common])
    below = [ndtr(each) for each in cuts]
    of_items = [(np.minimum.outer(each, each) - np.outer(each, each)).sum() for each in below]
    true = _variance(given.sum(axis=1))
    alone = np.array([_variance(_expected_scores(cuts, between)), of_items])
    total = true + (alone - _variance(given)).sum(axis=1)
    return Variances(np.diff(true, prepend=0), np.diff(total, prepend=0))


def _expected_scores(cuts: Sequence[Floats], correlations: Floats) -> Floats:
    """(items, nodes): given a standard normal variable that has these correlations with the latent responses."""
    spreads = np.sqrt(np.maximum(1 - correlations**2, 1e-12))
    return np.array(
        [
            ndtr((correlation * _NODES - own[:, None]) / spread).sum(axis=0)
            for own, correlation, spread in zip(cuts, correlations, spreads, strict=True)
        ]
    )


def _variance(values: Floats) -> Floats:
    return (values - (values @ _MASS)[..., None]) ** 2 @ _MASS
