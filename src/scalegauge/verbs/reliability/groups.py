"""From the column of --invariance to the engine's groups, and the refusals of groups that cannot be compared."""

import numpy as np

from scalegauge.arrays import Ints
from scalegauge.composite.invariance.analysis import Invariance, SingularGroup
from scalegauge.composite.invariance.likelihood import Groups
from scalegauge.composite.invariance.models import GroupModel
from scalegauge.data import limits
from scalegauge.errors import InputError, refuse_any
from scalegauge.verbs.reliability.case import Case
from scalegauge.words import command_line, count, listing

MOST_ITEMS, MOST_GROUPS, MOST_CELLS = 60, 100, 800


def invariance_of(case: Case) -> Invariance:
    scale, analysis, name = case.scale, case.analysis, case.scale.compared_name
    assert scale.compared
    labels, n_items = scale.compared.labels, len(scale.items)
    limits.at_most(MOST_ITEMS, n_items, "items for --invariance", "Test each subscale with --scales.")
    fewer = "Merge groups, choose some with --where, or test each subscale with --scales."
    limits.at_most(min(MOST_GROUPS, MOST_CELLS // n_items), len(labels), f"groups of '{name}' with these items", fewer)
    faults = {
        "--invariance needs at least 3 items: with fewer, a group's loadings cannot be determined.": n_items < 3,
        f"'{name}' has {count(len(labels), 'value')} in these rows, and --invariance compares at least 2.": len(labels)
        < 2,
    }
    refuse_any(faults)
    rows = [np.flatnonzero(scale.compared.codes == code) for code in range(len(labels))]
    cluster = scale.clusters[0].codes if scale.clusters else None
    for label, own in zip(labels, rows, strict=True):
        _check_group(case, f"{name}={label}", own)
    factors = analysis.subscales.groups.values() if analysis.subscales else [range(n_items)]
    pattern = np.transpose([np.isin(np.arange(n_items), own) for own in factors])
    pairs = tuple(dict.fromkeys((first, second) for _, first, second in analysis.model.correlated))
    try:
        return Invariance(
            Groups(analysis.sample, rows, scale.weights), GroupModel(pattern, pairs, case.request.bounded), cluster
        )
    except SingularGroup as singular:
        group = f"{name}={labels[singular.group]}"
        raise InputError(
            f"In group {group} some items determine each other, or too few rows answer them "
            f"together, so their covariances cannot be estimated.\n{_fix(group)}"
        ) from None


def _fix(group: str) -> str:
    return f"Merge the group with another, or leave it out with --where {command_line([group.replace('=', '!=', 1)])}."


def _check_group(case: Case, group: str, rows: Ints) -> None:
    scale, values = case.scale, case.scale.values[rows]
    is_flat = ~(np.fmin.reduce(values) < np.fmax.reduce(values))
    answered = (~np.isnan(values)).astype(np.float32)
    is_apart = (answered.T @ answered == 0).any(axis=0)
    n_clusters = np.count_nonzero(np.bincount(scale.clusters[0].codes[rows])) if scale.clusters else np.inf
    faults = {
        f"has {count(len(rows), 'row')}, and {len(scale.items)} items need {len(scale.items) + 2}": len(rows)
        < len(scale.items) + 2,
        f"has no two different answers to {listing(np.array(scale.items)[is_flat])}": is_flat.any(),
        f"never answers some of {listing(np.array(scale.items)[is_apart])} together": is_apart.any(),
        f"lies in only {n_clusters} of the clusters, and the tests need {limits.FEWEST_CLUSTERS}": (
            n_clusters < limits.FEWEST_CLUSTERS
        ),
    }
    refuse_any({f"For --invariance, group {group} {why}.\n{_fix(group)}": holds for why, holds in faults.items()})
