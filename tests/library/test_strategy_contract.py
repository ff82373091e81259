"""What every registered search strategy must do."""

import itertools
import json
import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from recengine import Dataset, TrainingError, tune
from recengine.algorithms.als import ALS
from recengine.algorithms.registry import ALGORITHMS
from recengine.parallel.pool import single_threaded_blas
from recengine.search import skopt_adapter
from recengine.search.ranges import Choice, Interval
from recengine.search.space import Space
from recengine.search.strategies.registry import STRATEGIES, create_strategy
from tests.library.examples import grouped_matrix
from tests.library.searches import MIXED, hill, search, succeeding

VARIANTS = [(name, {}) for name in STRATEGIES] + [("gp", {"acquisition": "EIps"})]
SLOW = {"gp", "auto"}  # they fit a Gaussian process for each point
DETERMINISTIC = {"grid", "nelder-mead", "auto"}
LEARNING = [name for name, kind in STRATEGIES.items() if kind.reads_results]


@pytest.fixture(autouse=True)
def as_in_a_search():
    with single_threaded_blas():
        yield


@pytest.fixture(params=VARIANTS, ids=str)
def strategy(request):
    return create_strategy(*request.param)


def best_score(trials):
    return max(trial.score for trial in trials if trial.score is not None)


@pytest.mark.parametrize(
    "outcome",
    [
        succeeding,
        lambda point: {"status": "running"},
        lambda point: {"status": "failed"},
        lambda point: {"status": "failed"} if point["size"] % 3 == 0 else succeeding(point),
        lambda point: {"status": "cancelled"} if point["size"] % 2 else succeeding(point),
        lambda point: {"score": 0, "seconds": 0},
    ],
    ids=[
        "succeed",
        "still run",
        "all fail",
        "some fail",
        "some are cancelled",
        "tie in zero seconds",
    ],
)
def test_points_are_new_in_range_and_plain_json_whatever_trials_do(strategy, outcome):
    points = [trial.params for trial in search(strategy, MIXED, 10, outcome)]

    assert len({json.dumps(point) for point in points}) == 10
    for point in points:
        assert 1e-4 <= point["rate"] <= 1
        assert type(point["size"]) is int
        assert 2 <= point["size"] <= 50
        assert point["shape"] in ("round", None, True)


@pytest.mark.parametrize(
    "odd",
    [
        Choice(values=("only",)),
        Choice(values=([1], [1, 2], None)),
        Interval(low=1000, high=1000.4),
        Interval(low=0.0037, high=7.3e9, log=True),
        Interval(low=1, high=2, log=True, integer=True),
    ],
    ids=["one value", "unhashable", "narrow", "wide", "two integers"],
)
@pytest.mark.filterwarnings("error")
def test_an_odd_range_is_kept_to_without_a_warning(strategy, odd):
    space = Space({"x": Interval(low=0, high=1), "odd": odd}, {}, {"x": 0.5, "odd": odd.at(1)})
    trials = search(strategy, space, 7, lambda point: {"score": point["x"], "seconds": 1})
    assert len(trials) >= 5
    assert all(space.contains(trial.params) for trial in trials)


def test_a_search_resumes_in_a_range_that_no_longer_holds_its_trials(strategy):
    earlier = search(create_strategy("random", {}), MIXED, 7)
    narrower = Interval(low=0.4, high=0.6, log=True)
    space = replace(MIXED, ranges=MIXED.ranges | {"rate": narrower})
    trials = search(strategy, space, 9, earlier=earlier)
    assert len(trials) == 9
    assert all(space.contains(trial.params) for trial in trials[7:])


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
    if strategy.name not in DETERMINISTIC:
        assert search(strategy, MIXED, 3, seed=1) != trials[:3]


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_trial_that_diverges_or_runs_out_of_memory_fails_alone(name, monkeypatch):
    fits, errors = itertools.count(1), {5: TrainingError("Training diverged."), 7: MemoryError()}

    def trainer(*arguments):
        if error := errors.get(next(fits)):
            raise error
        return ALS.trainer(*arguments)

    monkeypatch.setitem(ALGORITHMS, "als", replace(ALS, trainer=trainer))
    options = {"algorithms": ["als"], "space": {"factors": {"low": 2, "high": 8}, "iterations": 1}}
    data = Dataset.from_matrix(grouped_matrix(200))
    trials = tune(data, strategy=name, trials=12, seed=0, threads=1, **options).trials

    assert Counter(trial.status for trial in trials) == {"succeeded": 10, "failed": 2}
    assert "diverged" in trials[4].error
    assert "out of memory" in trials[6].error


def test_two_hundred_instant_trials_are_all_different(strategy):
    def instant(point):
        return succeeding(point) | {"seconds": 0}

    space = MIXED.keeping(["rate", "size"])
    first = create_strategy("random", {}) if strategy.name in SLOW else strategy
    if strategy.name == "grid":
        first = strategy = create_strategy("grid", {"levels": 20})
    trials = search(strategy, space, 200, instant, earlier=search(first, space, 198, instant))
    assert len({repr(trial.params) for trial in trials}) == 200


