"""The neighbourhood models and EASE, against their equations in dense float64."""

import numpy as np
import pytest
import scipy.sparse as sp

from recengine import Dataset, Model, train
from recengine.data.pairs import Pairs
from recengine.errors import TrainingError
from recengine.neighbours import tables
from recengine.neighbours.index import Index, scales_of


def random_data(users, items, density):
    """With distinct strengths, so that no two similarities tie, and an empty row and column."""
    rng = np.random.default_rng(0)
    counts = (rng.random((users, items)) < density) * rng.uniform(1, 9, (users, items))
    counts[3] = counts[:, 5] = 0
    data = Dataset.from_matrix(counts)
    return data, data.histories.liked.to_matrix().toarray().astype(float)


DATA, LIKES = random_data(60, 40, 0.25)


def scores_of(algorithm, data=DATA, **params):
    return train(data, algorithm, **params).scorer.score_items(data.histories)


def assert_votes(scores, expected):
    np.testing.assert_allclose(scores, np.where(expected > 0, expected, -np.inf), 1e-3, 1e-6)


def nearest(similarities, count):
    floors = np.sort(similarities, axis=1)[:, -count:][:, :1]
    return np.where(similarities >= floors, similarities, 0).clip(0)


def by_item_neighbours(neighbours):
    return LIKES @ (neighbours.T + neighbours / 1000)


def without_diagonal(matrix):
    return matrix - np.diag(matrix.diagonal())


def weighted(rows, scheme):
    lengths, holders = (rows > 0).sum(axis=1, keepdims=True), (rows > 0).sum(axis=0)
    idf = np.log1p((lengths > 0).sum() / holders.clip(1))
    idf /= np.sqrt((holders * idf**2).sum() / holders.sum())
    damping = 1.2 * (0.25 + 0.75 * lengths / lengths[lengths > 0].mean())
    return {"none": rows, "tf-idf": rows**0.5 * idf, "bm25": idf * rows * 2.2 / (rows + damping)}[
        scheme
    ]


def similarities(rows, similarity, shrinkage):
    if similarity == "pearson":
        rows = rows - rows.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(rows, axis=1)
    return rows @ rows.T / (np.outer(norms, norms) + shrinkage)


@pytest.mark.parametrize("weighting", ["none", "tf-idf", "bm25"])
@pytest.mark.parametrize("similarity", ["cosine", "pearson"])
def test_both_knn_models_follow_their_equations(similarity, weighting):
    params = {"similarity": similarity, "weighting": weighting, "shrinkage": 2, "neighbours": 7}
    of_items = without_diagonal(similarities(weighted(LIKES.T, weighting), similarity, 2))
    assert_votes(scores_of("item-knn", **params), by_item_neighbours(nearest(of_items, 7)))
    of_users = similarities(weighted(LIKES, weighting), similarity, 2)
    assert_votes(scores_of("user-knn", **params), nearest(of_users, 7) @ LIKES)


def test_rp3beta_follows_its_equation():
    def steps(rows):
        return (rows / rows.sum(axis=1, keepdims=True).clip(1)) ** 0.8

    walks = steps(LIKES.T) @ steps(LIKES) / (LIKES > 0).sum(axis=0).clip(1) ** 0.3
    expected = by_item_neighbours(nearest(without_diagonal(walks).T, 7))
    assert_votes(scores_of("rp3beta", alpha=0.8, beta=0.3, neighbours=7), expected)


@pytest.mark.parametrize("density", [0.01, 0.05, 0.9])
@pytest.mark.parametrize("count", [1, 2, 30, 1000])
def test_the_index_finds_the_nearest_of_sparse_and_dense_rows_of_either_sign(density, count):
    rng = np.random.default_rng(1)
    matrix = (rng.random((300, 80)) < density) * rng.normal(size=(300, 80))
    rows = Pairs.from_matrix(sp.csr_matrix(matrix))
    found = Index(rows.transposed, scales_of(rows), 1, count).nearest(rows, scales_of(rows))
    expected = nearest(similarities(matrix, "cosine", 1), count)
    np.testing.assert_allclose(found.to_matrix().toarray(), expected, atol=1e-5)


def test_a_click_on_an_item_that_is_no_neighbour_of_any_still_gives_a_personal_list():
    likes = [[1, 1, 0, 0]] * 9 + [[0, 0, 1, 0]] * 20 + [[1, 0, 0, 1]]
    model = train(Dataset.from_matrix(likes), "item-knn", neighbours=1)
    assert model.recommend_from(["3"], count=1) == ["0"]


def test_a_table_built_in_many_steps_is_the_same(monkeypatch):
    whole = scores_of("item-knn")
    monkeypatch.setattr(tables, "_WORK_A_PART", 5000)
    monkeypatch.setattr(tables, "_PARTS_A_STEP", 4)
    np.testing.assert_array_equal(scores_of("item-knn", threads=2), whole)


@pytest.mark.parametrize("items", [40, 257, 1300])
def test_ease_equals_the_closed_form(items):
    data, likes = random_data(200, items, 0.1)
    inverse = np.linalg.inv(likes.T @ likes + 30 * np.eye(items))
    expected = likes @ without_diagonal(-inverse / inverse.diagonal())
    expected[~likes.any(axis=1)] = expected[:, ~likes.any(axis=0)] = -np.inf
    np.testing.assert_allclose(scores_of("ease", data, regularization=30), expected, atol=1e-3)


@pytest.mark.parametrize("algorithm", ["ease", "item-knn"])
def test_processes_give_the_scores_that_threads_give(algorithm):
    data, _ = random_data(50, 300, 0.1)
    by_processes = scores_of(algorithm, data, processes=1)
    np.testing.assert_array_equal(by_processes, scores_of(algorithm, data, threads=2))


def test_ease_declines_a_catalogue_that_does_not_fit_and_states_its_need():
    with pytest.raises(TrainingError, match=r"ease needs about 4,?001\.\d GB"):
        train(Dataset.from_matrix(sp.eye(1_000_000)), "ease")


def test_ease_spends_no_memory_on_items_that_nobody_likes():
    model = train(Dataset.from_matrix(sp.eye(3, 1_000_000)), "ease")
    assert model.scorer.weights.shape == (3, 3)


def test_ease_asks_for_more_regularization_if_items_cannot_be_told_apart():
    with pytest.raises(TrainingError, match="Raise its regularization"):
        train(Dataset.from_matrix(np.ones((4, 3))), "ease", regularization=1e-12)


def test_demographic_serves_users_without_events_by_their_properties(tmp_path):
    events = {"user": list("abcde"), "item": ["tea", "tea", "tea", "cola", "cola"]}
    people = {"user": list("abcdexyz"), "age": [70, 65, 72, 15, 18, 68, 16, None]}
    data = Dataset.from_frame(events).with_users(people)
    train(data, "demographic").save(tmp_path / "model")
    lists = Model.load(tmp_path / "model").recommend(["x", "stranger", "y", "z"], count=1)
    assert lists == [["tea"], ["tea"], ["cola"], ["tea"]]
