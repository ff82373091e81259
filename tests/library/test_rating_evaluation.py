"""Predicted ratings and their errors, with a model whose predictions are known."""

from dataclasses import dataclass

import numpy as np
import pytest

from recengine import Dataset, InvalidInputError, evaluate, train, tune
from recengine.algorithms.base import Algorithm, Params, Trainer
from recengine.algorithms.registry import ALGORITHMS
from recengine.data.ratings import rating_pairs
from recengine.evaluation.splits import Split, make_folds
from recengine.scoring import ratings
from recengine.scoring.ratings import RatingScorer, summarise
from recengine.search.plan import Plan
from tests.library.examples import grouped_data

DATA = grouped_data({"ratings", "order"})


@dataclass(frozen=True, eq=False, kw_only=True)
class MeansScorer(RatingScorer):
    means: np.ndarray

    def estimate(self, rated):
        return np.tile(self.means, (len(rated), 1))

    def score_similar(self, items):
        raise NotImplementedError


class MeansParams(Params):
    shift: float = 0


class MeansTrainer(Trainer):
    epochs = 0

    def __init__(self, data, params, pool, seed):
        summary, pairs = summarise(data.histories), rating_pairs(data.histories)
        sums = np.bincount(pairs.columns, pairs.strengths, pairs.width)
        means = sums / np.maximum(summary["raters"], 1) + params.shift
        self.scorer = MeansScorer(**summary, means=means)

    def step(self):
        raise NotImplementedError

    def export(self):
        return self.scorer


@pytest.fixture(autouse=True)
def _item_means(monkeypatch):
    recipe = "means", "", MeansParams, MeansTrainer, lambda data, params: 1
    monkeypatch.setitem(ALGORITHMS, "means", Algorithm(*recipe, ("ratings",), None, True))


def rated(*rows):
    columns = zip(["user", "item", "rating", "timestamp"], zip(*rows, strict=True), strict=False)
    return Dataset.from_frame({name: list(values) for name, values in columns})


SMALL = rated(("ann", "tea", 5), ("bo", "tea", 4), ("bo", "jam", 1), ("cy", "jam", 2))


def test_only_the_latest_rating_of_a_pair_counts_and_zero_is_one():
    day = 1_700_000_000
    data = rated(("a", "x", 5, day), ("a", "y", 3, day + 1), ("a", "x", 0, day + 2))
    pairs = rating_pairs(data.histories)
    assert (data.items.at(pairs.columns), pairs.strengths.tolist()) == (["y", "x"], [3, 0])


def test_predictions_follow_the_pairs_through_blocks_and_stay_on_the_scale(monkeypatch):
    monkeypatch.setattr(ratings, "_ESTIMATES_A_BLOCK", 2)
    model = train(SMALL, "means", shift=1)
    users, items = ["cy", "ann", "stranger", "cy"], ["tea", "jam", "jam", "jam"]
    assert model.predict(users, items) == [5, 2.5, 2.5, 2.5]
    assert model.predict([], []) == []


def test_an_unknown_item_gets_the_mean_moved_towards_the_users_own():
    found = train(SMALL, "means").predict(["ann", "stranger"], ["figs", "figs"])
    assert found == pytest.approx([3 + 2 / 6, 3])


def test_errors_count_low_ratings_and_need_no_like():
    test = rated(("ann", "jam", 1), ("cy", "tea", 2), ("stranger", "figs", 2))
    found = evaluate(train(SMALL, "means"), test, ["rmse", "mae"])
    assert found == pytest.approx({"rmse": ((0.25 + 6.25 + 1) / 3) ** 0.5, "mae": 4 / 3})


def test_a_single_top_rating_does_not_put_an_item_first():
    widely_loved = [(f"u{n}", "classic", 4 + n % 2) for n in range(30)]
    disliked = [(f"u{n}", "flop", 1 + n % 2) for n in range(60)]
    data = rated(*widely_loved, *disliked, ("u0", "obscure", 5), ("ann", "tea", 3))
    assert train(data, "means").recommend(["ann"]) == [["classic", "obscure", "flop"]]


@pytest.mark.parametrize("method", ["users", "time", "random", "cold-items"])
def test_held_out_ratings_are_typical_and_never_shown(method):
    held_out = make_folds(DATA, Split(method=method, share=0.3), 0).test.ratings
    low_share = (DATA.histories.values < 3).mean()
    assert (held_out.hidden.values < 3).mean() == pytest.approx(low_share, abs=0.06)
    assert not np.isin(held_out.hidden.keys, held_out.shown.keys).any()


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_tuning_seeks_the_lowest_error_and_reports_the_mean_rating_beside_it(metric):
    space = {"shift": [-2, 0.1, 3]}
    study = tune(DATA, algorithms=["means"], metric=metric, space=space, trials=3, threads=1)

    assert study.best.params == {"shift": 0.1}
    assert -study.best.score == min(trial.metrics[metric] for trial in study.trials)
    assert study.test["meanRating"]["rmse"] == pytest.approx(DATA.histories.values.std(), abs=0.15)
    assert {"ndcg@10", "rmse", "mae"} < set(study.test["model"])


def test_a_rating_model_tuned_for_lists_reports_its_errors_too():
    study = tune(DATA, algorithms=["means"], trials=1, threads=1)
    assert set(study.validation["meanRating"]) < set(study.best.metrics)


def test_a_model_that_predicts_no_ratings_says_so():
    model = train(SMALL, "popular")
    assert not model.predicts_ratings
    for attempt in (
        lambda: model.predict(["ann"], ["jam"]),
        lambda: evaluate(model, rated(("ann", "jam", 1)), ["rmse"]),
        lambda: Plan.parse({"algorithms": ["als"], "metric": "mae"}),
    ):
        with pytest.raises(InvalidInputError, match="predicts no ratings"):
            attempt()


def test_what_cannot_be_measured_is_refused_with_the_reason():
    plan, model = {"algorithms": ["means"], "metric": "rmse"}, train(SMALL, "means")
    for message, attempt in {
        "without a list length": lambda: Plan.parse(plan | {"metric": "rmse@10"}),
        "hides liked items": lambda: Plan.parse(plan | {"split": {"method": "leave-last-out"}}),
        "has no ratings": lambda: Plan.parse(plan).require_events(False, True),
        "no new ratings": lambda: evaluate(model, SMALL, ["rmse"]),
        "an item for each user": lambda: model.predict(["ann"], []),
    }.items():
        with pytest.raises(InvalidInputError, match=message):
            attempt()
