"""The steps of invariance and their tests, the items at fault, and the groups' latent means."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.composite.checks import RatioTest
from scalegauge.composite.estimation import fit_saturated
from scalegauge.composite.fitting import TOLERANCE, Point, best_of, fit_from
from scalegauge.composite.invariance.items import ItemTest, item_tests, joint_p, standardised
from scalegauge.composite.invariance.likelihood import Groups, mean_and_covariance, second_moments
from scalegauge.composite.invariance.models import INTERCEPTS, KINDS, LOADINGS, RESIDUALS, GroupModel, start_from
from scalegauge.composite.invariance.sandwich import Sandwich, Units, complete_information, inverse
from scalegauge.composite.parameters import FIXED, Matrices
from scalegauge.errors import FitError
from scalegauge.inference.significance import SIGNIFICANCE

STEPS = ("configural", "metric", "scalar", "strict")
CFI_DROP, RMSEA_RISE = 0.01, 0.015  # Chen (2007)
LARGE = 0.2  # of an item's standardised difference, which among many items hardly moves the indices


class SingularGroup(FitError):
    def __init__(self, group: int) -> None:
        super().__init__("A group's covariance matrix is singular.")
        self.group = group


@dataclass(frozen=True)
class Step:
    """A model's fit, and for a restricted one its test and its changes against the more general."""

    loglik: float
    test: RatioTest
    cfi: float
    rmsea: float
    srmr: float
    difference: RatioTest | None = None
    cfi_change: float = np.nan
    rmsea_change: float = np.nan
    largest: float = 0.0  # difference of an item at fault
    score_p: float = np.nan

    @property
    def holds(self) -> bool:
        """The loss of fit is either small, or within chance."""
        if not self.difference or np.fmax(self.difference.p(self.difference.is_robust), self.score_p) >= SIGNIFICANCE:
            return True
        return not (self.cfi_change < -CFI_DROP or self.rmsea_change > RMSEA_RISE or self.largest >= LARGE)


