"""What every algorithm that learns from item properties must do."""

import subprocess
import sys

import numpy as np
import pytest

from recengine import Dataset, InvalidInputError, Model, evaluate, train
from recengine.algorithms.registry import ALGORITHMS
from recengine.search.space import Space
from tests.library.content.shop import (
    IDS,
    MATRIX,
    ROWS,
    TYPES,
    USERS,
    adding,
    share_from_own_group,
    shop,
)
from tests.library.examples import group_of

NAMES = [name for name, algorithm in ALGORITHMS.items() if "item properties" in algorithm.needs]
COLD = ["5", "25", "45"]
WITHOUT_COLD = MATRIX & ~np.isin(IDS, COLD)


def fitted(data, name):
    return train(data, name, threads=1)


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return fitted(shop(matrix=WITHOUT_COLD), name)


def test_groups_with_disjoint_tastes_get_their_own_items(model):
    assert share_from_own_group(model) > 0.95
    assert {group_of(item) for item in model.recommend_from(["41", "42"], 5)} == {2}


def test_lists_are_full_and_hold_no_seen_or_repeated_item(model):
    for seen, items in zip(WITHOUT_COLD, model.recommend(USERS, 1000), strict=True):
        assert sorted(map(int, items)) == np.flatnonzero(~seen).tolist()


def test_an_unknown_user_gets_the_most_popular_items(model):
    counts = WITHOUT_COLD.sum(axis=0)
    [items] = model.recommend(["stranger"], 5)
    assert [counts[int(item)] for item in items] == sorted(counts, reverse=True)[:5]


@pytest.mark.parametrize("only", TYPES)
def test_any_one_kind_of_property_places_items_that_nobody_has_touched(name, only):
    model = fitted(shop({only: TYPES[only]}, matrix=WITHOUT_COLD), name)
    wanted = {"user": USERS, "item": [COLD[int(user) % 3] for user in USERS]}
    scores = evaluate(model, Dataset.from_frame(wanted), ["hit-rate@1"], among=COLD)
    assert scores["hit-rate@1"] > 0.9


def test_a_new_item_is_recommendable_and_near_its_twin_without_retraining(model):
    grown = adding(model, twin=ROWS[30])

    assert "twin" in grown.recommend_from(["21", "22", "23"], 18)
    assert "twin" not in grown.recommend_from(["1", "2", "3"], 17)
    assert "twin" in grown.similar("30", 20)
    assert "30" in grown.similar("twin", 20)
    assert {group_of(item) for item in grown.recommend_from(["twin"], 5)} == {1}
    assert "twin" in grown.recommend(["1"], 20)[0]


def test_a_new_item_scores_as_a_cold_twin_does_and_moves_no_other_score(model):
    grown = adding(model, twin=ROWS[25])
    before, after = (each.scorer.score_items(each.histories) for each in (model, grown))

    np.testing.assert_allclose(after[:, :-1], before, atol=1e-5)
    np.testing.assert_allclose(after[:, -1], before[:, 25], atol=1e-5)
    assert len(model.items) == len(IDS)


def test_only_items_without_likes_are_described_anew(model):
    changed = adding(model, **{"5": ROWS[50], "6": ROWS[50]})

    assert len(changed.items) == len(IDS)
    assert {group_of(item) for item in changed.similar("5", 5)} == {2}
    assert {group_of(item) for item in changed.similar("6", 5)} == {0}


def test_an_added_item_follows_later_changes_to_its_properties(model):
    changed = adding(adding(model, new=ROWS[0]), new=ROWS[50])
    assert {group_of(item) for item in changed.similar("new", 5)} == {2}


def test_properties_that_are_gone_or_retyped_count_as_unset(model):
    types = {"title": "string", "tags": "double", "price": "set", "other": "int"}
    row = {"title": ROWS[30]["title"], "tags": 1.0, "price": ["x"], "other": 3}
    retyped, plain = adding(model, types, new=row), adding(model, new={"title": row["title"]})

    assert retyped.similar("new") == plain.similar("new")
    assert {group_of(item) for item in retyped.similar("new", 3)} == {1}


