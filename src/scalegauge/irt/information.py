"""The observed information by Louis's (1982) identity: that of the complete data, less what theta's uncertainty costs.

The cost is the posterior covariance of each pattern's score vector. The score is smooth in theta, so it is expanded in
the polynomials that are orthonormal under the pattern's posterior. A few of them carry all of the covariance, where
the plain sum over nodes would take a matrix product for each node.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats
from scalegauge.irt.kernel import Chunk, Matrix
from scalegauge.irt.likelihood import Evaluation

MOST_DENSE = 1_500  # parameters whose information is held as a dense matrix
MOST_DEGREES = 40


def complete_information(evaluation: Evaluation) -> Matrix:
    """The information that there would be if every theta were known: that of an EM step."""
    size, places = evaluation.parameters.places.size, evaluation.sample.cell_places
    by_cell = _cell_information(evaluation)
    population = np.arange(evaluation.parameters.places.mean, size)
    rows = np.concatenate([np.repeat(places, places.shape[1]), np.repeat(population, len(population))])
    columns = np.concatenate([np.tile(places, places.shape[1]).ravel(), np.tile(population, len(population))])
    values = np.concatenate([by_cell.ravel(), _population_information(evaluation).ravel()])
    if size <= MOST_DENSE:
        return np.bincount(rows * size + columns, values, size**2).astype(float).reshape(size, size)
    return sparse.csr_array((values, (rows, columns)), (size, size))


def _cell_information(evaluation: Evaluation) -> Floats:
    """(cells, k, k), for the k parameters of `cell_places`."""
    curves, parameters, exposure = evaluation.curves, evaluation.parameters, evaluation.exposure
    reached, n_facets = curves.reached, curves.cells.levels.shape[1]
    n_cells, n_boundaries = reached.shape[:2]
    boundary, exposed = np.arange(n_boundaries), exposure * reached
    if parameters.is_graded:
        rates = exposed * (1 - reached)
        widening = np.diff(np.eye(n_boundaries), axis=0)
        bends = (evaluation.sample.category_counts * evaluation.constants.bends)[:, 1:-1]
        by_steps = (widening.T * bends[:, None, :]) @ widening
        by_steps[:, boundary, boundary] += rates.sum(axis=2)
    else:
        by_steps = exposed.sum(axis=2)[:, np.maximum.outer(boundary, boundary)] - exposed @ reached.swapaxes(1, 2)
    # An effect moves all of a cell's steps by the slope.
    moves = np.zeros((n_cells, n_boundaries, n_boundaries + n_facets + 1))
    moves[:, boundary, boundary] = 1
    moves[:, :, n_boundaries:-1] = curves.slopes[:, None, None]
    information = moves.swapaxes(1, 2) @ by_steps @ moves
    if parameters.has_slopes:
        if not parameters.is_graded:
            rates = np.maximum.outer(boundary, boundary)[None] == boundary[:, None, None]
            rates = rates.sum(axis=2).T @ exposed - exposed * reached.sum(axis=1, keepdims=True)
        crossed = -(np.einsum("chq,cq->ch", rates, curves.locations)[:, None, :] @ moves)[:, 0]
        crossed[:, n_boundaries:-1] += evaluation.residuals.sum(axis=1, keepdims=True)
        information[:, -1, :] = information[:, :, -1] = crossed
        information[:, -1, -1] = np.einsum("chq,cq->c", rates, curves.locations**2)
    return information


def _population_information(evaluation: Evaluation) -> Floats:
    weights, predictors = evaluation.sample.patterns.weights, evaluation.predictors
    scores = weights @ evaluation.population_scores
    information = np.empty((len(scores), len(scores)))
    information[:-1, :-1] = (predictors.T * weights) @ predictors / evaluation.parameters.sd**2
    information[-1, :] = information[:, -1] = 2 * scores
    information[-1, -1] += 2 * weights.sum()
    return information


def missing_information(evaluation: Evaluation, accuracy: float) -> Matrix:
    """The expansion stops when what is left of it is about `accuracy` of the information that remains."""
    size = evaluation.parameters.places.size
    total: Matrix = np.zeros((size, size)) if size <= MOST_DENSE else sparse.csr_array((size, size))
    # The more reliable the measures, the more of the complete information the subtraction cancels.
    cancelled = evaluation.parameters.sd**2 / max(float(np.median(evaluation.variances)), 1e-12)
    for chunk, posterior in evaluation.posteriors():
        sizes: list[float] = []
        for mix in _orthonormal_mixes(evaluation, chunk, posterior):
            product = _cross_product(_components(evaluation, chunk, mix), size)
            total += product
            sizes.append(product.diagonal()[: evaluation.parameters.places.mean].sum() + 1e-300)
            if len(sizes) > 1 and cancelled * sizes[-1] * min(3 * sizes[-1] / sizes[-2], 1) < accuracy * sizes[0]:
                break
    return total


def _orthonormal_mixes(evaluation: Evaluation, chunk: Chunk, posterior: Floats) -> Iterator[Floats]:
    """(patterns, nodes): root weight times posterior times the polynomial of degree 1, 2, ... (Stieltjes's recurrence)."""
    nodes, root = evaluation.nodes, np.sqrt(evaluation.sample.patterns.weights[chunk.patterns])[:, None]
    before, now, norm = 0.0, np.ones((len(posterior), 1)), np.ones((len(posterior), 1))
    centre = evaluation.means[chunk.patterns]
    for _ in range(min(MOST_DEGREES, len(nodes) - 1)):
        following = nodes - centre[:, None]
        following *= now
        following -= norm * before
        mix = following * posterior
        squared = np.einsum("pq,pq->p", mix, following) + 1e-200
        centre = np.einsum("pq,pq,q->p", mix, following, nodes) / squared
        norm = np.sqrt(squared)[:, None]
        following /= norm
        mix *= root / norm
        before, now = now, following  # type: ignore[assignment]
        yield mix


def _components(evaluation: Evaluation, chunk: Chunk, mix: Floats) -> Matrix:
    """(patterns, flat vector): the scores' coefficients on one polynomial."""
    parameters, nodes = evaluation.parameters, evaluation.nodes
    first, second = np.array([nodes, nodes**2]) @ mix.T / parameters.sd**2
    by_spread = second - 2 * first * parameters.prior_means(chunk.responses.covariates)
    population = np.column_stack([evaluation.predictors[chunk.patterns] * first[:, None], by_spread])
    found = chunk.derivatives(evaluation.curves, mix)
    if not isinstance(found, np.ndarray):
        if found.nnz < 0.03 * found.shape[0] * found.shape[1] or found.shape[1] > MOST_DENSE:
            found.resize((found.shape[0], parameters.places.mean))
            return sparse.hstack([found, sparse.csr_array(population)], "csr") @ sparse.eye_array(
                parameters.places.size, format="csr"
            )
        found = found.toarray()
    found[:, parameters.places.mean :] = population
    return found


def _cross_product(components: Matrix, size: int) -> Matrix:
    product = components.T @ components
    if size <= MOST_DENSE:
        return product if isinstance(product, np.ndarray) else product.toarray()
    return sparse.csr_array(product)
