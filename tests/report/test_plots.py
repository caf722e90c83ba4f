import subprocess
import sys
from itertools import pairwise

import lxml.etree
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from made_up_results import AWKWARD, CONTROL, plain, with_curves
from matplotlib.backends.backend_agg import FigureCanvasAgg

import scalegauge as sg
from scalegauge import Result
from scalegauge.report.plots import plots_of

NAMES = ("$x_{$", "$a$ _b", "_100%", "<script>", "=1+1", CONTROL)
SHOW_NAMES = (
    "variance_by_level reliability_over_time wright_map item_fit facet_levels dif bias category_curves "
    "expected_scores estimates population level_shares correction"
)


@pytest.fixture(scope="module")
def plots():
    return {plot.name: plot for plot in plots_of(with_curves(NAMES))}


def test_every_plot_is_drawn_and_shows_names_as_text(plots):
    assert len(plots) == 20
    for name, plot in plots.items():
        texts = " ".join(lxml.etree.fromstring(plot.picture("svg")).xpath("//*[local-name()='text']/text()"))
        assert ("$x_{$" in texts) == (name in SHOW_NAMES.split()), name
        if name in ("item_fit", "wright_map", "category_curves"):
            assert all(each in texts for each in NAMES[:-1])
    assert "_100%" in [text.get_text().strip() for text in plots["dif"].figure.legends[0].texts]


def test_points_and_bars_stand_at_the_results_numbers(plots):
    axes = plots["coefficients"].figure.axes[0]
    assert [text.get_text() for text in axes.get_yticklabels()][1] == r"Omega, between (ω$_\mathrm{b}$)"
    np.testing.assert_allclose(axes.lines[0].get_xydata()[1], [0.2, 1])
    np.testing.assert_allclose(axes.collections[0].get_segments()[1], [[0.16, 1], [0.24, 1]])
    items = plots["wright_map"].figure.axes[-1]
    assert items.get_yticklabels()[-1].get_text() == r"\$x_{\$"  # the easiest, at the bottom
    np.testing.assert_allclose(items.lines[0].get_xydata(), [[-2.5, 5], [-1.4, 5], [-0.6, 5]])


def test_200_items_are_all_named_and_no_two_names_overlap():
    names = [f"item_{number}" for number in range(200)]
    figures = with_curves(names, only=["items"]).plots()
    assert list(figures) == ["item_fit", *(f"item_fit_{page}" for page in range(2, 6))]
    assert [text.get_text() for each in figures.values() for text in each.axes[0].get_yticklabels()] == names
    FigureCanvasAgg(figure := figures["item_fit"]).draw()
    boxes = [text.get_window_extent() for text in figure.axes[0].get_yticklabels()]
    assert all(lower.y1 <= upper.y0 for upper, lower in pairwise(boxes))
    assert figure.get_figheight() < 8


def test_a_study_numbers_its_figures_and_the_users_settings_stay():
    before = dict(mpl.rcParams)
    study = Result(title="Study", sections=(), parts=(plain(), with_curves(AWKWARD, only=["information"])))
    figures = study.plots()
    assert list(figures) == ["2_information"]
    assert figures["2_information"]._repr_png_().startswith(b"\x89PNG")
    assert dict(mpl.rcParams) == before


def test_the_verbs_supply_what_the_plots_need():
    schools = sg.simulate.schools().rename(columns={"y1": "$x_{$"})
    ratings = sg.simulate.raters(120, 4, 2, n_items=3).rename(columns={"c1": "$x_{$", "rater": "$y^{$"})
    ratings["half"] = ratings.groupby("person").ngroup() % 2
    items = ["$x_{$", "c2", "c3"]
    calibration = sg.calibrate(ratings, items=items, person="person", facets="$y^{$", bias="$y^{$", dif="half")
    expected = [
        (
            sg.reliability(schools, items=["$x_{$", "y*"], cluster="school"),
            "coefficients variance_by_level parallel_analysis reliability_by_size reliability_by_items",
        ),
        (calibration, "wright_map information item_fit facet_levels dif bias category_curves expected_scores"),
        (sg.estimate(ratings, calibration=calibration, cuts=[0], by="half"), "estimates population level_shares"),
    ]
    for result, names in expected:
        plots = {plot.name: plot for plot in plots_of(result)}
        assert set(names.split()) <= set(plots)
        assert all(plot.picture("svg") for plot in plots.values())


def test_pyplot_is_never_imported():
    code = "import sys, scalegauge.report.plots; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_each_panel_holds_its_own_items_curve(plots):
    frame = with_curves(NAMES).curves["expected_scores"]()
    axes = plots["expected_scores"].figure.axes[0]
    rules, curves = axes.collections[: len(NAMES)], axes.collections[len(NAMES) :]
    for name, rule, curve in zip(NAMES, rules, curves, strict=True):
        # Read the curve off the page as a reader would: against the ticks of its own panel.
        ticks = [each[0, 1] for each in rule.get_segments()[1:] if each[0, 1] == each[1, 1]]
        read = np.interp(curve.get_segments()[0][:, 1], ticks, range(len(ticks)))
        np.testing.assert_allclose(read, frame["expected"][frame["item"] == name], atol=1e-9)


def test_what_is_not_drawn_is_said():
    pairs = [(f"scale {number}", component) for number in range(14) for component in range(1, 26)]
    eigenvalues = pd.DataFrame(pairs, columns=["scale", "component"]).assign(observed=2.0, threshold=1.0)
    cuts = pd.DataFrame({"measure": np.linspace(-2, 2, 11), "label": list("abcdefghijk")})
    density = pd.DataFrame({"measure": [-3, 0, 3], "density": [0, 0.3, 0]})
    curves = {"parallel_analysis": eigenvalues.copy, "population": density.copy, "cut_points": cuts.copy}
    *scales, population = plots_of(plain(curves=curves))
    assert [len(plot.figure.axes) for plot in scales] == [12]
    assert "first 12 of 14" in scales[-1].note and "first 20 components" in scales[-1].note
    assert [line[0, 0] for line in population.figure.axes[0].collections[-1].get_segments()] == list(cuts["measure"])
    assert "11 cut points" in population.note
