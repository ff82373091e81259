import numpy as np
import pyarrow as pa
import pytest

from recengine import Dataset, InvalidInputError, Model, bundles, train
from tests.library.examples import events_of, likes_of, timed_data

DATA = timed_data(30).with_feedback(kind_weights={"detail_view": 3})


def test_a_reloaded_dataset_has_the_same_events_and_trains_the_same_model(tmp_path):
    DATA.save(tmp_path / "data")
    loaded = Dataset.load(tmp_path / "data")

    assert (events_of(loaded), likes_of(loaded)) == (events_of(DATA), likes_of(DATA))
    np.testing.assert_array_equal(train(loaded).item_factors, train(DATA).item_factors)


def test_a_reloaded_model_keeps_its_factors_and_biases(tmp_path):
    model = train(DATA, factors=5, biases=True)
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    for name in ("user_factors", "user_biases", "item_factors", "item_biases"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))


def test_a_bundle_keeps_shapes_types_and_empty_arrays(tmp_path):
    arrays = [np.eye(3, 2, dtype=np.float32).T, np.array([True, False]), np.zeros((0, 4), np.int8)]
    content = {"arrays": arrays, "ids": pa.array(["a", None]), "plain": [1, None, "x"]}
    bundles.write_bundle(tmp_path / "file", "model", content)

    loaded = bundles.read_bundle(tmp_path / "file", "model")

    for found, stored in zip(loaded["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(found, stored, strict=True)
    assert (loaded["ids"], loaded["plain"]) == (content["ids"], content["plain"])
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize("kept", [0, 5, -100])
def test_a_truncated_model_is_refused(tmp_path, kept):
    path = tmp_path / "model"
    train(DATA, "popular").save(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InvalidInputError, match="damaged"):
        Model.load(path)


def test_a_dataset_is_not_loaded_as_a_model(tmp_path):
    DATA.save(tmp_path / "data")
    with pytest.raises(InvalidInputError, match="holds a dataset, not a model"):
        Model.load(tmp_path / "data")


def test_a_file_from_a_later_release_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(bundles, "FORMAT_VERSION", bundles.FORMAT_VERSION + 1)
        DATA.save(tmp_path / "data")
    with pytest.raises(InvalidInputError, match="Upgrade recengine"):
        Dataset.load(tmp_path / "data")
