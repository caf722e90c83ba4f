import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nested_dense import cluster_logliks

import scalegauge as sg
from scalegauge.composite.fitting import Point, Problem
from scalegauge.composite.layouts import Clusters, Layout
from scalegauge.composite.likelihoods import Likelihood, quadratic_forms
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model, compound_symmetry, saturated, structure_of
from scalegauge.composite.sample import Sample
from scalegauge.numerics import blocks

ITEMS = 4


def small_data(seed, missing):
    rng = np.random.default_rng(seed)
    cluster = rng.permutation(np.repeat(np.arange(9), [1, 1, 2, 3, 3, 4, 5, 6, 8]))
    answers = rng.normal(size=(len(cluster), ITEMS))
    blank = rng.random(answers.shape) < missing
    blank[np.arange(len(cluster)), rng.integers(ITEMS, size=len(cluster))] = False
    sample = Sample.of(np.where(blank, np.nan, answers))
    return rng, sample, np.where(blank, np.nan, sample.values), cluster


def random_point(rng, likelihood, structure):
    own = np.where(structure.lower == 0, rng.uniform(0.3, 1, structure.size), rng.normal(0, 0.5, structure.size))
    roots = rng.normal(0, 0.4, (structure.n_levels, ITEMS, ITEMS))
    definite = structure.pack(roots @ roots.swapaxes(1, 2) + 0.3 * np.eye(ITEMS))
    own = np.where(structure.modelled, own, definite)
    return Point(Problem(likelihood, structure), np.concatenate([rng.normal(0, 0.3, ITEMS), own]))


STRUCTURES = {
    "one level": structure_of(Model(1, ITEMS)),
    "one level, saturated": saturated(1, ITEMS),
    "saturated": saturated(2, ITEMS),
    "individual": structure_of(Model(2, ITEMS)),
    "equal loadings": structure_of(Model(2, ITEMS, equal_loadings=(0.5, 0.7, 0.8, 1))),
    "free loadings": structure_of(Model(2, ITEMS, free_loadings=True)),
    "within": structure_of(Model(2, ITEMS, "within")),
    "shared": structure_of(Model(2, ITEMS, "shared")),
    "shared-configural": structure_of(Model(2, ITEMS, "shared-configural", 0.2)),
    "compound symmetry": compound_symmetry(2, ITEMS),
}


def likelihood_of(sample, cluster=None):
    return OneLevel(sample, Layout(len(sample.values))) if cluster is None else TwoLevel(sample, Clusters(cluster))


