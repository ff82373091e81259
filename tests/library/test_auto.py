import gc
import time
import weakref
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp

from recengine import Dataset, TrainingError, train, tune
from recengine.algorithms.registry import ALGORITHMS
from recengine.evaluation.evaluator import answer
from recengine.evaluation.metrics import Metric
from recengine.parallel.pool import Pool
from recengine.search import holdout
from recengine.search.auto import families
from recengine.search.auto.mixing import Mixer, best_weights
from recengine.search.plan import Plan
from recengine.search.runners import LocalRunner
from recengine.search.tasks import Task, run_trial
from recengine.search.trials import Trial
from recengine.training import Recipe
from recengine.tuning import run_study
from tests.library.examples import data_for, grouped_data, timed_data


def tastes(users=400, items=150):
    """Smooth tastes and tight pairs of items, of which different models find different parts."""
    rng = np.random.default_rng(0)
    appeal = rng.normal(size=(users, 4)) @ rng.normal(size=(4, items))
    liked = appeal + 1.5 * rng.gumbel(size=appeal.shape) > 5.5
    liked[:, 1::2] |= liked[:, ::2] & (rng.random((users, items // 2)) < 0.4)
    return liked


DATA = Dataset.from_matrix(tastes())
NDCG = Metric("ndcg", 10)


@cache
def seeded():
    return tune(DATA, trials=12, seed=0, threads=1)


def outcomes(trials):
    return [(trial.algorithm, trial.params, trial.status, trial.metrics) for trial in trials]


def tried(study):
    return Counter(trial.algorithm for trial in study.trials)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in training, by `clock.rate` times what the family's work predicts."""

    class Clock:
        now, rate, fits = 0.0, 100, 0
        slowness = {}

    def slowed(algorithm):
        def trainer(data, params, pool, seed):
            made = algorithm.trainer(data, params, pool, seed)
            work = 0.003 + families.family_of(algorithm.name).work(holdout.Shape.of(data), params)
            seconds = work * Clock.rate * Clock.slowness.get(algorithm.name, 1)
            step, Clock.fits = made.step, Clock.fits + 1

            def slow_step():
                Clock.now += seconds / made.epochs
                step()

            made.step = slow_step
            return made

        return replace(algorithm, trainer=trainer)

    for name in ("als", "ease", "rp3beta", "item-knn"):
        monkeypatch.setitem(ALGORITHMS, name, slowed(ALGORITHMS[name]))
    for name in ("time", "perf_counter"):
        monkeypatch.setattr(time, name, lambda: Clock.now)
    return Clock


@pytest.fixture(autouse=True)
def without_torch(monkeypatch):
    monkeypatch.setattr(families, "find_spec", lambda name: None)


def test_by_default_several_families_are_tried_and_their_blend_wins():
    study = seeded()

    assert {"als", "ease", "rp3beta"} <= tried(study).keys()
    assert len(study.trials) == 12
    assert study.best == study.trials[-1]
    assert study.model.algorithm == "blend"
    assert study.best.score > max(trial.score for trial in study.trials[:-1])
    assert study.test["model"]["ndcg@10"] > 2 * study.test["popularity"]["ndcg@10"]


def test_the_blends_parameters_train_the_model_that_was_validated():
    study = seeded()
    fold = holdout.folds_of(DATA, Plan.parse({"budget": {"trials": 12}})).validation
    again = run_trial(Task(trial=study.best, metric="ndcg@10"), fold, lambda: 1)
    assert again.metrics == study.best.metrics


@pytest.mark.parametrize("interrupted", [5, 12])
def test_a_resumed_search_ends_as_the_whole_one_did(interrupted):
    whole, plan = seeded().trials, Plan.parse({"budget": {"trials": 12}, "seed": 0})
    last = whole[interrupted - 1]
    running = Trial(number=last.number, algorithm=last.algorithm, params=last.params)
    resumed = run_study(DATA, plan, lambda: 2, [*whole[: interrupted - 1], running])
    assert outcomes(resumed.trials) == outcomes(whole)


@pytest.mark.parametrize("strategy", ["auto", "random"])
def test_a_search_lets_go_of_its_data_without_a_garbage_collection(strategy):
    data = Dataset.from_matrix(tastes())
    watched = weakref.ref(data)
    gc.disable()
    try:
        tune(data, strategy=strategy, trials=4, seed=0, threads=1)
        del data
        assert watched() is None
    finally:
        gc.enable()


def test_a_later_search_starts_from_the_members_of_an_earlier_blend():
    members = [{"algorithm": "rp3beta", "params": {"beta": 0.77, "alpha": 1.1, "neighbours": 33}}]
    members.append(
        {"algorithm": "als", "params": {"factors": 16, "alpha": 5, "regularization": 0.1}}
    )
    precedent = Trial(number=1, algorithm="blend", params={"members": members})
    plan = Plan.parse({"algorithms": ["als", "rp3beta"], "budget": {"trials": 2}})

    trials = run_study(DATA, plan, lambda: 1, precedents=[precedent]).trials

    first = {trial.algorithm: trial.params for trial in trials}
    assert all(each["params"].items() <= first[each["algorithm"]].items() for each in members)


def test_a_precedent_whose_settings_mean_something_else_is_not_followed():
    params = {"alpha": 5, "regularization": 0.1, "regularization_mode": "constant"}
    plan = Plan.parse({"algorithms": ["als"], "budget": {"trials": 1}})
    fresh, later = (
        run_study(DATA, plan, lambda: 1, precedents=precedents).trials
        for precedents in ([], [Trial(number=1, algorithm="als", params=params)])
    )
    assert outcomes(later) == outcomes(fresh)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"algorithms": ["ease", "user-knn"]}, {"ease", "user-knn"}),
        ({"algorithms": ["als", "rp3beta", "blend"]}, {"als", "rp3beta"}),
        ({"space": {"factors": [4, 8]}}, {"als"}),
    ],
)
def test_only_the_algorithms_that_were_asked_for_are_tried(options, expected):
    study = tune(DATA, trials=5, seed=0, threads=1, **options)
    assert expected <= tried(study).keys() <= {*expected, *options.get("algorithms", ())}
    assert len(study.trials) == 5


