import numpy as np
import pytest

from recengine import Dataset, tune
from recengine.search.plan import Plan
from recengine.search.strategies.registry import STRATEGIES
from recengine.search.trials import Trial


def long_tailed():
    """Popular items are the likeliest hits, so accuracy and coverage pull apart."""
    rng = np.random.default_rng(0)
    return Dataset.from_matrix(rng.random((300, 200)) < 0.7 / np.arange(1, 201) ** 0.6)


DATA = long_tailed()
BY_BETA = {
    "algorithms": ["rp3beta"],
    "space": {"beta": [0, 0.5, 1, 1.5], "alpha": 1, "neighbours": 200, "gamma": 0},
    "trials": 4,
    "seed": 0,
    "threads": 1,
}


def trials_with(*pairs):
    return [
        Trial(
            number=number,
            algorithm="als",
            params={},
            score=recall,
            metrics={"recall@10": recall, "coverage@10": coverage},
        )
        for number, (recall, coverage) in enumerate(pairs, 1)
    ]


def objective(**options):
    return Plan.parse({"metric": "recall@10"} | options).objective


def merits(goal, trials):
    return [trial.score for trial in goal.for_strategy(trials)]


def test_the_front_holds_the_unbeaten_trials_and_the_best_product_wins():
    goal = objective(trade_off="coverage@10")
    trials = trials_with((0.2, 0.5), (0.3, 0.1), (0.2, 0.4), (0.05, 0.9), (0.3, 0.05), (0.1, 0.2))

    assert [trial.number for trial in goal.front(trials)] == [2, 1, 4]
    assert goal.best(trials).number == 1
    assert [merit > 0 for merit in merits(goal, trials)] == [True, True, False, True, False, False]


def test_a_strategy_is_led_towards_the_constraints_and_then_up_the_metric():
    goal = objective(constraints={"coverage@10": {"min": 0.5}})
    trials = trials_with((0.9, 0.1), (0.8, 0.4), (0.1, 0.9), (0.2, 0.5))
    assert np.argsort(merits(goal, trials)).tolist() == [0, 1, 2, 3]
    assert np.argsort(merits(goal, trials[:2])).tolist() == [0, 1]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_floor_on_coverage_rules_out_the_most_accurate_trial(strategy):
    study = tune(DATA, strategy=strategy, constraints={"coverage@5": {"min": 0.4}}, **BY_BETA)

    most_accurate = max(study.trials, key=lambda trial: trial.score)
    assert "below the floor of 0.4" in most_accurate.unmet[0]
    assert study.best.metrics["coverage@5"] >= 0.4
    assert study.best.score == max(trial.score for trial in study.trials if not trial.unmet)
    assert "coverage@5" in study.test["model"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_trade_off_gives_a_front_from_accurate_to_broad(strategy):
    study = tune(DATA, strategy=strategy, metric="recall@10", trade_off="coverage@10", **BY_BETA)

    recalls, coverages = ([t.metrics[m] for t in study.front] for m in ("recall@10", "coverage@10"))
    assert len(study.front) > 1
    assert (recalls, coverages) == (sorted(recalls, reverse=True), sorted(coverages))
    assert study.best in study.front


def test_a_ceiling_on_latency_rules_out_the_slow_model(monkeypatch):
    monkeypatch.setattr(
        "recengine.search.tasks.list_milliseconds",
        lambda model, fold: 9 if model.algorithm == "popular" else 1,
    )
    options = {"algorithms": ["popular", "item-knn"], "trials": 2, "threads": 1}
    free, bound = tune(DATA, **options), tune(DATA, constraints={"latency": {"max": 5}}, **options)
    assert (free.model.algorithm, bound.model.algorithm) == ("popular", "item-knn")


def test_if_no_trial_meets_the_constraints_the_nearest_wins_and_the_study_says_so():
    study = tune(DATA, constraints={"coverage@10": {"min": 2}}, **BY_BETA)

    assert study.best.metrics["coverage@10"] == max(t.metrics["coverage@10"] for t in study.trials)
    assert "coverage@10" in study.unmet[0]
    assert any("No trial met the constraints" in note for note in study.notes)
    assert all(trial.latency_ms > 0 for trial in study.trials)
