"""From properties to features."""

import numpy as np
import pytest

from recengine import InvalidInputError
from recengine.data.properties import Properties
from recengine.features import readers
from recengine.features.pipeline import FeatureParams, Pipeline
from tests.library.content.shop import ROWS, TYPES, shop


def column(type_, values):
    return Properties.from_rows({"p": type_}, [{"p": value} for value in values])


def features_of(type_, values, **params):
    return Pipeline.fit(column(type_, values), FeatureParams(**params))[1]


def tokens_of(type_, values, **params):
    return features_of(type_, values, **params).tokens.toarray()


@pytest.mark.parametrize(
    "texts",
    [
        ["The MICE, and their running shoes!", "mouse—run (shoe)", "a green teapot"],
        ["Kočky a psi, ale jenom s červenými botami!", "kočka pes červený bota", "zelená konvice"],
        ["Die Häuser und die Bücher", "Haus, Buch", "eine grüne Lampe mit dem Schirm"],
        ["Zelené konvice", "Zelene\u0301 konvice", "červené boty"],
    ],
)
def test_case_punctuation_stop_words_and_inflection_make_no_difference(texts):
    first, second, other = tokens_of("string", texts)
    np.testing.assert_allclose(first, second)
    assert first.any()
    assert first @ other == 0


def test_a_named_language_overrides_the_guess():
    first, second, _ = tokens_of("string", ["grey mice", "grey mouse", "tea"], language="cs")
    assert first @ second < 0.5
    with pytest.raises(InvalidInputError, match="Unknown language 'czech'"):
        FeatureParams.parse({"language": "czech"})


def test_categories_and_tags_belong_to_their_property():
    rows = [
        {"a": "red", "b": ["S"]},
        {"a": "S", "b": ["red", None, ""]},
        {"a": " RED", "b": ["s"]},
        {},
    ]
    properties = Properties.from_rows({"a": "string", "b": "set"}, rows)
    first, swapped, same, unset = Pipeline.fit(properties, FeatureParams())[1].tokens.toarray()

    np.testing.assert_allclose(first, same)
    assert first @ swapped == 0
    assert not unset.any()


@pytest.mark.parametrize(("weight", "ratio"), [("count", 3), ("log", 1 + np.log(3)), ("binary", 1)])
@pytest.mark.parametrize(("norm", "order"), [("l1", 1), ("l2", 2)])
def test_tokens_are_counted_and_scaled_as_asked(weight, ratio, norm, order):
    row, _ = tokens_of("string", ["tea tea tea jam", "egg cup"], token_weight=weight, norm=norm)
    assert row.max() / row[row > 0].min() == pytest.approx(ratio)
    assert np.linalg.norm(row, order) == pytest.approx(1)


def test_rare_tokens_weigh_more_and_those_of_too_few_or_all_items_are_dropped():
    tags = [["all", "two", "one"], ["all", "two"], ["all"]]
    weighted, plain, common = (
        np.sort(tokens_of("set", tags, **params)[0])
        for params in ({}, {"idf_power": 0}, {"min_items": 2})
    )
    assert weighted[1] / weighted[0] == pytest.approx(np.log(4) / np.log(2.5))
    assert plain == pytest.approx([0.5**0.5] * 2)
    assert common == pytest.approx([1])


def test_hash_size_bounds_the_columns_and_unused_ones_take_no_room():
    tags = [[f"tag{n}"] for n in range(200)]
    assert tokens_of("set", tags, hash_size=16).shape == (200, 16)
    assert tokens_of("set", tags, hash_size=2**24).shape == (200, 200)


@pytest.mark.parametrize("type_", ["int", "double", "timestamp"])
def test_numbers_are_standardised_and_a_missing_one_is_the_mean(type_):
    values = features_of(type_, [*range(100, 150), None], number_weight=1).dense[:, 0]
    assert (values[:-1].mean(), values[:-1].std()) == pytest.approx((0, 1), abs=1e-5)
    assert (np.diff(values[:-1]) > 0).all()
    assert values[-1] == 0


def test_an_outlier_does_not_flatten_the_other_numbers():
    values = features_of("double", [*range(20), 1e12, np.inf, np.nan], number_weight=1).dense[:, 0]
    assert values[:20].std() > 0.5
    assert values.max() == values[20] <= 4
    assert not values[21:].any()


def test_booleans_and_integers_beyond_a_double_are_read():
    assert np.sign(features_of("boolean", [True, False, None]).dense[:, 0]).tolist() == [1, -1, 0]
    assert features_of("int", [2**63 - 1, 0]).dense[0, 0] > 0


def test_vectors_count_by_direction_and_faulty_ones_as_missing():
    vectors = [[1, 0], [3e38, 0], [0, 2], [0, 1], [1, 2, 3], [np.nan, 1], [None, 1], [0, 0], None]
    dense = features_of("vector", vectors, vector_weight=2).dense
    np.testing.assert_allclose(dense[0], dense[1])
    assert np.linalg.norm(dense[:4], axis=1) == pytest.approx([2] * 4)
    assert not dense[4:].any()


def test_an_item_gets_the_same_features_alone_as_in_training():
    pipeline, features = Pipeline.fit(shop().item_properties, FeatureParams(hash_size=20))
    alone = pipeline.transform(Properties.from_rows(TYPES, ROWS[7:8]))
    np.testing.assert_allclose(alone.tokens.toarray(), features.tokens[7].toarray(), rtol=1e-6)
    np.testing.assert_allclose(alone.dense, features.dense[7:8], rtol=1e-6)


def test_text_is_read_once_for_all_of_a_search(monkeypatch):
    read = []
    monkeypatch.setattr(readers, "lemmas", lambda text, *_: read.append(text) or [text])
    properties = column("string", ["tea jam", "jam egg", "tea egg"])
    for size in (8, 16):
        Pipeline.fit(properties, FeatureParams(hash_size=size))
    assert sorted(read) == ["egg", "jam", "tea"]
