"""Replicate weights: those in the file, or those built from its zones or PSUs."""

import re
from itertools import compress

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.data import Table, limits
from scalegauge.errors import InputError
from scalegauge.inference.sandwich import Sampling
from scalegauge.sampling.groupings import complete_groups
from scalegauge.sampling.options import DesignOptions
from scalegauge.survey import replicates as schemes
from scalegauge.survey.replicates import Replicates
from scalegauge.words import command_line, count, listing

MOST_REPLICATES = 4_000


def read_replicates(
    table: Table, options: DesignOptions, layout: Sampling, strata: tuple[str, ...], weights: Floats, notes: list[str]
) -> Replicates | None:
    if options.replicate_weights:
        return _shipped(table, options, weights, notes)
    return _zones(table, options) if options.jackknife_zones else _built(layout, strata, options)


def _built(layout: Sampling, names: tuple[str, ...], options: DesignOptions) -> Replicates | None:
    method = options.method
    if method is None:
        return None
    if method not in ("jk1", "jkn", "brr", "fay"):
        zones = " or --jackknife-zones" if method.startswith("jk2") else ""
        raise InputError(f"--replication {method} reads its replicates from the data. Add --replicate-weights{zones}.")
    fix = "Leave out --replication: linearisation gives nearly the same standard errors."
    limits.at_most(MOST_REPLICATES, len(layout.stratum), "PSUs to build replicates from", fix)
    if method == "jk1" and len(names) > 1:
        raise InputError("--replication jk1 is for a sample without strata. Use --replication jkn.")
    if method.startswith("jk"):
        if (layout.sizes == 1).all():
            raise InputError("No stratum has two PSUs, so there are no replicates. Leave out --replication.")
        return schemes.jackknife(layout)
    if (unpaired := layout.sizes != 2).any():
        raise InputError(
            f"--replication {method} needs two PSUs in every stratum, but {listing(compress(names, unpaired))} "
            "has another number. Check --strata and --psu, or use --replication jkn."
        )
    return schemes.balanced_halves(layout, options.fay_factor)


def _zones(table: Table, options: DesignOptions) -> Replicates:
    if len(options.jackknife_zones) != 2:
        raise InputError("--jackknife-zones takes two columns: the zone, then the replicate code (JKZONE JKREP).")
    if options.method not in ("jk2", "jk2-full"):
        raise InputError("With --jackknife-zones, --replication is jk2-full (two replicates a zone) or jk2 (one).")
    zone, code = options.jackknife_zones
    zones, doubled = complete_groups(table, zone, "jackknife zone"), table.numbers(code)
    if not np.isin(doubled, (0, 1)).all() or np.ptp(doubled) == 0:
        raise InputError(
            f"The replicate code '{table.name(code)}' must be 0 in some rows and 1 in all the others. "
            "Name the zone first and the code second, or recode it."
        )
    limits.at_most(MOST_REPLICATES // 2, len(zones.labels), "jackknife zones", "Is the first column an id?")
    return schemes.paired_jackknife(zones.codes, doubled.astype(np.intp), full=options.method == "jk2-full")


def _series(table: Table, pattern: str, full: str, weights: Floats, notes: list[str]) -> list[str]:
    """Replicates are one series of names, numbered from 1. A pattern may also catch a flag or the full weight."""
    caught, series = [name for name in table.select(pattern) if name != full], dict[str, list[str]]()
    for name in caught if "*" in pattern and len(caught) > 2 else ():
        if not (re.search(r"(?<!\d)0+$", name) and np.array_equal(np.nan_to_num(table.numbers(name)), weights)):
            series.setdefault(re.sub(r"\d+", "#", name), []).append(name)
    if not (long := [names for names in series.values() if len(names) > 1]):
        return caught
    if len(long) > 1:
        ranges = listing((command_line([f"{names[0]}:{names[-1]}"]) for names in long), quote=False, last="or")
        raise InputError(f"'{pattern}' matches several series of columns. Give --replicate-weights {ranges}.")
    if others := [name for name in caught if name not in long[0]]:
        notes.append(f"'{pattern}' also matches {listing(others)}, which is not used as a replicate.")
    return long[0]


def _shipped(table: Table, options: DesignOptions, weights: Floats, notes: list[str]) -> Replicates:
    if options.weights is None:
        raise InputError("--replicate-weights needs the full sample's weight too. Add --weights.")
    full, patterns = table.name(options.weights), map(str, options.replicate_weights)
    columns = list(dict.fromkeys(name for each in patterns for name in _series(table, each, full, weights, notes)))
    if len(columns) < 2:
        raise InputError('--replicate-weights names fewer than two replicates. Name them all, as in "repwt*".')
    limits.at_most(MOST_REPLICATES, len(columns), "replicate weights", "Check the pattern.")
    scale = _shipped_scale(options, len(columns))
    used, factors = weights > 0, np.ones((len(columns), len(table)))
    for row, column in zip(factors, columns, strict=True):
        values = table.numbers(column)
        if unusable := int(np.where(used, np.isnan(values), values > 0).sum()):
            raise InputError(
                f"The replicate weight '{column}' is blank, or is positive where the full weight is 0, in "
                f"{count(unusable, 'row')}. Correct those rows."
            )
        np.divide(values, weights, out=row, where=used)
    sizes = factors @ weights
    for place in np.flatnonzero((10 * sizes < np.median(sizes)) | (sizes > 10 * np.median(sizes)))[:1]:
        raise InputError(
            f"'{columns[place]}' adds up to {sizes[place]:,.6g}, where a typical replicate weight adds up to "
            f"{np.median(sizes):,.6g}. Take it out of --replicate-weights."
        )
    if not 2 / 3 < (size := factors.mean(axis=0) @ weights / weights.sum()) < 3 / 2:
        raise InputError(
            f"The replicate weights add up to {size:.3g} times the weight '{table.name(options.weights)}', so they are "
            "not replicates of it. Name the weight that they belong to; if they are factors, multiply them by it."
        )
    freedom = {"jk2": len(columns), "jk2-full": len(columns) // 2}.get(options.method or "", len(columns) - 1)
    return Replicates(factors, np.arange(len(table)), scale, freedom)


def _shipped_scale(options: DesignOptions, replicates: int) -> Floats:
    if given := options.replicate_scale:
        if len(given) not in (1, replicates) or not all(0 <= each < np.inf for each in given) or not any(given):
            raise InputError(
                f"--replicate-scale takes one positive number, or one for each of {replicates} replicates."
            )
        return np.broadcast_to(np.asarray(given, float), replicates)
    if options.method is None:
        raise InputError(
            "Say how the replicate weights were made, as the survey's manual states it: --replication fay (PISA), "
            "brr, jk1, jk2, jk2-full, sdr or bootstrap; or give their multiplier with --replicate-scale."
        )
    if options.method == "jkn":
        raise InputError(
            "Stratified jackknife weights need each replicate's multiplier, (n - 1)/n for a stratum of n PSUs. "
            "Give them with --replicate-scale."
        )
    return np.full(replicates, schemes.standard_scale(options.method, replicates, options.fay_factor))
