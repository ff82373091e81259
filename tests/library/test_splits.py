import numpy as np
import pytest

from recengine import Dataset, InvalidInputError, tune
from recengine.evaluation.splits import Split, make_folds
from tests.library.examples import grouped_matrix, timed_data

TIMED = timed_data()
UNTIMED = Dataset.from_matrix(grouped_matrix(600))
OF_NEW_ITEMS = ["users", "time", "leave-last-out", "random"]
every_method_of_new_items = pytest.mark.parametrize("method", OF_NEW_ITEMS)
every_method = pytest.mark.parametrize("method", [*OF_NEW_ITEMS, "next-click"])


def folds_of(method, data=TIMED, seed=0, **options):
    return make_folds(data, Split(method=method, **options), seed)


def pairs_of(histories):
    return set(zip(histories.rows.tolist(), histories.items.tolist(), strict=True))


def hidden_pairs(fold):
    users = fold.users[fold.hidden.rows]
    return set(zip(users.tolist(), fold.hidden.columns.tolist(), strict=True))


def first_times(data):
    histories, first = data.histories, {}
    for user, item, time in zip(histories.rows, histories.items, histories.times, strict=True):
        first[user, item] = min(time, first.get((user, item), time))
    return first


@every_method_of_new_items
def test_hidden_items_are_real_likes_that_are_neither_trained_on_nor_shown(method):
    folds = folds_of(method)
    for fold in (folds.validation, folds.test):
        assert hidden_pairs(fold)
        assert hidden_pairs(fold) <= pairs_of(TIMED.histories)
        assert not hidden_pairs(fold) & pairs_of(fold.train.histories)
        assert not set(fold.hidden.keys) & set(fold.shown.keys)


@every_method_of_new_items
def test_validation_sees_nothing_of_the_test_data(method):
    folds = folds_of(method)
    validation = folds.validation
    shown = {(validation.users[row], item) for row, item in pairs_of(validation.shown)}
    used = pairs_of(validation.train.histories) | hidden_pairs(validation) | shown
    assert used <= pairs_of(folds.test.train.histories)
    assert not used & hidden_pairs(folds.test)


@every_method
def test_the_same_seed_gives_the_same_folds(method):
    assert hidden_pairs(folds_of(method).test) == hidden_pairs(folds_of(method).test)


@pytest.mark.parametrize("method", ["users", "random"])
def test_another_seed_hides_other_items(method):
    assert hidden_pairs(folds_of(method).test) != hidden_pairs(folds_of(method, seed=1).test)


def test_held_out_users_are_left_out_of_training_and_shown_all_but_one_item():
    fold = folds_of("users", share=0.2, repeats=3).test

    assert np.bincount(fold.users)[fold.users].tolist() == [3] * 3 * 60
    assert len(hidden_pairs(fold)) == len(fold)
    assert not set(fold.users) & set(fold.train.histories.rows)
    likes = TIMED.histories.liked.lengths[fold.users]
    np.testing.assert_array_equal(fold.shown.liked.lengths, likes - 1)


def test_the_time_split_trains_on_the_past_alone():
    fold, first = folds_of("time", share=0.25).test, first_times(TIMED)

    assert fold.train.event_count == pytest.approx(0.75 * TIMED.event_count, abs=1)
    latest = fold.train.histories.times.max()
    assert hidden_pairs(fold) <= {pair for pair, time in first.items() if time > latest}
    known = set(fold.train.histories.rows)
    assert hidden_pairs(fold) >= {p for p, time in first.items() if time > latest and p[0] in known}


def with_latecomer(*visits):
    """`TIMED`, and then a new user, who meets a few items at each of several instants."""
    histories = TIMED.histories
    late = [(item, n) for n, items in enumerate(visits, start=1) for item in items]
    frame = {
        "user": [*TIMED.users.at(histories.rows), *["newcomer"] * len(late)],
        "item": [*TIMED.items.at(histories.items), *(item for item, _ in late)],
        "time": [*histories.times, *(histories.times.max() + 10**6 * n for _, n in late)],
    }
    return Dataset.from_frame(frame)


def lists_of_latecomer(method, *visits):
    """What is shown and what is hidden, for each of their lists."""
    data = with_latecomer(*visits)
    fold, [user] = folds_of(method, data).test, data.users.find(["newcomer"])
    assert user not in fold.train.histories.rows
    return [
        tuple(
            "".join(sorted(data.items.at(items)))
            for items in (fold.shown.slice(n, n + 1).items, fold.hidden.slice(n, n + 1).columns)
        )
        for n in np.flatnonzero(fold.users == user)
    ]


