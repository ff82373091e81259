"""How events become likes, and likes popularity."""

import math

import pytest

from recengine import Dataset, InvalidInputError, train
from tests.library.examples import likes_of

DAY = 86_400


def events(*rows, columns=("user", "item", "type", "value", "time")):
    return Dataset.from_frame(dict(zip(columns, zip(*rows, strict=True), strict=True)))


def ratings(*values):
    return events(
        *(("u", n, value) for n, value in enumerate(values)), columns=("user", "item", "rating")
    )


def test_a_pair_sums_its_events_weighted_by_kind():
    data = events(("a", "x", "view", 2, 1), ("a", "x", "purchase", 1, 2), ("b", "x", "cart", 1, 3))
    assert likes_of(data) == pytest.approx({("a", "x"): math.log2(6), ("b", "x"): math.log2(3)})
    only_purchases = data.with_feedback(kind_weights={"detail_view": 0, "cart_addition": 0})
    assert likes_of(only_purchases) == {("a", "x"): 2}


@pytest.mark.parametrize("scale", [(1, 2, 3, 5), (0, 4, 5, 10), (-1, -0.5, 0, 1), (0, 20, 50, 100)])
def test_ratings_from_the_middle_of_their_scale_up_are_likes(scale):
    assert likes_of(ratings(*scale)) == pytest.approx({("u", "2"): 1, ("u", "3"): math.log2(3)})


def test_the_threshold_can_be_changed():
    assert len(likes_of(ratings(1, 2, 5).with_feedback(rating_threshold=1))) == 3


def test_the_latest_rating_decides_and_a_disliked_item_still_counts_as_seen():
    data = events(
        ("a", "x", "rating", 1, 3),
        ("a", "x", "rating", 5, 2),
        ("a", "x", "purchase", 1, 1),
        ("b", "x", "rating", 1, 1),
        ("b", "x", "rating", 3, 2),
        ("b", "y", "view", 1, 1),
    )
    assert likes_of(data) == {("b", "x"): 1, ("b", "y"): 1}
    assert train(data).recommend(["a"]) == [["y"]]


def test_one_huge_count_leaves_lists_personal():
    rows = [(user, item, 1) for user in range(20) for item in range(user % 2, 20, 2)]
    rows = [row for row in rows if row[0] != row[1]] + [(2, 1, 1e12)]
    model = train(events(*rows, columns=("user", "item", "count")), factors=4)
    assert model.recommend(["4", "5"], count=1) == [["4"], ["5"]]


def test_popularity_counts_users_and_can_favour_recent_likes():
    rows = [(user, "classic", DAY) for user in "abc"] + [(user, "hit", 100 * DAY) for user in "ab"]
    rows += [("a", "habit", day * DAY) for day in range(50, 60)]
    data = events(*rows, columns=("user", "item", "time"))

    lasting, fading = (train(data, "popular", half_life_days=days) for days in (None, 41))

    assert lasting.recommend(["stranger"]) == [["classic", "hit", "habit"]]
    shares = dict(zip(data.items.ids.to_pylist(), fading.scorer.shares, strict=True))
    assert shares == pytest.approx({"classic": 0.5 ** (99 / 41), "hit": 2 / 3, "habit": 1 / 6})


def test_fading_needs_timestamps():
    with pytest.raises(InvalidInputError, match="has a timestamp"):
        train(ratings(4, 5), "popular", half_life_days=7)
