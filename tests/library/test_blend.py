"""What a blend does beyond the contract that every algorithm has."""

import numpy as np
import pytest

from recengine import Dataset, InvalidInputError, Model, train
from recengine.data.pairs import Pairs
from recengine.data.properties import Properties
from recengine.data.vocabulary import Vocabulary
from recengine.scoring.blend import scaled
from tests.library.examples import group_of, grouped_data, grouped_matrix

DATA = grouped_data({"item properties", "user properties", "ratings"})
USERS = [str(user) for user in range(30)]
NOTHING = -np.inf


def blend(*members, data=DATA):
    listed = [{"algorithm": name, "weight": weight} for name, weight in members]
    return train(data, "blend", members=listed, threads=1)


def reloaded(model, tmp_path):
    model.save(tmp_path / "model")
    return Model.load(tmp_path / "model")


@pytest.mark.parametrize("factor", [1e-20, 1, 1e20])
def test_scores_are_sized_by_the_best_unseen_ones_whatever_their_scale(factor):
    scores = np.array([[5, 2, NOTHING] + [0] * 997, [NOTHING] * 1000], np.float32) * factor
    seen = Pairs(np.array([0, 1, 1]), np.array([0], np.int32), np.ones(1), 1000)
    sized = scaled(scores.astype(np.float32), seen)
    np.testing.assert_allclose(sized[0, :4], [2.5, 1, NOTHING, 0], 0.01)
    assert (sized[1] == NOTHING).all()


def test_an_item_scores_the_weighted_sum_of_the_members_sized_scores():
    histories = DATA.histories.slice(0, 20)
    als, ease = (
        scaled(train(DATA, name).scorer.score_items(histories), histories.pairs)
        for name in ("als", "ease")
    )
    mixed = blend(("als", 3), ("ease", 1)).scorer.score_items(histories)
    np.testing.assert_allclose(mixed, 0.75 * als + 0.25 * ease, atol=1e-5)


def test_a_content_member_makes_new_items_recommendable(tmp_path):
    model = reloaded(blend(("rp3beta", 1), ("content-knn", 1)), tmp_path)
    twin = Properties.from_rows(DATA.item_properties.types, [{"tags": ["group1"], "size": 0}])
    told = reloaded(model.with_items(Vocabulary(["new"]), twin), tmp_path)

    assert model.uses_content
    assert {group_of(item) for item in told.similar("new", 5)} == {1}
    assert {group_of(item) for item in told.recommend_from(["new"], 5)} == {1}
    assert "new" in told.recommend_from(["20", "22"], 19)


def test_it_uses_properties_only_if_a_member_does():
    plain, described = blend(("als", 1), ("ease", 1)), blend(("als", 1), ("demographic", 1))
    assert (plain.uses_content, plain.histories.properties) == (False, None)
    items = described.recommend_from([], 5, properties={"tags": ["group2"]})
    assert {group_of(item) for item in items} == {2}


def test_a_blend_of_rating_models_predicts_their_weighted_mean(tmp_path):
    items = [str(item) for item in range(29)] + ["unknown"]
    first, second = (np.array(train(DATA, n).predict(USERS, items)) for n in ("biased-mf", "dcf"))
    model = reloaded(blend(("biased-mf", 1), ("dcf", 3)), tmp_path)

    np.testing.assert_allclose(model.predict(USERS, items), (first + 3 * second) / 4, 1e-4)
    assert not blend(("biased-mf", 1), ("als", 1)).predicts_ratings


def test_leaving_out_the_like_behind_an_item_lowers_its_score_most():
    """Explanations rest on this."""
    scorer, histories = blend(("als", 1), ("rp3beta", 1)).scorer, DATA.histories
    liked = np.zeros((3, histories.item_count))
    liked[0, [0, 20]], liked[1, 0], liked[2, 20] = 1, 1, 1
    both, without_20, without_0 = scorer.score_items(Dataset.from_matrix(liked).histories)[:, 21]
    assert without_20 < both <= without_0


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([], "at least 1 item"),
        ([{"algorithm": "asl"}], "Did you mean 'als'"),
        ([{"algorithm": "als", "params": {"factor": 3}}], "Did you mean 'factors'"),
        ([{"algorithm": "als", "weight": 0}], "members.0.weight"),
        ([{"algorithm": "blend"}], "list its own members"),
        ([{"algorithm": "content-knn"}], "item properties"),
        ([{"algorithm": "biased-mf"}], "ratings"),
    ],
)
def test_bad_members_are_refused_with_the_reason(members, message):
    with pytest.raises(InvalidInputError, match=message):
        train(Dataset.from_matrix(grouped_matrix()), "blend", members=members)


def test_best_sellers_do_not_push_out_similar_items():
    mixed, alone = blend(("rp3beta", 1), ("popular", 9)), train(DATA, "rp3beta")
    assert [mixed.similar(item) for item in USERS] == [alone.similar(item) for item in USERS]
