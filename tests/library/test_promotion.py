"""Intervals over users, comparisons, and the decision to go live."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from recengine import Dataset, tune
from recengine.contest import Entrant, hold_exam
from recengine.evaluation.answers import Answers
from recengine.evaluation.comparison import Comparison, Estimate
from recengine.evaluation.estimates import estimate
from recengine.evaluation.exam import Exam
from recengine.evaluation.metrics import Metric
from recengine.evaluation.segments import everything
from recengine.evaluation.splits import Split, make_folds
from recengine.filters import Filters
from recengine.promotion import decide
from recengine.reports import best_so_far, tried
from recengine.search.trials import Trial

NDCG, RMSE = Metric("ndcg", 10), Metric("rmse")
KNN, POPULAR, MF = Entrant("item-knn", {}), Entrant("popular", {}), Entrant("biased-mf", {})


def rated_data(users=400, items=120):
    """Four groups, each with its own items, of which the first are the most often rated."""
    rng = np.random.default_rng(0)
    own = items // 4
    chances = 1 / np.arange(2, own + 2)
    quality = rng.normal(0, 0.8, items)
    rows = [
        (f"u{user}", f"i{item}", np.clip(np.round(4 + quality[item] + rng.normal(0, 0.3)), 1, 5))
        for user in range(users)
        for item in user % 4
        + 4 * rng.choice(own, rng.integers(5, 15), replace=False, p=chances / chances.sum())
    ]
    return Dataset.from_frame(
        dict(zip(("user", "item", "rating"), map(list, zip(*rows, strict=True)), strict=True))
    )


DATA = rated_data()
FOLD = make_folds(DATA, Split(method="random"), 0).test


def exam_of(model, active=None, metric=NDCG, fold=FOLD, **options):
    return hold_exam(fold, model, active, [metric], 0, lambda: 1, **options)


def mean_of(values):
    return Estimate(float(np.mean(values)), np.asarray(values, float))


def test_the_interval_of_a_difference_is_the_paired_t_tests():
    rng = np.random.default_rng(0)
    ease = rng.random(50)
    model, baseline = ease + rng.normal(0.02, 0.02, 50), ease
    found = Comparison.of("active", NDCG, mean_of(model), mean_of(baseline))
    assert found.interval == pytest.approx(stats.ttest_rel(model, baseline).confidence_interval())
    assert found.verdict == "better"
    assert mean_of(model).interval[0] < mean_of(baseline).interval[1]


def test_an_errors_interval_holds_the_truth_although_a_users_misses_go_together():
    rng = np.random.default_rng(0)

    def holds_the_truth():
        counts = rng.integers(1, 20, 200)
        low, high = (
            Estimate.of_ratio(counts * rng.uniform(0, 8, 200), counts).square_root().interval
        )
        return low < 2 < high

    assert 0.92 < np.mean([holds_the_truth() for _ in range(500)]) < 0.98


@pytest.mark.parametrize(
    ("users", "gain", "noise", "verdict"),
    [
        (100, 0.1, 0.1, "better"),
        (100, -0.1, 0.1, "worse"),
        (100, 0, 0, "level"),
        (100, 0.001, 0.1, "level"),
        (100, -0.001, 0.01, "level"),
        (100, -0.001, 0.1, "unclear"),
        (20, 0.001, 0.1, "unclear"),
        (20, 0.1, 0.1, "better"),
        (8, 0.4, 0, "unclear"),
    ],
)
@pytest.mark.parametrize("metric", [NDCG, RMSE])
def test_a_verdict_weighs_the_gain_against_its_noise(metric, users, gain, noise, verdict):
    baseline = np.full(users, 0.5)
    model = baseline + (gain + noise * np.resize([1, -1], users)) * (-1 if metric.is_error else 1)
    assert Comparison.of("active", metric, mean_of(model), mean_of(baseline)).verdict == verdict


@pytest.mark.parametrize("method", ["users", "random"])
def test_every_interval_surrounds_the_evaluators_figure(method):
    exam = exam_of(MF, KNN, RMSE, make_folds(DATA, Split(method=method), 0).test)
    assert sorted(exam.intervals) == ["active", "meanRating", "model", "popularity"]
    for name, answers in exam.answers.items():
        figures = answers.report([RMSE])
        assert exam.intervals[name].keys() == figures.keys()
        for metric, value in figures.items():
            found = estimate(answers, Metric.parse(metric), everything(exam.fold))
            assert found.value == pytest.approx(value)
            assert exam.intervals[name][metric][0] <= found.value <= exam.intervals[name][metric][1]


def test_segments_part_the_users_and_show_that_popularity_misses_the_tail():
    exam = exam_of(KNN)
    light, heavy, head, tail = exam.segments
    assert light["users"] + heavy["users"] == exam.comparisons[0].users
    parts = [part["values"]["model"] for part in (light, heavy)]
    assert np.average(parts, weights=[light["users"], heavy["users"]]) == pytest.approx(exam.value)
    assert head["values"]["popularity"] > tail["values"]["popularity"] == 0
    assert tail["values"]["model"] > 0


def test_an_entrant_learns_from_its_own_filters_and_answers_the_same_questions():
    narrow = replace(KNN, filters=Filters(min_item_events=40))
    exam = exam_of(narrow, KNN)
    tail = exam.segments[-1]["values"]
    assert tail["model"] < tail["active"] / 2
    assert decide(narrow, KNN, exam).code == "worse"


@pytest.mark.parametrize(
    ("model", "active", "options", "code", "promoted", "words"),
    [
        (KNN, None, {}, "first", True, "better than popularity"),
        (KNN, POPULAR, {}, "not-worse", True, "better than the active model's recipe"),
        (POPULAR, KNN, {}, "worse", False, "95% interval -0."),
        (POPULAR, POPULAR, {}, "same-recipe", True, "latest data"),
        (POPULAR, KNN, {"policy": "always"}, "always", True, "worse than the active"),
        (KNN, None, {"policy": "never"}, "never", False, "asked never"),
        (KNN, POPULAR, {"policy": "if-first"}, "not-first", False, "did not ask"),
        (KNN, None, {"policy": "always", "floor": 0.99}, "below-floor", False, "below 0.99"),
        (KNN, POPULAR, {"floor": 0.01}, "not-worse", True, "no worse"),
        (KNN, POPULAR, {"unmet": ["it is slow"]}, "constraints", False, "it is slow"),
        (KNN, None, {"unmet": ["it is slow"]}, "first", True, "it is slow"),
        (KNN, Entrant("content-knn", {}), {}, "not-compared", False, "item properties"),
        (KNN, Entrant("withdrawn", {}), {}, "not-compared", False, "Unknown algorithm"),
        (KNN, replace(MF, metric="rmse"), {}, "not-compared", False, "chosen to predict ratings"),
    ],
)
def test_a_decision_says_why(model, active, options, code, promoted, words):
    promotion = decide(model, active, exam_of(model, active), **options)
    assert (promotion.code, promotion.promoted) == (code, promoted)
    assert promotion.reason.startswith("It went live" if promoted else "It did not go live")
    assert words in promotion.reason


def test_a_model_that_beats_the_active_one_but_not_popularity_stays_off():
    good, fair = (exam_of(entrant).answers["model"] for entrant in (KNN, POPULAR))
    useless = Answers(FOLD, np.full_like(good.items, -1))
    exam = Exam(NDCG, {"model": fair, "active": useless, "popularity": good})
    assert "because it is worse than popularity" in decide(KNN, MF, exam).reason
    nothing = Exam(NDCG, dict.fromkeys(exam.answers, useless))
    assert "found any held-out item" in decide(KNN, MF, nothing).reason


def test_a_rating_model_meets_the_mean_rating_and_a_ranking_model_by_its_lists():
    exam = exam_of(MF, KNN, RMSE)
    found = [(each.against, each.metric, each.verdict) for each in exam.comparisons]
    assert found == [("active", "ndcg@10", "worse"), ("meanRating", "rmse", "better")]
    assert decide(MF, None, exam, floor=exam.value - 0.01).below_floor
    assert decide(MF, None, exam, floor=exam.value + 0.01).promoted


def test_too_few_users_or_too_little_time_keep_the_active_model():
    small = make_folds(rated_data(users=8), Split(method="random"), 0).test
    assert "too few users" in decide(KNN, POPULAR, exam_of(KNN, POPULAR, fold=small)).reason
    assert "too small" in decide(KNN, POPULAR, None).reason
    assert not decide(KNN, MF, exam_of(KNN, MF, active_seconds=-1)).promoted


def test_a_study_compares_its_winner_with_another_model():
    options = {"trials": 1, "strategy": "random", "split": {"method": "random"}}
    active = tune(DATA, algorithms=["popular"], **options).model
    study = tune(DATA, algorithms=["item-knn"], against=active, **options)
    with_active, _ = json.loads(json.dumps(study.exam.describe(), allow_nan=False))["comparisons"]
    assert with_active["verdict"] == "better"
    assert with_active["baseline"] == pytest.approx(study.test["active"]["ndcg@10"])


def test_a_report_follows_the_order_in_which_trials_ended():
    def trial(number, algorithm, ended_after, error, **fields):
        scored = {"status": "succeeded", "score": error and -error, "metrics": {"mae": error or 0}}
        names = {"number": number, "algorithm": algorithm, "params": {}, "seconds": 1}
        return Trial(ended_after=ended_after, **names, **scored | fields)

    trials = [
        trial(1, "fm", 9, 0.7),
        trial(2, "fm", 2, 0.9),
        trial(3, "cfn", 3, None, status="failed"),
        trial(4, "fm", 4, 0.9),
        trial(5, "autorec", 5, 0.5, unmet=["slow"]),
    ]
    assert [(e["trial"], e["value"]) for e in best_so_far(trials, "mae")] == [(2, 0.9), (1, 0.7)]
    lines = [(e["algorithm"], e["statuses"], e["best"]) for e in tried(trials, "mae")]
    assert lines == [
        ("autorec", {"succeeded": 1}, 0.5),
        ("fm", {"succeeded": 3}, 0.7),
        ("cfn", {"failed": 1}, None),
    ]