@pytest.mark.parametrize(
    ("visits", "shown", "hidden"),
    [
        (["a"], "", "a"),
        (["a", "b"], "a", "b"),
        (["c", "b", "a"], "c", "ab"),
        (["a", "b", "a", "c"], "ab", "c"),
        (["abc"], "", "abc"),
        (["abc", "d"], "abc", "d"),
    ],
)
def test_the_time_split_shows_a_newcomers_earlier_half_and_cuts_no_basket(visits, shown, hidden):
    assert lists_of_latecomer("time", *visits) == [(shown, hidden)]


def test_the_time_split_tells_models_apart_where_every_late_user_is_new():
    users, items = np.nonzero(grouped_matrix(400))
    times = 1_700_000_000 + 1000 * users + np.random.default_rng(0).integers(1000, size=len(users))
    data = Dataset.from_frame(
        {"user": users, "item": items, "time": times, "rating": 5 + 0 * users}
    )
    study = tune(data, algorithms=["item-knn"], trials=1, threads=1)

    assert study.split["method"] == "time"
    assert study.test["model"]["ndcg@10"] > 2 * study.test["popularity"]["ndcg@10"]
    assert np.diff(folds_of("time", data).test.ratings.shown.offsets).all()


def test_next_click_asks_for_each_later_click_from_those_before_it_repeats_included():
    lists = lists_of_latecomer("next-click", "a", "b", "a", "cd")
    assert lists == [("a", "b"), ("ab", "a"), ("aab", "c"), ("aab", "d")]


def test_next_click_trains_on_the_past_and_asks_each_user_a_few_times():
    folds = folds_of("next-click", share=0.5, repeats=2)

    assert np.bincount(folds.test.users).max() == 2
    assert folds.validation.shown.times.max() < folds.test.train.histories.times.max()
    past = folds_of("time", share=0.5).test.train
    assert pairs_of(folds.test.train.histories) == pairs_of(past.histories)


def test_leave_last_out_hides_the_item_that_each_user_met_last():
    fold, first = folds_of("leave-last-out").test, first_times(TIMED)

    last = dict(sorted(first, key=first.get))
    assert hidden_pairs(fold) == set(last.items())
    trained = fold.train.histories
    assert all(t < first[u, last[u]] for u, t in zip(trained.rows, trained.times, strict=True))


def test_equal_times_do_not_make_the_highest_item_the_last():
    users, items = np.nonzero(np.ones((200, 5)))
    data = Dataset.from_frame({"user": users, "item": items, "date": ["2024-01-01"] * 1000})
    assert np.bincount(folds_of("leave-last-out", data).test.hidden.columns).min() > 20


def test_the_random_split_hides_its_share_of_the_pairs():
    hidden = hidden_pairs(folds_of("random", share=0.3).test)
    assert len(hidden) == round(0.3 * len(pairs_of(TIMED.histories)))


@every_method
def test_disliked_items_are_never_asked_for(method):
    rows, items, times = TIMED.histories.rows, TIMED.histories.items, TIMED.histories.times
    ratings = np.where(items % 3, 5, 1)
    data = Dataset.from_frame({"user": rows, "item": items, "rating": ratings, "time": times})
    hidden = data.items.at(folds_of(method, data).test.hidden.columns)
    assert hidden
    assert all(int(item) % 3 for item in hidden)


@every_method
def test_a_large_fold_is_sampled(method):
    assert 50 < len(folds_of(method, max_lists=100).test) <= 100


def test_the_default_is_by_time_only_where_times_tell_events_apart():
    histories = UNTIMED.histories
    one_day = {"user": histories.rows, "item": histories.items}
    one_day["date"] = ["2024-01-01"] * UNTIMED.event_count

    assert folds_of(None).method == "time"
    assert folds_of(None, UNTIMED).method == "users"
    assert folds_of(None, Dataset.from_frame(one_day)).method == "users"


def test_users_and_items_that_only_the_test_has_are_counted():
    described = folds_of("time", with_latecomer(["novelty"])).describe()["test"]
    assert (described["coldUsers"], described["coldItems"]) == (1, 1)


@pytest.mark.parametrize("method", ["time", "next-click", "leave-last-out"])
def test_a_split_that_needs_times_says_so(method):
    with pytest.raises(InvalidInputError, match="needs timestamps"):
        folds_of(method, UNTIMED)


@pytest.mark.parametrize("method", [None, *OF_NEW_ITEMS, "next-click"])
def test_users_with_one_item_each_leave_nothing_to_measure(method):
    data = Dataset.from_frame({"user": range(50), "item": range(50), "time": range(50)})
    with pytest.raises(InvalidInputError, match="nothing to measure"):
        folds_of(method, data)


@pytest.mark.parametrize(
    "options", [{"method": "time", "repeats": 2}, {"method": "leave-last-out", "share": 0.2}]
)
def test_an_option_that_the_method_would_ignore_is_refused(options):
    with pytest.raises(InvalidInputError, match=r"appl(y|ies)"):
        Split.parse(options)
