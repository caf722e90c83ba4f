"""`estimate`: what a population's mean is, and its share at each level."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from scalegauge.data import Codes
from scalegauge.numerics.parallel import workers
from scalegauge.options import Data, FileOptions, Names, Numbers, from_arguments
from scalegauge.results import Result
from scalegauge.verbs.estimate.request import Request
from scalegauge.verbs.wrapper import verb


@verb
def estimate(
    data: Data,
    *,
    outcome: Names = None,
    calibration: Any = None,
    by: Names = None,
    cross: bool = False,
    cuts: Numbers = None,
    cut_scores: Numbers = None,
    labels: Names = None,
    quantiles: Numbers = None,
    shares: bool = False,
    pool: bool = False,
    weights: str | None = None,
    strata: Names = None,
    psu: str | None = None,
    fpc: str | None = None,
    census: bool = False,
    lonely_psu: Literal["refuse", "adjust", "average", "certainty"] = "refuse",
    replication: Literal["jk1", "jkn", "jk2", "jk2-full", "brr", "fay", "sdr", "bootstrap"] | None = None,
    replicate_weights: Names = None,
    replicate_scale: Numbers = None,
    jackknife_zones: Names = None,
    fay: float | None = None,
    cells: Names = None,
    propensity: Names = None,
    classes: int | None = None,
    rake: Mapping[str, Sequence[str] | Mapping[Any, float]] | None = None,
    trim: float | None = None,
    person: str | None = None,
    long: Names = None,
    self_report: Mapping[str, str] | None = None,
    plausible_values: int = 0,
    missing_codes: Codes = None,
    confidence: float = 0.95,
    seed: int = 1,
    jobs: int = 1,
    scheduler: str | None = None,
    **file: Unpack[FileOptions],
) -> Result:
    """Estimate a population's mean and its share at each level, allowing for the design and for non-response.

    Args:
        outcome: The columns to estimate. A row where one is blank is a non-respondent for it.
        calibration: Estimate the trait behind the items instead, on this calibration: a saved file or, in Python,
            the result of calibrate.
        by: Columns whose subgroups are estimated and compared, one column at a time.
        cross: Make the subgroups from the combinations of the --by columns.
        cuts: Cut points between levels: values of the outcome, or logits. A value at a cut is in the level above.
        cut_scores: Cut points between levels, as expected totals over all the calibration's items, scored from 0.
        labels: Names for the levels, lowest first: one more than the cut points.
        quantiles: Also estimate the values below which these shares lie, such as 0.5 for the median.
        shares: Take the outcome's numbers as categories, and give the share of each.
        pool: The outcome's columns are plausible values of one score: pool them by Rubin's rules.
        strata: The column, or columns, that identify the strata.
        psu: The column of primary sampling units, such as schools. Their ids may repeat across strata.
        fpc: The column with the number of PSUs in each stratum's population, or with the sampling fraction.
        census: The file lists the whole population, non-respondents included, so there is no sampling error.
        lonely_psu: For a stratum with one PSU: refuse it; adjust (measure it from the mean of all PSUs, which errs
            on the large side); average (give it the other strata's mean variance); or certainty (it adds none).
        replication: Take standard errors from replicates of this kind. Without --replicate-weights or
            --jackknife-zones, jk1, jkn, brr and fay replicates are built from the strata and PSUs.
        replicate_weights: The columns of replicate weights, such as "W_FSTURWT*" in PISA with --replication fay.
        replicate_scale: The multiplier of each replicate's squared shift, where the method does not fix it: one
            number, or one for each replicate.
        jackknife_zones: The zone column, then the replicate code column (0 or 1), such as JKZONE JKREP in TIMSS.
        fay: Fay's factor for --replication fay. The default is 0.5, as in PISA.
        cells: Columns, known for non-respondents too, whose combinations are the non-response cells.
        propensity: Columns that predict who responds. Classes of the predicted chance are the non-response cells.
        classes: The number of propensity classes. The default is one for each 50 respondents, from 5 to 20.
        rake: Known margins, as counts, shares or percentages: COLUMN=LEVEL:VALUE,LEVEL:VALUE. In Python, also
            {column: {level: value}}.
        trim: Cap the final weights at this multiple of their mean. Their sum, and any margins, still hold.
        person: The column that identifies the units, if it is not the calibration's.
        self_report: FACET=LEVEL: the mode whose bias the step-by-step correction shows. The default is found from
            a calibration with a two-level facet that has a reference level.
        plausible_values: The number of plausible values to draw for each unit. --scores saves them.
    """
    request = from_arguments(Request, locals())
    with workers(jobs, scheduler):
        if calibration is None:
            from scalegauge.verbs.estimate.observed import observed_result

            return observed_result(data, request)
        from scalegauge.verbs.estimate.latent_result import latent_result

        return latent_result(data, request)
