"""Does an item work differently for one group of persons (DIF), or at one level of a facet (bias)?

Each pair of an item and a level gets a score test. A real interaction makes the other items lean the opposite way, so
the clearest significant pair is set free, the model is fitted again, and the rest are tested again.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.sandwich import Sampling
from scalegauge.inference.significance import SIGNIFICANCE, holm
from scalegauge.irt.design import Specification
from scalegauge.irt.diagnostics.pairs import Copied, Pairs, Shifted, Tilted
from scalegauge.irt.estimator import Fit, NoMaximum
from scalegauge.irt.predictors import Predictors

FEWEST_ANSWERS = 10  # in a pair, and to its item outside the pair
MOST_FREED = 10
SIZE_LIMITS = (0.43, 0.64)  # in log odds: 1 and 1.5 on the ETS delta scale
KINDS = np.array(["", "uniform", "slope", "both"])
SIZES = np.array(["negligible", "moderate", "large"])


@dataclass(frozen=True)
class Tests:
    """Of one kind of difference from the item elsewhere. NaN for a pair that could not be tested.

    Attributes:
        log_odds: The estimate, as the shift in cumulative log odds that moves the expected answers as much.
        freed: The estimate is that of maximum likelihood, and z that of the likelihood ratio when the pair was set
            free. The other estimates are one Newton step from 0.
    """

    estimate: Floats
    se: Floats
    z: Floats
    p: Floats
    log_odds: Floats
    freed: Mask

    def take(self, rows: Mask) -> "Tests":
        return Tests(*(own[rows] for own in vars(self).values()))

    def sizes(self, is_significant: Mask, df: float) -> Ints:
        """ETS's classes A to C, as 0 to 2. C must also lie significantly above the limit of B."""
        size, (moderate, large) = np.abs(self.log_odds), SIZE_LIMITS
        beyond = stdtr(df, (moderate / np.maximum(size, 1e-9) - 1) * np.abs(self.estimate / self.se)) < SIGNIFICANCE
        return is_significant * ((size >= moderate).astype(int) + ((size >= large) & beyond))


@dataclass(frozen=True)
class Interactions:
    """A row for each pair that could be tested.

    Attributes:
        kinds: The tests of how much harder the item is there and, for DIF, of how much steeper.
        n_untested: The pairs with too few answers, or that the design cannot tell from the other parameters.
    """

    item: Ints
    level: Ints
    n: Ints
    kinds: list[Tests]
    df: float
    n_untested: int

    @property
    def adjusted(self) -> Floats:
        """(kinds, pairs): the p values, after Holm's correction over all of them."""
        return holm(np.concatenate([own.p for own in self.kinds])).reshape(len(self.kinds), -1)

    @property
    def flagged(self) -> Mask:
        return self.adjusted < SIGNIFICANCE

    def columns(self, confidence: float) -> dict[str, Any]:
        (shifts, *slopes), adjusted, flagged = self.kinds, self.adjusted, self.flagged
        margin = stdtrit(self.df, (1 + confidence) / 2) * shifts.se
        columns: dict[str, Any] = {"n": self.n, "estimate": shifts.estimate, "se": shifts.se}
        columns |= {"lower": shifts.estimate - margin, "upper": shifts.estimate + margin}
        columns |= {"z": shifts.z, "p": shifts.p, "p_holm": adjusted[0], "log_odds": shifts.log_odds}
        for own in slopes:
            columns |= {"slope": own.estimate, "slope_se": own.se, "slope_z": own.z, "slope_p": own.p}
            columns |= {"slope_p_holm": adjusted[1], "slope_log_odds": own.log_odds, "kind": KINDS[[1, 2] @ flagged]}
        sizes = np.max([own.sizes(flags, self.df) for own, flags in zip(self.kinds, flagged, strict=True)], axis=0)
        return columns | {"size": SIZES[sizes], "flagged": flagged.any(axis=0), "refitted": shifts.freed}


