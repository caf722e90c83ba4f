"""Can the items, facet levels and covariates be told apart?"""

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from scalegauge.arrays import Ints
from scalegauge.irt.design import Specification
from scalegauge.irt.responses import Responses
from scalegauge.irt.runs import marks


def confounded(responses: Responses, wanted: Specification) -> tuple[Ints, Ints, Ints]:
    """The items, effects and covariate terms of one combination that the data cannot determine, if there is one.

    Each acts by shifting theta, so this is a question of the rank of a linear model with a row for each answer.
    """
    if len(constant := np.flatnonzero(np.ptp(responses.predictors.covariates, axis=0) == 0)):
        return constant[:0], constant[:0], constant[:1]
    cells, n_items, n_effects = responses.cells, len(wanted.fixed_items), len(wanted.fixed_effects)
    is_crossed = cells.levels.shape[1] == 1 and len(cells.item) == n_items * n_effects
    if is_crossed and not responses.predictors.covariates.size:
        return constant, constant, constant
    columns = np.column_stack([cells.item, n_items + cells.effects])
    rows = np.arange(len(columns) + 1) * columns.shape[1]
    by_cell = marks(columns.ravel(), rows, n_items + n_effects).astype(float)
    met = marks(responses.cell, responses.starts, len(columns))
    predictors = np.column_stack([responses.predictors.covariates, np.ones(responses.n_persons)])
    crossed = by_cell.T @ (met.T @ predictors)
    gram = sparse.block_array(
        [
            [by_cell.T @ by_cell.multiply(met.T @ predictors[:, -1:]), crossed],
            [crossed.T, (predictors.T * responses.lengths) @ predictors],
        ],
        format="csr",
    )
    free = ~np.concatenate([wanted.fixed_items, wanted.fixed_effects, np.zeros(predictors.shape[1], bool)])
    free[-1] = wanted.fixed_items.any()
    free[[n_items + levels[0] for levels in wanted.centred]] = False

    # The levels of one term never meet, so the largest term is eliminated by division.
    terms = [np.unique(column) for column in columns.T]
    largest = max((term[free[term]] for term in terms), key=len)
    rest = np.setdiff1d(np.flatnonzero(free), largest)
    shares = gram[largest][:, rest].multiply(1 / gram.diagonal()[largest, None]).tocsr()
    scale = np.sqrt(np.maximum(gram.diagonal()[rest], 1e-300))
    reduced = (gram[rest][:, rest] - gram[rest][:, largest] @ shares).toarray() / np.outer(scale, scale)
    null = np.zeros(len(free))
    if len(rest):
        factor, pivots, rank, _ = dpstrf(reduced, tol=1e-9)
        rank *= bool(reduced.diagonal().max() > 1e-9)
        if rank < len(rest):
            order = pivots - 1 if rank else np.arange(len(rest))
            null[rest[order[:rank]]] = -solve_triangular(factor[:rank, :rank], factor[:rank, rank]) if rank else 0
            null[rest[order[rank]]] = 1
            null[rest] /= scale
            null[largest] = -shares @ null[rest]
    involved = np.abs(null) * np.sqrt(gram.diagonal()) > 1e-6
    items, effects, terms_involved = np.split(involved[:-1], [n_items, n_items + n_effects])
    return np.flatnonzero(items), np.flatnonzero(effects), np.flatnonzero(terms_involved)
