"""Planned designs, against a search over Lai's formula."""

import numpy as np
import pytest
from result_tools import exactly, exactly_nested, one_factor, prose, short

import scalegauge as sg

LOADINGS = np.array([0.5, 0.6, 0.7, 0.8])
COMMON, UNIQUE = LOADINGS.mean() ** 2, (1 - LOADINGS**2).mean()


def of_means(n_items, size, icc=0.15, residual_icc=0.03):
    between, within = (
        COMMON * own + UNIQUE * other / n_items for own, other in ((icc, residual_icc), (1 - icc, 1 - residual_icc))
    )
    return COMMON * icc / (between + within / size)


@pytest.fixture(scope="module")
def planned():
    return sg.plan(loadings=LOADINGS.tolist(), icc=[0.15, 0.4], residual_icc=0.03, size=12, target=0.8)


def test_the_grid_of_designs(planned):
    table = planned.tables["designs"]
    assert table["n_items"].unique().tolist() == [2, 3, 4, 6, 8, 12]
    assert table["size"].unique().tolist() == [2, 5, 10, 12, 20, 30, 50, 100]
    assert table["icc"].unique().tolist() == pytest.approx([0.15, 0.4])
    np.testing.assert_allclose(table["omega_b"], of_means(table["n_items"], table["size"], table["icc"]))
    np.testing.assert_allclose(table["omega_2l"], COMMON / (COMMON + UNIQUE / table["n_items"]))
    np.testing.assert_allclose(
        table["omega_w"], 1 / (1 + 0.97 * UNIQUE / table["n_items"] / COMMON / (1 - table["icc"]))
    )


def test_the_smallest_designs_and_the_advice(planned):
    items, sizes = np.arange(2, 40)[:, None], np.arange(1, 2000)
    is_enough = of_means(items, sizes) >= 0.8
    least = dict(
        zip(items[is_enough.any(axis=1), 0], sizes[is_enough.argmax(axis=1)][is_enough.any(axis=1)], strict=True)
    )
    best, table = min(least, key=lambda n: n * least[n]), planned.tables["smallest"].dropna().astype(float)
    assert table["size"].tolist() == [least[n] for n in table["n_items"]] and best in table["n_items"].tolist()
    np.testing.assert_allclose(table["answers"], table["size"] * table["n_items"])
    np.testing.assert_allclose(table["omega_b"], of_means(table["n_items"], table["size"]))
    for sentence in (
        f"With 4 items, the sum score has reliability {short(1 / (1 + UNIQUE / 4 / COMMON))}.",
        f"It takes {np.ceil(4 * UNIQUE / COMMON):.0f} items like these to reach .80",
        f"4 items and 12 in each cluster, the cluster mean has reliability {short(of_means(4, 12))}.",
        f"It takes about {least[4]} in each",
        f"has {best} items and {least[best]} in each cluster",
    ):
        assert sentence in prose(planned)


def test_the_curves(planned):
    by_size, by_items = planned.curves["reliability_by_size"](), planned.curves["reliability_by_items"]()
    assert by_size["icc"].unique().tolist() == pytest.approx([0.05, 0.1, 0.15, 0.2, 0.4, 0.6])
    assert by_size.query("current")["icc"].unique().tolist() == pytest.approx([0.15])
    assert (by_size["size"].min(), by_size["size"].max()) == (1, 100)
    np.testing.assert_allclose(by_size["reliability"], of_means(4, by_size["size"], by_size["icc"]))
    np.testing.assert_allclose(by_items.query("name == 'omega_b'")["reliability"], of_means(np.arange(1, 13), 12))
    np.testing.assert_allclose(planned.curves["design_point"](), [[12, of_means(4, 12)]])
    large = sg.plan(omega=0.8, n_items=10, icc=0.22, size=80).curves
    assert (large["reliability_by_size"]()["size"].max(), large["reliability_by_items"]()["items"].max()) == (160, 30)
    assert 0.2 not in large["reliability_by_size"]()["icc"].tolist()


def test_the_edges_of_the_advice():
    assert "It takes 1 item like" in prose(sg.plan(omega=0.99, n_items=5))
    assert "It takes 8 items" in prose(sg.plan(omega=2 / 3, n_items=4, target=0.8))
    assert "No number of items" in prose(sg.plan(omega=0.01, n_items=20))
    assert "no cluster size would give .70" in prose(sg.plan(omega=0.6, n_items=4, icc=0.05, residual_icc=0.5))
    assert "about 1 in each" in prose(easy := sg.plan(omega=0.99, n_items=4, icc=0.9))
    assert "and 10 in each cluster" in prose(easy) and "has 2 items and 1 in each" in prose(easy)
    assert sg.plan(omega=0.7, n_items=1).tables["designs"]["n_items"].tolist() == [1, 2, 3]
    table = sg.plan(omega=0.7, n_items=[5, 9], icc=0, size=[7, 1]).tables["designs"]
    assert table[["n_items", "size"]].to_numpy().tolist() == [[5, 1], [5, 7], [9, 1], [9, 7]]


@pytest.mark.parametrize(
    "options",
    [
        {"target": 1},
        {"target": 0},
        {"n_items": 0},
        {"size": 0.9},
        {"icc": 1},
        {"icc": -0.1},
        {"residual_icc": 1},
        {"omega": 1},
        {"omega": 0},
    ],
)
def test_values_just_out_of_range_are_refused(options):
    with pytest.raises(sg.InputError, match=f"--{next(iter(options)).replace('_', '-')} must be"):
        sg.plan(**{"omega": 0.8, "n_items": 4, "icc": 0.1} | options)


@pytest.mark.parametrize(
    "options", [{"size": 5}, {"residual_icc": 0.1}, {"loadings": [0.5, 1]}, {"loadings": [0, 0.5]}, {"omega": 0.7}]
)
def test_options_that_make_no_design_are_refused(options):
    with pytest.raises(sg.InputError):
        sg.plan(**{"loadings": [0.5, 0.6]} | options)


def test_a_fit_gives_the_advice_of_its_true_values():
    between, within = (
        one_factor(LOADINGS * own**0.5, (1 - LOADINGS**2) * other) for own, other in ((0.15, 0.03), (0.85, 0.97))
    )
    result = sg.reliability(exactly_nested(between, within, 2000), items="y*", cluster="school", target=0.6)
    needed = next(size for size in range(1, 99) if of_means(4, size) >= 0.6)
    assert [f"It takes about {needed} in each to reach .60" in own for own in result.findings[:3]] == [
        False,
        True,
        False,
    ]
    assert prose(result).count("It takes") == 1
    table = sg.plan(result, icc=0.4).tables["designs"]
    np.testing.assert_allclose(table["omega_b"], of_means(table["n_items"], table["size"], table["icc"]), atol=2e-3)
    assert "and 8 in each cluster" in prose(sg.plan(result))
    single = sg.reliability(exactly(between + within), items="y*", target=0.9)
    assert f"It takes {np.ceil(9 * UNIQUE / COMMON):.0f} items" in single.findings[0]
