"""A simulated census of job centres: inflated self-reports, non-response, and a few site visits."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.contents import Section
from scalegauge.errors import InputError
from scalegauge.results import Result
from scalegauge.simulate.example import Example
from scalegauge.simulate.questionnaire import draw_scores, partial_credit

DOMAINS = {"physical": -0.4, "communication": 0.1, "programmatic": 0.5}  # how hard each is, in logits
CUT_SCORES = (24, 42)
LEVELS = ("not accessible", "partly accessible", "fully accessible")

# In each domain, the odd items are answered from 1 to 4 and the even ones 0 or 1.
_STEPS = {
    f"{domain}_{number}": hardness + offset + (np.array([-0.9, 0.0, 0.9]) if number % 2 else np.zeros(1))
    for domain, hardness in DOMAINS.items()
    for number, offset in enumerate([-0.6, 0.9, 0.3, -1.1, 0.0, 0.5, -0.3, -0.5, 0.6, 0.2], 1)
}


def mean_item_location(domain: str = "") -> float:
    return float(np.mean([steps.mean() for item, steps in _STEPS.items() if item.startswith(domain)]))


def job_centres(
    n_centres: int = 2542,
    visits: int = 100,
    *,
    response_rate: float = 0.6,
    inflation: float | Sequence[float] = 0.6,
    inflation_slope: float = 0.0,
    inflation_sd: float = 0.0,
    shape: Callable[[np.random.Generator, int], Floats] = np.random.Generator.standard_normal,
    correlation: float = 1.0,
    respondent_gap: float = 0.5,
    urban_gap: float = 0.3,
    seed: int | Sequence[int] = 1,
) -> pd.DataFrame:
    """Simulate a web row for each centre, blank if it did not respond, and a row for each site visit.

    There are ten items in each of three domains. A web form holds 24 of them, and a visit all 30. The column
    `true_measure` is the truth that no real study has, with one more for each domain if they differ. `true_values`
    sums it up.

    Args:
        n_centres: The number of centres.
        visits: How many of them, drawn at random, get a site visit.
        response_rate: The chance that a centre answers on the web.
        inflation: How much higher a centre stands by its own report than on a visit, in logits. One number, or one for
            each domain.
        inflation_slope: How much that changes for each logit of its true standing: negative if the weak inflate more.
        inflation_sd: How much it varies between centres that stand alike.
        shape: Draws the centres' standing, given a generator and their number.
        correlation: That between the domains, if `shape` has an SD of 1.
        respondent_gap: How much higher the responding centres really stand, in logits.
        urban_gap: How much higher the urban centres really stand, in logits.
        seed: The seed of the random numbers.
    """
    if not (0 <= visits <= n_centres and 0 < response_rate <= 1 and 0 <= correlation <= 1):
        raise InputError(
            f"visits lies from 0 to n_centres, and response_rate (above 0) and correlation up to 1; they are "
            f"{visits}, {response_rate} and {correlation}."
        )
    rng = np.random.default_rng(seed)
    urban, responded = (rng.random((2, n_centres)) < [[0.5], [response_rate]]).astype(int)
    truth = respondent_gap * (responded - 1) + urban_gap * (urban - 0.5) + correlation**0.5 * shape(rng, n_centres)
    *own, bias = rng.spawn(1)[0].standard_normal((len(DOMAINS) + 1, n_centres))
    traits = truth + (1 - correlation) ** 0.5 * np.array(own)
    gaps = np.reshape(inflation, (-1, 1)) + inflation_slope * traits + inflation_sd * bias
    centre = np.concatenate([np.arange(n_centres), np.sort(rng.choice(n_centres, visits, replace=False))])
    web = np.arange(len(centre)) < n_centres
    columns = {"centre": centre + 1, "urban": urban[centre], "responded": responded[centre]}
    columns |= {"mode": np.where(web, "web", "visit")}
    standings = traits[:, centre] + gaps[:, centre] * web
    for position, (item, steps) in enumerate(_STEPS.items()):
        answers = draw_scores(rng, standings[position // 10], steps) + (len(steps) > 1)
        off_form = position % 10 // 2 == 2 + centre % 3
        columns[item] = np.where(web & (off_form | (responded[centre] == 0)), np.nan, answers)
    truths = {"measure": traits.mean(axis=0), **dict(zip(DOMAINS, traits, strict=True) if correlation < 1 else ())}
    return pd.DataFrame(columns | {f"true_{name}": values[centre].round(4) for name, values in truths.items()})


def true_values(
    study: pd.DataFrame, cut_scores: Sequence[float] = CUT_SCORES, labels: Sequence[str] = LEVELS, domain: str = ""
) -> dict[str, float]:
    """What `estimate` aims at in these centres, by the names of its `estimates` table. `domain` picks a subscale."""
    centres = study.drop_duplicates("centre")
    traits = {name: centres.get(f"true_{name}", centres["true_measure"]).to_numpy() for name in ("", *DOMAINS)}
    chosen = [(traits[item.split("_")[0]], steps) for item, steps in _STEPS.items() if item.startswith(domain)]
    scores = np.sum([np.arange(len(steps) + 1) @ partial_credit(own, steps) for own, steps in chosen], axis=0)
    part = sum(len(steps) for _, steps in chosen) / sum(map(len, _STEPS.values()))
    levels = np.searchsorted(np.multiply(cut_scores, part), scores, side="right")
    shares = {f"share={label}": float((levels == level).mean()) for level, label in enumerate(labels)}
    return {"sd": float(traits[domain].std()), "expected_score": float(scores.mean()), **shares}


def _beside_truth(study: pd.DataFrame, result: Result) -> Section:
    groups = {"all": study} | {f"urban={urban}": rows for urban, rows in study.groupby("urban")}
    truth = [(name, group, value) for group, rows in groups.items() for name, value in true_values(rows).items()]
    frame = pd.DataFrame(truth, columns=["name", "group", "truth"]).merge(result.tables["estimates"])
    caption = "The truth of the simulation, beside the estimates"
    return Section("truth", caption, frame[["name", "group", "truth", "estimate", "lower", "upper"]])


EXAMPLE = Example(
    "A web census asks 2,542 job centres how accessible they are. About 60% respond, the better ones more often, and "
    "they flatter themselves. Site visits to 100 centres correct both biases.",
    job_centres,
    (
        "calibrate {data} --person centre --items physical_1:programmatic_10 --facets mode --reference mode=visit "
        "--covariates urban responded --subscales "
        + " ".join(f"'{domain}={domain}_*'" for domain in DOMAINS)
        + " --save {stem}.json",
        "estimate {data} --calibration {stem}.json --census --by urban"
        f" --cut-scores {CUT_SCORES[0]} {CUT_SCORES[1]}"
        " --labels " + " ".join(f"'{level}'" for level in LEVELS),
    ),
    _beside_truth,
)
