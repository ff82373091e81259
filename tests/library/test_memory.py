import pytest

from recengine import TrainingError, memory, train
from tests.library.examples import grouped_data


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_training_is_refused_beyond_a_containers_limit(monkeypatch, tmp_path, name):
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text("max\n")
    assert train(grouped_data(set()), "ease").algorithm == "ease"

    (tmp_path / name).write_text("1000000\n")
    with pytest.raises(TrainingError, match="Not enough memory"):
        train(grouped_data(set()), "ease")
