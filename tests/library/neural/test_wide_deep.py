from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from recengine.algorithms.wide_deep import WIDE_DEEP, WideDeepTrainer
from recengine.neural.wide_deep import Query
from recengine.parallel.pool import Pool
from recengine.scoring.reranking import of_unit_length
from tests.library.examples import GROUPS, ITEMS_A_GROUP, grouped_data

DATA = grouped_data({"item properties", "user properties"})
HISTORIES = DATA.histories.slice(0, 9)
ITEMS = np.arange(len(DATA.items))


@cache
def trainer_of(**params):
    parsed = WIDE_DEEP.parse({"factors": 8, "hidden_size": 8, "iterations": 4} | params)
    trainer = WideDeepTrainer(DATA, parsed, Pool(lambda: 1), 0)
    for _ in range(trainer.epochs):
        trainer.step()
    return trainer


def outputs_of(trainer, ranked):
    features = trainer.export().user_side.transform(HISTORIES.properties, len(HISTORIES))
    query = Query(of_unit_length(HISTORIES.liked), features, ITEMS)
    return (each.detach().numpy() for each in trainer.network.forward(query, ranked))


@pytest.mark.parametrize(
    "params", [{}, {"depth": 1, "side_features": 0, "dropout": 0.2, "crosses": 3}]
)
def test_the_exported_scorer_equals_the_network(params):
    trainer = trainer_of(**params)
    ranked = np.random.default_rng(0).integers(len(ITEMS), size=(len(HISTORIES), 40))
    _, logits = outputs_of(trainer, ranked)

    scores = trainer.export().score_items(HISTORIES)
    np.testing.assert_allclose(np.take_along_axis(scores, ranked, 1), logits, atol=1e-4)


def test_the_best_unseen_items_are_ranked_and_the_rest_follow_as_retrieved():
    trainer = trainer_of()
    retrieved, logits = (
        each[0] for each in outputs_of(trainer, np.tile(ITEMS, (len(HISTORIES), 1)))
    )
    scores = replace(trainer.export(), candidates=5).score_items(HISTORIES)[0]

    unseen = np.setdiff1d(ITEMS, HISTORIES.slice(0, 1).items)
    best, rest = np.split(unseen[np.argsort(-retrieved[unseen])], [5])
    np.testing.assert_allclose(scores[best], logits[best], atol=1e-4)
    assert (np.diff([scores[best].min(), *scores[rest]]) < 0).all()


def test_the_wide_and_the_deep_part_are_trained_together():
    early, late = (trainer_of(iterations=count, weight_decay=0).export() for count in (1, 4))

    assert 0 < abs(early.item_crosses.strengths).sum() < abs(late.item_crosses.strengths).sum()
    assert 0 < abs(early.feature_crosses).sum() < abs(late.feature_crosses).sum()
    assert not np.allclose(early.layers[0][0], late.layers[0][0], atol=1e-3)


def test_a_user_without_events_gets_a_personal_list_from_their_properties():
    scorer, newcomers = trainer_of().export(), HISTORIES.where(HISTORIES.items < 0)

    best = scorer.score_items(newcomers).argmax(axis=1)
    np.testing.assert_array_equal(best // ITEMS_A_GROUP, np.arange(len(best)) % GROUPS)
    assert (scorer.score_items(newcomers.with_properties(None)) == -np.inf).all()
