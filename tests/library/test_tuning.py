import itertools
import os
import signal
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest

import recengine
from recengine import Dataset, InvalidInputError, TrainingError
from recengine.algorithms.als import ALS
from recengine.algorithms.registry import ALGORITHMS
from recengine.evaluation.splits import Split, make_folds
from recengine.search.plan import Plan
from recengine.search.ranges import Choice, Interval
from recengine.search.runners import PROCESS_DIED, LocalRunner
from recengine.search.tasks import Task, run_trial
from recengine.search.trials import Trial
from recengine.tuning import run_study
from tests.library.examples import grouped_matrix, timed_data

tune = partial(recengine.tune, strategy="gp")

DATA = Dataset.from_matrix(grouped_matrix(400))
SMALL = {"factors": {"low": 2, "high": 12}, "iterations": 3}


def outcomes(trials):
    return [(trial.number, trial.params, trial.status, trial.metrics) for trial in trials]


def watch_fits(monkeypatch, before_fit):
    """Call `before_fit(number, data)` whenever ALS is about to train."""
    numbers = itertools.count(1)

    def trainer(data, *rest):
        before_fit(next(numbers), data)
        return ALS.trainer(data, *rest)

    monkeypatch.setitem(ALGORITHMS, "als", replace(ALS, trainer=trainer))


@pytest.mark.parametrize("method", ["users", "time", "leave-last-out", "random"])
def test_the_tuned_model_beats_popularity_on_both_folds(method):
    study = tune(timed_data(), trials=3, space=SMALL, split={"method": method}, metric="recall@10")

    assert study.split["method"] == method
    assert study.best.score == max(trial.metrics["recall@10"] for trial in study.trials)
    for fold in (study.validation, study.test):
        assert fold["model"]["recall@10"] > 2 * fold["popularity"]["recall@10"]
    assert study.best.params.items() <= study.model.params.items()


def test_trials_see_validation_data_then_the_winner_is_tested_once_and_refitted(monkeypatch):
    sizes = []
    watch_fits(monkeypatch, lambda number, data: sizes.append(data.event_count))

    split = tune(DATA, trials=3, space=SMALL, seed=0).split

    validation, test = (split[fold]["trainingEvents"] for fold in ("validation", "test"))
    assert sizes == [validation] * 3 + [test, DATA.event_count]
    assert validation < test < DATA.event_count


def test_a_seed_and_a_trial_budget_repeat_the_search_on_any_number_of_threads():
    first, second, other = (
        tune(DATA, trials=7, space=SMALL, seed=seed, threads=threads).trials
        for seed, threads in ((3, 1), (3, 2), (4, 1))
    )
    assert outcomes(first) == outcomes(second) != outcomes(other)


def test_a_resumed_search_keeps_finished_trials_and_repeats_the_interrupted_one():
    plan = Plan.parse({"strategy": "gp", "budget": {"trials": 5}, "space": SMALL, "seed": 1})
    whole = run_study(DATA, plan, lambda: 1).trials
    interrupted = Trial(number=3, algorithm="als", params=whole[2].params)
    heard, progress = [], []

    resumed = run_study(
        DATA, plan, lambda: 1, [*whole[:2], interrupted], 0, heard.append, progress.append
    )

    assert outcomes(resumed.trials) == outcomes(whole)
    assert [(trial.number, trial.status) for trial in heard] == [
        (number, status) for number in (3, 4, 5) for status in ("running", "succeeded")
    ]
    assert progress == sorted(progress)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (TrainingError("Training diverged."), "Training diverged."),
        (MemoryError(), "Ran out of memory"),
        (np.linalg.LinAlgError("singular"), "LinAlgError: singular"),
    ],
)
def test_a_failing_trial_is_recorded_and_the_search_goes_on(monkeypatch, error, reason):
    def fail_the_fifth(number, data):
        if number == 5:
            raise error

    watch_fits(monkeypatch, fail_the_fifth)
    trials = tune(DATA, trials=12, space=SMALL, seed=0).trials

    assert [trial.status for trial in trials] == ["succeeded"] * 4 + ["failed"] + ["succeeded"] * 7
    assert reason in trials[4].error


def test_a_search_in_which_nothing_fits_in_memory_says_so(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "als", replace(ALS, memory=lambda data, params: 10**15))
    with pytest.raises(TrainingError, match=r"Every trial failed.*Not enough memory"):
        tune(DATA, trials=2)


def test_a_space_of_six_points_ends_before_a_budget_of_twenty():
    space = {"factors": [2, 3, 4], "score": ["dot", "cosine"], "alpha": 2, "regularization": 0.1}
    assert len(tune(DATA, trials=20, space=space, seed=0).trials) == 6


def test_a_time_budget_that_is_already_spent_still_gives_one_model():
    assert [trial.status for trial in tune(DATA, seconds=1e-6).trials] == ["succeeded"]