@pytest.mark.parametrize("name", STRUCTURES)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), missing=st.sampled_from([0.0, 0.05, 0.4]))
def test_value_gradient_and_scores_equal_the_dense_likelihoods(name, seed, missing):
    structure = STRUCTURES[name]
    rng, sample, values, cluster = small_data(seed, missing)
    nested = structure.n_levels == 2
    point = random_point(rng, likelihood_of(sample, cluster if nested else None), structure)

    def dense(parameters):
        matrices = structure.implied(structure.unpack(parameters[ITEMS:]))
        units = cluster if nested else np.arange(len(values))
        return cluster_logliks(values, units, parameters[:ITEMS], matrices[0] * nested, matrices[-1])

    direction = rng.normal(size=len(point.parameters))
    slopes = (dense(point.parameters + 1e-6 * direction) - dense(point.parameters - 1e-6 * direction)) / 2e-6
    assert point.value == pytest.approx(dense(point.parameters).sum(), abs=1e-9)
    assert point.gradient @ direction == pytest.approx(slopes.sum(), rel=1e-6, abs=1e-6)
    np.testing.assert_allclose(point.scores(direction[None])[:, 0], slopes, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", STRUCTURES)
def test_a_scoring_step_solves_the_expected_information(name):
    structure = STRUCTURES[name]
    rng, sample, _, cluster = small_data(3, 0.0)
    point = random_point(rng, likelihood_of(sample, cluster if structure.n_levels == 2 else None), structure)
    by_expected = point.information_times(point.solve(point.gradient)[None])[1][0]
    np.testing.assert_allclose(by_expected, point.gradient, atol=1e-3 * np.abs(point.gradient).max())


@pytest.mark.parametrize("name", ["one level", "individual"])
def test_a_probe_gives_the_observed_information_and_the_scores(name):
    rng, sample, _, cluster = small_data(3, 0.2)
    point = random_point(rng, likelihood_of(sample, cluster if name == "individual" else None), STRUCTURES[name])
    direction, scored = rng.normal(size=(2, len(point.parameters)))
    ahead, behind = (Point(point.problem, point.parameters + step * direction).gradient for step in (1e-5, -1e-5))
    product, scores = point.probe(direction, scored[None])
    np.testing.assert_allclose(product, (behind - ahead) / 2e-5, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(scores, point.scores(scored[None]), rtol=1e-3, atol=1e-3)


def test_many_patterns_of_gaps_equal_the_dense_likelihood():
    rng = np.random.default_rng(2)
    answers = np.where(rng.random((300, 9)) < 0.3, np.nan, rng.normal(size=(300, 9)))
    sample, covariance = Sample.of(answers), np.cov(rng.normal(size=(9, 20)))
    values = np.where(sample.missing, np.nan, sample.values)
    dense = cluster_logliks(values, np.arange(300), np.zeros(9), 0 * covariance, covariance)
    assert likelihood_of(sample)(np.zeros(9), covariance[None]).value == pytest.approx(dense.sum())


def test_rows_in_many_blocks_give_what_one_block_gives(monkeypatch):
    rng, sample, _, cluster = small_data(5, 0.3)
    whole = random_point(rng, likelihood_of(sample, cluster), STRUCTURES["individual"])
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 8)
    likelihood = likelihood_of(sample, cluster)
    split = Point(Problem(likelihood, whole.structure), whole.parameters)
    directions = rng.normal(size=(2, len(whole.parameters)))
    assert len(likelihood.blocks) > 2
    assert split.value == pytest.approx(whole.value)
    np.testing.assert_allclose(split.scores(directions), whole.scores(directions))


@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_a_resample_counts_each_cluster_as_often_as_it_was_drawn(missing):
    rng, sample, values, cluster = small_data(8, missing)
    counts = np.array([0, 2, 1, 0, 3, 1, 1, 1, 0.0])
    point = random_point(rng, likelihood_of(sample, cluster).reweighted(counts), STRUCTURES["individual"])
    assert point.value == pytest.approx(counts @ cluster_logliks(values, cluster, point.mean, *point.matrices))


@pytest.mark.parametrize("seed", range(6))
def test_near_duplicate_items_have_sound_standard_errors(seed):
    rng, cluster = np.random.default_rng(seed), np.arange(60) // 2
    trait = rng.normal(size=30)[cluster] + rng.normal(size=60)
    frame = pd.DataFrame({"y1": trait, "y2": trait + 5e-4 * rng.normal(size=60), "cluster": cluster})
    found = sg.reliability(frame, items="y*", cluster="cluster").tables["coefficients"].set_index("name")["se"]
    assert found["omega_b"] == pytest.approx(found["alpha_b"], rel=0.1)


def test_the_closed_form_of_nearby_gradients_equals_their_evaluation():
    rng, sample, _, cluster = small_data(4, 0.0)
    likelihood, roots = likelihood_of(sample, cluster), rng.normal(size=(4, 2, ITEMS, ITEMS))
    mean, matrices = rng.normal(size=ITEMS), roots @ roots.mT + np.eye(ITEMS)
    at = likelihood(mean, matrices[0])
    near = mean + 1e-7 * rng.normal(size=(3, ITEMS)), matrices[0] + 1e-7 * matrices[1:]
    origins = at.mean_gradient, np.array([at.gradient, at.determinant_gradient])[:, None]
    closed, evaluated = likelihood.gradients_near(at, *near), Likelihood.gradients_near(likelihood, at, *near)
    for own, other, origin in zip(closed, evaluated, origins, strict=True):
        np.testing.assert_allclose((own - origin) / 1e-7, (other - origin) / 1e-7, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("rank", [0, 5, 60])
def test_quadratic_forms_of_matrices_that_share_a_span(rank):
    rng = np.random.default_rng(1)
    rows, span, inner = rng.normal(size=(150, 60)), rng.normal(size=(60, rank)), rng.normal(size=(10, rank, rank))
    matrices = span @ (inner + inner.mT) @ span.T
    expected = np.einsum("ra,kab,rb->rk", rows, matrices, rows)
    np.testing.assert_allclose(quadratic_forms(rows, matrices), expected, atol=1e-8)
