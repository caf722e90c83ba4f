"""The design options to a checked sampling design."""

from dataclasses import replace
from itertools import compress

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.data import Table
from scalegauge.errors import InputError
from scalegauge.inference.sandwich import Sampling, sampling
from scalegauge.sampling.groupings import complete_groups, grouping
from scalegauge.sampling.options import DesignOptions
from scalegauge.sampling.replicates import read_replicates
from scalegauge.survey.design import Design
from scalegauge.words import count, listing

FEW_PSUS = 5
LONELY_TREATMENTS = {
    "adjust": "measured from the mean of all PSUs, which errs on the large side",
    "average": "given the mean variance of the other strata",
    "certainty": "taken as selected with certainty, adding no variance",
}


def without_unplaced_rows(table: Table, options: DesignOptions, person: str | None = None) -> Table:
    """A row outside the subpopulation or the subsample stays in the design, if it has a place there."""
    columns = table.select([*options.strata, *options.jackknife_zones, *filter(None, [options.psu, options.fpc])])
    if not columns or (table.selected is None and options.weights is None):
        return table
    unused = np.zeros(len(table), bool) if options.weights is None else ~(table.numbers(options.weights) > 0)
    unused = unused if table.selected is None else unused | ~table.selected
    unplaced = unused & np.any([table.groups(each).codes < 0 for each in columns], 0) if unused.any() else unused
    if person:  # any one row can place a unit
        unplaced = ~np.isin(unit := table.groups(person).codes, unit[~unplaced])
    if not unplaced.any():
        return table
    note = f"Left out {count(int(unplaced.sum()), 'row')} that the estimates do not use, and the design does not place."
    return table.take(~unplaced).noting(note)


def read_design(table: Table, options: DesignOptions) -> tuple[Design, list[str]]:
    """The design, and cautions about it."""
    if len(table) < 2:
        raise InputError(f"The data hold {count(len(table), 'unit')}, and a standard error needs at least 2.")
    strata, names = _strata(table, options)
    psu = None if options.psu is None else complete_groups(table, options.psu, "PSU").codes
    layout = sampling(len(table), strata, psu)
    layout = replace(layout, fraction=_fractions(table, options, layout, names))
    if options.weights is not None:
        weights = table.weights(options.weights)
    else:
        weights = np.ones(len(table)) if options.fpc is None else 1 / layout.fraction[strata]
    cautions = [] if options.is_shipped else _check_lonely(layout, names, options)
    replicates = read_replicates(table, options, layout, names, weights, cautions)
    if options.is_shipped and (options.strata or options.psu is not None):
        cautions.append("The replicates carry the design, so --strata and --psu add nothing to the standard errors.")
    if not (options.is_shipped or options.strata) and options.psu is not None and len(layout.stratum) <= FEW_PSUS:
        cautions.append(
            f"The standard errors rest on only {len(layout.stratum)} PSUs. If the numbers of '{options.psu}' start "
            "again in each stratum, add --strata."
        )
    if zero := int((weights == 0).sum(where=True if table.selected is None else table.selected)):
        cautions.append(f"A weight that is 0 or blank leaves {count(zero, 'unit')} out of the estimates.")
    return Design(weights, layout, options.lonely_psu, replicates), cautions


def _strata(table: Table, options: DesignOptions) -> tuple[Ints, tuple[str, ...]]:
    columns = table.select(options.strata)
    if not columns:
        return np.zeros(len(table), np.intp), ("all",)
    for column in columns:
        complete_groups(table, column, "stratum")
    strata = grouping(table, columns)
    return strata.domains.codes, strata.names


def _fractions(table: Table, options: DesignOptions, layout: Sampling, names: tuple[str, ...]) -> Floats:
    if options.fpc is None:
        return np.full(len(names), float(options.census))
    column, values = table.name(options.fpc), table.numbers(options.fpc)
    if unusable := int((~(values > 0)).sum()):
        raise InputError(
            f"The column '{column}' of --fpc is blank, zero or negative in {count(unusable, 'row')}. "
            "Give every row its stratum's population size, or its sampling fraction."
        )
    stratum, given = layout.stratum[layout.psu], np.empty(len(names))
    given[stratum] = values
    if (varies := np.bincount(stratum, ~np.isclose(values, given[stratum], rtol=1e-6, atol=0)) > 0).any():
        raise InputError(
            f"The column '{column}' of --fpc varies within the stratum {listing(compress(names, varies))}. "
            "It takes one value in each stratum: check it, and --strata."
        )
    if (given <= 1).all():
        return given
    if (small := given < layout.sizes).any():
        raise InputError(
            f"The column '{column}' of --fpc is below the number of sampled PSUs in the stratum "
            f"{listing(compress(names, small))}. Give population sizes in all rows or sampling fractions in all; in a "
            "cluster sample, add --psu."
        )
    return layout.sizes / given


def _check_lonely(layout: Sampling, names: tuple[str, ...], options: DesignOptions) -> list[str]:
    lonely = layout.lonely
    if not lonely.any():
        return []
    if len(layout.stratum) == 1:
        raise InputError(f"All rows lie in one PSU of '{options.psu}', so no variance can be estimated. Check --psu.")
    which = f"{'stratum' if lonely.sum() == 1 else 'strata'} {listing(compress(names, lonely))}"
    if options.lonely_psu == "refuse":
        raise InputError(
            f"There is only one PSU in the {which}, and a variance needs two.\n"
            "Merge it with a similar stratum, or add --lonely-psu adjust (errs on the large side), --lonely-psu "
            "average, or --lonely-psu certainty if the PSU was certain to be selected."
        )
    if lonely.all() and options.lonely_psu != "adjust":
        raise InputError("Every stratum has only one PSU. Merge the strata in pairs, or use --lonely-psu adjust.")
    if options.method and options.lonely_psu != "certainty":
        raise InputError(
            f"Replicates cannot be built for the single PSU in the {which}. "
            "Merge it with a similar stratum, or leave out --replication."
        )
    return [f"The single PSU in the {which} was {LONELY_TREATMENTS[options.lonely_psu]}."]
