"""What every registered algorithm must do, on data that has what it needs."""

import json
import subprocess
import sys
from functools import cache
from itertools import cycle

import numpy as np
import pytest

from recengine import Dataset, InvalidInputError, Model, evaluate, train, tune
from recengine.algorithms.registry import ALGORITHMS
from recengine.search.space import Space
from recengine.search.strategies.registry import STRATEGIES
from recengine.training import fit, fixed_cores
from tests.library.examples import GROUPS, data_for, group_of, grouped_data, grouped_matrix

NAMES = list(ALGORITHMS)
PERSONAL = [name for name in NAMES if name != "popular"]
BY_HISTORY = [name for name in PERSONAL if name != "demographic"]
BY_TORCH = {"autorec", "cdae", "cdl", "cfn", "dcf", "gru4rec", "wide-deep"}
NEEDS = [(name, need) for name in NAMES for need in ALGORITHMS[name].needs]

MATRIX = grouped_matrix()
USERS = [str(user) for user in range(len(MATRIX))]
SEED = 7


@cache
def data_of(name):
    """With both kinds of property, which some algorithms use without needing them."""
    return grouped_data({*ALGORITHMS[name].needs, "item properties", "user properties"})


@cache
def trained(name):
    return train(data_of(name), name, seed=SEED, threads=1)


def trained_on(matrix, name):
    return train(data_for(ALGORITHMS[name].needs, matrix), name, threads=1)


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


@pytest.fixture
def model(name):
    return trained(name)


@pytest.fixture
def histories(name):
    return data_of(name).histories


def share_from_own_group(model):
    lists = model.recommend(USERS, count=3)
    return np.mean([group_of(i) == user % GROUPS for user, ids in enumerate(lists) for i in ids])


@pytest.mark.parametrize("name", PERSONAL)
def test_groups_with_disjoint_tastes_get_their_own_items_unlike_by_popularity(model):
    assert share_from_own_group(model) > 0.95
    assert share_from_own_group(trained("popular")) < 0.5


@pytest.mark.parametrize("name", BY_HISTORY)
def test_two_clicks_give_a_newcomer_a_personal_list(model):
    for clicks in (["0", "1"], ["45", "46"]):
        items = model.recommend_from(clicks, count=5)
        assert {group_of(item) for item in items} == {group_of(clicks[0])}
        assert not set(items) & set(clicks)


@pytest.mark.parametrize("name", BY_HISTORY)
def test_similar_items_come_from_the_same_group(model):
    items = model.similar("25", count=5)
    assert [group_of(item) for item in items] == [1] * 5
    assert "25" not in items


def test_scores_are_new_float32_rows_that_are_finite_or_no_opinion(model, histories):
    scorer, items = model.scorer, np.arange(len(model.items))
    for score, query in ((scorer.score_items, histories), (scorer.score_similar, items)):
        scores = score(query)
        assert (scores.shape, scores.dtype) == ((len(query), len(items)), np.float32)
        assert (scores < np.inf).all()
        kept, scores[:] = scores.copy(), 0
        np.testing.assert_array_equal(score(query), kept)


def test_a_history_scores_the_same_alone_as_in_a_batch(model, histories):
    alone = model.scorer.score_items(histories.slice(4, 5))[0]
    np.testing.assert_allclose(alone, model.scorer.score_items(histories)[4], 1e-3, 1e-3)


def test_lists_are_full_and_hold_no_seen_or_repeated_item(model, histories):
    for count in (1, 10, 55, 1000):
        for user, items in enumerate(model.recommend(USERS, count)):
            seen = set(map(str, histories.slice(user, user + 1).items))
            assert len(items) == len(set(items)) == min(count, MATRIX.shape[1] - len(seen))
            assert not set(items) & seen


def test_a_longer_list_continues_the_shorter_one(model):
    assert model.recommend(["4"], 30)[0][:10] == model.recommend(["4"], 10)[0]


def test_seen_items_can_be_included(model):
    [items] = model.recommend(["0"], count=1000, exclude_seen=False)
    assert sorted(map(int, items)) == list(range(MATRIX.shape[1]))


def test_an_unknown_user_or_an_empty_history_gets_the_most_popular_items(model):
    before, stranger, after = model.recommend(["3", "stranger", "4"], count=5)

    popularity = model.popularity[list(map(int, stranger))]
    np.testing.assert_array_equal(popularity, np.sort(model.popularity)[::-1][:5])
    assert [before, after] == model.recommend(["3", "4"], count=5)
    assert model.recommend_from(["no such item"], 5) == model.recommend_from([], 5) == stranger


def test_no_users_get_no_lists(model):
    assert model.recommend([]) == []


def test_having_seen_everything_gives_an_empty_list_and_others_are_served(name):
    everything, other = trained_on([[1, 1, 1], [1, 0, 0]], name).recommend(["0", "1"])
    assert (everything, sorted(other)) == ([], ["1", "2"])


@pytest.mark.parametrize("name", [n for n in NAMES if "item properties" not in ALGORITHMS[n].needs])
def test_items_that_nobody_likes_fill_the_end_of_a_list(name):
    [items] = trained_on([[1, 0, 0, 0], [1, 1, 0, 0]], name).recommend(["0"])
    assert (items[0], sorted(items[1:])) == ("1", ["2", "3"])


