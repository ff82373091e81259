import numpy as np
import pytest

import recengine
from recengine.scoring.shortlists import Shortlister, from_scores, shortlister_for

ITEMS = 700


@pytest.fixture(scope="module", params=[{}, {"biases": True}, {"score": "cosine"}])
def model(request):
    appeal = np.r_[0.5 / np.arange(1, ITEMS - 9) ** 0.6, np.zeros(10)]
    data = recengine.Dataset.from_matrix(np.random.default_rng(0).random((400, ITEMS)) < appeal)
    return recengine.train(data, "als", factors=20, **request.param)


@pytest.mark.parametrize("count", [1, 10, 1000])
@pytest.mark.parametrize("allowed_share", [0, 0.02, 0.9])
@pytest.mark.parametrize("is_boosted", [False, True])
def test_skipping_short_vectors_changes_no_answer(model, count, allowed_share, is_boosted):
    rng = np.random.default_rng(1)
    for user in range(15):
        allowed = rng.random(ITEMS + 5) < allowed_share
        weights = rng.lognormal(0, 2, ITEMS + 5).astype(np.float32) if is_boosted else None
        history = model.histories.slice(user, user + 1)
        plain = model.scorer.score_items(history)[0]
        if is_boosted:
            plain = np.where(plain > 0, plain * weights[:ITEMS], plain / weights[:ITEMS])
        expected = np.sort(plain[allowed[:ITEMS] & np.isfinite(plain)])[::-1][:count]
        for shortlister in (Shortlister(model.scorer), shortlister_for(model.scorer)):
            items, scores = shortlister.for_history(history)(count, allowed, weights)
            assert allowed[items].all()
            assert len(set(items)) == len(items)
            np.testing.assert_allclose(scores, expected, rtol=1e-3, atol=1e-4)
            np.testing.assert_allclose(plain[items], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("count", [5, 60, 1000])
@pytest.mark.parametrize("allowed_share", [0.02, 0.9])
def test_remembering_neighbours_changes_no_answer(model, count, allowed_share):
    shortlister, rng = shortlister_for(model.scorer), np.random.default_rng(2)
    for item in (0, 5, 0, ITEMS - 1):
        allowed = rng.random(ITEMS) < allowed_share
        expected = from_scores(model.scorer.score_similar(np.array([item]))[0])(
            count, allowed, None
        )
        np.testing.assert_allclose(
            shortlister.similar_to(item)(count, allowed, None)[1], expected[1], atol=1e-5
        )
