"""What every registered algorithm that needs only interactions must do."""

import numpy as np
import pytest

from recengine import Dataset, InvalidInputError, Model, evaluate, train
from recengine.algorithms.registry import ALGORITHMS
from recengine.search.space import Space
from tests.library.examples import GROUPS, group_of, grouped_matrix

NAMES = [name for name, algorithm in ALGORITHMS.items() if not algorithm.needs]
NOT_PERSONAL = {"popular"}

MATRIX = grouped_matrix()
DATA = Dataset.from_matrix(MATRIX)
USERS = [str(user) for user in range(len(MATRIX))]


@pytest.fixture(scope="module", params=NAMES)
def model(request):
    return train(DATA, request.param)


@pytest.fixture(scope="module", params=[name for name in NAMES if name not in NOT_PERSONAL])
def personal(request):
    return train(DATA, request.param)


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


def seen_by(user):
    return {str(item) for item in np.flatnonzero(MATRIX[int(user)])}


def test_groups_with_disjoint_tastes_get_their_own_items(personal):
    lists = personal.recommend(USERS, count=3)
    own = [group_of(item) == user % GROUPS for user, items in enumerate(lists) for item in items]
    assert np.mean(own) > 0.95


def test_two_clicks_give_a_newcomer_a_personal_list(personal):
    for clicks in (["0", "1"], ["45", "46"]):
        items = personal.recommend_from(clicks, count=5)
        assert {group_of(item) for item in items} == {group_of(clicks[0])}
        assert not set(items) & set(clicks)


def test_similar_items_come_from_the_same_group(personal):
    items = personal.similar("25", count=5)
    assert [group_of(item) for item in items] == [1] * 5
    assert "25" not in items


@pytest.mark.parametrize("count", [1, 10, 55, 1000])
def test_lists_are_full_and_hold_no_seen_or_repeated_item(model, count):
    for user, items in zip(USERS, model.recommend(USERS, count), strict=True):
        eligible = MATRIX.shape[1] - len(seen_by(user))
        assert len(items) == len(set(items)) == min(count, eligible)
        assert not set(items) & seen_by(user)


def test_a_longer_list_continues_the_shorter_one(model):
    assert model.recommend(["4"], 30)[0][:10] == model.recommend(["4"], 10)[0]


def test_seen_items_can_be_included(model):
    [items] = model.recommend(["0"], count=1000, exclude_seen=False)
    assert sorted(map(int, items)) == list(range(MATRIX.shape[1]))


def test_an_unknown_user_gets_the_most_popular_items_among_known_users(model):
    before, stranger, after = model.recommend(["3", "stranger", "4"], count=5)

    counts = MATRIX.sum(axis=0)
    assert [counts[int(item)] for item in stranger] == sorted(counts, reverse=True)[:5]
    assert [before, after] == model.recommend(["3", "4"], count=5)
    assert model.recommend_from(["no such item"], count=5) == stranger


def test_no_users_get_no_lists(model):
    assert model.recommend([]) == []


def test_a_user_who_has_seen_everything_gets_an_empty_list(name):
    model = train(Dataset.from_matrix([[1, 1, 1], [1, 0, 0]]), name)
    everything, other = model.recommend(["0", "1"])
    assert (everything, sorted(other)) == ([], ["1", "2"])


def test_items_that_nobody_likes_fill_the_end_of_a_list(name):
    model = train(Dataset.from_matrix([[1, 0, 0, 0], [1, 1, 0, 0]]), name)
    [items] = model.recommend(["0"])
    assert (items[0], sorted(items[1:])) == ("1", ["2", "3"])


def test_the_same_seed_gives_the_same_scores_on_any_number_of_threads(name):
    first, second = (train(DATA, name, seed=7, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(
        first.scorer.score_items(DATA.histories), second.scorer.score_items(DATA.histories)
    )


def test_a_reloaded_model_gives_the_same_lists(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")

    assert (loaded.algorithm, loaded.params) == (model.algorithm, model.params)
    assert loaded.recommend(USERS) == model.recommend(USERS)
    assert loaded.similar("7") == model.similar("7")


def test_a_loaded_model_can_be_saved_over_its_own_file(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    loaded.save(tmp_path / "model")

    assert loaded.recommend(USERS) == model.recommend(USERS)
    assert Model.load(tmp_path / "model").recommend(USERS) == model.recommend(USERS)


def test_a_model_stored_without_users_still_serves_a_history(model, tmp_path):
    model.without_users().save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")

    assert len(loaded.users) == len(loaded.histories.items) == 0
    assert loaded.recommend_from(sorted(seen_by("5"))) == model.recommend(["5"])[0]


def test_the_evaluator_scores_the_lists_that_are_served(model):
    lists = model.recommend(USERS, count=4)
    served = {"user": np.repeat(USERS, 4), "item": np.ravel(lists)}
    assert evaluate(model, Dataset.from_frame(served), ["precision@4"]) == {"precision@4": 1}


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (3, 7), (7, 3), (2, 3000), (3000, 2)])
def test_tiny_and_lopsided_data_trains_and_serves(name, shape):
    matrix = np.indices(shape).sum(axis=0) % 2 == 0
    [items] = train(Dataset.from_matrix(matrix), name).recommend(["0"], count=3)
    assert len(items) == min(3, (~matrix[0]).sum())


def test_events_without_a_positive_signal_are_refused_with_the_reason(name):
    dislikes = Dataset.from_frame({"user": ["a", "b"], "item": ["x", "y"], "rating": [1, 2]})
    with pytest.raises(InvalidInputError, match="positive signal"):
        train(dislikes, name)


def test_the_ends_of_each_search_range_are_valid_parameters(name):
    algorithm = ALGORITHMS[name]
    for parameter, range_ in Space.of(algorithm, {}).ranges.items():
        for value in (range_.nearest(-np.inf), range_.nearest(np.inf)):
            assert getattr(algorithm.parse({parameter: value}), parameter) == value
