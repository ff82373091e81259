"""Every parameter of every algorithm changes the model, or else is declared idle and refused."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from recengine import InvalidInputError
from recengine.algorithms.registry import ALGORITHMS
from recengine.data.properties import Properties
from recengine.training import fit, fixed_cores
from tests.library.examples import grouped_data

WORDS = ["teapots", "teapot", "hrady", "hrad", "kettle", "jam", "spoon", "figs", "linen", "candle"]
# Values that do not follow from a field's schema.
OTHERS = {"language": ["cs"], "min_items": [20], "members": [[{"algorithm": "ease"}]]}
# What a parameter's other values need beside them.
COMPANIONS = {("cdae", "depth"): {"user_node": False}, ("fm", "solver"): {"loss": "rating"}}


def described(count, rng):
    """With every kind of property that some parameter is about."""
    rows = [
        {"text": " ".join(rng.choice(WORDS, 4)), "price": rng.random(), "look": [*rng.random(3)]}
        for _ in range(count)
    ]
    return Properties.from_rows({"text": "string", "price": "double", "look": "vector"}, rows)


@cache
def rich_data():
    data, rng = grouped_data({"ratings", "order"}, users=30), np.random.default_rng(0)
    items, users = (described(len(ids), rng) for ids in (data.items, data.users))
    return replace(data, item_properties=items, user_properties=users)


def scores(name, settings):
    return _scores(name, parsed(name, settings).model_dump_json())


@cache
def _scores(name, params):
    data, algorithm = rich_data(), ALGORITHMS[name]
    model = fit(data, algorithm, algorithm.parse(json.loads(params)), 0, fixed_cores(1))
    return model.scorer.score_items(data.histories).tobytes()


def parsed(name, values):
    algorithm = ALGORITHMS[name]
    brief = {"iterations": 1} if "iterations" in algorithm.params.model_fields else {}
    return algorithm.parse(brief | values)


def variations(name, settings, parameter):
    """The settings with other valid values of one parameter: the other choices, less, more, none."""
    schema = ALGORITHMS[name].params.model_json_schema()["properties"][parameter]
    usual = getattr(parsed(name, settings).for_data(rich_data()), parameter)
    if parameter in OTHERS or "enum" in schema or isinstance(usual, bool):
        values = OTHERS.get(parameter) or schema.get("enum", [False, True])
    elif any(each.get("type") == "integer" for each in schema.get("anyOf", [schema])):
        values = [2, 3, 1, 0]
    else:
        values = [(usual or 1) / 50, 0]
    for value in values:
        try:
            parsed(name, settings | {parameter: value})
        except InvalidInputError:
            continue
        if value != usual:
            yield settings | {parameter: value}


def cases(name):
    """Each parameter beside the defaults, and beside each setting that makes it idle or stops that."""
    fields = ALGORITHMS[name].params.model_fields
    for parameter in fields:
        yield COMPANIONS.get((name, parameter), {}), parameter
    met = [parsed(name, {}).idle()]
    for switch in fields:
        for settings in variations(name, COMPANIONS.get((name, switch), {}), switch):
            if (idle := parsed(name, settings).idle()) not in met:
                met.append(idle)
                yield from ((settings, parameter) for parameter in idle.keys() ^ met[0].keys())


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_parameter_changes_the_scores_unless_it_is_refused_as_idle(name):
    for settings, parameter in cases(name):
        usual, others = parsed(name, settings), list(variations(name, settings, parameter))
        has_effect = any(scores(name, each) != scores(name, settings) for each in others)
        assert others, parameter
        assert has_effect == (parameter not in usual.idle()), (settings, parameter)
        if not has_effect:
            with pytest.raises(InvalidInputError, match=f"{parameter} has an effect only with"):
                ALGORITHMS[name].parse_recipe(others[0])
