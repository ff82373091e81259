import numpy as np
import pytest

from recengine.algorithms.networks import NetworkParams
from recengine.neural import loop, tensors


@pytest.mark.parametrize("optimizer", ["adam", "adagrad", "sgd"])
@pytest.mark.parametrize(("batches", "updates"), [(20, 20), (34, 17), (101, 26)])
def test_a_large_table_is_updated_seldom_and_loses_no_batch(
    monkeypatch, optimizer, batches, updates
):
    monkeypatch.setattr(loop, "_WEIGHTS_A_BATCH", 50)
    table, layer = tensors.parameter(np.zeros((200, 1))), tensors.parameter(np.zeros(1))
    seen = []

    def loss_of(row):
        seen.append((table.sum().item(), layer.item()))
        return (tensors.rows_of(table, np.array([row])) - 1).square().sum() - layer.sum()

    params = NetworkParams(optimizer=optimizer, iterations=1)
    loop.Loop([table, layer], params, lambda: 1).run_epoch(range(batches), loss_of)
    assert [len(set(values)) for values in zip(*seen, strict=True)] == [updates, batches]
    assert (table[:, 0] > 0).tolist() == [row < batches for row in range(200)]
