"""What a posterior adds: its diagnostics, its draws, and its sentences."""

from dataclasses import asdict

import pandas as pd

from scalegauge.composite.bayes.settings import DEFAULT_PRIORS, DF, Sampler
from scalegauge.contents import Draws, Section
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.words import count, decimal, listing


def posterior(case: Case) -> Part:
    if not (found := case.analysis.posteriors):
        return Part()
    likeliest, quoted, first = case.analysis.frequentist, case.analysis.headline, found.models[0]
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
    sampled = "Omega, alpha and the related coefficients" if found.implied else "The one-factor model's coefficients"
    methods = [_sampling(found.sampler, sampled, case.coverage), _priors(found.sampler)]
    if case.analysis.point.structure.is_covariance.any():
        methods.append(f"Free correlations had an LKJ prior with shape {found.priors.correlation:g}.")
    if found.implied:
        methods.append("Alpha, the ICCs and any generalizability coefficients took each draw's implied covariances.")
    others = listing((name for name in likeliest if name not in found.draws), most=20, quote=False)
    subject = (f"Apart from {others}, the" if others else "The") if found.implied else "Only the one-factor model's"
    findings, unsampled = _against_likelihood(case), [own for own in quoted if quoted[own].name not in found.draws]
    if unsampled:
        why = "autocorrelation" if found.implied else "several factors or loadings that differ between levels"
        scores = listing((f"the {case.nouns[score]}" for score in unsampled), quote=False)
        findings.append(
            f"The quoted reliability of {scores} allows for {why}, and the sampled model does not. It is therefore "
            "the maximum likelihood estimate with its robust interval, and the priors do not touch it."
        )
        methods.append(f"The reliability of {scores}, which allowed for {why}, was not sampled.")
    caption = "The sampler's diagnostics, and the maximum likelihood estimates"
    return Part(
        sections=[Section("posterior", caption, table, brief=brief)],
        findings=findings,
        remarks=[f"{subject} coefficients are posterior medians with credible intervals. {verdict}."],
        cautions=["The other tables, and any note on a bound, describe the maximum likelihood fit."],
        methods=methods,
        results=[f"{verdict} (Vehtari et al., 2021)."],
        provenance={"sampler": found.record()},
        draws=[Draws(case.scale.items, found.draws | first.items, first.chains.statistics)],
    )


def _against_likelihood(case: Case) -> list[str]:
    """Where the priors, or the one factor that they belong to, move a coefficient beyond its interval."""
    sampled = case.analysis.coefficients
    apart = [
        f"{name} ({decimal(sampled[name].estimate, 3)} against {decimal(own.estimate, 3)})"
        for name, own in case.analysis.frequentist.items()
        if own.estimate > 0 and not sampled[name].lower - 0.005 <= own.estimate <= sampled[name].upper + 0.005
    ]
    text = f"The posterior differs from the maximum likelihood estimate for {listing(apart, quote=False)}."
    return [text] * bool(apart)


def _sampling(sampler: Sampler, sampled: str, coverage: str) -> str:
    return (
        f"{sampled} were then estimated by their posterior medians, with equal-tailed {coverage} credible intervals, "
        f"from {sampler.chains} chains of {sampler.draws:,} Hamiltonian Monte Carlo draws that started around the "
        "maximum likelihood fit. The draws were widened as far as the robust covariance of the sum score's variances "
        "exceeded that of normal theory (Müller, 2013)."
    )


def _priors(sampler: Sampler) -> str:
    scales = DEFAULT_PRIORS | dict(sampler.priors)

    def scale_of(kind: str) -> str:
        others = [
            f"{value:g} at the level '{name.partition('_')[2]}'"
            for name, value in scales.items()
            if name.startswith(f"{kind}_")
        ]
        return f"{scales[kind]:g}" + f", but {listing(others, quote=False)}," * bool(others)

    return (
        f"On the standardised items, standard deviations had half-t priors on {DF} degrees of freedom (Gelman, 2006) "
        f"with scale {scale_of('factor')} for factors and {scale_of('residual')} for residuals; means had normal "
        f"priors with SD {scales['mean']:g}, and the direction of the loadings a uniform prior."
    )