def facet_bias(fit: Fit, wanted: Specification, facet: int, reference: int, sampling: Sampling | None) -> Interactions:
    """Levels count from 0 within the facet. Of two levels, only the one that is not `reference` is listed."""
    responses = fit.sample.responses
    levels = responses.cells.effects[:, facet]
    return _interactions(
        [Shifted(fit, responses, (levels - levels.min())[responses.cell])], wanted, reference, sampling
    )


def dif(fit: Fit, wanted: Specification, groups: Ints, sampling: Sampling | None) -> Interactions:
    """`groups` (persons,) count from 0, and may differ in mean and SD. Persons with -1 are left out."""
    responses, persons = fit.sample.responses, np.flatnonzero(groups >= 0)
    if len(persons) < len(groups):
        responses, groups = responses.of_persons(persons), groups[persons]
        sampling = sampling and replace(sampling, psu=sampling.psu[persons])
    known = responses.predictors
    responses = replace(responses, predictors=Predictors.of(known.covariates, groups, spread_terms=known.spread_terms))
    level = groups[responses.person]
    copied = None
    with suppress(NoMaximum):  # slopes need more answers than locations do, and persons who differ
        copied = None if fit.is_flat else Copied(fit, responses, level)
    if copied is None:
        return _interactions([Shifted(fit, responses, level), None], wanted, 0, sampling)
    located = Shifted(fit, responses, level) if fit.parameters.has_slopes else copied  # to stay in logits of theta
    return _interactions([located, Tilted(copied)], wanted, 0, sampling)


def _interactions(
    models: Sequence[Pairs | None], wanted: Specification, reference: int, sampling: Sampling | None
) -> Interactions:
    first = next(filter(None, models))
    elsewhere, is_anchored = np.bincount(first.item, first.n)[first.item] - first.n, wanted.fixed_items[first.item]
    listed = (first.level != reference) | (first.n_levels > 2) | is_anchored
    own = np.flatnonzero(listed & (first.n >= FEWEST_ANSWERS) & ((elsewhere >= FEWEST_ANSWERS) | is_anchored))
    own = own[np.argsort(first.item[own], kind="stable")]
    untested = Tests(*np.full((5, len(own)), np.nan), np.zeros(len(own), bool))  # type: ignore[call-arg]
    kinds = [_tested(model, own, len(models), sampling) if model else untested for model in models]
    known = ~np.isnan(kinds[0].z)
    own, kinds, df = (
        own[known],
        [each.take(known) for each in kinds],
        sampling.degrees_of_freedom if sampling else np.inf,
    )
    return Interactions(first.item[own], first.level[own], first.n[own], kinds, df, int(listed.sum()) - len(own))


def _tested(pairs: Pairs, own: Ints, n_kinds: int, sampling: Sampling | None) -> Tests:
    fit, freed, z = pairs.fit, np.zeros(len(own), bool), np.zeros(len(own))
    item, level, n_items = pairs.item[own], pairs.level[own], np.bincount(pairs.level)
    while True:
        steps = pairs.steps(fit, own, freed, sampling)
        z = np.where(freed, z, steps.change / steps.se)
        p = 2 * stdtr(sampling.degrees_of_freedom if sampling else np.inf, -np.abs(z))
        # Most of a level's items must stay tied, or there is nothing left to compare the free ones with.
        has_room = 2 * (np.bincount(level, freed, len(n_items)) + 1) < n_items
        is_alone = np.bincount(pairs.item)[item] - np.bincount(item, freed)[item] < 2 * isinstance(pairs, Copied)
        waiting = np.flatnonzero((holm(p) < SIGNIFICANCE / n_kinds) & ~freed & has_room[level] & ~is_alone)
        if not len(waiting) or freed.sum() == MOST_FREED:
            break
        clearest = waiting[np.abs(z[waiting]).argmax()]
        try:
            before, fit = pairs.freed(fit, own[clearest])
        except NoMaximum:
            break
        freed[clearest] = True
        if sampling is None:  # in small samples the score test's tails are too heavy
            z[clearest] = np.sign(z[clearest]) * np.sqrt(2 * max(fit.loglik - before.loglik, 0))
    return Tests(steps.change, steps.se, z, p, steps.change * pairs.in_log_odds(fit, own), freed)
