"""A simulated diary study, by default of the size of the MIDUS daily diary: 2,022 persons, 8 days and 4 items."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Mask
from scalegauge.composite.coefficients import WITHIN, Variances, latent_icc, reliabilities
from scalegauge.composite.diary.generalizability import cranford_formulas
from scalegauge.composite.three_levels import PERSON, Crossing, Nesting, ThreeLevels
from scalegauge.errors import refuse_any
from scalegauge.simulate.example import Example
from scalegauge.simulate.schools import coefficients_beside_truth


def diary(
    n_persons: int = 2022,
    n_days: int = 8,
    n_prompts: int = 1,
    *,
    loadings: Sequence[float] = (0.3, 0.33, 0.36, 0.39),
    person: float = 3.5,
    occasion: float = 0.05,
    residual_person: float | Sequence[float] = 0.17,
    residual_occasion: float | Sequence[float] = 0.002,
    residual_within: float | Sequence[float] = 0.25,
    autocorrelation: float = 0.0,
    response_style: float = 0.0,
    nested: bool = False,
    missed: float = 0.15,
    missing: float = 0.0,
    true_scores: bool = False,
    seed: int | Sequence[int] = 1,
) -> pd.DataFrame:
    """Simulate answers `y1`, `y2`, ... by `person` and `day`. The true coefficients are in `attrs["truth"]`.

    Args:
        n_persons: The number of persons.
        n_days: The number of days.
        n_prompts: The prompts in a day. More than one adds a column `prompt`.
        loadings: One for each item, the same at every level. The factor has variance 1 within persons and occasions.
        person: The factor's variance between persons.
        occasion: The factor's variance between the occasions, which all persons share.
        residual_person: The items' residual variances between persons.
        residual_occasion: The items' residual variances between occasions.
        residual_within: The items' remaining residual variances.
        autocorrelation: The within factor's correlation from one occasion to the next.
        response_style: The variance of a constant that each person adds to every answer. It counts as error, and
            the truth's `omega_style` is the reliability of person means as a measure of it.
        nested: Three nested levels: the occasion variances are then those of each person's own days.
        missed: The share of occasions that a person misses, completely at random.
        missing: The share of the other answers that is missing, completely at random.
        true_scores: Add the sum's true score at each level (`true_person`, `true_occasion`, `true_within`), and
            `lasting`: all that a person keeps over the occasions, the residuals included.
        seed: The seed of the random numbers.
    """
    slopes, factor = np.asarray(loadings, float), np.array([person, occasion, 1.0])
    residuals = np.array(
        [np.broadcast_to(own, slopes.shape) for own in (residual_person, residual_occasion, residual_within)]
    )
    faults = {
        "missed and missing are shares, at least 0 and below 1.": not (0 <= missed < 1 and 0 <= missing < 1),
        "autocorrelation lies between -1 and 1.": not abs(autocorrelation) < 1,
        "No variance can be negative.": min(factor.min(), residuals.min(), response_style) < 0,
        "A diary needs at least 2 persons, 2 days and 2 items.": min(n_persons, n_days, len(slopes)) < 2,
        "nested needs n_prompts of 2 or more, and no autocorrelation.": nested and (n_prompts < 2 or autocorrelation),
    }
    refuse_any(faults)
    rng = np.random.default_rng(seed)
    shape = n_persons, n_days * n_prompts
    gaps = rng.random((*shape, len(slopes))) < missing
    present = (rng.random(shape) >= missed) & ~gaps.all(axis=2)
    who, when = np.nonzero(present)
    units = who, who * n_days + when // n_prompts if nested else when, np.arange(len(who))

    def drawn(level: int, n_columns: int) -> Floats:
        return rng.standard_normal((units[level].max() + 1, n_columns))[units[level]]

    within = _autoregression(rng, shape, autocorrelation)[present]
    factors = np.sqrt(factor) * np.column_stack([drawn(0, 1), drawn(1, 1), within])
    parts = [np.outer(factors[:, at], slopes) + np.sqrt(residuals[at]) * drawn(at, len(slopes)) for at in range(3)]
    parts[PERSON] += np.sqrt(response_style) * drawn(PERSON, 1)
    answers = np.sum(parts, axis=0)
    answers[gaps[present]] = np.nan
    columns = {"person": who + 1, "day": when // n_prompts + 1} | (
        {"prompt": when % n_prompts + 1} if n_prompts > 1 else {}
    )
    columns |= {f"y{item + 1}": own for item, own in enumerate(answers.T)}
    if true_scores:
        columns |= dict(zip(("true_person", "true_occasion", "true_within"), factors.T * slopes.sum(), strict=True))
        columns["lasting"] = parts[PERSON].sum(axis=1)
    frame = pd.DataFrame(columns)
    outer, middle = (np.unique(own, return_inverse=True)[1] for own in units[:2])
    layout = Nesting(outer, middle) if nested else Crossing(outer, middle)
    matrices = factor[:, None, None] * np.outer(slopes, slopes) + residuals[:, :, None] * np.eye(len(slopes))
    matrices[PERSON] += response_style
    frame.attrs["truth"] = _truth(layout, factor * slopes.sum() ** 2, matrices, present, autocorrelation)
    if response_style:
        style = response_style * len(slopes) ** 2
        frame.attrs["truth"]["omega_style"] = style / _mean_variance(layout, matrices.sum(axis=(1, 2)))
    return frame


def _autoregression(rng: np.random.Generator, shape: tuple[int, int], correlation: float) -> Floats:
    series = rng.standard_normal(shape[::-1])
    for step in range(1, len(series)):
        series[step] = correlation * series[step - 1] + np.sqrt(1 - correlation**2) * series[step]
    return series.T


def _mean_variance(layout: ThreeLevels, total: Floats) -> float:
    return float(total @ [1, layout.surviving_share(), 1 / layout.harmonic_size])


def _truth(layout: ThreeLevels, true: Floats, matrices: Floats, present: Mask, rho: float) -> dict[str, float]:
    """Each omega is the squared correlation of a score with its true score, so omega_b and omega_b_ar are one."""
    total = matrices.sum(axis=(1, 2))
    formulas = reliabilities("omega", layout.scores) | {"icc_latent": latent_icc}
    truth = {name: float(formula(Variances(true, total))) for name, formula in formulas.items()}
    if isinstance(layout, Nesting):
        return truth
    truth["autocorrelation"] = rho
    if rho:
        steps, present, sizes = np.arange(present.shape[1]), present[present.any(axis=1)], layout.counts[PERSON]
        pairs = ((present @ rho ** np.abs(steps - steps[:, None])) * present).sum(axis=1) - sizes
        centred_away = true[WITHIN] * (pairs / sizes).sum() / max((sizes - 1).sum(), 1)
        truth["omega_w"] = float((true[1:].sum() - centred_away) / (total[1:].sum() - centred_away))
        truth["omega_b"] = float(
            true[PERSON] / (_mean_variance(layout, total) + true[WITHIN] * np.mean(pairs / sizes**2))
        )
        del truth["icc_latent"]
    else:
        n_items = matrices.shape[1]
        common = np.maximum(total - matrices.trace(axis1=1, axis2=2), 0) * n_items / (n_items - 1)
        formulas = cranford_formulas(layout.harmonic_size)
        truth |= {name: float(formula(Variances(common, total))) for name, formula in formulas.items()}
    return truth | {"omega_b_ar": truth["omega_b"]}


def _example_data() -> pd.DataFrame:
    frame = diary(autocorrelation=0.3)
    frame = frame.rename(columns={"y1": "attentive", "y2": "proud", "y3": "active", "y4": "confident"})
    items = frame.columns[2:]
    frame[items] = (5 + frame[items]).round(1)
    return frame


EXAMPLE = Example(
    "A simulated diary of positive affect: 2,022 persons on 8 days, with 15% of the days missed. Mood carries over "
    "from one day to the next.",
    _example_data,
    ("reliability {data} --items attentive proud active confident --cluster person --time day",),
    coefficients_beside_truth,
)
