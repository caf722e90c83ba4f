"""Solving with an information matrix, and inverting it, while some linear combinations of the parameters stay fixed."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dgemm, get_blas_funcs
from scipy.linalg.lapack import dpotri, dpotrs, get_lapack_funcs, spotri

from scalegauge.arrays import Floats
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.matrices import Matrix

MOST_DOUBLE = 4_000  # parameters
MOST_INFLATION = 1_000  # of a variance by the other parameters; single precision then keeps about four digits


def _stiffened(information: Matrix, constraints: Floats) -> Floats:
    """Rows whose cross-product, added to the information, fills the directions that only the constraints determine."""
    sizes = np.abs(constraints) @ np.abs(information.diagonal()) / np.maximum((constraints**2).sum(axis=1), 1e-300) ** 2
    return constraints * np.sqrt(sizes)[:, None]


def _factor(information: Matrix, stiff: Floats, kind: type[np.floating] = np.float64) -> Floats | None:
    """The lower Cholesky factor, in one new array."""
    matrix = (
        np.array(information, kind, order="F")
        if isinstance(information, np.ndarray)
        else information.astype(kind).toarray().T
    )
    if len(stiff):
        matrix = get_blas_funcs("gemm", dtype=kind)(1.0, stiff, stiff, 1.0, matrix, trans_a=True, overwrite_c=True)
    diagonal = matrix.diagonal().copy()
    factor, failed = get_lapack_funcs("potrf", dtype=kind)(matrix, lower=True, overwrite_a=True, clean=False)
    return None if failed or not (factor.diagonal() ** 2 > 1e-11 * diagonal).all() else factor


def _lower_inverse(information: Matrix, stiff: Floats) -> Floats | None:
    """A large matrix is inverted in single precision, which is twice as fast, unless that leaves too few digits."""
    if information.shape[0] > MOST_DOUBLE and (factor := _factor(information, stiff, np.float32)) is not None:
        inverse = spotri(factor, lower=True, overwrite_c=True)[0]
        if (inverse.diagonal() * (information.diagonal() + (stiff**2).sum(axis=0))).max() < MOST_INFLATION:
            return inverse.astype(float, order="F")
        del factor, inverse
    factor = _factor(information, stiff)
    return None if factor is None else dpotri(factor, lower=True, overwrite_c=True)[0]


def constrained_solver(information: Matrix, constraints: Floats) -> Callable[[Floats], Floats | None]:
    """Maps a gradient to the step d with constraints @ d = 0; None if the information is not positive definite.

    A sparse matrix is solved with by conjugate gradients, and never factored.
    """
    stiff = _stiffened(information, constraints)
    factor = _factor(information, stiff) if isinstance(information, np.ndarray) else None

    def plain(gradient: Floats) -> Floats | None:
        if isinstance(information, np.ndarray):
            return None if factor is None else dpotrs(factor, gradient, lower=True)[0]
        return _conjugate_gradients(information, stiff, gradient)

    along = [plain(row) for row in constraints]

    def solve(gradient: Floats) -> Floats | None:
        if any(each is None for each in along) or (step := plain(gradient)) is None:
            return None
        if along:
            moves = np.array(along, float)
            step -= np.linalg.solve(constraints @ moves.T, constraints @ step) @ moves
        return step

    return solve


def _conjugate_gradients(information: sparse.csr_array, stiff: Floats, target: Floats) -> Floats | None:
    """Written out, since SciPy's does not tell when the matrix is not positive definite."""
    diagonal = information.diagonal() + (stiff**2).sum(axis=0)
    if not (diagonal > 0).all():
        return None
    solution, residual, direction = np.zeros(len(target)), target.copy(), target / diagonal
    first = size = residual @ direction
    for _ in range(2000):
        if size <= 1e-12 * first:
            break
        pushed = information @ direction + (stiff @ direction) @ stiff
        if (curvature := direction @ pushed) <= 0:
            return None
        solution += size / curvature * direction
        residual -= size / curvature * pushed
        size, before = residual @ (residual / diagonal), size
        direction = residual / diagonal + size / before * direction
    return solution


def constrained_inverse(information: Matrix, constraints: Floats) -> Floats | None:
    """The covariance under the constraints; None if there is none."""
    inverse = _lower_inverse(information, _stiffened(information, constraints))
    if inverse is None:
        return None
    for block in even_blocks(len(inverse), len(inverse) // 4):
        inverse[block, block.stop :] = inverse[block.stop :, block].T
        square = inverse[block, block]
        square[:] = np.where(np.tri(len(square), dtype=bool), square, square.T)
    if len(constraints):
        along = constraints @ inverse
        removed = np.linalg.solve(along @ constraints.T, along)
        inverse = dgemm(-1.0, along, removed, 1.0, inverse, trans_a=True, overwrite_c=True)
    return inverse.T
