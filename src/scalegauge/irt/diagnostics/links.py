"""What the design itself shows: which items or facet levels are linked by persons, and which ratings repeat."""

import numpy as np
from scipy import sparse
from scipy.special import pdtr

from scalegauge.arrays import Ints
from scalegauge.irt.responses import Responses

FIRST_LOOK = 100  # persons; most designs are connected by a few


def subsets(responses: Responses, unit_of_cell: Ints, n_units: int) -> Ints:
    """(units,): subsets numbered from 0. Two units are in one subset if a chain of persons links them."""
    n_persons = FIRST_LOOK
    while True:
        part = responses.between(slice(0, min(n_persons, responses.n_persons)))
        unit = unit_of_cell[part.cell]
        if len(np.unique(unit[: part.starts[1]])) == n_units:
            return np.zeros(n_units, int)
        # Imported here: it is slow to load, and complete data never need it.
        from scipy.sparse.csgraph import connected_components

        linked = np.flatnonzero((unit[1:] != unit[:-1]) & (part.person[1:] == part.person[:-1]))
        graph = sparse.coo_array((np.ones(len(linked)), (unit[linked], unit[linked + 1])), (n_units, n_units))
        number, subset = connected_components(graph, directed=False)
        if number == 1 or n_persons >= responses.n_persons:
            return subset
        n_persons *= 10


def n_repeats(responses: Responses) -> int:
    """The answers that repeat an earlier one's person, item and facet levels."""
    repeats = responses.cell[1:] == responses.cell[:-1]
    repeats[responses.starts[1:-1] - 1] = False
    return int(np.count_nonzero(repeats))


def identifies_persons(codes: Ints, context: Ints) -> bool:
    """Do rows that share a code lie in different contexts, by design? Both are (rows,), with -1 for a blank.

    Chance ties, as in ages or schools, share a context as often as any two rows do, and come in uneven numbers.
    """
    codes, context = np.array([codes, context], np.int64)[:, (codes >= 0) & (context >= 0)]
    sizes, by_context = np.bincount(codes), np.bincount(context)
    both = np.unique(codes * len(by_context) + context, return_counts=True)[1]
    tied, alike, anyhow = (each @ (each - 1) / 2 for each in (sizes, both, by_context))
    if tied < 5:
        return False
    expected = tied * anyhow / (len(codes) * (len(codes) - 1) / 2)
    is_even = np.bincount(sizes)[2:].max() > 0.8 * np.count_nonzero(sizes)
    return bool(alike < expected / 2 and (is_even or pdtr(alike, expected) < 1e-3))
