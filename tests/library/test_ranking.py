import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recengine import Dataset, InvalidInputError, train
from recengine.scoring.ranking import rank

SCORES = [np.nan, -np.inf, -3e38, -2.5, -1e-40, -0.0, 0.0, 1e-40, 1, 1.5, 3e38, np.inf]


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.integers(0, 2**32), st.integers(1, 70), st.integers(1, 80))
def test_a_list_holds_the_best_scored_then_the_most_popular_eligible_items(seed, size, count):
    rng = np.random.default_rng(seed)
    scores = rng.choice(np.float32(rng.choice(SCORES, 5)), (3, size))
    popularity = rng.permutation(size).astype(np.float32)
    allowed, seen = rng.random(size) < 0.8, rng.random((3, size)) < 0.3
    excluded = Dataset.from_matrix(seen).histories.pairs

    ranking = rank(scores.copy(), popularity, count, excluded, allowed)

    for row in range(3):
        eligible = allowed & ~seen[row]
        is_scored = scores[row] > -np.inf
        expected = sorted(scores[row, eligible & is_scored], reverse=True)
        expected += sorted(popularity[eligible & ~is_scored], reverse=True)
        items = ranking.items[row, ranking.items[row] >= 0]
        assert np.where(is_scored, scores[row], popularity)[items].tolist() == expected[:count]
        assert ranking.scores[row, : len(items)].tolist() == expected[:count]
        assert len(set(items)) == len(items)
        assert eligible[items].all()
        assert ranking.from_model[row] == is_scored[items].sum()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.recommend("12"), r"list of ids, such as \['12'\]"),
        (lambda model: model.recommend(["0"], count=0), "at least 1"),
        (lambda model: model.similar("teapot"), "no item 'teapot'"),
    ],
)
def test_a_bad_question_is_refused(ask, message):
    with pytest.raises(InvalidInputError, match=message):
        ask(train(Dataset.from_matrix(np.eye(3))))
