"""The analysis of one trait, that of all the items or of a subscale. Each part is made when it is first needed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.errors import FitError
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.irt.source import Link
from scalegauge.survey import links
from scalegauge.survey.correction import correction_steps, self_report, visits_to_halve
from scalegauge.survey.design import Design, Domains
from scalegauge.survey.estimates import Estimate
from scalegauge.survey.evidence import Evidence, Linearised
from scalegauge.survey.functionals import EXPECTED, MEAN, SD, Wanted
from scalegauge.survey.latent import LatentEstimates, LatentEstimator
from scalegauge.survey.population import Conditioning, Distribution, Fitted, PopulationModel
from scalegauge.survey.refit import refitted, slopes_differ
from scalegauge.survey.shape import best_shape, components, densities
from scalegauge.survey.subgroups import Block, Columns, Grouping
from scalegauge.survey.trend import Drift, ShortForm, change, item_drift, subgroup_drifts
from scalegauge.survey.units import level_chances, plausible_values, posterior_moments
from scalegauge.survey.weighting import Weighting


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What all the scales share.

    Attributes:
        groupings: The population or subpopulation as a whole, then each set of subgroups.
        kinds: Codes (units,) that set a subpopulation apart from the other units.
        mode: The place of self-report among the effects.
        baseline: For data that are not the calibration's own: the covariates' means in its population.
    """

    design: Design
    weighting: Weighting
    known: Conditioning
    groupings: Sequence[Grouping]
    kinds: Sequence[Ints]
    mode: int | None
    baseline: Floats | None
    quantiles: Sequence[float]
    rescale: tuple[float, float] | None

    @cached_property
    def counted(self) -> Mask:
        return (self.weighting.final > 0) & (self.groupings[0].domains.codes == 0)

    def modelled(self, grouping: Grouping) -> list[Domains]:
        """The subgroups that get a distribution of their own, so that the estimates for `grouping` are not shrunk."""
        codes = Predictors.of(np.empty((len(self.counted), 0)), grouping.domains.codes, *self.kinds).kinds()
        return [Domains(codes, int(codes.max()) + 1)] if codes.any() else []


