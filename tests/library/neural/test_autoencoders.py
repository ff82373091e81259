"""The maths of autorec, cfn, cdae and dcf, and that what is served is what was trained."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from recengine import InvalidInputError
from recengine.algorithms.autorec import AUTOREC
from recengine.algorithms.cdae import CDAE
from recengine.algorithms.cfn import CFN
from recengine.algorithms.dcf import DCF, masked_moments
from recengine.data.ratings import rating_pairs
from recengine.neural.cells import inputs_times, outputs_at
from recengine.neural.tensors import random_parameter
from recengine.parallel.pool import Pool, single_threaded_blas
from recengine.scoring.autoencoded import ridge_rows, with_ones
from recengine.scoring.denoising import like_matrix
from recengine.scoring.layers import sigmoid
from tests.library.examples import GROUPS, ITEMS_A_GROUP, grouped_data

RATED = grouped_data({"ratings", "item properties", "user properties"})
LIKED = grouped_data(())
USERS = np.arange(len(RATED.users))
IS_OWN = USERS[:, None] % GROUPS == np.arange(len(RATED.items)) // ITEMS_A_GROUP


def trained(algorithm, data=RATED, **params):
    with single_threaded_blas():
        trainer = algorithm.trainer(data, algorithm.parse(params), Pool(lambda: 1), 0)
        for _ in range(trainer.epochs):
            trainer.step()
    return trainer


def all_outputs(network, inputs):
    cells = sp.csr_matrix(np.ones(inputs.shape, np.float32))
    outputs = network.outputs(np.arange(inputs.shape[0]), inputs, cells)
    return outputs.numpy(force=True).reshape(inputs.shape)


def network_ratings(trainer):
    scorer = trainer.export()
    outputs = all_outputs(trainer.network, trainer.inputs(trainer.ratings))
    return scorer.mean + scorer.spread * outputs


def separation(scores):
    """The share of cells that lie on the right side of their row's top third."""
    return np.mean((scores > np.quantile(scores, 2 / 3, axis=1, keepdims=True)) == IS_OWN)


def test_sparse_layers_have_the_values_and_gradients_of_dense_ones():
    rng = np.random.default_rng(0)
    inputs, cells = (sp.random(5, 9, 0.4, "csr", np.float32, rng) for _ in range(2))
    results = []
    for is_sparse in (True, False):
        first, last = (random_parameter(np.random.default_rng(seed), 1, 9, 3) for seed in (1, 2))
        if is_sparse:
            outputs = outputs_at(cells, inputs_times(inputs, first), last)
        else:
            outputs = (first.new_tensor(inputs.toarray()) @ first @ last.T)[cells.nonzero()]
        outputs.square().sum().backward()
        results.append([outputs, first.grad, last.grad])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("algorithm", [AUTOREC, CFN], ids=lambda algorithm: algorithm.name)
@pytest.mark.parametrize(("depth", "activation"), [(1, "sigmoid"), (3, "tanh")])
def test_a_user_based_scorer_equals_its_network(algorithm, depth, activation):
    shape = {"hidden_size": 16, "depth": depth, "activation": activation}
    trainer = trained(algorithm, based_on="user", regularization=5, iterations=8, **shape)
    served = trainer.export().estimate(RATED.histories)

    np.testing.assert_allclose(served, network_ratings(trainer), atol=1e-4)
    assert separation(served) > 0.95


@pytest.mark.parametrize("algorithm", [AUTOREC, CFN], ids=lambda algorithm: algorithm.name)
@pytest.mark.parametrize("depth", [1, 2])
def test_item_codes_can_express_every_trained_user_and_folding_in_comes_close(algorithm, depth):
    trainer = trained(algorithm, hidden_size=32, depth=depth, regularization=10)
    scorer, expected = trainer.export(), network_ratings(trainer).T

    targets = ((expected - scorer.mean) / scorer.spread - scorer.baselines).T
    units = np.linalg.lstsq(scorer.codes, targets, rcond=None)[0]
    np.testing.assert_allclose(scorer.codes @ units, targets, atol=2e-3)
    assert np.abs(scorer.estimate(RATED.histories) - expected).mean() < 0.2 * scorer.spread


def test_only_observed_ratings_are_targets_and_cfn_weighs_masked_ones_by_alpha():
    trainer = trained(CFN, based_on="user", alpha=2, beta=0.25, masking=0.4, iterations=1)
    inputs, targets, weights = trainer.lesson(USERS)
    is_masked = inputs.data == 0

    assert targets.nnz == RATED.event_count
    assert is_masked.mean() == pytest.approx(0.4, abs=0.04)
    np.testing.assert_array_equal(weights, np.where(is_masked, 2, 0.25))
    whole = trainer.inputs(targets).data
    np.testing.assert_allclose(inputs.data[~is_masked], whole[~is_masked] / 0.6, rtol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [(CFN, {"based_on": "user", "regularization": 5}), (DCF, {}), (DCF, {"depth": 3})],
)
def test_properties_place_a_user_who_has_rated_nothing(algorithm, params):
    nothing_rated = RATED.histories.where(np.zeros(RATED.event_count, bool))
    assert separation(trained(algorithm, **params).export().estimate(nothing_rated)) > 0.95


