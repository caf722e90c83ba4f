"""The weights of the ordinal fit and its treatment of gaps, against dense algebra and SciPy's distributions."""

import numpy as np
import pandas as pd
import pytest
from ordinal_tools import dwls
from result_tools import one_factor, prose, short, slopes
from scipy import optimize, stats

import scalegauge as sg
from scalegauge.composite.ordinal.bivariate import CutNormal, rough_covariance
from scalegauge.composite.ordinal.crosstabs import Categories, Crosstabs
from scalegauge.composite.ordinal.expected import blocks_with_gaps, terms
from scalegauge.composite.ordinal.posterior import LatentModel, Posterior

SHARES = [(0.7, 0.3), (0.2, 0.5, 0.3), (0.5, 0.25, 0.15, 0.1), (0.1, 0.3, 0.6)]


def clustered(icc, size=(1, 40), n_clusters=25):
    frame = sg.simulate.ordered(n_clusters, size, shares=SHARES, icc=icc, residual_between=0)
    return frame.iloc[:, 1:].to_numpy(float), frame["school"].to_numpy() - 1


@pytest.mark.parametrize(("icc", "size"), [(0.4, (1, 40)), (0, (60, 160))])
def test_a_cluster_counts_by_its_size_up_to_three_over_the_icc(icc, size):
    answers, cluster = clustered(icc, size)
    answers[::7, 1] = np.nan
    sums, sizes = pd.Series(np.nansum(answers - np.nanmean(answers, axis=0), axis=1)), np.bincount(cluster)
    within = np.average(sums.groupby(cluster).var().fillna(0), weights=sizes - 1)
    between = max(sums.groupby(cluster).mean().var() - within / stats.hmean(sizes), 0)
    counted = np.minimum(sizes, 3 / max(between / (between + within), 0.03))
    assert (counted < sizes).any() and (counted == sizes).any()
    found = Crosstabs(Categories.of(answers), cluster, None)
    np.testing.assert_allclose(found.unit_weights, counted * counted.sum() / (counted**2 / sizes).sum())


def cells(first, second, correlation):
    """Of a cut bivariate normal, by Gauss-Legendre quadrature over the first variable."""
    nodes, weights = np.polynomial.legendre.leggauss(60)
    edges = np.clip([-9, *first, 9], -8, 8)
    x = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
    below = stats.norm.cdf((np.array([-99, *second, 99]) - correlation * x[..., None]) / np.sqrt(1 - correlation**2))
    return np.einsum("an,anb->ab", stats.norm.pdf(x) * weights * np.diff(edges)[:, None] / 2, np.diff(below))


def information(first, second, correlation):
    (slope,) = slopes(lambda at: cells(first, second, at[0]), np.array([correlation]))
    return (slope**2 / (cells(first, second, correlation) + 1e-13)).sum()


def test_the_weights_are_the_inverse_variances_of_the_two_kinds_of_correlation():
    answers, cluster = clustered(0.3, (1, 9), 60)
    found = dwls(answers, cluster)
    sizes, counted = np.bincount(cluster), found.crosstabs.unit_weights
    shares = counted * (sizes > 1) / counted[sizes > 1].sum()
    n = 1 / (shares[sizes > 1] ** 2 / (sizes * (sizes - 1))[sizes > 1]).sum(), counted.sum()
    cuts = found.margins.thresholds
    variances = [1 / (n[kind] * information(cuts[1], cuts[2], found.correlations[kind, 1, 2])) for kind in (0, 1)]
    between = (found.correlations[0].diagonal().mean() * np.linalg.norm(shares) + np.sqrt(variances[0])) ** 2
    np.testing.assert_allclose(found.weights[:, :, 1, 2], np.diag([0.5 / between, 0.5 / sum(variances)]), rtol=1e-5)
    anova = found.anova(np.array([0.3, 1]))
    np.testing.assert_allclose(anova.mixes, [[1, shares @ (1 / sizes)], [0, 1]])
    np.testing.assert_allclose(anova.df, [1 / (shares @ shares) - 1, (sizes - 1).sum()])
    np.testing.assert_allclose(anova.leverage.T, [shares, counted / counted.sum()])