def test_the_same_seed_gives_the_same_scores(name, model, histories):
    """On any number of threads, except that torch rounds its sums differently on each."""
    again = train(data_of(name), name, seed=SEED, threads=1 if name in BY_TORCH else 2)
    np.testing.assert_array_equal(*(each.scorer.score_items(histories) for each in (model, again)))


def test_a_reloaded_model_gives_the_same_lists_and_can_be_saved_over_its_file(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    loaded.save(tmp_path / "model")

    for each in (loaded, Model.load(tmp_path / "model")):
        assert (each.algorithm, each.params) == (model.algorithm, model.params)
        assert each.recommend(USERS) == model.recommend(USERS)
        assert each.similar("7") == model.similar("7")


def test_a_model_stored_without_users_still_serves_their_histories(model, histories, tmp_path):
    model.without_users().save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")

    assert len(loaded.users) == len(loaded.histories.items) == 0
    np.testing.assert_array_equal(loaded.rank(histories, 10).items, model.rank(histories, 10).items)


def test_every_stored_model_is_served_without_importing_torch(tmp_path):
    for name in NAMES:
        trained(name).without_users().save(tmp_path / name)
    script = (
        "import json, sys, recengine;"
        "models = map(recengine.Model.load, sys.argv[1:]);"
        "lists = [[model.recommend_from(['0', '1']), model.similar('7')] for model in models];"
        "print(json.dumps([lists, 'torch' in sys.modules]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *(tmp_path / n for n in NAMES)])
    lists = [
        [model.recommend_from(["0", "1"]), model.similar("7")] for model in map(trained, NAMES)
    ]
    assert json.loads(output) == [lists, False]


def test_the_evaluator_scores_the_lists_that_are_served(model):
    lists = model.recommend(USERS, count=4)
    served = {"user": np.repeat(USERS, 4), "item": np.ravel(lists)}
    assert evaluate(model, Dataset.from_frame(served), ["precision@4"]) == {"precision@4": 1}


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (3, 7), (7, 3), (2, 1000), (1000, 2)])
def test_tiny_and_lopsided_data_trains_and_serves(name, shape):
    matrix = np.indices(shape).sum(axis=0) % 2 == 0
    # One item has nothing to differ from, nor has one user, and one event each has no order.
    room = {"user properties": shape[0], "item properties": shape[1], "order": matrix[0].sum()}
    try:
        [items] = trained_on(matrix, name).recommend(["0"], count=3)
    except InvalidInputError:
        assert any(room.get(need) == 1 for need in ALGORITHMS[name].needs)
    else:
        assert len(items) == min(3, (~matrix[0]).sum())


@pytest.mark.parametrize("name", [n for n in NAMES if "ratings" not in ALGORITHMS[n].needs])
def test_events_without_a_positive_signal_are_refused_with_the_reason(name):
    dislikes = data_for({*ALGORITHMS[name].needs, "ratings"}, np.zeros((3, 4)), disliked=True)
    with pytest.raises(InvalidInputError, match="positive signal"):
        train(dislikes, name)


@pytest.mark.parametrize(("name", "need"), NEEDS)
def test_data_that_lacks_what_is_needed_is_refused_with_the_reason(name, need):
    with pytest.raises(InvalidInputError, match=need):
        train(grouped_data(set(ALGORITHMS[name].needs) - {need}), name)


def test_training_can_be_cancelled_between_its_epochs(name):
    algorithm, shares = ALGORITHMS[name], []

    def cancel(share):
        shares.append(share)
        raise InterruptedError

    try:
        fit(data_of(name), algorithm, algorithm.parse({}), 0, fixed_cores(1), on_progress=cancel)
    except InterruptedError:
        [share] = shares
        assert 0 < share <= 1
    else:
        assert not shares  # a model that is made in one go has no epochs


def test_the_memory_estimate_is_positive_and_grows_with_the_data(name):
    algorithm = ALGORITHMS[name]
    small, large = (
        algorithm.memory(data, algorithm.parse({}).for_data(data))
        for data in (data_for(algorithm.needs, np.eye(size)) for size in (10, 500))
    )
    assert 0 < small < large < 10**9


def test_the_ends_of_each_search_range_are_valid_parameters(name):
    algorithm = ALGORITHMS[name]
    for data in (None, data_of(name)):
        for parameter, range_ in Space.of(algorithm, {}, data).ranges.items():
            ends = getattr(range_, "values", None) if range_.size < 100 else None
            for value in ends or (range_.nearest(-np.inf), range_.nearest(np.inf)):
                assert getattr(algorithm.parse({parameter: value}), parameter) == value


@pytest.mark.parametrize(("name", "strategy"), list(zip(PERSONAL, cycle(STRATEGIES))))
def test_a_tuned_model_beats_popularity_on_held_out_data(name, strategy):
    """The strategies take turns, since they see only ranges, and have a contract of their own."""
    study = tune(data_of(name), algorithms=[name], strategy=strategy, trials=2, seed=0, threads=1)

    assert [trial.error for trial in study.trials] == [None] * len(study.trials)
    assert study.test["model"]["ndcg@10"] > study.test["popularity"]["ndcg@10"]
