import json
import math
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from recengine import Dataset, InvalidInputError
from recengine.parallel.pool import single_threaded_blas
from recengine.search.importance import importance, shares
from recengine.search.narrowing import Narrowed, Narrowing
from recengine.search.plan import Plan
from recengine.search.ranges import Choice, Interval
from recengine.search.space import Space
from recengine.search.strategies.registry import STRATEGIES, create_strategy
from recengine.search.trials import Trial
from recengine.tuning import run_study
from tests.library.examples import grouped_matrix
from tests.library.searches import MIXED, search, succeeding

RANDOM = create_strategy("random", {})
SQUARE = Space(dict.fromkeys("xyz", Interval(low=-1, high=1)), {}, dict.fromkeys("xyz", 0))


@pytest.fixture(autouse=True)
def as_in_a_search():
    with single_threaded_blas():
        yield


def narrowing_for(name, **options):
    return SimpleNamespace(suggest=partial(Narrowing(**options).suggest, create_strategy(name, {})))


def scored_by(function, space=SQUARE, count=100):
    return search(RANDOM, space, count, lambda point: {"score": function(**point)})


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y, z: 2 * x + y, {"x": 0.8, "y": 0.2, "z": 0}),
        (lambda x, y, z: -(z**2), {"x": 0, "y": 0, "z": 1}),
        (lambda x, y, z: x * y, {"x": 0.5, "y": 0.5, "z": 0}),
        (lambda x, y, z: -1e9 if z > 0.95 else y, {"x": 0, "y": 1, "z": 0}),
    ],
    ids=["slopes", "a top in the middle", "only together", "a few diverge"],
)
def test_importance_is_each_parameters_share_of_the_variance(function, expected):
    found = shares(scored_by(function))

    assert found == pytest.approx(expected, abs=0.1)
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert sum(found.values()) == pytest.approx(1, abs=0.002)


def test_importance_covers_choices_and_logarithmic_scales():
    found = shares(scored_by(lambda rate, size, shape: math.log10(rate) + 2.5 * (not shape), MIXED))
    assert found == pytest.approx({"rate": 0.5, "shape": 0.5, "size": 0}, abs=0.1)


def test_a_parameter_gets_no_credit_for_the_one_that_makes_it_idle():
    ranges = SQUARE.ranges | {"x": Choice(values=(0, 1))}
    space = replace(SQUARE, ranges=ranges, idle=lambda params: {} if params["x"] else {"y": ""})
    assert shares(scored_by(lambda x, **others: x, space))["x"] > 0.95


def test_importance_leaves_out_what_the_trials_cannot_tell():
    def named(algorithm, trials):
        return [trial.model_copy(update={"algorithm": algorithm}) for trial in trials]

    trials = [
        *named("few", scored_by(lambda x, y, z: x, count=4)),
        *named("tied", scored_by(lambda x, y, z: 1, count=9)),
        *named("failed", search(RANDOM, SQUARE, 9, lambda point: {"status": "failed"})),
        *(Trial(number=n, algorithm="same", params={"x": [1]}, score=n) for n in range(9)),
        *named("told", scored_by(lambda x, w: x, replace(SQUARE.keeping(["x"]), fixed={"w": 1}))),
    ]
    assert importance(trials) == {"told": {"x": 1}}


def test_a_grid_over_the_two_parameters_that_matter_follows_the_random_trials():
    trials = search(narrowing_for("random"), SQUARE, 19, lambda p: {"score": p["x"] - p["z"]})

    assert trials[0].params == SQUARE.start
    best = max(trials[:10], key=lambda trial: trial.score).params
    # Its middle is the start, but for y.
    assert {tuple(trial.params.values()) for trial in trials[10:]} == {
        (x, best["y"], z) for x in (-0.667, 0, 0.667) for z in (-0.667, 0, 0.667)
    }


@pytest.mark.parametrize("name", STRATEGIES)
def test_the_main_search_keeps_to_what_was_narrowed_and_resumes(name):
    trials = search(narrowing_for(name), MIXED, 24)
    narrowed = Narrowing().outcome(MIXED, trials)

    assert narrowed == Narrowing().outcome(MIXED, trials[:19])
    assert list(narrowed.fixed) == ["shape"]
    assert next(iter(narrowed.importance)) == "rate"
    assert 1e-4 < narrowed.ranges["rate"].low < 0.01 < narrowed.ranges["rate"].high < 1
    assert json.loads(narrowed.model_dump_json())["ranges"]["size"]["integer"]
    assert len({repr(trial.params) for trial in trials}) == 24
    for trial in trials[19:]:
        assert trial.params["shape"] == narrowed.fixed["shape"]
        assert all(of.holds(trial.params[key]) for key, of in narrowed.ranges.items())
    assert search(narrowing_for(name), MIXED, 24, earlier=trials[:22]) == trials