@pytest.mark.parametrize("trials", [1, 3])
def test_asking_for_a_blend_alone_gives_one(trials):
    study = tune(DATA, algorithms=["blend"], trials=trials, seed=0, threads=1)
    assert len(study.model.params["members"]) == 2


def test_the_space_is_obeyed_and_six_points_end_a_budget_of_twenty():
    space = {"factors": [2, 3, 4], "score": ["dot", "cosine"], "alpha": 2, "regularization": 0.1}
    trials = tune(DATA, trials=20, space=space, seed=0, threads=1).trials
    points = sorted((t.params["factors"], t.params["score"], t.params["alpha"]) for t in trials)
    assert points == [(factors, score, 2) for factors in (2, 3, 4) for score in ("cosine", "dot")]


@pytest.mark.parametrize(
    ("data", "options", "some", "none"),
    [
        (timed_data(), {}, {"popular"}, {"content-knn", "gru4rec"}),
        (data_for({"item properties"}, tastes()), {}, {"als", "content-knn"}, {"popular", "cdl"}),
        (
            grouped_data({"item properties"}),
            {"split": {"method": "cold-items"}},
            {"content-knn"},
            {"als", "ease", "rp3beta"},
        ),
        (grouped_data({"ratings"}), {"metric": "rmse"}, {"biased-mf"}, {"als", "autorec"}),
    ],
    ids=["timed", "described", "cold", "rated"],
)
def test_the_families_suit_the_data_and_what_is_installed(data, options, some, none):
    plan = Plan.parse({"budget": {"trials": 25 if "als" in some else 6}, "seed": 0} | options)
    heard = set()

    def hear(trial):
        assert trial.status != "failed"
        heard.add(trial.algorithm)
        if some <= heard and len(heard) > 1:
            raise InterruptedError

    try:
        run_study(data, plan, lambda: 1, on_trial=hear)
    except InterruptedError:
        assert len(heard) > 1
    assert some <= heard
    assert not none & heard