def test_categories_keep_the_variance_of_their_latent_means():
    answers = clustered(0.1, 1, 200)[0]
    edges = [stats.norm.ppf([0, *np.cumsum(np.unique(own, return_counts=True)[1]) / 200]) for own in answers.T]
    kept = np.array([np.diff(stats.norm.cdf(own)) @ stats.truncnorm.mean(own[:-1], own[1:]) ** 2 for own in edges])
    np.testing.assert_allclose(dwls(answers).coverage, np.outer(kept, kept) ** (1 - np.eye(4) / 2), rtol=1e-6)


def test_an_empty_corner_has_the_penalised_maximum_and_its_information():
    table = np.array([[12, 5], [0, 8]])
    found = dwls(np.repeat([[0.0, 0], [0, 1], [1, 0], [1, 1]], table.ravel(), axis=0)).estimates.polychorics
    cuts = stats.norm.ppf([[17 / 25], [12 / 25]])

    def loss(r):
        return -np.vdot(table, np.log(cells(*cuts, r))) - np.log(1 - r**2) / 2

    r = optimize.minimize_scalar(loss, bounds=(0, 0.99), options={"xatol": 1e-8}).x
    assert found.correlations == pytest.approx([r], abs=1e-5)
    assert found.information == pytest.approx([25 * information(*cuts, r) + (1 + r**2) / (1 - r**2) ** 2], rel=1e-4)


def test_the_quick_covariance_is_near_the_exact_one():
    rng = np.random.default_rng(1)
    at = *np.sort(rng.normal(size=(2, 20, 3))), rng.uniform(-0.6, 0.6, 20)
    np.testing.assert_allclose(rough_covariance(*at), CutNormal(*at).covariance(), atol=2e-5)


def test_a_model_of_one_factor_is_found_again_and_any_matrix_gives_unit_variances():
    cuts, loadings = np.zeros((6, 1)), np.linspace(0.5, 0.8, 6)
    between = one_factor(loadings / 3, 0.02)
    total = between + one_factor(loadings, 1 - between.diagonal() - loadings**2)
    np.testing.assert_allclose(
        LatentModel.near(cuts, np.array([between, total])).correlations, [between, total], atol=5e-3
    )
    odd = LatentModel.near(cuts, np.array([between - 0.05 * np.eye(6), 0.999 + 0.001 * np.eye(6)]))
    np.testing.assert_allclose(odd.correlations[1].diagonal(), 1)
    assert np.linalg.eigvalsh(odd.between)[0] > -1e-12 and odd.noise.min() > 0.015


@pytest.fixture(scope="module")
def with_gaps():
    """Two clusters under a model of two factors, with arbitrary sites; and their dense posterior."""
    rng, cluster = np.random.default_rng(2), np.array([0, 0, 0, 1, 1])
    answers = np.array([[0, np.nan, np.nan], [np.nan, 1, 2], [2, 0, np.nan], [1, 2, 0], [np.nan, np.nan, 1]])
    crosstabs = Crosstabs(Categories.of(answers), cluster, np.array([1, 2, 1.5, 1, 0.7]))
    root, loadings = rng.normal(0, 0.15, (3, 3)), rng.uniform(0.2, 0.5, (2, 3))
    model = LatentModel(
        np.array([[0, 0.9], [-0.2, 1], [-0.8, 0.1]]), root @ root.T, loadings, np.array([0.4, 0.5, 0.3])
    )
    sites = np.array([rng.uniform(0.5, 2, (3, 5)), rng.normal(size=(3, 5))]) * ~np.isnan(answers.T)
    prior = np.kron(cluster[:, None] == cluster, model.between) + np.kron(np.eye(5), loadings.T @ loadings)
    covariance = np.linalg.solve(np.eye(15) + prior * sites[0].T.ravel(), prior)
    (block,) = blocks_with_gaps(crosstabs)
    return crosstabs, block, Posterior(model, sites, block.sizes), covariance @ sites[1].T.ravel(), covariance


