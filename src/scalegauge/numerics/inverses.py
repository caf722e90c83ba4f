"""Eigenvalues, inverses and log-determinants of symmetric matrices, and of stacks of them."""

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetri, dpotrf, dpotri, dsyevd

from scalegauge.arrays import Floats

MOST_SMALL = 12  # the order up to which arithmetic on a whole stack beats LAPACK on each matrix


def eigh(symmetric: Floats) -> tuple[Floats, Floats]:
    """As NumPy's, whose checks take several times as long as a small matrix does."""
    return dsyevd(symmetric, lower=True)[:2]


def inverse(square: Floats) -> Floats:
    """Likewise."""
    factors, pivots, failed = dgetrf(square)
    if failed:
        raise np.linalg.LinAlgError
    return dgetri(factors, pivots, overwrite_lu=True)[0]


def log_determinant(definite: Floats) -> float:
    return 2 * float(np.log(dpotrf(definite, clean=False)[0].diagonal()).sum())


def small_inverses(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverses and the logs of the absolute determinants of (k, k, n), which is overwritten.

    There is no pivoting, so each matrix must be definite, or consist of a negative and a positive definite block.
    """
    size, _, n_matrices = matrices.shape
    if size > MOST_SMALL or n_matrices < 4 * size:
        stack = matrices.transpose(2, 0, 1)
        return np.linalg.inv(stack).transpose(1, 2, 0), np.linalg.slogdet(stack)[1]
    pivots = np.empty((size, n_matrices))
    for place in range(size):  # a Gauss-Jordan sweep
        column = matrices[:, place].copy()
        pivots[place] = column[place] + 1e-30
        matrices[:, place], matrices[place, place], column[place] = 0, 1, 0
        matrices[place] /= pivots[place]
        matrices -= column[:, None] * matrices[place]
    return matrices, np.log(np.abs(pivots)).sum(axis=0)


def signed_inverses(matrices: Floats, signs: Floats) -> tuple[Floats, Floats]:
    """The same of matrices (n, k, k) + diag(signs), where the negative signs come first.

    It raises LinAlgError unless each sum has as many negative eigenvalues as there are negative signs.
    """
    first, rest = slice(n_negative := int((signs < 0).sum())), slice(n_negative, None)
    inverses, log_determinants = _plus_identity(matrices[:, rest, rest].copy())
    if not n_negative:
        return inverses, log_determinants
    gains = matrices[:, first, rest] @ inverses
    negative, of_negative = _plus_identity(gains @ matrices[:, rest, first] - matrices[:, first, first])
    whole = np.empty(matrices.shape)
    whole[:, first, first], whole[:, first, rest] = -negative, negative @ gains
    whole[:, rest, first] = whole[:, first, rest].swapaxes(1, 2)
    np.subtract(inverses, whole[:, rest, first] @ gains, out=whole[:, rest, rest])
    return whole, log_determinants + of_negative


def _plus_identity(matrices: Floats) -> tuple[Floats, Floats]:
    """Of matrices + I, which must be positive definite. `matrices` is contiguous, and is overwritten."""
    diagonals, each = np.einsum("naa->na", matrices), matrices.swapaxes(1, 2) if matrices.size else ()
    diagonals += 1
    if any(dpotrf(matrix, lower=True, overwrite_a=True)[1] for matrix in each):
        raise np.linalg.LinAlgError
    log_determinants = 2 * np.log(diagonals).sum(axis=1)
    for root in each:
        dpotri(root, lower=True, overwrite_c=True)
    diagonals /= 2
    return matrices + matrices.swapaxes(1, 2), log_determinants
