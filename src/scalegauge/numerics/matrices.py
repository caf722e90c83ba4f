"""Matrices that are held dense or sparse, whichever is the faster."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats

Matrix: TypeAlias = Floats | sparse.sparray
FEW_COLUMNS = 8  # up to here a dense matrix is the faster
MOST_BLOCKS, DENSE_GAIN = 500, 5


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


def gram(matrix: sparse.csr_array) -> sparse.csr_array:
    """X'X of a sparse X. Rows that begin in one column often share the rest, and then a dense product is faster."""
    lengths, size = np.diff(matrix.indptr), matrix.shape[1]
    firsts, kind = np.unique(matrix.indices[matrix.indptr[:-1].clip(max=matrix.nnz - 1)], return_inverse=True)
    used = np.zeros((len(firsts), size), bool) if len(firsts) <= MOST_BLOCKS else None
    if used is not None:
        used[kind.repeat(lengths), matrix.indices] = True
    if used is None or np.bincount(kind) @ used.sum(axis=1) > DENSE_GAIN * matrix.nnz:
        matrix.sum_duplicates()
        return matrix.T.tocsr() @ matrix
    blocks = [matrix[kind == place][:, own].toarray() for place, own in enumerate(used)]
    spread = sparse.eye_array(size, format="csr", dtype=matrix.dtype)[np.nonzero(used)[1]]
    return spread.T.tocsr() @ sparse.block_diag([sparse.coo_array(own.T @ own) for own in blocks], "csr") @ spread
