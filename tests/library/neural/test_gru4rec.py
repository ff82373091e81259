"""Among others, the faults that rewrites of GRU4Rec are known for."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit, log_softmax, softmax

from recengine import Dataset, InvalidInputError, tune
from recengine.algorithms.gru4rec import GRU4REC, NO_GAP, USUAL_GAP, Gru4RecTrainer
from recengine.data.feedback import Feedback
from recengine.data.histories import Histories
from recengine.data.sessions import Sessions
from recengine.neural.gru4rec import Batch, bpr_max, parallel_batches, top1
from recengine.parallel.pool import Pool
from recengine.scoring.recurrent import LATEST_CLICKS
from recengine.training import fit, fixed_cores

ITEMS = 12
SMALL = {"hidden_size": 24, "dropout": 0, "input_dropout": 0}


def data_of(sessions, seconds_apart=1, role="session"):
    rows = [
        (number, item, 1_700_000_000 + seconds_apart * place)
        for number, items in enumerate(sessions)
        for place, item in enumerate(items)
    ]
    return Dataset.from_frame(
        dict(zip((role, "item", "timestamp"), np.transpose(rows), strict=True))
    )


# Sessions walk a ring in either direction, so the last click alone does not tell the next.
WALKS = [
    (start + way * np.arange(length)) % ITEMS
    for start in range(ITEMS)
    for way in (1, -1)
    for length in (3, 4, 7)
]
DATA = data_of(WALKS)


def model_of(data=DATA, **params):
    return fit(data, GRU4REC, GRU4REC.parse(SMALL | params), 0, fixed_cores(1))


def trainer_of(**params):
    trainer = Gru4RecTrainer(DATA, GRU4REC.parse(SMALL | params).for_data(DATA), Pool(lambda: 1), 0)
    trainer.step()
    return trainer


def histories_of(sessions, **columns):
    offsets = np.cumsum([0, *map(len, sessions)])
    items = np.concatenate(sessions)
    return Histories.from_sorted(offsets, ITEMS, Feedback(), items=items, **columns)


def lane(items, opens=(0,)):
    items = np.array(items)[:, None]
    return Batch(items, (items + 1) % ITEMS, np.isin(range(len(items)), opens)[:, None])


@pytest.mark.parametrize(
    "params",
    [
        {"loss": "cross-entropy"},
        {"loss": "bpr-max", "optimizer": "adagrad"},
        {"loss": "top1"},
        {"layers": 2, "negatives": 0},
        {"optimizer": "sgd"},
    ],
)
def test_the_same_clicks_in_another_order_predict_another_item(params):
    model = model_of(iterations=10, **params)

    assert model.recommend_from(["3", "4", "5"], 1) == ["6"]
    assert model.recommend_from(["5", "4", "3"], 1) == ["2"]
    clicks = [model.items.find(ids) for ids in (["4", "5"], ["6", "5"])]
    best = model.scorer.score_items(histories_of(clicks)).argmax(axis=1)
    assert model.items.at(best) == ["6", "4"]


@pytest.mark.parametrize("layers", [1, 3])
def test_the_exported_scorer_equals_the_network(layers):
    trainer = trainer_of(layers=layers, dropout=0.3, input_dropout=0.3)
    sessions, network = [[3, 1], [5], [0, 7, 7, 2], [9, 4]], trainer.network

    states = torch.cat([network.advance(lane(items))[-1] for items in sessions])
    expected = network.scores(states, np.arange(ITEMS)).detach()
    np.testing.assert_allclose(
        trainer.export().score_items(histories_of(sessions)), expected, atol=1e-5
    )


def test_a_lanes_state_is_kept_between_batches_and_reset_at_a_sessions_end():
    advance = trainer_of(layers=2).network.advance
    first, second = advance(lane([1, 2, 3])), advance(lane([8, 9]))

    joined = [advance(lane([1, 2])), advance(lane([3, 8, 9], opens=[1]))]
    torch.testing.assert_close(torch.cat(joined), torch.cat([first, second]))


@pytest.mark.parametrize("steps", [1, 3])
def test_parallel_batches_follow_each_session_and_never_pair_clicks_of_two(steps):
    offsets = np.cumsum([0, *[1, 2, 5, 9] * 20])
    clicks = np.arange(offsets[-1])
    batches = parallel_batches(Sessions(offsets, clicks, clicks), 6, steps)
    items, targets, opens = map(np.concatenate, zip(*batches, strict=True))

    assert batches[0].items.shape == (steps, 6 // steps)
    assert len(np.unique(items)) > 260 - 6
    assert (targets == items + 1).all()
    assert not np.isin(targets, offsets).any()
    assert opens[0].all()
    assert (opens[1:] == (items[1:] != targets[:-1])).all()


def test_the_softmax_is_taken_once_and_over_the_sampled_items_only():
    network, batch = trainer_of(loss="cross-entropy", negatives=0).network, lane([1, 2, 3])
    targets = batch.targets.ravel()
    scores = network.scores(network.advance(batch)[:, 0], targets).detach().numpy()

    chances_of_presence = 1 - (1 - 1 / ITEMS) ** 3
    expected = -log_softmax(scores - np.log(chances_of_presence), axis=1).diagonal().mean()
    assert network.loss(batch).item() == pytest.approx(expected, rel=1e-4)


def test_sampling_does_not_push_popular_items_down():
    after_the_first = np.repeat(np.arange(1, 21), [100] + [10] * 19)
    data = data_of([[0, item] for item in after_the_first])
    model = model_of(data, loss="cross-entropy", negatives=0, iterations=10)

    scores = model.scorer.score_items(histories_of([model.items.find(["0"])]))[0]
    chances = softmax(scores[model.items.find(list(map(str, range(1, 21))))])
    assert chances[0] == pytest.approx(100 / 290, abs=0.06)


def test_the_ranking_losses_are_the_papers_and_leave_the_target_out_of_the_negatives():
    scores, place = torch.tensor([[0.5, 2.0, 1.0]]), torch.tensor([[1]])
    others = np.array([0.5, 1.0])

    misses = expit(np.tanh(others) - np.tanh(2)) + expit(np.tanh(others) ** 2)
    assert top1(scores, place).item() == pytest.approx(misses.mean())
    expected = -np.log(softmax(others) @ expit(2 - others)) + 0.5 * softmax(others) @ others**2
    assert bpr_max(scores, place, 0.5).item() == pytest.approx(expected)


def test_the_gradient_of_bpr_max_is_that_of_its_value():
    scores = torch.tensor(2 * np.random.default_rng(0).standard_normal((4, 6)), requires_grad=True)
    places = torch.tensor([[0], [5], [2], [2]])
    assert torch.autograd.gradcheck(lambda values: bpr_max(values, places, 0.5), scores)


def test_dropout_is_the_share_dropped_and_not_the_share_kept():
    advance, batch = trainer_of().network.advance, lane(np.arange(200) % ITEMS)
    whole, thinned = advance(batch), advance(batch, dropout=0.2)

    assert (thinned == 0).float().mean() == pytest.approx(0.2, abs=0.03)
    torch.testing.assert_close(thinned[thinned != 0], whole[thinned != 0] / 0.8)


def test_only_the_latest_clicks_of_the_current_session_count():
    scorer, long = trainer_of().export(), np.arange(LATEST_CLICKS + 5) % ITEMS
    live = histories_of([[7, 8, 2, 3]], times=60_000_000 * np.array([0, 1, 32, 33]))

    np.testing.assert_array_equal(*map(scorer.score_items, (live, histories_of([[2, 3]]))))
    assert (replace(scorer, session_gap=60).score_items(live) != scorer.score_items(live)).all()
    np.testing.assert_array_equal(
        *(scorer.score_items(histories_of([c])) for c in (long, long[5:]))
    )


def test_larger_data_gets_fewer_epochs_by_default_and_in_a_search():
    large = Dataset.from_matrix(np.ones((1000, 800)))
    suited = [GRU4REC.parse({"session_gap": 30}).for_data(data) for data in (DATA, large)]
    searched = GRU4REC.params.search_ranges({}, large)["iterations"]

    assert [params.iterations for params in suited] == [6, 2]
    assert (searched.low, searched.high) == (1, 5)


def test_the_next_click_split_rewards_predicting_a_return_to_a_seen_item():
    clicks = np.random.default_rng(0).integers(ITEMS, size=400).repeat(3)
    places = np.arange(len(clicks))
    data = Dataset.from_frame({"session": places // 3, "item": clicks, "time": 10**9 + places})
    options = {"split": {"method": "next-click"}, "metric": "recall@1", "space": SMALL}
    study = tune(data, algorithms=["gru4rec"], trials=1, threads=1, **options)

    assert study.test["model"]["recall@1"] > 0.9
    assert study.test["popularity"]["recall@1"] < 0.3


def test_purchases_days_apart_are_one_sequence_by_default():
    orders = data_of(WALKS, seconds_apart=86_400, role="user")
    visits = data_of(WALKS, role="user")

    assert [model_of(data, iterations=1).params["session_gap"] for data in (orders, visits)] == [
        NO_GAP,
        USUAL_GAP,
    ]
    with pytest.raises(InvalidInputError, match="raise session_gap"):
        model_of(orders, session_gap=30)
