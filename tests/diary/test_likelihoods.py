"""The fast three-level likelihoods against the dense textbook one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalegauge.composite.likelihoods import partial_units, whole_units
from scalegauge.composite.likelihoods.crossed import Crossed
from scalegauge.composite.likelihoods.nested import Nested
from scalegauge.composite.sample import Sample
from scalegauge.composite.three_levels import Crossing, Nesting
from scalegauge.numerics import blocks


def small_study(seed, shape, n_items, missing, nested=False, n_rows=40):
    """Random keys, so that some repeat and some never occur, and matrices of which the outer two are singular."""
    rng = np.random.default_rng(seed)
    outer, middle = (rng.integers(0, size, n_rows) for size in shape)
    outer, middle = (np.unique(codes, return_inverse=True)[1] for codes in (outer, middle + nested * 100 * outer))
    gaps = rng.random((n_rows, n_items)) < missing
    gaps[np.arange(n_rows), rng.integers(0, n_items, n_rows)] = False
    sample = Sample(rng.normal(size=gaps.shape) * ~gaps, gaps, np.zeros(n_items), np.ones(n_items))
    roots = rng.normal(size=(3, n_items, n_items - 1))
    matrices = roots @ roots.swapaxes(1, 2) / 2
    matrices[2] += np.eye(n_items) / 2
    return sample, outer, middle, rng.normal(size=n_items), matrices


def built(likelihood, sample, outer, middle):
    return likelihood(sample, (Crossing if likelihood is Crossed else Nesting)(outer, middle))


def dense(sample, outer, middle, mean, matrices):
    """The value, the gradients by the mean and the matrices, and the mean's information."""
    n_rows, n_items = sample.values.shape
    links = [codes[:, None] == codes for codes in (outer, middle, np.arange(n_rows))]
    seen = ~sample.missing.ravel()
    covariance = sum(np.kron(link, matrix) for link, matrix in zip(links, matrices, strict=True))[np.ix_(seen, seen)]
    precision = np.zeros((seen.size, seen.size))
    precision[np.ix_(seen, seen)] = np.linalg.inv(covariance)
    residuals = (sample.values - mean).ravel()
    pulls = precision @ residuals
    value = -(seen.sum() * np.log(2 * np.pi) + np.linalg.slogdet(covariance)[1] + residuals @ pulls) / 2
    blocks = (n_rows, n_items, n_rows, n_items)
    gradient = np.einsum("lrs,rasb->lab", links, (np.outer(pulls, pulls) - precision).reshape(blocks)) / 2
    return value, pulls.reshape(-1, n_items).sum(axis=0), gradient, precision.reshape(blocks).sum(axis=(0, 2))


def assert_equals_dense(likelihood, study):
    found = built(likelihood, *study[:3])(*study[3:])
    ours = found.value, found.mean_gradient, found.gradient, found.information.of_means
    for own, expected in zip(ours, dense(*study), strict=True):
        np.testing.assert_allclose(own, expected, rtol=1e-8, atol=1e-8)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(3, 14), st.integers(3, 14)),
    n_items=st.integers(2, 4),
    missing=st.sampled_from([0, 0.05, 0.5]),
    nested=st.booleans(),
)
def test_value_and_gradients_equal_the_dense_ones(seed, shape, n_items, missing, nested):
    assert_equals_dense(Nested if nested else Crossed, small_study(seed, shape, n_items, missing, nested))


@pytest.mark.parametrize("likelihood", [Crossed, Nested])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_person_with_a_weight_of_two_is_there_twice(likelihood, missing):
    sample, outer, middle, mean, matrices = small_study(
        5, (5, 9 if likelihood is Crossed else 3), 3, missing, likelihood is Nested
    )
    layout = (Crossing if likelihood is Crossed else Nesting)(outer, middle, np.ones(len(outer)))
    layout.weights[0][1] = 2
    rows = np.append(np.arange(len(outer)), np.flatnonzero(outer == 1))
    is_copy = np.arange(len(rows)) >= len(outer)
    twice = Sample(sample.values[rows], sample.missing[rows], sample.centre, sample.scale)
    expected = dense(
        twice, outer[rows] + 99 * is_copy, middle[rows] + 99 * is_copy * (likelihood is Nested), mean, matrices
    )
    found = likelihood(sample, layout)(mean, matrices)
    for own, wanted in zip((found.value, found.mean_gradient, found.gradient), expected, strict=False):
        np.testing.assert_allclose(own, wanted, atol=1e-8)


def test_blocks_and_sparse_counts_change_nothing(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1000)
    monkeypatch.setattr(whole_units, "MOST_DENSE", 0)
    monkeypatch.setattr(partial_units, "BLOCK", 5)
    study = small_study(1, (70, 45), 3, 0.15, n_rows=150)
    assert len(built(Crossed, *study[:3]).partial.blocks) > 2
    assert not isinstance(built(Crossed, *study[:3]).whole.pairs, np.ndarray)
    assert_equals_dense(Crossed, study)


@pytest.mark.parametrize("likelihood", [Crossed, Nested])
@pytest.mark.parametrize("level", [0, 1])
def test_negative_variances_count_while_the_covariance_is_proper(likelihood, level):
    study = small_study(2, (8, 4), 3, 0.1, likelihood is Nested)
    study[4][level] = -0.01 * np.eye(3)
    assert_equals_dense(likelihood, study)
    study[4][level] = -5 * np.eye(3)
    assert built(likelihood, *study[:3])(*study[3:]) is None


def test_an_outer_units_scores_are_the_gradient_of_its_own_rows():
    sample, outer, middle, mean, matrices = small_study(3, (4, 3), 3, 0.1, nested=True)
    scores = built(Nested, sample, outer, middle)(mean, matrices).scores(mean[None], matrices[None, ::-1])
    for unit, score in enumerate(scores[:, 0]):
        own = outer == unit
        rows = Sample(sample.values[own], sample.missing[own], sample.centre, sample.scale)
        _, by_mean, by_matrices, _ = dense(rows, outer[own], middle[own], mean, matrices)
        assert score == pytest.approx(by_mean @ mean + np.vdot(by_matrices, matrices[::-1]))


@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
def test_the_effects_solve_the_mixed_model_equations(shape):
    sample, person, occasion, mean, matrices = small_study(4, shape, 3, 0.05)
    effects = built(Crossed, sample, person, occasion)(mean, matrices).effects
    residuals = sample.values - mean - effects[0][person] - effects[1][occasion]
    pulls = np.zeros(residuals.shape)
    for pull, residual, seen in zip(pulls, residuals, ~sample.missing, strict=True):
        pull[seen] = np.linalg.solve(matrices[2][np.ix_(seen, seen)], residual[seen])
    for codes, own, matrix in zip((person, occasion), effects, matrices, strict=False):
        np.testing.assert_allclose(np.eye(len(own))[codes].T @ pulls @ matrix, own, atol=1e-9)
