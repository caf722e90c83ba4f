"""`reliability`: how reliable is my sum score, at each level at which I use it?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

from scalegauge.composite.models import Construct
from scalegauge.composite.uncertainty import IntervalMethod, Intervals
from scalegauge.data import Codes, load, stack_occasions
from scalegauge.data.answers import AnswerOptions
from scalegauge.errors import InputError
from scalegauge.files import FilePath, checked_target
from scalegauge.numerics.parallel import workers
from scalegauge.options import Data, FileOptions, Names, Numbers, as_list
from scalegauge.results import Result
from scalegauge.verbs.reliability.request import Request, clusters_of, sampler_of
from scalegauge.verbs.reliability.several import analyse_scales
from scalegauge.verbs.wrapper import verb


@verb
def reliability(
    data: Data,
    *,
    items: Names = None,
    cluster: Names = None,
    time: Names = None,
    reverse: Names = None,
    construct: Construct = "individual",
    nuisance_icc: float | None = None,
    ordinal: bool = False,
    checks: bool = False,
    correlated: Names = None,
    scales: Mapping[str, Sequence[str]] | None = None,
    subscales: Mapping[str, Sequence[str]] | None = None,
    by: Names = None,
    invariance: str | None = None,
    item_weights: Numbers = None,
    average: bool = False,
    min_answered: int | None = None,
    weights: str | None = None,
    missing: Literal["fiml", "listwise"] = "fiml",
    unbounded: bool = False,
    interval: IntervalMethod = "monte-carlo",
    confidence: float = 0.95,
    replicates: int = 1000,
    target: float = 0.7,
    bayes: bool = False,
    priors: Mapping[str, float] | None = None,
    draws: int | None = None,
    chains: int | None = None,
    save_draws: FilePath | None = None,
    long: Names = None,
    person: Names = None,
    wide: str | None = None,
    levels: Names = None,
    key: Names = None,
    recode: Mapping[Any, Any] | None = None,
    missing_codes: Codes = None,
    seed: int = 1,
    jobs: int = 1,
    scheduler: str | None = None,
    **file: Unpack[FileOptions],
) -> Result:
    """How reliable is a sum score, at each level at which it is used?

    Without a cluster: alpha, omega and coefficient H. With one: alpha and omega of the raw score, of the cluster
    mean and of the centred score (Lai, 2021). Where one factor does not do, omega is that of as many as the data need.

    Args:
        cluster: The column that says which school, team or person a row belongs to. Two columns, the outer first,
            give three nested levels.
        time: The column or columns that say on which occasion a person answered, for diaries.
        construct: What the scale measures: a trait of individuals, one that exists only within clusters, one that a
            cluster's members share, or a shared one beside a nuisance trait of individuals.
        nuisance_icc: For a shared-configural construct: the ICC of the nuisance trait, which the data cannot tell.
        ordinal: Treat the answers as ordered categories, under a probit factor model.
        checks: Also test the model: its fit, the largest residual correlations, and equal loadings across levels.
        correlated: Pairs of items whose residuals may correlate, written q1,q2. Their covariance counts as error.
        scales: Several scales in one table, as NAME=item,item,... in the place of --items.
        subscales: The parts of the total, as NAME=item,item,... Each gets a factor and its own reliability.
        by: Columns whose groups are each analysed on their own, in one table.
        invariance: The column of groups in which to test that the scale works alike, and to compare its latent means.
        item_weights: The items' weights in the composite, in the order of the items. Negative ones give a
            difference score.
        average: Make each score the mean of the items, not their sum.
        min_answered: The fewest answers for which a row gets a score; half of the items unless given.
        missing: Use every answer, by full-information maximum likelihood or with --ordinal by EM; or only the
            complete rows.
        unbounded: Let estimated variances be negative, as lavaan does.
        interval: How the intervals are made. The bootstrap resamples whole clusters, or persons.
        replicates: The number of bootstrap samples.
        target: The reliability for which the notes say how large a design would have to be.
        bayes: Sample the posterior of the coefficients, by Hamiltonian Monte Carlo.
        priors: With --bayes: the priors' scales in item SDs, as KEY=VALUE for mean, factor, residual or one level's
            (factor_between); and correlation, the LKJ shape.
        draws: With --bayes: the draws kept from each chain; 1,000 unless given.
        chains: With --bayes: the number of chains; 4 unless given.
        save_draws: With --bayes: a netCDF file (.nc) for the draws, which ArviZ opens. Needs the extra 'bayes'.
        person: The columns that say who answered. With --long they tell one set of answers from another; in a diary
            they may take the place of --cluster.
        wide: For a diary with a column for each item and occasion: the pattern of their names, such as
            '{item}_d{time}'.
    """
    cluster = clusters_of(as_list(cluster), as_list(person), bool(as_list(time) or wide), bool(as_list(long)))
    if wide is not None:
        if as_list(long) or as_list(time):
            raise InputError("--wide reads the occasions from the column names. Leave out --long and --time.")
        in_file = None if f"{{{invariance}}}" in wide else invariance
        diary = stack_occasions(load(data, [wide, cluster, by, in_file, weights], missing_codes, **file), wide)
        data, cluster, time, file = diary.table, as_list(cluster) or diary.person, diary.time, {}
        items = items if scales or as_list(items) else diary.items
    request = Request(
        cluster=as_list(cluster),
        time=as_list(time),
        construct=construct,
        nuisance_icc=nuisance_icc,
        ordinal=ordinal,
        checks=checks,
        correlated=as_list(correlated),
        subscales={str(name): as_list(own) for name, own in (subscales or {}).items()},
        by=as_list(by),
        invariance=invariance,
        item_weights=as_list(item_weights),
        average=average,
        min_answered=min_answered,
        weights=weights,
        listwise=missing == "listwise",
        bounded=not unbounded,
        intervals=Intervals(interval, confidence, replicates, seed),
        target=target,
        bayes=sampler_of(bayes, priors, draws, chains, save_draws),
    )
    named = request.scales(items, scales)
    keys = [*request.cluster, *request.time, *as_list(person), *request.by, *as_list(invariance)]
    table = load(
        data, [long or [item for own in named.values() for item in own], *keys, weights], missing_codes, **file
    )
    if save_draws:
        checked_target(save_draws, table.paths)
    with workers(jobs, scheduler):
        scoring = AnswerOptions(reverse=reverse, levels=levels, missing_codes=missing_codes, key=key, recode=recode)
        result = analyse_scales(table, named, request, scoring | {"long": long, "keys": keys})
    provenance = {**result.provenance, "seed": seed}
    cautions = table.notes + result.cautions
    result = replace(result, cautions=cautions, labels=table.labels, inputs=table.paths, provenance=provenance)
    if save_draws:
        result.save_draws(save_draws)
    return result