@pytest.mark.parametrize("row", [{}, {"title": "unheard words", "look": [1.0]}])
def test_a_new_item_that_says_nothing_only_fills_the_end_of_a_list(model, row):
    assert adding(model, blank=row).recommend(["0"], 1000)[0][-1] == "blank"


@pytest.mark.parametrize("extra", [[7.0] * 60, [1e12, *range(59)], [1e308, -1e308, *[None] * 58]])
def test_a_constant_or_huge_number_leaves_lists_personal_and_finite(name, extra):
    rows = [row | {"extra": value} for row, value in zip(ROWS, extra, strict=True)]
    types = {"title": "string", "extra": "double"}
    model = adding(fitted(shop(types, rows), name), types, new=rows[1] | {"extra": -1e300})

    assert np.isfinite(model.rank(model.histories, 5).scores).all()
    assert {group_of(item) for item in model.similar("new", 3)} == {0}
    assert share_from_own_group(fitted(shop(types, rows), name)) > 0.95


def test_a_dataset_without_properties_is_refused_from_the_types_alone(name):
    ALGORITHMS[name].require({"poster": "image"}, {})
    with pytest.raises(InvalidInputError, match="item properties"):
        ALGORITHMS[name].require({}, {"age": "int"})
    with pytest.raises(InvalidInputError, match="item properties"):
        fitted(Dataset.from_matrix(MATRIX), name)


def test_properties_that_tell_no_items_apart_are_refused(name):
    types = {"same": "string", "unset": "set", "one": "int", "poster": "image", "v": "vector"}
    rows = [{"same": "a hat", "one": 1, "poster": f"{item}.jpg", "v": [1, 2]} for item in IDS]
    with pytest.raises(InvalidInputError, match="no usable properties among same, unset"):
        fitted(shop(types, rows), name)


@pytest.mark.parametrize("shape", [(1, 2), (3, 7), (7, 3)])
def test_tiny_data_trains_and_serves(name, shape):
    matrix = np.indices(shape).sum(axis=0) % 2 == 0
    items = {"item": IDS[: shape[1]], "price": list(range(shape[1]))}
    [chosen] = fitted(Dataset.from_matrix(matrix).with_items(items), name).recommend(["0"], 3)
    assert len(chosen) == min(3, (~matrix[0]).sum())


def test_a_reloaded_model_gives_the_same_lists_and_takes_new_items(model, tmp_path):
    adding(model, first=ROWS[3]).save(tmp_path / "model")
    loaded = adding(Model.load(tmp_path / "model"), second=ROWS[33])

    assert loaded.uses_content
    assert loaded.recommend(USERS) == adding(model, first=ROWS[3], second=ROWS[33]).recommend(USERS)


def test_adding_an_item_to_a_stored_model_never_imports_torch(model, tmp_path):
    model.without_users().save(tmp_path / "model")
    script = (
        "import sys, recengine; from tests.library.content.shop import ROWS, adding;"
        "model = adding(recengine.Model.load(sys.argv[1]), new=ROWS[30]);"
        "print('new' in model.similar('30', 20), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"], text=True)
    assert output.split() == ["True", "False"]


def test_the_ends_of_each_search_range_are_valid_parameters(name):
    algorithm = ALGORITHMS[name]
    ranges = Space.of(algorithm, {}, shop()).ranges
    assert {"number_weight", "vector_weight"} <= set(ranges)
    for parameter, range_ in ranges.items():
        for value in (range_.nearest(-np.inf), range_.nearest(np.inf)):
            assert getattr(algorithm.parse({parameter: value}), parameter) == value


def test_a_model_without_content_takes_no_new_items():
    model = fitted(shop(), "als")
    assert not model.uses_content
    assert adding(model, new=ROWS[0]) is model
