"""The observed information by Louis's (1982) identity: that of the complete data, less what theta's uncertainty costs.

The cost is the posterior covariance of each pattern's score vector. The score is smooth in theta, so it is expanded in
the polynomials that are orthonormal under the pattern's posterior. A few of them carry all of the covariance, where
the plain sum over nodes would take a matrix product for each node.
"""

from collections.abc import Callable, Iterator
from operator import iadd
from typing import Any

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.kernel import Curves, SparseChunk
from scalegauge.irt.likelihood import Evaluation, Posteriors, Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.runs import DENSE_SHARE
from scalegauge.numerics.matrices import Matrix, dense, gram

MOST_DENSE = 1_500  # parameters whose information is held as a dense matrix
GUESS = 1.0  # an accuracy that promises nothing
MOST_DEGREES = 40
FEW_EFFECTS = 20  # past which their part of the scores is kept sparse
PROBES = 32  # patterns, and cells
RESIDUAL_SD = 0.5  # of an answer given theta; a low guess is the safe one


def _square(rows: Ints, columns: Ints, values: Floats, size: int) -> Matrix:
    if size <= MOST_DENSE:
        return np.bincount(rows * size + columns, values, size**2).astype(float, copy=False).reshape(size, size)
    return sparse.csr_array((values, (rows, columns)), (size, size))


def of_population(block: Floats, parameters: Parameters) -> Matrix:
    """The latent distribution's information, in its place among the whole flat vector's."""
    rows, columns = np.nonzero(block)
    places = parameters.places
    return _square(places.mean + rows, places.mean + columns, block[rows, columns], places.size)


def complete_information(evaluation: Evaluation) -> Matrix:
    """The information on the items and effects that there would be if every theta were known: that of an EM step."""
    places = evaluation.sample.cell_places
    rows, columns = np.repeat(places, places.shape[1]), np.tile(places, places.shape[1]).ravel()
    return _square(rows, columns, _cell_information(evaluation).ravel(), evaluation.parameters.places.size)


def _cell_information(evaluation: Evaluation) -> Floats:
    """(cells, k, k), for the k parameters of `cell_places`."""
    curves, parameters = evaluation.curves, evaluation.parameters
    (n_cells, n_boundaries), n_facets = curves.reached.shape[:2], curves.cells.levels.shape[1]
    boundary, bends = np.arange(n_boundaries), evaluation.sample.category_counts * evaluation.bends
    by_steps, rates = parameters.family.curvature(evaluation.exposure, curves.reached, bends, parameters.has_slopes)
    # An effect moves all of a cell's steps by the slope.
    moves = np.zeros((n_cells, n_boundaries, n_boundaries + n_facets + 1))
    moves[:, boundary, boundary] = 1
    moves[:, :, n_boundaries:-1] = curves.slopes[:, None, None]
    information = moves.swapaxes(1, 2) @ by_steps @ moves
    if parameters.has_slopes:
        crossed = -(np.einsum("chq,cq->ch", rates, curves.locations)[:, None, :] @ moves)[:, 0]
        crossed[:, n_boundaries:-1] += evaluation.residuals.sum(axis=1, keepdims=True)
        information[:, -1, :] = information[:, :, -1] = crossed
        information[:, -1, -1] = np.einsum("chq,cq->c", rates, curves.locations**2)
    return information