class Invariance:
    """`cluster` holds each row's code.

    Attributes:
        moments: (groups, items + 1, items + 1): those of the saturated fit.
        fits: One for each of the `STEPS`.
    """

    def __init__(self, likelihood: Groups, model: GroupModel, cluster: Ints | None) -> None:
        self.likelihood, self.model, self.units = likelihood, model, Units(likelihood, cluster)
        self.n_groups, self.n_items = len(likelihood.rows), len(model.pattern)
        saturated = [fit_saturated(likelihood.alone(group), TOLERANCE) for group in range(self.n_groups)]
        if not all(fit.converged for fit in saturated):
            raise SingularGroup([fit.converged for fit in saturated].index(False))
        self.moments = np.array([second_moments(fit.point.mean, fit.point.matrices[0]) for fit in saturated])
        self._highest = sum(fit.point.value for fit in saturated)
        self._has_gaps = any(group.sample.missing.any() for group in likelihood.groups)
        self._saturated = own = list(self.units.derivatives(self.moments))
        self._by_unit = [each.scores @ inverse(each.observed, each.expected) for each in own]
        self._effective = sum(np.vdot(by_unit, each.scores) for by_unit, each in zip(self._by_unit, own, strict=True))
        self._guess = model.first_guess(self.moments)
        self.fits = self._fit_steps()

    def _equal(self, n_kinds: int) -> Mask:
        return np.repeat(np.arange(len(KINDS))[:, None] < n_kinds, self.n_items, axis=1)

    def _fit(self, is_equal: Mask, *starts: Matrices, model: GroupModel | None = None) -> Point:
        model = model or self.model
        markers = model.markers(self._guess if model is self.model else starts[0], is_equal[LOADINGS] | ~is_equal.any())
        structure, has_means = model.structure(self.n_groups, is_equal, markers), bool(is_equal[INTERCEPTS].any())
        fit = best_of(
            [fit_from(self.likelihood, structure, start_from(at, structure, markers, has_means)) for at in starts]
        )
        if not fit.converged:
            raise FitError(
                "The factor model has no best fit in every group that could be found, so invariance cannot be tested. "
                "This happens when a group is small, or its answers share no common factor.\nLeave small groups out "
                "with --where, or look at each group with --by."
            )
        return fit.point

    def _fit_steps(self) -> list[Sandwich]:
        points: list[Point] = []
        for step in range(len(STEPS)):
            points.append(self._fit(self._equal(step), points[-1].at if points else self._guess))
        for step in reversed(range(len(STEPS) - 1)):
            if points[step].value < points[step + 1].value - 1e-6:  # which shows a lesser maximum
                points[step] = self._fit(self._equal(step), points[step + 1].at)
        return [Sandwich(point, self.model, self.units) for point in points]

    def _df(self, point: Point) -> int:
        return self.n_groups * self.n_items * (self.n_items + 3) // 2 - point.structure.size

    def _test(self, fit: Sandwich) -> RatioTest:
        df = self._df(fit.point)
        scaling = (self._effective - fit.effective) / df if df else np.nan
        return RatioTest(max(2 * (self._highest - fit.point.value), 0), df, scaling if scaling > 0 else np.nan)

    def _as_if_complete(self, point: Point, model: GroupModel) -> RatioTest:
        """The misfit that rows without gaps would show, for the indices (Zhang and Savalei, 2023)."""
        fit, misfit, by_chance = Sandwich(point, model, self.units, self._saturated), 0.0, 0.0
        for group, (moments, size) in enumerate(zip(self.moments, self.likelihood.sizes, strict=True)):
            ratios = np.linalg.solve(point.matrices[group], moments)
            misfit += size * (ratios.trace() - np.linalg.slogdet(ratios)[1] - len(ratios))
            is_free, weights = fit.labels[group] != FIXED, complete_information(moments, size)
            own, slopes = fit.by_unit[:, fit.labels[group, is_free]], fit.slopes[group][is_free]
            free = self._by_unit[group]
            by_chance += np.vdot(free @ weights, free - 2 * own[self.units.places[group]] @ slopes)
            by_chance += np.vdot(own.T @ own, slopes @ weights @ slopes.T)
        df = self._df(point)
        return RatioTest(misfit, df, by_chance / df if df else np.nan)

    @cached_property
    def _baseline(self) -> RatioTest:
        model = GroupModel(self.model.pattern[:, :0])
        point = self._fit(self._equal(0), model.first_guess(self.moments), model=model)
        return self._as_if_complete(point, model) if self._has_gaps else self._test(Sandwich(point, model, self.units))

    def _srmr(self, point: Point) -> float:
        """Of the means and the covariances, as shares of the observed standard deviations."""
        (mean, covariance), (fitted_mean, fitted) = map(mean_and_covariance, (self.moments, point.matrices))
        scale = np.sqrt(covariance.diagonal(0, 1, 2))
        first, second = np.triu_indices(self.n_items)
        of_covariances = (covariance - fitted)[:, first, second] / (scale[:, first] * scale[:, second])
        squares = np.hstack([of_covariances, (mean - fitted_mean) / scale]) ** 2
        return float(np.average(np.sqrt(squares.mean(axis=1)), weights=self.likelihood.sizes))

    def _step(self, fit: Sandwich, general: tuple[Sandwich, Step] | None) -> Step:
        test = self._as_if_complete(fit.point, self.model) if self._has_gaps else self._test(fit)
        is_robust = (test.is_robust or not test.df) and self._baseline.is_robust
        step = Step(
            fit.point.value + self.likelihood.log_jacobian,
            self._test(fit),
            test.cfi(self._baseline, is_robust),
            test.rmsea(self.likelihood.sizes.mean(), is_robust),
            self._srmr(fit.point),
        )
        if not general:
            return step
        other, before = general
        rise = step.rmsea - np.nan_to_num(before.rmsea)
        return replace(step, difference=difference(fit, other), cfi_change=step.cfi - before.cfi, rmsea_change=rise)

    @cached_property
    def _score_p(self) -> list[float]:
        added = -np.diff([fit.point.structure.size for fit in self.fits])
        return [joint_p(self.fits[kind + 1], self.model, kind, df) for kind, df in enumerate(added)]

    @cached_property
    def steps(self) -> dict[str, Step]:
        """With any item at fault in its loading or intercept, `partial` is the scalar model that frees those."""
        found: list[Step] = []
        for place, fit in enumerate(self.fits):
            found.append(self._step(fit, (self.fits[place - 1], found[-1]) if found else None))
        steps = dict(zip(STEPS, found, strict=True))
        for kind, name in enumerate(STEPS[1:]):
            sizes = [np.ptp(own.by_group) for own in self.search[1] if own.kind == kind and own.is_at_fault]
            steps[name] = replace(steps[name], score_p=self._score_p[kind], largest=float(max(sizes, default=0)))
        if (partial := self.search[0]) is not self.fits[2]:
            steps["partial"] = self._step(partial, (self.fits[0], found[0]))
        return steps

    @cached_property
    def search(self) -> tuple[Sandwich, list[ItemTest]]:
        """The partial scalar fit, and every item's tests.

        The worst item is freed, one at a time, so that it does not make others seem at fault. Most of a factor's
        items stay equal: were it half, the data could not tell which half is at fault.
        """
        is_free, pattern = np.zeros((len(KINDS), self.n_items), bool), self.model.pattern
        fewest, found = pattern.sum(axis=0) // 2 + 1, list[ItemTest]()
        fits = {}
        for kind in range(len(KINDS)):
            fit, freed = self.fits[kind + 1], list[ItemTest]()
            test = difference(fit, self.fits[kind])
            is_rejected = max(test.p(test.is_robust), self._score_p[kind]) < SIGNIFICANCE
            while True:
                is_equal = self._equal(kind + 1) & ~is_free
                if is_free.any():
                    fit = Sandwich(self._fit(is_equal, fit.point.at), self.model, self.units)
                tests = item_tests(fit, self.model, kind, np.flatnonzero(is_equal[kind]))
                can_spare = (pattern[~is_free[INTERCEPTS]].sum(axis=0) > fewest) | ~pattern
                faulty = [own for own in tests if own.is_at_fault]
                # With few clusters an item's own test is weak. Once the step is rejected, it needs no correction.
                if not (faulty or freed) and is_rejected:
                    faulty = [own for own in tests if own.p < SIGNIFICANCE and np.ptp(own.by_group) >= LARGE]
                faulty = [own for own in faulty if can_spare[own.item].all()]
                if kind == RESIDUALS or not faulty:
                    break
                freed.append(max(faulty, key=lambda own: own.chi_square / own.df))
                is_free[kind:RESIDUALS, freed[-1].item] = (
                    True  # with its loading, an item's intercept loses its meaning
                )
            values = standardised(fit.point, self.model, kind)
            for own in freed:  # a loading stays where it started in a group whose factor has no variance
                by_group = values[:, own.item] if np.ptp(values[:, own.item]) > 0.01 else own.by_group
                found.append(replace(own, by_group=by_group, is_freed=True))
            found += tests
            fits[kind] = fit
        return fits[INTERCEPTS], found

    def latent_means(self, fit: Sandwich, weights: Floats, confidence: float) -> dict[str, Floats]:
        """Of the true score of a composite, in the first group's standard deviations from its mean."""
        point, labels = fit.point, np.unique(fit.labels[0])[1:]

        def in_first_group(at: Matrices) -> tuple[Floats, Floats, Floats]:
            along = weights @ at.loadings[0, :-1, :-1]
            variances = ((along @ at.paths[:, :-1, :-1]) ** 2 * at.variances[:, 0, :-1]).sum(axis=1)
            variances = np.where(variances > 0, variances, np.nan)
            return at.paths[:, :-1, -1] @ along / np.sqrt(variances[0]), along / np.sqrt(variances[0]), variances

        means, along, variances = in_first_group(point.at)
        gradients = np.zeros((self.n_groups, point.structure.size))
        for label in labels:
            moved = point.structure.unpack(point.own + 1e-7 * (np.arange(len(point.own)) == label))
            gradients[:, label] = (in_first_group(moved)[0] - means) / 1e-7
        for group in range(1, self.n_groups):
            gradients[group, fit.labels[group, self.model.is_mean]] = along
        se = np.where(np.arange(self.n_groups), np.linalg.norm(fit.by_unit @ gradients.T, axis=0), np.nan)
        half = stdtrit(df := self.units.df, (1 + confidence) / 2) * se
        limits = {"lower": means - half, "upper": means + half, "p": 2 * stdtr(df, -np.abs(means / se))}
        return {"estimate": means, "se": se} | limits | {"latent_sd": np.sqrt(variances / variances[0])}


def difference(restricted: Sandwich, general: Sandwich) -> RatioTest:
    """The scaled test of Satorra and Bentler (2001).

    In small samples its scaling may be negative. It is then taken at the general fit alone, as in Satorra (2000).
    """
    df = general.point.structure.size - restricted.point.structure.size
    scaling = (general.effective - restricted.effective) / df
    if not scaling > 0:
        scaling = (general.effective_at(general.labels) - general.effective_at(restricted.labels)) / df
    return RatioTest(max(2 * (general.point.value - restricted.point.value), 0), df, scaling if scaling > 0 else np.nan)