def test_a_trial_too_slow_to_be_refitted_within_the_budget_is_cancelled(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("recengine.search.search.time.time", lambda: clock[0])

    def spend_half_of_the_budget_in_trial_two(number, _):
        clock[0] += 500 if number == 2 else 0

    watch_fits(monkeypatch, spend_half_of_the_budget_in_trial_two)
    study = tune(DATA, trials=3, seconds=1000, space=SMALL, seed=0)
    assert [trial.status for trial in study.trials] == ["succeeded", "cancelled", "succeeded"]


def test_several_algorithms_share_the_budget_and_the_better_wins():
    study = tune(DATA, trials=4, algorithms=["popular", "als"], space=SMALL, seed=0)
    assert [trial.algorithm for trial in study.trials] == ["popular", "als", "als", "als"]
    assert study.model.algorithm == "als"


def test_parallel_trials_score_as_they_do_one_at_a_time():
    options = {"trials": 4, "space": SMALL, "strategy": "random", "seed": 0, "threads": 2}
    parallel, serial = (tune(DATA, parallel_trials=count, **options).trials for count in (2, 1))
    assert outcomes(parallel) == outcomes(serial)


def task_of(deadline=None, **params):
    trial = Trial(number=1, algorithm="als", params=params)
    return Task(trial=trial, metric="ndcg@10", seed=0, deadline=deadline)


def test_a_trial_that_passes_the_deadline_is_cancelled():
    fold = make_folds(DATA, Split(), 0).validation
    assert run_trial(task_of(deadline=0), fold, lambda: 1).status == "cancelled"


def test_a_trial_whose_process_is_killed_fails_alone():
    processes = LocalRunner(make_folds(DATA, Split(), 0).validation, lambda: 2, most=2)
    assert processes.room(0) == 2
    before = set(psutil.Process().children())
    try:
        processes.start(task_of(factors=512, iterations=10_000))
        [worker] = [
            child
            for child in set(psutil.Process().children()) - before
            if "popen_loky" in " ".join(child.cmdline())
        ]
        processes.start(task_of(factors=2))
        os.kill(worker.pid, signal.SIGKILL)
        ended = {(t.status, t.error) for t in (processes.next_finished() for _ in range(2))}
    finally:
        processes.close()
    assert ended == {("failed", PROCESS_DIED), ("succeeded", None)}


def test_a_space_fixes_lists_or_narrows_parameters():
    given = {"alpha": 3, "biases": [True, False, True], "als": {"factors": {"high": 32}}}
    space = Plan.parse({"algorithms": ["als"], "space": given}).spaces()["als"]

    assert space.fixed == {"alpha": 3}
    assert space.ranges["biases"] == Choice(values=(True, False))
    assert space.ranges["factors"] == Interval(low=8, high=32, log=True, integer=True)
    assert space.start["factors"] == 32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": ["asl"]}, "Did you mean 'als'"),
        ({"strategy": "bayes"}, "Unknown strategy 'bayes'"),
        ({"strategy_options": {"acquisition": "UCB"}}, "acquisition.*'EI' or 'EIps'"),
        ({"space": {"factor": 8}}, "Did you mean 'factors'"),
        ({"space": {"factors": {"low": 9, "high": 3}}}, "factors: low must be below high"),
        ({"space": {"factors": [8, 0]}}, "factors: Input should be greater"),
        ({"space": {"factors": []}}, "factors.values"),
        ({"space": {"alpha": {"low": 0, "high": 3}}}, "log scale"),
        ({"space": {"biases": {"low": 0, "high": 1}}}, "list its choices"),
        ({"space": {"iterations": {"low": 1.5, "high": 3}}}, "iterations.*integer"),
        ({"space": {"alpha": {"low": 1.2, "high": 1.8, "integer": True}}}, "whole numbers"),
        ({"algorithms": []}, "list at least one"),
        ({"strategy": "auto", "narrowing": {}}, "choose a strategy such as gp"),
        ({"trade_off": "NDCG@10"}, "must differ from metric"),
        ({"trade_off": "speed"}, "Unknown metric 'speed'"),
        ({"constraints": {"coverage@10": {}}}, "give min, max or both"),
        ({"constraints": {"latency": {"min": 2, "max": 1}}}, "min must not be above max"),
        ({"constraints": {"mrr@5": {"min": 0}, "MRR@5": {"max": 1}}}, "named twice"),
        ({"constraints": {"rmse": {"max": 1}}}, "als predicts no ratings"),
        ({"trials": 0}, "budget.trials"),
        ({"metrik": "ndcg@10"}, "metrik: Unknown field"),
    ],
)
def test_a_bad_plan_is_refused_before_any_training(options, message):
    with pytest.raises(InvalidInputError, match=message):
        tune(DATA, **options)
