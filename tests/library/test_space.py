from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from recengine import InvalidInputError
from recengine.algorithms.registry import ALGORITHMS
from recengine.search.ranges import Interval
from recengine.search.space import Space


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("cdl", {"depth": 0, "hidden_size": 64}, "cdl.hidden_size has an effect only with a depth"),
        ("cdl", {"depth": [0], "dropout": {"low": 0, "high": 0.5}}, "dropout has an effect only"),
        ("biased-mf", {"learning_rate": [0.01, 0.1]}, "only with the solver 'sgd'"),
        ("biased-mf", {"solver": ["als", "ccd++"], "learning_rate": 0.1}, "the solver 'sgd'"),
    ],
)
def test_a_parameter_that_is_idle_in_the_whole_space_is_refused(name, overrides, message):
    with pytest.raises(InvalidInputError, match=message):
        Space.of(ALGORITHMS[name], overrides)


def test_a_parameter_that_acts_in_part_of_the_space_is_searched_only_there():
    overrides = {"solver": ["als", "sgd"], "learning_rate": [0.01, 0.1], "factors": 4}
    space = Space.of(ALGORITHMS["biased-mf"], overrides | {"regularization": 1})

    assert len({space.identity(point) for point in space.points()}) == 3
    for point in space.points():
        params = space.params(point)
        assert ("learning_rate" in params) == (point["solver"] == "sgd")
        ALGORITHMS["biased-mf"].parse_recipe(params)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_stored_parameters_of_a_model_are_a_valid_space(name):
    stored = ALGORITHMS[name].params().model_dump()
    single = {
        key: value for key, value in stored.items() if not isinstance(value, list | tuple | dict)
    }
    assert Space.of(ALGORITHMS[name], single).fixed == single


def test_a_default_range_is_not_searched_where_it_is_idle():
    class Params(ALGORITHMS["als"].params):
        def idle(self):
            return {} if self.biases else {"factors": "biases"}

    algorithm = replace(ALGORITHMS["als"], params=Params)
    assert "factors" not in Space.of(algorithm, {}).ranges
    assert "factors" in Space.of(algorithm, {"biases": [False, True]}).ranges


def test_every_integer_is_drawn_equally_often():
    interval = Interval(low=0, high=3, integer=True)
    counts = Counter(map(interval.at, (np.arange(400) + 0.5) / 400))
    assert counts == dict.fromkeys(range(4), 100)


@pytest.mark.parametrize(
    "interval",
    [
        Interval(low=1e-9, high=1e9, log=True),
        Interval(low=0.99990, high=0.99999, log=True),
        Interval(low=-3e-7, high=1e-7),
        Interval(low=1, high=2**24, log=True, integer=True),
    ],
    ids=str,
)
def test_rounding_keeps_a_value_at_its_position(interval):
    for position in (0.4, 0.6, 0.9):
        assert interval.position(interval.at(position)) == pytest.approx(position, abs=0.001)
    assert (interval.at(-1), interval.at(2)) == (interval.low, interval.high)