def test_the_posterior_is_the_dense_one_and_new_sites_match_the_truncated_moments(with_gaps):
    _, block, found, means, covariance = with_gaps
    means, variances = (own.reshape(5, 3).T for own in (means, covariance.diagonal()))
    np.testing.assert_allclose([found.means, found.variances], [means, variances], atol=1e-12)
    sites = found.better_sites(block.ranks)
    np.testing.assert_allclose(sites[:, block.ranks == 3], 0, atol=1e-12)
    for at in zip(*np.nonzero(block.ranks < 3), strict=True):
        variance = 1 / (1 / variances[at] - found.sites[0][at])
        mean, x = variance * (means[at] / variances[at] - found.sites[1][at]), np.linspace(-6, 6, 601)
        edges = np.array([-99, *found.model.thresholds[at[0]], 99])[block.ranks[at] :][:2]
        chance = np.diff(stats.norm.cdf(edges, x[:, None], np.sqrt(found.model.noise[at[0]])))[:, 0]
        weights = chance * np.exp(-((x - mean) ** 2) / variance / 2)
        tilted = np.average(x, weights=weights), np.cov(x, aweights=weights, bias=True)
        expected = 1 / tilted[1] - 1 / variance, tilted[0] / tilted[1] - mean / variance
        assert sites[:, *at] == pytest.approx(expected, rel=1e-6)


def test_expected_counts_are_the_sums_over_all_pairs_of_answers(with_gaps):
    crosstabs, block, posterior, means, covariance = with_gaps
    ranks, sd = block.ranks.T.ravel(), np.sqrt(covariance.diagonal() + np.tile(posterior.model.noise, 5))
    cuts = (np.tile(posterior.model.thresholds, (5, 1)) - means[:, None]) / sd[:, None]
    chances = [
        np.diff(stats.norm.cdf([-99, *cut, 99])) if rank == 3 else np.eye(3)[rank]
        for rank, cut in zip(ranks, cuts, strict=True)
    ]
    by_cluster, weights, cluster = np.zeros((2, 2, 6, 3, 3)), crosstabs.row_weights, crosstabs.cluster
    for row, other in np.argwhere(cluster[:, None] == cluster):
        weight = weights[row] * (1 if row == other else weights[other] * crosstabs.pair_weights[cluster[row]])
        for pair, (a, b) in enumerate(zip(3 * row + crosstabs.first, 3 * other + crosstabs.second, strict=True)):
            table = np.outer(chances[a], chances[b]) * (3 in ranks[[a, b]])
            if ranks[a] == ranks[b] == 3:
                table = np.diag(chances[a]) if a == b else cells(cuts[a], cuts[b], covariance[a, b] / sd[a] / sd[b])
            by_cluster[cluster[row], int(row == other), pair] += weight * table
    pieces, times = list(terms(crosstabs, block, posterior)), np.array([1, 2.0])
    found = sum(piece.counts(crosstabs, times) for piece in pieces)
    np.testing.assert_allclose(found, np.tensordot(times, by_cluster, 1), atol=2e-3)
    values = np.random.default_rng(1).normal(size=(1, *found.shape))
    parts = sum(np.bincount(piece.units, piece.parts(crosstabs, values)[:, 0], 2) for piece in pieces)
    assert times @ parts == pytest.approx(np.vdot(values, found))


@pytest.mark.parametrize("cluster", [None, "school"])
def test_the_tables_of_thresholds_polychorics_and_items_agree(cluster):
    frame = sg.simulate.ordered(60, 8, shares=SHARES, icc=0.3, residual_between=0.1)
    result = sg.reliability(frame, items="y*", cluster=cluster, ordinal=True)
    items, pairs, upper = result.tables["items"], result.tables["polychorics"], np.triu_indices(4, 1)
    implied = {name: np.outer(own, own)[upper] for name, own in items.filter(regex="^loading").items()}
    np.testing.assert_allclose(pairs["polychoric"] - pairs["residual"], sum(implied.values()), atol=1e-6)
    if cluster:
        np.testing.assert_allclose(
            pairs["polychoric_between"] - pairs["residual_between"], implied["loading_between"], atol=1e-6
        )
    np.testing.assert_allclose(
        (items.filter(regex="^loading") ** 2).sum(axis=1) + items.filter(regex="^residual").sum(axis=1), 1
    )
    assert items["categories"].tolist() == [2, 3, 4, 3]
    np.testing.assert_allclose(items["mean"], frame.filter(like="y").mean(), atol=1e-6)
    found, linear = result.tables["headline"], sg.reliability(frame, items="y*", cluster=cluster).tables["headline"]
    assert f"gives {linear['name'][0]} = {short(linear['estimate'][0])}" in prose(result)
    assert ("hardly matters" in prose(result)) == (abs(found["estimate"] - linear["estimate"]).max() < 0.02)
    assert not any(words in prose(result) for words in ("Nobody chose", "Fewer than", "Empty cells"))
