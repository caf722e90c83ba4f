"""Matrices that are held dense or sparse, whichever is the faster."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats

Matrix: TypeAlias = Floats | sparse.sparray
FEW_COLUMNS = 8  # up to here a dense matrix is the faster


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def compact(matrix: Matrix) -> Matrix:
    """The same matrix, dense if its columns are few."""
    return dense(matrix) if matrix.shape[1] <= FEW_COLUMNS else matrix


def stacked(parts: list[Matrix]) -> Matrix:
    """One below the other."""
    return np.vstack(parts) if isinstance(parts[0], np.ndarray) else sparse.vstack(parts, "csr")


def with_diagonal(matrix: Matrix, added: Floats) -> Matrix:
    if not added.any():
        return matrix
    return matrix + (np.diag(added) if isinstance(matrix, np.ndarray) else sparse.diags_array(added))
