"""What every registered search strategy must do."""

import itertools
import json
import math

import numpy as np
import pytest

from recengine.algorithms.als import ALS
from recengine.parallel.pool import single_threaded_blas
from recengine.search import skopt_adapter
from recengine.search.ranges import Choice, Interval
from recengine.search.space import Space
from recengine.search.strategies.registry import STRATEGIES, create_strategy
from recengine.search.trials import Trial

MIXED = Space(
    ranges={
        "rate": Interval(low=1e-4, high=1, log=True),
        "size": Interval(low=2, high=50, integer=True),
        "shape": Choice(values=("round", None, True)),
    },
    fixed={},
    start={"rate": 0.5, "size": 3, "shape": None},
)
VARIANTS = [(name, {}) for name in STRATEGIES] + [("gp", {"acquisition": "EIps"})]


@pytest.fixture(autouse=True)
def as_in_a_search():
    with single_threaded_blas():
        yield


@pytest.fixture(params=VARIANTS, ids=str)
def strategy(request):
    return create_strategy(*request.param)


def hill(point):
    return -((math.log10(point["rate"]) + 2) ** 2) - ((point["size"] - 30) / 20) ** 2


def succeeding(point):
    return {"status": "succeeded", "score": hill(point), "seconds": 1}


def search(strategy, space, count, outcome=succeeding, seed=0, earlier=()):
    trials = list(earlier)
    while len(trials) < count and (point := strategy.suggest(space, trials, seed)) is not None:
        trials.append(Trial(number=len(trials) + 1, algorithm="", params=point, **outcome(point)))
    return trials


@pytest.mark.parametrize(
    "outcome",
    [
        succeeding,
        lambda point: {"status": "running"},
        lambda point: {"status": "failed"},
        lambda point: {"status": "failed"} if point["size"] % 3 == 0 else succeeding(point),
        lambda point: {"status": "succeeded", "score": 0, "seconds": 0},
    ],
    ids=["succeed", "still run", "all fail", "some fail", "tie in zero seconds"],
)
def test_points_are_new_in_range_and_plain_json_whatever_trials_do(strategy, outcome):
    points = [trial.params for trial in search(strategy, MIXED, 10, outcome)]

    assert len({json.dumps(point) for point in points}) == 10
    for point in points:
        assert 1e-4 <= point["rate"] <= 1
        assert type(point["size"]) is int
        assert 2 <= point["size"] <= 50
        assert point["shape"] in ("round", None, True)


def test_a_space_of_six_points_ends_after_six_trials(strategy):
    space = Space.of(
        ALS, {"factors": [4, 8, 16], "biases": [False, True], "alpha": 1, "regularization": 1}
    )
    trials = search(strategy, space, 20, lambda point: {"score": point["factors"], "seconds": 1})
    tried = sorted((trial.params["factors"], trial.params["biases"]) for trial in trials)
    assert tried == [(factors, biases) for factors in (4, 8, 16) for biases in (False, True)]


def test_a_space_with_nothing_to_vary_has_one_trial(strategy):
    assert len(search(strategy, Space({}, {}, {}), 5, lambda point: {"score": 1})) == 1


def test_a_resumed_search_repeats_the_trials_of_its_seed(strategy):
    trials = search(strategy, MIXED, 8)
    assert search(strategy, MIXED, 8, earlier=trials[:3]) == trials
    assert search(strategy, MIXED, 3, seed=1) != trials[:3]


def test_the_search_improves_on_its_start(strategy):
    assert max(trial.score for trial in search(strategy, MIXED, 15)) > hill(MIXED.start) / 4


def test_the_gaussian_process_ends_nearer_the_top_than_random_search():
    gp, random = (
        np.mean([max(t.score for t in search(s, MIXED, 18, seed=seed)) for seed in range(3)])
        for s in (create_strategy("gp", {}), create_strategy("random", {}))
    )
    assert gp > random / 2


def test_the_gaussian_process_spends_no_trial_next_to_an_earlier_one():
    def rising_to_a_corner(point):
        return {"score": math.log(point["rate"]) + point["share"], "seconds": 1}

    ranges = {"rate": MIXED.ranges["rate"], "share": Interval(low=0, high=1)}
    space = Space(ranges, {}, {"rate": 0.01, "share": 0.5})
    trials = search(create_strategy("gp", {}), space, 12, rising_to_a_corner)

    positions = skopt_adapter.Encoding(space).encode([trial.params for trial in trials])
    assert min(math.dist(*pair) for pair in itertools.combinations(positions[4:], 2)) > 0.03


def test_weighing_time_prefers_the_quicker_of_equally_good_points():
    def outcome(point):
        return succeeding(point | {"size": 30}) | {"seconds": point["size"] ** 3}

    plain, thrifty = (
        sum(t.seconds for t in search(create_strategy("gp", options), MIXED, 14, outcome)[5:])
        for options in ({}, {"acquisition": "EIps"})
    )
    assert thrifty < plain / 2


def test_the_gaussian_process_does_not_grow_with_a_long_search(monkeypatch):
    earlier = search(create_strategy("random", {}), MIXED, 200)
    sizes, real = [], skopt_adapter.expected_improvement

    def counting(positions, scores, candidates):
        sizes.append(len(positions))
        return real(positions, scores, candidates)

    monkeypatch.setattr(skopt_adapter, "expected_improvement", counting)
    assert len(search(create_strategy("gp", {}), MIXED, 202, earlier=earlier)) == 202
    assert 0 < max(sizes) <= 50
