import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recengine import Dataset, InvalidInputError, evaluate, train
from recengine.evaluation.evaluator import score_fold
from recengine.evaluation.metrics import NAMES, PER_LIST, Metric
from recengine.evaluation.splits import Split, make_folds
from recengine.parallel.pool import Pool
from recengine.scoring.popularity import PopularityScorer
from tests.library.examples import grouped_matrix


def by_hand(items, hidden, cutoff):
    places = [place for place, item in enumerate(items[:cutoff], start=1) if item in hidden]
    most = min(cutoff, len(hidden))
    ideal = sum(1 / math.log2(place + 1) for place in range(1, most + 1))
    return {
        "ndcg": sum(1 / math.log2(place + 1) for place in places) / ideal,
        "recall": len(places) / len(hidden),
        "capped-recall": len(places) / most,
        "precision": len(places) / cutoff,
        "map": sum(found / place for found, place in enumerate(places, start=1)) / most,
        "mrr": 1 / places[0] if places else 0,
        "hit-rate": 1 if places else 0,
    }


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.permutations(range(12)), st.sets(st.integers(0, 15), min_size=1), st.integers(1, 12))
def test_each_metric_agrees_with_its_definition(items, hidden, cutoff):
    hits = np.array([[item in hidden for item in items[:cutoff]]])
    found = {name: float(of(hits, np.array([len(hidden)]))[0]) for name, of in PER_LIST.items()}
    assert found == pytest.approx(by_hand(items, hidden, cutoff))


@pytest.mark.parametrize("cutoff", [1, 5, 100])
def test_evaluate_averages_the_served_lists_over_users(cutoff):
    known, later = grouped_matrix(30), grouped_matrix(30, seed=1)
    model = train(Dataset.from_matrix(known), "als", factors=4)
    lists = model.recommend([str(user) for user in range(30)], cutoff)
    new = [{str(item) for item in np.flatnonzero(row)} for row in later & ~known]
    per_user = [by_hand(items, hidden, cutoff) for items, hidden in zip(lists, new, strict=True)]
    expected = {name: np.mean([values[name] for values in per_user]) for name in PER_LIST}
    expected["coverage"] = len({item for items in lists for item in items}) / known.shape[1]

    found = evaluate(model, Dataset.from_matrix(later), [f"{name}@{cutoff}" for name in NAMES])

    assert found == pytest.approx({f"{name}@{cutoff}": value for name, value in expected.items()})


def test_a_user_with_many_lists_counts_once():
    matrix = np.random.default_rng(0).random((100, 20)) < np.linspace(0.1, 0.8, 100)[:, None]
    fold = make_folds(Dataset.from_matrix(matrix), Split(method="users", share=0.5), 0).test
    model = train(fold.train, "popular")
    hits = (model.rank(fold.shown, 3).items == fold.hidden.columns[:, None]).any(axis=1)
    expected = np.mean([hits[fold.users == user].mean() for user in set(fold.users)])

    found = score_fold(model, fold, [Metric("hit-rate", 3)], Pool())

    assert found == {"hit-rate@3": pytest.approx(expected)}
    assert expected != pytest.approx(hits.mean())


@pytest.mark.parametrize("algorithm", ["popular", "als"])
def test_users_and_items_that_only_the_test_has_count(algorithm):
    known = Dataset.from_frame({"user": ["ann", "bo", "bo"], "item": ["tea", "tea", "jam"]})
    test = Dataset.from_frame({"user": ["cy", "ann", "bo"], "item": ["tea", "jam", "figs"]})
    found = evaluate(train(known, algorithm), test, ["recall@1", "recall@5"])
    assert found == pytest.approx({"recall@1": 2 / 3, "recall@5": 2 / 3})


def test_a_model_whose_scores_all_tie_does_no_better_than_chance():
    rng = np.random.default_rng(0)
    by_falling_popularity = 0.9 / np.arange(1, 501) ** 0.7
    known, later = (
        Dataset.from_matrix(rng.random((400, 500)) < by_falling_popularity) for _ in range(2)
    )
    popular = train(known, "popular")
    clueless = replace(popular, scorer=PopularityScorer(np.zeros(500, np.float32)))

    assert evaluate(popular, later, ["recall@50"])["recall@50"] > 0.3
    assert evaluate(clueless, later, ["recall@50"])["recall@50"] == pytest.approx(0.1, abs=0.04)


def test_test_data_with_nothing_new_is_refused():
    data = Dataset.from_matrix(np.eye(3))
    with pytest.raises(InvalidInputError, match="new to them"):
        evaluate(train(data, "popular"), data)


def test_metric_names_ignore_case_and_underscores():
    assert str(Metric.parse("Hit_Rate@20")) == "hit-rate@20"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ndgc@10", "Did you mean 'ndcg'"),
        *((f"map{k}", "as in map@10") for k in ("", "@0", "@1001")),
    ],
)
def test_a_bad_metric_is_refused_with_the_right_form(text, message):
    with pytest.raises(InvalidInputError, match=message):
        Metric.parse(text)
