from itertools import pairwise

import numpy as np

from recengine.data.feedback import Feedback, Kind, KindWeights
from recengine.data.histories import Histories
from recengine.data.sessions import Sessions

MINUTE = 60_000_000


def histories_of(offsets, minutes, feedback=None, **columns):
    """Unless given, the items are the events' numbers."""
    columns = {"items": range(len(minutes)), "times": MINUTE * np.array(minutes)} | columns
    return Histories.from_sorted(np.array(offsets), 10, feedback or Feedback(), **columns)


def lists_of(sessions):
    return [sessions.items[start:stop].tolist() for start, stop in pairwise(sessions.offsets)]


def test_a_long_pause_or_another_user_opens_a_session():
    histories = histories_of([0, 4, 4, 6], [0, 30, 61, 62, 63, 64])
    assert sorted(lists_of(Sessions.of(histories, 30))) == [[0, 1], [2, 3], [4, 5]]


def test_session_ids_outweigh_pauses_and_may_interleave_but_never_join_users():
    histories = histories_of([0, 6, 7], [0, 1, 2, 3, 4, 999, 0], sessions=[0, 7, -1, 7, -1, 0, 0])

    assert sorted(lists_of(Sessions.of(histories, 30))) == [[0, 5], [1, 3], [2, 4], [6]]
    assert lists_of(Sessions.latest(histories, 30, np.ones(10, bool))) == [[0, 5], [6]]


def test_the_latest_session_is_the_last_with_a_known_item():
    histories = histories_of([0, 5, 5, 6], [0, 100, 101, 102, 200, 0])
    known = ~np.isin(range(10), [2, 4, 5])
    assert lists_of(Sessions.latest(histories, 30, known)) == [[1, 3], [], []]


def test_disliked_items_and_kinds_without_weight_are_no_clicks():
    histories = histories_of(
        [0, 5],
        range(5),
        Feedback(kind_weights=KindWeights(bookmark=0)),
        items=[0, 1, 2, 1, 0],
        kinds=[Kind.PURCHASE, Kind.DETAIL_VIEW, Kind.RATING, Kind.RATING, Kind.BOOKMARK],
        values=[1, 1, 1, -1, 1],
    )
    assert lists_of(Sessions.of(histories, 30)) == [[0, 2]]


def test_shuffling_reorders_sessions_and_the_clicks_of_one_instant_only():
    sessions = Sessions.of(histories_of([0, 4, 6], [0, 1, 1, 2, 2, 3]), 30)
    found = {str(lists_of(sessions.shuffled(np.random.default_rng(seed)))) for seed in range(40)}

    pairs = [[first, [4, 5]] for first in ([0, 1, 2, 3], [0, 2, 1, 3])]
    assert found == {str(pair[::way]) for pair in pairs for way in (1, -1)}