def test_a_family_that_would_not_fit_in_memory_is_passed_over_with_a_note(monkeypatch):
    huge = replace(ALGORITHMS["ease"], memory=lambda data, params: 10**15)
    monkeypatch.setitem(ALGORITHMS, "ease", huge)
    study = tune(DATA, trials=5, seed=0, threads=1)
    assert not any(t.algorithm == "ease" and t.status == "succeeded" for t in study.trials)
    assert any("GB" in text for text in (*study.notes, *(t.error or "" for t in study.trials)))


def test_a_search_in_which_every_family_fails_ends_and_says_why(monkeypatch):
    for name in families.FOR_LISTS.keys() - {"popular"}:
        huge = replace(ALGORITHMS[name], memory=lambda data, params: 10**15)
        monkeypatch.setitem(ALGORITHMS, name, huge)
    with pytest.raises(TrainingError, match=r"Every trial failed.*Not enough memory"):
        tune(DATA, seconds=1000)


@pytest.mark.parametrize("seconds", [2, 5, 12])
@pytest.mark.parametrize("slowness", [{}, {"als": 3}], ids=["as predicted", "als is slower"])
def test_everything_fits_in_the_budget(clock, seconds, slowness):
    clock.slowness = slowness
    tune(DATA, seconds=seconds, threads=1)
    assert 0.3 * seconds < clock.now <= seconds


def test_comparing_with_an_active_recipe_fits_in_the_budget_too(clock):
    plan = Plan.parse({"budget": {"seconds": 6}})
    study = run_study(DATA, plan, lambda: 1, active=Recipe("als", {"factors": 16}))
    assert "active" in study.test
    assert clock.now <= 6


def test_an_active_recipe_that_is_too_slow_is_given_up_with_the_reason(clock):
    plan = Plan.parse({"budget": {"seconds": 6}})
    study = run_study(DATA, plan, lambda: 1, active=Recipe("als", {"iterations": 1000}))
    assert "over half of the budget" in study.active_error
    assert clock.now <= 6


@pytest.mark.parametrize("strategy", ["auto", "random"])
def test_of_trials_that_start_together_only_the_first_may_outlast_the_budget(strategy):
    deadlines = []

    class TwoAtOnce(LocalRunner):
        def room(self, seconds_ahead):
            return 2 - self.running

        def start(self, task, keep):
            deadlines.append(task.deadline)
            super().start(task, keep)

    plan = Plan.parse({"strategy": strategy, "budget": {"seconds": 10**6, "trials": 2}})
    run_study(DATA, plan, lambda: 1, open_runner=TwoAtOnce)
    assert [deadline is None for deadline in deadlines] == [True, False]


def test_a_spent_budget_gives_one_trial_and_one_more_fit_and_says_what_it_skipped(clock):
    study = tune(DATA, seconds=0.01, threads=1)
    assert (len(study.trials), clock.fits) == (1, 2)
    assert any("not trained again for the test" in note for note in study.notes)


def test_it_ends_early_once_trials_stop_paying_and_gave_most_time_to_the_better(clock):
    clock.rate = 0.01
    study = tune(DATA, algorithms=["rp3beta", "popular"], seconds=600, threads=1)
    assert tried(study)["popular"] < tried(study)["rp3beta"] < 60
    assert any("ended early" in note for note in study.notes)


