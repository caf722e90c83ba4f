"""A single item: its ICC, and the reliability of its means."""

from scalegauge.contents import Section
from scalegauge.verbs.estimates import estimate_columns
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.version import __version__
from scalegauge.words import decimal


def headline(case: Case) -> Part:
    (item,), unit = case.scale.items, case.units[0]
    single, mean = case.analysis.coefficients["icc1"], case.analysis.headline["cluster_mean"]
    share, reliability = (f"{decimal(own.estimate)} ({case.interval(own)})" for own in (single, mean))
    icc2 = "ICC(2)" if mean.name == "icc2" else "an adjusted ICC(2)"
    columns = {"score": ["cluster_mean"]} | estimate_columns([mean])
    return Part(
        sections=[Section("headline", f"Reliability of the {unit} means, with its {case.coverage} interval", columns)],
        quotes=[
            f"Means of '{item}' by '{case.scale.cluster_names[0]}' have reliability {reliability}, which is {icc2}. "
            "It counts sampling error alone: one item cannot show its own error.",
            f"The share of its variance that lies between {unit}s, ICC(1), is {share}.",
        ],
        methods=[
            f"Variance components were estimated by maximum likelihood with scalegauge {__version__}"
            f"{', with persons crossed with occasions' * bool(case.scale.time)}"
            f"{', with sampling weights' * bool(case.request.weights)}."
        ],
        results=[f"ICC(1) was {share}, and the reliability of the {unit} means, {icc2}, was {reliability}."],
    )
