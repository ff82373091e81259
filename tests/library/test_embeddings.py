import numpy as np
import pytest

import recengine
from recengine.scoring import embeddings


@pytest.mark.parametrize(("algorithm", "params"), [("als", {"biases": True}), ("biased-mf", {})])
def test_vectors_and_biases_make_up_the_scores(algorithm, params):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((30, 20)) < 0.5)
    ratings = {"user": users, "item": items, "rating": rng.integers(1, 6, len(users))}
    model = recengine.train(recengine.Dataset.from_frame(ratings), algorithm, factors=3, **params)
    user = embeddings.of_users(model.scorer, model.histories)
    item = embeddings.of_items(model.scorer)
    rebuilt = user.vectors @ item.vectors.T + user.biases[:, None] + item.biases
    scorer = model.scorer
    scores = (scorer.estimate if model.predicts_ratings else scorer.score_items)(model.histories)
    assert user.known.all()
    assert np.corrcoef(rebuilt.ravel(), scores.ravel())[0, 1] > 0.9999