def test_factors_grow_from_a_small_start_while_that_pays(monkeypatch):
    def planted(task, *_):
        score = min(task.trial.params["factors"], 256) / 1000
        outcome = {"status": "succeeded", "score": score, "metrics": {"ndcg@10": score}}
        return task.trial.model_copy(update=outcome)

    monkeypatch.setattr("recengine.search.runners.run_trial", planted)
    data = Dataset.from_matrix(sp.random(3500, 3500, 0.001, random_state=np.random.default_rng(0)))
    plan = Plan.parse({"algorithms": ["als"], "budget": {"trials": 12}, "seed": 0})
    sizes = []

    def hear(trial):
        sizes.extend([trial.params["factors"]] * (trial.status == "running"))
        if len(sizes) == 10:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        run_study(data, plan, lambda: 1, on_trial=hear)
    assert sizes == [64] * 5 + [128, 256, 512, 256, 256]


def test_a_hopeless_trial_is_stopped_before_its_last_epoch():
    fold = holdout.folds_of(DATA, Plan()).validation
    trial = Trial(number=1, algorithm="als", params={"factors": 8, "iterations": 10})
    stopped, finished = (
        run_trial(Task(trial=trial, metric="ndcg@10", bar=bar), fold, lambda: 1)
        for bar in (0.9, 0.01)
    )
    assert (stopped.status, finished.status) == ("cancelled", "succeeded")
    assert "after 30% of the training" in stopped.error


def test_a_trial_whose_error_is_not_a_number_fails(monkeypatch):
    monkeypatch.setattr("recengine.evaluation.evaluator._misses", lambda *_: np.array([np.nan]))
    fold = holdout.folds_of(grouped_data({"ratings"}), Plan()).validation
    task = Task(trial=Trial(number=1, algorithm="biased-mf", params={}), metric="rmse")
    trial = run_trial(task, fold, lambda: 1)
    assert (trial.status, trial.score) == ("failed", None)


def test_scoring_is_interrupted_by_the_deadline():
    fold = holdout.folds_of(DATA, Plan()).validation
    task = Task(trial=Trial(number=1, algorithm="popular", params={}), metric="ndcg@10", deadline=0)
    trial = run_trial(task, fold, lambda: 1)
    assert (trial.status, trial.training_seconds is not None) == ("cancelled", True)


def test_large_data_is_tuned_on_a_sample_of_users_and_the_model_learns_from_all(monkeypatch):
    monkeypatch.setattr(holdout, "_NEVER_SAMPLED_EVENTS", DATA.event_count // 4)
    monkeypatch.setattr(holdout, "_EVENTS_A_SECOND", 0)
    study = tune(DATA, trials=2, seed=0, threads=1)

    assert study.split["validation"]["trainingEvents"] < DATA.event_count / 3
    assert len(study.model.histories.items) == DATA.event_count
    assert "sample" in study.notes[0]


def test_the_mixer_foretells_the_blends_own_score():
    fold, pool = holdout.folds_of(DATA, Plan()).validation, Pool()
    members = [{"algorithm": "als", "weight": 0.7}, {"algorithm": "rp3beta", "weight": 0.3}]
    models = [train(fold.train, member["algorithm"]) for member in members]

    foretold = Mixer(models, fold, [NDCG], pool).answers(np.array([0.7, 0.3]))
    true = answer(train(fold.train, "blend", members=members), fold, [NDCG], pool)

    assert (foretold.items == true.items).mean() > 0.99


def test_weights_go_to_the_members_that_help():
    weights = best_weights(3, lambda w: 1 - (w[0] - 0.7) ** 2 - w[1], evidence=10**9)
    assert weights == pytest.approx([0.7, 0, 0.3])


def test_a_blend_that_would_be_slow_to_serve_is_not_made(monkeypatch):
    monkeypatch.setattr("recengine.search.auto.blending.list_milliseconds", lambda model, fold: 3)
    assert "blend" not in tried(tune(DATA, trials=5, seed=0, threads=1))
