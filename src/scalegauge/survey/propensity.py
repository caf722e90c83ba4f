"""Each unit's chance of responding, and classes of units with similar chances."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from scalegauge.arrays import Floats, Mask
from scalegauge.errors import FitError
from scalegauge.numerics.newton import maximise
from scalegauge.survey.design import Domains, ratio_or_zero


@dataclass(frozen=True)
class _Logistic:
    """The log-likelihood of responding, with a faint ridge that keeps it finite when a predictor separates."""

    predictors: Floats
    responded: Mask
    coefficients: Floats
    ridge: float = 1e-4

    @cached_property
    def logits(self) -> Floats:
        return self.predictors @ self.coefficients

    @property
    def value(self) -> float:
        penalty = self.ridge * self.coefficients @ self.coefficients / 2
        return float(log_expit(np.where(self.responded, self.logits, -self.logits)).sum() - penalty)

    @cached_property
    def gradient(self) -> Floats:
        return (self.responded - expit(self.logits)) @ self.predictors - self.ridge * self.coefficients

    def curvatures(self) -> Iterator[Floats]:
        information = self.predictors.T * (expit(self.logits) * expit(-self.logits)) @ self.predictors
        yield information + self.ridge * np.eye(len(information))


def response_propensities(predictors: Floats, responded: Mask) -> Floats:
    """Each unit's chance of responding, by unweighted logistic regression. A blank takes the mean, and a marker."""
    blank = np.isnan(predictors)
    means = np.nansum(predictors, axis=0) / np.maximum((~blank).sum(axis=0), 1)
    predictors = np.column_stack([np.where(blank, means, predictors), blank[:, blank.any(axis=0)]])
    standard = ratio_or_zero(predictors - predictors.mean(axis=0), predictors.std(axis=0))
    design = np.column_stack([np.ones(len(standard)), standard])
    optimum = maximise(lambda values: _Logistic(design, responded, values), np.zeros(design.shape[1]))
    if not optimum.converged:
        raise FitError("The model of who responds did not converge. Use fewer --propensity variables, or --cells.")
    return expit(optimum.point.logits)


def propensity_classes(propensities: Floats, classes: int) -> Domains:
    """Classes of about equal size, lowest propensity first. Units with the same propensity stay together."""
    _, position, ties = np.unique(propensities.round(10), return_inverse=True, return_counts=True)
    midranks = (np.cumsum(ties) - ties / 2) / len(propensities)
    used, codes = np.unique((midranks * classes).astype(np.intp), return_inverse=True)
    return Domains(codes[position], len(used))