@dataclass(frozen=True)
class Scale:
    evidence: Evidence
    setting: Setting
    cuts: Linearised
    labels: Sequence[str]

    @cached_property
    def visited(self) -> Mask:
        """The units with answers that are no self-report."""
        mode, evidence = self.setting.mode, self.evidence
        return evidence.answered if mode is None else evidence.where(~evidence.responses.under(mode)).answered

    @cached_property
    def n_linking(self) -> int:
        return links.n_linking(self.evidence, self.setting.mode, self.setting.weighting.final)

    @property
    def link_mode(self) -> int | None:
        """Self-report's place, if these units show how it differs from the other mode."""
        return self.setting.mode if self.n_linking >= links.FEWEST_LINKING else None

    @cached_property
    def link(self) -> Link | None:
        return links.link_for(self.evidence, self.setting.mode, self.setting.weighting.final)

    def _as_normal(self, evidence: Evidence) -> Fitted:
        setting, start = self.setting, Distribution.calibrated(evidence.instrument.parameters, self.link)
        return PopulationModel(evidence, setting.known, setting.weighting.final, start.form.mode).fit(start)

    @cached_property
    def _normal(self) -> Fitted:
        return self._as_normal(self.evidence)

    @cached_property
    def _held(self) -> Fitted:
        return best_shape(self._normal)

    @cached_property
    def slopes_differ(self) -> bool:
        return slopes_differ(self._held, self.setting.weighting.final)

    @cached_property
    def _best(self) -> tuple[Fitted, Linearised]:
        """The best shape, on the calibrated items or on refitted ones, and the cuts on its scale."""
        evidence, setting = self.evidence, self.setting
        given = evidence, setting.known.covariates, setting.weighting.final, setting.design
        if self.slopes_differ and (own := refitted(*given)):
            with suppress(FitError):
                if cuts := self._cuts_on(own):
                    return best_shape(self._as_normal(own)), cuts
        return self._held, self.cuts

    def _cuts_on(self, own: Evidence) -> Linearised | None:
        if not self.labels:
            return self.cuts
        totals = self.evidence.instrument.expected(own.items, self.cuts.values)[0]
        return own.instrument.measures_of(own.items, totals.values)

    @property
    def _shaped(self) -> Fitted:
        return self._best[0]

    @property
    def refit(self) -> Parameters | None:
        instrument = self._shaped.model.evidence.instrument
        return None if instrument is self.evidence.instrument else instrument.parameters

    def _with_subgroups(self, fitted: Fitted, groupings: Sequence[Grouping]) -> Fitted:
        if not (subgroups := [own for each in groupings for own in self.setting.modelled(each)]):
            return fitted
        model, known = fitted.model, replace(self.setting.known, subgroups=subgroups)
        return PopulationModel(model.evidence, known, self.setting.weighting.final, model.mode).fit(fitted.distribution)

    def _estimator(self, fitted: Fitted, groupings: Sequence[Grouping]) -> LatentEstimator:
        return LatentEstimator(self._with_subgroups(fitted, groupings), self.setting.design, self.setting.weighting)

    def _is_shared(self, grouping: Grouping) -> bool:
        """Whether it enters the fit of the whole, which is then the weighted mean of its subgroups.

        With more subgroups than units in each, their errors would add up to a bias in the whole's SD.
        """
        return grouping.domains.count**2 <= (self.evidence.answered & self.setting.counted).sum()

    @cached_property
    def shared(self) -> Sequence[Grouping]:
        return list(filter(self._is_shared, self.setting.groupings[1:]))

    def _by_grouping(self, fitted: Fitted, shared: LatentEstimator, wanted: Wanted) -> list[LatentEstimates]:
        return [
            (shared if self._is_shared(each) else self._estimator(fitted, [each])).estimate(each.domains, wanted)
            for each in self.setting.groupings
        ]

    @cached_property
    def overall(self) -> LatentEstimator:
        return self._estimator(self._shaped, self.shared) if self.shared else self._ungrouped

    @cached_property
    def _ungrouped(self) -> LatentEstimator:
        """For each unit's own posterior, which must not depend on the subgroups that were asked for."""
        return self._estimator(self._shaped, self.setting.groupings[:1])

    @cached_property
    def found(self) -> list[LatentEstimates]:
        """For each grouping."""
        return self._by_grouping(self._shaped, self.overall, Wanted(self._best[1], self.labels, self.setting.quantiles))

    @cached_property
    def blocks(self) -> list[Block]:
        found, changes = [each.estimates for each in self.found], [list[Estimate]()] * len(self.found)
        if (baseline := self.setting.baseline) is not None and self.drift:
            drifts = [[self.drift], *(self._drifts(self.drift, place) for place in range(1, len(found)))]
            changes = [
                [change(each, self.evidence.instrument, baseline, own, self.short_form)]
                for each, own in zip(self._as_calibrated, drifts, strict=True)
            ]
        return list(map(self._block, self.setting.groupings, found, changes))

    def _block(self, grouping: Grouping, estimates: list[Estimate], changes: Sequence[Estimate] = ()) -> Block:
        estimates = [*estimates, *changes]
        if rescale := self.setting.rescale:
            estimates.append(estimates[MEAN].rescaled("scaled_mean", *rescale))
            estimates += [each.rescaled(f"scaled_{each.name}", 0, rescale[1]) for each in (estimates[SD], *changes)]
        return Block(grouping, estimates, grouping.domains.sums(self.evidence.answered & self.setting.counted))

    @cached_property
    def _as_calibrated(self) -> list[LatentEstimates]:
        """With a normal trait, as the calibration's own mean was found: a change must compare like with like."""
        if self._shaped is self._normal:
            return self.found
        shared = self._estimator(self._normal, self.shared or self.setting.groupings[:1])
        return self._by_grouping(self._normal, shared, Wanted(self.cuts))

    @cached_property
    def short_form(self) -> ShortForm:
        return ShortForm.of(self._normal, self._shaped is self._normal)

    @cached_property
    def drift(self) -> Drift | None:
        if self.setting.baseline is None:
            return None
        found = self._drift_in(0, 0)
        return found.beside(self.evidence.instrument.parameters, self.refit) if self.refit else found

    def _drifts(self, overall: Drift, place: int) -> list[Drift]:
        sizes = self.setting.groupings[place].domains.sums(self.evidence.answered & self.setting.counted)
        return subgroup_drifts(overall, sizes, partial(self._drift_in, place))

    def _drift_in(self, place: int, group: int) -> Drift:
        """In one subgroup of the grouping at that `place`."""
        setting, gradient = self.setting, self._as_calibrated[place].mean_gradients[group]
        weights = setting.weighting.final * (setting.counted & (setting.groupings[place].domains.codes == group))
        return item_drift(self.evidence, weights, setting.design, self.link_mode, gradient)

    @cached_property
    def steps(self) -> list[Block]:
        """The correction's steps, each as the one subgroup of a block."""
        setting, blocks = self.setting, []
        predicted = bool(setting.known.cells or self.shared) or setting.known.covariates.any()
        is_linked = self.link is not None and self.link.mode == setting.mode
        for step in correction_steps(self.evidence, setting.mode, setting.counted, bool(predicted)):
            wanted = Wanted(self._best[1], self.labels, (), step.left_in, step.as_reported and is_linked)
            domains = setting.groupings[0].domains.within(step.units)
            found = self.overall.estimate(domains, wanted)
            blocks.append(self._block(Grouping("", (step.name,), domains), found.estimates))
        return blocks

    @cached_property
    def self_report(self) -> Block | None:
        """How self-report differs from the other mode, if these units show it."""
        if self.link_mode is None:
            return None
        estimates = self_report(self.overall, self.link_mode, self.n_linking)
        return Block(self.setting.groupings[0], estimates, np.array([self.n_linking]))

    @cached_property
    def visits_alone(self) -> Block | None:
        """Without any self-report, and so without a model of it."""
        if self.link_mode is None:
            return None
        evidence = self.evidence.where(~self.evidence.responses.under(self.link_mode))
        if not evidence.bounds(self.setting.counted):
            return None
        setting = replace(self.setting, groupings=self.setting.groupings[:1], mode=None, baseline=None, quantiles=())
        with suppress(FitError):  # a check must not stop the estimates
            return replace(self, evidence=evidence, setting=setting).blocks[0]
        return None

    @property
    def visits_to_halve(self) -> int | None:
        """How many visits in all would halve the expected score's interval. None if no number would."""
        found, units = self.found[0], int((self.setting.weighting.final > 0).sum())
        pulls = found.pulls[self.visited & (self.setting.weighting.final > 0)]
        return visits_to_halve(float(found.estimates[EXPECTED].spread.variances[0]), pulls, units)

    @cached_property
    def components(self) -> Floats:
        return components(self.overall.fitted, self.setting.weighting.final * self.setting.counted)

    @cached_property
    def posterior_moments(self) -> Floats:
        """(2, units): the means and SDs."""
        own = self._ungrouped
        return posterior_moments(own.population, own.model.evidence)[:, own.model.profile]

    def densities(self, most: int) -> Columns:
        return densities(self.blocks[:2], self.found, self._shaped.model.evidence, most)

    @cached_property
    def chances(self) -> Floats:
        """Units x levels."""
        return level_chances(self._ungrouped.population, self._best[1].values)[self._ungrouped.model.profile]

    def plausible_values(self, count: int, seed: int) -> Floats:
        groupings = self.setting.groupings
        return plausible_values(self._with_subgroups(self._shaped, groupings[1:] or groupings), count, seed)
