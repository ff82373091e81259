"""CDL's two halves: the network, and ALS drawn towards it."""

import sys

import numpy as np
import pytest
import torch

from recengine import TrainingError, train
from recengine.algorithms.alternating import Alternation
from recengine.algorithms.cdl import CdlParams, CdlTrainer
from recengine.features.pipeline import Pipeline
from recengine.neural.autoencoder import Autoencoder
from recengine.parallel.pool import Pool
from recengine.scoring.factors import Regularization
from tests.library.content.shop import MATRIX, ROWS, adding, share_from_own_group, shop
from tests.library.examples import group_of

DATA = shop()
SMALL = {"factors": 6, "hidden_size": 16, "iterations": 3}


def factors_with(**params):
    return train(DATA, "cdl", **{"threads": 1} | SMALL | params).item_factors


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
@pytest.mark.parametrize("depth", [0, 1, 3])
def test_the_exported_encoder_equals_the_torch_network(depth, activation):
    params = CdlParams(**SMALL, depth=depth, activation=activation, dropout=0.2).for_data(DATA)
    trainer = CdlTrainer(DATA, params, Pool(lambda: 1), seed=0)
    trainer.step()
    scorer = trainer.export()

    encoded = scorer.encode(scorer.pipeline.transform(DATA.item_properties))
    np.testing.assert_allclose(encoded, trainer.network.predict(), atol=1e-5)
    assert encoded.std(axis=0).min() > 0


@pytest.mark.parametrize("biases", [False, True])
def test_items_drawn_towards_priors_reach_the_dense_solution(biases):
    alpha, weight, even = 4.0, 6.0, Regularization(2.0, 0)
    liked = shop(matrix=MATRIX[:12]).histories.liked  # rows this short are solved exactly
    alternation = Alternation(liked, 5, biases, alpha, even, even, 3, Pool(), seed=0)
    priors = np.random.default_rng(0).normal(0, 0.3, (60, 5)).astype(np.float32)
    alternation.solve_users()
    alternation.solve_items()
    alternation.anchor_items(weight / even.base)
    for _ in range(2):
        alternation.solve_users()
        alternation.solve_items(priors)
    scorer = alternation.export("dot")

    users = scorer.user_vectors[:, [0, 1, 2, 3, 4, 6] if biases else range(5)].astype(float)
    user_biases = scorer.user_vectors[:, 5] if biases else 0
    for item, likes in enumerate(MATRIX[:12].T):
        weighted = users.T * (1 + alpha * likes)
        pull = weighted @ (likes - user_biases) + weight * np.pad(priors[item], (0, biases))
        expected = np.linalg.solve(weighted @ users + weight * np.eye(5 + biases), pull)
        np.testing.assert_allclose(scorer.item_factors[item], expected[:5], atol=1e-4)
    np.testing.assert_allclose(alternation.item_factors(), scorer.item_factors, atol=1e-6)


def test_the_sampled_reconstruction_error_is_unbiased():
    _, features = Pipeline.fit(DATA.item_properties, CdlParams())
    network = Autoencoder(features, [features.width, 4], "relu", np.random.default_rng(0))
    weights, intercepts = (torch.nn.init.constant_(p, 0.02) for p in network.parameters()[-2:])
    with torch.no_grad():
        codes = torch.linspace(-1, 1, 4 * len(features)).reshape(-1, 4)
        estimates = [network.reconstruction_errors(codes, features) for _ in range(300)]
        decoded = (codes @ weights.T + intercepts).numpy()

    exact = ((decoded - features.columns(np.arange(features.width))) ** 2).sum(axis=1)
    np.testing.assert_allclose(torch.stack(estimates).mean(0), exact, rtol=0.05)


@pytest.mark.parametrize(
    "params",
    [
        {"biases": True},
        {"score": "cosine"},
        {"regularization_mode": "count"},
        {"regularization_mode": "constant"},
        {"optimizer": "sgd"},
        {"activation": "sigmoid", "dropout": 0.2},
        {"depth": 0, "reconstruction_weight": 0},
        {"depth": 2, "norm": "l1", "token_weight": "binary"},
    ],
    ids=str,
)
def test_each_variant_learns_tastes_and_places_a_new_item(params):
    layers = {} if params.get("depth") == 0 else {"hidden_size": 32}
    model = train(DATA, "cdl", threads=1, factors=8, **layers, **params)
    assert share_from_own_group(model) > 0.95
    assert {group_of(item) for item in adding(model, new=ROWS[30]).similar("new", 5)} == {1}


@pytest.mark.parametrize(
    "change",
    [
        {"content_pull": 1},
        {"reconstruction_weight": 1},
        {"weight_decay": 3},
        {"masking": 0.5},
        {"dropout": 0.5},
        {"learning_rate": 0.02},
        {"batch_size": 2},
        {"seed": 1},
    ],
    ids=str,
)
def test_each_setting_of_the_network_changes_the_factors(change):
    assert np.abs(factors_with(**change) - factors_with()).max() > 1e-3


def test_threads_and_worker_processes_give_the_same_factors():
    expected = factors_with()
    np.testing.assert_array_equal(factors_with(), expected)
    np.testing.assert_allclose(factors_with(threads=None, processes=1), expected, atol=1e-5)


def test_torch_keeps_to_the_pools_cores_and_its_global_state_is_left_alone(monkeypatch):
    seen, encode = set(), Autoencoder.encode
    monkeypatch.setattr(
        Autoencoder, "encode", lambda *all_: seen.add(torch.get_num_threads()) or encode(*all_)
    )
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    factors_with()

    assert seen == {1}
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_divergence_is_reported_with_its_remedy():
    with pytest.raises(TrainingError, match="learning_rate"):
        factors_with(optimizer="sgd", learning_rate=100)


def test_a_huge_regularization_gives_finite_factors():
    assert np.isfinite(factors_with(regularization=1e12)).all()


def test_without_torch_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "recengine.neural.cdl", raising=False)
    with pytest.raises(TrainingError, match=r"recengine\[torch\]"):
        factors_with()
