"""Refusals of data that cannot tell what is asked of them."""

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.layouts import varies_within
from scalegauge.composite.model_fits import SingularWithin
from scalegauge.data import limits
from scalegauge.errors import FitError, InputError, refuse_any
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.words import count, listing

FEWEST_ROWS = 3
MOST_CATEGORIES = 21  # 0 to 20
MOST_ALONE = 0.9  # the share of rows that may be the only person's at their occasion


def check_rows(scale: Scale, request: Request) -> None:
    n_rows, n_items = scale.values.shape
    if request.checks:
        most = 30 if request.ordinal else 60
        limits.at_most(most, n_items, "items for these --checks", "Check each subscale with --scales.")
    if n_rows < FEWEST_ROWS:
        raise InputError(f"Only {count(n_rows, 'row has', 'rows have')} answers, and it takes {FEWEST_ROWS}. Add data.")
    if not scale.clusters:
        return
    (n_outer, outer), (n_inner, inner) = ((len(scale.clusters[at].labels), scale.cluster_names[at]) for at in (0, -1))
    few = (
        "Merge this group with another."
        if request.by
        else "For a few fixed groups, use --by in the place of --cluster."
    )
    fixed = [
        item
        for item, own in zip(scale.items, scale.values.T, strict=True)
        if not varies_within(own, scale.clusters[-1].codes)
    ]
    faults = {
        f"Column '{outer}' has only {count(n_outer, 'cluster')}, and variance between clusters needs at least "
        f"{limits.FEWEST_CLUSTERS}.\n{few}": n_outer < limits.FEWEST_CLUSTERS,
        f"Every cluster in '{inner}' has a single row, so variance within clusters cannot be told from variance "
        "between them.\nName the column that rows share with --cluster, or leave --cluster out.": n_inner == n_rows,
        f"The clusters in '{inner}' have only {count(n_rows - n_inner, 'row')} beyond their first, and {n_items} items "
        f"need at least {n_items + 1}. Add data, or leave --cluster out.": n_rows - n_inner <= n_items,
        f"The answer to {listing(fixed)} never varies within a cluster of '{inner}': it describes the cluster, not its "
        "members.\nLeave that out of --items, or analyse one row for each cluster without --cluster.": fixed,
        f"At most one '{outer}' has more than one '{inner}', so the two levels cannot be told apart.\nName the larger "
        "unit first in --cluster, or use one of the two columns alone.": len(scale.clusters) > 1
        and n_inner - n_outer < 2,
        f"'{request.weights}' changes within a '{outer}'. A row of a diary belongs to a person and to an occasion, so "
        "its own weight belongs to no level. Give --weights the person's weight.": (
            scale.time and scale.weights is not None and varies_within(scale.weights, scale.clusters[0].codes)
        ),
    }
    refuse_any(faults)


def check_pairs(together: Floats, scale: Scale) -> None:
    """`together` counts the rows that answer each pair of items."""
    first, second = np.unravel_index(together.argmin(), together.shape)
    if together.min() < FEWEST_ROWS:
        raise InputError(
            f"Items '{scale.items[first]}' and '{scale.items[second]}' are answered together in "
            f"{count(int(together.min()), 'row')}, so the variance of their sum is not known.\nLeave one of them out. "
            "If people were given different forms, use calibrate, which needs no sum score."
        )


def check_occasions(n_cells: int, n_alone: int, scale: Scale) -> None:
    """Persons meet occasions in `n_cells` ways, and `n_alone` rows are the only person's at their occasion."""
    assert scale.time
    (n_rows, n_items), n_persons, n_occasions = (
        scale.values.shape,
        len(scale.clusters[0].labels),
        len(scale.time.labels),
    )
    person, time = scale.cluster_names[0], listing(scale.time_names)
    fix = "\nGive --time a column that persons share, such as the day of the study or the number of the prompt."
    faults = {
        f"{time} never changes within a '{person}', so it does not tell occasions apart.\nGive --time the day or the "
        "prompt. For groups of persons, use --by, or name the group first in --cluster.": n_cells == n_persons,
        f"In {n_alone:,} of {count(n_rows, 'row')}, no other '{person}' has the same {time}, as happens with time "
        f"stamps. An occasion's effect cannot then be told from the person's own change.{fix}": n_alone
        > MOST_ALONE * n_rows,
        f"{count(n_rows, 'row')} are too few for {count(n_persons, 'person')}, {count(n_occasions, 'occasion')} and "
        f"{n_items} items: that takes {n_persons + n_occasions + n_items:,}.{fix}": n_rows
        < n_persons + n_occasions + n_items,
    }
    refuse_any(faults)


def check_categories(n_categories: Ints, scale: Scale) -> None:
    most, where = (100, "two-level ordinal") if scale.clusters else (200, "ordinal")
    fix = "Leave out --ordinal: the sum of so many items is as good as continuous."
    limits.at_most(most, len(scale.items), f"items in this {where} analysis", fix)
    if n_categories.max() > MOST_CATEGORIES:
        raise InputError(
            f"Item '{scale.items[n_categories.argmax()]}' has {n_categories.max()} different answers, and --ordinal "
            f"takes at most {MOST_CATEGORIES}.\nA slider is as good as continuous: leave out --ordinal. If the column "
            "is a total or an identifier, take it out of --items."
        )


def explained(singular: SingularWithin, scale: Scale) -> InputError | FitError:
    items, where = listing(np.array(scale.items)[singular.involved]), " within clusters" * bool(scale.clusters)
    if singular.n_levels == 3:
        return FitError(
            f"{items} {'is' if singular.involved.sum() == 1 else 'are, in some sum,'} fixed once "
            f"{listing([*scale.cluster_names, *scale.time_names])} are known, so the likelihood has no maximum.\n"
            "Leave out of --items what describes the occasion or the group, or add data."
        )
    if singular.is_exact and not np.isnan(scale.values).any():
        return InputError(
            f"Items {items} determine each other exactly{where}: one is a copy, a mirror image or a sum of others.\n"
            "Leave that one out of --items."
        )
    return FitError(
        f"The covariances of {items} cannot be estimated{where}: in the rows that answer them all, they determine "
        "each other. One may be a copy or a sum of others, or too few rows answer them together.\n"
        "Leave one of them out of --items."
    )