def test_points_that_differ_only_in_idle_parameters_are_tried_once(strategy):
    space = Space(
        ranges={"depth": Interval(low=0, high=1, integer=True), "width": Choice(values=(1, 2, 3))},
        fixed={"dropout": 0.1},
        start={"depth": 0, "width": 2},
        idle=lambda params: {} if params["depth"] else {"width": "", "dropout": ""},
    )
    trials = search(strategy, space, 20, lambda point: {"score": sum(point.values()), "seconds": 1})

    assert sorted((trial.params for trial in trials), key=lambda p: p.get("width", 0)) == [
        {"depth": 0},
        *({"depth": 1, "width": width, "dropout": 0.1} for width in (1, 2, 3)),
    ]


def test_the_search_improves_on_its_start(strategy):
    assert best_score(search(strategy, MIXED, 15)) > hill(MIXED.start) / 4


PLANTED = replace(
    MIXED,
    ranges=MIXED.ranges | {"share": Interval(low=0, high=1)},
    start={"rate": 0.1, "size": 15, "shape": None, "share": 0.5},
)


def planted(point):
    """One top, which needs all of a logarithmic, an integer, a plain and a listed parameter."""
    misses = (
        (math.log10(point["rate"]) + 2.6) / 4,
        (point["size"] - 33) / 48,
        point["share"] - 0.2,
        0.3 * (point["shape"] != "round"),
    )
    return {"score": -math.hypot(*misses), "seconds": 1}


def chance(trials):
    """The median of the best score among so many random points."""
    points = map(PLANTED.at, np.random.default_rng(0).random((5000, len(PLANTED.ranges))))
    return np.quantile([planted(point)["score"] for point in points], 0.5 ** (1 / trials))


@pytest.mark.parametrize("name", LEARNING)
def test_learning_from_results_beats_as_many_random_points_even_on_four_workers(name):
    strategy, (seeds, count) = create_strategy(name, {}), (3, 25) if name in SLOW else (45, 50)
    runs = (search(strategy, PLANTED, count, planted, n, at_once=4) for n in range(seeds))
    assert np.median([best_score(trials) for trials in runs]) > chance(count)


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name not in LEARNING])
def test_a_strategy_that_reads_no_results_covers_the_space_on_any_number_of_workers(name):
    strategy = create_strategy(name, {})
    trials = search(strategy, PLANTED, 50, planted)

    assert best_score(trials) > chance(10)
    assert search(strategy, PLANTED, 50, planted, at_once=7) == trials


@pytest.mark.parametrize(
    ("name", "option"),
    [(name, o) for name, kind in STRATEGIES.items() if name not in SLOW for o in kind.model_fields],
)
def test_every_option_changes_the_search(name, option):
    default = STRATEGIES[name].model_fields[option].default
    other = default + 2 if isinstance(default, int) else default / 5
    usual, changed = (
        search(create_strategy(name, options), PLANTED, 100, planted)
        for options in ({}, {option: other})
    )
    assert usual != changed


def test_a_grid_tries_each_combination_of_its_levels_and_ends():
    trials = search(create_strategy("grid", {"levels": 3}), MIXED, 100)

    assert len(trials) == 27
    assert {tuple(trial.params.values()) for trial in trials} == set(
        itertools.product((1e-4, 0.01, 1), (2, 26, 50), ("round", None, True))
    )


def test_greedy_search_varies_one_parameter_at_a_time_from_the_best():
    trials = search(create_strategy("greedy", {"samples": 3}), MIXED, 10)

    varied = []
    for count in range(1, 10):
        best = max(trials[:count], key=lambda trial: trial.score).params
        varied += [name for name, value in trials[count].params.items() if value != best[name]]
    assert varied == ["rate"] * 3 + ["size"] * 3 + ["shape"] * 2 + ["rate"]


@pytest.mark.parametrize(
    ("name", "options", "leaves"),
    [
        ("random-walk", {"neighbours": 1}, True),
        ("annealing", {"temperature": 1000, "cooling": 1}, True),
        ("annealing", {"temperature": 1000, "cooling": 0.001}, False),
        ("annealing", {"temperature": 0}, False),
    ],
)
def test_a_walk_leaves_the_top_unless_it_is_cold(name, options, leaves):
    space = Space({"x": Interval(low=-1, high=1)}, {}, {"x": 0})
    strategy = create_strategy(name, options | {"step": 0.02})
    trials = search(strategy, space, 80, lambda point: {"score": -abs(point["x"])})
    assert (np.quantile([trial.score for trial in trials], 0.25) < -0.1) == leaves


@pytest.mark.parametrize("name", ["annealing", "random-walk", "genetic", "greedy"])
def test_a_search_that_starts_on_a_lesser_top_mostly_finds_the_higher(name):
    def two_tops(point):
        return {"score": 2 if point["x"] < 0.3 else 1 - abs(point["x"] - 0.9)}

    space = Space({"x": Interval(low=0, high=1)}, {}, {"x": 0.9})
    runs = (search(create_strategy(name, {}), space, 40, two_tops, seed) for seed in range(20))
    assert sum(best_score(trials) == 2 for trials in runs) >= 12


def test_the_simplex_follows_a_slanted_ridge_to_its_top():
    def ridge(point):
        return {
            "score": -100 * (point["x"] - point["y"]) ** 2 - (point["x"] + point["y"] - 1.6) ** 2
        }

    space = Space(dict.fromkeys("xy", Interval(low=0, high=1)), {}, {"x": 0.1, "y": 0.1})
    assert best_score(search(create_strategy("nelder-mead", {}), space, 50, ridge)) > -0.01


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

    positions = [[of.position(t.params[name]) for name, of in ranges.items()] for t in trials]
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