@pytest.mark.parametrize(
    ("algorithm", "params"), [(CFN, {"regularization": 5}), (DCF, {}), (DCF, {"depth": 2})]
)
def test_properties_place_an_item_that_nobody_has_rated(algorithm, params):
    data = RATED.where(RATED.histories.items != 25)
    ratings = trained(algorithm, data, **params).export().estimate(data.histories)[:, 25]
    assert np.mean(ratings[IS_OWN[:, 25], None] > ratings[~IS_OWN[:, 25]]) > 0.9


@pytest.mark.parametrize(
    "params",
    [{}, {"loss": "square", "noise": "gaussian"}, {"depth": 2, "activation": "tanh"}],
    ids=str,
)
def test_cdae_without_nodes_scores_as_its_network_does(params):
    trainer = trained(CDAE, LIKED, user_node=False, hidden_size=16, **params)
    served = trainer.export().score_items(LIKED.histories)

    expected = all_outputs(trainer.network, like_matrix(LIKED.histories.liked).sorted_indices())
    np.testing.assert_allclose(served, expected, atol=1e-4)
    assert separation(served) > 0.95


@pytest.mark.parametrize("loss", ["logistic", "square"])
def test_fitting_a_node_lowers_each_users_loss(loss):
    scorer, liked = trained(CDAE, LIKED, loss=loss).export(), LIKED.histories.liked
    likes = like_matrix(liked).toarray()
    weights = np.where(likes, 1, liked.lengths[:, None] * scorer.draws)

    def losses(scorer):
        scores = scorer.score_items(LIKED.histories)
        if loss == "square":
            return (weights * (scores - likes) ** 2).sum(axis=1)
        return -(weights * np.log(sigmoid(np.where(likes, scores, -scores)))).sum(axis=1)

    assert (losses(scorer) < losses(replace(scorer, node_penalty=None))).all()


@pytest.mark.parametrize("noise", ["dropout", "gaussian"])
def test_cdae_noise_is_unbiased_and_its_target_is_clean(noise):
    trainer = trained(CDAE, LIKED, noise=noise, corruption=0.2, negatives=4, iterations=1)
    inputs, targets, weights = trainer.lesson(USERS)
    likes = like_matrix(LIKED.histories.liked).toarray()
    shown = inputs.toarray()[likes > 0]

    assert (shown.mean(), shown.var()) == pytest.approx((1, 0.25), abs=0.04)
    np.testing.assert_array_equal(targets.toarray(), likes)
    expected_draws = 4 * likes.sum(axis=1) @ (1 - likes.mean(axis=1))
    assert weights[targets.data == 0].sum() == pytest.approx(expected_draws, rel=0.03)


def test_a_stacked_cdae_refuses_user_nodes():
    with pytest.raises(InvalidInputError, match="user_node"):
        CDAE.parse({"depth": 2})


def test_marginalised_moments_are_the_mean_over_every_mask():
    features = with_ones(np.random.default_rng(0).normal(size=(6, 3)))
    own = cross = 0
    for mask in itertools.product([0, 1], repeat=3):
        chance, masked = np.prod(np.where(mask, 0.7, 0.3)), features * [*mask, 1]
        own, cross = own + chance * masked.T @ masked, cross + chance * masked.T @ features

    for found, expected in zip(masked_moments(features, 0.3), (own, cross), strict=True):
        np.testing.assert_allclose(found, expected)


def test_dcf_solves_its_autoencoder_exactly_given_the_factors():
    items = trained(DCF, iterations=2, masking=0.3, reconstruction_weight=0.5).items
    own, cross = masked_moments(np.sqrt(items.weights) * items.features, 0.3)
    misses = items.features @ items.encoder @ items.projection - items.vectors

    from_tie = items.features.T @ (items.weights * misses) @ items.projection.T
    assert np.abs(from_tie).max() > 0.5
    np.testing.assert_allclose(0.5 * (own @ items.encoder - cross), -from_tie, atol=0.01)


def test_dcf_serves_the_users_that_its_next_step_would_solve():
    trainer = trained(DCF, depth=2, iterations=3)
    scorer = trainer.export()
    trainer.users.solve(trainer.items)
    users, items = trainer.users, trainer.items

    expected = (
        users.vectors[:, :-1] @ items.vectors[:, :-1].T + users.biases[:, None] + items.biases
    )
    served = (scorer.estimate(RATED.histories) - scorer.mean) / scorer.spread
    np.testing.assert_allclose(served, expected, atol=1e-4)


@pytest.mark.parametrize("size", [3, 100])
def test_ridge_rows_solve_the_normal_equations_with_few_or_many_cells(size):
    rng, rated = np.random.default_rng(0), rating_pairs(RATED.histories.slice(0, 1))
    vectors, prior = (rng.standard_normal((n, size), np.float32) for n in (rated.width, 1))
    [solved] = ridge_rows(rated, vectors, prior, count_power=0.5)

    chosen, penalty = vectors[rated.columns], len(rated.columns) ** 0.5
    left = (chosen.T @ chosen + penalty * np.eye(size)) @ solved
    np.testing.assert_allclose(left, rated.strengths @ chosen + penalty * prior[0], atol=1e-3)
