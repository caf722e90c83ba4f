"""--bayes: posterior coefficients in the place of an analysis's own, with their diagnostics and draws."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.composite.analysis import Target
from scalegauge.composite.bayes.layout import falls_into_blocks
from scalegauge.composite.bayes.posterior import Posterior, sample_posterior
from scalegauge.composite.bayes.settings import Sampling
from scalegauge.composite.sample import Sample
from scalegauge.composite.structure import Structure
from scalegauge.data import limits
from scalegauge.errors import InputError
from scalegauge.inference.intervals import Estimate
from scalegauge.results import Draws, Result, Section
from scalegauge.verbs.reliability.bayes_options import priors_for
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.words import count, decimal, listing

MOST_PARAMETERS = 1_000
MOST_NUMBERS = 30_000_000  # draws times parameters
MOST_UNDERSTATED = 1.25  # a robust standard error, against the posterior standard deviation


class Bayes:
    """Samples each factor model among `targets`. The first also serves the coefficients of the saturated model.

    Attributes:
        estimates: Those given, in their order, with the posterior's in the place of each that a target defines.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        estimates: Sequence[Estimate],
        levels: Sequence[str],
        scale: Scale,
        request: Request,
    ) -> None:
        assert request.bayes is not None
        self.sampling, self.levels, self.scale = request.bayes, levels, scale
        self.priors = priors_for(self.sampling.priors, levels)
        models = _by_model(targets)
        _check_model(models[0][0].fit.point.structure, self.sampling)
        _refuse_idle_priors(models[0][0].fit.point.structure, self.sampling, levels)
        self.posteriors = [sample_posterior(own, self.priors, self.sampling, request.seed) for own in models]
        self.implied = [name for each in targets if not each.fit.point.structure.factors for name in each.formulas]
        source = {name: posterior for posterior in self.posteriors for name in posterior.coefficients}
        self.likeliest = {each.name: each for each in estimates if each.name in source}
        self.sampled = {name: source[name].estimate(name, request.confidence) for name in self.likeliest}
        self.mixing = {name: source[name].diagnostics.coefficients[name] for name in self.likeliest}
        self.draws = {name: source[name].coefficients[name] for name in self.likeliest}
        self.estimates = [self.sampled.get(each.name, each) for each in estimates]
        self.divergences = sum(posterior.diagnostics.divergences for posterior in self.posteriors)

    def added_to(self, result: Result) -> Result:
        """`result`, which was written from `estimates`, with what a posterior adds to it."""
        sections = list(result.sections)
        place = [section.name for section in sections].index("coefficients")
        others = [name for name in sections[place].frame["name"] if name not in self.sampled]
        caption = f"{sections[place].caption} of the posterior"
        if others:
            caption += f" (not for {listing(others, quote=False)})"
        sections[place] = replace(sections[place], caption=caption)
        sections.insert(place + 1, self._table())
        variables = self.draws | dict(_item_parameters(self.posteriors[0], self.scale, self.levels))
        verdict = self._verdict()
        subject = f"Apart from {listing(others, quote=False)}, these" if others else "These"
        finding = f"{subject} are posterior medians with credible intervals. {verdict}."
        return replace(
            result,
            title=f"{result.title} (Bayesian)",
            sections=tuple(sections),
            findings=(*result.findings, finding, *self._too_narrow()),
            cautions=(*self._cautions(others), *result.cautions),
            methods=f"{result.methods} {self._sources(others)}{verdict} (Vehtari et al., 2021).",
            provenance={**result.provenance, "sampler": self._record()},
            draws=(Draws(self.scale.items, variables, self.posteriors[0].chains.statistics),),
        )

    def _table(self) -> Section:
        rows = [
            {"name": name, "mean": self.draws[name].mean()}
            | asdict(self.mixing[name])
            | {"ess_bulk": int(self.mixing[name].ess_bulk), "ess_tail": int(self.mixing[name].ess_tail)}
            | {"ml_estimate": likeliest.estimate, "ml_lower": likeliest.lower, "ml_upper": likeliest.upper}
            for name, likeliest in self.likeliest.items()
        ]
        caption = "The sampler's diagnostics, and the maximum likelihood estimates"
        brief = ("name", "r_hat", "ess_bulk", "ess_tail", "ml_estimate", "ml_lower", "ml_upper")
        return Section("posterior", caption, pd.DataFrame(rows), brief=brief)

    def _verdict(self) -> str:
        r_hat = max(each.r_hat for each in self.mixing.values())
        effective = int(min(min(each.ess_bulk, each.ess_tail) for each in self.mixing.values()))
        return (
            f"The chains converged: R-hat was at most {r_hat:.3f}, every coefficient had at least {effective:,} "
            f"effective draws, and {count(self.divergences, 'draw') if self.divergences else 'no draw'} diverged"
        )

    def _sources(self, others: Sequence[str]) -> str:
        sentences = []
        if others:
            sentences.append(
                f"The posterior does not cover {listing(others, quote=False)}, whose intervals are robust."
            )
        if self.implied:
            sentences.append(
                f"In the posterior, {listing(self.implied, most=12, quote=False)} took the covariances that each draw "
                "of the factor model implies."
            )
        structure = self.posteriors[0].structure
        if (structure.row != structure.column).any():
            sentences.append(f"Free correlations had an LKJ prior with shape {self.priors.correlation:g}.")
        return "".join(f"{sentence} " for sentence in sentences)

    def _cautions(self, others: Sequence[str]) -> Iterator[str]:
        yield (
            f"Only the coefficients{f' other than {listing(others, quote=False)}' if others else ''} come from the "
            "posterior. The other tables, the advice on design and any note on a bound describe the maximum "
            "likelihood fit."
        )
        if self.divergences:
            yield f"{count(self.divergences, 'draw')} diverged even with short steps: too few to move an interval."
        apart = [
            f"{name} ({decimal(self.sampled[name].estimate, 3)} against {decimal(likeliest.estimate, 3)})"
            for name, likeliest in self.likeliest.items()
            if name in self.implied and _stands_apart(self.sampled[name], likeliest.estimate)
        ]
        if apart:
            yield (
                f"The posterior, which assumes the factor model, differs from the items' own covariances for "
                f"{listing(apart, quote=False)}. Quote the second figure, which is in the table posterior."
            )

    def _too_narrow(self) -> Iterator[str]:
        # Near a bound the two kinds of interval differ for other reasons than the answers' distribution.
        narrow = [
            name
            for name, likeliest in self.likeliest.items()
            if likeliest.se > MOST_UNDERSTATED * self.sampled[name].se and 0 < likeliest.lower < likeliest.upper < 1
        ]
        if narrow:
            yield (
                f"For {listing(narrow, most=12, quote=False)}, the posterior is clearly narrower than the robust "
                "interval in the table posterior. It assumes normal answers that vary equally for everyone, and these "
                "may not. Unless your priors explain the difference, quote the robust interval."
            )

    def _record(self) -> dict[str, object]:
        return {
            "nutpie": version("nutpie"),
            "chains": self.sampling.chains,
            "draws": self.sampling.draws,
            "priors": {
                "mean": self.priors.mean,
                "factor": dict(zip(self.levels, self.priors.factor.tolist(), strict=True)),
                "residual": dict(zip(self.levels, self.priors.residual.tolist(), strict=True)),
                "correlation": self.priors.correlation,
            },
            "divergences": self.divergences,
            "largest_parameter_r_hat": max(each.diagnostics.parameter_r_hat for each in self.posteriors),
            "tuning": [asdict(each.chains.tuning) for each in self.posteriors],
        }