def test_narrowing_drops_the_choices_that_did_badly():
    def outcome(point):
        return {"score": math.log10(point["rate"]) + 9 * (point["shape"] == "round")}

    narrowed = Narrowing().outcome(MIXED, search(narrowing_for("random"), MIXED, 19, outcome))
    assert narrowed.ranges["shape"].values == ("round",)


def test_narrowing_helps_where_few_of_many_parameters_matter():
    space = Space(dict.fromkeys("abcxy", Interval(low=-1, high=1)), {}, dict.fromkeys("abcxy", 0))

    def outcome(point):
        return {"score": -math.hypot(point["x"] - 0.5, point["y"] + 0.8)}

    plain, narrowed = (
        np.mean([max(t.score for t in search(s, space, 40, outcome, seed)) for seed in range(8)])
        for s in (RANDOM, narrowing_for("random"))
    )
    assert narrowed > 0.75 * plain


@pytest.mark.parametrize(
    ("outcome", "at_once"),
    [
        (succeeding, 4),
        (succeeding, 25),
        (lambda point: {"status": "failed"}, 1),
        (lambda point: {"status": "failed"} if point["size"] % 3 == 0 else succeeding(point), 1),
        (lambda point: {"score": 0}, 1),
    ],
    ids=["four workers", "more workers than first trials", "all fail", "some fail", "tie"],
)
def test_narrowing_goes_on_whatever_trials_do(outcome, at_once):
    trials = search(narrowing_for("genetic"), MIXED, 50, outcome, at_once=at_once)
    assert len({repr(trial.params) for trial in trials}) == 50


def test_narrowing_a_space_of_six_points_ends_after_six_trials():
    space = Space({"x": Interval(low=1, high=6, integer=True)}, {}, {"x": 1})
    assert len(search(narrowing_for("pso"), space, 20, lambda point: {"score": point["x"]})) == 6


def test_the_options_size_the_phases_and_decide_what_is_fixed():
    options = {"random_trials": 12, "grid_trials": 0}
    trials = search(narrowing_for("random", **options), MIXED, 12)

    assert Narrowing(**options).outcome(MIXED, trials[:11]) is None
    assert Narrowing(**options, least_importance=0).outcome(MIXED, trials).fixed == {}
    assert list(Narrowing(**options, least_importance=1).outcome(MIXED, trials).ranges) == ["rate"]


def test_a_budget_that_ends_before_the_main_search_is_refused():
    Narrowing().require_room(20)
    with pytest.raises(InvalidInputError, match=r"takes 19 trials.*Raise budget\.trials"):
        Narrowing().require_room(30, algorithms=2)


def test_a_study_says_what_was_narrowed_and_what_mattered_also_when_resumed():
    data = Dataset.from_matrix(grouped_matrix(200))
    options = {
        "algorithms": ["als"],
        "strategy": "annealing",
        "narrowing": {"randomTrials": 6, "gridTrials": 4},
        "space": {"factors": {"low": 1, "high": 12}, "iterations": 2},
        "budget": {"trials": 14},
        "seed": 0,
    }
    study = run_study(data, Plan.parse(options), lambda: 1)
    narrowed = Narrowed.parse(study.narrowing["als"])

    searched = {"factors", "alpha", "regularization"}
    assert set(study.importance["als"]) == {*narrowed.fixed, *narrowed.ranges} == searched
    assert (narrowed.trials, len(study.trials)) == (10, 14)
    for trial in study.trials[10:]:
        assert narrowed.fixed.items() <= trial.params.items()
        assert all(of.holds(trial.params[name]) for name, of in narrowed.ranges.items())
    resumed = run_study(data, Plan.parse(options), lambda: 1, study.trials[:8])
    assert resumed.narrowing == study.narrowing
    assert [trial.params for trial in resumed.trials] == [trial.params for trial in study.trials]
