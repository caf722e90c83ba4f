"""What a posterior adds: its diagnostics, its draws, and its sentences."""

from collections.abc import Iterator
from dataclasses import asdict

import pandas as pd

from scalegauge.composite.bayes.settings import DEFAULT_PRIORS, DF, Sampler
from scalegauge.results import Draws, Section
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.words import count, decimal, listing

MOST_UNDERSTATED = 1.25  # a robust standard error, against the posterior standard deviation


def posterior(case: Case) -> Part:
    if not (found := case.analysis.posteriors):
        return Part()
    likeliest, first = case.analysis.frequentist, found.models[0]
    table = pd.DataFrame(
        {"name": name, "mean": found.draws[name].mean()}
        | asdict(found.mixing[name])
        | {"ml_estimate": own.estimate, "ml_lower": own.lower, "ml_upper": own.upper}
        for name, own in likeliest.items()
        if name in found.draws
    ).astype({"ess_bulk": int, "ess_tail": int})
    brief = ("name", "r_hat", "ess_bulk", "ess_tail", "ml_estimate", "ml_lower", "ml_upper")
    verdict = (
        f"The chains converged: R-hat was at most {table['r_hat'].max():.3f}, every coefficient had at least "
        f"{table[['ess_bulk', 'ess_tail']].min(axis=None):,} effective draws, and "
        f"{count(found.divergences, 'draw') if found.divergences else 'no draw'} diverged"
    )
    others = listing((name for name in likeliest if name not in found.draws), most=20, quote=False)
    subject, methods = f"Apart from {others}, these" if others else "These", [_priors(found.sampler, case.coverage)]
    methods += [
        "Alpha, the ICCs and any generalizability coefficients took the covariances that each draw implies."
    ] * bool(found.implied)
    methods += [f"Free correlations had an LKJ prior with shape {found.priors.correlation:g}."] * bool(
        case.analysis.point.structure.is_covariance.any()
    )
    return Part(
        sections=[
            Section("posterior", "The sampler's diagnostics, and the maximum likelihood estimates", table, brief=brief)
        ],
        findings=[
            f"{subject} are posterior medians with credible intervals. {verdict}.",
            *_too_narrow(case),
        ],
        cautions=[
            "The other tables, the advice on design and any note on a bound describe the maximum likelihood fit."
        ],
        methods=methods,
        results=[f"{verdict} (Vehtari et al., 2021)."],
        provenance={"sampler": found.record()},
        draws=[Draws(case.scale.items, found.draws | first.items, first.chains.statistics)],
    )


def _too_narrow(case: Case) -> Iterator[str]:
    # Near a bound the two kinds of interval differ for other reasons than the answers' distribution.
    likeliest, sampled = case.analysis.frequentist, case.analysis.coefficients
    narrow = [
        name
        for name, own in likeliest.items()
        if own.se > MOST_UNDERSTATED * sampled[name].se and 0 < own.lower < own.upper < 1
    ]
    if narrow:
        yield (
            f"For {listing(narrow, most=12, quote=False)}, the posterior is clearly narrower than the robust interval. "
            "Unless your priors explain the difference, quote the robust one, from the table posterior."
        )
    apart = [
        f"{name} ({decimal(sampled[name].estimate, 3)} against {decimal(own.estimate, 3)})"
        for name, own in likeliest.items()
        if own.estimate > 0 and not sampled[name].lower - 0.005 <= own.estimate <= sampled[name].upper + 0.005
    ]
    if apart:
        yield f"The posterior differs from the maximum likelihood estimate for {listing(apart, quote=False)}."


def _priors(sampler: Sampler, coverage: str) -> str:
    scales = DEFAULT_PRIORS | dict(sampler.priors)

    def scale_of(kind: str) -> str:
        others = [
            f"{value:g} at the level '{name.partition('_')[2]}'"
            for name, value in scales.items()
            if name.startswith(f"{kind}_")
        ]
        return f"{scales[kind]:g}" + f", but {listing(others, quote=False)}," * bool(others)

    return (
        f"The coefficients of the factor model were posterior medians with equal-tailed {coverage} credible "
        f"intervals, from {sampler.chains} chains of {sampler.draws:,} draws of the no-U-turn sampler (Hoffman & "
        "Gelman, 2014) in nutpie, started around those fits. On the standardised items, standard deviations had "
        f"half-t priors on {DF} degrees of freedom (Gelman, 2006) with scale {scale_of('factor')} for factors and "
        f"{scale_of('residual')} for residuals; means had normal priors with SD {scales['mean']:g}, and the direction "
        "of the loadings a uniform prior."
    )
