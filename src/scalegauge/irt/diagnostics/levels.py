"""A facet as a whole: how well its levels are separated, and whether they differ at all."""

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, fdtrc

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.estimator import Fit
from scalegauge.numerics.constrained import constrained_solver
from scalegauge.numerics.matrices import with_diagonal

MOST_INVERTED = 300  # levels, past which the test is taken from the information and not from the covariance


def separation_indices(true_sd: float, rmse: float) -> dict[str, float]:
    ratio = true_sd / rmse
    found = {"true_sd": true_sd, "rmse": rmse, "separation": ratio, "strata": (4 * ratio + 1) / 3}
    return found | {"reliability": ratio**2 / (1 + ratio**2)}


def person_separation(reliability: float) -> dict[str, float]:
    """The separation and the strata that a reliability implies."""
    found = separation_indices(np.sqrt(max(reliability, 0)), np.sqrt(max(1 - reliability, 1e-12)))
    return {"person_separation": found["separation"], "person_strata": found["strata"]}


def facet_summary(fit: Fit, errors: Floats, levels: Ints, anchored: Mask) -> dict[str, float]:
    """A facet with anchors has no test, as they have no error."""
    if len(levels) < 2 or anchored[levels].any():
        found, (chi_square, df, p) = separation_indices(np.nan, np.nan), (np.nan,) * 3
    else:
        found, df, (chi_square, p) = separation(fit, errors, levels), len(levels) - 1, equality_test(fit, levels)
    return {"n_levels": len(levels), **found, "chi_square": chi_square, "df": df, "p": p}


def separation(fit: Fit, errors: Floats, levels: Ints) -> dict[str, float]:
    """Of two or more `levels` about their mean, so that no reference level matters. `errors` are the flat vector's."""
    places, mean = fit.parameters.places.effects[levels], np.zeros((1, fit.parameters.places.size))
    mean[0, places] = 1 / len(places)
    error = (np.mean(errors[places] ** 2) - fit.covariance.of(mean).item()) * len(places) / (len(places) - 1)
    return separation_indices(np.sqrt(max(fit.parameters.effects[levels].var(ddof=1) - error, 0)), np.sqrt(error))


def equality_test(fit: Fit, levels: Ints) -> tuple[float, float]:
    """Wald's chi-square that these levels are equal, and its p value. NaN if the design has too few PSUs for it."""
    places, df, known = fit.parameters.places.effects[levels], len(levels) - 1, fit.covariance.df
    if known < df:
        return np.nan, np.nan
    if fit.covariance.sandwich is None and len(levels) > MOST_INVERTED:
        chi_square = _distance_from_zero(fit, places)
    else:
        picks = sparse.eye_array(fit.parameters.places.size, format="csr")[places]
        contrasts = picks[1:] - picks[:-1]
        differences = contrasts @ fit.parameters.vector()
        chi_square = float(differences @ np.linalg.solve(fit.covariance.of(contrasts), differences))
    left = known - df + 1  # Korn and Graubard's adjustment for an estimated covariance
    return chi_square, chdtrc(df, chi_square) if np.isinf(known) else fdtrc(df, left, chi_square * left / known / df)


def _distance_from_zero(fit: Fit, places: Ints) -> float:
    """The same chi-square: what it costs to move these effects to 0 while all other parameters follow."""
    move, design = np.zeros(fit.parameters.places.size), fit.design
    move[places] = fit.parameters.vector()[places]
    others = np.flatnonzero(abs(design.matrix[places]).sum(axis=0) == 0)
    matrix, constraints, pull = design.matrix[:, others], design.constraints[:, others], fit.information @ move
    information = with_diagonal(matrix.T @ fit.information @ matrix, design.ridge[others])
    solver = constrained_solver(information, constraints[constraints.any(axis=1)])
    step = solver(pull @ matrix)
    return np.nan if step is None else float(move @ pull - pull @ matrix @ step)
