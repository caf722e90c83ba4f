"""`calibrate`: how hard is each item, how biased each rater, where does each person stand, and does the model fit?"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from scalegauge.data import Codes, load
from scalegauge.files import FilePath, checked_target
from scalegauge.irt.measurement import Measure
from scalegauge.irt.parameters import Model
from scalegauge.numerics.parallel import workers
from scalegauge.options import Data, FileOptions, Names, Numbers, from_arguments
from scalegauge.verbs.calibrate.analysis import analyse
from scalegauge.verbs.calibrate.request import Request
from scalegauge.verbs.calibrate.result import describe
from scalegauge.verbs.calibrate.saved import CalibrationResult, open_calibration
from scalegauge.verbs.wrapper import verb


@verb
def calibrate(
    data: Data,
    *,
    items: Names = None,
    person: str | None = None,
    long: Names = None,
    reverse: Names = None,
    key: Names = None,
    recode: Mapping[Any, Any] | None = None,
    testlets: Mapping[str, Sequence[str]] | None = None,
    split: Mapping[str, str] | None = None,
    model: Model = "pcm",
    rating_scales: Mapping[str, Sequence[str]] | None = None,
    facets: Names = None,
    reference: Mapping[str, str] | None = None,
    covariates: Names = None,
    categorical: Names = None,
    cluster: str | None = None,
    weights: str | None = None,
    strata: str | None = None,
    psu: str | None = None,
    anchor: CalibrationResult | FilePath | None = None,
    anchored: Names = None,
    origin: Literal["persons", "items"] = "persons",
    rescale: Numbers = None,
    subscales: Mapping[str, Sequence[str]] | None = None,
    measure: Measure = "ml",
    plausible_values: int = 0,
    checks: bool = False,
    dif: Names = None,
    bias: Names = None,
    simulate_limits: int = 0,
    save: FilePath | None = None,
    levels: Names = None,
    missing_codes: Codes = None,
    confidence: float = 0.95,
    seed: int = 1,
    jobs: int = 1,
    scheduler: str | None = None,
    **file: Unpack[FileOptions],
) -> CalibrationResult:
    """How hard is each item, how biased each rater or mode, where does each person stand, and does the model fit?

    Fits a partial credit model, or one of its relatives, by marginal maximum likelihood.

    Args:
        person: The column that says whose answers a row holds. Without it, each row is a person.
        testlets: Items that depend on each other, as NAME=item,item,... Each group is summed into one item.
        split: ITEM=COLUMN gives the item its own steps in each group of that column, as a remedy for DIF.
        model: Partial credit, rating scale, generalized partial credit or graded response.
        rating_scales: For --model rsm: groups of items that each share a scale, as NAME=item,item,...
        facets: Columns that make answers harsher or more lenient, such as the rater or the mode of collection.
        reference: FACET=LEVEL sets that level to 0. Otherwise a facet's levels sum to 0.
        covariates: Columns on which persons really differ: a regression of their measures.
        categorical: Covariates whose numbers are labels of groups.
        cluster: The column that says which school or team a person belongs to, for a two-level model.
        strata: The column of sampling strata, for design-based standard errors.
        psu: The column of primary sampling units, for design-based standard errors.
        anchor: A saved calibration or a CSV file of published item parameters, whose values hold for the items and
            facet levels that it shares with the data.
        anchored: With --anchor: hold only these items, facets or FACET=LEVEL.
        origin: Where 0 lies: at the mean person, or at the mean item location as in Winsteps.
        rescale: A reporting scale, as two numbers: the value of 0 logits, and the points for each logit.
        subscales: Also measure each person on groups of items, as NAME=item,item,...
        checks: Add residual correlations, the first residual component, the most unexpected answers, category fit,
            the raters' agreement and centrality, and item and test information.
        dif: Columns that hold groups of persons: test whether single items are harder for one group.
        bias: Facets: test whether single items are harder at one of their levels.
        simulate_limits: How many data sets, such as 200, to simulate from the model for limits of infit and outfit.
        save: A JSON file for the calibration, which score and estimate can apply to other data.
    """
    given = locals().copy()
    anchors, anchor_paths = open_calibration(anchor, model) if anchor is not None else (None, ())
    request = from_arguments(Request, given | {"anchor": anchors})
    table = load(data, request.columns, missing_codes, **file)
    if save is not None:
        checked_target(save, (*table.paths, *anchor_paths))
    with workers(jobs, scheduler):
        result = describe(analyse(table, request), anchor_paths)
    if save is not None:
        result.save(save)
    return result
