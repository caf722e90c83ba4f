"""The plots. Each is drawn when a result has the table or curve, and the columns, that it needs."""

from collections.abc import Callable, Iterator

from matplotlib.figure import Figure

from scalegauge.contents import Contents
from scalegauge.report.plots import curves, fit, population, reliability, wright
from scalegauge.report.plots.canvas import Plot, house_style
from scalegauge.report.plots.source import Source

PLOTS: tuple[tuple[Callable[[Source], Iterator[Plot]], str], ...] = (
    (reliability.coefficients, "coefficients name estimate lower upper"),
    (reliability.loadings, "loadings level item factor"),
    (reliability.variance_by_level, "variance_by_level item level share"),
    (reliability.parallel_analysis, "parallel_analysis component observed threshold"),
    (reliability.by_size, "reliability_by_size size icc reliability"),
    (reliability.by_items, "reliability_by_items items reliability"),
    (reliability.by_nuisance_icc, "nuisance_icc nuisance_icc estimate"),
    (reliability.over_time, "reliability_over_time occasion estimate"),
    (reliability.decision_study, "decision_study days items name reliability"),
    (wright.wright_map, "person_distribution lower upper count"),
    (curves.information, "information measure information se"),
    (fit.item_fit, "items item infit outfit"),
    (fit.facet_levels, "facets facet level estimate"),
    (fit.dif, "dif item group estimate"),
    (fit.bias, "bias item facet level estimate"),
    (curves.category_curves, "category_curves item category measure probability"),
    (curves.distractors, "distractor_curves item choice key measure share"),
    (curves.expected_scores, "expected_scores item measure expected"),
    (population.estimates, "estimates name group estimate lower upper"),
    (population.distribution, "population measure density"),
    (population.level_shares, "level_shares group level estimate"),
    (population.subscale_shares, "subscale_shares subscale level estimate lower upper"),
    (population.correction, "correction step name estimate"),
)


def plots_of(result: Contents) -> Iterator[Plot]:
    """The plots of one analysis, in the order of a report."""
    source = Source(result)
    for draw, needs in PLOTS:
        with house_style():
            plots = list(draw(source)) if source.has(*needs.split()) else []
        yield from plots


def figures(result: Contents) -> dict[str, Figure]:
    """The figures by name. Those of a study's analyses begin with the analysis's number."""
    return {
        f"{number}_" * (number > 0) + plot.name: plot.figure
        for number, each in enumerate((result, *result.parts))
        for plot in plots_of(each)
    }
