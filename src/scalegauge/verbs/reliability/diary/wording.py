"""What crossed and nested three-level analyses say alike."""

from collections.abc import Iterator, Sequence

from scalegauge.composite.diary.analysis import ThreeLevels
from scalegauge.inference.intervals import Estimate
from scalegauge.verbs.reliability import wording as shared
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.version import __version__


def percent(share: float) -> str:
    return f"{share:.1%}" if abs(share) < 0.1 else f"{share:.0%}"


def cautions(analysis: ThreeLevels, omegas: Sequence[Estimate], scale: Scale, request: Request) -> Iterator[str]:
    if analysis.is_nested:
        outer, inner = scale.cluster_names
        places = [f" at the level of '{outer}'", f" at the level of '{inner}'", f" within '{inner}'"]
    else:
        places = [" between persons", " between occasions", " within persons and occasions"]
    yield from shared.data_cautions(scale)
    yield from shared.dominance_cautions(analysis.base, scale)
    yield from shared.bound_cautions(analysis.fit.point, scale, places)
    # The middle units of a nested design are not independent, which the null of the between analysis assumes.
    yield from shared.dimension_cautions(analysis.base, request, first_level=int(analysis.is_nested))
    yield from shared.estimate_cautions(omegas)


def methods(analysis: ThreeLevels, request: Request, data: str, model: str, quoted: dict[str, Estimate]) -> list[str]:
    """The opening sentences. `quoted` maps a description of each score to its coefficient."""
    return [
        f"The reliability of the {'weighted ' if request.item_weights else ''}sum of {analysis.sample.n_items} items "
        f"was estimated with scalegauge {__version__}, from {analysis.design.n_rows:,} observations {data}.",
        "Omega extends the two-level definitions of Lai (2021), and is based on a one-factor model with equal "
        f"loadings {model}.",
        f"It was {shared.how_fitted(analysis.sample, request)}.",
        shared.interval_method(request, "clusters"),
        shared.results_sentence(quoted, request),
    ]
