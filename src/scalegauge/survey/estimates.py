"""One statistic over several subgroups: its values, their covariance, intervals and differences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit, stdtr, stdtrit

from scalegauge.arrays import Floats, Ints
from scalegauge.numerics.matrices import dense
from scalegauge.survey.design import ratio_or_zero

Kind = Literal["mean", "sd", "share", "total"]

SHARE, QUANTILE = "share=", "quantile="
MOST_COMPARED = 100  # subgroups; beyond it only their variances are kept, and no differences are given
MOST_CRITICAL = 1e5  # standard errors


@dataclass(frozen=True)
class Spread:
    """The covariance of k estimates: the whole matrix, or only its diagonal when k is large."""

    values: Floats

    @classmethod
    def of(cls, left: Any, right: Any = None) -> "Spread":
        """The symmetric part of left'right, for dense or sparse matrices."""
        right = left if right is None else right
        if left.shape[1] > MOST_COMPARED:
            return cls(np.asarray((left * right).sum(axis=0)))
        product = dense(left.T @ right)
        return cls((product + product.T) / 2)

    @classmethod
    def independent(cls, variances: Floats) -> "Spread":
        return cls(variances if len(variances) > MOST_COMPARED else np.diag(variances))

    @property
    def variances(self) -> Floats:
        return np.maximum(self.values if self.values.ndim == 1 else np.diag(self.values), 0)

    def scaled(self, factors: Floats) -> "Spread":
        """That of the estimates, each times its factor."""
        return Spread(self.values * factors * (factors if self.values.ndim == 1 else factors[:, None]))

    def __add__(self, other: "Spread") -> "Spread":
        return Spread(self.values + other.values)

    def __mul__(self, factor: float) -> "Spread":
        return Spread(self.values * factor)


@dataclass(frozen=True)
class Estimate:
    """One statistic in each of k subgroups."""

    name: str
    kind: Kind
    value: Floats
    spread: Spread
    freedom: Floats  # degrees of freedom; zero where the data cannot show the error
    size: Floats  # Kish's effective number of units
    simple_variance: Floats | None = None  # under simple random sampling with replacement
    limits: tuple[Floats, Floats] | None = None  # if they do not follow from the standard error
    limit_at: Callable[[Ints, Floats], Floats] | None = None  # then: of subgroups, at signed critical values

    @property
    def se(self) -> Floats:
        return np.where(self.freedom > 0, np.sqrt(self.spread.variances), np.nan)

    @property
    def design_effect(self) -> Floats:
        if self.simple_variance is None:
            return np.full(len(self.value), np.nan)
        return np.where(self.simple_variance > 0, ratio_or_zero(self.se**2, self.simple_variance), np.nan)

    def rescaled(self, name: str, origin: float, unit: float) -> "Estimate":
        return replace(self, name=name, value=origin + unit * self.value, spread=self.spread * unit**2)

    def interval(self, confidence: float) -> tuple[Floats, Floats]:
        """Student's limits, taken on a scale that keeps them within the statistic's range."""
        if self.limits:
            return self.limits
        quantile = stdtrit(np.maximum(self.freedom, 1), (1 + confidence) / 2)
        margin = quantile * self.se
        if self.kind == "share":
            return self._share_interval(margin, quantile)
        if self.kind == "sd":
            factor = np.exp(np.minimum(ratio_or_zero(margin, self.value), 20)) + 0 * margin
            return self.value / factor, self.value * factor
        return self.value - margin, self.value + margin

    def _share_interval(self, margin: Floats, quantile: Floats) -> tuple[Floats, Floats]:
        share = np.clip(self.value, 0, 1)
        inside = (share > 1e-9) & (share < 1 - 1e-9)
        safe = np.where(inside, share, 0.5)
        half = margin / (safe * (1 - safe))
        # A share of 0 or 1 has no standard error to go by, but is not certain: it takes Wilson's limit.
        reach = quantile**2 / (self.size + quantile**2) + 0 * margin
        lower = np.where(inside, expit(logit(safe) - half), share * (1 - reach))
        upper = np.where(inside, expit(logit(safe) + half), share + (1 - share) * reach)
        return lower, upper

    def differences(self, confidence: float, most_freedom: float) -> tuple[Ints, Ints, dict[str, Floats]]:
        """Each later subgroup, each earlier one, and their difference, with Satterthwaite's degrees of freedom."""
        second, first = np.triu_indices(len(self.value), 1)
        variances, freedom = self.se**2, np.maximum(self.freedom, 1)
        apart = variances[first] + variances[second]
        se = np.sqrt(np.maximum(apart - 2 * self.spread.values[first, second], 0))
        parts = (
            ratio_or_zero(variances[first], apart) ** 2 / freedom[first]
            + ratio_or_zero(variances[second], apart) ** 2 / freedom[second]
        )
        joint = np.clip(ratio_or_zero(1, parts), np.minimum(freedom[first], freedom[second]), most_freedom)
        value = self.value[first] - self.value[second]
        critical = stdtrit(joint, (1 + confidence) / 2)
        if limit_at := self.limit_at:
            # Each subgroup's own limits, at the lower level at which their margins would add up to the difference's.
            summed = self.se[first] + self.se[second]
            part = np.where(summed == 0, 1, ratio_or_zero(se, summed))

            def limit(critical: Floats) -> Floats:
                return limit_at(first, part * critical) - limit_at(second, -part * critical)

            lower, upper = limit(-critical), limit(critical)
            statistic = _reaching_zero(limit, np.sign(value)) + 0 * se
        else:
            lower, upper = value - critical * se, value + critical * se
            statistic = np.where(se > 0, np.abs(ratio_or_zero(value, se)), np.nan)
        p = 2 * stdtr(joint, -statistic)
        return first, second, {"estimate": value, "se": se, "lower": lower, "upper": upper, "df": joint, "p": p}


def _reaching_zero(limit: Callable[[Floats], Floats], signs: Floats) -> Floats:
    """The critical values up to which the limits exclude zero, by bisection. Blank if they always do."""
    found = np.zeros(len(signs))
    for step in MOST_CRITICAL / 2.0 ** np.arange(1, 50):
        found += step * (signs * limit(-signs * (found + step)) > 0)
    return np.where(found < MOST_CRITICAL - 1, found, np.nan)


def pooled(imputed: Sequence[Estimate]) -> Estimate:
    """Rubin's rules over the estimates from several plausible values."""
    first, count = imputed[0], len(imputed)
    if count == 1:
        return first
    values = np.array([each.value for each in imputed])
    between = Spread.of(values - values.mean(axis=0)) * ((1 + 1 / count) / (count - 1))
    spread = sum((each.spread * (1 / count) for each in imputed), between)
    missing = ratio_or_zero(between.variances, spread.variances)
    freedom = ratio_or_zero(first.freedom, missing**2 * first.freedom / (count - 1) + (1 - missing) ** 2)
    simple = [each.simple_variance for each in imputed if each.simple_variance is not None]
    return replace(
        first,
        value=values.mean(axis=0),
        spread=spread,
        freedom=np.minimum(freedom, first.freedom),
        simple_variance=np.mean(simple, axis=0) if simple else None,
    )
