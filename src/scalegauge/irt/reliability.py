"""Reliability of person measures. The intervals allow for the sampling of persons, and for the calibration's error."""

import numpy as np
from scipy.special import ndtri

from scalegauge.arrays import Floats, Mask
from scalegauge.inference.intervals import Estimate, share_estimate
from scalegauge.irt.latent.clusters import ClusterEvaluation
from scalegauge.irt.likelihood import Evaluation
from scalegauge.irt.scoring import Measures


def reliabilities(
    ml: Measures, evaluation: Evaluation, confidence: float, fitted: float = 0, wle: Measures | None = None
) -> list[Estimate]:
    """From the patterns' measures and posteriors. NaN where the measures do not vary.

    If the parameters were fitted to these persons, `fitted` is the relative error that this leaves in the error
    variance: the steps follow the squared residuals, as alpha's error variance does.
    """
    tallies = _tallies(evaluation)

    def marginal(name: str, measures: Measures, kept: Mask | slice = np.s_[:]) -> Estimate:
        error_share, log_se = error_ratio(measures.estimate[kept], measures.se[kept] ** 2, tallies[:, kept])
        return _with_interval(name, error_share, np.hypot(log_se, fitted), confidence)

    return [
        marginal("marginal", ml),
        marginal("marginal_nonextreme", ml, ml.extreme == 0),
        posterior_reliability("eap", evaluation.means, evaluation.variances, tallies, confidence, fitted),
        *([marginal("marginal_wle", wle)] if wle else []),
    ]


def level_reliabilities(evaluation: ClusterEvaluation, confidence: float) -> tuple[Estimate, Estimate]:
    """Of the clusters' posterior means, and of the persons' own parts."""
    (means, variances), powers = evaluation.units, np.arange(3)[:, None]
    effects = evaluation.between * means, evaluation.between**2 * variances, evaluation.members.weights**powers
    return (
        posterior_reliability("marginal_cluster", *effects, confidence),
        posterior_reliability("marginal_within", *evaluation.own_parts[:2], _tallies(evaluation), confidence),
    )


def _tallies(evaluation: Evaluation) -> Floats:
    pattern, weights = evaluation.sample.patterns.of_person, evaluation.sample.responses.weights
    return np.array([np.bincount(pattern, None if weights is None else weights**power) for power in range(3)])


def posterior_reliability(
    name: str, means: Floats, variances: Floats, tallies: Floats, confidence: float, fitted: float = 0
) -> Estimate:
    """var(means) / (var(means) + mean posterior variance); 0 where the means do not vary."""
    odds, log_se = error_ratio(means, variances, tallies)
    if np.isnan(odds) and tallies[0].sum() > 1:
        odds, log_se = 1e300, np.sqrt(2 / tallies[0].sum())
    elif fitted and np.isfinite(odds):
        log_se = np.hypot(_error_with_fitted_prior(means, variances, tallies), fitted)
    # Wider measures also widen the fitted prior, and with it the posterior means. In the normal model that leaves
    # 1 - reliability with the relative error of their variance.
    return _with_interval(name, odds / (1 + odds), log_se, confidence)


def _error_with_fitted_prior(means: Floats, variances: Floats, tallies: Floats) -> float:
    """Of log(1 - reliability), the mean posterior variance over the total. A person acts on both through the SD."""
    shares = tallies[1] / tallies[1].sum()
    seconds, error = (means - shares @ means) ** 2 + variances, shares @ variances
    by_sd = seconds / (shares @ seconds) - 1
    rate = 2 - 2 * (shares @ variances**2) / error / (shares @ seconds)
    influences = variances / error - 1 - rate * by_sd / max(shares @ by_sd**2, 1e-100)
    return float(np.sqrt(tallies[2] @ influences**2) / tallies[1].sum())


def error_ratio(estimates: Floats, variances: Floats, tallies: Floats) -> tuple[float, float]:
    """The mean error variance over the estimates' variance (with n - 1), and the standard error of its logarithm.

    `tallies` (3, patterns) holds the number of persons, the sum of their weights, and that of their squared weights.
    """
    n_persons, total = tallies[:2].sum(axis=1)
    if n_persons < 2:
        return np.nan, np.nan
    squares = (estimates - tallies[1] @ estimates / total) ** 2
    spread, error = tallies[1] @ squares / total, tallies[1] @ variances / total
    if not spread > 1e-16:
        return np.nan, np.nan
    influences = variances / error - squares / spread
    return float(error / spread * (n_persons - 1) / n_persons), float(np.sqrt(tallies[2] @ influences**2) / total)


def _with_interval(name: str, error_share: float, log_se: float, confidence: float) -> Estimate:
    factor = np.exp(min(ndtri((1 + confidence) / 2) * log_se, 50))
    return share_estimate(
        name, 1 - error_share, error_share * log_se, 1 - error_share * factor, 1 - error_share / factor
    )