def _by_model(targets: Sequence[Target]) -> list[list[Target]]:
    """The targets of each factor model. Those of the saturated model come last in the first."""
    models: dict[bytes, list[Target]] = {}
    for target in targets:
        if target.fit.point.structure.factors:
            models.setdefault(target.fit.parameters.tobytes(), []).append(target)
    first, *others = models.values()
    return [first + [each for each in targets if not each.fit.point.structure.factors], *others]


def _check_model(structure: Structure, sampling: Sampling) -> None:
    size = structure.n_items + structure.size
    limits.at_most(MOST_PARAMETERS, size, "parameters for --bayes", "Analyse fewer items, or leave out --bayes.")
    limits.at_most(MOST_NUMBERS // (size * sampling.chains), sampling.draws, "draws of this model", "Lower --draws.")
    if not falls_into_blocks(structure.free):
        raise InputError(
            "With --bayes, items that share a partner in --correlated must be paired with each other too: q1,q2 and "
            "q2,q3 need q1,q3. Add the missing pairs, or leave out --bayes."
        )


def _refuse_idle_priors(structure: Structure, sampling: Sampling, levels: Sequence[str]) -> None:
    idle = {f"factor_{levels[level]}": f"no factor at the level '{levels[level]}'" for level in structure.saturated}
    if (structure.row == structure.column).all():
        idle["correlation"] = "no free correlations"
    for name in sampling.priors:
        if name in idle:
            raise InputError(f"This model has {idle[name]}, so --priors {name} would change nothing. Leave it out.")


def _stands_apart(posterior: Estimate, likeliest: float) -> bool:
    """Outside the interval, by enough to show in two decimals. A negative estimate is one that no posterior has."""
    is_outside = not posterior.lower <= likeliest <= posterior.upper
    return is_outside and likeliest > 0 and abs(posterior.estimate - likeliest) > 0.005


def _item_parameters(posterior: Posterior, scale: Scale, levels: Sequence[str]) -> Iterator[tuple[str, Floats]]:
    """Draws in the items' own units, named as the columns of the `items` table."""
    structure, sample = posterior.structure, Sample.of(scale.values)
    suffixes = [f"_{level}" if len(levels) > 1 else "" for level in levels]
    means, own = np.split(posterior.parameters, [structure.n_items], axis=2)
    yield "item_mean", sample.centre + sample.scale * means
    for factor, (loadings, variances) in zip(structure.factors, structure.factor_values(own.T), strict=True):
        for level, variance in zip(factor.levels, variances, strict=True):
            name = f"{'' if factor.is_true_score else 'nuisance_'}loading{suffixes[level]}"
            yield name, np.sqrt(variance.T)[:, :, None] * loadings.T * sample.scale
    entries = own[:, :, : structure.n_entries] * sample.scale[structure.row] * sample.scale[structure.column]
    for level, suffix in enumerate(suffixes):
        here, is_saturated = structure.level == level, level in structure.saturated
        diagonal = structure.row == structure.column
        yield f"{'variance' if is_saturated else 'residual'}{suffix}", entries[:, :, here & diagonal]
        for place in [] if is_saturated else np.flatnonzero(here & ~diagonal):
            yield f"covariance{suffix}_{structure.row[place] + 1}_{structure.column[place] + 1}", entries[:, :, place]