def pooled_information(evaluation: Evaluation, accuracy: float) -> Floats | None:
    """The missing information in the Rasch family under one prior, where all scores are one function of theta.

    The posteriors can then be summed first. That is exact without gaps. With them it is a guess, which takes the items
    met to be unrelated to theta within a chunk. None where it does not serve.
    """
    sample, parameters, places = evaluation.sample, evaluation.parameters, evaluation.parameters.places
    own = sample.patterns.responses
    is_plain = not parameters.has_slopes and places.size == places.mean + 2 <= MOST_DENSE and sample.chunks[0].is_dense
    if not is_plain or (accuracy < GUESS and (own.share_answered != 1 or own.matrix is None)):
        return None
    standard, (n_items, n_steps) = (evaluation.nodes - parameters.mean) / parameters.sd, places.steps.shape
    scores = np.vstack([*evaluation.curves.reached, standard / parameters.sd, standard**2])
    row, total = np.minimum(np.arange(len(scores)) // n_steps, n_items), np.zeros((len(scores),) * 2)
    for part in evaluation.posteriors():
        weights, near = sample.patterns.weights[part.chunk.patterns].astype(part.weights.dtype), scores[:, part.window]
        product = near @ (np.diag(weights @ part.weights) - (part.weights.T * weights) @ part.weights) @ near.T
        if own.share_answered != 1:
            roots = np.sqrt(weights * evaluation.variances[part.chunk.patterns] + 1e-20, dtype=np.float32)
            met = np.vstack([part.chunk.counts.T * roots, roots])
            product *= (met @ met.T / (roots @ roots)).take(row, axis=0).take(row, axis=1)
        total += product
    return _among(total, np.delete(np.arange(places.size), places.slopes), places.size)


def _among(block: Matrix, places: Ints, size: int) -> Matrix:
    if size <= MOST_DENSE:
        total, rows = np.zeros((size, size)), np.zeros((size, len(places)))
        rows[places] = dense(block)
        total[places] = rows.T  # it is symmetric, and whole rows are the quickest to place
        return total
    spread = sparse.eye_array(size, format="csr")[:, places]
    return spread @ sparse.csr_array(block) @ spread.T


def missing_information(
    evaluation: Evaluation, accuracy: float, by_population: Callable[[Posteriors, Floats], Matrix] | None = None
) -> Matrix:
    """The expansion stops when what is left of it is about `accuracy` of the information that remains."""
    parameters, places = evaluation.parameters, evaluation.parameters.places
    moving = np.arange(places.size) if parameters.has_slopes else np.delete(np.arange(places.size), places.slopes)
    # The more reliable the measures, the more of the complete information the subtraction cancels.
    typical = np.median(evaluation.variances[:: len(evaluation.variances) // 1000 + 1])
    cancelled = parameters.sd**2 / max(float(typical), 1e-12)
    # Where they are unreliable, it is the SD's information that cancels. Its score is of the second degree.
    reliability = max(1 - 1 / cancelled, 1e-3)
    precision = np.float32 if accuracy > 3e-6 * max(cancelled, reliability**-2) else np.float64
    mergeable = accuracy / _noise(evaluation.sample, cancelled)
    joins_first = accuracy > 0.01 and reliability > 0.7
    summed: Any = None
    meets_most = evaluation.sample.patterns.responses.lengths.mean() > DENSE_SHARE * len(places.slopes)
    is_split = meets_most and len(places.effects) > FEW_EFFECTS and places.size <= MOST_DENSE
    if is_split:  # in the order that `_split_product` gives
        of_items = np.vstack([places.steps.T, places.slopes][: 1 + parameters.has_slopes])
        moving = np.r_[of_items.ravel(), places.mean : places.size, places.effects]
    for part in evaluation.posteriors():
        mixes = _orthonormal_mixes(evaluation, part, precision)
        for mix in _merged(mixes, part.curves, accuracy / cancelled, mergeable, joins_first):
            population = by_population(part, mix) if by_population else None
            if is_split and isinstance(part.chunk, SparseChunk) and isinstance(population, np.ndarray):
                product = _split_product(*part.chunk.split_derivatives(part.curves, mix), population)
            else:
                product = _cross_product(_components(part, mix, population), moving)
            summed = product.astype(float) if summed is None else iadd(summed, product)
    return _among(summed, moving, places.size)


def _noise(sample: Sample, cancelled: float) -> float:
    """What alternating signs leave of a sum: where the information cancels, or on the parameter that fewest meet."""
    weights, predictors = sample.patterns.weights, sample.responses.predictors
    fewest = 1 if predictors.n_groups or predictors.spread_terms else max(sample.category_counts.sum(axis=1).min(), 1)
    return 1.3 * max(cancelled, np.sqrt(weights.sum() / fewest)) * np.sqrt(weights @ weights) / weights.sum()


def _merged(
    mixes: Iterator[Floats], curves: Curves, negligible: float, mergeable: float, joins_first: bool
) -> Iterator[Floats]:
    """The mixes, until what is left is `negligible` beside the first. Small ones share a cross-product.

    Added with signs that alternate between neighbouring patterns, their mixed products cancel. That is allowed where
    those products are `mergeable`, again beside the first's square. Sizes are judged by a few patterns and cells.
    """
    probes = curves.reached[:: len(curves.reached) // PROBES + 1]
    if curves.parameters.has_slopes:  # by a slope, the score is theta times a residual
        expected = probes.sum(axis=1, keepdims=True)
        residuals = expected - expected[..., [len(curves.nodes) // 2]], np.full_like(expected, RESIDUAL_SD)
        probes = np.hstack([probes, *(own * curves.nodes for own in residuals)])
    probes = probes.reshape(-1, len(curves.nodes))

    def size(mix: Floats) -> float:
        return float(np.square(mix[:: len(mix) // PROBES + 1] @ probes.T).sum()) + 1e-100

    pending, head = next(mixes), 0
    sizes = [size(pending)]
    for degree, mix in enumerate(mixes, 1):
        sizes.append(size(mix))
        if not (head or joins_first) or np.sqrt(sizes[head] * sizes[-1]) >= mergeable * sizes[0]:
            yield pending
            pending, head = mix, degree
        else:
            signs = 1 - 2 * (np.bitwise_count(np.arange(len(mix)) & (degree - head)) % 2).astype(mix.dtype)
            pending += mix * signs[:, None]
        if sizes[-1] * min(3 * sizes[-1] / sizes[-2], 1) < negligible * sizes[0]:
            break
    yield pending


def _orthonormal_mixes(evaluation: Evaluation, part: Posteriors, kind: type[np.floating]) -> Iterator[Floats]:
    """(patterns, nodes): root weight x posterior x the polynomial of degree 1, 2, ..., by Stieltjes's recurrence."""
    chunk, root = part.chunk, part.weights.astype(kind, "F")  # short rows are slow to scale
    root **= 0.5
    nodes, centre = part.curves.nodes.astype(kind), evaluation.means[chunk.patterns].astype(kind)
    weighted_root = root * np.sqrt(evaluation.sample.patterns.weights[chunk.patterns]).astype(kind)[:, None]
    # Each polynomial is carried times the root of the posterior, which keeps it within 1 in the tails.
    before, now, norm = None, root, np.ones(len(root), kind)
    for _ in range(min(MOST_DEGREES, max(len(nodes) - 1, 1))):
        following = np.subtract(nodes, centre[:, None], out=np.empty_like(root))
        following *= now
        if before is not None:
            following -= norm[:, None] * before
        squared, moment = np.array([np.ones_like(nodes), nodes]) @ (following * following).T
        squared += kind(1e-12)
        norm, centre = np.sqrt(squared), moment / squared
        following *= 1 / norm[:, None]
        before, now = now, following
        yield following * weighted_root


def _components(part: Posteriors, mix: Floats, population: Matrix | None) -> Matrix:
    """(patterns, flat vector): the scores' coefficients on one polynomial."""
    found = part.derivatives(mix, part.curves.parameters.places.size)
    n_patterns, size = found.shape
    if not isinstance(found, np.ndarray) and found.nnz > (0.08 if size <= MOST_DENSE else 0.3) * n_patterns * size:
        found = found.toarray()
    if population is None:
        return found
    if isinstance(found, np.ndarray):
        found[:, -population.shape[1] :] = dense(population)
        return found
    found.resize((n_patterns, size - population.shape[1]))
    return sparse.hstack([found, sparse.csr_array(population.astype(mix.dtype))], "csr")


def _split_product(by_item: list[Floats], by_effect: sparse.csr_array, population: Floats) -> Floats:
    """Of the three side by side."""
    rest = np.concatenate([*by_item, population.T], dtype=by_effect.dtype)
    crossed = by_effect.T @ rest.T
    return np.block([[rest @ rest.T, crossed.T], [crossed, (by_effect.T @ by_effect).toarray()]])


def _cross_product(components: Matrix, columns: Ints) -> Matrix:
    """Of some columns. The `components` may be overwritten."""
    if isinstance(components, np.ndarray):
        if not components.flags.f_contiguous:  # picking columns would cost more than multiplying them
            return (components.T @ components)[np.ix_(columns, columns)]
        own, moved = components.T[: len(columns)], np.flatnonzero(columns != np.arange(len(columns)))
        own[moved] = components.T[columns[moved]]
        return own @ own.T
    return gram(components[:, columns])
